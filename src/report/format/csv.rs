//! One row per trial, or per period of a watch, with the units in the headers.

use crate::analysis::candidates::watches;
use crate::analysis::price;
use crate::record::{Case, Figure, Kind, KnownLatency, Quantity, Record, SavedSettings, StreamTrial, Trial};
use crate::report::printable;
use crate::units::moment_text;
use anyhow::Result;

/// A spreadsheet would run a cell that starts like a formula.
fn text(value: &str) -> String {
    let value = printable(value);
    if value.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{value}") } else { value }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// One trial, or a quoted rate with none.
#[derive(Clone, Copy, Default)]
struct Row<'a> {
    label: &'a str,
    price: Option<f64>,
    mb_per_s: Option<f64>,
    measured: Option<Measured<'a>>,
}

#[derive(Clone, Copy)]
struct Measured<'a> {
    case_index: usize,
    case: &'a Case,
    trial_index: usize,
    trial: &'a Trial,
}

impl Row<'_> {
    /// The MB/s that a price is set against. `None` if the case is judged by another figure.
    fn throughput(self) -> Option<f64> {
        let Some(Measured { case, trial, .. }) = self.measured else { return self.mb_per_s };
        let figure = Figure::headline(&case.settings);
        if figure.is_throughput() { (figure.of)(trial) } else { None }
    }
}

fn columns(row: Row) -> Vec<(&'static str, String)> {
    let case = row.measured.map(|measured| measured.case);
    let trial = row.measured.map(|measured| measured.trial);
    let saved = case.map(|case| SavedSettings::of(&case.settings));
    let settings = saved.as_ref();
    let postgres = settings.and_then(|settings| settings.postgres);
    let latency = trial.and_then(Trial::waits);
    let write = trial.and_then(Trial::write);
    let headline = row.throughput();
    let foreground = trial.and_then(|trial| trial.foreground.as_ref());
    let reads = foreground.map(|streams| &streams.reads);
    let commits = foreground.and_then(|streams| streams.commits.as_ref());
    let known = |stream: Option<&StreamTrial>| Some(KnownLatency::of(stream?.latency?, stream?.requests));
    let joined = |words: Vec<String>| text(&words.join(" "));
    vec![
        ("label", text(row.label)),
        ("source", if trial.is_some() { "measured" } else { "quoted" }.into()),
        ("case", cell(row.measured.map(|measured| measured.case_index))),
        ("name", cell(case.and_then(|case| case.name.as_ref()).map(|name| text(&name.to_string())))),
        ("trial", cell(row.measured.map(|measured| measured.trial_index))),
        ("engine", cell(settings.map(|settings| &settings.engine))),
        ("io", cell(settings.map(|settings| settings.io))),
        ("block_size_bytes", cell(settings.map(|settings| settings.block_size))),
        ("depth", cell(settings.map(|settings| settings.depth))),
        ("threads", cell(settings.map(|settings| settings.threads))),
        ("cache", cell(settings.map(|settings| settings.cache))),
        ("readahead_bytes", cell(settings.and_then(|settings| settings.readahead))),
        ("advice", cell(settings.map(|settings| settings.advice))),
        ("prefetch_bytes", cell(settings.map(|settings| settings.prefetch))),
        ("pattern", cell(settings.map(|settings| settings.pattern))),
        ("run_length_blocks", cell(settings.map(|settings| settings.run_length))),
        ("work", cell(settings.map(|settings| settings.work))),
        ("sqpoll", cell(settings.map(|settings| settings.sqpoll))),
        ("flush", cell(settings.and_then(|settings| settings.flush))),
        ("directory", cell(settings.and_then(|settings| settings.directory.as_deref()).map(text))),
        (
            "server_settings",
            cell(settings.map(|settings| {
                joined(settings.server.iter().map(|(name, value)| format!("{name}={value}")).collect())
            })),
        ),
        ("bytes", cell(trial.map(|trial| trial.bytes))),
        ("requests", cell(trial.and_then(|trial| trial.requests))),
        ("seconds", cell(trial.map(|trial| trial.seconds))),
        ("mb_per_s", cell(row.mb_per_s)),
        ("cpu_seconds", cell(trial.and_then(|trial| trial.cpu_seconds))),
        ("user_seconds", cell(trial.and_then(|trial| trial.user_seconds))),
        ("system_seconds", cell(trial.and_then(|trial| trial.system_seconds))),
        ("machine_cpu_seconds", cell(trial.and_then(|trial| trial.machine_cpu_seconds))),
        ("device_bytes", cell(trial.and_then(|trial| trial.device_bytes))),
        ("achieved_depth", cell(trial.and_then(|trial| trial.achieved_depth))),
        ("latency_mean_us", cell(latency.map(|latency| latency.mean_us))),
        ("latency_p50_us", cell(latency.map(|latency| latency.p50_us))),
        ("latency_p99_us", cell(latency.map(|latency| latency.p99_us))),
        ("latency_p999_us", cell(latency.map(|latency| latency.p999_us))),
        ("latency_max_us", cell(latency.map(|latency| latency.max_us))),
        ("pages", cell(trial.and_then(|trial| trial.pages()?.pages))),
        ("tuples", cell(trial.and_then(Trial::tuples))),
        ("bad_pages", cell(trial.and_then(|trial| trial.pages()?.bad_pages))),
        ("final_sync_seconds", cell(write.map(|write| write.final_sync_seconds))),
        ("synced_mb_per_s", cell(trial.and_then(Trial::synced_mb_per_s))),
        ("stalls", cell(write.map(|write| write.stall_count))),
        ("price", cell(row.price)),
        ("price_per_mb_per_s", cell(row.price.zip(headline).map(|(price, rate)| price::per(1.0, price, rate)))),
        (
            "warnings",
            cell(case.map(|case| joined(case.warnings.iter().map(|warning| warning.code.to_string()).collect()))),
        ),
        ("max_rate_bytes_per_s", cell(settings.and_then(|settings| settings.max_rate))),
        ("method", cell(settings.and_then(|settings| settings.method))),
        ("requests_per_s", cell(trial.and_then(Trial::requests_per_s))),
        ("foreground_reads", cell(reads.map(|reads| reads.requests))),
        ("foreground_read_p50_us", cell(known(reads).map(|latency| latency.p50_us))),
        ("foreground_read_p99_us", cell(known(reads).and_then(|latency| latency.p99_us))),
        ("foreground_commits", cell(commits.map(|commits| commits.requests))),
        ("foreground_commit_p50_us", cell(known(commits).map(|latency| latency.p50_us))),
        ("foreground_commit_p99_us", cell(known(commits).and_then(|latency| latency.p99_us))),
        ("postgres_version", cell(postgres.map(|server| server.version))),
        ("server_version", cell(settings.and_then(|settings| settings.server_version.as_deref()).map(text))),
        ("parallel_workers", cell(postgres.map(|server| server.parallel_workers))),
        ("io_workers", cell(postgres.map(|server| server.io_workers))),
        ("table_bytes", cell(postgres.map(|server| server.table_bytes))),
    ]
}

