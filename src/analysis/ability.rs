//! What a checkup tells a watch: what each device can do, and whether it is of the same volume.

use super::checkup::standings;
use super::rules::Load;
use crate::record::{Ability, Baseline, Code, DiskFacts, FilesystemFacts, Record, Role};
use crate::units::{listed, size_text};

pub fn baseline(checkup: &Record) -> Baseline {
    Baseline {
        label: checkup.label.clone(),
        started: checkup.run.started.clone(),
        hostname: checkup.machine.hostname.clone(),
        filesystems: checkup.machine.filesystems.clone(),
    }
}

fn rate(checkup: &Record, load: Load, device: Option<&str>) -> Option<f64> {
    let standings = standings(checkup, load);
    let own = standings.iter().find(|standing| standing.device.is_none() || standing.device.as_deref() == device)?;
    Some(own.judged.held.rate.mean).filter(|&rate| !own.judged.answer.is_not_the_disks() && rate > 0.0)
}

/// What one of a checkup's devices can do. `None` if its reads were not measured.
fn of_device(checkup: &Record, device: Option<&str>) -> Option<Ability> {
    let mean_seconds = |role| {
        let case = checkup.case(role).filter(|case| !case.warns(Code::FlushIgnored))?;
        Some(case.summary.latency?.mean_us / 1e6)
    };
    Some(Ability {
        iops: rate(checkup, Load::RandomReads, device)?,
        mb_per_s: rate(checkup, Load::Scan, device)?,
        write_iops: rate(checkup, Load::RandomWrites, device),
        write_mb_per_s: rate(checkup, Load::LargeWrites, device),
        read_seconds: mean_seconds(Role::OneRead)?,
        commit_seconds: mean_seconds(Role::Commits),
    })
}

/// Whether a disk is another one, and how that shows. A disk's own identity outweighs names, which can change.
fn disk_difference(then: &DiskFacts, now: &DiskFacts) -> Option<String> {
    if let (Some(then), Some(now)) = (&then.identity, &now.identity)
        && then != now
    {
        return Some(format!("its disk was {}, not {}", then.1, now.1));
    }
    if let (Some(then), Some(now)) = (then.bytes, now.bytes)
        && then != now
    {
        return Some(format!("its disk had {}, not {}", size_text(then), size_text(now)));
    }
    let has_same_identity = then.identity.is_some() && then.identity == now.identity;
    let names = |disk: &DiskFacts| [Some(disk.name.to_lowercase()), disk.mapper_name.as_deref().map(str::to_lowercase)];
    let shares_a_name = names(then).iter().flatten().any(|name| names(now).iter().flatten().any(|own| own == name));
    if has_same_identity || shares_a_name { None } else { Some(format!("it is of {}, not {}", then.name, now.name)) }
}

fn difference(then: &FilesystemFacts, now: &FilesystemFacts) -> Option<String> {
    if then.devices.len() != now.devices.len() {
        return Some(format!("it is of {}, not {}", then.device_name(), now.device_name()));
    }
    then.devices.iter().zip(&now.devices).find_map(|(then, now)| disk_difference(then, now))
}

/// The ability of each watched filesystem. If the checkup has none of them, the first is held to the checkup's first.
pub fn of(checkup: &Record, watched: &[FilesystemFacts]) -> Vec<Option<Ability>> {
    let measured = &checkup.machine.filesystems;
    let mut twins: Vec<Option<&FilesystemFacts>> =
        watched.iter().map(|now| measured.iter().find(|then| difference(then, now).is_none())).collect();
    if twins.iter().all(Option::is_none)
        && let Some(first) = twins.first_mut()
    {
        *first = measured.first();
    }
    twins.into_iter().map(|twin| of_device(checkup, Some(&twin?.device_name()))).collect()
}

/// Why the checkup of a watch seems to be of another volume, if it does.
pub fn other_volume(record: &Record) -> Option<String> {
    let checkup = record.watch.as_ref()?.against.as_ref()?;
    let watched = &record.machine.filesystems;
    let mut causes = Vec::new();
    // A volume can be moved to another host, and a pod's name changes with each run.
    let disks = |all: &[FilesystemFacts]| all.iter().flat_map(|own| own.devices.clone()).collect::<Vec<_>>();
    let identities: Vec<_> = disks(watched).into_iter().filter_map(|disk| disk.identity).collect();
    let is_known =
        disks(&checkup.filesystems).into_iter().filter_map(|disk| disk.identity).any(|id| identities.contains(&id));
    if let (Some(then), Some(now)) = (&checkup.hostname, &record.machine.hostname)
        && !then.eq_ignore_ascii_case(now)
        && !is_known
    {
        causes.push(format!("it was made on {then}, not on {now}"));
    }
    if !watched.iter().any(|now| checkup.filesystems.iter().any(|then| difference(then, now).is_none())) {
        causes.extend(difference(checkup.filesystems.first()?, watched.first()?));
    }
    if causes.is_empty() { None } else { Some(listed(causes)) }
}
