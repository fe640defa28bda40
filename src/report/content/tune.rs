//! The races of `tune`.

use super::curves;
use super::evidence::Rows;
use crate::record::{Case, Record, Role};
use crate::report::document::{Block, Section, Table};

/// The measured cases of one role, from the smallest setting to the largest.
fn rows_of(record: &Record, role: Role) -> Rows<'_> {
    let mut cases: Vec<&Case> = record.playing(role).filter(|case| case.rate().is_some()).collect();
    cases.sort_by_key(|case| case.settings.read().map(|read| (read.readahead.bytes(), read.block_size, read.depth)));
    Rows::new(cases)
}

fn table(rows: &Rows) -> Table {
    rows.rate_table()
        .column("trials", rows.cells(|case| Some(case.trials.len().to_string())))
        .column("device request", rows.request_cells())
}

pub fn sections(record: &Record) -> Vec<Section> {
    let all: Vec<&Case> = record.cases.iter().collect();
    let mut sections = Vec::new();
    for (finals, screening, title, detail) in [
        (Role::Readahead, Role::ReadaheadScreening, "Readahead", false),
        (Role::SerialReadahead, Role::SerialScreening, "Readahead for serial scans", false),
        (Role::BlockSize, Role::BlockSizeScreening, "Block size", true),
        (Role::Ring, Role::RingScreening, "Block size and depth", false),
    ] {
        let finalists = rows_of(record, finals);
        if !finalists.cases.is_empty() {
            let blocks = finalists.bars_and_table(table(&finalists));
            sections
                .push(Section { detail, ..Section::main(format!("{title}: the finalists, measured afresh"), blocks) });
        }
        let screened = rows_of(record, screening);
        if !screened.cases.is_empty() {
            let mut blocks = curves::rate_charts(&screened, &all);
            blocks.push(Block::Table(table(&screened)));
            sections.push(Section::detail(format!("{title}: the screening"), blocks));
        }
    }
    sections
}
