//! Sizes are binary however they are typed, as in PostgreSQL.

use super::Parsed;
use bytesize::ByteSize;

pub use bytesize::{GIB, KIB, MIB};

/// The kernel counts in sectors of this size, whatever the disk's own are.
pub const SECTOR: u64 = 512;

/// Keeps sums of sizes far from overflow.
const LARGEST: u64 = bytesize::PIB;

pub fn parse_size(text: &str) -> Parsed<u64> {
    let expected = || "expected a size, such as 8k, 8 KiB or 1.5GiB".to_string();
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start();
    // bytesize would read `8k` and `8kB` as 8000, so it is given the binary spelling.
    let unit = match unit.split_at(unit.chars().next().map_or(0, char::len_utf8)) {
        ("", _) | ("b", "" | "ytes") if !number.contains('.') => "b".to_string(),
        (prefix @ ("k" | "m" | "g" | "t" | "p"), "" | "b" | "i" | "ib") => format!("{prefix}ib"),
        _ => return Err(expected()),
    };
    match format!("{number} {unit}").parse::<ByteSize>() {
        Ok(size) if size.0 <= LARGEST => Ok(size.0),
        Ok(_) => Err(format!("the limit is {}", size_text(LARGEST))),
        Err(_) => Err(expected()),
    }
}

pub fn size_text(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// Gives both units, because a count of sectors is so often read as KiB.
pub fn readahead_text(bytes: u64) -> String {
    format!("{} ({} sectors)", size_text(bytes), bytes / SECTOR)
}

/// How much data to make: a size, or a multiple of the machine's memory (`2xRAM`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataSize {
    Bytes(u64),
    TimesMemory(f64),
}

impl DataSize {
    pub fn parse(text: &str) -> Parsed<Self> {
        let size = match text.trim().to_lowercase().strip_suffix("ram") {
            Some(factor) => match factor.trim_end_matches([' ', 'x', '×', '*']).parse::<f64>() {
                Ok(factor) if factor > 0.0 && factor <= 1000.0 => Self::TimesMemory(factor),
                _ => return Err("expected a multiple of memory up to 1000, such as 2xRAM".into()),
            },
            None => Self::Bytes(parse_size(text)?),
        };
        if size == Self::Bytes(0) { Err("the size must be above 0".into()) } else { Ok(size) }
    }

    pub fn bytes(self, memory_bytes: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::TimesMemory(factor) => (factor * memory_bytes as f64).ceil() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_spelling_is_binary() {
        for text in ["8k", "8K", "8kB", "8KiB", "8 KiB", " 8192 ", "8192B", "8kib\r"] {
            assert_eq!(parse_size(text), Ok(8192), "{text}");
        }
        assert_eq!(parse_size("1.5GB"), Ok(3 << 29));
        for text in ["", "k", "-8k", "8x", "1.5", "1,5M", "8 k b", "99999999999999999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn readahead_is_shown_in_both_units() {
        assert_eq!(readahead_text(16384 * 512), "8 MiB (16384 sectors)");
    }

    #[test]
    fn a_data_size_can_follow_memory() {
        assert_eq!(DataSize::parse("2 x RAM").unwrap().bytes(GIB), 2 * GIB);
        assert!(DataSize::parse("0").is_err() && DataSize::parse("nanxram").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn sizes_scale_by_their_prefix(n in 0u64..1024, power in 0usize..4, tail in " ?(|b|B|iB)") {
            let (space, tail) = tail.split_at(usize::from(tail.starts_with(' ')));
            let text = format!("{n}{space}{}{tail}", ["k", "M", "g", "T"][power]);
            prop_assert_eq!(parse_size(&text), Ok(n << (10 * (power + 1))));
        }

        #[test]
        fn any_text_gives_a_bounded_size_or_an_error(text in "[0-9.]{0,24}\\PC{0,3}") {
            prop_assert!(parse_size(&text).unwrap_or(0) <= LARGEST);
        }
    }
}
