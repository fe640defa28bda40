//! Looks at the entries of a directory, which is most of the time that listing takes.

use super::FileId;
use crate::interrupt;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::thread::Builder;

/// With fewer names than this, another thread saves less than it costs.
const NAMES_FOR_A_THREAD: usize = 2048;
/// Listing must not take many cores from a server.
const MOST_THREADS: usize = 4;

/// What listing needs to know of a file.
#[derive(Clone, Copy)]
pub struct Entry {
    pub kind: FileType,
    pub id: FileId,
    pub size: u64,
    pub owner_who_may_read: Option<u32>,
}

impl From<Stat> for Entry {
    fn from(stat: Stat) -> Self {
        let owner_may_read = Mode::from_raw_mode(stat.st_mode).contains(Mode::RUSR);
        Self {
            kind: FileType::from_raw_mode(stat.st_mode),
            id: (stat.st_dev, stat.st_ino),
            size: stat.st_size as u64,
            owner_who_may_read: if owner_may_read { Some(stat.st_uid) } else { None },
        }
    }
}

pub fn at(path: &Path) -> io::Result<Entry> {
    Ok(rustix::fs::stat(path)?.into())
}

/// What each of `names` is, in their order. After an interrupt the list is cut short.
pub fn within(directory: &Path, names: &[OsString], links: AtFlags) -> io::Result<Vec<io::Result<Entry>>> {
    // From an open directory, the kernel need not walk the whole path for each name.
    let directory = rustix::fs::open(directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if names.len() <= NAMES_FOR_A_THREAD {
        return Ok(look_at(&directory, names, links));
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let parts = names.chunks(names.len().div_ceil(threads).max(NAMES_FOR_A_THREAD));
    Ok(std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        for part in parts {
            helpers.push((part, Builder::new().spawn_scoped(scope, || look_at(&directory, part, links))));
        }
        let mut entries = Vec::with_capacity(names.len());
        for (part, helper) in helpers {
            entries.extend(match helper {
                Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                // A limit on threads only makes it slower.
                Err(_) => look_at(&directory, part, links),
            });
        }
        entries
    }))
}

fn look_at(directory: &OwnedFd, names: &[OsString], links: AtFlags) -> Vec<io::Result<Entry>> {
    let mut entries = Vec::with_capacity(names.len());
    for name in names {
        if interrupt::received().is_some() {
            break;
        }
        entries.push(rustix::fs::statat(directory, name, links).map(Entry::from).map_err(Into::into));
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_the_order_of_their_names_across_threads() {
        let directory = tempfile::tempdir().unwrap();
        let names: Vec<OsString> = (0..2 * NAMES_FOR_A_THREAD + 1).map(|number| number.to_string().into()).collect();
        for (size, name) in names.iter().enumerate().step_by(97) {
            std::fs::write(directory.path().join(name), vec![0; size]).unwrap();
        }
        let entries = within(directory.path(), &names, AtFlags::empty()).unwrap();
        assert_eq!(entries.len(), names.len());
        for (number, entry) in entries.into_iter().enumerate() {
            let expected = if number % 97 == 0 { Ok(number as u64) } else { Err(io::ErrorKind::NotFound) };
            assert_eq!(entry.map(|entry| entry.size).map_err(|error| error.kind()), expected);
        }
    }
}
