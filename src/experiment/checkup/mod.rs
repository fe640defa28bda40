//! `seqscan checkup`: the other experiments, on one sample and in one budget.

mod site;

use super::bench::Bench;
use super::commit::Commit;
use super::impact::Impact;
use super::lab::{Experiment, Lab};
use super::options::{ForkChoice, TableSize};
use super::parts::{self, Slot};
use super::random::RandomReads;
use super::tune::{SHORTEST_BUDGET, Tune};
use crate::exit::refuse;
use crate::record::Kind;
use crate::record::Part;
use crate::settings::{CommitAxes, Requirement, SyncMethod};
use crate::units::DataSize;
use anyhow::Result;
use site::Site;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Checkup {
    /// A directory to test in; or a data directory or block device, which is only read
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The size of the sample that is made in a directory [default: 2GiB, or what a quarter of the budget can write]
    #[arg(long, value_parser = DataSize::parse)]
    size: Option<DataSize>,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    forks: ForkChoice,
    /// Where to measure commits [default: PATH, unless that is only read]
    #[arg(long, value_name = "DIR")]
    commit_dir: Option<PathBuf>,
    /// Do not try other values of the device's readahead
    #[arg(long)]
    keep_readahead: bool,
    /// Exit 3 unless this holds, as in 'commit-p99<10ms'; may be repeated. The names are mb-per-s, iops,
    /// commits-per-s, read-p99, commit-p99 and scan-time
    #[arg(long, value_name = "RULE", value_parser = Requirement::parse)]
    require: Vec<Requirement>,
}

impl Experiment for Checkup {
    fn kind(&self) -> Kind {
        Kind::Checkup
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.record.run.requirements = self.require.iter().map(|requirement| requirement.text.clone()).collect();
        let Site { path, commit_dir, may_tune, sample: _sample } = Site::prepare(lab, self)?;
        let forks = self.forks;
        let paths = || vec![path.clone()];
        let axes = CommitAxes { method: vec![SyncMethod::Fdatasync], ..CommitAxes::default() };
        let impact = Impact { paths: paths(), forks, skips_search: true, ..Impact::default() };

        let mut shares = Shares::new(lab);
        shares.run(lab, Part::Scans, 0.25, Ok(Bench::of(paths(), forks)))?;
        shares.run(lab, Part::RandomReads, 0.15, Ok(RandomReads { paths: paths(), forks }))?;
        shares.run(
            lab,
            Part::Commits,
            0.1,
            commit_dir.map(|directory| Commit { directories: vec![directory], axes }),
        )?;
        shares.run(lab, Part::DuringScan, 0.15, Ok(impact))?;
        shares.run(
            lab,
            Part::Readahead,
            0.35,
            may_tune.map(|()| Tune { paths: paths(), forks, readahead_only: true }),
        )?;
        if let Some(why) = lab.record.unavailable.get(Part::Scans.name())
            && lab.record.parts.iter().all(|part| !part.complete)
        {
            refuse!("{why}");
        }
        Ok(())
    }
}

/// Gives each part its share of the time that is left.
struct Shares {
    budget: Duration,
    /// The shares of the parts so far.
    done: f64,
}

impl Shares {
    /// A part finishes its round after its allowance, so that is only this much of its time.
    const ALLOWED: f64 = 0.85;

    fn new(lab: &mut Lab) -> Self {
        let budget = lab.options.budget.unwrap_or(lab.record.command.default_budget());
        if lab.options.repeat.is_none() {
            lab.observer.time_left(budget.saturating_sub(lab.clock.now()));
        }
        lab.record.run.budget_seconds = Some(budget.as_secs_f64());
        Self { budget, done: 0.0 }
    }

    fn run(&mut self, lab: &mut Lab, part: Part, share: f64, experiment: Result<impl Experiment>) -> Result<()> {
        let now = lab.clock.now();
        let time = self.budget.saturating_sub(now).mul_f64((share / (1.0 - self.done)).min(1.0)).max(SHORTEST_BUDGET);
        let is_timed = lab.options.repeat.is_none() || lab.options.budget.is_some();
        let slot = Slot {
            allowance: time.mul_f64(Self::ALLOWED).min(self.budget.mul_f64(share)).max(SHORTEST_BUDGET),
            deadline: is_timed.then_some(now + time),
            progress: (self.done, self.done + share),
        };
        self.done += share;
        match experiment {
            Ok(experiment) => parts::run(lab, (part, experiment.kind()), slot, |lab| experiment.measure(lab)),
            Err(why) => {
                lab.leave_out(part.name(), &why);
                Ok(())
            }
        }
    }
}
