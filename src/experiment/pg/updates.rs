//! `seqscan pg --scratch DIR --workload updates`: what the background writer and checkpoints do to latency.
//!
//! The server is scaled down, so that each short trial goes through what takes a real one many minutes: its buffers
//! fill with dirty pages, and its WAL brings on checkpoints.

use super::scratch::{server_cases, try_start};
use super::{Pg, describe};
use crate::exit::refuse;
use crate::experiment::lab::Lab;
use crate::experiment::{guard, scratch};
use crate::host::machine;
use crate::limits;
use crate::page::DEFAULT_SIZE;
use crate::postgres::load::{Shape, TABLE, rows_in};
use crate::postgres::programs::find_bindir;
use crate::postgres::table::Table;
use crate::record::{Case, DatasetFacts, Role};
use crate::schedule::Turn;
use crate::settings::{Bounds, CommitSettings, Expansion, QuerySettings, Settings, Task};
use crate::units::{DataSize, KIB, MIB};
use crate::workload::commit::{self, Log};
use crate::workload::place::Place;
use crate::workload::updates::{self, LOGGING};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// This is long enough for a few checkpoints of the scaled-down server.
const TRIAL: Duration = Duration::from_secs(20);
/// This allows four rounds of the usual cases.
const BUDGET: Duration = Duration::from_secs(360);
/// With several checkpoints in a trial, it matters little where the trial cuts the last one off.
const CHECKPOINTS_PER_TRIAL: f64 = 3.0;
/// The default table is many times the scaled-down shared_buffers, and still quick to load.
const TABLE_BYTES: u64 = 256 * MIB;
/// With this many by default, one slow commit does not hold up the updates that follow it.
const CLIENTS: u32 = 8;
/// Each client pins a few buffers, so shared_buffers needs this much for it.
const BUFFERS_PER_CLIENT: u64 = 64 * KIB;
/// These leave room for seqscan's own connections, and for those that the server reserves.
const SPARE_CONNECTIONS: u32 = 20;
/// The rate of commits is needed only roughly.
const RATE_TRIAL: Duration = Duration::from_millis(500);
/// The default rate is a multiple of this, so that runs on one disk tend to choose the same.
const RATE_STEP: u64 = 10;
/// Above this default rate, a small machine's processors would set the latency, and not its disk.
const HIGHEST_RATE: u64 = 1000;

/// Half of what one writer can commit, so that commits seldom queue for each other.
fn usual_rate(place: &Place) -> Result<u64> {
    let settings = CommitSettings::usual(place.name());
    let log = Arc::new(Log::new(place.clone(), Log::bytes_for(&settings))?);
    let trial = commit::measure(&log, &settings, Bounds { time: Some(RATE_TRIAL), ..Bounds::default() }, 0)?;
    let half = (trial.requests_per_s().unwrap_or(0.0) / 2.0) as u64;
    Ok((half / RATE_STEP * RATE_STEP).clamp(RATE_STEP, HIGHEST_RATE))
}

/// The sizes of the scaled-down server, in bytes.
struct Scale {
    wal_segment: u64,
    wal_segments: u64,
    shared_buffers: u64,
}

impl Scale {
    fn new(rate: u64, time: Duration, table_bytes: u64) -> Self {
        // After a checkpoint, the first change to each page logs all of it.
        let between_checkpoints =
            (((rate * DEFAULT_SIZE) as f64 * time.as_secs_f64() / CHECKPOINTS_PER_TRIAL) as u64).min(table_bytes / 4);
        let wal_segment = 1 << (between_checkpoints / 4).clamp(MIB, 16 * MIB).ilog2();
        // A checkpoint starts when 1 ÷ (1 + checkpoint_completion_target) of max_wal_size has been written.
        let wal_segments = (2 * between_checkpoints / wal_segment).max(2);
        Self { wal_segment, wal_segments, shared_buffers: (between_checkpoints / 2).max(MIB) }
    }

    fn settings(&self, clients: u32) -> BTreeMap<String, String> {
        let sizes = [
            ("max_wal_size", self.wal_segments * self.wal_segment),
            ("min_wal_size", self.wal_segments * self.wal_segment),
            ("wal_buffers", 4 * MIB),
            ("shared_buffers", self.shared_buffers.max(u64::from(clients) * BUFFERS_PER_CLIENT)),
        ];
        let mut settings = BTreeMap::new();
        for (name, bytes) in sizes {
            settings.insert(name.into(), format!("{}kB", bytes / KIB));
        }
        settings.insert("max_connections".into(), (clients + SPARE_CONNECTIONS).to_string());
        for (name, value) in LOGGING {
            settings.insert(name.into(), value.into());
        }
        settings
    }
}

