//! One read trial, in order: set readahead, choose extents, prepare the cache, read, check.

use super::foreground::Foreground;
use crate::dataset::{Span, total_bytes};
use crate::engine::{self, Job, Lane};
use crate::host::balloon::{self, Reserve};
use crate::host::cache;
use crate::host::counters::Counters;
use crate::host::readahead::{self, Claim};
use crate::interrupt;
use crate::plan::{Blocks, extents};
use crate::record::{Counts, DataState, DeviceShare, Trial};
use crate::settings::{Bounds, Cache, Io, Pattern, ReadSettings, Readahead, Settings};
use crate::units::{GIB, MB, MIB};
use crate::volume::{Device, Volume, check_aligned};
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// Assumed of a device until a way of reading has been measured once.
const GUESSED_MB_PER_S: f64 = 2000.0;
const GUESSED_FILES_PER_S: f64 = 20_000.0;

/// More open files than the deepest automatic queue needs.
const FEWEST_PLACES: u64 = 2048;

/// To look at every file that a short trial met would take longer than the trial. A reader still sees each that shrank.
const FILES_LOOKED_AT: usize = 1024;

/// What random reads are drawn from: larger than a controller's cache, and quick to evict.
const RANDOM_EXTENT_BYTES: u64 = 4 * GIB;
const RANDOM_EXTENT_FILES: u64 = 16_384;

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
    pub coverage: Coverage,
    /// What runs beside each trial.
    pub foreground: Option<Arc<Foreground>>,
    claims: Vec<Claim>,
    /// The best MB/s of each way of reading so far on each device, which sizes its next extents.
    rates: Vec<(ReadSettings, Vec<f64>)>,
}

/// What a trial may read of one device.
struct Portion {
    /// `None` for all of it.
    spans: Option<Vec<Span>>,
    count: Option<u64>,
    /// About the most that the trial will read of it.
    reach: u64,
    /// About how many files it will come to, which are opened beforehand.
    files: u64,
}

fn mean_file_bytes(device: &Device) -> u64 {
    total_bytes(&device.spans) / device.spans.len() as u64
}

/// How much of a device a timed trial draws its random reads from.
fn random_extent_bytes(device: &Device) -> u64 {
    RANDOM_EXTENT_BYTES.min(RANDOM_EXTENT_FILES.saturating_mul(mean_file_bytes(device))).min(total_bytes(&device.spans))
}

/// Among cached neighbours, the kernel would take a random read for part of a sequence and read ahead, as it
/// would not in a large table. So a cold random trial reads only a tenth of what it draws from.
#[derive(Clone, Copy)]
pub struct Sparseness {
    bytes: u64,
}

impl Sparseness {
    pub fn of(volume: &Volume) -> Self {
        Self { bytes: volume.devices.iter().map(random_extent_bytes).sum::<u64>() / 10 }
    }

    pub fn most_runs(self, settings: &Settings) -> Option<u64> {
        let read = settings.read().filter(|read| read.pattern == Pattern::Random && read.cache == Cache::Cold)?;
        Some((self.bytes / (read.block_size * read.run_length)).max(1))
    }
}

impl Scanner {
    pub fn new(volume: Volume, coverage: Coverage, sets_readahead: bool) -> Result<Self> {
        let settings = if sets_readahead { readahead::settable(&volume.filesystems)? } else { Vec::new() };
        let claims =
            settings.iter().map(|setting| Claim::new(setting, &readahead::state_directory())).collect::<Result<_>>()?;
        Ok(Self { volume: Arc::new(volume), coverage, foreground: None, claims, rates: Vec::new() })
    }

    pub fn set_readahead(&mut self, readahead: Readahead) -> Result<()> {
        self.claims.iter_mut().try_for_each(|claim| claim.set(readahead.chosen()))
    }

    pub fn measure(&mut self, settings: &Settings, bounds: Bounds, seed: u64) -> Result<Trial> {
        self.read(settings, self.coverage, bounds, seed)
    }

    /// A short look at the rate, which must not read the same bytes each time.
    pub fn probe(&mut self, settings: &Settings, bounds: Bounds, seed: u64) -> Result<Trial> {
        self.read(settings, Coverage::Spread, bounds, seed)
    }

