//! Divides a checkup's budget among its parts.
//!
//! Each part has a least time, with which it can give an answer, and a time that it wants. Before each part, what is
//! left of the budget is divided anew, so that what one part saves or overruns goes to or comes from the later ones.

use crate::experiment::parts::Slot;
use crate::record::Part;
use std::time::Duration;

/// The share of the budget that is given out. The rest is for the last trial to drain, and for removing the sample.
const GIVEN_OUT: f64 = 0.98;
/// The wanted times suit this budget. A longer one stretches them.
const USUAL_BUDGET_SECONDS: f64 = 300.0;
/// A part that goes in rounds finishes its round after its allowance, so that is only this share of its time.
const ALLOWED: f64 = 0.85;

/// A part that decides may always overrun by this share of the budget, since its last load must not go unmeasured.
const GRACE: f64 = 0.03;
/// No trial goes on past this multiple of the budget.
const LATEST_END: f64 = 1.04;
/// Paced commits want this many seconds where nothing else can find a stall.
const LONG_PACING: f64 = 30.0;

/// The seconds that a part needs at least, and those that it wants.
fn usual_seconds(part: Part) -> (f64, f64) {
    match part {
        Part::Commits => (3.0, 6.0),
        Part::ReadRates => (9.0, 19.0),
        Part::WriteRates => (12.0, 20.0),
        Part::RandomReads => (1.0, 4.0),
        Part::Scans => (3.0, 14.0),
        Part::ServerScans => (1.0, 6.0),
        // It runs whole or not at all.
        Part::ServerCpu => (0.0, 5.0),
        Part::DuringScan => (3.0, 12.0),
        Part::Readahead => (5.0, 50.0),
        Part::PacedCommits => (9.5, 12.0),
        Part::WritesAgain | Part::ReadsAgain => (4.0, 7.0),
        // It comes on top of the budget.
        Part::Soak => (0.0, 0.0),
        // `advise` has its own timetable.
        Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => (0.0, 0.0),
    }
}

/// Whether the verdict rests on a part. Such a part may take time from the others while its answer is open.
fn decides(part: Part) -> bool {
    match part {
        Part::Commits
        | Part::ReadRates
        | Part::WriteRates
        | Part::PacedCommits
        | Part::WritesAgain
        | Part::ReadsAgain
        | Part::Soak => true,
        Part::RandomReads | Part::Scans | Part::DuringScan | Part::Readahead => false,
        Part::ServerScans | Part::ServerCpu => false,
        Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => false,
    }
}

pub struct Timetable {
    pub budget: Duration,
    /// Whether the budget is a deadline. It is not when `--repeat` alone says how much to do.
    pub is_binding: bool,
    /// Whether a limiter's waits hide the volume's stalls under load, so that only paced commits can find them.
    pub stalls_are_hidden: bool,
}

impl Timetable {
    fn seconds(&self, part: Part) -> (f64, f64) {
        let (least, wanted) = usual_seconds(part);
        if part == Part::PacedCommits && self.stalls_are_hidden { (least, LONG_PACING) } else { (least, wanted) }
    }

    /// The time for the first of `parts`, which are all those that have yet to run.
    pub fn slot(&self, now: Duration, parts: &[Part]) -> Slot {
        let budget = self.budget.as_secs_f64();
        let stretch = (budget / USUAL_BUDGET_SECONDS).max(1.0);
        let elapsed = if self.is_binding { now.as_secs_f64() } else { 0.0 };
        let left = (GIVEN_OUT * budget - elapsed).max(0.0);
        let all_least: f64 = parts.iter().map(|&part| self.seconds(part).0).sum();
        let all_wanted: f64 = parts.iter().map(|&part| stretch * self.seconds(part).1).sum();

        let (least, wanted) = self.seconds(parts[0]);
        let planned = if left < all_least {
            least * left / all_least
        } else {
            // Every part gets the same share of the way from its least time to the one that it wants.
            least + (stretch * wanted - least) * ((left - all_least) / (all_wanted - all_least)).min(1.0)
        };
        let (allowance, longest) = if decides(parts[0]) {
            (planned, (planned + GRACE * budget).max(left - (all_least - least)))
        } else {
            (ALLOWED * planned, planned)
        };
        // The grace of many parts must not add up past the promise of the budget and a tenth.
        let longest = longest.min((LATEST_END * budget - elapsed).max(0.0));
        let expected_end = now.as_secs_f64() + left.min(all_wanted);
        let share_at = |seconds: f64| (seconds / expected_end.max(f64::MIN_POSITIVE)).min(1.0);
        Slot {
            allowance: Duration::from_secs_f64(allowance),
            deadline: self.is_binding.then(|| now + Duration::from_secs_f64(longest)),
            progress: (share_at(now.as_secs_f64()), share_at(now.as_secs_f64() + planned)),
        }
    }
}
