//! What holds a case back, and what caps it.
//!
//! The CPU shows directly. The storage has to be shown: more in flight and more threads must both have
//! been tried, by a probe or by another case, and have given nothing.

use super::ranking::versus;
use super::summary::read_from_storage;
use crate::record::{Bottleneck, Cap, Case, Change, Record};
use crate::settings::{Cache, Io, Pattern, ReadSettings};
use crate::units::KIB;

const BUSY: f64 = 0.8;
/// The share of its time that a quota must have held a case still.
const THROTTLED: f64 = 0.2;
/// Rates closer than this are the same ceiling, met twice.
const NEAR: f64 = 0.85;
/// A gain below this is nothing.
const NOTHING: f64 = 1.1;
/// Twice the block size gains this much only under a cap on requests.
const PER_REQUEST: f64 = 1.25;
/// Where larger blocks were not tried, smaller ones than this are taken to meet a cap on requests.
const LARGE_BLOCK: u64 = 128 * KIB;

#[derive(Default)]
pub struct Diagnosis {
    pub bottleneck: Bottleneck,
    pub cap: Option<Cap>,
    pub untried: Vec<Change>,
}

pub fn of(case: &Case, record: &Record) -> Diagnosis {
    let named = |bottleneck, cap| Diagnosis { bottleneck, cap, untried: Vec::new() };
    let Some(rate) = case.rate() else { return Diagnosis::default() };
    if case.summary.paced || case.settings.commit().is_some() {
        return Diagnosis::default();
    }
    if let Some(cores) = record.machine.cpu_quota.filter(|_| is_throttled(case)) {
        return named(Bottleneck::Cpu, Some(Cap::CpuQuota(cores)));
    }
    if is_cpu_bound(case, record) {
        return named(Bottleneck::Cpu, None);
    }
    if !read_from_storage(case) || case.settings.write().is_some() {
        return Diagnosis::default();
    }
    let own = reads(case);
    // A device can be at its cap on requests while far from its cap on bytes. Requests that
    // reach it as they were made are therefore set only against others of their size.
    let size_matters = own.pattern == Pattern::Random || (reaches_device(&own) && in_flight(case) > 1);
    let is_peer = |peer: &&Case| {
        let other = reads(peer);
        let same_size = (other.block_size, other.run_length) == (own.block_size, own.run_length);
        other.pattern == own.pattern && (same_size || !size_matters) && read_from_storage(peer) && !peer.summary.paced
    };
    let peers: Vec<&Case> = record.cases.iter().filter(is_peer).collect();
    let near = |peer: &Case| peer.rate().is_some_and(|theirs| rate >= NEAR * theirs);
    // Noise can open a small gap, but hardly a twofold one.
    let beats = |peer: &Case| !near(peer) && versus(peer, case).is_some_and(|gap| gap.significant || gap.ratio > 2.0);
    let more_helped = case.probes.iter().any(|probe| probe.tried != Change::LargerBlocks && probe.gain >= NOTHING);
    if more_helped || peers.iter().any(|peer| beats(peer) && (!size_matters || in_flight(peer) > in_flight(case))) {
        return named(Bottleneck::Latency, None);
    }
    let witnesses = || peers.iter().copied().filter(|peer| near(peer) && reaches_device(&reads(peer)));
    let gains =
        |witness: &Case| [Change::MoreInFlight, Change::MoreThreads].map(|change| gain(witness, change, &peers));
    let full = |witness: &&Case| gains(witness).iter().all(|gain| gain.is_some_and(|gain| gain < NOTHING));
    if let Some(witness) =
        witnesses().filter(full).max_by_key(|witness| (std::ptr::eq(*witness, case), witness.probes.len()))
    {
        return named(Bottleneck::Storage, cap(witness, record));
    }
    let untried = |change: &Change| witnesses().all(|witness| gain(witness, *change, &peers).is_none());
    Diagnosis {
        untried: [Change::MoreInFlight, Change::MoreThreads].into_iter().filter(untried).collect(),
        ..Diagnosis::default()
    }
}

