//! `write`: the rate with and without the final sync, and the stalls with their causes.

use super::evidence::Rows;
use super::{Findings, curves, labels, scan, words};
use crate::analysis::{against_first, best_of, latency, stalls};
use crate::record::{Case, Cause, Record, Stall, Trial, WriteTrial};
use crate::report::document::{Block, Chart, Section, Table};
use crate::settings::Flush;
use crate::stats;
use crate::units::{MIB, counted, figure, grouped, percent, seconds_text, size_text};

const STALLS_SHOWN: usize = 8;
const TIMELINES_SHOWN: usize = 12;

fn synced_rates(case: &Case) -> Vec<f64> {
    case.values(Trial::synced_mb_per_s)
}

fn writes(case: &Case) -> impl Iterator<Item = (&Trial, &WriteTrial)> {
    case.trials.iter().filter_map(|trial| Some((trial, trial.write.as_ref()?)))
}

pub fn findings(record: &Record) -> Findings {
    let rows = Rows::new(&record.cases);
    let mut verdict = speed(&rows).unwrap_or_default();
    verdict.extend(stall_verdict(record));
    verdict.extend(record.best_case().and_then(|best| words::price_sentence(record, &[(best, rows.label_of(best))])));

    let mean = |of: fn(&Trial) -> Option<f64>| rows.cells(move |case| stats::mean(&case.values(of)).map(seconds_text));
    let rates = rows
        .rate_table()
        .column("with fsync", rows.cells(|case| case.summary.synced_mb_per_s.map(words::estimate)))
        .column("vs first", rows.cells(|case| case.versus_baseline.map(words::brief)))
        .column("writes/s", rows.cells(|case| case.summary.requests_per_s.map(figure)))
        .column(
            "stalls",
            rows.cells(|case| {
                writes(case).map(|(_, write)| write.stall_count).reduce(u64::saturating_add).map(grouped)
            }),
        );
    let times = rows
        .table()
        .column("wall", mean(|trial| Some(trial.seconds)))
        .column("user", mean(|trial| trial.user_seconds))
        .column("system", mean(|trial| trial.system_seconds))
        .column("final fsync", mean(|trial| Some(trial.write.as_ref()?.final_sync_seconds)));
    let mut speed = curves::rate_charts(&rows, &[]);
    speed.extend([rows.bars("MB/s with the final fsync", |case| case.summary.synced_mb_per_s), Block::Table(rates)]);
    speed.extend(rows.in_common());
    if record.cases.iter().any(|case| case.settings.flush == Some(Flush::Background)) {
        speed.push(Block::Text(
            "`background` is the kernel's side of a background writer; it does not model PostgreSQL's shared buffers."
                .into(),
        ));
    }
    let syncs = rows.latency_columns(rows.table(), |case| latency(case, |trial| trial.write.as_ref()?.sync_latency));
    let mut sections = vec![
        Section::main("Speed", speed),
        Section::main("Time per trial", [Block::Table(times)]),
        Section::main("Write latency", [Block::Table(rows.latency_columns(rows.table(), |case| case.summary.latency))]),
        Section::main("Latency of the flush calls", (syncs.header.len() > 1).then_some(Block::Table(syncs))),
    ];
    sections.extend(
        rows.cases.iter().zip(&rows.labels).take(TIMELINES_SHOWN).filter_map(|(case, label)| timeline(case, label)),
    );
    sections.push(rows.latency_section());
    Findings { verdict, sections }
}

fn speed(rows: &Rows) -> Option<Vec<String>> {
    if let [only] = rows.cases[..] {
        let (rate, synced) = (words::estimate(only.summary.mb_per_s?), words::estimate(only.summary.synced_mb_per_s?));
        return Some(vec![format!(
            "{} writes {rate} MB/s, or {synced} MB/s with the final fsync.",
            labels::full_label(&only.settings)
        )]);
    }
    let mut verdict = scan::sweep(rows)?;
    let rival = best_of(rows.cases[1..].iter().copied())?;
    let gaps = against_first(&rows.cases, synced_rates);
    let gap = rows.cases.iter().zip(gaps).find(|(case, _)| std::ptr::eq(**case, rival))?.1?;
    let synced = words::contest(rows.label_of(rival), gap, &rows.labels[0]);
    let outcome = if verdict[0].contains(&synced) { "the same holds" } else { &synced };
    verdict.push(format!("With the final fsync counted, {outcome}."));
    Some(verdict)
}

fn remedy(cause: Cause) -> &'static str {
    match cause {
        Cause::DirtyThrottling => {
            "Start write-back sooner (a lower vm.dirty_background_bytes, or PostgreSQL's *_flush_after), or raise the dirty limit that was met."
        }
        Cause::StablePages => {
            "Turn off queue/stable_writes if the device keeps no checksums or parity, or flush less often."
        }
        Cause::Journal => {
            "Flush early so that each commit has little to wait for, or mount with a shorter commit= interval."
        }
        Cause::Reclaim => "Free some memory, or raise vm.min_free_kbytes or the cgroup's memory limit.",
        Cause::Unknown => "The evidence names no setting that would help.",
    }
}

