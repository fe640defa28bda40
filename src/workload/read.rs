//! One read trial, in order: set readahead, choose extents, prepare the cache, read, check.

use crate::dataset::Span;
use crate::engine::{self, Job};
use crate::host::cache;
use crate::host::counters::Counters;
use crate::host::readahead::{self, Claim};
use crate::interrupt;
use crate::plan::{Blocks, extents};
use crate::record::{Counts, DataState, Trial};
use crate::settings::{Bounds, Cache, Io, Pattern, ReadSettings, Readahead, Settings};
use crate::units::{GIB, MB, MIB};
use crate::volume::Volume;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// Assumed until a way of reading has been measured once.
const GUESSED_MB_PER_S: f64 = 2000.0;

/// What random reads are drawn from: larger than a controller's cache, and quick to evict.
pub const RANDOM_EXTENT_BYTES: u64 = 4 * GIB;

/// Which bytes a trial with a deadline may read.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// All of them, from the start.
    Whole,
    /// Extents spread over all the data. Nothing else is evicted or checked.
    Spread,
}

/// Runs the trials of one volume. Dropping it puts the readahead back.
pub struct Scanner {
    pub volume: Arc<Volume>,
    coverage: Coverage,
    claims: Vec<Claim>,
    /// The best rate of each way of reading so far, which sizes its next extents.
    rates: Vec<(ReadSettings, f64)>,
}

impl Scanner {
    pub fn new(volume: Volume, coverage: Coverage, sets_readahead: bool) -> Result<Self> {
        let settings = if sets_readahead { readahead::settable(&volume.filesystems)? } else { Vec::new() };
        let claims =
            settings.iter().map(|setting| Claim::new(setting, &readahead::state_directory())).collect::<Result<_>>()?;
        Ok(Self { volume: Arc::new(volume), coverage, claims, rates: Vec::new() })
    }

    pub fn set_readahead(&mut self, readahead: Readahead) -> Result<()> {
        self.claims.iter_mut().try_for_each(|claim| claim.set(readahead.chosen()))
    }

    pub fn measure(&mut self, settings: &Settings, bounds: Bounds, seed: u64) -> Result<Trial> {
        let settings = settings.read().expect("only cases that read are given to a scanner");
        self.set_readahead(settings.readahead)?;
        let known = self.rates.iter().position(|(known, _)| known == settings);
        let mb_per_s = known.map_or(GUESSED_MB_PER_S, |at| self.rates[at].1);
        let reach = bounds.time.map(|time| (1.25 * mb_per_s * MB * time.as_secs_f64()) as u64);
        let spread =
            reach.filter(|_| self.coverage == Coverage::Spread).map(|reach| self.spread(settings, reach, seed));
        let (volume, case) = (Arc::clone(&self.volume), settings.clone());
        let trial = interrupt::abandonable(move || {
            run(&volume, spread.as_deref().unwrap_or(&volume.dataset.spans), &case, bounds, reach, seed)
        })?;
        match (known, trial.mb_per_s()) {
            (Some(at), Some(rate)) => self.rates[at].1 = rate.max(self.rates[at].1),
            (None, Some(rate)) => self.rates.push((settings.clone(), rate)),
            (_, None) => {}
        }
        interrupt::sleep(readahead_in_flight(&trial, settings))?;
        Ok(trial)
    }

    /// `reach` is about how much the trial can read in its time.
    fn spread(&self, settings: &ReadSettings, reach: u64, seed: u64) -> Vec<Span> {
        let windows = self.volume.filesystems.iter().filter_map(|filesystem| filesystem.readahead());
        let (wanted, extent) = match (settings.pattern, settings.cache) {
            // Larger than a CPU's cache, and quick to load.
            (_, Cache::Warm) => (64 * MIB, 16 * MIB),
            (Pattern::Random, _) => (RANDOM_EXTENT_BYTES, 32 * MIB),
            _ => (reach, extents::extent_bytes(windows.max().unwrap_or(0))),
        };
        extents::spread(&self.volume.dataset.spans, wanted, extent, seed)
    }
}

/// How long the device may still be busy with readahead that the trial asked for and did not wait
/// for. The next trial would pay for it.
fn readahead_in_flight(trial: &Trial, settings: &ReadSettings) -> Duration {
    let (Some(fetched), true) = (trial.device_bytes.filter(|&bytes| bytes > 0), settings.uses_page_cache()) else {
        return Duration::ZERO;
    };
    let window =
        4 * trial.data().and_then(|data| data.readahead).unwrap_or(0) * u64::from(settings.threads) + settings.prefetch;
    let unread = fetched.saturating_sub(trial.bytes).min(window);
    Duration::from_secs_f64((trial.seconds * unread as f64 / (fetched - unread).max(1) as f64).min(2.0))
}

fn run(
    volume: &Volume,
    spans: &[Span],
    settings: &ReadSettings,
    bounds: Bounds,
    reach: Option<u64>,
    seed: u64,
) -> Result<Trial> {
    let dataset = &volume.dataset;
    let direct = settings.io == Io::Direct;
    let counted = bounds.count.map(|runs| runs.saturating_mul(settings.run_length * settings.block_size));
    let before = cache::prepare(dataset, spans, settings, reach.into_iter().chain(counted).min(), bounds.time)?;
    let job = Job {
        dataset,
        blocks: Blocks::new(spans, settings.block_size),
        settings,
        bounds,
        seed,
        alignment: if direct { volume.direct_alignment()? as usize } else { 1 },
        prefetch_step: volume.prefetch_step(),
        file_places: engine::places_per_thread(settings)?,
        pages: volume.pages.as_ref(),
        #[cfg(test)]
        tamper: None,
    };
    let readahead = volume.readahead().filter(|_| !direct);
    let mut trial = engine::run(&job, &Counters::new(&volume.filesystems))?;

    let mut files: Vec<usize> = spans.iter().map(|span| span.file).collect();
    files.sort_unstable();
    files.dedup();
    let changed = files.into_iter().filter(|&file| dataset.files[file].changed()).count() as u64;
    let resident_bytes_after = if direct { cache::resident_bytes(dataset, spans)? } else { None };
    if let Counts::Read { data, .. } = &mut trial.counts {
        *data = DataState { resident_bytes_after, changed_files: data.changed_files.max(changed), readahead, ..before };
    }
    Ok(trial)
}
