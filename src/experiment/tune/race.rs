//! Searches for good settings within a time budget.
//!
//! Each setting is a race. Screening rounds drop the clear losers. A few finalists are then
//! measured afresh, and only those trials count, so that a lucky screening cannot pick the winner.

use crate::analysis::questions;
use crate::analysis::recommendation::{self, GOOD_ENOUGH};
use crate::record::{Case, Role};
use crate::schedule::{Looks, Scheduler};
use crate::settings::{Pattern, ReadSettings, Readahead, Tuned};
use crate::stats;
use crate::units::{KIB, MB, MIB};
use anyhow::Result;
use std::time::Duration;

const FINALISTS: usize = 3;
/// The share of a race's time that screening may take.
const SCREENING: f64 = 0.5;
/// A gain that is worth time from the other searches.
const LARGE_GAIN: f64 = 1.5;
/// The spread of log rates assumed before any case has two trials.
const ASSUMED_NOISE: f64 = 0.25;
/// The lead-in, a third of a trial, must be long enough for readahead to reach its full window.
const WINDOWS_PER_TRIAL: f64 = 12.0;

/// About as many pages as PostgreSQL joins into one read of a bitmap scan.
const BITMAP_RUN: u64 = 16;

pub struct Search {
    pub budget: Duration,
    /// A race ends early once its ratios are known this closely.
    pub precision: Option<f64>,
    pub warmup: Duration,
    pub trial_time: Option<Duration>,
    /// The most trials that a case gets.
    pub repeat: usize,
    /// Buffered read(2) as the device is now.
    pub present: ReadSettings,
    pub tunes_readahead: bool,
    pub tunes_ring: bool,
    /// For the ring.
    pub smallest_block: u64,
}

struct Tuner<'a, 's> {
    search: &'a Search,
    scheduler: &'a mut Scheduler<'s>,
    best_mb_per_s: f64,
    /// What the last trial took beyond its own time.
    overhead: f64,
}

