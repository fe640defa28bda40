//! Holds loads flat out, one after the other, each for a stretch that is long enough to show a limiter.
//!
//! A load first gets a depth that surely fills the device. It is then held, and held again while that could change its
//! answer. The same loads are held once more at the end of a checkup, to see whether the volume has fallen.

use super::fit::{Fitting, Prober, Room};
use super::lab::Lab;
use super::loads::ample_depth;
use crate::analysis::rules::Load;
use crate::analysis::stretch;
use crate::record::{Case, Record, Trial};
use crate::schedule::{Measure, Scheduler};
use crate::search::Search;
use crate::settings::Settings;
use anyhow::Result;
use std::time::Duration;

/// The shortest stretch that can meet a rule: a second that is left out, and two slices.
const LEAST_STRETCH: Duration = Duration::from_secs(3);
/// The share of a load's time that finding its depth may take.
const SEARCH_SHARE: f64 = 0.25;
/// This is enough for the one probe that keeps a slow disk from getting a deep queue.
const LEAST_SEARCH: Duration = Duration::from_millis(300);
/// With this much more, a whole search fits on most volumes.
const SEARCH_OVERTIME: Duration = Duration::from_secs(3);
/// A rate that is still unclear after this many stretches is too unsteady to be cleared up by more.
const MOST_STRETCHES: u64 = 3;
/// On a slow disk a stretch has in flight only what drains within this many seconds, so that it ends in time.
const LONGEST_DRAIN: f64 = 0.25;
/// With one request at a time taking this many seconds, even the first depth of a search would take long to drain.
const SLOW_REQUEST: f64 = 0.04;
/// Writes are searched up to this many times the ample depth.
const MOST_WRITE_FACTOR: u32 = 4;

/// What the loads in a lab's record run on: real files, or a simulated disk.
pub struct Rig {
    pub measure: Box<Measure<'static>>,
    /// What a search for reads needs to know. Loads that write have none.
    pub room: Option<std::sync::Arc<dyn Room>>,
}

/// Holds each case of the lab's record. `first` is the record of the same loads earlier in the run, if this is their
/// second time.
pub fn hold_each(lab: &mut Lab, mut rig: Rig, first: Option<&Record>) -> Result<()> {
    let options = lab.options;
    let allowance = options.allowance.expect("stretches run only as a part");
    let planned_end = lab.clock.now() + allowance;
    let fitting = rig.room.as_deref().map(|room| Fitting::new(room, lab.known.clone(), options.warms_up()));
    let deadline = lab.deadline;
    lab.schedule(&mut *rig.measure, |scheduler| {
        let loads = scheduler.record.cases.len();
        for index in 0..loads {
            let later_loads = (loads - index - 1) as u32;
            let start = scheduler.now();
            // A load gets its even share, and whatever the ones before it have saved.
            let fair = (allowance / loads as u32).max(planned_end.saturating_sub(start) / (later_loads + 1));
            let affordable = scheduler.time_left().unwrap_or(Duration::MAX) / (later_loads + 1);
            let planned = fair.min(affordable);
            scheduler.expect(planned * (later_loads + 1));
            let earlier = first.map(|first| (&first.cases[index], first));
            let length = length(planned, earlier.is_none());
            let mut search_time = planned.saturating_sub(length).max(LEAST_SEARCH);
            // Later parts reuse a search for reads only if it finishes, so it may take time that is to spare.
            if fitting.is_some() && earlier.is_none() {
                search_time += SEARCH_OVERTIME.min((affordable - planned) / 2);
            }
            scheduler.until(deadline.map(|_| start + search_time), |scheduler| match earlier {
                Some((case, _)) => keep_depth_safe(scheduler, index, case),
                None => choose_depth(scheduler, index, fitting.as_ref(), rig.room.as_deref()),
            })?;

            let reserved = LEAST_STRETCH.div_f64(1.0 - SEARCH_SHARE) * later_loads;
            let time = options.time.unwrap_or(length);
            let count = options.repeat.or(options.time.and(Some(1)));
            let stretches = Stretches { time, count, reserved };
            scheduler.until(None, |scheduler| hold(scheduler, index, stretches, earlier))?;
        }
        Ok(())
    })
}

