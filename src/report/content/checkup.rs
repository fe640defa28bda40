//! The evidence of `checkup`: the charts that its parts supply. The terminal shows only a soak.

use super::evidence::Rows;
use super::{curves, soak, stretches};
use crate::record::{Case, Part, Record, Role};
use crate::report::document::{Block, Chart, Section};
use crate::stats::Estimate;

pub fn sections(record: &Record) -> Vec<Section> {
    let mut parts = Vec::new();
    for own in &record.parts {
        if let Some(part) = own.part {
            parts.push((part, own));
        }
    }
    parts.sort_by_key(|&(part, _)| place(part));

    let mut sections = Vec::new();
    for (part, own) in parts {
        sections.extend(of_part(part, own, record));
    }
    sections
}

/// Where a part comes on the page. The rates that the rules go by come first.
fn place(part: Part) -> u8 {
    match part {
        Part::Soak => 0,
        Part::ReadRates | Part::ReadsAgain => 1,
        Part::WriteRates | Part::WritesAgain => 2,
        Part::Commits | Part::PacedCommits => 3,
        Part::Scans | Part::ServerScans | Part::ServerCpu => 4,
        Part::Readahead => 5,
        Part::RandomReads => 6,
        Part::DuringScan => 7,
        Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => 8,
    }
}

/// `own` is the part's record, and `checkup` is the record that holds it.
fn of_part(part: Part, own: &Record, checkup: &Record) -> Vec<Section> {
    let section = match part {
        // A stretch that was cut short still counts for the verdict, so it is shown too.
        Part::ReadRates => return stretches::sections(own, Part::ReadsAgain, checkup),
        Part::WriteRates => return stretches::sections(own, Part::WritesAgain, checkup),
        Part::Soak => return soak::sections(checkup),
        // Each of these is drawn in the chart of an earlier part.
        Part::ReadsAgain | Part::WritesAgain | Part::PacedCommits => return Vec::new(),
        Part::ServerScans => server_scans(checkup),
        Part::ServerCpu => return Vec::new(),
        // These are parts of `advise`.
        Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => return Vec::new(),
        Part::Scans => Section::detail("Table scans, by each way of reading", [Rows::new(&own.cases).rate_bars()]),
        Part::Readahead => {
            let tried = Rows::new(own.playing(Role::ReadaheadScreening).filter(|case| case.rate().is_some()));
            Section::detail("Table scans, by readahead", curves::rate_charts(&tried, &[]))
        }
        Part::RandomReads => {
            let chart = Rows::new(&own.cases).distribution("ms per read", |trial| trial.histogram.as_ref());
            Section::detail("How long a random read takes", [chart])
        }
        Part::DuringScan => {
            let rows = Rows::with_full_labels(&own.cases);
            let chart = rows.distribution("ms per read", |trial| trial.foreground.as_ref()?.reads.histogram.as_ref());
            Section::detail("How long a random read takes during a scan", [chart])
        }
        Part::Commits => commits(checkup),
    };
    if own.complete { vec![section] } else { Vec::new() }
}

/// The server's scan, beside the two things that can limit it.
fn server_scans(record: &Record) -> Section {
    let Some(checkup) = &record.checkup else { return Section::empty() };
    let Some(server) = &checkup.postgres else { return Section::empty() };
    let rates = [
        ("as set now", Some(server.mb_per_s.present)),
        ("with the advised readahead", server.mb_per_s.advised.filter(|&rate| rate > server.mb_per_s.present)),
        ("the volume's best", checkup.mb_per_s.map(|rate| rate.mean)),
        ("what the CPUs allow", server.cpu_mb_per_s),
    ];
    let bars = rates.into_iter().filter_map(|(label, rate)| Some((label.into(), Estimate::exact(rate?)))).collect();
    let heading = format!("Table scans by PostgreSQL {}", server.version);
    Section::detail(heading, [Block::Chart(Chart::Bars { unit: "MB/s".into(), bars })])
}

fn commits(checkup: &Record) -> Section {
    let mut rows = Rows { cases: Vec::new(), labels: Vec::new() };
    for (role, label) in
        [(Role::Commits, "one writer, flat out"), (Role::PacedCommits, "arriving steadily, timed from arrival")]
    {
        if let Some(case) = checkup.case(role) {
            rows.cases.push(case);
            rows.labels.push(label.into());
        }
    }
    let chart = rows.distribution("ms per commit", |trial| trial.histogram.as_ref());
    let table = rows.known_latency_columns(rows.table(), "", Case::known_latency);
    Section::detail("How long a commit takes", [chart, Block::Table(table)])
}