fn trials<'a>(record: &'a Record, label: &'a str, price: Option<f64>) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for (case_index, case) in record.cases.iter().enumerate() {
        for (trial_index, trial) in case.trials.iter().enumerate() {
            let measured = Some(Measured { case_index, case, trial_index, trial });
            rows.push(Row { label, price, mb_per_s: trial.mb_per_s(), measured });
        }
    }
    rows
}

fn periods(records: &[&Record]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize((["label", "start", "seconds", "peak_iops", "peak_mb_per_s"], Quantity::ALL))?;
    for record in records {
        for period in record.watch.iter().flat_map(|watch| &watch.periods) {
            let when = (text(&record.label), moment_text(period.start), period.activity.seconds);
            let means = Quantity::ALL.map(|quantity| quantity.of(&period.activity));
            writer.serialize((when, period.peak_iops, period.peak_mb_per_s, means))?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub fn render(record: &Record) -> Result<String> {
    if record.kind() == Kind::Watch {
        return periods(&[record]);
    }
    if let Some(records) = watches(&record.candidates) {
        return periods(&records);
    }
    let mut rows = trials(record, &record.label, record.total_price());
    for candidate in &record.candidates {
        let (label, price) = (candidate.label.as_str(), candidate.price);
        match &candidate.record {
            Some(source) => rows.extend(trials(source, label, price)),
            None => rows.push(Row { label, price, mb_per_s: candidate.quoted_mb_per_s, measured: None }),
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns(Row::default()).into_iter().map(|(header, _)| header))?;
    for row in rows {
        writer.write_record(columns(row).into_iter().map(|(_, value)| value))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
