//! Tells whether a Linux volume suits PostgreSQL: what it can do, what caps it, what to set and what to buy.
//!
//! seqscan is a command-line tool. Its stable interface is its flags, exit statuses, config files
//! and records; this library only holds the program.

#[cfg(not(target_os = "linux"))]
compile_error!("seqscan measures Linux I/O, and builds only for Linux");

mod analysis;
mod cli;
mod command;
mod dataset;
mod engine;
mod exit;
mod experiment;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod growth;
mod host;
mod interrupt;
mod limits;
mod meter;
mod page;
mod plan;
mod postgres;
mod record;
mod remedy;
mod report;
mod sample;
mod schedule;
mod search;
mod settings;
mod stats;

mod sys;
mod units;
mod verify;
mod volume;
mod workload;

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::run().into()
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2005), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod simulated;

#[cfg(test)]
#[path = "../tests/cli/support/skip.rs"]
mod skip;
