//! One trial of the server: a cold query that reads a whole relation, on a connection of its own.
//!
//! The connection is new each time, because a backend keeps the readahead that its files had when
//! it opened them.

use crate::exit::refuse;
use crate::host::balloon::Reserve;
use crate::host::cache;
use crate::host::counters::Counters;
use crate::interrupt;
use crate::postgres::processes::Backend;
use crate::postgres::psql::{Connector, NO_TIMEOUTS, Session};
use crate::postgres::setting;
use crate::postgres::table::{Access, Table, refused};
use crate::record::{Counts, DataState, ServerTrial, Trial};
use crate::settings::{Io, QuerySettings, ReadSettings};
use crate::sys::Features;
use crate::volume::Volume;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

/// Left to itself the server would read an index instead, start mid-table, use parallel workers,
/// spend time compiling, or hide rows.
const GUARDS: &str = "
SET search_path = pg_catalog; SET default_transaction_read_only = on; 
SET enable_seqscan = on; SET enable_indexscan = off; SET enable_indexonlyscan = off; SET enable_bitmapscan = off;
SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; SET jit = off; SET row_security = off;";
const INDEX_GUARDS: &str =
    "SET enable_seqscan = off; SET enable_sort = off; SET enable_indexscan = on; SET enable_indexonlyscan = on;";

const APPLY: &str = "SELECT count(set_config(key, value, false)) FROM json_each_text(:'settings'::json);";

/// EXPLAIN ANALYZE would add up to as much again to the time.
const COUNT: &str = r"SELECT :'query' \gexec";
const EXPLAIN: &str = r"BEGIN READ ONLY; SELECT 'EXPLAIN (FORMAT JSON) ' || :'query' \gexec";

const EVICT_RELATIONS: &str =
    r#"SELECT count(:"extension".pg_buffercache_evict_relation(part::regclass)) FROM unnest(:'parts'::oid[]) part;"#;
const EVICT_BUFFERS: &str = r#"
SELECT count(:"extension".pg_buffercache_evict(bufferid)) FROM :"extension".pg_buffercache
WHERE reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND relfilenode IN (SELECT pg_relation_filenode(part) FROM unnest(:'parts'::oid[]) part);"#;

const PROGRESS: &str = "
SELECT json_build_object('bytes', sum(pg_relation_size(part)),
  'hits', sum(pg_stat_get_xact_blocks_hit(part)), 'blocks', sum(pg_stat_get_xact_blocks_fetched(part)),
  'wal', CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() - '0/0' END)
FROM unnest(:'parts'::oid[]) part;";

#[derive(Deserialize)]
struct Progress {
    bytes: u64,
    hits: u64,
    blocks: u64,
    wal: Option<u64>,
}

fn open(connector: &Connector, table: &Table, set: &BTreeMap<String, String>) -> Result<Session> {
    let mut variables = table.variables();
    variables.push(("settings".into(), serde_json::to_string(set)?));
    let mut session = connector.connect(&variables)?;
    session.run(NO_TIMEOUTS)?;
    session.run(GUARDS)?;
    if table.access == Access::IndexOnly {
        session.run(INDEX_GUARDS)?;
    }
    session.run(APPLY)?;
    Ok(session)
}

/// Every node of a plan that EXPLAIN gave.
pub(super) fn nodes(node: &Value) -> Vec<&Value> {
    let mut all = Vec::new();
    if let Some(children) = node["Plans"].as_array() {
        for child in children {
            all.extend(nodes(child));
        }
    }
    all.push(node);
    all
}

/// Starts the transaction and checks the plan. Tells whether it has parallel workers.
fn check_plan(session: &mut Session, table: &Table) -> Result<bool> {
    let explained: Value = session.query(EXPLAIN)?;
    let nodes = nodes(&explained[0]["Plan"]);
    for leaf in nodes.iter().filter(|node| node["Plans"].is_null()) {
        let kind = &leaf["Node Type"];
        match table.access {
            Access::Heap | Access::HeapAndToast if kind != "Seq Scan" => {
                refuse!(
                    "the server would use {kind}, not a sequential scan of the heap; leave the planner's settings out of --set"
                )
            }
            Access::IndexOnly if kind != "Index Only Scan" || leaf["Index Name"] != table.name => {
                refuse!(
                    "the server would not read {} alone for any query; CREATE EXTENSION pg_prewarm, or use `seqscan bench` on its file",
                    table.name
                )
            }
            _ => {}
        }
    }
    Ok(nodes.iter().any(|node| node["Workers Planned"].as_u64().is_some_and(|workers| workers > 0)))
}

/// Evicts the files, and readies the memory that a server's reads of them will fill.
pub(super) fn make_cold(volume: &Arc<Volume>, io: Io) -> Result<(Reserve, DataState)> {
    let volume = Arc::clone(volume);
    interrupt::abandonable(move || {
        let data = cache::prepare(
            &volume.dataset,
            &volume.dataset.spans,
            &ReadSettings { io, ..ReadSettings::default() },
            true,
        )?;
        let to_be_cached = if io == Io::Buffered { data.extent_bytes.unwrap_or(0) } else { 0 };
        Ok((Reserve::take(to_be_cached, &volume.dataset.files[0].path), data))
    })
}

