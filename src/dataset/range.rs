//! Parses `FILE:RANGE`, which names a part of a file.

use crate::page::DEFAULT_SIZE as BLOCK;
use crate::units::{Parsed, parse_size, size_text};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Splits at the last colon.
pub fn split(argument: &Path) -> Option<(&Path, &str)> {
    let bytes = argument.as_os_str().as_bytes();
    let colon = bytes.iter().rposition(|&byte| byte == b':')?;
    Some((Path::new(OsStr::from_bytes(&bytes[..colon])), str::from_utf8(&bytes[colon + 1..]).ok()?))
}

/// A bare number counts blocks; anything else is a size.
fn parse_bound(text: &str) -> Option<u64> {
    match text.trim().parse::<u64>() {
        Ok(blocks) => Some(blocks.saturating_mul(BLOCK)),
        Err(_) => parse_size(text).ok(),
    }
}

/// The bytes that `text` selects in a file of `size` bytes.
pub fn parse(text: &str, size: u64) -> Parsed<Range<u64>> {
    let bounds = text.split_once('-').and_then(|(start, end)| Some((parse_bound(start)?, parse_bound(end)?)));
    let problem = match bounds {
        None => "is not START-END, such as 0-65536 or 0-512MiB",
        Some((start, end)) if start == end => "is empty",
        Some((start, end)) if start > end => "is reversed",
        Some((start, end)) if start >= size || end > size.next_multiple_of(BLOCK) => "passes the end of the file",
        Some((start, end)) if start % BLOCK != 0 || (end % BLOCK != 0 && end != size) => "splits an 8 KiB block",
        Some((start, end)) => return Ok(start..end.min(size)),
    };
    Err(format!(
        "the range {text} {problem}. The file has {size} bytes ({}), which is blocks 0-{} of 8 KiB",
        size_text(size),
        size.div_ceil(BLOCK)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn blocks_and_sizes_select_the_same_bytes() {
        for text in ["0-65536", "0-512MiB", " 0 - 512 mb "] {
            assert_eq!(parse(text, 1 << 30), Ok(0..512 << 20), "{text}");
        }
        assert_eq!(parse("1-2", 9000), Ok(8192..9000));
    }

    #[test]
    fn a_bad_range_names_its_fault_and_the_size() {
        for (text, fault) in
            [("4-4", "empty"), ("5-4", "reversed"), ("0-11", "end"), ("0-4k", "splits"), ("7", "START")]
        {
            let message = parse(text, 81920).unwrap_err();
            assert!(message.contains(fault) && message.contains("81920 bytes"), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_accepted_range_lies_within_the_file(text in "[0-9]{0,2}k?-[0-9]{0,21}[kM]?", size in 0u64..1 << 22) {
            if let Ok(range) = parse(&text, size) {
                prop_assert!(range.start < range.end && range.end <= size && range.start % BLOCK == 0);
            }
        }
    }
}
