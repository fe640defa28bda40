//! `seqscan checkup`: the other experiments, on one sample and in one budget.

mod site;

use super::bench::Bench;
use super::commit::Commit;
use super::impact::Impact;
use super::lab::{Experiment, Lab};
use super::options::{ForkChoice, TableSize};
use super::parts::Parts;
use super::random::RandomReads;
use super::tune::Tune;
use crate::record::Kind;
use crate::record::Part;
use crate::settings::{CommitAxes, Requirement, SyncMethod};
use crate::units::DataSize;
use anyhow::Result;
use site::Site;
use std::path::PathBuf;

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
        let (paths, forks) = (|| vec![path.clone()], self.forks);
        let usual = CommitAxes { method: vec![SyncMethod::Fdatasync], ..CommitAxes::default() };

        let mut parts = Parts::new(lab);
        parts.run(Part::Scans, 0.25, Ok(Bench::of(paths(), forks)))?;
        parts.run(Part::RandomReads, 0.15, Ok(RandomReads { paths: paths(), forks }))?;
        parts.run(
            Part::Commits,
            0.1,
            commit_dir.map(|directory| Commit { directories: vec![directory], axes: usual }),
        )?;
        parts.run(
            Part::DuringScan,
            0.15,
            Ok(Impact { paths: paths(), forks, skips_search: true, ..Impact::default() }),
        )?;
        parts.run(Part::Readahead, 0.35, may_tune.map(|()| Tune { paths: paths(), forks, readahead_only: true }))?;
        parts.finish()
    }
}
