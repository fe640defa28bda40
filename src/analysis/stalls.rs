//! Names the likely cause of each stall. Where the writer slept is the best evidence; the counters
//! come second, and the stalls' rhythm last.

use crate::record::{Case, Cause, Counts, KernelState, Stall, Trial, WritebackRules};
use crate::stats;
use crate::units::{percent, seconds_text, size_text};

/// Parts of the names of the kernel functions in which each cause puts a writer to sleep.
const SLEEPS: [(Cause, &[&str]); 4] = [
    (Cause::DirtyThrottling, &["balance_dirty_pages"]),
    (Cause::StablePages, &["wait_writeback", "page_writeback", "wait_stable", "stable_page"]),
    (Cause::Journal, &["jbd2", "transaction", "get_write_access", "xlog_", "wait_current_trans"]),
    (Cause::Reclaim, &["reclaim", "shrink_", "try_to_free", "over_high"]),
];
/// The kernel functions in which a writer waits for a page, for whatever reason.
const PAGE_WAITS: [&str; 2] = ["folio_wait_bit", "wait_on_page_bit"];
/// Stalls closer together than this are one episode.
const EPISODE_GAP: f64 = 0.25;
/// Fewer gaps between episodes than this can look regular by chance.
const FEWEST_GAPS: usize = 3;
/// A timer fires late under load, so gaps that vary by less than this share still count as regular.
const REGULAR_WITHIN: f64 = 0.15;
/// A period within this share of the journal's commit interval is taken to be that interval.
const SAME_PERIOD_WITHIN: f64 = 0.1;

pub fn explain(trial: &mut Trial) {
    let Counts::Write { stalls, write } = &mut trial.counts else { return };
    let period = period(stalls);
    for stall in stalls {
        let flush = stall.flush_seconds.unwrap_or(0.0);
        (stall.cause, stall.evidence) = if flush > stall.seconds / 2.0 {
            (Cause::SlowFlush, format!("the flush after the write took {}", seconds_text(flush)))
        } else if let Some(seen) = &stall.state {
            cause(seen, &write.rules, period)
        } else {
            (Cause::Unknown, "the kernel was not looked at near it".into())
        };
    }
}

/// The trial that lost the most time to stalls, and up to `count` of its longest, in order of time.
pub fn worst(case: &Case, count: usize) -> Option<(&Trial, Vec<&Stall>)> {
    let lost = |trial: &Trial| trial.write().map_or(0.0, |write| write.stalled_seconds);
    let trial = case.trials.iter().max_by(|a, b| lost(a).total_cmp(&lost(b)))?;
    let mut longest: Vec<&Stall> = trial.stalls().iter().collect();
    longest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    longest.truncate(count);
    longest.sort_by(|a, b| a.at_seconds.total_cmp(&b.at_seconds));
    Some((trial, longest))
}

pub fn usual_and_slowest(seconds: &[f64]) -> Option<[f64; 2]> {
    Some([stats::median(seconds)?, seconds.iter().copied().reduce(f64::max)?])
}

pub fn best_and_worst(rates: &[f64]) -> Option<[f64; 2]> {
    Some([rates.iter().copied().reduce(f64::max)?, rates.iter().copied().reduce(f64::min)?])
}

/// The time from one episode of stalls to the next, if it is regular.
pub fn period(stalls: &[Stall]) -> Option<f64> {
    let episodes = stalls.chunk_by(|a, b| b.at_seconds - (a.at_seconds + a.seconds) < EPISODE_GAP);
    let starts: Vec<f64> = episodes.map(|episode| episode[0].at_seconds).collect();
    let gaps: Vec<f64> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if gaps.len() < FEWEST_GAPS || stats::variation(&gaps)? >= REGULAR_WITHIN {
        return None;
    }
    stats::mean(&gaps)
}

/// The cause of a stall, and the evidence for it.
fn cause(seen: &KernelState, rules: &WritebackRules, period: Option<f64>) -> (Cause, String) {
    let pressure = seen.io_pressure.map(|share| format!(", I/O pressure {}", percent(share))).unwrap_or_default();
    let state = format!(
        "{} dirty, {} under write-back{pressure}",
        size_text(seen.dirty_bytes),
        size_text(seen.writeback_bytes)
    );
    let counted = by_counters(seen, rules);
    let Some(function) = &seen.waiting_in else {
        return counted.or_else(|| by_rhythm(rules, period)).unwrap_or((Cause::Unknown, state));
    };
    let is_one_of = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
    let slept = format!("slept in {function}");
    if let Some(&(cause, _)) = SLEEPS.iter().find(|(_, parts)| is_one_of(parts)) {
        return match counted {
            Some((agreed, why)) if agreed == cause => (cause, format!("{slept}; {why}")),
            _ => (cause, format!("{slept}; {state}")),
        };
    }
    if function == KernelState::RUNNING {
        return (Cause::Unknown, "the writer was running or waiting for a CPU, not for the disk".into());
    }
    if function == KernelState::PAUSED {
        let why = "the watching thread stood still too, as when a hypervisor or a CPU quota pauses the run";
        return (Cause::Unknown, why.into());
    }
    if function.contains("percpu_rwsem") {
        return (Cause::Unknown, format!("{slept}, as on a filesystem frozen for a snapshot"));
    }
    // A wait for a page is one for a stable page only if the device has stable writes, or if the file is under
    // write-back. The second is needed because a filesystem may keep stable writes that its device no longer shows.
    let under_writeback = seen.file_writeback_bytes.is_some_and(|bytes| bytes > 0);
    if is_one_of(&PAGE_WAITS) && (rules.stable_writes == Some(true) || under_writeback) {
        return (Cause::StablePages, format!("{slept}; {state}"));
    }
    let (cause, why) = counted.unwrap_or((Cause::Unknown, state));
    (cause, format!("{slept}; {why}"))
}

