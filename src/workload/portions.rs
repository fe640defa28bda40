//! Chooses which part of each device one read trial may read: its portion.
//!
//! Before a trial, its data is evicted from the cache or loaded into it, memory is made ready, and files are opened.
//! To do that for a whole terabyte would take far longer than a trial of two seconds. So, for each device:
//!
//! 1. Estimate the trial's *reach*, the most bytes that it can come to. That is the least of three sizes: all the data,
//!    the device's share of the runs if the trial counts runs, and what can be read before the deadline if it has one.
//!    The last comes from the best rate that these settings have shown, or from a guess if they have not run yet.
//! 2. Choose the spans. A timed trial that should stand for all the data gets extents spread over it. A cold
//!    sequential scan that will not come to the end gets the first bytes, so that only those are evicted. Any other
//!    trial gets all the data.
//!
//! A *run* is `--run-length` neighbouring blocks, and `--count` counts runs. The reach is padded, since too much only
//! costs time before the trial, and too little would end it early. `Sparseness` is a separate limit, on how much of its
//! portion a cold random trial may read.

use crate::dataset::{Span, total_bytes};
use crate::plan::extents;
use crate::settings::{Bounds, Cache, Pattern, PostgresReads, ReadSettings, Settings};
use crate::units::{GIB, MB, MIB};
use crate::volume::{Device, Volume};

/// Until some settings have been measured, a device is taken to be a fast SSD.
const GUESSED_MB_PER_S: f64 = 2000.0;
/// Among small files, opening them limits the rate sooner than the device does.
const GUESSED_FILES_PER_S: f64 = 20_000.0;
/// The reach allows for this multiple of the guess, in case the device is a little faster.
const HEADROOM_OVER_GUESS: f64 = 1.25;
/// The reach allows for this multiple of a measured rate, or of `--max-rate`, since trials vary.
const HEADROOM: f64 = 1.5;
/// A depth that is still being chosen can go much faster than it has so far.
const HEADROOM_WHILE_DEPTH_GROWS: f64 = 3.0;
/// A scan of the first bytes gets this multiple of a reach that rests on the guess, which may be far too low.
const PREFIX_OVER_GUESS: u64 = 4;

/// Random reads are drawn from this much data, which is larger than a controller's cache and quick to evict.
const RANDOM_BYTES: u64 = 4 * GIB;
/// They are drawn from about this many files at most, which is as many as a thread holds open.
const RANDOM_FILES: u64 = 16_384;
/// A cold random trial reads no more than one part in this many of the data that it draws from.
const SPARSENESS: u64 = 10;

/// A warm trial reads this much data, which is larger than a CPU's cache and quick to load.
const WARM_BYTES: u64 = 64 * MIB;
/// Its extents are no longer than this, so that they still come from several places.
const LONGEST_WARM_EXTENT: u64 = 16 * MIB;

/// Which bytes a trial with a deadline may read.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// All of them, from the start.
    Whole,
    /// Extents spread over all the data. Nothing else is evicted or checked.
    Spread,
}

/// The trial that portions are chosen for.
pub struct NextTrial<'a> {
    pub volume: &'a Volume,
    pub settings: &'a ReadSettings,
    pub coverage: Coverage,
    pub bounds: Bounds,
    /// Whether its depth is automatic, and may be greater than in the trials so far.
    pub depth_may_grow: bool,
    pub seed: u64,
}

/// What a trial may read of one device.
pub struct Portion {
    /// `None` stands for all the device's spans, which may be too many to copy.
    pub spans: Option<Vec<Span>>,
    /// How many runs to read, if the trial counts them.
    pub runs: Option<u64>,
    /// About the most bytes that the trial will read.
    pub reach: u64,
}

/// About the most that a trial can read of one device.
#[derive(Clone, Copy)]
struct Reach {
    bytes: u64,
    /// What keeps it from reading more.
    ends_at: End,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    LastByte,
    LastRun,
    /// The deadline, at a rate that has been measured.
    Deadline,
    /// The deadline, at a rate that is only a guess.
    GuessedDeadline,
}

