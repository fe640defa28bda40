//! Watches the kernel's write-back state from a second thread.
//!
//! It looks at a steady pace for the timeline, and at once when the writer has been waiting, so
//! that a stall's evidence comes from within the stall.

use crate::host::cache::cachestat;
use crate::host::counters::Counters;
use crate::record::KernelState;
use procfs::process::Process;
use procfs::{Current, IoPressure};
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

const STATES_LISTED: usize = 256;
const FIRST_PACE: Duration = Duration::from_millis(100);
const NOT_WAITING: u64 = u64::MAX;

pub struct Monitor<'a> {
    file: &'a File,
    counters: &'a Counters,
    stall: Duration,
    writer_tid: i32,
    waiting_since: AtomicU64,
    seen: Mutex<Seen>,
}

/// Times are seconds since the trial began.
#[derive(Default)]
struct Seen {
    latest: Option<KernelState>,
    /// When the sleeping watcher should wake.
    alarm: Option<f64>,
    /// The last time that it woke far too late: from its alarm to its waking.
    overslept: Range<f64>,
}

/// Dropping it stops the thread.
pub struct Watcher<'scope>(Sender<()>, ScopedJoinHandle<'scope, Vec<KernelState>>);

impl Watcher<'_> {
    pub fn finish(self) -> Vec<KernelState> {
        drop(self.0);
        self.1.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Running totals, of which a state holds the change.
#[derive(Default)]
struct Totals {
    at_seconds: f64,
    io_wait_us: Option<u64>,
    reclaim_stalls: Option<u64>,
    first_written: Option<u64>,
}

impl<'a> Monitor<'a> {
    /// Must be called on the writer's thread.
    pub fn new(file: &'a File, counters: &'a Counters, stall: Duration) -> Self {
        let writer_tid = rustix::thread::gettid().as_raw_nonzero().get();
        Self { file, counters, stall, writer_tid, waiting_since: NOT_WAITING.into(), seen: Mutex::default() }
    }

    #[inline]
    pub fn set_waiting(&self, since: Option<u64>) {
        self.waiting_since.store(since.unwrap_or(NOT_WAITING), Ordering::Relaxed);
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The best state for a stall that has just ended.
    pub fn evidence(&self, stall: Range<f64>) -> Option<KernelState> {
        let seen = self.seen();
        let state = seen.latest.clone()?;
        let overlap = |from: f64, until: f64| (until.min(stall.end) - from.max(stall.start)).max(0.0);
        let missed = overlap(seen.overslept.start, seen.overslept.end)
            + seen.alarm.map_or(0.0, |alarm| overlap(alarm, stall.end));
        // Where an earlier write slept says nothing about this one.
        let waiting_in = state.waiting_in.filter(|_| state.at_seconds >= stall.start);
        let slept = waiting_in.as_deref().is_some_and(|function| function != KernelState::RUNNING);
        let paused = !slept && missed > (stall.end - stall.start) / 2.0;
        Some(KernelState { waiting_in: if paused { Some(KernelState::PAUSED.into()) } else { waiting_in }, ..state })
    }

    pub fn watch<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, start: Instant) -> Watcher<'scope> {
        let (running, stopped) = mpsc::channel::<()>();
        let tick = (self.stall / 4).clamp(Duration::from_millis(1), Duration::from_millis(25));
        let watch = move || {
            let (mut states, mut totals) = (Vec::new(), Totals::default());
            let (mut pace, mut due, mut explained) = (FIRST_PACE, Duration::ZERO, NOT_WAITING);
            loop {
                let (since, now) = (self.waiting_since.load(Ordering::Relaxed), start.elapsed());
                let blocked = now.saturating_sub(Duration::from_nanos(since)) >= self.stall / 4;
                let unexplained = blocked && since != explained;
                if unexplained || now >= due {
                    let waiting_in = unexplained.then(|| self.waiting_in()).flatten();
                    let state = self.state(now.as_secs_f64(), &mut totals);
                    if waiting_in.as_deref().is_some_and(|function| function != KernelState::RUNNING) {
                        explained = since;
                    }
                    if unexplained || !blocked {
                        self.seen().latest = Some(KernelState { waiting_in, ..state.clone() });
                    }
                    if now >= due {
                        states.push(state);
                        // Counting a large file's pages is slow, and must not become the load.
                        due = now + pace.max(50 * (start.elapsed() - now));
                    }
                }
                if states.len() == STATES_LISTED {
                    (states, pace) = (states.into_iter().step_by(2).collect(), 2 * pace);
                }
                let alarm = (start.elapsed() + tick).as_secs_f64();
                self.seen().alarm = Some(alarm);
                if stopped.recv_timeout(tick) != Err(RecvTimeoutError::Timeout) {
                    return states;
                }
                let (woke, mut seen) = (start.elapsed().as_secs_f64(), self.seen());
                seen.alarm = None;
                if woke - alarm > tick.as_secs_f64() {
                    seen.overslept = alarm..woke;
                }
            }
        };
        Watcher(running, scope.spawn(watch))
    }

    /// Where the write sleeps: in a busy io_uring worker if there is one, else in the writer.
    fn waiting_in(&self) -> Option<String> {
        let mut own = None;
        for stat in Process::myself().ok()?.tasks().ok()?.flatten().filter_map(|task| task.stat().ok()) {
            let function = || {
                crate::host::read_value::<String>(format!("/proc/self/task/{}/wchan", stat.pid))
                    .filter(|name| name != "0")
            };
            if stat.pid == self.writer_tid {
                own = if stat.state == 'R' { Some(KernelState::RUNNING.into()) } else { function() };
            } else if stat.comm.starts_with("iou-wrk") && stat.state == 'D' {
                return function();
            }
        }
        own
    }

    fn state(&self, at_seconds: f64, totals: &mut Totals) -> KernelState {
        let page = rustix::param::page_size() as u64;
        let vmstat = procfs::vmstat().unwrap_or_default();
        let bytes = |name: &str| vmstat.get(name).map_or(0, |&pages| pages as u64 * page);
        let reclaim_stalls = vmstat
            .iter()
            .filter(|(name, _)| name.starts_with("allocstall"))
            .map(|(_, &count)| count as u64)
            .sum::<u64>();
        let io_wait_us = IoPressure::current().ok().map(|pressure| pressure.some.total);
        let written = self.counters.device().map(|device| device.written_bytes);
        let file = cachestat(self.file, 0..0);
        let now = Totals {
            at_seconds,
            io_wait_us,
            reclaim_stalls: Some(reclaim_stalls),
            first_written: totals.first_written.or(written),
        };
        let before = std::mem::replace(totals, now);
        let waited = io_wait_us.zip(before.io_wait_us).map(|(now, before)| now.saturating_sub(before) as f64 / 1e6);
        KernelState {
            at_seconds,
            dirty_bytes: bytes("nr_dirty"),
            writeback_bytes: bytes("nr_writeback"),
            background_threshold_bytes: bytes("nr_dirty_background_threshold"),
            threshold_bytes: bytes("nr_dirty_threshold"),
            file_dirty_bytes: file.as_ref().map(|stat| stat.dirty * page),
            file_writeback_bytes: file.map(|stat| stat.writeback * page),
            device_written_bytes: written.zip(totals.first_written).map(|(now, first)| now.saturating_sub(first)),
            io_pressure: waited.map(|waited| (waited / (at_seconds - before.at_seconds)).min(1.0)),
            reclaim_stalls: before.reclaim_stalls.map_or(0, |before| reclaim_stalls.saturating_sub(before)),
            waiting_in: None,
        }
    }
}
