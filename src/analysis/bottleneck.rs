//! What holds a case back, and what caps it.
//!
//! The CPU shows directly. The storage has to be shown: more in flight and more threads must both have
//! been tried, by a probe or by another case, and have given nothing.

use super::queue::kept_queue_full;
use super::ranking::versus;
use super::select;
use super::summary::{fetched_share, read_from_storage};
use crate::record::{Bottleneck, Cap, Case, Change, DiskFacts, Record, Trial};
use crate::settings::{Cache, Io, Pattern, ReadSettings};
use crate::stats::{self, Verdict};
use crate::units::{KIB, MB};
use std::collections::BTreeMap;
use std::ops::Range;

/// A thread that is on a CPU for this share of its time has little left to give.
pub const BUSY: f64 = 0.8;
/// The share of its time that a quota must have held a case still.
pub const THROTTLED: f64 = 0.2;
/// A warm case that fetched less than this share of its bytes did not wait for the disk.
const ALL_CACHED: f64 = 0.01;
/// Rates closer than this are the same ceiling, met twice.
const NEAR: f64 = 0.85;
/// A short probe can show a gain below this by noise alone.
pub const REAL_GAIN: f64 = 1.1;
/// Twice the block size gains this much only under a cap on requests.
const PER_REQUEST: f64 = 1.25;
/// Where larger blocks were not tried, smaller ones than this are taken to meet a cap on requests.
const LARGE_BLOCK: u64 = 128 * KIB;
/// A cap is a cgroup's limit if it is this share of it. A cgroup grants its limit in slices, so a trial can pass it.
const AT_THE_LIMIT: Range<f64> = 0.9..1.15;
/// A median trial this far above the mean shows a stall. Nearer, a report would only give two figures for one rate.
const STALLED: f64 = 1.03;
/// Both of these must have given nothing before the storage is called the bottleneck.
const WAYS_TO_ASK_MORE: [Change; 2] = [Change::MoreInFlight, Change::MoreThreads];

#[derive(Default)]
pub struct Diagnosis {
    pub bottleneck: Bottleneck,
    pub cap: Option<Cap>,
    pub untried: Vec<Change>,
}

impl Diagnosis {
    fn found(bottleneck: Bottleneck, cap: Option<Cap>) -> Self {
        Self { bottleneck, cap, untried: Vec::new() }
    }
}

/// Diagnoses the case at `index`.
pub fn of(record: &Record, index: usize) -> Diagnosis {
    let case = &record.cases[index];
    if case.rate().is_none() || case.summary.paced || case.settings.commit().is_some() {
        return Diagnosis::default();
    }
    if is_throttled(case)
        && let Some(cores) = record.machine.cpu_quota
    {
        return Diagnosis::found(Bottleneck::Cpu, Some(Cap::CpuQuota(cores)));
    }
    if is_cpu_bound(case, record) {
        return Diagnosis::found(Bottleneck::Cpu, None);
    }
    if !read_from_storage(case) || case.settings.write().is_some() {
        return Diagnosis::default();
    }
    let peer_indexes = select::those(&record.cases, |other| is_peer(other, case));
    let peers: Vec<&Case> = peer_indexes.iter().map(|&peer| &record.cases[peer]).collect();
    let more_helped = case.probes.iter().any(|probe| probe.tried != Change::LargerBlocks && probe.gain >= REAL_GAIN);
    if more_helped || peers.iter().any(|peer| shows_room(peer, case)) {
        return Diagnosis::found(Bottleneck::Latency, None);
    }

    // A witness is a peer that met the same ceiling, so what was tried on it holds for this case too.
    let mut witnesses = peer_indexes;
    witnesses.retain(|&peer| keeps_up(case, &record.cases[peer]) && reaches_device(&reads(&record.cases[peer])));
    let gain_of = |witness: usize, change: Change| gain(&record.cases[witness], change, &peers);
    let gained_nothing = |&witness: &usize| {
        WAYS_TO_ASK_MORE.iter().all(|&change| gain_of(witness, change).is_some_and(|gain| gain < REAL_GAIN))
    };
    // The case itself is the best witness. After it comes the one that was probed most.
    let merit = |&witness: &usize| (witness == index, record.cases[witness].probes.len());
    if let Some(witness) = witnesses.iter().copied().filter(gained_nothing).max_by_key(merit) {
        return Diagnosis::found(Bottleneck::Storage, cap(&record.cases[witness], record));
    }
    let mut untried = WAYS_TO_ASK_MORE.to_vec();
    untried.retain(|&change| witnesses.iter().all(|&witness| gain_of(witness, change).is_none()));
    Diagnosis { untried, ..Diagnosis::default() }
}

