//! A throwaway cluster, which can be restarted with any settings. Dropping it removes it.

use super::conninfo::Conninfo;
use super::psql::{Connector, clear_environment, reap};
use crate::exit::{refusal, refuse};
use crate::host::storage;
use crate::interrupt;
use crate::page::DEFAULT_SIZE;
use crate::units::MIB;
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

pub const TABLE: &str = "sample";
/// Rows of 128 bytes, about as wide as pgbench's.
const PAYLOAD_CHARS: usize = 95;
const ROWS_PER_PAGE: u64 = 61;
/// The catalogs and the first WAL segments.
const CLUSTER_BYTES: u64 = 80 * MIB;
/// No TCP, no background work on the table, and no WAL for its load.
const FIXED_SETTINGS: [&str; 4] = ["listen_addresses=", "autovacuum=off", "wal_level=minimal", "max_wal_senders=0"];

/// A table that grows by fallocate(2) gets extents at odd offsets, and ext4 reads a large folio that
/// spans two of them block by block. Where the server can avoid that, the result depends less on luck.
const EXTEND_BY_WRITING: &str = r"
    SELECT 'ALTER SYSTEM SET file_extend_method = write_zeros' FROM pg_settings WHERE name = 'file_extend_method' \gexec";

/// A child in its own process group, ended with all its children when dropped.
struct Process {
    child: Child,
    log: File,
}

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let log = tempfile::tempfile()?;
        crate::sys::die_with_parent(command.process_group(0), Signal::QUIT);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot run {}", command.get_program().display()))?, log })
    }

    /// Waits until `done`, or until the process ends, which is an error unless it succeeded.
    fn wait(&mut self, done: impl Fn() -> bool) -> Result<()> {
        while !done() {
            match self.child.try_wait()? {
                None => interrupt::sleep(Duration::from_millis(5))?,
                Some(status) if status.success() => break,
                Some(status) => {
                    self.log.rewind()?;
                    let log = std::io::read_to_string(&self.log)?;
                    let mut reasons =
                        log.lines().filter(|line| ["FATAL", "PANIC", "error"].iter().any(|level| line.contains(level)));
                    bail!("{}", reasons.next().map_or(status.to_string(), |line| line.trim().to_string()));
                }
            }
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // An immediate shutdown. The postmaster kills any child that takes longer than 5 s.
            kill_process_group(Pid::from_child(&self.child), Signal::QUIT).ok();
            reap(&mut self.child, Duration::from_secs(7));
        }
    }
}

/// Fields drop in order: the server stops before its directories go.
pub struct Cluster {
    server: Option<Process>,
    data: TempDir,
    /// Apart from the data, because a socket's path can have only about 100 bytes.
    socket: TempDir,
    bindir: PathBuf,
    /// PostgreSQL will not run as root.
    user: Option<(u32, u32)>,
}

/// The directory of `initdb`: on the PATH, or else the newest that a package installed.
pub fn find_bindir(named: Option<&Path>) -> Result<PathBuf> {
    let versioned = |parent: &str, prefix: &'static str| {
        let entries = Path::new(parent).read_dir().into_iter().flatten().flatten();
        entries.filter_map(move |entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse::<u32>().ok()?, entry.path().join("bin")))
        })
    };
    let mut packaged: Vec<_> = versioned("/usr/lib/postgresql", "").chain(versioned("/usr", "pgsql-")).collect();
    packaged.sort();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let usual = std::env::split_paths(&path)
        .chain(packaged.into_iter().rev().map(|(_, bin)| bin))
        .chain(["/usr/local/pgsql/bin".into()]);
    let places: Vec<PathBuf> = named.map_or_else(|| usual.collect(), |named| vec![named.into()]);
    let found = places
        .into_iter()
        .find(|place| ["initdb", "postgres", "psql"].iter().all(|program| place.join(program).is_file()));
    Ok(found.ok_or_else(|| refusal!("cannot find initdb, postgres and psql; install the PostgreSQL server, or name their directory with --bindir"))?.canonicalize()?)
}

fn unprivileged_user() -> Result<(u32, u32)> {
    let id = |flag, user| {
        String::from_utf8(Command::new("id").args([flag, user]).output().ok()?.stdout).ok()?.trim().parse().ok()
    };
    let found = ["postgres", "nobody"].into_iter().find_map(|user| id("-u", user).zip(id("-g", user)));
    found.ok_or_else(|| {
        refusal!("PostgreSQL will not run as root, and there is no user postgres or nobody; run as an ordinary user")
    })
}

