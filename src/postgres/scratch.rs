//! A throwaway cluster, which can be restarted with any settings. Dropping it removes it.

use super::child::Running;
use super::conninfo::Conninfo;
use super::psql::{Connector, clear_environment, file_in_memory};
use crate::exit::{refusal, refuse};
use crate::host::leftovers::Temporary;
use crate::host::storage;
use crate::units::MIB;
use anyhow::{Context, Result};
use rustix::process::Signal;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// An empty cluster needs this much for its catalogs and its first WAL segments.
const CLUSTER_BYTES: u64 = 80 * MIB;

/// A socket's path has at most 107 bytes, of which its own directory and its name take the rest.
const LONGEST_SOCKET_PARENT: usize = 70;

/// Fields drop in order: the server stops before its directories go.
pub struct Cluster {
    server: Option<Running>,
    /// What every start has, unless it chooses otherwise.
    pub usual: BTreeMap<String, String>,
    pub data: Temporary,
    /// The socket is kept apart from the data, because a socket's path can have only about 100 bytes.
    socket: Temporary,
    bindir: PathBuf,
    /// The user and group to run as in place of root, which PostgreSQL refuses.
    user: Option<(u32, u32)>,
}

/// `None` stands for the user who runs seqscan.
fn server_user() -> Result<Option<(u32, u32)>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    for user in ["postgres", "nobody"] {
        if let Some(uid) = ask_id("-u", user)
            && let Some(gid) = ask_id("-g", user)
        {
            return Ok(Some((uid, gid)));
        }
    }
    refuse!("PostgreSQL will not run as root, and there is no user postgres or nobody; run as an ordinary user")
}

fn ask_id(flag: &str, user: &str) -> Option<u32> {
    let output = Command::new("id").args([flag, user]).output().ok()?;
    String::from_utf8(output.stdout).ok()?.trim().parse().ok()
}

/// Makes a directory for the socket with the temporary files, or else in `directory`, as it must in a pod.
fn socket_directory(directory: &Path, bindir: &Path) -> Result<Temporary> {
    for parent in [std::env::temp_dir(), "/tmp".into(), std::path::absolute(directory)?] {
        // PostgreSQL takes a comma to separate two directories, and a quote to end one.
        let suits = |text: &str| text.len() <= LONGEST_SOCKET_PARENT && !text.contains([',', '\'', '"', '\\']);
        if parent.is_absolute()
            && parent.to_str().is_some_and(suits)
            && Cluster::check_reach(&parent, bindir).is_ok()
            && let Ok(socket) = Temporary::new(&parent, "seqscan-socket-")
        {
            return Ok(socket);
        }
    }
    refuse!(
        "there is no place for the server's socket; set TMPDIR to a directory that you can write to, whose path has at most {LONGEST_SOCKET_PARENT} bytes and no comma or quote"
    )
}

impl Cluster {
    /// Refuses a directory or programs that the server's user could not get to.
    pub fn check_reach(directory: &Path, bindir: &Path) -> Result<()> {
        let Some((uid, gid)) = server_user()? else { return Ok(()) };
        for path in [&std::path::absolute(directory)?, bindir] {
            if !Command::new("test").current_dir("/").uid(uid).gid(gid).arg("-x").arg(path).status()?.success() {
                refuse!(
                    "the server runs as user {uid}, who cannot reach {}; use a directory that others may enter (chmod o+x), such as /var/tmp",
                    path.display()
                );
            }
        }
        Ok(())
    }

    pub fn create(directory: &Path, bindir: PathBuf, table_bytes: u64, initdb_flags: &[String]) -> Result<Self> {
        crate::sample::refuse_live_directory(directory)?;
        let data = Temporary::new(directory, "seqscan-cluster-");
        let data = data.map_err(|error| {
            refusal!(
                "cannot make a cluster in {}: {error}; name a directory that you can write to",
                directory.display()
            )
        })?;
        storage::check_free_space(directory, table_bytes + CLUSTER_BYTES)?;
        Self::check_reach(directory, &bindir)?;
        let socket = socket_directory(directory, &bindir)?;
        let user = server_user()?;
        let usual = [("autovacuum".into(), "off".into())].into();
        let cluster = Self { server: None, usual, data, socket, bindir, user };
        if let Some((uid, gid)) = user {
            for path in [cluster.data.path(), cluster.socket.path()] {
                std::os::unix::fs::chown(path, Some(uid), Some(gid))?;
            }
        }
        let mut initdb = cluster.command(&cluster.bindir.join("initdb"));
        initdb
            .args(["--auth=trust", "--username=seqscan", "--encoding=UTF8", "--no-locale", "--no-sync", "-D"])
            .arg(cluster.data.path());
        Running::spawn(initdb.args(initdb_flags), Stdio::null())?.wait(|| false).context("initdb failed")?;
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
        let public = format!("host='{}' port=5432 user=seqscan dbname=postgres", self.socket.path().display());
        Connector { psql: self.bindir.join("psql"), conninfo: Conninfo { public, password: None }, isolated: true }
    }

    /// A new server has empty shared_buffers, and I/O workers that have opened no file yet.
    pub fn restart(&mut self, settings: &BTreeMap<String, String>) -> Result<()> {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::INT)?;
            server.wait(|| false).context("the scratch server did not stop cleanly")?;
        }
        let mut postgres = self.command(&self.bindir.join("postgres"));
        for (name, value) in self.usual.iter().chain(settings) {
            postgres.arg("-c").arg(format!("{name}={value}"));
        }
        // What keeps the server private comes last, so that nothing chosen overrides it.
        postgres.args(["-c", "listen_addresses="]);
        postgres.args(["-p", "5432", "-k"]).arg(self.socket.path()).arg("-D").arg(self.data.path());
        let lock = self.data.path().join("postmaster.pid");
        let ready = || {
            std::fs::read_to_string(&lock)
                .is_ok_and(|text| text.lines().last().is_some_and(|line| line.trim() == "ready"))
        };
        let mut server = Running::spawn(&mut postgres, Stdio::null())?;
        server.wait(ready).context("the scratch server did not start")?;
        self.server = Some(server);
        Ok(())
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> Result<String> {
        self.server.as_ref().map_or(Ok(String::new()), Running::log)
    }

    /// Runs a script, and returns the log of its transactions.
    pub fn pgbench(&self, script: &str, flags: &[String]) -> Result<File> {
        let mut input = file_in_memory()?;
        input.write_all(script.as_bytes())?;
        input.rewind()?;
        let prefix = self.socket.path().join("transactions");
        let mut pgbench = self.command(&self.bindir.join("pgbench"));
        pgbench.args(["--no-vacuum", "--protocol=prepared", "--file=-", "--log", "--log-prefix"]).arg(&prefix);
        let mut running = Running::spawn(pgbench.args(flags).arg(self.connector().conninfo.public), input.into())?;
        running.wait(|| false).context("pgbench failed")?;
        let path = prefix.with_extension(running.pid().to_string());
        let log = File::open(&path).context("pgbench left no log")?;
        std::fs::remove_file(path)?;
        Ok(log)
    }
}