/// The length of a stretch whose load has `planned` in all.
fn length(planned: Duration, searches: bool) -> Duration {
    let left = if searches { planned.mul_f64(1.0 - SEARCH_SHARE) } else { planned.saturating_sub(LEAST_SEARCH) };
    if planned < LEAST_STRETCH {
        return left.max(planned / 2);
    }
    // Slices end on whole seconds, so a part of a second would add nothing.
    Duration::from_secs(left.as_secs()).max(LEAST_STRETCH)
}

/// How one load is held.
struct Stretches {
    time: Duration,
    /// `None` for as many as its answer needs.
    count: Option<u64>,
    /// The time before the deadline that the later loads need, and that added stretches must leave them.
    reserved: Duration,
}

fn hold(
    scheduler: &mut Scheduler,
    index: usize,
    stretches: Stretches,
    earlier: Option<(&Case, &Record)>,
) -> Result<()> {
    let Stretches { time, count, reserved } = stretches;
    let load = Load::of(&scheduler.record.cases[index]).expect("every case here is a load");
    if load == Load::Growth {
        // The file grows only once, and the overwrites then have all of it.
        let bytes = scheduler.trial(index, Some(time))?.bytes;
        scheduler.record.dataset.bytes = bytes;
        return Ok(());
    }
    // Without a file there is nothing to overwrite.
    if scheduler.record.dataset.bytes == 0 {
        return Ok(());
    }
    let first = earlier.and_then(|(case, part)| stretch::judge(load, case, part));
    for done in 0..count.unwrap_or(MOST_STRETCHES) {
        let mut time = time;
        if done > 0 && count.is_none() {
            // A stretch that is added to settle something has to be long enough to settle it.
            let spare = scheduler.time_left().unwrap_or(Duration::MAX).saturating_sub(reserved);
            if spare < LEAST_STRETCH {
                break;
            }
            time = time.clamp(LEAST_STRETCH, spare);
        }
        scheduler.trial(index, Some(time))?;
        let judged = stretch::judge(load, &scheduler.record.cases[index], scheduler.record);
        if count.is_none() && !judged.is_some_and(|judged| stretch::is_open(&judged, first.as_ref())) {
            break;
        }
    }
    Ok(())
}

/// The block size and the requests in flight of a case that has a queue, over all its threads.
fn queue_of(settings: &Settings) -> Option<(u64, u32)> {
    match settings {
        Settings::Read(read) if read.engine.is_queued() => Some((read.block_size, read.depth * read.threads)),
        Settings::Write(write) if write.engine.is_queued() => Some((write.block_size, write.depth)),
        _ => None,
    }
}

/// The settings with so many requests in flight, over all their threads.
pub fn with_in_flight(settings: &Settings, requests: u32) -> Settings {
    let mut settings = settings.clone();
    match &mut settings {
        Settings::Read(read) => read.depth = requests.div_ceil(read.threads).max(1),
        Settings::Write(write) => write.depth = requests.max(1),
        Settings::Query(_) | Settings::Commit(_) | Settings::Idle => {}
    }
    settings
}

/// Runs one probe of a case with so many requests in flight.
fn probe(scheduler: &mut Scheduler, index: usize, requests: u32) -> Result<Option<Trial>> {
    let settings = with_in_flight(&scheduler.record.cases[index].settings, requests);
    let mut prober = Prober::new(scheduler, index);
    let trial = prober.probe(&settings, requests.into());
    prober.finish().map(|()| trial)
}

fn set_in_flight(scheduler: &mut Scheduler, index: usize, requests: u32) {
    let settings = &mut scheduler.record.cases[index].settings;
    *settings = with_in_flight(settings, requests);
}

