//! The part that a case plays in its experiment. It is the same on every machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    // The rungs of `bench`. Each differs from the one before it, or the one before that, in one thing.
    #[serde(rename = "read-8k")]
    Read8k,
    ReadLarge,
    UringBuffered,
    ReadDirect,
    UringDirect,
    /// In its place where io_uring is denied.
    LibaioDirect,
    /// The top rung with more readers, where they help.
    MoreThreads,
    // The races of `tune`, each with the screening that picks its finalists.
    Readahead,
    ReadaheadScreening,
    /// With `--postgres`, the same two for scans without parallel workers.
    SerialReadahead,
    SerialScreening,
    BlockSize,
    BlockSizeScreening,
    Ring,
    RingScreening,
    // `page-cost`. `tune` has `Random` too, and `RunLength` for its bitmap scans.
    Sequential,
    Random,
    DirectSequential,
    DirectRandom,
    Cached,
    CachedSequential,
    RunLength,
    Depth,
    // `page-cost --scratch`.
    ForcedPlan,
    Concurrency,
    // `pg`, beside two rungs of `bench`.
    Server,
    // `pg --workload updates`, with no settings to sweep.
    ServerDefaults,
    BgwriterOff,
    BgwriterAggressive,
    NoFlushAfter,
    // `commit` with no flags.
    OneWriter,
    // `impact`, beside two rungs of `bench`.
    Idle,
    Gentler,
    // `advise`.
    Unchanged,
    Changed,
    // `checkup`.
    ScanNow,
    ScanAtBest,
    OneRead,
    ManyReads,
    Commits,
    DuringScan,
    LargeWrites,
    RandomWrites,
    Growth,
    PacedCommits,
}

impl Role {
    /// Its name in reports, where its settings would make a long one.
    pub fn title(self) -> Option<&'static str> {
        Some(match self {
            Self::ServerDefaults => "the defaults",
            Self::BgwriterOff => "background writer off",
            Self::BgwriterAggressive => "background writer aggressive",
            Self::NoFlushAfter => "checkpoint_flush_after off",
            Self::ScanNow => "the scan as set now",
            Self::ScanAtBest => "the fastest scan",
            Self::OneRead => "one random read at a time",
            Self::ManyReads => "many random reads at once",
            Self::Commits => "commits",
            Self::DuringScan => "random reads during a scan",
            Self::LargeWrites => "large writes",
            Self::RandomWrites => "random writes",
            Self::Growth => "the growth of a file",
            Self::PacedCommits => "commits that arrive steadily",
            _ => return None,
        })
    }

    pub fn is_screening(self) -> bool {
        matches!(
            self,
            Self::ReadaheadScreening | Self::SerialScreening | Self::BlockSizeScreening | Self::RingScreening
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Role(Role),
    /// What a user called a group in a config file. It means nothing to the program.
    Label(String),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => role.serialize(f),
            Self::Label(label) => f.write_str(label),
        }
    }
}
