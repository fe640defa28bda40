//! Where PostgreSQL keeps relations, and how it names their files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

fn number(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// The filenode and segment of a main fork's file, such as `16384.2`.
pub fn main_fork(name: &OsStr) -> Option<(u32, u32)> {
    let name = name.to_str()?;
    let (filenode, segment) = name.split_once('.').unwrap_or((name, "0"));
    Some((number(filenode)?, number(segment)?))
}

/// The segment that a file holds. A copy under another name keeps its number, as in `orders.2`.
pub fn segment_of(path: &Path) -> u32 {
    path.extension().and_then(OsStr::to_str).and_then(number).unwrap_or(0)
}

pub fn is_first_segment(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).and_then(number).is_some()
}

pub fn segment_path(first: &Path, segment: u32) -> PathBuf {
    if segment == 0 { first.into() } else { first.with_extension(segment.to_string()) }
}

pub fn is_data_directory(directory: &Path) -> bool {
    directory.join("PG_VERSION").is_file() && directory.join("base").is_dir()
}

/// The data directory that `path` is, or lies within.
pub fn data_directory_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|ancestor| is_data_directory(ancestor))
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
