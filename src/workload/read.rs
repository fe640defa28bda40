//! One read trial, in order: set readahead, choose extents, prepare the cache, read, check.

pub use super::portions::{Coverage, Sparseness};

use super::foreground::Foreground;
use super::portions::{NextTrial, Portion};
use crate::dataset::{Span, total_bytes};
use crate::engine::{self, Job, Lane};
use crate::host::balloon::{self, Reserve};
use crate::host::cache;
use crate::host::counters::Counters;
use crate::host::interrupts;
use crate::host::readahead::{self, Claim};
use crate::interrupt;
use crate::meter::Gauge;
use crate::plan::{Blocks, extents};
use crate::record::{Counts, DataState, Trial};
use crate::settings::{Bounds, Io, Pattern, ReadSettings, Readahead, Settings, Work};
use crate::volume::{Volume, check_aligned};
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// A scan holds this many files open, which is more than the deepest automatic queue needs. It opens any more as it
/// goes, which is part of what reading so many costs.
const FILE_SLOTS_OF_A_SCAN: usize = 2048;

/// A reader looks for changes in each file that it opens. After the trial, only about this many are looked at again,
/// since all of them could take longer than the trial.
const FILES_LOOKED_AT: usize = 1024;

/// The kernel is taken to be no more than this many readahead windows ahead of a reader.
const WINDOWS_AHEAD: u64 = 4;
/// The wait for that readahead is only an estimate, so it may not take longer than this.
const MOST_SECONDS_FOR_READAHEAD: f64 = 2.0;

/// Runs the trials of one volume. Dropping it puts the readahead back.
pub struct Scanner {
    pub volume: Arc<Volume>,
    pub coverage: Coverage,
    /// What runs beside each trial.
    pub foreground: Option<Arc<Foreground>>,
    /// Through this another thread follows each trial.
    pub gauge: Option<Arc<Gauge>>,
    claims: Vec<Claim>,
    rates: Vec<BestRates>,
}

/// The best rates so far of one way of reading, which size its next portions.
struct BestRates {
    settings: ReadSettings,
    /// One for each device.
    mb_per_s: Vec<Option<f64>>,
}

impl BestRates {
    fn learn(&mut self, trial: &Trial) {
        for (best, device) in self.mb_per_s.iter_mut().zip(trial.devices()) {
            if let Some(rate) = device.mb_per_s()
                && rate > best.unwrap_or(0.0)
            {
                *best = Some(rate);
            }
        }
    }
}

impl Scanner {
    pub fn new(volume: Volume, coverage: Coverage, sets_readahead: bool) -> Result<Self> {
        let mut claims = Vec::new();
        if sets_readahead {
            for setting in readahead::settable(&volume.filesystems)? {
                claims.push(Claim::new(&setting, &readahead::state_directory())?);
            }
        }
        Ok(Self { volume: Arc::new(volume), coverage, foreground: None, gauge: None, claims, rates: Vec::new() })
    }

    pub fn set_readahead(&mut self, readahead: Readahead) -> Result<()> {
        for claim in &mut self.claims {
            claim.set(readahead.chosen())?;
        }
        Ok(())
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
        let known = self.index_of_rates(settings);
        // The coverage differs from the scanner's own only in a probe, and probes try greater depths.
        let depth_may_grow = settings.auto.depth && (bounds.widens || coverage != self.coverage);
        let next = NextTrial { volume: &self.volume, settings, coverage, bounds, depth_may_grow, seed };
        let portions = next.portions(&self.rates[known].mb_per_s);

        let volume = Arc::clone(&self.volume);
        let case = settings.clone();
        let foreground = self.foreground.clone();
        let gauge = self.gauge.clone();
        let trial = interrupt::abandonable(move || {
            run(&volume, &portions, &case, bounds, seed, foreground.as_deref(), gauge.as_deref())
        })?;
        self.rates[known].learn(&trial);
        interrupt::sleep(readahead_in_flight(&trial, settings))?;
        Ok(trial)
    }

    /// Where `rates` has these settings. They are added if they are new.
    fn index_of_rates(&mut self, settings: &ReadSettings) -> usize {
        let settings = settings.asked();
        if let Some(index) = self.rates.iter().position(|rates| rates.settings == settings) {
            return index;
        }
        self.rates.push(BestRates { settings, mb_per_s: vec![None; self.volume.devices.len()] });
        self.rates.len() - 1
    }
}

/// How long the device may still be busy with readahead that the trial asked for and did not wait
/// for. The next trial would pay for it.
fn readahead_in_flight(trial: &Trial, settings: &ReadSettings) -> Duration {
    let fetched = trial.device_bytes.unwrap_or(0);
    if fetched == 0 || !settings.uses_page_cache() {
        return Duration::ZERO;
    }
    let window = trial.data().and_then(|data| data.readahead).unwrap_or(0);
    let most_ahead = WINDOWS_AHEAD * window * u64::from(settings.threads) + settings.prefetch;
    let unread = fetched.saturating_sub(trial.bytes).min(most_ahead);
    let seconds = trial.seconds * unread as f64 / (fetched - unread).max(1) as f64;
    Duration::from_secs_f64(seconds.min(MOST_SECONDS_FOR_READAHEAD))
}

