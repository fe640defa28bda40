//! The loop of io_uring and libaio, which keeps a queue full. With io_uring, one system call submits
//! every new read and waits for the next result.
//!
//! Page work would leave the queue running down meanwhile, so there are spare buffers: a finished
//! read is replaced first, and its pages are verified afterwards, a small batch at a time.

use super::reader::{Progress, Read, Reader, clock};
use super::{Timer, Timing};
use crate::sys::{Aio, Direction, FilePlaces, Queue, Ring, Transfer};
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::time::Instant;

/// Registering a file costs about as much as it saves on this many requests.
const REQUESTS_TO_REGISTER: u64 = 16;

struct Pump<'r, 'a, Q> {
    reader: &'r mut Reader<'a>,
    queue: Q,
    /// The read in each slot.
    reads: Vec<Read>,
    free: Vec<usize>,
    /// Slots whose pages are waiting for their work.
    finished: VecDeque<usize>,
    /// A paced read that is not due yet.
    waiting: Option<Read>,
}

pub(super) fn uring(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let job = reader.job;
    let buffers = reader.buffers()?;
    // Before Linux 5.11 a polled ring takes only registered files. A prefetch replaces files without telling the ring,
    // which would keep the old descriptors open.
    let must_register = job.settings.sqpoll || job.settings.prefetch > 0;
    let registered = must_register || reader.requests_per_file >= REQUESTS_TO_REGISTER;
    let files = FilePlaces { count: reader.files.slots(), registered };
    let ring = Ring::new(buffers, job.buffer_bytes(), files, job.settings.sqpoll, &mut reader.features)?;
    run(reader, ring, timer)
}

pub(super) fn libaio(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let aio = Aio::new(reader.buffers()?, reader.files.slots())?;
    run(reader, aio, timer)
}

fn run(reader: &mut Reader, queue: impl Queue, timer: Timer) -> Result<Timing> {
    let slots = reader.job.settings.slots(reader.window.most);
    let mut pump = Pump {
        reader,
        queue,
        reads: vec![Read::default(); slots],
        // The lowest slots are taken first, so that the higher ones use no memory until the depth grows.
        free: (0..slots).rev().collect(),
        finished: VecDeque::with_capacity(slots),
        waiting: None,
    };
    for file_slot in 0..pump.reader.files.slots() {
        pump.register(file_slot)?;
    }
    timer.time(|start| pump.read_all(start))
}

impl<Q: Queue> Pump<'_, '_, Q> {
    fn read_all(&mut self, start: Instant) -> Result<()> {
        let batch = self.reader.job.settings.work_batch();
        let mut now = 0;
        loop {
            self.refill(now)?;
            if self.queue.in_flight() == 0 && self.finished.is_empty() && self.waiting.is_none() {
                return Ok(());
            }
            let patience = self.waiting.map(|read| read.wait(clock(start)).unwrap_or_default());
            // It does not wait for a result while there are pages to work on.
            let wait_for = if self.finished.is_empty() { 1 } else { 0 };
            self.queue.enter(wait_for, patience).context("cannot submit reads")?;
            if !self.finished.is_empty() {
                self.work(batch);
            }
            now = clock(start);
            self.reap(now)?;
        }
    }

    #[inline]
    fn refill(&mut self, now: u64) -> Result<()> {
        // Slots beyond those of the present depth have not been touched, and must stay so.
        let depth = self.reader.window.depth;
        let slots = self.reader.job.settings.slots(depth);
        while self.queue.in_flight() < depth as usize
            && self.queue.in_flight() + self.finished.len() < slots
            && let Some(&slot) = self.free.last()
            && let Some(read) = self.next_due(now)?
        {
            self.free.pop();
            self.register(read.file_slot)?;
            self.reads[slot] = read;
            self.issue(slot);
        }
        Ok(())
    }

    /// The next read, unless its time has not come. Then it is kept in `waiting`.
    #[inline]
    fn next_due(&mut self, now: u64) -> Result<Option<Read>> {
        let next = if self.waiting.is_some() { self.waiting.take() } else { self.reader.next(now)? };
        let Some(mut read) = next else { return Ok(None) };
        if read.issued > now {
            self.waiting = Some(read);
            return Ok(None);
        }
        read.issued = now;
        Ok(Some(read))
    }

    /// Tells the queue about a file that has been opened since it last saw this slot.
    #[inline]
    fn register(&mut self, file_slot: usize) -> Result<()> {
        match self.reader.files.take_fresh(file_slot) {
            Some(file) => self.queue.set_file(file_slot, file).context("cannot register a file with io_uring"),
            None => Ok(()),
        }
    }

    #[inline]
    fn issue(&mut self, slot: usize) {
        let read = &self.reads[slot];
        let direction = Direction::Read(self.reader.flags());
        let len = self.reader.wanted(read);
        self.queue.push(Transfer {
            direction,
            slot,
            skip: read.done,
            len,
            file: read.file_slot,
            offset: read.offset(),
        });
    }

    #[inline]
    fn reap(&mut self, now: u64) -> Result<()> {
        while let Some((slot, result)) = self.queue.pop() {
            match self.reader.advance(&mut self.reads[slot], result, now)? {
                Progress::Again => self.issue(slot),
                Progress::Finished if self.reader.pages.is_some() => self.finished.push_back(slot),
                Progress::Finished => {
                    self.reader.consume(&self.reads[slot], self.queue.buffer(slot));
                    self.free.push(slot);
                }
            }
        }
        Ok(())
    }

    fn work(&mut self, batch: usize) {
        for slot in self.finished.drain(..batch.min(self.finished.len())) {
            self.reader.consume(&self.reads[slot], self.queue.buffer(slot));
            self.free.push(slot);
        }
    }
}