impl NextTrial<'_> {
    /// One portion for each device. `best_mb_per_s` has each one's best rate with these settings, if it has any.
    pub fn portions(&self, best_mb_per_s: &[Option<f64>]) -> Vec<Portion> {
        let runs_of_each = self.bounds.count.map(|runs| share_out(runs, &self.blocks_of_each_device()));
        let mut portions = Vec::new();
        for (index, device) in self.volume.devices.iter().enumerate() {
            let runs = runs_of_each.as_ref().map(|runs| runs[index]);
            let reach = self.reach(device, runs, best_mb_per_s[index]);
            let spans = self.spans(device, reach);
            portions.push(Portion { spans, runs, reach: reach.bytes });
        }
        portions
    }

    fn blocks_of_each_device(&self) -> Vec<u64> {
        let blocks = |span: &Span| span.bytes().div_ceil(self.settings.block_size);
        self.volume.devices.iter().map(|device| device.spans.iter().map(blocks).sum()).collect()
    }

    /// Step 1: finds which comes first of the end of the data, the deadline and the last run.
    fn reach(&self, device: &Device, runs: Option<u64>, best_mb_per_s: Option<f64>) -> Reach {
        let mut reach = Reach { bytes: total_bytes(&device.spans), ends_at: End::LastByte };
        if let Some(time) = self.bounds.time {
            let bytes = (self.most_bytes_per_s(device, best_mb_per_s) * time.as_secs_f64()) as u64;
            if bytes < reach.bytes {
                reach = Reach {
                    bytes,
                    ends_at: if best_mb_per_s.is_some() { End::Deadline } else { End::GuessedDeadline },
                };
            }
        }
        if let Some(runs) = runs {
            let bytes = runs.saturating_mul(self.settings.run_length * self.settings.block_size);
            if bytes < reach.bytes {
                reach = Reach { bytes, ends_at: End::LastRun };
            }
        }
        reach
    }

    /// A rate that the trial is unlikely to pass.
    fn most_bytes_per_s(&self, device: &Device, best_mb_per_s: Option<f64>) -> f64 {
        let mb_per_s = match best_mb_per_s {
            Some(measured) => self.headroom() * measured,
            None => {
                let limited_by_files = GUESSED_FILES_PER_S * mean_file_bytes(device) as f64 / MB;
                HEADROOM_OVER_GUESS * GUESSED_MB_PER_S.min(limited_by_files)
            }
        };
        match self.settings.max_rate {
            Some(pace) => (MB * mb_per_s).min(HEADROOM * pace as f64),
            None => MB * mb_per_s,
        }
    }

    fn headroom(&self) -> f64 {
        if self.depth_may_grow { HEADROOM_WHILE_DEPTH_GROWS } else { HEADROOM }
    }

    /// Step 2: chooses spread extents, or the first bytes, or `None` for all the data.
    fn spans(&self, device: &Device, reach: Reach) -> Option<Vec<Span>> {
        if self.coverage == Coverage::Spread && self.bounds.time.is_some() {
            return Some(self.spread(device, reach));
        }
        let evicts = self.settings.uses_page_cache() && self.settings.cache == Cache::Cold;
        if !evicts || self.settings.pattern != Pattern::Sequential {
            return None;
        }
        match reach.ends_at {
            End::LastByte => None,
            End::LastRun | End::Deadline => Some(extents::prefix(&device.spans, reach.bytes + self.unread_chunks())),
            End::GuessedDeadline => {
                Some(extents::prefix(&device.spans, PREFIX_OVER_GUESS * reach.bytes + self.unread_chunks()))
            }
        }
    }

    /// A server's parallel scan ends with a chunk in the hands of each process, which the data must have room for.
    fn unread_chunks(&self) -> u64 {
        self.settings.postgres.map_or(0, PostgresReads::bytes_for_all)
    }

    fn spread(&self, device: &Device, reach: Reach) -> Vec<Span> {
        let extent_for = |readahead| extents::extent_bytes(readahead, mean_file_bytes(device));
        let (wanted, extent) = if self.settings.cache == Cache::Warm {
            (WARM_BYTES, extent_for(0).min(LONGEST_WARM_EXTENT))
        } else if self.settings.pattern == Pattern::Random {
            (random_bytes(device), extent_for(0))
        } else if self.settings.uses_page_cache() {
            // Readahead starts afresh in each extent, so an extent must be long against it.
            let readahead = self.volume.filesystems.iter().filter_map(|filesystem| filesystem.readahead()).max();
            (reach.bytes + self.unread_chunks(), extent_for(readahead.unwrap_or(0)))
        } else {
            (reach.bytes, extent_for(0))
        };
        let Some(server) = self.settings.postgres else {
            return extents::spread(&device.spans, wanted, extent, self.seed);
        };
        // A server reads in ascending order, and none of its chunks has a gap.
        let extent = if server.parallel_workers > 0 { extent.next_multiple_of(server.chunk_bytes()) } else { extent };
        let mut spans = extents::spread(&device.spans, wanted, extent, self.seed);
        spans.sort_by_key(|span| (span.file, span.start));
        spans
    }
}

