//! How a rate went over a long time: what it was at first, when it fell, and what lasted.

use super::levels::{self, is_lower_beyond_moods, mean, stand_apart};
use super::stretch::FALL;
use crate::stats::{self, Estimate};
use std::ops::Range;

/// A long trial shows a smaller fall than a stretch does: one to below this share of the first rate.
const SLOWER: f64 = 0.9;
/// A fall has to pass the wandering of the rate by this share.
const CLEAR_MARGIN: f64 = 0.05;
/// A slow start may take one part in this many of the time. A last level that is shorter does not stand for the whole.
const NOTABLE_PART: usize = 4;
/// Next to a burst that is this many times as long, a first level is only what a limiter lets through at once.
const MOMENT_PART: usize = 20;
/// The first rate is taken from this many intervals or more, since requests that finish late make the next one high.
const LEAST_OPENING: usize = 8;
/// The lasting level is cut into this many slices, whose scatter gives its interval.
const SLICES: usize = 10;
/// The levels place a fall to within this many intervals.
const NEAR: usize = 3;
/// A fall may be a dip until it has lasted for this share of the time, within these bounds in seconds.
const DIP_SHARE: f64 = 0.1;
const DIP_SECONDS: (f64, f64) = (5.0, 300.0);

/// A span of time, with its mean rate.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub at_seconds: f64,
    pub seconds: f64,
    pub rate: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Fall {
    pub at_seconds: f64,
    /// What was done beyond the lasting rate before that set in, as a rate times seconds. That is the credit.
    pub surplus: f64,
}

/// Rates are in the unit of the series that it was made from.
#[derive(Clone, Debug)]
pub struct Course {
    pub first: f64,
    /// With no fall, the rate that held.
    pub lasting: Estimate,
    /// When the lasting rate set in, and when the series ended.
    pub lasting_from: f64,
    pub seconds: f64,
    pub fall: Option<Fall>,
    /// The rates leave these out.
    pub dips: Vec<Span>,
    /// The parts of the lasting level. It has none if the series was too short for an interval.
    pub slices: Vec<Span>,
}

/// The intervals that count, each with the time at which it began.
struct Kept {
    interval: f64,
    starts: Vec<f64>,
    rates: Vec<f64>,
}

impl Kept {
    fn mean(&self, part: &Range<usize>) -> f64 {
        mean(&self.rates[part.clone()])
    }

    /// The levels, less a slow start, and less a moment's speed before a long burst. A volume that has only got a little faster in the end is not given credit for it.
    fn levels(&self) -> Vec<Range<usize>> {
        let mut levels = levels::levels(&self.rates);
        while let [first, second, ..] = &levels[..]
            && first.end <= self.rates.len() / NOTABLE_PART
            && self.mean(first) < SLOWER * self.mean(second)
        {
            levels.remove(0);
        }
        while let [first, _, .., last] = &levels[..]
            && MOMENT_PART * first.end < last.start
            && self.mean(&(first.end..last.start)) > self.mean(last) / FALL
        {
            levels.remove(0);
        }
        while let [.., before, last] = &levels[..]
            && self.mean(last) > self.mean(before)
            && (2 * last.len() < before.len() || FALL * self.mean(last) < self.mean(before))
        {
            let joined = before.start..last.end;
            levels.truncate(levels.len() - 2);
            levels.push(joined);
        }
        levels
    }

    /// The time of a fall from `first` that lies near an index. The interval that it came in has a share of each rate.
    fn time_of_fall(&self, index: usize, first: f64, lasting: f64) -> f64 {
        let near = index.saturating_sub(NEAR)..self.rates.len().min(index + NEAR);
        let after = near.end..self.rates.len().min(near.end + 2 * NEAR);
        let lower = if after.is_empty() { lasting } else { self.mean(&after) };
        if lower > SLOWER * first {
            return self.starts[index];
        }
        let mut seconds = self.starts[index] - (index - near.start) as f64 * self.interval;
        for rate in &self.rates[near] {
            seconds += self.interval * ((rate - lower) / (first - lower)).clamp(0.0, 1.0);
        }
        seconds
    }

