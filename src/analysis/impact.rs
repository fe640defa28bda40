//! Which scan the foreground can bear, and the command that runs it.

use super::ranking::best_of;
use crate::record::{Case, Impact, KnownLatency, Record, Role, Streams};
use crate::settings::{Cache, Hint, Pattern, ReadSettings, Work};
use crate::units::MB;

/// Without `--max-p99`, the foreground may suffer this many times its idle p99.
const TOLERANCE: f64 = 2.0;

/// The p99 that each kind of request may have, in µs, given those of the idle disk.
pub fn limits(record: &Record, reads: Option<f64>, commits: Option<Option<f64>>) -> Option<Streams<f64>> {
    let given = record.run.foreground.as_ref()?.max_p99_seconds.map(|seconds| seconds * 1e6);
    let limit = |idle: Option<f64>| given.or(idle.map(|us| TOLERANCE * us));
    Some(Streams { reads: limit(reads)?, commits: if let Some(idle) = commits { Some(limit(idle)?) } else { None } })
}

/// `None` if it had too few requests to tell.
pub fn is_bearable(case: &Case, limits: &Streams<f64>) -> Option<bool> {
    let streams = case.summary.foreground.as_ref()?.all().zip(limits.all());
    streams.map(|(stream, &limit)| Some(stream.p99_us()? <= limit)).try_fold(true, |all, within| Some(all & within?))
}

/// Reads are cheap, so they get five times the least that gives a p99.
pub fn needs_requests(case: &Case) -> bool {
    let (reads, commits): (Vec<u64>, Vec<Option<u64>>) = case
        .trials
        .iter()
        .filter_map(|trial| trial.foreground.as_ref())
        .map(|streams| (streams.reads.requests, streams.commits.as_ref().map(|commits| commits.requests)))
        .unzip();
    reads.iter().sum::<u64>() < 5 * KnownLatency::ENOUGH_FOR_P99
        || commits.into_iter().sum::<Option<u64>>().is_some_and(|commits| commits < KnownLatency::ENOUGH_FOR_P99)
}

pub fn of(record: &Record) -> Impact {
    let idle = record.case(Role::Idle).and_then(|case| case.summary.foreground);
    let max_p99_us =
        idle.and_then(|idle| limits(record, idle.reads.p99_us(), idle.commits.map(|commits| commits.p99_us())));
    let bearable = |case: &&Case| max_p99_us.and_then(|limits| is_bearable(case, &limits)) == Some(true);
    let rated = record
        .cases
        .iter()
        .enumerate()
        .filter(|(_, case)| bearable(case))
        .filter_map(|(index, case)| Some((index, case.rate()?)));
    let gentle = rated.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index);
    let scan = gentle.and_then(|index| record.cases[index].settings.read());
    Impact {
        gentle,
        max_p99_us,
        command: scan.zip(record.run.foreground.as_ref()).map(|(scan, plan)| command(&plan.paths, scan)),
    }
}

pub fn fastest(record: &Record) -> Option<&Case> {
    record.case(Role::UringDirect).or(record.case(Role::LibaioDirect)).or_else(|| best_of(&record.cases))
}

/// The scan under which the foreground's reads were slowest.
pub fn harshest(record: &Record) -> Option<&Case> {
    let suffered = |case: &Case| case.summary.foreground?.reads.latency.map(|latency| latency.mean_us);
    let scans =
        record.cases.iter().filter(|case| case.rate().is_some()).filter_map(|case| Some((case, suffered(case)?)));
    scans.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(case, _)| case)
}

fn command(paths: &[String], read: &ReadSettings) -> String {
    let size = |bytes: u64| if bytes.is_multiple_of(1024) { format!("{}k", bytes / 1024) } else { bytes.to_string() };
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
    let flags = flags.into_iter().filter(|flag| flag.0).map(|(_, name, value)| format!("--{name} {value}"));
    let paths = paths
        .iter()
        .map(|path| super::advice::quoted(&if path.starts_with('-') { format!("./{path}") } else { path.clone() }));
    ["seqscan scan".into()]
        .into_iter()
        .chain(paths)
        .chain(flags)
        .chain(read.sqpoll.then(|| "--sqpoll".into()))
        .collect::<Vec<_>>()
        .join(" ")
}
