//! Races settings against each other within a time budget.
//!
//! Screening rounds drop the clear losers. A few finalists are then measured afresh, and only those trials count, so
//! that a lucky screening cannot pick the winner. Times are seconds since the search began.

use crate::analysis::questions;
use crate::analysis::recommendation::GOOD_ENOUGH;
use crate::record::{Case, Role};
use crate::schedule::{Looks, Scheduler};
use crate::settings::{Pattern, ReadSettings};
use crate::stats;
use crate::units::MB;
use anyhow::Result;
use std::time::Duration;

const FINALISTS: usize = 3;
/// The share of a race's time that screening may take.
pub const SCREENING: f64 = 0.5;
/// The first round may take this share instead, because a candidate that was never measured cannot win.
const FIRST_ROUND: f64 = 0.8;
/// A candidate stays in the screening unless it is this many standard errors short of good enough.
const SCREENING_DOUBT: f64 = 2.0;
/// The final has few places, so it gives less benefit of the doubt.
const FINAL_DOUBT: f64 = 1.0;
/// The spread of log rates that is assumed before any case has two trials.
const ASSUMED_NOISE: f64 = 0.25;
/// The lead-in, a third of a trial, must be long enough for readahead to reach its full window.
const WINDOWS_PER_TRIAL: f64 = 12.0;

/// What a search is asked to do.
pub struct Request {
    /// The time of the run from which the budget counts.
    pub began: Duration,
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
    /// The smallest block that the ring can read.
    pub smallest_block: u64,
}

pub struct Races<'a, 's> {
    pub request: &'a Request,
    scheduler: &'a mut Scheduler<'s>,
    best_mb_per_s: f64,
    /// What the last trial took beyond its own time.
    overhead: f64,
}

fn log_rates(case: &Case) -> Vec<f64> {
    case.scores().into_iter().map(f64::ln).collect()
}

pub fn read(case: &Case) -> ReadSettings {
    case.settings.read().expect("every case here reads").clone()
}

fn are_alike(one: &ReadSettings, other: &ReadSettings) -> bool {
    one.readahead.bytes() == other.readahead.bytes() && one.block_size == other.block_size && one.depth == other.depth
}

impl<'a, 's> Races<'a, 's> {
    pub fn new(request: &'a Request, scheduler: &'a mut Scheduler<'s>) -> Self {
        Self { request, scheduler, best_mb_per_s: 0.0, overhead: 0.0 }
    }

    pub fn cases(&self) -> &[Case] {
        &self.scheduler.record.cases
    }

    fn elapsed(&self) -> Duration {
        self.scheduler.now() - self.request.began
    }

    fn now(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }

    /// The moment when `share` of the time left until `end` has gone.
    pub fn part_way(&self, share: f64, end: f64) -> f64 {
        self.now() + share * (end - self.now())
    }

    /// Warms up with the first case, which also gives a first idea of the rate.
    pub fn warm_up(&mut self, time: Duration) -> Result<()> {
        self.best_mb_per_s = self.scheduler.rehearse(0, time)?.mb_per_s().unwrap_or(0.0);
        Ok(())
    }

    /// Adds a case, and gives its index.
    pub fn add(&mut self, role: Role, settings: ReadSettings) -> usize {
        self.scheduler.record.cases.push(Case::new(role, settings));
        self.cases().len() - 1
    }

    /// Screens `candidates`, which go from small to large. Gives the few that deserve a place in the final.
    pub fn screen(&mut self, role: Role, candidates: Vec<ReadSettings>, end: f64) -> Result<Vec<ReadSettings>> {
        let screening_end = self.part_way(SCREENING, end);
        let mut round_end = self.part_way(FIRST_ROUND, end);
        let mut alive: Vec<usize> = candidates.into_iter().map(|candidate| self.add(role, candidate)).collect();
        let mut looks = Looks::new(self.scheduler.now());
        while self.round(&alive, round_end)? {
            alive = self.contenders(&alive, SCREENING_DOUBT);
            round_end = screening_end;
            if alive.len() <= FINALISTS || self.is_settled(&alive, None, &mut looks) {
                break;
            }
        }
        // The smallest contenders go on, and so does the leader, which they have to measure up to.
        let mut finalists = self.contenders(&alive, FINAL_DOUBT);
        let leader = self.leader(&finalists);
        finalists.truncate(FINALISTS);
        if let Some(leader) = leader
            && !finalists.contains(&leader)
        {
            finalists.push(leader);
        }
        Ok(finalists.into_iter().map(|index| read(&self.cases()[index])).collect())
    }

    /// Measures the finalists afresh. `anchor` is a case that is in the final regardless.
    pub fn run_final(
        &mut self,
        role: Role,
        finalists: Vec<ReadSettings>,
        anchor: Option<usize>,
        end: f64,
    ) -> Result<()> {
        let anchored = anchor.map(|anchor| read(&self.cases()[anchor]));
        let mut runners = Vec::new();
        for finalist in finalists {
            if !anchored.as_ref().is_some_and(|anchored| are_alike(anchored, &finalist)) {
                runners.push(self.add(role, finalist));
            }
        }
        if let Some(anchor) = anchor {
            runners.push(anchor);
        }
        self.rounds(&runners, anchor, end)
    }

