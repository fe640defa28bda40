//! The tables and timelines of `pg --workload updates`.

use super::evidence::Rows;
use crate::analysis::{updates, words};
use crate::record::{BuffersWritten, Case, Record};
use crate::report::document::{Block, Chart, Section, Timeline};
use crate::units::{figure, grouped};

/// A large sweep would otherwise fill the page with charts.
const TIMELINES_SHOWN: usize = 12;

pub fn sections(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let latency = rows.table().column("updates/s", rows.cells(|case| case.summary.requests_per_s.map(figure)));
    let latency = rows
        .known_latency_columns(latency, "", Case::known_latency)
        .column("worst stall", rows.cells(|case| Some(words::microseconds(updates::worst_stall(case)?.0))));
    let by = |who: fn(BuffersWritten) -> u64| rows.cells(|case| case.summary.buffers_written.map(who).map(grouped));
    let checkpoints = |case: &Case| {
        case.trials.iter().filter_map(|trial| trial.updates()).map(|updates| updates.checkpoints.len() as u64).sum()
    };
    let buffers = rows
        .table()
        .column("backends", by(|written| written.backend))
        .column("bgwriter", by(|written| written.bgwriter))
        .column("checkpointer", by(|written| written.checkpointer))
        .column("checkpoints", rows.cells(|case| Some(grouped(checkpoints(case)))));
    let mut writers = vec![Block::Table(buffers)];
    if let Some(server) = &record.server
        && let Some(buffers) = server.settings.get("shared_buffers")
        && let Some(wal) = server.settings.get("max_wal_size")
    {
        writers.push(Block::Text(format!("The server was scaled down to fit short trials: shared_buffers was {buffers} and max_wal_size {wal}, unless a case says otherwise.")));
    }
    let mut sections = vec![
        Section::main(
            "Latency, from each update's scheduled start",
            [rows.distribution("ms per update", |trial| trial.histogram.as_ref()), Block::Table(latency)],
        ),
        Section::main("Who wrote the buffers", writers),
    ];
    for (case, label) in rows.cases.iter().zip(&rows.labels).take(TIMELINES_SHOWN) {
        if let Some(section) = timeline(case, label) {
            sections.push(section);
        }
    }
    sections
}

fn timeline(case: &Case, label: &str) -> Option<Section> {
    let trial = updates::worst_trial(case)?;
    let slowest = trial.updates()?.slowest.iter().map(|&(at, us)| (at, us / 1e3)).collect();
    let chart = Chart::Timeline(Timeline {
        seconds: trial.seconds,
        unit: "ms",
        lines: vec![("the slowest update in each interval", slowest)],
        spans: trial.updates()?.checkpoints.iter().map(|&(start, end)| (start, end - start)).collect(),
        spans_name: "checkpoints",
        ceiling: None,
    });
    Some(Section::detail(format!("The worst trial: {label}"), [Block::Chart(chart)]))
}
