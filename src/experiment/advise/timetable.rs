//! Divides the budget of `advise` among its parts. Each ends sooner if its answer is known.

use crate::exit::refuse;
use crate::experiment::lab::Lab;
use crate::experiment::parts::Slot;
use crate::record::Part;
use anyhow::Result;
use std::time::Duration;

/// The seconds below suit this budget. Another one scales them.
const USUAL_BUDGET_SECONDS: f64 = 600.0;
/// With less, making the cluster would leave too little for any query to be timed three times.
const SHORTEST_BUDGET: Duration = Duration::from_secs(60);
/// The last of the budget is for stopping the server and removing its files.
const USABLE: f64 = 0.97;
const SAMPLE_SECONDS: f64 = 15.0;
/// A part that goes in rounds finishes its round after its allowance, so that is only this share of its time.
const ALLOWED: f64 = 0.85;

/// The most seconds that a part gets, and the second of the run by which it has to be over. Nothing is advised that
/// was not tried together, so the parts before that must leave it time for a second try.
fn seconds(part: Part) -> (f64, f64) {
    match part {
        Part::ServerScans | Part::ServerCpu => (8.0, 200.0),
        Part::Readahead => (75.0, 110.0),
        Part::EachChange => (150.0, 280.0),
        Part::WithoutOne => (20.0, 320.0),
        Part::Planner => (180.0, 470.0),
        Part::Together => (45.0, 575.0),
        Part::AllButOne => (25.0, 550.0),
        Part::Scans
        | Part::RandomReads
        | Part::Commits
        | Part::DuringScan
        | Part::ReadRates
        | Part::WriteRates
        | Part::PacedCommits
        | Part::WritesAgain
        | Part::ReadsAgain
        | Part::Soak => unreachable!("{part:?} is a part of a checkup"),
    }
}

pub struct Timetable {
    pub budget: Duration,
}

impl Timetable {
    pub fn new(budget: Duration) -> Result<Self> {
        if budget < SHORTEST_BUDGET {
            refuse!("the settings cannot be tried so quickly: the minimum is 1m; raise --budget");
        }
        Ok(Self { budget })
    }

    /// The budget as a multiple of the usual one.
    pub fn haste(&self) -> f64 {
        self.budget.as_secs_f64() / USUAL_BUDGET_SECONDS
    }

    fn scaled(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds * self.haste())
    }

    /// No wait goes on past this time of the run.
    pub fn limit(&self) -> Duration {
        self.budget.mul_f64(USABLE)
    }

    pub fn for_sample(&self) -> Duration {
        self.scaled(SAMPLE_SECONDS)
    }

    pub fn slot(&self, lab: &Lab, part: Part) -> Slot {
        let now = lab.clock.now();
        let (most, latest) = seconds(part);
        let time = self.scaled(most).min(self.scaled(latest).saturating_sub(now));
        // All the advice hangs on this part, so its first rounds may take whatever time is left.
        let deadline = if part == Part::Together { self.scaled(latest).max(now) } else { now + time };
        let share = |at: Duration| at.div_duration_f64(self.budget).min(1.0);
        Slot { allowance: time.mul_f64(ALLOWED), deadline: Some(deadline), progress: (share(now), share(now + time)) }
    }
}
