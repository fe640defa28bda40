//! `pg --workload updates`: whether the background writer helps, and what else cuts the p99.

use super::common::{Answer, Contest};
use crate::analysis::labels::Named;
use crate::analysis::ranking::{against, versus};
use crate::analysis::updates::worst_stall;
use crate::analysis::words::{capital, microseconds, waits};
use crate::analysis::{select, server};
use crate::record::{Case, Finding, Record, Role};
use crate::settings::Task;
use crate::stats::{Comparison, Verdict};
use crate::units::{grouped, percent};

/// More sentences than this would bury the answer. The table has every case.
const CASES_TOLD: usize = 4;

fn p99(case: &Case) -> Option<String> {
    Some(microseconds(case.summary.latency?.p99_us))
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let named = Named::new(&record.cases, select::all(&record.cases));
    let usual = server::present(record).unwrap_or(0);
    let usual_case = record.cases.get(usual)?;
    answer.say(Finding::new(
        "not-for-sizing",
        "These figures only compare settings, and are no basis for sizing: the test server is scaled down so that it checkpoints all the time, and a real one is far quicker.",
    ));
    let mut already_told = None;
    if let Some((on, off, gap)) = writer_pair(&record.cases, usual) {
        answer.say(background_writer(Contest::at(record, on, off, gap)));
        already_told = Some(off);
    }
    let has_rivals = record.cases.len() > 1;
    if has_rivals {
        super::pg::choice(record, &named, answer, |baseline, answer| {
            let mut others = against(&record.cases, baseline, &named.indexes);
            others.retain(|&(index, _)| Some(index) != already_told);
            for (index, gap) in others.into_iter().take(CASES_TOLD) {
                answer.say(effect(Contest::at(record, index, baseline, gap), named.label_of(index)));
            }
        });
    }
    answer.say(load(usual_case, has_rivals.then_some(named.label_of(usual))));
    answer.say(writers(usual_case));
    Some(())
}

/// Finds a case with the background writer on and one that differs only in turning it off, and compares them. The
/// `usual` case is tried first.
fn writer_pair(cases: &[Case], usual: usize) -> Option<(usize, usize, Comparison)> {
    for on in [usual].into_iter().chain(0..cases.len()) {
        let Some(settings) = cases[on].settings.query() else { continue };
        let turned_off = settings.clone().with("bgwriter_lru_maxpages", 0);
        let off = (0..cases.len()).find(|&off| off != on && cases[off].settings.query() == Some(&turned_off));
        if let Some(off) = off
            && let Some(gap) = versus(&cases[on], &cases[off])
        {
            return Some((on, off, gap));
        }
    }
    None
}

fn background_writer(contest: Contest) -> Option<Finding> {
    let both = format!("the p99 is {} with it and {} without", p99(contest.case)?, p99(contest.baseline)?);
    let mut text = match contest.gap.verdict {
        Verdict::Faster => format!("The background writer helps here: {both}."),
        Verdict::Slower => format!("The background writer hurts here: {both}."),
        Verdict::Same => format!("The background writer makes no difference here: {both}."),
        Verdict::Undecided => {
            format!("This run could not tell whether the background writer helps: {both}{}", contest.ending())
        }
    };
    if !contest.gap.faster()
        && let Some(aggressive) = contest.record.case(Role::BgwriterAggressive)
        && versus(aggressive, contest.baseline).is_some_and(|gap| gap.faster())
        && let Some(p99) = p99(aggressive)
    {
        text = format!(
            "The background writer helps here only when aggressive, with a p99 of {p99}. At its defaults {both}."
        );
    }
    Some(Finding::new("background-writer", text).with("versus", contest.gap))
}

fn effect(contest: Contest, name: &str) -> Option<Finding> {
    let name = capital(name);
    let (before, after) = (p99(contest.baseline)?, p99(contest.case)?);
    let text = match contest.gap.verdict {
        Verdict::Faster => format!("{name} cuts the p99 from {before} to {after}."),
        Verdict::Slower => format!("{name} raises the p99 from {before} to {after}."),
        Verdict::Same => format!("{name} makes no difference to the p99."),
        Verdict::Undecided => format!("{name} gives a p99 of {after} against {before}, which may be noise."),
    };
    Some(Finding::new("update-latency", text).with("versus", contest.gap))
}

fn load(case: &Case, name: Option<&str>) -> Option<Finding> {
    let Some(Task::Updates { rate, .. }) = case.settings.task() else { return None };
    let (stall, in_checkpoint) = worst_stall(case)?;
    let text = format!(
        "At {} a second{}, updates take {}. The worst stall was {}, {} a checkpoint.",
        grouped(rate),
        name.map(|name| format!(" with {name}")).unwrap_or_default(),
        waits(case.known_latency()?),
        microseconds(stall),
        if in_checkpoint { "during" } else { "outside" }
    );
    Some(
        Finding::new("update-load", text)
            .with("latency", case.known_latency())
            .with("worst_stall_us", stall)
            .with("during_checkpoint", in_checkpoint),
    )
}

fn writers(case: &Case) -> Option<Finding> {
    let written = case.summary.buffers_written?;
    let counts = [written.backend, written.bgwriter, written.checkpointer].map(|count| count as f64);
    let total: f64 = counts.iter().sum();
    if total == 0.0 {
        return None;
    }
    let [backend, bgwriter, checkpointer] = counts.map(|count| percent(count / total));
    let text = format!(
        "Backends wrote {backend} of the buffers themselves, the background writer {bgwriter} and checkpoints {checkpointer}."
    );
    Some(Finding::new("buffers-written", text).with("buffers_written", written))
}
