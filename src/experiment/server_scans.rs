//! What a table scan gets on this volume: the server's reads, on a sample or on its own files.

use super::lab::{Experiment, Lab};
use super::options::DataChoice;
use super::reading;
use crate::dataset::Dataset;
use crate::exit::refuse;
use crate::postgres::programs;
use crate::record::{Case, Kind, Role};
use crate::settings::{Bounds, Cache, KNOWN_VERSIONS, PostgresReads, ReadSettings, known_versions};
use crate::units::MIB;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// This is long enough for the readahead of each process to reach its pace.
const COLD_TRIAL: Duration = Duration::from_millis(1200);
const WARM_TRIAL: Duration = Duration::from_millis(100);
/// The warm scan's data has to be fetched first, and more than this would use up the time on a slow volume.
const WARM_BYTES: u64 = 64 * MIB;

/// The version to read as where none was named: that of the data, else the newest that is installed, else the newest.
pub fn usual_version(dataset: &Dataset) -> u32 {
    if let Some(version) = dataset.postgres_version() {
        return version;
    }
    let installed = programs::installed().into_iter().map(|(version, _)| version);
    installed.filter(|version| KNOWN_VERSIONS.contains(version)).max().unwrap_or(*KNOWN_VERSIONS.end())
}

pub fn check_known(version: u32) -> Result<()> {
    if !KNOWN_VERSIONS.contains(&version) {
        refuse!("seqscan does not know how PostgreSQL {version} reads, only how {} do", known_versions());
    }
    Ok(())
}

pub struct ServerScans {
    pub path: PathBuf,
    pub forks: DataChoice,
    /// A table lies on one device, so only this one is read.
    pub device: String,
    pub server: PostgresReads,
}

impl Experiment for ServerScans {
    fn kind(&self) -> Kind {
        Kind::ServerReads
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let data = || anyhow::Ok(self.forks.volume(std::slice::from_ref(&self.path))?.only(&self.device));
        let volume = data()?;
        if volume.devices.is_empty() {
            refuse!("the data on {} has gone", self.device);
        }
        // The warm scan shows how much of the cold one's CPU time goes into fetching.
        let warm = ReadSettings { cache: Cache::Warm, ..ReadSettings::default() };
        let mut warm_scanner = Scanner::new(data()?.first_bytes(WARM_BYTES), Coverage::Spread, false)?;
        let cases = vec![
            Case::new(Role::Sequential, ReadSettings::default().as_postgres(self.server)),
            Case::new(Role::CachedSequential, warm.as_postgres(self.server.serial())),
        ];
        let mut scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        let measure = &mut |case: &Case, turn| {
            let (scanner, usual) =
                if case.is(Role::Sequential) { (&mut scanner, COLD_TRIAL) } else { (&mut warm_scanner, WARM_TRIAL) };
            let bounds = Bounds { time: options.time.or(Some(usual)), ..options.bounds() };
            reading::trial(scanner, options, case, bounds, turn)
        };
        lab.sweep(lab.effort(2)?, Duration::ZERO, measure, |_| Ok(()))
    }
}
