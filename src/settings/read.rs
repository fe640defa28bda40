//! One way of reading.

use super::choices::{Cache, Hint, Io, Pattern, Work};
use super::engine::Engine;
use crate::exit::{refuse, refused};
use crate::remedy::Flag;
use crate::sys::Buffers;
use crate::units::{KIB, listed, size_text};
use crate::{limits, page};
use anyhow::Result;

/// The queued engines' defaults on the devices at hand.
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
        self.bytes().filter(|_| self.is_set())
    }

    pub fn is_set(self) -> bool {
        matches!(self, Self::Set(_))
    }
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
        }
    }
}

impl ReadSettings {
    /// Direct reads through io_uring.
    pub fn ring(Tuned { block_size, depth }: Tuned) -> Self {
        Self { engine: Engine::Uring, io: Io::Direct, block_size, depth, ..Self::default() }
    }

    pub fn uses_page_cache(&self) -> bool {
        self.io != Io::Direct
    }

    pub fn order(&self) -> Order {
        Order { pattern: self.pattern, run_length: self.run_length, threads: self.threads }
    }

    /// Buffers per thread.
    pub fn slots(&self) -> usize {
        let spare = self.engine.abilities().spare_buffers && self.work != Work::None;
        self.depth as usize + if spare { self.work_batch() } else { 0 }
    }

    /// How many finished reads are worked on between two visits to the queue.
    pub fn work_batch(&self) -> usize {
        (1024 * KIB / self.block_size).clamp(1, self.depth.into()) as usize
    }

    /// The memory that all threads' buffers take.
    pub fn buffer_bytes(&self) -> u64 {
        Buffers::footprint(self.slots(), self.block_size as usize) as u64 * u64::from(self.threads)
    }

    /// Refuses what the engine cannot do on any machine.
    pub fn validate(&self) -> Result<()> {
        let (engine, abilities) = (self.engine, self.engine.abilities());
        if !abilities.io.contains(&self.io) {
            let modes = listed(abilities.io.iter().map(Io::to_string));
            refuse!(
                "{engine} cannot pass the {} flag: it has only {modes} I/O; choose another engine or mode",
                self.io
            );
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
