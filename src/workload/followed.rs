//! Runs one long trial on another thread, and shows it to the caller each second without a pause in the load.

use crate::host::counters::Counters;
use crate::host::storage::Filesystem;
use crate::meter::Gauge;
use crate::record::{Counts, Trial};
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// It is given the trial so far, which has only its totals, and tells whether to go on.
pub type Follower<'a> = dyn FnMut(Trial) -> bool + 'a;

/// The longest that the end of the trial goes unnoticed.
const POLL: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);

/// `run` has to count its requests on the gauge. `counts` says what kind of trial it makes.
pub fn follow(
    filesystems: &[Filesystem],
    counts: Counts,
    follower: &mut Follower,
    run: impl FnOnce(Arc<Gauge>) -> Result<Trial> + Send,
) -> Result<Trial> {
    let gauge = Arc::new(Gauge::default());
    let counters = Counters::new(filesystems);
    let snapshot = counters.start();
    std::thread::scope(|scope| {
        let trial = crate::interrupt::spawn(scope, || run(Arc::clone(&gauge)))?;
        let mut due = SECOND;
        while !trial.is_finished() {
            let elapsed = gauge.elapsed().unwrap_or_default();
            if elapsed < due {
                std::thread::sleep(POLL.min(due - elapsed));
                continue;
            }
            due = Duration::from_secs(elapsed.as_secs()) + SECOND;
            let so_far = Trial {
                bytes: gauge.bytes(),
                requests: Some(gauge.requests()),
                seconds: elapsed.as_secs_f64(),
                counts: counts.clone(),
                ..counters.since(&snapshot)
            };
            if !follower(so_far) {
                gauge.stop();
            }
        }
        trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