impl Cluster {
    pub fn create(directory: &Path, bindir: PathBuf, table_bytes: u64) -> Result<Self> {
        crate::sample::refuse_live_directory(directory)?;
        let data = tempfile::Builder::new().prefix("seqscan-cluster-").tempdir_in(directory);
        let data = data.map_err(|error| {
            refusal!(
                "cannot make a cluster in {}: {error}; name a directory that you can write to",
                directory.display()
            )
        })?;
        storage::check_free_space(directory, table_bytes + CLUSTER_BYTES)?;
        let socket = tempfile::Builder::new()
            .prefix("seqscan-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let user = rustix::process::geteuid().is_root().then(unprivileged_user).transpose()?;
        let cluster = Self { server: None, data, socket, bindir, user };
        if let Some((uid, gid)) = user {
            for path in [cluster.data.path(), cluster.socket.path()] {
                std::os::unix::fs::chown(path, Some(uid), Some(gid))?;
            }
            for path in [cluster.data.path(), &cluster.bindir] {
                if !cluster.command(Path::new("test")).arg("-x").arg(path).status()?.success() {
                    refuse!(
                        "the server runs as user {uid}, who cannot reach {}; use a directory that others may enter (chmod o+x), such as /var/tmp",
                        path.display()
                    );
                }
            }
        }
        let mut initdb = cluster.command(&cluster.bindir.join("initdb"));
        initdb
            .args(["--auth=trust", "--username=seqscan", "--encoding=UTF8", "--no-locale", "--no-sync", "-D"])
            .arg(cluster.data.path());
        Process::spawn(&mut initdb)?.wait(|| false).context("initdb failed")?;
        Ok(cluster)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        clear_environment(command.current_dir("/").env("LC_ALL", "C"));
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn connector(&self) -> Connector {
        let public = format!("host={} port=5432 user=seqscan dbname=postgres", self.socket.path().display());
        Connector { psql: self.bindir.join("psql"), conninfo: Conninfo { public, password: None }, isolated: true }
    }

    /// A new server has empty shared_buffers, and I/O workers that have opened no file yet.
    pub fn restart(&mut self, settings: &BTreeMap<String, String>) -> Result<()> {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server.child), Signal::INT)?;
            server.wait(|| false).context("the scratch server did not stop cleanly")?;
        }
        let chosen = settings.iter().map(|(name, value)| format!("{name}={value}"));
        let mut postgres = self.command(&self.bindir.join("postgres"));
        // What keeps the server private comes last, so that nothing chosen overrides it.
        postgres.args(chosen.chain(FIXED_SETTINGS.map(String::from)).flat_map(|setting| ["-c".into(), setting]));
        postgres.args(["-p", "5432", "-k"]).arg(self.socket.path()).arg("-D").arg(self.data.path());
        let lock = self.data.path().join("postmaster.pid");
        let ready = || {
            std::fs::read_to_string(&lock)
                .is_ok_and(|text| text.lines().last().is_some_and(|line| line.trim() == "ready"))
        };
        let mut server = Process::spawn(&mut postgres)?;
        server.wait(ready).context("the scratch server did not start")?;
        self.server = Some(server);
        Ok(())
    }

    /// The rows are frozen as they are loaded, so no scan has hint bits to set.
    pub fn load(&mut self, bytes: u64, mut progress: impl FnMut(f64)) -> Result<()> {
        self.restart(&BTreeMap::new())?;
        self.connector().connect(&[])?.run(EXTEND_BY_WRITING)?;
        self.restart(&BTreeMap::new())?;
        let mut session = self.connector().connect(&[])?;
        session.send(
            format!("BEGIN; CREATE TABLE {TABLE} (id bigint, payload text); COPY {TABLE} FROM STDIN (FREEZE);\n")
                .as_bytes(),
        )?;
        let (rows, mut random, mut batch) =
            (bytes.div_ceil(DEFAULT_SIZE) * ROWS_PER_PAGE, fastrand::Rng::with_seed(1), Vec::new());
        for row in 1..=rows {
            let mut payload = [0; PAYLOAD_CHARS];
            random.fill(&mut payload);
            write!(batch, "{row}\t")?;
            // The 64 characters after the space, none of which COPY treats specially but the backslash.
            batch.extend(payload.map(|byte| if byte % 64 == 59 { b'~' } else { b'!' + byte % 64 }));
            batch.push(b'\n');
            if batch.len() >= MIB as usize || row == rows {
                session.send(&batch)?;
                batch.clear();
                progress(row as f64 / rows as f64);
            }
        }
        session.run(&format!("\\.\nCOMMIT; ANALYZE {TABLE}; CHECKPOINT;")).map(drop)
    }
}