/// Adds the cases that it measures; `analysis` derives the recommendation from them.
pub fn run(search: &Search, scheduler: &mut Scheduler) -> Result<()> {
    let run = &mut scheduler.record.run;
    (run.budget_seconds, run.precision) = (Some(search.budget.as_secs_f64()), search.precision);
    let mut tuner = Tuner { search, scheduler, best_mb_per_s: 0.0, overhead: 0.0 };
    tuner.add(Role::Readahead, [search.present.clone()]);
    if !search.warmup.is_zero() {
        let trial = tuner.scheduler.rehearse(0, search.warmup.min(search.budget / 20))?;
        tuner.best_mb_per_s = trial.mb_per_s().unwrap_or(0.0);
    }
    let (ring_share, end) = (if search.tunes_ring { 0.45 } else { 0.0 }, 0.97 * search.budget.as_secs_f64());
    if search.tunes_readahead {
        tuner.tune_readahead(end * (1.0 - ring_share), end)?;
    } else {
        tuner.rounds(&[0], None, end * 0.1)?;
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
    case.scores().into_iter().map(f64::ln).collect()
}

fn read(case: &Case) -> ReadSettings {
    case.settings.read().expect("every case here reads").clone()
}

impl Tuner<'_, '_> {
    fn cases(&self) -> &[Case] {
        &self.scheduler.record.cases
    }

    fn now(&self) -> f64 {
        self.scheduler.now().as_secs_f64()
    }

    /// The moment when `share` of the time left until `end` has gone.
    fn part_way(&self, share: f64, end: f64) -> f64 {
        self.now() + share * (end - self.now())
    }

    /// It may run past `end`, into the time until `end_of_all`, to settle a large gain.
    fn tune_readahead(&mut self, end: f64, end_of_all: f64) -> Result<()> {
        let present = self.search.present.clone();
        let candidates = doubling(64 * KIB, 16 * MIB)
            .map(|bytes| ReadSettings { readahead: Readahead::set_to(bytes), ..present.clone() });
        self.race(
            [Role::ReadaheadScreening, Role::Readahead],
            candidates.collect(),
            Some(0),
            self.part_way(0.78, end),
        )?;
        self.confirm(self.part_way(0.4, end_of_all))?;
        let end = end.max(self.part_way(0.2, end_of_all));

        // What the recommendation would do to random reads, beside the present setting.
        let chosen = recommendation::smallest_good(self.cases(), Role::Readahead).map(read);
        let Some(chosen) = chosen.filter(|chosen| chosen.readahead.bytes() != present.readahead.bytes()) else {
            return Ok(());
        };
        for (role, run_length, share) in [(Role::Random, 1, 0.4), (Role::RunLength, BITMAP_RUN, 1.0)] {
            let random =
                |settings: &ReadSettings| ReadSettings { pattern: Pattern::Random, run_length, ..settings.clone() };
            let pair = self.add(role, [&present, &chosen].map(random));
            self.rounds(&pair, None, self.part_way(share, end))?;
        }
        Ok(())
    }

    /// A short budget leaves each finalist too few trials to prove even a large gain, so the chosen one gets more.
    fn confirm(&mut self, end: f64) -> Result<()> {
        let unproven = |cases: &[Case]| {
            let chosen = recommendation::smallest_good_index(cases, Role::Readahead)?;
            recommendation::gain(cases, chosen).filter(|gain| !gain.is_firm() && gain.ratio >= LARGE_GAIN)?;
            Some(chosen)
        };
        // Two rounds at a time, since every look is a chance to stop on a fluke.
        while let Some(chosen) = unproven(self.cases())
            && self.round(&[0, chosen], end)?
            && self.round(&[0, chosen], end)?
        {}
        Ok(())
    }

    fn tune_ring(&mut self, end: f64) -> Result<()> {
        let ring = |block_size, depth: u64| ReadSettings::ring(Tuned { block_size, depth: depth as u32 });
        let blocks = doubling(self.search.smallest_block, 2 * MIB).map(|bytes| ring(bytes, (16 * MIB / bytes).min(64)));
        self.race([Role::BlockSizeScreening, Role::BlockSize], blocks.collect(), None, self.part_way(0.55, end))?;

        let chosen = recommendation::smallest_good(self.cases(), Role::BlockSize).map(read);
        let fastest = recommendation::fastest(self.cases(), Role::BlockSize).map(read);
        let Some((chosen, fastest)) = chosen.zip(fastest) else { return Ok(()) };
        // The fastest block size runs again, or giving up 5% twice could come to 10%.
        let anchor = self.add(Role::Ring, [fastest])[0];
        let depths = doubling(1, 2 * u64::from(chosen.depth)).map(|depth| ring(chosen.block_size, depth));
        self.race([Role::RingScreening, Role::Ring], depths.collect(), Some(anchor), end)
    }

    fn add(&mut self, role: Role, settings: impl IntoIterator<Item = ReadSettings>) -> Vec<usize> {
        let first = self.cases().len();
        self.scheduler.record.cases.extend(settings.into_iter().map(|settings| Case::new(role, settings)));
        (first..self.cases().len()).collect()
    }

    /// `candidates` go from small to large. `anchor` is a case that is in the final regardless.
    fn race(
        &mut self,
        [screening, finals]: [Role; 2],
        candidates: Vec<ReadSettings>,
        anchor: Option<usize>,
        end: f64,
    ) -> Result<()> {
        let screening_end = self.part_way(SCREENING, end);
        let mut alive = self.add(screening, candidates);
        // The first round may run over, because a candidate that was never measured cannot win.
        let (mut round_end, mut looks) = (self.part_way(0.8, end), Looks::new(self.scheduler.now()));
        while self.round(&alive, round_end)? {
            alive = self.contenders(&alive, 2.0);
            round_end = screening_end;
            if alive.len() <= FINALISTS || self.is_settled(&alive, None, &mut looks) {
                break;
            }
        }
        let mut finalists = self.contenders(&alive, 1.0);
        let leader = self.leader(&finalists);
        finalists.truncate(FINALISTS);
        finalists.extend(leader.filter(|leader| !finalists.contains(leader)));

        let same = |a: &ReadSettings, b: &ReadSettings| {
            (a.readahead.bytes(), a.block_size, a.depth) == (b.readahead.bytes(), b.block_size, b.depth)
        };
        let mut fresh: Vec<ReadSettings> = finalists.iter().map(|&index| read(&self.cases()[index])).collect();
        fresh.retain(|settings| anchor.is_none_or(|anchor| !same(settings, &read(&self.cases()[anchor]))));
        let mut finals = self.add(finals, fresh);
        finals.extend(anchor);
        self.rounds(&finals, anchor, end)
    }

    fn leader(&self, among: &[usize]) -> Option<usize> {
        let scores = among.iter().filter_map(|&index| Some((index, stats::mean(&log_rates(&self.cases()[index]))?)));
        scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// Those that could be good enough, given the benefit of this many standard errors. The
    /// runner-up sets the bar, so that one lucky trial cannot clear the field.
    fn contenders(&self, among: &[usize], errors: f64) -> Vec<usize> {
        let Some(leader) = self.leader(among) else { return Vec::new() };
        let variations: Vec<f64> =
            among.iter().filter_map(|&index| Some(stats::variation(&self.cases()[index].scores())?.powi(2))).collect();
        let noise = stats::mean(&variations).map_or(ASSUMED_NOISE, f64::sqrt);
        let others: Vec<usize> = among.iter().copied().filter(|&index| index != leader).collect();
        let best = log_rates(&self.cases()[self.leader(&others).unwrap_or(leader)]);
        let could_be_good = |&index: &usize| {
            let own = log_rates(&self.cases()[index]);
            let error = noise * (1.0 / own.len() as f64 + 1.0 / best.len() as f64).sqrt();
            stats::mean(&own)
                .zip(stats::mean(&best))
                .is_some_and(|(own, best)| own + errors * error >= best + GOOD_ENOUGH.ln())
        };
        among.iter().copied().filter(could_be_good).collect()
    }

    /// To be asked once after each round.
    fn is_settled(&self, among: &[usize], anchor: Option<usize>, looks: &mut Looks) -> bool {
        let precision = self.search.precision.filter(|_| looks.after_round(self.scheduler.now()));
        precision.is_some_and(|precision| questions::is_settled(self.cases(), among, anchor, precision))
    }

    fn rounds(&mut self, among: &[usize], anchor: Option<usize>, end: f64) -> Result<()> {
        let mut looks = Looks::new(self.scheduler.now());
        while self.round(among, end)? && !self.is_settled(among, anchor, &mut looks) {}
        Ok(())
    }

    /// Measures each case once, as far as there is time. Tells whether it measured any.
    fn round(&mut self, among: &[usize], end: f64) -> Result<bool> {
        let mut measured = false;
        for index in self.scheduler.next_round(among) {
            let settings = read(&self.cases()[index]);
            let (mut time, drain) = self.timing(&settings);
            let room = end - self.now() - drain - self.overhead;
            if self.cases()[index].trials.is_empty() {
                // One short trial is better than none, even at some cost to the next race.
                time = time.min((room / among.len() as f64 * 2.0).max(time / 4.0));
            }
            let first_and_affordable = self.cases()[index].trials.is_empty()
                && self.now() + time + self.overhead < self.search.budget.as_secs_f64();
            if (time <= room || first_and_affordable) && self.cases()[index].trials.len() < self.search.repeat {
                self.measure(index, time)?;
                measured = true;
            }
        }
        Ok(measured)
    }

    /// A trial's time, and how long what it leaves in flight will take.
    fn timing(&self, settings: &ReadSettings) -> (f64, f64) {
        let budget = self.search.budget.as_secs_f64();
        let shortest = (budget / 300.0).clamp(0.4, 2.0).min(budget / 100.0);
        let window = settings.readahead.bytes().filter(|_| settings.pattern == Pattern::Sequential).unwrap_or(0);
        let seconds_for =
            |bytes: u64| if self.best_mb_per_s > 0.0 { bytes as f64 / MB / self.best_mb_per_s } else { 0.0 };
        let time = (WINDOWS_PER_TRIAL * seconds_for(window)).clamp(shortest, budget / 30.0);
        let drain = seconds_for(2 * window + settings.block_size * u64::from(settings.depth));
        (self.search.trial_time.map_or(time, |time| time.as_secs_f64()), drain)
    }

    fn measure(&mut self, index: usize, time: f64) -> Result<()> {
        let start = self.now();
        self.scheduler.expect(self.search.budget.saturating_sub(self.scheduler.now()));
        let trial = self.scheduler.trial(index, Some(Duration::from_secs_f64(time)))?;
        let (seconds, mb_per_s) = (trial.seconds, trial.mb_per_s().unwrap_or(0.0));
        self.overhead = (self.now() - start - seconds).max(0.0);
        self.best_mb_per_s = self.best_mb_per_s.max(mb_per_s);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Command;
    use crate::record::{Recommendation, Record, Trial};
    use crate::schedule::Turn;
    use crate::schedule::tests::{Nobody, NoisyMachine};
    use std::cell::Cell;

    const BEST: f64 = 500.0;
    const KNEE: f64 = (512 * KIB) as f64;

    /// A device that needs `knee` bytes in flight, and serves 4,000 requests a second at most.
    fn true_rate(knee: f64, settings: &ReadSettings) -> f64 {
        let request = settings.readahead.bytes().unwrap_or(settings.block_size) as f64;
        let fill = request * f64::from(settings.depth) / knee;
        (BEST * fill / (1.0 + fill.powi(3)).cbrt()).min(request * 4000.0 / MB)
    }

    fn exact(mb_per_s: f64, seconds: f64) -> Trial {
        let bytes = (mb_per_s * MB * seconds) as u64;
        Trial { bytes, device_bytes: Some(bytes), seconds, ..Trial::default() }
    }

    /// `trial` is given the true rate and the time.
    fn tune(knee: f64, present: u64, seed: u64, trial: impl FnMut(f64, f64) -> Trial) -> Recommendation {
        tune_within([120_000, 20].map(Duration::from_millis), knee, present, seed, trial)
    }

    fn tune_within(
        [budget, overhead]: [Duration; 2],
        knee: f64,
        present: u64,
        seed: u64,
        mut trial: impl FnMut(f64, f64) -> Trial,
    ) -> Recommendation {
        let (warmup, elapsed) = (Duration::from_secs(1), Cell::new(Duration::ZERO));
        let present = ReadSettings { readahead: Readahead::Found(Some(present)), ..ReadSettings::default() };
        let search = Search {
            budget,
            precision: Some(0.05),
            warmup,
            trial_time: None,
            repeat: 100,
            present,
            smallest_block: 8 * KIB,
            tunes_readahead: true,
            tunes_ring: true,
        };
        let mut record = Record { command: Command::Tune, complete: true, ..Record::default() };
        record.run.seed = Some(seed);
        let mut measure = |case: &Case, turn: Turn| {
            elapsed.set(elapsed.get() + turn.time.unwrap() + overhead);
            Ok(trial(true_rate(knee, &read(case)), turn.time.unwrap().as_secs_f64()))
        };
        run(&search, &mut Scheduler::new(&mut record, &mut Nobody, &mut measure, &|| elapsed.get())).unwrap();
        assert!(elapsed.get() <= budget);
        crate::analysis::derive(&mut record);
        record.recommendation.unwrap()
    }

    #[test]
    fn without_noise_it_picks_the_smallest_that_is_good_enough() {
        for (present, keep) in [(128 * KIB, false), (4 * MIB, true)] {
            let pick = tune(KNEE, present, 1, exact);
            assert_eq!((pick.readahead, pick.keep_readahead), (Some(MIB), Some(keep)));
            assert_eq!((pick.block_size, pick.depth), (Some(128 * KIB), Some(8)));
        }
    }

    #[test]
    fn a_short_budget_still_proves_a_large_gain_and_invents_none() {
        let advises = |present, seed| {
            let (times, mut machine) = ([40_000, 300].map(Duration::from_millis), NoisyMachine::new(seed));
            let pick = tune_within(times, KNEE, present, seed, |rate, seconds| machine.trial(rate, seconds));
            pick.keep_readahead == Some(false)
        };
        let [rightly, wrongly] =
            [128 * KIB, 4 * MIB].map(|present| (0..100).filter(|&seed| advises(present, seed)).count());
        assert!(rightly >= 90 && wrongly <= 5, "{rightly} and {wrongly} of 100");
    }

    #[test]
    fn one_burst_does_not_pick_the_winner() {
        for trials_before in 0..120 {
            let mut numbers = 0..;
            let burst = |rate: f64, seconds| {
                exact(if numbers.next() == Some(trials_before) { 1.5 * rate } else { rate }, seconds)
            };
            let pick = tune(KNEE, 128 * KIB, 1, burst).readahead.unwrap();
            assert!((MIB..=2 * MIB).contains(&pick), "{pick} after a burst in trial {trials_before:?}");
        }
    }

    #[test]
    fn with_noise_and_drift_the_pick_is_nearly_always_within_a_tenth_of_the_best() {
        let (mut good_readaheads, mut good_rings) = (0, 0);
        for seed in 0..300 {
            let knee = 150e3 * 1.01f64.powi(seed as i32);
            let mut machine = NoisyMachine::new(seed);
            let pick = tune(knee, 128 * KIB, seed, |rate, seconds| machine.trial(rate, seconds));
            let ring = ReadSettings::ring(Tuned { block_size: pick.block_size.unwrap(), depth: pick.depth.unwrap() });
            let buffered =
                ReadSettings { readahead: Readahead::Set(pick.readahead.unwrap()), ..ReadSettings::default() };
            good_readaheads += u32::from(true_rate(knee, &buffered) >= 0.9 * BEST);
            good_rings += u32::from(true_rate(knee, &ring) >= 0.9 * BEST);
        }
        println!("within 10% of the best, of 300: {good_readaheads} readaheads and {good_rings} rings");
        assert!(good_readaheads >= 270 && good_rings >= 270);
    }
}
