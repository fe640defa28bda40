//! `advise`: what to change, what all of that gains, and a line on each setting.

use super::checkup::readahead;
use super::common::{Answer, Contest};
use super::server_scan;
use crate::analysis::advice::{self, sql_text, weigh, with_sql};
use crate::analysis::advise::{
    PAGE_COST, accepted, harm_beside_others, has_enough_trials, is_needless, is_to_blame, page_cost_advice,
    page_cost_harms, page_cost_loss, proposed, standing, winners,
};
use crate::analysis::changes::{self, Alone, Tried};
use crate::analysis::planner::DEFAULT_COST;
use crate::analysis::server_scan::{readahead_advice, reading};
use crate::analysis::words::{sentence, times};
use crate::record::{Advice, Finding, Part, Record};
use crate::settings::Chosen;
use crate::stats::Comparison;
use crate::units::{counted, listed, size_text};

/// Each setting of the server that is tried by itself, with its topic in the report.
const SETTINGS: [(&str, &str); 4] = [
    ("io_method", "I/O method"),
    ("io_workers", "I/O workers"),
    ("io_combine_limit", "Read size"),
    ("effective_io_concurrency", "Prefetching"),
];

/// A query that takes this many times as long is worth a word.
const NOTICEABLE: f64 = 1.1;

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let advised = record.advise.as_ref()?;
    let server = advised.postgres.as_ref()?;
    let mut lines: Vec<(&str, Finding)> = Vec::new();

    if let Some(together) = together(record) {
        lines.push(("Together", together));
    }
    lines.push(("Table scans", Finding::new("scan-rate", server_scan::rate(record, server))));
    lines.extend(server_scan::forecast(record, server).map(|finding| ("Table scans", finding)));
    lines.push(("Scan limit", server_scan::limit(record, server, None)));

    let (advice, findings) = on_readahead(record);
    answer.advice.push(advice);
    lines.extend(findings.into_iter().map(|finding| ("Readahead", finding)));
    for (setting, topic) in SETTINGS {
        if let Some((advice, finding)) = on_server_setting(record, setting) {
            answer.advice.push(advice);
            lines.push((topic, finding));
        }
    }
    if record.finished(Part::EachChange).is_none() {
        lines.push(("I/O settings", left_out(record, Part::EachChange)));
    }
    let (advice, finding) = on_page_cost(record);
    answer.advice.push(advice);
    lines.push(("Page cost", finding));
    let scope = "Memory and WAL sizes are not this command's subject. Every query was cold, and ran alone.";
    lines.push(("Not covered", Finding::new("scope", scope)));

    answer.say(headline(record, server.version, &answer.advice));
    for (topic, finding) in lines {
        answer.say(finding.with("topic", topic));
    }
    Some(())
}

/// Whether every setting of the server got a clear answer, and the readahead too if it was tried.
fn is_conclusive(record: &Record) -> bool {
    let Some(each) = record.finished(Part::EachChange) else { return false };
    let page_cost = record.finished(Part::Planner).and_then(|part| part.page_cost.as_ref()?.suggested);
    proposed(record).is_empty()
        && has_enough_trials(each)
        && !changes::tried(each).iter().any(Tried::may_gain)
        && record.finished(Part::Readahead).is_none_or(readahead::is_settled)
        && (page_cost == Some(DEFAULT_COST) || page_cost_harms(record))
}

fn headline(record: &Record, version: u32, advice: &[Advice]) -> Finding {
    let mut orders = Vec::new();
    for advice in advice.iter().filter(|advice| advice.change) {
        let article = if advice.setting == "readahead" { "the " } else { "" };
        orders.push(format!("{article}{} to {}", advice.setting, advice.value.as_deref().unwrap_or_default()));
    }
    let count = orders.len() as u64;
    let mut text = if count > 0 {
        format!("For PostgreSQL {version} on this volume, make {}: set {}.", counted(count, "change"), listed(orders))
    } else if is_conclusive(record) {
        format!("Change nothing: no setting that was tried beats PostgreSQL {version}'s defaults on this volume.")
    } else {
        format!("No change is advised for PostgreSQL {version}, but not every setting got an answer. See each below.")
    };
    if record.finished(Part::Readahead).is_none() {
        text += " The readahead, which often gains most, was not tried.";
    }
    Finding::new("advice", text).with("changes", count)
}

