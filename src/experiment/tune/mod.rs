//! `seqscan tune`: finds the readahead, block size and depth to use.

mod race;
mod stages;
#[cfg(test)]
mod tests;

use super::lab::{Experiment, Lab, WARMUP};
use super::options::DataChoice;
use super::server_scans::usual_version;
use crate::command::Command;
use crate::dataset::total_bytes;
use crate::exit::refuse;
use crate::experiment::reading;
use crate::host::readahead;
use crate::record::Case;
use crate::record::Kind;
use crate::schedule::Turn;
use crate::settings::{
    AS_POSTGRES, Bounds, Io, KNOWN_VERSIONS, PostgresReads, ReadSettings, Readahead, ServerShape, Settings,
    parse_version,
};
use crate::workload::read::{Coverage, Scanner, Sparseness};
use anyhow::Result;
use race::Request;
use std::path::PathBuf;
use std::time::Duration;

const SHORTEST_BUDGET: Duration = Duration::from_secs(2);
/// More trials of one case would narrow nothing that matters.
const MOST_REPEATS: u64 = 100;

#[derive(clap::Args)]
pub struct Tune {
    /// Files, directories or FILE:RANGE
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub forks: DataChoice,
    /// Tune the readahead for the scans of this major version, 13 to 18, both parallel and serial
    #[arg(long, value_name = "VERSION", help_heading = AS_POSTGRES, value_parser = parse_version)]
    pub postgres: Option<u32>,
    #[command(flatten)]
    pub shape: ServerShape,
    /// Whether to leave out the block size and depth.
    #[arg(skip)]
    pub readahead_only: bool,
}

impl Tune {
    /// As a part of another experiment: only the readahead, for the scans of this server if one is known.
    pub fn of_readahead(path: PathBuf, forks: DataChoice, server: Option<PostgresReads>) -> Self {
        let shape = server.map(ServerShape::from).unwrap_or_default();
        Self { paths: vec![path], forks, postgres: server.map(|server| server.version), shape, readahead_only: true }
    }
}

impl Experiment for Tune {
    fn kind(&self) -> Kind {
        Kind::Tune
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let began = lab.clock.now();
        let budget = options.budget.or(options.allowance).unwrap_or(Command::Tune.default_budget());
        // As a part of a checkup it makes do with whatever time it gets.
        if budget < SHORTEST_BUDGET && options.allowance.is_none() {
            refuse!("the search cannot be done so quickly: the minimum is {SHORTEST_BUDGET:?}; raise --budget");
        }
        let volume = self.forks.volume(&self.paths)?;
        if volume.dataset.spans.is_empty() {
            refuse!("the files are empty, so there is nothing to tune on; name a large table");
        }
        let settable = readahead::settable(&volume.filesystems);
        if let Err(why) = &settable {
            lab.leave_out("readahead", why);
        }
        let tunes_readahead = settable.is_ok();
        let own_bytes = total_bytes(&volume.dataset.spans);
        let mut present = ReadSettings { readahead: Readahead::Found(volume.readahead()), ..ReadSettings::default() };
        let bitmap_server = match self.postgres {
            Some(version) => {
                let server = self.shape.of_version(version, own_bytes);
                present = present.as_postgres(server);
                server
            }
            None => {
                let (oldest, newest) = KNOWN_VERSIONS.into_inner();
                ServerShape::default().of_version(usual_version(&volume.dataset).clamp(oldest, newest), own_bytes)
            }
        };
        if !self.readahead_only {
            lab.record.run.ignored = self.shape.ignored_by(self.postgres.as_slice());
            lab.record.run.table_bytes = self.shape.table_bytes;
        }
        let request = Request {
            began,
            budget,
            precision: options.wanted_precision(),
            warmup: options.warmup.unwrap_or(WARMUP),
            trial_time: options.time,
            repeat: options.repeat.unwrap_or(MOST_REPEATS).min(MOST_REPEATS) as usize,
            present,
            bitmap_server,
            smallest_block: volume.smallest_read(Io::Direct),
            tunes_readahead,
            tunes_ring: !self.readahead_only && reading::offers(lab, &volume, &ReadSettings::ring(volume.tuned())),
        };
        let readahead = if tunes_readahead { Readahead::Set(0) } else { Readahead::NONE };
        volume.admit([Settings::from(request.present.clone()).with_readahead(readahead)].iter(), options.allow_live)?;
        reading::adopt(lab, &volume)?;
        let sparse = Sparseness::of(&volume);
        let mut scanner = Scanner::new(volume, Coverage::Spread, tunes_readahead)?;
        let measure = &mut |case: &Case, turn: Turn| {
            let bounds = Bounds { count: options.count.or(sparse.most_runs(&case.settings)), ..Bounds::default() };
            scanner.measure(&case.settings, turn.within(bounds), turn.seed)
        };
        lab.schedule(measure, |scheduler| stages::run(&request, scheduler))
    }
}
