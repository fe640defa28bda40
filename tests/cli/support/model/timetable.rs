//! When each request ends. This is arithmetic alone: a time is a number of seconds since the disk was made.

use super::Model;
use std::collections::HashSet;

/// Cloud volumes count a larger request as several.
const BYTES_PER_OPERATION: u64 = 256 << 10;
/// A usual chunk of a thin pool.
const ALLOCATED_BYTES: u64 = 2 << 20;
/// A usual block of a cloud's snapshots.
const FETCHED_BYTES: u64 = 512 << 10;
/// Far less than any request takes, and far more than the rounding of a sum of times.
const ROUNDING_SECONDS: f64 = 1e-7;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

/// Something that serves one request at a time, at a rate that falls once its credit is spent.
#[derive(Default)]
struct Gate {
    free: f64,
    /// When the work so far would have ended at the lasting rate.
    paid_off: f64,
}

#[derive(Clone, Copy)]
struct Rate {
    full: f64,
    lasting: Option<f64>,
    burst_seconds: f64,
}

impl Gate {
    /// Books a turn, and returns when it begins. It ends at `self.free`.
    fn enter(&mut self, arrival: f64, amount: f64, rate: Rate) -> f64 {
        let mut start = self.free.max(arrival);
        if let Some(lasting) = rate.lasting {
            // A full load gets this far ahead of the lasting rate in the time that a burst may take.
            let credit_seconds = rate.burst_seconds * (rate.full / lasting - 1.0);
            start = start.max(self.paid_off - credit_seconds);
            self.paid_off = self.paid_off.max(start) + amount / lasting;
        }
        self.free = start + amount / rate.full;
        start
    }
}

pub struct Timetable {
    model: Model,
    /// When the figures were set.
    since: f64,
    frozen_until: f64,
    /// When each is next free.
    channels: Vec<f64>,
    /// Where the last request ended.
    head: u64,
    operations: Gate,
    link: Gate,
    write_operations: Gate,
    write_link: Gate,
    allocator_free: f64,
    allocated: HashSet<u64>,
    fetched: HashSet<u64>,
}

impl Timetable {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            since: 0.0,
            frozen_until: 0.0,
            channels: vec![0.0; model.channels],
            head: 0,
            operations: Gate::default(),
            link: Gate::default(),
            write_operations: Gate::default(),
            write_link: Gate::default(),
            allocator_free: 0.0,
            allocated: HashSet::new(),
            fetched: HashSet::new(),
        }
    }

    /// Requests that are booked keep their times. The burst credit is full again.
    pub fn change(&mut self, now: f64, model: Model) {
        self.model = model;
        self.since = now;
        self.channels.resize(model.channels, now);
        for gate in [&mut self.operations, &mut self.link, &mut self.write_link] {
            gate.paid_off = now;
        }
    }

    pub fn freeze(&mut self, now: f64, seconds: f64) {
        self.frozen_until = self.frozen_until.max(now + seconds);
    }

    pub fn fails(&self) -> bool {
        self.model.fails
    }

    /// When a flush that arrives now ends.
    pub fn flush(&self, now: f64) -> f64 {
        self.thawed(self.thawed(now) + self.model.flush_ms / 1e3)
    }

    /// Books a read or a write that arrives now, and returns when it ends.
    pub fn transfer(&mut self, now: f64, direction: Direction, offset: u64, len: u64) -> f64 {
        let model = self.model;
        let admitted = self.admit(self.thawed(now), len);

        let channel = (0..model.channels).min_by(|&a, &b| self.channels[a].total_cmp(&self.channels[b])).unwrap();
        let seek_ms = if self.head == offset { 0.0 } else { model.seek_ms };
        self.head = offset + len;
        let found = self.thawed(self.channels[channel].max(admitted)) + (model.latency_ms + seek_ms) / 1e3;

        let rate = self.rate(model.mb_per_s, model.lasting_mb_per_s);
        self.link.enter(self.thawed(self.link.free.max(found)), len as f64 / 1e6, rate);
        let crossed = self.link.free;

        // The link is booked in order of arrival. So what delays only some requests comes after it, where it does not
        // hold up the others.
        let fetching = if direction == Direction::Read { self.fetch(offset, len) } else { 0.0 };
        // A disk that seeks has one arm, which stays put until the transfer is over.
        let released = if model.seek_ms > 0.0 { crossed } else { found };
        self.channels[channel] = released + fetching;
        let done = match direction {
            Direction::Read => crossed + fetching,
            Direction::Write => self.store(crossed, offset, len),
        };
        self.thawed(done)
    }

    /// When the cap on IOPS lets a request in.
    fn admit(&mut self, arrival: f64, len: u64) -> f64 {
        let Some(iops) = self.model.iops else { return arrival };
        let rate = self.rate(iops, self.model.lasting_iops);
        let Some(window) = self.model.iops_window_seconds else {
            return self.operations.enter(arrival, operations(len), rate);
        };
        // A request takes any turn that is left in this window, and need only wait for its turn's window to open.
        let opening = |time: f64| ((time + ROUNDING_SECONDS) / window).floor() * window;
        let turn = self.operations.enter(opening(arrival), operations(len), rate);
        opening(turn).max(arrival)
    }

    /// The seconds that a read spends on blocks that no read has fetched yet.
    fn fetch(&mut self, offset: u64, len: u64) -> f64 {
        if self.model.first_read_ms == 0.0 {
            return 0.0;
        }
        touch(&mut self.fetched, FETCHED_BYTES, offset, len) * self.model.first_read_ms / 1e3
    }

    /// When a write that has crossed the link ends.
    fn store(&mut self, crossed: f64, offset: u64, len: u64) -> f64 {
        let model = self.model;
        let mut done = crossed;
        if let Some(iops) = model.write_iops {
            done = self.write_operations.enter(done, operations(len), self.rate(iops, None));
        }
        if let Some(mb_per_s) = model.write_mb_per_s {
            // The bytes pass this cap while they cross the link, so a lone write pays only for the slower of the two.
            let megabytes = len as f64 / 1e6;
            let rate = self.rate(mb_per_s, model.lasting_write_mb_per_s);
            self.write_link.enter(done - megabytes / model.mb_per_s, megabytes, rate);
            done = done.max(self.write_link.free);
        }
        if model.first_write_ms > 0.0 {
            let chunks = touch(&mut self.allocated, ALLOCATED_BYTES, offset, len);
            if chunks > 0.0 {
                self.allocator_free = self.allocator_free.max(done) + chunks * model.first_write_ms / 1e3;
                done = self.allocator_free;
            }
        }
        done
    }

    fn rate(&self, full: f64, lasting: Option<f64>) -> Rate {
        Rate { full, lasting, burst_seconds: self.model.burst_seconds }
    }

    /// The first moment from `time` on at which the disk is not frozen.
    fn thawed(&self, time: f64) -> f64 {
        let time = time.max(self.frozen_until);
        let Some(freezes) = self.model.freezes else { return time };
        let period = ((time - self.since + ROUNDING_SECONDS) / freezes.every_seconds).floor();
        let end = self.since + (period + 1.0) * freezes.every_seconds;
        if time >= end - freezes.seconds { end } else { time }
    }
}

fn operations(len: u64) -> f64 {
    len.div_ceil(BYTES_PER_OPERATION) as f64
}

/// Marks the blocks that a request covers, and returns how many of them were new.
fn touch(seen: &mut HashSet<u64>, block_bytes: u64, offset: u64, len: u64) -> f64 {
    let before = seen.len();
    seen.extend(offset / block_bytes..(offset + len).div_ceil(block_bytes));
    (seen.len() - before) as f64
}
