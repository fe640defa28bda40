//! The experiments. Each chooses cases, runs them through the scheduler and returns a record.
//!
//! None prints anything, so one can call another. An experiment's fields are its flags.

pub mod advise;
pub mod bench;
pub mod checkup;
pub mod commit;
mod fit;
mod guard;
pub mod impact;
mod lab;
mod loading;
mod loads;
mod options;
mod paced;
pub mod page_cost;
mod parts;
pub mod pg;
mod random;
mod reading;
pub mod scan;
mod scratch;
mod server_cpu;
mod server_scans;
mod site;
pub mod soak;
mod stretches;
pub mod tune;
pub mod watch;
pub mod write;

#[cfg(test)]
pub use fit::Room;
pub use lab::{DryRun, Experiment, Outcome};
pub use options::{DataChoice, Options, TableSize};
