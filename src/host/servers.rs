//! Finds the running PostgreSQL servers, and which files and devices are theirs.

use super::places_in;
use super::storage::Filesystem;
use crate::dataset::{FileId, id_at, layout};
use procfs::process::Process;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A server notes its start in its lock file within this many seconds, even on a busy machine.
const START_LEEWAY_SECONDS: u64 = 60;

#[derive(Clone)]
pub struct Server {
    pub pid: i32,
    /// A path that reaches its data directory from here; `None` if this user may not look.
    pub data: Option<PathBuf>,
    /// Its data directory, WAL and tablespaces.
    directories: Vec<(PathBuf, FileId)>,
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
        let cwd = process.join("cwd");
        let data = if layout::is_data_directory(&cwd) { Some(cwd) } else { None };
        let mut paths = Vec::new();
        if let Some(data) = &data {
            for link in places_in(data) {
                // An absolute link starts from the server's root, which in a container is not ours.
                if let Ok(target) = link.read_link()
                    && let Ok(below_root) = target.strip_prefix("/")
                {
                    paths.push(process.join("root").join(below_root));
                } else {
                    paths.push(link);
                }
            }
            paths.push(data.clone());
        }
        let directories = paths.into_iter().filter_map(|path| id_at(&path).map(|id| (path, id))).collect();
        Self { pid, data, directories, owner: process.metadata().ok().map(|metadata| metadata.uid()) }
    }

    /// Whether any filesystem on which it keeps data `shares` something with any of these.
    pub fn shares(&self, filesystems: &[Filesystem], shares: fn(&Filesystem, &Filesystem) -> bool) -> bool {
        let mut own = self.directories.iter().filter_map(|(path, _)| Filesystem::beneath(path));
        own.any(|own| filesystems.iter().any(|other| shares(&own, other)))
    }

    /// Whether this run started it, as a scratch server.
    fn is_ours(&self) -> bool {
        let stat = Process::new(self.pid).and_then(|process| process.stat());
        stat.is_ok_and(|stat| stat.ppid as u32 == std::process::id())
    }
}

/// Someone's running server that keeps data on the disks under these filesystems.
pub fn on_device(filesystems: &[Filesystem]) -> Option<Server> {
    running().into_iter().find(|server| server.shares(filesystems, Filesystem::shares_storage) && !server.is_ours())
}

/// What to say before loading these filesystems, if that will slow a server.
pub fn warning_of_load(filesystems: &[Filesystem]) -> Option<String> {
    Some(format!(
        "warning: {} keeps data on this device, and this run will slow it. Ctrl-C stops it; `seqscan scan --max-rate 50MB/s` reads gently",
        on_device(filesystems)?
    ))
}

/// The running server whose files `directory` holds.
pub fn serving(servers: &[Server], directory: &Path) -> Option<Server> {
    directory.ancestors().find_map(|ancestor| owner_of(servers, ancestor))
}

/// The running server whose data directory, WAL directory or tablespace this is.
fn owner_of(servers: &[Server], directory: &Path) -> Option<Server> {
    let metadata = directory.metadata().ok()?;
    let id = crate::dataset::id_of(&metadata);
    if let Some(server) = servers.iter().find(|server| server.directories.iter().any(|(_, own)| *own == id)) {
        return Some(server.clone());
    }
    // Another user's server cannot be asked for its tablespaces, so those of its owner count.
    if layout::tablespace_version(directory).is_some()
        && let Some(server) =
            servers.iter().find(|server| server.data.is_none() && server.owner == Some(metadata.uid()))
    {
        return Some(server.clone());
    }
    by_lock_file(servers, directory)
}

/// Catches a server under another name or another user. A copy of a running cluster has its lock
/// file too, but that server is known to work elsewhere.
fn by_lock_file(servers: &[Server], directory: &Path) -> Option<Server> {
    let path = directory.join("postmaster.pid");
    if !path.is_file() {
        return None;
    }
    // The first line has the process, negated in single-user mode. The third has the time at which it started.
    let lock = std::fs::read_to_string(path).ok()?;
    let pid = lock.lines().next()?.trim().parse::<i32>().ok()?.checked_abs()?;
    let stated_start = lock.lines().nth(2).and_then(|seconds| seconds.trim().parse().ok());
    let gone = rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid)?) == Err(rustix::io::Errno::SRCH);
    let elsewhere = servers.iter().any(|server| server.pid == pid && server.data.is_some());
    if gone || elsewhere || !could_serve(pid, directory, stated_start) {
        return None;
    }
    let directories = match id_at(directory) {
        Some(id) => vec![(directory.into(), id)],
        None => Vec::new(),
    };
    Some(Server { pid, data: Some(directory.into()), directories, owner: None })
}

/// Whether a process could be the one that wrote a lock file. A container leaves a small number behind, which here is
/// that of some other process.
fn could_serve(pid: i32, directory: &Path, stated_start: Option<u64>) -> bool {
    let stat = Process::new(pid).and_then(|process| process.stat()).ok();
    if stat.as_ref().is_some_and(|stat| stat.state == 'Z') {
        return false;
    }
    if let Some(works_in) = id_at(Path::new(&format!("/proc/{pid}/cwd"))) {
        return Some(works_in) == id_at(directory);
    }
    // A process that is hidden from this user could be anything.
    let Some(stat) = stat else { return true };
    if is_postgres(&stat.comm) {
        return true;
    }
    let (Ok(boot), Some(stated_start)) = (procfs::boot_time_secs(), stated_start) else { return false };
    let start = boot + stat.starttime / procfs::ticks_per_second();
    start.abs_diff(stated_start) <= START_LEEWAY_SECONDS
}
