//! Races settings against each other within a time budget.
//!
//! Screening rounds drop the clear losers. A few finalists are then measured afresh, and only those trials count, so
//! that a lucky screening cannot pick the winner. Times are seconds since the search began.
//!
//! A short budget gets fewer candidates and fewer finalists, never trials that are too short to mean anything.

use crate::analysis::questions;
use crate::analysis::recommendation::{FEWEST_WINDOWS, GOOD_ENOUGH, LONGEST_TRIAL_SHARE, window_fits};
use crate::record::{Case, Role};
use crate::schedule::{Looks, Scheduler};
use crate::settings::{Pattern, PostgresReads, ReadSettings};
use crate::stats;
use crate::units::MB;
use anyhow::Result;
use std::time::Duration;

pub const FINALISTS: usize = 3;
/// The share of a race's time that screening may take.
pub const SCREENING: f64 = 0.5;
/// A verdict needs this many rounds, so the final takes no more runners than can have them.
const FEWEST_ROUNDS: usize = 3;
/// A candidate stays in the screening unless it is this many standard errors short of good enough.
const SCREENING_DOUBT: f64 = 2.0;
/// The final has few places, so it gives less benefit of the doubt.
const FINAL_DOUBT: f64 = 1.0;
/// The spread of log rates that is assumed before any case has two trials.
const ASSUMED_NOISE: f64 = 0.25;
/// The lead-in, a third of a trial, must be long enough for readahead to reach its full window.
const WINDOWS_PER_TRIAL: f64 = 12.0;
/// A throttle grants its requests every tenth of a second, and a trial must span two of those after its lead-in.
const SHORTEST_TRIAL_SECONDS: f64 = 0.3;
/// A trial must be long against the device's latency.
const WAITS_PER_TRIAL: f64 = 8.0;
/// The present value is measured however large its window, but for no more than this share of the budget.
const PRESENT_TRIAL_SHARE: f64 = 0.25;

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
    /// Buffered read(2), or a server's scan, as the device is now.
    pub present: ReadSettings,
    /// The server whose bitmap scans a new readahead is tried on.
    pub bitmap_server: PostgresReads,
    pub tunes_readahead: bool,
    pub tunes_ring: bool,
    /// The smallest block that the ring can read.
    pub smallest_block: u64,
}

pub struct Races<'a, 's> {
    pub request: &'a Request,
    scheduler: &'a mut Scheduler<'s>,
    best_mb_per_s: f64,
    /// How long the slower reads of the present value wait for the device.
    wait_seconds: f64,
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
        Self { request, scheduler, best_mb_per_s: 0.0, wait_seconds: 0.0, overhead: 0.0 }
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

    /// Gives the present value a trial before any other, since nothing can be said without one.
    pub fn measure_present(&mut self, present: usize) -> Result<()> {
        self.scheduler.next_round(&[present]);
        self.measure(present, self.trial_seconds(&self.request.present))?;
        let latency = self.cases()[present].trials.last().and_then(|trial| trial.latency);
        self.wait_seconds = latency.map_or(0.0, |latency| latency.p99_us / 1e6);
        Ok(())
    }

    /// Adds a case, and gives its index.
    pub fn add(&mut self, role: Role, settings: ReadSettings) -> usize {
        self.scheduler.record.cases.push(Case::new(role, settings));
        self.cases().len() - 1
    }

    /// Screens `candidates`, the likeliest first. Gives the few that deserve a place in the final, the best first.
    pub fn screen(&mut self, role: Role, candidates: Vec<ReadSettings>, end: f64) -> Result<Vec<ReadSettings>> {
        let screening_end = self.part_way(SCREENING, end);
        let candidates = candidates.into_iter().map(|candidate| self.add(role, candidate)).collect();
        let mut looks = Looks::new(self.scheduler.now());
        let mut alive = self.first_round(candidates, screening_end)?;
        alive.sort_by_key(|&index| {
            let settings = read(&self.cases()[index]);
            (settings.readahead.bytes(), settings.block_size)
        });
        loop {
            alive = self.contenders(&alive, SCREENING_DOUBT);
            if alive.len() <= FINALISTS || self.is_settled(&alive, None, &mut looks) {
                break;
            }
            if !self.round(&alive, screening_end)? {
                break;
            }
        }
        Ok(self.finalists(&alive).into_iter().map(|index| read(&self.cases()[index])).collect())
    }

    /// Measures as many of the `waiting` cases as there is time for, in their order. Gives those that it measured.
    fn first_round(&mut self, mut waiting: Vec<usize>, end: f64) -> Result<Vec<usize>> {
        self.scheduler.next_round(&waiting);
        let mut measured = Vec::new();
        loop {
            // A race needs one candidate, even at some cost to the next race.
            let end = if measured.is_empty() { self.budget_seconds() } else { end };
            // Each trial may show the disk to be faster, so a window that was too large gets another look.
            let next = waiting.iter().position(|&index| {
                let settings = read(&self.cases()[index]);
                self.is_measurable(&settings) && self.now() + self.cost_seconds(&settings) <= end
            });
            let Some(next) = next else { return Ok(measured) };
            let index = waiting.remove(next);
            self.measure(index, self.trial_seconds(&read(&self.cases()[index])))?;
            measured.push(index);
        }
    }

