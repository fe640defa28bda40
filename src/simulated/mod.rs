//! A simulated disk for the tests: in this process, on a virtual clock.
//!
//! Every request is worked out, and counted by the same meters as a real one. So the real searches, scheduler and
//! analysis run on it, at a known truth and with no hypervisor in the way. That is why the tight margins are here.

mod device;
mod disk;
mod limiter;
mod watched;

pub use device::Figures;
pub use disk::{Devices, Disk};
pub use limiter::Shape;

/// Draws the figures of made-up disks from a seed.
pub struct Dice(pub fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(crate::plan::scramble(seed)))
    }

    /// Each doubling within the range is as likely as any other.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.0.f64())
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.0.f64() < share
    }
}
