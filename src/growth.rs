//! Makes a new file grow in steps, each of which is on the disk before the next begins.
//!
//! A step lasts under a second on any disk. So whoever makes the file can stop in time, little is ever dirty, and the
//! rate of the steps is that of the disk and not of the page cache.

use crate::host::sentry::sync_bulk;
use crate::interrupt;
use crate::sys::{start_writeback, wait_for_writeback};
use crate::units::{KIB, MIB};
use anyhow::Result;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

/// The first step takes a second even on a disk of a quarter of a MB/s. Every step is a multiple of it.
const SMALLEST_STEP: u64 = 256 * KIB;
/// This much may be dirty at once.
const LARGEST_STEP: u64 = 256 * MIB;
/// A step this long makes its sync a small part of it.
const STEP_SECONDS: f64 = 0.7;
/// One quick step may have met a cache or a burst, so the next is at most this many times as large.
const MOST_GROWTH: u64 = 6;
/// The disk is given each piece of this size as soon as it is written, so that it works while the next is made.
pub const PIECE: u64 = MIB;

/// The size of the next step.
#[derive(Clone, Copy)]
pub struct Step {
    pub bytes: u64,
}

impl Step {
    pub const FIRST: Self = Self { bytes: SMALLEST_STEP };

    /// The step to take after this one, if this one `took` so long.
    pub fn next(self, took: Duration) -> Self {
        let suited = (self.bytes as f64 * STEP_SECONDS / took.as_secs_f64()) as u64;
        let bytes = suited.clamp(SMALLEST_STEP, LARGEST_STEP.min(MOST_GROWTH * self.bytes));
        Self { bytes: bytes - bytes % SMALLEST_STEP }
    }
}

/// Appends `bytes` to a file and syncs them. `fill` gets each piece to fill, with its offset within these bytes.
pub fn append(mut file: &File, bytes: u64, mut fill: impl FnMut(&mut [u8], u64)) -> Result<()> {
    let start = file.metadata()?.len();
    let mut buffer = vec![0; PIECE as usize];
    for offset in (0..bytes).step_by(buffer.len()) {
        interrupt::check()?;
        let piece = &mut buffer[..PIECE.min(bytes - offset) as usize];
        fill(piece, offset);
        file.write_all(piece)?;
        start_writeback(file, start + offset..start + offset + piece.len() as u64)?;
    }
    // The data is waited for first, so that a disk that stands still meanwhile is not excused as syncing.
    wait_for_writeback(file, start..start + bytes)?;
    sync_bulk(file)?;
    // A large file must not push everything else out of the cache.
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_settle_under_a_second_on_any_disk() {
        for mb_per_s in [0.5, 2.0, 21.0, 200.0, 7000.0] {
            let mut step = Step::FIRST;
            for _ in 0..10 {
                let seconds = 0.003 + step.bytes as f64 / 1e6 / mb_per_s;
                assert!(seconds < 1.0, "{seconds} s at {mb_per_s} MB/s");
                step = step.next(Duration::from_secs_f64(seconds));
            }
            assert!(step.bytes == LARGEST_STEP || step.bytes as f64 / 1e6 / mb_per_s > 0.5, "{mb_per_s}");
        }
    }
}
