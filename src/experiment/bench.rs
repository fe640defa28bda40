//! `seqscan bench`: a ladder from read(2) to io_uring that changes one thing at a time.

use super::fit::Fitting;
use super::lab::{Experiment, Lab, WARMUP};
use super::loading::{self, Data};
use super::options::{DataChoice, TableSize};
use crate::experiment::{reading, scratch};
use crate::record::Kind;
use crate::record::{Case, Role};
use crate::schedule::{Effort, Scheduler};
use crate::settings::{Auto, Bounds, Engine, Io, ReadSettings, Settings, Work, parse};
use crate::units::DataSize;
use crate::volume::Volume;
use crate::workload::read::Coverage;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Long enough on any storage. Where it is known to allow less, the scheduler cuts it.
const TRIAL: Duration = Duration::from_millis(1600);

#[derive(clap::Args)]
pub struct Bench {
    /// Files, directories or FILE:RANGE [default: a sample, made here and removed again]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Verify each page (checksum), or count its tuples too (count), on every rung
    #[arg(long, default_value = "none", help_heading = "Reading", value_parser = parse::choice::<Work>())]
    work: Work,
    /// Readers on each device, or auto. More are always tried, and get a rung of their own if they help
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Reading")]
    #[arg(hide_possible_values = true, value_parser = parse::auto_or(parse::threads))]
    threads: parse::AutoOr,
    /// The size of the sample, when there is no PATH
    #[arg(long, default_value = "2GiB", help_heading = "Reading", conflicts_with = "paths", value_parser = DataSize::parse)]
    size: DataSize,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    forks: DataChoice,
}

impl Bench {
    /// The ladder that `bench` runs when it is given no flags.
    pub fn of(paths: Vec<PathBuf>, forks: DataChoice) -> Self {
        Self {
            paths,
            forks,
            work: Work::None,
            threads: Some(1),
            size: DataSize::Bytes(0),
            forecast: TableSize::default(),
        }
    }

    fn ladder(&self, lab: &mut Lab, volume: &Volume) -> Vec<Case> {
        let tuned = volume.tuned();
        let auto = Auto { threads: self.threads.is_none(), ..Auto::default() };
        let plain =
            ReadSettings { work: self.work, threads: self.threads.unwrap_or(1), auto, ..ReadSettings::default() };
        let large = ReadSettings { block_size: tuned.block_size, ..plain.clone() };
        let queued = |engine, io| {
            let auto = Auto { depth: true, block_size: true, ..auto };
            let read = ReadSettings { engine, io, auto, ..large.clone() };
            ReadSettings { depth: read.first_depth(tuned), ..read }
        };
        let lower_rungs = [
            (Role::Read8k, ReadSettings { block_size: volume.page_size(), ..plain }),
            (Role::ReadLarge, large.clone()),
            (Role::UringBuffered, queued(Engine::Uring, Io::Buffered)),
            (Role::ReadDirect, ReadSettings { io: Io::Direct, ..large.clone() }),
        ];
        let mut cases = Vec::new();
        for (role, read) in lower_rungs {
            if reading::offers(lab, volume, &read) {
                cases.push(Case::new(role, read));
            }
        }
        if let Some((role, top)) = reading::asynchronous(lab, volume) {
            cases.push(Case::new(role, queued(top.engine, Io::Direct)));
        }
        cases
    }
}

/// Fits the top rung first. The others take its block size, so that each step still changes one thing.
fn fit(scheduler: &mut Scheduler, fitting: &Fitting) -> Result<()> {
    let top = scheduler.record.cases.len() - 1;
    let ended = fitting.fit(scheduler, top);
    let block_size = scheduler.record.cases[top].settings.read().expect("every rung reads").block_size;
    // The first rung keeps its size of one page.
    for case in scheduler.record.cases.iter_mut().skip(1) {
        if let Settings::Read(read) = &mut case.settings {
            read.block_size = block_size;
        }
    }
    ended?;
    if let Some(more_threads) = fitting.with_more_threads(scheduler, top)? {
        scheduler.record.cases.push(more_threads);
    }
    for index in 0..top {
        fitting.fit(scheduler, index)?;
    }
    Ok(())
}

impl Experiment for Bench {
    fn kind(&self) -> Kind {
        Kind::Bench
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        lab.record.run.table_bytes = self.forecast.table_bytes;
        let mut paths = self.paths.clone();
        // The sample is removed when this is dropped, at the end of the run.
        let sample;
        if paths.is_empty() {
            sample = scratch::sample(lab, Path::new("."), self.size, None)?;
            paths.push(sample.path().into());
        }
        let mut volume = self.forks.volume(&paths)?;
        if self.work != Work::None {
            volume.expect_pages()?;
        }
        let cases = self.ladder(lab, &volume);
        // There may be one more rung, for threads.
        let effort = Effort { shortens: options.allows_short_trials(), ..lab.effort(cases.len() + 1)? };
        let mut scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        let data = if self.paths.is_empty() { Data::Sample } else { Data::Named(&self.paths) };
        loading::mention(lab, &mut scanner, data)?;
        let volume = Arc::clone(&scanner.volume);
        let mut fitting = reading::fitting(lab, &volume);
        // The rungs share one block size, and a very large one would slow those that are buffered.
        fitting.spares_cpu = false;
        let bounds = Bounds { time: options.time.or(Some(TRIAL)), ..options.bounds() };
        let measure = &mut |case: &Case, turn| reading::trial(&mut scanner, options, case, bounds, turn);
        lab.sweep(effort, WARMUP, measure, |scheduler| fit(scheduler, &fitting))
    }
}
