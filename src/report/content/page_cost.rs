//! `page-cost`: the measured ratio, and apart from it the setting that is suggested.

use super::evidence::Rows;
use super::{Findings, curves, words};
use crate::analysis::page_cost::{DEFAULT_CACHED, blend, names};
use crate::analysis::versus;
use crate::page::DEFAULT_SIZE;
use crate::record::{Case, PageCost, Record};
use crate::report::document::{Block, Chart, Curves, Section, Table};
use crate::settings::Settings;
use crate::stats;
use crate::units::{figure, percent};

const SHARES: [f64; 5] = [0.0, 0.5, 0.9, 0.95, 0.99];
/// As many reads as PostgreSQL 18 keeps in flight by default.
const PREFETCH_DEPTH: u32 = 16;

/// From the mean rate, as the ratios are.
fn page_microseconds(case: &Case) -> Option<stats::Estimate> {
    let (rate, time) = (case.summary.mb_per_s?, |rate: f64| (rate > 0.0).then(|| DEFAULT_SIZE as f64 / rate));
    let (low, high) = rate.high.and_then(time).zip(rate.low.and_then(time)).unzip();
    Some(stats::Estimate { mean: time(rate.mean)?, low, high })
}

pub fn findings(record: &Record) -> Findings {
    let cost = record.page_cost.clone().unwrap_or_default();
    let mut findings = Findings { verdict: headline(record).into_iter().collect(), sections: vec![methods(record)] };
    match cost.suggested {
        Some(suggested) => suggest(record, &cost, suggested, &mut findings),
        None => findings.verdict.push(format!(
            "No random_page_cost is suggested: {}.",
            cost.withheld.as_deref().unwrap_or("a case is missing")
        )),
    }
    findings.sections.extend([
        curve(
            record,
            names::RUN_LENGTH,
            "Random runs of pages, by buffered read(2)",
            "pages in a run",
            curves::RUN_LENGTH,
            |settings| settings.run_length,
        ),
        curve(
            record,
            names::DEPTH,
            "Random pages with several in flight, buffered",
            "depth",
            curves::DEPTH,
            |settings| settings.depth.into(),
        ),
        Rows::new(record.cases.iter().filter(|case| !case.is(names::RUN_LENGTH) && !case.is(names::DEPTH)))
            .latency_section(),
    ]);
    findings
}

fn headline(record: &Record) -> Option<String> {
    let (sequential, random) = (record.case(names::SEQUENTIAL)?, record.case(names::RANDOM)?);
    let time = |case: &Case| Some(words::microseconds(page_microseconds(case)?.mean));
    Some(format!(
        "A cold random page costs {} a sequential one: {} against {}, by buffered 8 KiB read(2) at the present readahead.",
        words::ratio(versus(sequential, random)?),
        time(random)?,
        time(sequential)?
    ))
}

fn methods(record: &Record) -> Section {
    let in_flight = record.cases.iter().find(|case| case.is(names::DEPTH) && case.settings.depth == PREFETCH_DEPTH);
    let sequential = record.case(names::SEQUENTIAL);
    let methods = [
        ("buffered read(2)", record.case(names::RANDOM), sequential),
        ("16 in flight, over read(2)", in_flight, sequential),
        ("direct read(2), both sides", record.case(names::DIRECT_RANDOM), record.case(names::DIRECT_SEQUENTIAL)),
        ("cached, over cold read(2)", record.case(names::CACHED), sequential),
    ];
    let measured: Vec<_> = methods
        .into_iter()
        .filter_map(|(name, random, sequential)| Some((name, random?, sequential?, versus(sequential?, random?)?)))
        .collect();
    let time = |case: &Case| page_microseconds(case).map(|time| figure(time.mean));
    let table = Table::new("method", measured.iter().map(|method| method.0.to_string()))
        .column("random µs", measured.iter().map(|method| time(method.1)))
        .column("sequential µs", measured.iter().map(|method| time(method.2)))
        .column("ratio (95%)", measured.iter().map(|method| Some(words::ratio(method.3))));
    let bars = measured
        .iter()
        .map(|(name, .., gap)| (name.to_string(), stats::Estimate { mean: gap.ratio, low: gap.low, high: gap.high }));
    let chart = Chart::Bars { unit: "time of a random page over a sequential one".into(), bars: bars.collect() };
    Section::main("The ratio, by method", [Block::Chart(chart), Block::Table(table)])
}

fn suggest(record: &Record, cost: &PageCost, suggested: f64, findings: &mut Findings) {
    let cached = record.run.cached.unwrap_or(DEFAULT_CACHED);
    findings.verdict.push(format!(
        "Suggested, if {} of random reads hit a cache: random_page_cost = {suggested:.1}.",
        percent(cached)
    ));
    let mut settings = vec![format!("random_page_cost = {suggested:.1}")];
    if let Some(depth) = cost.effective_io_concurrency {
        let deepest = record.cases.iter().map(|case| case.settings.depth).max() == Some(depth);
        let finding =
            if deepest { "were still gaining at the deepest queue tried," } else { "gain little past a depth of" };
        findings.verdict.push(format!("Random reads {finding} {depth}: a value for effective_io_concurrency."));
        settings.push(format!("effective_io_concurrency = {depth}"));
    }
    let formula = format!(
        "random_page_cost = cached × {} + (1 − cached) × {}, and at least 1. The two figures are the costs of a cached and a cold \
         random page, with seq_page_cost = 1. Set the share with --cached.",
        figure(cost.cached_ratio.unwrap_or_default()),
        figure(cost.ratio.unwrap_or_default())
    );
    let shares = SHARES.iter().fold(Table::new("cached", ["random_page_cost".to_string()]), |table, &share| {
        table.column(&percent(share), [blend(cost, share).map(|value| format!("{value:.1}"))])
    });
    let mut statements: Vec<String> = settings.iter().map(|setting| format!("ALTER SYSTEM SET {setting};")).collect();
    statements.extend([
        "SELECT pg_reload_conf();".into(),
        "-- Or for one tablespace, with its name in place of pg_default:".into(),
        format!("ALTER TABLESPACE pg_default SET ({});", settings.join(", ")),
    ]);
    findings.sections.push(Section::main(
        "The suggestion (nothing has been run)",
        [Block::Text(formula), Block::Table(shares), Block::Code(statements)],
    ));
}

/// Every curve starts from the plain random case.
fn curve(
    record: &Record,
    name: &str,
    heading: &str,
    across: &str,
    dimension: curves::Dimension,
    value: fn(&Settings) -> u64,
) -> Section {
    let cases = record.cases.iter().filter(|case| case.is(names::RANDOM) || case.is(name));
    let (values, times): (Vec<u64>, Vec<_>) =
        cases.filter_map(|case| Some((value(&case.settings), page_microseconds(case)?))).unzip();
    if values.len() < 2 {
        return Section::main(heading, []);
    }
    let x = dimension.axis(&values);
    let table =
        values.iter().zip(&times).fold(Table::new(across, ["µs per page".to_string()]), |table, (value, time)| {
            table.column(&value.to_string(), [Some(figure(time.mean))])
        });
    // A log axis over less than a tenfold range would have one tick at most.
    let log_y = times.iter().any(|a| times.iter().any(|b| a.mean > 10.0 * b.mean));
    let lines = vec![("cold random pages".to_string(), x.ticks.iter().map(|tick| tick.0).zip(times).collect())];
    Section::main(
        heading,
        [
            Block::Chart(Chart::Curves(Curves { x, unit: "µs per page".into(), log_y, lines, ceiling: None })),
            Block::Table(table),
        ],
    )
}
