//! `seqscan scan`: exactly the settings given, from flags or a config file.

use super::config::{self, CASES, built_in};
use super::options::{self, Readahead, Shared};
use super::{console, session};
use crate::dataset::total_bytes;
use crate::engine::Bounds;
use crate::exit::{self, refuse};
use crate::limits;
use crate::record::{Case, Command};
use crate::report::fio;
use crate::settings::{Advice, Axes, Cache, Engine, Expansion, Io, Pattern, Settings, Work, parse_choice};
use crate::target::Target;
use crate::trial::Coverage;
use crate::units::{MB, Parsed, seconds_text};
use anyhow::Result;
use std::path::PathBuf;

const BUILT_IN: &[(&str, &str)] = built_in!(
    "readahead",
    "async-vs-sync",
    "queue-depth",
    "block-size",
    "cpu-ceiling",
    "threads",
    "cold-vs-warm",
    "random-mix"
);

#[derive(clap::Args, Clone)]
pub struct Args {
    /// Files, directories or FILE:RANGE, such as 16384:0-65536 (8 KiB blocks) or 16384:0-512MiB
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A TOML file of these flags, or a built-in one: readahead, async-vs-sync, queue-depth,
    /// block-size, cpu-ceiling, threads, cold-vs-warm, random-mix
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// List the cases and the expected time, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the equivalent fio job, and measure nothing
    #[arg(long, conflicts_with = "dry_run")]
    print_fio: bool,

    /// sync, uring or tokio-uring [default: uring]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Engine>)]
    engine: Vec<Engine>,
    /// buffered, direct or dontcache [default: direct; buffered for sync, or where another setting needs the cache]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Io>)]
    io: Vec<Io>,
    /// Bytes per request [default: tuned to the device; 8k for sync and for random reads]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::block_size)]
    block_size: Vec<u64>,
    /// Requests in flight per thread [default: tuned to the device]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::depth)]
    depth: Vec<u32>,
    /// Readers, each with its own share of the data [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::threads)]
    threads: Vec<u32>,
    /// cold, warm, as-is, or the share that is cached, such as 50% [default: cold]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = Cache::parse)]
    cache: Vec<Cache>,
    /// posix_fadvise: normal, sequential or random [default: normal]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Advice>)]
    advice: Vec<Advice>,
    /// Size of a WILLNEED window kept ahead of the reader [default: 0]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::window)]
    prefetch: Vec<u64>,
    /// sequential or random [default: sequential]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Pattern>)]
    pattern: Vec<Pattern>,
    /// Blocks read in order before the next random jump [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = options::run_length)]
    run_length: Vec<u64>,
    /// none, checksum (verify each page) or count (and count tuples) [default: none]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse_choice::<Work>)]
    work: Vec<Work>,
    /// Let a kernel thread poll the submission queue; --sqpoll=false,true compares
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    sqpoll: Vec<bool>,

    #[command(flatten)]
    readahead: Readahead,
    #[command(flatten)]
    shared: Shared,
}

fn switch(text: &str) -> Parsed<bool> {
    text.trim().to_lowercase().parse().map_err(|_| "expected true or false".into())
}

impl Args {
    fn axes(&self) -> Axes {
        let Self {
            engine,
            io,
            block_size,
            depth,
            threads,
            cache,
            advice,
            prefetch,
            pattern,
            run_length,
            work,
            sqpoll,
            ..
        } = self.clone();
        let readahead = self.readahead.bytes();
        Axes {
            engine,
            io,
            block_size,
            depth,
            threads,
            cache,
            readahead,
            advice,
            prefetch,
            pattern,
            run_length,
            work,
            sqpoll,
        }
    }
}

type Groups = [(Option<String>, Args)];

fn prepare(groups: &Groups) -> Result<(Target, Expansion)> {
    let args = &groups[0].1;
    if args.paths.is_empty() {
        refuse!("nothing to scan; name a PATH, or set `paths` in the config file");
    }
    let mut target = Target::new(&args.paths)?;
    if groups.iter().flat_map(|(_, group)| &group.work).any(|&work| work != Work::None) {
        target.expect_pages()?;
    }
    let mut expansion = Expansion::default();
    for (name, group) in groups {
        expansion.add(
            name.as_deref(),
            group.axes().combine(target.tuned(), target.page_size())?,
            args.shared.count.is_some(),
        )?;
    }
    expansion.refuse_idle_readahead()?;
    session::check_trials(expansion.cases.len(), args.shared.repeat.unwrap_or(session::REPEAT), limits::TRIALS)?;
    Ok((target, expansion))
}

pub fn run(args: Args) -> Result<u8> {
    let groups = match &args.config {
        Some(named) => config::resolve(named, BUILT_IN)?,
        None => vec![(None, args)],
    };
    let args = &groups[0].1;
    let bounds = args.shared.bounds();
    if args.dry_run || args.print_fio {
        let (target, expansion) = prepare(&groups)?;
        let cases = || expansion.cases.iter().map(|(_, settings)| settings);
        target.dataset.notes.iter().for_each(console::message);
        if args.print_fio {
            console::print(&fio::job_file(&target.dataset, cases(), bounds)?)?;
        } else {
            console::print(&plan(&target, &expansion, &args.shared))?;
            target
                .admit(cases(), args.shared.allow_live)
                .unwrap_or_else(|error| console::message(format!("a real run would stop: {error:#}")));
        }
        return Ok(exit::MEASURED);
    }
    session::run(Command::Scan, &args.shared, |session| {
        session.used_config(args.config.as_deref());
        let (target, expansion) = prepare(&groups)?;
        session.record.run.ignored = expansion.ignored();
        let cases =
            expansion.cases.into_iter().map(|(name, settings)| Case { name, settings, ..Case::default() }).collect();
        let scanner = session.scanner(target, cases, Coverage::Whole, args.shared.allow_live)?;
        session.sweep_reads(scanner, |_| bounds)
    })
}

/// Nothing has been measured, so the time is given for a fast device and for a slow one.
fn plan(target: &Target, expansion: &Expansion, shared: &Shared) -> String {
    let (repeat, Bounds { time, count, .. }) = (shared.repeat.unwrap_or(session::REPEAT), shared.bounds());
    let total = total_bytes(&target.dataset.spans) as f64;
    let seconds = |mb_per_s: f64, jumps_per_s: f64| {
        let trial = |case: &Settings| {
            let run = (case.run_length * case.block_size) as f64;
            let bytes = count.map_or(total, |runs| runs as f64 * run);
            let seconds = match case.pattern {
                Pattern::Sequential => bytes.min(total) / MB / mb_per_s,
                Pattern::Random => bytes / MB / mb_per_s + bytes / run / jumps_per_s,
            };
            time.map_or(seconds, |time| seconds.min(time.as_secs_f64()))
        };
        let round: f64 = expansion.cases.iter().map(|(_, case)| trial(case)).sum();
        seconds_text(round * repeat as f64 + shared.warmup.unwrap_or(session::WARMUP).as_secs_f64())
    };
    format!(
        "{}Expected time: {} at 2,000 MB/s and 10,000 random reads/s; {} at 200 MB/s and 200 a second.\n",
        session::list_cases(expansion, repeat),
        seconds(2000.0, 10_000.0),
        seconds(200.0, 200.0)
    )
}
