//! `scan`: one way of reading, or the winner of several.

use super::evidence::Rows;
use super::{Findings, curves, labels, words};
use crate::analysis::{best_of, tied_with};
use crate::record::{Case, Limit, Record};
use crate::report::document::{Block, Section};
use crate::settings::Pattern;
use crate::units::figure;

pub fn findings(record: &Record) -> Findings {
    let rows = Rows::new(&record.cases);
    let mut table = rows.rate_table().column("vs first", rows.cells(|case| case.versus_baseline.map(words::brief)));
    table = table.column("CPU ms/GB", rows.cpu_cells()).column("held by", rows.limit_cells());
    if record.cases.iter().any(|case| case.settings.sets_readahead) {
        table = table.column("device request", rows.request_cells());
    }
    let mut blocks = curves::rate_charts(&rows, &[]);
    blocks.extend([Block::Table(rows.with_price(table, record))].into_iter().chain(rows.in_common()));
    let mut sections = vec![Section::main("Speed", blocks)];
    if record.cases.iter().any(|case| case.settings.pattern == Pattern::Random) {
        let table = rows.table().column("reads/s", rows.cells(|case| case.summary.requests_per_s.map(figure)));
        let table =
            table.column("µs/read", rows.cells(|case| case.summary.latency.map(|latency| figure(latency.mean_us))));
        sections
            .push(Section::main("Each read", [Block::Table(rows.latency_columns(table, |case| case.summary.latency))]));
    }
    sections.extend([rows.cpu_section(), rows.latency_section()]);

    let mut verdict = match &record.cases[..] {
        [only] => vec![single(only)],
        _ => sweep(&rows).unwrap_or_default(),
    };
    verdict.extend(record.best_case().and_then(|best| words::price_sentence(record, &[(best, rows.label_of(best))])));
    Findings { verdict, sections }
}

fn single(case: &Case) -> String {
    let Some(rate) = case.summary.mb_per_s else { return "No bytes were read, so there is no rate.".into() };
    let limit = match case.summary.limit {
        Limit::Unknown => String::new(),
        limit => format!(", {}", words::held_by(limit)),
    };
    format!("{} reads {} MB/s{limit}.", labels::full_label(&case.settings), words::estimate(rate))
}

/// Names a winner only where the corrected test allows one.
pub fn sweep(rows: &Rows) -> Option<Vec<String>> {
    let (first, others) = rows.cases.split_first()?;
    let pick = |wanted: fn(&Case) -> bool| best_of(others.iter().copied().filter(|case| wanted(case)));
    let winner = pick(|case| case.versus_baseline.is_some_and(|gap| gap.faster()));
    let rival = winner.or_else(|| pick(|_| true))?;
    let gap = rival.versus_baseline?;
    let all_tie =
        gap.p_value.is_some() && !others.iter().any(|case| case.versus_baseline.is_some_and(|gap| gap.significant));
    let opening = match others.len() {
        2.. if all_tie => "No case differs significantly from the first. ",
        2.. if winner.is_none() && gap.p_value.is_some() => "No case beats the first. ",
        _ => "",
    };
    let mut verdict = vec![format!("{opening}{}.", words::contest(rows.label_of(rival), gap, rows.label_of(first)))];
    verdict.extend(words::after_a_tie(gap, rival, first));
    if let Some(winner) = winner {
        let tied = tied_with(winner, &rows.cases)
            .into_iter()
            .filter(|&case| !std::ptr::eq(case, winner) && !std::ptr::eq(case, *first));
        let tied: Vec<String> = tied.map(|case| rows.label_of(case).into()).collect();
        verdict.extend((!tied.is_empty()).then(|| format!("It cannot be told from: {}.", words::some_of(&tied))));
    }
    Some(verdict)
}
