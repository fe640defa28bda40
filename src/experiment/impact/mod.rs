//! `seqscan impact`: what a scan costs the queries beside it, and the fastest scan that they can bear.

mod search;

use super::lab::{self, Experiment, Lab, WARMUP};
use super::options::ForkChoice;
use crate::command::Command;
use crate::exit::refuse;
use crate::record::Kind;
use crate::record::{Case, ForegroundPlan, Role, Streams};
use crate::schedule::{Effort, Turn};
use crate::settings::{Bounds, CommitSettings, Expansion, ReadAxes, ReadSettings, Settings, Work, parse};
use crate::units::{figure, grouped};
use crate::volume::Volume;
use crate::workload::commit::Log;
use crate::workload::foreground::Foreground;
use crate::workload::place::Place;
use crate::workload::read::Coverage;
use anyhow::Result;
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const FOREGROUND: &str = "The foreground";
const USUAL_READS: u64 = 200;
const USUAL_COMMITS: u64 = 50;
/// Near a disk's capacity the queue never settles, and its latency is that of the trial's length.
const SUSTAINABLE: f64 = 0.9;
/// With three such trials, even the rarer kind of request has enough for a p99.
const REQUESTS_PER_TRIAL: f64 = 125.0;

#[derive(clap::Args, Default)]
pub struct Impact {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub forks: ForkChoice,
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
            cases.extend(lab.asynchronous(volume).map(|(role, read)| Case::new(role, read)));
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
        let log = place.map(|place| Log::new(place, log_bytes())).transpose()?;
        let offer = |asked: Option<u64>, usual: u64| (asked.unwrap_or(0) * 5 / 4).max(usual * 7 / 2);
        let commits = log.as_ref().map(|_| offer(self.commit_rate, USUAL_COMMITS));
        let (mut foreground, sustained) =
            Foreground::new(volume, log)?.sustained(Streams { reads: offer(self.read_rate, USUAL_READS), commits })?;
        let commits = sustained
            .commits
            .map(|sustained| affordable(self.commit_rate, USUAL_COMMITS, sustained, ["--commit-rate", "commits"]));
        foreground.per_second = Streams {
            reads: affordable(self.read_rate, USUAL_READS, sustained.reads, ["--read-rate", "random reads"])?,
            commits: commits.transpose()?,
        };
        lab.record.run.foreground = Some(ForegroundPlan {
            per_second: foreground.per_second,
            max_p99_seconds: self.max_p99.map(|limit| limit.as_secs_f64()),
            paths: self.paths.iter().map(|path| path.display().to_string()).collect(),
        });
        Ok(Arc::new(foreground))
    }
}

fn log_bytes() -> u64 {
    Log::bytes_for(&CommitSettings::usual(String::new()))
}

/// Two seconds, or less in a small budget; but longer for a slow foreground.
fn trial_time(foreground: &Foreground, effort: Effort) -> Duration {
    let rarest = foreground.per_second.all().copied().min().unwrap_or(1) as f64;
    let usual = effort.budget.map_or(2.0, |budget| (budget.as_secs_f64() / 30.0).min(2.0));
    Duration::from_secs_f64((REQUESTS_PER_TRIAL / rarest).min(3.5).max(usual))
}

impl Experiment for Impact {
    fn kind(&self) -> Kind {
        Kind::Impact
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let (options, mut volume) = (lab.options, self.forks.volume(&self.paths)?);
        if self.axes.work.iter().any(|&work| work != Work::None) {
            volume.expect_pages()?;
        }
        let place = self.commit_dir.as_deref().map(|directory| Place::new(directory, log_bytes())).transpose()?;
        let loaded: Vec<_> =
            volume.filesystems.iter().chain(place.iter().map(|place| &place.filesystem)).cloned().collect();
        lab.refuse_live_device(&loaded)?;
        let cases = self.cases(lab, &volume)?;
        let effort = lab.effort(cases.len() + search::FINALISTS)?;
        let mut scanner = lab.scanner(volume, cases, Coverage::Spread, options.allow_live)?;
        let volume = Arc::clone(&scanner.volume);
        let foreground = self.foreground(lab, &volume, place)?;

        let time = options.time.unwrap_or(trial_time(&foreground, effort));
        let (bounds, fitting) = (Bounds { time: Some(time), starts_again: true, ..options.bounds() }, Cell::new(false));
        let measure = &mut |case: &Case, turn: Turn| {
            scanner.foreground = Some(Arc::clone(&foreground)).filter(|_| !fitting.get());
            match case.settings {
                Settings::Idle => foreground.alone(turn.within(bounds).time.unwrap_or(time), turn.seed),
                _ => lab::read(&mut scanner, options, case, bounds, turn),
            }
        };
        lab.sweep(effort, WARMUP, measure, |scheduler| {
            // The fastest scan is the one that would fill the disk by itself.
            fitting.set(true);
            lab::fit_all(scheduler, &volume, options)?;
            fitting.set(false);
            if self.axes == ReadAxes::default() && !self.skips_search {
                let end = effort.budget.unwrap_or(Command::Impact.default_budget()) / 2;
                search::add_gentler(scheduler, &volume, Bounds { time: Some(time.mul_f64(0.75)), ..bounds }, end)?;
            }
            Ok(())
        })
    }
}
