//! One trial of commits that arrive evenly, each timed from its arrival.
//!
//! A stall then counts against every commit that it held back, as it does for the clients of a real server.

use super::commit::Log;
use crate::engine::clock;
use crate::host::counters::Counters;
use crate::interrupt;
use crate::meter::Meter;
use crate::record::{CommitTrial, Counts, Trial};
use crate::settings::CommitSettings;
use anyhow::Result;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The writer that paced commits go to. Times are nanoseconds since the trial began.
pub trait PacedWriter {
    fn now(&self) -> u64;
    fn sleep(&mut self, nanoseconds: u64);
    fn commit(&mut self) -> Result<()>;
}

/// Gives `writer` a commit of `bytes` so many times a second, for `time`.
pub fn arrive(writer: &mut dyn PacedWriter, per_second: f64, bytes: usize, time: Duration) -> Result<Meter> {
    let gap = (1e9 / per_second) as u64;
    let end = time.as_nanos() as u64;
    let mut meter = Meter::default();
    let mut next_arrival = 0;
    while next_arrival < end {
        interrupt::check()?;
        let now = writer.now();
        if now < next_arrival {
            writer.sleep(next_arrival - now);
            // If the idle writer wakes late, that is the machine's doing. So the arrivals move, and not the blame.
            next_arrival = writer.now();
        }
        // One flush serves every commit that is waiting, as a flush of WAL does.
        let first = next_arrival;
        let waiting = (writer.now().min(end).saturating_sub(first)) / gap + 1;
        writer.commit()?;
        let done = writer.now();
        for number in 0..waiting {
            meter.record(bytes, first + number * gap, done);
        }
        next_arrival = first + waiting * gap;
    }
    Ok(meter)
}

struct RealWriter {
    committer: super::commit::Committer,
    start: Instant,
}

impl PacedWriter for RealWriter {
    fn now(&self) -> u64 {
        clock(self.start)
    }

    fn sleep(&mut self, nanoseconds: u64) {
        std::thread::sleep(Duration::from_nanos(nanoseconds));
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.committer.commit()?)
    }
}

pub fn measure(log: &Arc<Log>, settings: &CommitSettings, per_second: f64, time: Duration, seed: u64) -> Result<Trial> {
    let shared = Arc::clone(log);
    let settings = CommitSettings { threads: 1, ..settings.clone() };
    interrupt::abandonable(move || run(&shared, &settings, per_second, time, seed))
        .map_err(|error| log.place.explain(error))
}

fn run(log: &Log, settings: &CommitSettings, per_second: f64, time: Duration, seed: u64) -> Result<Trial> {
    let committer = log.committers(settings, seed)?.remove(0);
    let counters = Counters::new(std::slice::from_ref(&log.place.filesystem));
    let snapshot = counters.start();
    let mut writer = RealWriter { committer, start: Instant::now() };
    let meter = arrive(&mut writer, per_second, settings.block_size as usize, time)?;
    Ok(Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds: writer.start.elapsed().max(time).as_secs_f64(),
        latency: meter.latency.summary(),
        histogram: meter.latency.packed(),
        // The trials of one writer flat out hold the evidence on flushes.
        counts: Counts::Commit(CommitTrial { per_second: Some(per_second), ..CommitTrial::default() }),
        ..counters.since(&snapshot)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Each commit takes 2 ms, but the disk stands still from second 3 to 5.9. Each sleep is `late` by so much.
    struct Frozen {
        now: u64,
        late: u64,
    }

    impl PacedWriter for Frozen {
        fn now(&self) -> u64 {
            self.now
        }

        fn sleep(&mut self, nanoseconds: u64) {
            self.now += nanoseconds + self.late;
        }

        fn commit(&mut self) -> Result<()> {
            self.now = if (3000 * MS..5900 * MS).contains(&self.now) { 5900 * MS } else { self.now } + 2 * MS;
            Ok(())
        }
    }

    #[test]
    fn a_freeze_counts_against_every_commit_that_arrives_during_it() {
        let meter = arrive(&mut Frozen { now: 0, late: 0 }, 50.0, 1, Duration::from_secs(10)).unwrap();
        let histogram = meter.latency.packed().unwrap().unpack().unwrap();
        assert_eq!((histogram.len(), histogram.count_between(10 * MS, u64::MAX)), (500, 145));
    }

    #[test]
    fn a_writer_that_wakes_late_does_not_blame_the_disk() {
        let meter = arrive(&mut Frozen { now: 0, late: 15 * MS }, 50.0, 1, Duration::from_secs(2)).unwrap();
        assert_eq!(meter.latency.summary().unwrap().max_us, 2000.0);
    }
}
