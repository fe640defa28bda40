//! The tables of `commit`.

use super::evidence::Rows;
use crate::analysis::words;
use crate::record::{Case, Record};
use crate::report::document::{Curves, Section};

/// A large sweep would otherwise fill the page with charts.
const CHARTS_SHOWN: usize = 4;

pub fn sections(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let table = rows.known_latency_columns(rows.rate_table(), "", Case::known_latency);
    let table =
        table.column("max", rows.cells(|case| case.summary.latency.map(|latency| words::microseconds(latency.max_us))));
    let mut charts = Vec::new();
    let groups = rows.cases.chunks(Curves::MOST_LINES).zip(rows.labels.chunks(Curves::MOST_LINES));
    for (cases, labels) in groups.take(CHARTS_SHOWN) {
        let group = Rows { cases: cases.into(), labels: labels.into() };
        charts.push(group.distribution("ms per commit", |trial| trial.histogram.as_ref()));
    }
    vec![
        Section::main("Each way of committing", rows.bars_and_table(table)),
        Section::detail("How long a commit takes", charts),
    ]
}
