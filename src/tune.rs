//! Searches for good settings within a time budget.
//!
//! Each setting is a race. Screening rounds drop the clear losers. A few finalists are then
//! measured afresh, and only those trials count, so that a lucky screening cannot pick the winner.

use crate::analysis::recommendation::{self, GOOD_ENOUGH, names};
use crate::record::{Case, Trial};
use crate::settings::{Pattern, Settings, Tuned};
use crate::stats;
use crate::units::{KIB, MB, MIB};
use anyhow::Result;
use std::time::Duration;

const FINALISTS: usize = 3;
/// The share of a race's time that screening may take.
const SCREENING: f64 = 0.5;
/// The spread of log rates assumed before any case has two trials.
const ASSUMED_NOISE: f64 = 0.25;
/// The lead-in, a third of a trial, must be long enough for readahead to reach its full window.
const WINDOWS_PER_TRIAL: f64 = 12.0;

/// The measuring step and the clock, which tests replace.
pub trait Probe {
    fn measure(&mut self, settings: &Settings, time: Duration, seed: u64) -> Result<Trial>;
    fn elapsed(&self) -> Duration;
}

pub struct Search {
    pub budget: Duration,
    pub warmup: Duration,
    pub trial_time: Option<Duration>,
    /// The most trials that a case gets.
    pub repeat: usize,
    pub seed: u64,
    /// Buffered read(2) as the device is now.
    pub present: Settings,
    pub tunes_readahead: bool,
    pub tunes_ring: bool,
}

struct Tuner<'a, P> {
    search: &'a Search,
    probe: &'a mut P,
    cases: &'a mut Vec<Case>,
    random: fastrand::Rng,
    best_mb_per_s: f64,
    /// What the last trial took beyond its time limit.
    overhead: f64,
}

/// Adds the cases that it measures; `analysis` derives the recommendation from them.
pub fn run(search: &Search, probe: &mut impl Probe, cases: &mut Vec<Case>) -> Result<()> {
    let random = fastrand::Rng::with_seed(search.seed);
    let mut tuner = Tuner { search, probe, cases, random, best_mb_per_s: 0.0, overhead: 0.0 };
    tuner.cases.push(Case::new(names::READAHEAD, search.present.clone()));
    if !search.warmup.is_zero() {
        tuner.measure(&search.present, search.warmup.as_secs_f64().min(0.05 * search.budget.as_secs_f64()))?;
    }
    let (ring_share, end) = (if search.tunes_ring { 0.45 } else { 0.0 }, 0.97 * search.budget.as_secs_f64());
    if search.tunes_readahead {
        tuner.tune_readahead(end * (1.0 - ring_share))?;
    } else {
        tuner.rounds(&[0], end * 0.1)?;
    }
    if search.tunes_ring {
        tuner.tune_ring(end)?;
    }
    Ok(())
}

fn doubling(from: u64, to: u64) -> impl Iterator<Item = u64> {
    (from.ilog2()..=to.ilog2()).map(|power| 1 << power)
}

fn log_rates(case: &Case) -> Vec<f64> {
    case.rates().into_iter().map(f64::ln).collect()
}

