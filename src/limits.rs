//! Upper bounds on what users can ask for. docs/limits.md lists the same figures.

use bytesize::{GIB, MIB};
use std::time::Duration;

pub const MIN_BLOCK_SIZE: u64 = 512;
pub const BLOCK_SIZE: u64 = 256 * MIB;
pub const DEPTH: u32 = 4096;
pub const THREADS: u32 = 256;
/// The kernel registers at most this much as one buffer.
pub const BUFFERS_PER_THREAD: u64 = GIB;
/// The largest `--readahead` or `--prefetch`.
pub const WINDOW: u64 = GIB;
pub const RUN_LENGTH: u64 = 1 << 30;
pub const COUNT: u64 = 1_000_000_000_000;
pub const CASES: usize = 1000;
pub const TRIALS: usize = 10_000;
pub const WRITE_TRIALS: usize = 1000;
pub const DURATION: Duration = Duration::from_secs(30 * 86_400);
pub const FILES: usize = 5_000_000;
pub const DIRECTORY_DEPTH: usize = 64;
pub const LABEL_CHARS: usize = 200;
pub const CONFIG_BYTES: u64 = MIB;
pub const GROUPS: usize = 100;
pub const RECORD_BYTES: u64 = 256 * MIB;
pub const CANDIDATES: usize = 1000;
/// All the records of a comparison together.
pub const COMPARED_BYTES: u64 = 4 * GIB;
/// The versions that `pg --bindir` compares. Each has a cluster of its own.
pub const SERVERS: usize = 8;
/// The devices that one checkup judges.
pub const DEVICES: usize = 100;
/// A record keeps this many of a device's longest waits, and this many of a trial's latest slices.
pub const WAITS: usize = 300;
pub const SLICES: usize = 600;
/// A soak keeps the rate of each load in at most this many intervals.
pub const INTERVALS: usize = 1024;

/// A watch keeps its readings in at most this many periods, and this many of its longest times of trouble.
pub const PERIODS: usize = 1024;
pub const EPISODES: usize = 200;
/// The kernel counts time in milliseconds, so a shorter reading would be too rough.
pub const WATCH_INTERVAL: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3600);
/// One file of sysstat's history, and all of them together.
pub const HISTORY_BYTES: u64 = 256 * MIB;
pub const HISTORIES_BYTES: u64 = 2 * GIB;

/// A soak that may write less than this would have no rate to speak of.
pub const LEAST_WRITE_LIMIT: u64 = 16 * MIB;

/// The range of `--max-rate`, in bytes a second.
pub const PACE: std::ops::RangeInclusive<u64> = 10_000..=1_000_000_000_000;
/// The fastest pace of reads, commits and transactions.
pub const REQUESTS_PER_S: u64 = 1_000_000;

/// This keeps sums of sizes and offsets from overflowing.
pub const DATA_BYTES: u64 = 1 << 60;
