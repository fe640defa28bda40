//! The PostgreSQL page: its header, its checksum and its line pointers.

pub mod catalog;
mod checksum;
pub mod control;
pub mod heap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The page size of every packaged PostgreSQL, and the unit of `FILE:RANGE`.
pub const DEFAULT_SIZE: u64 = 8192;
pub const SEGMENT_BYTES: u64 = 1 << 30;

const HEADER_BYTES: usize = 24;
const CHECKSUM_AT: usize = 8;
const FLAGS_AT: usize = 10;
const LOWER_AT: usize = 12;
const UPPER_AT: usize = 14;
const SPECIAL_AT: usize = 16;
const SIZE_AND_VERSION_AT: usize = 18;
const KNOWN_FLAGS: usize = 7;
const LAYOUT_VERSION: usize = 4;
/// A line pointer is 15 bits of offset, 2 of state and 15 of length.
const POINTER_BYTES: usize = 4;
const POINTER_OFFSET_MASK: u32 = 0x7fff;
const POINTER_STATE_SHIFT: u32 = 15;
const POINTER_STATE_MASK: u32 = 3;
const POINTER_LENGTH_SHIFT: u32 = 17;
const POINTER_NORMAL: u32 = 1;

// These are the offsets of the fields in a heap tuple's header, PostgreSQL's `HeapTupleHeaderData`.
const XMIN_AT: usize = 0;
const XMAX_AT: usize = 4;
const BLOCK_HIGH_AT: usize = 12;
const BLOCK_LOW_AT: usize = 14;
const ITEM_AT: usize = 16;
const COLUMN_COUNT_AT: usize = 18;
const INFOMASK_AT: usize = 20;
const HEADER_LENGTH_AT: usize = 22;

/// Whether pages carry checksums. A page does not say; only the control file does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checksums {
    On,
    Off,
    /// No control file to ask: a checksum is never 0, so any other value is verified.
    WhereSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Header,
    Checksum,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sound {
    pub checksummed: bool,
    /// All zeros, as a page is until it is first written.
    pub blank: bool,
    /// Its checksum is right, so it is as it was written; but encrypted, or in a fork's own layout.
    pub unknown_layout: bool,
    pub tuples: u32,
}

fn field(page: &[u8], at: usize) -> usize {
    usize::from(u16::from_ne_bytes([page[at], page[at + 1]]))
}

pub fn is_valid_size(size: u64) -> bool {
    size.is_power_of_two() && (1024..=32768).contains(&size)
}

/// The size of the page that starts here, if a sane header does.
pub fn stated_size(bytes: &[u8]) -> Option<usize> {
    let header = bytes.get(..HEADER_BYTES)?;
    let [flags, lower, upper, special, size_and_version] =
        [FLAGS_AT, LOWER_AT, UPPER_AT, SPECIAL_AT, SIZE_AND_VERSION_AT].map(|at| field(header, at));
    let size = size_and_version & 0xff00;
    let sane = size_and_version & 0xff == LAYOUT_VERSION
        && is_valid_size(size as u64)
        && flags & !KNOWN_FLAGS == 0
        && [HEADER_BYTES, lower, upper, special, size].is_sorted()
        && special.is_multiple_of(4);
    if sane { Some(size) } else { None }
}

/// Gives a page the checksum that it should have.
pub fn seal(page: &mut [u8], block: u32) {
    let sum = checksum::compute(page, block);
    page[CHECKSUM_AT..CHECKSUM_AT + 2].copy_from_slice(&sum.to_ne_bytes());
}

/// The WAL position of the page's last change.
pub fn lsn(page: &[u8]) -> u64 {
    let (words, _) = page.as_chunks::<4>();
    u64::from(u32::from_ne_bytes(words[0])) << 32 | u64::from(u32::from_ne_bytes(words[1]))
}

/// Verifies one whole page, which is block `block` of its relation.
pub fn inspect(page: &[u8], block: u32, checksums: Checksums, count_tuples: bool) -> Result<Sound, Fault> {
    // A page that was allocated but never written has no header and no checksum.
    let claims_to_be_new = field(page, UPPER_AT) == 0;
    // The fold has no early exit, so the compiler can vectorise it.
    if claims_to_be_new && page.iter().fold(0, |bits, byte| bits | byte) == 0 {
        return Ok(Sound { blank: true, ..Sound::default() });
    }
    let stored = field(page, CHECKSUM_AT);
    let checksummed = checksums == Checksums::On || (checksums == Checksums::WhereSet && stored != 0);
    if checksummed && usize::from(checksum::compute(page, block)) != stored {
        // pg_checksums skips such a page, though the server rejects it.
        return Err(if claims_to_be_new { Fault::Header } else { Fault::Checksum });
    }
    if stated_size(page) == Some(page.len()) {
        let tuples = if count_tuples { stored_tuples(page) } else { 0 };
        Ok(Sound { checksummed, tuples, ..Sound::default() })
    } else if checksummed {
        Ok(Sound { checksummed, unknown_layout: true, ..Sound::default() })
    } else {
        Err(Fault::Header)
    }
}

