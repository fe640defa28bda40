//! What happens to bytes once they are read: they are counted, and their pages may be verified.

mod meter;
mod pages;
mod steady;

pub use meter::{LatencyMeter, Meter};
pub use pages::{PageRules, PageTally, PageWork};
pub use steady::SteadyPart;
