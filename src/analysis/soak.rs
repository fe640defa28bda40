//! What a soak shows for each load: when its lasting rate is known, and how far that can be trusted.

use super::course::Course;
use super::disturbance;
use super::rules::{Answer, Disturbance, Doubt, Load, ONE_REQUEST};
use super::stretch::{self, FALL, Held, Judged};
use crate::record::{Case, Kind, Record, SoakResult, Steady, Trial};
use crate::settings::SoakLoad;
use crate::units::MB;

/// A load moves on once its lower rate has held for twice as long as it took to get there, within these seconds.
/// A dip is seldom longer.
const PROOF_SECONDS: (f64, f64) = (30.0, 300.0);
/// A longer `--time` asks for more proof: this share of it.
const PROOF_SHARE_OF_TIME: f64 = 0.05;
/// The lasting rate has to be known to within this share.
const PRECISION: f64 = 0.03;
/// A rate that may fall further still meets its rule while it is this many times as high.
const SAFE_LEAD: f64 = 2.0;
/// The end of a burst is known only roughly, so only this share of it is sure to have had the first rate.
const SURELY_IN_BURST: f64 = 0.9;
/// Writing the sample is worth a word once it took this share of the time that the burst then had.
const SAMPLE_SHARE_OF_BURST: f64 = 0.05;

/// One load on one device. Its course is in the load's own unit.
pub struct Soaked<'a> {
    pub load: Load,
    pub device: Option<String>,
    pub course: Course,
    case: &'a Case,
    trial: &'a Trial,
    /// The record that holds the case.
    soak: &'a Record,
}

/// The name of a load in `--load`, if a soak can hold it.
pub fn name_of(load: Load) -> Option<SoakLoad> {
    match load {
        Load::Scan => Some(SoakLoad::Scan),
        Load::RandomReads => Some(SoakLoad::Random),
        Load::LargeWrites => Some(SoakLoad::Write),
        Load::RandomWrites | Load::Growth => None,
    }
}

/// The bytes of one unit of a load's rate: a request, or a MB.
fn unit_bytes(load: Load, trial: &Trial) -> f64 {
    if load.counts_requests() { trial.bytes as f64 / trial.requests.unwrap_or(1).max(1) as f64 } else { MB }
}

/// Until the final sync, a write may have reached only a cache. So each second is stretched by its share of that time.
fn with_sync(trial: &Trial) -> f64 {
    1.0 + trial.write().map_or(0.0, |write| write.final_sync_seconds) / trial.seconds
}

/// The rate of each whole interval, and the seconds of one.
fn series(load: Load, trial: &Trial) -> (Vec<f64>, f64) {
    let Some(series) = &trial.series else { return (Vec::new(), trial.seconds) };
    let per_byte = 1.0 / unit_bytes(load, trial) / series.interval_seconds / with_sync(trial);
    (series.whole_intervals().iter().map(|&bytes| bytes as f64 * per_byte).collect(), series.interval_seconds)
}

impl<'a> Soaked<'a> {
    fn of(case: &'a Case, soak: &'a Record) -> Option<Self> {
        let load = Load::of(case).filter(|&load| name_of(load).is_some())?;
        let trial = case.trials.first().filter(|trial| trial.bytes > 0 && trial.seconds > 0.0)?;
        let (rates, interval) = series(load, trial);
        let overall = trial.bytes as f64 / unit_bytes(load, trial) / trial.seconds / with_sync(trial);
        let course = Course::of(&rates, interval).unwrap_or(Course::brief(overall, trial.seconds));
        Some(Self { load, device: soak.device_of(case), course, case, trial, soak })
    }

    pub fn name(&self) -> SoakLoad {
        name_of(self.load).expect("only such loads are soaked")
    }

    /// The rate of each interval, and the seconds of one.
    pub fn series(&self) -> (Vec<f64>, f64) {
        series(self.load, self.trial)
    }

    /// Whether it is the load that was running when the soak was interrupted, failed or was saved.
    fn was_cut_short(&self) -> bool {
        let latest = self.soak.trials().last();
        !self.soak.complete && latest.is_some_and(|latest| latest.start_seconds == self.trial.start_seconds)
    }

