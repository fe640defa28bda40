//! `seqscan pg`: a server's scan interleaved with raw scans of the same files, or a load of updates.

mod live;
mod scratch;
mod updates;

use super::lab::{Experiment, Lab, WARMUP};
use crate::exit::{refusal, refuse};
use crate::experiment::reading;
use crate::limits;
use crate::postgres::confinement;
use crate::postgres::conninfo::Conninfo;
use crate::postgres::table::Table;
use crate::record::{Case, Kind, Role, Trial};
use crate::settings::parse::{self, choice, choice_among};
use crate::settings::{Expansion, Io, IoMethod, QuerySettings, ReadSettings, ReadaheadFlags, Settings, Task, cross};
use crate::units::{DataSize, Parsed, parse_count};
use crate::volume::Volume;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;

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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Workload {
    Count,
    Updates,
}

#[derive(clap::Args)]
pub struct Pg {
    /// The table or index, as SQL would name it
    #[arg(required_unless_present = "scratch")]
    table: Option<String>,
    /// Compare values of a server setting, such as effective_io_concurrency=1,16,64; may be repeated
    #[arg(long, value_name = "NAME=LIST", value_parser = setting)]
    set: Vec<(String, Vec<String>)>,
    /// The directory of PostgreSQL's programs; with --scratch, a comma list compares versions [default: the PATH, or the usual places]
    #[arg(long, value_name = "DIR")]
    bindir: Option<PathBuf>,

    /// A database name, connection string or URI, as psql takes it
    #[arg(short, long, value_name = "CONNINFO", help_heading = LIVE, conflicts_with = "scratch")]
    dbname: Option<String>,

    /// Make the cluster in this directory, and remove it afterwards
    #[arg(long, value_name = "DIR", help_heading = SCRATCH, conflicts_with = "table")]
    scratch: Option<PathBuf>,
    /// Scan the table, or update its rows at a steady pace
    #[arg(long, default_value = "count", help_heading = SCRATCH, value_parser = choice::<Workload>())]
    workload: Workload,
    /// Updates a second [default: half of what one writer can commit, up to 1000]
    #[arg(long, value_name = "N", help_heading = SCRATCH, allow_negative_numbers = true, value_parser = parse::per_second)]
    rate: Option<u64>,
    /// Connections that make the updates [default: 8]
    #[arg(long, value_name = "N", help_heading = SCRATCH, value_parser = parse::threads)]
    clients: Option<u32>,
    /// The size of its table [default: 2GiB; 256MiB for updates]
    #[arg(long, help_heading = SCRATCH, conflicts_with = "table", value_parser = DataSize::parse)]
    size: Option<DataSize>,
    /// How the server issues its reads [default: all that the build has; the server's own for updates]
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = choice::<IoMethod>())]
    io_method: Vec<IoMethod>,
    /// Numbers of I/O workers, for the worker method
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = |text: &str| parse_count(text, 1, 32))]
    io_workers: Vec<u64>,
    /// Whether the server uses the page cache [default: buffered]
    #[arg(long, value_name = "LIST", help_heading = SCRATCH, value_delimiter = ',', value_parser = choice_among(|io: &Io| *io != Io::Dontcache))]
    io: Vec<Io>,

    #[command(flatten)]
    readahead: ReadaheadFlags,
}

fn setting(text: &str) -> Parsed<(String, Vec<String>)> {
    let (name, list) = text.split_once('=').ok_or("expected NAME=LIST, such as effective_io_concurrency=1,16")?;
    Ok((name.trim().to_lowercase().replace('-', "_"), list.split(',').map(|value| value.trim().to_string()).collect()))
}

impl Pg {
    /// Each directory that `--bindir` names. A directory that has a comma in its own name is not a list.
    fn bindirs(&self) -> Vec<PathBuf> {
        let Some(named) = &self.bindir else { return Vec::new() };
        match named.to_str() {
            Some(list) if !named.exists() => list.split(',').map(|directory| directory.trim().into()).collect(),
            _ => vec![named.clone()],
        }
    }
}

impl Experiment for Pg {
    fn kind(&self) -> Kind {
        match self.workload {
            Workload::Count => Kind::ServerScan,
            Workload::Updates => Kind::Updates,
        }
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let typed = self.dbname.as_deref().unwrap_or_default();
        let conninfo = Conninfo::parse(typed).map_err(|why| refusal!("cannot use -d: {why}"))?;
        if conninfo.password.is_some() {
            // The record must not hold the password.
            for argument in &mut lab.record.run.arguments {
                *argument = argument.replace(typed, &conninfo.public);
            }
        }
        if self.workload == Workload::Count && (self.rate.is_some() || self.clients.is_some()) {
            refuse!("--rate and --clients are for a load of updates; add --workload updates");
        }
        if self.bindirs().len() > limits::SERVERS {
            refuse!("the limit on --bindir is {} directories; name fewer", limits::SERVERS);
        }
        if self.bindirs().len() > 1 && (self.scratch.is_none() || self.workload != Workload::Count) {
            refuse!("versions are compared only by scans on --scratch clusters; name one directory with --bindir");
        }
        if self.scratch.is_some() {
            for (name, values) in &self.set {
                confinement::check(name, values)?;
            }
        }
        match (&self.scratch, self.workload) {
            (Some(directory), Workload::Count) => scratch::measure(lab, self, directory),
            (Some(directory), Workload::Updates) => updates::measure(lab, self, directory),
            (None, Workload::Count) => live::measure(lab, self, conninfo),
            (None, Workload::Updates) => refuse!("seqscan updates only a table of its own; use --scratch DIR"),
        }
    }
}

