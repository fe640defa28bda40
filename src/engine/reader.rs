//! One thread's side of a trial: the next read to issue, and what to make of its result.

use super::files::OpenFiles;
use super::pacer::Pacer;
use super::pin::Pin;
use super::prefetch::Prefetcher;
use super::window::Window;
use super::{Job, Lane};

use crate::interrupt;
use crate::meter::{Gauge, Meter, SteadyPart};
use crate::plan::{Plan, Request};
use crate::settings::{Io, Work};
use crate::sys::{Buffers, Features};
use crate::verify::PageWork;
use anyhow::{Context, Result};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A file that only ever answers EAGAIN must not hang the run.
const MOST_RETRIES: u32 = 100_000;
/// This many bytes at each end of a block stand for all of it, since looking at every byte would slow the scan.
const BYTES_CHECKED_FOR_ZEROS: usize = 256;

/// A request that has been issued and has not finished.
#[derive(Clone, Copy, Default)]
pub struct Read {
    pub request: Request,
    pub file_slot: usize,
    /// Bytes read so far.
    pub done: usize,
    /// When it was issued. Until then, in a paced scan, this is when it is due.
    pub issued: u64,
    retries: u32,
}

impl Read {
    /// How long a paced read has yet to wait.
    pub fn wait(&self, now: u64) -> Option<Duration> {
        if self.issued > now { Some(Duration::from_nanos(self.issued - now)) } else { None }
    }

    pub fn offset(&self) -> u64 {
        self.request.offset + self.done as u64
    }
}

#[derive(PartialEq)]
pub enum Progress {
    Finished,
    /// Issue the rest of the read.
    Again,
}

pub struct Reader<'a> {
    pub job: &'a Job<'a>,
    pub files: OpenFiles<'a>,
    pub window: Window,
    pub meter: Meter,
    pub steady: SteadyPart,
    pub pages: Option<PageWork<'a>>,
    pub features: Features,
    /// Whether a file had vanished or ended early.
    pub cut_short: bool,
    /// The bytes that a raw device gave as zeros.
    pub zeros: u64,
    /// The requests that an average file of its device takes.
    pub requests_per_file: u64,
    /// Whether it reads a raw device, not files.
    raw: bool,
    plan: Plan<'a>,
    /// The plan to start again with, in a trial that lasts its time however little data there is.
    again: Option<Plan<'a>>,
    pacer: Option<&'a Pacer>,
    prefetcher: Option<Prefetcher<'a>>,
    pin: Option<Pin>,
    deadline: u64,
    /// Any thread of the trial sets this when it fails, and the others then stop.
    failed: &'a AtomicBool,
}

/// Nanoseconds since `start`.
#[inline]
pub fn clock(start: Instant) -> u64 {
    let elapsed = start.elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
}

impl<'a> Reader<'a> {
    pub fn new(
        job: &'a Job<'a>,
        lane: &'a Lane<'a>,
        thread: u32,
        failed: &'a AtomicBool,
        pacer: Option<&'a Pacer>,
    ) -> Result<Self> {
        let settings = job.settings;
        let plan = Plan::new(&lane.blocks, settings.order(), lane.count, job.seed, thread);
        let mut features = Features::default();
        let (mut depth, mut most) = (lane.depth, lane.most_depth);
        if plan.spans().len() > job.file_slots {
            // Each read in flight may hold a file of its own, and one slot must stay free for the next file.
            let allowed = job.file_slots as u32 - 1;
            if depth > allowed {
                let why = format!("the limit on open files allows a depth of only {allowed}; raise `ulimit -n`");
                features.note("full-depth", Err(why));
            }
            depth = depth.min(allowed);
            most = most.min(allowed);
        }
        let pages = match job.pages {
            Some(rules) if settings.work != Work::None => Some(PageWork::new(job.dataset, rules, settings)),
            _ => None,
        };
        // A second pass through the page cache would measure the cache.
        let starts_again = job.bounds.starts_again && !settings.uses_page_cache();
        Ok(Self {
            raw: plan.spans().first().is_some_and(|span| job.dataset.files[span.file].is_device),
            zeros: 0,
            requests_per_file: lane.blocks.per_span(),
            job,
            files: OpenFiles::new(job.dataset, settings, plan.spans(), job.file_slots)?,
            window: Window::new(depth, most),
            meter: Meter::default(),
            steady: SteadyPart::new(job.bounds.time),
            pages,
            features,
            cut_short: false,
            prefetcher: (settings.prefetch > 0)
                .then(|| Prefetcher::new(plan.clone(), settings.prefetch, job.prefetch_step)),
            again: starts_again.then(|| plan.clone()),
            pacer,
            pin: job.pin_to.and_then(Pin::to),
            plan,
            deadline: job.bounds.time.map_or(u64::MAX, |time| time.as_nanos() as u64),
            failed,
        })
    }

    /// Must be called on the reader's own thread, once its timed part is over.
    pub fn finish(&mut self) {
        if self.pin.take().is_some() {
            self.features.note("pinned", Ok(()));
        }
        self.files.look_at_all();
    }

