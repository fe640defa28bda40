//! The files that one thread holds open, within its part of the process's limit.

use crate::dataset::{Dataset, Span};
use crate::exit::refused;
use crate::remedy::{Flag, Remedy};
use crate::settings::{Hint, Io, ReadSettings};
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs::File;

/// Beyond this many, holding files open costs the kernel more than reopening them.
const MOST_PLACES: u64 = 1 << 14;
const CLOSED: u32 = u32::MAX;
const GONE: u32 = u32::MAX - 1;

/// Raises the limit on open files as far as allowed, and returns it.
fn raise_limit() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Grows the table of descriptors in one step. Once there are threads, each doubling of it waits about 10 ms.
pub fn expect_files(files: usize) {
    let highest = (files as u64).min(MOST_PLACES).saturating_add(64).min(raise_limit().saturating_sub(1));
    rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest as i32).ok();
}

/// Shares out the limit on open files.
pub fn places_per_thread(settings: &ReadSettings, devices: usize) -> Result<usize> {
    let readers = u64::from(settings.threads) * devices.max(1) as u64;
    let limit = raise_limit();
    let in_use = procfs::process::Process::myself()?.fd_count()? as u64;
    // Some are kept back for counters, rings and second reads.
    let (kept_back, per_file) = settings.engine.abilities().descriptors;
    let places = (limit.saturating_sub(in_use + 6) / readers).saturating_sub(kept_back) / per_file;
    if places < 2 {
        let cause = format!("the limit of {limit} open files is too low for {readers} readers");
        return Err(refused(cause, [Remedy::plain("raise `ulimit -n`"), Flag::Threads.lower()]));
    }
    Ok(places.min(MOST_PLACES) as usize)
}

#[derive(Default)]
struct Place {
    open: Option<(usize, File)>,
    /// Reads that have not finished with it.
    users: u32,
    /// Whether the engine has yet to see this file.
    fresh: bool,
}

pub struct OpenFiles<'a> {
    dataset: &'a Dataset,
    settings: &'a ReadSettings,
    places: Vec<Place>,
    place_of: Vec<u32>,
    /// The next place to reuse.
    hand: usize,
}

impl<'a> OpenFiles<'a> {
    /// Opens the files of the first spans, so that the timed part opens as few as possible.
    pub fn new(dataset: &'a Dataset, settings: &'a ReadSettings, spans: &[Span], most: usize) -> Result<Self> {
        let places = (0..spans.len().clamp(1, most)).map(|_| Place::default()).collect();
        let mut files = Self { dataset, settings, places, place_of: vec![CLOSED; dataset.files.len()], hand: 0 };
        for span in spans.iter().take(most) {
            files.find(span.file)?;
        }
        Ok(files)
    }

    pub fn places(&self) -> usize {
        self.places.len()
    }

    /// The place of a file, opening it if need be; `None` if it has vanished.
    #[inline]
    pub fn find(&mut self, file: usize) -> Result<Option<usize>> {
        match self.place_of[file] {
            CLOSED => {
                self.open(file).with_context(|| format!("cannot open {}", self.dataset.files[file].path.display()))
            }
            GONE => Ok(None),
            place => Ok(Some(place as usize)),
        }
    }

    fn open(&mut self, index: usize) -> Result<Option<usize>> {
        let Some(file) = self.dataset.files[index].open(self.settings.io == Io::Direct)? else {
            self.place_of[index] = GONE;
            return Ok(None);
        };
        match self.settings.hint {
            Hint::Normal => {}
            Hint::Sequential => rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Sequential)?,
            Hint::Random => rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random)?,
        }
        let mut from_hand = (self.hand..self.places.len()).chain(0..self.hand);
        let place = from_hand
            .find(|&place| self.places[place].users == 0)
            .expect("the depth is kept below the number of places");
        self.hand = (place + 1) % self.places.len();
        if let Some((closed, _)) = self.places[place].open.replace((index, file)) {
            self.place_of[closed] = CLOSED;
        }
        self.places[place].fresh = true;
        self.place_of[index] = place as u32;
        Ok(Some(place))
    }

    #[inline]
    pub fn file(&self, place: usize) -> &File {
        &self.places[place].open.as_ref().expect("only filled places are handed out").1
    }

    /// The file at `place`, the first time that this is asked since it was opened.
    #[inline]
    pub fn take_fresh(&mut self, place: usize) -> Option<&File> {
        std::mem::take(&mut self.places[place].fresh).then(|| self.file(place))
    }

    /// Keeps the file open until [`OpenFiles::release`].
    #[inline]
    pub fn hold(&mut self, place: usize) {
        self.places[place].users += 1;
    }

    #[inline]
    pub fn release(&mut self, place: usize) {
        self.places[place].users -= 1;
    }
}
