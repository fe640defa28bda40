//! One trial of each kind of case.

pub mod cached_scan;
pub mod commit;
pub mod first_reads;
pub mod followed;
pub mod foreground;
pub mod own_file;
pub mod paced;
pub mod place;
mod portions;
pub mod query;
pub mod range;
pub mod read;
pub mod updates;
pub mod write;

use crate::interrupt::spawn;
use anyhow::Result;
use std::io;

/// How much a running total has grown, if both readings were taken.
fn growth(now: Option<u64>, before: Option<u64>) -> Option<u64> {
    Some(now?.saturating_sub(before?))
}

/// Gives each of `workers` a thread, and waits for them all once `meanwhile` has returned.
fn on_threads<W: Send>(
    workers: Vec<W>,
    work: impl Fn(W) -> io::Result<()> + Sync,
    meanwhile: impl FnOnce(),
) -> Result<()> {
    std::thread::scope(|scope| {
        let threads: Result<Vec<_>> = workers.into_iter().map(|worker| spawn(scope, || work(worker))).collect();
        // It runs even if a thread could not start, because it is what tells the others to stop.
        meanwhile();
        for thread in threads? {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(())
    })
}
