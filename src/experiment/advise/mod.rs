//! `seqscan advise`: one set of settings for a volume, each tried by itself and then all together.
//!
//! 1. On a sample, the server's own reads find the readahead. A real server could not: it scans a small table in
//!    smaller chunks than a large one, and so gains more or less than the user's tables will.
//! 2. On a scratch server, each I/O setting is tried against the defaults. One that adds nothing to the others goes.
//! 3. With the winners in place, the planner's choices give `random_page_cost`.
//! 4. All the changes are tried together, and any that does harm is withdrawn.

mod server;
#[cfg(test)]
mod tests;
mod timetable;
mod trying;

use super::lab::{Experiment, Lab};
use super::options::{DataChoice, TableSize};
use super::page_cost::sizing::{self, Speeds};
use super::server_scans::{ServerScans, check_known};
use super::tune::Tune;
use super::{guard, parts, scratch, server_cpu, site};
use crate::analysis::{advise, server_scan, summary};
use crate::exit::{refusal, refuse};
use crate::host::machine;
use crate::interrupt;
use crate::postgres::programs::{find_bindir, major_version};
use crate::postgres::scratch::Cluster;
use crate::record::{Code, Kind, Part};
use crate::settings::{LARGE_TABLE, PostgresReads, ServerShape};
use crate::units::{DataSize, GIB, MB, seconds_text};
use crate::volume::Volume;
use crate::workload::place::Place;
use anyhow::Result;
use server::ScratchServer;
use std::path::{Path, PathBuf};
use timetable::Timetable;

/// A scratch server is described through functions that came with this version.
const OLDEST_VERSION: u32 = 14;
/// This holds several of the largest chunks for each process.
const SAMPLE_BYTES: u64 = GIB;
/// The table suits the speed that the advice will give, but the defaults must not take more than this many times as long.
const SLOWEST_DEFAULTS: f64 = 2.0;

#[derive(clap::Args)]
pub struct Advise {
    /// A directory on the volume, for a sample and a throwaway cluster that are removed afterwards
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The directory of PostgreSQL's programs [default: the PATH, or the usual places]
    #[arg(long, value_name = "DIR")]
    bindir: Option<PathBuf>,
    /// The size of the server's table [default: what the volume scans in about a second, up to 1GiB]
    #[arg(long, value_parser = DataSize::parse)]
    size: Option<DataSize>,
    #[command(flatten)]
    forecast: TableSize,
    /// Do not try other values of the device's readahead
    #[arg(long)]
    keep_readahead: bool,
}

impl Experiment for Advise {
    fn kind(&self) -> Kind {
        Kind::Advise
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let timetable = Timetable::new(lab.options.budget.unwrap_or(lab.record.command.default_budget()))?;
        if !self.directory.is_dir() {
            refuse!("{} is not a directory; name an existing one on the volume", self.directory.display());
        }
        let bindir = find_bindir(self.bindir.as_deref(), &[])?;
        let version = major_version(&bindir)?;
        check_known(version).map_err(|why| refusal!("{why}; name the programs of one of those with --bindir"))?;
        if version < OLDEST_VERSION {
            refuse!("advise needs PostgreSQL {OLDEST_VERSION} or later; name its programs with --bindir");
        }
        let place = Place::new(&self.directory, 0)?;
        guard::refuse_live_device(lab.options, std::slice::from_ref(&place.filesystem))?;
        Cluster::check_reach(&self.directory, &bindir)?;

        lab.record.machine = machine::describe(std::slice::from_ref(&place.filesystem));
        lab.record.run.table_bytes = self.forecast.table_bytes;
        lab.record.run.budget_seconds = Some(timetable.budget.as_secs_f64());
        lab.observer.time_left(timetable.budget);
        let shape = ServerShape { table_bytes: self.forecast.table_bytes, ..ServerShape::default() };
        let reads = shape.of_version(version, LARGE_TABLE);

        // Neither a load nor a query can be cut short by the scheduler, so the limit is put on every wait.
        let ended = interrupt::within(timetable.limit(), || {
            let speeds = self.on_sample(lab, &timetable, &place, reads)?;
            self.on_server(lab, &timetable, &bindir, speeds)
        });
        // Some steps put an error into their own words, so the clock tells whether it was the limit that ended them.
        if ended.is_err() && lab.clock.now() >= timetable.limit() {
            let budget = seconds_text(timetable.budget.as_secs_f64());
            refuse!("{budget} is not enough time on this volume; raise --budget, or lower --size");
        }
        ended
    }
}

