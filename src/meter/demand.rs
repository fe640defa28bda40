//! Gathers a watch's readings in memory that does not grow with their number.

use crate::limits;
use crate::record::{Activity, Episode, Levels, PackedHistogram, Period, Quantity, State, Watch, new_histogram};
use hdrhistogram::Histogram;

/// Trouble that lets up for no more than this many readings is one episode.
const LULL: f64 = 2.5;

pub struct DemandMeter {
    /// It has everything but its `figures`.
    watch: Watch,
    /// One for each of `Quantity::ALL`, with the highest value.
    levels: Vec<(Histogram<u64>, f64)>,
    /// The readings that fall in one slot of this length share a period.
    slot_seconds: f64,
}

fn joined(first: Period, next: Period) -> Period {
    Period {
        start: first.start,
        end: next.end,
        activity: first.activity.then(next.activity),
        peak_iops: first.peak_iops.max(next.peak_iops),
        peak_mb_per_s: first.peak_mb_per_s.max(next.peak_mb_per_s),
    }
}

impl DemandMeter {
    /// `watch` has its devices and its interval, and no readings.
    pub fn new(mut watch: Watch) -> Self {
        watch.periods.reserve_exact(limits::PERIODS + 1);
        watch.episodes.reserve_exact(limits::EPISODES + 1);
        let levels = Quantity::ALL.iter().map(|_| (new_histogram(), 0.0)).collect();
        Self { slot_seconds: watch.interval_seconds, watch, levels }
    }

    /// Takes what each device did from `start` on, and gives what they did together.
    pub fn add(&mut self, start: f64, devices: &[(Activity, State)]) -> Activity {
        let all = devices.iter().map(|&(activity, _)| activity).reduce(Activity::beside).unwrap_or_default();
        let end = start + all.seconds;
        for (device, &(activity, state)) in devices.iter().enumerate() {
            let states = &mut self.watch.devices[device].states;
            states.entry(state).and_modify(|sum| *sum = sum.then(activity)).or_insert(activity);
            if State::TROUBLES.contains(&state) {
                self.add_trouble(Episode { device, state, start, end });
            }
        }
        let milliseconds = (all.seconds * 1e3).ceil() as u64;
        for (quantity, (histogram, max)) in Quantity::ALL.iter().zip(&mut self.levels) {
            if let Some(value) = quantity.of(&all) {
                histogram.saturating_record_n((value * Levels::STEPS_PER_UNIT).round() as u64, milliseconds);
                *max = max.max(value);
            }
        }
        self.add_period(Period { start, end, activity: all, peak_iops: all.iops(), peak_mb_per_s: all.mb_per_s() });
        all
    }

    fn add_period(&mut self, period: Period) {
        let periods = &mut self.watch.periods;
        let origin = periods.first().unwrap_or(&period).start;
        // A reading begins near the edge of its slot, on either side.
        let margin = self.watch.interval_seconds / 2.0;
        let slot = |period: &Period, length: f64| ((period.start - origin + margin) / length) as u64;
        match periods.last_mut() {
            Some(last) if slot(last, self.slot_seconds) == slot(&period, self.slot_seconds) => {
                *last = joined(*last, period);
            }
            _ => periods.push(period),
        }
        while periods.len() > limits::PERIODS {
            self.slot_seconds *= 2.0;
            periods.dedup_by(|next, first| {
                let share_a_slot = slot(first, self.slot_seconds) == slot(next, self.slot_seconds);
                if share_a_slot {
                    *first = joined(*first, *next);
                }
                share_a_slot
            });
        }
    }

    fn add_trouble(&mut self, new: Episode) {
        let episodes = &mut self.watch.episodes;
        // A stall is over as soon as anything finishes.
        let lull = new.seconds() * if new.state == State::Stalled { 0.5 } else { LULL };
        let goes_on = |old: &Episode| new.start - old.end <= lull;
        match episodes.iter_mut().rev().find(|old| (old.device, old.state) == (new.device, new.state)) {
            Some(old) if goes_on(old) => old.end = new.end,
            _ => episodes.push(new),
        }
        if episodes.len() > limits::EPISODES {
            // Stalls are short beside other trouble, but graver, so the longest of each state is never dropped.
            let longest_of =
                |state| episodes.iter().filter(|old| old.state == state).map(Episode::seconds).fold(0.0, f64::max);
            let longest = State::TROUBLES.map(|state| (state, longest_of(state)));
            let worth = |old: &Episode| {
                (goes_on(old), longest.contains(&(old.state, old.seconds())), (old.seconds() * 1e3) as u64)
            };
            if let Some(least) = (0..episodes.len()).min_by_key(|&index| worth(&episodes[index])) {
                episodes.remove(least);
            }
        }
    }

    pub fn watch(&self) -> Watch {
        let mut watch = self.watch.clone();
        for (&quantity, (histogram, max)) in Quantity::ALL.iter().zip(&self.levels) {
            if !histogram.is_empty() {
                watch.figures.insert(quantity, Levels { histogram: PackedHistogram::pack(histogram), max: *max });
            }
        }
        watch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Kind, Record, WatchedDevice};

    impl DemandMeter {
        fn heap_bytes(&self) -> usize {
            let counts: usize = self.levels.iter().map(|(histogram, _)| histogram.distinct_values()).sum();
            8 * counts
                + size_of::<Period>() * self.watch.periods.capacity()
                + size_of::<Episode>() * self.watch.episodes.capacity()
        }
    }

    /// A wild load that is often at its cap, and stalls once for 3 s.
    fn watched_for(seconds: u32) -> (DemandMeter, f64) {
        let watch = Watch { interval_seconds: 1.0, devices: vec![WatchedDevice::default()], ..Watch::default() };
        let mut meter = DemandMeter::new(watch);
        let mut random = fastrand::Rng::with_seed(7);
        let mut all_requests = 0.0;
        for second in 0..seconds {
            let requests = (12.0 * random.f64()).exp().ceil();
            let activity = Activity {
                seconds: 1.0,
                requests,
                read_bytes: requests * 8192.0 * random.f64(),
                written_bytes: requests * 8192.0 * random.f64(),
                wait_seconds: requests * random.f64(),
                busy_seconds: random.f64(),
                reads: Some(requests / 3.0),
                read_wait_seconds: Some(0.1),
                flushes: Some(requests * random.f64()),
            };
            let state = match second {
                100..103 => State::Stalled,
                _ if second % 600 < 20 => State::IopsCap,
                _ => State::Usual,
            };
            meter.add(1.8e9 + f64::from(second) + random.f64() / 100.0, &[(activity, state)]);
            all_requests += requests;
        }
        (meter, all_requests)
    }

    #[test]
    fn thirty_days_take_the_memory_of_an_hour_and_lose_no_request() {
        let (month, requests) = watched_for(30 * 86_400);
        assert_eq!(month.heap_bytes(), watched_for(3600).0.heap_bytes());
        let watch = month.watch();
        assert_eq!((watch.total().requests, watch.total().seconds), (requests, 30.0 * 86_400.0));
        assert!(watch.periods.len() > limits::PERIODS / 2);
        assert!(watch.episodes.iter().any(|episode| episode.state == State::Stalled && episode.seconds() > 2.9));
        let record = Record { watch: Some(watch), ..Record::of(Kind::Watch) };
        let bytes = serde_json::to_string_pretty(&record).unwrap().len();
        assert!(bytes < 1_000_000, "{bytes}");
    }
}
