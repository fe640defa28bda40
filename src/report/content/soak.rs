//! The rate of each load of a soak over time, with its fall marked.

use crate::analysis::soak::{self, Soaked};
use crate::analysis::words::capital;
use crate::record::Record;
use crate::report::document::{Block, Chart, Mark, Section, Timeline};
use crate::units::seconds_text;

pub fn sections(record: &Record) -> Vec<Section> {
    let all = soak::all(record);
    let mut sections = Vec::new();
    for soaked in &all {
        let mut heading = capital(soaked.load.subject());
        if let Some(device) = &soaked.device
            && all.iter().any(|other| other.device != soaked.device)
        {
            heading += &format!(" on {device}");
        }
        let heading = format!("{heading}: {} over {}", soaked.load.unit(), seconds_text(soaked.course.seconds));
        sections.push(Section::main(heading, drawings(soaked)));
    }
    sections
}

fn drawings(soaked: &Soaked) -> Vec<Block> {
    let (rates, interval) = soaked.series();
    if rates.len() < 2 {
        return Vec::new();
    }
    let seconds = rates.len() as f64 * interval;
    let line = rates.iter().enumerate().map(|(index, &rate)| ((index as f64 + 0.5) * interval, rate)).collect();
    let mut spans = Vec::new();
    let mut mark = None;
    if let Some(fall) = soaked.course.fall {
        spans.push((fall.at_seconds, seconds - fall.at_seconds));
        let label = format!("fell after {}", seconds_text(fall.at_seconds));
        mark = Some(Mark { share: fall.at_seconds / seconds, label });
    }
    let chart = Chart::Timeline(Timeline {
        seconds,
        unit: soaked.load.unit(),
        lines: vec![("rate", line)],
        spans,
        spans_name: "after the fall",
        ceiling: None,
    });
    vec![Block::Chart(chart), Block::Course { rates, mark }]
}
