//! Finds the steady part of a trial: what is left without its lead-in and its tail.
//!
//! A throttle, like readahead, delivers in bursts, and lets one through for free at the start. Each end
//! of the part is therefore put just after a long wait, so that it holds a whole number of bursts.

use super::Meter;
use crate::record::Steady;
use std::time::Duration;

const MS: u64 = 1_000_000;
/// The lead-in is a third of a timed trial, but no longer than this.
const LONGEST_LEAD_IN: u64 = 2000 * MS;
/// An end may come early by an eighth of a timed trial, but by no more than this.
const MOST_LEEWAY: u64 = 250 * MS;
/// A throttle waits longer than this between two bursts.
const PAUSE: u64 = 10 * MS;
/// Fewer pauses than this are hiccups, not the rhythm of a throttle.
const FEWEST_PAUSES: u64 = 3;

/// The moment at which a read finished.
#[derive(Clone, Copy)]
struct Mark {
    /// The bytes of the trial so far.
    bytes: u64,
    at: u64,
    /// The time since the read before it.
    waited: u64,
}

/// One end of a timed trial's steady part. It is put at the read that ended the longest wait between `earliest` and
/// `due`.
struct End {
    earliest: u64,
    due: u64,
    mark: Option<Mark>,
}

impl End {
    const NEVER: Self = Self { earliest: u64::MAX, due: u64::MAX, mark: None };
}

/// The long waits of a trial. They mark out the steady part if the data runs out before the time does.
#[derive(Clone, Copy)]
struct Pauses {
    first: Mark,
    last: Mark,
    count: u64,
    total: u64,
}

/// Times are nanoseconds since the trial began.
pub struct SteadyPart {
    from: End,
    to: End,
    pauses: Option<Pauses>,
    previous_read: u64,
}

impl SteadyPart {
    pub fn new(length: Option<Duration>) -> Self {
        let mut part = Self { from: End::NEVER, to: End::NEVER, pauses: None, previous_read: 0 };
        if let Some(length) = length {
            let length = length.as_nanos() as u64;
            let lead_in = LONGEST_LEAD_IN.min(length / 3);
            let leeway = MOST_LEEWAY.min(length / 8);
            part.from = End { earliest: lead_in - leeway, due: lead_in, mark: None };
            part.to = End { earliest: length - leeway, due: length, mark: None };
        }
        part
    }

    /// Called as each read finishes, after `meter` has counted it.
    #[inline]
    pub fn observe(&mut self, meter: &Meter, now: u64) {
        let previous = std::mem::replace(&mut self.previous_read, now);
        let waited = now - previous;
        // Adding up the bytes takes time, so a mark is made only when it is kept.
        let mark = || Mark { bytes: meter.bytes(), at: now, waited };
        for end in [&mut self.from, &mut self.to] {
            if now >= end.earliest && previous < end.due && end.mark.is_none_or(|best| waited > best.waited) {
                end.mark = Some(mark());
            }
        }
        if waited >= PAUSE {
            let mark = mark();
            let pauses = self.pauses.get_or_insert(Pauses { first: mark, last: mark, count: 0, total: 0 });
            pauses.last = mark;
            pauses.count += 1;
            pauses.total += waited;
        }
    }

    /// Whether the trial lasted until its deadline.
    pub fn ran_out_of_time(&self) -> bool {
        self.previous_read >= self.to.due
    }

    /// `None` if the whole trial is the best measure, or its reads were too few to mark out a quarter of it.
    pub fn finish(&self) -> Option<Steady> {
        if self.ran_out_of_time() {
            return between(self.from.mark?, self.to.mark?, self.to.due / 4);
        }
        // The trial was throttled only if it paused for a fifth of its time, and the pauses span over half of it.
        let pauses = self.pauses?;
        let length = self.previous_read;
        if pauses.count < FEWEST_PAUSES || pauses.total < length / 5 {
            return None;
        }
        between(pauses.first, pauses.last, length / 2)
    }
}

/// What was read between two marks, if they are more than `least` apart.
fn between(from: Mark, to: Mark, least: u64) -> Option<Steady> {
    let length = to.at - from.at;
    if length <= least {
        return None;
    }
    Some(Steady { bytes: to.bytes - from.bytes, seconds: length as f64 / 1e9 })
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
