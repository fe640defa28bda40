//! `seqscan write`.

use super::config::{self, CASES, built_in};
use super::options::{self, Shared};
use super::{console, session};
use crate::engine::Bounds;
use crate::exit::{self, refusal, refuse};
use crate::host::machine;
use crate::limits;
use crate::record::{Case, Command, DatasetFacts, FilesystemFacts};
use crate::settings::{Axes, Cache, Engine, Expansion, Flush, Io, Pattern, Settings, Tuned, cross, parse_choice};
use crate::units::{DataSize, parse_count, seconds_text, size_text};
use crate::write::{self, Place, Workload};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

const BUILT_IN: &[(&str, &str)] = built_in!("write-stall", "write-block-size", "write-flush");
/// Past the kernel's usual dirty expiry of 30 s.
const TRIAL: Duration = Duration::from_secs(45);
const DEFAULTS: Tuned = Tuned { block_size: crate::page::DEFAULT_SIZE, depth: 16 };

#[derive(clap::Args, Clone)]
pub struct Args {
    /// Directories in which to make a scratch file; several are compared
    #[arg(value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// A TOML file of these flags, or a built-in one: write-stall, write-block-size, write-flush
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// List the cases and the expected time, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// The size of the scratch file
    #[arg(long, default_value = "80MiB", value_parser = DataSize::parse)]
    size: DataSize,
    /// A write that blocks this long is a stall
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = options::positive_duration)]
    stall: Duration,
    /// Blocks per point of the timeline
    #[arg(long, value_name = "N", default_value = "40000", value_parser = |text: &str| parse_count(text, 1, limits::COUNT))]
    interval: u64,

    /// Bytes per write [default: 8k]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::block_size)]
    block_size: Vec<u64>,
    /// random or sequential
    #[arg(long, value_name = "LIST", default_value = "random", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Pattern>)]
    pattern: Vec<Pattern>,
    /// Blocks written in order before the next random jump [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::run_length)]
    run_length: Vec<u64>,
    /// buffered or direct
    #[arg(long, value_name = "LIST", default_value = "buffered", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Io>)]
    io: Vec<Io>,
    /// sync or uring
    #[arg(long, value_name = "LIST", default_value = "sync", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Engine>)]
    engine: Vec<Engine>,
    /// Writes in flight, for uring [default: 16]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::depth)]
    depth: Vec<u32>,
    /// none; a size, to start write-back after that much; background, a thread that starts it
    /// steadily; or each, fdatasync after every write
    #[arg(long, value_name = "LIST", default_value = "none", help_heading = CASES, value_delimiter = ',', value_parser = Flush::parse)]
    flush: Vec<Flush>,

    #[command(flatten)]
    shared: Shared,
}

impl Args {
    fn cases(&self, places: &[Place], file_bytes: u64) -> Result<Vec<Settings>> {
        if self.engine.contains(&Engine::TokioUring) || self.io.contains(&Io::Dontcache) {
            refuse!("write has the engines sync and uring, and buffered and direct I/O; choose among those");
        }
        if let Some(&block) = self
            .block_size
            .iter()
            .chain([&DEFAULTS.block_size])
            .take(self.block_size.len().max(1))
            .find(|&&block| block > file_bytes)
        {
            refuse!("a block of {} does not fit the scratch file; raise --size", size_text(block));
        }
        let Self { engine, io, block_size, depth, pattern, run_length, .. } = self.clone();
        let mut cases = Axes { engine, io, block_size, depth, pattern, run_length, ..Axes::default() }
            .combine(DEFAULTS, DEFAULTS.block_size)?;
        cross(&mut cases, &self.flush, |case, flush| case.flush = Some(flush))?;
        cross(&mut cases, places, |case, place| case.directory = Some(place.directory.display().to_string()))?;
        Ok(cases)
    }
}

struct Plan {
    places: Vec<Place>,
    expansion: Expansion,
    workload: Workload,
    bounds: Bounds,
    repeat: u64,
}

impl Plan {
    fn new(groups: &[(Option<String>, Args)]) -> Result<Self> {
        let (args, shared) = (&groups[0].1, &groups[0].1.shared);
        if args.paths.is_empty() {
            refuse!("nowhere to write; name a DIR, or set `paths` in the config file");
        }
        let file_bytes = args.size.bytes(machine::memory()?.mem_total);
        let places = args.paths.iter().map(|path| Place::new(path, file_bytes)).collect::<Result<Vec<_>>>()?;
        let mut expansion = Expansion::default();
        for (name, group) in groups {
            expansion.add(name.as_deref(), group.cases(&places, file_bytes)?, false)?;
        }
        let unbounded = shared.time.is_none() && shared.count.is_none();
        // One long look for stalls needs no repeats; a comparison does.
        let repeat = shared.repeat.unwrap_or(if unbounded && expansion.cases.len() == 1 { 1 } else { 3 });
        session::check_trials(expansion.cases.len(), repeat, limits::WRITE_TRIALS)?;
        let bounds = Bounds { time: shared.time.or(unbounded.then_some(TRIAL)), ..shared.bounds() };
        Ok(Self {
            places,
            expansion,
            workload: Workload { file_bytes, stall: args.stall, interval_blocks: args.interval },
            bounds,
            repeat,
        })
    }

    fn place_of(&self, case: &Settings) -> Result<&Place> {
        let found = self.places.iter().find(|place| case.directory == Some(place.directory.display().to_string()));
        found.ok_or_else(|| refusal!("a case has no directory"))
    }

    fn describe(&self) -> String {
        let trials = self.expansion.cases.len() as f64 * self.repeat as f64;
        let time = match self.bounds.time {
            Some(time) => format!(
                "{}, plus filling and syncing the file for each trial",
                seconds_text(trials * time.as_secs_f64())
            ),
            None => "as long as --count writes take in each trial".into(),
        };
        format!("{}Expected time: {time}.\n", session::list_cases(&self.expansion, self.repeat))
    }
}

pub fn run(args: Args) -> Result<u8> {
    let groups = match &args.config {
        Some(named) => config::resolve(named, BUILT_IN)?,
        None => vec![(None, args)],
    };
    let args = &groups[0].1;
    if args.dry_run {
        console::print(&Plan::new(&groups)?.describe())?;
        return Ok(exit::MEASURED);
    }
    session::run(Command::Write, &args.shared, |session| {
        session.used_config(args.config.as_deref());
        session.protect([])?;
        let plan = Plan::new(&groups)?;
        plan.expansion.cases.iter().try_for_each(|(_, case)| plan.place_of(case)?.admit(case))?;

        let record = &mut session.record;
        let facts = |place: &Place| FilesystemFacts {
            directories: vec![place.directory.display().to_string()],
            ..place.filesystem.facts()
        };
        record.machine.filesystems = plan.places.iter().map(facts).collect();
        record.dataset = DatasetFacts { files: 1, bytes: plan.workload.file_bytes, page_size: None };
        record.run.stall_seconds = Some(args.stall.as_secs_f64());
        record.run.ignored = plan.expansion.ignored();
        let case = |(name, settings): (Option<String>, Settings)| Case {
            name,
            settings: Settings { cache: Cache::AsIs, ..settings },
            ..Case::default()
        };
        record.cases = plan.expansion.cases.iter().cloned().map(case).collect();
        // Filling the file before each trial is warm-up enough.
        session.sweep(plan.repeat, Duration::ZERO, |case, turn| {
            write::measure(
                plan.place_of(&case.settings)?,
                &case.settings,
                plan.workload,
                turn.limit(plan.bounds),
                turn.seed,
            )
        })
    })
}
