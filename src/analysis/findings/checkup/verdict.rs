//! The sentences that open a checkup: fit, not fit or cannot tell; why; and what that does not cover.

use crate::analysis::checkup::{Rule, Ruling, devices};
use crate::analysis::findings::doubts;
use crate::analysis::flushes::{self, Flushes};
use crate::analysis::rules::{Answer, Doubt, LONG_STALL, Load, WAL_P99_US};
use crate::analysis::words::{microseconds, times};
use crate::analysis::{standstills, warnings};
use crate::record::{Advice, Checkup, Finding, Part, Record, Role};
use crate::settings::{Required, Requirement};
use crate::units::{counted, figure, listed, seconds_text};

/// A smaller gain from the readahead is told with the readahead, and not in the verdict.
const WORTH_A_HEADLINE: f64 = 1.1;
/// A scan that could be this many times as fast is worth a word, where no readahead was tried.
const LARGE_GAP: f64 = 2.0;

pub fn of(record: &Record, checkup: &Checkup, rulings: &[Ruling], advice: &[Advice]) -> Option<Finding> {
    // A run that was refused, or stopped at once, has nothing to give a verdict on.
    if record.cases.is_empty() && checkup.fit != Some(false) {
        return None;
    }
    let change = change(advice);
    let mut sentences = Vec::new();
    let unmet: Vec<Requirement> = checkup
        .requirements
        .iter()
        .filter(|result| !result.met)
        .filter_map(|result| Requirement::parse(&result.text).ok())
        .collect();
    // The verdict itself says why a bare `fit` is not met.
    if unmet.iter().any(|requirement| requirement.figure != Required::Fit) {
        let unmet = unmet.iter().map(Requirement::in_words);
        sentences.push(format!("Fails what you require: {}. By the usual rules:", listed(unmet)));
    }
    let fit =
        if record.first_reads.is_empty() { "Fit for PostgreSQL" } else { "Fit for PostgreSQL once it has loaded" };
    sentences.push(match (checkup.fit, &change) {
        (Some(true), Some(change)) => format!("{fit}, with one change: {change}."),
        (Some(true), None) => format!("{fit}."),
        (Some(false), _) => not_fit(record, rulings),
        (None, _) => cannot_tell(record, rulings),
    });
    if let Some(change) = change
        && checkup.fit != Some(true)
    {
        sentences.push(format!("One change helps: {change}."));
    }
    let more = [untried_readahead(record, checkup), commits_elsewhere(record), Some(scope(record, checkup, rulings))];
    sentences.extend(more.into_iter().flatten());
    let finding = Finding::new("verdict", sentences.join(" ")).with("fit", checkup.fit);
    Some(finding.with("seconds", record.run.measuring_seconds).with("not_checked", not_checked(record, checkup)))
}

fn change(advice: &[Advice]) -> Option<String> {
    let worthwhile = advice.iter().find(|advice| advice.effect.is_some_and(|gain| gain.ratio >= WORTH_A_HEADLINE))?;
    Some(format!("set the readahead to {}", worthwhile.value.as_ref()?))
}

/// ` on nvme1n1`, where the run worked on several devices.
fn on_device(record: &Record, ruling: &Ruling) -> String {
    let several = devices(record).len() > 1 || record.machine.filesystems.len() > 1;
    match &ruling.device {
        Some(device) if several => format!(" on {device}"),
        _ => String::new(),
    }
}

fn failure(record: &Record, ruling: &Ruling) -> String {
    let on = on_device(record, ruling);
    let measured = ruling.measured.unwrap_or(0.0);
    match ruling.rule {
        Rule::Errors => "the volume returned an I/O error".into(),
        Rule::Stalls => {
            let stalls = standstills::of(record, ruling.device.as_deref()).stalls();
            if measured >= LONG_STALL || stalls < 2 {
                format!("the volume stood still for {}{on}", seconds_text(measured))
            } else {
                format!("the volume stood still {}{on}, for up to {}", counted(stalls, "time"), seconds_text(measured))
            }
        }
        Rule::Flushes => format!("flushes{on} do not reach the medium, so a power cut would lose commits"),
        Rule::Commits => format!("more than 1 commit in 100{on} takes over {}", microseconds(WAL_P99_US)),
        Rule::Rate(load) => {
            let standard = if load == Load::Growth { "a load needs" } else { "a basic cloud volume has" };
            let rate = format!("{} {}", figure(measured), load.unit());
            format!("{}{on} reach only {rate}, and {standard} {}", load.subject(), figure(load.baseline()))
        }
    }
}

fn not_fit(record: &Record, rulings: &[Ruling]) -> String {
    let failed = rulings.iter().filter(|ruling| ruling.answer == Answer::Failed);
    let reasons: Vec<String> = failed.map(|ruling| failure(record, ruling)).collect();
    format!("Not fit for PostgreSQL: {}.", reasons.join("; "))
}

