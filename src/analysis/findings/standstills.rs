//! The times in which a volume stood still, during a checkup or a soak.

use crate::analysis::checkup::devices;
use crate::analysis::standstills;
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
        let all_watched = devices(record).iter().all(|device| standstills::of(record, device.as_deref()).was_watched);
        let none = if all_watched { "None of half a second or more" } else { "None showed in the trials" };
        let text =
            if measured_writes(record) { format!("{none}.") } else { format!("{none}, but only reads were tried.") };
        findings.push(Some(Finding::new("no-stalls", text)));
    }
    findings
}

/// Many volumes stall only when they are written to.
fn measured_writes(record: &Record) -> bool {
    record.cases.iter().any(|case| case.settings.writes() && !case.trials.is_empty())
        || record.parts.iter().any(measured_writes)
}
