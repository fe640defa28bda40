//! `seqscan tune`.

use super::console::Progress;
use super::options::Shared;
use super::session;
use crate::engine::Bounds;
use crate::exit::refuse;
use crate::host::readahead;
use crate::record::{Command, Trial};
use crate::report::full_label;
use crate::settings::Settings;
use crate::target::Target;
use crate::trial::{Coverage, Scanner};
use crate::tune::{self, Probe, Search};
use crate::units::{Parsed, parse_duration};
use anyhow::Result;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const SHORTEST_BUDGET: Duration = Duration::from_secs(2);
/// More trials of one case would narrow nothing that matters.
const MOST_REPEATS: u64 = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How long to search
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = budget)]
    budget: Duration,
    #[command(flatten)]
    shared: Shared,
}

fn budget(text: &str) -> Parsed<Duration> {
    Some(parse_duration(text)?)
        .filter(|&budget| budget >= SHORTEST_BUDGET)
        .ok_or(format!("the minimum is {SHORTEST_BUDGET:?}"))
}

struct Disk {
    scanner: Scanner,
    count: Option<u64>,
    start: Instant,
    budget: Duration,
    progress: Progress,
}

impl Probe for Disk {
    fn measure(&mut self, settings: &Settings, time: Duration, seed: u64) -> Result<Trial> {
        self.progress.show(self.elapsed().div_duration_f64(self.budget), &full_label(settings));
        self.scanner.measure(settings, Bounds { time: Some(time), count: self.count, steady: true }, seed)
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }
}

pub fn run(args: Args) -> Result<u8> {
    let (start, shared) = (Instant::now(), &args.shared);
    session::run(Command::Tune, shared, |session| {
        let target = Target::new(&args.paths)?;
        if target.dataset.spans.is_empty() {
            refuse!("the files are empty, so there is nothing to tune on; name a large table");
        }
        let unsettable = readahead::settable(&target.filesystems).err();
        let tunes_readahead = unsettable.is_none();
        session.record.unavailable.extend(unsettable.map(|why| ("readahead".into(), why.to_string())));
        let ring = Settings::ring(target.tuned());
        let search = Search {
            budget: args.budget,
            warmup: shared.warmup.unwrap_or(session::WARMUP),
            trial_time: shared.time,
            repeat: shared.repeat.unwrap_or(MOST_REPEATS).min(MOST_REPEATS) as usize,
            seed: session.seed,
            present: Settings { readahead: target.readahead(), ..Settings::default() },
            tunes_readahead,
            tunes_ring: session.offers(&target, &ring),
        };
        target.admit(
            [Settings { sets_readahead: tunes_readahead, ..search.present.clone() }].iter(),
            shared.allow_live,
        )?;
        session.adopt(&target)?;
        let scanner = Scanner::new(target, Coverage::Spread, tunes_readahead)?;
        let mut disk = Disk { scanner, count: shared.count, start, budget: args.budget, progress: Progress::new() };
        tune::run(&search, &mut disk, &mut session.record.cases)
    })
}
