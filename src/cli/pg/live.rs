//! `seqscan pg TABLE`, on a server that it must leave as it found it.

use super::{Args, Session, cross_settings, prepare, server_case, session};
use crate::exit::refuse;
use crate::postgres::conninfo::Conninfo;
use crate::postgres::table::Table;
use crate::postgres::{Connector, count};
use crate::settings::{Engine, Io};
use anyhow::Result;

const RESTART: &str =
    "which seqscan never does to a running server; compare it on a throwaway cluster with --scratch DIR";

pub fn measure(session: &mut Session, args: &Args, conninfo: Conninfo) -> Result<()> {
    if !(args.io_method.is_empty() && args.io_workers.is_empty() && args.io.is_empty()) {
        refuse!("--io-method, --io-workers and --io need a restart or a change of configuration, {RESTART}");
    }
    if !args.shared.allow_live {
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
    if !args.readahead.bytes().is_empty() {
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
    let mut scanner = prepare(session, args, &table, servers.clone())?;
    servers.iter().try_for_each(|case| count::check(&connector, &table, &case.server))?;

    session.sweep(session::REPEAT, session::WARMUP, |case, turn| match case.settings.engine {
        Engine::Postgres => {
            scanner.set_readahead(&case.settings)?;
            count::measure(&connector, &table, &scanner.target, &case.settings, &case.settings.server)
        }
        _ => scanner.measure(&case.settings, turn.limit(args.shared.bounds()), turn.seed),
    })
}
