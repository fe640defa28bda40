//! Volumes whose right verdict is known. The benchmark runs a checkup on all of them, and the tests on a few.

use super::model::{Freezes, Model};

#[derive(Clone, Copy)]
pub struct KnownVolume {
    pub name: &'static str,
    pub model: Model,
    pub circumstance: Circumstance,
    /// The size of the whole disk.
    pub megabytes: u64,
    /// The flags of the checkup, other than its budget.
    pub flags: &'static str,
    /// `None` leaves the budget at its default.
    pub budget_seconds: Option<u64>,
    pub verdict: Verdict,
    /// Words that the report must have.
    pub says: Option<&'static str>,
    /// What the volume can do, if it is steady enough for a checkup to find that out.
    pub rates: Option<Rates>,
}

/// What there is to a volume besides its disk's figures.
#[derive(Clone, Copy)]
pub enum Circumstance {
    Ordinary,
    /// The disk stands still once, for this long, while it is taking commits.
    OneCommitTakes {
        seconds: u64,
    },
    /// The disk gets these figures about three quarters through the run.
    Becomes(Model),
    /// The path is a data directory, with half of its data in a tablespace on a disk with these figures.
    TablespaceOn(Model),
    /// Other programs keep every core busy.
    BusyCores,
    /// The user cannot write there, and finds only one file of 12 KB.
    Stranger,
    /// The filesystem is mounted with `nobarrier`.
    NoBarrier,
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Fit,
    /// The rule of this name has to be among those that fail.
    NotFit(&'static str),
    CannotTell,
    FitOrCannotTell,
}

#[derive(Clone, Copy)]
pub struct Rates {
    pub mb_per_s: f64,
    pub iops: f64,
    pub write_mb_per_s: f64,
    pub write_iops: f64,
}

/// The rates of a disk that writes as fast as it reads.
const fn both_ways(mb_per_s: f64, iops: f64) -> Option<Rates> {
    Some(Rates { mb_per_s, iops, write_mb_per_s: mb_per_s, write_iops: iops })
}

/// It clears every rule by a third or more.
pub const SOUND_DISK: Model =
    Model { mb_per_s: 200.0, latency_ms: 1.0, channels: 64, iops: Some(4000.0), flush_ms: 1.0, ..Model::INSTANT };
const CRAWLING_DISK: Model = Model { mb_per_s: 10.0, iops: Some(100.0), ..SOUND_DISK };

/// A disk of this size holds a sample of 512 MiB and a written file as large, and is still far from full.
pub const ROOMY_MEGABYTES: u64 = 1600;

pub const SOUND: KnownVolume = KnownVolume {
    name: "sound",
    model: SOUND_DISK,
    circumstance: Circumstance::Ordinary,
    megabytes: ROOMY_MEGABYTES,
    flags: "--size 512M --keep-readahead",
    budget_seconds: Some(90),
    verdict: Verdict::Fit,
    says: None,
    rates: both_ways(200.0, 4000.0),
};

pub const WITH_DEFAULTS: KnownVolume = KnownVolume {
    name: "sound, with no flags",
    // This leaves room for a sample and a written file of the usual 2 GiB each.
    megabytes: 6000,
    flags: "",
    budget_seconds: None,
    ..SOUND
};

pub const BASIC: KnownVolume = KnownVolume {
    name: "131 MB/s and 3,000 IOPS",
    model: Model { mb_per_s: 131.0, iops: Some(3000.0), ..SOUND_DISK },
    rates: both_ways(131.0, 3000.0),
    ..SOUND
};

pub const AMPLE_LIMITER: KnownVolume = KnownVolume {
    name: "a limiter grants 5,000 requests each second",
    model: Model { iops: Some(5000.0), iops_window_seconds: Some(1.0), ..SOUND_DISK },
    rates: both_ways(200.0, 5000.0),
    ..SOUND
};

pub const TIGHT_LIMITER: KnownVolume = KnownVolume {
    name: "a limiter grants 2,400 requests each second",
    model: Model { iops: Some(2400.0), iops_window_seconds: Some(1.0), ..SOUND_DISK },
    verdict: Verdict::NotFit("iops"),
    rates: both_ways(200.0, 2400.0),
    ..SOUND
};

pub const SLOW_WRITES: KnownVolume = KnownVolume {
    name: "writes at 27 MB/s and 250 IOPS",
    model: Model { write_iops: Some(250.0), write_mb_per_s: Some(27.0), ..SOUND_DISK },
    verdict: Verdict::NotFit("write-iops"),
    rates: Some(Rates { mb_per_s: 200.0, iops: 4000.0, write_mb_per_s: 27.0, write_iops: 250.0 }),
    ..SOUND
};

pub const SLOW_GROWTH: KnownVolume = KnownVolume {
    name: "a new file grows at 21 MB/s",
    model: Model { first_write_ms: 100.0, ..SOUND_DISK },
    verdict: Verdict::NotFit("grow-mb-per-s"),
    ..SOUND
};

pub const FREEZING: KnownVolume = KnownVolume {
    name: "freezes for 1 s in every 8",
    model: Model { freezes: Some(Freezes { seconds: 1.0, every_seconds: 8.0 }), ..SOUND_DISK },
    verdict: Verdict::NotFit("stall"),
    says: Some("stood still"),
    rates: None,
    ..SOUND
};

pub const ONE_LONG_COMMIT: KnownVolume = KnownVolume {
    name: "one commit takes 20 s",
    circumstance: Circumstance::OneCommitTakes { seconds: 20 },
    verdict: Verdict::NotFit("stall"),
    says: Some("stood still"),
    rates: None,
    ..SOUND
};

pub const FALLING: KnownVolume = KnownVolume {
    name: "falls late to 10 MB/s and 100 IOPS",
    circumstance: Circumstance::Becomes(CRAWLING_DISK),
    verdict: Verdict::NotFit("mb-per-s"),
    says: Some("fell from"),
    rates: None,
    ..SOUND
};

pub const FAILING: KnownVolume = KnownVolume {
    name: "fails every request, late in the run",
    circumstance: Circumstance::Becomes(Model { fails: true, ..SOUND_DISK }),
    verdict: Verdict::NotFit("errors"),
    says: Some("the volume returned an I/O error"),
    rates: None,
    ..SOUND
};

pub const SLOW_TABLESPACE: KnownVolume = KnownVolume {
    name: "a tablespace on 10 MB/s and 100 IOPS",
    circumstance: Circumstance::TablespaceOn(CRAWLING_DISK),
    verdict: Verdict::NotFit("mb-per-s"),
    rates: None,
    ..SOUND
};

pub const VERY_SLOW: KnownVolume = KnownVolume {
    name: "2 MB/s, and 200 ms for each request",
    model: Model { mb_per_s: 2.0, latency_ms: 200.0, channels: 1, flush_ms: 200.0, ..SOUND_DISK },
    flags: "",
    budget_seconds: Some(60),
    // The sample that it can write in the time is too small to judge scans by.
    verdict: Verdict::NotFit("grow-mb-per-s"),
    // The checkup gives up on it after a few requests of each kind.
    rates: None,
    ..SOUND
};

pub const BUSY_CORES: KnownVolume = KnownVolume {
    name: "sound, beside busy cores",
    circumstance: Circumstance::BusyCores,
    verdict: Verdict::FitOrCannotTell,
    rates: None,
    ..SOUND
};

pub const ONE_TINY_FILE: KnownVolume = KnownVolume {
    name: "a stranger, and one file of 12 KB",
    circumstance: Circumstance::Stranger,
    verdict: Verdict::CannotTell,
    says: Some("too little to keep the disk busy"),
    rates: None,
    ..SOUND
};

pub const LITTLE_SPACE: KnownVolume = KnownVolume {
    name: "1.7 GiB free, and no --size",
    // The filesystem keeps about 100 MiB for itself.
    megabytes: 1840,
    flags: "--keep-readahead",
    ..SOUND
};

pub const NO_BARRIER: KnownVolume = KnownVolume {
    name: "nobarrier, on a disk with no cache",
    model: Model { write_through: true, ..SOUND_DISK },
    circumstance: Circumstance::NoBarrier,
    says: Some("No flush is sent, and none is needed"),
    ..SOUND
};

pub const CACHED_FLUSHES: KnownVolume = KnownVolume {
    name: "a spinning disk whose cache answers flushes",
    model: Model { latency_ms: 0.1, channels: 1, seek_ms: 8.0, flush_ms: 0.0, ..SOUND_DISK },
    verdict: Verdict::NotFit("iops"),
    says: Some("safe only with a battery-backed cache"),
    // How often it seeks depends on the order in which the kernel sends the requests.
    rates: None,
    ..SOUND
};

#[allow(dead_code, reason = "only the benchmark runs them all")]
pub const ALL: [KnownVolume; 18] = [
    SOUND,
    WITH_DEFAULTS,
    BASIC,
    AMPLE_LIMITER,
    TIGHT_LIMITER,
    SLOW_WRITES,
    SLOW_GROWTH,
    FREEZING,
    ONE_LONG_COMMIT,
    FALLING,
    FAILING,
    SLOW_TABLESPACE,
    VERY_SLOW,
    BUSY_CORES,
    ONE_TINY_FILE,
    LITTLE_SPACE,
    NO_BARRIER,
    CACHED_FLUSHES,
];
