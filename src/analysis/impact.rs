//! Which scan the foreground can bear, and the command that runs it.

use super::advice::quoted;
use super::ranking::best_among;
use super::{select, summary};
use crate::record::{Case, Impact, KnownLatency, Record, Role, StreamTrial, Streams};
use crate::settings::{Cache, Hint, Pattern, Work};
use crate::stats::Interval;
use crate::units::{KIB, MB};

/// Without `--max-p99`, the foreground may suffer this many times its idle p99.
const TOLERANCE: f64 = 2.0;
/// Reads are cheap, so they get five times the least that gives a p99.
const ENOUGH_READS: u64 = 5 * KnownLatency::ENOUGH_FOR_P99;

/// The p99 that each kind of request may have, in µs, given those of the idle disk.
/// `commits` is `None` if the foreground makes none, and `Some(None)` if it made too few for a p99.
pub fn limits(record: &Record, reads: Option<f64>, commits: Option<Option<f64>>) -> Option<Streams<f64>> {
    let given = record.run.foreground.as_ref()?.max_p99_seconds.map(|seconds| seconds * 1e6);
    let limit = |idle: Option<f64>| given.or(idle.map(|us| TOLERANCE * us));
    let commits = match commits {
        Some(idle) => Some(limit(idle)?),
        None => None,
    };
    Some(Streams { reads: limit(reads)?, commits })
}

/// Whether the foreground stayed within the limits beside this case. It is unknown while the interval of a p99
/// straddles its limit, as it does with too few requests.
pub fn is_bearable(case: &Case, limits: &Streams<f64>) -> Option<bool> {
    let mut bearable = Some(true);
    for (stream, &limit) in limits.all().enumerate() {
        let p99 = p99_interval(case, stream);
        if p99.low.is_some_and(|low| low > limit) {
            return Some(false);
        }
        if p99.high.is_none_or(|high| high > limit) {
            bearable = None;
        }
    }
    bearable
}

/// In µs. `stream` counts the kinds of request in the order of `Streams::all`.
fn p99_interval(case: &Case, stream: usize) -> Interval<f64> {
    let trials: Vec<&StreamTrial> =
        case.trials.iter().filter_map(|trial| trial.foreground.as_ref()?.all().nth(stream)).collect();
    if trials.iter().any(|trial| trial.requests > 0 && trial.histogram.is_none()) {
        // A record without histograms has only the p99 of its worst trial, which errs on the safe side.
        let p99 = case.summary.foreground.and_then(|streams| streams.all().nth(stream)?.p99_us());
        return Interval { low: p99, high: p99 };
    }
    summary::quantile_interval(trials.iter().filter_map(|trial| trial.histogram.as_ref()), 0.99)
}

/// Whether more trials of this case could change the answer.
pub fn needs_trials(case: &Case, record: &Record) -> bool {
    if needs_requests(case) {
        return true;
    }
    // A checkup only reports what the foreground suffered, and picks no scan.
    if case.is(Role::Idle) || record.part.is_some() {
        return false;
    }
    limits_from_idle(record).is_some_and(|limits| is_bearable(case, &limits).is_none())
}

/// Whether the foreground has yet to make enough requests beside this case.
fn needs_requests(case: &Case) -> bool {
    let trials = || case.trials.iter().filter_map(|trial| trial.foreground.as_ref());
    let reads: u64 = trials().map(|streams| streams.reads.requests).sum();
    let commits: Option<u64> = trials().map(|streams| Some(streams.commits.as_ref()?.requests)).sum();
    reads < ENOUGH_READS || commits.is_some_and(|commits| commits < KnownLatency::ENOUGH_FOR_P99)
}

pub fn of(record: &Record) -> Impact {
    let max_p99_us = limits_from_idle(record);
    let gentle = max_p99_us.and_then(|limits| fastest_bearable(&record.cases, &limits));
    Impact { gentle, max_p99_us, command: gentle.and_then(|index| command(record, &record.cases[index])) }
}

fn limits_from_idle(record: &Record) -> Option<Streams<f64>> {
    // While the run goes on, the case has no summary yet.
    let idle = summary::of(record.case(Role::Idle)?, None).foreground?;
    limits(record, idle.reads.p99_us(), idle.commits.map(|commits| commits.p99_us()))
}