    /// The lowest that its rate was, or may yet be. `None` if that is not known.
    pub fn floor(&self) -> Option<f64> {
        if self.was_cut_short() || self.course.may_fall_further() {
            return None;
        }
        Some(self.course.dips.iter().map(|dip| dip.rate).fold(self.course.lasting.mean, f64::min))
    }

    /// The rate that the volume could give at this second of the run.
    pub fn rate_at(&self, seconds: f64) -> f64 {
        let since_start = seconds - self.trial.start_seconds.unwrap_or(0.0);
        match self.course.fall {
            Some(fall) if (0.0..SURELY_IN_BURST * fall.at_seconds).contains(&since_start) => self.course.first,
            _ => self.course.lasting.mean,
        }
    }

    /// Whether `--write-limit` ended it.
    pub fn met_write_limit(&self) -> bool {
        let (Some(write), Some(plan)) = (self.case.settings.write(), self.soak.run.soak) else { return false };
        self.trial.bytes.saturating_add(write.block_size) > plan.write_bytes
    }

    /// What besides the volume may have brought about the lasting rate.
    pub fn disturbance(&self) -> Option<Disturbance> {
        if disturbance::disk_was_shared_from(self.course.lasting_from, self.trial, self.soak) {
            return Some(Disturbance::BusyDisk);
        }
        disturbance::of(self.trial, self.soak)
    }

    /// Why its rates are not those of a disk, if they are not.
    pub fn not_the_disks(&self) -> Option<Doubt> {
        stretch::not_the_disks(self.load, self.case, self.soak)
    }

    /// The lasting rate against the load's rule.
    pub fn judged(&self) -> Judged {
        let course = &self.course;
        let mut slices = Vec::new();
        for slice in &course.slices {
            let bytes = slice.rate * slice.seconds * unit_bytes(self.load, self.trial);
            slices.push(Steady { bytes: bytes as u64, seconds: slice.seconds });
        }
        let fell_from = course.fall.map(|_| course.first);
        let held = Held { rate: course.lasting, slices, fell_from, is_settling: course.may_fall_further() };
        let mut judged = stretch::against_rule(self.load, held);
        let least = self.load.least();
        let doubt = match (&judged.answer, self.disturbance()) {
            (Answer::Met, _) if self.was_cut_short() => Some(Doubt::NotSoaked),
            (Answer::Met, _) if course.may_fall_further() && course.lasting.mean < SAFE_LEAD * least => {
                Some(Doubt::Unsettled)
            }
            (Answer::Met, _) if course.dips.iter().any(|dip| dip.rate < least) => Some(Doubt::Dipped),
            (Answer::Met, _) => None,
            _ if course.slices.is_empty() => Some(Doubt::NotSoaked),
            (_, Some(disturbance)) => Some(Doubt::Disturbed(disturbance)),
            _ if course.may_be_a_dip() && course.first >= least => Some(Doubt::Unsettled),
            _ => None,
        };
        if let Some(doubt) = doubt {
            judged.answer = Answer::CannotTell(doubt);
        }
        stretch::with_doubts_of_case(judged, self.load, self.case, self.soak)
    }

    /// Whether an `earlier` load may have spent credit that this one would have had.
    pub fn shares_credit_with(&self, earlier: &Soaked) -> bool {
        if self.device != earlier.device || (self.course.fall.is_none() && earlier.course.fall.is_none()) {
            return false;
        }
        let (random, large) = match (self.load, earlier.load) {
            (Load::RandomReads, _) => (self, earlier),
            (_, Load::RandomReads) => (earlier, self),
            _ => return true,
        };
        // Large requests draw on the credit for IOPS only if they are about as many as the volume lastingly allows.
        large.course.first * MB / ONE_REQUEST >= FALL * random.course.lasting.mean
    }

    /// Whether writing the sample, just before, may have spent a notable part of this load's credit.
    pub fn shares_credit_with_sample(&self) -> bool {
        let Some(seconds) = self.soak.run.soak.and_then(|plan| plan.sample_seconds) else { return false };
        match self.course.fall {
            _ if self.load == Load::RandomReads => false,
            Some(fall) => seconds > SAMPLE_SHARE_OF_BURST * fall.at_seconds,
            None => self.course.first < FALL * self.soak.dataset.bytes as f64 / MB / seconds,
        }
    }
}

/// The loads of the soak that a run was, or had as a part, in the order that they ran in.
pub fn all(record: &Record) -> Vec<Soaked<'_>> {
    let Some(soak) = record.soak_record() else { return Vec::new() };
    soak.cases.iter().filter_map(|case| Soaked::of(case, soak)).collect()
}

