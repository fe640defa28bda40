//! What a case does. Flags, config files and searches all end up here.

mod axes;
mod choices;
mod commit;
mod engine;
mod expansion;
pub mod parse;
mod postgres;
mod query;
mod read;
mod requirement;

pub use axes::{CASES, ReadAxes, ReadaheadFlags, WriteAxes, cross};
pub use choices::{Cache, Flush, Forks, Hint, Io, IoMethod, Pattern, SoakLoad, SyncMethod, Work};
pub use commit::{CommitAxes, CommitSettings};
pub use engine::Engine;
pub use expansion::Expansion;
pub use postgres::{
    AS_POSTGRES, KNOWN_VERSIONS, LARGE_TABLE, PostgresReads, ServerShape, known_versions, parse_version,
};
pub use query::{COMBINE_CAP, Chosen, KeyRange, Keys, QueryPlan, QuerySettings, Task};
pub use read::{Auto, Order, ReadSettings, Readahead, Tuned};
pub use requirement::{Required, Requirement};

use std::time::Duration;

/// The kinds of case. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Settings {
    Read(ReadSettings),
    Write(WriteSettings),
    Query(QuerySettings),
    Commit(CommitSettings),
    /// No scan: a foreground has the disk to itself.
    Idle,
}

/// Overwriting a file of seqscan's own.
#[derive(Clone, Debug, PartialEq)]
pub struct WriteSettings {
    pub engine: Engine,
    pub io: Io,
    pub block_size: u64,
    pub depth: u32,
    pub pattern: Pattern,
    pub run_length: u64,
    pub flush: Flush,
    pub directory: String,
}

/// What ends a trial before it has gone through all its data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub time: Option<Duration>,
    /// Runs of `run_length` blocks.
    pub count: Option<u64>,
    /// Whether an automatic depth may grow during the trial.
    pub widens: bool,
    /// Whether a direct scan that runs out of data goes over it again, until its time is up.
    pub starts_again: bool,
    /// Whether the trial keeps its slices, by which a stretch is judged.
    pub sliced: bool,
}

macro_rules! kind {
    ($($variant:ident($settings:ident) as $name:ident),*) => {$(
        impl From<$settings> for Settings {
            fn from(settings: $settings) -> Self {
                Self::$variant(settings)
            }
        }

        impl Settings {
            pub fn $name(&self) -> Option<&$settings> {
                if let Self::$variant(settings) = self { Some(settings) } else { None }
            }
        }
    )*};
}

kind!(
    Read(ReadSettings) as read,
    Write(WriteSettings) as write,
    Query(QuerySettings) as query,
    Commit(CommitSettings) as commit
);

impl Settings {
    pub fn io(&self) -> Io {
        match self {
            Self::Read(ReadSettings { io, .. }) | Self::Write(WriteSettings { io, .. }) => *io,
            Self::Query(query) => query.io,
            Self::Commit(commit) => commit.io,
            Self::Idle => Io::Direct,
        }
    }

    /// Whether it works on a file of seqscan's own, not on the data.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Commit(_))
    }

    /// The directory that holds its own file, if it works on one.
    pub fn directory(&self) -> Option<&str> {
        match self {
            Self::Write(WriteSettings { directory, .. }) | Self::Commit(CommitSettings { directory, .. }) => {
                Some(directory)
            }
            Self::Read(_) | Self::Query(_) | Self::Idle => None,
        }
    }

    /// What a server does in this case, if one runs it.
    pub fn task(&self) -> Option<Task> {
        Some(self.query()?.task)
    }

    /// The server whose reads this case copies, if it copies one.
    pub fn postgres(&self) -> Option<PostgresReads> {
        self.read()?.postgres
    }

    pub fn max_rate(&self) -> Option<u64> {
        self.read()?.max_rate
    }

    pub fn uses_page_cache(&self) -> bool {
        self.io() != Io::Direct
    }

    /// The state of the page cache when a trial starts.
    pub fn cache(&self) -> Cache {
        match self {
            Self::Read(read) => read.cache,
            Self::Write(_) | Self::Commit(_) => Cache::AsIs,
            Self::Query(query) if query.task == Task::CachedCount => Cache::Warm,
            Self::Query(_) | Self::Idle => Cache::Cold,
        }
    }

    pub fn readahead(&self) -> Readahead {
        match self {
            Self::Read(ReadSettings { readahead, .. }) | Self::Query(QuerySettings { readahead, .. }) => *readahead,
            Self::Write(_) | Self::Commit(_) | Self::Idle => Readahead::NONE,
        }
    }

    /// What a user asked for, less what seqscan chose or found.
    pub fn asked(&self) -> Self {
        let own = match self {
            Self::Read(read) => read.asked().into(),
            _ => self.clone(),
        };
        if own.readahead().is_set() { own } else { own.with_readahead(Readahead::NONE) }
    }

    /// A kind of case that does not read stays as it is.
    pub fn with_readahead(mut self, value: Readahead) -> Self {
        if let Self::Read(ReadSettings { readahead, .. }) | Self::Query(QuerySettings { readahead, .. }) = &mut self {
            *readahead = value;
        }
        self
    }
}

impl WriteSettings {
    pub fn order(&self) -> Order {
        Order { pattern: self.pattern, run_length: self.run_length, threads: 1 }
    }
}
