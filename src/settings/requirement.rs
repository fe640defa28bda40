//! What `--require` asks of a volume.

use super::choices::choice;
use crate::units::{
    MB, Parsed, figure, listed, pace_as_bytes, parse_count, parse_duration, refuse_doubtful_rate, seconds_text,
};
use clap::ValueEnum;

choice!(Required {
    Fit,
    MbPerS,
    Iops,
    WriteMbPerS,
    WriteIops,
    GrowMbPerS,
    CommitsPerS,
    ReadP99,
    CommitP99,
    Stall,
    ScanTime
});

impl Required {
    pub fn is_time(self) -> bool {
        matches!(self, Self::ReadP99 | Self::CommitP99 | Self::Stall | Self::ScanTime)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    /// As it was typed.
    pub text: String,
    pub figure: Required,
    at_most: bool,
    or_equal: bool,
    /// A time is in seconds.
    bound: f64,
}

fn number(text: &str, figure: Required) -> Parsed<f64> {
    let text = text.trim_end_matches("/s").trim();
    let (text, times) = match text.strip_suffix('k') {
        Some(thousands) => (thousands.trim(), 1e3),
        None => (text, 1.0),
    };
    let number = match parse_count(text, 0, u64::MAX) {
        Ok(whole) => Some(whole as f64),
        Err(_) => text.parse().ok(),
    };
    match number {
        Some(number) if number.is_finite() && number >= 0.0 => Ok(number * times),
        _ => Err(format!("expected a number after {figure}, such as 3000")),
    }
}

impl Requirement {
    /// For the command line, which also refuses a figure that could be read two ways. A record may hold such a one.
    pub fn parse_typed(text: &str) -> Parsed<Self> {
        let requirement = Self::parse(text)?;
        if !requirement.figure.is_time() {
            refuse_doubtful_rate(text.rsplit(['<', '>', '=', '≤', '≥']).next().unwrap_or_default())?;
        }
        Ok(requirement)
    }

    pub fn parse(text: &str) -> Parsed<Self> {
        let plain = text.replace('≤', "<=").replace('≥', ">=").replace("=<", "<=").replace("=>", ">=");
        if plain.trim().eq_ignore_ascii_case("fit") {
            return Ok(Self {
                text: text.trim().into(),
                figure: Required::Fit,
                at_most: false,
                or_equal: true,
                bound: 1.0,
            });
        }
        let expected =
            "expected fit; or a name, one of < <= > >=, and a value, in quotes for the shell: 'commit-p99<10ms'";
        let (name, rest) = plain.split_at(plain.find(['<', '>']).ok_or(expected)?);
        let figure = Required::from_str(&name.trim().replace('_', "-"), true).map_err(|_| {
            format!("the names are {}", listed(Required::value_variants().iter().map(Required::to_string)))
        })?;
        let value = rest[1..].strip_prefix('=').unwrap_or(&rest[1..]).trim().to_lowercase();
        // The name has the unit already, so `1k` is a thousand of it. But no disk does a million, so `50000k` is in kB/s.
        let is_plain = number(&value, figure).is_ok_and(|number| number < 1e6);
        let has_unit = value.ends_with(char::is_alphabetic) && !is_plain;
        let bound = match figure {
            Required::Fit => return Err("fit takes no value; write --require fit".into()),
            _ if figure.is_time() => parse_duration(&value)?.as_secs_f64(),
            Required::MbPerS | Required::WriteMbPerS | Required::GrowMbPerS if has_unit => {
                pace_as_bytes(&value)?.ok_or(expected)? as f64 / MB
            }
            _ => number(&value, figure)?,
        };
        Ok(Self {
            text: text.trim().into(),
            figure,
            at_most: rest.starts_with('<'),
            or_equal: rest[1..].starts_with('='),
            bound,
        })
    }

    /// It without the names of flags, as in `at least 5,000 IOPS`.
    pub fn in_words(&self) -> String {
        let relation = match (self.at_most, self.or_equal) {
            (true, true) => "at most",
            (true, false) => "under",
            (false, true) => "at least",
            (false, false) => "over",
        };
        let bound = if self.figure.is_time() { seconds_text(self.bound) } else { figure(self.bound) };
        let what = match self.figure {
            Required::Fit => return "a fit volume".into(),
            Required::MbPerS => "MB/s of scans",
            Required::Iops => "IOPS of random reads",
            Required::WriteMbPerS => "MB/s of large writes",
            Required::WriteIops => "IOPS of random writes",
            Required::GrowMbPerS => "MB/s of writes to a new file",
            Required::CommitsPerS => "commits a second",
            Required::ReadP99 => "for 99 reads in 100",
            Required::CommitP99 => "for 99 commits in 100",
            Required::Stall => "for the longest stall",
            Required::ScanTime => "for the table's scan",
        };
        format!("{relation} {bound} {what}")
    }

    pub fn holds_for(&self, value: f64) -> bool {
        if value == self.bound {
            return self.or_equal;
        }
        if self.at_most { value < self.bound } else { value > self.bound }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_read_as_it_is_typed() {
        let holds = |text: &str, value| Requirement::parse(text).unwrap().holds_for(value);
        assert!(
            holds(" Commit_P99 < 10 ms", 0.009) && !holds("commit-p99<10ms", 0.01) && holds("commit-p99<=10ms", 0.01)
        );
        assert!(
            ["iops>=3,000", "IOPS ≥ 3k", "iops>2999.5"].iter().all(|text| holds(text, 3000.0) && !holds(text, 2999.0))
        );
        assert!(
            holds("mb-per-s>100MiB/s", 105.0) && !holds("mb-per-s>100MiB/s", 104.0) && holds("scan-time<2h", 7000.0)
        );
        assert!(holds("stall<500ms", 0.04) && !holds("stall<500ms", 1.0) && holds("grow-mb-per-s>=1GB/s", 1000.0));
        assert_eq!(Requirement::parse(" Fit ").unwrap().figure, Required::Fit);
        assert!(holds("mb-per-s>=1k", 1000.0) && !holds("mb-per-s>=1K", 999.0));
        assert!(holds("iops=>3000", 3000.0) && !holds("iops => 3000", 2999.0) && holds("stall=<1s", 1.0));
        assert!(Requirement::parse_typed("iops>=12.000").unwrap_err().contains("write 12000"));
        assert!(Requirement::parse_typed("mb-per-s>=80Mb/s").unwrap_err().contains("bits or bytes"));
        assert!(holds("iops>=12.000", 12.0) && holds("mb-per-s>=80Mb/s", 80.0) && holds("mb-per-s>=50000k", 50.0));
        for text in ["fit", "iops>=1.25k", "iops>=1.5 k", "stall<1.500s", "mb-per-s>=1.250GB/s"] {
            assert_eq!(Requirement::parse_typed(text), Ok(Requirement::parse(text).unwrap()));
        }
        assert!(Requirement::parse("fit>=1").is_err() && Requirement::parse("stall<2").is_err());
        for text in
            ["iops", "iops=3", "iops>", "iops>-1", "iops>nan", "speed>1", "read-p99<5", "iops<>3", "mb-per-s>none"]
        {
            assert!(Requirement::parse(text).is_err(), "{text}");
        }
    }
}
