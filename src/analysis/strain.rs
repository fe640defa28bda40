//! How a device fared in each reading of a watch, given what its checkup found that it can do.
//!
//! A disk that is busy all the time need not be full, so the rates and the waits decide, and never the busy time alone.

use super::rules::WAL_P99_US;
use crate::record::{Ability, Activity, Quantity, Reading, State};
use crate::units::MB;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// A cap is seldom met exactly.
const AT_CAP: RangeInclusive<f64> = 0.9..=1.15;
/// From this share of its cap on, a queue that never empties is the cap's doing.
const NEAR_CAP: f64 = 0.75;
const ALWAYS_BUSY: f64 = 0.8;
/// A wait is long if it is this many times the expected one, and this many seconds more. An idle SSD wakes slowly.
const LONGER: f64 = 1.5;
const SLACK_SECONDS: f64 = 0.0005;
/// The mean wait of fewer requests tells nothing.
const FEWEST_REQUESTS: f64 = 3.0;
/// The disk is slow, and not in a burst, if this many of the latest looks found its queue as long as its waits imply.
const LATEST_LOOKS: usize = 5;
const CONFIRMING_SHARE: f64 = 0.8;
/// History has no such looks, so it has to allow for the worst bursts: a readahead's reads, and a full queue of writes.
const READS_IN_A_BURST: f64 = 16.0;
const WRITES_IN_A_BURST: f64 = 256.0;

/// The shares of a cap that reads and writes took.
#[derive(Clone, Copy)]
struct Usage {
    reads: f64,
    writes: f64,
}

impl Usage {
    /// Whether reads and writes share one cap is not known. If they do, this is what they took of it.
    fn together(self) -> f64 {
        self.reads + self.writes
    }

    fn larger(self) -> f64 {
        self.reads.max(self.writes)
    }

    fn distance_from_cap(self) -> f64 {
        self.together().ln().abs().min(self.larger().ln().abs())
    }
}

/// The most of a mix of reads and writes that fits under a cap which they share.
pub fn mixed_cap(read_cap: f64, write_cap: f64, write_share: f64) -> f64 {
    1.0 / ((1.0 - write_share) / read_cap + write_share / write_cap)
}

/// The IOPS and the MB/s that a device can do of a load like this one. Unmeasured writes count as reads.
pub fn caps(ability: &Ability, load: &Activity) -> [f64; 2] {
    [
        mixed_cap(ability.iops, ability.write_iops.unwrap_or(ability.iops), load.write_share_of_requests()),
        mixed_cap(ability.mb_per_s, ability.write_mb_per_s.unwrap_or(ability.mb_per_s), load.write_share_of_bytes()),
    ]
}

/// The usage of the cap on IOPS, and of that on throughput.
fn usage(ability: &Ability, load: &Activity) -> [Usage; 2] {
    let writes = load.requests * load.write_share_of_requests();
    // The kernel counts an empty write for each flush that is asked for, and no cap counts those.
    let real_writes = (writes - load.flushes.unwrap_or(0.0)).max(writes / 2.0);
    let requests = Usage {
        reads: (load.requests - writes) / load.seconds / ability.iops,
        writes: real_writes / load.seconds / ability.write_iops.unwrap_or(ability.iops),
    };
    let bytes = Usage {
        reads: load.read_bytes / MB / load.seconds / ability.mb_per_s,
        writes: load.written_bytes / MB / load.seconds / ability.write_mb_per_s.unwrap_or(ability.mb_per_s),
    };
    [requests, bytes]
}

/// The mean seconds that some requests took, and that such a request took by itself at the checkup.
#[derive(Clone, Copy)]
pub struct Waits {
    pub of: &'static str,
    pub taken: f64,
    pub alone: f64,
}

impl Waits {
    fn are_long(&self, explained_seconds: f64) -> bool {
        self.taken > LONGER * (self.alone + explained_seconds) + SLACK_SECONDS
    }
}