    /// The levels up to the last one that is still near the first rate.
    fn burst(&self, levels: &[Range<usize>], lasting: f64) -> Range<usize> {
        let first = self.mean(&levels[0]);
        let still_fast = (FALL * first).max(first.midpoint(lasting));
        let last = levels.iter().rev().find(|level| self.mean(level) >= still_fast);
        levels[0].start..last.unwrap_or(&levels[0]).end
    }

    /// `None` unless the rate ended clearly below that of the burst.
    fn fall(&self, burst: Range<usize>, first: f64, lasting: &Range<usize>) -> Option<Fall> {
        let lasting_rate = self.mean(lasting);
        let before = &self.rates[burst.clone()];
        let is_clear = stand_apart(before, &self.rates[burst.end..], CLEAR_MARGIN)
            && is_lower_beyond_moods(before, &self.rates[lasting.clone()]);
        if lasting_rate >= SLOWER * first.min(self.mean(&burst)) || !is_clear {
            return None;
        }
        let above: f64 = self.rates[burst.start..lasting.start].iter().map(|rate| rate - lasting_rate).sum();
        let surplus = above * self.interval + (first - lasting_rate) * self.starts[0];
        Some(Fall { at_seconds: self.time_of_fall(burst.end, first, lasting_rate), surplus })
    }

    fn slices(&self, level: &Range<usize>) -> Vec<Span> {
        let count = SLICES.min(level.len());
        let mut slices = Vec::new();
        for slice in 0..count {
            let [start, end] = [slice, slice + 1].map(|edge| level.start + edge * level.len() / count);
            let seconds = (end - start) as f64 * self.interval;
            slices.push(Span { at_seconds: self.starts[start], seconds, rate: self.mean(&(start..end)) });
        }
        slices
    }
}

/// A level less the interval at either end of it, in which a step may have come.
fn inner(level: &Range<usize>, all: usize) -> Range<usize> {
    let start = level.start + usize::from(level.start > 0);
    let end = level.end - usize::from(level.end < all);
    if start < end { start..end } else { level.clone() }
}

impl Course {
    /// That of a trial which was too short for a series.
    pub fn brief(rate: f64, seconds: f64) -> Self {
        let lasting = Estimate::exact(rate);
        Self { first: rate, lasting, lasting_from: 0.0, seconds, fall: None, dips: Vec::new(), slices: Vec::new() }
    }

    /// `rates` are those of intervals of so many seconds each. `None` if they are too few.
    pub fn of(rates: &[f64], interval: f64) -> Option<Self> {
        let dips = levels::dips(rates);
        let mut kept = Kept { interval, starts: Vec::new(), rates: Vec::new() };
        // The first interval has the filling of the queue, and what a limiter lets through at once.
        for (index, &rate) in rates.iter().enumerate().skip(1) {
            if !dips.iter().any(|dip| dip.start <= index + 1 && index <= dip.end) {
                kept.starts.push(index as f64 * interval);
                kept.rates.push(rate);
            }
        }
        let all = kept.rates.len();
        if all < 2 {
            return None;
        }
        let levels = kept.levels();
        let mut level = inner(levels.last()?, all);
        let burst = kept.burst(&levels, kept.mean(&level));
        // A first level that is only a small part of the burst may be a mood.
        let least = (burst.len() / NOTABLE_PART).max(LEAST_OPENING).min(burst.len());
        let opening = burst.start..levels[0].end.max(burst.start + least);
        let first = kept.mean(&inner(&opening, all));
        let fall = kept.fall(burst, first, &level);
        let mut lasting_from = kept.starts[levels.last()?.start];
        if fall.is_none() {
            let whole = levels[0].start..all;
            if level.len() < all / NOTABLE_PART || kept.mean(&level) > kept.mean(&whole) {
                level = whole.clone();
            }
            lasting_from = if whole.start == 0 { 0.0 } else { kept.starts[whole.start] };
        }
        let slices = kept.slices(&level);
        let slice_rates: Vec<f64> = slices.iter().map(|slice| slice.rate).collect();
        let span = |dip: Range<usize>| Span {
            at_seconds: dip.start as f64 * interval,
            seconds: dip.len() as f64 * interval,
            rate: mean(&rates[dip]),
        };
        Some(Self {
            first,
            lasting: stats::estimate(&slice_rates)?.moved_to(kept.mean(&level)),
            lasting_from: lasting_from.max(fall.map_or(0.0, |fall| fall.at_seconds)),
            seconds: rates.len() as f64 * interval,
            fall,
            dips: dips.into_iter().map(span).collect(),
            slices,
        })
    }

