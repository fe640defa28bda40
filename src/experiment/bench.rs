//! `seqscan bench`: a ladder from read(2) to io_uring that changes one thing at a time.

use super::lab::{Experiment, Lab};
use crate::command::Command;
use crate::record::{Case, Role};
use crate::settings::{Bounds, Engine, Io, ReadSettings, Work, parse};
use crate::units::DataSize;
use crate::volume::Volume;
use crate::workload::read::Coverage;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Five rungs, five times each, end within a minute.
const TRIAL: Duration = Duration::from_millis(1600);

#[derive(clap::Args)]
pub struct Bench {
    /// Files, directories or FILE:RANGE [default: a sample, made here and removed again]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Verify each page (checksum), or count its tuples too (count), on every rung
    #[arg(long, default_value = "none", help_heading = "Reading", value_parser = parse::choice::<Work>())]
    work: Work,
    /// Readers, each with its own share of the data
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Reading", value_parser = parse::threads)]
    threads: u32,
    /// The size of the sample, when there is no PATH
    #[arg(long, default_value = "2GiB", help_heading = "Reading", conflicts_with = "paths", value_parser = DataSize::parse)]
    size: DataSize,
}

impl Bench {
    fn ladder(&self, volume: &Volume) -> [(Role, ReadSettings); 5] {
        let top = ReadSettings { work: self.work, threads: self.threads, ..ReadSettings::ring(volume.tuned()) };
        let direct = ReadSettings { engine: Engine::Sync, depth: 1, ..top.clone() };
        let large = ReadSettings { io: Io::Buffered, ..direct.clone() };
        [
            (Role::Read8k, ReadSettings { block_size: volume.page_size(), ..large.clone() }),
            (Role::ReadLarge, large),
            (Role::UringBuffered, ReadSettings { io: Io::Buffered, ..top.clone() }),
            (Role::ReadDirect, direct),
            (Role::UringDirect, top),
        ]
    }
}

impl Experiment for Bench {
    const COMMAND: Command = Command::Bench;

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let sample = self.paths.is_empty().then(|| lab.sample(Path::new("."), self.size)).transpose()?;
        let mut volume = Volume::new(&sample.as_ref().map_or(self.paths.clone(), |sample| vec![sample.path().into()]))?;
        if self.work != Work::None {
            volume.expect_pages()?;
        }
        let offered = self.ladder(&volume).into_iter().filter(|(_, read)| lab.offers(&volume, read));
        let cases = offered.map(|(role, read)| Case::new(role, read)).collect();
        let scanner = lab.scanner(volume, cases, Coverage::Spread, options.allow_live)?;
        lab.sweep_reads(scanner, |_| Bounds { time: options.time.or(Some(TRIAL)), ..options.bounds() })
    }
}
