//! A checkup of each volume whose right verdict is known.

use crate::setup::{Bench, check_interrupt};
use crate::support::known_volumes::KnownVolume;
use crate::support::{marking, staging};
use crate::truths::{Row, goal, truth};
use anyhow::{Context, Result};

/// What a checkup of a steady disk should take with no flags.
const DEFAULT_RUN_SECONDS: f64 = 180.0;

pub fn name(volume: &KnownVolume) -> String {
    format!("verdict: {}", volume.name)
}

pub fn measure(bench: &Bench, volume: &KnownVolume) -> Result<Vec<Row>> {
    let binary = format!("{}/seqscan", bench.root());
    let outcome = staging::run_checkup(volume, &binary).context("this machine cannot make a model disk")?;
    check_interrupt()?;

    let of_verdict = marking::faults_of_verdict(volume, &outcome);
    let of_ending = marking::faults_of_ending(volume, &outcome);
    let mut rows = vec![
        truth("faults in the verdict", of_verdict.len() as f64, 0.0..=0.0),
        truth("wrong exit status, or leftovers", of_ending.len() as f64, 0.0..=0.0),
    ];
    for figure in marking::figures(volume, &outcome) {
        rows.push(truth(figure.name, figure.value, figure.wanted));
    }
    if volume.budget_seconds.is_none() {
        rows.push(goal("seconds in all, as a goal", outcome.seconds, 0.0..=DEFAULT_RUN_SECONDS));
    }
    if rows.iter().any(Row::is_untrue) {
        println!("{}{}", outcome.ended.out, outcome.ended.err);
        for fault in of_verdict.iter().chain(&of_ending) {
            println!("  Wrong: {fault}.");
        }
    }
    Ok(rows)
}
