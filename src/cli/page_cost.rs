//! `seqscan page-cost`.

use super::options::Shared;
use super::session;
use crate::analysis::page_cost::{DEFAULT_CACHED, names};
use crate::dataset::total_bytes;
use crate::engine::Bounds;
use crate::exit::refuse;
use crate::record::{Case, Command};
use crate::settings::{Cache, Engine, Io, Pattern, Settings};
use crate::target::Target;
use crate::trial::{Coverage, RANDOM_EXTENT_BYTES};
use crate::units::parse_share;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// With five repeats, these keep the whole run under a minute.
const HEADLINE_TRIAL: Duration = Duration::from_millis(1500);
const OTHER_TRIAL: Duration = Duration::from_millis(300);
/// A random trial reads at most one run in this many. Among cached neighbours, the kernel would take
/// a random read for part of a sequence and read ahead.
const SPARSENESS: u64 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The share of the database's random reads that hit a cache, such as 0.9 or 90%
    #[arg(long, value_name = "FRACTION", default_value_t = DEFAULT_CACHED, value_parser = parse_share)]
    cached: f64,
    #[command(flatten)]
    shared: Shared,
}

fn cases() -> impl Iterator<Item = Case> {
    let random = || Settings { pattern: Pattern::Random, ..Settings::default() };
    let methods = [
        Case::new(names::SEQUENTIAL, Settings::default()),
        Case::new(names::RANDOM, random()),
        Case::new(names::DIRECT_SEQUENTIAL, Settings { io: Io::Direct, ..Settings::default() }),
        Case::new(names::DIRECT_RANDOM, Settings { io: Io::Direct, ..random() }),
        Case::new(names::CACHED, Settings { cache: Cache::Warm, ..random() }),
    ];
    let runs =
        [4, 16, 64, 256, 1024].map(|run_length| Case::new(names::RUN_LENGTH, Settings { run_length, ..random() }));
    let depths = [2, 4, 8, 16, 32, 64, 128]
        .map(|depth| Case::new(names::DEPTH, Settings { engine: Engine::Uring, depth, ..random() }));
    methods.into_iter().chain(runs).chain(depths)
}

pub fn run(args: Args) -> Result<u8> {
    let shared = &args.shared;
    session::run(Command::PageCost, shared, |session| {
        let target = Target::new(&args.paths)?;
        let bytes = total_bytes(&target.dataset.spans).min(RANDOM_EXTENT_BYTES);
        if bytes == 0 {
            refuse!("the files are empty, so no page has a cost; name a large table");
        }
        session.record.run.cached = Some(args.cached);
        let cases = cases().filter(|case| session.offers(&target, &case.settings)).collect();
        let scanner = session.scanner(target, cases, Coverage::Spread, shared.allow_live)?;
        session.sweep_reads(scanner, |case| {
            let headline = case.is(names::SEQUENTIAL) || case.is(names::RANDOM);
            let time = if headline { HEADLINE_TRIAL } else { OTHER_TRIAL };
            let settings = &case.settings;
            let sparse = (bytes / (settings.block_size * settings.run_length) / SPARSENESS).max(1);
            let cold_random = settings.pattern == Pattern::Random && settings.cache == Cache::Cold;
            Bounds {
                time: shared.time.or(Some(time)),
                count: shared.count.or(cold_random.then_some(sparse)),
                steady: !headline,
            }
        })
    })
}
