//! `seqscan impact`: what a scan costs the queries beside it, and the fastest scan that they can bear.

mod drain;
mod search;

use super::lab::{Experiment, Lab, WARMUP};
use super::options::DataChoice;
use crate::command::Command;
use crate::exit::refuse;
use crate::experiment::{guard, reading};
use crate::record::Kind;
use crate::record::{Case, ForegroundPlan, Role, Streams};
use crate::schedule::{Effort, Turn};
use crate::settings::{Bounds, CommitSettings, Expansion, ReadAxes, ReadSettings, Settings, Work, parse};
use crate::units::{KIB, figure, grouped};
use crate::volume::Volume;
use crate::workload::commit::Log;
use crate::workload::foreground::Foreground;
use crate::workload::place::Place;
use crate::workload::read::Coverage;
use anyhow::Result;
use drain::Drain;
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FOREGROUND: &str = "The foreground";
const USUAL_READS: u64 = 200;
const USUAL_COMMITS: u64 = 50;
/// Near a disk's capacity the queue never settles, and its latency is that of the trial's length.
const SUSTAINABLE: f64 = 0.9;
/// With three such trials, even the rarer kind of request has enough for a p99.
const REQUESTS_PER_TRIAL: f64 = 125.0;
const USUAL_TRIAL: Duration = Duration::from_secs(2);
/// Longer trials would leave the default budget too few rounds.
const LONGEST_TRIAL: Duration = Duration::from_millis(3500);
/// A budget has to hold the search and three rounds of six cases.
const TRIALS_PER_BUDGET: u32 = 30;
/// The search only picks the finalists, so its probes may be shorter than a trial.
const PROBE_SHARE: f64 = 0.75;
/// Finding the fastest scan may take this share of the time before the rounds. The search for a gentle one needs the rest.
const FITTING_SHARE: f64 = 0.3;
/// The sustained rate is measured for this long, which is long against a throttle's bursts.
const CAPACITY_TRIAL: Duration = Duration::from_secs(1);
/// A shorter one would be mostly its own start.
const SHORTEST_CAPACITY_TRIAL: Duration = Duration::from_millis(200);
/// Each step that prepares the foreground may take this share of the time that is left.
const PREPARATION_SHARE: f64 = 0.07;
/// A log of this size is written first, to see how large a one there is time for.
const SMALLEST_LOG: u64 = 256 * KIB;

#[derive(clap::Args, Default)]
pub struct Impact {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub forks: DataChoice,
    /// Random 8 KiB reads a second [default: 200, or a third of what the disk can do]
    #[arg(long, value_name = "N", help_heading = FOREGROUND, allow_negative_numbers = true, value_parser = parse::per_second)]
    pub read_rate: Option<u64>,
    /// Add commits, in a test file in this directory
    #[arg(long, value_name = "DIR", help_heading = FOREGROUND)]
    pub commit_dir: Option<PathBuf>,
    /// Commits a second [default: 50, or a third of what the disk can do]
    #[arg(long, value_name = "N", help_heading = FOREGROUND, requires = "commit_dir")]
    #[arg(allow_negative_numbers = true, value_parser = parse::per_second)]
    pub commit_rate: Option<u64>,
    /// The p99 that the foreground may suffer, such as 10ms [default: twice its p99 when idle]
    #[arg(long, value_name = "DURATION", help_heading = FOREGROUND, value_parser = parse::positive_duration)]
    pub max_p99: Option<Duration>,
    #[command(flatten)]
    pub axes: ReadAxes,
    /// Whether to measure only the usual scans.
    #[arg(skip)]
    pub skips_search: bool,
}

/// The rate to schedule. `flag` asked for `asked`, and the idle disk gave `sustained`.
fn affordable(asked: Option<u64>, usual: u64, sustained: f64, [flag, what]: [&str; 2]) -> Result<u64> {
    let most = (SUSTAINABLE * sustained) as u64;
    match asked {
        Some(asked) if asked > most => refuse!(
            "this disk cannot sustain {} {what} a second: even when idle it manages about {}; lower {flag} to {most} or less",
            grouped(asked),
            figure(sustained)
        ),
        Some(asked) => Ok(asked),
        None => Ok(usual.min((sustained / 3.0) as u64).max(1)),
    }
}

