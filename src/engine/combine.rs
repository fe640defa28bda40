//! Adds up what a trial's threads read into one result.

use super::{Job, Lane, Share};
use crate::meter::{Meter, add_slices};
use crate::record::{Counts, DataState, DeviceShare, Steady, Trial};
use crate::sys::Features;
use crate::verify::PageTally;
use std::collections::HashSet;

/// The time from the first thread's start to the last one's end.
fn seconds_of(shares: &[Share]) -> f64 {
    let start = shares.iter().map(|share| share.timing.start).min();
    let end = shares.iter().map(|share| share.timing.end).max();
    match (start, end) {
        (Some(start), Some(end)) => (end - start).as_secs_f64(),
        _ => 0.0,
    }
}

/// Each reader counts at its steady rate, if it has one, for as long as it was at work. `None` if no reader has one.
fn steady_of(job: &Job, shares: &[Share]) -> Option<Steady> {
    // A paced scan has no burst to leave out, and makes good in one part what it lost in another.
    if job.settings.max_rate.is_some() {
        return None;
    }
    let whole = seconds_of(shares);
    let mut bytes_per_s = 0.0;
    let mut lengths = Vec::new();
    for Share { reader, timing } in shares {
        let at_work = if reader.steady.ran_out_of_time() { whole } else { (timing.end - timing.start).as_secs_f64() };
        let bytes = match reader.steady.finish() {
            Some(part) => {
                lengths.push(part.seconds);
                part.bytes as f64 / part.seconds * at_work
            }
            None => reader.meter.bytes() as f64,
        };
        bytes_per_s += bytes / whole;
    }
    let seconds = lengths.into_iter().reduce(f64::max)?;
    Some(Steady { bytes: (bytes_per_s * seconds).round() as u64, seconds })
}

fn device_share(job: &Job, lane: &Lane, shares: &[Share]) -> DeviceShare {
    DeviceShare {
        name: lane.name.into(),
        bytes: shares.iter().map(|share| share.reader.meter.bytes()).sum(),
        seconds: seconds_of(shares),
        steady: steady_of(job, shares),
        depth: shares.iter().map(|share| share.reader.window.earned_depth()).max().unwrap_or(lane.depth),
        filled: shares.iter().filter_map(|share| share.reader.window.filled).min(),
    }
}

/// `counted` holds what the kernel's counters saw. `shares` has the threads of each lane in turn.
pub fn trial(job: &Job, counted: Trial, shares: Vec<Share>) -> Trial {
    let seconds = seconds_of(&shares);
    let steady = steady_of(job, &shares);
    let readers = shares.len() as f64;
    let busiest_thread_seconds = shares.iter().map(|share| share.timing.cpu_seconds).reduce(f64::max);
    let lanes = job.lanes.iter().zip(shares.chunks(job.settings.threads as usize));
    let devices = lanes.map(|(lane, shares)| device_share(job, lane, shares)).collect();

    let mut slices = Vec::new();
    if job.bounds.sliced {
        slices = add_slices(&shares.iter().map(|share| share.reader.meter.slices()).collect::<Vec<_>>());
    }

    let mut meter = Meter::default();
    let mut tally = PageTally::default();
    let mut features = Features::default();
    let mut cut_short = false;
    let mut changed = HashSet::new();
    let mut zeros = 0;
    for Share { reader, .. } in shares {
        meter.merge(reader.meter);
        if let Some(pages) = reader.pages {
            tally.merge(pages.tally);
        }
        features.merge(reader.features);
        cut_short |= reader.cut_short;
        changed.extend(reader.files.changed);
        zeros += reader.zeros;
    }
    let changed_files = (changed.len() as u64).max(cut_short.into());
    Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds,
        busiest_thread_seconds,
        counts: Counts::Read {
            data: DataState { changed_files, sparse_bytes: Some(zeros), ..DataState::default() },
            pages: tally.counts(job.dataset, job.pages, job.settings.work),
            devices,
        },
        latency: meter.latency.summary(),
        histogram: meter.latency.packed(),
        achieved_depth: meter.latency.mean_in_flight(seconds).map(|in_flight| in_flight / readers),
        series: Some(meter.series()),
        steady,
        slices,
        features,
        ..counted
    }
}
