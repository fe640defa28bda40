//! What besides the volume may have slowed a trial. A rule that fails in such a trial gets "cannot tell".

use super::bottleneck::{BUSY, THROTTLED};
use super::rules::{Answer, Disturbance, WAL_P99_US};
use crate::record::{Record, Series, Trial};
use crate::units::{KIB, MB};

/// With this share of the CPUs taken by others, the test has to wait for one.
const CROWDED_CPUS: f64 = 0.7;
/// One commit in 100 has to wait for a CPU long before that.
const CPUS_THAT_DELAY: f64 = 0.3;
/// The rules allow a tenth, so other programs matter once they take nearly that much of the disk.
const CROWDED_DISK: f64 = 0.08;
/// A filesystem makes a little traffic of its own. Less than this many MB/s, or requests a second, is nobody's load.
const IDLE_MB_PER_S: f64 = 1.0;
const IDLE_REQUESTS_PER_S: f64 = 50.0;
/// A request up to this size reaches the disk as one, so the disk's count can be set against the test's own.
const UNSPLIT_REQUEST: u64 = 32 * KIB;
/// What a journalling filesystem may write for one commit, besides the commit's own block.
const JOURNAL_PER_COMMIT: u64 = 32 * KIB;
/// These write several times what they are given, so their writes cannot be told from those of other programs.
const COPY_ON_WRITE: [&str; 4] = ["btrfs", "bcachefs", "f2fs", "zfs"];
/// The share of a trial that pauses of the machine must take, to matter to its rate.
const PAUSES_THAT_SLOW: f64 = 0.05;
/// The rule on commits is about 1 in 100, so that share is enough to break it.
const PAUSES_THAT_DELAY: f64 = 0.01;

pub fn of(trial: &Trial, record: &Record) -> Option<Disturbance> {
    let share = |seconds: Option<f64>| seconds.unwrap_or(0.0) / trial.seconds;
    let crowded = if only_its_tail_can_fail(trial) { CPUS_THAT_DELAY } else { CROWDED_CPUS };
    // An older record has only the time of the whole machine, whose cores the test may not all have had.
    let cpus = f64::from(record.machine.cpus.unwrap_or(1));
    let others_cpu_share = trial.others_cpu_share.unwrap_or(share(others_cpu_seconds(trial)) / cpus);
    if share(trial.throttled_seconds) >= THROTTLED {
        Some(Disturbance::CpuQuota)
    } else if others_cpu_share >= crowded {
        Some(Disturbance::BusyCpus)
    } else if others_share_of_disk(trial, record).is_some_and(|share| share >= CROWDED_DISK) {
        Some(Disturbance::BusyDisk)
    } else if was_paused(trial) {
        Some(Disturbance::Paused)
    } else if share(trial.busiest_thread_seconds) >= BUSY {
        Some(Disturbance::OwnCpu)
    } else {
        None
    }
}

/// Splits off the trials that nothing disturbed. It also gives what disturbed the first of the others.
pub fn calm<'a>(trials: &'a [Trial], record: &Record) -> (Vec<&'a Trial>, Option<Disturbance>) {
    let mut calm = Vec::new();
    let mut first = None;
    for trial in trials {
        match of(trial, record) {
            Some(disturbance) => first = first.or(Some(disturbance)),
            None => calm.push(trial),
        }
    }
    (calm, first)
}

/// Whether the `answer` of the calm trials stands for all of them. Where most were disturbed, the rest were hardly
/// calm either, so they may pass a volume but not fail it.
pub fn may_go_by_calm(answer: &Answer, calm: usize, all: usize) -> bool {
    *answer == Answer::Met || (*answer == Answer::Failed && 2 * calm >= all)
}

/// A little disturbance can explain a slow tail of commits, but not a slow median.
fn only_its_tail_can_fail(trial: &Trial) -> bool {
    trial.commit().is_some() && trial.latency.is_some_and(|latency| latency.p50_us < WAL_P99_US)
}

fn was_paused(trial: &Trial) -> bool {
    let paused = trial.paused_seconds.unwrap_or(0.0);
    if only_its_tail_can_fail(trial) {
        return paused.max(trial.stolen_seconds.unwrap_or(0.0)) >= PAUSES_THAT_DELAY * trial.seconds;
    }
    paused >= PAUSES_THAT_SLOW * trial.seconds
}

pub fn others_cpu_seconds(trial: &Trial) -> Option<f64> {
    Some(trial.machine_cpu_seconds? - trial.cpu_seconds?)
}

fn copies_on_write(record: &Record) -> bool {
    record.machine.filesystems.iter().any(|filesystem| COPY_ON_WRITE.contains(&filesystem.kind.as_str()))
}

