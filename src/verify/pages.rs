//! Verifies the pages of each finished read, and tells a damaged page from one being written.

use super::rules::{PageRules, read_control};
use super::tally::PageTally;
use crate::dataset::{DataFile, Dataset};
use crate::page::{self, Checksums, Fault, Sound};
use crate::plan::Request;
use crate::settings::{Io, ReadSettings, Work};
use memmap2::MmapMut;
use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

/// No server writes this much WAL between two checkpoints. It bounds a page's LSN where the WAL cannot be seen.
const MOST_WAL_AHEAD: u64 = 1 << 42;
/// The milliseconds before each new read of a page that failed. The kernel can hold a writer still in mid-page for
/// 200 ms, so a page that may be in use gets them all.
const PAUSES: [u64; 6] = [0, 2, 10, 50, 250, 500];
/// A page that shows no sign of being in use gets only this many new reads.
const READS_OF_AN_IDLE_PAGE: usize = 2;
/// A file that was written this lately is in use. An unlogged table's LSNs do not show that.
const LATELY: Duration = Duration::from_secs(5);
/// The most that one reader waits for pages that prove damaged. After that, so much is damaged that one more page
/// hardly matters.
const PATIENCE: Duration = Duration::from_secs(10);
/// A page is read again within a window of this size, which is a multiple of every page size and of every device's
/// alignment.
const WINDOW: u64 = 64 * 1024;

/// One thread's page work.
pub struct PageWork<'a> {
    dataset: &'a Dataset,
    rules: &'a PageRules,
    settings: &'a ReadSettings,
    pub tally: PageTally,
    waited: Duration,
    /// For each file with a page of unknown layout, whether it has pages of the known one too.
    mixed: HashMap<usize, bool>,
}

/// The log and the segment in the name of a WAL file. The name has three numbers of eight hexadecimal digits, of which
/// the first is the timeline.
fn wal_position(name: &str) -> Option<(u64, u64)> {
    if name.len() != 24 {
        return None;
    }
    let log = u64::from_str_radix(name.get(8..16)?, 16).ok()?;
    let segment = u64::from_str_radix(name.get(16..24)?, 16).ok()?;
    Some((log, segment))
}

/// Where the last of a cluster's WAL files ends. No page can have been changed later than that.
fn wal_end(cluster: &Path) -> Option<u64> {
    let entries = cluster.join("pg_wal").read_dir().ok()?.flatten();
    let files = entries.filter_map(|entry| Some((wal_position(entry.file_name().to_str()?)?, entry.path())));
    let ((log, segment), path) = files.max()?;
    (log << 32).checked_add((segment + 1).checked_mul(path.metadata().ok()?.len())?)
}

impl<'a> PageWork<'a> {
    pub fn new(dataset: &'a Dataset, rules: &'a PageRules, settings: &'a ReadSettings) -> Self {
        Self { dataset, rules, settings, tally: PageTally::default(), waited: Duration::ZERO, mixed: HashMap::new() }
    }

    #[inline]
    fn inspect(&self, file: usize, block: u64, page: &[u8]) -> Result<Sound, Fault> {
        let control = self.rules.control(&self.dataset.files[file]);
        let checksums = control.map_or(Checksums::WhereSet, |control| control.checksums);
        let block = self.rules.first_blocks[file].wrapping_add(block as u32);
        match page::inspect(page, block, checksums, self.settings.work == Work::Count) {
            Err(Fault::Header) if checksums == Checksums::Off && self.is_foreign(file) => {
                Ok(Sound { unknown_layout: true, ..Sound::default() })
            }
            outcome => outcome,
        }
    }

    fn is_foreign(&self, file: usize) -> bool {
        self.rules.control(&self.dataset.files[file]).is_some_and(|control| control.foreign)
    }

    /// Encryption covers whole files, so an odd page among plain ones was damaged before it got its checksum.
    #[cold]
    fn is_mixed(&mut self, file: usize) -> bool {
        if !self.mixed.contains_key(&file) {
            let size = self.rules.page_size as usize;
            let start = self.window(&self.dataset.files[file], 0).unwrap_or_default();
            let has_plain = start.chunks_exact(size).any(|page| page::stated_size(page) == Some(size));
            self.mixed.insert(file, has_plain && !self.is_foreign(file));
        }
        self.mixed[&file]
    }

