//! Lets another thread follow a trial while it runs, and end it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Gauge {
    began: OnceLock<Instant>,
    bytes: AtomicU64,
    requests: AtomicU64,
    stopped: AtomicBool,
}

impl Gauge {
    /// Counts a request that finished `now` nanoseconds into the trial.
    #[inline]
    pub fn count(&self, bytes: usize, now: u64) {
        self.began.get_or_init(|| Instant::now() - Duration::from_nanos(now));
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        self.requests.fetch_add(1, Ordering::Relaxed);
    }

    /// The time since the trial began. It is not known until a request has finished.
    pub fn elapsed(&self) -> Option<Duration> {
        self.began.get().map(Instant::elapsed)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    /// Tells the trial to issue no more requests.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}
