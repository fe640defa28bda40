//! The tables of `commit`.

use super::evidence::Rows;
use crate::analysis::words;
use crate::record::{Case, Record};
use crate::report::document::{Block, Curves, Section};

pub fn sections(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let table = rows.known_latency_columns(rows.rate_table(), "", Case::known_latency);
    let table =
        table.column("max", rows.cells(|case| case.summary.latency.map(|latency| words::microseconds(latency.max_us))));
    let charts = rows.cases.chunks(Curves::MOST_LINES).zip(rows.labels.chunks(Curves::MOST_LINES)).take(4).map(
        |(cases, labels)| {
            Rows { cases: cases.into(), labels: labels.into() }
                .distribution("ms per commit", |trial| trial.histogram.as_ref())
        },
    );
    vec![
        Section::main(
            "Each way of committing",
            [rows.rate_bars(), Block::Table(table)].into_iter().chain(rows.in_common()),
        ),
        Section::detail("How long a commit takes", charts),
    ]
}
