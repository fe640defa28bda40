//! `seqscan pg --scratch DIR`, on a cluster that is restarted for every trial.

use super::{Pg, cross_settings, io_method, prepare, server_case, sweep};
use crate::exit::{refusal, refuse};
use crate::experiment::lab::Lab;
use crate::experiment::scratch;
use crate::host::storage::Filesystem;
use crate::host::{machine, readahead};
use crate::interrupt;
use crate::postgres::load::{Shape, TABLE};
use crate::postgres::programs::find_bindir;
use crate::postgres::scratch::Cluster;
use crate::postgres::setting;
use crate::postgres::table::Table;
use crate::settings::{Io, IoMethod, QuerySettings, Task, cross};
use crate::units::{DataSize, GIB, listed};
use crate::volume::{Volume, refuse_shared_device};
use crate::workload::query;
use anyhow::Result;
use clap::ValueEnum;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// The default size of the table, which takes a fast disk about a second to scan.
const TABLE_BYTES: u64 = 2 * GIB;

/// What a case needs at the server's start, and what it sets on its connection.
fn split(case: &QuerySettings, table: &Table) -> (BTreeMap<String, String>, BTreeMap<String, String>) {
    let per_connection = |name: &String| table.settings[name].is_per_connection();
    let (connection, mut start): (BTreeMap<_, _>, BTreeMap<_, _>) =
        case.server.clone().into_iter().partition(|(name, _)| per_connection(name));
    if case.io == Io::Direct {
        start.insert("debug_io_direct".into(), "data".into());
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
            Some(why) => {
                lab.record.unavailable.insert(format!("io_method {method}"), why);
            }
            None => usable.push(method),
        }
    }
    if usable.is_empty()
        && let Some((method, why)) = lab.record.unavailable.first_key_value()
    {
        refuse!("cannot measure {method}: {why}");
    }
    Ok(if built.is_some() { usable } else { Vec::new() })
}

/// The settings that fix the number of I/O workers. From 19 on, the pool has a least and a most.
fn worker_settings(has: impl Fn(&str) -> bool) -> &'static [&'static str] {
    if has("io_max_workers") { &["io_min_workers", "io_max_workers"] } else { &["io_workers"] }
}

fn sets_any(cases: &[QuerySettings], names: &[&str]) -> bool {
    cases.iter().any(|case| names.iter().any(|name| case.server.contains_key(*name)))
}

/// Crosses `cases` with every list that was given.
pub fn server_cases(
    lab: &mut Lab,
    args: &Pg,
    table: &Table,
    cluster: &mut Cluster,
    mut cases: Vec<QuerySettings>,
) -> Result<Vec<QuerySettings>> {
    if args.io.contains(&Io::Direct) && !table.settings.contains_key("debug_io_direct") {
        refuse!(
            "PostgreSQL {} has no direct I/O; name the programs of 16 or later with --bindir",
            table.major_version()
        );
    }
    // Where versions are compared, each runs as it is installed, and a list is for those that have the setting.
    let is_one_of_several = cases[0].version.is_some();
    let skips_methods = is_one_of_several && (args.io_method.is_empty() || !table.settings.contains_key("io_method"));
    if !skips_methods && (cases[0].task == Task::Count || !args.io_method.is_empty()) {
        cross(&mut cases, &methods(lab, args, table, cluster)?, |case, method| {
            case.server.insert("io_method".into(), method);
        })?;
    }
    cross(&mut cases, &args.io, |case, io| case.io = io)?;
    cross_settings(&mut cases, table, &args.set)?;
    let workers = worker_settings(|name| table.settings.contains_key(name));
    cross(&mut cases, &args.io_workers, |case, count| {
        case.server.extend(workers.iter().map(|name| (name.to_string(), count.to_string())))
    })?;
    let asked_for_workers = sets_any(&cases, workers);
    for case in &mut cases {
        if io_method(case, table) != Some("worker") {
            case.server.retain(|name, _| !workers.contains(&name.as_str()));
        }
        table.allow_combine_limit(case);
    }
    if asked_for_workers && !is_one_of_several && !sets_any(&cases, workers) {
        lab.record.run.ignored.push("io-workers".into());
    }
    Ok(cases)
}

