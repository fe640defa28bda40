//! Turns the terminating signals and deadlines into errors, so that every guard's `Drop` runs.

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

thread_local! {
    /// The time at which this thread stops waiting, as it would for a signal.
    static LIMIT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The longest that an interrupt goes unnoticed by a waiting thread.
const POLL: Duration = Duration::from_millis(50);

/// The error that ends a trial or a wait after its deadline. `Scheduler::until` turns it into a normal end.
#[derive(Debug)]
pub struct OutOfTime;

impl fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time ran out")
    }
}

impl std::error::Error for OutOfTime {}

pub fn install() -> Result<()> {
    let ignored = procfs::process::Process::myself()?.status()?.sigign;
    let under_nohup = ignored & (1 << (SIGHUP - 1)) != 0;
    for signal in [SIGINT, SIGTERM, SIGQUIT, SIGHUP] {
        if !(signal == SIGHUP && under_nohup) {
            signal_hook::flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
        }
    }
    // Once caught, a write past `ulimit -f` is an ordinary error instead of a death.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

/// The signal that asked this process to stop, if any did.
pub fn received() -> Option<u8> {
    match SIGNAL.load(Ordering::Relaxed) {
        0 => None,
        signal => Some(signal as u8),
    }
}

pub fn check() -> Result<()> {
    match received() {
        Some(signal) => bail!("interrupted by signal {signal}"),
        None if LIMIT.get().is_some_and(|limit| Instant::now() >= limit) => Err(OutOfTime.into()),
        None => Ok(()),
    }
}

/// Runs `work`, in which every wait of this thread fails with `OutOfTime` once `time` has passed.
pub fn within<T>(time: Duration, work: impl FnOnce() -> T) -> T {
    let outer = LIMIT.replace(Instant::now().checked_add(time));
    let result = work();
    LIMIT.set(outer);
    result
}

pub fn sleep(duration: Duration) -> Result<()> {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    Ok(())
}

/// Waits for a message. `None` means that the sender has gone.
pub fn receive<T>(channel: &mpsc::Receiver<T>) -> Result<Option<T>> {
    loop {
        let message = channel.recv_timeout(POLL);
        check()?;
        match message {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

/// Starts a thread. A limit on their number is an error that names it, and no panic.
pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().spawn_scoped(scope, work).map_err(crate::exit::of_spawning)
}

/// Runs `work` on a thread that is left behind on an interrupt.
///
/// Disk I/O cannot be cancelled, and on a slow disk it can take minutes. The caller must be free to
/// save its record and restore the device meanwhile. The thread keeps whatever it owns, so buffers
/// outlive the reads in flight.
pub fn abandonable<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = Builder::new().spawn(move || sender.send(work()).ok()).map_err(crate::exit::of_spawning)?;
    let result = receive(&receiver)?;
    match (result, thread.join()) {
        (Some(result), Ok(_)) => result,
        _ => bail!("a measuring thread panicked; please report this as a bug"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_ends_a_wait_and_is_then_lifted() {
        let ended = within(Duration::from_millis(1), || sleep(Duration::from_secs(60)));
        assert!(ended.unwrap_err().is::<OutOfTime>() && check().is_ok());
    }

    #[test]
    fn a_panic_in_the_work_becomes_an_error() {
        let error = abandonable::<()>(|| panic!("on purpose")).unwrap_err();
        assert!(error.to_string().contains("panicked"));
    }
}
