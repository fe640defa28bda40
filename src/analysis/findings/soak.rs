//! `soak`: which rates fell, when, and to what. A checkup with `--soak` uses the same sentences.

use super::common::Answer;
use super::{doubts, standstills};
use crate::analysis::course::Fall;
use crate::analysis::price;
use crate::analysis::rules::{Disturbance, Load};
use crate::analysis::soak::{self, Soaked, Together};
use crate::analysis::words::capital;
use crate::record::{Finding, Kind, Record};
use crate::units::{figure, listed, seconds_text};

/// A fall that takes more than this share of the time before it, and more than these seconds, is not one step.
const GRADUAL_SHARE: f64 = 0.1;
const GRADUAL_SECONDS: f64 = 5.0;
/// If one load ran this many times as long as another, a single time in the headline would be wrong for one of them.
const UNEQUAL_TIMES: f64 = 1.1;

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let all = soak::all(record);
    answer.say(headline(&all)?);
    for index in 0..all.len() {
        for finding in of_load(record, &all, index) {
            answer.say(finding);
        }
    }
    answer.say(shared_cap(&all));
    for stall in standstills::seen(record) {
        answer.say(stall);
    }
    let lasting = |load| Together::of(record, load).map(|together| together.lasting);
    if let Some(costs) = price::of_rates(record, lasting(Load::Scan), lasting(Load::RandomReads)) {
        answer.say(Finding::new("price", format!("By the lasting rates, at {costs}.")));
    }
    Some(())
}

fn headline(all: &[Soaked]) -> Option<Finding> {
    let shortest = all.iter().map(|soaked| soaked.course.seconds).reduce(f64::min)?;
    let longest = all.iter().map(|soaked| soaked.course.seconds).reduce(f64::max)?;
    let fallen: Vec<&Soaked> = all.iter().filter(|soaked| soaked.course.fall.is_some()).collect();
    let is_sure = |soaked: &&Soaked| !soaked.course.may_be_a_dip() && other_cause(soaked).is_none();
    let text = if fallen.iter().any(is_sure) {
        "This volume does not keep its first speed. Plan by the rates that last.".into()
    } else if !fallen.is_empty() {
        "Cannot tell whether this volume keeps its first speed.".into()
    } else if longest > UNEQUAL_TIMES * shortest {
        let times = format!("{} to {}", seconds_text(shortest), seconds_text(longest));
        format!("No rate fell, in loads of {times}. A burst that outlasts its load would not have shown.")
    } else {
        format!("No rate fell in {}. A burst that lasts longer than that would not have shown.", seconds_text(shortest))
    };
    Some(Finding::new("soak", text).with("fell", !fallen.is_empty()))
}

/// What to say of the load at `index`.
pub fn of_load(record: &Record, all: &[Soaked], index: usize) -> Vec<Finding> {
    let soaked = &all[index];
    let mut subject = capital(soaked.load.subject());
    if let Some(device) = &soaked.device
        && all.iter().any(|other| other.device != soaked.device)
    {
        subject += &format!(" on {device}");
    }
    let mut findings = vec![match soaked.course.fall {
        Some(fall) => fell(record, soaked, &subject, fall),
        None => held(soaked, &subject),
    }];
    for dip in &soaked.course.dips {
        let text = format!(
            "After {} they dipped to {} {} for {}, and came back.",
            seconds_text(dip.at_seconds),
            figure(dip.rate),
            soaked.load.unit(),
            seconds_text(dip.seconds)
        );
        findings
            .push(Finding::new("rate-dipped", text).with("at_seconds", dip.at_seconds).with("seconds", dip.seconds));
    }
    if let Some(doubt) = soaked.not_the_disks() {
        let remedy = doubts::remedy(&doubt).unwrap_or_default();
        let text = format!("That is not the disk's rate: {}. {remedy}", doubts::cause(&doubt, "they"));
        findings.push(Finding::new("not-the-disk", text));
    }
    findings.extend(spent_credit(record, all, index));
    findings.into_iter().map(|finding| finding.with("load", soaked.name()).with("device", &soaked.device)).collect()
}

