//! `watch`: what is asked of a volume, from the kernel's counters or from sysstat's history. It causes no I/O.

mod devices;
mod gathering;
mod history;
mod live;

use super::lab::{Experiment, Lab};
use crate::dataset::id_at;
use crate::exit::refuse;
use crate::record::{self, Kind, Record, Tariff};
use crate::settings::parse;
use crate::units::{Parsed, parse_duration};
use crate::{analysis, limits};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;

const USUAL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct Watch {
    /// A file, directory or block device on the volume. A data directory brings in its WAL and its tablespaces
    #[arg(required_unless_present = "from")]
    path: Option<PathBuf>,
    /// How often to read the counters [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    interval: Option<Duration>,
    /// A checkup of this volume, which says what it can do
    #[arg(long, value_name = "RECORD")]
    against: Option<PathBuf>,
    /// Take the history from the output of `sadf -j FILE -- -d -p` instead; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "History")]
    from: Vec<PathBuf>,
    /// The device in that history, in place of PATH
    #[arg(long, value_name = "NAME", help_heading = "History", requires = "from", conflicts_with = "path", value_parser = parse::label)]
    device: Option<String>,
    #[arg(skip)]
    pub tariff: Option<Tariff>,
    #[arg(skip)]
    pub headroom: Option<f64>,
}

fn interval(text: &str) -> Parsed<Duration> {
    let interval = parse_duration(text)?;
    if limits::WATCH_INTERVAL.contains(&interval) {
        return Ok(interval);
    }
    let [least, most] =
        [limits::WATCH_INTERVAL.start(), limits::WATCH_INTERVAL.end()].map(|&end| humantime::format_duration(end));
    Err(format!("expected from {least} to {most}"))
}

fn checkup_at(path: &Path) -> Result<Record> {
    let mut checkup = record::load(path)?;
    if checkup.kind() != Kind::Checkup {
        refuse!(
            "{} is a record of {}; give --against one that `seqscan checkup` saved",
            path.display(),
            checkup.command
        );
    }
    analysis::derive(&mut checkup);
    Ok(checkup)
}

impl Experiment for Watch {
    fn kind(&self) -> Kind {
        Kind::Watch
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let inputs = self.from.iter().chain(&self.against).chain(&self.path);
        lab.observer.will_read(&mut inputs.filter_map(|path| id_at(path)))?;
        lab.record.run.seed = None;
        lab.record.run.tariff.clone_from(&self.tariff);
        lab.record.run.headroom = self.headroom;
        lab.record.run.ignored = lab.options.flags_of_rounds();
        let checkup = self.against.as_deref().map(checkup_at).transpose()?;
        let filesystems = match &self.path {
            Some(path) => devices::under(path, lab.observer)?,
            None => Vec::new(),
        };
        if self.from.is_empty() {
            return live::watch(lab, &filesystems, self.interval.unwrap_or(USUAL_INTERVAL), checkup.as_ref());
        }
        let flags = [("time", lab.options.time), ("budget", lab.options.budget), ("interval", self.interval)];
        for (flag, value) in flags {
            if value.is_some() {
                lab.record.run.ignored.push(flag.into());
            }
        }
        history::read(lab, &self.from, &filesystems, self.device.as_deref(), checkup.as_ref())
    }
}
