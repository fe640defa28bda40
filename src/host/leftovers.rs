//! Directories that a run makes and removes. Each is noted first, so that `restore` can remove what a killed run left.

use super::journal::{self, try_lock};
use super::servers;
use crate::dataset::layout;
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const EXTENSION: &str = "leftover";
pub const SAMPLE: &str = "seqscan-sample-";

/// Unlike a readahead, a leftover outlasts a reboot, so its note has to as well.
fn state_directory() -> PathBuf {
    let user = rustix::process::geteuid();
    journal::directory(if user.is_root() {
        "/var/lib/seqscan".into()
    } else {
        format!("/var/tmp/seqscan-{}", user.as_raw())
    })
}

/// Tells a directory from a later one of the same name. Its device's number can change at a reboot.
fn identity(directory: &Path) -> Option<String> {
    let directory = directory.symlink_metadata().ok().filter(Metadata::is_dir)?;
    let born = directory.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Some(format!("{} {}", directory.ino(), born.unwrap_or_default().as_nanos()))
}

/// Its own, and its parent's.
fn identities(directory: &Path) -> [String; 2] {
    [Some(directory), directory.parent()].map(|path| path.and_then(identity).unwrap_or_default())
}

/// Dropping it deletes the note.
struct Note {
    path: PathBuf,
    _locked: File,
}

impl Drop for Note {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

/// Fields drop in order: the directory goes before its note.
pub struct Temporary {
    directory: TempDir,
    note: io::Result<Note>,
}

impl Temporary {
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        let directory =
            tempfile::Builder::new().prefix(prefix).permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?;
        let note = || {
            let made = directory.path().canonicalize()?;
            let path = state_directory().join(made.file_name().unwrap_or_default()).with_extension(EXTENSION);
            let mut file = journal::open_own(&path, true)?;
            file.lock()?;
            file.write_all(&[identities(&made).join(",").as_bytes(), b"\n", made.as_os_str().as_bytes()].concat())?;
            Ok(Note { path, _locked: file })
        };
        Ok(Self { note: note(), directory })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// What to tell the user if it could not be noted.
    pub fn caveat(&self) -> Option<String> {
        let (error, state) = (self.note.as_ref().err()?, state_directory());
        Some(format!(
            "if this run is killed, remove {} yourself: it could not be noted in {} ({error})",
            self.path().display(),
            state.display()
        ))
    }
}

/// Each directory that a killed run left, with its note, which is locked meanwhile.
fn abandoned() -> Result<Vec<(PathBuf, PathBuf, File)>> {
    let (state, mut left) = (state_directory(), Vec::new());
    for path in journal::all(&state, EXTENSION).with_context(|| format!("cannot read {}", state.display()))? {
        let Some(mut file) = journal::open_own(&path, false).ok().filter(|file| try_lock(file).unwrap_or(false)) else {
            continue;
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (noted, directory) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
        let directory = PathBuf::from(OsStr::from_bytes(directory.get(1..).unwrap_or_default()));
        let ([own, parent], noted) = (identities(&directory), String::from_utf8_lossy(noted));
        match noted.split_once(',') {
            Some((noted, _)) if noted == own => left.push((directory, path, file)),
            // Its volume may only be unmounted.
            Some((_, noted)) if own.is_empty() && noted != parent => {}
            _ => fs::remove_file(path)?,
        }
    }
    Ok(left)
}

pub fn mention() -> Result<Vec<String>> {
    Ok(abandoned()?
        .iter()
        .map(|(directory, ..)| format!("a killed run left {}; `seqscan restore` removes it", directory.display()))
        .collect())
}

/// Removes what killed runs left, and says what it did.
pub fn remove() -> Result<Vec<String>> {
    let remove = |(directory, note, _locked): (PathBuf, PathBuf, File)| {
        let shown = directory.display();
        if let Some(server) = servers::serving(&servers::running(), &directory) {
            return Ok(format!("left {shown} as it is, because {server} uses it"));
        }
        let report = match directory.file_name().is_some_and(|name| name.as_bytes().starts_with(SAMPLE.as_bytes())) {
            true => remove_sample(&directory),
            false => fs::remove_dir_all(&directory).map(|()| ""),
        };
        let report = report.with_context(|| format!("cannot remove {shown}"))?;
        fs::remove_file(note)?;
        Ok(format!("removed {report}{shown}, which a killed run had left"))
    };
    abandoned()?.into_iter().map(remove).collect()
}

/// Whatever else has been put beside the sample stays.
fn remove_sample(directory: &Path) -> io::Result<&'static str> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        if layout::main_fork(&entry.file_name()).is_some_and(|(filenode, _)| filenode == layout::FIRST_FILENODE) {
            fs::remove_file(entry.path())?;
        }
    }
    match fs::remove_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok("only the sample from "),
        outcome => outcome.map(|()| ""),
    }
}