fn run(
    volume: &Volume,
    portions: &[Portion],
    settings: &ReadSettings,
    bounds: Bounds,
    seed: u64,
    foreground: Option<&Foreground>,
    gauge: Option<&Gauge>,
) -> Result<Trial> {
    let dataset = &volume.dataset;
    let direct = settings.io == Io::Direct;
    let mut spans_of_each: Vec<&[Span]> = Vec::new();
    for (portion, device) in portions.iter().zip(&volume.devices) {
        spans_of_each.push(portion.spans.as_deref().unwrap_or(&device.spans));
    }
    let spans = spans_of_each.concat();
    let alignment = if direct { volume.direct_alignment()? } else { 1 };
    check_aligned(settings.block_size, alignment)?;

    // Prepare the cache, and the memory that the trial will fill.
    let before = cache::prepare(dataset, &spans, settings, volume.may_be_served())?;
    let uncached = total_bytes(&spans).saturating_sub(before.resident_bytes.unwrap_or(0));
    let reach = portions.iter().map(|portion| portion.reach).sum::<u64>();
    let to_fill = if settings.io == Io::Buffered { uncached.min(reach) } else { 0 };
    let reserve = Reserve::take(to_fill, &dataset.files[0].path);

    // Read.
    let most_depth = if bounds.widens && settings.auto.depth { volume.most_depth(settings) } else { 0 };
    let lane = |index: usize| Lane {
        name: &volume.devices[index].name,
        blocks: Blocks::new(spans_of_each[index], settings.planned_block_size()),
        count: portions[index].runs,
        depth: settings.depth_on(index),
        most_depth,
    };
    let job = Job {
        dataset,
        lanes: (0..portions.len()).map(lane).collect(),
        settings,
        bounds,
        seed,
        alignment: alignment as usize,
        prefetch_step: volume.prefetch_step(),
        file_slots: file_slots(portions.len(), settings)?,
        pin_to: if foreground.is_some() { None } else { cpu_to_read_on(volume, settings) },
        pages: volume.pages.as_ref(),
        gauge,
        #[cfg(test)]
        tamper: None,
    };
    let readahead = if direct { None } else { volume.readahead() };
    let counters = Counters::new(&volume.filesystems);
    let mut beside = None;
    let meanwhile = |wait: &dyn Fn()| {
        if let Some(foreground) = foreground {
            beside = Some(foreground.run(seed, wait));
        }
    };
    let (trial, upkeep) = reserve.spend_on(|| engine::run(&job, &counters, meanwhile))?;
    let mut trial = Trial { foreground: beside.transpose()?, ..trial };
    balloon::discount(&mut trial, upkeep);

    // Check what became of the data.
    let files = files_to_check(&spans_of_each, &trial, settings, bounds);
    let changed = files.into_iter().filter(|&file| dataset.files[file].changed()).count() as u64;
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

/// The CPU that takes the disk's interrupts, for a lone reader that does nothing but keep a queue of direct reads full.
/// One read at a time is how PostgreSQL reads, and PostgreSQL is not pinned.
fn cpu_to_read_on(volume: &Volume, settings: &ReadSettings) -> Option<usize> {
    let is_alone = settings.threads == 1 && volume.devices.len() == 1 && !settings.sqpoll;
    let is_flat_out = settings.io == Io::Direct && settings.depth > 1 && settings.max_rate.is_none();
    if !is_alone || !is_flat_out || settings.work != Work::None {
        return None;
    }
    match &volume.filesystems.first()?.disks[..] {
        [disk] => interrupts::completion_cpu(disk),
        _ => None,
    }
}

/// How many files each thread holds open, within the process's limit.
fn file_slots(devices: usize, settings: &ReadSettings) -> Result<usize> {
    let allowed = engine::file_slots_per_thread(settings, devices)?;
    // A random read may fall in any file.
    if settings.pattern == Pattern::Random {
        return Ok(allowed);
    }
    Ok(allowed.min(FILE_SLOTS_OF_A_SCAN.max(2 * settings.depth as usize)))
}

/// An even selection of the files that the trial met.
fn files_to_check(spans_of_each: &[&[Span]], trial: &Trial, settings: &ReadSettings, bounds: Bounds) -> Vec<usize> {
    let timed = bounds.time.is_some();
    // One reader that goes in order has met only the first files.
    let only_first = timed && settings.pattern == Pattern::Sequential && settings.threads == 1;
    let mut files = Vec::new();
    for (spans, device) in spans_of_each.iter().zip(trial.devices()) {
        let met = if only_first { extents::prefix(spans, device.bytes) } else { spans.to_vec() };
        files.extend(met.iter().map(|span| span.file));
    }
    files.sort_unstable();
    files.dedup();
    let step = files.len().div_ceil(FILES_LOOKED_AT).max(1);
    files.into_iter().step_by(step).collect()
}