/// A device can be at its cap on requests while far from its cap on bytes. Requests that reach it as they were made
/// are therefore set only against others of their size.
fn size_matters(case: &Case) -> bool {
    let read = reads(case);
    read.pattern == Pattern::Random || (reaches_device(&read) && in_flight(case) > 1)
}

/// Whether the rate of `other` says anything about what the storage could give to `case`. A case is its own peer.
fn is_peer(other: &Case, case: &Case) -> bool {
    let (theirs, own) = (reads(other), reads(case));
    let same_size = theirs.block_size == own.block_size && theirs.run_length == own.run_length;
    theirs.pattern == own.pattern
        && (same_size || !size_matters(case))
        && read_from_storage(other)
        && !other.summary.paced
}

fn keeps_up(case: &Case, peer: &Case) -> bool {
    let (Some(own), Some(theirs)) = (case.rate(), peer.rate()) else { return false };
    own >= NEAR * theirs
}

/// Whether the peer shows that the storage has more to give than `case` takes.
fn shows_room(peer: &Case, case: &Case) -> bool {
    if keeps_up(case, peer) || (size_matters(case) && in_flight(peer) <= in_flight(case)) {
        return false;
    }
    versus(peer, case).is_some_and(|gap| gap.trusting_a_large_lead() == Verdict::Faster)
}

/// Whether the peer is a trial of this change to `case`.
fn tries(peer: &Case, change: Change, case: &Case) -> bool {
    let (theirs, own) = (reads(peer), reads(case));
    if !reaches_device(&theirs) || theirs.block_size < own.block_size || in_flight(peer) < in_flight(case) {
        return false;
    }
    match change {
        Change::MoreInFlight => {
            let was_full = |achieved| kept_queue_full(achieved, f64::from(theirs.depth));
            in_flight(peer) >= in_flight(case).saturating_mul(2) && peer.summary.achieved_depth.is_some_and(was_full)
        }
        Change::MoreThreads => theirs.threads > own.threads,
        Change::LargerBlocks => theirs.block_size >= own.block_size.saturating_mul(2) && theirs.pattern == own.pattern,
    }
}

/// The most that a change gave, if it was tried.
fn gain(case: &Case, change: Change, peers: &[&Case]) -> Option<f64> {
    let mut gains = Vec::new();
    for peer in peers {
        if tries(peer, change, case)
            && let (Some(theirs), Some(own)) = (peer.rate(), case.rate())
        {
            gains.push(theirs / own);
        }
    }
    if let Some(probe) = case.probes.iter().find(|probe| probe.tried == change) {
        gains.push(probe.gain);
    }
    if change == Change::MoreInFlight && case.trials.iter().any(filled_every_device) {
        gains.push(1.0);
    }
    gains.into_iter().reduce(f64::max)
}

/// Whether each device's depth grew during the trial, until twice as much gave little or nothing.
fn filled_every_device(trial: &Trial) -> bool {
    !trial.devices().is_empty() && trial.devices().iter().all(|device| device.filled == Some(true))
}

