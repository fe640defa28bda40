//! What happens to bytes once they are read: they are counted, and their pages may be verified.

mod meter;
mod pages;

pub use meter::{LatencyMeter, Meter, SteadyPart};
pub use pages::{PageRules, PageTally, PageWork};
