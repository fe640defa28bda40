//! One way of reading.

use super::choices::{Cache, Hint, Io, Pattern, Work};
use super::engine::Engine;
use super::postgres::PostgresReads;
use crate::exit::refused;
use crate::remedy::Flag;
use crate::sys::Buffers;
use crate::units::{KIB, listed, size_text};
use crate::{limits, page};
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A search starts with at least two reads in flight, so that the device is busy while one is being replaced.
const LEAST_FIRST_DEPTH: u64 = 2;
/// Small reads start at no more than this, unless the device suggests more. The search finds out if more helps.
const MOST_FIRST_DEPTH: u32 = 32;
/// A paced scan reads about this often, so that its load is even.
const PACED_READS_PER_S: u64 = 100;
/// Smaller reads would spend a slow scan's share of the disk on requests, not on bytes.
const SMALLEST_PACED_READ: u64 = 64 * KIB;
/// Page work on this much takes so little time that the queue does not run down meanwhile.
const WORK_BATCH_BYTES: u64 = 1024 * KIB;
/// With this much in flight and one batch of spares, the buffers still fit an ordinary user's locked memory.
const IN_FLIGHT_WITH_FEW_SPARES: u64 = 4096 * KIB;
/// With these spares, the buffers are larger than the cache that a group of cores shares.
const MOST_SPARE_BYTES: u64 = 16_384 * KIB;

/// What suits the queue limits of the devices at hand. A search starts from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuned {
    pub block_size: u64,
    pub depth: u32,
}

/// A device's readahead during a case, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readahead {
    /// Left as it was. `None` where none applies, or where the devices differ.
    Found(Option<u64>),
    Set(u64),
}

impl Readahead {
    pub const NONE: Self = Self::Found(None);

    pub fn set_to(bytes: u64) -> Self {
        // The kernel counts readahead in whole pages.
        Self::Set(bytes - bytes % rustix::param::page_size() as u64)
    }

    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Found(bytes) => bytes,
            Self::Set(bytes) => Some(bytes),
        }
    }

    /// The value that the case sets, if it sets one.
    pub fn chosen(self) -> Option<u64> {
        match self {
            Self::Found(_) => None,
            Self::Set(bytes) => Some(bytes),
        }
    }

    pub fn is_set(self) -> bool {
        matches!(self, Self::Set(_))
    }
}

/// The settings that were left to seqscan. The values beside them are the ones that it chose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auto {
    pub block_size: bool,
    pub depth: bool,
    pub threads: bool,
}

/// The order in which blocks are visited, and how many threads share them.
#[derive(Clone, Copy)]
pub struct Order {
    pub pattern: Pattern,
    pub run_length: u64,
    pub threads: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadSettings {
    pub engine: Engine,
    pub io: Io,
    pub block_size: u64,
    pub depth: u32,
    pub threads: u32,
    pub cache: Cache,
    pub readahead: Readahead,
    pub hint: Hint,
    pub prefetch: u64,
    pub pattern: Pattern,
    pub run_length: u64,
    pub work: Work,
    pub sqpoll: bool,
    /// The pace of all its threads together, in bytes a second.
    pub max_rate: Option<u64>,
    pub auto: Auto,
    /// Each device's own depth, where they differ. `depth` is then the largest.
    pub device_depths: Vec<u32>,
    /// The server whose reads these copy. A random pattern is then its bitmap scan.
    pub postgres: Option<PostgresReads>,
}

/// Cold, buffered 8 KiB read(2), as PostgreSQL long did it.
impl Default for ReadSettings {
    fn default() -> Self {
        Self {
            engine: Engine::Sync,
            io: Io::Buffered,
            block_size: page::DEFAULT_SIZE,
            depth: 1,
            threads: 1,
            cache: Cache::Cold,
            readahead: Readahead::NONE,
            hint: Hint::Normal,
            prefetch: 0,
            pattern: Pattern::Sequential,
            run_length: 1,
            work: Work::None,
            sqpoll: false,
            max_rate: None,
            auto: Auto::default(),
            device_depths: Vec::new(),
            postgres: None,
        }
    }
}

impl ReadSettings {
    /// Direct reads through io_uring.
    pub fn ring(Tuned { block_size, depth }: Tuned) -> Self {
        Self { engine: Engine::Uring, io: Io::Direct, block_size, depth, ..Self::default() }
    }

    /// Direct reads through io_uring, with the block size and the depth left to seqscan.
    pub fn automatic(tuned: Tuned) -> Self {
        Self { auto: Auto { block_size: true, depth: true, threads: false }, ..Self::ring(tuned) }
    }

    /// The same pattern, cache and readahead, read as this server does. Its bitmap scans have no parallel workers.
    pub fn as_postgres(&self, server: PostgresReads) -> Self {
        let server = if self.pattern == Pattern::Random { server.serial() } else { server };
        Self {
            block_size: server.longest_read(self.pattern),
            threads: server.readers(),
            cache: self.cache,
            readahead: self.readahead,
            pattern: self.pattern,
            postgres: Some(server),
            ..Self::default()
        }
    }

