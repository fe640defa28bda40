//! Parses the command line, calls one experiment, then prints and saves. It decides nothing.

mod compare;
mod config;
mod console;
mod exports;
mod generate;

mod report;
mod restore;
mod scan;
mod session;
mod support_files;
mod write;

use crate::experiment::{bench::Bench, page_cost::PageCost, pg::Pg, tune::Tune};
use crate::{exit, interrupt};
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use session::Measured;

/// Measures how fast table files can be read, with read(2) and with io_uring
#[derive(Parser)]
#[command(name = "seqscan", version, max_term_width = 100)]
#[command(before_help = "Example: seqscan bench /var/lib/postgresql/18/main --allow-live --price 6000")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compare read(2) with io_uring: how fast, what holds each back, and what a MB/s costs
    #[command(before_help = "Example: seqscan bench /var/lib/postgresql/18/main --allow-live --price 6000")]
    Bench(Measured<Bench>),
    /// Measure exactly the given ways of reading; any setting may be a comma list
    #[command(before_help = "Example: sudo seqscan scan base/5/16384 --engine sync --setra 256,1024,16384")]
    Scan(scan::Args),
    /// Find the readahead, block size and depth to use
    #[command(before_help = "Example: sudo seqscan tune base/5/16384 --budget 2m")]
    Tune(Measured<Tune>),
    /// Measure how much dearer a random page is than a sequential one
    #[command(before_help = "Example: seqscan page-cost base/5/16384 --cached 0.95")]
    PageCost(Measured<PageCost>),
    /// Measure writes to a scratch file, and name the cause of each stall
    #[command(before_help = "Example: seqscan write /mnt/data --block-size 8k,16k --time 10s")]
    Write(write::Args),
    /// Measure how much of the raw speed PostgreSQL gets, and with which settings
    #[command(
        before_help = "Example: seqscan pg orders -d shop --allow-live\n         seqscan pg --scratch /var/tmp --io-method sync,worker,io_uring"
    )]
    Pg(Measured<Pg>),
    /// Rank machines by speed and by price
    #[command(before_help = "Example: seqscan compare db-7.json db-8.json --quote vendor 6000 244.2 --html buy.html")]
    Compare(compare::Args),
    /// Show a saved record again, in any format
    #[command(before_help = "Example: seqscan report db-7.json --html db-7.html")]
    Report(report::Args),
    /// Make sample table files
    #[command(before_help = "Example: seqscan generate sample --size 2xRAM")]
    Generate(generate::Args),
    /// Put back a readahead that a killed run left changed
    #[command(before_help = "Example: sudo seqscan restore")]
    Restore,
    /// Write the man pages, shell completions and the record's JSON Schema, for packaging
    #[command(hide = true)]
    SupportFiles(support_files::Args),
}

fn dispatch(command: Command) -> Result<u8> {
    interrupt::install()?;
    match command {
        Command::Bench(args) => args.run(),
        Command::Scan(args) => scan::run(args),
        Command::Tune(args) => args.run(),
        Command::PageCost(args) => args.run(),
        Command::Write(args) => write::run(args),
        Command::Pg(args) => args.run(),
        Command::Compare(args) => compare::run(args),
        Command::Report(args) => report::run(args),
        Command::Generate(args) => generate::run(args),
        Command::Restore => restore::run(),
        Command::SupportFiles(args) => support_files::run(args, Cli::command),
    }
}

/// Returns the exit status.
pub fn run() -> u8 {
    let command = Cli::parse().command;
    // Only a dry run ends in an error that no experiment has explained yet.
    let planned = match command {
        Command::Scan(_) => Some(crate::command::Command::Scan),
        Command::Write(_) => Some(crate::command::Command::Write),
        _ => None,
    };
    let status = dispatch(command).unwrap_or_else(|error| {
        console::message(
            interrupt::check()
                .map_or_else(|signal| signal.to_string(), |()| format!("error: {}", exit::explain(&error, planned))),
        );
        exit::status_of(&error)
    });
    interrupt::received().map_or(status, |signal| 128 + signal)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remedy::Flag;
    use clap::ValueEnum;

    #[test]
    fn a_command_has_every_flag_that_its_remedies_may_name() {
        let mut checked = 0;
        for subcommand in Cli::command().get_subcommands() {
            let Ok(command) = serde_json::from_value::<crate::command::Command>(subcommand.get_name().into()) else {
                continue;
            };
            for flag in Flag::value_variants().iter().filter(|&&flag| command.takes(flag)) {
                let has = subcommand.get_arguments().any(|arg| arg.get_long() == flag.to_string().strip_prefix("--"));
                assert!(has, "{command} lacks {flag}");
                checked += 1;
            }
        }
        assert!(checked > 40);
    }
}
