//! `write`: the rate with the final fsync, and the stalls with their causes.

use super::common::{self, Answer, Contest};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::questions::calmest_flushing;
use crate::analysis::ranking::versus;
use crate::analysis::rules::WAL_P99_US;
use crate::analysis::words::{capital, microseconds};
use crate::analysis::{select, stalls};
use crate::record::{Case, Cause, Figure, Finding, Record, Stall, Trial};
use crate::settings::Flush;
use crate::stats::{self, Verdict};
use crate::units::{MB, counted, figure, percent, seconds_text, size_text};

/// If less than this share of the written bytes reached the disk, the rate is partly that of the page cache.
const REACHED_THE_DISK: f64 = 0.8;
/// The share that is reported as absorbed stops here, since 100% would say that the disk wrote nothing.
const MOST_ABSORBED: f64 = 0.99;
/// The flusher wakes only now and then, so a run must last this many times the dirty expiry to be sure to meet it.
const PAST_EXPIRY: f64 = 1.5;

fn flush(case: &Case) -> Option<Flush> {
    Some(case.settings.write()?.flush)
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let first = record.cases.first()?;
    let named = Named::new(&record.cases, select::all(&record.cases));
    if record.cases.len() == 1 {
        answer.say(if flush(first) == Some(Flush::Each) { commits(first) } else { rate(first) });
    } else {
        answer.say(flushing(record, &named, first));
        let opening = if calmest_flushing(record).is_some() { "As for throughput: " } else { "" };
        common::sweep_with_opening(opening, record, &named, 0, answer);
    }
    let best = record.best_case()?;
    answer.say(absorbed(best, if record.cases.len() == 1 { "this rate" } else { named.label_of(record.best?) }));
    answer.say(stalled(record).or_else(|| unstalled(record)));
    answer.say(common::price(record, &[(best, "")]));
    Some(())
}

fn rate(case: &Case) -> Option<Finding> {
    let (synced, unsynced) = (case.summary.headline?.mean, case.rate()?);
    let text = format!(
        "Writes run at {} MB/s, with the final fsync counted ({}).",
        figure(synced),
        full_label(&case.settings)
    );
    Some(Finding::new("rate", text).with("synced_mb_per_s", synced).with("mb_per_s", unsynced))
}

fn commits(case: &Case) -> Option<Finding> {
    let (rate, p99) = (case.summary.requests_per_s?, case.summary.latency?.p99_us);
    let fitness = if p99 < WAL_P99_US { "is fast enough" } else { "is too slow" };
    let text = format!(
        "{} commits a second. One in 100 waits {} or more, which {fitness} for WAL.",
        figure(rate),
        microseconds(p99)
    );
    Some(Finding::new("commit-rate", text).with("commits_per_s", rate).with("p99_us", p99))
}

/// Flushing early is done to cut stalls, not to gain throughput, so it is judged by those first.
fn flushing(record: &Record, named: &Named, first: &Case) -> Option<Finding> {
    let (calmest, gap) = calmest_flushing(record)?;
    let case = &record.cases[calmest];
    let longest = |case: &Case| stats::mean(&case.values(Figure::LONGEST_WAIT.of));
    let (before, after) = (longest(first)?, longest(case)?);
    let way = capital(named.label_of(calmest));
    let waits = format!("the longest wait from {} to {}", microseconds(before), microseconds(after));
    let text = match gap.verdict {
        _ if before < record.run.stall_seconds? * 1e6 => {
            let few = if first.trials.iter().all(|trial| trial.stalls().is_empty()) { "no" } else { "too few" };
            format!("With {}, there are {few} stalls here for flushing to cut.", named.label_of(0))
        }
        Verdict::Faster => {
            format!("{way} cuts {waits}, and keeps {} of the throughput.", percent(versus(case, first)?.ratio))
        }
        Verdict::Undecided if gap.ratio > 1.0 => {
            format!(
                "{way} seems to cut {waits}{}",
                Contest { record, case, baseline: first, gap }.ending_by(Figure::LONGEST_WAIT)
            )
        }
        _ => format!("No other way of flushing was shown to cut the longest wait, {}.", microseconds(before)),
    };
    Some(Finding::new("flushing", text).with("longest_wait_us", [before, after]).with("versus", gap))
}

/// A page that is overwritten twice between two write-backs reaches the disk once.
fn absorbed(case: &Case, subject: &str) -> Option<Finding> {
    let written = |trial: &Trial| Some(trial.device?.written_bytes as f64);
    let reached =
        case.ratio(|trial| Some((written(trial)?, trial.bytes as f64))).filter(|&share| share < REACHED_THE_DISK)?;
    let disk = case.ratio(|trial| Some((written(trial)? / MB, trial.seconds + trial.write()?.final_sync_seconds)))?;
    let text = format!(
        "For {subject}, the page cache absorbed {} of the overwrites: the disk itself wrote {} MB/s. Raise --size to measure the disk.",
        percent((1.0 - reached).min(MOST_ABSORBED)),
        figure(disk)
    );
    Some(Finding::new("absorbed-by-cache", text).with("absorbed", 1.0 - reached).with("disk_mb_per_s", disk))
}

