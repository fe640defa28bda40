//! Parses the command line, calls one experiment, then prints and saves. It decides nothing.

mod advise;
mod candidates;
mod compare;
mod config;
mod console;
mod exports;
mod generate;
mod lists;
mod overview;
mod report;
mod restore;
mod scan;
mod session;
mod support_files;
mod tariff;
mod watch;
mod write;

use crate::command::Command as Measuring;
use crate::experiment::{
    bench::Bench, checkup::Checkup, commit::Commit, impact::Impact, page_cost::PageCost, pg::Pg, soak::Soak, tune::Tune,
};
use crate::{exit, interrupt};
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use session::Measured;

/// Finds out whether a volume suits PostgreSQL: what it can do, what caps it, and what to set
#[derive(Parser)]
#[command(name = "seqscan", version, max_term_width = 80)]
#[command(before_help = "Example: sudo seqscan checkup /mnt/new-volume")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Is it fit? Tests a volume for PostgreSQL in up to about five minutes
    #[command(before_help = "Example: sudo seqscan checkup /mnt/new-volume --table-size 800GiB --html r.html")]
    #[command(mut_arg("budget", budget_help(Measuring::Checkup)))]
    Checkup(Measured<Checkup>),
    /// Will it last? Finds the rates that hold once a cloud volume's burst credit or an SSD's cache is spent
    #[command(before_help = "Example: seqscan soak /mnt/new-volume --html soak.html")]
    #[command(mut_arg("time", |time| time.help("The most for each load [default: 40m]")))]
    #[command(mut_arg("budget", |budget| budget.help("The most for all the loads together")))]
    #[command(mut_args(hiding(&["repeat", "precision", "warmup", "count"])))]
    Soak(Measured<Soak>),
    /// What do I set? Tries the readahead and PostgreSQL's I/O settings on a real server, in ten minutes at most
    #[command(before_help = "Example: sudo seqscan advise /mnt/new-volume --conf seqscan.conf")]
    #[command(mut_arg("budget", budget_help(Measuring::Advise)))]
    Advise(advise::Args),
    /// Is it the disk? Tells whether it is why you are slow, and what to provision; it only reads the kernel's counters
    #[command(
        before_help = "Example: seqscan watch /var/lib/postgresql --against db-7.json\n         seqscan watch --from sa01.json --from sa02.json --device nvme1n1"
    )]
    #[command(mut_arg("time", |time| time.help("How long to watch [default: 10m]").help_heading(None)))]
    #[command(mut_args(hiding(&["repeat", "precision", "warmup", "count", "budget", "seed", "allow_live"])))]
    Watch(watch::Args),
    /// What do I buy? Names the cheapest fit volume among saved records, or says what changed
    #[command(before_help = "Example: seqscan compare db-7.json db-8.json --html buy.html")]
    Compare(compare::Args),
    /// Find how fast tables can be scanned, what the bottleneck is, and whether io_uring helps
    #[command(before_help = "Example: seqscan bench /var/lib/postgresql/18/main --allow-live")]
    #[command(mut_arg("budget", budget_help(Measuring::Bench)))]
    Bench(Measured<Bench>),
    /// Measure one way of reading, or compare several: any setting may be a comma list
    #[command(before_help = "Example: sudo seqscan scan base/5/16384 --engine sync --setra 256,1024,16384")]
    #[command(mut_arg("budget", budget_help(Measuring::Scan)))]
    Scan(scan::Args),
    /// Find the best readahead, and try it before advising it
    #[command(before_help = "Example: sudo seqscan tune base/5/16384 --budget 2m")]
    #[command(mut_arg("repeat", |repeat| repeat.help("Run at most N trials of each setting")))]
    #[command(mut_arg("budget", budget_help(Measuring::Tune)))]
    Tune(Measured<Tune>),
    /// Estimate PostgreSQL's random_page_cost and effective_io_concurrency, or try them on a real planner
    #[command(
        before_help = "Example: seqscan page-cost base/5/16384 --cached 0.95\n         seqscan page-cost --scratch /var/tmp"
    )]
    #[command(mut_arg("budget", budget_help(Measuring::PageCost)))]
    PageCost(Measured<PageCost>),
    /// Find out how fast writes are, and why they stall; it writes only to a file of its own
    #[command(before_help = "Example: seqscan write /mnt/data --block-size 8k,16k --time 10s")]
    #[command(mut_arg("budget", budget_help(Measuring::Write)))]
    Write(write::Args),
    /// Find out how many commits a second a directory can take, and whether it suits WAL
    #[command(before_help = "Example: seqscan commit /mnt/wal /mnt/data")]
    #[command(mut_arg("budget", budget_help(Measuring::Commit)))]
    Commit(Measured<Commit>),
    /// Find out what a scan does to the queries beside it, and the fastest scan that they can bear
    #[command(before_help = "Example: seqscan impact base/5/16384 --max-p99 10ms --allow-live")]
    #[command(mut_arg("budget", budget_help(Measuring::Impact)))]
    Impact(Measured<Impact>),
    /// Find out how much of the disk's speed PostgreSQL gets, and which settings help
    #[command(
        before_help = "Example: seqscan pg orders -d shop --allow-live\n         seqscan pg --scratch /var/tmp --io-method sync,worker,io_uring\n         seqscan pg --scratch /var/tmp --workload updates"
    )]
    #[command(mut_arg("budget", budget_help(Measuring::Pg)))]
    Pg(Measured<Pg>),
    /// Show a saved record again, in any format
    #[command(before_help = "Example: seqscan report db-7.json --html db-7.html")]
    Report(report::Args),
    /// Make sample table files
    #[command(before_help = "Example: seqscan generate sample --size 2xRAM")]
    Generate(generate::Args),
    /// Undo what a killed run left: a changed readahead, a sample or a scratch cluster
    #[command(before_help = "Example: sudo seqscan restore")]
    Restore,
    /// Write the man pages, shell completions and the record's JSON Schema, for packaging
    #[command(hide = true)]
    SupportFiles(support_files::Args),
}

