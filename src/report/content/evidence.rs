//! The tables and charts that the reports of several commands share.

use crate::analysis::{labels, price, ranking};
use crate::analysis::{summary, words};
use crate::record::{Case, Figure, KnownLatency, Latency, PackedHistogram, Record, Trial};
use crate::report::document::{Axis, Block, Chart, Curves, Section, Table};
use crate::stats::{Estimate, Verdict};
use crate::units::{KIB, figure, size_text};

/// A mean size of request is cut to whole KiB, after it has been rounded up to whole sectors.
const SECTOR: u64 = 512;
/// Seconds a byte, times this, are milliseconds a gigabyte.
const TO_MS_PER_GB: f64 = 1e12;

/// Cases as the rows of a table.
pub struct Rows<'a> {
    pub cases: Vec<&'a Case>,
    pub labels: Vec<String>,
}

impl<'a> Rows<'a> {
    pub fn new(cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let cases: Vec<&Case> = cases.into_iter().collect();
        let labels = labels::distinct(&cases);
        Self { cases, labels }
    }

    /// Each label gives all of a case's settings, not only those that set it apart.
    pub fn with_full_labels(cases: &'a [Case]) -> Self {
        let mut rows = Self::new(cases);
        rows.labels = rows.cases.iter().map(|case| labels::full_label(&case.settings)).collect();
        rows
    }

    pub fn cells(&self, cell: impl Fn(&Case) -> Option<String>) -> Vec<Option<String>> {
        self.cases.iter().map(|case| cell(case)).collect()
    }

    pub fn table(&self) -> Table {
        Table::new("", self.labels.clone())
    }