fn effect(part: &Record, tried: &Tried) -> String {
    Contest::at(part, tried.case, tried.baseline, tried.gap).effect_on(tried.query.words())
}

fn together(record: &Record) -> Option<Finding> {
    let (part, tried) = accepted(record)?;
    let text = format!(
        "Against the defaults, on a real server with a table of {}, the advice {}.",
        size_text(record.server.as_ref()?.relations.first()?.bytes),
        listed(tried.iter().map(|tried| effect(part, tried)))
    );
    Some(Finding::new("together", text).with("together", record.advise.as_ref()?.together))
}

fn left_out(record: &Record, part: Part) -> Finding {
    let why = record.unavailable.get(part.name()).map_or("the run ended first", String::as_str);
    Finding::new("left-out", format!("Not tried: {why}.")).with("part", part.name())
}

fn why_withdrawn(record: &Record, change: &Chosen) -> String {
    if is_needless(record, change) {
        return "it adds nothing to the other changes".into();
    }
    if change.name() == PAGE_COST && page_cost_harms(record) {
        return format!("one query then takes {} as long", times(page_cost_loss(record).unwrap_or(1.0)));
    }
    match harm_beside_others(record, change) {
        Some(_) if change.name() == PAGE_COST => "it was chosen beside a change that was withdrawn".into(),
        Some((part, harm)) if is_to_blame(record, change, &harm) => {
            format!("a set that has it {}", effect(part, &harm))
        }
        Some((part, harm)) => format!("the set {}, and the cause was not found", effect(part, &harm)),
        None => "there was no time to try it beside the others; raise --budget".into(),
    }
}

/// Takes back a change that gained by itself but does not stand. Gives the sentence that says why.
fn withdraw(record: &Record, advice: &mut Advice) -> Option<Finding> {
    if !record.advise.as_ref()?.withdrawn.contains(&advice.setting) {
        return None;
    }
    let change = match winners(record).into_iter().find(|change| change.name() == advice.setting) {
        Some(change) => change,
        None => Chosen::server(&advice.setting, advice.value.as_ref()?),
    };
    let why = why_withdrawn(record, &change);
    let present = advice.present.clone();
    let now = present.as_deref().unwrap_or("the present values");
    let text = format!("Keep {} at {now}. {} gains by itself, but {why}.", change.name(), change.value());
    *advice =
        Advice { setting: change.name().into(), value: present.clone(), present, tried: true, ..Advice::default() };
    Some(Finding::new("withdrawn", text).with("setting", change.name()))
}

fn on_readahead(record: &Record) -> (Advice, Vec<Finding>) {
    let Some(mut advice) = readahead_advice(record) else {
        let present = record.machine.filesystems.first().and_then(|filesystem| filesystem.readahead).map(size_text);
        let advice = Advice { setting: "readahead".into(), present, ..Advice::default() };
        return (advice, vec![left_out(record, Part::Readahead)]);
    };
    if let Some(finding) = withdraw(record, &mut advice) {
        return (advice, vec![finding]);
    }
    let mut findings: Vec<Finding> = readahead::findings(record, Some(&advice)).into_iter().flatten().collect();
    // What it does to the other queries was tried on the real server, with the other changes.
    findings.retain(|finding| !["readahead-random", "readahead-runs"].contains(&finding.code));
    if advice.change
        && let Some((_, server)) = reading(record)
    {
        let text = format!("That is for a table of {}, by the server's own reads.", size_text(server.table_bytes));
        findings.insert(1.min(findings.len()), Finding::new("readahead-table", text));
    }
    (advice, findings)
}

