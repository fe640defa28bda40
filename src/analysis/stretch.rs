//! The rate that a volume held under one load, and whether that meets the load's rule.
//!
//! A stretch is a long trial, cut into slices of whole bursts. Its rate is that of the slices after the last fall, so
//! that a token bucket which runs empty does not flatter it. Rates are in the load's own unit.

use super::disturbance;
use super::flushes::IN_MEMORY;
use super::rules::{Answer, Disturbance, Doubt, LEAST_DATA, Load};
use super::summary::read_from_storage;
use crate::record::{Case, Code, Record, Steady, Trial};
use crate::stats::{self, Estimate};
use crate::units::MB;

/// An interval needs two slices. With the second that is left out, that is a stretch of three seconds.
const LEAST_SLICES: usize = 2;
/// A new level is believed once it has held for this many slices.
const SETTLED_SLICES: usize = 4;
/// Slices are a lower level if all the earlier ones were this many times as fast.
const STEP: f64 = 1.1;
/// A rate that drops below this share is said to have fallen. Less than that is within the wander of real volumes.
pub const FALL: f64 = 0.8;
/// A limiter may let this many seconds' worth through at once, which is all that a short trial may have seen.
const FREE_BURST_SECONDS: f64 = 1.0;
/// The start of a short trial, before its queue is full, can cost it this factor.
const RAMP: f64 = 1.1;

#[derive(Clone, Debug)]
pub struct Held {
    pub rate: Estimate,
    /// The slices that the rate is taken from. It has none if the stretch was too short for an interval.
    pub slices: Vec<Steady>,
    /// The rate before a fall within the stretch.
    pub fell_from: Option<f64>,
    /// Whether the rate dropped so near the end that its new level is not known yet.
    pub is_settling: bool,
}

#[derive(Clone, Debug)]
pub struct Judged {
    pub held: Held,
    pub answer: Answer,
}

/// Until the final sync, a write may have reached only a cache. So each part of a trial bears its share of that time.
fn with_sync(trial: &Trial, part: Steady) -> Steady {
    let sync = trial.write().map_or(0.0, |write| write.final_sync_seconds);
    Steady { seconds: part.seconds * (trial.seconds + sync) / trial.seconds, ..part }
}

fn overall(slices: &[Steady], unit_bytes: f64) -> f64 {
    let bytes: f64 = slices.iter().map(|slice| slice.bytes as f64).sum();
    bytes / unit_bytes / slices.iter().map(|slice| slice.seconds).sum::<f64>()
}

/// The index of the first rate after the last step down, or 0 if there was none.
fn after_last_step(rates: &[f64]) -> usize {
    let mut slowest_so_far = Vec::new();
    for &rate in rates {
        slowest_so_far.push(slowest_so_far.last().map_or(rate, |&slowest: &f64| slowest.min(rate)));
    }
    let mut fastest_after: f64 = 0.0;
    for index in (1..rates.len()).rev() {
        fastest_after = fastest_after.max(rates[index]);
        if slowest_so_far[index - 1] > STEP * fastest_after {
            return index;
        }
    }
    0
}

fn held(load: Load, trials: &[&Trial]) -> Option<Held> {
    let first = trials.iter().find(|trial| trial.bytes > 0)?;
    let unit_bytes = if load.counts_requests() { first.bytes as f64 / first.requests?.max(1) as f64 } else { MB };
    let mut slices = Vec::new();
    for trial in trials {
        slices.extend(trial.slices.iter().map(|&slice| with_sync(trial, slice)));
    }
    if slices.len() < LEAST_SLICES {
        let rate = short_rate(trials, unit_bytes)?;
        return Some(Held { rate, slices: Vec::new(), fell_from: None, is_settling: false });
    }
    let rates: Vec<f64> = slices.iter().map(|slice| overall(&[*slice], unit_bytes)).collect();
    let step = after_last_step(&rates);
    let is_settling = step > 0 && slices.len() - step < SETTLED_SLICES;
    if slices.len() - step < LEAST_SLICES {
        // One slow slice at the end may be a hiccup or the start of a fall, so the interval allows for both.
        let rate = Estimate { mean: overall(&slices, unit_bytes), low: Some(FALL * rates[step]), high: Some(rates[0]) };
        return Some(Held { rate, slices, fell_from: None, is_settling });
    }
    let level = slices.split_off(step);
    let mut rate = stats::estimate(&rates[step..])?.moved_to(overall(&level, unit_bytes));
    // A file grows in a few large steps, whose scatter says less than the bound that holds under any limiter.
    if load == Load::Growth
        && step == 0
        && let Some(bound) = short_rate(trials, unit_bytes)?.low
    {
        rate.low = rate.low.map(|low| low.max(bound.min(rate.mean)));
    }
    let before = overall(&slices, unit_bytes);
    let fell_from = if step > 0 && rate.mean < FALL * before { Some(before) } else { None };
    Some(Held { rate, slices: level, fell_from, is_settling })
}

