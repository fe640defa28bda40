//! One trial of each kind of case.

pub mod commit;
pub mod foreground;
pub mod place;
pub mod query;
pub mod range;
pub mod read;
pub mod updates;
pub mod write;

use std::io;

/// Gives each of `workers` a thread, and waits for them all once `meanwhile` has returned.
fn on_threads<W: Send>(
    workers: Vec<W>,
    work: impl Fn(W) -> io::Result<()> + Sync,
    meanwhile: impl FnOnce(),
) -> io::Result<()> {
    std::thread::scope(|scope| {
        let spawn = |worker| std::thread::Builder::new().spawn_scoped(scope, || work(worker));
        let threads: io::Result<Vec<_>> = workers.into_iter().map(spawn).collect();
        meanwhile();
        threads?
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
