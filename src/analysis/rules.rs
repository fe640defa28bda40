//! The few rules behind words such as "suits" and "fit", and the three answers that a rule can get.
//! docs/checkup.md gives the source of each rule.

use crate::record::{Case, Role};

/// etcd's rule for a disk that holds a log.
pub const WAL_P99_US: f64 = 10_000.0;

/// What the smallest general-purpose cloud volumes include.
pub const BASELINE_MB_PER_S: f64 = 125.0;
pub const BASELINE_IOPS: f64 = 3000.0;
/// A cap is seldom met exactly, so a tenth less will do.
const TOLERANCE: f64 = 0.9;

/// One stop of this many seconds fails a volume, since it sets off the timeouts of clients and of failover managers.
pub const LONG_STALL: f64 = 2.0;
/// Stops of this many seconds fail it if they come again.
pub const SHORT_STALL: f64 = 0.5;

/// Less data than this cannot keep a queue full, and may be only one part of one disk.
pub const LEAST_DATA: u64 = 16 << 20;

/// Limiters count a large request as one for each this many bytes.
pub const ONE_REQUEST: f64 = 256.0 * 1024.0;

/// A load that is held flat out, and whose rate has a rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Scan,
    RandomReads,
    LargeWrites,
    RandomWrites,
    Growth,
}

impl Load {
    pub const ALL: [Self; 5] = [Self::Scan, Self::RandomReads, Self::LargeWrites, Self::RandomWrites, Self::Growth];

    pub fn of(case: &Case) -> Option<Self> {
        Self::ALL.into_iter().find(|load| case.is(load.role()))
    }

    pub fn role(self) -> Role {
        match self {
            Self::Scan => Role::ScanAtBest,
            Self::RandomReads => Role::ManyReads,
            Self::LargeWrites => Role::LargeWrites,
            Self::RandomWrites => Role::RandomWrites,
            Self::Growth => Role::Growth,
        }
    }

    /// The name of its rule, which `--require` uses too.
    pub fn rule_name(self) -> &'static str {
        match self {
            Self::Scan => "mb-per-s",
            Self::RandomReads => "iops",
            Self::LargeWrites => "write-mb-per-s",
            Self::RandomWrites => "write-iops",
            Self::Growth => "grow-mb-per-s",
        }
    }

    /// A plural, to be the subject of a sentence.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Scan => "table scans",
            Self::RandomReads => "random reads",
            Self::LargeWrites => "large writes",
            Self::RandomWrites => "random writes",
            Self::Growth => "writes to a new file",
        }
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Scan | Self::RandomReads)
    }

    pub fn counts_requests(self) -> bool {
        matches!(self, Self::RandomReads | Self::RandomWrites)
    }

    pub fn unit(self) -> &'static str {
        if self.counts_requests() { "IOPS" } else { "MB/s" }
    }

    /// The rate that its rule states.
    pub fn baseline(self) -> f64 {
        match self {
            Self::Scan | Self::LargeWrites => BASELINE_MB_PER_S,
            Self::RandomReads | Self::RandomWrites => BASELINE_IOPS,
            // Growth also allocates space and syncs the filesystem's journal.
            Self::Growth => BASELINE_MB_PER_S / 2.0,
        }
    }

    /// The least rate that meets its rule.
    pub fn least(self) -> f64 {
        TOLERANCE * self.baseline()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Met,
    Failed,
    CannotTell(Doubt),
}

impl Answer {
    /// Whether the figure came from a cache, or from blocks that were never written.
    pub fn is_not_the_disks(&self) -> bool {
        matches!(self, Self::CannotTell(Doubt::Cached | Doubt::Unwritten))
    }

    pub fn met(&self) -> Option<bool> {
        match self {
            Self::Met => Some(true),
            Self::Failed => Some(false),
            Self::CannotTell(_) => None,
        }
    }
}

/// What besides the volume may have slowed a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    BusyCpus,
    BusyDisk,
    CpuQuota,
    /// The test's own thread was busy all the time.
    OwnCpu,
    /// The whole machine stood still, or a hypervisor held it up.
    Paused,
}

/// Why a rule has no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The rule was not met, but something besides the volume may be to blame.
    Disturbed(Disturbance),
    Cached,
    Unwritten,
    TooLittleData,
    /// The host has neither io_uring nor libaio, so too little may have been in flight.
    NoQueue,
    TooShort,
    /// The file that grew had too little free space.
    NoRoom,
    /// A cache answers the flushes, and only its owner knows whether it has a battery.
    CacheAnswers,
    /// The figure's interval lies on both sides of the rule.
    TooClose,
    /// The rate was lower for a while, in a part whose trials are too short to judge by.
    Dipped,
    /// The volume stood still for long enough to delay more than 1 commit in 100, if it goes on doing so.
    Paused,
    /// It was not measured again at the end of the run.
    NotRepeated,
    /// `--soak` was given, but this load was not held for long enough to have a lasting rate.
    NotSoaked,
    /// The rate fell so late in the soak that it is not known where it ends up.
    Unsettled,
    /// Only another device was written to.
    Elsewhere,
    /// Its part was left out, for this reason.
    LeftOut(String),
    /// The run ended before its part did.
    Unfinished,
}