fn by_rhythm(rules: &WritebackRules, period: Option<f64>) -> Option<(Cause, String)> {
    let commit = rules.journal_commit_seconds?;
    let is_same = (period? / commit - 1.0).abs() < SAME_PERIOD_WITHIN;
    is_same.then(|| (Cause::Journal, format!("stalls recur with the journal's commit, every {}", seconds_text(commit))))
}

/// Under a device's strict limit, the kernel starts to throttle at about half of it.
pub fn strict_throttle_bytes(rules: &WritebackRules) -> Option<u64> {
    Some(rules.strict_device_bytes? / 2)
}

fn by_counters(seen: &KernelState, rules: &WritebackRules) -> Option<(Cause, String)> {
    let writeback = seen.file_writeback_bytes.unwrap_or(seen.writeback_bytes);
    let own = seen.file_dirty_bytes.unwrap_or(seen.dirty_bytes).saturating_add(writeback);
    if seen.threshold_bytes > 0 && seen.unwritten_bytes() >= seen.throttle_bytes() {
        let (unwritten, from) = (size_text(seen.unwritten_bytes()), size_text(seen.throttle_bytes()));
        Some((Cause::DirtyThrottling, format!("{unwritten} unwritten, and throttling starts at {from}")))
    } else if let Some(limit) = rules.strict_device_bytes
        && strict_throttle_bytes(rules).is_some_and(|from| own >= from)
    {
        Some((
            Cause::DirtyThrottling,
            format!("{} unwritten, of the device's strict limit of {}", size_text(own), size_text(limit)),
        ))
    } else if rules.stable_writes == Some(true) && writeback > 0 {
        Some((Cause::StablePages, format!("{} under write-back on a device with stable_writes", size_text(writeback))))
    } else if seen.reclaim_stalls > 0 {
        Some((Cause::Reclaim, format!("{} allocations had to reclaim memory", seen.reclaim_stalls)))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quiet() -> KernelState {
        KernelState { dirty_bytes: 10, background_threshold_bytes: 100, threshold_bytes: 200, ..KernelState::default() }
    }

    fn asleep_in(function: &str) -> KernelState {
        KernelState { waiting_in: Some(function.into()), ..quiet() }
    }

    #[test]
    fn each_cause_needs_its_evidence() {
        let rules = WritebackRules {
            stable_writes: Some(true),
            journal_commit_seconds: Some(5.0),
            ..WritebackRules::default()
        };
        for (seen, period, expected) in [
            (quiet(), None, Cause::Unknown),
            (quiet(), Some(30.0), Cause::Unknown),
            (quiet(), Some(5.1), Cause::Journal),
            (asleep_in("wait_transaction_locked"), None, Cause::Journal),
            (asleep_in("balance_dirty_pages"), None, Cause::DirtyThrottling),
            (KernelState { dirty_bytes: 149, ..quiet() }, None, Cause::Unknown),
            (KernelState { dirty_bytes: 150, ..quiet() }, None, Cause::DirtyThrottling),
            (KernelState { writeback_bytes: 5, ..quiet() }, None, Cause::StablePages),
            (KernelState { writeback_bytes: 5, ..asleep_in("percpu_rwsem_wait") }, None, Cause::Unknown),
            (KernelState { writeback_bytes: 5, ..asleep_in(KernelState::RUNNING) }, None, Cause::Unknown),
            (KernelState { dirty_bytes: 150, ..asleep_in(KernelState::PAUSED) }, None, Cause::Unknown),
            (KernelState { reclaim_stalls: 3, ..quiet() }, None, Cause::Reclaim),
        ] {
            assert_eq!(cause(&seen, &rules, period).0, expected, "{seen:?}");
        }
    }

    #[test]
    fn bursts_of_stalls_have_the_period_of_the_bursts() {
        let at = |times: &[f64]| {
            period(
                &times
                    .iter()
                    .map(|&at_seconds| Stall { at_seconds, seconds: 0.05, ..Stall::default() })
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(at(&[5.0, 5.1, 10.0, 15.0, 15.2, 20.0]), Some(5.0));
        assert_eq!(at(&[1.0, 2.0, 9.0, 20.0]), None);
    }

    #[test]
    fn a_wait_for_a_page_is_for_a_stable_one_only_while_the_file_is_written_back() {
        let seen = |bytes| KernelState {
            waiting_in: Some("folio_wait_bit_common".into()),
            file_writeback_bytes: Some(bytes),
            ..KernelState::default()
        };
        assert_eq!(
            [4096, 0].map(|bytes| cause(&seen(bytes), &WritebackRules::default(), None).0),
            [Cause::StablePages, Cause::Unknown]
        );
    }
}
