//! Finds the steady part of a trial: what is left without its lead-in and its tail.
//!
//! A throttle, like readahead, delivers in bursts, and lets one through for free at the start. Each end
//! of the part is therefore put just after a long wait, so that it holds a whole number of bursts.

use super::Meter;
use crate::record::Steady;
use std::time::Duration;

const MS: u64 = 1_000_000;
/// The lead-in is a third of a timed trial, and an end may come early by an eighth, up to these.
const LONGEST_LEAD_IN: u64 = 2000 * MS;
const MOST_LEEWAY: u64 = 250 * MS;
/// A throttle waits longer than this between two bursts.
const PAUSE: u64 = 10 * MS;

#[derive(Clone, Copy)]
struct Mark {
    bytes: u64,
    at: u64,
    waited: u64,
}

/// Times are nanoseconds since the trial began.
pub struct SteadyPart {
    /// For each end of a timed trial: the earliest that it may be, and when it is due.
    windows: [(u64, u64); 2],
    ends: [Option<Mark>; 2],
    /// For a trial that runs out of data: the first pause and the last, and their number and total time.
    pauses: Option<(Mark, Mark, u64, u64)>,
    previous_read: u64,
}

impl SteadyPart {
    pub fn new(length: Option<Duration>) -> Self {
        let windows =
            |length: u64| [LONGEST_LEAD_IN.min(length / 3), length].map(|due| (due - MOST_LEEWAY.min(length / 8), due));
        let windows = length.map_or([(u64::MAX, u64::MAX); 2], |length| windows(length.as_nanos() as u64));
        Self { windows, ends: [None; 2], pauses: None, previous_read: 0 }
    }

    #[inline]
    pub fn observe(&mut self, meter: &Meter, now: u64) {
        let previous = std::mem::replace(&mut self.previous_read, now);
        let waited = now - previous;
        let mark = || Mark { bytes: meter.bytes(), at: now, waited };
        for (&(earliest, due), end) in self.windows.iter().zip(&mut self.ends) {
            if now >= earliest && previous < due && end.is_none_or(|mark| waited > mark.waited) {
                *end = Some(mark());
            }
        }
        if waited >= PAUSE {
            let (first, _, count, total) = self.pauses.unwrap_or_else(|| (mark(), mark(), 0, 0));
            self.pauses = Some((first, mark(), count + 1, total + waited));
        }
    }

    /// Whether the trial lasted until its deadline.
    pub fn ran_out_of_time(&self) -> bool {
        self.previous_read >= self.windows[1].1
    }

    /// `None` if the whole trial is the best measure, or its reads were too few to mark out a quarter of it.
    pub fn finish(&self) -> Option<Steady> {
        let (from, to, least) = if self.ran_out_of_time() {
            (self.ends[0]?, self.ends[1]?, self.windows[1].1 / 4)
        } else {
            // Only a trial that paused from its start to its end, for much of its time, was throttled.
            let (first, last, ..) =
                self.pauses.filter(|&(.., count, total)| count >= 3 && total >= self.previous_read / 5)?;
            (first, last, self.previous_read / 2)
        };
        (to.at - from.at > least)
            .then(|| Steady { bytes: to.bytes - from.bytes, seconds: (to.at - from.at) as f64 / 1e9 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(length: Option<u64>, reads: impl Iterator<Item = u64>) -> Option<f64> {
        let (mut meter, mut part) = (Meter::default(), SteadyPart::new(length.map(Duration::from_millis)));
        for now in reads {
            meter.record(1, 0, now);
            part.observe(&meter, now);
        }
        part.finish().map(|steady| (steady.bytes as f64 / steady.seconds).round())
    }

    #[test]
    fn it_sees_through_a_throttles_bursts_wherever_they_fall() {
        for (length, phase) in
            [Some(300), Some(400), None].into_iter().flat_map(|length| (10..110).map(move |phase| (length, phase)))
        {
            // Forty reads within 10 ms, at the start and then every 100 ms.
            let bursts = [0].into_iter().chain((phase..600).step_by(100));
            let reads = bursts.flat_map(|burst| (0..40).map(move |read| burst * MS + read * MS / 4));
            assert_eq!(rate(length, reads), Some(400.0), "{length:?} {phase}");
        }
    }

    #[test]
    fn a_whole_pass_with_a_few_hiccups_counts_whole() {
        assert_eq!(rate(None, (0..4000).map(|read| read * MS / 4 + read / 1000 * 20 * MS)), None);
    }
}