    fn read(&mut self, settings: &Settings, coverage: Coverage, bounds: Bounds, seed: u64) -> Result<Trial> {
        let settings = settings.read().expect("only cases that read are given to a scanner");
        self.set_readahead(settings.readahead)?;
        let known = self.rates.iter().position(|(known, _)| *known == settings.asked()).unwrap_or_else(|| {
            self.rates.push((settings.asked(), vec![0.0; self.volume.devices.len()]));
            self.rates.len() - 1
        });
        let portions = self.portions(settings, coverage, bounds, &self.rates[known].1, seed);
        let (volume, case, foreground) = (Arc::clone(&self.volume), settings.clone(), self.foreground.clone());
        let trial =
            interrupt::abandonable(move || run(&volume, &portions, &case, bounds, seed, foreground.as_deref()))?;
        for (best, device) in self.rates[known].1.iter_mut().zip(trial.devices()) {
            *best = best.max(device.mb_per_s().unwrap_or(0.0));
        }
        interrupt::sleep(readahead_in_flight(&trial, settings))?;
        Ok(trial)
    }

    fn portions(
        &self,
        settings: &ReadSettings,
        coverage: Coverage,
        bounds: Bounds,
        rates: &[f64],
        seed: u64,
    ) -> Vec<Portion> {
        let blocks = |spans: &[Span]| spans.iter().map(|span| span.bytes().div_ceil(settings.block_size)).sum::<u64>();
        let (total, mut before) = (u128::from(blocks(&self.volume.dataset.spans)), 0);
        let portion = |(device, &mb_per_s): (&Device, &f64)| {
            let (bytes, mean_file) = (total_bytes(&device.spans), mean_file_bytes(device));
            let count = bounds.count.map(|runs| {
                let runs_below = |blocks: u64| (u128::from(runs) * u128::from(blocks) / total) as u64;
                let first = runs_below(before);
                before += blocks(&device.spans);
                runs_below(before) - first
            });

            let guess = GUESSED_MB_PER_S.min(GUESSED_FILES_PER_S * mean_file as f64 / MB);
            // A depth that is still being chosen can go much faster than it has so far.
            let headroom = if settings.auto.depth && (bounds.widens || coverage != self.coverage) { 3.0 } else { 1.5 };
            let per_second = MB * if mb_per_s > 0.0 { headroom * mb_per_s } else { 1.25 * guess };
            let per_second = per_second.min(settings.max_rate.map_or(f64::MAX, |rate| 1.5 * rate as f64));
            let timed = bounds.time.map(|time| (per_second * time.as_secs_f64()) as u64);
            let counted = count.map(|runs| runs.saturating_mul(settings.run_length * settings.block_size));
            let reach = timed.into_iter().chain(counted).fold(bytes, u64::min);

            let evicts = settings.uses_page_cache() && settings.cache == Cache::Cold;
            let spans = match (coverage, timed) {
                (Coverage::Spread, Some(_)) => Some(self.spread(device, settings, reach, seed)),
                _ if evicts && settings.pattern == Pattern::Sequential && reach < bytes => {
                    // Room for a case that has not been measured to be faster than the guess.
                    let margin = if mb_per_s > 0.0 || counted == Some(reach) { 1 } else { 4 };
                    Some(extents::prefix(&device.spans, margin * reach))
                }
                _ => None,
            };
            let expected =
                if mb_per_s > 0.0 && timed == Some(reach) { 1.1 * reach as f64 / headroom } else { reach as f64 };
            let files = if settings.pattern == Pattern::Random { u64::MAX } else { expected as u64 / mean_file };
            Portion { spans, count, reach, files }
        };
        self.volume.devices.iter().zip(rates).map(portion).collect()
    }

