//! Reads as a PostgreSQL server does. Each thread stands for a process that makes system calls, and has its own open
//! files, and so its own readahead.
//!
//! Up to version 17, each process of a scan reads its own pages, one call at a time. From 18 on, each keeps several
//! reads in one queue, and I/O workers take them from there in turn. A process uses its reads in order, and adds one
//! to the queue for each that it has used.
//!
//! When a sample runs out, some processes would go on alone, as they never do in a table. So the scan then ends for all.

use super::reader::{Reader, clock};
use super::{Job, Lane, Timer, Timing, sync};
use crate::page::DEFAULT_SIZE;
use crate::plan::{Dealer, Request};
use crate::settings::{Pattern, PostgresReads};
use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

/// The default of `effective_io_concurrency` in version 18.
const MOST_QUEUED_BY_EACH: usize = 16;
/// A process may hold its share of the default `shared_buffers` for reads that it has not used: six full ones.
const MOST_PAGES_HELD: usize = 96;

#[derive(Clone, Copy)]
struct Queued {
    request: Request,
    process: usize,
    /// Its place among all the reads that its process has queued.
    number: usize,
}

/// One process's reads that are in the queue, or with an I/O worker, or finished but not yet used.
#[derive(Default)]
struct Stream {
    /// The length of each, and whether it has finished. The oldest is first.
    reads: VecDeque<(usize, bool)>,
    used: usize,
    /// The read that it has chosen next, and has no room for yet.
    waiting: Option<Request>,
}

impl Stream {
    /// It starts with one page, and looks twice as far ahead after each read that it has used.
    fn has_room_for(&self, request: Request) -> bool {
        let held: usize = self.reads.iter().map(|&(len, _)| len).sum();
        let most_pages = MOST_PAGES_HELD.min(1 << self.used.min(MOST_PAGES_HELD.ilog2() as usize + 1));
        let fits = held + request.len <= most_pages * DEFAULT_SIZE as usize;
        self.reads.is_empty() || (fits && self.reads.len() < MOST_QUEUED_BY_EACH)
    }
}

struct State<'a> {
    dealer: Dealer<'a>,
    queue: VecDeque<Queued>,
    streams: Vec<Stream>,
    has_run_out: bool,
    /// Set when an I/O worker stops, so that no other waits for a read that will never be queued.
    is_stopping: bool,
}

/// What the threads of one scan share.
pub struct Scan<'a> {
    server: PostgresReads,
    state: Mutex<State<'a>>,
    changed: Condvar,
}

impl State<'_> {
    fn deal(&mut self, process: usize) -> Option<Request> {
        // A table's last chunks are single pages, so each process can finish its own at no cost to the rate.
        if self.has_run_out && !(self.dealer.ended_with_table() && self.dealer.is_left_for(process)) {
            return None;
        }
        let request = self.dealer.next(process);
        self.has_run_out |= request.is_none();
        request
    }

    fn top_up(&mut self, process: usize) {
        while let Some(request) = self.streams[process].waiting.take().or_else(|| self.deal(process)) {
            let stream = &mut self.streams[process];
            if !stream.has_room_for(request) {
                stream.waiting = Some(request);
                return;
            }
            self.queue.push_back(Queued { request, process, number: stream.used + stream.reads.len() });
            stream.reads.push_back((request.len, false));
        }
    }

    fn finish(&mut self, Queued { process, number, request }: Queued) {
        let stream = &mut self.streams[process];
        stream.reads[number - stream.used] = (request.len, true);
        while let Some((_, true)) = stream.reads.front() {
            stream.reads.pop_front();
            stream.used += 1;
        }
        self.top_up(process);
    }
}

impl<'a> Scan<'a> {
    pub fn new(job: &Job, lane: &'a Lane<'a>, server: PostgresReads) -> Self {
        let mut state = State {
            dealer: Dealer::new(&lane.blocks, server, job.settings.pattern, lane.count, job.seed),
            queue: VecDeque::new(),
            streams: Vec::new(),
            has_run_out: false,
            is_stopping: false,
        };
        if server.io_workers > 0 {
            for process in 0..server.processes() as usize {
                state.streams.push(Stream::default());
                state.top_up(process);
            }
        }
        Self { server, state: Mutex::new(state), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().expect("a reader's panic ends the run")
    }

    /// Reports the read that an I/O worker has finished, and waits for its next.
    fn exchange(&self, finished: Option<Queued>) -> Option<Queued> {
        let mut state = self.state();
        if let Some(finished) = finished {
            state.finish(finished);
            self.changed.notify_all();
        }
        while state.queue.is_empty() && !state.has_run_out && !state.is_stopping {
            state = self.changed.wait(state).expect("a reader's panic ends the run");
        }
        state.queue.pop_front()
    }

    fn stop(&self) {
        self.state().is_stopping = true;
        self.changed.notify_all();
    }
}

pub(super) fn run(reader: &mut Reader, scan: &Scan, thread: u32, timer: Timer) -> Result<Timing> {
    let mut buffers = reader.buffers()?;
    let buffer = buffers.slot(0);
    timer.time(|start| {
        if scan.server.io_workers == 0 {
            return scan_by_itself(reader, scan, thread as usize, buffer, start);
        }
        let ended = serve_the_queue(reader, scan, buffer, start);
        scan.stop();
        ended
    })
}

fn scan_by_itself(reader: &mut Reader, scan: &Scan, process: usize, buffer: &mut [u8], start: Instant) -> Result<()> {
    let mut now = 0;
    while !reader.is_over(now) {
        let Some(request) = scan.state().deal(process) else { break };
        let Some(mut read) = reader.begin(request, now)? else { continue };
        // A bitmap scan announces each page to the kernel, which then does not read ahead of it.
        if reader.job.settings.pattern == Pattern::Random {
            let file = reader.files.file(read.file_slot);
            fadvise(file, request.offset, NonZeroU64::new(request.len as u64), Advice::WillNeed)?;
        }
        now = sync::read_whole(reader, &mut read, buffer, start)?;
    }
    Ok(())
}

fn serve_the_queue(reader: &mut Reader, scan: &Scan, buffer: &mut [u8], start: Instant) -> Result<()> {
    let mut finished = None;
    while let Some(queued) = scan.exchange(finished) {
        let now = clock(start);
        if reader.is_over(now) {
            break;
        }
        if let Some(mut read) = reader.begin(queued.request, now)? {
            sync::read_whole(reader, &mut read, buffer, start)?;
        }
        finished = Some(queued);
    }
    Ok(())
}