impl Impact {
    fn cases(&self, lab: &mut Lab, volume: &Volume) -> Result<Vec<Case>> {
        let mut cases = vec![Case::new(Role::Idle, Settings::Idle)];
        if self.axes == ReadAxes::default() {
            cases.push(Case::new(Role::Read8k, ReadSettings::default()));
            if let Some((role, read)) = reading::asynchronous(lab, volume) {
                cases.push(Case::new(role, read));
            }
        } else {
            let mut expansion = Expansion::new(lab.options.count.is_some());
            let scans = expansion.add(self.axes.combine(volume.tuned(), |io| volume.smallest_read(io))?)?;
            expansion.refuse_idle_readahead()?;
            lab.record.run.ignored = expansion.ignored();
            cases.extend(scans.into_iter().map(|scan| Case::labelled(None, scan)));
        }
        Ok(cases)
    }

    fn foreground(&self, lab: &mut Lab, volume: &Volume, place: Option<Place>) -> Result<Arc<Foreground>> {
        lab.observer.progress(0.0, "checking that the disk can carry the foreground");
        let mut offered = Streams { reads: to_offer(self.read_rate, USUAL_READS), commits: None };
        let mut log = None;
        if let Some(place) = place {
            log = Some(affordable_log(place, time_to_prepare(lab))?);
            offered.commits = Some(to_offer(self.commit_rate, USUAL_COMMITS));
        }
        let time = time_to_prepare(lab).unwrap_or(CAPACITY_TRIAL).clamp(SHORTEST_CAPACITY_TRIAL, CAPACITY_TRIAL);
        let (mut foreground, sustained) = Foreground::new(volume, log)?.sustained(offered, time)?;
        foreground.per_second.reads =
            affordable(self.read_rate, USUAL_READS, sustained.reads, ["--read-rate", "random reads"])?;
        if let Some(commits) = sustained.commits {
            foreground.per_second.commits =
                Some(affordable(self.commit_rate, USUAL_COMMITS, commits, ["--commit-rate", "commits"])?);
        }
        lab.record.run.foreground = Some(ForegroundPlan {
            per_second: foreground.per_second,
            max_p99_seconds: self.max_p99.map(|limit| limit.as_secs_f64()),
            paths: self.paths.iter().map(|path| path.display().to_string()).collect(),
        });
        Ok(Arc::new(foreground))
    }
}

/// The rate to offer the idle disk. It shows that the disk carries a quarter more than was asked for, or else over
/// three times the usual rate.
fn to_offer(asked: Option<u64>, usual: u64) -> u64 {
    (asked.unwrap_or(0) * 5 / 4).max(usual * 7 / 2)
}

fn log_bytes() -> u64 {
    Log::bytes_for(&CommitSettings::usual(String::new()))
}

fn time_left(lab: &Lab) -> Option<Duration> {
    Some(lab.deadline?.saturating_sub(lab.clock.now()))
}

fn time_to_prepare(lab: &Lab) -> Option<Duration> {
    Some(time_left(lab)?.mul_f64(PREPARATION_SHARE))
}

/// A log of the usual size, or as large a one as can be written in `time`.
fn affordable_log(place: Place, time: Option<Duration>) -> Result<Log> {
    let Some(time) = time else { return Log::new(place, log_bytes()) };
    let start = Instant::now();
    let smallest = Log::new(place.clone(), SMALLEST_LOG)?;
    let multiple = (time.div_duration_f64(start.elapsed()) as u64).min(log_bytes() / SMALLEST_LOG);
    if multiple > 1 { Log::new(place, multiple * SMALLEST_LOG) } else { Ok(smallest) }
}

/// Gauges the disk, and fits the cases' queues to the time that is left. A run without a deadline needs neither.
fn limit_queues(lab: &mut Lab, foreground: &Arc<Foreground>) -> Result<Option<Drain>> {
    let Some(left) = time_left(lab) else { return Ok(None) };
    let longest_queue = drain::longest_queue(left);
    let scans = lab.record.cases.iter().filter_map(|case| case.settings.read());
    let most_bytes = scans.map(drain::bytes_in_flight).max().unwrap_or(0);
    let drain = Drain::new(foreground.least_bytes_per_s(drain::GAUGE_BLOCK, most_bytes, longest_queue)?, longest_queue);
    for case in &mut lab.record.cases {
        drain.admit(case, left)?;
    }
    Ok(Some(drain))
}