fn fastest_bearable(cases: &[Case], limits: &Streams<f64>) -> Option<usize> {
    let bearable = select::those(cases, |case| is_bearable(case, limits) == Some(true));
    let rated = bearable.into_iter().filter_map(|index| Some((index, cases[index].rate()?)));
    rated.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

pub fn fastest(record: &Record) -> Option<&Case> {
    Some(&record.cases[fastest_index(record)?])
}

pub fn fastest_index(record: &Record) -> Option<usize> {
    let cases = &record.cases;
    let top_rung = select::playing(cases, Role::UringDirect).or(select::playing(cases, Role::LibaioDirect));
    top_rung.or_else(|| best_among(cases, &select::all(cases)))
}

/// The scan under which the foreground's reads were slowest.
pub fn harshest(record: &Record) -> Option<&Case> {
    let suffered = |case: &Case| case.summary.foreground?.reads.latency.map(|latency| latency.mean_us);
    let scans =
        record.cases.iter().filter(|case| case.rate().is_some()).filter_map(|case| Some((case, suffered(case)?)));
    scans.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(case, _)| case)
}

/// The command line that runs this scan once.
fn command(record: &Record, scan: &Case) -> Option<String> {
    let read = scan.settings.read()?;
    let mut words = vec!["seqscan scan".to_string()];
    for path in &record.run.foreground.as_ref()?.paths {
        // A path that starts with a dash would be read as a flag.
        words.push(if path.starts_with('-') { quoted(&format!("./{path}")) } else { quoted(path) });
    }
    let size = |bytes: u64| if bytes.is_multiple_of(KIB) { format!("{}k", bytes / KIB) } else { bytes.to_string() };
    let flags = [
        (true, "engine", read.engine.to_string()),
        (true, "io", read.io.to_string()),
        (true, "block-size", size(read.block_size)),
        (read.engine.is_queued(), "depth", read.depth.to_string()),
        (read.threads > 1, "threads", read.threads.to_string()),
        (read.cache != Cache::Cold, "cache", read.cache.to_string()),
        (read.readahead.is_set(), "readahead", size(read.readahead.bytes().unwrap_or(0))),
        (read.hint != Hint::Normal, "advice", read.hint.to_string()),
        (read.prefetch > 0, "prefetch", size(read.prefetch)),
        (read.pattern == Pattern::Random, "pattern", read.pattern.to_string()),
        (read.run_length > 1, "run-length", read.run_length.to_string()),
        (read.work != Work::None, "work", read.work.to_string()),
        (read.max_rate.is_some(), "max-rate", format!("{}MB/s", read.max_rate.unwrap_or(0) as f64 / MB)),
        (true, "repeat", "1".into()),
    ];
    for (is_needed, name, value) in flags {
        if is_needed {
            words.push(format!("--{name} {value}"));
        }
    }
    if read.sqpoll {
        words.push("--sqpoll".into());
    }
    Some(words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::LatencyMeter;
    use crate::record::{ForegroundPlan, Kind, Trial};
    use crate::settings::{ReadSettings, Settings};

    /// A trial beside which `slow` of 2,000 reads took 50 ms, and the others 1 ms.
    fn trial(bytes: u64, slow: u64) -> Trial {
        let mut meter = LatencyMeter::default();
        for read in 0..2000 {
            meter.record(if read < slow { 50_000_000 } else { 1_000_000 });
        }
        let reads = StreamTrial { requests: 2000, seconds: 1.0, latency: meter.summary(), histogram: meter.packed() };
        Trial { bytes, seconds: 1.0, foreground: Some(Streams { reads, commits: None }), ..Trial::default() }
    }

    fn beside(scan: Trial) -> Record {
        let mut record = Record { complete: true, ..Record::of(Kind::Impact) };
        record.run.foreground = Some(ForegroundPlan { max_p99_seconds: Some(0.01), ..ForegroundPlan::default() });
        record.cases = vec![
            Case { trials: vec![trial(0, 0)], ..Case::new(Role::Idle, Settings::Idle) },
            Case { trials: vec![scan], ..Case::new(Role::Read8k, ReadSettings::default()) },
        ];
        crate::analysis::derive(&mut record);
        record
    }

    #[test]
    fn a_scan_is_gentle_only_if_the_whole_interval_is_within_the_limit() {
        for (slow, gentle, is_open, code) in [
            (5, Some(1), false, "gentle-scan"),
            (18, None, true, "too-few-requests"),
            (60, None, false, "no-gentle-scan"),
        ] {
            let record = beside(trial(1_000_000, slow));
            assert_eq!(of(&record).gentle, gentle);
            assert_eq!(needs_trials(&record.cases[1], &record), is_open);
            assert_eq!(record.findings[0].code, code);
        }
    }

    #[test]
    fn a_record_without_histograms_goes_by_its_p99() {
        for (slow, gentle) in [(18, Some(1)), (60, None)] {
            let mut scan = trial(1_000_000, slow);
            scan.foreground.as_mut().unwrap().reads.histogram = None;
            assert_eq!(of(&beside(scan)).gentle, gentle);
        }
    }
}
