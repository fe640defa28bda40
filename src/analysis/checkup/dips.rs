//! Sets the parts of a checkup against each other, to find a fall in the middle of the run.
//!
//! Several parts read in the same way, at different times. Their trials are short, so only a fall that lasts for
//! several of them counts, and only a deep one can fail a rule.

use super::standing::standings;
use crate::analysis::rules::{Answer, Doubt, Load};
use crate::analysis::stretch::FALL;
use crate::analysis::{disturbance, standstills};
use crate::record::{Case, Change, Part, Record, Role, Trial};

/// Short trials wander, and a foreground takes its share, but neither halves a rate.
const DEEP: f64 = 0.5;
/// A dip has to hold for this many trials in a row, so that a stall is not taken for one.
const TRIALS_IN_A_ROW: usize = 3;

#[derive(Clone, Copy)]
pub struct Dip {
    /// The part in which it was seen.
    pub part: Part,
    /// The rate of the same way of reading, at another time of the run and during the dip.
    pub from: f64,
    pub to: f64,
    /// The load's own rate in its stretch.
    held: f64,
    load: Load,
    /// Whether that way of reading is the load's own, and not a buffered scan.
    is_of_load: bool,
}

/// The best rate within the slowest run of undisturbed trials.
fn lowest_level(load: Load, case: &Case, part: &Record) -> Option<f64> {
    let rate = if load.counts_requests() { Trial::requests_per_s } else { Trial::mb_per_s };
    let rates: Vec<f64> = disturbance::calm(&case.trials, part).0.into_iter().filter_map(rate).collect();
    rates.windows(TRIALS_IN_A_ROW).map(|run| run.iter().copied().fold(0.0, f64::max)).reduce(f64::min)
}

/// The case of a part that reads as the load does, if its depth was seen to fill the device.
fn like_the_load(load: Load, part: &Record) -> Option<&Case> {
    let case = match load {
        Load::Scan => part.case(Role::UringDirect).or(part.case(Role::LibaioDirect))?,
        _ => part.case(load.role())?,
    };
    case.probes.iter().any(|probe| probe.tried == Change::MoreInFlight).then_some(case)
}

/// Whether the volume is so bad at random reads that a few of them would take much of its time.
fn seeks(record: &Record) -> bool {
    standings(record, Load::RandomReads).iter().any(|standing| standing.judged.answer == Answer::Failed)
}

/// The deepest dip of a load that is worth telling: one that is deep, or that puts its rule in doubt.
pub fn deepest_dip(record: &Record, load: Load) -> Option<Dip> {
    // With several devices, the other parts read them all at once, so their rates are not those of any one.
    let [standing] = &standings(record, load)[..] else { return None };
    let held = standing.judged.held.rate.mean;
    // Once a soak has found the rate that lasts, a dip is only the end of the credit showing earlier.
    if record.run.soak.is_some() && standing.judged.held.fell_from.is_some() {
        return None;
    }
    // Behind a limiter that works in bursts, short trials can show any rate.
    let standstills = standstills::of(record, standing.device.as_deref());
    if standstills.was_watched && standstills.are_hidden() {
        return None;
    }
    // The search for a readahead reads as the server does, where that is known, and otherwise by plain read(2).
    let as_server = record.finished(Part::Readahead).and_then(|tune| tune.cases.first()?.settings.postgres()).is_some();
    let (part, role) = if as_server { (Part::ServerScans, Role::Sequential) } else { (Part::Scans, Role::Read8k) };
    let plain = record.finished(part).and_then(|earlier| earlier.case(role)?.rate());
    let mut dips = Vec::new();
    for own in &record.parts {
        let (case, from, is_of_load) = match (load, own.part) {
            // A foreground makes a spinning disk seek, which slows its scan by any amount.
            (Load::Scan, Some(Part::DuringScan)) if seeks(record) => continue,
            (Load::Scan, Some(Part::Scans | Part::DuringScan)) | (Load::RandomReads, Some(Part::RandomReads)) => {
                (like_the_load(load, own), Some(held), true)
            }
            (Load::Scan, Some(Part::Readahead)) => (own.case(Role::Readahead), plain, false),
            _ => continue,
        };
        if let (Some(part), Some(case), Some(from)) = (own.part, case, from)
            && let Some(to) = lowest_level(load, case, own)
        {
            let dip = Dip { part, from, to, held, load, is_of_load };
            // The rate of read(2) also goes by the latency and the CPU, so only a deep dip in it counts.
            if to < DEEP * from || (is_of_load && to < FALL * from && dip.answer() != Answer::Met) {
                dips.push(dip);
            }
        }
    }
    dips.into_iter().min_by(|a, b| (a.to / a.from).total_cmp(&(b.to / b.from)))
}

impl Dip {
    /// What the dip makes of the load's rule, if that was otherwise met.
    pub fn answer(&self) -> Answer {
        let least = self.load.least();
        if self.held * self.to / self.from >= least {
            Answer::Met
        } else if self.is_of_load && self.to < DEEP * least {
            Answer::Failed
        } else {
            Answer::CannotTell(Doubt::Dipped)
        }
    }
}
