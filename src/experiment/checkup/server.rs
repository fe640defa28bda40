//! Which PostgreSQL a checkup forecasts for, and where its programs are.

use super::Checkup;
use crate::exit::{refusal, refuse};
use crate::experiment::lab::Lab;
use crate::experiment::server_scans::{check_known, usual_version};
use crate::postgres::programs;
use crate::settings::{LARGE_TABLE, PostgresReads};
use crate::volume::Volume;
use anyhow::Result;
use std::path::PathBuf;

/// Each error is why a part has to be left out.
pub struct Server {
    pub reads: Result<PostgresReads>,
    pub bindir: Result<PathBuf>,
    /// The device that holds the table to forecast for.
    pub device: String,
}

/// The programs that `--bindir` names, with their version. A slip in it is refused before anything is measured.
pub fn named_programs(args: &Checkup) -> Result<Option<(u32, PathBuf)>> {
    let Some(named) = &args.bindir else { return Ok(None) };
    let bindir = programs::find_bindir(Some(named), &[])?;
    let version = programs::major_version(&bindir)?;
    check_known(version)?;
    if let Some(asked) = args.postgres
        && asked != version
    {
        refuse!("--bindir has PostgreSQL {version}, but --postgres asks for {asked}; leave out one of the two");
    }
    Ok(Some((version, bindir)))
}

fn device_of_largest_table(volume: &Volume) -> Option<String> {
    let (first_file, _) = volume.dataset.largest_table()?;
    let is_of_table = |file: usize| *volume.dataset.files[file].path == *first_file;
    let device = volume.devices.iter().find(|device| device.spans.iter().any(|span| is_of_table(span.file)))?;
    Some(device.name.clone())
}

impl Server {
    /// The lab's record has to have the size of the table, if that is known.
    pub fn choose(lab: &mut Lab, args: &Checkup, named: Option<(u32, PathBuf)>, volume: &Volume) -> Self {
        let version = match (args.postgres, volume.dataset.postgres_version(), &named) {
            (Some(version), ..) | (None, Some(version), _) | (None, None, &Some((version, _))) => version,
            (None, None, None) => usual_version(&volume.dataset),
        };
        lab.record.run.ignored = args.shape.ignored_by(&[version]);
        let known = || check_known(version).map_err(|why| refusal!("{why}; choose one with --postgres"));
        let reads = known().map(|()| args.shape.of_version(version, lab.record.run.table_bytes.unwrap_or(LARGE_TABLE)));

        let candidates = named.map_or_else(programs::installed, |named| vec![named]);
        let bindir = match candidates.into_iter().find(|&(own, _)| own == version) {
            Some((_, bindir)) => known().map(|()| bindir),
            None => Err(refusal!("PostgreSQL {version}'s programs were not found; name their directory with --bindir")),
        };
        if let Ok(bindir) = &bindir {
            lab.record.run.bindir = Some(bindir.display().to_string());
            let place = std::env::temp_dir();
            lab.observer.note(&format!(
                "will run PostgreSQL {version} for a few seconds, on a cluster of its own in {}",
                place.display()
            ));
        }
        let first_device = volume.devices.first().map(|device| device.name.clone());
        Self { reads, bindir, device: device_of_largest_table(volume).or(first_device).unwrap_or_default() }
    }
}
