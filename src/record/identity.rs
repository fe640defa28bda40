//! Which experiment a record holds, and which part of a checkup it is.
//!
//! Match on these without a wildcard. The compiler then lists every place that a new one has to be added to.

use crate::command::Command;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of experiment. One command can run several kinds, and some kinds run only as a part of a checkup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Bench,
    Scan,
    /// One random read at a time, and many at once.
    RandomReads,
    Tune,
    /// `page-cost` on files.
    PageCost,
    /// `page-cost --scratch`.
    Planner,
    Write,
    /// `pg`, scanning a table.
    ServerScan,
    /// `pg --workload updates`.
    Updates,
    Commit,
    Impact,
    Checkup,
    Compare,
    /// Loads that are each held flat out for some seconds.
    Stretches,
    /// Commits that arrive steadily.
    PacedCommits,
    /// Loads that are each held flat out until the rate that lasts is known.
    Soak,
    /// Reads that copy a server's scan, cold and warm.
    ServerReads,
    /// A server's scan of a cached table.
    ServerCpu,
    Advise,
    /// A server's queries, with some settings changed and without.
    Changes,
    Watch,
}

impl Kind {
    /// The command that the record names, and whose flags its remedies may use.
    pub fn command(self) -> Command {
        match self {
            Self::Bench => Command::Bench,
            Self::Scan | Self::RandomReads | Self::ServerReads => Command::Scan,
            Self::Tune => Command::Tune,
            Self::PageCost | Self::Planner => Command::PageCost,
            Self::Write => Command::Write,
            Self::ServerScan | Self::Updates | Self::ServerCpu => Command::Pg,
            Self::Advise | Self::Changes => Command::Advise,
            Self::Commit => Command::Commit,
            Self::Impact => Command::Impact,
            Self::Checkup | Self::Stretches | Self::PacedCommits => Command::Checkup,
            Self::Soak => Command::Soak,
            Self::Watch => Command::Watch,
            Self::Compare => Command::Compare,
        }
    }

    /// What a command runs when no flag chooses another kind.
    pub(super) fn usual(command: Command) -> Self {
        match command {
            Command::Bench => Self::Bench,
            Command::Scan => Self::Scan,
            Command::Tune => Self::Tune,
            Command::PageCost => Self::PageCost,
            Command::Write => Self::Write,
            Command::Pg => Self::ServerScan,
            Command::Commit => Self::Commit,
            Command::Impact => Self::Impact,
            Command::Checkup => Self::Checkup,
            Command::Soak => Self::Soak,
            Command::Watch => Self::Watch,
            Command::Advise => Self::Advise,
            Command::Compare => Self::Compare,
        }
    }
}

/// A part of a checkup, or of `advise`. Two parts may run the same kind of experiment.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Scans,
    RandomReads,
    Commits,
    DuringScan,
    Readahead,
    /// The most that one device scans, and reads at random.
    ReadRates,
    /// The most that a new file grows, and is overwritten.
    WriteRates,
    PacedCommits,
    /// The same two, at the end of the run.
    WritesAgain,
    ReadsAgain,
    /// With `--soak`, after the budget.
    Soak,
    /// The reads of a server's scan, and what its processes can get through.
    ServerScans,
    ServerCpu,
    /// For `advise`: each change by itself.
    EachChange,
    /// The winners with and without one of them, to see whether the others have made it needless.
    WithoutOne,
    Planner,
    /// All the changes at once. It runs again after one is withdrawn.
    Together,
    /// All but one of them, to find the one that does harm.
    AllButOne,
}

impl Part {
    /// The key in the `unavailable` of the part for writes, if its file could grow but not be overwritten.
    pub const OVERWRITES: &str = "overwrites";

    /// The experiment that it runs.
    pub fn kind(self) -> Kind {
        match self {
            Self::Scans => Kind::Bench,
            Self::RandomReads => Kind::RandomReads,
            Self::Commits => Kind::Commit,
            Self::DuringScan => Kind::Impact,
            Self::Readahead => Kind::Tune,
            Self::ReadRates | Self::WriteRates | Self::ReadsAgain | Self::WritesAgain => Kind::Stretches,
            Self::PacedCommits => Kind::PacedCommits,
            Self::Soak => Kind::Soak,
            Self::ServerScans => Kind::ServerReads,
            Self::ServerCpu => Kind::ServerCpu,
            Self::Planner => Kind::Planner,
            Self::EachChange | Self::WithoutOne | Self::Together | Self::AllButOne => Kind::Changes,
        }
    }

    /// Its name in sentences, and its key in the record's `unavailable`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scans => "table scans",
            Self::RandomReads => "random reads",
            Self::Commits => "commits",
            Self::DuringScan => "during a scan",
            Self::Readahead => "readahead",
            Self::ReadRates => "read rates",
            Self::WriteRates => "writes",
            Self::PacedCommits => "paced commits",
            Self::WritesAgain => "writes at the end",
            Self::ReadsAgain => "reads at the end",
            Self::Soak => "soak",
            Self::ServerScans => "scans as PostgreSQL",
            Self::ServerCpu => "the server's CPU",
            Self::EachChange => "each change",
            Self::WithoutOne => "whether each change is needed",
            Self::Planner => "random_page_cost",
            Self::Together => "all changes together",
            Self::AllButOne => "all changes but one",
        }
    }
}
