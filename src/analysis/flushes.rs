//! What the record shows about the flushes of a case of commits.

use super::words::microseconds;
use crate::record::{Case, CommitTrial, DiskFacts, FilesystemFacts, Record, Trial};
use crate::settings::{CommitSettings, SyncMethod};

/// Filesystems that have no disk.
pub const IN_MEMORY: [&str; 3] = ["tmpfs", "ramfs", "devtmpfs"];
/// These mount options drop only the request that empties the disk's cache. The others skip the writing too.
const NO_BARRIERS: [&str; 2] = ["nobarrier", "barrier=0"];
/// Each commit of a lone writer needs a flush. So few as this are those of the journal or of other programs.
const FEWEST_FLUSHES_PER_COMMIT: f64 = 0.05;
/// The fastest platters, at 15,000 rpm, take this long for the half turn that a request waits on average.
const HALF_A_TURN_US: f64 = 2000.0;
/// Network volumes often write up to twice as fast as they read, so only a much wider gap shows a cache.
const READS_SLOWER_BY: f64 = 4.0;
/// The names of disks that only stand for other storage. They may claim to spin, whatever that storage is.
const STAND_INS: [&str; 4] = ["loop", "nbd", "rbd", "drbd"];

/// Each text is a lower-case clause that gives the reason.
#[derive(Clone, Debug, PartialEq)]
pub enum Flushes {
    /// The disk got them, and nothing suggests that it answered too soon.
    Reach,
    /// They never get to the medium, so a power cut could lose commits.
    Dropped(String),
    /// They are not sent, but the disk says that it has no cache for them to empty.
    Unneeded(String),
    /// Commits are too quick for the medium, so a cache answers. That is safe only if it has a battery.
    Cached(String),
    /// Nothing shows whether they arrive.
    Unchecked(String),
}

/// `record` is that of the commits, or of the checkup that they are a part of.
pub fn of(case: &Case, record: &Record) -> Flushes {
    let (Some(settings), Some(evidence)) = (case.settings.commit(), case.trials.iter().find_map(Trial::commit)) else {
        return Flushes::Unchecked("no commit was measured".into());
    };
    let filesystem = filesystem_of(&settings.directory, record);
    let mut unneeded = None;
    // The record names either a kind of filesystem or a mount option.
    match evidence.flushes_dropped_by.as_deref() {
        Some(kind) if IN_MEMORY.contains(&kind) => return Flushes::Dropped(format!("{kind} lives in memory")),
        Some(option) if NO_BARRIERS.contains(&option) && evidence.write_through == Some(true) => {
            unneeded = Some(option)
        }
        Some(option) => return Flushes::Dropped(format!("the filesystem is mounted with {option}")),
        None => {}
    }
    if missed_the_disk(case, settings, evidence) {
        return Flushes::Dropped("the disk has a write-back cache, and the flushes did not reach it".into());
    }
    let disks = filesystem.map_or(&[][..], |filesystem| &filesystem.devices);
    if let Some(why) = too_quick(case, evidence, disks, record) {
        return Flushes::Cached(why);
    }
    if let Some(option) = unneeded {
        return Flushes::Unneeded(format!(
            "the filesystem is mounted with {option}, but the disk says that it has no cache to flush"
        ));
    }
    if evidence.device_flushes.is_none() {
        return Flushes::Unchecked(why_uncounted(evidence, filesystem));
    }
    Flushes::Reach
}

fn filesystem_of<'a>(directory: &str, record: &'a Record) -> Option<&'a FilesystemFacts> {
    let holds = |filesystem: &&FilesystemFacts| filesystem.directories.iter().any(|own| own == directory);
    let own = record.machine.filesystems.iter().find(holds);
    own.or_else(|| record.parts.iter().find_map(|part| filesystem_of(directory, part)))
}

fn missed_the_disk(case: &Case, settings: &CommitSettings, evidence: &CommitTrial) -> bool {
    // A direct, synchronous write can carry a flag that sends it past the disk's cache, and then needs no flush.
    let is_synchronous = matches!(settings.method, SyncMethod::OpenDatasync | SyncMethod::OpenSync);
    if evidence.fua && is_synchronous && !case.settings.uses_page_cache() {
        return false;
    }
    let per_commit = case.ratio(|trial| Some((trial.commit()?.device_flushes? as f64, trial.requests? as f64)));
    // Writers that commit together may share a flush.
    per_commit.is_some_and(|flushes| flushes < FEWEST_FLUSHES_PER_COMMIT / f64::from(settings.threads))
}

/// Says why the commits cannot have waited for the medium, if they cannot.
fn too_quick(case: &Case, evidence: &CommitTrial, disks: &[DiskFacts], record: &Record) -> Option<String> {
    let commit_us = case.summary.latency?.p50_us;
    if commit_us >= HALF_A_TURN_US {
        return None;
    }
    let commit = microseconds(commit_us);
    // Reads that a cgroup held back say nothing about the medium.
    let is_throttled = disks.iter().any(|disk| disk.cgroup_limits.is_some_and(|limits| limits.on_reads()));
    if let Some(read_us) = evidence.random_read_us
        && read_us >= HALF_A_TURN_US.max(READS_SLOWER_BY * commit_us)
        && !is_throttled
    {
        return Some(format!(
            "a commit takes {commit} on a disk that needs {} for a random read",
            microseconds(read_us)
        ));
    }
    // A hypervisor calls most of its disks rotational.
    let is_physical = record.machine.virtualisation.as_deref() == Some("none");
    if is_physical && !disks.is_empty() && disks.iter().all(spins) {
        return Some(format!("a commit takes {commit} on a spinning disk, which is less than half a turn"));
    }
    None
}

