//! What happens to bytes once they are read: they are counted, and their pages may be verified.

mod flaws;
mod meter;
mod names;
mod pages;
mod rules;
mod steady;
mod tally;

pub use meter::{LatencyMeter, Meter};
pub use pages::PageWork;
pub use rules::PageRules;
pub use steady::SteadyPart;
pub use tally::PageTally;
