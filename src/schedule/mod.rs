//! The order of trials: a discarded warm-up, then rounds in which every case runs once.
//!
//! Each round has a new random order, so that a machine whose speed drifts favours no case.

mod clock;
mod effort;
mod hold;
mod length;
mod observer;
#[cfg(test)]
mod simulation;

pub use clock::Clock;
pub use effort::{Effort, Looks};
pub use hold::{Hold, hold_each};
pub use observer::Observer;

use crate::analysis::labels::full_label;
use crate::analysis::questions;
use crate::interrupt::{self, OutOfTime};
use crate::record::{Case, Record, Trial};
use crate::settings::{Bounds, Settings};
use anyhow::Result;
use length::Lengths;
use std::time::Duration;

/// A trial that has less time than this before its deadline would measure nothing, so it is not started.
const SHORTEST_TRIAL: Duration = Duration::from_millis(60);

/// One call for a trial.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    pub seed: u64,
    /// The most that this trial should take, if the scheduler has a say.
    pub time: Option<Duration>,
    /// The time that is left until the deadline, if there is one.
    pub left: Option<Duration>,
    /// Set for a probe, which has bounds of its own.
    pub probes: Option<Bounds>,
}

impl Turn {
    /// The bounds for this turn, given those that the case usually has.
    pub fn within(&self, usual: Bounds) -> Bounds {
        let bounds = self.probes.unwrap_or(usual);
        let shortest = [bounds.time, self.time, self.left].into_iter().flatten().min();
        Bounds { time: shortest, ..bounds }
    }
}

pub type Measure<'a> = dyn FnMut(&Case, Turn) -> Result<Trial> + 'a;