pub fn find<'a>(record: &'a Record, load: Load, device: Option<&str>) -> Option<Soaked<'a>> {
    let soak = record.soak_record()?;
    Soaked::of(soak.playing(load.role()).find(|case| soak.device_of(case).as_deref() == device)?, soak)
}

/// Whether a load that is still running has shown its lasting rate. With no fall, it runs for all of its time.
pub fn is_known(case: &Case, soak: &Record) -> bool {
    let (Some(soaked), Some(plan)) = (Soaked::of(case, soak), soak.run.soak) else { return false };
    let course = &soaked.course;
    let proof = (2.0 * course.lasting_from).clamp(PROOF_SECONDS.0, PROOF_SECONDS.1);
    // After a long decline, or between two steps, a pause says less.
    let proof = proof.max(PROOF_SHARE_OF_TIME * plan.seconds).max(2.0 * course.falling_seconds());
    course.fall.is_some()
        && course.lasting.mean < FALL * course.first
        && course.lasting_seconds() >= proof
        && course.lasting.is_within(PRECISION)
        && soaked.disturbance().is_none()
}

/// A load's rates on all the devices together.
#[derive(Default)]
pub struct Together {
    pub first: f64,
    pub lasting: f64,
    /// The MB that the credit allows beyond the lasting rate. It is 0 with no fall.
    pub surplus_mb: f64,
}

impl Together {
    pub fn of(record: &Record, load: Load) -> Option<Self> {
        let mut together: Option<Self> = None;
        for soaked in all(record).iter().filter(|soaked| soaked.load == load) {
            let sum = together.get_or_insert_default();
            let course = &soaked.course;
            sum.lasting += course.lasting.mean;
            sum.first += if course.fall.is_some() { course.first } else { course.lasting.mean };
            sum.surplus_mb += course.fall.map_or(0.0, |fall| fall.surplus);
        }
        // A device that hung has no rate to divide by.
        together.filter(|together| together.lasting > 0.0)
    }

    /// The seconds that work takes which would run at `mb_per_s` if the credit never ended.
    pub fn seconds_for(&self, bytes: u64, mb_per_s: f64) -> f64 {
        let mb = bytes as f64 / MB;
        (mb / mb_per_s).max((mb - self.surplus_mb) / self.lasting)
    }
}

pub fn results(record: &Record) -> Vec<SoakResult> {
    let all = all(record);
    let mut results = Vec::new();
    for (index, soaked) in all.iter().enumerate() {
        let course = &soaked.course;
        let spenders = all[..index].iter().filter(|earlier| soaked.shares_credit_with(earlier));
        results.push(SoakResult {
            load: soaked.name(),
            device: soaked.device.clone(),
            first: course.first,
            lasting: course.lasting.mean,
            fell: course.fall.is_some(),
            burst_seconds: course.fall.map(|fall| fall.at_seconds),
            seconds: soaked.trial.seconds,
            lasting_seconds: course.lasting_seconds(),
            credit_spent_by: spenders.map(Soaked::name).collect(),
        });
    }
    results
}

/// Makes the lasting part of each trial of a soak the one that its rate is taken from, as for prices and `compare`.
pub fn mark_lasting_parts(record: &mut Record) {
    if record.kind() != Kind::Soak {
        return;
    }
    for index in 0..record.cases.len() {
        let Some(Soaked { load, course, trial, .. }) = Soaked::of(&record.cases[index], record) else { continue };
        let seconds = course.lasting_seconds();
        let bytes = course.lasting.mean * seconds * unit_bytes(load, trial) * with_sync(trial);
        record.cases[index].trials[0].steady = Some(Steady { bytes: bytes as u64, seconds });
    }
}

/// One trial gives no interval, so each case of a soak takes that of its lasting rate.
pub fn add_intervals(record: &mut Record) {
    if record.kind() != Kind::Soak {
        return;
    }
    for index in 0..record.cases.len() {
        let Some(Soaked { load, course, trial, .. }) = Soaked::of(&record.cases[index], record) else { continue };
        let mb_per_s = course.lasting.times(unit_bytes(load, trial) / MB);
        record.cases[index].summary.headline = Some(mb_per_s);
    }
}