/// The rate of trials that were too short for slices. Its interval holds whatever a limiter could have done to it.
fn short_rate(trials: &[&Trial], unit_bytes: f64) -> Option<Estimate> {
    let mut usual = Vec::new();
    let mut with_free_burst = Vec::new();
    let mut without_waits = Vec::new();
    for trial in trials {
        let whole = with_sync(trial, Steady { bytes: trial.bytes, seconds: trial.seconds });
        usual.push(trial.steady.map_or(whole, |steady| with_sync(trial, steady)));
        with_free_burst.push(Steady { seconds: whole.seconds + FREE_BURST_SECONDS, ..whole });
        let longest_wait = trial.latency.map_or(0.0, |latency| latency.max_us / 1e6);
        without_waits.push(Steady { seconds: (trial.seconds - longest_wait).max(0.0), ..whole });
    }
    let mean = overall(&usual, unit_bytes);
    let high = (RAMP * overall(&without_waits, unit_bytes)).max(mean);
    let low = overall(&with_free_burst, unit_bytes).min(mean);
    mean.is_finite().then_some(Estimate { mean, low: Some(low), high: high.is_finite().then_some(high) })
}

pub fn against_rule(load: Load, held: Held) -> Judged {
    // A new file can grow only as far as there is room, so its rule has to go by the bound of a short stretch.
    let long_enough = !held.slices.is_empty() || load == Load::Growth;
    let answer = if held.rate.high.is_some_and(|high| high < load.least()) {
        Answer::Failed
    } else if long_enough && held.rate.low.is_some_and(|low| low >= load.least()) {
        Answer::Met
    } else if held.slices.is_empty() {
        Answer::CannotTell(Doubt::TooShort)
    } else {
        Answer::CannotTell(Doubt::TooClose)
    };
    Judged { held, answer }
}

/// Why a case's rate is not that of the disk, if it is not. The case's warnings must have been derived.
pub fn not_the_disks(load: Load, case: &Case, part: &Record) -> Option<Doubt> {
    // ZFS accepts direct I/O, but serves it from its own cache unless it is recent and set up for it.
    let has_own_cache = part.machine.filesystems.iter().any(|filesystem| filesystem.kind == "zfs");
    let in_memory = part.machine.filesystems.iter().any(|filesystem| IN_MEMORY.contains(&filesystem.kind.as_str()));
    if case.warns(Code::SparseData) {
        Some(Doubt::Unwritten)
    } else if in_memory || (!load.writes() && (has_own_cache || !read_from_storage(case))) {
        Some(Doubt::Cached)
    } else if load != Load::Growth && part.dataset.bytes < LEAST_DATA {
        Some(Doubt::TooLittleData)
    } else {
        None
    }
}

/// Whether a file stopped growing because it had all the room that it may take, and not because its time was up.
fn ran_out_of_room(case: &Case) -> bool {
    case.trials.iter().any(|trial| trial.write().is_some_and(|write| write.ran_out_of_room))
}

