//! Verifies the pages of each finished read, and tells a damaged page from one being written.

use crate::dataset::{DataFile, Dataset, layout};
use crate::exit::{refusal, refuse, refused};
use crate::page::control::Control;
use crate::page::{self, Checksums, Fault, Sound};
use crate::plan::Request;
use crate::record::{BadPage, PageCounts};
use crate::remedy::{Flag, Remedy};
use crate::settings::{Io, ReadSettings, Work};
use crate::units::size_text;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

const BAD_PAGES_LISTED: usize = 20;
/// Of a file that no control file vouches for, one of these first pages must look like a page.
const PAGES_PROBED: u64 = 16;
/// No server writes this much WAL between checkpoints, so an LSN further ahead is itself damage.
const MOST_WAL_AHEAD: u64 = 1 << 42;

/// How the pages of a dataset are to be verified.
pub struct PageRules {
    pub page_size: u64,
    /// One for each cluster of the dataset, where its control file could be read.
    controls: Vec<Option<Control>>,
    /// The relation block number of each file's first page.
    first_blocks: Vec<u32>,
}

fn read_control(cluster: &Path) -> Option<Control> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(cluster.join("global/pg_control")).ok()?.take(512).read_to_end(&mut bytes).ok()?;
        Control::parse(&bytes)
    };
    // A read can tear while the server rewrites the file.
    read().or_else(read)
}

/// The page size that a file's first pages state; `None` if they are all new.
fn probe(data: &DataFile) -> Result<Option<u64>> {
    let Some(file) = data.open(false)? else { return Ok(None) };
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random)?;
    let mut blank = true;
    let mut buffer = vec![0; page::DEFAULT_SIZE as usize];
    for offset in (0..PAGES_PROBED).map(|number| number * page::DEFAULT_SIZE) {
        let read = file.read_at(&mut buffer, offset)?;
        if let Some(size) = page::stated_size(&buffer[..read]) {
            return Ok(Some(size as u64));
        }
        blank &= buffer[..read].iter().all(|&byte| byte == 0);
    }
    if !blank {
        return Err(refused(
            "it does not hold PostgreSQL pages",
            [Flag::Work.set(Work::None), Remedy::plain("name only table files")],
        ));
    }
    Ok(None)
}

impl PageRules {
    /// Refuses files that are not PostgreSQL's.
    pub fn of(dataset: &mut Dataset) -> Result<Self> {
        let controls: Vec<_> = dataset.clusters.iter().map(|cluster| read_control(cluster)).collect();
        for (cluster, _) in dataset.clusters.iter().zip(&controls).filter(|(_, control)| control.is_none()) {
            dataset.notes.push(format!(
                "cannot use the control file of {}: verifying the checksums that are set",
                cluster.display()
            ));
        }
        let mut rules = Self { page_size: 0, controls, first_blocks: Vec::new() };
        let mut page_size = None;
        for file in &dataset.files {
            crate::interrupt::check()?;
            let stated =
                match rules.control(file).filter(|_| file.path.file_name().and_then(layout::main_fork).is_some()) {
                    Some(control) => Some(control.page_size),
                    None => probe(file).with_context(|| format!("cannot verify {}", file.path.display()))?,
                };
            if stated.is_some_and(|size| *page_size.get_or_insert(size) != size) {
                refuse!("{} has another page size than the files before it; scan them apart", file.path.display());
            }
        }
        rules.page_size = page_size.unwrap_or(page::DEFAULT_SIZE);
        let first_block = |file: &DataFile| {
            let segment_pages =
                rules.control(file).map_or((page::SEGMENT_BYTES / rules.page_size) as u32, |c| c.segment_pages);
            // A suffix too large for a segment, such as a date, is just part of the name.
            layout::segment_of(&file.path).checked_mul(segment_pages).unwrap_or(0)
        };
        rules.first_blocks = dataset.files.iter().map(first_block).collect();
        let splits_page = |at: u64, file: usize| !at.is_multiple_of(rules.page_size) && at != dataset.files[file].size;
        match dataset.spans.iter().find(|span| splits_page(span.start, span.file) || splits_page(span.end, span.file)) {
            Some(_) => {
                Err(refusal!("a range splits the data's {} pages; end it between two", size_text(rules.page_size)))
            }
            None => Ok(rules),
        }
    }

    fn control(&self, file: &DataFile) -> Option<Control> {
        self.controls[file.cluster? as usize]
    }
}

#[derive(Default)]
pub struct PageTally {
    pages: u64,
    checksummed: u64,
    tuples: u64,
    unverified: u64,
    bad_count: u64,
    /// File index, block and fault of the lowest bad pages, whatever order they were found in.
    bad: Vec<(usize, u64, Fault)>,
}

