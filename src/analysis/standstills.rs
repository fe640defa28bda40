//! The times in which a volume stood still, less those that the test brought about itself.
//!
//! A limiter that has granted a second's requests makes the rest wait, and a slow disk takes long over a large request.
//! Both look like a stall. They differ from one in this: up to the end of the wait, the volume has done all that it
//! can do in that time. So a wait is excused if the volume was as good as fully used in a window that ends with it.

use super::disturbance;
use super::rules::{
    Answer, BASELINE_IOPS, BASELINE_MB_PER_S, Disturbance, Doubt, LONG_STALL, Load, ONE_REQUEST, SHORT_STALL,
    WAL_P99_US,
};
use super::soak::{self, Soaked};
use super::stretch::{self, Held};
use crate::record::{Case, Kind, Lookback, Record, Role, Trial, Wait};
use crate::units::MB;

/// During a stall a volume loses all of the work that it could have done, and behind a limiter it loses none. A wait
/// is the test's own doing if less than this share of that work was lost.
const LOST: f64 = 0.35;
/// The volume's capacity is taken from the low end of a stretch's interval, but is at least this share of its mean. A
/// stall within the stretch widens that interval too, and must not excuse itself.
const LUCKY_STRETCH: f64 = 0.9;
/// A sync of the test's own data may take this many times as long as a basic volume needs to write that.
const SYNC_ALLOWANCE: f64 = 2.0;
/// A wait is seen from one look at the counters to another, so it can seem this many seconds shorter than it was.
const RESOLUTION: f64 = 0.05;
/// A shorter wait is left to the commits to see, since the looks at the counters measure it too roughly.
const SHORTEST_COUNTED: f64 = 0.1;
/// Waits amid more writing than this, in MB/s, say nothing about a volume that only commits.
const HEAVY_WRITING: f64 = 10.0;
/// The share of steadily arriving commits that may be slow.
const SLOW_COMMITS: f64 = 0.01;
/// The share of a run in which a stall can be seen. In the rest the volume is idle, or heavily written to.
const WATCHED_SHARE: f64 = 0.8;
/// Once a limiter's waits take this share of a run, they hide the stalls under load.
const HIDING_SHARE: f64 = 0.05;
/// A stall can then be seen only under a light load, which is about this share of a run.
const LIGHTLY_LOADED_SHARE: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Standstill {
    /// When it began, in seconds since the run did. An older record does not say.
    pub at_seconds: Option<f64>,
    pub seconds: f64,
    /// Amid heavy writing or in a soak, it says nothing about a volume that only commits.
    under_other_load: bool,
    /// What other programs did to the machine at that time.
    disturbance: Option<Disturbance>,
}

/// Those of one device.
pub struct Standstills {
    pub all: Vec<Standstill>,
    /// The time of the run, less its soak.
    run_seconds: f64,
    /// The time of the waits that were excused. A stall among those would have passed for one.
    excused_seconds: f64,
    /// Whether the device's counters were looked at. Without them, only the trials show a standstill.
    pub was_watched: bool,
    /// Many volumes stall only when they are written to.
    pub was_written: bool,
}

/// The most that a device does in a second.
struct Capacity {
    reads: f64,
    read_bytes: f64,
    writes: f64,
    written_bytes: f64,
}

/// A case, with the record that holds it.
type Measured<'a> = (&'a Case, &'a Record);

/// The cases of a record and of its parts that worked on this device alone, or all of them if none is named.
fn cases_on<'a>(record: &'a Record, device: Option<&str>) -> Vec<Measured<'a>> {
    let mut holders: Vec<&Record> = record.parts.iter().collect();
    // A checkup's own cases are only copies of those in its parts.
    if record.kind() != Kind::Checkup {
        holders.push(record);
    }
    let mut cases = Vec::new();
    for holder in holders {
        for case in &holder.cases {
            if device.is_none() || holder.device_of(case).as_deref() == device {
                cases.push((case, holder));
            }
        }
    }
    cases
}

impl Capacity {
    fn of(cases: &[Measured]) -> Self {
        let measured = |load: Load| {
            let mut rates = Vec::new();
            for (case, part) in
                cases.iter().filter(|(case, part)| part.kind() == Kind::Stretches && case.is(load.role()))
            {
                let Some(judged) = stretch::judge(load, case, part) else { continue };
                let Held { rate, slices, .. } = judged.held;
                let rate = if !rates.is_empty() {
                    // A later stretch counts only as far as it shows that the volume has fallen since.
                    rate.high
                } else if slices.is_empty() {
                    // A short trial may have been flattered, and would then turn a limiter's waits into stalls.
                    rate.low
                } else {
                    // A limiter that wanders may have had some good seconds, and its usual waits would then look lost.
                    Some(rate.low.unwrap_or(rate.mean).max(LUCKY_STRETCH * rate.mean))
                };
                if let Some(rate) = rate {
                    rates.push(rate);
                }
            }
            rates.into_iter().reduce(f64::min)
        };
        let reads = measured(Load::RandomReads).unwrap_or(BASELINE_IOPS);
        let read_mb = measured(Load::Scan).unwrap_or(BASELINE_MB_PER_S);
        let writes = measured(Load::RandomWrites).or(most_writes_by_commits(cases)).unwrap_or(reads);
        let written_mb = measured(Load::LargeWrites).unwrap_or(read_mb);
        Self { reads, read_bytes: read_mb * MB, writes, written_bytes: written_mb * MB }
    }