fn cap(witness: &Case, record: &Record) -> Option<Cap> {
    let unpaced: Vec<&Case> =
        record.cases.iter().filter(|case| read_from_storage(case) && !case.summary.paced).collect();
    let request_bytes = witness.ratio(|trial| Some((trial.bytes as f64, trial.requests? as f64)))?;
    // Files that are smaller than a block get no larger requests from a larger one.
    let fills_its_blocks = 2.0 * request_bytes > reads(witness).block_size as f64;
    let caps_requests = match gain(witness, Change::LargerBlocks, &unpaced) {
        Some(gain) if fills_its_blocks => gain >= PER_REQUEST,
        _ => request_bytes < LARGE_BLOCK as f64,
    };
    // Where one device has less data, it falls idle early, and the scan gets less than their caps together.
    let mut together = 0.0;
    for index in 0..witness.summary.devices.len() {
        together += unstalled(&witness.values(|trial| trial.devices().get(index)?.mb_per_s()))?;
    }
    let mb_per_s = together.max(unstalled_rate(witness)?);
    if caps_requests {
        Some(Cap::Iops(witness.summary.requests_per_s? * mb_per_s / witness.rate()?))
    } else {
        Some(Cap::Throughput(mb_per_s))
    }
}

/// The MB/s that a cap is taken from.
pub fn unstalled_rate(case: &Case) -> Option<f64> {
    unstalled(&case.values(Trial::mb_per_s))
}

/// The mean of these rates, or their median if a stall pulled the mean down.
fn unstalled(rates: &[f64]) -> Option<f64> {
    let (mean, median) = (stats::mean(rates)?, stats::median(rates)?);
    // A rate that did not come back may be the end of a burst, which must not be passed over.
    let came_back = STALLED * rates.last()? > median;
    Some(if came_back && median > STALLED * mean { median } else { mean })
}

/// Whether a cap on reads is the limit that seqscan's cgroup has on the data's disks, and so not the volume's own.
pub fn is_cgroup_limit(cap: Cap, record: &Record) -> bool {
    // Several filesystems may share a disk.
    let disks: BTreeMap<&str, &DiskFacts> = disks(record).map(|disk| (disk.name.as_str(), disk)).collect();
    let (measured, allowed): (f64, Option<f64>) = match cap {
        Cap::Throughput(mb_per_s) => (mb_per_s * MB, disks.into_values().map(allowed_bytes_per_s).sum()),
        Cap::Iops(iops) => (iops, disks.into_values().map(allowed_iops).sum()),
        Cap::CpuQuota(_) => return false,
    };
    allowed.is_some_and(|allowed| AT_THE_LIMIT.contains(&(measured / allowed)))
}

/// Whether seqscan's cgroup has a limit on writes to any disk that the record, or a part of it, measured.
pub fn cgroup_limits_writes(record: &Record) -> bool {
    disks(record).any(|disk| disk.cgroup_limits.is_some_and(|limits| limits.on_writes()))
        || record.parts.iter().any(cgroup_limits_writes)
}

fn disks(record: &Record) -> impl Iterator<Item = &DiskFacts> {
    record.machine.filesystems.iter().flat_map(|filesystem| &filesystem.devices)
}

fn allowed_iops(disk: &DiskFacts) -> Option<f64> {
    Some(disk.cgroup_limits?.read_iops? as f64)
}

fn allowed_bytes_per_s(disk: &DiskFacts) -> Option<f64> {
    let mut allowed = disk.cgroup_limits?.read_bytes_per_s.map(|bytes| bytes as f64);
    // A limit on requests also caps the bytes, once the requests are as large as the disk takes.
    if let (Some(iops), Some(largest)) = (allowed_iops(disk), disk.max_request_bytes) {
        allowed = Some(allowed.unwrap_or(f64::INFINITY).min(iops * largest as f64));
    }
    allowed
}

/// How a case reads. A server is taken to read in order, a page at a time.
fn reads(case: &Case) -> ReadSettings {
    case.settings.read().cloned().unwrap_or(ReadSettings { io: case.settings.io(), ..ReadSettings::default() })
}

fn is_throttled(case: &Case) -> bool {
    // The quota is that of seqscan's cgroup, which a server need not be in.
    let held = case.ratio(|trial| Some((trial.throttled_seconds?, trial.seconds)));
    case.settings.query().is_none() && held.is_some_and(|share| share >= THROTTLED)
}

