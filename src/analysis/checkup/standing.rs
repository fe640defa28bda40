//! Where each device stands under one load, given the whole run: its first stretch, the one at the end, and any soak.

use crate::analysis::ranking::best_of;
use crate::analysis::recommendation::smallest_good;
use crate::analysis::rules::{Answer, Doubt, Load};
use crate::analysis::stretch::{self, FALL, Held, Judged};
use crate::analysis::{disturbance, soak};
use crate::record::{Case, Part, Record, Role};
use crate::stats::{Comparison, Estimate, Verdict};

pub struct Standing<'a> {
    /// `None` in an older record whose case read several devices at once.
    pub device: Option<String>,
    /// The result that counts. Where the volume fell, that is the lower one, and `fell_from` has the higher.
    pub judged: Judged,
    /// The stretch that gave that result, or that a soak went on from, and the part that holds it.
    pub case: &'a Case,
    pub part: &'a Record,
}

/// Whether a standing is of a device that holds the data, and not only `--commit-dir`.
pub fn holds_data(record: &Record, standing: &Standing) -> bool {
    !record.judges_each_device()
        || standing.device.as_ref().is_some_and(|device| record.run.data_devices.contains(device))
}

/// The parts that measure a load first, and again at the end.
pub fn parts_of(load: Load) -> [Part; 2] {
    if load.writes() { [Part::WriteRates, Part::WritesAgain] } else { [Part::ReadRates, Part::ReadsAgain] }
}

/// The load's results in every record of one part. There is one such record for each device.
fn results(record: &Record, part: Part, load: Load) -> Vec<Standing<'_>> {
    let mut results = Vec::new();
    for part in record.parts_that_are(part) {
        if let Some(case) = part.case(load.role())
            && let Some(judged) = stretch::judge(load, case, part)
        {
            results.push(Standing { device: part.device_of(case), judged, case, part });
        }
    }
    results
}

/// One standing for each device on which the load was measured.
pub fn standings(record: &Record, load: Load) -> Vec<Standing<'_>> {
    if !record.judges_each_device() {
        return of_older_record(record, load);
    }
    let [first_part, last_part] = parts_of(load);
    let mut at_the_end = results(record, last_part, load);
    let mut standings = Vec::new();
    for mut first in results(record, first_part, load) {
        if let Some(index) = at_the_end.iter().position(|again| again.device == first.device) {
            standings.push(the_one_that_counts(load, first, at_the_end.remove(index)));
            continue;
        }
        // A file grows only once, but every other rate has to be there at the end of the run too.
        if load != Load::Growth && first.judged.answer == Answer::Met {
            first.judged.answer = Answer::CannotTell(Doubt::NotRepeated);
        }
        standings.push(first);
    }
    if record.run.soak.is_some() && soak::name_of(load).is_some() {
        for standing in &mut standings {
            let soaked = soak::find(record, load, standing.device.as_deref());
            standing.judged = after_soak(standing.judged.clone(), soaked.map(|soaked| soaked.judged()));
        }
    }
    standings
}

/// The lasting rate counts, unless the volume was shown to be slower still before the soak.
fn after_soak(mut before: Judged, soaked: Option<Judged>) -> Judged {
    let Some(mut soaked) = soaked.filter(|soaked| !soaked.held.slices.is_empty()) else {
        if before.answer == Answer::Met {
            before.answer = Answer::CannotTell(Doubt::NotSoaked);
        }
        return before;
    };
    let was_slower = before.answer.met().is_some() && stretch::looks_lower(&before.held, &soaked.held);
    let only_it_failed = before.answer == Answer::Failed && soaked.answer != Answer::Failed;
    if only_it_failed || (was_slower && soaked.answer == Answer::Met) {
        return before;
    }
    // The credit may have ended before the soak began, which then saw no fall of its own.
    let highest = before.held.fell_from.unwrap_or(before.held.rate.mean);
    let was_seen_higher = before.held.fell_from.is_some() || !before.held.slices.is_empty();
    if soaked.held.fell_from.is_none() && was_seen_higher && soaked.held.rate.mean < FALL * highest {
        soaked.held.fell_from = Some(highest);
    }
    soaked
}