    /// The size of the blocks that the data is cut into. A server cuts it into pages, and joins them as it goes.
    pub fn planned_block_size(&self) -> u64 {
        if self.postgres.is_some() { page::DEFAULT_SIZE } else { self.block_size }
    }

    /// Puts 0 in place of whatever seqscan chose, so that cases that were asked for alike are equal.
    pub fn asked(&self) -> Self {
        Self {
            block_size: if self.auto.block_size { 0 } else { self.block_size },
            depth: if self.auto.depth { 0 } else { self.depth },
            threads: if self.auto.threads { 0 } else { self.threads },
            device_depths: Vec::new(),
            ..self.clone()
        }
    }

    /// Where a search for the depth begins. Buffered sequential reads have readahead to keep the device
    /// busy, and a queue of them only confuses it. Small reads need more in flight than large ones.
    pub fn first_depth(&self, tuned: Tuned) -> u32 {
        let in_flight = tuned.block_size * u64::from(tuned.depth);
        let depth =
            (in_flight / self.block_size).clamp(LEAST_FIRST_DEPTH, tuned.depth.max(MOST_FIRST_DEPTH).into()) as u32;
        let reads_ahead = self.uses_page_cache() && self.pattern == Pattern::Sequential && self.cache != Cache::Warm;
        if reads_ahead { 1 } else { depth.min(self.engine.abilities().most_depth) }
    }

    /// Sets the pace. If the block size is left to seqscan, it shrinks to a power of two that keeps the pace even.
    pub fn paced(mut self, max_rate: Option<u64>) -> Self {
        self.max_rate = max_rate;
        if self.auto.block_size
            && let Some(rate) = max_rate
        {
            let even = (rate / PACED_READS_PER_S).max(SMALLEST_PACED_READ);
            self.block_size = self.block_size.min(1 << even.ilog2());
        }
        self
    }

    pub fn depth_on(&self, device: usize) -> u32 {
        self.device_depths.get(device).copied().unwrap_or(self.depth)
    }

    pub fn with_depths(self, depths: Vec<u32>) -> Self {
        let depth = depths.iter().copied().max().unwrap_or(self.depth);
        Self { depth, device_depths: if depths.iter().all(|&own| own == depth) { Vec::new() } else { depths }, ..self }
    }

    pub fn uses_page_cache(&self) -> bool {
        self.io != Io::Direct
    }

    pub fn order(&self) -> Order {
        // A server's processes have no fixed shares, so each may come to any of the data.
        let threads = if self.postgres.is_some() { 1 } else { self.threads };
        Order { pattern: self.pattern, run_length: self.run_length, threads }
    }

    /// The buffers that a thread needs at `depth`.
    pub fn slots(&self, depth: u32) -> usize {
        let depth = depth as usize;
        if !self.engine.abilities().spare_buffers || self.work == Work::None {
            return depth;
        }
        // Page work leaves a buffer in the CPU's cache, and a virtual disk can be slow to fill one that is still there.
        // So a deep queue of direct reads gets more spares to take turns with, and the search finds out if that helps.
        let in_flight = if self.io == Io::Direct { depth as u64 * self.block_size } else { 0 };
        let spare_bytes = in_flight.saturating_sub(IN_FLIGHT_WITH_FEW_SPARES).min(MOST_SPARE_BYTES);
        depth + self.work_batch().max((spare_bytes / self.block_size) as usize)
    }

    /// How many finished reads are worked on between two visits to the queue.
    pub fn work_batch(&self) -> usize {
        (WORK_BATCH_BYTES / self.block_size).clamp(1, self.depth.into()) as usize
    }

    /// The memory that the buffers of one device's threads take.
    pub fn buffer_bytes(&self) -> u64 {
        Buffers::footprint(self.slots(self.depth), self.block_size as usize) as u64 * u64::from(self.threads)
    }

    /// Refuses what the engine cannot do on any machine.
    pub fn validate(&self) -> Result<()> {
        let (engine, abilities) = (self.engine, self.engine.abilities());
        if !abilities.io.contains(&self.io) {
            let modes = listed(abilities.io.iter().map(Io::to_string));
            let cause = match self.io {
                Io::Dontcache => format!("{engine} cannot pass the dontcache flag"),
                _ => format!("{engine} has only {modes} I/O"),
            };
            return Err(refused(cause, [Flag::Engine.set(Engine::Uring), Flag::Io.set(abilities.io[0])]));
        }
        if self.depth > abilities.most_depth {
            let cause = format!("the limit on the depth of {engine} is {}", abilities.most_depth);
            return Err(refused(cause, [Flag::Depth.lower(), Flag::Engine.set(Engine::Uring)]));
        }
        check_buffers(self.buffer_bytes() / u64::from(self.threads), self.depth, self.block_size)
    }
}

pub(super) fn check_buffers(bytes_per_thread: u64, depth: u32, block_size: u64) -> Result<()> {
    if bytes_per_thread > limits::BUFFERS_PER_THREAD {
        let (block, most) = (size_text(block_size), size_text(limits::BUFFERS_PER_THREAD));
        let cause = format!("{depth} requests of {block} pass the limit of {most} of buffers per thread");
        return Err(refused(cause, [Flag::Depth.lower(), Flag::BlockSize.lower()]));
    }
    Ok(())
}
