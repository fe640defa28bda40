//! The machine around a trial: its filesystems, caches, counters and running servers.

pub mod activity;
pub mod balloon;
pub mod cache;
pub mod cgroup;
pub mod counters;
pub mod interrupts;
pub mod journal;
pub mod leftovers;
pub mod machine;
mod mounts;
pub mod readahead;
pub mod sentry;
pub mod servers;
pub mod storage;
pub mod sysstat;
mod virtual_disks;

use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The one value in a file of /sys or /proc, if the file exists and holds one.
pub fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    let text = std::fs::read_to_string(path).ok()?;
    let text = text.trim();
    if text.is_empty() { None } else { text.parse().ok() }
}

/// The paths in a directory. One that cannot be read counts as empty.
pub fn paths_in(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    match std::fs::read_dir(directory) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => Vec::new(),
    }
}

/// The entries of a data directory that may lead to other devices.
pub fn places_in(data: &Path) -> Vec<PathBuf> {
    let mut places = paths_in(data.join("pg_tblspc"));
    places.extend([data.join("base"), data.join("pg_wal")]);
    places
}

/// The bracketed word of a list such as `none [mq-deadline] kyber`.
fn read_selected(path: impl AsRef<Path>) -> Option<String> {
    let list: String = read_value(path)?;
    Some(list.split(['[', ']']).nth(1).unwrap_or(&list).to_string())
}

/// The whole disk, since a partition shares its queue and its readahead.
fn whole_disk(device: &Path) -> Option<PathBuf> {
    let device = device.canonicalize().ok()?;
    if device.join("partition").exists() { device.parent().map(Into::into) } else { Some(device) }
}
