//! `seqscan scan`: exactly the ways of reading that were asked for.

use super::lab::{DryRun, Experiment, Lab, WARMUP, longest_seconds};
use super::loading::{self, Data};
use super::options::{DataChoice, Options};
use crate::command::Command;
use crate::dataset::total_bytes;
use crate::exit::{self, refuse};
use crate::experiment::reading;
use crate::limits;
use crate::record::{Case, Kind};
use crate::schedule::Effort;
use crate::settings::{Expansion, Pattern, ReadAxes, ReadSettings, ServerShape, Work};
use crate::units::{MB, seconds_text};
use crate::volume::Volume;
use crate::workload::read::Coverage;
use anyhow::Result;
use std::path::PathBuf;

pub struct Scan {
    pub paths: Vec<PathBuf>,
    pub forks: DataChoice,
    /// Each group has the name that a config file gave it, if any.
    pub groups: Vec<(Option<String>, ReadAxes)>,
    /// The versions of PostgreSQL to read as, if any.
    pub postgres: Vec<u32>,
    pub shape: ServerShape,
}

fn effort(options: &Options, cases: &[Case]) -> Result<Effort> {
    match cases {
        // Its rate is known beforehand, so more passes would only prolong the load.
        [only] if only.settings.max_rate().is_some() && !options.sets_effort() => Ok(Effort::exactly(1)),
        _ => options.effort(Command::Scan.default_budget(), cases.len(), limits::TRIALS),
    }
}

/// Estimates one trial over `total` bytes, on a device of this speed.
fn trial_seconds(options: &Options, read: &ReadSettings, total: f64, mb_per_s: f64, jumps_per_s: f64) -> f64 {
    let run = (read.run_length * read.block_size) as f64;
    let bytes = options.count.map_or(total, |runs| runs as f64 * run);
    let mut seconds = match read.pattern {
        Pattern::Sequential => bytes.min(total) / MB / mb_per_s,
        Pattern::Random => bytes / MB / mb_per_s + bytes / run / jumps_per_s,
    };
    if let Some(rate) = read.max_rate {
        seconds = seconds.max(bytes / rate as f64);
    }
    if let Some(time) = options.time {
        seconds = seconds.min(time.as_secs_f64());
    }
    seconds
}

impl Scan {
    /// The data, the cases, and the flags that matter to none of them.
    pub fn prepare(&self, options: &Options) -> Result<(Volume, Vec<Case>, Vec<String>)> {
        if self.paths.is_empty() {
            refuse!("nothing to scan; name a PATH, or set `paths` in the config file");
        }
        let mut volume = self.forks.volume(&self.paths)?;
        if self.groups.iter().flat_map(|(_, axes)| &axes.work).any(|&work| work != Work::None) {
            volume.expect_pages()?;
        }
        let mut expansion = Expansion::new(options.count.is_some());
        let mut cases = Vec::new();
        let own_bytes = total_bytes(&volume.dataset.spans);
        let servers: Vec<_> = self.postgres.iter().map(|&version| self.shape.of_version(version, own_bytes)).collect();
        for (label, axes) in &self.groups {
            let combined = if servers.is_empty() {
                axes.combine(volume.tuned(), |io| volume.smallest_read(io))?
            } else {
                axes.combine_as(&servers)?
            };
            let distinct = expansion.add(combined)?;
            cases.extend(distinct.into_iter().map(|settings| Case::labelled(label.clone(), settings)));
        }
        expansion.refuse_idle_readahead()?;
        effort(options, &cases)?;
        Ok((volume, cases, [expansion.ignored(), self.shape.ignored_by(&self.postgres)].concat()))
    }

    /// Nothing has been measured, so the time is given for a fast device and for a slow one.
    pub fn plan(&self, options: &Options) -> Result<DryRun> {
        let (volume, cases, _) = self.prepare(options)?;
        let effort = effort(options, &cases)?;
        let total = total_bytes(&volume.dataset.spans) as f64;
        let seconds = |mb_per_s: f64, jumps_per_s: f64| {
            let reads = cases.iter().filter_map(|case| case.settings.read());
            let round = reads.map(|read| trial_seconds(options, read, total, mb_per_s, jumps_per_s)).sum();
            seconds_text(longest_seconds(effort, round) + options.warmup.unwrap_or(WARMUP).as_secs_f64())
        };
        let expected_time = format!(
            "{} at 2,000 MB/s and 10,000 random reads/s; {} at 200 MB/s and 200 a second",
            seconds(2000.0, 10_000.0),
            seconds(200.0, 200.0)
        );
        let admitted = volume.admit(cases.iter().map(|case| &case.settings), options.allow_live);
        let mut notes = volume.dataset.notes;
        if let Err(error) = admitted {
            notes.push(format!("a real run would stop: {}", exit::explain(&error, Some(Command::Scan))));
        }
        Ok(DryRun { cases, effort, expected_time, notes })
    }
}

impl Experiment for Scan {
    fn kind(&self) -> Kind {
        Kind::Scan
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let (volume, cases, ignored) = self.prepare(options)?;
        lab.record.run.ignored = ignored;
        lab.record.run.table_bytes = self.shape.table_bytes;
        let mut scanner = reading::scanner(lab, volume, cases, Coverage::Whole, options.allow_live)?;
        loading::mention(lab, &mut scanner, Data::Named(&self.paths))?;
        let effort = effort(options, &lab.record.cases)?;
        reading::sweep(lab, scanner, effort, |_| options.bounds())
    }
}
