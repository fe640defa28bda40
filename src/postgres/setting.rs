//! A server's settings as it reports them, and whether it took the ones that it was given.

use super::psql::Session;
use crate::exit::refuse;
use crate::units::{KIB, MIB, parse_size};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;

const ALL: &str = "
    SELECT pg_catalog.json_object_agg(pg_catalog.lower(name), pg_catalog.json_build_object(
        'value', pg_catalog.current_setting(name), 'bare', setting, 'context', context, 'choices', enumvals, 'unit', unit, 'source', source))
    FROM pg_catalog.pg_settings;";

/// The server rounds to whole units, which moves a value by up to half of one.
const UNIT_ROUNDING: f64 = 0.51;
/// The server shows six digits of a number that has no unit.
const DIGIT_ROUNDING: f64 = 1e-5;

#[derive(Default, Deserialize)]
pub struct Setting {
    pub value: String,
    /// The value as a number of `unit`s, if it has one.
    bare: String,
    /// When it can change: `user`, `superuser`, `sighup`, `postmaster` and so on.
    context: String,
    pub choices: Option<Vec<String>>,
    unit: Option<String>,
    source: String,
}

pub fn all(session: &mut Session) -> Result<BTreeMap<String, Setting>> {
    session.query(ALL)
}

/// The values that took effect. Refuses if any is not the one that was asked for.
pub fn read_back(session: &mut Session, asked: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    if asked.is_empty() {
        return Ok(BTreeMap::new());
    }
    let all = all(session)?;
    let mut values = BTreeMap::new();
    for (name, value) in asked {
        match all.get(name) {
            Some(setting) if setting.took(value) => values.insert(name.clone(), setting.value.clone()),
            setting => refuse!(
                "the server was given {name}={value}, but runs with {}; use a value that it keeps",
                setting.map_or("no such setting", |setting| &setting.value)
            ),
        };
    }
    Ok(values)
}

impl Setting {
    pub fn is_per_connection(&self) -> bool {
        matches!(self.context.as_str(), "user" | "superuser")
    }

    /// PostgreSQL takes `128kB` but not `128k` or `128 KiB`. A bare number counts its own unit.
    pub fn spelled(&self, value: String) -> String {
        let is_size =
            self.unit.as_ref().is_some_and(|unit| unit.ends_with('B')) && value.ends_with(char::is_alphabetic);
        match parse_size(&value) {
            Ok(bytes) if is_size && bytes.is_multiple_of(MIB) => format!("{}MB", bytes / MIB),
            Ok(bytes) if is_size && bytes.is_multiple_of(KIB) => format!("{}kB", bytes / KIB),
            _ => value,
        }
    }

    /// A value as a number of the setting's own units.
    fn amount(&self, value: &str) -> Option<f64> {
        if let Ok(number) = value.parse() {
            return Some(number);
        }
        // A unit is either like `8kB` or like `ms`.
        let unit = self.unit.as_ref()?;
        let one = bytes_or_seconds(unit).or_else(|| bytes_or_seconds(&format!("1{unit}")))?;
        Some(bytes_or_seconds(value)? / one)
    }

    pub fn is_below(&self, value: &str) -> bool {
        let (Some(own), Some(other)) = (self.amount(&self.bare), self.amount(value)) else { return false };
        own < other
    }

    fn took(&self, asked: &str) -> bool {
        // -1 asks the server to work the value out.
        if asked == "-1" {
            return true;
        }
        matches!(self.source.as_str(), "command line" | "session") && !self.differs_from(asked)
    }

    fn differs_from(&self, asked: &str) -> bool {
        let (Some(own), Some(asked)) = (self.amount(&self.bare), self.amount(asked)) else { return false };
        let leeway = if self.unit.is_some() { UNIT_ROUNDING } else { DIGIT_ROUNDING * own.abs() };
        (own - asked).abs() > leeway
    }
}

fn bytes_or_seconds(text: &str) -> Option<f64> {
    match parse_size(text) {
        Ok(bytes) => Some(bytes as f64),
        Err(_) => Some(humantime::parse_duration(text).ok()?.as_secs_f64()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_in_any_spelling_but_not_when_it_was_cut_down() {
        let setting = |bare: &str, unit: &str| Setting {
            bare: bare.into(),
            unit: Some(unit.into()),
            source: "session".into(),
            ..Setting::default()
        };
        assert!(["128", "1MB", "1024kB"].iter().all(|asked| setting("128", "8kB").took(asked)));
        assert!(
            setting("2000", "ms").took("2s") && !setting("2000", "ms").took("2min") && !setting("4", "8kB").took("1")
        );
        assert!(!Setting { source: "override".into(), ..setting("128", "8kB") }.took("128"));
    }
}
