//! The few fields of `global/pg_control` that page work needs.

use super::Checksums;

const VERSION_AT: usize = 8;
/// From PostgreSQL 19 on, the state of checksums at initdb comes before their present state.
const HAS_INITIAL_STATE: u32 = 1905;
/// A fork with a layout of its own puts its mark in the upper half of the version.
const LARGEST_VERSION: u32 = 0xffff;
const STATE_AT: usize = 16;
const REDO_AT: usize = 40;
/// PostgreSQL keeps the contents within one sector, so that they are written atomically.
const CONTENT_BYTES: usize = 512;
// These count from the first of the build's constants, which is the page size.
const SEGMENT_PAGES_AT: usize = 4;
const WAL_PAGE_SIZE_AT: usize = 8;
const CHECKSUMS_AT: usize = 36;
const SMALLEST_WAL_PAGE: u32 = 1024;
/// A primary and a standby each have their own state for a clean shutdown.
const SHUT_DOWN_STATES: [u32; 2] = [1, 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Control {
    pub page_size: u64,
    pub segment_pages: u32,
    pub checksums: Checksums,
    /// Where replay of the last checkpoint starts. Pages changed since may be half written.
    pub redo_lsn: u64,
    pub shut_down: bool,
    /// Whether it is of a fork of PostgreSQL, whose pages may be laid out in another way.
    pub foreign: bool,
}

/// Whether the bytes hold their own CRC, wherever this version keeps it.
pub fn has_crc(bytes: &[u8]) -> bool {
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    let is_at = |at: usize| bytes[at..].starts_with(&crc.checksum(&bytes[..at]).to_ne_bytes());
    (REDO_AT..bytes.len().min(CONTENT_BYTES)).step_by(4).any(is_at)
}

impl Control {
    /// Fields move between major versions, so the build's constants are found from the marker that
    /// precedes them in every version: the float 1234567.0.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..CONTENT_BYTES).filter(|bytes| has_crc(bytes))?;
        let word = |at: usize| super::word(bytes, at);
        let marker = 1_234_567.0_f64.to_ne_bytes();
        let constants =
            (REDO_AT..CONTENT_BYTES).step_by(4).find(|&at| bytes[at..].starts_with(&marker))? + marker.len();
        let version = word(VERSION_AT)?;
        // Version 19 adds the pages per SLRU segment (32) where the WAL page size (1024 or more) was.
        let has_slru_pages = word(constants + WAL_PAGE_SIZE_AT)? < SMALLEST_WAL_PAGE;
        let has_initial_state = has_slru_pages && (HAS_INITIAL_STATE..=LARGEST_VERSION).contains(&version);
        let added_words = usize::from(has_slru_pages) + usize::from(has_initial_state);
        let checksums_at = constants + CHECKSUMS_AT + added_words * size_of::<u32>();

        let control = Self {
            page_size: word(constants)?.into(),
            segment_pages: word(constants + SEGMENT_PAGES_AT)?,
            // Values above 1 mean that checksums are being turned on or off, and cannot be trusted.
            checksums: if word(checksums_at)? == 1 { Checksums::On } else { Checksums::Off },
            redo_lsn: u64::from_ne_bytes(*bytes[REDO_AT..].first_chunk()?),
            shut_down: SHUT_DOWN_STATES.contains(&word(STATE_AT)?),
            foreign: version > LARGEST_VERSION,
        };
        if super::is_valid_size(control.page_size) && control.segment_pages > 0 { Some(control) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn control_file(constants: &[u32]) -> Vec<u8> {
        let mut bytes = vec![0; 208];
        bytes[STATE_AT] = 6;
        bytes[VERSION_AT..VERSION_AT + 4]
            .copy_from_slice(&if constants.len() > 11 { 1905u32 } else { 1800 }.to_ne_bytes());
        bytes[REDO_AT..REDO_AT + 8].copy_from_slice(&77u64.to_ne_bytes());
        bytes.extend(1_234_567.0_f64.to_ne_bytes());
        bytes.extend(constants.iter().flat_map(|word| word.to_ne_bytes()));
        bytes.extend([9; 32]);
        bytes.extend(crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&bytes).to_ne_bytes());
        bytes.resize(8192, 0);
        bytes
    }

    const BEFORE_19: [u32; 10] = [16384, 65536, 8192, 1 << 24, 64, 32, 1996, 2048, 1, 1];

    #[test]
    fn both_layouts_give_the_same_fields() {
        let expected = Control {
            page_size: 16384,
            segment_pages: 65536,
            checksums: Checksums::On,
            redo_lsn: 77,
            shut_down: false,
            foreign: false,
        };
        assert_eq!(Control::parse(&control_file(&BEFORE_19)), Some(expected));
        for (at_initdb, now, checksums) in [(1, 0, Checksums::Off), (0, 1, Checksums::On)] {
            let from_19 = [16384, 65536, 32, 8192, 1 << 24, 64, 32, 1996, 2048, 1, at_initdb, now];
            assert_eq!(Control::parse(&control_file(&from_19)), Some(Control { checksums, ..expected }));
        }
    }

    #[test]
    fn a_file_of_unknown_layout_is_told_from_a_damaged_one() {
        let mut bytes = control_file(&[3; 10]);
        assert!(Control::parse(&bytes).is_none() && has_crc(&bytes));
        bytes[100] ^= 1;
        assert!(!has_crc(&bytes) && !has_crc(&[0; 512]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_or_short_file_is_not_believed(at in 0usize..292, flip in 1u8.., length in 0usize..512) {
            let mut bytes = control_file(&BEFORE_19);
            prop_assert_eq!(Control::parse(&bytes[..length]), None);
            bytes[at] ^= flip;
            prop_assert_eq!(Control::parse(&bytes), None);
        }
    }
}
