//! The rates that fell during a checkup or its soak, and what is known of the others.

use crate::analysis::checkup::{Dip, deepest_dip, devices, standings};
use crate::analysis::rules::Load;
use crate::analysis::words::capital;
use crate::analysis::{advice, findings, soak};
use crate::record::{Finding, Record};
use crate::units::figure;

/// The findings on the loads of the soak that `fell`, or on those that did not.
fn of_soak(record: &Record, fell: bool) -> Vec<Finding> {
    let all = soak::all(record);
    let mut found = Vec::new();
    for index in (0..all.len()).filter(|&index| all[index].course.fall.is_some() == fell) {
        found.extend(findings::soak::of_load(record, &all, index));
    }
    found
}

/// The rates that held in the soak, or that there was none where one is called for.
pub fn bursts(record: &Record) -> Vec<Option<Finding>> {
    let mut disks = record.machine.filesystems.iter().flat_map(|filesystem| &filesystem.devices);
    if record.run.soak.is_none() && disks.any(|disk| disk.is_virtual) && !record.cases.is_empty() {
        let command = format!("seqscan soak {}", advice::quoted(record.run.path.as_deref().unwrap_or(".")));
        let text = format!("Bursts were not tested, and a virtual or cloud disk may slow down later: run `{command}`.");
        return vec![Some(Finding::new("bursts-untested", text).with("command", command))];
    }
    of_soak(record, false).into_iter().map(Some).collect()
}

pub fn all(record: &Record) -> Vec<Finding> {
    let several = devices(record).len() > 1;
    let mut findings = of_soak(record, true);
    if !findings.is_empty() {
        findings.push(Finding::new(
            "lasting-rates",
            "For these, the verdict, the prices and the forecasts go by the lower rate.",
        ));
    }
    findings.extend(findings::soak::shared_cap(&soak::all(record)));
    for load in Load::ALL {
        for standing in standings(record, load) {
            let Some(from) = standing.judged.held.fell_from else { continue };
            if soak::find(record, load, standing.device.as_deref()).is_some_and(|soaked| soaked.course.fall.is_some()) {
                continue;
            }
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
