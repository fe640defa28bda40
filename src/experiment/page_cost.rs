//! `seqscan page-cost`.

use super::lab::{Experiment, Lab};
use crate::analysis::page_cost::DEFAULT_CACHED;
use crate::command::Command;
use crate::exit::refuse;
use crate::record::{Case, Role};
use crate::settings::{Bounds, Cache, Engine, Io, Pattern, ReadSettings};
use crate::units::parse_share;
use crate::volume::Volume;
use crate::workload::read::{Coverage, Sparseness};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// The longest that a trial gets.
const HEADLINE_TRIAL: Duration = Duration::from_millis(1500);
const OTHER_TRIAL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct PageCost {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The share of the database's random reads that hit a cache, such as 0.9 or 90%
    #[arg(long, value_name = "FRACTION", default_value_t = DEFAULT_CACHED, value_parser = parse_share)]
    cached: f64,
}

fn cases() -> impl Iterator<Item = (Role, ReadSettings)> {
    let random = || ReadSettings { pattern: Pattern::Random, ..ReadSettings::default() };
    let methods = [
        (Role::Sequential, ReadSettings::default()),
        (Role::Random, random()),
        (Role::DirectSequential, ReadSettings { io: Io::Direct, ..ReadSettings::default() }),
        (Role::DirectRandom, ReadSettings { io: Io::Direct, ..random() }),
        (Role::Cached, ReadSettings { cache: Cache::Warm, ..random() }),
    ];
    let runs = [4, 16, 64, 256, 1024].map(|run_length| (Role::RunLength, ReadSettings { run_length, ..random() }));
    let depths = [2, 4, 8, 16, 32, 64, 128]
        .map(|depth| (Role::Depth, ReadSettings { engine: Engine::Uring, depth, ..random() }));
    methods.into_iter().chain(runs).chain(depths)
}

impl Experiment for PageCost {
    const COMMAND: Command = Command::PageCost;

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let (options, volume) = (lab.options, Volume::new(&self.paths)?);
        let sparse = Sparseness::of(&volume);
        if volume.devices.is_empty() {
            refuse!("the files are empty, so no page has a cost; name a large table");
        }
        lab.record.run.cached = Some(self.cached);
        let cases =
            cases().filter(|(_, read)| lab.offers(&volume, read)).map(|(role, read)| Case::new(role, read)).collect();
        let scanner = lab.scanner(volume, cases, Coverage::Spread, options.allow_live)?;
        lab.sweep_reads(scanner, lab.effort(lab.record.cases.len())?, |case| {
            let headline = case.is(Role::Sequential) || case.is(Role::Random);

            Bounds {
                time: options.time.or(Some(if headline { HEADLINE_TRIAL } else { OTHER_TRIAL })),
                count: options.count.or(sparse.most_runs(&case.settings)),
                ..Bounds::default()
            }
        })
    }
}
