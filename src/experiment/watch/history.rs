//! Takes a watch's readings from sysstat's files.

use super::gathering::{Gathering, together};
use crate::exit::{refusal, refuse};
use crate::experiment::lab::Lab;
use crate::host::storage::Filesystem;
use crate::host::sysstat::History;
use crate::record::{self, Activity, DiskFacts, FilesystemFacts, Machine, Reading, Record, Watch};
use crate::units::size_text;
use crate::{interrupt, limits};
use anyhow::Result;
use std::path::PathBuf;

fn check_sizes(files: &[PathBuf]) -> Result<()> {
    let mut total = 0;
    for file in files {
        total += record::check_size(file, limits::HISTORY_BYTES)?;
    }
    if total > limits::HISTORIES_BYTES {
        refuse!(
            "the files of --from pass the limit of {} together; give fewer days",
            size_text(limits::HISTORIES_BYTES)
        );
    }
    Ok(())
}

/// For each disk, the names that sysstat may know it by.
fn wanted_names(filesystems: &[FilesystemFacts], device: Option<&str>) -> Vec<Vec<String>> {
    if let Some(name) = device {
        let name = name.trim_start_matches("/dev/").trim_start_matches("mapper/");
        return vec![vec![name.into()]];
    }
    let disks = filesystems.iter().flat_map(|filesystem| &filesystem.devices);
    disks.map(|disk| [Some(disk.name.clone()), disk.mapper_name.clone()].into_iter().flatten().collect()).collect()
}

/// History has no count of requests in flight, but a disk that hangs stays busy and finishes nothing.
fn reading(activity: Activity) -> Reading {
    let stood_still = activity.requests < 1.0 && activity.busy_seconds >= 0.95 * activity.seconds;
    Reading { activity, in_flight: None, stood_still }
}

/// `filesystems` is empty where no PATH was given.
pub fn read(
    lab: &mut Lab,
    files: &[PathBuf],
    filesystems: &[Filesystem],
    device: Option<&str>,
    checkup: Option<&Record>,
) -> Result<()> {
    check_sizes(files)?;
    let mut facts: Vec<FilesystemFacts> = filesystems.iter().map(Filesystem::facts).collect();
    let mut history = History::of(wanted_names(&facts, device));
    for (index, file) in files.iter().enumerate() {
        interrupt::check()?;
        lab.observer.progress(index as f64 / files.len() as f64, &format!("reading {}", file.display()));
        let text = record::read_text(file, limits::HISTORY_BYTES)?;
        history.add(&text).map_err(|problem| refusal!("{} {problem}", file.display()))?;
    }
    let (moments, interval_seconds) = history.moments().map_err(|problem| refusal!("{problem}"))?;

    if facts.is_empty() {
        let disk = DiskFacts { name: history.wanted[0][0].clone(), ..DiskFacts::default() };
        facts.push(FilesystemFacts { devices: vec![disk], ..FilesystemFacts::default() });
    } else if history.hostname != lab.record.machine.hostname {
        let host = history.hostname.as_deref().unwrap_or_default();
        refuse!(
            "the history is of {host}, and PATH is on another host; leave PATH out, and name the device with --device"
        );
    }
    let (hostname, kernel) = (history.hostname.clone(), history.kernel.clone());
    lab.record.label = lab.options.label.clone().or(hostname.clone()).unwrap_or_default();
    lab.record.machine = Machine { hostname, kernel, filesystems: facts.clone(), ..Machine::default() };

    let covered = moments[0].end as u64..moments[moments.len() - 1].end as u64;
    let watch = Watch {
        interval_seconds,
        from_history: true,
        local_time: history.local_time == Some(true),
        reboots: history.boots.range(covered).count() as u64,
        ..Watch::default()
    };
    let mut gathering = Gathering::new(&lab.record, watch, checkup)?;
    let mut readings = Vec::new();
    for moment in &moments {
        let mut disks = moment.disks.iter().map(|&activity| reading(activity));
        readings.clear();
        for filesystem in &facts {
            readings.push(together(disks.by_ref().take(filesystem.devices.len())));
        }
        gathering.add(moment.end - moment.seconds, &readings);
    }
    lab.record.watch = Some(gathering.meter.watch());
    Ok(())
}
