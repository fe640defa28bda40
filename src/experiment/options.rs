//! The flags that every experiment takes.

use crate::exit::refused;
use crate::limits;
use crate::remedy::{Flag, Remedy};
use crate::schedule::Effort;
use crate::settings::{Bounds, Forks, parse};
use crate::units::{Price, parse_count, parse_duration, parse_lifetime};
use crate::volume::Volume;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// A smaller difference is seldom worth a change of settings.
const PRECISION: f64 = 0.05;
/// A budget that nobody asked for must not leave a run without intervals, nor fill its record with tiny trials.
const DEFAULT_ROUNDS: std::ops::RangeInclusive<u64> = 3..=400;

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// Start no further round of trials after this long
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse::positive_duration)]
    pub budget: Option<Duration>,
    /// Stop sooner, once every ratio is known this closely and every verdict is decided [default: 5%]
    #[arg(long, value_name = "SHARE", help_heading = "Trials", value_parser = parse::precision)]
    pub precision: Option<f64>,
    /// Run exactly N trials of each case, instead of going on until the answer is known
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::TRIALS as u64))]
    pub repeat: Option<u64>,
    /// Work for this long before measuring; 0s for no warm-up
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse_duration)]
    pub warmup: Option<Duration>,
    /// End a trial after this long, such as 2s or 500ms
    #[arg(long, value_name = "DURATION", help_heading = "Trials", value_parser = parse::positive_duration)]
    pub time: Option<Duration>,
    /// End a trial after N runs of --run-length blocks (N blocks for write)
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 1, limits::COUNT))]
    pub count: Option<u64>,
    /// Use the same random offsets and order of trials as another run
    #[arg(long, value_name = "N", help_heading = "Trials", value_parser = |text: &str| parse_count(text, 0, u64::MAX))]
    pub seed: Option<u64>,

    /// The machine's name in reports [default: its host name]
    #[arg(long, value_name = "TEXT", help_heading = "This machine", value_parser = parse::label)]
    pub label: Option<String>,
    /// What it costs: 6000, '$6,000', 0.12/hour or 350/month
    #[arg(long, help_heading = "This machine", value_parser = Price::parse)]
    pub price: Option<Price>,
    /// How long a rent will be paid, to set it against a purchase [default: 3years]
    #[arg(long, value_name = "DURATION", help_heading = "This machine", value_parser = parse_lifetime)]
    pub lifetime: Option<Duration>,
    /// Go ahead even if that slows a running PostgreSQL server
    #[arg(long, help_heading = "This machine")]
    pub allow_live: bool,
    /// For a part of another experiment: its share of the time, which stands in for the command's default budget.
    #[arg(skip)]
    pub allowance: Option<Duration>,
}

/// Which of the data at some paths is read.
#[derive(clap::Args, Clone, Copy, Default)]
#[group(skip)]
pub struct DataChoice {
    /// Which of each relation's files to read; all adds _fsm, _vm and _init [default: main]
    #[arg(long, value_parser = parse::choice::<Forks>())]
    forks: Option<Forks>,
    #[arg(skip)]
    most_bytes_of_each_device: Option<u64>,
}

impl DataChoice {
    pub fn volume(self, paths: &[PathBuf]) -> Result<Volume> {
        let volume = Volume::with_forks(paths, self.forks.unwrap_or(Forks::Main))?;
        Ok(match self.most_bytes_of_each_device {
            Some(bytes) => volume.first_bytes(bytes),
            None => volume,
        })
    }

    /// Keeps to the start of each device's data.
    pub fn first_bytes(self, bytes: u64) -> Self {
        Self { most_bytes_of_each_device: Some(bytes.min(self.most_bytes_of_each_device.unwrap_or(bytes))), ..self }
    }
}

#[derive(clap::Args, Clone, Copy, Default)]
#[group(skip)]
pub struct TableSize {
    /// Forecast how long a scan of this much takes, such as 800GiB
    #[arg(long = "table-size", value_name = "SIZE", value_parser = parse::table_size)]
    pub table_bytes: Option<u64>,
}

impl Options {
    pub fn bounds(&self) -> Bounds {
        Bounds { time: self.time, count: self.count, ..Bounds::default() }
    }

    /// How closely ratios must be known, unless the number of trials is fixed.
    pub fn wanted_precision(&self) -> Option<f64> {
        if self.repeat.is_some() { None } else { Some(self.precision.unwrap_or(PRECISION)) }
    }

    /// The effort for a sweep of this many cases, whose record may hold `most_trials`.
    pub fn effort(&self, default_budget: Duration, cases: usize, most_trials: usize) -> Result<Effort> {
        let least = self.repeat.unwrap_or(*DEFAULT_ROUNDS.start());
        let most = (most_trials / cases.max(1)) as u64;
        if least > most {
            let cause = format!("{least} trials of each of {cases} cases pass the limit of {most_trials} trials");
            let remedy = if self.repeat.is_some() { Flag::Repeat.lower() } else { Remedy::plain("shorten the lists") };
            return Err(refused(cause, [remedy]));
        }
        let precision = self.wanted_precision();
        Ok(match (self.budget, self.repeat) {
            (Some(budget), repeat) => Effort {
                least_rounds: 1,
                most_rounds: repeat.unwrap_or(most),
                budget: Some(budget),
                precision,
                shortens: false,
            },
            (None, Some(repeat)) => Effort::exactly(repeat),
            (None, None) => Effort {
                least_rounds: least,
                most_rounds: most.min(*DEFAULT_ROUNDS.end()),
                budget: Some(self.allowance.unwrap_or(default_budget)),
                precision,
                shortens: false,
            },
        })
    }

    /// Whether any flag says how long to go on.
    pub fn sets_effort(&self) -> bool {
        self.repeat.is_some() || self.budget.is_some() || self.precision.is_some()
    }

    /// Whether the length of a timed trial was left to seqscan, and so was their number.
    pub fn allows_short_trials(&self) -> bool {
        self.repeat.is_none() && self.time.is_none() && self.count.is_none()
    }

    /// The flags that were given and have no meaning for one unbroken run.
    pub fn flags_of_rounds(&self) -> Vec<String> {
        let flags = [
            ("repeat", self.repeat.is_some()),
            ("precision", self.precision.is_some()),
            ("warmup", self.warmup.is_some_and(|warmup| !warmup.is_zero())),
            ("count", self.count.is_some()),
        ];
        flags.into_iter().filter(|&(_, is_given)| is_given).map(|(name, _)| name.into()).collect()
    }

    pub fn warms_up(&self) -> bool {
        self.warmup != Some(Duration::ZERO)
    }
}