    pub fn lasting_seconds(&self) -> f64 {
        self.seconds - self.lasting_from
    }

    /// The time from the start of the fall to its end. It is next to none for one step.
    pub fn falling_seconds(&self) -> f64 {
        self.fall.map_or(0.0, |fall| self.lasting_from - fall.at_seconds)
    }

    fn longest_dip(&self) -> f64 {
        (DIP_SHARE * self.seconds).clamp(DIP_SECONDS.0, DIP_SECONDS.1)
    }

    /// Whether it fell so near the end that it may have been about to come back.
    pub fn may_be_a_dip(&self) -> bool {
        self.fall.is_some_and(|fall| self.seconds - fall.at_seconds < self.longest_dip())
    }

    /// Whether the last level is too young to be sure that the rate has stopped falling.
    pub fn may_fall_further(&self) -> bool {
        self.fall.is_some() && self.lasting_seconds() < self.longest_dip().max(self.falling_seconds() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn course(parts: &[(usize, f64)]) -> Course {
        let rates: Vec<f64> = parts.iter().flat_map(|&(count, rate)| vec![rate; count]).collect();
        Course::of(&rates, 1.0).unwrap()
    }

    #[test]
    fn a_fall_is_timed_within_its_interval() {
        let course = course(&[(10, 3000.0), (1, 975.0), (30, 300.0)]);
        let fall = course.fall.unwrap();
        assert_eq!([course.first, course.lasting.mean, fall.at_seconds], [3000.0, 300.0, 10.25]);
        assert_eq!(fall.surplus, 10.25 * 2700.0);
    }

    #[test]
    fn a_slow_start_is_not_the_first_rate() {
        let course = course(&[(10, 50.0), (40, 200.0), (40, 30.0)]);
        assert_eq!([course.first, course.lasting.mean, course.fall.unwrap().at_seconds], [200.0, 30.0, 50.0]);
    }

    #[test]
    fn a_moment_of_speed_does_not_hide_the_burst_after_it() {
        let course = course(&[(4, 600.0), (200, 200.0), (40, 30.0)]);
        assert_eq!([course.first, course.lasting.mean, course.fall.unwrap().at_seconds], [200.0, 30.0, 204.0]);
    }

    #[test]
    fn a_volume_that_was_slow_for_most_of_the_time_is_not_given_its_last_rate() {
        let course = course(&[(61, 50.0), (40, 200.0)]);
        assert!(course.fall.is_none() && course.lasting.mean == 110.0, "{course:?}");
    }

    #[test]
    fn a_fall_at_the_very_end_may_be_a_dip() {
        assert!(course(&[(100, 200.0), (6, 30.0)]).may_be_a_dip());
        assert!(!course(&[(100, 200.0), (20, 30.0)]).may_be_a_dip());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_series_gives_rates_and_times_that_lie_within_it(
            parts in prop::collection::vec((1usize..30, prop_oneof![Just(0.0), 1.0..1e4]), 1..8)
        ) {
            let rates: Vec<f64> = parts.iter().flat_map(|&(count, rate)| vec![rate; count]).collect();
            if let Some(course) = Course::of(&rates, 2.0) {
                let highest = 1.000_001 * rates.iter().copied().fold(0.0, f64::max);
                prop_assert!([course.first, course.lasting.mean].iter().all(|rate| (0.0..=highest).contains(rate)));
                prop_assert!(course.lasting_seconds() >= 0.0 && course.falling_seconds() >= 0.0);
            }
        }
    }
}
