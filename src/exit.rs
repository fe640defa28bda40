//! The ways a run can end, and the exit status of each.

use crate::command::Command;
use crate::remedy::{self, Flag, Remedy};
use std::fmt;

pub const MEASURED: u8 = 0;
pub const FAILED: u8 = 1;
pub const REFUSED: u8 = 2;
pub const THRESHOLD_FAILED: u8 = 3;
/// A run that a signal ended exits with this plus the signal's number, as shells report it.
pub const SIGNALLED: u8 = 128;

/// An error with what can be done about it.
#[derive(Debug)]
pub struct Problem {
    cause: String,
    remedies: Vec<Remedy>,
    /// Wrong usage, or a run that was turned down before anything was touched.
    refused: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Problem {}

pub fn refused(cause: impl Into<String>, remedies: impl Into<Vec<Remedy>>) -> anyhow::Error {
    Problem { cause: cause.into(), remedies: remedies.into(), refused: true }.into()
}

pub fn failed(cause: impl Into<String>, remedies: impl Into<Vec<Remedy>>) -> anyhow::Error {
    Problem { cause: cause.into(), remedies: remedies.into(), refused: false }.into()
}

/// Explains why a thread or a process could not start.
pub fn of_spawning(error: std::io::Error) -> anyhow::Error {
    if error.kind() != std::io::ErrorKind::WouldBlock {
        return error.into();
    }
    let remedies = [
        Remedy::plain("raise pids.max of the cgroup (a kubelet's podPidsLimit, systemd's TasksMax)"),
        Remedy::plain("raise `ulimit -u`"),
        Flag::Threads.lower(),
    ];
    failed("cannot start a thread: the limit on processes and threads has been reached", remedies)
}

/// Builds a refusal from a format string, whose remedy must hold for every command that can meet it.
macro_rules! refusal {
    ($($message:tt)*) => { $crate::exit::refused(format!($($message)*), []) };
}

/// Returns a refusal from the enclosing function.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::exit::refusal!($($message)*)) };
}

pub(crate) use {refusal, refuse};

/// Whether it is a foreseen obstacle, such as a limit of the host, and no fault of the disk's.
pub fn is_foreseen(error: &anyhow::Error) -> bool {
    error.is::<Problem>()
}

/// Whether the device or its filesystem failed a request that was in order.
pub fn is_device_error(error: &anyhow::Error) -> bool {
    // The block layer has an error for the medium, the target, the transport, the integrity data and a time-out.
    // Filesystems add two for damage that they find.
    const CODES: [i32; 9] = [
        libc::EIO,
        libc::ENODATA,
        libc::EREMOTEIO,
        libc::ENOLINK,
        libc::EILSEQ,
        libc::ETIMEDOUT,
        libc::ENXIO,
        libc::EUCLEAN,
        libc::EBADMSG,
    ];
    error.chain().any(|cause| {
        let from_std = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::raw_os_error);
        let from_rustix = cause.downcast_ref::<rustix::io::Errno>().map(|errno| errno.raw_os_error());
        from_std.or(from_rustix).is_some_and(|code| CODES.contains(&code))
    })
}

/// A failing device must not be taken for a wrong path, so its `error` stands in place of the `refusal`.
pub fn unless_device_error(error: anyhow::Error, refusal: anyhow::Error) -> anyhow::Error {
    if is_device_error(&error) { error.context("cannot make a file (see the kernel log)") } else { refusal }
}

pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Problem>().is_some_and(|problem| problem.refused)
}

/// The cause, then the remedies that `command` can follow.
pub fn explain(error: &anyhow::Error, command: Option<Command>) -> String {
    let remedies = error.downcast_ref::<Problem>().map_or(&[][..], |problem| &problem.remedies);
    match remedy::offer(remedies, |flag| command.is_some_and(|command| command.takes(flag))) {
        Some(remedies) => format!("{error:#}; {remedies}"),
        None => format!("{error:#}"),
    }
}

pub fn status_of(error: &anyhow::Error) -> u8 {
    if is_refusal(error) { REFUSED } else { FAILED }
}
