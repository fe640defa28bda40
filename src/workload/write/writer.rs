//! Overwrites the file, pass after pass, with pwrite(2) or through a queue.

use super::flush::Flusher;
use super::timeline::Timeline;
use crate::dataset::Span;
use crate::engine::clock;
use crate::exit::refuse;
use crate::interrupt;
use crate::meter::Gauge;
use crate::plan::{Blocks, Plan, Request};
use crate::settings::{Bounds, Engine, Io, WriteSettings};
use crate::sys::{Aio, Buffers, Direction, Features, FilePlaces, Queue, Ring, Transfer};
use crate::units::MIB;
use anyhow::Result;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

/// Blocks come from this much random data in turn, so that no compressor sees one twice.
const POOL: u64 = 4 * MIB;

/// Storage that deduplicates compares pieces of this size, or larger.
const PIECE: usize = 4096;

/// How the writes reach the kernel.
enum Route {
    Sync(Buffers),
    Queue(Box<dyn Queue>),
}

pub struct Writer<'a> {
    file: &'a File,
    settings: &'a WriteSettings,
    seed: u64,
    route: Route,
    free: VecDeque<usize>,
}

/// A write that a queue has been given.
#[derive(Clone, Copy, Default)]
struct Write {
    request: Request,
    /// The bytes written so far.
    done: usize,
    issued: u64,
}

impl Write {
    /// What is left to write, from the buffer in `slot`.
    fn rest(&self, slot: usize) -> Transfer {
        Transfer {
            direction: Direction::Write,
            slot,
            skip: self.done,
            len: self.request.len - self.done,
            file: 0,
            offset: self.request.offset + self.done as u64,
        }
    }
}

/// Makes each piece of a block unlike any written before, so that storage cannot deduplicate it.
pub fn stamp(block: &mut [u8], number: u64) {
    for piece in block.chunks_mut(PIECE) {
        if let Some(start) = piece.first_chunk_mut() {
            *start = number.to_ne_bytes();
        }
    }
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, settings: &'a WriteSettings, seed: u64, features: &mut Features) -> Result<Self> {
        let block_size = settings.block_size as usize;
        let slots = (POOL as usize / block_size.next_multiple_of(PIECE)).max(settings.depth as usize);
        let mut buffers = Buffers::new(slots, slots, block_size, features)?;
        let mut random = fastrand::Rng::with_seed(seed);
        for slot in 0..slots {
            random.fill(buffers.slot(slot));
        }
        let route = match settings.engine {
            Engine::Sync => Route::Sync(buffers),
            // A checkup writes this way where io_uring is denied. Buffered writes would not be asynchronous.
            Engine::Libaio if settings.io == Io::Direct => {
                let mut aio = Aio::new(buffers, 1)?;
                aio.set_file(0, &Arc::new(file.try_clone()?))?;
                Route::Queue(Box::new(aio))
            }
            // An engine that has no loop here must not be measured with another's, under its own name.
            Engine::TokioUring | Engine::Libaio => {
                refuse!("seqscan cannot write with {}; use --engine sync or uring", settings.engine.abilities().label)
            }
            Engine::Uring => {
                let locked_bytes = Buffers::footprint(slots, block_size) as u64;
                let mut ring = Ring::new(buffers, locked_bytes, FilePlaces::ONE, false, features)?;
                ring.set_file(0, &Arc::new(file.try_clone()?))?;
                Route::Queue(Box::new(ring))
            }
        };
        Ok(Self { file, settings, seed, route, free: (0..slots).collect() })
    }

    pub fn overwrite(
        &mut self,
        bytes: u64,
        bounds: Bounds,
        start: Instant,
        timeline: &mut Timeline,
        flusher: &mut Flusher,
    ) -> Result<()> {
        let spans = [Span { file: 0, start: 0, end: bytes }];
        let Self { settings, seed, .. } = *self;
        let blocks = Blocks::new(&spans, settings.block_size);
        let passes = (0u64..).flat_map(|pass| Plan::new(&blocks, settings.order(), None, seed.wrapping_add(pass), 0));
        let mut requests = (0..bounds.count.unwrap_or(u64::MAX)).zip(passes);
        let deadline = bounds.time.map_or(u64::MAX, |time| time.as_nanos() as u64);
        let gauge = timeline.gauge;
        let mut next = |now: u64| {
            let (number, request) = requests.next()?;
            // The deadline waits for one write, so that even the shortest trial measures something.
            let timed_out = now >= deadline && number > 0;
            let stopped = gauge.is_some_and(Gauge::is_stopped);
            if timed_out || stopped || interrupt::received().is_some() { None } else { Some((number, request)) }
        };
        match &mut self.route {
            Route::Sync(buffers) => {
                let mut now = 0;
                while let Some((number, request)) = next(now) {
                    let block = &mut buffers.slot(number as usize % buffers.slots())[..request.len];
                    stamp(block, number);
                    let issued = clock(start);
                    timeline.waiting_since(issued);
                    self.file.write_all_at(block, request.offset)?;
                    let written = clock(start);
                    now = if flusher.wrote(request.len)? { clock(start) } else { written };
                    timeline.record(request.len, issued, written, now);
                }
                Ok(())
            }
            Route::Queue(queue) => {
                through_queue(&mut **queue, &mut self.free, settings.depth as usize, next, start, timeline, flusher)
            }
        }
    }
}

