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
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const TRIAL: Duration = Duration::from_secs(20);
const BUDGET: Duration = Duration::from_secs(360);
const CHECKPOINTS_PER_TRIAL: f64 = 3.0;

/// Half of what one writer can commit, so that commits seldom queue for each other.
fn usual_rate(place: &Place) -> Result<u64> {
    let settings = CommitSettings::usual(place.name());
    let log = Arc::new(Log::new(place.clone(), Log::bytes_for(&settings))?);
    let trial =
        commit::measure(&log, &settings, Bounds { time: Some(Duration::from_millis(500)), ..Bounds::default() }, 0)?;
    Ok(((trial.requests_per_s().unwrap_or(0.0) / 20.0) as u64 * 10).clamp(10, 1000))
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

    fn settings(&self, clients: u32) -> impl Iterator<Item = (String, String)> {
        let sizes = [
            ("max_wal_size", self.wal_segments * self.wal_segment),
            ("min_wal_size", self.wal_segments * self.wal_segment),
            ("wal_buffers", 4 * MIB),
        ];
        // Each client pins a few buffers.
        let sizes =
            sizes.into_iter().chain([("shared_buffers", self.shared_buffers.max(u64::from(clients) * 64 * KIB))]);
        let sizes = sizes.map(|(name, bytes)| (name.to_string(), format!("{}kB", bytes / KIB)));
        sizes
            .chain([("max_connections".into(), (clients + 20).to_string())])
            .chain(LOGGING.map(|(name, value)| (name.into(), value.into())))
    }
}

fn usual_cases(base: QuerySettings, table: &Table) -> Vec<(Role, QuerySettings)> {
    let stated = ["bgwriter_lru_maxpages", "checkpoint_flush_after"];
    let base = stated.into_iter().fold(base, |case, name| case.with(name, table.setting(name).unwrap_or_default()));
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
    let (bindir, place) = (find_bindir(args.bindir.as_deref(), &["pgbench"])?, Place::new(directory, 16 * MIB)?);
    guard::refuse_live_device(lab.options, std::slice::from_ref(&place.filesystem))?;
    let bytes = args.size.unwrap_or(DataSize::Bytes(256 * MIB)).bytes(machine::memory()?.mem_total);
    let (rate, clients) = (args.rate.map_or_else(|| usual_rate(&place), Ok)?, args.clients.unwrap_or(8));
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
    let vary = |case: &QuerySettings| {
        if args.set.is_empty() { usual_cases(case.clone(), &table) } else { vec![(Role::Server, case.clone())] }
    };
    // A role names only one case.
    let named = |(role, case)| (if asked.len() == 1 { role } else { Role::Server }, case);
    let cases: Vec<_> = asked.iter().filter_map(Settings::query).flat_map(vary).map(named).collect();
    let settings: Vec<QuerySettings> = cases.iter().map(|(_, case)| case.clone()).collect();
    settings.iter().filter(|_| !args.set.is_empty()).try_for_each(|case| try_start(&mut cluster, &case.server))?;
    describe(lab, args, &table, &settings, &["max_wal_size"]);
    lab.record.machine.filesystems = vec![place.facts()];
    lab.record.dataset =
        DatasetFacts { files: 1, bytes: table.facts(true, []).relations[0].bytes, ..DatasetFacts::default() };
    lab.record.cases = cases.into_iter().map(|(role, case)| Case::new(role, case)).collect();

    let measure = &mut |case: &Case, turn: Turn| {
        let settings = case.settings.query().expect("every case here is the server's");
        updates::measure(
            &mut cluster,
            rows_in(bytes),
            settings,
            turn.within(Bounds::default()).time.map_or(time, |own| own.min(time)),
            turn.seed,
        )
    };
    lab.sweep(options.effort(BUDGET, settings.len(), limits::WRITE_TRIALS)?, Duration::ZERO, measure, |_| Ok(()))
}