fn the_one_that_counts<'a>(load: Load, mut first: Standing<'a>, mut again: Standing<'a>) -> Standing<'a> {
    let before = first.judged.held.rate;
    let after = again.judged.held.rate;
    // The second look may be too short for a rate of its own, since it only has to show a fall.
    let is_lower = stretch::looks_lower(&again.judged.held, &first.judged.held);
    let is_clearly_lower = is_lower && after.high.is_some_and(|high| high < before.mean);
    let was_disturbed = disturbance::calm(&again.case.trials, again.part).0.is_empty();
    if is_clearly_lower && !was_disturbed && after.mean < FALL * before.mean {
        again.judged.held.fell_from = Some(first.judged.held.fell_from.unwrap_or(before.mean));
    }
    match (&first.judged.answer, &again.judged.answer) {
        (Answer::Failed, Answer::Failed) if is_lower => again,
        (Answer::Failed, _) => first,
        (_, Answer::Failed) => again,
        (Answer::CannotTell(Doubt::Disturbed(_)), Answer::Met) => again,
        _ if is_clearly_lower && !was_disturbed => again,
        (Answer::Met, Answer::CannotTell(doubt)) if is_lower && after.mean < load.least() => {
            first.judged.answer = Answer::CannotTell(doubt.clone());
            first
        }
        _ => first,
    }
}

/// The best rung of `bench`, unless a readahead let read(2) do clearly better. It comes with the part that holds it.
pub fn fastest_short_scan(record: &Record) -> Option<(&Case, &Record)> {
    let bench = record.finished(Part::Scans)?;
    let rung = bench.best_case().or_else(|| best_of(&bench.cases))?;
    if let Some(tune) = record.finished(Part::Readahead)
        && let Some(tuned) = smallest_good(&tune.cases, Role::Readahead)
        && let (Some(own), Some(theirs)) = (tuned.rate(), rung.rate())
        && Comparison::at_face_value(own / theirs) == Verdict::Faster
    {
        return Some((tuned, tune));
    }
    Some((rung, bench))
}

/// The case of a load that read all the devices at once, in short trials.
pub fn of_all_devices(record: &Record, load: Load) -> Option<(&Case, &Record)> {
    match load {
        Load::Scan => fastest_short_scan(record),
        Load::RandomReads => {
            let part = record.finished(Part::RandomReads)?;
            Some((part.case(Role::ManyReads)?, part))
        }
        Load::LargeWrites | Load::RandomWrites | Load::Growth => None,
    }
}

/// A record from before stretches has only short trials of reads. It is judged by their mean, as it was when it was
/// made, but on each device by itself and with the same doubts as any other.
fn of_older_record(record: &Record, load: Load) -> Vec<Standing<'_>> {
    let Some((case, part)) = of_all_devices(record, load) else { return Vec::new() };
    let Some(mb_per_s) = case.rate() else { return Vec::new() };
    let per_mb = if load.counts_requests() { case.summary.requests_per_s.unwrap_or(0.0) / mb_per_s } else { 1.0 };
    let mut rates: Vec<(Option<String>, f64)> =
        case.summary.devices.iter().map(|device| (Some(device.name.clone()), device.mb_per_s.mean)).collect();
    if rates.is_empty() {
        rates.push((part.device_of(case), mb_per_s));
    }
    let (calm, disturbance) = disturbance::calm(&case.trials, part);
    let mut standings = Vec::new();
    for (device, mb_per_s) in rates {
        let rate = mb_per_s * per_mb;
        let answer = match (stretch::not_the_disks(load, case, part), disturbance) {
            (Some(doubt), _) => Answer::CannotTell(doubt),
            _ if rate >= load.least() => Answer::Met,
            (_, Some(disturbance)) if 2 * calm.len() < case.trials.len() => {
                Answer::CannotTell(Doubt::Disturbed(disturbance))
            }
            _ => Answer::Failed,
        };
        let held = Held { rate: Estimate::exact(rate), slices: Vec::new(), fell_from: None, is_settling: false };
        standings.push(Standing { device, judged: Judged { held, answer }, case, part });
    }
    standings
}
