//! A disk whose truth is known, for a loop device to sit on.
//!
//! A request passes the cap on IOPS, takes the channel that is free soonest for the latency, and then has its turn on
//! the one link that every byte crosses. So a deep queue gets `mb_per_s`, `iops`, or `channels` ÷ latency requests a
//! second, whichever is least. A write then also waits for the caps on writes. Serving adds 0.2 to 0.4 ms.

mod server;
pub mod timetable;

pub use server::Server;

#[derive(Clone, Copy)]
pub struct Model {
    pub mb_per_s: f64,
    pub latency_ms: f64,
    pub channels: usize,
    /// Added when a request does not start where the one before it ended.
    pub seek_ms: f64,
    pub flush_ms: f64,

    /// A cap that reads and writes share. Each 256 KiB of a request, or part of it, counts as one.
    pub iops: Option<f64>,
    /// Grants this many seconds' worth of `iops` at once, and then nothing until those seconds are over.
    pub iops_window_seconds: Option<f64>,
    /// Counted as `iops` is.
    pub write_iops: Option<f64>,
    pub write_mb_per_s: Option<f64>,

    /// How long a full load keeps a rate that has a lasting one. The credit comes back while the load is below that.
    pub burst_seconds: f64,
    /// What `iops` falls to.
    pub lasting_iops: Option<f64>,
    /// What `mb_per_s` falls to.
    pub lasting_mb_per_s: Option<f64>,
    /// What `write_mb_per_s` falls to.
    pub lasting_write_mb_per_s: Option<f64>,

    /// To allocate each 2 MiB, one at a time, as on a thin volume. Writes made while this is 0 allocate nothing.
    pub first_write_ms: f64,
    /// To fetch each 512 KiB, as on a restored snapshot. Reads made while this is 0 fetch nothing.
    pub first_read_ms: f64,

    pub freezes: Option<Freezes>,
    /// Every request ends in an I/O error.
    pub fails: bool,
    /// The queue says that the disk has no cache, so the kernel sends it no flushes.
    pub write_through: bool,
}

/// The disk stands still at the end of each period. The first period begins when the figures are set.
#[derive(Clone, Copy)]
pub struct Freezes {
    pub seconds: f64,
    pub every_seconds: f64,
}

impl Model {
    pub const INSTANT: Self = Self {
        mb_per_s: f64::INFINITY,
        latency_ms: 0.0,
        channels: 1,
        seek_ms: 0.0,
        flush_ms: 0.0,
        iops: None,
        iops_window_seconds: None,
        write_iops: None,
        write_mb_per_s: None,
        burst_seconds: 0.0,
        lasting_iops: None,
        lasting_mb_per_s: None,
        lasting_write_mb_per_s: None,
        first_write_ms: 0.0,
        first_read_ms: 0.0,
        freezes: None,
        fails: false,
        write_through: false,
    };
    pub const NEAR: Self = Self { mb_per_s: 200.0, latency_ms: 2.0, channels: 64, ..Self::INSTANT };
    pub const FAR: Self = Self { mb_per_s: 450.0, latency_ms: 20.0, channels: 256, ..Self::INSTANT };
    pub const SPINNING: Self = Self { mb_per_s: 100.0, latency_ms: 0.1, channels: 1, seek_ms: 8.0, ..Self::INSTANT };
}