fn stall_verdict(record: &Record) -> Option<String> {
    let threshold = seconds_text(record.run.stall_seconds?);
    let all: Vec<&Stall> = record.trials().filter_map(|trial| trial.stalls.as_ref()).flatten().collect();
    let Some(longest) = all.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)) else {
        let peak =
            |(_, write): &(&Trial, &WriteTrial)| write.samples.iter().map(|sample| sample.unwritten_bytes()).max();
        let (trial, write) = record.cases.iter().flat_map(writes).max_by_key(peak)?;
        return Some(
            format!("No write blocked for {threshold} or more. {}", headroom(trial, write).unwrap_or_default())
                .trim()
                .into(),
        );
    };
    let count = record
        .trials()
        .filter_map(|trial| trial.write.as_ref())
        .map(|write| write.stall_count)
        .fold(0, u64::saturating_add);
    let time_of =
        |cause: Cause| all.iter().filter(|stall| stall.cause == cause).map(|stall| stall.seconds).sum::<f64>();
    let causes = [Cause::Reclaim, Cause::Journal, Cause::StablePages, Cause::DirtyThrottling];
    let named = causes.into_iter().max_by(|&a, &b| time_of(a).total_cmp(&time_of(b)))?;
    let (cause, remedy) = match time_of(named) {
        0.0 => (Cause::Unknown.to_string(), remedy(Cause::Unknown)),
        time if time < time_of(Cause::Unknown) => (format!("unknown; of the rest, {named}"), remedy(named)),
        _ => (named.to_string(), remedy(named)),
    };
    let period = record.trials().find_map(|trial| stalls::period(trial.stalls.as_ref()?));
    let period = period.map(|period| format!(" They recur every {}.", seconds_text(period))).unwrap_or_default();
    Some(format!(
        "{} of {threshold} or more, the longest {}.{period} Likely cause of most of that time: {cause}. {remedy}",
        counted(count, "stall"),
        seconds_text(longest.seconds)
    ))
}

/// How far a trial stayed from what causes stalls, and what would get there.
fn headroom(trial: &Trial, write: &WriteTrial) -> Option<String> {
    let peak = write.samples.iter().max_by_key(|sample| sample.unwritten_bytes())?;
    let throttle =
        peak.throttle_bytes().min(write.limits.strict_device_bytes.map_or(u64::MAX, |limit| limit / 2)).max(1);
    let limits = format!(
        "Unwritten data peaked at {}, {} of the {} at which throttling starts (write-back starts at {}); a --size above that would reach it.",
        size_text(peak.unwritten_bytes()),
        percent(peak.unwritten_bytes() as f64 / throttle as f64),
        size_text(throttle),
        size_text(peak.background_threshold_bytes)
    );
    let expiry = write.limits.expiry_seconds.map(|expiry| match trial.seconds > expiry {
        true => format!(" The run outlasted the {} dirty expiry.", seconds_text(expiry)),
        false => format!(
            " The run ended {} short of the dirty expiry; --time {:.0}s would pass it.",
            seconds_text(expiry - trial.seconds),
            expiry * 1.5
        ),
    });
    Some(limits + &expiry.unwrap_or_default())
}

/// The case's most stalled trial.
fn timeline(case: &Case, label: &str) -> Option<Section> {
    let (trial, write) = writes(case).max_by(|a, b| a.1.stalled_seconds.total_cmp(&b.1.stalled_seconds))?;
    let stalls = trial.stalls.as_deref().unwrap_or_default();
    let dirty = write
        .samples
        .iter()
        .map(|sample| (sample.at_seconds, sample.file_dirty_bytes.unwrap_or(sample.dirty_bytes) as f64 / MIB as f64));
    let marks = stalls.iter().map(|stall| (stall.at_seconds, stall.seconds)).collect();
    let mut blocks = vec![Block::Chart(Chart::Timeline {
        seconds: trial.seconds + write.final_sync_seconds,
        dirty: dirty.collect(),
        stalls: marks,
    })];

    let mut sorted = write.interval_seconds.clone();
    sorted.sort_by(f64::total_cmp);
    let per = format!("Time per {} blocks", grouped(write.interval_blocks));
    blocks.push(Block::Text(match sorted.last() {
        Some(&slowest) => {
            format!("{per}: {} as a rule, {} at worst.", seconds_text(sorted[sorted.len() / 2]), seconds_text(slowest))
        }
        None => format!("{per}: the trial wrote fewer; lower --interval."),
    }));
    blocks.extend((sorted.len() > 1).then(|| Block::Strip(write.interval_seconds.clone())));

    let mut shown: Vec<&Stall> = stalls.iter().collect();
    shown.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    shown.truncate(STALLS_SHOWN);
    shown.sort_by(|a, b| a.at_seconds.total_cmp(&b.at_seconds));
    if !shown.is_empty() {
        let table = Table::new("stall at", shown.iter().map(|stall| format!("{:.2} s", stall.at_seconds)))
            .column("length", shown.iter().map(|stall| Some(seconds_text(stall.seconds))))
            .column("cause", shown.iter().map(|stall| Some(stall.cause.to_string())))
            .column("evidence", shown.iter().map(|stall| Some(stall.evidence.clone())));
        blocks.push(Block::Table(table.prose()));
    }
    if write.stall_count > shown.len() as u64 {
        blocks.push(Block::Text(format!(
            "These are the longest of {}; --json lists more.",
            counted(write.stall_count, "stall")
        )));
    }
    Some(Section::main(format!("Timeline: {label}"), blocks))
}
