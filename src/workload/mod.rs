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

use crate::exit;
use anyhow::Result;
use std::io;
use std::thread::{Builder, Scope, ScopedJoinHandle};

/// How much a running total has grown, if both readings were taken.
fn growth(now: Option<u64>, before: Option<u64>) -> Option<u64> {
    Some(now?.saturating_sub(before?))
}

/// Starts a thread. A limit on their number is an error that names it, and no panic.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().spawn_scoped(scope, work).map_err(exit::of_spawning)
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
