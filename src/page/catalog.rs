//! Enough of the system catalogs, as they have been laid out since PostgreSQL 12, to name a relation from its files.

use super::{
    HEADER_LENGTH_AT, INFOMASK_AT, POINTER_LENGTH_SHIFT, POINTER_OFFSET_MASK, XMAX_AT, field, pointers,
    points_to_tuple, stated_size, word,
};

pub const PG_CLASS: u32 = 1259;
pub const PG_NAMESPACE: u32 = 2615;
const MAP_MAGIC: u32 = 0x0059_2717;
// A map has its magic number, a count, and then entries of an OID and a filenode.
const MAP_COUNT_AT: usize = 4;
const MAP_ENTRIES_AT: usize = 8;
const MAP_ENTRY_BYTES: usize = 8;
// Both catalogs start with an OID and a name. The later offsets are those of pg_class.
const NAME_AT: usize = 4;
const NAME_BYTES: usize = 64;
const NAMESPACE_AT: usize = 68;
const FILENODE_AT: usize = 88;
/// The deleting transaction is known to have failed, or only locked the row.
const NOT_DELETED: usize = 0x0800 | 0x0080;

/// A row of pg_class or pg_namespace. Only the first has the last two fields.
pub struct Row {
    pub oid: u32,
    pub name: String,
    /// Whether no transaction is known to have deleted it.
    pub current: bool,
    pub namespace: Option<u32>,
    /// This is 0 for a relation whose filenode is in the map.
    pub filenode: Option<u32>,
}

/// The OIDs and filenodes in a `pg_filenode.map`.
pub fn mapped(map: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let count = if word(map, 0) == Some(MAP_MAGIC) { word(map, MAP_COUNT_AT).unwrap_or(0) } else { 0 };
    (0..count as usize).map_while(|entry| {
        let at = MAP_ENTRIES_AT + entry * MAP_ENTRY_BYTES;
        Some((word(map, at)?, word(map, at + size_of::<u32>())?))
    })
}

pub fn rows(page: &[u8]) -> impl Iterator<Item = Row> {
    let mut rows = Vec::new();
    if stated_size(page) == Some(page.len()) {
        rows.extend(pointers(page).filter_map(|pointer| row(page, pointer)));
    }
    rows.into_iter()
}

fn row(page: &[u8], pointer: u32) -> Option<Row> {
    if !points_to_tuple(pointer) {
        return None;
    }
    let start = (pointer & POINTER_OFFSET_MASK) as usize;
    let tuple = page.get(start..start + (pointer >> POINTER_LENGTH_SHIFT) as usize)?;
    let columns = tuple.get(usize::from(*tuple.get(HEADER_LENGTH_AT)?)..)?;
    let name = columns.get(NAME_AT..NAME_AT + NAME_BYTES)?.split(|&byte| byte == 0).next()?;
    Some(Row {
        oid: word(columns, 0)?,
        name: String::from_utf8_lossy(name).into(),
        current: word(tuple, XMAX_AT)? == 0 || field(tuple, INFOMASK_AT) & NOT_DELETED != 0,
        namespace: word(columns, NAMESPACE_AT),
        filenode: word(columns, FILENODE_AT),
    })
}
