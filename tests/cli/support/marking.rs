//! Holds what a checkup did against what is known of its volume.

use super::has;
use super::known_volumes::{Circumstance, KnownVolume, Verdict};
use super::staging::Outcome;
use serde_json::Value;
use std::ops::RangeInclusive;

/// A checkup may overrun its budget by a tenth.
const OVERRUN: f64 = 1.1;
/// A rate may be off by this share of the truth.
const TOLERANCE: f64 = 0.05;

pub struct Figure {
    pub name: &'static str,
    /// NaN if the record lacks it.
    pub value: f64,
    pub wanted: RangeInclusive<f64>,
}

/// The time that the run took, and the rates of a steady volume.
pub fn figures(volume: &KnownVolume, outcome: &Outcome) -> Vec<Figure> {
    let most_seconds = (OVERRUN * outcome.budget_seconds * 10.0).round() / 10.0;
    let mut figures = vec![Figure { name: "seconds in all", value: outcome.seconds, wanted: 0.0..=most_seconds }];
    let Some(rates) = volume.rates else { return figures };
    for (name, field, truth) in [
        ("reads, MB/s", "mb_per_s", rates.mb_per_s),
        ("reads, IOPS", "iops", rates.iops),
        ("writes, MB/s", "write_mb_per_s", rates.write_mb_per_s),
        ("writes, IOPS", "write_iops", rates.write_iops),
    ] {
        let value = outcome.record["checkup"][field]["mean"].as_f64().unwrap_or(f64::NAN);
        figures.push(Figure { name, value, wanted: (1.0 - TOLERANCE) * truth..=(1.0 + TOLERANCE) * truth });
    }
    figures
}

fn failed_rules(outcome: &Outcome) -> Vec<&Value> {
    let Some(rules) = outcome.record["checkup"]["rules"].as_array() else { return Vec::new() };
    rules.iter().filter(|rule| rule["met"] == false).collect()
}

fn is_right(verdict: Verdict, outcome: &Outcome) -> bool {
    let Some(fit) = outcome.record["checkup"].get("fit") else { return false };
    match verdict {
        Verdict::Fit => *fit == true,
        Verdict::NotFit(name) => *fit == false && failed_rules(outcome).iter().any(|rule| rule["name"] == name),
        Verdict::CannotTell => fit.is_null(),
        Verdict::FitOrCannotTell => *fit != false,
    }
}

fn right_status(volume: &KnownVolume, outcome: &Outcome) -> i32 {
    let requires_fit = volume.flags.contains("--require fit");
    if matches!(volume.circumstance, Circumstance::Becomes(model) if model.fails) {
        1
    } else if requires_fit && outcome.record["checkup"]["fit"] != true {
        3
    } else {
        0
    }
}

/// What is wrong with the verdict and its words. A machine that was held up can be to blame for these.
pub fn faults_of_verdict(volume: &KnownVolume, outcome: &Outcome) -> Vec<String> {
    let mut faults = Vec::new();
    let report = &outcome.ended.out;
    if !is_right(volume.verdict, outcome) {
        faults.push(format!("the verdict should be {:?}", volume.verdict));
    }
    if let Some(words) = volume.says
        && !has(report, words)
    {
        faults.push(format!("the report should say {words:?}"));
    }
    if let Some(device) = &outcome.tablespace_device {
        let blames_another = failed_rules(outcome).iter().any(|rule| rule["device"] != device.as_str());
        if blames_another || !has(report, &format!("on {device} reach only")) {
            faults.push(format!("the verdict should blame {device}, and no other device"));
        }
    }
    faults
}

/// What is wrong with the way in which the run ended. Nothing excuses these.
pub fn faults_of_ending(volume: &KnownVolume, outcome: &Outcome) -> Vec<String> {
    let mut faults = Vec::new();
    let status = right_status(volume, outcome);
    if outcome.ended.status != Some(status) {
        faults.push(format!("the exit status should be {status}, and is {:?}", outcome.ended.status));
    }
    match &outcome.left_behind {
        Some(things) if things.is_empty() => {}
        Some(things) => faults.push(format!("it left behind {}", things.join(", "))),
        // Nothing can be removed from a filesystem that the disk's errors have shut down.
        None if status == 1 => {}
        None => faults.push("the filesystem can no longer be listed".into()),
    }
    faults
}
