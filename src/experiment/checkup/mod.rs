//! `seqscan checkup`: whether a volume is fit for PostgreSQL, from one run within one budget.

mod plan;
mod real;
mod server;
mod site;
#[cfg(test)]
mod tests;
mod timetable;

use super::lab::{Experiment, Lab};
use super::options::DataChoice;
use super::soak::WriteLimit;
use crate::exit::refuse;
use crate::record::Kind;
use crate::settings::{AS_POSTGRES, Requirement, ServerShape, parse, parse_version};
use crate::units::DataSize;
use anyhow::Result;
use real::RealVolume;
use site::Site;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Checkup {
    /// A directory to test in; or a data directory or block device, which is only read
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The size of the sample that is made in a directory [default: 2GiB, or less if time or space is short]
    #[arg(long, value_parser = DataSize::parse)]
    size: Option<DataSize>,
    #[command(flatten)]
    forks: DataChoice,
    /// Where to measure commits, and also writes if PATH is only read [default: PATH]
    #[arg(long, value_name = "DIR")]
    commit_dir: Option<PathBuf>,
    /// Do not try other values of the device's readahead
    #[arg(long)]
    keep_readahead: bool,
    /// Then hold each load for up to this long, such as 40m, and go by the rates that last
    #[arg(long, value_name = "DURATION", value_parser = parse::positive_duration)]
    soak: Option<Duration>,
    #[command(flatten)]
    write_limit: WriteLimit,
    /// Exit 3 unless this holds, as in 'fit' or 'commit-p99<10ms'; may be repeated. The names are mb-per-s, iops,
    /// write-mb-per-s, write-iops, grow-mb-per-s, commits-per-s, read-p99, commit-p99, stall and scan-time
    #[arg(long, value_name = "RULE", value_parser = Requirement::parse_typed)]
    require: Vec<Requirement>,
    /// The major version whose scans to forecast, 13 to 18 [default: the data directory's, else the newest installed, else 18]
    #[arg(long, value_name = "VERSION", help_heading = AS_POSTGRES, value_parser = parse_version)]
    postgres: Option<u32>,
    #[command(flatten)]
    shape: ServerShape,
    /// The directory of that version's programs, to measure its CPU [default: the PATH, or the usual places]
    #[arg(long, value_name = "DIR", help_heading = AS_POSTGRES)]
    bindir: Option<PathBuf>,
}

impl Experiment for Checkup {
    fn kind(&self) -> Kind {
        Kind::Checkup
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.record.run.requirements = self.require.iter().map(|requirement| requirement.text.clone()).collect();
        if self.write_limit.is_given() && self.soak.is_none() {
            refuse!("--write-limit bounds only a soak; add --soak 40m, or leave it out");
        }
        lab.record.run.path = Some(std::path::absolute(&self.path).unwrap_or(self.path.clone()).display().to_string());
        lab.record.run.paces_commits = true;
        let site = Site::prepare(lab, self)?;
        plan::run(lab, &mut RealVolume::new(self, site))
    }
}