/// Indexes and sequences keep a special area at the end of the page; heaps do not.
pub fn has_special_area(page: &[u8]) -> bool {
    stated_size(page).is_some_and(|size| field(page, SPECIAL_AT) != size)
}

fn stored_tuples(page: &[u8]) -> u32 {
    if has_special_area(page) {
        return 0;
    }
    pointers(page).map(|pointer| u32::from(points_to_tuple(pointer))).sum()
}

/// The line pointers of a page whose header is sane.
#[inline]
fn pointers(page: &[u8]) -> impl Iterator<Item = u32> {
    let (pointers, _) = page[HEADER_BYTES..field(page, LOWER_AT)].as_chunks::<POINTER_BYTES>();
    pointers.iter().map(|bytes| u32::from_ne_bytes(*bytes))
}

#[inline]
fn points_to_tuple(pointer: u32) -> bool {
    (pointer >> POINTER_STATE_SHIFT) & POINTER_STATE_MASK == POINTER_NORMAL
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn heap_page(block: u32) -> Vec<u8> {
        let mut page = vec![0; DEFAULT_SIZE as usize];
        heap::fill(&mut page, block, &mut fastrand::Rng::with_seed(1));
        page
    }

    #[test]
    fn a_page_is_sound_only_at_its_own_block() {
        let page = heap_page(7);
        assert_eq!(
            inspect(&page, 7, Checksums::On, true),
            Ok(Sound { checksummed: true, tuples: 16, ..Sound::default() })
        );
        assert_eq!(inspect(&page, 8, Checksums::On, true), Err(Fault::Checksum));
        assert_eq!(inspect(&page, 8, Checksums::Off, false), Ok(Sound::default()));
    }

    #[test]
    fn a_zero_checksum_is_bad_only_where_checksums_are_on() {
        let mut page = heap_page(0);
        page[CHECKSUM_AT..CHECKSUM_AT + 2].fill(0);
        assert_eq!(inspect(&page, 0, Checksums::On, false), Err(Fault::Checksum));
        assert_eq!(inspect(&page, 0, Checksums::WhereSet, false), Ok(Sound::default()));
    }

    #[test]
    fn a_new_page_must_be_all_zeros() {
        let mut page = vec![0; 8192];
        assert_eq!(inspect(&page, 3, Checksums::On, true), Ok(Sound { blank: true, ..Sound::default() }));
        page[8000] = 1;
        assert_eq!(inspect(&page, 3, Checksums::Off, true), Err(Fault::Header));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_flipped_bit_is_found(block: u32, bit in 0usize..65536) {
            let mut page = heap_page(block);
            page[bit / 8] ^= 1 << (bit % 8);
            prop_assert!(inspect(&page, block, Checksums::On, true).is_err());
        }

        #[test]
        fn no_header_gives_more_tuples_than_fit(bounds in [0u16..9000, 0u16..9000], special in 8180u16..8200) {
            let mut page = heap_page(0);
            for (at, value) in [(LOWER_AT, bounds[0]), (UPPER_AT, bounds[1]), (SPECIAL_AT, special)] {
                page[at..at + 2].copy_from_slice(&value.to_ne_bytes());
            }
            let tuples = inspect(&page, 0, Checksums::Off, true).unwrap_or_default().tuples;
            prop_assert!(tuples <= u32::from(bounds[0]) / 4);
        }
    }

    #[test]
    fn a_scrambled_page_with_the_right_checksum_is_not_damaged() {
        let mut page = heap_page(5);
        fastrand::Rng::with_seed(2).fill(&mut page[12..]);
        assert_eq!(inspect(&page, 5, Checksums::On, true), Err(Fault::Checksum));
        seal(&mut page, 5);
        assert_eq!(
            inspect(&page, 5, Checksums::On, true),
            Ok(Sound { checksummed: true, unknown_layout: true, ..Sound::default() })
        );
    }
}