    /// What is left of it at a second of a soak, which spends the credit.
    fn in_soak(&self, loads: &[Soaked], seconds: f64) -> Self {
        let rate = |load| loads.iter().find(|soaked| soaked.load == load).map(|soaked| soaked.rate_at(seconds));
        Self {
            reads: rate(Load::RandomReads).unwrap_or(self.reads),
            read_bytes: rate(Load::Scan).map_or(self.read_bytes, |mb_per_s| mb_per_s * MB),
            writes: self.writes,
            written_bytes: rate(Load::LargeWrites).map_or(self.written_bytes, |mb_per_s| mb_per_s * MB),
        }
    }

    /// The seconds that the device needs for this work, by whichever cap is nearer.
    fn seconds_for(&self, lookback: &Lookback) -> f64 {
        let work = lookback.finished;
        let reads = (work.reads as f64).max(work.read_bytes as f64 / ONE_REQUEST);
        let writes = (work.writes as f64).max(work.written_bytes as f64 / ONE_REQUEST);
        let by_requests = reads / self.reads + writes / self.writes;
        let by_bytes = work.read_bytes as f64 / self.read_bytes + work.written_bytes as f64 / self.written_bytes;
        by_requests.max(by_bytes)
    }

    fn explains(&self, wait: &Wait) -> bool {
        let for_syncing = SYNC_ALLOWANCE * wait.syncing_bytes as f64 / self.written_bytes.min(BASELINE_MB_PER_S * MB);
        let lost = |lookback: &Lookback| lookback.seconds - self.seconds_for(lookback);
        wait.seconds < for_syncing || wait.lookbacks.iter().any(|lookback| lost(lookback) < LOST * wait.seconds)
    }
}

/// The most writes a second that reached the disk in any case of commits.
fn most_writes_by_commits(cases: &[Measured]) -> Option<f64> {
    let commits = cases.iter().filter(|(case, _)| case.settings.commit().is_some());
    commits
        .filter_map(|(case, _)| case.ratio(|trial| Some((trial.device?.writes as f64, trial.seconds))))
        .reduce(f64::max)
}

/// What other programs did to the machine during the trial that ran nearest to this time.
fn others_at(cases: &[Measured], seconds: f64) -> Option<Disturbance> {
    let mut nearest = None;
    let mut least_distance = f64::INFINITY;
    for &(case, record) in cases {
        for trial in &case.trials {
            let Some(start) = trial.start_seconds else { continue };
            let distance = (start - seconds).max(seconds - start - trial.seconds);
            if distance < least_distance {
                least_distance = distance;
                nearest = Some((trial, record));
            }
        }
    }
    let (trial, record) = nearest?;
    disturbance::of(trial, record)
        .filter(|disturbance| matches!(disturbance, Disturbance::BusyCpus | Disturbance::BusyDisk))
}

/// A standstill that a trial shows by itself. This finds those that the disk's counters cannot show: on a filesystem
/// that has none or was frozen, and in a record from before they were watched.
fn seen_by(trial: &Trial, record: &Record) -> Option<Standstill> {
    let latency = trial.latency?;
    // Only a request that goes straight to the disk waits for nothing else, such as readahead.
    if trial.data().is_some_and(|data| data.readahead.is_some()) {
        return None;
    }
    let is_paced = trial.commit().is_some_and(|commit| commit.per_second.is_some());
    // Flat out, a request also waits in the test's own queue, and for a limiter.
    let (own_wait, least) = if is_paced { (0.0, SHORT_STALL) } else { (2.0 * latency.p50_us / 1e6, LONG_STALL) };
    let seconds = latency.max_us / 1e6 - own_wait - trial.paused_seconds.unwrap_or(0.0);
    if seconds < least {
        return None;
    }
    let others = disturbance::of(trial, record).filter(|&disturbance| disturbance != Disturbance::Paused);
    Some(Standstill { at_seconds: trial.start_seconds, seconds, under_other_load: false, disturbance: others })
}

fn waits_of<'a>(record: &'a Record, device: Option<&str>) -> Option<&'a [Wait]> {
    record.waits.iter().find(|waits| Some(waits.name.as_str()) == device).map(|own| &own.waits[..])
}

fn standstill_in(wait: &Wait, cases: &[Measured]) -> Standstill {
    let written = |lookback: &Lookback| lookback.finished.written_bytes as f64 / MB / lookback.seconds;
    Standstill {
        at_seconds: Some(wait.at_seconds),
        seconds: wait.seconds,
        under_other_load: wait.lookbacks.iter().any(|lookback| written(lookback) > HEAVY_WRITING),
        disturbance: others_at(cases, wait.at_seconds),
    }
}

