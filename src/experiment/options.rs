//! The flags that every experiment takes.

use crate::limits;
use crate::settings::{Bounds, parse};
use crate::units::{Price, parse_count, parse_duration, parse_lifetime};
use std::time::Duration;

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// Trials per case
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::TRIALS as u64))]
    pub repeat: Option<u64>,
    /// Discarded work before the first trial; 0s for none
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse_duration)]
    pub warmup: Option<Duration>,
    /// End a trial after this long, such as 2s or 500ms
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse::positive_duration)]
    pub time: Option<Duration>,
    /// End a trial after N runs of --run-length blocks (N blocks for write)
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::COUNT))]
    pub count: Option<u64>,
    /// Fix the random offsets and the order of trials
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 0, u64::MAX))]
    pub seed: Option<u64>,

    /// The machine's name in reports [default: its host name]
    #[arg(long, value_name = "TEXT", help_heading = "This machine", value_parser = parse::label)]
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
}

impl Options {
    pub fn bounds(&self) -> Bounds {
        Bounds { time: self.time, count: self.count, widens: false }
    }

    pub fn warms_up(&self) -> bool {
        self.warmup != Some(Duration::ZERO)
    }
}
