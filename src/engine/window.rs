//! How many reads a thread keeps in flight, and how that grows in a trial that had no warm-up.
//!
//! It doubles the depth, lets the queue turn over once, and times the turnovers after that. A large
//! gain is worth another doubling, a small one is kept, and none sends it back. Then it holds still.

/// A step is timed for at least this long, and for at least two turnovers.
const STEP_NS: u64 = 30_000_000;
const WORTH_ANOTHER: f64 = 1.25;
const WORTH_KEEPING: f64 = 1.05;

pub struct Window {
    pub depth: u32,
    pub most: u32,
    /// `None` for a depth that may not grow; else whether more in flight was tried and gave little.
    pub filled: Option<bool>,
    growing: bool,
    /// Reads since the depth last changed, and when the timing of them began.
    reads: u32,
    since: u64,
    latest: u64,
    /// The depth before this one, and its reads a nanosecond.
    before: Option<(u32, f64)>,
}

impl Window {
    pub fn new(depth: u32, most: u32) -> Self {
        let growing = most > depth;
        Self {
            depth,
            most: most.max(depth),
            filled: growing.then_some(false),
            growing,
            reads: 0,
            since: 0,
            latest: 0,
            before: None,
        }
    }

    /// Called as each read finishes.
    #[inline]
    pub fn observe(&mut self, now: u64) {
        if !self.growing {
            return;
        }
        (self.reads, self.latest) = (self.reads + 1, now);
        if self.reads == self.depth {
            self.since = now;
        } else if self.reads >= 3 * self.depth && self.reads.is_multiple_of(self.depth) && now - self.since >= STEP_NS {
            self.step(self.rate());
        }
    }

    fn rate(&self) -> f64 {
        f64::from(self.reads - self.depth) / (self.latest - self.since) as f64
    }

    /// The depth for the next trial. A doubling that the end of this one cut short must have looked good.
    pub fn earned_depth(&self) -> u32 {
        match self.before.filter(|_| self.growing) {
            Some((narrower, before)) if self.reads < 2 * self.depth || self.rate() < WORTH_ANOTHER * before => narrower,
            _ => self.depth,
        }
    }

    #[cold]
    fn step(&mut self, rate: f64) {
        match self.before.filter(|&(_, before)| rate < WORTH_ANOTHER * before) {
            Some((narrower, before)) => {
                self.depth = if rate < WORTH_KEEPING * before { narrower } else { self.depth };
                (self.growing, self.filled) = (false, Some(true));
            }
            None if self.depth == self.most => self.growing = false,
            None => {
                (self.before, self.depth, self.reads) = (Some((self.depth, rate)), self.most.min(2 * self.depth), 0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device that takes 20 ms over a read, and works on `channels` at once.
    fn settle(channels: u32, mut window: Window) -> (u32, Option<bool>) {
        let mut now = 0;
        for _ in 0..5000 {
            now += 20_000_000 / u64::from(window.depth.min(channels));
            window.observe(now);
        }
        (window.depth, window.filled)
    }

    #[test]
    fn a_doubling_that_was_not_judged_is_not_kept() {
        let mut window = Window::new(8, 256);
        (1..=30).for_each(|read| window.observe(read * 10_000_000));
        assert_eq!((window.depth, window.earned_depth()), (16, 8));
    }

    #[test]
    fn it_widens_until_the_device_is_full_and_no_further() {
        assert_eq!(settle(2, Window::new(8, 256)), (8, Some(true)));
        assert_eq!(settle(18, Window::new(8, 256)), (32, Some(true)));
        assert_eq!(settle(64, Window::new(8, 256)), (64, Some(true)));
        assert_eq!(settle(1000, Window::new(8, 48)), (48, Some(false)));
        assert_eq!(settle(1000, Window::new(8, 8)), (8, None));
    }
}
