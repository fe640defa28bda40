//! Watches the kernel's write-back state from a second thread.
//!
//! It looks at a steady pace for the timeline, and at once when the writer has been waiting, so
//! that a stall's evidence comes from within the stall.

use crate::host::cache::cachestat;
use crate::host::counters::Counters;
use crate::interrupt::spawn;
use crate::record::KernelState;
use crate::workload::growth;
use anyhow::Result;
use procfs::process::Process;
use procfs::{Current, IoPressure};
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

/// When the timeline has this many states, every other one is dropped and the time between two is doubled.
const STATES_LISTED: usize = 256;
const FIRST_PACE: Duration = Duration::from_millis(100);
/// The watcher wakes four times within the length of a stall, but within these bounds, so that it is neither a load
/// nor late for the timeline.
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(25);
/// Counting a large file's pages is slow, and must not become the load. So the next look is at least this many times
/// as far off as the last one took.
const REST_PER_LOOK: u32 = 50;
const NOT_WAITING: u64 = u64::MAX;

pub struct Monitor<'a> {
    file: &'a File,
    counters: &'a Counters,
    stall: Duration,
    writer_tid: i32,
    /// When the write in progress was issued, in nanoseconds, or `NOT_WAITING`.
    waiting_since: AtomicU64,
    seen: Mutex<Seen>,
}

/// Times are seconds since the trial began.
#[derive(Default)]
struct Seen {
    latest: Option<KernelState>,
    /// When the sleeping watcher should wake.
    alarm: Option<f64>,
    /// This runs from the alarm to the waking, for the last time that the watcher woke far too late.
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

/// Whether a thread was found asleep in the kernel, not running.
fn is_asleep(waiting_in: Option<&str>) -> bool {
    waiting_in.is_some_and(|function| function != KernelState::RUNNING)
}

/// The kernel function in which a thread of this process sleeps, if the kernel shows it.
fn sleeping_function(tid: i32) -> Option<String> {
    crate::host::read_value::<String>(format!("/proc/self/task/{tid}/wchan")).filter(|name| name != "0")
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
        let mut state = seen.latest.clone()?;
        let overlap = |from: f64, until: f64| (until.min(stall.end) - from.max(stall.start)).max(0.0);
        let missed = overlap(seen.overslept.start, seen.overslept.end)
            + seen.alarm.map_or(0.0, |alarm| overlap(alarm, stall.end));
        // Where an earlier write slept says nothing about this one.
        if state.at_seconds < stall.start {
            state.waiting_in = None;
        }
        // If the watcher too stood still for most of the stall, the whole process or machine was paused.
        if !is_asleep(state.waiting_in.as_deref()) && missed > (stall.end - stall.start) / 2.0 {
            state.waiting_in = Some(KernelState::PAUSED.into());
        }
        Some(state)
    }

    pub fn watch<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, start: Instant) -> Result<Watcher<'scope>> {
        let (running, stopped) = mpsc::channel();
        Ok(Watcher(running, spawn(scope, move || self.watch_until(&stopped, start))?))
    }

    /// The watcher's loop. It returns the timeline when the sender of `stopped` is dropped.
    fn watch_until(&self, stopped: &Receiver<()>, start: Instant) -> Vec<KernelState> {
        let mut states = Vec::new();
        let mut totals = Totals::default();
        let mut pace = FIRST_PACE;
        let mut due = Duration::ZERO;
        // This is the start of the last write that was found asleep, which needs no second look.
        let mut explained = NOT_WAITING;
        loop {
            let since = self.waiting_since.load(Ordering::Relaxed);
            let now = start.elapsed();
            let blocked = now.saturating_sub(Duration::from_nanos(since)) >= self.stall / 4;
            let unexplained = blocked && since != explained;
            if unexplained || now >= due {
                let waiting_in = if unexplained { self.waiting_in() } else { None };
                let state = self.state(now.as_secs_f64(), &mut totals);
                if is_asleep(waiting_in.as_deref()) {
                    explained = since;
                }
                // The state that explains a stall is kept until the stall ends.
                if unexplained || !blocked {
                    self.seen().latest = Some(KernelState { waiting_in, ..state.clone() });
                }
                if now >= due {
                    states.push(state);
                    due = now + pace.max(REST_PER_LOOK * (start.elapsed() - now));
                }
            }
            if states.len() == STATES_LISTED {
                states = states.into_iter().step_by(2).collect();
                pace *= 2;
            }
            if !self.sleep_one_tick(stopped, start) {
                return states;
            }
        }
    }

    /// Notes whether the watcher woke far too late. Returns false if it is to stop.
    fn sleep_one_tick(&self, stopped: &Receiver<()>, start: Instant) -> bool {
        let tick = (self.stall / 4).clamp(SHORTEST_TICK, LONGEST_TICK);
        let alarm = (start.elapsed() + tick).as_secs_f64();
        self.seen().alarm = Some(alarm);
        if stopped.recv_timeout(tick) != Err(RecvTimeoutError::Timeout) {
            return false;
        }
        let woke = start.elapsed().as_secs_f64();
        let mut seen = self.seen();
        seen.alarm = None;
        if woke - alarm > tick.as_secs_f64() {
            seen.overslept = alarm..woke;
        }
        true
    }

    /// Where the write sleeps: in a busy io_uring worker if there is one, else in the writer.
    fn waiting_in(&self) -> Option<String> {
        let mut own = None;
        for stat in Process::myself().ok()?.tasks().ok()?.flatten().filter_map(|task| task.stat().ok()) {
            if stat.pid == self.writer_tid {
                own = if stat.state == 'R' { Some(KernelState::RUNNING.into()) } else { sleeping_function(stat.pid) };
            } else if stat.comm.starts_with("iou-wrk") && stat.state == 'D' {
                return sleeping_function(stat.pid);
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
        let waited = growth(io_wait_us, before.io_wait_us).map(|us| us as f64 / 1e6);
        KernelState {
            at_seconds,
            dirty_bytes: bytes("nr_dirty"),
            writeback_bytes: bytes("nr_writeback"),
            background_threshold_bytes: bytes("nr_dirty_background_threshold"),
            threshold_bytes: bytes("nr_dirty_threshold"),
            file_dirty_bytes: file.as_ref().map(|stat| stat.dirty * page),
            file_writeback_bytes: file.map(|stat| stat.writeback * page),
            device_written_bytes: growth(written, totals.first_written),
            io_pressure: waited.map(|waited| (waited / (at_seconds - before.at_seconds)).min(1.0)),
            reclaim_stalls: before.reclaim_stalls.map_or(0, |before| reclaim_stalls.saturating_sub(before)),
            waiting_in: None,
        }
    }
}
