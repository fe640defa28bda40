//! Runs the program.

use super::{Dir, assert_has, sh};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const BINARY: &str = env!("CARGO_BIN_EXE_seqscan");

pub struct Run(pub Command);

/// `line` is split as a shell would split it. The program starts with no signal ignored, even if the tests were
/// started under `nohup` or in the background.
pub fn command(line: &str) -> Run {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new("env");
    command.arg("--default-signal").args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run(command)
}

pub fn seqscan(arguments: &str) -> Run {
    under("", arguments)
}

/// Runs it through another program, such as `prlimit --nofile=64`.
pub fn under(wrapper: &str, arguments: &str) -> Run {
    command(&format!("{wrapper} '{BINARY}' {arguments}"))
}

/// Runs a copy that the user nobody can reach, as that user.
pub fn as_nobody(dir: &Dir, wrapper: &str, arguments: &str) -> Run {
    sh(&format!("cp -n '{BINARY}' {dir}/seqscan"));
    command(&format!("{wrapper} setpriv --reuid=65534 --regid=65534 --clear-groups {dir}/seqscan {arguments}"))
}

pub struct Ended {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ended {
    #[track_caller]
    pub fn with_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.out.chars().take(2000).collect::<String>(), self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Run {
    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn within(mut self, directory: &std::path::Path) -> Self {
        self.0.current_dir(directory);
        self
    }

    pub fn start(mut self) -> Running {
        Running(Some(self.0.spawn().unwrap()))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Ended {
        self.start().wait().with_status(status)
    }

    #[track_caller]
    pub fn succeeds(self) -> Ended {
        self.exits(0)
    }

    #[track_caller]
    pub fn refuses(self, cause: &str) {
        assert_has(&self.exits(2).err, cause);
    }

    /// The record, and the report, which then goes to standard error.
    #[track_caller]
    pub fn record_and_report(mut self) -> (Value, String) {
        self.0.args(["--json", "-"]);
        let ended = self.succeeds();
        (ended.json(), ended.err)
    }

    #[track_caller]
    pub fn record(self) -> Value {
        self.record_and_report().0
    }
}

/// Killed if the test fails before it ends.
pub struct Running(Option<Child>);

impl Running {
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn is_running(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    /// What it has fetched from storage, and what it has passed to write calls.
    pub fn io(&self) -> (u64, u64) {
        let io = procfs::process::Process::new(self.pid() as i32).unwrap().io().unwrap();
        (io.read_bytes, io.wchar)
    }

    pub fn wait(mut self) -> Ended {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Signals it, and checks that it ends soon and with the signal's status.
    #[track_caller]
    pub fn interrupt(self, signal: Signal) -> Ended {
        let start = Instant::now();
        self.signal(signal);
        let ended = self.wait().with_status(128 + signal.as_raw());
        assert!(start.elapsed() < Duration::from_secs(10), "it took {:?} to stop", start.elapsed());
        ended
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            child.kill().ok();
            child.wait().ok();
        }
    }
}
