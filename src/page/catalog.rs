//! Enough of the system catalogs, as they have been laid out since PostgreSQL 12, to name a relation from its files.

use super::{HEADER_BYTES, LOWER_AT, POINTER_NORMAL, POINTER_STATE_SHIFT, field, stated_size};

pub const PG_CLASS: u32 = 1259;
pub const PG_NAMESPACE: u32 = 2615;
const MAP_MAGIC: u32 = 0x0059_2717;
const NAME_BYTES: usize = 64;
/// The deleting transaction is known to have failed, or only locked the row.
const NOT_DELETED: usize = 0x0800 | 0x0080;

/// A row of pg_class or pg_namespace. Only the first has the last two fields.
pub struct Row {
    pub oid: u32,
    pub name: String,
    /// Whether no transaction is known to have deleted it.
    pub current: bool,
    pub namespace: Option<u32>,
    /// 0 if the map has it.
    pub filenode: Option<u32>,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The OIDs and filenodes in a `pg_filenode.map`.
pub fn mapped(map: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let count = word(map, 4).filter(|_| word(map, 0) == Some(MAP_MAGIC)).unwrap_or(0) as usize;
    (0..count).map_while(|entry| word(map, 8 + 8 * entry).zip(word(map, 12 + 8 * entry)))
}

pub fn rows(page: &[u8]) -> impl Iterator<Item = Row> {
    let pointers = stated_size(page)
        .filter(|&size| size == page.len())
        .map_or(&[][..], |_| &page[HEADER_BYTES..field(page, LOWER_AT)]);
    pointers.as_chunks::<4>().0.iter().filter_map(|pointer| {
        let pointer = Some(u32::from_ne_bytes(*pointer))
            .filter(|pointer| pointer >> POINTER_STATE_SHIFT & 3 == POINTER_NORMAL)?;
        let tuple = page.get((pointer & 0x7fff) as usize..)?.get(..(pointer >> 17) as usize)?;
        let columns = tuple.get(usize::from(*tuple.get(22)?)..)?;
        let name = columns.get(4..4 + NAME_BYTES)?.split(|&byte| byte == 0).next()?;
        Some(Row {
            oid: word(columns, 0)?,
            name: String::from_utf8_lossy(name).into(),
            current: word(tuple, 4)? == 0 || field(tuple, 20) & NOT_DELETED != 0,
            namespace: word(columns, 68),
            filenode: word(columns, 88),
        })
    })
}