fn is_cpu_bound(case: &Case, record: &Record) -> bool {
    // With nothing to fetch there is nothing else to wait for, even if other work takes the core.
    if case.settings.cache() == Cache::Warm && fetched_share(case).is_some_and(|share| share < ALL_CACHED) {
        return true;
    }
    let cpus = f64::from(record.machine.cpus.unwrap_or(1));
    let of_all_cores = case.ratio(|trial| Some((trial.cpu_seconds?, trial.seconds * cpus)));
    // A polling thread is always busy, so it proves nothing.
    if !reads(case).sqpoll && of_all_cores.is_some_and(|share| share >= BUSY) {
        return true;
    }
    let of_one_core = case.ratio(|trial| Some((trial.busiest_thread_seconds?, trial.seconds)));
    of_one_core.is_some_and(|share| share >= BUSY)
}

fn in_flight(case: &Case) -> u64 {
    case.settings.read().map_or(1, |read| u64::from(read.depth) * u64::from(read.threads))
}

/// Buffered sequential reads wait behind readahead, however many of them are in flight.
fn reaches_device(read: &ReadSettings) -> bool {
    read.io == Io::Direct || read.pattern == Pattern::Random
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Counts, DeviceShare, FilesystemFacts, IoLimits, Machine, Probe, Summary};
    use crate::settings::Tuned;

    fn case(read: ReadSettings, mb_per_s: u64, busy: f64) -> Case {
        let trial = |wobble: u64| {
            let bytes = mb_per_s * 1_000_000 + wobble;
            Trial {
                bytes,
                requests: Some(bytes / read.block_size),
                device_bytes: Some(bytes),
                seconds: 1.0,
                busiest_thread_seconds: Some(busy),
                achieved_depth: Some(read.depth.into()),
                ..Trial::default()
            }
        };
        Case { trials: [0, 1000, 2000].map(trial).into(), ..Case::labelled(None, read) }
    }

    fn ring(depth: u32, threads: u32) -> ReadSettings {
        ReadSettings { threads, ..ReadSettings::ring(Tuned { block_size: 1 << 19, depth }) }
    }

    fn probed(case: Case, gains: [f64; 3]) -> Case {
        let changes = [Change::MoreInFlight, Change::MoreThreads, Change::LargerBlocks];
        Case { probes: changes.into_iter().zip(gains).map(|(tried, gain)| Probe { tried, gain }).collect(), ..case }
    }

    fn first(cases: impl Into<Vec<Case>>) -> Summary {
        let machine = Machine { cpus: Some(4), ..Machine::default() };
        let mut record = Record { cases: cases.into(), machine, ..Record::default() };
        crate::analysis::derive(&mut record);
        record.cases.remove(0).summary
    }

    #[test]
    fn the_storage_is_blamed_only_after_more_in_flight_and_more_threads_gave_nothing() {
        let deep = || case(ring(8, 1), 100, 0.0);
        let alone = first([deep()]);
        assert_eq!((alone.bottleneck, alone.cap, alone.untried.len()), (Bottleneck::Unknown, None, 2));
        assert_eq!(first([deep(), case(ring(32, 1), 101, 0.0)]).untried, [Change::MoreThreads]);
        assert_eq!(first([deep(), case(ring(8, 2), 101, 0.0)]).bottleneck, Bottleneck::Storage);
        assert_eq!(first([deep(), case(ring(32, 1), 200, 0.0)]).bottleneck, Bottleneck::Latency);
        assert_eq!(first([probed(deep(), [1.0, 1.8, 1.0])]).bottleneck, Bottleneck::Latency);
    }

    #[test]
    fn a_record_with_an_absurd_block_size_does_not_overflow() {
        let settings = ReadSettings { block_size: u64::MAX, ..ring(8, 1) }.into();
        let absurd = Case { settings, ..probed(case(ring(8, 1), 100, 0.0), [1.0; 3]) };
        assert_eq!(first([absurd]).bottleneck, Bottleneck::Storage);
    }

    #[test]
    fn larger_blocks_tell_the_two_caps_apart() {
        let cap = |gain| first([probed(case(ring(8, 1), 100, 0.0), [1.0, 1.0, gain])]).cap;
        assert!(matches!(cap(1.0), Some(Cap::Throughput(mb_per_s)) if mb_per_s.round() == 100.0));
        assert!(matches!(cap(2.0), Some(Cap::Iops(iops)) if iops.round() == 190.0));
    }

    /// The rate and the cap, in whole numbers.
    fn rate_and_cap(case: Case, larger_blocks_gain: f64) -> (f64, f64) {
        let summary = first([probed(case, [1.0, 1.0, larger_blocks_gain])]);
        let Some(Cap::Throughput(cap) | Cap::Iops(cap)) = summary.cap else { panic!("no cap") };
        (summary.mb_per_s.unwrap().mean.round(), cap.round())
    }

    #[test]
    fn a_stall_lowers_the_rate_but_not_the_cap_and_a_fall_lowers_both() {
        let lasting = |seconds: [f64; 3]| {
            let mut case = case(ring(8, 1), 131, 0.0);
            for (trial, seconds) in case.trials.iter_mut().zip(seconds) {
                trial.seconds = seconds;
            }
            case
        };
        assert_eq!(rate_and_cap(lasting([1.0, 1.9, 1.0]), 1.0), (110.0, 131.0));
        assert_eq!(rate_and_cap(lasting([1.9, 1.0, 1.0]), 2.0), (110.0, 249.0));
        assert_eq!(rate_and_cap(lasting([1.0, 1.0, 1.9]), 1.0), (110.0, 110.0));
        assert_eq!(rate_and_cap(lasting([1.0, 1.05, 1.0]), 1.0), (129.0, 129.0));
        // A cap below the rate would contradict it.
        assert_eq!(rate_and_cap(lasting([1.0, 0.5, 1.0]), 1.0), (175.0, 175.0));
    }

    #[test]
    fn a_stall_of_one_device_does_not_raise_the_cap_of_two() {
        let mut case = case(ring(8, 1), 200, 0.0);
        for (trial, seconds) in case.trials.iter_mut().zip([1.0, 4.0, 1.0]) {
            let share = |name, seconds| DeviceShare { bytes: 100_000_000, seconds, ..DeviceShare::named(name) };
            let devices = vec![share("a", seconds), share("b", 1.0)];
            trial.counts = Counts::Read { data: Default::default(), pages: Default::default(), devices };
            trial.seconds = seconds;
        }
        assert_eq!(rate_and_cap(case, 1.0), (150.0, 200.0));
    }

    #[test]
    fn a_shallow_case_is_judged_by_a_deep_one() {
        let beside = |mb_per_s, busy| {
            first([case(ReadSettings::default(), mb_per_s, busy), probed(case(ring(8, 1), 100, 0.0), [1.0; 3])])
                .bottleneck
        };
        assert_eq!(
            [beside(97, 0.1), beside(65, 0.1), beside(65, 0.9)],
            [Bottleneck::Storage, Bottleneck::Latency, Bottleneck::Cpu]
        );
    }

    #[test]
    fn a_cap_that_matches_the_cgroups_limit_is_not_called_the_volumes() {
        let limits = IoLimits { read_bytes_per_s: Some(100_000_000), read_iops: Some(500), ..IoLimits::default() };
        let devices = vec![DiskFacts { cgroup_limits: Some(limits), ..DiskFacts::default() }];
        let mut record = Record::of(crate::record::Kind::Scan);
        assert!(!is_cgroup_limit(Cap::Throughput(100.0), &record));
        record.machine.filesystems = vec![FilesystemFacts { devices, ..FilesystemFacts::default() }; 2];
        let caps = [Cap::Throughput(103.0), Cap::Throughput(60.0), Cap::Iops(490.0), Cap::Iops(100.0)];
        assert_eq!(caps.map(|cap| is_cgroup_limit(cap, &record)), [true, false, true, false]);

        record.cases = vec![probed(case(ring(8, 1), 100, 0.0), [1.0; 3])];
        crate::analysis::derive(&mut record);
        let finding = record.findings.iter().find(|finding| finding.code == "throughput-cap").unwrap();
        assert!(finding.text.contains("100 MB/s. That is the limit of seqscan's cgroup"), "{}", finding.text);

        assert!(!cgroup_limits_writes(&record));
        record.machine.filesystems[0].devices[0].cgroup_limits = Some(IoLimits { write_iops: Some(9), ..limits });
        assert!(cgroup_limits_writes(&Record { parts: vec![record], ..Record::default() }));
    }
}
