//! `seqscan write`, from flags or a config file.

use super::config::{self, built_in};
use super::session::{self, Shared};
use crate::experiment::write::Write;
use crate::limits;
use crate::settings::{WriteAxes, parse};
use crate::units::{DataSize, parse_count};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

const BUILT_IN: &[(&str, &str)] = built_in!("write-stall", "write-block-size", "write-flush");

#[derive(clap::Args, Clone)]
pub struct Args {
    /// Directories in which to make a test file; several are compared
    #[arg(value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// A TOML file of these flags, or a built-in one: write-stall, write-block-size, write-flush
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// List the cases and the expected time, and measure nothing
    #[arg(long)]
    dry_run: bool,
    /// The size of the test file
    #[arg(long, default_value = "80MiB", value_parser = DataSize::parse)]
    size: DataSize,
    /// A write that blocks this long is a stall
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = parse::positive_duration)]
    stall: Duration,
    /// Blocks per point of the timeline
    #[arg(long, value_name = "N", default_value = "40000", value_parser = |text: &str| parse_count(text, 1, limits::COUNT))]
    interval: u64,

    #[command(flatten)]
    axes: WriteAxes,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: Args) -> Result<u8> {
    let groups = config::resolve(args.config.clone(), args, BUILT_IN)?;
    let args = &groups[0].1;
    let write = Write {
        directories: args.paths.clone(),
        size: args.size,
        stall: args.stall,
        interval_blocks: args.interval,
        groups: groups.iter().map(|(name, group)| (name.clone(), group.axes.clone())).collect(),
    };
    if args.dry_run {
        session::show(write.plan(&args.shared.options)?)
    } else {
        session::run(&write, &args.shared, args.config.as_deref())
    }
}