/// Divides `runs` in proportion to `sizes`. It rounds the running total, not each share, so that the shares add up.
fn share_out(runs: u64, sizes: &[u64]) -> Vec<u64> {
    let whole = u128::from(sizes.iter().sum::<u64>());
    let mut shares = Vec::new();
    let mut size_so_far = 0;
    let mut given = 0;
    for &size in sizes {
        size_so_far += u128::from(size);
        let due = (u128::from(runs) * size_so_far / whole) as u64;
        shares.push(due - given);
        given = due;
    }
    shares
}

fn mean_file_bytes(device: &Device) -> u64 {
    total_bytes(&device.spans) / device.spans.len() as u64
}

/// How much of a device a timed trial draws its random reads from.
fn random_bytes(device: &Device) -> u64 {
    let in_most_files = RANDOM_FILES.saturating_mul(mean_file_bytes(device));
    RANDOM_BYTES.min(in_most_files).min(total_bytes(&device.spans))
}

/// Among cached neighbours, the kernel would take a random read for part of a sequence and read ahead, as it
/// would not in a large table. So a cold random trial reads only a small part of what it draws from.
#[derive(Clone, Copy)]
pub struct Sparseness {
    bytes: u64,
}

impl Sparseness {
    pub fn of(volume: &Volume) -> Self {
        Self { bytes: volume.devices.iter().map(random_bytes).sum::<u64>() / SPARSENESS }
    }

    /// `None` unless these are cold random reads.
    pub fn most_runs(self, settings: &Settings) -> Option<u64> {
        let read = settings.read()?;
        // A bitmap scan is sparse by itself.
        if read.pattern != Pattern::Random || read.cache != Cache::Cold || read.postgres.is_some() {
            return None;
        }
        Some((self.bytes / (read.block_size * read.run_length)).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn shares_are_in_proportion_and_add_up() {
        assert_eq!(share_out(10, &[1, 1, 1]), [3, 3, 4]);
        assert_eq!(share_out(1, &[5, 95]), [0, 1]);
        assert_eq!(share_out(u64::MAX, &[1 << 40]), [u64::MAX]);
    }

    #[test]
    fn a_cold_scan_gets_only_the_bytes_that_it_can_come_to() {
        let file = tempfile::NamedTempFile::new_in("/var/tmp").unwrap();
        file.as_file().set_len(GIB).unwrap();
        let volume = Volume::new(&[file.path().into()]).unwrap();
        let settings = ReadSettings { block_size: MIB, ..ReadSettings::default() };
        let portion = |millis: Option<u64>, count, best_mb_per_s, depth_may_grow| {
            let bounds = Bounds { time: millis.map(Duration::from_millis), count, ..Bounds::default() };
            let coverage = Coverage::Whole;
            let trial = NextTrial { volume: &volume, settings: &settings, coverage, bounds, depth_may_grow, seed: 1 };
            let portion = trial.portions(&[best_mb_per_s]).remove(0);
            (portion.reach, portion.spans.map(|spans| total_bytes(&spans)))
        };
        let first = |bytes| Some(total_bytes(&extents::prefix(&volume.devices[0].spans, bytes)));
        assert_eq!(portion(None, None, None, false), (GIB, None));
        assert_eq!(portion(Some(60_000), None, Some(100.0), false), (GIB, None));
        assert_eq!(portion(Some(1000), None, Some(100.0), false), (150_000_000, first(150_000_000)));
        assert_eq!(portion(Some(1000), None, Some(100.0), true), (300_000_000, first(300_000_000)));
        assert_eq!(portion(Some(50), None, None, false), (125_000_000, first(500_000_000)));
        assert_eq!(portion(Some(50), Some(32), None, false), (32 * MIB, first(32 * MIB)));
    }
}