/// Times one request at a time. If that takes longer than `usual` seconds, the case gets a depth that drains quickly
/// even if the device serves only one at once.
fn shorten_queue_if_slow(scheduler: &mut Scheduler, index: usize, usual: f64) -> Result<()> {
    let Some((_, in_flight)) = queue_of(&scheduler.record.cases[index].settings) else { return Ok(()) };
    let started = scheduler.now();
    let probed = probe(scheduler, index, 1);
    let seconds = match &probed {
        Ok(trial) => trial.as_ref().and_then(|trial| trial.latency).map_or(0.0, |latency| latency.p50_us / 1e6),
        // A probe that ran out of time met a slow request, or else a limiter's wait, which is under a second.
        Err(_) => Some((scheduler.now() - started).as_secs_f64()).filter(|&took| took > 1.2).unwrap_or(0.0),
    };
    if seconds > usual {
        set_in_flight(scheduler, index, in_flight.min((2.0 * LONGEST_DRAIN / seconds) as u32));
    }
    probed.map(drop)
}

/// A case keeps its earlier depth, so that the two rates can be compared, unless the volume has collapsed.
fn keep_depth_safe(scheduler: &mut Scheduler, index: usize, earlier: &Case) -> Result<()> {
    let in_a_full_queue = earlier.summary.latency.map_or(0.0, |latency| latency.mean_us / 1e6);
    shorten_queue_if_slow(scheduler, index, SLOW_REQUEST.max(2.0 * in_a_full_queue))
}

fn choose_depth(
    scheduler: &mut Scheduler,
    index: usize,
    fitting: Option<&Fitting>,
    room: Option<&dyn Room>,
) -> Result<()> {
    let case = &scheduler.record.cases[index];
    if scheduler.record.dataset.bytes == 0 {
        return Ok(());
    }
    if queue_of(&case.settings).is_none() {
        // Without a queue, only threads can put more in flight.
        return fitting.map_or(Ok(()), |fitting| fitting.fit(scheduler, index));
    }
    shorten_queue_if_slow(scheduler, index, SLOW_REQUEST)?;
    let (block_size, start) = queue_of(&scheduler.record.cases[index].settings).expect("it still has a queue");
    let Some(per_second) = probe(scheduler, index, start)?.and_then(|trial| trial.requests_per_s()) else {
        return Ok(());
    };
    let quickly_drained = (per_second * LONGEST_DRAIN) as u64;
    let ample = quickly_drained.clamp(1, ample_depth(block_size).into()) as u32;
    match (fitting, room) {
        (Some(fitting), Some(room)) => deepen_reads(scheduler, index, fitting, room, u64::from(ample) * block_size),
        _ => deepen_writes(scheduler, index, ample, quickly_drained),
    }
}

/// Reads get the whole search, which later parts reuse and which names what caps them. The stretch then has twice the
/// depth that it found, or `ample_bytes` in flight if that is more.
fn deepen_reads(
    scheduler: &mut Scheduler,
    index: usize,
    fitting: &Fitting,
    room: &dyn Room,
    ample_bytes: u64,
) -> Result<()> {
    let searched = fitting.fit(scheduler, index).and_then(|()| fitting.with_more_threads(scheduler, index));
    let case = &mut scheduler.record.cases[index];
    if let Ok(Some(more_threads)) = &searched {
        case.settings = more_threads.settings.clone();
        case.probes = more_threads.probes.clone();
    }
    if let Settings::Read(read) = &mut case.settings {
        let ample = ample_bytes.div_ceil(read.block_size * u64::from(read.threads)) as u32;
        read.depth = ample.max(2 * read.depth).min(room.most_depth(read));
    }
    searched.map(drop)
}

/// Writes start at the ample depth, and go deeper only while that is a gain.
fn deepen_writes(scheduler: &mut Scheduler, index: usize, ample: u32, quickly_drained: u64) -> Result<()> {
    let settings = scheduler.record.cases[index].settings.clone();
    let most_depth = quickly_drained.clamp(ample.into(), (MOST_WRITE_FACTOR * ample).into()) as u32;
    let search = Search { most_readings: 2, ..Search::between(ample, most_depth) };
    let mut prober = Prober::new(scheduler, index);
    let found =
        search.enough(&mut |&depth| prober.probe(&with_in_flight(&settings, depth), depth.into())?.requests_per_s());
    let ended = prober.finish();
    set_in_flight(scheduler, index, found.depth);
    ended
}
