//! One trial of single-row updates. pgbench paces them, and times each from when it was scheduled to start.

use crate::interrupt;
use crate::meter::LatencyMeter;
use crate::postgres::load::TABLE;
use crate::postgres::scratch::Cluster;
use crate::postgres::setting;
use crate::record::{BuffersWritten, Counts, DataState, ServerTrial, Trial, UpdateTrial};
use crate::settings::{Io, QuerySettings, Task};
use anyhow::{Context, Result};
use std::io::{BufRead, BufReader};
use std::time::{Duration, SystemTime};

/// The checkpoints are read from the server's log, which takes these.
pub const LOGGING: [(&str, &str); 4] =
    [("log_checkpoints", "on"), ("log_line_prefix", "%n "), ("log_min_messages", "warning"), ("lc_messages", "C")];
/// The record keeps the slowest update in each of this many intervals, which is enough for a chart.
const INTERVALS: usize = 200;
/// The background processes report what they wrote only now and then, and this is long enough for them to do so.
const REPORTING_DELAY: Duration = Duration::from_millis(600);

const WRITTEN_BEFORE_17: &str = "
    SELECT json_build_object('backend', buffers_backend, 'bgwriter', buffers_clean, 'checkpointer', buffers_checkpoint) FROM pg_stat_bgwriter;";
const WRITTEN: &str = "
    SELECT json_build_object(
        'backend', (SELECT sum(writes) FROM pg_stat_io WHERE backend_type = 'client backend' AND object = 'relation'),
        'bgwriter', buffers_clean, 'checkpointer', buffers_written)
    FROM pg_stat_bgwriter, pg_stat_checkpointer;";

fn buffers_written(cluster: &Cluster) -> Result<BuffersWritten> {
    let mut session = cluster.connector().connect(&[])?;
    let version: u32 = session.query("SHOW server_version_num;")?;
    session.query(if version < 170_000 { WRITTEN_BEFORE_17 } else { WRITTEN })
}

/// When each checkpoint of the trial began and ended, in seconds after `start`, which is in seconds since 1970. One that
/// is still going on ends with the trial.
fn checkpoints(log: &str, start: f64, seconds: f64) -> Vec<(f64, f64)> {
    let mut all: Vec<(f64, f64)> = Vec::new();
    for line in log.lines() {
        let Some(Ok(logged)) = line.split(' ').next().map(str::parse::<f64>) else { continue };
        let at = logged - start;
        if !(0.0..seconds).contains(&at) {
            continue;
        }
        if line.contains("checkpoint starting") {
            all.push((at, seconds));
        } else if line.contains("checkpoint complete")
            && let Some((_, end)) = all.last_mut()
        {
            *end = at;
        }
    }
    all
}

/// A line of pgbench's log gives the latency in µs, and when the transaction was scheduled.
fn transaction(line: &str) -> Option<(u64, f64)> {
    let numbers: Vec<u64> = line.split(' ').map_while(|field| field.parse().ok()).collect();
    let [_, _, latency_us, _, ended, ended_us] = *numbers.first_chunk()?;
    Some((latency_us, ended as f64 + (ended_us as f64 - latency_us as f64) / 1e6))
}

pub fn measure(cluster: &mut Cluster, rows: u64, settings: &QuerySettings, time: Duration, seed: u64) -> Result<Trial> {
    let Task::Updates { rate, clients } = settings.task else { unreachable!("only updates are given to pgbench") };
    let mut server = settings.server.clone();
    if settings.io == Io::Direct {
        server.insert("debug_io_direct".into(), "data".into());
    }
    cluster.restart(&server)?;
    let in_effect = setting::read_back(&mut cluster.connector().connect(&[])?, &settings.server)?;
    let before = buffers_written(cluster)?;

    // pgbench takes whole seconds.
    let seconds = time.as_secs_f64().ceil();
    let script = format!("\\set id random(1, {rows})\nUPDATE {TABLE} SET updates = updates + 1 WHERE id = :id;\n");
    let flags = [
        format!("--rate={rate}"),
        format!("--client={clients}"),
        format!("--time={seconds}"),
        format!("--random-seed={}", seed >> 1),
    ];
    let start = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
    let log = cluster.pgbench(&script, &flags)?;
    // Before version 17 the checkpointer reports the backends' writes, and only when something wakes it.
    let _: bool = cluster.connector().connect(&[])?.query("SELECT to_json(pg_reload_conf());")?;
    interrupt::sleep(REPORTING_DELAY)?;
    let buffers_written = buffers_written(cluster)?.combine(before, u64::saturating_sub);

    let interval = seconds / INTERVALS as f64;
    let mut latency = LatencyMeter::default();
    let mut slowest_us = [0; INTERVALS];
    for line in BufReader::new(log).lines() {
        let line = line?;
        let (us, scheduled) =
            transaction(&line).with_context(|| format!("pgbench logged a transaction that failed: {line}"))?;
        latency.record(us * 1000);
        let worst = &mut slowest_us[(((scheduled - start) / interval) as usize).min(INTERVALS - 1)];
        *worst = us.max(*worst);
    }
    let mut slowest = Vec::new();
    for (index, us) in slowest_us.into_iter().enumerate() {
        if us > 0 {
            slowest.push((index as f64 * interval, us as f64));
        }
    }
    let updates = UpdateTrial { buffers_written, checkpoints: checkpoints(&cluster.log()?, start, seconds), slowest };
    let server = ServerTrial { in_effect, updates: Some(updates), ..ServerTrial::default() };
    Ok(Trial {
        requests: Some(latency.count()),
        seconds,
        latency: latency.summary(),
        histogram: latency.packed(),
        counts: Counts::Query { data: DataState::default(), tuples: None, server },
        ..Trial::default()
    })
}
