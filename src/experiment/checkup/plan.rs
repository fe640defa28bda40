//! The parts of a checkup, and their order.
//!
//! The figures that the verdict rests on come first, so that a short or interrupted run has them, and the rates come
//! again last, so that a volume which fell meanwhile is seen to. The parts that only describe the volume run between.

use super::timetable::Timetable;
use crate::analysis::checkup::{is_hopeless, stalls_are_hidden, standings};
use crate::analysis::rules::Load;
use crate::analysis::wal;
use crate::exit::{refusal, refuse};
use crate::experiment::lab::Lab;
use crate::experiment::parts::Slot;
use crate::experiment::stretches::{self, Rig};
use crate::experiment::{commit, paced, parts, soak};
use crate::record::{Case, Part, Record, Role};
use crate::schedule::{Hold, Measure};
use anyhow::Result;
use std::time::Duration;

/// The volume that a checkup runs on: a real one, or a simulated one in the tests. Each method describes what it works
/// on in the lab's record, and puts its cases there.
pub trait Subject {
    /// Why a part cannot run here, if it cannot.
    fn obstacle(&self, part: Part) -> Option<&anyhow::Error>;
    fn reads(&mut self, lab: &mut Lab, device: &str) -> Result<Rig>;
    fn writes(&mut self, lab: &mut Lab) -> Result<Rig>;
    /// Commits are made flat out, or else at `pace` a second.
    fn commits(&mut self, lab: &mut Lab, pace: Option<f64>) -> Result<Box<Measure<'static>>>;
    fn soak(&mut self, lab: &mut Lab) -> Result<Box<Hold<'static>>>;
    /// Runs one of the parts that the verdict does not rest on.
    fn describe(&mut self, lab: &mut Lab, part: Part) -> Result<()>;
}

const ORDER: [Part; 12] = [
    Part::Commits,
    Part::ReadRates,
    Part::WriteRates,
    Part::ServerScans,
    Part::Scans,
    Part::RandomReads,
    Part::DuringScan,
    Part::ServerCpu,
    Part::Readahead,
    Part::PacedCommits,
    Part::WritesAgain,
    Part::ReadsAgain,
];

pub fn timetable(lab: &Lab) -> Timetable {
    let budget = lab.options.budget.unwrap_or(lab.record.command.default_budget());
    Timetable {
        budget,
        is_binding: lab.options.budget.is_some() || lab.options.repeat.is_none(),
        stalls_are_hidden: false,
    }
}

/// The lab's record has to name the devices that hold the data.
pub fn run(lab: &mut Lab, subject: &mut dyn Subject) -> Result<()> {
    let mut timetable = timetable(lab);
    lab.record.run.budget_seconds = Some(timetable.budget.as_secs_f64());
    if timetable.is_binding {
        lab.observer.time_left(timetable.budget.saturating_sub(lab.clock.now()));
    }
    // The reads run once for each device, so that each is judged by itself.
    let mut parts = Vec::new();
    let mut devices = Vec::new();
    for part in ORDER {
        if let Some(why) = subject.obstacle(part) {
            lab.leave_out(part.name(), why);
            continue;
        }
        let count =
            if matches!(part, Part::ReadRates | Part::ReadsAgain) { lab.record.run.data_devices.len() } else { 1 };
        for device in 0..count {
            parts.push(part);
            devices.push(lab.record.run.data_devices[device].clone());
        }
    }
    for (index, &part) in parts.iter().enumerate() {
        if !matches!(part, Part::Commits | Part::ReadRates | Part::WriteRates) && is_hopeless(&lab.record) {
            lab.leave_out(part.name(), &too_slow());
            continue;
        }
        let earlier = earlier_record(&lab.record, part, &devices[index]).cloned();
        timetable.stalls_are_hidden = stalls_are_hidden(&lab.record);
        let slot = timetable.slot(lab.clock.now(), &parts[index..]);
        parts::run(lab, part, slot, |lab| measure(lab, subject, part, &devices[index], earlier))?;
    }
    if lab.record.parts.is_empty()
        && let Some(why) = lab.record.unavailable.get(Part::ReadRates.name())
    {
        refuse!("{why}");
    }
    soak_if_asked(lab, subject)
}

