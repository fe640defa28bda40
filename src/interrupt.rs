//! Turns the terminating signals into an error, so that every guard's `Drop` runs.

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The longest that an interrupt goes unnoticed by a waiting thread.
const POLL: Duration = Duration::from_millis(50);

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
        None => Ok(()),
    }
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

/// Runs `work` on a thread that is left behind on an interrupt.
///
/// Disk I/O cannot be cancelled, and on a slow disk it can take minutes. The caller must be free to
/// save its record and restore the device meanwhile. The thread keeps whatever it owns, so buffers
/// outlive the reads in flight.
pub fn abandonable<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || sender.send(work()).ok())?;
    let result = receive(&receiver)?;
    match (result, thread.join()) {
        (Some(result), Ok(_)) => result,
        _ => bail!("a measuring thread panicked; please report this as a bug"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_in_the_work_becomes_an_error() {
        let error = super::abandonable::<()>(|| panic!("on purpose")).unwrap_err();
        assert!(error.to_string().contains("panicked"));
    }
}
