//! One trial of a scratch server's CPU: one process counts the rows of a table in the page cache, over and over.

use crate::postgres::load::TABLE;
use crate::postgres::processes::Backend;
use crate::postgres::psql::Connector;
use crate::record::{Counts, DataState, ServerTrial, Trial};
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

const ONE_PROCESS_READS_THE_HEAP: &str = "
SET max_parallel_workers_per_gather = 0; SET enable_indexscan = off; SET enable_indexonlyscan = off;
SET enable_bitmapscan = off; SET jit = off;";

pub fn measure(connector: &Connector, time: Duration) -> Result<Trial> {
    let mut session = connector.connect(&[])?;
    let backend = Backend::of(&mut session)?;
    session.run(ONE_PROCESS_READS_THE_HEAP)?;
    let table_bytes: u64 = session.query(&format!("SELECT pg_relation_size('{TABLE}');"))?;
    let count = format!("SELECT count(*) FROM {TABLE};");
    // The first scan fills the page cache, and is not counted.
    session.run(&count)?;

    let unseen = "the CPU time of the server's processes cannot be read";
    let census = backend.census(false).context(unseen)?;
    let start = Instant::now();
    let mut bytes = 0;
    while start.elapsed() < time {
        session.run(&count)?;
        bytes += table_bytes;
    }
    let seconds = start.elapsed().as_secs_f64();
    let (used, busiest_seconds) = backend.used_since(&census, false).context(unseen)?;
    Ok(Trial {
        bytes,
        seconds,
        cpu_seconds: Some(used.cpu_seconds()),
        user_seconds: Some(used.user_seconds),
        system_seconds: Some(used.system_seconds),
        busiest_thread_seconds: Some(busiest_seconds),
        counts: Counts::Query { data: DataState::default(), tuples: None, server: ServerTrial::default() },
        ..Trial::default()
    })
}