/// The soak comes last, and on top of the budget, since it leaves the volume without credit for any other part.
fn soak_if_asked(lab: &mut Lab, subject: &mut dyn Subject) -> Result<()> {
    if lab.record.run.soak.is_none() {
        return Ok(());
    }
    if is_hopeless(&lab.record) {
        lab.leave_out(Part::Soak.name(), &too_slow());
        return Ok(());
    }
    let whole = lab.record.clone();
    let slot = Slot { allowance: Duration::ZERO, deadline: None, progress: (0.0, 1.0) };
    parts::run(lab, Part::Soak, slot, |lab| {
        lab.record.run.soak = whole.run.soak;
        let mut hold = subject.soak(lab)?;
        take_settings_of_stretches(&mut lab.record, &whole);
        soak::hold_each(lab, &mut *hold)
    })
}

/// The searches of the stretches know better than a soak what fills a fast device.
fn take_settings_of_stretches(soak: &mut Record, whole: &Record) {
    for load in [Load::Scan, Load::RandomReads] {
        let standings = standings(whole, load);
        let cases = soak.cases.iter_mut().filter(|case| case.is(load.role()));
        for (case, device) in cases.zip(&whole.run.data_devices) {
            if let Some(first) = standings.iter().find(|standing| standing.device.as_ref() == Some(device)) {
                case.settings = first.case.settings.clone();
            }
        }
    }
}

fn too_slow() -> anyhow::Error {
    refusal!("the volume is so slow that the rest of the run was skipped")
}

/// The record of the part that a later one builds on.
fn earlier_record<'a>(record: &'a Record, part: Part, device: &str) -> Option<&'a Record> {
    match part {
        Part::PacedCommits => record.finished(Part::Commits),
        Part::WritesAgain => record.finished(Part::WriteRates),
        Part::ReadsAgain => record
            .parts_that_are(Part::ReadRates)
            .find(|first| first.cases.iter().any(|case| first.device_of(case).as_deref() == Some(device))),
        Part::Commits | Part::ReadRates | Part::WriteRates | Part::ServerScans | Part::ServerCpu => None,
        Part::Scans | Part::RandomReads | Part::DuringScan | Part::Readahead | Part::Soak => None,
        Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => None,
    }
}

fn measure(lab: &mut Lab, subject: &mut dyn Subject, part: Part, device: &str, earlier: Option<Record>) -> Result<()> {
    let earlier = earlier.ok_or_else(|| refusal!("the first measurement of it did not finish"));
    match part {
        Part::Commits => {
            let mut measure = subject.commits(lab, None)?;
            commit::sweep(lab, &mut *measure)
        }
        Part::ReadRates => {
            let rig = subject.reads(lab, device)?;
            stretches::hold_each(lab, rig, None)
        }
        Part::WriteRates => {
            let rig = subject.writes(lab)?;
            stretches::hold_each(lab, rig, None)
        }
        Part::Scans | Part::RandomReads | Part::DuringScan | Part::Readahead | Part::ServerScans | Part::ServerCpu => {
            subject.describe(lab, part)
        }
        Part::PacedCommits => pace_commits(lab, subject, &earlier?),
        Part::WritesAgain => {
            let first = earlier?;
            let rig = subject.writes(lab)?;
            hold_again(lab, rig, first)
        }
        Part::ReadsAgain => {
            let first = earlier?;
            let rig = subject.reads(lab, device)?;
            hold_again(lab, rig, first)
        }
        Part::Soak | Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => {
            unreachable!("{part:?} has no place in the budget")
        }
    }
}

fn pace_commits(lab: &mut Lab, subject: &mut dyn Subject, first: &Record) -> Result<()> {
    let Some(flat_out) = first.case(Role::OneWriter) else { return Ok(()) };
    let Some(pace) = paced::pace(flat_out) else { return Ok(()) };
    let mut planned = lab.options.allowance.expect("it is a part");
    // Where the flags left one writer too few commits for a verdict, more paced ones could not give one.
    if let Some(time) = lab.options.time
        && flat_out.requests() < wal::FEWEST_COMMITS
    {
        planned = planned.min(time);
    }
    let mut measure = subject.commits(lab, Some(pace))?;
    paced::run(lab, flat_out, planned, &mut *measure)
}

/// Holds the loads of `first` once more, with the settings that they had. The file does not grow a second time.
fn hold_again(lab: &mut Lab, rig: Rig, mut first: Record) -> Result<()> {
    first.cases.retain(|case| Load::of(case) != Some(Load::Growth) && !case.trials.is_empty());
    lab.record.cases.clear();
    for case in &first.cases {
        let mut again = Case::labelled(None, case.settings.clone());
        again.name = case.name.clone();
        lab.record.cases.push(again);
    }
    stretches::hold_each(lab, rig, Some(&first))
}