/// Refuses settings that the server would not take, or would silently cut down.
pub fn check(connector: &Connector, table: &Table, set: &BTreeMap<String, String>) -> Result<()> {
    let mut session =
        open(connector, table, set).map_err(|error| refused(error, "check the names and values of --set"))?;
    let clamped = "SELECT json_build_array((SELECT setting::int FROM pg_settings WHERE name = 'io_combine_limit')
                                         > (SELECT setting::int FROM pg_settings WHERE name = 'io_max_combine_limit'));";
    if set.contains_key("io_combine_limit") && session.query::<[Option<bool>; 1]>(clamped)? == [Some(true)] {
        refuse!(
            "the server would cut io_combine_limit down to io_max_combine_limit, which only a restart can raise; use smaller values, or --scratch"
        );
    }
    for name in set.keys() {
        if let Some(tablespace) = table.overridden_by(name) {
            refuse!(
                "the tablespace {tablespace} has its own {name}, which would override --set; reset it with ALTER TABLESPACE, or use --scratch"
            );
        }
    }
    setting::read_back(&mut session, set)?;
    check_plan(&mut session, table)
        .map_err(|error| refused(error, "connect as a role that may read every row of the table"))?;
    Ok(())
}

/// `set` holds the settings to apply to the connection.
pub fn measure(
    connector: &Connector,
    table: &Table,
    volume: &Arc<Volume>,
    settings: &QuerySettings,
    set: &BTreeMap<String, String>,
) -> Result<Trial> {
    let mut session = open(connector, table, set)?;
    let backend = Backend::of(&mut session)?;
    if let Some(evictor) = &table.evictor {
        session.run(if evictor.function.ends_with("_relation") { EVICT_RELATIONS } else { EVICT_BUFFERS })?;
    }
    let in_effect = setting::read_back(&mut session, &settings.server)?;
    let (reserve, data) = make_cold(volume, settings.io)?;
    let parallel = check_plan(&mut session, table)?;
    let before: Progress = session.query(PROGRESS)?;

    let counters = Counters::new(&volume.filesystems);
    let census = backend.census(parallel);
    let snapshot = counters.start();
    let start = Instant::now();
    let (tuples, _) = reserve.spend_on(|| session.query(COUNT).context("the server's query failed"))?;
    let seconds = start.elapsed().as_secs_f64();
    let counted = counters.since(&snapshot);
    let (used, busiest_thread_seconds) = census.and_then(|census| backend.used_since(&census, parallel)).unzip();

    let after: Progress = session.query(PROGRESS)?;
    session.run("COMMIT;")?;
    backend.close(session);

    let mut features = Features::default();
    if settings.server.get("max_parallel_workers_per_gather").is_some_and(|workers| workers != "0") {
        let why = "the planner chose none; use a larger table, or --set min_parallel_table_scan_size=0";
        features.note("parallel-workers", if parallel { Ok(()) } else { Err(why.into()) });
    }
    // Parallel workers' hits cannot be seen, so the leader's share stands for all.
    let (hits, visits) = (after.hits - before.hits, after.blocks - before.blocks);
    let hit_share = match table.access {
        // TOAST is visited many times over, so what counts is the pages that never had to be read.
        Access::HeapAndToast if table.evictor.is_some() => 0.0,
        Access::HeapAndToast if !parallel => {
            (1.0 - ((visits - hits) * settings.page_size) as f64 / before.bytes as f64).max(0.0)
        }
        _ => hits as f64 / visits as f64,
    };
    Ok(Trial {
        bytes: before.bytes,
        seconds,
        cpu_seconds: used.map(|used| used.cpu_seconds()),
        user_seconds: used.map(|used| used.user_seconds),
        system_seconds: used.map(|used| used.system_seconds),
        busiest_thread_seconds,
        device_bytes: if counters.sees_storage { used.map(|used| used.read_bytes) } else { None },
        features,
        counts: Counts::Query {
            tuples: if table.access == Access::Prewarm { None } else { Some(tuples) },
            data: DataState {
                changed_files: volume.dataset.files.iter().filter(|file| file.changed()).count() as u64,
                readahead: if settings.io == Io::Direct { None } else { volume.readahead() },
                primed_bytes: reserve.bytes,
                free_bytes: reserve.free_before,
                ..data
            },
            server: ServerTrial {
                buffer_hit_bytes: hit_share.is_finite().then_some((hit_share * before.bytes as f64) as u64),
                dirtied_bytes: used.map(|used| used.written_bytes),
                wal_bytes: super::growth(after.wal, before.wal),
                in_effect,
                ..ServerTrial::default()
            },
        },
        ..counted
    })
}