    fn unit(&self) -> &'static str {
        self.cases.first().map_or("", |case| Figure::headline(&case.settings).unit)
    }

    /// The start of every main table.
    pub fn rate_table(&self) -> Table {
        let bars = self.cases.iter().map(|case| case.summary.headline.map_or(0.0, |rate| rate.mean)).collect();
        Table { bars, ..self.table() }
            .column(self.unit(), self.cells(|case| case.summary.headline.map(words::estimate)))
    }

    pub fn versus_cells(&self) -> Vec<Option<String>> {
        self.cells(|case| case.versus_baseline.map(words::brief))
    }

    /// Adds what a case costs in CPU, and what holds it back.
    pub fn with_costs(&self, table: Table) -> Table {
        let bottleneck = |case: &Case| match case.rate() {
            None => None,
            Some(_) if case.summary.paced => Some("paced".into()),
            Some(_) => Some(case.summary.bottleneck.to_string()),
        };
        table
            .column("CPU ms/GB", self.cells(|case| words::cpu_ms_per_gb(case).map(figure)))
            .column("bottleneck", self.cells(bottleneck))
    }

    pub fn request_cells(&self) -> Vec<Option<String>> {
        self.cells(|case| {
            case.summary
                .device_request_bytes
                .map(|bytes| size_text((bytes as u64).next_multiple_of(SECTOR) / KIB * KIB))
        })
    }

    pub fn with_price(&self, table: Table, record: &Record) -> Table {
        let Some(price) = &record.price else { return table };
        let per_month = price.per_month(record.run.lifetime_seconds);
        let unit = words::price_unit(price.currency.as_deref());
        table.column(&unit, self.cells(|case| Some(figure(price::per(1.0, per_month, case.summary.headline?.mean)))))
    }

    pub fn bars(&self, unit: &str, value: impl Fn(&Case) -> Option<Estimate>) -> Block {
        let bars = self.cases.iter().zip(&self.labels).filter_map(|(case, label)| Some((label.clone(), value(case)?)));
        Block::Chart(Chart::Bars { unit: unit.into(), bars: bars.collect() })
    }

    pub fn rate_bars(&self) -> Block {
        self.bars(self.unit(), |case| case.summary.headline)
    }

    /// The rates as bars, then the table, then what its labels leave out.
    pub fn bars_and_table(&self, table: Table) -> Vec<Block> {
        let mut blocks = vec![self.rate_bars(), Block::Table(table)];
        blocks.extend(self.in_common());
        blocks
    }

    /// Says what the labels leave out, if anything.
    fn in_common(&self) -> Vec<Block> {
        let shared = labels::shared(&self.cases);
        if self.cases.len() < 2 || shared.is_empty() {
            return Vec::new();
        }
        vec![Block::Text(format!("Every case: {shared}."))]
    }

    /// The notes under a table that has a column of ratios.
    pub fn footnotes(&self) -> Vec<Block> {
        let mut notes = self.in_common();
        if self.cases.iter().any(|case| case.versus_baseline.is_some_and(|gap| gap.verdict == Verdict::Undecided)) {
            notes.push(Block::Text("A ratio with a ? is undecided: it may be noise.".into()));
        }
        if let Some(first) = self.cases.first()
            && self.cases.iter().any(|case| ranking::shared_means_if_different(case, first).is_some())
        {
            notes.push(Block::Text(
                "A ratio is of the rounds that both cases ran, and a mean is of all its rounds.".into(),
            ));
        }
        notes
    }

    pub fn cpu_section(&self) -> Section {
        let pooled = |seconds: fn(&Trial) -> Option<f64>| {
            self.cells(|case| {
                case.ratio(|trial| Some((seconds(trial)? * TO_MS_PER_GB, trial.bytes as f64))).map(figure)
            })
        };
        let table = self
            .table()
            .column("user ms/GB", pooled(|trial| trial.user_seconds))
            .column("system ms/GB", pooled(|trial| trial.system_seconds))
            .column("whole machine ms/GB", pooled(|trial| trial.machine_cpu_seconds))
            .column("one core's ceiling, MB/s", self.cells(|case| case.summary.cpu_ceiling_mb_per_s.map(figure)));
        let bars = self.bars("CPU ms per GB", |case| {
            let spread = case.estimate(|trial| Some(trial.cpu_seconds? * TO_MS_PER_GB / trial.bytes as f64))?;
            // The bar is the total over the total, as in the table, so its interval is moved with it.
            let mean = words::cpu_ms_per_gb(case)?;
            let scaled = |end: Option<f64>| end.map(|end| end * mean / spread.mean);
            Some(Estimate { mean, low: scaled(spread.low), high: scaled(spread.high) })
        });
        Section::detail("CPU per byte", [bars, Block::Table(table)])
    }

    pub fn latency_columns(&self, mut table: Table, of: impl Fn(&Case) -> Option<Latency>) -> Table {
        for (name, pick) in PERCENTILES {
            table = table.column(name, self.cells(|case| of(case).map(|latency| words::microseconds(pick(latency)))));
        }
        table
    }

    /// Adds the p50 and the p99, with a dash for a percentile that had too few requests.
    pub fn known_latency_columns(
        &self,
        table: Table,
        prefix: &str,
        of: impl Fn(&Case) -> Option<KnownLatency>,
    ) -> Table {
        let cells = |pick: fn(KnownLatency) -> Option<f64>| self.cells(|case| pick(of(case)?).map(words::microseconds));
        table
            .column(&format!("{prefix}p50"), cells(|latency| Some(latency.p50_us)))
            .column(&format!("{prefix}p99"), cells(|latency| latency.p99_us))
    }

    /// How the latency of each case's requests is spread, for as many cases as can be told apart.
    pub fn distribution(&self, unit: &str, of: fn(&Trial) -> Option<&PackedHistogram>) -> Block {
        const QUANTILES: [f64; 8] = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999];
        let mut lines = Vec::new();
        for (case, label) in self.cases.iter().zip(&self.labels).take(Curves::MOST_LINES) {
            let times_us = summary::quantiles(case.trials.iter().filter_map(of), &QUANTILES);
            lines.push((label.clone(), evenly_spaced(times_us.into_iter().map(|us| Estimate::exact(us / 1e3)))));
        }
        let names = QUANTILES.map(|quantile| format!("p{}", (quantile * 1e3).round() / 10.0));
        let x = Axis { name: "percentile".into(), ticks: evenly_spaced(names) };
        Block::Chart(Chart::Curves(Curves { x, unit: unit.into(), log_y: true, lines, ceiling: None }))
    }

    pub fn latency_section(&self) -> Section {
        let mut lines = Vec::new();
        for (case, label) in self.cases.iter().zip(&self.labels) {
            if let Some(latency) = case.summary.latency {
                lines.push((label.clone(), evenly_spaced(PERCENTILES.map(|(_, pick)| Estimate::exact(pick(latency))))));
            }
        }
        let x = Axis { name: "percentile".into(), ticks: evenly_spaced(PERCENTILES.map(|(name, _)| name.into())) };
        let chart = Chart::Curves(Curves { x, unit: "µs per request".into(), log_y: true, lines, ceiling: None });
        let table = self
            .latency_columns(self.table(), |case| case.summary.latency)
            .column("in flight", self.cells(|case| case.summary.achieved_depth.map(figure)))
            .column("device request", self.request_cells());
        Section::detail("Latency", [Block::Chart(chart), Block::Table(table)])
    }
}

/// Puts the items at 0, 1, 2 and so on along an axis.
fn evenly_spaced<T>(items: impl IntoIterator<Item = T>) -> Vec<(f64, T)> {
    items.into_iter().enumerate().map(|(index, item)| (index as f64, item)).collect()
}

type Percentile = (&'static str, fn(Latency) -> f64);

const PERCENTILES: [Percentile; 4] = [
    ("p50", |latency| latency.p50_us),
    ("p99", |latency| latency.p99_us),
    ("p99.9", |latency| latency.p999_us),
    ("max", |latency| latency.max_us),
];
