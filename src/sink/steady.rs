//! Finds the steady part of a short trial: about its last two thirds.
//!
//! A throttle, like readahead, delivers in bursts. Each end of the part is therefore put just after
//! the longest wait near it, so that the part holds a whole number of bursts.

use super::Meter;
use crate::record::Steady;
use std::time::Duration;

/// An end may come early by one part in this many of the trial.
const LEEWAY: u64 = 8;

#[derive(Clone, Copy)]
struct Mark {
    bytes: u64,
    at: u64,
    waited: u64,
}

/// Times are nanoseconds since the trial began.
pub struct SteadyPart {
    /// For each end: the earliest that it may be, and when it is due.
    windows: [(u64, u64); 2],
    ends: [Option<Mark>; 2],
    previous_read: u64,
}

impl SteadyPart {
    pub fn new(length: Option<Duration>) -> Self {
        let windows = |length: u64| [length / 3, length].map(|due| (due - length / LEEWAY, due));
        let windows = length.map_or([(u64::MAX, u64::MAX); 2], |length| windows(length.as_nanos() as u64));
        Self { windows, ends: [None; 2], previous_read: 0 }
    }

    #[inline]
    pub fn observe(&mut self, meter: &Meter, now: u64) {
        let previous = std::mem::replace(&mut self.previous_read, now);
        for (&(earliest, due), end) in self.windows.iter().zip(&mut self.ends) {
            if now >= earliest && previous < due && end.is_none_or(|mark| now - previous > mark.waited) {
                *end = Some(Mark { bytes: meter.bytes(), at: now, waited: now - previous });
            }
        }
    }

    /// `None` if the trial ended early, or its reads were too few to mark out a quarter of it.
    pub fn finish(&self) -> Option<Steady> {
        let ((from, to), [_, (_, length)]) = (self.ends[0].zip(self.ends[1])?, self.windows);
        (self.previous_read >= length && to.at - from.at > length / 4)
            .then(|| Steady { bytes: to.bytes - from.bytes, seconds: (to.at - from.at) as f64 / 1e9 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sees_through_a_throttles_bursts_wherever_they_fall() {
        const MS: u64 = 1_000_000;
        for (length, phase) in [300, 400].into_iter().flat_map(|length| (10..110).map(move |phase| (length, phase))) {
            let (mut meter, mut part) = (Meter::default(), SteadyPart::new(Some(Duration::from_millis(length))));
            // Forty reads within 10 ms, at the start and then every 100 ms.
            let bursts = [0].into_iter().chain((phase..600).step_by(100));
            for now in bursts.flat_map(|burst| (0..40).map(move |read| burst * MS + read * MS / 4)) {
                meter.record(1, 0, now);
                part.observe(&meter, now);
            }
            let steady = part.finish().unwrap();
            assert_eq!((steady.bytes as f64 / steady.seconds).round(), 400.0, "{length} {phase}");
        }
    }
}
