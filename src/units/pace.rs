//! The pace of a scan, in bytes a second.

use super::number::{refuse_doubtful_point, short_figure, ungroup};
use super::{GIB, KIB, MB, MIB, Parsed};
use crate::limits;

/// Networks are sold in `Mb/s`, which are bits. A unit that is all in one letter case is taken as bytes.
pub(super) fn refuse_bits(text: &str) -> Parsed<()> {
    let small_b = ["Kb", "Mb", "Gb", "Kib", "Mib", "Gib"].iter().any(|unit| text.contains(unit));
    let lower = text.to_lowercase();
    if small_b || lower.contains("bps") || lower.contains("bit") {
        return Err("that could mean bits or bytes; give bytes, as in 50MB/s".into());
    }
    Ok(())
}

/// Refuses a rate, with or without its unit, that could be read two ways.
pub fn refuse_doubtful_rate(text: &str) -> Parsed<()> {
    refuse_bits(text)?;
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == '/').unwrap_or(text.len()));
    // Nobody means thousands of GB/s.
    if unit.starts_with('g') { Ok(()) } else { refuse_doubtful_point(number.trim()) }
}

pub fn parse_pace(text: &str) -> Parsed<Option<u64>> {
    refuse_doubtful_rate(text)?;
    pace_as_bytes(text)
}

/// `50`, `50MB/s` and `50M` are decimal, as every rate is; `50MiB/s` is binary. `none` is no pace at all.
pub fn pace_as_bytes(text: &str) -> Parsed<Option<u64>> {
    let expected = "expected a rate above 0, such as 50MB/s or 50MiB/s";
    let text = text.trim().to_lowercase();
    if text == "none" {
        return Ok(None);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.replace(' ', "");
    let bytes: f64 = match unit.trim_end_matches("/sec").trim_end_matches("/s") {
        "b" => 1.0,
        "k" | "kb" => 1e3,
        "" | "m" | "mb" => MB,
        "g" | "gb" => 1e9,
        "ki" | "kib" => KIB as f64,
        "mi" | "mib" => MIB as f64,
        "gi" | "gib" => GIB as f64,
        _ => return Err(expected.into()),
    };
    let number = number.trim();
    let number = ungroup(number, &[',', '_', ' ']).unwrap_or(number.into()).parse::<f64>().map_err(|_| expected)?;
    match (number * bytes).round() {
        pace if pace <= 0.0 => Err(expected.into()),
        pace if pace < *limits::PACE.start() as f64 => {
            Err(format!("the minimum is {}", pace_text(*limits::PACE.start())))
        }
        pace if pace > *limits::PACE.end() as f64 => Err(format!("the limit is {}", pace_text(*limits::PACE.end()))),
        pace => Ok(Some(pace as u64)),
    }
}

pub fn pace_text(bytes_per_s: u64) -> String {
    format!("{} MB/s", short_figure(bytes_per_s as f64 / MB))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pace_is_decimal_unless_it_says_otherwise() {
        for text in ["50", "50MB/s", " 50 mb/s ", "50M", "0.05GB/s", "50,000 kB/s", "50 MB / sec"] {
            assert_eq!(parse_pace(text), Ok(Some(50_000_000)), "{text}");
        }
        assert_eq!(parse_pace("50MiB/s"), Ok(Some(50 << 20)));
        for text in [
            "0",
            "-5",
            "-5MB/s",
            "",
            "fast",
            "50Mbps",
            "80Mb/s",
            "1 Gb/s",
            "80 Mbit/s",
            "1.500",
            "1e9",
            "nan",
            "inf",
            "5B/s",
            "9999GB/s",
        ] {
            assert!(parse_pace(text).is_err(), "{text}");
        }
    }
}