/// Finds the standstills of one device. `None` stands for all the devices of a record that does not tell them apart.
pub fn of(record: &Record, device: Option<&str>) -> Standstills {
    let cases = cases_on(record, device);
    let capacity = Capacity::of(&cases);
    let own_waits = waits_of(record, device);
    let mut all = Vec::new();
    let mut excused_seconds = 0.0;
    if record.kind() != Kind::Soak {
        for wait in own_waits.unwrap_or_default() {
            if capacity.explains(wait) {
                excused_seconds += if wait.syncing_bytes > 0 { 0.0 } else { wait.seconds };
            } else {
                all.push(standstill_in(wait, &cases));
            }
        }
    }
    // A step of a growing file is many requests, so its time is not that of any one. In a soak, the usual time of a
    // request changes with the rate.
    for (case, part) in cases.iter().filter(|(case, part)| !case.is(Role::Growth) && part.kind() != Kind::Soak) {
        for trial in &case.trials {
            if let Some(standstill) = seen_by(trial, part)
                && !counters_saw(record, trial, &standstill)
            {
                all.push(standstill);
            }
        }
    }
    let mut run_seconds = record.run.measuring_seconds.unwrap_or(f64::INFINITY);
    if let Some(soak) = record.soak_record() {
        run_seconds = soak.trials().find_map(|trial| trial.start_seconds).unwrap_or(run_seconds);
        let mut loads = soak::all(record);
        loads.retain(|soaked| soaked.device.as_deref() == device);
        for wait in waits_of(soak, device).unwrap_or_default() {
            if !capacity.in_soak(&loads, wait.at_seconds + wait.seconds).explains(wait) {
                all.push(Standstill { under_other_load: true, ..standstill_in(wait, &cases) });
            }
        }
    }
    let was_written = cases.iter().any(|(case, _)| case.settings.writes() && !case.trials.is_empty());
    Standstills { all, excused_seconds, was_watched: own_waits.is_some(), was_written, run_seconds }
}

/// Whether any disk's counters show a wait during the trial that accounts for most of this standstill.
fn counters_saw(record: &Record, trial: &Trial, standstill: &Standstill) -> bool {
    let Some(start) = trial.start_seconds else { return false };
    record.waits.iter().flat_map(|device| &device.waits).any(|wait| {
        let overlaps =
            wait.at_seconds + wait.seconds >= start && wait.at_seconds <= start + trial.seconds + SHORT_STALL;
        overlaps && wait.seconds >= standstill.seconds / 2.0
    })
}

fn breaks_rule(standstills: &[&Standstill]) -> bool {
    let at_least = |seconds: f64| standstills.iter().filter(|one| one.seconds >= seconds - RESOLUTION).count();
    at_least(LONG_STALL) >= 1 || at_least(SHORT_STALL) >= 2
}

impl Standstills {
    pub fn longest(&self) -> Option<&Standstill> {
        self.all.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    /// How many were long enough to count against the rule on stalls.
    pub fn stalls(&self) -> u64 {
        self.all.iter().filter(|one| one.seconds >= SHORT_STALL - RESOLUTION).count() as u64
    }

    /// Whether stalls can be seen only under a light load.
    pub fn are_hidden(&self) -> bool {
        !self.was_watched || self.excused_seconds >= HIDING_SHARE * self.run_seconds
    }

    fn undisturbed(&self) -> Vec<&Standstill> {
        self.all.iter().filter(|one| one.disturbance.is_none()).collect()
    }

    pub fn against_stall_rule(&self) -> Answer {
        if breaks_rule(&self.undisturbed()) {
            return Answer::Failed;
        }
        match self.all.iter().find_map(|one| one.disturbance) {
            Some(disturbance) if breaks_rule(&self.all.iter().collect::<Vec<_>>()) => {
                Answer::CannotTell(Doubt::Disturbed(disturbance))
            }
            _ => Answer::Met,
        }
    }

    /// Commits that arrive steadily wait for as large a share of the time as the volume stands still.
    pub fn against_commit_rule(&self) -> Answer {
        let delays = |one: &&Standstill| one.seconds >= SHORTEST_COUNTED && !one.under_other_load;
        let delayed_share = |standstills: &[&Standstill]| {
            standstills.iter().map(|one| one.seconds - WAL_P99_US / 1e6).sum::<f64>() / self.run_seconds
        };
        let all: Vec<&Standstill> = self.all.iter().filter(delays).collect();
        let undisturbed: Vec<&Standstill> = self.undisturbed().into_iter().filter(delays).collect();
        let watched_share = if self.are_hidden() { LIGHTLY_LOADED_SHARE } else { WATCHED_SHARE };
        // A few standstills tell only roughly how often they come, so it takes twice the share to fail.
        if undisturbed.len() >= 3 && delayed_share(&undisturbed) >= 2.0 * SLOW_COMMITS {
            return Answer::Failed;
        }
        if delayed_share(&all) < watched_share * SLOW_COMMITS {
            return Answer::Met;
        }
        Answer::CannotTell(all.iter().find_map(|one| one.disturbance).map_or(Doubt::Paused, Doubt::Disturbed))
    }
}