impl<P: Probe> Tuner<'_, P> {
    fn now(&self) -> f64 {
        self.probe.elapsed().as_secs_f64()
    }

    /// The moment when `share` of the time left until `end` has gone.
    fn part_way(&self, share: f64, end: f64) -> f64 {
        self.now() + share * (end - self.now())
    }

    fn tune_readahead(&mut self, end: f64) -> Result<()> {
        let present = self.search.present.clone();
        let candidates = doubling(64 * KIB, 16 * MIB).map(|bytes| present.clone().with_readahead(bytes));
        self.race(names::READAHEAD, candidates.collect(), Some(0), self.part_way(0.87, end))?;

        // What the recommendation would do to random reads, beside the present setting.
        let chosen = recommendation::smallest_good(self.cases, names::READAHEAD).map(|case| case.settings.clone());
        let changed = chosen.filter(|chosen| chosen.readahead != present.readahead);
        let random =
            [present].into_iter().chain(changed).map(|settings| Settings { pattern: Pattern::Random, ..settings });
        let pair = self.add(names::RANDOM, random);
        self.rounds(&pair, end)
    }

    fn tune_ring(&mut self, end: f64) -> Result<()> {
        let ring = |block_size, depth: u64| Settings::ring(Tuned { block_size, depth: depth as u32 });
        let blocks = doubling(8 * KIB, 2 * MIB).map(|bytes| ring(bytes, (16 * MIB / bytes).min(64)));
        self.race(names::BLOCK_SIZE, blocks.collect(), None, self.part_way(0.55, end))?;

        let chosen = recommendation::smallest_good(self.cases, names::BLOCK_SIZE).map(|case| case.settings.clone());
        let fastest = recommendation::fastest(self.cases, names::BLOCK_SIZE).map(|case| case.settings.clone());
        let Some((chosen, fastest)) = chosen.zip(fastest) else { return Ok(()) };
        // The fastest block size runs again, or giving up 5% twice could come to 10%.
        let anchor = self.add(names::RING, [fastest])[0];
        let depths = doubling(1, 2 * u64::from(chosen.depth)).map(|depth| ring(chosen.block_size, depth));
        self.race(names::RING, depths.collect(), Some(anchor), end)
    }

    fn add(&mut self, name: &str, settings: impl IntoIterator<Item = Settings>) -> Vec<usize> {
        let first = self.cases.len();
        self.cases.extend(settings.into_iter().map(|settings| Case::new(name, settings)));
        (first..self.cases.len()).collect()
    }

    /// `candidates` go from small to large. `anchor` is a case that is in the final regardless.
    fn race(&mut self, name: &str, candidates: Vec<Settings>, anchor: Option<usize>, end: f64) -> Result<()> {
        let screening_end = self.part_way(SCREENING, end);
        let mut alive = self.add(&names::screening(name), candidates);
        // The first round may run over, because a candidate that was never measured cannot win.
        let mut round_end = self.part_way(0.8, end);
        while self.round(&alive, round_end)? {
            alive = self.contenders(&alive, 2.0);
            round_end = screening_end;
            if alive.len() <= FINALISTS {
                break;
            }
        }
        let mut finalists = self.contenders(&alive, 1.0);
        let leader = self.leader(&finalists);
        finalists.truncate(FINALISTS);
        finalists.extend(leader.filter(|leader| !finalists.contains(leader)));

        let same =
            |a: &Settings, b: &Settings| (a.readahead, a.block_size, a.depth) == (b.readahead, b.block_size, b.depth);
        let mut fresh: Vec<Settings> = finalists.iter().map(|&index| self.cases[index].settings.clone()).collect();
        fresh.retain(|settings| anchor.is_none_or(|anchor| !same(settings, &self.cases[anchor].settings)));
        let mut finals = self.add(name, fresh);
        finals.extend(anchor);
        self.rounds(&finals, end)
    }

    fn leader(&self, among: &[usize]) -> Option<usize> {
        let scores = among.iter().filter_map(|&index| Some((index, stats::mean(&log_rates(&self.cases[index]))?)));
        scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// Those that could be good enough, given the benefit of this many standard errors. The
    /// runner-up sets the bar, so that one lucky trial cannot clear the field.
    fn contenders(&self, among: &[usize], errors: f64) -> Vec<usize> {
        let Some(leader) = self.leader(among) else { return Vec::new() };
        let variations: Vec<f64> =
            among.iter().filter_map(|&index| Some(stats::variation(&self.cases[index].rates())?.powi(2))).collect();
        let noise = stats::mean(&variations).map_or(ASSUMED_NOISE, f64::sqrt);
        let others: Vec<usize> = among.iter().copied().filter(|&index| index != leader).collect();
        let best = log_rates(&self.cases[self.leader(&others).unwrap_or(leader)]);
        let could_be_good = |&index: &usize| {
            let own = log_rates(&self.cases[index]);
            let error = noise * (1.0 / own.len() as f64 + 1.0 / best.len() as f64).sqrt();
            stats::mean(&own)
                .zip(stats::mean(&best))
                .is_some_and(|(own, best)| own + errors * error >= best + GOOD_ENOUGH.ln())
        };
        among.iter().copied().filter(could_be_good).collect()
    }

    fn rounds(&mut self, among: &[usize], end: f64) -> Result<()> {
        while self.round(among, end)? {}
        Ok(())
    }

    /// Measures each case once, as far as there is time. Tells whether it measured any.
    fn round(&mut self, among: &[usize], end: f64) -> Result<bool> {
        let mut order = among.to_vec();
        self.random.shuffle(&mut order);
        let mut measured = false;
        for index in order {
            let settings = self.cases[index].settings.clone();
            let (mut time, drain) = self.timing(&settings);
            let room = end - self.now() - drain - self.overhead;
            if self.cases[index].trials.is_empty() {
                // One short trial is better than none, even at some cost to the next race.
                time = time.min((room / among.len() as f64 * 2.0).max(time / 4.0));
            }
            let first_and_affordable =
                self.cases[index].trials.is_empty() && self.now() + time < self.search.budget.as_secs_f64();
            if (time <= room || first_and_affordable) && self.cases[index].trials.len() < self.search.repeat {
                let trial = self.measure(&settings, time)?;
                self.cases[index].trials.push(trial);
                measured = true;
            }
        }
        Ok(measured)
    }

    /// A trial's time limit, and how long what it leaves in flight will take.
    fn timing(&self, settings: &Settings) -> (f64, f64) {
        let budget = self.search.budget.as_secs_f64();
        let shortest = (budget / 300.0).clamp(0.4, 2.0).min(budget / 100.0);
        let window = settings.readahead.filter(|_| settings.pattern == Pattern::Sequential).unwrap_or(0);
        let seconds_for =
            |bytes: u64| if self.best_mb_per_s > 0.0 { bytes as f64 / MB / self.best_mb_per_s } else { 0.0 };
        let time = (WINDOWS_PER_TRIAL * seconds_for(window)).clamp(shortest, budget / 30.0);
        let drain = seconds_for(2 * window + settings.block_size * u64::from(settings.depth));
        (self.search.trial_time.map_or(time, |time| time.as_secs_f64()), drain)
    }

    fn measure(&mut self, settings: &Settings, time: f64) -> Result<Trial> {
        let start = self.now();
        let trial = self.probe.measure(settings, Duration::from_secs_f64(time), self.random.u64(..))?;
        self.overhead = (self.now() - start - trial.seconds).max(0.0);
        self.best_mb_per_s = self.best_mb_per_s.max(trial.mb_per_s().unwrap_or(0.0));
        Ok(trial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Command, Recommendation, Record};
    use crate::sweep::tests::NoisyMachine;

    const BEST: f64 = 500.0;

    /// A device that needs `knee` bytes in flight, and serves 4,000 requests a second at most.
    struct Simulation {
        machine: Option<NoisyMachine>,
        knee: f64,
        elapsed: Duration,
    }

    /// The same device, with one trial half as fast again.
    struct Burst {
        simulation: Simulation,
        trials_before: Option<u32>,
    }

    impl Probe for Burst {
        fn measure(&mut self, settings: &Settings, time: Duration, seed: u64) -> Result<Trial> {
            let trial = self.simulation.measure(settings, time, seed)?;
            let bytes = if self.trials_before == Some(0) { trial.bytes * 3 / 2 } else { trial.bytes };
            self.trials_before = self.trials_before.and_then(|count| count.checked_sub(1));
            Ok(Trial { bytes, ..trial })
        }

        fn elapsed(&self) -> Duration {
            self.simulation.elapsed
        }
    }

    impl Simulation {
        fn true_rate(&self, settings: &Settings) -> f64 {
            let request = settings.readahead.unwrap_or(settings.block_size) as f64;
            let fill = request * f64::from(settings.depth) / self.knee;
            (BEST * fill / (1.0 + fill.powi(3)).cbrt()).min(request * 4000.0 / MB)
        }
    }

    impl Probe for Simulation {
        fn measure(&mut self, settings: &Settings, time: Duration, _: u64) -> Result<Trial> {
            self.elapsed += time + Duration::from_millis(20);
            let (rate, seconds) = (self.true_rate(settings), time.as_secs_f64());
            let bytes = (rate * MB * seconds) as u64;
            let exact = Trial { bytes, device_bytes: Some(bytes), seconds, ..Trial::default() };
            Ok(self.machine.as_mut().map_or(exact, |machine| machine.trial(rate, seconds)))
        }

        fn elapsed(&self) -> Duration {
            self.elapsed
        }
    }

    fn tune(simulation: &mut impl Probe, present: u64, seed: u64) -> Recommendation {
        let (budget, warmup) = (Duration::from_secs(120), Duration::from_secs(1));
        let present = Settings { readahead: Some(present), ..Settings::default() };
        let search = Search {
            budget,
            warmup,
            trial_time: None,
            repeat: 100,
            seed,
            present,
            tunes_readahead: true,
            tunes_ring: true,
        };
        let mut record = Record { command: Command::Tune, complete: true, ..Record::default() };
        run(&search, simulation, &mut record.cases).unwrap();
        assert!(simulation.elapsed() <= budget);
        crate::analysis::derive(&mut record);
        record.recommendation.unwrap()
    }

    #[test]
    fn without_noise_it_picks_the_smallest_that_is_good_enough() {
        for (present, keep) in [(128 * KIB, false), (4 * MIB, true)] {
            let mut simulation = Simulation { machine: None, knee: (512 * KIB) as f64, elapsed: Duration::ZERO };
            let pick = tune(&mut simulation, present, 1);
            assert_eq!((pick.readahead, pick.keep_readahead), (Some(MIB), Some(keep)));
            assert_eq!((pick.block_size, pick.depth), (Some(128 * KIB), Some(8)));
        }
    }

    #[test]
    fn one_burst_does_not_pick_the_winner() {
        for trials_before in (0..120).map(Some) {
            let simulation = Simulation { machine: None, knee: (512 * KIB) as f64, elapsed: Duration::ZERO };
            let pick = tune(&mut Burst { simulation, trials_before }, 128 * KIB, 1).readahead.unwrap();
            assert!((MIB..=2 * MIB).contains(&pick), "{pick} after a burst in trial {trials_before:?}");
        }
    }

    #[test]
    fn with_noise_and_drift_the_pick_is_nearly_always_within_a_tenth_of_the_best() {
        let (mut good_readaheads, mut good_rings) = (0, 0);
        for seed in 0..300 {
            let knee = 150e3 * 1.01f64.powi(seed as i32);
            let mut simulation = Simulation { machine: Some(NoisyMachine::new(seed)), knee, elapsed: Duration::ZERO };
            let pick = tune(&mut simulation, 128 * KIB, seed);
            let ring = Settings::ring(Tuned { block_size: pick.block_size.unwrap(), depth: pick.depth.unwrap() });
            let buffered = Settings::default().with_readahead(pick.readahead.unwrap());
            good_readaheads += u32::from(simulation.true_rate(&buffered) >= 0.9 * BEST);
            good_rings += u32::from(simulation.true_rate(&ring) >= 0.9 * BEST);
        }
        println!("within 10% of the best, of 300: {good_readaheads} readaheads and {good_rings} rings");
        assert!(good_readaheads >= 270 && good_rings >= 270);
    }
}
