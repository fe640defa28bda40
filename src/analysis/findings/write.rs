//! `write`: what the disk wrote, any fall of the rate, and the stalls with their causes.

use super::common::{self, Answer, Contest};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::questions::calmest_flushing;
use crate::analysis::ranking::versus;
use crate::analysis::rules::WAL_P99_US;
use crate::analysis::summary::disk_mb_per_s;
use crate::analysis::words::{capital, microseconds};
use crate::analysis::{select, shifts, stalls};
use crate::record::{Case, Cause, Figure, Finding, Record, Stall, Trial};
use crate::settings::Flush;
use crate::stats::{self, Verdict};
use crate::units::{counted, figure, percent, seconds_text, size_text};

/// If less than this share of the written bytes reached the disk, the rate is partly that of the page cache.
const REACHED_THE_DISK: f64 = 0.8;
/// The flusher wakes only now and then, so a run must last this many times the dirty expiry to be sure to meet it.
const PAST_EXPIRY: f64 = 1.5;

fn flush(case: &Case) -> Option<Flush> {
    Some(case.settings.write()?.flush)
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let first = record.cases.first()?;
    let named = Named::new(&record.cases, select::all(&record.cases));
    let best = record.best_case()?;
    let absorbed = Absorbed::of(best);
    if record.cases.len() > 1 {
        if let Some(absorbed) = absorbed {
            let disk = figure(absorbed.disk_mb_per_s);
            answer.say(
                absorbed.finding(best, &format!("With {}, the disk wrote {disk} MB/s. ", named.label_of(record.best?))),
            );
        }
        answer.say(flushing(record, &named, first));
        let opening = if calmest_flushing(record).is_some() { "As for throughput: " } else { "" };
        common::sweep_with_opening(opening, record, &named, 0, answer);
    } else {
        answer.say(if flush(first) == Some(Flush::Each) { commits(first) } else { rate(record, first) });
        answer.say(absorbed.and_then(|absorbed| absorbed.finding(first, "")));
    }
    answer.say(fall(record, &named));
    answer.say(stalled(record).or_else(|| unstalled(record)));
    if let Some(mut price) = common::price(record, &[(best, "")]) {
        if absorbed.is_some() {
            price.text += " That goes by the page cache's rate, not the disk's.";
        }
        answer.say(price);
    }
    Some(())
}

fn rate(record: &Record, case: &Case) -> Option<Finding> {
    let (synced, unsynced) = (case.summary.headline?.mean, case.rate()?);
    let way = full_label(&case.settings);
    let disk = disk_mb_per_s(case);
    let overwrote = |trial: &Trial| REACHED_THE_DISK * trial.bytes as f64 > record.dataset.bytes as f64;
    let text = if let Some(absorbed) = Absorbed::of(case) {
        format!("The disk wrote {} MB/s ({way}).", figure(absorbed.disk_mb_per_s))
    } else if disk.is_none() && case.settings.uses_page_cache() && case.trials.iter().any(overwrote) {
        format!(
            "What the disk wrote cannot be counted here. The page cache took {} MB/s, with the final fsync counted \
             ({way}). Use --io direct to measure the disk.",
            figure(synced)
        )
    } else {
        format!("The disk wrote {} MB/s, with the final fsync counted ({way}).", figure(synced))
    };
    let finding = Finding::new("rate", text).with("synced_mb_per_s", synced).with("mb_per_s", unsynced);
    Some(finding.with("disk_mb_per_s", disk))
}

