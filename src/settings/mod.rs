//! One way of reading or writing. Flags, config files and the tuner all end up here.

mod axes;
mod choices;

pub use axes::{Axes, Expansion, Tuned, cross};
pub use choices::{Advice, Cache, Engine, Flush, Io, Pattern, Work, parse_choice};

use crate::exit::refuse;
use crate::sys::Buffers;
use crate::units::{KIB, size_text};
use crate::{limits, page};
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The settings that took effect. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub engine: Engine,
    pub io: Io,
    pub block_size: u64,
    pub depth: u32,
    pub threads: u32,
    #[schemars(with = "String")]
    pub cache: Cache,
    /// Null where none applies, or where the devices differ.
    pub readahead: Option<u64>,
    /// Whether the run set that readahead, rather than found it.
    pub sets_readahead: bool,
    pub advice: Advice,
    pub prefetch: u64,
    pub pattern: Pattern,
    pub run_length: u64,
    pub work: Work,
    pub sqpoll: bool,
    /// For `write`: `none`, `background`, `each`, or a number of bytes as text.
    #[schemars(with = "Option<String>")]
    pub flush: Option<Flush>,
    /// For `write`: where the scratch file was.
    pub directory: Option<String>,
    /// For `pg`: the server settings that this case chose.
    pub server: BTreeMap<String, String>,
}

/// Cold, buffered 8 KiB read(2), as PostgreSQL long did it.
impl Default for Settings {
    fn default() -> Self {
        Self {
            engine: Engine::Sync,
            io: Io::Buffered,
            block_size: page::DEFAULT_SIZE,
            depth: 1,
            threads: 1,
            cache: Cache::Cold,
            readahead: None,
            sets_readahead: false,
            advice: Advice::Normal,
            prefetch: 0,
            pattern: Pattern::Sequential,
            run_length: 1,
            work: Work::None,
            sqpoll: false,
            flush: None,
            directory: None,
            server: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Direct reads through a ring.
    pub fn ring(Tuned { block_size, depth }: Tuned) -> Self {
        Self { engine: Engine::Uring, io: Io::Direct, block_size, depth, ..Self::default() }
    }

    pub fn with_readahead(mut self, bytes: u64) -> Self {
        // The kernel counts readahead in whole pages.
        self.readahead = Some(bytes - bytes % rustix::param::page_size() as u64);
        self.sets_readahead = true;
        self
    }

    pub fn uses_page_cache(&self) -> bool {
        self.io != Io::Direct
    }

    /// Buffers per thread. Spare ones let `uring` refill its queue before it turns to page work.
    pub fn slots(&self) -> usize {
        let spare = if self.engine == Engine::Uring && self.work != Work::None { self.work_batch() } else { 0 };
        self.depth as usize + spare
    }

    /// How many finished reads are worked on between two visits to the ring.
    pub fn work_batch(&self) -> usize {
        (1024 * KIB / self.block_size).clamp(1, self.depth.into()) as usize
    }

    /// The memory that all threads' buffers take.
    pub fn buffer_bytes(&self) -> u64 {
        Buffers::footprint(self.slots(), self.block_size as usize) as u64 * u64::from(self.threads)
    }

    /// Refuses what no engine can do on any machine.
    pub fn validate(&self) -> Result<()> {
        if self.engine == Engine::TokioUring && self.io == Io::Dontcache {
            refuse!("tokio-uring cannot pass the dontcache flag; use --engine uring or sync with --io dontcache");
        }
        if self.engine == Engine::TokioUring && self.depth > limits::TOKIO_DEPTH {
            refuse!("the limit on --depth for tokio-uring is {}; use --engine uring", limits::TOKIO_DEPTH);
        }
        if self.buffer_bytes() / u64::from(self.threads) > limits::BUFFERS_PER_THREAD {
            refuse!(
                "--depth {} with --block-size {} passes the limit of {} of buffers per thread; lower one of them",
                self.depth,
                size_text(self.block_size),
                size_text(limits::BUFFERS_PER_THREAD)
            );
        }
        Ok(())
    }
}
