//! `seqscan pg --scratch DIR`, on a cluster that is restarted for every trial.

use super::{Args, Session, cross_settings, prepare, server_case, session};
use crate::cli::console::Progress;
use crate::exit::{refusal, refuse};
use crate::host::storage::Filesystem;
use crate::host::{machine, readahead};
use crate::interrupt;
use crate::postgres::count;
use crate::postgres::scratch::{self, Cluster};
use crate::postgres::table::Table;
use crate::settings::{Engine, Io, Settings, cross};
use crate::target::refuse_shared_device;
use crate::units::{DataSize, GIB};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

pub const METHODS: [&str; 3] = ["sync", "worker", "io_uring"];

/// What a case needs at the server's start, and what it sets on its connection.
fn split(case: &Settings, table: &Table) -> (BTreeMap<String, String>, BTreeMap<String, String>) {
    let per_connection = |name: &String| table.settings[name].is_per_connection();
    let (connection, mut start): (BTreeMap<_, _>, BTreeMap<_, _>) =
        case.server.clone().into_iter().partition(|(name, _)| per_connection(name));
    if case.io == Io::Direct {
        start.insert("debug_io_direct".into(), "data".into());
    }
    // The server would silently cut a larger io_combine_limit down to this.
    if let Some(limit) =
        connection.get("io_combine_limit").filter(|_| table.settings.contains_key("io_max_combine_limit"))
    {
        start.entry("io_max_combine_limit".into()).or_insert(limit.clone());
    }
    (start, connection)
}

/// The methods that this build has and this kernel allows. Before 18 there is only the one.
fn methods(session: &mut Session, args: &Args, table: &Table, cluster: &mut Cluster) -> Result<Vec<String>> {
    let asked = if args.io_method.is_empty() { METHODS.map(String::from).into() } else { args.io_method.clone() };
    let built = table.settings.get("io_method").and_then(|setting| setting.choices.clone());
    let mut usable = Vec::new();
    for method in asked {
        let problem = match &built {
            None if method == "sync" => None,
            None => Some(format!(
                "PostgreSQL {} lacks it; name the programs of 18 or later with --bindir",
                table.major_version()
            )),
            Some(built) if !built.contains(&method) => {
                Some("this build of PostgreSQL lacks it; name one built with liburing with --bindir".into())
            }
            Some(_) => {
                cluster.restart(&[("io_method".into(), method.clone())].into()).err().map(|error| format!("{error:#}"))
            }
        };
        interrupt::check()?;
        match problem {
            Some(why) => drop(session.record.unavailable.insert(format!("io_method {method}"), why)),
            None => usable.push(method),
        }
    }
    if let Some((method, why)) = session.record.unavailable.first_key_value().filter(|_| usable.is_empty()) {
        refuse!("cannot measure {method}: {why}");
    }
    Ok(if built.is_some() { usable } else { Vec::new() })
}

fn server_cases(session: &mut Session, args: &Args, table: &Table, cluster: &mut Cluster) -> Result<Vec<Settings>> {
    if args.io.contains(&Io::Direct) && !table.settings.contains_key("debug_io_direct") {
        refuse!(
            "PostgreSQL {} has no direct I/O; name the programs of 16 or later with --bindir",
            table.major_version()
        );
    }
    let mut cases = vec![server_case(table)];
    cross(&mut cases, &methods(session, args, table, cluster)?, |case, method| {
        drop(case.server.insert("io_method".into(), method))
    })?;
    cross(&mut cases, &args.io, |case, io| case.io = io)?;
    let workers = (!args.io_workers.is_empty())
        .then(|| ("io_workers".to_string(), args.io_workers.iter().map(u64::to_string).collect()));
    cross_settings(&mut cases, table, &args.set.iter().cloned().chain(workers).collect::<Vec<_>>())?;

    let has_workers = |cases: &[Settings]| cases.iter().any(|case| case.server.contains_key("io_workers"));
    let asked_for_workers = has_workers(&cases);
    for case in cases.iter_mut().filter(|case| case.server.get("io_method").is_none_or(|method| method != "worker")) {
        case.server.remove("io_workers");
    }
    if asked_for_workers && !has_workers(&cases) {
        session.record.run.ignored.push("io-workers".into());
    }
    Ok(cases)
}

pub fn measure(session: &mut Session, args: &Args, directory: &Path) -> Result<()> {
    if args.io.contains(&Io::Dontcache) {
        refuse!("PostgreSQL has no dontcache I/O; use --io buffered or direct");
    }
    if !directory.is_dir() {
        refuse!("{} is not a directory; name an existing one on the disk to measure", directory.display());
    }
    if !args.readahead.bytes().is_empty() {
        let filesystem = [Filesystem::of(directory)?];
        readahead::settable(&filesystem)?;
        if !args.shared.allow_live {
            refuse_shared_device(&filesystem, None)?;
        }
    }
    session.protect([])?;
    let bytes = args.size.unwrap_or(DataSize::Bytes(2 * GIB)).bytes(machine::memory()?.mem_total);
    let progress = Progress::new();
    progress.show(0.0, "making the cluster");
    let mut cluster = Cluster::create(directory, scratch::find_bindir(args.bindir.as_deref())?, bytes)?;
    cluster.load(bytes, |done| progress.show(done, "loading the table"))?;
    drop(progress);

    let connector = cluster.connector();
    let table = Table::find(&connector, scratch::TABLE)?;
    let servers = server_cases(session, args, &table, &mut cluster)?;
    let mut scanner = prepare(session, args, &table, servers.clone())?;
    for (start, connection) in servers.iter().filter(|_| !args.set.is_empty()).map(|case| split(case, &table)) {
        cluster.restart(&start).map_err(|error| refusal!("{error:#}; check the values of --set"))?;
        count::check(&connector, &table, &connection)?;
    }
    session.sweep(session::REPEAT, session::WARMUP, |case, turn| match case.settings.engine {
        Engine::Postgres => {
            let (start, connection) = split(&case.settings, &table);
            scanner.set_readahead(&case.settings)?;
            cluster.restart(&start)?;
            count::measure(&connector, &table, &scanner.target, &case.settings, &connection)
        }
        _ => scanner.measure(&case.settings, turn.limit(args.shared.bounds()), turn.seed),
    })
}
