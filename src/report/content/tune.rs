//! The races of `tune`.

use super::curves;
use super::evidence::Rows;
use crate::record::{Case, Record, Role};
use crate::report::document::{Block, Section};

pub fn sections(record: &Record) -> Vec<Section> {
    let all: Vec<&Case> = record.cases.iter().collect();
    let rows = |role: Role| {
        let mut cases: Vec<&Case> = record.playing(role).filter(|case| case.rate().is_some()).collect();
        cases
            .sort_by_key(|case| case.settings.read().map(|read| (read.readahead.bytes(), read.block_size, read.depth)));
        Some(Rows::new(cases)).filter(|rows| !rows.cases.is_empty())
    };
    let table = |rows: &Rows| {
        let table = rows.rate_table().column("trials", rows.cells(|case| Some(case.trials.len().to_string())));
        Block::Table(table.column("device request", rows.request_cells()))
    };
    let mut sections = Vec::new();
    for (finals, screening, title, detail) in [
        (Role::Readahead, Role::ReadaheadScreening, "Readahead", false),
        (Role::BlockSize, Role::BlockSizeScreening, "Block size", true),
        (Role::Ring, Role::RingScreening, "Block size and depth", false),
    ] {
        sections.extend(rows(finals).map(|rows| {
            let blocks = [rows.rate_bars(), table(&rows)].into_iter().chain(rows.in_common());
            Section { detail, ..Section::main(format!("{title}: the finalists, measured afresh"), blocks) }
        }));
        sections.extend(rows(screening).map(|rows| {
            Section::detail(
                format!("{title}: the screening"),
                curves::rate_charts(&rows, &all).into_iter().chain([table(&rows)]),
            )
        }));
    }
    sections
}