/// `None` if the version does not have the setting.
fn on_server_setting(record: &Record, setting: &str) -> Option<(Advice, Finding)> {
    let part = record.finished(Part::EachChange)?;
    let present = record.server.as_ref()?.settings.get(setting)?.clone();
    let mut values = changes::each_alone(part);
    values.retain(|alone| alone.change.name() == setting);
    let winners = changes::winners(part);
    let Some(winner) = winners.iter().find(|winner| winner.change.name() == setting) else {
        let gain = (!values.is_empty()).then_some(Comparison::untested(1.0));
        let text = format!("Keep {setting} at {present}. {}", why_kept(record, part, &values, &winners));
        return Some((weigh(setting, Some(present.clone()), present, gain), Finding::new("setting-keep", text)));
    };
    let best = winner.best()?;
    let mut advice = weigh(setting, Some(present), winner.change.value(), Some(best.gap));
    if let Some(finding) = withdraw(record, &mut advice) {
        return Some((advice, finding));
    }
    advice.work = Some(best.query.words());
    advice.note = advice::needs_restart(setting).then(|| advice::AT_RESTART.into());
    advice = advice::with_combine_cap(with_reset(advice), &record.advise.as_ref()?.settings);
    let effects = listed(winner.on.iter().map(|tried| effect(part, tried)));
    let text = format!("Set {setting} to {}. By itself, that {effects}.", winner.change.value());
    Some((advice, Finding::new("setting-change", text).with("setting", setting).with("versus", best.gap)))
}

/// The present value is only the scratch server's, so the undoing takes the line out instead of setting that.
fn with_reset(advice: Advice) -> Advice {
    let present = advice.present.clone();
    let value = sql_text(advice.value.as_deref().unwrap_or_default());
    Advice { present, ..with_sql(Advice { present: None, ..advice }, &value) }
}

fn why_kept(record: &Record, part: &Record, values: &[Alone], winners: &[Alone]) -> String {
    let mut text = if values.is_empty() {
        "No other value was tried.".into()
    } else if let Some(rival) = values.iter().find(|alone| alone.best().is_some() && alone.harm().is_none()) {
        let choice = changes::choice_of(rival.change.name());
        let winner = winners.iter().find(|winner| changes::choice_of(winner.change.name()) == choice);
        let instead = winner.map_or("", |winner| winner.change.name());
        format!(
            "{} helps too, but no more than the change of {instead}, and only one of the two can apply.",
            rival.change.value()
        )
    } else if let Some((alone, best, harm)) = values.iter().find_map(|one| Some((one, one.best()?, one.harm()?))) {
        format!("{} {}, but {}.", alone.change.value(), effect(part, best), effect(part, harm))
    } else if let Some(open) = values.iter().flat_map(|alone| &alone.on).find(|tried| tried.may_gain()) {
        format!("{} {}, but time ran out. Raise --budget.", open.changes[0].value(), effect(part, open))
    } else {
        let tried = listed(values.iter().map(|alone| alone.change.value()));
        format!("With no other change, {tried} showed no gain of a tenth or more.")
    };
    if values.iter().any(|alone| alone.change.name() == "io_method")
        && let Some(why) = record.unavailable.get("io_method io_uring")
    {
        text += &format!(" {}", sentence(&format!("io_uring was not tried: {why}")));
    }
    text
}

fn on_page_cost(record: &Record) -> (Advice, Finding) {
    let unknown = Advice { setting: PAGE_COST.into(), ..Advice::default() };
    let Some(planner) = record.finished(Part::Planner) else { return (unknown, left_out(record, Part::Planner)) };
    let codes = ["page-cost-change", "page-cost-keep", "page-cost-withheld"];
    let told = planner.findings.iter().find(|finding| codes.contains(&finding.code)).cloned();
    let mut finding = told.unwrap_or_else(|| left_out(record, Part::Planner));
    let mut advice = page_cost_advice(record).cloned().unwrap_or(unknown);
    if let Some(finding) = withdraw(record, &mut advice) {
        return (advice, finding);
    }
    if advice.change {
        let beside_others = standing(record).iter().any(|change| change.name() != PAGE_COST);
        finding.text += if beside_others { " That is with the other changes made." } else { "" };
        if let Some(loss) = page_cost_loss(record).filter(|&loss| loss >= NOTICEABLE) {
            finding.text += &format!(" One query takes {} as long as before.", times(loss));
        }
        finding.text += " Tables that are mostly cached need a lower value.";
        advice = Advice { work: Some("the worst-planned query"), ..with_reset(advice) };
    }
    (advice, finding)
}
