//! Keeps the trials within the deadline. A read cannot be called back, so a trial goes on after its time is up, until
//! all that it has in flight has drained.

use crate::exit::refuse;
use crate::interrupt::OutOfTime;
use crate::record::{Case, Trial};
use crate::schedule::Turn;
use crate::settings::{Bounds, ReadSettings, Settings};
use crate::units::{KIB, seconds_text, size_text};
use anyhow::Result;
use std::time::Duration;

/// The size of the reads that give the first estimate of the disk's rate. Most disks take it as one request.
pub const GAUGE_BLOCK: u64 = 256 * KIB;
/// A queue that seqscan chooses has to drain in this share of the time, since a run has dozens of trials.
const QUEUE_SHARE: f64 = 0.03;
/// Even the shortest run can afford this, and a throttled volume may need it to be filled.
const AFFORDABLE_QUEUE: Duration = Duration::from_millis(300);
/// A shorter trial would be over before the foreground had begun.
const SHORTEST_TRIAL: Duration = Duration::from_millis(60);

/// How long a queue that seqscan chooses may take to drain, in a run that has this much time left.
pub fn longest_queue(left: Duration) -> Duration {
    left.mul_f64(QUEUE_SHARE).max(AFFORDABLE_QUEUE)
}

pub fn bytes_in_flight(read: &ReadSettings) -> u64 {
    read.block_size * u64::from(read.depth) * u64::from(read.threads)
}

/// What is known so far of how long trials take to end.
pub struct Drain {
    /// The most that the disk has been seen to give.
    bytes_per_s: f64,
    longest_queue: Duration,
    /// The longest that any trial has gone on after its time.
    longest_overrun: Duration,
}

impl Drain {
    pub fn new(bytes_per_s: f64, longest_queue: Duration) -> Self {
        Self { bytes_per_s, longest_queue, longest_overrun: Duration::ZERO }
    }

    fn time_for(&self, settings: &Settings) -> Duration {
        let bytes = settings.read().map_or(0, bytes_in_flight);
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_s)
    }

    /// Lowers a first depth that seqscan chose, and refuses a queue that would take up much of the time that is `left`.
    pub fn admit(&self, case: &mut Case, left: Duration) -> Result<()> {
        let Settings::Read(read) = &mut case.settings else { return Ok(()) };
        if read.auto.depth {
            let bytes = self.bytes_per_s * self.longest_queue.as_secs_f64();
            let depth = bytes / (read.block_size * u64::from(read.threads)) as f64;
            read.depth = read.depth.min(depth as u32).max(1);
        }
        let bytes = bytes_in_flight(read);
        let time = self.time_for(&case.settings);
        if time > left / 2 {
            refuse!(
                "this disk needs about {} for the {} that a scan has in flight, which is too long for the budget; raise --budget",
                seconds_text(time.as_secs_f64()),
                size_text(bytes)
            );
        }
        Ok(())
    }

    /// Rules out a probe of the depth search whose queue would be too long.
    pub fn admit_probe(&self, settings: &Settings) -> Result<()> {
        if self.time_for(settings) > self.longest_queue {
            refuse!("so much in flight would take too long to drain");
        }
        Ok(())
    }

    /// Shortens a turn so that the trial has drained by the deadline.
    pub fn fit(&self, case: &Case, bounds: Bounds, turn: Turn) -> Result<Turn> {
        let Some(left) = turn.left else { return Ok(turn) };
        let left = left.saturating_sub(self.time_for(&case.settings).max(self.longest_overrun));
        let wanted = turn.within(bounds).time.unwrap_or_default();
        let needed = if turn.probes.is_some() {
            // A probe that was cut short would mislead its search.
            wanted
        } else if case.trials.is_empty() {
            SHORTEST_TRIAL
        } else {
            // A much shorter trial would not be comparable with the case's others.
            wanted / 2
        };
        if left < needed {
            return Err(OutOfTime.into());
        }
        Ok(Turn { left: Some(left), ..turn })
    }

    pub fn learn(&mut self, trial: &Trial, overrun: Duration) {
        self.longest_overrun = self.longest_overrun.max(overrun);
        // The bytes that came from the page cache say nothing about the disk.
        let fetched = trial.bytes.min(trial.device_bytes.unwrap_or(trial.bytes));
        if trial.seconds > 0.0 {
            self.bytes_per_s = self.bytes_per_s.max(fetched as f64 / trial.seconds);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Tuned;

    const TUNED: Tuned = Tuned { block_size: 500_000, depth: 8 };

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn a_slow_disk_gets_a_shallow_first_depth_and_a_long_queue_is_refused() {
        let drain = Drain::new(1e6, seconds(1));
        let mut chosen = Case::labelled(None, ReadSettings::automatic(TUNED));
        drain.admit(&mut chosen, seconds(6)).unwrap();
        assert_eq!(chosen.settings.read().unwrap().depth, 2);
        let mut given = Case::labelled(None, ReadSettings::ring(TUNED));
        assert_eq!([6, 9].map(|left| drain.admit(&mut given, seconds(left)).is_ok()), [false, true]);
        assert!(drain.admit_probe(&chosen.settings).is_ok() && drain.admit_probe(&given.settings).is_err());
    }

    #[test]
    fn a_trial_ends_early_enough_to_drain() {
        let mut drain = Drain::new(1e6, seconds(1));
        let case = Case::labelled(None, ReadSettings::ring(TUNED));
        let bounds = Bounds { time: Some(seconds(3)), ..Bounds::default() };
        let time = |drain: &Drain, left| {
            let turn = drain.fit(&case, bounds, Turn { left: Some(seconds(left)), ..Turn::default() });
            turn.ok()?.within(bounds).time
        };
        assert_eq!([9, 6, 4].map(|left| time(&drain, left)), [Some(seconds(3)), Some(seconds(2)), None]);
        drain.learn(&Trial::default(), seconds(5));
        assert_eq!(time(&drain, 6), Some(seconds(1)));
    }
}