/// Leaves out of the help the shared flags that mean nothing to a command.
fn hiding(ids: &[&str]) -> impl FnMut(clap::Arg) -> clap::Arg {
    |arg| {
        let is_hidden = ids.contains(&arg.get_id().as_str());
        arg.hide(is_hidden)
    }
}

fn budget_help(command: Measuring) -> impl FnOnce(clap::Arg) -> clap::Arg {
    let default = humantime::format_duration(command.default_budget());
    let rounds = "Start no further round of trials after this long";
    let help = match command {
        Measuring::Pg => format!("{rounds} [default: {default}, or 6m for updates; but at least 3 rounds]"),
        Measuring::PageCost => {
            format!(
                "{rounds} [default: {default}, but at least 3 rounds]. With --scratch, the time for the whole run, with making the cluster [default: 4m]"
            )
        }
        Measuring::Impact => format!("The time for the whole run [default: {default}]"),
        Measuring::Checkup | Measuring::Advise => format!("The time that all the parts share [default: {default}]"),
        Measuring::Tune => format!("Search for this long at most [default: {default}]"),
        _ => format!("{rounds} [default: {default}, but at least 3 rounds]"),
    };
    |budget| budget.help(help)
}

fn dispatch(command: Command) -> Result<u8> {
    interrupt::install()?;
    match command {
        Command::Checkup(args) => args.run(),
        Command::Soak(args) => args.run(),
        Command::Advise(args) => advise::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Bench(args) => args.run(),
        Command::Scan(args) => scan::run(args),
        Command::Tune(args) => args.run(),
        Command::PageCost(args) => args.run(),
        Command::Write(args) => write::run(args),
        Command::Pg(args) => args.run(),
        Command::Commit(args) => args.run(),
        Command::Impact(args) => args.run(),
        Command::Compare(args) => compare::run(args),
        Command::Report(args) => report::run(args),
        Command::Generate(args) => generate::run(args),
        Command::Restore => restore::run(),
        Command::SupportFiles(args) => support_files::run(args, Cli::command),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let mut root = overview::with_headings(Cli::command());
    let matches = root.try_get_matches_from_mut(std::env::args_os())?;
    if let Some((name, given)) = matches.subcommand()
        && let Some(command) = root.find_subcommand(name)
    {
        lists::check(command, given).map_err(|why| clap::Error::raw(ErrorKind::ValueValidation, why + "\n"))?;
    }
    Cli::from_arg_matches(&matches)
}

/// Returns the exit status.
pub fn run() -> u8 {
    let command = match parse() {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            error.print().ok();
            return exit::REFUSED;
        }
        Err(help) => help.exit(),
    };
    // Only a dry run ends in an error that no experiment has explained yet.
    let planned = match command {
        Command::Scan(_) => Some(Measuring::Scan),
        Command::Write(_) => Some(Measuring::Write),
        _ => None,
    };
    let ends_on_a_signal = matches!(command, Command::Watch(_));
    let status = match dispatch(command) {
        Ok(status) if ends_on_a_signal => return status,
        Ok(status) => status,
        Err(error) => {
            match interrupt::check() {
                Ok(()) => console::message(format!("error: {}", exit::explain(&error, planned))),
                Err(signal) => console::message(signal),
            }
            exit::status_of(&error)
        }
    };
    match interrupt::received() {
        Some(signal) => exit::SIGNALLED + signal,
        None => status,
    }
}

/// Reads a config file of `scan` from its text.
#[cfg(feature = "fuzz")]
pub fn sweep_of(text: &str) -> Result<Vec<crate::settings::ReadAxes>> {
    Ok(config::expand::<scan::Args>("", text, &[])?.into_iter().map(|(_, args)| args.axes).collect())
}

/// Reads a tariff from its text.
#[cfg(feature = "fuzz")]
pub fn tariff_of(text: &str) -> Result<crate::record::Tariff> {
    tariff::parse("", text)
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
            let Ok(command) = serde_json::from_value::<Measuring>(subcommand.get_name().into()) else {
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