/// The first fall within a trial, with both rates.
fn fall(record: &Record, named: &Named) -> Option<Finding> {
    for (index, case) in record.cases.iter().enumerate() {
        let Some(shift) = case.trials.iter().filter_map(shifts::within).find(|shift| shift.is_fall()) else { continue };
        let subject = if record.cases.len() == 1 {
            "The rate".into()
        } else {
            format!("With {}, the rate", named.label_of(index))
        };
        let meaning = if case.settings.uses_page_cache() && flush(case) != Some(Flush::Each) {
            "The first figure may be the page cache's."
        } else {
            "Expect the lower figure of a long load."
        };
        let (before, after) = (figure(shift.before), figure(shift.after));
        let text = format!("{subject} fell from {before} to {after} MB/s during a trial. {meaning}");
        return Some(
            Finding::new("rate-fell", text).with("before_mb_per_s", shift.before).with("after_mb_per_s", shift.after),
        );
    }
    None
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

/// The overwrites that never reached the disk. A page that is overwritten twice between two write-backs gets there once.
#[derive(Clone, Copy)]
struct Absorbed {
    share: f64,
    disk_mb_per_s: f64,
}

impl Absorbed {
    fn of(case: &Case) -> Option<Self> {
        let reached = case.ratio(|trial| Some((trial.device?.written_bytes as f64, trial.bytes as f64)))?;
        if reached >= REACHED_THE_DISK {
            return None;
        }
        Some(Self { share: 1.0 - reached, disk_mb_per_s: disk_mb_per_s(case)? })
    }

    /// Its sentence follows one that gives the disk's rate, which may be the `opening`.
    fn finding(self, case: &Case, opening: &str) -> Option<Finding> {
        let text = format!(
            "{opening}The page cache absorbed the rest of {} MB/s. Raise --size or use --io direct to find the disk's limit.",
            figure(case.summary.headline?.mean)
        );
        Some(
            Finding::new("absorbed-by-cache", text)
                .with("absorbed", self.share)
                .with("disk_mb_per_s", self.disk_mb_per_s),
        )
    }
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
    let longest = record.trials().filter_map(Trial::waits).map(|waits| waits.max_us / 1e6).fold(0.0, f64::max);
    let mut text = if longest < threshold {
        format!("No write blocked for {} or more.", seconds_text(threshold))
    } else {
        format!(
            "No write stalled. The longest took {}, which is about what this disk needs for the test's own blocks and queue.",
            seconds_text(longest)
        )
    };
    text += &fullest.and_then(headroom).unwrap_or_default();
    Some(Finding::new("no-stalls", text).with("stall_seconds", threshold))
}

/// How far a trial stayed from what causes stalls, and what would get there.
fn headroom(trial: &Trial) -> Option<String> {
    let write = trial.write()?;
    let peak = write.states.iter().max_by_key(|state| state.unwritten_bytes())?;
    let throttle = peak.throttle_bytes().min(stalls::strict_throttle_bytes(&write.rules).unwrap_or(u64::MAX));
    if peak.unwritten_bytes() >= throttle {
        return None;
    }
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

#[cfg(test)]
mod tests {
    use crate::record::{Case, Code, Counts, DeviceActivity, Kind, Record, Series, Trial, WriteTrial};
    use crate::settings::{Engine, Flush, Io, Pattern, WriteSettings};

    /// A record of one trial with these MB in each second, of which the disk got `disk_mb` in all.
    fn derived(io: Io, each_second: Vec<u64>, disk_mb: Option<u64>) -> Record {
        let settings = WriteSettings {
            engine: Engine::Sync,
            io,
            block_size: 1 << 20,
            depth: 1,
            pattern: Pattern::Random,
            run_length: 1,
            flush: Flush::None,
            directory: String::new(),
        };
        let bytes: Vec<u64> = each_second.iter().map(|mb| mb * 1_000_000).collect();
        let trial = Trial {
            bytes: bytes.iter().sum(),
            seconds: bytes.len() as f64,
            series: Some(Series { interval_seconds: 1.0, bytes }),
            device: disk_mb.map(|mb| DeviceActivity { written_bytes: mb * 1_000_000, ..DeviceActivity::default() }),
            counts: Counts::Write { write: WriteTrial::default(), stalls: Vec::new() },
            ..Trial::default()
        };
        let cases = vec![Case { trials: vec![trial], ..Case::labelled(None, settings) }];
        let mut record = Record { complete: true, cases, ..Record::of(Kind::Write) };
        crate::analysis::derive(&mut record);
        record
    }

    #[test]
    fn it_leads_with_what_the_disk_wrote() {
        let findings = derived(Io::Buffered, vec![1221; 10], Some(128)).findings;
        assert!(findings[0].text.starts_with("The disk wrote 12.8 MB/s ("), "{findings:?}");
        assert_eq!(findings[0].figures["synced_mb_per_s"], 1221.0);
        assert!(findings[1].text.starts_with("The page cache absorbed the rest of 1,221 MB/s."));

        let uncounted = derived(Io::Buffered, vec![1221; 10], None).findings;
        assert!(uncounted[0].text.starts_with("What the disk wrote cannot be counted here."));
    }

    #[test]
    fn a_fall_is_told_with_both_rates_wherever_it_comes() {
        for fast_seconds in [4, 7, 22, 39] {
            let rates = [vec![200; fast_seconds], vec![115], vec![30; 44 - fast_seconds]].concat();
            let record = derived(Io::Direct, rates, None);
            let told = &record.findings[1];
            assert_eq!(told.code, "rate-fell");
            assert_eq!([&told.figures["before_mb_per_s"], &told.figures["after_mb_per_s"]], [200.0, 30.0]);
            assert!(record.cases[0].warns(Code::Unsteady));
        }
    }

    #[test]
    fn one_freeze_is_no_fall() {
        for at in 0..43 {
            let rates = [vec![200; at], vec![0, 0], vec![200; 43 - at]].concat();
            assert!(!derived(Io::Direct, rates, None).cases[0].warns(Code::Unsteady), "{at}");
        }
    }
}
