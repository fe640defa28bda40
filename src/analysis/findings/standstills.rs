//! The times in which a volume stood still, during a checkup or a soak.

use crate::analysis::checkup::devices;
use crate::analysis::standstills;
use crate::analysis::words::some_of;
use crate::record::{Finding, Record};
use crate::units::{counted, seconds_text};

/// One finding for each device that stalled.
pub fn seen(record: &Record) -> Vec<Finding> {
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
        findings.push(finding.with("count", count).with("longest_seconds", longest.seconds));
    }
    findings
}

/// The same, or one that says that none did.
pub fn seen_or_none(record: &Record) -> Vec<Option<Finding>> {
    let mut findings: Vec<Option<Finding>> = seen(record).into_iter().map(Some).collect();
    if findings.is_empty() && record.judges_each_device() && !record.cases.is_empty() {
        findings.push(Some(none_seen(record)));
    }
    findings
}

fn none_seen(record: &Record) -> Finding {
    let devices = devices(record);
    let mut none = "None of half a second or more";
    let mut only_read = Vec::new();
    for device in &devices {
        let standstills = standstills::of(record, device.as_deref());
        if !standstills.was_watched {
            none = "None showed in the trials";
        }
        if !standstills.was_written {
            only_read.push(device.clone().unwrap_or_default());
        }
    }
    let text = if only_read.is_empty() {
        format!("{none}.")
    } else if only_read.len() == devices.len() {
        format!("{none}, but only reads were tried.")
    } else {
        format!("{none}, but only reads were tried on {}.", some_of(only_read))
    };
    Finding::new("no-stalls", text)
}
