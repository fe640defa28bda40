//! Durations.

use super::Parsed;
use super::number::short_figure;
use crate::limits;
use std::time::{Duration, UNIX_EPOCH};

pub(super) const HOUR: f64 = 3600.0;
/// 365.25 days, as humantime reads `1 year`.
pub(super) const YEAR: f64 = 8766.0 * HOUR;

fn parse(text: &str, example: &str) -> Parsed<Duration> {
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| format!("expected a duration with its unit, such as {example}"))
}

pub fn parse_duration(text: &str) -> Parsed<Duration> {
    let duration = parse(text, "2s or 500ms")?;
    if duration > limits::DURATION {
        return Err(format!("the limit is {}", humantime::format_duration(limits::DURATION)));
    }
    Ok(duration)
}

pub fn parse_lifetime(text: &str) -> Parsed<Duration> {
    let example = "3years or 36months";
    let lifetime = parse(text, example)?;
    // `36m` is minutes, which nobody means here.
    if text.trim().ends_with(['m', 'M']) || !(HOUR..=100.0 * YEAR).contains(&lifetime.as_secs_f64()) {
        return Err(format!("expected between an hour and 100 years, with the unit spelled out, such as {example}"));
    }
    Ok(lifetime)
}

pub fn seconds_text(seconds: f64) -> String {
    // Each unit has the time from which it is used, its length and its name. 0.9995 is what rounds to 1.
    const UNITS: [(f64, f64, &str); 6] = [
        (YEAR, YEAR, "years"),
        (48.0 * HOUR, 24.0 * HOUR, "days"),
        (2.0 * HOUR, HOUR, "h"),
        (120.0, 60.0, "min"),
        (0.9995, 1.0, "s"),
        (0.000_999_5, 0.001, "ms"),
    ];
    let (_, unit, name) = UNITS.into_iter().find(|&(from, ..)| seconds >= from).unwrap_or((0.0, 1e-6, "µs"));
    let number = short_figure(seconds / unit);
    if number == "1" && unit == YEAR { "1 year".into() } else { format!("{number} {name}") }
}

/// `2026-03-01 14:05:09`, for so many seconds since 1970.
pub fn moment_text(seconds: f64) -> String {
    // Later years have five digits, which cannot be formatted.
    let since = Duration::from_secs(seconds.round().clamp(0.0, 8000.0 * YEAR) as u64);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since).to_string().replace('T', " ").replace('Z', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(parse_duration(" 1.5 S "), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("0s"), Ok(Duration::ZERO));
        assert!(parse_duration("5").unwrap_err().contains("unit"));
        assert!(parse_duration("2years").unwrap_err().contains("limit"));
    }

    #[test]
    fn a_lifetime_in_m_is_ambiguous() {
        assert_eq!(parse_lifetime("3 Years").unwrap().as_secs_f64(), 3.0 * YEAR);
        assert!(parse_lifetime("120M").is_err());
    }

    #[test]
    fn times_pick_their_unit() {
        let texts = [0.000_082, 0.241, 4.6, 600.0, 3.0 * YEAR].map(seconds_text);
        assert_eq!(texts, ["82 µs", "241 ms", "4.6 s", "10 min", "3 years"]);
    }
}