impl Advise {
    /// Finds the readahead, and gives the speeds by which to size the server's table.
    fn on_sample(&self, lab: &mut Lab, timetable: &Timetable, place: &Place, server: PostgresReads) -> Result<Speeds> {
        let may_tune = site::announce_tuning(lab, self.keep_readahead, std::slice::from_ref(&place.filesystem));
        let bytes = site::sample_bytes(None, &self.directory)?.min(SAMPLE_BYTES);
        let began = lab.clock.now();
        let sample = scratch::sample(lab, &self.directory, DataSize::Bytes(bytes), Some(timetable.for_sample()))?;
        let (path, forks) = (sample.path().to_path_buf(), DataChoice::default());
        lab.record.dataset = Volume::new(std::slice::from_ref(&path))?.facts();
        let write = lab.record.dataset.bytes as f64 / (lab.clock.now() - began).as_secs_f64();

        let scans = ServerScans { path: path.clone(), forks, device: place.filesystem.device_name(), server };
        parts::run(lab, Part::ServerScans, timetable.slot(lab, Part::ServerScans), |lab| scans.measure(lab))?;
        let present = present_mb_per_s(lab)?;
        match may_tune {
            Ok(()) => {
                let tune = Tune::of_readahead(path, forks, Some(server));
                parts::run(lab, Part::Readahead, timetable.slot(lab, Part::Readahead), |lab| tune.measure(lab))?
            }
            Err(why) => lab.leave_out(Part::Readahead.name(), &why),
        }
        let gain = server_scan::held_gains(&lab.record).first().map_or(1.0, |gain| gain.gap.ratio);
        Ok(Speeds { write, read: MB * present * gain.clamp(1.0, SLOWEST_DEFAULTS) })
    }

    fn on_server(&self, lab: &mut Lab, timetable: &Timetable, bindir: &Path, speeds: Speeds) -> Result<()> {
        let bytes = match self.size {
            Some(size) => size.bytes(machine::memory()?.mem_total),
            None => speeds.suited_bytes(sizing::BUDGET.mul_f64(timetable.haste())),
        };
        let mut server = ScratchServer::load(lab, &self.directory, bindir, bytes)?;
        let slot = timetable.slot(lab, Part::ServerCpu);
        parts::run(lab, Part::ServerCpu, slot, |lab| server_cpu::on_cluster(lab, server.cluster()))?;
        let candidates = server.candidates(lab)?;
        let queries = server.queries()?;
        trying::each_change(lab, timetable, &mut server, &queries, &candidates)?;
        trying::drop_the_needless(lab, timetable, &mut server, &queries)?;

        let held = advise::proposed_for_reading(&lab.record);
        parts::run(lab, Part::Planner, timetable.slot(lab, Part::Planner), |lab| server.time_plans(lab, &held))?;
        trying::together(lab, timetable, &mut server, &queries)
    }
}

/// The rate of the server's reads as the device is now. Advice for a volume that is really a cache would be worthless.
fn present_mb_per_s(lab: &Lab) -> Result<f64> {
    let Some((case, _)) = server_scan::reading(&lab.record) else {
        refuse!("{}", lab.record.unavailable.get(Part::ServerScans.name()).map_or("nothing was read", String::as_str));
    };
    if !summary::read_from_storage(case)
        && let Some(warning) = case.warnings.iter().find(|warning| warning.code == Code::NotCold)
    {
        refuse!("no setting can be judged here. {}", warning.message.trim_end_matches('.'));
    }
    Ok(case.rate().unwrap_or(0.0))
}
