//! The CPU time and I/O of every server process that works on one query.

use super::psql::Session;
use crate::exit::{refusal, refuse};
use crate::host::servers::is_postgres;
use anyhow::Result;
use procfs::process::{Process, all_processes};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A backend ends within milliseconds of its session. One that takes longer than this is not waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// The server process behind a session.
pub struct Backend {
    process: Process,
    postmaster: i32,
}

/// Totals since a process began.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Usage {
    pub fn cpu_seconds(&self) -> f64 {
        self.user_seconds + self.system_seconds
    }
}

/// The usage of each process involved, and which children the postmaster had.
pub struct Census {
    usage: BTreeMap<i32, Usage>,
    children: Vec<i32>,
}

/// The postmaster stands for its finished children, which is what parallel workers become.
fn usage(pid: i32, of_children: bool) -> Option<Usage> {
    let process = Process::new(pid).ok()?;
    let (stat, io) = (process.stat().ok()?, process.io().ok()?);
    let (user, system) =
        if of_children { (stat.cutime as f64, stat.cstime as f64) } else { (stat.utime as f64, stat.stime as f64) };
    let ticks = procfs::ticks_per_second() as f64;
    Some(Usage {
        user_seconds: user / ticks,
        system_seconds: system / ticks,
        read_bytes: io.read_bytes,
        written_bytes: io.write_bytes,
    })
}

impl Backend {
    /// A process here may have a remote backend's number by chance, but it would also have to be a
    /// postgres that started after this session's psql did.
    pub fn of(session: &mut Session) -> Result<Self> {
        let pid = session.query("SELECT pg_catalog.pg_backend_pid();")?;
        let connected = Process::new(session.psql_pid())?.stat()?.starttime;
        let found = Process::new(pid).and_then(|process| Ok((process.stat()?, process)));
        match found {
            Ok((stat, process)) if is_postgres(&stat.comm) && stat.starttime >= connected => {
                Ok(Self { process, postmaster: stat.ppid })
            }
            _ => refuse!(
                "the server is remote, in a container or behind a pooler, so its files and processes cannot be measured; \
                 run seqscan beside it and connect directly"
            ),
        }
    }

    pub fn data_directory(&self) -> Result<PathBuf> {
        self.process.cwd().map_err(|error| {
            refusal!("cannot see the server's files ({error}); run as root or as its user (sudo -u postgres)")
        })
    }

    pub fn census(&self, parallel: bool) -> Option<Census> {
        let mut children = Vec::new();
        let mut involved = vec![self.process.pid];
        for process in all_processes().ok()?.flatten() {
            if process.stat().is_ok_and(|stat| stat.ppid == self.postmaster) {
                children.push(process.pid);
                if process.cmdline().is_ok_and(|title| title.concat().contains("io worker")) {
                    involved.push(process.pid);
                }
            }
        }
        if parallel {
            involved.push(self.postmaster);
        }
        let mut census = Census { usage: BTreeMap::new(), children };
        for pid in involved {
            census.usage.insert(pid, usage(pid, pid == self.postmaster)?);
        }
        Some(census)
    }

    /// What all the processes used since `before`, and the most CPU that a single one did. `None`
    /// if that cannot be told apart from the lifetime totals of another session that ended.
    pub fn used_since(&self, before: &Census, parallel: bool) -> Option<(Usage, f64)> {
        let after = self.census(parallel)?;
        for pid in &before.children {
            // In a parallel query any child that ends adds to the postmaster's totals.
            let counts = parallel || before.usage.contains_key(pid);
            if counts && !after.children.contains(pid) {
                return None;
            }
        }
        let mut total = Usage::default();
        let mut busiest: f64 = 0.0;
        for (&pid, now) in &after.usage {
            let then = before.usage.get(&pid).copied().unwrap_or_default();
            total.user_seconds += now.user_seconds - then.user_seconds;
            total.system_seconds += now.system_seconds - then.system_seconds;
            total.read_bytes += now.read_bytes.saturating_sub(then.read_bytes);
            total.written_bytes += now.written_bytes.saturating_sub(then.written_bytes);
            if pid != self.postmaster {
                busiest = busiest.max(now.cpu_seconds() - then.cpu_seconds());
            }
        }
        Some((total, busiest))
    }

    /// Ends the session and waits for the backend, whose totals must not land in the next trial.
    pub fn close(self, session: Session) {
        drop(session);
        let start = Instant::now();
        while self.process.stat().is_ok() && start.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