/// Those of the reads and of the writes, or of both together where they were not counted apart.
pub fn waits(ability: &Ability, load: &Activity) -> Vec<Waits> {
    let writes = load.requests * load.write_share_of_requests();
    let reads = load.requests - writes;
    // A commit is a write and a flush, so a write by itself takes no longer.
    let write_seconds = ability.commit_seconds.unwrap_or(ability.read_seconds.max(WAL_P99_US / 1e6));
    let all_reads = reads * ability.read_seconds + load.read_bytes / MB / ability.mb_per_s;
    let all_writes =
        writes * write_seconds + load.written_bytes / MB / ability.write_mb_per_s.unwrap_or(ability.mb_per_s);
    let kinds = if load.reads.is_some() {
        vec![
            ("reads", Quantity::ReadLatencyUs, reads, all_reads),
            ("writes", Quantity::WriteLatencyUs, writes, all_writes),
        ]
    } else {
        vec![("requests", Quantity::LatencyUs, load.requests, all_reads + all_writes)]
    };
    let mut waits = Vec::new();
    for (of, latency, count, all_alone) in kinds {
        if count >= FEWEST_REQUESTS
            && let Some(us) = latency.of(load)
        {
            waits.push(Waits { of, taken: us / 1e6, alone: all_alone / count });
        }
    }
    waits
}

/// The mean wait that bursts could have added, had they been as bad as they can be.
fn worst_bursts(load: &Activity, [requests, bytes]: [Usage; 2]) -> f64 {
    let share_of_the_time = READS_IN_A_BURST * bytes.reads + WRITES_IN_A_BURST * requests.writes.max(bytes.writes);
    share_of_the_time / load.iops()
}

/// Follows one device, since one reading cannot tell a slow disk from a short burst.
pub struct Strain {
    ability: Option<Ability>,
    /// For each of the latest readings, whether its waits were unexplained and its queue was still there at its end.
    confirmations: VecDeque<bool>,
}

impl Strain {
    pub fn new(ability: Option<Ability>) -> Self {
        Self { ability, confirmations: VecDeque::new() }
    }

    pub fn state(&mut self, reading: &Reading) -> State {
        let state = match &self.ability {
            _ if reading.stood_still => return State::Stalled,
            Some(ability) => by_itself(ability, reading),
            None => return State::Usual,
        };
        let Some(in_flight) = reading.in_flight else { return state };
        // By Little's law this is the mean length of the queue. After a burst there is next to none.
        let mean_queue = reading.activity.wait_seconds / reading.activity.seconds;
        self.confirmations.push_back(state == State::Slow && in_flight as f64 >= (mean_queue / 2.0).floor());
        if self.confirmations.len() > LATEST_LOOKS {
            self.confirmations.pop_front();
        }
        let confirmed = self.confirmations.iter().filter(|&&is_confirmed| is_confirmed).count();
        let is_lasting = confirmed as f64 >= CONFIRMING_SHARE * self.confirmations.len() as f64;
        if state == State::Slow && !is_lasting { State::Queued } else { state }
    }
}