/// The credit may be that of the instance, which all of its volumes share.
pub fn shared_cap(all: &[Soaked]) -> Option<Finding> {
    all.iter().find(|soaked| soaked.course.fall.is_some())?;
    all.iter().find(|soaked| soaked.device != all[0].device)?;
    let text = "The devices were soaked one at a time, and their rates are added up. If they share a cap, as the volumes \
                of one instance do, they give less than that together.";
    Some(Finding::new("soaked-apart", text))
}

fn held(soaked: &Soaked, subject: &str) -> Finding {
    let course = &soaked.course;
    let rate = format!("{} {}", figure(course.lasting.mean), soaked.load.unit());
    let mut text = format!("{subject} held {rate} for {}", seconds_text(course.lasting_seconds()));
    if course.lasting_from > 0.0 {
        text += ", after a slower start";
    }
    text += if soaked.met_write_limit() { ", until --write-limit ended them." } else { "." };
    Finding::new("rate-held", text).with("rate", course.lasting.mean).with("seconds", course.lasting_seconds())
}

fn other_cause(soaked: &Soaked) -> Option<&'static str> {
    match soaked.disturbance()? {
        Disturbance::BusyDisk => Some("Other programs were using the disk"),
        Disturbance::BusyCpus => Some("Other programs kept the CPUs busy"),
        Disturbance::Paused => Some("The whole machine was held up"),
        // These hold a rate down from its start, and do not make it fall.
        Disturbance::CpuQuota | Disturbance::OwnCpu => None,
    }
}

fn fell(record: &Record, soaked: &Soaked, subject: &str, fall: Fall) -> Finding {
    let course = &soaked.course;
    let mut when = format!("after {}", seconds_text(fall.at_seconds));
    if course.falling_seconds() > GRADUAL_SECONDS.max(GRADUAL_SHARE * fall.at_seconds) {
        when = format!("between {} and {}", seconds_text(fall.at_seconds), seconds_text(course.lasting_from));
    }
    let mut text = format!(
        "{subject} fell from {} to {} {} {when} of full load, and stayed there for {}.",
        figure(course.first),
        figure(course.lasting.mean),
        soaked.load.unit(),
        seconds_text(course.lasting_seconds())
    );
    if let Some(cause) = other_cause(soaked) {
        text += &format!(" {cause}, which may be why. Soak it again when the machine is quiet.");
    } else if course.may_fall_further() {
        let doubt = if course.may_be_a_dip() { "tell a fall from a dip" } else { "know that they fall no further" };
        let remedy = match record.kind() {
            _ if !record.complete => "Let the soak finish.",
            _ if soaked.met_write_limit() => "Raise --write-limit.",
            Kind::Checkup => "Raise --soak.",
            _ => "Raise --time.",
        };
        text += &format!(" That is too short to {doubt}. {remedy}");
    }
    let finding = Finding::new("rate-fell", text).with("rule", soaked.load.rule_name());
    finding.with("from", course.first).with("to", course.lasting.mean).with("burst_seconds", fall.at_seconds)
}

/// Says what ran before a load, and may have spent its credit.
fn spent_credit(record: &Record, all: &[Soaked], index: usize) -> Option<Finding> {
    let soaked = &all[index];
    let mut spenders = Vec::new();
    if record.kind() == Kind::Checkup && soaked.course.fall.is_some() {
        spenders.push("the checkup".to_string());
    } else if all[..index].iter().all(|earlier| earlier.load == Load::RandomReads) && soaked.shares_credit_with_sample()
    {
        spenders.push("writing the sample".to_string());
    }
    for earlier in all[..index].iter().filter(|earlier| soaked.shares_credit_with(earlier)) {
        spenders.push(format!("the {}", earlier.load.subject()));
    }
    if spenders.is_empty() {
        return None;
    }
    let spenders = capital(&listed(spenders));
    let effect = if soaked.course.fall.is_some() { "a longer burst" } else { "a burst" };
    let subject = soaked.load.subject();
    let mut text = format!("{spenders} may have spent credit first, so after a rest {subject} may get {effect}.");
    if index > 0 && record.kind() == Kind::Soak {
        text += &format!(" To see, soak with --load {} alone.", soaked.name());
    }
    Some(Finding::new("credit-spent", text))
}
