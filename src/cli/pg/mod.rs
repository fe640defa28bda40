//! `seqscan pg`: the server's `count(*)` interleaved with raw scans of the same files.

mod live;
mod scratch;

use super::options::{Readahead, Shared};
use super::session::{self, Session};
use crate::analysis::rungs;
use crate::exit::refusal;
use crate::postgres::conninfo::Conninfo;
use crate::postgres::table::Table;
use crate::record::{Case, Command, ServerFacts};
use crate::settings::{Engine, Expansion, Io, Settings, cross, parse_choice};
use crate::target::Target;
use crate::trial::{Coverage, Scanner};
use crate::units::{DataSize, Parsed, parse_count};
use anyhow::Result;
use std::path::PathBuf;

const LIVE: &str = "On a running server";
const SCRATCH: &str = "On a throwaway cluster";
/// The server's settings that a report shows.
const SHOWN: [&str; 7] = [
    "io_method",
    "io_workers",
    "effective_io_concurrency",
    "io_combine_limit",
    "debug_io_direct",
    "shared_buffers",
    "data_checksums",
];

#[derive(clap::Args)]
pub struct Args {
    /// The table, as SQL would name it
    #[arg(required_unless_present = "scratch")]
    table: Option<String>,
    /// Compare values of a server setting, such as effective_io_concurrency=1,16,64; may be repeated
    #[arg(long, value_name = "NAME=LIST", value_parser = setting)]
    set: Vec<(String, Vec<String>)>,
    /// The directory of PostgreSQL's programs [default: the PATH, or the usual places]
    #[arg(long, value_name = "DIR")]
    bindir: Option<PathBuf>,

    /// A database name, connection string or URI, as psql takes it
    #[arg(short, long, value_name = "CONNINFO", help_heading = LIVE, conflicts_with = "scratch")]
    dbname: Option<String>,

    /// Make the cluster in this directory, and remove it afterwards
    #[arg(long, value_name = "DIR", help_heading = SCRATCH, conflicts_with = "table")]
    scratch: Option<PathBuf>,
    /// The size of its table [default: 2GiB]
    #[arg(long, help_heading = SCRATCH, conflicts_with = "table", value_parser = DataSize::parse)]
    size: Option<DataSize>,
    /// sync, worker or io_uring [default: all that the build has]
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = io_method)]
    io_method: Vec<String>,
    /// Numbers of I/O workers, for the worker method
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = |text: &str| parse_count(text, 1, 32))]
    io_workers: Vec<u64>,
    /// buffered or direct [default: buffered]
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = parse_choice::<Io>)]
    io: Vec<Io>,

    #[command(flatten)]
    readahead: Readahead,
    #[command(flatten)]
    shared: Shared,
}

fn setting(text: &str) -> Parsed<(String, Vec<String>)> {
    let (name, list) = text.split_once('=').ok_or("expected NAME=LIST, such as effective_io_concurrency=1,16")?;
    Ok((name.trim().to_lowercase(), list.split(',').map(|value| value.trim().to_string()).collect()))
}

fn io_method(text: &str) -> Parsed<String> {
    let method = text.trim().to_lowercase().replace('-', "_");
    scratch::METHODS
        .contains(&method.as_str())
        .then_some(method)
        .ok_or(format!("expected one of: {}", scratch::METHODS.join(", ")))
}

pub fn run(args: Args) -> Result<u8> {
    let typed = args.dbname.as_deref().unwrap_or_default();
    let conninfo = Conninfo::parse(typed).map_err(|why| refusal!("cannot use -d: {why}"))?;
    session::run(Command::Pg, &args.shared, |session| {
        if conninfo.password.is_some() {
            session
                .record
                .run
                .arguments
                .iter_mut()
                .for_each(|argument| *argument = argument.replace(typed, &conninfo.public));
        }
        match &args.scratch {
            Some(directory) => scratch::measure(session, &args, directory),
            None => live::measure(session, &args, conninfo),
        }
    })
}

/// The server's case before any list is applied.
fn server_case(table: &Table) -> Settings {
    let block_size = table.setting("block_size").and_then(|bytes| bytes.parse().ok());
    Settings {
        engine: Engine::Postgres,
        block_size: block_size.unwrap_or(crate::page::DEFAULT_SIZE),
        ..Settings::default()
    }
}

/// One case for each value of each `--set`.
fn cross_settings(cases: &mut Vec<Settings>, table: &Table, lists: &[(String, Vec<String>)]) -> Result<()> {
    lists.iter().try_for_each(|(name, values)| {
        if !table.settings.contains_key(name) {
            let nearest = table
                .settings
                .keys()
                .min_by_key(|known| strsim::damerau_levenshtein(known, name))
                .cloned()
                .unwrap_or_default();
            return Err(refusal!("this server has no setting {name}; did you mean {nearest}?"));
        }
        cross(cases, values, |case, value| drop(case.server.insert(name.clone(), table.settings[name].spelled(value))))
    })
}

/// Puts the raw cases before the server's, and admits them all.
fn prepare(session: &mut Session, args: &Args, table: &Table, servers: Vec<Settings>) -> Result<Scanner> {
    let mut target = Target::new(&table.files)?;
    // The user named a table, so its segments are no surprise.
    target.dataset.notes.clear();
    let ring = Some(Settings::ring(target.tuned())).filter(|ring| session.offers(&target, ring));
    let mut expansion = Expansion::default();
    for (name, mut cases) in [
        (rungs::READ_8K, vec![Settings::default()]),
        (rungs::URING_DIRECT, ring.into_iter().collect()),
        ("server", servers),
    ] {
        cross(&mut cases, &args.readahead.bytes(), |case, bytes| *case = case.clone().with_readahead(bytes))?;
        expansion.add(Some(name), cases, false)?;
    }
    // Before 18, only bitmap scans prefetch; under `sync`, sequential reads leave that to the kernel.
    let waits_for_each_read = |case: &Settings| {
        case.server
            .get("io_method")
            .map(String::as_str)
            .or(table.setting("io_method"))
            .is_none_or(|method| method == "sync")
    };
    let sweeps_concurrency =
        || expansion.cases.iter().filter(|(_, case)| case.server.contains_key("effective_io_concurrency"));
    if sweeps_concurrency().next().is_some() && sweeps_concurrency().all(|(_, case)| waits_for_each_read(case)) {
        session.record.run.ignored.push("effective_io_concurrency".into());
    }
    session.record.server = Some(ServerFacts {
        version: table.setting("server_version").unwrap_or_default().into(),
        table: format!("{}.{}", table.schema, table.name),
        scratch: args.scratch.is_some(),
        settings: SHOWN
            .iter()
            .filter_map(|&name| Some((name.into(), table.setting(name).filter(|value| !value.is_empty())?.into())))
            .collect(),
    });
    let cases =
        expansion.cases.into_iter().map(|(name, settings)| Case { name, settings, ..Case::default() }).collect();
    // Each caller has already settled whether a live server may be disturbed.
    session.scanner(target, cases, Coverage::Whole, true)
}
