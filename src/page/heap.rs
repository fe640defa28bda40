//! Builds the heap pages of a table `(id bigint, payload bytea)` with frozen rows of random bytes.

use super::{
    BLOCK_HIGH_AT, BLOCK_LOW_AT, COLUMN_COUNT_AT, HEADER_BYTES, HEADER_LENGTH_AT, INFOMASK_AT, ITEM_AT, LAYOUT_VERSION,
    LOWER_AT, POINTER_BYTES, POINTER_LENGTH_SHIFT, POINTER_NORMAL, POINTER_STATE_SHIFT, SIZE_AND_VERSION_AT,
    SPECIAL_AT, UPPER_AT, XMIN_AT, seal,
};

/// Wide rows leave few header bytes to compress. Sixteen of them fill a page.
const TUPLE_BYTES: usize = 504;
const TUPLE_HEADER_BYTES: usize = 24;
const FROZEN_XID: u32 = 2;
const COLUMNS: u16 = 2;
/// These bits say that a column has a variable width, that xmin is frozen, and that xmax is invalid.
const INFOMASK: u16 = 0x0002 | 0x0300 | 0x0800;

fn put<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}

pub fn fill(page: &mut [u8], block: u32, random: &mut fastrand::Rng) {
    let size = page.len();
    let tuples = (size - HEADER_BYTES) / (TUPLE_BYTES + POINTER_BYTES);
    let upper = size - tuples * TUPLE_BYTES;
    page[..upper].fill(0);
    for item in 0..tuples {
        let at = size - (item + 1) * TUPLE_BYTES;
        let pointer = at as u32 | POINTER_NORMAL << POINTER_STATE_SHIFT | (TUPLE_BYTES as u32) << POINTER_LENGTH_SHIFT;
        put(page, HEADER_BYTES + POINTER_BYTES * item, pointer.to_ne_bytes());
        let id = u64::from(block) * tuples as u64 + item as u64;
        fill_tuple(&mut page[at..at + TUPLE_BYTES], block, item as u16 + 1, id, random);
    }
    let lower = HEADER_BYTES + POINTER_BYTES * tuples;
    for (at, value) in
        [(LOWER_AT, lower), (UPPER_AT, upper), (SPECIAL_AT, size), (SIZE_AND_VERSION_AT, size | LAYOUT_VERSION)]
    {
        put(page, at, (value as u16).to_ne_bytes());
    }
    seal(page, block);
}

fn fill_tuple(tuple: &mut [u8], block: u32, item: u16, id: u64, random: &mut fastrand::Rng) {
    let (header, columns) = tuple.split_at_mut(TUPLE_HEADER_BYTES);
    header.fill(0);
    put(header, XMIN_AT, FROZEN_XID.to_ne_bytes());
    for (at, value) in [
        (BLOCK_HIGH_AT, (block >> 16) as u16),
        (BLOCK_LOW_AT, block as u16),
        (ITEM_AT, item),
        (COLUMN_COUNT_AT, COLUMNS),
        (INFOMASK_AT, INFOMASK),
    ] {
        put(header, at, value.to_ne_bytes());
    }
    header[HEADER_LENGTH_AT] = TUPLE_HEADER_BYTES as u8;

    put(columns, 0, id.to_ne_bytes());
    // The length word of a bytea counts itself, and keeps two flag bits in its first byte.
    let bytea = &mut columns[size_of::<u64>()..];
    let length = bytea.len() as u32;
    let length_word = if cfg!(target_endian = "little") { length << 2 } else { length };
    put(bytea, 0, length_word.to_ne_bytes());
    random.fill(&mut bytea[size_of::<u32>()..]);
}
