//! Sets the parts of a checkup against each other, to find a fall in the middle of the run.
//!
//! Several parts scan in the same way, at different times. Their trials are short, so only a deep fall that lasts for
//! several of them counts.

use super::standing::standings;
use crate::analysis::disturbance;
use crate::analysis::rules::{Answer, Doubt, Load};
use crate::record::{Case, Part, Record, Role, Trial};

/// Short trials wander, and a foreground takes its share, but neither halves a rate.
const DIP: f64 = 0.5;
/// A dip has to hold for this many trials in a row, so that a stall or a limiter's wait is not taken for one.
const TRIALS_IN_A_ROW: usize = 3;

#[derive(Clone, Copy)]
pub struct Dip {
    /// The part in which it was seen.
    pub part: Part,
    /// The MB/s of the same way of scanning, at another time of the run and during the dip.
    pub from: f64,
    pub to: f64,
    /// Whether that way is the fastest scan, which the rule is about.
    is_fastest: bool,
}

/// The best rate within the slowest run of undisturbed trials.
fn lowest_level(case: &Case, part: &Record) -> Option<f64> {
    let rates: Vec<f64> = disturbance::calm(&case.trials, part).0.into_iter().filter_map(Trial::mb_per_s).collect();
    rates.windows(TRIALS_IN_A_ROW).map(|run| run.iter().copied().fold(0.0, f64::max)).reduce(f64::min)
}

fn queued_scan(part: &Record) -> Option<&Case> {
    part.case(Role::UringDirect).or(part.case(Role::LibaioDirect))
}

pub fn deepest_dip(record: &Record) -> Option<Dip> {
    // With several devices, the other parts read them all at once, so their rates are not those of any one.
    let [scan] = &standings(record, Load::Scan)[..] else { return None };
    let fastest = scan.judged.held.rate.mean;
    let plain = record.finished(Part::Scans).and_then(|bench| bench.case(Role::Read8k)?.rate());
    let mut dips = Vec::new();
    for own in &record.parts {
        let (case, from, is_fastest) = match own.part {
            // A foreground makes a spinning disk seek, which slows its scan by any amount.
            Some(Part::DuringScan) if seeks(record) => continue,
            Some(Part::Scans | Part::DuringScan) => (queued_scan(own), Some(fastest), true),
            Some(Part::Readahead) => (own.case(Role::Readahead), plain, false),
            _ => continue,
        };
        if let (Some(part), Some(case), Some(from)) = (own.part, case, from)
            && let Some(to) = lowest_level(case, own)
            && to < DIP * from
        {
            dips.push(Dip { part, from, to, is_fastest });
        }
    }
    dips.into_iter().min_by(|a, b| (a.to / a.from).total_cmp(&(b.to / b.from)))
}

/// Whether the volume is so bad at random reads that a few of them would take much of its time.
fn seeks(record: &Record) -> bool {
    standings(record, Load::RandomReads).iter().any(|standing| standing.judged.answer == Answer::Failed)
}

impl Dip {
    /// What the dip makes of a rule on scans that was otherwise met, at `fastest` MB/s.
    pub fn answer(&self, fastest: f64) -> Answer {
        let least = Load::Scan.least();
        if fastest * self.to / self.from >= least {
            Answer::Met
        } else if self.is_fastest && self.to < DIP * least {
            Answer::Failed
        } else {
            Answer::CannotTell(Doubt::Dipped)
        }
    }
}