/// Whether other programs crowded the disk from this second of a soak's trial on. In the whole trial that may not show.
pub fn disk_was_shared_from(seconds: f64, trial: &Trial, record: &Record) -> bool {
    let (Some(own), Some(device)) = (&trial.series, &trial.device_series) else { return false };
    if trial.write().is_some() && copies_on_write(record) {
        return false;
    }
    let rate = |series: &Series| {
        let later = series.whole_intervals().iter().skip((seconds / series.interval_seconds) as usize);
        later.clone().map(|&bytes| bytes as f64).sum::<f64>() / (later.len() as f64 * series.interval_seconds)
    };
    let others = rate(device) - rate(own);
    others >= IDLE_MB_PER_S * MB && others >= CROWDED_DISK * rate(device)
}

/// The share of the disk's traffic that other programs made, by bytes or by requests, whichever is more.
pub fn others_share_of_disk(trial: &Trial, record: &Record) -> Option<f64> {
    let device = trial.device?;
    let requests = trial.requests.unwrap_or(0);
    let foreground_commits = trial.foreground.as_ref().is_some_and(|streams| streams.commits.is_some());
    let copies = copies_on_write(record);
    let only_reads = trial.data().is_some() && !foreground_commits;
    // Buffered writes dirty whole folios, and a flush after each has a journal's writes too.
    let goes_through_the_cache = trial.write().is_some_and(|write| !write.states.is_empty());
    let own_written = if only_reads {
        0
    } else if copies || foreground_commits || goes_through_the_cache {
        device.written_bytes
    } else if trial.commit().is_some() {
        trial.bytes.saturating_add(requests.saturating_mul(JOURNAL_PER_COMMIT))
    } else {
        trial.bytes
    };
    let others_read = device.read_bytes.saturating_sub(trial.device_bytes?);
    let others_bytes = others_read as f64 + device.written_bytes.saturating_sub(own_written) as f64;
    let all_bytes = (device.read_bytes as f64 + device.written_bytes as f64).max(trial.bytes as f64);
    let by_bytes = if others_bytes >= IDLE_MB_PER_S * MB * trial.seconds { others_bytes / all_bytes } else { 0.0 };

    // Small requests of other programs can use up a cap on IOPS, and still be few of the bytes.
    let all_requests = device.reads as f64 + device.writes as f64;
    let others_requests = all_requests - requests as f64;
    let one_each = trial.bytes <= requests.saturating_mul(UNSPLIT_REQUEST) && !trial.slices.is_empty() && !copies;
    let many = one_each && others_requests >= IDLE_REQUESTS_PER_S * trial.seconds;
    Some(if many { by_bytes.max(others_requests / all_requests) } else { by_bytes })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CommitTrial, Counts, DeviceActivity, Machine, Steady};

    fn on_two_cores(trial: Trial) -> Option<Disturbance> {
        of(&trial, &Record { machine: Machine { cpus: Some(2), ..Machine::default() }, ..Record::default() })
    }

    /// One second of 3,000 random reads, while the disk also made `others` reads of 512 bytes.
    fn reads(others: u64) -> Trial {
        let bytes = 3000 * 8192;
        let device = DeviceActivity { reads: 3000 + others, read_bytes: bytes + 512 * others, ..Default::default() };
        Trial {
            bytes,
            requests: Some(3000),
            seconds: 1.0,
            device_bytes: Some(bytes),
            device: Some(device),
            slices: vec![Steady { bytes, seconds: 1.0 }],
            ..Trial::default()
        }
    }

    #[test]
    fn one_busy_core_of_two_is_no_excuse_and_two_are() {
        let beside = |cores: f64| Trial { cpu_seconds: Some(0.1), machine_cpu_seconds: Some(0.1 + cores), ..reads(0) };
        assert_eq!([on_two_cores(beside(1.1)), on_two_cores(beside(1.8))], [None, Some(Disturbance::BusyCpus)]);
    }

    #[test]
    fn small_requests_of_other_programs_count() {
        assert_eq!([on_two_cores(reads(30)), on_two_cores(reads(600))], [None, Some(Disturbance::BusyDisk)]);
    }

    #[test]
    fn a_journal_is_not_another_program_beside_commits() {
        let commits = |written_bytes| Trial {
            bytes: 200 * 8192,
            requests: Some(200),
            seconds: 1.0,
            device_bytes: Some(0),
            device: Some(DeviceActivity { written_bytes, ..Default::default() }),
            counts: Counts::Commit(CommitTrial::default()),
            ..Trial::default()
        };
        assert_eq!(on_two_cores(commits(200 * 24 * 1024)), None);
        assert_eq!(on_two_cores(commits(30_000_000)), Some(Disturbance::BusyDisk));
    }
}
