//! The charts of `checkup`, which its parts supply.

use super::evidence::Rows;
use crate::analysis::labels::full_label;
use crate::record::Part;
use crate::record::{Record, Role};
use crate::report::document::{Block, Section};

pub fn sections(record: &Record) -> Vec<Section> {
    let section = |heading: &str, command, blocks: &dyn Fn(&Record) -> Vec<Block>| {
        Section::detail(heading, record.finished(command).map(blocks).unwrap_or_default())
    };
    vec![
        section("Table scans, by each way of reading", Part::Scans, &|bench| vec![Rows::new(&bench.cases).rate_bars()]),
        section("Table scans, by readahead", Part::Readahead, &|tune| {
            let tried = Rows::new(tune.playing(Role::ReadaheadScreening).filter(|case| case.rate().is_some()));
            super::curves::rate_charts(&tried, &[])
        }),
        section("How long a random read takes", Part::RandomReads, &|random| {
            vec![Rows::new(&random.cases).distribution("ms per read", |trial| trial.histogram.as_ref())]
        }),
        section("How long a random read takes during a scan", Part::DuringScan, &|impact| {
            let rows = Rows {
                labels: impact.cases.iter().map(|case| full_label(&case.settings)).collect(),
                ..Rows::new(&impact.cases)
            };
            vec![rows.distribution("ms per read", |trial| trial.foreground.as_ref()?.reads.histogram.as_ref())]
        }),
        section("How long a commit takes", Part::Commits, &|commit| {
            vec![Rows::new(&commit.cases).distribution("ms per commit", |trial| trial.histogram.as_ref())]
        }),
    ]
}
