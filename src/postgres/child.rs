//! One of PostgreSQL's programs, in its own process group, and ended with all its children when dropped.

use super::psql::{file_in_memory, reap};
use crate::{exit, interrupt};
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

/// A wait looks this often, so that it adds little to a restart.
const POLL: Duration = Duration::from_millis(5);
/// In an immediate shutdown the postmaster kills any child that takes longer than 5 s, so this is enough for it to end.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(7);
/// Where no line of a log names an error, this many of the last ones usually show it.
const LAST_LINES: usize = 3;

pub struct Running {
    child: Child,
    log: File,
}

impl Running {
    pub fn spawn(command: &mut Command, input: Stdio) -> Result<Self> {
        let log = file_in_memory()?;
        crate::sys::die_with_parent(command.process_group(0), Signal::QUIT);
        let child = command.stdin(input).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn();
        Ok(Self {
            child: child
                .map_err(exit::of_spawning)
                .with_context(|| format!("cannot run {}", command.get_program().display()))?,
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// What it has printed so far.
    pub fn log(&self) -> Result<String> {
        // The log is opened anew, because the child writes at this descriptor's offset.
        Ok(String::from_utf8_lossy(&std::fs::read(format!("/proc/self/fd/{}", self.log.as_raw_fd()))?).into())
    }

    /// Waits until `done`, or until the process ends, which is an error unless it succeeded.
    pub fn wait(&mut self, done: impl Fn() -> bool) -> Result<()> {
        while !done() {
            match self.child.try_wait()? {
                None => interrupt::sleep(POLL)?,
                Some(status) if status.success() => break,
                Some(status) => bail!("{}", cause_of_failure(&self.log()?, status)),
            }
        }
        Ok(())
    }
}

fn cause_of_failure(log: &str, status: ExitStatus) -> String {
    let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    for line in &lines {
        if ["FATAL", "PANIC", "error"].iter().any(|level| line.contains(level)) {
            return line.to_string();
        }
    }
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("; ");
    format!("{last} ({status})").trim().into()
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // To a postmaster, this signal means an immediate shutdown.
            kill_process_group(Pid::from_child(&self.child), Signal::QUIT).ok();
            reap(&mut self.child, SHUTDOWN_PATIENCE);
        }
    }
}