/// Adds trials to a record's cases. After an error they keep those that finished.
pub struct Scheduler<'a> {
    pub record: &'a mut Record,
    observer: &'a mut dyn Observer,
    measure: &'a mut Measure<'a>,
    clock: &'a dyn Clock,
    /// No trial, probe or warm-up goes on past this time of the run.
    deadline: Option<Duration>,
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
        clock: &'a dyn Clock,
    ) -> Self {
        let seed = record.run.seed.unwrap_or_default();
        observer.grew(record);
        Self {
            record,
            observer,
            measure,
            clock,
            deadline: None,
            random: fastrand::Rng::with_seed(seed),
            spare: fastrand::Rng::with_seed(!seed),
            began: clock.now(),
            round: None,
            lengths: Lengths::default(),
            done: 0.0,
        }
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    /// The time until the deadline, if there is one.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_sub(self.now()))
    }

    /// Runs `work` with a deadline, or with the present one if that is sooner. Running out of time is a normal end.
    pub fn until(&mut self, deadline: Option<Duration>, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer = self.deadline;
        self.deadline = [outer, deadline].into_iter().flatten().min();
        let ended = work(self);
        self.deadline = outer;
        match ended {
            Err(error) if error.is::<OutOfTime>() => Ok(()),
            ended => ended,
        }
    }

    /// Tells whoever waits how much longer the run can take.
    pub fn expect(&mut self, at_most: Duration) {
        let spent = self.now() - self.began;
        let whole = (spent + at_most).max(Duration::from_nanos(1));
        self.done = self.done.max(spent.div_duration_f64(whole));
        self.observer.time_left(at_most);
    }

    /// Starts a round, and gives its cases in the order to run them.
    pub fn next_round(&mut self, among: &[usize]) -> Vec<usize> {
        if self.record.run.precision.is_some() {
            self.round = Some(self.round.map_or(0, |round| round + 1));
        }
        let mut order = among.to_vec();
        self.random.shuffle(&mut order);
        order
    }

    /// Fails if the run was interrupted, or if less than `needed` is left until the deadline.
    fn check_time(&self, needed: Duration) -> Result<()> {
        interrupt::check()?;
        if self.time_left().is_some_and(|left| left < needed.max(SHORTEST_TRIAL)) {
            return Err(OutOfTime.into());
        }
        Ok(())
    }

    /// Runs one trial of a case, and keeps it.
    pub fn trial(&mut self, index: usize, time: Option<Duration>) -> Result<&Trial> {
        // A trial that is much shorter than the case's others would not be comparable with them.
        let last_seconds = self.record.cases[index].trials.last().map_or(0.0, |trial| trial.seconds);
        self.check_time(time.unwrap_or(Duration::MAX).min(Duration::from_secs_f64(last_seconds)) / 2)?;
        let turn = Turn { seed: self.random.u64(..), time, left: self.time_left(), probes: None };
        let start_seconds = Some(self.now().as_secs_f64());

        let case = &mut self.record.cases[index];
        self.observer.progress(self.done, &full_label(&case.settings));
        let paused_before = self.clock.paused();
        let mut trial = (self.measure)(case, turn)?;
        let paused = self.clock.paused().saturating_sub(paused_before);
        if !paused.is_zero() {
            trial.paused_seconds = Some(paused.as_secs_f64());
        }
        self.lengths.observe(index, &case.settings, &trial);
        case.add(Trial { round: self.round, start_seconds, ..trial });
        self.record.run.measuring_seconds = Some((self.now() - self.began).as_secs_f64());
        self.observer.grew(self.record);
        Ok(self.record.cases[index].trials.last().expect("one was just added"))
    }

    /// Runs a trial of a case that does not count.
    pub fn rehearse(&mut self, index: usize, time: Duration) -> Result<Trial> {
        self.check_time(Duration::ZERO)?;
        self.observer.progress(self.done, "warming up");
        self.discarded(index, None, Turn { time: Some(time), ..Turn::default() })
    }

    /// Runs a trial that does not count, with other settings and bounds than the case's own.
    pub fn probe(&mut self, index: usize, settings: Settings, bounds: Bounds) -> Result<Trial> {
        // A probe that was cut short would give the search a wrong rate.
        self.check_time(bounds.time.unwrap_or_default())?;
        self.observer.progress(self.done, "finding what fills the storage");
        let other = Case::labelled(None, settings);
        self.discarded(index, Some(&other), Turn { probes: Some(bounds), ..Turn::default() })
    }

    /// The times of a discarded trial do not count, but the damage that it meets is kept.
    fn discarded(&mut self, index: usize, other: Option<&Case>, turn: Turn) -> Result<Trial> {
        let turn = Turn { seed: self.spare.u64(..), left: self.time_left(), ..turn };
        let start_seconds = Some(self.now().as_secs_f64());
        let case = &mut self.record.cases[index];
        let trial = (self.measure)(other.unwrap_or(case), turn)?;
        self.lengths.observe(index, &case.settings, &trial);
        let known_bad = case.warmup_damage.as_ref().and_then(|damage| damage.bad_pages).unwrap_or(0);
        if let Some(pages) = trial.pages()
            && pages.bad_pages.unwrap_or(0) > known_bad
        {
            case.warmup_damage = Some(pages.clone());
            self.observer.grew(self.record);
        }
        Ok(Trial { start_seconds, ..trial })
    }

    /// Rehearses the cases in turn, until `warmup` is over.
    pub fn warm_up(&mut self, warmup: Duration) -> Result<()> {
        let cases = self.record.cases.len();
        let start = self.now();
        for index in (0..cases).cycle() {
            if self.now() - start >= warmup {
                break;
            }
            self.rehearse(index, warmup / cases as u32)?;
        }
        Ok(())
    }

    /// Runs rounds until the effort is spent, each of the cases that the answer still waits for.
    pub fn sweep(&mut self, effort: Effort) -> Result<()> {
        self.record.run.budget_seconds = effort.budget.map(|budget| budget.as_secs_f64());
        self.record.run.precision = effort.precision;
        // The warm-up and the probes come out of the budget, but leave the rounds half of it.
        let end = effort.budget.map(|budget| (self.began + budget).max(self.now() + budget / 2));
        let mut open: Vec<usize> = (0..self.record.cases.len()).collect();
        let mut looks = Looks::new(self.now());
        let mut longest_round = Duration::ZERO;
        for rounds in 0..effort.most_rounds {
            let start = self.now();
            let left = end.map(|end| end.saturating_sub(start));
            if open.is_empty() || (rounds >= effort.least_rounds && left == Some(Duration::ZERO)) {
                break;
            }
            let time = self.trial_time(effort, rounds, open.len());
            for (done, index) in (0..).zip(self.next_round(&open)) {
                // Until a round has ended, the trials so far are the only guide to its length.
                let spent = self.now() - start;
                let round = longest_round.max(spent.checked_div(done).unwrap_or_default() * open.len() as u32);
                if let Some(longest) = effort.longest(rounds, round, left) {
                    self.expect(longest.saturating_sub(spent));
                }
                self.trial(index, time)?;
            }
            longest_round = longest_round.max(self.now() - start);
            if let Some(precision) = effort.precision
                && looks.after_round(self.now())
            {
                open = questions::open_cases(self.record, precision);
            }
        }
        Ok(())
    }

    /// The most that each trial of the next round may take. `None` leaves that to the experiment.
    fn trial_time(&self, effort: Effort, rounds_done: u64, cases: usize) -> Option<Duration> {
        let suited = if effort.shortens { self.lengths.suited(effort.budget) } else { None };
        // Trials whose length was asked for are cut only so far that every case gets one.
        let least_rounds = if effort.shortens { effort.least_rounds } else { 1 };
        let rounds_owed = least_rounds.saturating_sub(rounds_done) as u32;
        let Some(left) = self.time_left() else { return suited };
        if rounds_owed == 0 {
            return suited;
        }
        // Those rounds have to fit before the deadline, with one trial's time to spare.
        let affordable = (left / (rounds_owed * cases as u32 + 1)).max(length::SHORTEST);
        Some(suited.map_or(affordable, |suited| suited.min(affordable)))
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
        let outcome = Scheduler::new(&mut record, &mut Nobody, measure, &std::cell::Cell::new(Duration::ZERO))
            .sweep(Effort::exactly(5));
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
    fn nothing_goes_on_past_a_deadline_and_every_trial_has_its_start() {
        let clock = std::cell::Cell::new(Duration::from_secs(5));
        let mut measure = |_: &Case, turn: Turn| {
            let time = turn.within(Bounds { time: Some(Duration::from_secs(2)), ..Bounds::default() }).time.unwrap();
            clock.set(clock.get() + time);
            Ok(Trial { seconds: time.as_secs_f64(), ..Trial::default() })
        };
        let mut record = Record { cases: vec![Case::labelled(None, ReadSettings::default())], ..Record::default() };
        let mut nobody = Nobody;
        let mut scheduler = Scheduler::new(&mut record, &mut nobody, &mut measure, &clock);
        let at = |seconds| Some(Duration::from_secs_f64(seconds));
        scheduler.until(at(8.0), |scheduler| scheduler.warm_up(Duration::from_secs(60))).unwrap();
        let long_probe = Bounds { time: at(3.0), ..Bounds::default() };
        scheduler.until(at(10.0), |scheduler| scheduler.probe(0, Settings::Idle, long_probe).map(drop)).unwrap();
        scheduler.until(at(13.5), |scheduler| scheduler.sweep(Effort::exactly(9))).unwrap();
        let times: Vec<_> = record.trials().map(|trial| (trial.start_seconds.unwrap(), trial.seconds)).collect();
        assert_eq!(times, [(8.0, 2.0), (10.0, 2.0), (12.0, 1.5)]);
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
