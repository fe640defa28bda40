//! The charts of `checkup`, which its parts supply.

use super::evidence::Rows;
use crate::record::{Part, Record, Role};
use crate::report::document::Section;

/// The parts that have a chart, in the order in which they are shown.
const SHOWN: [Part; 5] = [Part::Scans, Part::Readahead, Part::RandomReads, Part::DuringScan, Part::Commits];

pub fn sections(record: &Record) -> Vec<Section> {
    SHOWN.into_iter().filter_map(|part| Some(section(part, record.finished(part)?))).collect()
}

/// `record` is the part's own.
fn section(part: Part, record: &Record) -> Section {
    match part {
        Part::Scans => Section::detail("Table scans, by each way of reading", [Rows::new(&record.cases).rate_bars()]),
        Part::Readahead => {
            let tried = Rows::new(record.playing(Role::ReadaheadScreening).filter(|case| case.rate().is_some()));
            Section::detail("Table scans, by readahead", super::curves::rate_charts(&tried, &[]))
        }
        Part::RandomReads => {
            let chart = Rows::new(&record.cases).distribution("ms per read", |trial| trial.histogram.as_ref());
            Section::detail("How long a random read takes", [chart])
        }
        Part::DuringScan => {
            let rows = Rows::with_full_labels(&record.cases);
            let chart = rows.distribution("ms per read", |trial| trial.foreground.as_ref()?.reads.histogram.as_ref());
            Section::detail("How long a random read takes during a scan", [chart])
        }
        Part::ReadRates | Part::WriteRates | Part::PacedCommits | Part::WritesAgain | Part::ReadsAgain => {
            Section::detail("", [])
        }
        Part::Commits => {
            let chart = Rows::new(&record.cases).distribution("ms per commit", |trial| trial.histogram.as_ref());
            Section::detail("How long a commit takes", [chart])
        }
    }
}
