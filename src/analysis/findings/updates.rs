//! `pg --workload updates`: whether the background writer helps, and what else cuts the p99.

use super::common::{Answer, Contest};
use crate::analysis::labels::Named;
use crate::analysis::ranking::against;
use crate::analysis::updates::worst_stall;
use crate::analysis::words::{capital, microseconds, waits};
use crate::record::{Case, Finding, Record, Role};
use crate::settings::Task;
use crate::stats::Verdict;
use crate::units::{grouped, percent};

const CASES_TOLD: usize = 4;

fn p99(case: &Case) -> Option<String> {
    Some(microseconds(case.summary.latency?.p99_us))
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let named = Named::new(&record.cases);
    let usual = crate::analysis::server::present(record).or(record.cases.first())?;
    let writer = writer_pair(record, usual);
    answer.say(writer.and_then(background_writer));
    if record.cases.len() > 1 {
        super::pg::choice(record, &named, answer, |baseline, answer| {
            let others = named.cases.iter().zip(against(baseline, &named.cases));
            let others = others.filter_map(|(&case, gap)| Some(Contest { record, case, baseline, gap: gap? }));
            let told = |other: &Contest| writer.is_some_and(|writer| std::ptr::eq(writer.baseline, other.case));
            others
                .filter(|other| !told(other))
                .take(CASES_TOLD)
                .for_each(|other| answer.say(effect(other, named.label_of(other.case))));
        });
    }
    answer.say(load(usual, (record.cases.len() > 1).then(|| named.label_of(usual))));
    answer.say(writers(usual));
    Some(())
}

/// The background writer at work, against a case that differs only in turning it off.
fn writer_pair<'a>(record: &'a Record, usual: &'a Case) -> Option<Contest<'a>> {
    let turned_off = |case: &Case| Some(case.settings.query()?.clone().with("bgwriter_lru_maxpages", 0));
    [usual].into_iter().chain(&record.cases).find_map(|on| {
        let off = record
            .cases
            .iter()
            .find(|off| !std::ptr::eq(*off, on) && off.settings.query().cloned() == turned_off(on))?;
        Contest::between(record, on, off)
    })
}

fn background_writer(contest: Contest) -> Option<Finding> {
    let both = format!("the p99 is {} with it and {} without", p99(contest.case)?, p99(contest.baseline)?);
    let text = match contest.gap.verdict {
        Verdict::Faster => format!("The background writer helps here: {both}."),
        Verdict::Slower => format!("The background writer hurts here: {both}."),
        Verdict::Same => format!("The background writer makes no difference here: {both}."),
        Verdict::Undecided => {
            format!("This run could not tell whether the background writer helps: {both}{}", contest.ending())
        }
    };
    let aggressive = contest
        .record
        .case(Role::BgwriterAggressive)
        .and_then(|case| Contest::between(contest.record, case, contest.baseline));
    let helps = aggressive
        .filter(|aggressive| aggressive.gap.faster() && !contest.gap.faster())
        .and_then(|aggressive| p99(aggressive.case));
    let text = match helps {
        Some(p99) => format!(
            "The background writer helps here only when aggressive, with a p99 of {p99}. At its defaults {both}."
        ),
        None => text,
    };
    Some(Finding::new("background-writer", text).with("versus", contest.gap))
}

fn effect(contest: Contest, name: &str) -> Option<Finding> {
    let (name, before, after) = (capital(name), p99(contest.baseline)?, p99(contest.case)?);
    let text = match contest.gap.verdict {
        Verdict::Faster => format!("{name} cuts the p99 from {before} to {after}."),
        Verdict::Slower => format!("{name} raises the p99 from {before} to {after}."),
        Verdict::Same => format!("{name} makes no difference to the p99."),
        Verdict::Undecided => format!("{name} gives a p99 of {after} against {before}, which may be noise."),
    };
    Some(Finding::new("update-latency", text).with("versus", contest.gap))
}

fn load(case: &Case, name: Option<&str>) -> Option<Finding> {
    let (Some(Task::Updates { rate, .. }), (stall, in_checkpoint)) = (case.settings.task(), worst_stall(case)?) else {
        return None;
    };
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
    let total = Some(counts.iter().sum::<f64>()).filter(|&total| total > 0.0)?;
    let [backend, bgwriter, checkpointer] = counts.map(|count| percent(count / total));
    let text = format!(
        "Backends wrote {backend} of the buffers themselves, the background writer {bgwriter} and checkpoints {checkpointer}."
    );
    Some(Finding::new("buffers-written", text).with("buffers_written", written))
}
