//! Files in which a run notes what it has to undo. It holds a lock on each, so one that has contents and no lock was
//! left by a killed run.
//!
//! A journal tells root what to write or remove, and its directory may be shared. So only one's own is believed.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The directory of the journals is `usual`, unless the environment names another.
pub fn directory(usual: impl Into<PathBuf>) -> PathBuf {
    std::env::var_os("SEQSCAN_STATE_DIR").map_or(usual.into(), PathBuf::from)
}

pub fn open_own(path: &Path, create: bool) -> io::Result<File> {
    if create && let Some(directory) = path.parent() {
        fs::DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    }
    let mut options = File::options();
    let file = options
        .read(true)
        .append(true)
        .create(create)
        .mode(0o644)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    let found = file.metadata()?;
    let own = found.is_file()
        && found.uid() == rustix::process::geteuid().as_raw()
        && found.nlink() == 1
        && found.mode() & (libc::S_IWGRP | libc::S_IWOTH) == 0;
    if !own {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "another user owns it, or could have written it"));
    }
    Ok(file)
}

pub fn try_lock(journal: &File) -> io::Result<bool> {
    match journal.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The journals of one kind that have contents.
pub fn all(directory: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match directory.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.flatten().map(|entry| entry.path()),
    };
    let has_contents = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    Ok(entries.filter(|path| path.extension() == Some(extension.as_ref()) && has_contents(path)).collect())
}
