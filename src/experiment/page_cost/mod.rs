//! `seqscan page-cost`.

pub(super) mod planner;
pub(super) mod sizing;

use super::lab::{Experiment, Lab};
use super::options::DataChoice;
use crate::analysis::page_cost::DEFAULT_CACHED;
use crate::exit::refuse;
use crate::experiment::reading;
use crate::record::{Case, Kind, Role};
use crate::settings::{Bounds, Cache, Engine, Io, Pattern, ReadSettings};
use crate::units::{DataSize, parse_share};
use crate::volume::Volume;
use crate::workload::read::{Coverage, Sparseness};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// The two cases that give the cold ratio get longer trials than those that only fill a table.
const HEADLINE_TRIAL: Duration = Duration::from_millis(1500);
const OTHER_TRIAL: Duration = Duration::from_millis(300);

const SCRATCH: &str = "On a throwaway cluster";

#[derive(clap::Args)]
pub struct PageCost {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required_unless_present = "scratch")]
    paths: Vec<PathBuf>,
    /// The share of the database's reads that hit a cache, such as 0.9 or 90%
    #[arg(long, value_name = "FRACTION", default_value_t = DEFAULT_CACHED, value_parser = parse_share)]
    cached: f64,
    #[command(flatten)]
    pub forks: DataChoice,
    /// Try the values on a throwaway PostgreSQL cluster, made in this directory and removed afterwards
    #[arg(long, value_name = "DIR", help_heading = SCRATCH, conflicts_with = "paths")]
    scratch: Option<PathBuf>,
    /// The size of its table [default: what the volume scans in about a second, up to 1GiB; less if time is short]
    #[arg(long, help_heading = SCRATCH, requires = "scratch", conflicts_with = "paths", value_parser = DataSize::parse)]
    size: Option<DataSize>,
    /// The directory of PostgreSQL's programs [default: the PATH, or the usual places]
    #[arg(long, value_name = "DIR", help_heading = SCRATCH, requires = "scratch", conflicts_with = "paths")]
    bindir: Option<PathBuf>,
}

fn cases(volume: &Volume) -> Vec<(Role, ReadSettings)> {
    let random = || ReadSettings { pattern: Pattern::Random, ..ReadSettings::default() };
    let block_size = volume.smallest_read(Io::Direct);
    let mut cases = vec![
        (Role::Sequential, ReadSettings::default()),
        (Role::Random, random()),
        (Role::DirectSequential, ReadSettings { io: Io::Direct, block_size, ..ReadSettings::default() }),
        (Role::DirectRandom, ReadSettings { io: Io::Direct, block_size, ..random() }),
        (Role::Cached, ReadSettings { cache: Cache::Warm, ..random() }),
    ];
    for run_length in [4, 16, 64, 256, 1024] {
        cases.push((Role::RunLength, ReadSettings { run_length, ..random() }));
    }
    for depth in [2, 4, 8, 16, 32, 64, 128] {
        cases.push((Role::Depth, ReadSettings { engine: Engine::Uring, depth, ..random() }));
    }
    cases.push((Role::CachedSequential, ReadSettings { cache: Cache::Warm, ..ReadSettings::default() }));
    cases
}

impl Experiment for PageCost {
    fn kind(&self) -> Kind {
        if self.scratch.is_some() { Kind::Planner } else { Kind::PageCost }
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.record.run.cached = Some(self.cached);
        if let Some(directory) = &self.scratch {
            return planner::measure(lab, self, directory);
        }
        let options = lab.options;
        let volume = self.forks.volume(&self.paths)?;
        let sparse = Sparseness::of(&volume);
        if volume.devices.is_empty() {
            refuse!("the files are empty, so no page has a cost; name a large table");
        }
        let cases = cases(&volume)
            .into_iter()
            .filter(|(_, read)| reading::offers(lab, &volume, read))
            .map(|(role, read)| Case::new(role, read))
            .collect();
        let scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        reading::sweep(lab, scanner, lab.effort(lab.record.cases.len())?, |case| {
            let headline = case.is(Role::Sequential) || case.is(Role::Random);
            Bounds {
                time: options.time.or(Some(if headline { HEADLINE_TRIAL } else { OTHER_TRIAL })),
                count: options.count.or(sparse.most_runs(&case.settings)),
                ..Bounds::default()
            }
        })
    }
}