/// Refuses settings with which the server would not start, or that it would not keep.
pub fn try_start(cluster: &mut Cluster, settings: &BTreeMap<String, String>) -> Result<()> {
    cluster.restart(settings).map_err(|error| refusal!("{error:#}; check the values of --set"))?;
    setting::read_back(&mut cluster.connector().connect(&[])?, settings)?;
    Ok(())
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

    let mut bindirs = Vec::new();
    for named in args.bindirs() {
        let bindir = find_bindir(Some(&named), &[])?;
        if bindirs.contains(&bindir) {
            refuse!("--bindir names {} twice; name two installations", bindir.display());
        }
        bindirs.push(bindir);
    }
    if bindirs.is_empty() {
        bindirs.push(find_bindir(None, &[])?);
    }
    let bytes = args.size.unwrap_or(DataSize::Bytes(TABLE_BYTES)).bytes(machine::memory()?.mem_total);
    let mut servers: Vec<Server> = Vec::new();
    for bindir in &bindirs {
        let cluster = scratch::cluster(lab, directory, bindir.clone(), (Shape::Plain, bytes), &[])?;
        let table = Table::find(&cluster.connector(), TABLE)?;
        let version = (bindirs.len() > 1).then(|| name_apart(&table, bindir, &servers));
        servers.push(Server { volume: Arc::new(Volume::new(&table.files)?), cluster, table, version });
    }

    let mut cases = Vec::new();
    for Server { cluster, table, version, .. } in &mut servers {
        let usual = QuerySettings { version: version.clone(), ..server_case(table) };
        cases.extend(server_cases(lab, args, table, cluster, vec![usual])?);
    }
    let scanner = prepare(lab, args, &servers[0].table, &cases)?;
    if servers.len() > 1 {
        describe_several(lab, args, &servers, &cases);
    }
    if !args.set.is_empty() {
        for case in &cases {
            let Server { cluster, table, .. } = running(case, &mut servers);
            let (start, connection) = split(case, table);
            try_start(cluster, &start)?;
            query::check(&cluster.connector(), table, &connection)?;
        }
    }
    sweep(lab, scanner, |_, case| {
        let Server { cluster, table, volume, .. } = running(case, &mut servers);
        let (start, connection) = split(case, table);
        cluster.restart(&start)?;
        query::measure(&cluster.connector(), table, volume, case, &connection)
    })
}

/// One installation, with a cluster and a table of its own.
struct Server {
    cluster: Cluster,
    table: Table,
    volume: Arc<Volume>,
    /// Its name among several.
    version: Option<String>,
}

fn running<'a>(case: &QuerySettings, servers: &'a mut [Server]) -> &'a mut Server {
    servers.iter_mut().find(|server| server.version == case.version).expect("each case was made for a server")
}

/// Its version, and also its directory if an earlier one has that version.
fn name_apart(table: &Table, bindir: &Path, earlier: &[Server]) -> String {
    let version = table.setting("server_version").unwrap_or_default().split(' ').next().unwrap_or_default();
    if earlier.iter().any(|server| server.version.as_deref() == Some(version)) {
        return format!("{version} in {}", bindir.display());
    }
    version.into()
}

/// What `prepare` noted of the first server does not hold for them all.
fn describe_several(lab: &mut Lab, args: &Pg, servers: &[Server], cases: &[QuerySettings]) {
    if let Some(facts) = &mut lab.record.server {
        facts.version = listed(servers.iter().filter_map(|server| server.version.clone()));
        facts.settings.clear();
    }
    let ignored = &mut lab.record.run.ignored;
    if servers.iter().any(|server| server.table.settings.contains_key("io_method")) {
        ignored.clear();
    }
    if !args.io_workers.is_empty() && !sets_any(cases, &["io_workers", "io_max_workers"]) {
        ignored.push("io-workers".into());
    }
    if !args.io_method.is_empty() && !sets_any(cases, &["io_method"]) {
        lab.record.unavailable.insert("--io-method".into(), "none of these versions has it".into());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn from_19_on_the_workers_are_fixed_by_two_settings() {
        assert_eq!(super::worker_settings(|name| name == "io_workers"), ["io_workers"]);
        assert_eq!(super::worker_settings(|name| name != "io_workers"), ["io_min_workers", "io_max_workers"]);
    }
}
