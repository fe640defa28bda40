//! `seqscan pg TABLE`, on a server that it must leave as it found it.

use super::{Pg, cross_settings, prepare, server_case, sweep};
use crate::exit::refuse;
use crate::experiment::lab::Lab;
use crate::postgres::Connector;
use crate::postgres::conninfo::Conninfo;
use crate::postgres::table::Table;
use crate::settings::Io;
use crate::workload::query;
use anyhow::Result;

const RESTART: &str =
    "which seqscan never does to a running server; compare it on a throwaway cluster with --scratch DIR";

pub fn measure(lab: &mut Lab, args: &Pg, conninfo: Conninfo) -> Result<()> {
    if !(args.io_method.is_empty() && args.io_workers.is_empty() && args.io.is_empty()) {
        refuse!("--io-method, --io-workers and --io need a restart or a change of configuration, {RESTART}");
    }
    if !lab.options.allow_live {
        refuse!(
            "pg evicts the table from the caches of a running server and scans it repeatedly. The transaction is read-only, \
             but the server may still set hint bits and write WAL; pass --allow-live to accept that, or use --scratch DIR"
        );
    }
    let psql = args.bindir.as_ref().map_or("psql".into(), |bindir| bindir.join("psql"));
    let connector = Connector { psql, conninfo, isolated: false };
    let table = Table::find(&connector, args.table.as_deref().unwrap_or_default())?;

    let mut base = server_case(&table);
    if table.setting("debug_io_direct").is_some_and(|kinds| kinds.contains("data")) {
        base.io = Io::Direct;
    }
    if !args.readahead.values().is_empty() {
        if base.io == Io::Direct {
            refuse!("this server reads with direct I/O, which does no readahead; leave the readahead out");
        }
        if table.setting("io_method") == Some("worker") {
            refuse!(
                "this server's I/O workers keep their files open, so they would pick up a new readahead only after a restart, {RESTART}"
            );
        }
    }
    let mut servers = vec![base];
    cross_settings(&mut servers, &table, &args.set)?;
    if let Some((name, _)) = args.set.iter().find(|(name, _)| !table.settings[name].is_per_connection()) {
        refuse!("{name} cannot be set for one connection: it needs a restart or a change of configuration, {RESTART}");
    }
    let scanner = prepare(lab, args, &table, &servers)?;
    for case in &servers {
        query::check(&connector, &table, &case.server)?;
    }

    sweep(lab, scanner, |volume, server| query::measure(&connector, &table, volume, server, &server.server))
}