fn by_itself(ability: &Ability, reading: &Reading) -> State {
    let load = &reading.activity;
    let [requests, bytes] = usage(ability, load);
    let waits = waits(ability, load);
    let is_waiting = waits.iter().any(|waits| waits.are_long(0.0));
    let busy = load.busy_seconds / load.seconds;
    // A spinning disk spends its time on seeks and on bytes in turn, so there the two add up.
    let used = requests.together() + bytes.together();

    let meets_a_cap = [requests, bytes].iter().any(|usage| AT_CAP.contains(&usage.larger()));
    let is_nearly_full = requests.together().max(bytes.together()) >= NEAR_CAP || used >= *AT_CAP.start();
    if meets_a_cap || (is_waiting && busy >= ALWAYS_BUSY && is_nearly_full) {
        return if requests.distance_from_cap() <= bytes.distance_from_cap() {
            State::IopsCap
        } else {
            State::ThroughputCap
        };
    }
    if !is_waiting {
        return if requests.larger().max(bytes.larger()) > *AT_CAP.end() { State::Beyond } else { State::Usual };
    }
    if busy < ALWAYS_BUSY && used >= NEAR_CAP * busy {
        return State::Queued;
    }
    // Requests that arrive at random wait this long for each other, at most.
    let by_chance = used / (1.0 - used) * used / load.iops();
    let by_bursts = if reading.in_flight.is_none() { worst_bursts(load, [requests, bytes]) } else { 0.0 };
    if waits.iter().any(|waits| waits.are_long(by_chance + by_bursts)) {
        State::Slow
    } else if waits.iter().any(|waits| waits.are_long(by_chance)) {
        State::Queued
    } else {
        State::Usual
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const ABILITY: Ability = Ability {
        iops: 4000.0,
        mb_per_s: 200.0,
        write_iops: Some(4000.0),
        write_mb_per_s: Some(200.0),
        read_seconds: 0.002,
        commit_seconds: Some(0.005),
    };

    /// One second of a steady load.
    fn steady(reads: f64, writes: f64, kib: f64, wait_ms: f64) -> Reading {
        let wait_seconds = (reads + writes) * wait_ms / 1e3;
        let activity = Activity {
            seconds: 1.0,
            requests: reads + writes,
            read_bytes: reads * kib * 1024.0,
            written_bytes: writes * kib * 1024.0,
            wait_seconds,
            busy_seconds: wait_seconds.min(1.0),
            reads: Some(reads),
            read_wait_seconds: Some(reads * wait_ms / 1e3),
            flushes: Some(0.0),
        };
        Reading { activity, in_flight: Some(wait_seconds as u64), stood_still: false }
    }

    fn state(reading: Reading) -> State {
        Strain::new(Some(ABILITY)).state(&reading)
    }

    #[test]
    fn each_load_gets_the_state_that_it_deserves() {
        for (reading, expected, what) in [
            (steady(0.0, 0.0, 8.0, 0.0), State::Usual, "idle"),
            (steady(1000.0, 0.0, 8.0, 2.0), State::Usual, "always busy, and a quarter full"),
            (steady(3990.0, 0.0, 8.0, 16.0), State::IopsCap, "a deep queue"),
            (steady(3990.0, 0.0, 8.0, 0.1), State::IopsCap, "a cgroup holds requests back before they are counted"),
            (steady(2000.0, 2000.0, 8.0, 16.0), State::IopsCap, "a shared cap"),
            (steady(2000.0, 2000.0, 8.0, 2.0), State::Usual, "caps that are not shared"),
            (steady(190.0, 0.0, 1024.0, 40.0), State::ThroughputCap, "a scan"),
            (steady(300.0, 0.0, 8.0, 8.0), State::Slow, "four times the latency"),
            (steady(0.0, 300.0, 8.0, 20.0), State::Slow, "the same for writes"),
            (steady(2400.0, 0.0, 8.0, 13.0), State::Slow, "the cap has fallen"),
            (steady(9000.0, 0.0, 8.0, 1.0), State::Beyond, "a burst's credit"),
        ] {
            assert_eq!(state(reading), expected, "{what}");
        }
    }

    #[test]
    fn bursts_are_not_taken_for_a_slow_disk() {
        let mut short = steady(0.0, 800.0, 8.0, 50.0);
        short.activity.busy_seconds = 0.2;
        assert_eq!(state(short), State::Queued);
        let over_a_trickle = Reading { in_flight: Some(1), ..steady(400.0, 800.0, 8.0, 40.0) };
        assert_eq!(state(over_a_trickle), State::Queued);

        let from_history = |reading: Reading| {
            let activity = Activity { reads: None, read_wait_seconds: None, flushes: None, ..reading.activity };
            state(Reading { activity, in_flight: None, stood_still: false })
        };
        assert_eq!(from_history(over_a_trickle), State::Queued);
        assert_eq!(from_history(steady(300.0, 0.0, 8.0, 8.0)), State::Slow);
    }

    proptest! {
        #[test]
        fn a_disk_that_is_as_it_was_is_never_slow(queue in 1.0..256.0f64, kib in 4.0..1024.0f64) {
            let seconds_alone = ABILITY.read_seconds + kib * 1024.0 / MB / ABILITY.mb_per_s;
            let iops = (queue / seconds_alone).min(ABILITY.iops).min(ABILITY.mb_per_s * MB / kib / 1024.0);
            let found = state(steady(iops, 0.0, kib, 1e3 * queue / iops));
            prop_assert!(!matches!(found, State::Slow | State::Queued), "{found:?}");
        }
    }
}
