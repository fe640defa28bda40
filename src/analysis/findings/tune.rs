//! `tune`: the readahead to have, and the block size and depth for io_uring.

use super::common::{self, Answer, Contest};
use crate::analysis::advice;
use crate::analysis::recommendation::{gain, smallest_good, smallest_good_index};
use crate::analysis::select;
use crate::analysis::words::times;
use crate::record::{Advice, Code, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, size_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    if readahead(record, answer).is_none() {
        let why = why_nothing(record, &["readahead"]);
        answer.say(Finding::new("readahead-unknown", format!("This run cannot say which readahead is best: {why}.")));
        let present = record.cases.first().and_then(|case| case.settings.readahead().bytes());
        answer.advice.push(Advice {
            setting: "readahead".into(),
            present: present.map(size_text),
            ..Advice::default()
        });
    }
    if ring(record, answer).is_none() {
        let why = why_nothing(record, &["io_uring", "direct I/O"]);
        answer.say(Finding::new(
            "ring-unknown",
            format!("This run cannot say which block size and depth suit io_uring: {why}."),
        ));
    }
    Some(())
}

/// Why a search has no result. `needs` are the keys in `unavailable` of what it cannot do without.
fn why_nothing(record: &Record, needs: &[&str]) -> &'static str {
    if needs.iter().any(|&need| record.unavailable.contains_key(need)) {
        "it could not be tried here, as the warning says"
    } else if !record.complete {
        "the search did not finish"
    } else if record.cases.iter().any(|case| !case.is_screening() && case.warns(Code::NotCold)) {
        "the reads came from a cache, as the warning says"
    } else {
        "the time ran out first, so raise --budget"
    }
}

fn readahead(record: &Record, answer: &mut Answer) -> Option<()> {
    let bytes = record.recommendation.as_ref()?.readahead?;
    let present = record.cases.first()?;
    let index = smallest_good_index(&record.cases, Role::Readahead)?;
    let chosen = &record.cases[index];
    let found = present.settings.readahead().bytes();
    let gap = gain(&record.cases, index).unwrap_or(Comparison::untested(1.0));
    let (now, value) = (found.map_or("its present values".into(), size_text), size_text(bytes));
    let contest = Contest { record, case: chosen, baseline: present, gap };
    let finalists = select::those(&record.cases, |case| case.is(Role::Readahead));
    let no_faster = |&index: &usize| gain(&record.cases, index).is_none_or(|gap| gap.is_decided() && !gap.faster());
    let (code, text) = match gap.verdict {
        Verdict::Faster => (
            "readahead-change",
            format!(
                "Set the readahead to {value}. Table scans then run {} as fast: {} MB/s, against {} at {now}.",
                times(gap.ratio),
                figure(chosen.rate()?),
                figure(present.rate()?)
            ),
        ),
        Verdict::Undecided if found != Some(bytes) => (
            "readahead-keep",
            format!("Keep the readahead at {now}. {value} {}{}", contest.outcome(&now), contest.ending()),
        ),
        Verdict::Same if finalists.iter().all(no_faster) => {
            ("readahead-keep", format!("Keep the readahead at {now}. No other value scans faster."))
        }
        _ => ("readahead-keep", format!("Keep the readahead at {now}. No other value was shown to be worth a change.")),
    };
    answer.say(Finding::new(code, text).with("readahead", bytes).with("mb_per_s", chosen.rate()).with("versus", gap));
    let mut advice = advice::readahead(&record.machine.filesystems, found, bytes, Some(gap));
    if advice.change
        && let Some(cost) = random_reads(record, answer)
    {
        advice.note = Some(format!("{cost} {}", advice.note.unwrap_or_default()));
    }
    answer.advice.push(advice);
    Some(())
}

/// Says what the new readahead does to random reads. Returns the warning, if it slows them.
fn random_reads(record: &Record, answer: &mut Answer) -> Option<String> {
    let pair = |role| match record.playing(role).collect::<Vec<_>>()[..] {
        [before, after] => Contest::between(record, after, before),
        _ => None,
    };
    let checks = [
        ("readahead-random", pair(Role::Random), "single random pages (index scans)"),
        ("readahead-runs", pair(Role::RunLength), "random runs of pages (bitmap scans)"),
    ];
    let mut costs = Vec::new();
    for (code, contest, work) in checks {
        let Some(contest) = contest else {
            answer.say(Finding::new(code, format!("Its effect on {work} was not measured.")));
            continue;
        };
        let effect = contest.effect_on(work);
        let text = if contest.gap.slower() {
            format!("But it {effect}, so weigh that against the gain.")
        } else {
            format!("It {effect}.")
        };
        // The advice mentions even a cost that was not proven.
        if Comparison::at_face_value(contest.gap.ratio) == Verdict::Slower {
            costs.push(format!("This {effect}."));
        }
        answer.say(Finding::new(code, text).with("versus", contest.gap));
    }
    answer.say(common::unsure(checks.into_iter().filter_map(|(_, contest, _)| contest)));
    if costs.is_empty() { None } else { Some(costs.join(" ")) }
}

fn ring(record: &Record, answer: &mut Answer) -> Option<()> {
    record.recommendation.as_ref()?.depth?;
    let case = smallest_good(&record.cases, Role::Ring)?;
    let (ring, rate) = (case.settings.read()?, case.rate()?);
    let block = size_text(ring.block_size);
    let text = format!("io_uring reaches {} MB/s with {block} blocks at a depth of {}.", figure(rate), ring.depth);
    answer.say(
        Finding::new("ring", text).with("mb_per_s", rate).with("block_size", ring.block_size).with("depth", ring.depth),
    );
    for (setting, value) in [("block-size", block), ("depth", ring.depth.to_string())] {
        answer.advice.push(Advice { setting: setting.into(), value: Some(value), ..Advice::default() });
    }
    answer.say(common::price(record, &[(case, "")]));
    Some(())
}
