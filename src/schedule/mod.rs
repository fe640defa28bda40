//! The order of trials: a discarded warm-up, then rounds in which every case runs once.
//!
//! Each round has a new random order, so that a machine whose speed drifts favours no case.

mod effort;
mod length;
#[cfg(test)]
mod simulation;

pub use effort::{Effort, Looks};

use crate::analysis::labels::full_label;
use crate::analysis::questions;
use crate::dataset::FileId;
use crate::interrupt;
use crate::record::{Case, Record, Trial};
use crate::settings::{Bounds, Settings};
use anyhow::Result;
use length::Lengths;
use std::time::Duration;

/// Whoever waits for a run: a terminal and its export files, or another experiment.
pub trait Observer {
    /// Something that the user might not expect.
    fn note(&mut self, _text: &str) {}
    fn progress(&mut self, _done: f64, _doing: &str) {}
    /// The run will have ended after this long, unless its trials get slower.
    fn time_left(&mut self, _at_most: Duration) {}
    /// Called with the files that the run reads, before it touches anything. It may refuse them.
    fn will_read(&mut self, _files: &mut dyn Iterator<Item = FileId>) -> Result<()> {
        Ok(())
    }
    /// The record has its cases, or one more trial. Nothing has been derived from it.
    fn grew(&mut self, _record: &Record) {}
}

/// One call for a trial.
#[derive(Clone, Copy)]
pub struct Turn {
    pub seed: u64,
    /// The most that this trial should take, if the scheduler has a say.
    pub time: Option<Duration>,
    /// Set for a probe, which has bounds of its own.
    pub probes: Option<Bounds>,
}

impl Turn {
    pub fn within(&self, bounds: Bounds) -> Bounds {
        self.probes.unwrap_or(Bounds { time: bounds.time.into_iter().chain(self.time).min(), ..bounds })
    }
}

pub type Measure<'a> = dyn FnMut(&Case, Turn) -> Result<Trial> + 'a;