    /// Picks from cases that go from small to large. The smallest that looks good enough comes first, then the leader,
    /// which it has to measure up to, and then the smallest contenders.
    fn finalists(&self, alive: &[usize]) -> Vec<usize> {
        let contenders = self.contenders(alive, FINAL_DOUBT);
        let Some(leader) = self.leader(&contenders) else { return Vec::new() };
        let mean = |index: usize| stats::mean(&self.cases()[index].scores()).unwrap_or(0.0);
        let smallest_good = contenders.iter().copied().find(|&index| mean(index) >= GOOD_ENOUGH * mean(leader));
        let mut finalists = vec![smallest_good.unwrap_or(leader)];
        for index in [leader].into_iter().chain(contenders.into_iter().take(FINALISTS)) {
            if !finalists.contains(&index) {
                finalists.push(index);
            }
        }
        finalists
    }

    /// Measures afresh as many of the finalists as there is time for, and at least the first. `anchor` is a case that
    /// is in the final regardless.
    pub fn run_final(
        &mut self,
        role: Role,
        finalists: Vec<ReadSettings>,
        anchor: Option<usize>,
        end: f64,
    ) -> Result<()> {
        let rounds = FEWEST_ROUNDS.min(self.request.repeat) as f64;
        let mut runners = Vec::new();
        if let Some(anchor) = anchor {
            runners.push(anchor);
        }
        let least_runners = runners.len() + 1;
        for finalist in finalists {
            let running: Vec<ReadSettings> = runners.iter().map(|&index| read(&self.cases()[index])).collect();
            if running.iter().any(|runner| are_alike(runner, &finalist)) {
                continue;
            }
            let round_seconds: f64 = running.iter().chain([&finalist]).map(|runner| self.cost_seconds(runner)).sum();
            if runners.len() < least_runners || self.now() + rounds * round_seconds <= end {
                runners.push(self.add(role, finalist));
            }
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
            // A case gets its first trial even at some cost to the next race.
            let end = if trials == 0 { self.budget_seconds() } else { end };
            if trials < self.request.repeat && self.now() + self.cost_seconds(&settings) <= end {
                self.measure(index, self.trial_seconds(&settings))?;
                measured = true;
            }
        }
        Ok(measured)
    }

    /// How long reading this many bytes takes, at the best rate so far.
    fn seconds_for(&self, bytes: u64) -> f64 {
        if self.best_mb_per_s > 0.0 { bytes as f64 / MB / self.best_mb_per_s } else { 0.0 }
    }

    fn budget_seconds(&self) -> f64 {
        self.request.budget.as_secs_f64()
    }

    /// Whether a trial that means something is short enough for this budget. A length that the user gave always is.
    fn is_measurable(&self, settings: &ReadSettings) -> bool {
        self.request.trial_time.is_some()
            || window_fits(burst_bytes(settings), self.best_mb_per_s, self.budget_seconds())
    }

    fn trial_seconds(&self, settings: &ReadSettings) -> f64 {
        if let Some(time) = self.request.trial_time {
            return time.as_secs_f64();
        }
        // A search would like room for a hundred trials, and a long budget is better spent on longer ones.
        let budget = self.budget_seconds();
        let usual = (budget / 300.0).clamp(0.4, 2.0).min(budget / 100.0);
        let wanted = (WINDOWS_PER_TRIAL * self.seconds_for(window_bytes(settings))).clamp(usual, budget / 30.0);
        let for_windows = (FEWEST_WINDOWS * self.seconds_for(burst_bytes(settings))).min(PRESENT_TRIAL_SHARE * budget);
        let for_waits = (WAITS_PER_TRIAL * self.wait_seconds).min(LONGEST_TRIAL_SHARE * budget);
        wanted.max(for_windows).max(for_waits).max(SHORTEST_TRIAL_SECONDS)
    }

    /// What a trial takes from the budget.
    fn cost_seconds(&self, settings: &ReadSettings) -> f64 {
        self.trial_seconds(settings) + self.drain_seconds(settings) + self.overhead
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

/// The readahead that a case uses, which is one window for each process of a parallel scan. Random reads use none.
fn window_bytes(settings: &ReadSettings) -> u64 {
    if settings.pattern == Pattern::Random {
        return 0;
    }
    settings.readahead.bytes().unwrap_or(0) * u64::from(settings.postgres.map_or(1, PostgresReads::processes))
}

/// What a trial has to read several times over: the window, or half of the queue, which is refilled more evenly.
fn burst_bytes(settings: &ReadSettings) -> u64 {
    window_bytes(settings).max(settings.block_size * u64::from(settings.depth) / 2)
}
