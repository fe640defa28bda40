//! The writer's own view of a trial: each write's time, the stalls, and the time per interval.

use super::monitor::Monitor;
use super::silences::Silences;
use crate::meter::{Gauge, Meter};
use crate::record::{Stall, WriteTrial};
use std::time::Duration;

// A record lists no more than these, so that it stays small however long the trial.
const STALLS_LISTED: usize = 200;
const INTERVALS_LISTED: usize = 512;
/// The kernel function in which a writer is paused for having left too much unwritten.
const DIRTY_THROTTLE: &str = "balance_dirty_pages";
/// A block up to this size takes a disk next to no time, so it is no excuse for a slow flush.
const SMALL_BLOCK: usize = 64 * 1024;

/// What is the same for every case of a run.
#[derive(Clone, Copy)]
pub struct Workload {
    pub file_bytes: u64,
    pub stall: Duration,
    pub interval_blocks: u64,
}

pub struct Timeline<'a> {
    monitor: &'a Monitor<'a>,
    /// Through this another thread follows the trial, and may end it.
    pub gauge: Option<&'a Gauge>,
    silences: Silences,
    meter: Meter,
    stalls: Vec<Stall>,
    interval_start: u64,
    blocks_in_interval: u64,
    intervals: u64,
    write: WriteTrial,
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

impl<'a> Timeline<'a> {
    pub fn new(workload: Workload, monitor: &'a Monitor<'a>, gauge: Option<&'a Gauge>) -> Self {
        Self {
            monitor,
            gauge,
            silences: Silences::new(workload.stall.as_nanos() as u64),
            meter: Meter::default(),
            stalls: Vec::new(),
            interval_start: 0,
            blocks_in_interval: 0,
            intervals: 0,
            write: WriteTrial {
                interval_blocks: workload.interval_blocks,
                intervals_per_entry: 1,
                ..WriteTrial::default()
            },
        }
    }

    #[inline]
    pub fn waiting_since(&self, issued: u64) {
        self.monitor.set_waiting(Some(issued));
    }

    /// The write itself ended at `written`, and any flush after it `now`.
    #[inline]
    pub fn record(&mut self, bytes: usize, issued: u64, written: u64, now: u64) {
        self.monitor.set_waiting(None);
        self.meter.record(bytes, issued, now);
        if let Some(gauge) = self.gauge {
            gauge.count(bytes, now);
        }
        if let Some(from) = self.silences.long_since(issued, now) {
            self.suspect(bytes, from, written, now);
        }
        self.silences.finished(issued, now);
        while let Some(stall) = self.silences.next_stall(false) {
            self.add_stall(stall);
        }
        self.blocks_in_interval += 1;
        if self.blocks_in_interval == self.write.interval_blocks {
            self.end_interval(now);
        }
    }

    /// The evidence has to be taken now, though the silence is judged later.
    #[cold]
    fn suspect(&mut self, bytes: usize, from: u64, written: u64, until: u64) {
        let state = self.monitor.evidence(seconds(from)..seconds(until));
        // The kernel's pauses are stalls however regular they are, since a setting can cure them.
        let waiting_in = state.as_ref().and_then(|state| state.waiting_in.as_deref());
        let throttled = waiting_in.is_some_and(|function| function.contains(DIRTY_THROTTLE));
        let flush_ns = until - written.max(from);
        let slow_flush = bytes <= SMALL_BLOCK && flush_ns > (until - from) / 2;
        let stall = Stall {
            at_seconds: seconds(from),
            seconds: seconds(until - from),
            flush_seconds: (written < until).then(|| seconds(flush_ns)),
            state,
            ..Stall::default()
        };
        self.silences.suspect(stall, throttled || slow_flush);
    }

    #[cold]
    fn add_stall(&mut self, stall: Stall) {
        self.write.stall_count += 1;
        self.write.stalled_seconds += stall.seconds;
        self.stalls.push(stall);
        if self.stalls.len() > STALLS_LISTED
            && let Some(shortest) =
                (0..self.stalls.len()).min_by(|&a, &b| self.stalls[a].seconds.total_cmp(&self.stalls[b].seconds))
        {
            self.stalls.remove(shortest);
        }
    }

    /// A full list keeps the slower of each two entries, so that no spike is averaged away.
    fn end_interval(&mut self, now: u64) {
        let took = seconds(now - self.interval_start);
        self.interval_start = now;
        self.blocks_in_interval = 0;
        let write = &mut self.write;
        if self.intervals == INTERVALS_LISTED as u64 * write.intervals_per_entry {
            write.interval_seconds = write.interval_seconds.chunks(2).map(|pair| pair[0].max(pair[1])).collect();
            write.intervals_per_entry *= 2;
        }
        match write.interval_seconds.get_mut((self.intervals / write.intervals_per_entry) as usize) {
            Some(entry) => *entry = entry.max(took),
            None => write.interval_seconds.push(took),
        }
        self.intervals += 1;
    }

    /// What has been written so far.
    pub fn bytes(&self) -> u64 {
        self.meter.bytes()
    }

    pub fn finish(mut self) -> (Meter, Vec<Stall>, WriteTrial) {
        while let Some(stall) = self.silences.next_stall(true) {
            self.add_stall(stall);
        }
        (self.meter, self.stalls, self.write)
    }
}
