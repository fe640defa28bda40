//! Finds the running PostgreSQL servers, and which files and devices are theirs.

use super::storage::Filesystem;
use crate::dataset::{FileId, id_at, layout};
use procfs::process::Process;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Server {
    pub pid: i32,
    /// A path that reaches its data directory from here; `None` if this user may not look.
    pub data: Option<PathBuf>,
    /// Its data directory, WAL and tablespaces.
    places: Vec<(PathBuf, FileId)>,
    owner: Option<u32>,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a running PostgreSQL server (process {})", self.pid)
    }
}

pub fn is_postgres(name: &str) -> bool {
    name == "postgres" || name == "postmaster"
}

/// Every postmaster that this process can see, in containers too.
pub fn running() -> Vec<Server> {
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    let postgres: Vec<_> = processes
        .filter_map(|process| process.stat().ok())
        .filter(|stat| is_postgres(&stat.comm) && stat.state != 'Z')
        .collect();
    let postmasters = postgres.iter().filter(|stat| postgres.iter().all(|parent| parent.pid != stat.ppid));
    postmasters.map(|stat| Server::at(stat.pid)).collect()
}

impl Server {
    /// A server works in its data directory, which /proc reaches across mount namespaces.
    fn at(pid: i32) -> Self {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let data = Some(process.join("cwd")).filter(|cwd| layout::is_data_directory(cwd));
        let mut paths = Vec::new();
        if let Some(data) = &data {
            let tablespaces =
                data.join("pg_tblspc").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            paths.extend(tablespaces.chain([data.join("base"), data.join("pg_wal")]).map(
                |link| match link.read_link() {
                    Ok(target) if target.is_absolute() => {
                        process.join("root").join(target.iter().skip(1).collect::<PathBuf>())
                    }
                    _ => link,
                },
            ));
            paths.push(data.clone());
        }
        let places = paths.into_iter().filter_map(|path| id_at(&path).map(|id| (path, id))).collect();
        Self { pid, data, places, owner: process.metadata().ok().map(|metadata| metadata.uid()) }
    }

    /// Whether it keeps data on a device whose readahead these filesystems share.
    pub fn shares_device(&self, filesystems: &[Filesystem]) -> bool {
        self.places
            .iter()
            .filter_map(|(path, _)| Filesystem::bdi_of(path))
            .any(|bdi| filesystems.iter().any(|filesystem| filesystem.bdi.as_ref() == Some(&bdi)))
    }
}

/// A running server that keeps data on a device of these filesystems.
pub fn on_device(filesystems: &[Filesystem]) -> Option<Server> {
    running().into_iter().find(|server| server.shares_device(filesystems))
}

/// The running server whose files `directory` holds.
pub fn serving(servers: &[Server], directory: &Path) -> Option<Server> {
    directory.ancestors().find_map(|ancestor| {
        let metadata = ancestor.metadata().ok()?;
        let id = crate::dataset::id_of(&metadata);
        let known = servers.iter().find(|server| server.places.iter().any(|place| place.1 == id));
        // Another user's server cannot be asked for its tablespaces, so those of its owner count.
        let presumed = || {
            layout::tablespace_version(ancestor)?;
            servers.iter().find(|server| server.data.is_none() && server.owner == Some(metadata.uid()))
        };
        known.or_else(presumed).cloned().or_else(|| by_lock_file(servers, ancestor))
    })
}

/// Catches a server under another name or another user. A copy of a running cluster has its lock
/// file too, but that server is known to work elsewhere.
fn by_lock_file(servers: &[Server], directory: &Path) -> Option<Server> {
    let lock = Some(directory.join("postmaster.pid")).filter(|lock| lock.is_file())?;
    let lock = std::fs::read_to_string(lock).ok()?;
    let pid: i32 = lock.lines().next()?.trim().parse::<i32>().ok()?.checked_abs()?;
    let exists =
        rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid)?) != Err(rustix::io::Errno::SRCH);
    // A container leaves a small number behind, which here is that of some other process.
    let stat = Process::new(pid).and_then(|process| process.stat()).ok();
    let started = stat
        .as_ref()
        .and_then(|stat| Some(procfs::boot_time_secs().ok()? + stat.starttime / procfs::ticks_per_second()));
    let stated = lock.lines().nth(2).and_then(|seconds| seconds.trim().parse::<u64>().ok());
    let is_another = match id_at(Path::new(&format!("/proc/{pid}/cwd"))) {
        Some(works_in) => Some(works_in) != id_at(directory),
        None => {
            stat.as_ref().is_some_and(|stat| !is_postgres(&stat.comm))
                && started.zip(stated).is_none_or(|(started, stated)| started.abs_diff(stated) > 60)
        }
    };
    let dead = is_another || stat.is_some_and(|stat| stat.state == 'Z');
    let elsewhere = servers.iter().any(|server| server.pid == pid && server.data.is_some());
    let places = id_at(directory).map(|id| (directory.into(), id)).into_iter().collect();
    (exists && !dead && !elsewhere).then(|| Server { pid, data: Some(directory.into()), places, owner: None })
}