fn spins(disk: &DiskFacts) -> bool {
    disk.rotational == Some(true) && !STAND_INS.iter().any(|prefix| disk.name.starts_with(prefix))
}

fn why_uncounted(evidence: &CommitTrial, filesystem: Option<&FilesystemFacts>) -> String {
    if evidence.write_through == Some(true) {
        return "the disk says that it has no cache, so the kernel sends it no flushes".into();
    }
    let Some(filesystem) = filesystem else { return "the kernel did not count the flushes".into() };
    match &filesystem.devices[..] {
        [] => format!("the disks under {} cannot be seen from here", filesystem.kind),
        [disk] => format!("the kernel counts no flushes for {}", disk.mapper_name.as_ref().unwrap_or(&disk.name)),
        _ => "the kernel does not count the flushes of all its disks".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Code, Counts, IoLimits, Kind, Latency};

    /// A thousand commits that each took `us`, on one disk that claims to spin.
    fn commits(us: f64, disk: &str, evidence: CommitTrial) -> Record {
        let latency = Some(Latency { mean_us: us, p50_us: us, p99_us: us, p999_us: us, max_us: us });
        let counts = Counts::Commit(evidence);
        let trial = Trial { bytes: 8_192_000, requests: Some(1000), seconds: 1.0, latency, counts, ..Trial::default() };
        let mut record = Record::of(Kind::Commit);
        record.cases = vec![Case { trials: vec![trial], ..Case::labelled(None, CommitSettings::usual("/w".into())) }];
        let devices = vec![DiskFacts { name: disk.into(), rotational: Some(true), ..DiskFacts::default() }];
        let directories = vec!["/w".into()];
        record.machine.filesystems =
            vec![FilesystemFacts { kind: "nfs4".into(), devices, directories, ..Default::default() }];
        record
    }

    /// The answer, and the warning about flushes.
    fn judged(mut record: Record) -> (Flushes, Option<Code>) {
        crate::analysis::derive(&mut record);
        let case = &record.cases[0];
        (of(case, &record), [Code::FlushIgnored, Code::FlushCached].into_iter().find(|code| case.warns(code.clone())))
    }

    fn counted(random_read_us: Option<f64>) -> CommitTrial {
        CommitTrial { device_flushes: Some(1000), random_read_us, ..CommitTrial::default() }
    }

    #[test]
    fn nobarrier_is_harmless_only_on_a_disk_known_to_have_no_cache() {
        let mounted = |option: &str, write_through| {
            let evidence = CommitTrial { flushes_dropped_by: Some(option.into()), write_through, ..Default::default() };
            judged(commits(300.0, "sda", evidence))
        };
        assert!(matches!(mounted("nobarrier", Some(true)), (Flushes::Unneeded(_), Some(Code::FlushCached))));
        for (option, write_through) in [("nobarrier", Some(false)), ("nobarrier", None), ("volatile", Some(true))] {
            assert!(matches!(mounted(option, write_through), (Flushes::Dropped(_), Some(Code::FlushIgnored))));
        }
    }

    #[test]
    fn commits_far_quicker_than_a_seek_come_from_a_cache() {
        let beside_reads = |commit_us, read_us| commits(commit_us, "vda", counted(Some(read_us)));
        assert!(matches!(judged(beside_reads(260.0, 8300.0)), (Flushes::Cached(_), Some(Code::FlushCached))));
        for (commit_us, read_us) in [(8300.0, 8300.0), (30.0, 200.0), (1500.0, 3000.0)] {
            assert_eq!(judged(beside_reads(commit_us, read_us)), (Flushes::Reach, None));
        }
        let mut throttled = beside_reads(260.0, 8300.0);
        throttled.machine.filesystems[0].devices[0].cgroup_limits =
            Some(IoLimits { read_iops: Some(120), ..IoLimits::default() });
        assert_eq!(judged(throttled).0, Flushes::Reach);
    }

    #[test]
    fn only_a_real_disk_of_a_real_machine_is_believed_to_spin() {
        let is_cached = |virtualisation: &str, disk| {
            let mut record = commits(260.0, disk, counted(None));
            record.machine.virtualisation = Some(virtualisation.into());
            matches!(judged(record).0, Flushes::Cached(_))
        };
        assert_eq!(
            [is_cached("none", "sda"), is_cached("none", "loop3"), is_cached("xen", "sda")],
            [true, false, false]
        );
    }

    #[test]
    fn flushes_that_were_not_counted_are_unchecked_with_no_warning() {
        let unchecked = |why: &str| (Flushes::Unchecked(why.into()), None);
        let mut record = commits(300.0, "md0", CommitTrial::default());
        assert_eq!(judged(record.clone()), unchecked("the kernel counts no flushes for md0"));
        record.machine.filesystems[0].devices.clear();
        assert_eq!(judged(record), unchecked("the disks under nfs4 cannot be seen from here"));
        assert_eq!(
            judged(commits(300.0, "sda", CommitTrial { write_through: Some(true), ..CommitTrial::default() })),
            unchecked("the disk says that it has no cache, so the kernel sends it no flushes")
        );
    }
}