/// A trial has its usual length, or less in a small budget. A slow foreground needs longer to give enough requests.
fn trial_time(foreground: &Foreground, effort: Effort, cases: usize, left: Option<Duration>) -> Duration {
    let rarest = foreground.per_second.all().copied().min().unwrap_or(1) as f64;
    let for_requests = Duration::from_secs_f64(REQUESTS_PER_TRIAL / rarest).min(LONGEST_TRIAL);
    let usual = effort.budget.map_or(USUAL_TRIAL, |budget| USUAL_TRIAL.min(budget / TRIALS_PER_BUDGET));
    let time = usual.max(for_requests);
    match left {
        // The rounds have at least half of the time. One round has to fit in that, with a trial's time to spare.
        Some(left) => time.min(left / 2 / (cases as u32 + 1)),
        None => time,
    }
}

impl Experiment for Impact {
    fn kind(&self) -> Kind {
        Kind::Impact
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let start = lab.clock.now();
        let mut volume = self.forks.volume(&self.paths)?;
        if self.axes.work.iter().any(|&work| work != Work::None) {
            volume.expect_pages()?;
        }
        let mut loaded = volume.filesystems.clone();
        let mut place = None;
        if let Some(directory) = &self.commit_dir {
            loaded.push(place.insert(Place::new(directory, log_bytes())?).filesystem.clone());
        }
        guard::refuse_live_device(options, &loaded)?;
        let cases = self.cases(lab, &volume)?;
        let effort = lab.effort(cases.len() + search::FINALISTS)?;
        if lab.deadline.is_none() {
            lab.deadline = effort.budget.map(|budget| start + budget);
        }
        let searches = self.axes == ReadAxes::default() && !self.skips_search;
        let most_cases = cases.len() + if searches { search::FINALISTS } else { 0 };
        let mut scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        let volume = Arc::clone(&scanner.volume);
        let foreground = self.foreground(lab, &volume, place)?;
        let mut drain = limit_queues(lab, &foreground)?;

        let time = options.time.unwrap_or(trial_time(&foreground, effort, most_cases, time_left(lab)));
        let bounds = Bounds { time: Some(time), starts_again: true, ..options.bounds() };
        let has_foreground = Cell::new(true);
        let mut run_trial = |case: &Case, turn: Turn| {
            if case.settings == Settings::Idle {
                return foreground.alone(turn.within(bounds).time.unwrap_or(time), turn.seed);
            }
            scanner.foreground = if has_foreground.get() { Some(Arc::clone(&foreground)) } else { None };
            reading::trial(&mut scanner, options, case, bounds, turn)
        };
        let measure = &mut |case: &Case, turn: Turn| {
            let Some(drain) = &mut drain else { return run_trial(case, turn) };
            if !has_foreground.get() {
                drain.admit_probe(&case.settings)?;
            }
            let turn = drain.fit(case, bounds, turn)?;
            let start = Instant::now();
            let trial = run_trial(case, turn)?;
            drain.learn(&trial, start.elapsed().saturating_sub(turn.within(bounds).time.unwrap_or(time)));
            Ok(trial)
        };
        let fitting = reading::fitting(lab, &volume);
        lab.sweep(effort, WARMUP, measure, |scheduler| {
            // The fastest scan is the one that would fill the disk by itself.
            has_foreground.set(false);
            let share = if searches { FITTING_SHARE } else { 1.0 };
            let fitted_by = scheduler.time_left().map(|left| scheduler.now() + left.mul_f64(share));
            let fitted = scheduler.until(fitted_by, |scheduler| fitting.fit_all(scheduler));
            has_foreground.set(true);
            fitted?;
            if searches {
                let search_time = scheduler.time_left().unwrap_or(Command::Impact.default_budget() / 2);
                let probe = Bounds { time: Some(time.mul_f64(PROBE_SHARE)), ..bounds };
                search::add_gentler(scheduler, &volume, probe, search_time)?;
            }
            Ok(())
        })
    }
}
