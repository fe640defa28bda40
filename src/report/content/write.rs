//! The tables and timelines of `write`.

use super::curves;
use super::evidence::Rows;
use crate::analysis::{stalls, summary, words};
use crate::record::{Case, Record, Series, Trial, WriteTrial};
use crate::report::document::{Block, Chart, Section, Table, Timeline};
use crate::settings::Flush;
use crate::stats;
use crate::units::{MB, MIB, counted, figure, grouped, seconds_text};

// A report shows no more than these, so that it stays short enough to read.
const STALLS_SHOWN: usize = 8;
const TIMELINES_SHOWN: usize = 12;
/// Fewer points than this show no change over time, so the timeline then goes by the clock, not by blocks.
const FEWEST_POINTS: usize = 10;

pub fn sections(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let mean = |of: fn(&Trial) -> Option<f64>| rows.cells(move |case| stats::mean(&case.values(of)).map(seconds_text));
    let stall_count = |case: &Case| {
        case.trials.iter().filter_map(Trial::write).map(|write| write.stall_count).reduce(u64::saturating_add)
    };
    let rates = rows
        .rate_table()
        .column("vs first", rows.versus_cells())
        .column("before fsync", rows.cells(|case| case.summary.mb_per_s.map(words::estimate)))
        .column("at the disk", rows.cells(|case| summary::disk_mb_per_s(case).map(figure)))
        .column("writes/s", rows.cells(|case| case.summary.requests_per_s.map(figure)))
        .column("stalls", rows.cells(|case| stall_count(case).map(grouped)));
    let times = rows
        .table()
        .column("wall", mean(|trial| Some(trial.seconds)))
        .column("user", mean(|trial| trial.user_seconds))
        .column("system", mean(|trial| trial.system_seconds))
        .column("final fsync", mean(|trial| Some(trial.write()?.final_sync_seconds)));
    let mut speed = curves::rate_charts(&rows, &[]);
    speed.push(Block::Table(rates));
    speed.extend(rows.footnotes());
    if record.cases.iter().filter_map(|case| case.settings.write()).any(|write| write.flush == Flush::Background) {
        speed.push(Block::Text(
            "Background flushing is the kernel's side of a background writer; it does not model PostgreSQL's shared buffers.".into(),
        ));
    }
    let syncs = rows.latency_columns(rows.table(), |case| case.summary.flush_latency);
    let mut sections = vec![
        Section::main("Speed, with the final fsync counted", speed),
        Section::main("Time per trial", [Block::Table(times)]),
        Section::main("Write latency", [Block::Table(rows.latency_columns(rows.table(), |case| case.summary.latency))]),
    ];
    // A table has only its column of names if no case flushed.
    if syncs.header.len() > 1 {
        sections.push(Section::main("Latency of the flush calls", [Block::Table(syncs)]));
    }
    for (case, label) in rows.cases.iter().zip(&rows.labels).take(TIMELINES_SHOWN) {
        if let Some(section) = timeline(case, label) {
            sections.push(section);
        }
    }
    sections.push(rows.latency_section());
    sections
}

/// The case's most stalled trial.
fn timeline(case: &Case, label: &str) -> Option<Section> {
    let (trial, shown) = stalls::worst(case, STALLS_SHOWN)?;
    let write = trial.write()?;
    let dirty = write
        .states
        .iter()
        .map(|state| (state.at_seconds, state.file_dirty_bytes.unwrap_or(state.dirty_bytes) as f64 / MIB as f64));
    let marks = trial.stalls().iter().map(|stall| (stall.at_seconds, stall.seconds)).collect();
    let (names, line) = match &trial.series {
        // Direct writes leave no dirty pages to draw.
        Some(series) if !case.settings.uses_page_cache() => {
            let middles = (0..).map(|index| (f64::from(index) + 0.5) * series.interval_seconds);
            (["MB/s", "rate", "stalls"], middles.zip(rates(series)).collect())
        }
        _ => (["dirty MiB", "dirty pages", "stalls"], dirty.collect()),
    };
    let seconds = trial.seconds + write.final_sync_seconds;
    let [unit, name, spans_name] = names;
    let timeline = Timeline { seconds, unit, lines: vec![(name, line)], spans: marks, spans_name, ceiling: None };
    let mut blocks = vec![Block::Chart(Chart::Timeline(timeline))];
    match &trial.series {
        Some(series) if write.interval_seconds.len() < FEWEST_POINTS && series.bytes.len() > FEWEST_POINTS => {
            blocks.extend(by_the_clock(series));
        }
        _ => blocks.extend(by_blocks(write)),
    }

    if !shown.is_empty() {
        let table = Table::new("stall at", shown.iter().map(|stall| format!("{:.2} s", stall.at_seconds)))
            .column("length", shown.iter().map(|stall| Some(seconds_text(stall.seconds))))
            .column("cause", shown.iter().map(|stall| Some(stall.cause.to_string())))
            .column("evidence", shown.iter().map(|stall| Some(stall.evidence.clone())));
        blocks.push(Block::Table(table.prose()));
    }
    if write.stall_count > shown.len() as u64 {
        blocks.push(Block::Text(format!(
            "These are the longest of {}; --json lists more.",
            counted(write.stall_count, "stall")
        )));
    }
    Some(Section::main(format!("Timeline: {label}"), blocks))
}

/// The MB/s of each interval but the last, which is partial.
fn rates(series: &Series) -> Vec<f64> {
    series.whole_intervals().iter().map(|&bytes| bytes as f64 / MB / series.interval_seconds).collect()
}

fn by_the_clock(series: &Series) -> Vec<Block> {
    let rates = rates(series);
    let Some([best, worst]) = stalls::best_and_worst(&rates) else { return Vec::new() };
    let each = seconds_text(series.interval_seconds);
    let text = format!("The rate in each {each}: {} MB/s at best, {} at worst.", figure(best), figure(worst));
    vec![Block::Text(text), Block::Strip(rates)]
}

fn by_blocks(write: &WriteTrial) -> Vec<Block> {
    let per = format!("Time per {} blocks", grouped(write.interval_blocks));
    let Some([usual, slowest]) = stalls::usual_and_slowest(&write.interval_seconds) else {
        return vec![Block::Text(format!("{per}: the trial wrote fewer; lower --interval."))];
    };
    let mut blocks =
        vec![Block::Text(format!("{per}: {} as a rule, {} at worst.", seconds_text(usual), seconds_text(slowest)))];
    if write.interval_seconds.len() > 1 {
        blocks.push(Block::Strip(write.interval_seconds.clone()));
    }
    blocks
}