/// Judges a case of `part`. `None` if it has no rate.
pub fn judge(load: Load, case: &Case, part: &Record) -> Option<Judged> {
    let (calm, disturbance) = disturbance::calm(&case.trials, part);
    let of_calm = held(load, &calm).map(|held| against_rule(load, held));
    let judged = match (of_calm, disturbance) {
        (of_calm, None) => of_calm?,
        (Some(of_calm), Some(_)) if disturbance::may_go_by_calm(&of_calm.answer, calm.len(), case.trials.len()) => {
            of_calm
        }
        (_, Some(disturbance)) => {
            // A disturbance can only slow a trial, so a rule that is met in spite of one is met.
            let mut of_all = against_rule(load, held(load, &case.trials.iter().collect::<Vec<_>>())?);
            if !matches!(of_all.answer, Answer::Met | Answer::CannotTell(Doubt::TooShort)) {
                of_all.answer = Answer::CannotTell(Doubt::Disturbed(disturbance));
            }
            // It can also look like a fall.
            of_all.held.fell_from = None;
            of_all
        }
    };
    Some(with_doubts_of_case(judged, load, case, part))
}

/// Takes an answer back if the way in which the case was measured does not allow one.
pub fn with_doubts_of_case(mut judged: Judged, load: Load, case: &Case, part: &Record) -> Judged {
    let engine = case.settings.read().map(|read| read.engine).or(case.settings.write().map(|write| write.engine));
    let lacks_queue = load != Load::Growth && engine.is_some_and(|engine| !engine.is_queued());
    if let Some(doubt) = not_the_disks(load, case, part) {
        judged.answer = Answer::CannotTell(doubt);
    } else if load == Load::Growth && judged.answer == Answer::CannotTell(Doubt::TooShort) && ran_out_of_room(case) {
        judged.answer = Answer::CannotTell(Doubt::NoRoom);
    } else if lacks_queue && judged.answer == Answer::Failed {
        judged.answer = Answer::CannotTell(Doubt::NoQueue);
    }
    judged
}

/// Whether the rate at the end of the run looks lower than the `first` one.
pub fn looks_lower(again: &Held, first: &Held) -> bool {
    STEP * again.rate.mean < first.rate.mean
}

/// Whether another stretch could change the answer. `first` is the same load's result earlier in the run.
pub fn is_open(judged: &Judged, first: Option<&Judged>) -> bool {
    let doubt_may_pass = matches!(
        judged.answer,
        Answer::CannotTell(
            Doubt::TooShort
                | Doubt::TooClose
                | Doubt::Disturbed(Disturbance::Paused | Disturbance::BusyCpus | Disturbance::BusyDisk)
        )
    );
    match first {
        // A second look that agrees with a decided first one has done its job, however wide its own interval is.
        Some(first) if first.answer.met().is_some() && !looks_lower(&judged.held, &first.held) => {
            judged.held.is_settling
        }
        Some(first) if first.answer.met().is_some() => doubt_may_pass || judged.held.slices.len() < SETTLED_SLICES,
        _ => doubt_may_pass || judged.held.is_settling,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretch(mb_per_s: &[u64]) -> Judged {
        let slices: Vec<Steady> =
            mb_per_s.iter().map(|rate| Steady { bytes: rate * 1_000_000, seconds: 1.0 }).collect();
        let trial = Trial { bytes: 1, seconds: 1.0 + slices.len() as f64, slices, ..Trial::default() };
        against_rule(Load::Scan, held(Load::Scan, &[&trial]).unwrap())
    }

    #[test]
    fn a_bucket_that_runs_empty_is_judged_by_what_comes_after() {
        let judged = stretch(&[300, 301, 180, 100, 101, 99, 100]);
        assert_eq!((&judged.answer, judged.held.rate.mean, is_open(&judged, None)), (&Answer::Failed, 100.0, false));
        assert!(judged.held.fell_from.is_some_and(|before| before > 250.0));
    }

    #[test]
    fn one_slow_slice_at_the_end_neither_passes_nor_fails() {
        let judged = stretch(&[200, 201, 199, 200, 60]);
        assert_eq!((&judged.answer, is_open(&judged, None)), (&Answer::CannotTell(Doubt::TooClose), true));
    }

    #[test]
    fn a_short_trial_can_fail_a_rule_but_never_meets_one() {
        let answer = |mb_per_s: u64| {
            let trial = Trial { bytes: mb_per_s * 1_000_000, seconds: 1.0, ..Trial::default() };
            against_rule(Load::Scan, held(Load::Scan, &[&trial]).unwrap()).answer
        };
        assert_eq!([answer(20), answer(2000)], [Answer::Failed, Answer::CannotTell(Doubt::TooShort)]);
    }
}
