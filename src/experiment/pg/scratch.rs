//! `seqscan pg --scratch DIR`, on a cluster that is restarted for every trial.

use super::{Pg, cross_settings, prepare, server_case, sweep};
use crate::exit::{refusal, refuse};
use crate::experiment::lab::Lab;
use crate::host::storage::Filesystem;
use crate::host::{machine, readahead};
use crate::interrupt;
use crate::postgres::scratch::{self, Cluster};
use crate::postgres::table::Table;
use crate::settings::{Io, IoMethod, QuerySettings, cross};
use crate::units::{DataSize, GIB};
use crate::volume::refuse_shared_device;
use crate::workload::query;
use anyhow::Result;
use clap::ValueEnum;
use std::collections::BTreeMap;
use std::path::Path;

/// What a case needs at the server's start, and what it sets on its connection.
fn split(case: &QuerySettings, table: &Table) -> (BTreeMap<String, String>, BTreeMap<String, String>) {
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
fn methods(lab: &mut Lab, args: &Pg, table: &Table, cluster: &mut Cluster) -> Result<Vec<String>> {
    let asked = if args.io_method.is_empty() { IoMethod::value_variants() } else { &args.io_method };
    let built = table.settings.get("io_method").and_then(|setting| setting.choices.clone());
    let mut usable = Vec::new();
    for method in asked.iter().map(IoMethod::to_string) {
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
            Some(why) => drop(lab.record.unavailable.insert(format!("io_method {method}"), why)),
            None => usable.push(method),
        }
    }
    if let Some((method, why)) = lab.record.unavailable.first_key_value().filter(|_| usable.is_empty()) {
        refuse!("cannot measure {method}: {why}");
    }
    Ok(if built.is_some() { usable } else { Vec::new() })
}

fn server_cases(lab: &mut Lab, args: &Pg, table: &Table, cluster: &mut Cluster) -> Result<Vec<QuerySettings>> {
    if args.io.contains(&Io::Direct) && !table.settings.contains_key("debug_io_direct") {
        refuse!(
            "PostgreSQL {} has no direct I/O; name the programs of 16 or later with --bindir",
            table.major_version()
        );
    }
    let mut cases = vec![server_case(table)];
    cross(&mut cases, &methods(lab, args, table, cluster)?, |case, method| {
        drop(case.server.insert("io_method".into(), method))
    })?;
    cross(&mut cases, &args.io, |case, io| case.io = io)?;
    let workers = (!args.io_workers.is_empty())
        .then(|| ("io_workers".to_string(), args.io_workers.iter().map(u64::to_string).collect()));
    cross_settings(&mut cases, table, &args.set.iter().cloned().chain(workers).collect::<Vec<_>>())?;

    let has_workers = |cases: &[QuerySettings]| cases.iter().any(|case| case.server.contains_key("io_workers"));
    let asked_for_workers = has_workers(&cases);
    for case in cases.iter_mut().filter(|case| case.server.get("io_method").is_none_or(|method| method != "worker")) {
        case.server.remove("io_workers");
    }
    if asked_for_workers && !has_workers(&cases) {
        lab.record.run.ignored.push("io-workers".into());
    }
    Ok(cases)
}

pub fn measure(lab: &mut Lab, args: &Pg, directory: &Path) -> Result<()> {
    if !directory.is_dir() {
        refuse!("{} is not a directory; name an existing one on the disk to measure", directory.display());
    }
    if !args.readahead.values().is_empty() {
        let filesystem = [Filesystem::of(directory)?];
        readahead::settable(&filesystem)?;
        if !lab.options.allow_live {
            refuse_shared_device(&filesystem, None)?;
        }
    }
    lab.reads_no_user_files()?;
    let bytes = args.size.unwrap_or(DataSize::Bytes(2 * GIB)).bytes(machine::memory()?.mem_total);
    lab.observer.progress(0.0, "making the cluster");
    let mut cluster = Cluster::create(directory, scratch::find_bindir(args.bindir.as_deref())?, bytes)?;
    cluster.load(bytes, |done| lab.observer.progress(done, "loading the table"))?;

    let connector = cluster.connector();
    let table = Table::find(&connector, scratch::TABLE)?;
    let servers = server_cases(lab, args, &table, &mut cluster)?;
    let scanner = prepare(lab, args, &table, &servers)?;
    for (start, connection) in servers.iter().filter(|_| !args.set.is_empty()).map(|case| split(case, &table)) {
        cluster.restart(&start).map_err(|error| refusal!("{error:#}; check the values of --set"))?;
        query::check(&connector, &table, &connection)?;
    }
    sweep(lab, scanner, |volume, server| {
        let (start, connection) = split(server, &table);
        cluster.restart(&start)?;
        query::measure(&connector, &table, volume, server, &connection)
    })
}