/// The most that a change gave, if it was tried.
fn gain(case: &Case, change: Change, peers: &[&Case]) -> Option<f64> {
    let (own, probed) = (reads(case), case.probes.iter().find(|probe| probe.tried == change));
    let is_changed = |peer: &&&Case| {
        let other = reads(peer);
        reaches_device(&other)
            && match change {
                Change::MoreInFlight => {
                    other.block_size >= own.block_size
                        && in_flight(peer) >= in_flight(case).saturating_mul(2)
                        && kept_full(peer)
                }
                Change::MoreThreads => {
                    other.block_size >= own.block_size
                        && other.threads > own.threads
                        && in_flight(peer) >= in_flight(case)
                }
                Change::LargerBlocks => {
                    other.block_size >= own.block_size.saturating_mul(2)
                        && other.pattern == own.pattern
                        && in_flight(peer) >= in_flight(case)
                }
            }
    };
    let by_peers = peers.iter().filter(is_changed).filter_map(|peer| Some(peer.rate()? / case.rate()?));
    // A window that grew during a trial stopped where twice the depth gave nothing, or little, which it kept.
    let filled = |trial: &crate::record::Trial| {
        !trial.devices().is_empty() && trial.devices().iter().all(|device| device.filled == Some(true))
    };
    let by_window = (change == Change::MoreInFlight && case.trials.iter().any(filled)).then_some(1.0);
    by_peers.chain(probed.map(|probe| probe.gain)).chain(by_window).reduce(f64::max)
}

fn cap(witness: &Case, record: &Record) -> Option<Cap> {
    let all: Vec<&Case> = record.cases.iter().filter(|case| read_from_storage(case) && !case.summary.paced).collect();
    let request = witness.ratio(|trial| Some((trial.bytes as f64, trial.requests? as f64)))?;
    // Files that are smaller than a block get no larger requests from a larger one.
    let larger = gain(witness, Change::LargerBlocks, &all).filter(|_| 2.0 * request > reads(witness).block_size as f64);
    let by_requests = larger.map_or(request < LARGE_BLOCK as f64, |gain| gain >= PER_REQUEST);
    // Where one device has less data, it falls idle early, and the scan gets less than their caps together.
    let (rate, devices) = (witness.rate()?, &witness.summary.devices);
    let all = devices.iter().map(|device| device.mb_per_s.mean).sum::<f64>().max(rate);
    Some(if by_requests { Cap::Iops(witness.summary.requests_per_s? * all / rate) } else { Cap::Throughput(all) })
}

/// A server reads in order, a page at a time.
fn reads(case: &Case) -> ReadSettings {
    case.settings.read().cloned().unwrap_or(ReadSettings { io: case.settings.io(), ..ReadSettings::default() })
}

fn is_throttled(case: &Case) -> bool {
    // The quota is that of seqscan's cgroup, which a server need not be in.
    let held = case.ratio(|trial| Some((trial.throttled_seconds?, trial.seconds)));
    case.settings.query().is_none() && held.is_some_and(|share| share >= THROTTLED)
}

fn is_cpu_bound(case: &Case, record: &Record) -> bool {
    let share = |cpu: Option<f64>| cpu.is_some_and(|share| share >= BUSY);
    let cpus = f64::from(record.machine.cpus.unwrap_or(1));
    // With nothing to fetch there is nothing else to wait for, even if other work takes the core.
    let all_cached = case.settings.cache() == Cache::Warm
        && case
            .ratio(|trial| Some((trial.device_bytes? as f64, trial.bytes as f64)))
            .is_some_and(|fetched| fetched < 0.01);
    // A polling thread is always busy, so it proves nothing.
    let all_cores = !reads(case).sqpoll && share(case.ratio(|trial| Some((trial.cpu_seconds?, trial.seconds * cpus))));
    all_cached || all_cores || share(case.ratio(|trial| Some((trial.busiest_thread_seconds?, trial.seconds))))
}

fn in_flight(case: &Case) -> u64 {
    case.settings.read().map_or(1, |read| u64::from(read.depth) * u64::from(read.threads))
}

/// Whether it really had about as much in flight as it asked for.
fn kept_full(case: &Case) -> bool {
    case.summary.achieved_depth.is_some_and(|depth| depth >= 0.6 * f64::from(reads(case).depth))
}

/// Buffered sequential reads wait behind readahead, however many of them are in flight.
fn reaches_device(read: &ReadSettings) -> bool {
    read.io == Io::Direct || read.pattern == Pattern::Random
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Machine, Probe, Summary, Trial};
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
}