fn explanation(cause: Cause) -> &'static str {
    match cause {
        Cause::DirtyThrottling => {
            "the kernel pausing the writer because too much was unwritten (dirty-throttling). Start write-back sooner, with a \
             lower vm.dirty_background_bytes or PostgreSQL's *_flush_after, or raise the dirty limit"
        }
        Cause::StablePages => {
            "waiting for a page that was being written out (stable-pages). Turn off queue/stable_writes if the device keeps \
             no checksums or parity, and mount the filesystem anew; or flush less often"
        }
        Cause::Journal => {
            "waiting for the filesystem's journal. Flush early so that each commit has little to wait for, or mount with a \
             shorter commit= interval"
        }
        Cause::Reclaim => {
            "the kernel reclaiming memory. Free some, or raise vm.min_free_kbytes or the cgroup's memory limit"
        }
        Cause::SlowFlush => "the disk's own flushes. Only faster storage, or fewer flushes, will help",
        Cause::Unknown => "unknown, and nothing points to a setting that would help",
    }
}

fn stalled(record: &Record) -> Option<Finding> {
    let threshold = record.run.stall_seconds?;
    let all: Vec<&Stall> = record.trials().flat_map(Trial::stalls).collect();
    let Some(longest) = all.iter().map(|stall| stall.seconds).reduce(f64::max) else {
        return unlisted_stall(record, threshold);
    };
    let count = record.trials().filter_map(Trial::write).map(|write| write.stall_count).fold(0, u64::saturating_add);
    let time_of =
        |cause: Cause| all.iter().filter(|stall| stall.cause == cause).map(|stall| stall.seconds).sum::<f64>();
    let causes = [Cause::Reclaim, Cause::Journal, Cause::StablePages, Cause::SlowFlush, Cause::DirtyThrottling];
    let named = causes.into_iter().max_by(|&a, &b| time_of(a).total_cmp(&time_of(b)))?;
    let (lead, cause) = match time_of(named) {
        0.0 => ("The cause is", Cause::Unknown),
        time if time < time_of(Cause::Unknown) => ("Most have no known cause. The rest come from", named),
        _ => ("The main cause is", named),
    };
    let period = record.trials().find_map(|trial| stalls::period(trial.stalls()));
    let text = format!(
        "Writes stalled {} for {} or more, the longest for {}.{} {lead} {}.",
        if count == 1 { "once".into() } else { counted(count, "time") },
        seconds_text(threshold),
        seconds_text(longest),
        period.map(|period| format!(" The stalls recur every {}.", seconds_text(period))).unwrap_or_default(),
        explanation(cause)
    );
    Some(Finding::new("stalls", text).with("count", count).with("longest_seconds", longest).with("cause", cause))
}

/// A record without histograms lists no flush among its stalls, so only its longest wait can show one.
fn unlisted_stall(record: &Record, threshold: f64) -> Option<Finding> {
    let waits = record.trials().filter(|trial| trial.histogram.is_none()).filter_map(Trial::waits);
    let longest = waits.map(|waits| waits.max_us / 1e6).reduce(f64::max)?;
    if longest < threshold {
        return None;
    }
    let text = format!(
        "The longest wait for a write or its flush was {}. This record lists no flush among its stalls.",
        seconds_text(longest)
    );
    Some(Finding::new("stalls", text).with("longest_seconds", longest))
}

fn unstalled(record: &Record) -> Option<Finding> {
    let threshold = record.run.stall_seconds?;
    // A writer that flushes each write, or bypasses the cache, leaves nothing to pile up or expire.
    let piles_up = |case: &&Case| case.settings.uses_page_cache() && flush(case) != Some(Flush::Each);
    let peak = |trial: &&Trial| trial.write()?.states.iter().map(|state| state.unwritten_bytes()).max();
    let fullest = record.cases.iter().filter(piles_up).flat_map(|case| &case.trials).max_by_key(peak);
    let text = format!(
        "No write blocked for {} or more.{}",
        seconds_text(threshold),
        fullest.and_then(headroom).unwrap_or_default()
    );
    Some(Finding::new("no-stalls", text).with("stall_seconds", threshold))
}

/// How far a trial stayed from what causes stalls, and what would get there.
fn headroom(trial: &Trial) -> Option<String> {
    let write = trial.write()?;
    let peak = write.states.iter().max_by_key(|state| state.unwritten_bytes())?;
    let throttle = peak.throttle_bytes().min(stalls::strict_throttle_bytes(&write.rules).unwrap_or(u64::MAX));
    let expiry = write.rules.expiry_seconds.filter(|&expiry| trial.seconds <= expiry).map(|expiry| {
        format!(
            " The run ended before the {} dirty expiry; --time {:.0}s would pass it.",
            seconds_text(expiry),
            expiry * PAST_EXPIRY
        )
    });
    Some(format!(
        " At most {} was unwritten, and throttling starts at {}; a --size above that would reach it.{}",
        size_text(peak.unwritten_bytes()),
        size_text(throttle),
        expiry.unwrap_or_default()
    ))
}