    fn spread(&self, device: &Device, settings: &ReadSettings, reach: u64, seed: u64) -> Vec<Span> {
        let window = self.volume.filesystems.iter().filter_map(|filesystem| filesystem.readahead()).max();
        let extent = |window| extents::extent_bytes(window, mean_file_bytes(device));
        let (wanted, extent) = match (settings.pattern, settings.cache) {
            // Larger than a CPU's cache, and quick to load.
            (_, Cache::Warm) => (64 * MIB, extent(0).min(16 * MIB)),
            (Pattern::Random, _) => (random_extent_bytes(device), extent(0)),
            _ => (reach, extent(window.filter(|_| settings.uses_page_cache()).unwrap_or(0))),
        };
        extents::spread(&device.spans, wanted, extent, seed)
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
    portions: &[Portion],
    settings: &ReadSettings,
    bounds: Bounds,
    seed: u64,
    foreground: Option<&Foreground>,
) -> Result<Trial> {
    let (dataset, direct) = (&volume.dataset, settings.io == Io::Direct);
    let parts: Vec<&[Span]> = portions
        .iter()
        .zip(&volume.devices)
        .map(|(portion, device)| portion.spans.as_deref().unwrap_or(&device.spans))
        .collect();
    let spans = parts.concat();
    let alignment = if direct { volume.direct_alignment()? } else { 1 };
    check_aligned(settings.block_size, alignment)?;
    let before = cache::prepare(dataset, &spans, settings, volume.may_be_served())?;
    let uncached = total_bytes(&spans).saturating_sub(before.resident_bytes.unwrap_or(0));
    let reach = portions.iter().map(|portion| portion.reach).sum::<u64>();
    let reserve = Reserve::take(if settings.io == Io::Buffered { uncached.min(reach) } else { 0 });

    let most_depth = (bounds.widens && settings.auto.depth).then(|| volume.most_depth(settings));
    let lane = |index: usize| Lane {
        name: &volume.devices[index].name,
        blocks: Blocks::new(parts[index], settings.block_size),
        count: portions[index].count,
        depth: settings.depth_on(index),
        most_depth: most_depth.unwrap_or(0),
    };
    let files = portions.iter().map(|portion| portion.files / u64::from(settings.threads)).max().unwrap_or(0);
    let wanted_places = files.max(FEWEST_PLACES).max(2 * u64::from(settings.depth)) as usize;
    let job = Job {
        dataset,
        lanes: (0..parts.len()).map(lane).collect(),
        settings,
        bounds,
        seed,
        alignment: alignment as usize,
        prefetch_step: volume.prefetch_step(),
        file_places: engine::places_per_thread(settings, portions.len())?.min(wanted_places),
        pages: volume.pages.as_ref(),
        #[cfg(test)]
        tamper: None,
    };
    let (readahead, counters) = (volume.readahead().filter(|_| !direct), Counters::new(&volume.filesystems));
    let mut beside = None;
    let meanwhile = |wait: &dyn Fn()| beside = foreground.map(|foreground| foreground.run(seed, wait));
    let (trial, upkeep) = reserve.spend_on(|| engine::run(&job, &counters, meanwhile));
    let mut trial = Trial { foreground: beside.transpose()?, ..trial? };
    balloon::discount(&mut trial, upkeep);

    // One reader that goes in order has met only the first files.
    let in_order = settings.pattern == Pattern::Sequential && settings.threads == 1 && bounds.time.is_some();
    let met = |(part, device): (&&[Span], &DeviceShare)| {
        if in_order { extents::prefix(part, device.bytes) } else { part.to_vec() }
    };
    let mut files: Vec<usize> = parts.iter().zip(trial.devices()).flat_map(met).map(|span| span.file).collect();
    files.sort_unstable();
    files.dedup();
    let step = bounds.time.map_or(1, |_| files.len().div_ceil(FILES_LOOKED_AT).max(1));
    let changed = files.into_iter().step_by(step).filter(|&file| dataset.files[file].changed()).count() as u64;
    let resident_bytes_after = if direct { cache::resident_bytes(dataset, &spans)? } else { None };
    if let Counts::Read { data, .. } = &mut trial.counts {
        // The zeros among what was read stand for those among what could have been.
        let zeros = data.sparse_bytes.unwrap_or(0) as f64 / trial.bytes.max(1) as f64 * total_bytes(&spans) as f64;
        *data = DataState {
            resident_bytes_after,
            sparse_bytes: before.sparse_bytes.map(|holes| holes + zeros as u64),
            primed_bytes: reserve.bytes,
            free_bytes: reserve.free_before,
            changed_files: data.changed_files.max(changed),
            readahead,
            ..before
        };
    }
    Ok(trial)
}