/// Adds trials to a record's cases. After an error they keep those that finished.
pub struct Scheduler<'a> {
    pub record: &'a mut Record,
    observer: &'a mut dyn Observer,
    measure: &'a mut Measure<'a>,
    /// The time since the run began. Tests replace it, with `measure`.
    clock: &'a dyn Fn() -> Duration,
    random: fastrand::Rng,
    /// Discarded trials have their own numbers, since how many they draw depends on the clock.
    spare: fastrand::Rng,
    began: Duration,
    /// The number of the present round, in a run that goes on until its answer is known.
    round: Option<u32>,
    lengths: Lengths,
    /// The share of the run that is over, for the progress bar.
    done: f64,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        record: &'a mut Record,
        observer: &'a mut dyn Observer,
        measure: &'a mut Measure<'a>,
        clock: &'a dyn Fn() -> Duration,
    ) -> Self {
        let seed = record.run.seed.unwrap_or_default();
        let (random, spare) = (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
        observer.grew(record);
        let (began, lengths) = (clock(), Lengths::default());
        Self { record, observer, measure, clock, random, spare, began, round: None, lengths, done: 0.0 }
    }

    pub fn now(&self) -> Duration {
        (self.clock)()
    }

    /// Tells whoever waits how much longer the run can take.
    pub fn expect(&mut self, at_most: Duration) {
        let spent = self.now() - self.began;
        self.done = self.done.max(spent.div_duration_f64((spent + at_most).max(Duration::from_nanos(1))));
        self.observer.time_left(at_most);
    }

    /// Starts a round, and gives its cases in the order to run them.
    pub fn next_round(&mut self, among: &[usize]) -> Vec<usize> {
        self.round = self.record.run.precision.map(|_| self.round.map_or(0, |round| round + 1));
        let mut order = among.to_vec();
        self.random.shuffle(&mut order);
        order
    }

    /// Runs one trial of a case, and keeps it.
    pub fn trial(&mut self, index: usize, time: Option<Duration>) -> Result<&Trial> {
        interrupt::check()?;
        let case = &mut self.record.cases[index];
        self.observer.progress(self.done, &full_label(&case.settings));
        let trial = (self.measure)(case, Turn { seed: self.random.u64(..), time, probes: None })?;
        self.lengths.observe(index, &case.settings, &trial);
        case.add(Trial { round: self.round, ..trial });
        self.record.run.measuring_seconds = Some((self.now() - self.began).as_secs_f64());
        self.observer.grew(self.record);
        Ok(self.record.cases[index].trials.last().expect("one was just added"))
    }

    /// Runs a trial that does not count. Damage that it meets is kept all the same.
    pub fn rehearse(&mut self, index: usize, time: Duration) -> Result<Trial> {
        self.discarded(index, None, Turn { seed: 0, time: Some(time), probes: None })
    }

    /// The same for other settings than the case's own, whatever bounds its trials have.
    pub fn probe(&mut self, index: usize, settings: Settings, bounds: Bounds) -> Result<Trial> {
        self.discarded(index, Some(settings), Turn { seed: 0, time: None, probes: Some(bounds) })
    }

    fn discarded(&mut self, index: usize, settings: Option<Settings>, turn: Turn) -> Result<Trial> {
        interrupt::check()?;
        let case = &mut self.record.cases[index];
        self.observer
            .progress(self.done, if settings.is_some() { "finding what fills the storage" } else { "warming up" });
        let other = settings.map(|settings| Case::labelled(None, settings));
        let trial = (self.measure)(other.as_ref().unwrap_or(case), Turn { seed: self.spare.u64(..), ..turn })?;
        self.lengths.observe(index, &case.settings, &trial);
        let known = case.warmup_damage.as_ref().and_then(|damage| damage.bad_pages).unwrap_or(0);
        if let Some(pages) = trial.pages().filter(|pages| pages.bad_pages.is_some_and(|bad| bad > known)) {
            case.warmup_damage = Some(pages.clone());
            self.observer.grew(self.record);
        }
        Ok(trial)
    }

    pub fn warm_up(&mut self, warmup: Duration) -> Result<()> {
        let (all, start): (Vec<usize>, _) = ((0..self.record.cases.len()).collect(), self.now());
        for &index in all.iter().cycle() {
            if self.now() - start >= warmup {
                break;
            }
            self.rehearse(index, warmup / all.len() as u32)?;
        }
        Ok(())
    }

    /// Runs rounds until the effort is spent, each of the cases that the answer still waits for.
    pub fn sweep(&mut self, effort: Effort) -> Result<()> {
        (self.record.run.budget_seconds, self.record.run.precision) =
            (effort.budget.map(|budget| budget.as_secs_f64()), effort.precision);
        let mut open: Vec<usize> = (0..self.record.cases.len()).collect();
        // The warm-up and the probes come out of the budget, but leave the rounds half of it.
        let end = effort.budget.map(|budget| (self.began + budget).max(self.now() + budget / 2));
        let (mut looks, mut longest_round) = (Looks::new(self.now()), Duration::ZERO);
        for rounds in 0..effort.most_rounds {
            let (start, left) = (self.now(), end.map(|end| end.saturating_sub(self.now())));
            if open.is_empty() || (rounds >= effort.least_rounds && left == Some(Duration::ZERO)) {
                break;
            }
            let time = effort.shortens.then(|| self.lengths.suited(effort.budget)).flatten();
            for (done, index) in (0..).zip(self.next_round(&open)) {
                let spent = self.now() - start;
                let round = longest_round.max(spent.checked_div(done).unwrap_or_default() * open.len() as u32);
                effort.longest(rounds, round, left).inspect(|longest| self.expect(longest.saturating_sub(spent)));
                self.trial(index, time)?;
            }
            longest_round = longest_round.max(self.now() - start);
            if let Some(precision) = effort.precision.filter(|_| looks.after_round(self.now())) {
                open = questions::open_cases(self.record, precision);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::settings::ReadSettings;

    pub struct Nobody;

    impl Observer for Nobody {}

    /// A machine with 20% noise, whose speed also drifts by 20% either way.
    pub struct NoisyMachine {
        random: fastrand::Rng,
        phase: f64,
    }

    impl NoisyMachine {
        pub fn new(seed: u64) -> Self {
            let mut random = fastrand::Rng::with_seed(crate::plan::scramble(seed));
            Self { phase: random.f64() * 6.3, random }
        }

        pub fn trial(&mut self, mb_per_s: f64, seconds: f64) -> Trial {
            let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
            self.phase += 0.05;
            let rate = mb_per_s * (1.0 + 0.2 * normal).max(0.1) * (1.0 + 0.2 * self.phase.sin());
            let bytes = (rate * 1e6 * seconds) as u64;
            Trial { bytes, device_bytes: Some(bytes), seconds, ..Trial::default() }
        }
    }

    fn depth(case: &Case) -> u32 {
        case.settings.read().unwrap().depth
    }

    fn sweep(count: u32, seed: u64, measure: &mut Measure) -> (Record, Result<()>) {
        let case = |depth| Case::labelled(None, ReadSettings { depth, ..ReadSettings::default() });
        let mut record = Record { cases: (1..=count).map(case).collect(), ..Record::default() };
        record.run.seed = Some(seed);
        let outcome = Scheduler::new(&mut record, &mut Nobody, measure, &Duration::default).sweep(Effort::exactly(5));
        (record, outcome)
    }

    fn winners(count: u32, rate: impl Fn(&Case) -> f64) -> usize {
        let has_winner = |&seed: &u64| {
            let mut machine = NoisyMachine::new(seed);
            let (mut record, _) = sweep(count, seed, &mut |case, _| Ok(machine.trial(rate(case), 1.0)));
            crate::analysis::derive(&mut record);
            record.cases.iter().any(|case| case.versus_baseline.is_some_and(|versus| versus.significant))
        };
        (0..1000).filter(has_winner).count()
    }

    #[test]
    fn identical_cases_seldom_have_a_winner() {
        for count in [2, 5, 12] {
            let winners = winners(count, |_| 100.0);
            assert!(winners <= 55, "{winners} in 1000 sweeps of {count} cases");
        }
    }

    #[test]
    fn a_real_difference_is_found() {
        assert!(winners(2, |case| 100.0 * f64::from(depth(case))) > 900);
    }

    #[test]
    fn rounds_are_interleaved_seeded_and_survive_a_failure() {
        let turns = |seed| {
            let mut turns = Vec::new();
            let (record, outcome) = sweep(4, seed, &mut |case, turn| {
                turns.push((depth(case), turn.seed));
                anyhow::ensure!(turns.len() <= 12, "the disk failed");
                Ok(Trial::default())
            });
            assert!(outcome.is_err() && record.cases.iter().all(|case| case.trials.len() == 3));
            turns
        };
        assert_eq!(turns(1), turns(1));
        assert_ne!(turns(1), turns(2));
        assert!(turns(1).windows(2).all(|pair| pair[0].1 != pair[1].1));
    }
}