    /// `bytes` is what was read for `request`, which starts at a page.
    pub fn consume(&mut self, request: &Request, bytes: &[u8]) {
        let pages = bytes.chunks_exact(self.rules.page_size as usize);
        self.tally.pages += pages.len() as u64;
        self.tally.unverified += u64::from(!pages.remainder().is_empty());
        for (page, block) in pages.zip(request.offset / self.rules.page_size..) {
            let outcome = match self.inspect(request.file, block, page) {
                Ok(sound) => Ok(Some(sound)),
                Err(fault) => self.look_again(request.file, block, page, fault),
            };
            match outcome {
                Ok(Some(sound)) if sound.unknown_layout && self.is_mixed(request.file) => {
                    self.tally.add_bad(request.file, block, Fault::Header)
                }
                Ok(Some(sound)) => self.tally.add_sound(sound),
                Ok(None) => self.tally.unverified += 1,
                Err(fault) => self.tally.add_bad(request.file, block, fault),
            }
        }
    }

    /// Reads a window of a file, which is empty if the file has gone. It reads in the trial's own mode, because a sound
    /// copy in the cache must not hide damage on the disk.
    fn window(&self, data: &DataFile, start: u64) -> io::Result<Vec<u8>> {
        let Some(file) = data.open(self.settings.io == Io::Direct)? else { return Ok(Vec::new()) };
        let mut window = MmapMut::map_anon(WINDOW as usize)?;
        let read = file.read_at(&mut window, start)?;
        Ok(window[..read].into())
    }

    /// `None` if the page has gone.
    fn read_again(&self, data: &DataFile, block: u64) -> io::Result<Option<Vec<u8>>> {
        let offset = block * self.rules.page_size;
        let window = self.window(data, offset - offset % WINDOW)?;
        let within = (offset % WINDOW) as usize;
        Ok(window.get(within..within + self.rules.page_size as usize).map(Into::into))
    }

    /// Judges a page that failed. It is excused only if a server could have written it, and a new read of it is sound.
    /// `Ok(None)` if it has gone, or never stops changing.
    #[cold]
    fn look_again(&mut self, file: usize, block: u64, first: &[u8], fault: Fault) -> Result<Option<Sound>, Fault> {
        let data = &self.dataset.files[file];
        let (Some(cluster), Some(at_start)) = (data.cluster, self.rules.control(data)) else { return Err(fault) };
        let cluster = &self.dataset.clusters[cluster as usize];
        let control = read_control(cluster).unwrap_or(at_start);
        let is_possible = |page: &[u8]| {
            page::lsn(page) <= control.redo_lsn
                || page::lsn(page) <= wal_end(cluster).unwrap_or(control.redo_lsn.saturating_add(MOST_WAL_AHEAD))
        };
        let was_stopped_throughout = control.shut_down && control == at_start;
        if was_stopped_throughout || !is_possible(first) {
            return Err(fault);
        }
        let written = data.path.metadata().and_then(|now| now.modified());
        let is_in_use = written.is_ok_and(|time| time.elapsed().unwrap_or_default() < LATELY);
        let reads = if self.waited >= PATIENCE {
            1
        } else if is_in_use || page::lsn(first) >= at_start.redo_lsn {
            PAUSES.len()
        } else {
            READS_OF_AN_IDLE_PAGE
        };
        let mut last = first.to_vec();
        let mut changing = false;
        for &pause in &PAUSES[..reads] {
            std::thread::sleep(Duration::from_millis(pause));

            let Some(again) = self.read_again(data, block).map_err(|_| fault)? else { return Ok(None) };
            if let Ok(sound) = self.inspect(file, block, &again) {
                return Ok(Some(sound));
            }
            changing = again != last;
            last = again;
        }
        if changing && is_possible(&last) {
            return Ok(None);
        }
        self.waited += Duration::from_millis(PAUSES[..reads].iter().sum());
        Err(fault)
    }
}
