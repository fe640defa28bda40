//! Finds PostgreSQL's programs.

use crate::exit::refuse;
use crate::host::paths_in;
use crate::units::listed;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

const SERVER_PROGRAMS: [&str; 3] = ["initdb", "postgres", "psql"];

/// The directory that has the server and the `extra` programs: the one named, else on the PATH, else the newest that
/// a package installed.
pub fn find_bindir(named: Option<&Path>, extra: &[&str]) -> Result<PathBuf> {
    let programs = [&SERVER_PROGRAMS, extra].concat();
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

/// The major version of the server in this directory.
pub fn major_version(bindir: &Path) -> Result<u32> {
    let program = bindir.join("postgres");
    let output = Command::new(&program).arg("--version").output().map(|output| output.stdout).unwrap_or_default();
    // It prints, for example, `postgres (PostgreSQL) 17.2 (Debian 17.2-1)` or `postgres (PostgreSQL) 19beta1`.
    let text = String::from_utf8_lossy(&output);
    let number = text.split_whitespace().nth(2).and_then(|word| word.split(|c: char| !c.is_ascii_digit()).next());
    match number.and_then(|number| number.parse().ok()) {
        Some(version) => Ok(version),
        None => refuse!("{} does not run, or does not tell its version; name others with --bindir", program.display()),
    }
}

/// Each directory in the usual places that has a working server, with its major version.
pub fn installed() -> Vec<(u32, PathBuf)> {
    let mut found = Vec::new();
    for directory in usual_directories() {
        if missing(&directory, &SERVER_PROGRAMS).is_empty()
            && let Ok(directory) = directory.canonicalize()
            && let Ok(version) = major_version(&directory)
        {
            found.push((version, directory));
        }
    }
    found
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
