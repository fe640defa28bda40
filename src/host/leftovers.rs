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

/// The identities of a directory and of its parent. That of a missing one is empty.
fn identities(directory: &Path) -> [String; 2] {
    [Some(directory), directory.parent()].map(|path| path.and_then(identity).unwrap_or_default())
}

/// Says where a directory is, so that a later run can find it. Its lock shows that the directory is in use.
struct Note {
    path: PathBuf,
    _locked: File,
}

impl Note {
    fn write(state: &Path, directory: &Path) -> io::Result<Self> {
        let directory = directory.canonicalize()?;
        let path = state.join(directory.file_name().unwrap_or_default()).with_extension(EXTENSION);
        let mut file = journal::open_own(&path, true)?;
        file.lock()?;
        let identities = identities(&directory).join(",");
        file.write_all(&[identities.as_bytes(), b"\n", directory.as_os_str().as_bytes()].concat())?;
        Ok(Self { path, _locked: file })
    }
}

/// A directory that is removed when it is dropped. If that fails, its note stays for `restore` to find.
pub struct Temporary {
    directory: PathBuf,
    note: io::Result<Note>,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.directory)
            && self.directory.symlink_metadata().err().is_none_or(|error| error.kind() != io::ErrorKind::NotFound)
        {
            let remedy = if self.note.is_ok() { "run `seqscan restore`" } else { "remove it yourself" };
            writeln!(io::stderr(), "seqscan: {} was not removed: {error}; {remedy}", self.directory.display()).ok();
            return;
        }
        if let Ok(note) = &self.note {
            fs::remove_file(&note.path).ok();
        }
    }
}

impl Temporary {
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        Self::noted_in(&state_directory(), parent, prefix)
    }

    fn noted_in(state: &Path, parent: &Path, prefix: &str) -> io::Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)?.keep();
        Ok(Self { note: Note::write(state, &directory), directory })
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// What to tell the user if it could not be noted.
    pub fn caveat(&self) -> Option<String> {
        let error = self.note.as_ref().err()?;
        Some(format!(
            "if this run is killed, remove {} yourself: it could not be noted in {} ({error})",
            self.path().display(),
            state_directory().display()
        ))
    }
}

/// Each directory that a killed run left, with its note, which is locked meanwhile.
fn abandoned(state: &Path) -> Result<Vec<(PathBuf, Note)>> {
    let mut left = Vec::new();
    for path in journal::all(state, EXTENSION).with_context(|| format!("cannot read {}", state.display()))? {
        let Ok(mut file) = journal::open_own(&path, false) else { continue };
        if !try_lock(&file).unwrap_or(false) {
            continue;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // The first line has the two identities, and the rest is the path.
        let (noted, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
        let directory = PathBuf::from(OsStr::from_bytes(rest.get(1..).unwrap_or_default()));
        let [own, parent] = identities(&directory);
        match String::from_utf8_lossy(noted).split_once(',') {
            Some((noted_own, _)) if noted_own == own => left.push((directory, Note { path, _locked: file })),
            // The parent has gone or changed too, so the volume may only be unmounted.
            Some((_, noted_parent)) if own.is_empty() && noted_parent != parent => {}
            _ => fs::remove_file(path)?,
        }
    }
    Ok(left)
}

pub fn mention() -> Result<Vec<String>> {
    Ok(abandoned(&state_directory())?
        .iter()
        .map(|(directory, _)| format!("a killed run left {}; `seqscan restore` removes it", directory.display()))
        .collect())
}

/// Removes what killed runs left, and says what it did. One that cannot be removed does not keep the others there.
pub fn remove() -> Result<Vec<String>> {
    let mut reports = Vec::new();
    let mut failures = Vec::new();
    for (directory, note) in abandoned(&state_directory())? {
        let shown = directory.display();
        if let Some(server) = servers::serving(&servers::running(), &directory) {
            reports.push(format!("left {shown} as it is, because {server} uses it"));
            continue;
        }
        let whole = match remove_leftover(&directory) {
            Ok(whole) => whole,
            Err(error) => {
                failures.push(format!("cannot remove {shown}: {error}"));
                continue;
            }
        };
        fs::remove_file(&note.path)?;
        let part = if whole { "" } else { "only the sample from " };
        reports.push(format!("removed {part}{shown}, which a killed run had left"));
    }
    if !failures.is_empty() {
        anyhow::bail!([failures, reports].concat().join("; "));
    }
    Ok(reports)
}

/// Returns whether the whole directory went. Whatever else has been put beside a sample stays.
fn remove_leftover(directory: &Path) -> io::Result<bool> {
    let is_sample = directory.file_name().is_some_and(|name| name.as_bytes().starts_with(SAMPLE.as_bytes()));
    if !is_sample {
        fs::remove_dir_all(directory)?;
        return Ok(true);
    }
    for entry in directory.read_dir()? {
        let entry = entry?;
        if layout::main_fork(&entry.file_name()).is_some_and(|(filenode, _)| filenode == layout::FIRST_FILENODE) {
            fs::remove_file(entry.path())?;
        }
    }
    match fs::remove_dir(directory) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_note_stays_only_if_the_directory_could_not_be_removed() {
        let root = tempfile::tempdir().unwrap();
        let state = root.path().join("state");
        drop(Temporary::noted_in(&state, root.path(), SAMPLE).unwrap());
        assert_eq!(state.read_dir().unwrap().count(), 0);
        assert_eq!(root.path().read_dir().unwrap().count(), 1);

        // With a file in the directory's place, the removal fails even for root.
        let temporary = Temporary::noted_in(&state, root.path(), SAMPLE).unwrap();
        let path = temporary.path().canonicalize().unwrap();
        let aside = root.path().join("aside");
        fs::rename(&path, &aside).unwrap();
        fs::write(&path, "").unwrap();
        drop(temporary);
        fs::remove_file(&path).unwrap();
        fs::rename(&aside, &path).unwrap();

        let found: Vec<PathBuf> = abandoned(&state).unwrap().into_iter().map(|(directory, _)| directory).collect();
        assert_eq!(found, [path]);
    }
}
