//! Finds PostgreSQL's programs.

use crate::exit::refuse;
use crate::host::paths_in;
use crate::units::listed;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The directory that has the server and the `extra` programs: the one named, else on the PATH, else the newest that
/// a package installed.
pub fn find_bindir(named: Option<&Path>, extra: &[&str]) -> Result<PathBuf> {
    let programs = [&["initdb", "postgres", "psql"], extra].concat();
    if let Some(named) = named {
        return check_named(named, &programs);
    }
    match usual_directories().iter().find(|directory| missing(directory, &programs).is_empty()) {
        Some(directory) => Ok(directory.canonicalize()?),
        None => refuse!(
            "cannot find a directory with {}; install the PostgreSQL server, or name that directory with --bindir",
            listed(programs.iter().map(|program| program.to_string()))
        ),
    }
}

fn missing(directory: &Path, programs: &[&str]) -> Vec<String> {
    programs.iter().filter(|program| !directory.join(program).is_file()).map(|program| program.to_string()).collect()
}

fn check_named(named: &Path, programs: &[&str]) -> Result<PathBuf> {
    let lacking = missing(named, programs);
    if lacking.is_empty() {
        return Ok(named.canonicalize()?);
    }
    let shown = named.display();
    // The usual slips are to name the directory above, or one of the programs.
    for near in [named.join("bin"), named.with_file_name("")] {
        if missing(&near, programs).is_empty() {
            refuse!("--bindir {shown} is not where the programs are; use {}", near.display());
        }
    }
    if !named.is_dir() {
        refuse!("--bindir {shown} is not a directory; name one such as /usr/lib/postgresql/18/bin");
    }
    refuse!("--bindir {shown} lacks {}; name the directory of the server's programs", listed(lacking))
}

/// The PATH comes first, then the packages of Debian and Red Hat from the newest down, then a build from source.
fn usual_directories() -> Vec<PathBuf> {
    let mut packaged = Vec::new();
    for (parent, prefix) in [("/usr/lib/postgresql", ""), ("/usr", "pgsql-")] {
        for directory in paths_in(parent) {
            if let Some(version) = version_of(&directory, prefix) {
                packaged.push((version, directory.join("bin")));
            }
        }
    }
    packaged.sort();
    let mut directories: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    directories.extend(packaged.into_iter().rev().map(|(_, bin)| bin));
    directories.push("/usr/local/pgsql/bin".into());
    directories
}

fn version_of(directory: &Path, prefix: &str) -> Option<u32> {
    directory.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()
}