/// Describes the server, with the settings that the cases choose.
fn describe(lab: &mut Lab, args: &Pg, table: &Table, cases: &[QuerySettings], also: &[&str]) {
    let chosen = cases.iter().flat_map(|case| case.server.keys()).map(String::as_str);
    lab.record.server = Some(table.facts(args.scratch.is_some(), SHOWN.iter().chain(also).copied().chain(chosen)));
}

/// The server's case before any list is applied.
fn server_case(table: &Table) -> QuerySettings {
    QuerySettings::new(table.page_size(), Task::Count)
}

/// Makes one case for each value of each `--set`.
fn cross_settings(cases: &mut Vec<QuerySettings>, table: &Table, lists: &[(String, Vec<String>)]) -> Result<()> {
    for (name, values) in lists {
        let Some(setting) = table.settings.get(name) else {
            let nearest = table.settings.keys().min_by_key(|known| strsim::damerau_levenshtein(known, name));
            refuse!("this server has no setting {name}; did you mean {}?", nearest.map_or("", String::as_str));
        };
        cross(cases, values, |case, value| {
            case.server.insert(name.clone(), setting.spelled(value));
        })?;
    }
    Ok(())
}

/// The `io_method` that a case runs with. A server before 18 has none.
fn io_method<'a>(case: &'a QuerySettings, table: &'a Table) -> Option<&'a str> {
    match case.server.get("io_method") {
        Some(chosen) => Some(chosen),
        None => table.setting("io_method"),
    }
}

/// Whether `effective_io_concurrency` is set only for scans that ignore it. Before 18, only bitmap scans prefetch;
/// and under `sync`, sequential reads leave that to the kernel.
fn concurrency_is_ignored(servers: &[QuerySettings], table: &Table) -> bool {
    let setting_it: Vec<_> =
        servers.iter().filter(|case| case.server.contains_key("effective_io_concurrency")).collect();
    !setting_it.is_empty() && setting_it.iter().all(|case| matches!(io_method(case, table), None | Some("sync")))
}

/// Puts the raw cases before the server's, and admits them all.
fn prepare(lab: &mut Lab, args: &Pg, table: &Table, servers: &[QuerySettings]) -> Result<Scanner> {
    let mut volume = Volume::new(&table.files)?;
    // The user named a table, so its segments are no surprise.
    volume.dataset.notes.clear();
    let mut groups = vec![(Role::Read8k, vec![Settings::from(ReadSettings::default())])];
    if let Some((role, read)) = reading::asynchronous(lab, &volume) {
        groups.push((role, vec![read.into()]));
    }
    groups.push((Role::Server, servers.iter().cloned().map(Settings::from).collect()));

    let mut expansion = Expansion::default();
    let mut cases = Vec::new();
    for (role, mut group) in groups {
        cross(&mut group, &args.readahead.values(), |case, readahead| *case = case.clone().with_readahead(readahead))?;
        cases.extend(expansion.add(group)?.into_iter().map(|settings| Case::new(role, settings)));
    }
    if concurrency_is_ignored(servers, table) {
        lab.record.run.ignored.push("effective_io_concurrency".into());
    }
    describe(lab, args, table, servers, &[]);

    // Each caller has already settled whether a live server may be disturbed.
    reading::scanner(lab, volume, cases, Coverage::Whole, true)
}

/// Interleaves the raw scans with the server's trials, which `query` runs.
fn sweep(
    lab: &mut Lab,
    mut scanner: Scanner,
    mut query: impl FnMut(&Arc<Volume>, &QuerySettings) -> Result<Trial>,
) -> Result<()> {
    let volume = Arc::clone(&scanner.volume);
    let options = lab.options;
    let measure = &mut |case: &Case, turn| match case.settings.query() {
        Some(server) => {
            scanner.set_readahead(server.readahead)?;
            query(&volume, server)
        }
        None => reading::trial(&mut scanner, options, case, options.bounds(), turn),
    };
    let fitting = reading::fitting(lab, &volume);
    lab.sweep(lab.effort(lab.record.cases.len())?, WARMUP, measure, |scheduler| fitting.fit_all(scheduler))
}
