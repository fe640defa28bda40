//! `seqscan bench`: a ladder from read(2) to io_uring that changes one thing at a time.

use super::fit::Fitter;
use super::lab::{self, Experiment, Lab, WARMUP};
use super::options::{ForkChoice, Options, TableSize};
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
    forks: ForkChoice,
}

impl Bench {
    /// With no flags.
    pub fn of(paths: Vec<PathBuf>, forks: ForkChoice) -> Self {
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
        let (tuned, auto) = (volume.tuned(), Auto { threads: self.threads.is_none(), ..Auto::default() });
        let plain =
            ReadSettings { work: self.work, threads: self.threads.unwrap_or(1), auto, ..ReadSettings::default() };
        let large = ReadSettings { block_size: tuned.block_size, ..plain.clone() };
        let queued = |engine, io| {
            let read =
                ReadSettings { engine, io, auto: Auto { depth: true, block_size: true, ..auto }, ..large.clone() };
            ReadSettings { depth: read.first_depth(tuned), ..read }
        };
        let mut rungs = vec![
            (Role::Read8k, ReadSettings { block_size: volume.page_size(), ..plain }),
            (Role::ReadLarge, large.clone()),
            (Role::UringBuffered, queued(Engine::Uring, Io::Buffered)),
            (Role::ReadDirect, ReadSettings { io: Io::Direct, ..large.clone() }),
        ];
        rungs.retain(|(_, read)| lab.offers(volume, read));
        rungs.extend(lab.asynchronous(volume).map(|(role, top)| (role, queued(top.engine, Io::Direct))));
        rungs.into_iter().map(|(role, read)| Case::new(role, read)).collect()
    }
}

/// Fits the top rung first. The others take its block size, so that each step still changes one thing.
fn fit(scheduler: &mut Scheduler, volume: &Volume, options: &Options) -> Result<()> {
    if volume.devices.is_empty() {
        return Ok(());
    }
    let top = scheduler.record.cases.len() - 1;
    let mut fitter = Fitter::new(scheduler, volume, top);
    fitter.fit(options.warms_up())?;
    let (block_size, more_threads) = (fitter.read.block_size, fitter.more_threads(options.warms_up())?);
    fitter.finish();
    for index in 0..top {
        if let Case { settings: Settings::Read(read), .. } = &mut scheduler.record.cases[index]
            && index > 0
        {
            read.block_size = block_size;
        }
        let mut fitter = Fitter::new(scheduler, volume, index);
        fitter.fit(options.warms_up())?;
        fitter.finish();
    }
    scheduler
        .record
        .cases
        .extend(more_threads.map(|(read, probes)| Case { probes, ..Case::new(Role::MoreThreads, read) }));
    Ok(())
}

impl Experiment for Bench {
    fn kind(&self) -> Kind {
        Kind::Bench
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        lab.record.run.table_bytes = self.forecast.table_bytes;
        let sample = self.paths.is_empty().then(|| lab.sample(Path::new("."), self.size, None)).transpose()?;
        let mut volume =
            self.forks.volume(&sample.as_ref().map_or(self.paths.clone(), |sample| vec![sample.path().into()]))?;
        if self.work != Work::None {
            volume.expect_pages()?;
        }
        let cases = self.ladder(lab, &volume);
        // There may be one more rung, for threads.
        let effort = Effort { shortens: options.allows_short_trials(), ..lab.effort(cases.len() + 1)? };
        let mut scanner = lab.scanner(volume, cases, Coverage::Spread, options.allow_live)?;
        let (volume, bounds) =
            (Arc::clone(&scanner.volume), Bounds { time: options.time.or(Some(TRIAL)), ..options.bounds() });
        let measure = &mut |case: &Case, turn| lab::read(&mut scanner, options, case, bounds, turn);
        lab.sweep(effort, WARMUP, measure, |scheduler| fit(scheduler, &volume, options))
    }
}
