//! Assertions on speed. They are the only ones that may be given another try.

use super::number;
use procfs::CurrentSI;
use serde_json::Value;
use std::fmt::Display;
use std::io::Write;
use std::ops::Range;
use std::panic::Location;
use std::sync::Mutex;
use std::time::Instant;

/// A fault of the program misses every time. Three bad spells of the host in a row are rare.
const TRIES: u32 = 3;
/// Steal comes in bursts, so a hundredth of a core over a whole test can be a tenth of one trial.
const HELD_UP_CORES: f64 = 0.01;

/// Collects the figures that missed, and the verdicts that follow from measured speeds.
#[derive(Default)]
pub struct Speed {
    misses: Mutex<Vec<String>>,
}

impl Speed {
    /// Returns `holds`, so that a test can pass over what makes sense only if it does.
    #[track_caller]
    pub fn expect(&self, holds: bool, evidence: impl Display) -> bool {
        if !holds {
            self.misses.lock().unwrap().push(format!("{}: {evidence}", Location::caller()));
        }
        holds
    }

    /// A figure that is absent is no matter of speed, and fails the test at once.
    #[track_caller]
    pub fn within(&self, figure: &Value, range: Range<f64>) {
        let figure = number(figure);
        // With `--nocapture` this shows how much room each margin has.
        println!("{}: {figure} in {range:?}", Location::caller());
        self.expect(range.contains(&figure), format!("{figure} is not within {range:?}"));
    }

    /// For words that the report has only if the speeds came out as they should.
    #[track_caller]
    pub fn says(&self, report: &str, part: &str) {
        self.expect(super::has(report, part), format!("expected {part:?} in:\n{report}"));
    }
}

/// Runs a test that asserts on speed. A disk's speed is known only while the machine runs, so a miss is tried again
/// if a hypervisor held the machine up. A panic is never caught: any other assertion fails the test at once.
pub fn timed(test: impl Fn(&Speed)) {
    let stolen_ms = || procfs::KernelStats::current().unwrap().total.steal_ms().unwrap_or(0);
    // `scripts/test-cli` itself repeats a miss in a lane, on a quiet machine.
    let tries = if std::env::var_os("SEQSCAN_IN_LANE").is_some() { 1 } else { TRIES };
    // Standard error goes past the test runner's capture, so that a repeat is always seen.
    timed_against(tries, stolen_ms, std::io::stderr(), test);
}

fn timed_against(tries: u32, stolen_ms: impl Fn() -> u64, mut log: impl Write, test: impl Fn(&Speed)) {
    for attempt in 1..=tries {
        let speed = Speed::default();
        let start = Instant::now();
        let stolen_before = stolen_ms();
        test(&speed);
        let misses = speed.misses.into_inner().unwrap();
        if misses.is_empty() {
            return;
        }
        let cores = (stolen_ms() - stolen_before) as f64 / 1e3 / start.elapsed().as_secs_f64();
        let may_repeat = cores >= HELD_UP_CORES && attempt < tries;
        // `scripts/test-cli` knows a miss by its first words.
        assert!(may_repeat, "MISSED a speed on try {attempt}, with {cores:.2} cores stolen:\n{}", misses.join("\n"));
        let first = misses[0].lines().next().unwrap();
        writeln!(log, "REPEATED, as the hypervisor took {cores:.2} cores: {first}").ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    /// How often the test ran, and whether it passed.
    fn outcome(stolen_ms_each_try: u64, test: impl Fn(&Speed, u64)) -> (u64, bool) {
        let tries = Cell::new(0);
        let counted = |speed: &Speed| {
            tries.set(tries.get() + 1);
            test(speed, tries.get());
        };
        let result = catch_unwind(AssertUnwindSafe(|| {
            timed_against(TRIES, || tries.get() * stolen_ms_each_try, std::io::sink(), counted)
        }));
        (tries.get(), result.is_ok())
    }

    #[test]
    fn only_a_miss_of_speed_under_steal_is_tried_again() {
        const MUCH: u64 = 60_000;
        let slow_at_first = |speed: &Speed, attempt: u64| speed.within(&attempt.into(), 2.0..9.0);
        assert_eq!(outcome(MUCH, slow_at_first), (2, true));
        assert_eq!(outcome(0, slow_at_first), (1, false));
        assert_eq!(outcome(MUCH, |speed, _| speed.within(&3000.into(), 3720.0..4100.0)), (3, false));
        assert_eq!(outcome(MUCH, |_, attempt| assert!(attempt > 1, "a file was left behind")), (1, false));
        assert_eq!(outcome(MUCH, |speed, _| speed.within(&Value::Null, 0.0..1.0)), (1, false));
    }
}
