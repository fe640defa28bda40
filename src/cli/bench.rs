//! `seqscan bench`: a ladder from read(2) to io_uring that changes one thing at a time.

use super::options::{self, Shared};
use super::{generate, session};
use crate::analysis::rungs;
use crate::engine::Bounds;
use crate::exit::refusal;
use crate::record::{Case, Command};
use crate::settings::{Engine, Io, Settings, Work, parse_choice};
use crate::target::Target;
use crate::trial::Coverage;
use crate::units::DataSize;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// Five rungs, five times each, end within a minute.
const TRIAL: Duration = Duration::from_millis(1600);

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories or FILE:RANGE [default: a sample, made here and removed again]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Page work on every rung: none, checksum or count
    #[arg(long, default_value = "none", help_heading = "Reading", value_parser = parse_choice::<Work>)]
    work: Work,
    /// Readers, each with its own share of the data
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Reading", value_parser = options::threads)]
    threads: u32,
    /// The size of the sample, when there is no PATH
    #[arg(long, default_value = "2GiB", help_heading = "Reading", conflicts_with = "paths", value_parser = DataSize::parse)]
    size: DataSize,
    #[command(flatten)]
    shared: Shared,
}

fn ladder(target: &Target, work: Work, threads: u32) -> [Case; 5] {
    let top = Settings { work, threads, ..Settings::ring(target.tuned()) };
    let direct = Settings { engine: Engine::Sync, depth: 1, ..top.clone() };
    let large = Settings { io: Io::Buffered, ..direct.clone() };
    [
        Case::new(rungs::READ_8K, Settings { block_size: target.page_size(), ..large.clone() }),
        Case::new(rungs::READ_LARGE, large),
        Case::new(rungs::URING_BUFFERED, Settings { io: Io::Buffered, ..top.clone() }),
        Case::new(rungs::READ_DIRECT, direct),
        Case::new(rungs::URING_DIRECT, top),
    ]
}

pub fn run(args: Args) -> Result<u8> {
    session::run(Command::Bench, &args.shared, |session| {
        let mut paths = args.paths.clone();
        let sample =
            paths.is_empty().then(|| tempfile::Builder::new().prefix("seqscan-sample-").tempdir_in(".")).transpose();
        let sample = sample.map_err(|error| {
            refusal!("cannot make a sample here: {error}; change to a directory that you can write to, or name a PATH")
        })?;
        if let Some(directory) = sample.as_ref().map(tempfile::TempDir::path) {
            session.protect([])?;
            generate::make(directory, args.size)?;
            paths.push(directory.into());
        }
        let mut target = Target::new(&paths)?;
        if args.work != Work::None {
            target.expect_pages()?;
        }
        let cases = ladder(&target, args.work, args.threads)
            .into_iter()
            .filter(|case| session.offers(&target, &case.settings))
            .collect();
        let scanner = session.scanner(target, cases, Coverage::Spread, args.shared.allow_live)?;
        session.sweep_reads(scanner, |_| Bounds { time: args.shared.time.or(Some(TRIAL)), ..args.shared.bounds() })
    })
}
