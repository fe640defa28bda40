//! The files that one thread holds open, within its part of the process's limit.
//!
//! A thread has a fixed number of slots, each for one open file. When it needs another file, it takes the next slot
//! in turn that no unfinished read is using, and closes the file that was there.

use crate::dataset::{Dataset, Span};
use crate::exit::refused;
use crate::remedy::{Flag, Remedy};
use crate::settings::{Hint, Io, ReadSettings};
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

/// Beyond this many, holding files open costs the kernel more than reopening them.
const MOST_FILE_SLOTS: u64 = 1 << 14;
/// One slot is for the file that is being read, and one for the next.
const FEWEST_FILE_SLOTS: u64 = 2;
/// Room in the table of descriptors for everything that is not a data file.
const OTHER_DESCRIPTORS: u64 = 64;
/// These descriptors are kept back from the readers, for the counters and for second reads of a page.
const SHARED_DESCRIPTORS: u64 = 6;

/// In `slot_of`, this marks a file that is not open.
const CLOSED: u32 = u32::MAX;
/// In `slot_of`, this marks a file that has vanished.
const GONE: u32 = u32::MAX - 1;

/// Raises the limit on open files as far as allowed, and returns it.
fn raise_limit() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Grows the table of descriptors in one step. Once there are threads, each doubling of it waits about 10 ms.
pub fn expect_files(files: usize) {
    let highest =
        (files as u64).min(MOST_FILE_SLOTS).saturating_add(OTHER_DESCRIPTORS).min(raise_limit().saturating_sub(1));
    rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest as i32).ok();
}

/// Shares out the limit on open files among the readers of a case.
pub fn file_slots_per_thread(settings: &ReadSettings, devices: usize) -> Result<usize> {
    let readers = u64::from(settings.threads) * devices.max(1) as u64;
    let limit = raise_limit();
    let in_use = procfs::process::Process::myself()?.fd_count()? as u64;
    // An engine needs some descriptors for itself, such as that of its ring.
    let (kept_back, per_file) = settings.engine.abilities().descriptors;
    let per_reader = limit.saturating_sub(in_use + SHARED_DESCRIPTORS) / readers;
    let slots = per_reader.saturating_sub(kept_back) / per_file;
    if slots < FEWEST_FILE_SLOTS {
        let cause = format!("the limit of {limit} open files is too low for {readers} readers");
        return Err(refused(cause, [Remedy::plain("raise `ulimit -n`"), Flag::Threads.lower()]));
    }
    Ok(slots.min(MOST_FILE_SLOTS) as usize)
}

#[derive(Default)]
struct FileSlot {
    /// The file, and its index in the dataset.
    open: Option<(usize, Arc<File>)>,
    /// How many unfinished reads are using the file.
    users: u32,
    /// Whether the engine has yet to see this file.
    fresh: bool,
}

pub struct OpenFiles<'a> {
    dataset: &'a Dataset,
    settings: &'a ReadSettings,
    slots: Vec<FileSlot>,
    /// For each file of the dataset, this holds its slot, `CLOSED` or `GONE`.
    slot_of: Vec<u32>,
    /// The next slot to reuse.
    hand: usize,
    /// The files that had gone, or were no longer as they had been listed when this thread had done with them.
    pub changed: HashSet<usize>,
}

impl<'a> OpenFiles<'a> {
    /// Opens the files of the first spans, so that the timed part opens as few as possible.
    pub fn new(dataset: &'a Dataset, settings: &'a ReadSettings, spans: &[Span], most: usize) -> Result<Self> {
        let slots = (0..spans.len().clamp(1, most)).map(|_| FileSlot::default()).collect();
        let slot_of = vec![CLOSED; dataset.files.len()];
        let mut files = Self { dataset, settings, slots, slot_of, hand: 0, changed: HashSet::new() };
        for span in spans.iter().take(most) {
            files.find(span.file)?;
        }
        Ok(files)
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The slot of a file, opening it if need be; `None` if it has vanished.
    #[inline]
    pub fn find(&mut self, file: usize) -> Result<Option<usize>> {
        match self.slot_of[file] {
            CLOSED => {
                self.open(file).with_context(|| format!("cannot open {}", self.dataset.files[file].path.display()))
            }
            GONE => Ok(None),
            slot => Ok(Some(slot as usize)),
        }
    }

    fn open(&mut self, index: usize) -> Result<Option<usize>> {
        let Some(file) = self.dataset.files[index].open(self.settings.io == Io::Direct)? else {
            self.slot_of[index] = GONE;
            self.changed.insert(index);
            return Ok(None);
        };
        match self.settings.hint {
            Hint::Normal => {}
            Hint::Sequential => rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Sequential)?,
            Hint::Random => rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random)?,
        }
        let mut from_hand = (self.hand..self.slots.len()).chain(0..self.hand);
        let slot =
            from_hand.find(|&slot| self.slots[slot].users == 0).expect("the depth is kept below the number of slots");
        self.hand = (slot + 1) % self.slots.len();
        self.look_at(slot);
        if let Some((closed, _)) = self.slots[slot].open.replace((index, Arc::new(file))) {
            self.slot_of[closed] = CLOSED;
        }
        self.slots[slot].fresh = true;
        self.slot_of[index] = slot as u32;
        Ok(Some(slot))
    }

    /// Notes whether the file in a slot has changed. That costs far less than looking for it by its name later.
    fn look_at(&mut self, slot: usize) {
        if let Some((index, file)) = &self.slots[slot].open
            && self.dataset.files[*index].changed_while_open(file)
        {
            self.changed.insert(*index);
        }
    }

    pub fn look_at_all(&mut self) {
        for slot in 0..self.slots.len() {
            self.look_at(slot);
        }
    }

    #[inline]
    pub fn file(&self, slot: usize) -> &Arc<File> {
        &self.slots[slot].open.as_ref().expect("only filled slots are handed out").1
    }

    /// The file at `slot`, the first time that this is asked since it was opened.
    #[inline]
    pub fn take_fresh(&mut self, slot: usize) -> Option<&Arc<File>> {
        if !self.slots[slot].fresh {
            return None;
        }
        self.slots[slot].fresh = false;
        Some(self.file(slot))
    }

    /// Keeps the file open until [`OpenFiles::release`].
    #[inline]
    pub fn hold(&mut self, slot: usize) {
        self.slots[slot].users += 1;
    }

    #[inline]
    pub fn release(&mut self, slot: usize) {
        self.slots[slot].users -= 1;
    }
}
