//! The block that `advise` gives to paste, the one that undoes it, and the evidence.

use super::evidence::Rows;
use super::{curves, planner};
use crate::analysis::advice::{AT_RESTART, RELOAD, sql_text};
use crate::analysis::changes::{self, Query};
use crate::analysis::{advise, words};
use crate::record::{Advice, Part, Record, Role};
use crate::report::document::{Block, Section, Table};
use crate::settings::COMBINE_CAP;
use crate::stats;
use crate::units::{listed, seconds_text};

pub fn sections(record: &Record) -> Vec<Section> {
    let mut sections = to_paste(record);
    sections.push(together(record));
    sections.extend(record.finished(Part::EachChange).map(each_change));
    if let Some(tune) = record.finished(Part::Readahead) {
        for (role, scans) in [(Role::ReadaheadScreening, "Table"), (Role::SerialScreening, "Serial")] {
            let tried = Rows::new(tune.playing(role).filter(|case| case.rate().is_some()));
            if !tried.cases.is_empty() {
                sections
                    .push(Section::detail(format!("{scans} scans, by readahead"), curves::rate_charts(&tried, &[])));
            }
        }
    }
    if let Some(part) = record.finished(Part::Planner) {
        sections.extend(planner::of_plans(part).into_iter().map(|section| Section { detail: true, ..section }));
    }
    sections
}

fn is_of_device(advice: &Advice) -> bool {
    advice.setting == "readahead"
}

fn needs_restart(advice: &Advice) -> bool {
    is_of_device(advice) || advice.note.as_deref() == Some(AT_RESTART)
}

/// A comment on what a change gains, and on when it takes effect.
fn remark(advice: &Advice) -> String {
    let gain = advice.effect.map(|effect| words::times(effect.ratio)).unwrap_or_default();
    let when = if needs_restart(advice) { "Needs a restart" } else { "Needs no restart" };
    format!("# By itself: {} {gain} as fast. {when}.", advice.work.unwrap_or("table scans"))
}

/// The statements are seqscan's own, and hold nothing that a shell expands between double quotes.
fn through_psql(statement: &str) -> String {
    format!("sudo -u postgres psql -c \"{}\"", statement.trim_end_matches(';'))
}

/// The lines of all the changes as one script for a shell. `lines` picks those that apply one, or those that undo it.
fn script(changes: &[&Advice], lines: impl Fn(&Advice) -> Vec<String>) -> Vec<String> {
    let mut script = Vec::new();
    for advice in changes {
        for line in lines(advice).into_iter().filter(|line| line != RELOAD) {
            script.push(if is_of_device(advice) || line.starts_with('#') { line } else { through_psql(&line) });
        }
    }
    if !changes.iter().all(|advice| is_of_device(advice)) {
        script.push(through_psql(RELOAD));
    }
    let waiting: Vec<String> = changes.iter().filter(|one| needs_restart(one)).map(|one| one.setting.clone()).collect();
    if !waiting.is_empty() {
        script.push(format!("# Then restart the server, for {}.", listed(waiting)));
    }
    script
}

fn to_paste(record: &Record) -> Vec<Section> {
    let changes: Vec<&Advice> = record.advice.iter().filter(|advice| advice.change).collect();
    if changes.is_empty() {
        return Vec::new();
    }
    let apply = script(&changes, |advice| [vec![remark(advice)], advice.apply.clone()].concat());
    let undo = script(&changes, |advice| advice.undo.clone());
    let caveat =
        "RESET goes back to postgresql.conf. If ALTER SYSTEM has set any of these before, note those values first.";
    let mut undoing = vec![Block::Code(undo)];
    if !changes.iter().all(|advice| is_of_device(advice)) {
        undoing.push(Block::Text(caveat.into()));
    }
    vec![Section::main("To apply it, paste this as root", [Block::Code(apply)]), Section::main("To undo it", undoing)]
}

fn together(record: &Record) -> Section {
    let Some((part, tried)) = advise::accepted(record) else { return Section::empty() };
    let time = |index: usize| stats::mean(&part.cases[index].values(|trial| Some(trial.seconds))).map(seconds_text);
    let table = Table::new("cold query", tried.iter().map(|tried| tried.query.words().to_string()))
        .column("at the defaults", tried.iter().map(|tried| time(tried.baseline)))
        .column("as advised", tried.iter().map(|tried| time(tried.case)))
        .column("speed", tried.iter().map(|tried| Some(words::ratio(tried.gap))));
    Section::detail("All the changes together", [Block::Table(table)])
}

fn each_change(part: &Record) -> Section {
    let all = changes::each_alone(part);
    let names = all.iter().map(|alone| format!("{} = {}", alone.change.name(), alone.change.value()));
    let mut table = Table::new("against the defaults", names);
    for query in Query::ALL {
        let cells = all.iter().map(|alone| Some(words::ratio(alone.on.iter().find(|one| one.query == query)?.gap)));
        table = table.column(query.words(), cells);
    }
    Section::detail("Each change by itself", [Block::Table(table)])
}

/// The advised settings of the server, as a file for its `include`.
pub fn conf(record: &Record) -> Vec<String> {
    let settings = record.advise.as_ref().map(|advised| advised.settings.clone()).unwrap_or_default();
    let mut lines = Vec::new();
    for advice in record.advice.iter().filter(|advice| advice.change) {
        lines.extend([String::new(), remark(advice)]);
        if is_of_device(advice) {
            lines.push("# The readahead belongs to the device, so set it in a shell:".into());
            lines.extend(advice.apply.iter().map(|line| format!("#   {line}")));
        }
        for (name, value) in &settings {
            if *name == advice.setting || (name == COMBINE_CAP && advice.setting == "io_combine_limit") {
                lines.push(format!("{name} = {}", sql_text(value)));
            }
        }
    }
    if lines.is_empty() {
        lines.push(if record.complete { "# No change is advised." } else { "# The run did not finish." }.into());
    }
    lines
}
