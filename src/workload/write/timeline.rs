//! The writer's own view of a trial: each write's time, the stalls, and the time per interval.

use super::monitor::Monitor;
use crate::meter::Meter;
use crate::record::{Stall, WriteTrial};
use std::time::Duration;

// A record lists no more than these, so that it stays small however long the trial.
const STALLS_LISTED: usize = 200;
const INTERVALS_LISTED: usize = 512;

/// What is the same for every case of a run.
#[derive(Clone, Copy)]
pub struct Workload {
    pub file_bytes: u64,
    pub stall: Duration,
    pub interval_blocks: u64,
}

pub struct Timeline<'a> {
    monitor: &'a Monitor<'a>,
    stall_ns: u64,
    meter: Meter,
    stalls: Vec<Stall>,
    /// When the last stall ended.
    stalled_until: u64,
    interval_start: u64,
    blocks_in_interval: u64,
    intervals: u64,
    write: WriteTrial,
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

impl<'a> Timeline<'a> {
    pub fn new(workload: Workload, monitor: &'a Monitor<'a>) -> Self {
        Self {
            monitor,
            stall_ns: workload.stall.as_nanos() as u64,
            meter: Meter::default(),
            stalls: Vec::new(),
            stalled_until: 0,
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
        // Writes that waited side by side are one stall, not one each.
        let blocked_from = issued.max(self.stalled_until);
        if now - blocked_from >= self.stall_ns {
            self.add_stall(blocked_from, written, now);
        }
        self.blocks_in_interval += 1;
        if self.blocks_in_interval == self.write.interval_blocks {
            self.end_interval(now);
        }
    }

    #[cold]
    fn add_stall(&mut self, from: u64, written: u64, until: u64) {
        self.stalled_until = until;
        self.write.stall_count += 1;
        self.write.stalled_seconds += seconds(until - from);
        let state = self.monitor.evidence(seconds(from)..seconds(until));
        self.stalls.push(Stall {
            at_seconds: seconds(from),
            seconds: seconds(until - from),
            flush_seconds: (written < until).then(|| seconds(until - written.max(from))),
            state,
            ..Stall::default()
        });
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

    pub fn finish(self) -> (Meter, Vec<Stall>, WriteTrial) {
        (self.meter, self.stalls, self.write)
    }
}
