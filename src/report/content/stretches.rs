//! The rate of each load of a checkup over its slices, first and at the end of the run.

use crate::analysis::rules::Load;
use crate::analysis::stretch;
use crate::record::{Case, Part, Record};
use crate::report::document::{Axis, Block, Chart, Curves, Section};
use crate::stats::Estimate;
use crate::units::{MB, figure};

/// One section for each load of the part `first`. `again` is the part of the checkup that repeats those loads.
pub fn sections(first: &Record, again: Part, checkup: &Record) -> Vec<Section> {
    let mut sections = Vec::new();
    for load in Load::ALL {
        let Some(case) = first.case(load.role()) else { continue };
        let device = first.device_of(case);
        let mut looks = vec![Look { when: "First", case, part: first }];
        for part in checkup.parts_that_are(again) {
            if let Some(case) = part.case(load.role())
                && part.device_of(case) == device
            {
                looks.push(Look { when: "At the end", case, part });
            }
        }
        let mut heading = format!("The rate of {}", load.subject());
        if let Some(device) = device
            && checkup.run.data_devices.len() > 1
        {
            heading += &format!(" on {device}");
        }
        sections.push(Section::detail(heading, blocks(load, &looks)));
    }
    sections
}

/// One time that a load was held.
struct Look<'a> {
    when: &'static str,
    case: &'a Case,
    part: &'a Record,
}

fn blocks(load: Load, looks: &[Look]) -> Vec<Block> {
    let mut sentences = Vec::new();
    let mut lines = Vec::new();
    for look in looks {
        let Some(judged) = stretch::judge(load, look.case, look.part) else { continue };
        let held = judged.held;
        sentences.push(format!("{}: {} {}.", look.when, figure(held.rate.mean), load.unit()));
        // A stretch that was too short for slices is one point, with its interval.
        let points = if held.slices.is_empty() { vec![(1.0, held.rate)] } else { slice_rates(load, look.case) };
        lines.push((look.when.to_lowercase(), points));
    }
    let Some(most_slices) = lines.iter().map(|(_, points)| points.len()).max() else { return Vec::new() };
    if most_slices < 2 {
        sentences.push("That was measured too briefly for a chart.".into());
        return vec![Block::Text(sentences.join(" "))];
    }
    let ticks = (1..=most_slices).map(|number| (number as f64, number.to_string())).collect();
    let x = Axis { name: "slices of about a second".into(), ticks };
    let ceiling = Some(("the rule".into(), load.baseline()));
    let chart = Chart::Curves(Curves { x, unit: load.unit().into(), log_y: false, lines, ceiling });
    vec![Block::Text(sentences.join(" ")), Block::Chart(chart)]
}

/// Each slice's number, from 1, with its rate in the load's unit. Slices before a fall are here too, to show the fall.
fn slice_rates(load: Load, case: &Case) -> Vec<(f64, Estimate)> {
    let mut points = Vec::new();
    for trial in &case.trials {
        let request_bytes = trial.bytes as f64 / trial.requests.unwrap_or(1) as f64;
        let unit_bytes = if load.counts_requests() { request_bytes } else { MB };
        // A slice of writes bears its share of the final sync, as it does in the rate that is judged.
        let sync_seconds = trial.write().map_or(0.0, |write| write.final_sync_seconds);
        let with_sync = (trial.seconds + sync_seconds) / trial.seconds;
        for slice in &trial.slices {
            let rate = slice.bytes as f64 / unit_bytes / (slice.seconds * with_sync);
            if rate.is_finite() {
                points.push(((points.len() + 1) as f64, Estimate::exact(rate)));
            }
        }
    }
    points
}
