//! `bench`: the speed-up, what holds each way back, and which change bought what.

use super::evidence::Rows;
use super::{Findings, words};
use crate::analysis::{best_of, rungs, versus};
use crate::record::{Case, Limit, Record};
use crate::report::document::{Block, Section};
use crate::stats::Comparison;
use crate::units::{figure, percent};

pub fn findings(record: &Record) -> Findings {
    let rows = Rows::new(&record.cases);
    let table = rows.rate_table().column("CPU ms/GB", rows.cpu_cells()).column("held by", rows.limit_cells());
    let blocks = [rows.rate_bars(), Block::Table(rows.with_price(table, record))].into_iter().chain(rows.in_common());
    Findings {
        verdict: verdict(record).unwrap_or_default(),
        sections: vec![Section::main("The ladder", blocks), rows.cpu_section(), rows.latency_section()],
    }
}

fn verdict(record: &Record) -> Option<Vec<String>> {
    let read = record.case(rungs::READ_8K)?;
    let ring = best_of(record.cases.iter().filter(|case| case.settings.engine.has_ring()));
    let lead = match ring {
        Some(ring) => speed_up(ring, read),
        None => vec![format!("read(2) scans at {} MB/s. io_uring was not measured.", figure(read.rate()?))],
    };
    let ceiling = read.summary.cpu_ceiling_mb_per_s.map(figure).map(|ceiling| match read.summary.limit {
        Limit::Cpu => format!("read(2) is held by the CPU: one core cannot pass {ceiling} MB/s that way."),
        limit => format!("read(2) is {}. Its CPU ceiling is {ceiling} MB/s a core.", words::held_by(limit)),
    });
    let ways: Vec<_> = ring.map(|ring| (ring, "io_uring")).into_iter().chain([(read, "read(2)")]).collect();
    Some(lead.into_iter().chain(ceiling).chain(steps(record)).chain(words::price_sentence(record, &ways)).collect())
}

fn speed_up(ring: &Case, read: &Case) -> Vec<String> {
    let Some(gain) = ring.versus_baseline else { return Vec::new() };
    let cpu = words::cpu_ms_per_gb(ring).zip(words::cpu_ms_per_gb(read));
    let cpu = cpu.map(|(ring, read)| format!(", on {} of the CPU per byte", percent(ring / read))).unwrap_or_default();
    let ratio = words::ratio(gain);
    let lead = match gain.p_value {
        None => format!("io_uring ran at {ratio} the rate of read(2){cpu}. A verdict needs --repeat 2 or more."),
        _ if gain.faster() => format!("io_uring scans {ratio} as fast as read(2){cpu}."),
        _ if gain.slower() => format!("io_uring loses to read(2) here: it scans at {ratio} the rate{cpu}."),
        _ => format!("io_uring ties with read(2) here, at {ratio} the rate{cpu}."),
    };
    [lead].into_iter().chain(words::after_a_tie(gain, ring, read)).collect()
}

/// Each step of the ladder changes one thing, so its ratio is what that thing bought.
fn steps(record: &Record) -> Vec<String> {
    let step = |to, from| versus(record.case(to)?, record.case(from)?);
    let sentence = |steps: [(&str, Option<Comparison>); 2]| {
        let parts: Vec<String> =
            steps.into_iter().filter_map(|(what, step)| Some(format!("{what}, {}", words::effect(step?)))).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    };
    let without = [
        ("larger reads", step(rungs::READ_LARGE, rungs::READ_8K)),
        ("direct I/O", step(rungs::READ_DIRECT, rungs::READ_LARGE)),
    ];
    let alone = [
        ("buffered", step(rungs::URING_BUFFERED, rungs::READ_LARGE)),
        ("direct", step(rungs::URING_DIRECT, rungs::READ_DIRECT)),
    ];
    let without = sentence(without).map(|gains| format!("Staying with read(2): {gains}."));
    without.into_iter().chain(sentence(alone).map(|gains| format!("Asynchrony alone: {gains}."))).collect()
}
