//! The ways in which volumes are held to a rate. Times are seconds on the virtual clock.

/// How a limiter spreads what it allows over time. Over a long time, each allows the same.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Even,
    /// It grants this many seconds' worth at once, and then waits them out.
    Window(f64),
    /// After a rest it allows `factor` times the rate, for `seconds`.
    Bucket {
        seconds: f64,
        factor: f64,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Limiter {
    /// When the work so far would have passed, at the lasting rate and at the rate of a burst.
    lasting_free_at: f64,
    burst_free_at: f64,
    /// When the present window began, and the seconds' worth that it has granted.
    window_began: f64,
    granted: f64,
}

impl Limiter {
    /// When work that is worth `seconds` of the lasting rate may start, if it arrives `at` this time.
    pub fn admit(&mut self, shape: Shape, at: f64, seconds: f64) -> f64 {
        let (credit, factor) = match shape {
            Shape::Even => (0.0, 1.0),
            Shape::Bucket { seconds, factor } => (seconds * (factor - 1.0), factor),
            Shape::Window(length) => return self.admit_in_window(length, at, seconds),
        };
        let start = at.max(self.lasting_free_at - credit).max(self.burst_free_at);
        self.lasting_free_at = self.lasting_free_at.max(at) + seconds;
        self.burst_free_at = start + seconds / factor;
        start
    }

    fn admit_in_window(&mut self, length: f64, at: f64, seconds: f64) -> f64 {
        if at >= self.window_began + length {
            self.window_began = at;
            self.granted = 0.0;
        }
        if self.granted >= length {
            self.window_began += length;
            self.granted -= length;
        }
        self.granted += seconds;
        at.max(self.window_began)
    }
}
