//! How long a sweep goes on, and when it looks at its data.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// These run whatever the budget says, unless there is a deadline.
    pub least_rounds: u64,
    pub most_rounds: u64,
    /// The time after which no further round starts.
    pub budget: Option<Duration>,
    /// How closely the ratios must be known for a case to be left alone. `None` to run every round.
    pub precision: Option<f64>,
    /// Whether trials may be cut to the least that the storage allows.
    pub shortens: bool,
}

impl Effort {
    pub fn exactly(rounds: u64) -> Self {
        Self { least_rounds: rounds, most_rounds: rounds, budget: None, precision: None, shortens: false }
    }

    /// The most time to come after `done` rounds, if each takes `round` and `left` remains of the budget.
    /// `None` if nothing is known yet.
    pub fn longest(&self, done: u64, round: Duration, left: Option<Duration>) -> Option<Duration> {
        if round.is_zero() {
            // Unless trials are cut short, one whole pass can take any time.
            return if self.shortens { left } else { None };
        }
        let until = |rounds: u64| round.saturating_mul(rounds.saturating_sub(done) as u32);
        let by_budget = left.map_or(Duration::MAX, |left| left.saturating_add(round));
        Some(by_budget.clamp(until(self.least_rounds), until(self.most_rounds)))
    }
}

/// Every look is a chance to stop on a fluke, so they come ever more seldom.
pub struct Looks {
    start: Duration,
    rounds: u32,
    next: u32,
}

impl Looks {
    /// Fewer rounds than this give no useful interval.
    const FIRST: u32 = 3;
    /// A few very short trials can all fall in one quiet moment, so the first look waits for one of these.
    const SOONEST_TIME: Duration = Duration::from_secs(3);
    const SOONEST_ROUNDS: u32 = 8;

    pub fn new(now: Duration) -> Self {
        Self { start: now, rounds: 0, next: Self::FIRST }
    }

    /// Counts a round, and tells whether it is time to look.
    pub fn after_round(&mut self, now: Duration) -> bool {
        self.rounds += 1;
        let due =
            self.rounds >= self.next && (now - self.start >= Self::SOONEST_TIME || self.rounds >= Self::SOONEST_ROUNDS);
        if due {
            self.next = self.rounds + self.rounds.div_ceil(3);
        }
        due
    }
}
