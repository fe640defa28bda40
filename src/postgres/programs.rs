//! Finds PostgreSQL's programs.

use crate::exit::{refusal, refuse};
use crate::units::listed;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The directory that has the server and the `extra` programs: the one named, else on the PATH, else the newest that
/// a package installed.
pub fn find_bindir(named: Option<&Path>, extra: &[&str]) -> Result<PathBuf> {
    let missing = |place: &Path| -> Vec<String> {
        let all = ["initdb", "postgres", "psql"].iter().chain(extra);
        all.filter(|program| !place.join(program).is_file()).map(|program| program.to_string()).collect()
    };
    if let Some(named) = named {
        let (shown, lacking) = (named.display(), missing(named));
        return match [named.join("bin"), named.with_file_name("")].iter().find(|near| missing(near).is_empty()) {
            _ if lacking.is_empty() => Ok(named.canonicalize()?),
            Some(near) => refuse!("--bindir {shown} is not where the programs are; use {}", near.display()),
            None if !named.is_dir() => {
                refuse!("--bindir {shown} is not a directory; name one such as /usr/lib/postgresql/18/bin")
            }
            None => refuse!("--bindir {shown} lacks {}; name the directory of the server's programs", listed(lacking)),
        };
    }
    let versioned = |parent: &str, prefix: &'static str| {
        let entries = Path::new(parent).read_dir().into_iter().flatten().flatten();
        entries.filter_map(move |entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse::<u32>().ok()?, entry.path().join("bin")))
        })
    };
    let mut packaged: Vec<_> = versioned("/usr/lib/postgresql", "").chain(versioned("/usr", "pgsql-")).collect();
    packaged.sort();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut usual = std::env::split_paths(&path)
        .chain(packaged.into_iter().rev().map(|(_, bin)| bin))
        .chain(["/usr/local/pgsql/bin".into()]);
    let found = usual.find(|place| missing(place).is_empty()).ok_or_else(|| {
        let all = listed(missing(Path::new("/dev/null")));
        refusal!(
            "cannot find a directory with {all}; install the PostgreSQL server, or name that directory with --bindir"
        )
    });
    Ok(found?.canonicalize()?)
}
