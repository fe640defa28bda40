//! Tells of each export's file that a run which went wrong did not replace, lest it be taken for that run's.

use super::console;
use crate::dataset::{FileId, id_at};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const FLAGS: [&str; 5] = ["--json", "--csv", "--markdown", "--html", "--prometheus"];

/// An export is replaced by a new file, so one with the same identity is still the old one.
static FOUND: Mutex<BTreeMap<PathBuf, FileId>> = Mutex::new(BTreeMap::new());

pub fn watch(path: &Path) {
    if let (Some(id), Ok(mut found)) =
        (id_at(path).filter(|_| path.is_file() && !path.starts_with("/dev")), FOUND.lock())
    {
        found.insert(path.into(), id);
    }
}

/// Goes by the bare words, since they may be about to fail to parse.
pub fn watch_arguments(arguments: &[OsString]) {
    for (at, word) in arguments.iter().enumerate().filter_map(|(at, word)| Some((at, word.to_str()?))) {
        match word.split_once('=') {
            Some((flag, path)) if FLAGS.contains(&flag) => watch(path.as_ref()),
            None if FLAGS.contains(&word) => arguments.get(at + 1).into_iter().for_each(|path| watch(path.as_ref())),
            _ => {}
        }
    }
}

pub fn mention() {
    for (path, _) in FOUND.lock().iter().flat_map(|found| found.iter()).filter(|(path, id)| id_at(path) == Some(**id)) {
        console::message(format!("{} was not replaced: it is from before this run", path.display()));
    }
}
