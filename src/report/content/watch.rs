//! The evidence of `watch`: each figure of the demand, and its course.

use crate::analysis::strain;
use crate::record::{Candidate, Period, Quantity, Record, Spread, State, Watch};
use crate::report::document::{Block, Chart, Section, Table, Timeline};
use crate::units::{figure, moment_text};

fn name(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::Iops => "IOPS",
        Quantity::ReadIops => "read IOPS",
        Quantity::WriteIops => "write IOPS",
        Quantity::MbPerS => "MB/s",
        Quantity::ReadMbPerS => "read MB/s",
        Quantity::WriteMbPerS => "write MB/s",
        Quantity::LatencyUs => "latency, ms",
        Quantity::ReadLatencyUs => "read latency, ms",
        Quantity::WriteLatencyUs => "write latency, ms",
        Quantity::FlushesPerS => "flushes a second",
    }
}

/// A value in the unit that the quantity's name gives.
fn scaled(quantity: Quantity, value: f64) -> f64 {
    let is_time = matches!(quantity, Quantity::LatencyUs | Quantity::ReadLatencyUs | Quantity::WriteLatencyUs);
    if is_time { value / 1e3 } else { value }
}

fn spread(record: &Record, quantity: Quantity) -> Option<Spread> {
    record.demand.as_ref()?.spread(quantity)
}

pub fn sections(record: &Record) -> Vec<Section> {
    let Some(watch) = record.watch.as_ref().filter(|watch| !watch.periods.is_empty()) else { return Vec::new() };
    let rows: Vec<(Quantity, Spread)> =
        Quantity::ALL.into_iter().filter_map(|quantity| Some((quantity, spread(record, quantity)?))).collect();
    let cells =
        |pick: fn(&Spread) -> f64| rows.iter().map(move |(quantity, own)| Some(figure(scaled(*quantity, pick(own)))));
    let table = Table::new("", rows.iter().map(|&(quantity, _)| name(quantity).into()))
        .column("typical", cells(|own| own.p50))
        .column("p99", cells(|own| own.p99))
        .column("peak", cells(|own| own.max));
    let mut note = "A latency is the mean of one reading, so single requests took longer.".to_string();
    if watch.from_history {
        note += " sysstat does not record flushes, nor the IOPS and latency of reads and writes apart.";
    }
    let mut sections = vec![Section::main("The demand", [Block::Table(table), Block::Text(note)]), each_device(watch)];
    sections.extend(courses(watch));
    sections
}

fn each_device(watch: &Watch) -> Section {
    if watch.devices.len() < 2 {
        return Section::empty();
    }
    let mut table = Table::new("", watch.devices.iter().map(|device| device.name.clone()));
    for quantity in [Quantity::Iops, Quantity::MbPerS, Quantity::LatencyUs, Quantity::FlushesPerS] {
        let means = watch.devices.iter().map(|device| Some(figure(scaled(quantity, quantity.of(&device.total())?))));
        table = table.column(name(quantity), means);
    }
    Section::main("The mean of each device", [Block::Table(table)])
}

/// One step for each period, with a break at each gap.
fn line(watch: &Watch, value: impl Fn(&Period) -> Option<f64>) -> Vec<(f64, f64)> {
    let origin = watch.periods[0].start;
    let mut points = Vec::new();
    let mut end = origin;
    for period in &watch.periods {
        if period.start - end > watch.interval_seconds {
            points.push((end - origin, f64::NAN));
        }
        let value = value(period).unwrap_or(f64::NAN);
        points.extend([(period.start - origin, value), (period.end - origin, value)]);
        end = period.end;
    }
    points
}

fn courses(watch: &Watch) -> Vec<Section> {
    let Some((start, end)) = watch.bounds() else { return Vec::new() };
    let caps = match &watch.devices[..] {
        [only] => only.ability.map(|ability| strain::caps(&ability, &only.total())),
        _ => None,
    };
    let means = |quantity: Quantity| line(watch, |period| Some(scaled(quantity, quantity.of(&period.activity)?)));
    let troubles = watch.episodes.iter().filter(|episode| episode.state != State::Queued);
    let chart = |unit, mut lines: Vec<(&'static str, Vec<(f64, f64)>)>, cap: Option<f64>| {
        lines.retain(|(_, points)| points.iter().any(|point| point.1 > 0.0));
        Block::Chart(Chart::Timeline(Timeline {
            seconds: end - start,
            unit,
            lines,
            spans: troubles.clone().map(|episode| (episode.start - start, episode.seconds())).collect(),
            spans_name: "at its cap, slow or stalled",
            ceiling: cap.map(|cap| ("the cap", cap)),
        }))
    };
    // Once readings are joined, the means would hide what the answer goes by.
    let is_joined = watch.periods.iter().any(|period| period.activity.seconds > 1.9 * watch.interval_seconds);
    let all = if is_joined { "all, at their peaks" } else { "all" };
    let iops = vec![
        (all, line(watch, |period| Some(period.peak_iops))),
        ("reads", means(Quantity::ReadIops)),
        ("writes", means(Quantity::WriteIops)),
    ];
    let mb_per_s = vec![
        (all, line(watch, |period| Some(period.peak_mb_per_s))),
        ("reads", means(Quantity::ReadMbPerS)),
        ("writes", means(Quantity::WriteMbPerS)),
    ];
    let latency = vec![
        ("all", means(Quantity::LatencyUs)),
        ("reads", means(Quantity::ReadLatencyUs)),
        ("writes", means(Quantity::WriteLatencyUs)),
    ];
    let strip =
        |peak: fn(&Period) -> f64| Block::Course { rates: watch.periods.iter().map(peak).collect(), mark: None };
    let heading = |what: &str| format!("{what}, from {}", moment_text(start));
    let mut sections = vec![
        Section::main(
            heading("IOPS"),
            [chart("IOPS", iops, caps.map(|caps| caps[0])), strip(|period| period.peak_iops)],
        ),
        Section::main(
            heading("MB/s"),
            [chart("MB/s", mb_per_s, caps.map(|caps| caps[1])), strip(|period| period.peak_mb_per_s)],
        ),
        Section::detail(heading("Latency"), [chart("ms", latency, None)]),
    ];
    if watch.total().flushes > Some(0.0) {
        let flushes = vec![("flushes", means(Quantity::FlushesPerS))];
        sections.push(Section::detail(heading("Flushes"), [chart("a second", flushes, None)]));
    }
    if watch.total().requests == 0.0 { Vec::new() } else { sections }
}

/// The figures of several watches, each as its typical value and its p99.
pub fn side_by_side(entries: &[(String, &Candidate)]) -> Section {
    let of = |candidate: &Candidate, quantity| spread(candidate.record.as_deref()?, quantity);
    let is_known = |quantity: &Quantity| entries.iter().any(|(_, candidate)| of(candidate, *quantity).is_some());
    let rows: Vec<Quantity> = Quantity::ALL.into_iter().filter(is_known).collect();
    let mut table = Table::new("typical (p99)", rows.iter().map(|&quantity| name(quantity).into()));
    for (name, candidate) in entries {
        let cell = |&quantity: &Quantity| {
            let own = of(candidate, quantity)?;
            Some(format!("{} ({})", figure(scaled(quantity, own.p50)), figure(scaled(quantity, own.p99))))
        };
        table = table.column(name, rows.iter().map(cell));
    }
    Section::main("The demand", [Block::Table(table)])
}