    pub fn buffers(&mut self) -> Result<Buffers> {
        let settings = self.job.settings;
        Buffers::new(
            settings.slots(self.window.depth),
            settings.slots(self.window.most),
            self.job.slot_bytes(),
            &mut self.features,
        )
    }

    /// The `RWF_*` flags of each read.
    pub fn flags(&self) -> i32 {
        if self.job.settings.io == Io::Dontcache { libc::RWF_DONTCACHE } else { 0 }
    }

    /// Whether the trial's time is up, or something has stopped it.
    #[inline]
    pub fn is_over(&self, now: u64) -> bool {
        // The deadline waits for one result, so that even the shortest trial measures something.
        let timed_out = now >= self.deadline && self.meter.latency.count() > 0;
        let stopped = self.job.gauge.is_some_and(Gauge::is_stopped);
        timed_out || stopped || interrupt::received().is_some() || self.failed.load(Ordering::Relaxed)
    }

    /// The next read of the plan, to be issued at `now`; `None` once the trial is over.
    #[inline]
    pub fn next(&mut self, now: u64) -> Result<Option<Read>> {
        if self.is_over(now) {
            return Ok(None);
        }
        while let Some(request) = self.plan.next().or_else(|| self.start_again()) {
            if let Some(prefetcher) = &mut self.prefetcher {
                prefetcher.advance(request.len, &mut self.files)?;
            }
            let Some(mut read) = self.begin(request, now)? else { continue };
            if let Some(pacer) = self.pacer {
                let turn = pacer.reserve(request.len, now);
                if turn.start >= self.deadline {
                    self.files.release(read.file_slot);
                    return Ok(None);
                }
                read.issued = now.max(turn.end);
            }
            return Ok(Some(read));
        }
        Ok(None)
    }

    /// Finds and holds the file of a request. `None` if that has vanished.
    #[inline]
    pub fn begin(&mut self, request: Request, now: u64) -> Result<Option<Read>> {
        let Some(file_slot) = self.files.find(request.file)? else {
            self.cut_short = true;
            return Ok(None);
        };
        self.files.hold(file_slot);
        Ok(Some(Read { request, file_slot, done: 0, issued: now, retries: 0 }))
    }

    #[cold]
    fn start_again(&mut self) -> Option<Request> {
        // If the files have vanished, starting again would loop for ever.
        if self.cut_short {
            return None;
        }
        self.plan = self.again.clone()?;
        self.plan.next()
    }

    /// How much to ask for. Direct I/O rounds the tail of a file up; the kernel cuts it at the end.
    #[inline]
    pub fn wanted(&self, read: &Read) -> usize {
        let mask = self.job.alignment - 1;
        (read.request.len - read.done + mask) & !mask
    }

    /// Takes in the result of one system call for `read`, and counts the read if that finished it.
    #[inline]
    pub fn advance(&mut self, read: &mut Read, result: io::Result<usize>, now: u64) -> Result<Progress> {
        #[cfg(test)]
        let result = result.and_then(|bytes| self.job.tamper.map_or(Ok(bytes), |tamper| tamper(bytes)));
        let bytes = match result {
            Ok(bytes) => bytes,
            Err(error) => return self.retry(read, error),
        };
        read.done = read.request.len.min(read.done + bytes);
        if read.done < read.request.len {
            // A direct read stops off its alignment only at the end of the file.
            if bytes > 0 && bytes.is_multiple_of(self.job.alignment) {
                return Ok(Progress::Again);
            }
            self.cut_short = true;
        }
        self.files.release(read.file_slot);
        if read.done > 0 {
            self.meter.record(read.done, read.issued, now);
            self.steady.observe(&self.meter, now);
            self.window.observe(now);
            if self.pin.take_if(|pin| !pin.holds(now)).is_some() {
                self.features.note("pinned-at-first", Ok(()));
            }
            if let Some(gauge) = self.job.gauge {
                gauge.count(read.done, now);
            }
        }
        Ok(Progress::Finished)
    }

    #[cold]
    fn retry(&self, read: &mut Read, error: io::Error) -> Result<Progress> {
        read.retries += 1;
        if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) && read.retries < MOST_RETRIES {
            return Ok(Progress::Again);
        }
        self.failed.store(true, Ordering::Relaxed);
        let path = self.job.dataset.files[read.request.file].path.display();
        Err(error).with_context(|| format!("cannot read {path} at offset {} (see the kernel log)", read.offset()))
    }

    /// Does the page work, if any, on a finished read.
    #[inline]
    pub fn consume(&mut self, read: &Read, buffer: &[u8]) {
        if let Some(pages) = &mut self.pages {
            pages.consume(&read.request, &buffer[..read.done]);
        } else if self.raw && looks_blank(&buffer[..read.done]) {
            self.zeros += read.done as u64;
        }
    }
}

#[inline]
fn looks_blank(block: &[u8]) -> bool {
    let checked = block.len().min(BYTES_CHECKED_FOR_ZEROS);
    block[..checked].iter().chain(&block[block.len() - checked..]).all(|&byte| byte == 0)
}
