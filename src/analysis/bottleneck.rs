//! What holds a case back. The CPU shows directly; the rest is told from the other cases.

use super::ranking::versus;
use super::summary::read_from_storage;
use crate::record::{Bottleneck, Case, Record};
use crate::settings::{Cache, Io, Pattern, ReadSettings};
use crate::units::MIB;

const BUSY: f64 = 0.8;
/// Rates closer than this are the same ceiling, met twice.
const NEAR: f64 = 0.85;

pub fn of(case: &Case, record: &Record) -> Bottleneck {
    let Some(rate) = case.rate() else { return Bottleneck::Unknown };
    if is_cpu_bound(case, record) {
        return Bottleneck::Cpu;
    }
    if !read_from_storage(case) || case.settings.write().is_some() {
        return Bottleneck::Unknown;
    }
    let own = reads(case);
    // A device can be at its cap on requests while far from its cap on bytes. Requests that
    // reach it as they were made are therefore set only against others of their size.
    let size_matters = own.pattern == Pattern::Random || fills_device(case);
    let peers = record.cases.iter().filter(|peer| {
        let other = reads(peer);
        let same_size = (other.block_size, other.run_length) == (own.block_size, own.run_length);
        other.pattern == own.pattern && (same_size || !size_matters) && read_from_storage(peer)
    });
    let near = |peer: &Case| peer.rate().is_some_and(|theirs| rate >= NEAR * theirs);
    // Noise can open a small gap, but hardly a twofold one.
    let beats = |peer: &Case| !near(peer) && versus(peer, case).is_some_and(|gap| gap.significant || gap.ratio > 2.0);
    if peers.clone().any(|peer| beats(peer) && (!fills_device(case) || in_flight(peer) > in_flight(case))) {
        Bottleneck::Latency
    } else if fills_device(case) || peers.into_iter().any(|peer| fills_device(peer) && near(peer)) {
        Bottleneck::Storage
    } else {
        Bottleneck::Unknown
    }
}

/// A server reads in order, a page at a time.
fn reads(case: &Case) -> ReadSettings {
    case.settings.read().cloned().unwrap_or(ReadSettings { io: case.settings.io(), ..ReadSettings::default() })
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

fn in_flight(case: &Case) -> f64 {
    case.summary.achieved_depth.unwrap_or(0.0) * f64::from(reads(case).threads)
}

/// Whether it kept a long queue at the device. Buffered sequential reads wait behind readahead,
/// however many of them are in flight.
fn fills_device(case: &Case) -> bool {
    let (settings, requests) = (reads(case), in_flight(case));
    let reaches_device = settings.io == Io::Direct || settings.pattern == Pattern::Random;
    reaches_device
        && (requests >= 12.0 || (requests >= 2.0 && requests * settings.block_size as f64 >= (2 * MIB) as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Machine, Trial};
    use crate::settings::Tuned;

    fn bottlenecks(cases: &[(ReadSettings, u64, f64)]) -> Vec<Bottleneck> {
        let case = |(settings, mb_per_s, busy): &(ReadSettings, u64, f64)| {
            let trial = |wobble: u64| {
                let (bytes, achieved_depth) = (mb_per_s * 1_000_000 + wobble, Some(settings.depth.into()));
                Trial {
                    bytes,
                    device_bytes: Some(bytes),
                    seconds: 1.0,
                    busiest_thread_seconds: Some(*busy),
                    achieved_depth,
                    ..Trial::default()
                }
            };
            Case { trials: [0, 1000, 2000].map(trial).into(), ..Case::labelled(None, settings.clone()) }
        };
        let machine = Machine { cpus: Some(4), ..Machine::default() };
        let mut record = Record { cases: cases.iter().map(case).collect(), machine, ..Record::default() };
        crate::analysis::derive(&mut record);
        record.cases.iter().map(|case| case.summary.bottleneck).collect()
    }

    #[test]
    fn a_shallow_case_is_judged_by_a_deep_one() {
        let (read, ring) = (ReadSettings::default(), ReadSettings::ring(Tuned { block_size: 1 << 19, depth: 8 }));
        assert_eq!(bottlenecks(&[(read.clone(), 100, 0.1)]), [Bottleneck::Unknown]);
        assert_eq!(
            bottlenecks(&[(read.clone(), 97, 0.1), (ring.clone(), 100, 0.0)]),
            [Bottleneck::Storage, Bottleneck::Storage]
        );
        assert_eq!(
            bottlenecks(&[(read.clone(), 65, 0.1), (ring.clone(), 100, 0.0)]),
            [Bottleneck::Latency, Bottleneck::Storage]
        );
        assert_eq!(bottlenecks(&[(read, 1500, 0.9), (ring, 4000, 0.1)]), [Bottleneck::Cpu, Bottleneck::Storage]);
    }
}
