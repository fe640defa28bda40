//! `tune`: the readahead to have, and the block size and depth for io_uring.

use super::common::{self, Answer, Contest};
use crate::analysis::advice;
use crate::analysis::recommendation::{
    Gain, SMALL_GAIN, deciding, gains, smallest_good, smallest_good_index, window_fits,
};
use crate::analysis::select;
use crate::analysis::words::{roughly, times};
use crate::record::{Advice, Case, Code, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, listed, size_text};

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
    answer.say(untried(record));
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
    let index = smallest_good_index(&record.cases, Role::Readahead)?;
    let gains = gains(&record.cases, index);
    let gain =
        deciding(&gains).unwrap_or(Gain { present: 0, chosen: index, gap: Comparison::untested(1.0), work: None });
    let (present, chosen, gap) = (&record.cases[gain.present], &record.cases[gain.chosen], gain.gap);
    let found = present.settings.readahead().bytes();
    let (now, value) = (found.map_or("its present values".into(), size_text), size_text(bytes));
    let contest = Contest { record, case: chosen, baseline: present, gap };
    let (code, text) = if gap.faster() {
        let mut rates = contest.basis();
        if rates.is_empty() {
            rates = format!(": {} MB/s, against {} at {now}", figure(chosen.rate()?), figure(present.rate()?));
        }
        let scans = match present.settings.postgres() {
            Some(server) => format!("PostgreSQL {}'s {} then read", server.version, gain.work.unwrap_or("scans")),
            None => "Table scans then run".into(),
        };
        let mut text = format!("Set the readahead to {value}. {scans} {} as fast{rates}.", times(gap.ratio));
        text += &other_scans(record, &gains, gain);
        ("readahead-change", text)
    } else if !gap.is_decided() && Comparison::at_face_value(gap.ratio) == Verdict::Faster {
        let looked = format!("{value} looked about {} as fast as {now}{}", roughly(gap.ratio), contest.basis());
        ("readahead-keep", format!("Undecided. {looked}{}", why_undecided(contest)))
    } else {
        ("readahead-keep", no_gain(record, &now))
    };
    answer.say(Finding::new(code, text).with("readahead", bytes).with("mb_per_s", chosen.rate()).with("versus", gap));
    let mut advice = advice::readahead(&record.machine.filesystems, found, bytes, Some(gap));
    advice.work = advice.effect.and(gain.work);
    if advice.change
        && let Some(cost) = random_reads(record, answer)
    {
        advice.note = Some(format!("{cost} {}", advice.note.unwrap_or_default()));
    }
    answer.advice.push(advice);
    Some(())
}

/// A sentence on the kind of scan that the advice does not go by, if two were tried.
pub fn other_scans(tune: &Record, gains: &[Gain], told: Gain) -> String {
    match gains.iter().find(|gain| gain.chosen != told.chosen) {
        Some(&Gain { present, chosen, gap, work: Some(work) }) => {
            format!(" It {}.", Contest::at(tune, chosen, present, gap).effect_on(work))
        }
        _ => String::new(),
    }
}

/// The end of a sentence on an undecided contest.
fn why_undecided(contest: Contest) -> String {
    // A run without a precision ended on its --repeat, not on its time.
    if contest.record.run.precision.is_some()
        && let Some(remedy) = contest.remedy()
    {
        return format!(", but time ran out. {remedy}");
    }
    contest.ending()
}

/// What to say when the value that was picked did not look faster than the present one, which is called `now`.
fn no_gain(record: &Record, now: &str) -> String {
    let mut contests = Vec::new();
    for index in select::those(&record.cases, |case| case.is(Role::Readahead)) {
        for gain in gains(&record.cases, index) {
            contests.push(Contest::at(record, gain.chosen, gain.present, gain.gap));
        }
    }
    let is_open =
        |contest: &&Contest| !contest.gap.is_decided() && contest.gap.high.is_none_or(|high| high > SMALL_GAIN);
    if let Some(&open) = contests.iter().filter(is_open).max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio)) {
        format!("Undecided. No readahead looked much faster than the present {now}{}", why_undecided(open))
    } else if contests.iter().all(|contest| contest.gap.is_decided() && !contest.gap.faster()) {
        format!("Keep the readahead at {now}. No other value that was tried scans faster.")
    } else {
        format!("Keep the readahead at {now}. No other value was shown to be worth a change.")
    }
}

/// Names the readaheads that got no trial, with the reason.
fn untried(record: &Record) -> Option<Finding> {
    if !record.complete {
        return None;
    }
    let bytes = |case: &Case| case.settings.readahead().bytes();
    let scans = || record.playing(Role::Readahead).chain(record.playing(Role::ReadaheadScreening));
    let tried: Vec<u64> = scans().filter(|case| !case.trials.is_empty()).filter_map(bytes).collect();
    let mut untried: Vec<u64> = scans().filter_map(bytes).filter(|size| !tried.contains(size)).collect();
    untried.sort_unstable();
    untried.dedup();
    if untried.is_empty() {
        return None;
    }
    let best_mb_per_s = scans().flat_map(|case| case.scores()).reduce(f64::max)?;
    let budget = record.run.budget_seconds?;
    let windows = u64::from(record.cases[0].settings.postgres().map_or(1, |server| server.processes()));
    let largest_tried = *tried.iter().max()?;
    let (too_large, no_time): (Vec<u64>, Vec<u64>) =
        untried.iter().partition(|&&size| size > largest_tried && !window_fits(size * windows, best_mb_per_s, budget));
    let mut sentences = Vec::new();
    if let Some(&smallest) = too_large.first() {
        sentences.push(format!(
            "Readaheads from {} up were not tried: this disk is too slow to read them several times in a trial.",
            size_text(smallest)
        ));
    }
    if !no_time.is_empty() {
        sentences.push(format!("There was no time to try {}.", listed(no_time.into_iter().map(size_text))));
    }
    Some(Finding::new("readahead-untried", sentences.join(" ")).with("readaheads", untried))
}

/// Says what the new readahead does to random reads. Returns the warning, if it slows them.
fn random_reads(record: &Record, answer: &mut Answer) -> Option<String> {
    let pair = |role| match record.playing(role).collect::<Vec<_>>()[..] {
        [before, after] => Contest::between(record, after, before),
        _ => None,
    };
    // An older record has shuffled runs of pages in place of a server's bitmap scan.
    let bitmap = match record.case(Role::RunLength).map(|case| case.settings.postgres()) {
        Some(Some(server)) => format!("PostgreSQL {}'s bitmap scans", server.version),
        Some(None) => "random runs of pages".into(),
        None => "bitmap scans".into(),
    };
    let checks = [
        ("readahead-random", pair(Role::Random), "single random pages (index scans)"),
        ("readahead-runs", pair(Role::RunLength), bitmap.as_str()),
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
