//! The tables and charts that the reports of several commands share.

use crate::analysis::labels::{self, Named};
use crate::analysis::{summary, words};
use crate::record::{Case, Figure, KnownLatency, Latency, PackedHistogram, Record, Trial};
use crate::report::document::{Axis, Block, Chart, Curves, Section, Table};
use crate::stats::{Estimate, Verdict};
use crate::units::{figure, size_text};

/// Cases as the rows of a table.
pub struct Rows<'a> {
    pub cases: Vec<&'a Case>,
    pub labels: Vec<String>,
}

impl<'a> Rows<'a> {
    pub fn new(cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let Named { cases, labels } = Named::new(cases);
        Self { cases, labels }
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
        table.column("CPU ms/GB", self.cells(|case| words::cpu_ms_per_gb(case).map(figure))).column(
            "bottleneck",
            self.cells(|case| {
                case.rate()
                    .map(|_| if case.summary.paced { "paced".into() } else { case.summary.bottleneck.to_string() })
            }),
        )
    }

    pub fn request_cells(&self) -> Vec<Option<String>> {
        self.cells(|case| {
            case.summary.device_request_bytes.map(|bytes| size_text((bytes as u64).next_multiple_of(512) / 1024 * 1024))
        })
    }

    pub fn with_price(&self, table: Table, record: &Record) -> Table {
        let Some(price) = &record.price else { return table };
        // In the terms that the price was given in, as the sentence above it is.
        let unit = words::price_unit(price.currency.as_deref());
        table.column(&unit, self.cells(|case| Some(figure(price.amount / case.summary.headline?.mean))))
    }

    pub fn bars(&self, unit: &str, value: impl Fn(&Case) -> Option<Estimate>) -> Block {
        let bars = self.cases.iter().zip(&self.labels).filter_map(|(case, label)| Some((label.clone(), value(case)?)));
        Block::Chart(Chart::Bars { unit: unit.into(), bars: bars.collect() })
    }

    pub fn rate_bars(&self) -> Block {
        self.bars(self.unit(), |case| case.summary.headline)
    }

    /// Says what the labels leave out.
    pub fn in_common(&self) -> Option<Block> {
        let shared = labels::shared(&self.cases);
        (self.cases.len() > 1 && !shared.is_empty()).then(|| Block::Text(format!("Every case: {shared}.")))
    }

    /// For a table with a column of ratios.
    pub fn footnotes(&self) -> impl Iterator<Item = Block> {
        let open =
            self.cases.iter().any(|case| case.versus_baseline.is_some_and(|gap| gap.verdict == Verdict::Undecided));
        self.in_common()
            .into_iter()
            .chain(open.then(|| Block::Text("A ratio with a ? is undecided: it may be noise.".into())))
    }

    pub fn cpu_section(&self) -> Section {
        let pooled = |seconds: fn(&Trial) -> Option<f64>| {
            self.cells(|case| case.ratio(|trial| Some((seconds(trial)? * 1e12, trial.bytes as f64))).map(figure))
        };
        let table = self
            .table()
            .column("user ms/GB", pooled(|trial| trial.user_seconds))
            .column("system ms/GB", pooled(|trial| trial.system_seconds))
            .column("whole machine ms/GB", pooled(|trial| trial.machine_cpu_seconds))
            .column("one core's ceiling, MB/s", self.cells(|case| case.summary.cpu_ceiling_mb_per_s.map(figure)));
        let bars = self.bars("CPU ms per GB", |case| {
            let spread = case.estimate(|trial| Some(trial.cpu_seconds? * 1e12 / trial.bytes as f64))?;
            // The bar is the total over the total, as in the table, so its interval is moved with it.
            let mean = words::cpu_ms_per_gb(case)?;
            let scaled = |end: Option<f64>| end.map(|end| end * mean / spread.mean);
            Some(Estimate { mean, low: scaled(spread.low), high: scaled(spread.high) })
        });
        Section::detail("CPU per byte", [bars, Block::Table(table)])
    }

    pub fn latency_columns(&self, table: Table, of: impl Fn(&Case) -> Option<Latency>) -> Table {
        PERCENTILES.iter().fold(table, |table, (name, pick)| {
            table.column(name, self.cells(|case| of(case).map(|latency| words::microseconds(pick(latency)))))
        })
    }

    /// The same, with a dash for a percentile that had too few requests.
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
        let line = |(case, label): (&&Case, &String)| {
            let times = summary::quantiles(case.trials.iter().filter_map(of), &QUANTILES);
            (label.clone(), (0..).zip(times).map(|(x, us)| (f64::from(x), Estimate::exact(us / 1e3))).collect())
        };
        let ticks =
            (0..).zip(QUANTILES).map(|(x, quantile)| (f64::from(x), format!("p{}", (quantile * 1e3).round() / 10.0)));
        let lines = self.cases.iter().zip(&self.labels).take(Curves::MOST_LINES).map(line).collect();
        let x = Axis { name: "percentile".into(), ticks: ticks.collect() };
        Block::Chart(Chart::Curves(Curves { x, unit: unit.into(), log_y: true, lines, ceiling: None }))
    }

    pub fn latency_section(&self) -> Section {
        let line = |(case, label): (&&Case, &String)| {
            let latency = case.summary.latency?;
            let points = (0..).zip(PERCENTILES).map(|(x, (_, pick))| (f64::from(x), Estimate::exact(pick(latency))));
            Some((label.clone(), points.collect()))
        };
        let chart = Chart::Curves(Curves {
            x: Axis {
                name: "percentile".into(),
                ticks: (0..).zip(PERCENTILES).map(|(x, (name, _))| (f64::from(x), name.into())).collect(),
            },
            unit: "µs per request".into(),
            log_y: true,
            lines: self.cases.iter().zip(&self.labels).filter_map(line).collect(),
            ceiling: None,
        });
        let table = self
            .latency_columns(self.table(), |case| case.summary.latency)
            .column("in flight", self.cells(|case| case.summary.achieved_depth.map(figure)))
            .column("device request", self.request_cells());
        Section::detail("Latency", [Block::Chart(chart), Block::Table(table)])
    }
}

type Percentile = (&'static str, fn(Latency) -> f64);

const PERCENTILES: [Percentile; 4] = [
    ("p50", |latency| latency.p50_us),
    ("p99", |latency| latency.p99_us),
    ("p99.9", |latency| latency.p999_us),
    ("max", |latency| latency.max_us),
];
