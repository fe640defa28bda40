//! `seqscan scan`, from flags or a config file.

use super::config::{self, built_in};
use super::console;
use super::session::{self, Shared};
use crate::exit;
use crate::experiment::DataChoice;
use crate::experiment::scan::Scan;
use crate::report::fio;
use crate::settings::{AS_POSTGRES, ReadAxes, ServerShape, parse_version};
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

    #[command(flatten)]
    forks: DataChoice,
    #[command(flatten)]
    pub(super) axes: ReadAxes,
    /// Read as these major versions scan a table, 13 to 18; with --pattern random, as their bitmap scans do
    #[arg(long, value_name = "LIST", help_heading = AS_POSTGRES, value_delimiter = ',', value_parser = parse_version)]
    postgres: Vec<u32>,
    #[command(flatten)]
    shape: ServerShape,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: Args) -> Result<u8> {
    let groups = config::resolve(args.config.clone(), args, BUILT_IN)?;
    let args = &groups[0].1;
    let options = &args.shared.options;
    let scan = Scan {
        paths: args.paths.clone(),
        forks: args.forks,
        postgres: args.postgres.clone(),
        shape: args.shape,
        groups: groups.iter().map(|(name, group)| (name.clone(), group.axes.clone())).collect(),
    };
    if args.dry_run {
        session::show(scan.plan(options)?)
    } else if args.print_fio {
        let (volume, cases, _) = scan.prepare(options)?;
        for note in &volume.dataset.notes {
            console::message(note);
        }
        console::print(&fio::job_file(
            &volume.dataset,
            &volume.filesystems.iter().map(|filesystem| filesystem.facts()).collect::<Vec<_>>(),
            cases.iter().filter_map(|case| case.settings.read()),
            options.bounds(),
        )?)?;
        Ok(exit::MEASURED)
    } else {
        session::run(&scan, &args.shared, args.config.as_deref())
    }
}
