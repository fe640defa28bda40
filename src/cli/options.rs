//! The flags that every measuring command has, and the parsers that several commands share.

use super::exports::ExportArgs;
use crate::engine::Bounds;
use crate::limits;
use crate::units::{Parsed, Price, parse_count, parse_duration, parse_lifetime, parse_size, size_text};
use std::time::Duration;

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Shared {
    /// Trials per case
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::TRIALS as u64))]
    pub repeat: Option<u64>,
    /// Discarded work before the first trial; 0s for none
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse_duration)]
    pub warmup: Option<Duration>,
    /// End a trial after this long, such as 2s or 500ms
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = positive_duration)]
    pub time: Option<Duration>,
    /// End a trial after N runs of --run-length blocks (N blocks for write)
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::COUNT))]
    pub count: Option<u64>,
    /// Fix the random offsets and the order of trials
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 0, u64::MAX))]
    pub seed: Option<u64>,

    /// The machine's name in reports [default: its host name]
    #[arg(long, value_name = "TEXT", help_heading = "This machine", value_parser = label)]
    pub label: Option<String>,
    /// What it costs: 6000, '$6,000', 0.12/hour or 350/month
    #[arg(long, help_heading = "This machine", value_parser = Price::parse)]
    pub price: Option<Price>,
    /// How long a rent is paid [default: 3years]
    #[arg(long, value_name = "DURATION", help_heading = "This machine", value_parser = parse_lifetime)]
    pub lifetime: Option<Duration>,
    /// Permit what disturbs a running PostgreSQL server
    #[arg(long, help_heading = "This machine")]
    pub allow_live: bool,

    #[command(flatten)]
    pub exports: ExportArgs,
}

impl Shared {
    pub fn bounds(&self) -> Bounds {
        Bounds { time: self.time, count: self.count, steady: false }
    }
}

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Readahead {
    /// The device's readahead, such as 8MiB or 0; needs root, and is put back afterwards
    #[arg(long, value_name = "LIST", help_heading = "Readahead", value_delimiter = ',', value_parser = readahead)]
    readahead: Vec<u64>,
    /// The same in 512-byte sectors, as blockdev takes it: 16384 is 8 MiB
    #[arg(long, value_name = "LIST", help_heading = "Readahead", value_delimiter = ',', conflicts_with = "readahead")]
    #[arg(value_parser = |text: &str| parse_count(text, 0, limits::WINDOW / 512).map(|sectors| sectors * 512))]
    setra: Vec<u64>,
}

impl Readahead {
    pub fn bytes(&self) -> Vec<u64> {
        [&self.readahead[..], &self.setra].concat()
    }
}

fn size_within(text: &str, min: u64, max: u64) -> Parsed<u64> {
    match parse_size(text)? {
        bytes if bytes < min => Err(format!("the minimum is {}", size_text(min))),
        bytes if bytes > max => Err(format!("the limit is {}", size_text(max))),
        bytes => Ok(bytes),
    }
}

pub fn block_size(text: &str) -> Parsed<u64> {
    size_within(text, limits::MIN_BLOCK_SIZE, limits::BLOCK_SIZE)
}

pub fn window(text: &str) -> Parsed<u64> {
    size_within(text, 0, limits::WINDOW)
}

fn readahead(text: &str) -> Parsed<u64> {
    match text.trim().parse::<u64>() {
        Ok(1..) => {
            Err("a bare number could mean sectors, KiB or bytes; add the unit, as in 8MiB, or use --setra for sectors"
                .into())
        }
        _ => window(text),
    }
}

pub fn depth(text: &str) -> Parsed<u32> {
    parse_count(text, 1, limits::DEPTH.into()).map(|depth| depth as u32)
}

pub fn threads(text: &str) -> Parsed<u32> {
    parse_count(text, 1, limits::THREADS.into()).map(|threads| threads as u32)
}

pub fn run_length(text: &str) -> Parsed<u64> {
    parse_count(text, 1, limits::RUN_LENGTH)
}

pub fn positive_duration(text: &str) -> Parsed<Duration> {
    Some(parse_duration(text)?).filter(|duration| !duration.is_zero()).ok_or("expected a duration above 0".into())
}

pub fn label(text: &str) -> Parsed<String> {
    match text.trim().chars().count() {
        0 => Err("a label cannot be empty".into()),
        1..=limits::LABEL_CHARS => Ok(text.trim().into()),
        _ => Err(format!("the limit is {} characters", limits::LABEL_CHARS)),
    }
}