fn through_queue(
    queue: &mut dyn Queue,
    free: &mut VecDeque<usize>,
    depth: usize,
    mut next: impl FnMut(u64) -> Option<(u64, Request)>,
    start: Instant,
    timeline: &mut Timeline,
    flusher: &mut Flusher,
) -> Result<()> {
    // This holds the write in each slot.
    let mut writes = vec![Write::default(); free.len()];
    loop {
        let issued = clock(start);
        while queue.in_flight() < depth
            && let Some((number, request)) = next(issued)
            && let Some(slot) = free.pop_front()
        {
            stamp(&mut queue.buffer(slot)[..request.len], number);
            writes[slot] = Write { request, done: 0, issued };
            queue.push(writes[slot].rest(slot));
        }
        if queue.in_flight() == 0 {
            return Ok(());
        }
        timeline.waiting_since(issued);
        queue.enter(1, None)?;
        let mut now = clock(start);
        while let Some((slot, result)) = queue.pop() {
            let write = &mut writes[slot];
            match result {
                Ok(0) => return Err(io::Error::from(ErrorKind::WriteZero).into()),
                Ok(bytes) => write.done += bytes,
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Err(error) => return Err(error.into()),
            }
            if write.done < write.request.len {
                interrupt::check()?;
                queue.push(write.rest(slot));
            } else {
                free.push_back(slot);
                let written = now;
                if flusher.wrote(write.request.len)? {
                    now = clock(start);
                }
                timeline.record(write.request.len, write.issued, written, now);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Flush, Pattern};
    use clap::ValueEnum;

    #[test]
    fn exactly_the_engines_that_claim_to_write_get_a_writer() {
        let file = tempfile::tempfile().unwrap();
        for &engine in Engine::value_variants() {
            let settings = WriteSettings {
                engine,
                io: Io::Buffered,
                block_size: 8192,
                depth: 1,
                pattern: Pattern::Random,
                run_length: 1,
                flush: Flush::None,
                directory: String::new(),
            };
            let abilities = engine.abilities();
            match Writer::new(&file, &settings, 1, &mut Features::default()) {
                Ok(writer) => {
                    assert!(abilities.writes, "{engine:?}");
                    assert_eq!(matches!(writer.route, Route::Queue(_)), engine == Engine::Uring);
                }
                Err(error) => {
                    assert!(!abilities.writes, "{engine:?}: {error}");
                    assert!(error.to_string().starts_with(&format!("seqscan cannot write with {}", abilities.label)));
                }
            }
        }
    }
}
