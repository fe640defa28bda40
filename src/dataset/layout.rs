//! Where PostgreSQL keeps relations, and how it names their files.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

fn number(text: &str) -> Option<u32> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) { text.parse().ok() } else { None }
}

/// The first filenode that PostgreSQL gives to a user's table.
pub const FIRST_FILENODE: u32 = 16384;
/// A relation has at most 2³² pages, and the largest pages fill this many segments. A larger suffix, such as a date, marks a copy.
const MOST_SEGMENTS: u32 = 1 << 17;
const FORKS: [&str; 4] = ["", "_fsm", "_vm", "_init"];

/// What the name of a relation's file says, as in `16384.2` or `16384_vm`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelationFile {
    pub filenode: u32,
    /// An index into `FORKS`, so the main fork is 0.
    pub fork: usize,
    pub segment: u32,
}

pub fn relation_file(name: &OsStr) -> Option<RelationFile> {
    let name = name.to_str()?;
    let (stem, segment) = name.split_once('.').unwrap_or((name, "0"));
    let (filenode, fork) = stem.split_at(stem.find('_').unwrap_or(stem.len()));
    Some(RelationFile {
        filenode: number(filenode)?,
        fork: FORKS.iter().position(|known| *known == fork)?,
        segment: number(segment).filter(|&segment| segment < MOST_SEGMENTS)?,
    })
}

/// The filenode and segment of a main fork's file.
pub fn main_fork(name: &OsStr) -> Option<(u32, u32)> {
    relation_file(name).filter(|file| file.fork == 0).map(|file| (file.filenode, file.segment))
}

/// The segment that a file holds. A copy under another name keeps its number, as in `orders.2`.
pub fn segment_of(path: &Path) -> u32 {
    path.extension().and_then(OsStr::to_str).and_then(number).unwrap_or(0)
}

/// The path of a fork's `segment`, given that of `any` of its segments.
pub fn segment_path(any: &Path, segment: u32) -> PathBuf {
    any.with_extension(if segment == 0 { String::new() } else { segment.to_string() })
}

pub fn is_data_directory(directory: &Path) -> bool {
    directory.join("PG_VERSION").is_file() && directory.join("base").is_dir()
}

/// The data directory that `path` is, or lies within.
pub fn data_directory_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|ancestor| is_data_directory(ancestor))
}

/// The data directory whose links a path goes through, as on the way to a tablespace.
pub fn data_directory_linking_to(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    if path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let parts = path.ancestors().filter(|part| ["pg_tblspc", "base", "global"].iter().any(|name| part.ends_with(name)));
    parts.filter_map(Path::parent).find(|parent| is_data_directory(parent))?.canonicalize().ok()
}

/// The major version of a tablespace's directory, such as `PG_18_202506291`.
pub fn tablespace_version(directory: &Path) -> Option<&str> {
    let (version, catalog) = directory.file_name()?.to_str()?.strip_prefix("PG_")?.split_once('_')?;
    number(catalog).map(|_| version)
}

/// Whether a directory holds one database's relations, or the shared ones.
pub fn holds_relations(directory: &Path) -> bool {
    let numbered = directory.file_name().and_then(OsStr::to_str).and_then(number).is_some();
    let parent = directory.parent().unwrap_or(directory);
    directory.join("pg_filenode.map").is_file()
        || (directory.ends_with("global") && is_data_directory(parent))
        || (numbered && (tablespace_version(parent).is_some() || cluster_of_base(parent).is_some()))
}

/// The data directory whose `base` this is.
pub fn cluster_of_base(directory: &Path) -> Option<&Path> {
    directory.parent().filter(|parent| directory.ends_with("base") && is_data_directory(parent))
}