impl PageTally {
    fn add_sound(&mut self, sound: Sound) {
        self.checksummed += u64::from(sound.checksummed);
        self.tuples += u64::from(sound.tuples);
    }

    fn add_bad(&mut self, count: u64, pages: &[(usize, u64, Fault)]) {
        self.bad_count += count;
        self.bad.extend(pages);
        self.bad.sort_by_key(|&(file, block, _)| (file, block));
        self.bad.dedup();
        self.bad.truncate(BAD_PAGES_LISTED);
    }

    pub fn merge(&mut self, other: Self) {
        self.pages += other.pages;
        self.checksummed += other.checksummed;
        self.tuples += other.tuples;
        self.unverified += other.unverified;
        self.add_bad(other.bad_count, &other.bad);
    }

    pub fn counts(&self, dataset: &Dataset, work: Work) -> PageCounts {
        let name = |&(file, block, fault): &(usize, u64, Fault)| BadPage {
            file: dataset.files[file].path.display().to_string(),
            block,
            fault,
        };
        match work {
            Work::None => PageCounts::default(),
            _ => PageCounts {
                pages: Some(self.pages),
                tuples: (work == Work::Count).then_some(self.tuples),
                bad_pages: Some(self.bad_count),
                checksummed_pages: Some(self.checksummed),
                unverified_pages: Some(self.unverified),
                bad: self.bad.iter().map(name).collect(),
            },
        }
    }
}

/// One thread's page work.
pub struct PageWork<'a> {
    dataset: &'a Dataset,
    rules: &'a PageRules,
    settings: &'a ReadSettings,
    pub tally: PageTally,
}

impl<'a> PageWork<'a> {
    pub fn new(dataset: &'a Dataset, rules: &'a PageRules, settings: &'a ReadSettings) -> Self {
        Self { dataset, rules, settings, tally: PageTally::default() }
    }

    #[inline]
    fn inspect(&self, file: usize, block: u64, page: &[u8]) -> Result<Sound, Fault> {
        let checksums =
            self.rules.control(&self.dataset.files[file]).map_or(Checksums::WhereSet, |control| control.checksums);
        page::inspect(
            page,
            self.rules.first_blocks[file].wrapping_add(block as u32),
            checksums,
            self.settings.work == Work::Count,
        )
    }

    /// `bytes` is what was read for `request`, which starts at a page.
    pub fn consume(&mut self, request: &Request, bytes: &[u8]) {
        let pages = bytes.chunks_exact(self.rules.page_size as usize);
        self.tally.pages += pages.len() as u64;
        self.tally.unverified += u64::from(!pages.remainder().is_empty());
        for (page, block) in pages.zip(request.offset / self.rules.page_size..) {
            match self
                .inspect(request.file, block, page)
                .map(Some)
                .or_else(|fault| self.look_again(request.file, block, page, fault))
            {
                Ok(Some(sound)) => self.tally.add_sound(sound),
                Ok(None) => self.tally.unverified += 1,
                Err(fault) => self.tally.add_bad(1, &[(request.file, block, fault)]),
            }
        }
    }

    /// Judges a page that failed. `Ok(None)` if a server may have been writing it.
    #[cold]
    fn look_again(&self, file: usize, block: u64, first: &[u8], fault: Fault) -> Result<Option<Sound>, Fault> {
        let data = &self.dataset.files[file];
        let (Some(cluster), Some(at_start)) = (data.cluster, self.rules.control(data)) else { return Err(fault) };
        // Read before the page is, so that a page older than this checkpoint is not being written.
        let control = read_control(&self.dataset.clusters[cluster as usize]).unwrap_or(at_start);
        if control.shut_down && control == at_start {
            return Err(fault);
        }
        // In the trial's own mode: a sound copy in the cache must not hide damage on the disk.
        let mut buffer = vec![0; 2 * first.len().max(4096)];
        let start = buffer.as_ptr().align_offset(4096);
        let second = &mut buffer[start..start + first.len()];
        let reopened = data.open(self.settings.io == Io::Direct).ok().flatten();
        if reopened.is_none_or(|file| file.read_exact_at(second, block * self.rules.page_size).is_err()) {
            return Ok(None);
        }
        let recent = page::lsn(second).checked_sub(control.redo_lsn).is_some_and(|ahead| ahead < MOST_WAL_AHEAD);
        match self.inspect(file, block, second) {
            Ok(sound) => Ok(Some(sound)),
            Err(_) if recent || second != first => Ok(None),
            Err(fault) => Err(fault),
        }
    }
}
