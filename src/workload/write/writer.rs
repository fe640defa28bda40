//! Overwrites the file, pass after pass, with pwrite(2) or through a ring.

use super::flush::Flusher;
use super::timeline::Timeline;
use crate::dataset::Span;
use crate::engine::clock;
use crate::interrupt;
use crate::plan::{Blocks, Plan, Request};
use crate::settings::{Bounds, WriteSettings};
use crate::sys::{Buffers, Direction, Features, Queue, Ring, Transfer};
use crate::units::MIB;
use anyhow::Result;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Instant;

/// Blocks come from this much random data in turn, so that no compressor sees one twice.
const POOL: u64 = 4 * MIB;

enum Device {
    Sync(Buffers),
    Ring(Box<Ring>),
}

pub struct Writer<'a> {
    file: &'a File,
    settings: &'a WriteSettings,
    seed: u64,
    device: Device,
    free: VecDeque<usize>,
}

/// Makes each 4 KiB unlike any written before, against deduplication.
pub fn stamp(block: &mut [u8], number: u64) {
    block.chunks_mut(4096).filter_map(|part| part.first_chunk_mut()).for_each(|start| *start = number.to_ne_bytes());
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, settings: &'a WriteSettings, seed: u64, features: &mut Features) -> Result<Self> {
        let block_size = settings.block_size as usize;
        let slots = (POOL as usize / block_size.next_multiple_of(4096)).max(settings.depth as usize);
        let mut buffers = Buffers::new(slots, slots, block_size, features)?;
        let mut random = fastrand::Rng::with_seed(seed);
        (0..slots).for_each(|slot| random.fill(buffers.slot(slot)));
        let device = match settings.engine.is_queued() {
            false => Device::Sync(buffers),
            true => {
                let mut ring = Ring::new(buffers, Buffers::footprint(slots, block_size) as u64, 1, false, features)?;
                ring.set_file(0, file.as_fd())?;
                Device::Ring(ring.into())
            }
        };
        Ok(Self { file, settings, seed, device, free: (0..slots).collect() })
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
        let (settings, seed, blocks) = (self.settings, self.seed, Blocks::new(&spans, self.settings.block_size));
        let passes = (0u64..).flat_map(|pass| Plan::new(&blocks, settings.order(), None, seed.wrapping_add(pass), 0));
        let mut requests = (0..bounds.count.unwrap_or(u64::MAX)).zip(passes);
        let deadline = bounds.time.map_or(u64::MAX, |time| time.as_nanos() as u64);
        let mut next = |now: u64| {
            requests.next().filter(|&(number, _)| (now < deadline || number == 0) && interrupt::received().is_none())
        };
        match &mut self.device {
            Device::Sync(buffers) => {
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
            Device::Ring(ring) => {
                through_ring(ring, &mut self.free, settings.depth as usize, next, start, timeline, flusher)
            }
        }
    }
}

fn through_ring(
    ring: &mut Ring,
    free: &mut VecDeque<usize>,
    depth: usize,
    mut next: impl FnMut(u64) -> Option<(u64, Request)>,
    start: Instant,
    timeline: &mut Timeline,
    flusher: &mut Flusher,
) -> Result<()> {
    let transfer = |slot, request: &Request, skip: usize| Transfer {
        direction: Direction::Write,
        slot,
        skip,
        len: request.len - skip,
        file: 0,
        offset: request.offset + skip as u64,
    };
    // For each slot: its request, the bytes written so far, and when it was issued.
    let mut writes = vec![(Request::default(), 0, 0); free.len()];
    loop {
        let issued = clock(start);
        while ring.in_flight() < depth
            && let Some((number, request)) = next(issued)
            && let Some(slot) = free.pop_front()
        {
            stamp(&mut ring.buffer(slot)[..request.len], number);
            writes[slot] = (request, 0, issued);
            ring.push(transfer(slot, &request, 0));
        }
        if ring.in_flight() == 0 {
            return Ok(());
        }
        timeline.waiting_since(issued);
        ring.enter(1, None)?;
        let mut now = clock(start);
        while let Some((slot, result)) = ring.pop() {
            let (request, done, issued) = &mut writes[slot];
            *done += match result {
                Ok(0) => Err(io::Error::from(ErrorKind::WriteZero))?,
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => 0,
                result => result?,
            };
            if *done < request.len {
                interrupt::check()?;
                ring.push(transfer(slot, request, *done));
            } else {
                free.push_back(slot);
                let written = now;
                if flusher.wrote(request.len)? {
                    now = clock(start);
                }
                timeline.record(request.len, *issued, written, now);
            }
        }
    }
}
