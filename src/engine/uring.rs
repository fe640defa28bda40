//! A full io_uring queue. One system call submits every new read and waits for the next result.
//!
//! Page work would leave the queue running down meanwhile, so there are spare buffers: a finished
//! read is replaced first, and its pages are verified afterwards, a small batch at a time.

use super::reader::{Progress, Read, Reader, clock};
use super::{Timer, Timing};
use crate::sys::{Direction, Ring, Transfer};
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::Instant;

struct Queue<'r, 'a> {
    reader: &'r mut Reader<'a>,
    ring: Ring,
    /// The read in each slot.
    reads: Vec<Read>,
    free: Vec<usize>,
    /// Slots whose pages are waiting for their work.
    finished: VecDeque<usize>,
}

pub(super) fn run(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let settings = reader.job.settings;
    let (buffers, places, slots) = (reader.buffers()?, reader.files.places(), settings.slots());
    let ring = Ring::new(buffers, settings.buffer_bytes(), places, settings.sqpoll, &mut reader.features)?;
    let (reads, free) = (vec![Read::default(); slots], (0..slots).rev().collect());
    let mut queue = Queue { reader, ring, reads, free, finished: VecDeque::with_capacity(slots) };
    (0..places).try_for_each(|place| queue.register(place))?;
    timer.time(|start| queue.read_all(start))
}

impl Queue<'_, '_> {
    fn read_all(&mut self, start: Instant) -> Result<()> {
        let batch = self.reader.job.settings.work_batch();
        let mut now = 0;
        loop {
            self.refill(now)?;
            if self.ring.in_flight() == 0 && self.finished.is_empty() {
                return Ok(());
            }
            self.ring.enter(usize::from(self.finished.is_empty())).context("io_uring_enter failed")?;
            if !self.finished.is_empty() {
                self.work(batch);
            }
            now = clock(start);
            self.reap(now)?;
        }
    }

    #[inline]
    fn refill(&mut self, now: u64) -> Result<()> {
        while self.ring.in_flight() < self.reader.depth
            && let Some(&slot) = self.free.last()
            && let Some(read) = self.reader.next(now)?
        {
            self.free.pop();
            self.register(read.place)?;
            self.reads[slot] = read;
            self.issue(slot);
        }
        Ok(())
    }

    #[inline]
    fn register(&mut self, place: usize) -> Result<()> {
        match self.reader.files.take_fresh(place) {
            Some(file) => self.ring.set_file(place, file.as_fd()).context("cannot register a file with io_uring"),
            None => Ok(()),
        }
    }

    #[inline]
    fn issue(&mut self, slot: usize) {
        let read = &self.reads[slot];
        let (direction, len) = (Direction::Read(self.reader.flags()), self.reader.wanted(read));
        self.ring.push(Transfer { direction, slot, skip: read.done, len, file: read.place, offset: read.offset() });
    }

    #[inline]
    fn reap(&mut self, now: u64) -> Result<()> {
        while let Some((slot, result)) = self.ring.pop() {
            match self.reader.advance(&mut self.reads[slot], result, now)? {
                Progress::Again => self.issue(slot),
                Progress::Finished if self.reader.pages.is_some() => self.finished.push_back(slot),
                Progress::Finished => self.free.push(slot),
            }
        }
        Ok(())
    }

    fn work(&mut self, batch: usize) {
        for slot in self.finished.drain(..batch.min(self.finished.len())) {
            self.reader.consume(&self.reads[slot], self.ring.buffer(slot));
            self.free.push(slot);
        }
    }
}