    fn leader(&self, among: &[usize]) -> Option<usize> {
        let scores = among.iter().filter_map(|&index| Some((index, stats::mean(&log_rates(&self.cases()[index]))?)));
        scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// The spread of one trial's log rate, from all of these cases together.
    fn noise(&self, among: &[usize]) -> f64 {
        let variances: Vec<f64> =
            among.iter().filter_map(|&index| Some(stats::variation(&self.cases()[index].scores())?.powi(2))).collect();
        stats::mean(&variances).map_or(ASSUMED_NOISE, f64::sqrt)
    }

    /// Keeps the cases that could be good enough, given the benefit of this many standard errors.
    fn contenders(&self, among: &[usize], errors: f64) -> Vec<usize> {
        let Some(leader) = self.leader(among) else { return Vec::new() };
        // The runner-up sets the bar, so that one lucky trial cannot clear the field.
        let others: Vec<usize> = among.iter().copied().filter(|&index| index != leader).collect();
        let runner_up = log_rates(&self.cases()[self.leader(&others).unwrap_or(leader)]);
        let bar = stats::mean(&runner_up).expect("a leader has trials") + GOOD_ENOUGH.ln();
        let noise = self.noise(among);
        let mut contenders = Vec::new();
        for &index in among {
            let own = log_rates(&self.cases()[index]);
            let Some(mean) = stats::mean(&own) else { continue };
            let error = noise * (1.0 / own.len() as f64 + 1.0 / runner_up.len() as f64).sqrt();
            if mean + errors * error >= bar {
                contenders.push(index);
            }
        }
        contenders
    }

    /// Must be asked once after each round, since it counts them.
    fn is_settled(&self, among: &[usize], anchor: Option<usize>, looks: &mut Looks) -> bool {
        let Some(precision) = self.request.precision else { return false };
        looks.after_round(self.scheduler.now()) && questions::is_settled(self.cases(), among, anchor, precision)
    }

    /// Runs rounds until they are settled or the time is up.
    pub fn rounds(&mut self, among: &[usize], anchor: Option<usize>, end: f64) -> Result<()> {
        let mut looks = Looks::new(self.scheduler.now());
        while self.round(among, end)? {
            if self.is_settled(among, anchor, &mut looks) {
                break;
            }
        }
        Ok(())
    }

    /// Measures each case once, as far as there is time. Tells whether it measured any.
    pub fn round(&mut self, among: &[usize], end: f64) -> Result<bool> {
        let mut measured = false;
        for index in self.scheduler.next_round(among) {
            let settings = read(&self.cases()[index]);
            let trials = self.cases()[index].trials.len();
            let mut time = self.trial_seconds(&settings);
            let room = end - self.now() - self.drain_seconds(&settings) - self.overhead;
            let mut fits = time <= room;
            if trials == 0 {
                // One short trial is better than none, even at some cost to the next race.
                let twice_its_share = 2.0 * room / among.len() as f64;
                time = twice_its_share.clamp(time / 4.0, time);
                fits = time <= room || self.now() + time + self.overhead < self.request.budget.as_secs_f64();
            }
            if fits && trials < self.request.repeat {
                self.measure(index, time)?;
                measured = true;
            }
        }
        Ok(measured)
    }

    /// How long reading this many bytes takes, at the best rate so far.
    fn seconds_for(&self, bytes: u64) -> f64 {
        if self.best_mb_per_s > 0.0 { bytes as f64 / MB / self.best_mb_per_s } else { 0.0 }
    }

    fn trial_seconds(&self, settings: &ReadSettings) -> f64 {
        if let Some(time) = self.request.trial_time {
            return time.as_secs_f64();
        }
        // A search needs room for a hundred trials, and a long budget is better spent on longer ones.
        let budget = self.request.budget.as_secs_f64();
        let shortest = (budget / 300.0).clamp(0.4, 2.0).min(budget / 100.0);
        (WINDOWS_PER_TRIAL * self.seconds_for(window_bytes(settings))).clamp(shortest, budget / 30.0)
    }

    /// How long the reads that a trial leaves in flight will take.
    fn drain_seconds(&self, settings: &ReadSettings) -> f64 {
        self.seconds_for(2 * window_bytes(settings) + settings.block_size * u64::from(settings.depth))
    }

    fn measure(&mut self, index: usize, time: f64) -> Result<()> {
        let start = self.now();
        self.scheduler.expect(self.request.budget.saturating_sub(self.elapsed()));
        let trial = self.scheduler.trial(index, Some(Duration::from_secs_f64(time)))?;
        let seconds = trial.seconds;
        self.best_mb_per_s = self.best_mb_per_s.max(trial.mb_per_s().unwrap_or(0.0));
        self.overhead = (self.now() - start - seconds).max(0.0);
        Ok(())
    }
}

/// The readahead that a case uses. Random reads use none.
fn window_bytes(settings: &ReadSettings) -> u64 {
    if settings.pattern == Pattern::Sequential { settings.readahead.bytes().unwrap_or(0) } else { 0 }
}