/// The rules without an answer, gathered under their causes.
fn doubts_of(record: &Record, rulings: &[Ruling]) -> Vec<(Doubt, Vec<String>)> {
    let mut groups: Vec<(Doubt, Vec<String>)> = Vec::new();
    let is_of_writes = |ruling: &Ruling| matches!(ruling.rule, Rule::Rate(load) if load.writes());
    for ruling in rulings {
        let Answer::CannotTell(doubt) = &ruling.answer else { continue };
        // Where all three kinds of write were left out, they are one thing to the reader.
        let has_any_write_rate = rulings
            .iter()
            .any(|other| is_of_writes(other) && other.device == ruling.device && other.measured.is_some());
        let subject = if is_of_writes(ruling) && !has_any_write_rate { "writes" } else { ruling.rule.subject() };
        let on = if matches!(doubt, Doubt::LeftOut(_) | Doubt::Unfinished) {
            String::new()
        } else {
            on_device(record, ruling)
        };
        let subject = format!("{subject}{on}");
        match groups.iter_mut().find(|(known, _)| known == doubt) {
            Some((_, subjects)) if subjects.contains(&subject) => {}
            Some((_, subjects)) => subjects.push(subject),
            None => groups.push((doubt.clone(), vec![subject])),
        }
    }
    groups
}

fn cannot_tell(record: &Record, rulings: &[Ruling]) -> String {
    let mut causes = Vec::new();
    let mut remedies = Vec::new();
    for (doubt, subjects) in doubts_of(record, rulings) {
        causes.push(doubts::cause(&doubt, &listed(subjects)));
        if let Some(remedy) = doubts::remedy(&doubt)
            && !remedies.contains(&remedy)
        {
            remedies.push(remedy);
        }
    }
    let opening = format!("Cannot tell whether this volume is fit for PostgreSQL: {}.", causes.join("; "));
    let mut sentences = vec![opening.as_str()];
    sentences.extend(remedies);
    sentences.join(" ")
}

fn untried_readahead(record: &Record, checkup: &Checkup) -> Option<String> {
    let best = checkup.mb_per_s?.mean;
    let gap = match &checkup.postgres {
        Some(server) => best.min(server.cpu_mb_per_s.unwrap_or(best)) / server.mb_per_s.present,
        None => best / checkup.present_mb_per_s?.mean,
    };
    if gap < LARGE_GAP || record.finished(Part::Readahead).is_some() || checkup.fit != Some(true) {
        return None;
    }
    Some(format!("Scans could be {} as fast as they are now, but no other readahead was tried.", times(gap)))
}

fn commits_elsewhere(record: &Record) -> Option<String> {
    let place = record.finished(Part::Commits)?.machine.filesystems.first()?;
    if record.machine.filesystems.iter().any(|own| own.device_name() == place.device_name()) {
        return None;
    }
    Some(format!("Commits were measured on another device, in {}.", place.directories.first()?))
}

fn not_checked(record: &Record, checkup: &Checkup) -> Vec<String> {
    let mut unchecked = Vec::new();
    if !record.judges_each_device() {
        unchecked.push("writes or short stalls (writes were not measured when this record was made)".into());
    } else if devices(record).iter().any(|device| !standstills::of(record, device.as_deref()).was_watched) {
        unchecked.push("all of the run for stalls (the kernel keeps no counters for this filesystem)".into());
    }
    if let Some(part) = record.finished(Part::Commits)
        && let Some(case) = part.case(Role::OneWriter)
        && let Flushes::Unchecked(why) = flushes::of(case, part)
    {
        unchecked.push(format!("that flushes reach the medium ({why})"));
    }
    if warnings::may_be_unwritten(record) {
        unchecked.push("that this device's blocks were ever written".into());
    }
    if !record.first_reads.is_empty() {
        unchecked.push("whether a cache below the OS helped the second reads".into());
    }
    if checkup.fit != Some(false) || unchecked.is_empty() {
        let unfallen = record.soak.iter().filter(|result| !result.fell);
        unchecked.push(match unfallen.map(|result| result.lasting_seconds).reduce(f64::min) {
            Some(seconds) => format!("whether the rates that held last beyond {}", seconds_text(seconds)),
            None if record.soak.is_empty() => "whether these rates last for hours".into(),
            None => "whether the rates fall again later".into(),
        });
    }
    if checkup.fit != Some(false) && !record.soak.is_empty() {
        unchecked.push("random writes and commits without credit".into());
    }
    unchecked
}

fn scope(record: &Record, checkup: &Checkup, rulings: &[Ruling]) -> String {
    let unchecked = listed(not_checked(record, checkup));
    let mut text = match record.run.measuring_seconds {
        Some(seconds) => format!("This run looked for {}, and did not check {unchecked}.", seconds_text(seconds)),
        None => format!("This run did not check {unchecked}."),
    };
    // Where the verdict is "cannot tell", it has just named these.
    let unjudged: Vec<String> = doubts_of(record, rulings).into_iter().flat_map(|(_, subjects)| subjects).collect();
    if checkup.fit == Some(false) && !unjudged.is_empty() {
        text += &format!(" It could not judge {}.", listed(unjudged));
    }
    text
}
