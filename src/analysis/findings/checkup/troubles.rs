//! What went wrong during a checkup: rates that fell, and times in which the volume stood still.

use crate::analysis::checkup::{Dip, deepest_dip, devices, standings};
use crate::analysis::rules::Load;
use crate::analysis::standstills;
use crate::analysis::words::capital;
use crate::record::{Finding, Record};
use crate::units::{counted, figure, seconds_text};

pub fn falls(record: &Record) -> Vec<Finding> {
    let several = devices(record).len() > 1;
    let mut findings = Vec::new();
    for load in Load::ALL {
        for standing in standings(record, load) {
            let Some(from) = standing.judged.held.fell_from else { continue };
            let to = standing.judged.held.rate.mean;
            let on = standing.device.as_ref().filter(|_| several).map(|name| format!(" on {name}")).unwrap_or_default();
            let mut text = format!(
                "{}{on} fell from {} to {} {} during the run.",
                capital(load.subject()),
                figure(from),
                figure(to),
                load.unit()
            );
            if findings.is_empty() {
                text += " The verdict goes by the lower figure.";
            }
            let finding =
                Finding::new("rate-fell", text).with("rule", load.rule_name()).with("device", &standing.device);
            findings.push(finding.with("from", from).with("to", to));
        }
    }
    // A fall that lasted has just been told, with better figures than short trials give.
    if findings.is_empty() {
        return [Load::Scan, Load::RandomReads].into_iter().filter_map(|load| dip(record, load)).collect();
    }
    findings
}

fn dip(record: &Record, load: Load) -> Option<Finding> {
    let Dip { part, from, to, .. } = deepest_dip(record, load)?;
    let fall = format!("from {} to {} {}", figure(from), figure(to), load.unit());
    let text = format!("For a while in the middle of the run, {} fell {fall}.", load.subject());
    let finding = Finding::new("rate-fell", text).with("rule", load.rule_name()).with("part", part.name());
    Some(finding.with("from", from).with("to", to))
}

/// One finding for each device that stalled, or one that says that none did.
pub fn stalls(record: &Record) -> Vec<Option<Finding>> {
    let devices = devices(record);
    let mut findings = Vec::new();
    for device in &devices {
        let standstills = standstills::of(record, device.as_deref());
        let count = standstills.stalls();
        let Some(longest) = standstills.longest() else { continue };
        if count == 0 {
            continue;
        }
        let subject = match device {
            Some(name) if devices.len() > 1 => name.clone(),
            _ => "The volume".into(),
        };
        let length = seconds_text(longest.seconds);
        let how = match count {
            1 => format!("once, for {length}"),
            _ => format!("{}, the longest for {length}", counted(count, "time")),
        };
        let when = longest.at_seconds.map(|at| format!(", {} into the run", seconds_text(at))).unwrap_or_default();
        let finding = Finding::new("stall", format!("{subject} stood still {how}{when}.")).with("device", device);
        findings.push(Some(finding.with("count", count).with("longest_seconds", longest.seconds)));
    }
    if findings.is_empty() && record.judges_each_device() && !record.cases.is_empty() {
        let all_watched = devices.iter().all(|device| standstills::of(record, device.as_deref()).was_watched);
        let text = if all_watched { "None of half a second or more." } else { "None showed in the trials." };
        findings.push(Some(Finding::new("no-stalls", text)));
    }
    findings
}
