//! Makes a new file grow in steps, each of which is on the disk before the next begins.
//!
//! A step lasts about a second on any disk. So whoever makes the file can stop in time, little is ever dirty, and the
//! rate of the steps is that of the disk and not of the page cache.

use crate::host::sentry::sync_bulk;
use crate::interrupt;
use crate::sys::{start_writeback, wait_for_writeback};
use crate::units::{KIB, MIB};
use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use std::fs::File;
use std::io::Write;
use std::num::NonZeroU64;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The first step takes a second even on a disk of a quarter of a MB/s. Every step is a multiple of it.
const SMALLEST_STEP: u64 = 256 * KIB;
/// This much may be in the disk's own cache when the sync comes.
const LARGEST_STEP: u64 = 256 * MIB;
/// A step is meant to write for this long, which makes a usual sync a small part of it.
const STEP_SECONDS: f64 = 0.7;
/// Where syncs are slow, it writes for this many times the sync's time instead, but for no longer than the limit.
const SYNCS_PER_STEP: f64 = 10.0;
const LONGEST_STEP: Duration = Duration::from_millis(2500);
/// One quick step may have met a cache or a burst, so the next is at most this many times as large.
const MOST_GROWTH: u64 = 8;
/// The disk is given each piece of this size as soon as it is written, so that it works while the next is made.
pub const PIECE: u64 = MIB;
/// The writer stays this far ahead of the disk. That keeps a far disk busy, and drains soon if the disk slows down.
const AHEAD: u64 = 16 * MIB;

/// What one step did.
#[derive(Clone, Copy)]
pub struct Step {
    pub bytes: u64,
    pub writing: Duration,
    pub syncing: Duration,
}

impl Step {
    pub const FIRST_BYTES: u64 = SMALLEST_STEP;

    /// The size of the step after this one.
    pub fn next_bytes(self) -> u64 {
        let seconds = (SYNCS_PER_STEP * self.syncing.as_secs_f64()).clamp(STEP_SECONDS, LONGEST_STEP.as_secs_f64());
        let suited = (self.bytes as f64 * seconds / self.writing.as_secs_f64()) as u64;
        let bytes = suited.min(LARGEST_STEP).min(MOST_GROWTH * self.bytes).max(SMALLEST_STEP);
        bytes - bytes % SMALLEST_STEP
    }
}

/// Waits until a range is on the disk, and drops it from the cache, so that a large file pushes nothing else out.
fn write_out(file: &File, range: Range<u64>) -> Result<()> {
    wait_for_writeback(file, range.clone())?;
    Ok(fadvise(file, range.start, NonZeroU64::new(range.end - range.start), Advice::DontNeed)?)
}

/// Appends `most_bytes` to a file and syncs them, or fewer if the disk turns out much slower than the step before
/// showed. `fill` gets each piece to fill, with its offset within this step.
pub fn append(mut file: &File, most_bytes: u64, mut fill: impl FnMut(&mut [u8], u64)) -> Result<Step> {
    let began = Instant::now();
    let start = file.metadata()?.len();
    let mut buffer = vec![0; PIECE as usize];
    let mut end = start;
    let mut on_disk = start;
    while end - start < most_bytes && (end == start || began.elapsed() < LONGEST_STEP) {
        interrupt::check()?;
        let piece = &mut buffer[..PIECE.min(most_bytes - (end - start)) as usize];
        fill(piece, end - start);
        file.write_all(piece)?;
        start_writeback(file, end..end + piece.len() as u64)?;
        end += piece.len() as u64;
        if end - on_disk > AHEAD {
            write_out(file, on_disk..on_disk + PIECE)?;
            on_disk += PIECE;
        }
    }
    // The data is waited for first, so that a disk that stands still meanwhile is not excused as syncing.
    write_out(file, on_disk..end)?;
    let writing = began.elapsed();
    sync_bulk(file, end - start)?;
    // A cached folio that lay across two of the ranges is still there.
    fadvise(file, 0, None, Advice::DontNeed)?;
    Ok(Step { bytes: end - start, writing, syncing: began.elapsed() - writing })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size and the time of the tenth step on a disk of this speed, whose syncs take so long.
    fn settled(mb_per_s: f64, sync_seconds: f64) -> (u64, f64) {
        let mut bytes = Step::FIRST_BYTES;
        let writing = |bytes: u64| 0.002 + bytes as f64 / 1e6 / mb_per_s;
        for _ in 0..10 {
            let syncing = Duration::from_secs_f64(sync_seconds);
            bytes = Step { bytes, writing: Duration::from_secs_f64(writing(bytes)), syncing }.next_bytes();
        }
        (bytes, writing(bytes))
    }

    #[test]
    fn a_step_lasts_under_a_second_unless_its_sync_is_slow() {
        for mb_per_s in [0.5, 2.0, 21.0, 200.0] {
            assert!((0.5..0.75).contains(&settled(mb_per_s, 0.003).1), "{mb_per_s}");
        }
        assert_eq!(settled(7000.0, 0.003).0, LARGEST_STEP);
        assert!((2.0..2.6).contains(&settled(2.0, 0.8).1));
    }
}