fn usual_cases(mut base: QuerySettings, table: &Table) -> Vec<(Role, QuerySettings)> {
    // The first case states the server's own values, so that a report can show what the others change.
    for name in ["bgwriter_lru_maxpages", "checkpoint_flush_after"] {
        base = base.with(name, table.setting(name).unwrap_or_default());
    }
    let aggressive = base
        .clone()
        .with("bgwriter_lru_maxpages", 1000)
        .with("bgwriter_delay", "10ms")
        .with("bgwriter_lru_multiplier", 10);
    vec![
        (Role::ServerDefaults, base.clone()),
        (Role::BgwriterOff, base.clone().with("bgwriter_lru_maxpages", 0)),
        (Role::BgwriterAggressive, aggressive),
        (Role::NoFlushAfter, base.with("checkpoint_flush_after", 0)),
    ]
}

pub fn measure(lab: &mut Lab, args: &Pg, directory: &Path) -> Result<()> {
    let options = lab.options;
    if options.count.is_some() || !args.readahead.values().is_empty() {
        refuse!("a load of updates runs for its --time, on cached data; leave out --count and the readahead");
    }
    if let Some((name, _)) = args.set.iter().find(|(name, _)| LOGGING.iter().any(|(needed, _)| needed == name)) {
        refuse!("seqscan sets {name} to find the checkpoints in the server's log; leave it out of --set");
    }
    let bindir = find_bindir(args.bindir.as_deref(), &["pgbench"])?;
    let place = Place::new(directory, 16 * MIB)?;
    guard::refuse_live_device(lab.options, std::slice::from_ref(&place.filesystem))?;
    let bytes = args.size.unwrap_or(DataSize::Bytes(TABLE_BYTES)).bytes(machine::memory()?.mem_total);
    let rate = match args.rate {
        Some(rate) => rate,
        None => usual_rate(&place)?,
    };
    let clients = args.clients.unwrap_or(CLIENTS);
    let time = options.time.unwrap_or(TRIAL);
    let scale = Scale::new(rate, time, bytes);

    let mut cluster = scratch::cluster(
        lab,
        directory,
        bindir,
        (Shape::Updated, bytes),
        &[format!("--wal-segsize={}", scale.wal_segment / MIB)],
    )?;
    cluster.usual.extend(scale.settings(clients));
    cluster.restart(&Default::default())?;
    // A server that has run for a while reuses its WAL files, and does not have to make them.
    let switch = "SELECT pg_logical_emit_message(false, '', ''); SELECT pg_switch_wal();";
    cluster.connector().connect(&[])?.run(&(switch.repeat(scale.wal_segments as usize) + "CHECKPOINT;"))?;
    let table = Table::find(&cluster.connector(), TABLE)?;

    let base = QuerySettings::new(table.page_size(), Task::Updates { rate, clients });
    let asked = Expansion::default().add(server_cases(lab, args, &table, &mut cluster, vec![base])?)?;
    let mut cases = Vec::new();
    for case in asked.iter().filter_map(Settings::query) {
        if !args.set.is_empty() {
            try_start(&mut cluster, &case.server)?;
            cases.push((Role::Server, case.clone()));
            continue;
        }
        for (role, usual) in usual_cases(case.clone(), &table) {
            // A role names only one case, so it is dropped when a list multiplies them.
            cases.push((if asked.len() == 1 { role } else { Role::Server }, usual));
        }
    }
    let settings: Vec<QuerySettings> = cases.iter().map(|(_, case)| case.clone()).collect();
    describe(lab, args, &table, &settings, &["max_wal_size"]);
    lab.record.machine.filesystems = vec![place.facts()];
    lab.record.dataset =
        DatasetFacts { files: 1, bytes: table.facts(true, []).relations[0].bytes, ..DatasetFacts::default() };
    lab.record.cases = cases.into_iter().map(|(role, case)| Case::new(role, case)).collect();

    let measure = &mut |case: &Case, turn: Turn| {
        let settings = case.settings.query().expect("every case here is the server's");
        let length = turn.within(Bounds::default()).time.map_or(time, |allowed| allowed.min(time));
        updates::measure(&mut cluster, rows_in(bytes), settings, length, turn.seed)
    };
    lab.sweep(options.effort(BUDGET, settings.len(), limits::WRITE_TRIALS)?, Duration::ZERO, measure, |_| Ok(()))
}
