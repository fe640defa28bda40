//! One connection, held open through psql, which brings every libpq convention with it.
//!
//! SQL is always constant text. Names and values travel as psql variables, which psql quotes.

use super::conninfo::Conninfo;
use crate::exit::{failed, of_spawning, refusal};
use crate::interrupt;
use crate::remedy::Remedy;
use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// A role's limits are meant for its application. A whole-table scan needs none, but must not queue for a lock.
pub const NO_TIMEOUTS: &str = "
    SET statement_timeout = 0; SET lock_timeout = '10s';
    SELECT pg_catalog.count(pg_catalog.set_config(name, '0', false)) FROM pg_catalog.pg_settings
    WHERE name IN ('transaction_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout');";

/// Every answer is JSON, in which no line can be just this.
const END_OF_ANSWER: &str = "seqscan-end";

/// psql exits with this status when a connection fails or is lost.
const CONNECTION_LOST: i32 = 2;
/// psql sends its cancel request at once. On a slow disk the server may take long to act on it, which is not waited for.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);

/// How to reach a server.
#[derive(Clone)]
pub struct Connector {
    pub psql: PathBuf,
    pub conninfo: Conninfo,
    /// Whether to ignore the user's `PG*` variables, which are meant for another server.
    pub isolated: bool,
}

pub struct Session {
    child: Child,
    lines: Receiver<String>,
    errors: File,
    /// Whether a statement is still running.
    busy: bool,
}

pub fn clear_environment(command: &mut Command) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
}

impl Connector {
    pub fn connect(&self, variables: &[(String, String)]) -> Result<Session> {
        let mut command = Command::new(&self.psql);
        if self.isolated {
            clear_environment(&mut command);
        }
        command.args(["-X", "-q", "-A", "-t", "-w", "-v", "ON_ERROR_STOP=1"]);
        command.args(variables.iter().map(|(name, value)| format!("--set={name}={value}")));
        if !self.conninfo.public.is_empty() {
            command.arg(format!("--dbname={}", self.conninfo.public));
        }
        if let Some(password) = &self.conninfo.password {
            command.env("PGPASSWORD", password);
        }
        command.envs([("PGCLIENTENCODING", "UTF8"), ("PGAPPNAME", "seqscan")]);
        // In its own group, a Ctrl-C reaches it only through `drop`. It cancels its query on SIGINT.
        crate::sys::die_with_parent(command.process_group(0), Signal::INT);
        let errors = file_in_memory()?;
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn();
        let mut child = spawned.map_err(|error| {
            if error.kind() == ErrorKind::WouldBlock {
                return of_spawning(error);
            }
            refusal!("cannot run {}: {error}; install the PostgreSQL client (postgresql-client), or name its directory with --bindir", self.psql.display())
        })?;
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().context("psql has no output")?);
        let session = Session { child, lines, errors, busy: false };
        let pass_on = move || {
            for line in output.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        };
        std::thread::Builder::new().spawn(pass_on).map_err(of_spawning)?;
        Ok(session)
    }
}

/// A file for a child's input or output. It needs no directory, since a pod may have none to write to.
pub(super) fn file_in_memory() -> Result<File> {
    Ok(rustix::fs::memfd_create("seqscan", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

impl Session {
    pub fn psql_pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Passes text on without waiting, as the rows of a COPY are.
    pub fn send(&mut self, text: &[u8]) -> Result<()> {
        self.busy = true;
        if let Some(input) = &mut self.child.stdin
            && input.write_all(text).is_ok()
        {
            return interrupt::check();
        }
        Err(self.failure())
    }

    /// Runs statements and returns what they print.
    pub fn run(&mut self, sql: &str) -> Result<String> {
        self.send(format!("{sql}\n\\echo {END_OF_ANSWER}\n").as_bytes())?;
        let mut answer = String::new();
        loop {
            match interrupt::receive(&self.lines)? {
                Some(line) if line == END_OF_ANSWER => break,
                Some(line) => answer.extend([&line, "\n"]),
                None => return Err(self.failure()),
            }
        }
        self.busy = false;
        Ok(answer)
    }

    /// Runs a query that gives one JSON value.
    pub fn query<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        serde_json::from_str(&self.run(sql)?).context("the server gave an unexpected answer")
    }

    fn failure(&mut self) -> anyhow::Error {
        let status = self.child.wait().ok().and_then(|status| status.code());
        let said = self.errors.rewind().and_then(|()| std::io::read_to_string(&self.errors)).unwrap_or_default();
        let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
        match status {
            Some(CONNECTION_LOST) => failed(said, [Remedy::plain("check that the server is running, and see its log")]),
            _ => anyhow!(said),
        }
    }
}

/// Waits a little for a child to end, then ends it.
pub fn reap(child: &mut Child, patience: Duration) {
    let start = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().ok();
    child.wait().ok();
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.busy && matches!(self.child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&self.child), Signal::INT).ok();
        }
        self.child.stdin = None;
        reap(&mut self.child, CANCEL_PATIENCE);
    }
}
