//! One write trial: fill a file of our own, overwrite it while watching the kernel, then sync it.

mod flush;
mod monitor;
mod silences;
mod timeline;
mod writer;

pub use timeline::Workload;
pub(super) use writer::stamp;

use super::place::Place;
use crate::host::counters::{Counters, thread_cpu_seconds};
use crate::host::sentry::sync_bulk;
use crate::meter::Gauge;
use crate::record::{Counts, Trial, WriteTrial};
use crate::settings::{Bounds, Io, WriteSettings};
use crate::sys::Features;
use anyhow::{Context, Result};
use flush::Flusher;
use monitor::Monitor;

use rustix::fs::{Advice, OFlags};
use std::fs::File;
use std::time::Instant;
use timeline::Timeline;
use writer::Writer;

pub fn measure(
    place: &Place,
    settings: &WriteSettings,
    workload: Workload,
    bounds: Bounds,
    seed: u64,
) -> Result<Trial> {
    let (owned_place, settings) = (place.clone(), settings.clone());
    crate::interrupt::abandonable(move || run(&owned_place, &settings, workload, bounds, seed))
        .map_err(|error| place.explain(error))
}

fn run(place: &Place, settings: &WriteSettings, workload: Workload, bounds: Bounds, seed: u64) -> Result<Trial> {
    let bytes = workload.file_bytes - workload.file_bytes % settings.block_size;
    let file = place.filled_file(bytes, settings.block_size, seed)?;
    overwrite(place, &file, settings, workload, bounds, seed, None)
}

/// Overwrites a file that has been synced, and then syncs it again.
pub(super) fn overwrite(
    place: &Place,
    file: &File,
    settings: &WriteSettings,
    workload: Workload,
    bounds: Bounds,
    seed: u64,
    gauge: Option<&Gauge>,
) -> Result<Trial> {
    // The last write is a short one only in a file that is smaller than a block.
    let bytes = workload.file_bytes - workload.file_bytes % settings.block_size.min(workload.file_bytes);
    if settings.io == Io::Direct {
        rustix::fs::fadvise(file, 0, None, Advice::DontNeed)?;
        rustix::fs::fcntl_setfl(file, OFlags::DIRECT)?;
    }
    let mut features = Features::default();
    if place.filesystem.is_memory() {
        features
            .note("storage", Err(format!("{} lives in memory; name a directory on a disk", place.directory.display())));
    }
    let mut writer = Writer::new(file, settings, seed, &mut features)?;
    let counters = Counters::new(std::slice::from_ref(&place.filesystem));
    let monitor = Monitor::new(file, &counters, workload.stall);
    let mut timeline = Timeline::new(workload, &monitor, gauge);

    std::thread::scope(|scope| {
        let snapshot = counters.start();
        let cpu_before = thread_cpu_seconds();
        let start = Instant::now();
        let watcher = monitor.watch(scope, start)?;
        let mut flusher = Flusher::new(scope, file, bytes, settings.flush)?;
        writer.overwrite(bytes, bounds, start, &mut timeline, &mut flusher)?;
        let seconds = start.elapsed().as_secs_f64();
        let busiest_thread_seconds = Some(thread_cpu_seconds() - cpu_before);
        let counted = counters.since(&snapshot);

        // A write-back call that is still running is part of the wait for the data.
        let flushes = flusher.finish()?;
        sync_bulk(file, bytes.min(timeline.bytes())).context("the final fsync failed")?;
        let final_sync_seconds = start.elapsed().as_secs_f64() - seconds;
        let device = counters.since(&snapshot).device;
        let states = watcher.finish();

        let (meter, stalls, write) = timeline.finish();

        Ok(Trial {
            bytes: meter.bytes(),
            requests: Some(meter.latency.count()),
            seconds,
            busiest_thread_seconds,
            device,
            latency: meter.latency.summary(),
            achieved_depth: meter.latency.mean_in_flight(seconds),
            series: Some(meter.series()),
            slices: if bounds.sliced { meter.slices() } else { Vec::new() },
            features,
            histogram: meter.latency.packed(),
            counts: Counts::Write {
                stalls,
                write: WriteTrial {
                    final_sync_seconds,
                    sync_latency: flushes.summary(),
                    sync_histogram: flushes.packed(),
                    flush: Some(settings.flush),
                    states,
                    rules: place.writeback_rules(),
                    ..write
                },
            },
            ..counted
        })
    })
}
