//! Gives every rule of a checkup its answer, on every device that it applies to.

use super::dips::deepest_dip;
use super::standing::{holds_data, parts_of, standings};
use crate::analysis::flushes::{self, Flushes};
use crate::analysis::rules::{Answer, Doubt, Load};
use crate::analysis::{standstills, wal};
use crate::record::{Case, Part, Record, Role};

/// A volume that is this many times short of a rule is not worth the rest of the budget.
const HOPELESS: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// No request ends in an error.
    Errors,
    Stalls,
    /// The flushes are not dropped on their way to the medium.
    Flushes,
    Commits,
    Rate(Load),
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        let mut all =
            [Self::Errors, Self::Stalls, Self::Flushes, Self::Commits].into_iter().chain(Load::ALL.map(Self::Rate));
        all.find(|rule| rule.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Errors => "errors",
            Self::Stalls => "stall",
            Self::Flushes => "flushes",
            Self::Commits => "commit-p99",
            Self::Rate(load) => load.rule_name(),
        }
    }

    /// A plural, to be the subject of a sentence.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Errors => "errors",
            Self::Stalls => "stalls",
            Self::Flushes => "flushes",
            Self::Commits => "commits",
            Self::Rate(load) => load.subject(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub rule: Rule,
    pub device: Option<String>,
    /// A rate is in its load's unit, and a time in seconds.
    pub measured: Option<f64>,
    pub answer: Answer,
}

/// The commits of one part, with the record of that part.
fn commits(record: &Record, part: Part, role: Role) -> Option<(&Case, &Record)> {
    let own = record.parts_that_are(part).next()?;
    Some((own.case(role).filter(|case| !case.trials.is_empty())?, own))
}

/// Every device that the run worked on. An older record has one entry without a name, for all of them.
pub fn devices(record: &Record) -> Vec<Option<String>> {
    if !record.judges_each_device() {
        return vec![None];
    }
    let mut names: Vec<Option<String>> = record.run.data_devices.iter().cloned().map(Some).collect();
    if let Some((case, part)) = commits(record, Part::Commits, Role::OneWriter)
        && !names.contains(&part.device_of(case))
    {
        names.push(part.device_of(case));
    }
    names
}

/// Why a part gave no figure.
fn why_missing(record: &Record, part: Part) -> Doubt {
    if let Some(why) = record.unavailable.get(part.name()) {
        return Doubt::LeftOut(why.clone());
    }
    for own in record.parts_that_are(part) {
        if let Some(why) = own.unavailable.get(Part::OVERWRITES) {
            return Doubt::LeftOut(why.clone());
        }
    }
    if record.complete { Doubt::TooShort } else { Doubt::Unfinished }
}

fn rule_on_rate(record: &Record, load: Load, rulings: &mut Vec<Ruling>) {
    let rule = Rule::Rate(load);
    let standings = standings(record, load);
    for standing in &standings {
        // A device that holds only WAL gets no checkpoints, so it needs no random writes.
        if load == Load::RandomWrites && !holds_data(record, standing) {
            continue;
        }
        let mut rate = standing.judged.held.rate.mean;
        let mut answer = standing.judged.answer.clone();
        if answer == Answer::Met
            && let Some(dip) = deepest_dip(record, load)
        {
            answer = dip.answer();
            if answer == Answer::Failed {
                rate = dip.to;
            }
        }
        rulings.push(Ruling { rule, device: standing.device.clone(), measured: Some(rate), answer });
    }
    if !record.judges_each_device() {
        if standings.is_empty() {
            let part = if load == Load::Scan { Part::Scans } else { Part::RandomReads };
            rulings.push(Ruling {
                rule,
                device: None,
                measured: None,
                answer: Answer::CannotTell(why_missing(record, part)),
            });
        }
        return;
    }
    for device in &record.run.data_devices {
        if standings.iter().any(|standing| standing.device.as_ref() == Some(device)) {
            continue;
        }
        let written_elsewhere = load.writes() && !standings.is_empty();
        let doubt = if written_elsewhere { Doubt::Elsewhere } else { why_missing(record, parts_of(load)[0]) };
        rulings.push(Ruling { rule, device: Some(device.clone()), measured: None, answer: Answer::CannotTell(doubt) });
    }
}

fn rules_on_commits(record: &Record, rulings: &mut Vec<Ruling>) {
    let Some((case, part)) = commits(record, Part::Commits, Role::OneWriter) else {
        let answer = Answer::CannotTell(why_missing(record, Part::Commits));
        rulings.push(Ruling { rule: Rule::Commits, device: None, measured: None, answer });
        return;
    };
    let device = part.device_of(case);
    // Flushes that could not be checked have no ruling. The verdict names them among what it did not check.
    let flushed = match flushes::of(case, part) {
        Flushes::Dropped(_) => Some(Answer::Failed),
        Flushes::Reach | Flushes::Unneeded(_) => Some(Answer::Met),
        // An older record was not held to this, and keeps its verdict.
        Flushes::Cached(_) if record.judges_each_device() => Some(Answer::CannotTell(Doubt::CacheAnswers)),
        Flushes::Cached(_) | Flushes::Unchecked(_) => None,
    };
    if let Some(answer) = flushed {
        rulings.push(Ruling { rule: Rule::Flushes, device: device.clone(), measured: None, answer });
    }
    let paced = commits(record, Part::PacedCommits, Role::PacedCommits);
    let mut answer = wal::judge_unpaced(case, part);
    if record.judges_each_device() {
        answer = wal::judge((case, part), paced, &standstills::of(record, device.as_deref()));
        if paced.is_none() && answer == Answer::CannotTell(Doubt::TooShort) {
            answer = Answer::CannotTell(why_missing(record, Part::PacedCommits));
        }
    }
    let measured = wal::worse_p99(case, paced.map(|(paced, _)| paced)).value.map(|us| us / 1e6);
    rulings.push(Ruling { rule: Rule::Commits, device, measured, answer });
}

/// The gravest rules come first, which is the order in which a verdict names them.
pub fn rulings(record: &Record) -> Vec<Ruling> {
    let answer = if record.device_error { Answer::Failed } else { Answer::Met };
    let mut rulings = vec![Ruling { rule: Rule::Errors, device: None, measured: None, answer }];
    for device in devices(record) {
        let standstills = standstills::of(record, device.as_deref());
        let answer = standstills.against_stall_rule();
        // An older record was not watched for stalls, so it can fail this rule but not meet it.
        if record.judges_each_device() || answer != Answer::Met {
            let measured = Some(standstills.longest().map_or(0.0, |longest| longest.seconds));
            rulings.push(Ruling { rule: Rule::Stalls, device, measured, answer });
        }
    }
    rules_on_commits(record, &mut rulings);
    for load in Load::ALL {
        if record.judges_each_device() || !load.writes() {
            rule_on_rate(record, load, &mut rulings);
        }
    }
    rulings
}

/// Whether a rule on MB/s has failed so badly that the volume is not worth measuring further.
pub fn is_hopeless(record: &Record) -> bool {
    [Load::Scan, Load::Growth].into_iter().any(|load| {
        standings(record, load).iter().any(|standing| {
            standing.judged.answer == Answer::Failed && HOPELESS * standing.judged.held.rate.mean < load.baseline()
        })
    })
}
