//! The tables of `scan`, `bench` and `pg`.

use super::curves;
use super::evidence::Rows;
use crate::analysis::words;
use crate::record::{Case, Record};
use crate::report::document::{Block, Section, Table};
use crate::settings::Pattern;
use crate::stats;
use crate::units::{figure, size_text};

/// A longer list of relations would crowd the terminal's one screen.
const MOST_RELATIONS_ON_SCREEN: usize = 6;

pub fn sweep(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let mut table = rows.with_costs(rows.rate_table().column("vs first", rows.versus_cells()));
    if record.cases.iter().any(|case| case.settings.readahead().is_set()) {
        table = table.column("device request", rows.request_cells());
    }
    let mut blocks = curves::rate_charts(&rows, &[]);
    blocks.push(Block::Table(rows.with_price(table, record)));
    blocks.extend(rows.footnotes());
    let mut sections = vec![Section::main("Speed", blocks)];
    if record.cases.iter().filter_map(|case| case.settings.read()).any(|read| read.pattern == Pattern::Random) {
        let table = rows
            .table()
            .column("reads/s", rows.cells(|case| case.summary.requests_per_s.map(figure)))
            .column("µs/read", rows.cells(|case| case.summary.latency.map(|latency| figure(latency.mean_us))));
        sections
            .push(Section::main("Each read", [Block::Table(rows.latency_columns(table, |case| case.summary.latency))]));
    }
    sections.extend([rows.cpu_section(), rows.latency_section()]);
    sections
}

pub fn ladder(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let table = rows.with_price(rows.with_costs(rows.rate_table()), record);
    let blocks = rows.bars_and_table(table);
    vec![Section::main("Each way of reading", blocks), rows.cpu_section(), rows.latency_section()]
}

pub fn server(record: &Record) -> Vec<Section> {
    let rows = Rows::new(&record.cases);
    let table = rows.with_costs(
        rows.rate_table().column("of raw", rows.cells(|case| case.summary.efficiency.map(words::share_of_raw))),
    );
    let mut blocks = curves::rate_charts(&rows, &[]);
    blocks.push(Block::Table(rows.with_price(table, record)));

    vec![Section::main("The server against raw reads", blocks), server_reads(record), files(record), rows.cpu_section()]
}

fn server_reads(record: &Record) -> Section {
    let servers =
        Rows::new(record.cases.iter().filter(|case| case.settings.query().is_some() && case.rate().is_some()));
    if servers.cases.is_empty() {
        return Section::empty();
    }
    let fetched = |case: &Case| stats::mean(&case.values(|trial| Some(trial.device_bytes? as f64)));
    let evidence = servers
        .table()
        .column("vs first", servers.cells(|case| case.summary.versus_first_server.map(words::brief)))
        .column("from storage", servers.cells(|case| fetched(case).map(|bytes| size_text(bytes as u64))))
        .column("device request", servers.request_cells());
    Section::main("What the server read", [Block::Table(evidence)])
}

fn files(record: &Record) -> Section {
    let Some(server) = &record.server else { return Section::empty() };
    if server.relations.is_empty() {
        return Section::empty();
    }
    let relations = || server.relations.iter();
    let table = Table::new("relation", relations().map(|relation| relation.name.clone()))
        .column("kind", relations().map(|relation| Some(relation.kind.words().into())))
        .column("first file", relations().map(|relation| relation.path.clone()))
        .column("size", relations().map(|relation| Some(size_text(relation.bytes))));
    let detail = server.relations.len() > MOST_RELATIONS_ON_SCREEN;
    Section { detail, ..Section::main("The files that were read", [Block::Table(table)]) }
}
