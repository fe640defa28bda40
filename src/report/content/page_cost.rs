//! The tables of `page-cost`.

use super::curves::{self, Dimension};
use super::evidence::Rows;
use crate::analysis::page_cost::page_microseconds;
use crate::analysis::words;
use crate::record::{PageCost, Record, Role};
use crate::report::document::{Block, Chart, Curves, Section, Table};
use crate::stats::Estimate;
use crate::units::{figure, percent};

pub fn sections(record: &Record) -> Vec<Section> {
    let cost = record.page_cost.clone().unwrap_or_default();
    vec![
        methods(&cost),
        formula(&cost),
        curve(
            record,
            Role::RunLength,
            "Random runs of pages, by buffered read(2)",
            "pages in a run",
            curves::RUN_LENGTH,
        ),
        curve(record, Role::Depth, "Random pages with several in flight, buffered", "depth", curves::DEPTH),
        Rows::new(record.cases.iter().filter(|case| !case.is(Role::RunLength) && !case.is(Role::Depth)))
            .latency_section(),
    ]
}

fn methods(cost: &PageCost) -> Section {
    let methods = || cost.methods.iter();
    let table = Table::new("method", methods().map(|method| method.name.into()))
        .column("random µs", methods().map(|method| Some(figure(method.random_us))))
        .column("sequential µs", methods().map(|method| Some(figure(method.sequential_us))))
        .column("ratio (95%)", methods().map(|method| Some(words::ratio(method.ratio))));
    let bars = methods().map(|method| {
        (method.name.into(), Estimate { mean: method.ratio.ratio, low: method.ratio.low, high: method.ratio.high })
    });
    let chart = Chart::Bars { unit: "time of a random page over a sequential one".into(), bars: bars.collect() };
    Section::main("The ratio, by method", [Block::Chart(chart), Block::Table(table)])
}

pub fn formula(cost: &PageCost) -> Section {
    if cost.estimate.is_none() {
        return Section::empty();
    }
    let [cached_random, cold_random, cached_sequential] =
        [cost.cached_ratio, cost.ratio, cost.cached_sequential_ratio].map(|time| figure(time.unwrap_or_default()));
    let formula = format!(
        "Against a cold sequential page, a cold random one costs {cold_random}, a cached random one {cached_random} and a cached sequential one {cached_sequential}. \
   The estimate is the mean cost of a random page over that of a sequential one, with the same share of each cached (--cached)."
    );
    let mut shares = Table::new("cached", ["random_page_cost".to_string()]);
    for (share, value) in &cost.by_cached_share {
        shares = shares.column(&percent(*share), [Some(format!("{value:.1}"))]);
    }
    Section::main("How the estimate is made", [Block::Text(formula), Block::Table(shares)])
}

/// Every curve starts from the plain random case.
fn curve(record: &Record, role: Role, heading: &str, across: &str, dimension: Dimension) -> Section {
    let cases = record.cases.iter().filter(|case| case.is(Role::Random) || case.is(role));
    let (values, times): (Vec<u64>, Vec<_>) =
        cases.filter_map(|case| Some(((dimension.value)(&case.settings)?, page_microseconds(case)?))).unzip();
    if values.len() < 2 {
        return Section::empty();
    }
    let x = dimension.axis(&values);
    let mut table = Table::new(across, ["µs per page".to_string()]);
    for (value, time) in values.iter().zip(&times) {
        table = table.column(&value.to_string(), [Some(figure(time.mean))]);
    }

    let lines = vec![("cold random pages".to_string(), x.ticks.iter().map(|tick| tick.0).zip(times).collect())];
    Section::main(
        heading,
        [
            Block::Chart(Chart::Curves(Curves { x, unit: "µs per page".into(), log_y: true, lines, ceiling: None })),
            Block::Table(table),
        ],
    )
}
