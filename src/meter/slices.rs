//! Cuts a long trial into slices of about a second, each of which holds a whole number of a limiter's bursts.
//!
//! A limiter may grant a second's requests at once and then wait the second out. A slice that began or ended inside
//! such a burst would show any rate. So in each second the cut is made just after the longest wait, which is where a
//! burst begins. The first second is left out, since a limiter lets an idle volume start with a free burst.

use crate::limits;
use crate::record::Steady;
use std::collections::VecDeque;

const SECOND: u64 = 1_000_000_000;
/// Shorter waits between bursts are too small a part of a slice to matter, and any disk has some.
const PAUSE: u64 = 30_000_000;
const LONG_PAUSE: u64 = 1_100_000_000;
/// Two cuts that are closer than this would make a slice too short to mean anything.
const SHORTEST_SLICE: u64 = SECOND / 2;

#[derive(Clone, Copy)]
struct Cut {
    at: u64,
    /// The bytes that had finished by then.
    bytes: u64,
    /// How long nothing had finished before it.
    waited: u64,
}

/// The two places at which one second can be cut.
#[derive(Clone, Copy)]
struct Second {
    at_its_start: Cut,
    after_longest_wait: Cut,
}

/// Times are nanoseconds since the trial began.
#[derive(Default)]
pub struct Slicer {
    /// A very long trial keeps only its latest seconds.
    seconds: VecDeque<Second>,
    bytes: u64,
    /// When the last request finished, and when the second in which it did began.
    previous: u64,
    second_began: u64,
}

impl Slicer {
    /// Called as each request finishes.
    #[inline]
    pub fn observe(&mut self, bytes: u64, now: u64) {
        let waited = now.saturating_sub(self.previous);
        let starts_a_second = now >= self.second_began + SECOND;
        self.previous = now;
        self.bytes += bytes;
        if starts_a_second || waited >= PAUSE {
            self.consider(Cut { at: now, bytes: self.bytes, waited }, starts_a_second);
        }
    }

    #[cold]
    fn consider(&mut self, cut: Cut, starts_a_second: bool) {
        if starts_a_second {
            self.second_began = cut.at - cut.at % SECOND;
            if self.seconds.len() == limits::SLICES {
                self.seconds.pop_front();
            }
            self.seconds.push_back(Second { at_its_start: cut, after_longest_wait: cut });
        } else if let Some(second) = self.seconds.back_mut()
            && cut.waited > 2 * second.after_longest_wait.waited
        {
            // Only a much longer wait moves the cut, so that waits of one length give slices of one length.
            second.after_longest_wait = cut;
        }
    }

    /// Cuts after the waits if they come regularly, as a limiter's do. Otherwise it cuts at each whole second.
    fn cuts(&self) -> Vec<Cut> {
        let after_waits = self.seconds.iter().map(|second| second.after_longest_wait);
        let mut waits: Vec<u64> = after_waits.clone().map(|cut| cut.waited).collect();
        waits.sort_unstable();
        let median = waits.get(waits.len() / 2).copied().unwrap_or(0);
        // A window of two seconds pauses in only every other one, but for far longer than a hiccup lasts.
        let upper_third = waits.get(waits.len() * 2 / 3).copied().unwrap_or(0);
        let usual_wait = if upper_third >= LONG_PAUSE { upper_third } else { median };
        if usual_wait < PAUSE {
            return self.seconds.iter().map(|second| second.at_its_start).collect();
        }
        // A second without such a wait lies inside a burst, as at the end of the trial.
        after_waits.filter(|cut| cut.waited >= usual_wait / 2).collect()
    }

    pub fn slices(&self) -> Vec<Steady> {
        let mut slices = Vec::new();
        let mut from: Option<Cut> = None;
        for cut in self.cuts() {
            if let Some(from) = from {
                if cut.at - from.at < SHORTEST_SLICE {
                    continue;
                }
                slices.push(Steady { bytes: cut.bytes - from.bytes, seconds: (cut.at - from.at) as f64 / 1e9 });
            }
            from = Some(cut);
        }
        slices
    }
}

/// Adds up the slices of readers that ran side by side. Each reader counts at its own rate during the slice.
pub fn add_slices(readers: &[Vec<Steady>]) -> Vec<Steady> {
    let count = readers.iter().map(Vec::len).min().unwrap_or(0);
    let mut sums = Vec::new();
    for index in 0..count {
        let seconds = readers[0][index].seconds;
        let bytes_per_s: f64 = readers.iter().map(|slices| slices[index].bytes as f64 / slices[index].seconds).sum();
        sums.push(Steady { bytes: (bytes_per_s * seconds).round() as u64, seconds });
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = SECOND / 1000;

    #[test]
    fn every_slice_has_the_true_rate_however_the_bursts_fall() {
        // Each limiter grants 1,000 requests a second, a window's worth at once.
        for (window_ms, busy_ms) in [(1000, 100), (1000, 700), (2000, 200), (100, 20), (1000, 1000)] {
            for phase_ms in (0..window_ms).step_by(37) {
                let mut slicer = Slicer::default();
                for request in 0..20_000u64 {
                    let at = request / window_ms * window_ms * MS + request % window_ms * busy_ms * MS / window_ms;
                    let Some(now) = at.checked_sub(phase_ms * MS) else { continue };
                    slicer.observe(1, now);
                    if now >= 7 * SECOND {
                        break;
                    }
                }
                let rates: Vec<f64> = slicer.slices().iter().map(|slice| slice.bytes as f64 / slice.seconds).collect();
                let all_true = rates.iter().all(|rate| (rate - 1000.0).abs() < 2.0);
                assert!(rates.len() >= 2 && all_true, "{window_ms} {busy_ms} {phase_ms}: {rates:?}");
            }
        }
    }
}
