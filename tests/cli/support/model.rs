//! A disk whose truth is known: one file in memory, served through FUSE with the delays of a model, for a
//! loop device to sit on. The benchmark uses it too.
//!
//! A request takes the channel that is free soonest, for the latency, and then its turn on the one link
//! that every byte crosses. So a deep queue gets `mb_per_s`, or `channels` ÷ latency requests a second,
//! whichever is less. Serving adds a tenth of a millisecond or two.

use fuser::{
    BackgroundSession, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, WriteFlags,
};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

#[derive(Clone, Copy)]
pub struct Model {
    pub mb_per_s: f64,
    pub latency_ms: f64,
    pub channels: usize,
    /// Added when a request does not start where the one before it ended.
    pub seek_ms: f64,
    pub flush_ms: f64,
}

impl Model {
    pub const NEAR: Self = Self { mb_per_s: 200.0, latency_ms: 2.0, channels: 64, seek_ms: 0.0, flush_ms: 0.0 };
    pub const FAR: Self = Self { mb_per_s: 450.0, latency_ms: 20.0, channels: 256, ..Self::NEAR };
    pub const SPINNING: Self = Self { mb_per_s: 100.0, latency_ms: 0.1, channels: 1, seek_ms: 8.0, flush_ms: 0.0 };

    /// Serves the file `image` in `directory` until the result is dropped.
    pub fn serve(self, directory: &Path, bytes: u64) -> std::io::Result<BackgroundSession> {
        let ((replies, due), now) = (mpsc::channel(), Instant::now());
        std::thread::spawn(move || send_when_due(&due));
        let timetable = Timetable { channels: vec![Reverse(now); self.channels].into(), link: now, head: 0 };
        // Written to now, so that no request has to wait for a page fault.
        let mut data = vec![1; bytes as usize];
        std::hint::black_box(&mut data).fill(0);
        let image = Image { model: self, bytes, data: Arc::new(data.into()), timetable: timetable.into(), replies };
        fuser::spawn_mount(image, directory, &fuser::Config::default())
    }
}

type Reply = Box<dyn FnOnce() + Send>;

fn send_when_due(arrivals: &Receiver<(Instant, Reply)>) {
    // Late replies would lower the rate whenever the program under test keeps a core busy.
    let thread = rustix::thread::gettid();
    rustix::process::setpriority_process(Some(thread), -20).ok();
    rustix::thread::set_current_timer_slack(1.try_into().ok()).ok();
    let mut waiting: BTreeMap<(Instant, u64), Reply> = BTreeMap::new();
    for number in 0.. {
        while let Some(next) = waiting.first_entry().filter(|next| next.key().0 <= Instant::now()) {
            next.remove()();
        }
        let patience = waiting
            .keys()
            .next()
            .map_or(Duration::from_secs(60), |(due, _)| due.saturating_duration_since(Instant::now()));
        match arrivals.recv_timeout(patience) {
            Ok((due, reply)) => drop(waiting.insert((due, number), reply)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// When each part of the disk is next free.
struct Timetable {
    channels: BinaryHeap<Reverse<Instant>>,
    link: Instant,
    head: u64,
}

struct Image {
    model: Model,
    bytes: u64,
    data: Arc<RwLock<Vec<u8>>>,
    timetable: Mutex<Timetable>,
    replies: Sender<(Instant, Reply)>,
}

const FOREVER: Duration = Duration::from_secs(86_400);
const IMAGE: INodeNo = INodeNo(2);

fn milliseconds(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1e3)
}

impl Image {
    fn transfer(&self, offset: u64, len: usize, reply: Reply) {
        let (model, mut timetable) = (self.model, self.timetable.lock().unwrap());
        let seek =
            if std::mem::replace(&mut timetable.head, offset + len as u64) == offset { 0.0 } else { model.seek_ms };
        let found = timetable.channels.pop().unwrap().0.max(Instant::now()) + milliseconds(model.latency_ms + seek);
        let done = timetable.link.max(found) + milliseconds(len as f64 / 1e3 / model.mb_per_s);
        timetable.link = done;
        // A disk that seeks has one arm, which stays put until the transfer is over.
        timetable.channels.push(Reverse(if model.seek_ms > 0.0 { done } else { found }));
        self.replies.send((done, reply)).unwrap();
    }

    fn attributes(&self, ino: INodeNo) -> FileAttr {
        let kind = if ino == IMAGE { FileType::RegularFile } else { FileType::Directory };
        let (atime, mtime, ctime, crtime) = (UNIX_EPOCH, UNIX_EPOCH, UNIX_EPOCH, UNIX_EPOCH);
        FileAttr {
            ino,
            size: self.bytes,
            blocks: 0,
            atime,
            mtime,
            ctime,
            crtime,
            kind,
            perm: 0o700,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
    }
}

impl Filesystem for Image {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        // Without these the kernel would hand over one request at a time, or a dozen.
        config.add_capabilities(InitFlags::FUSE_ASYNC_DIO).unwrap();
        config.set_max_background(4096).unwrap();
        config.set_congestion_threshold(4096).unwrap();
        Ok(())
    }

    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if name == "image" {
            reply.entry(&FOREVER, &self.attributes(IMAGE), fuser::Generation(0))
        } else {
            reply.error(Errno::ENOENT)
        }
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&FOREVER, &self.attributes(ino));
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let [start, end] = [offset, offset + u64::from(size)].map(|at| at.min(self.bytes) as usize);
        let data = Arc::clone(&self.data);
        self.transfer(offset, end - start, Box::new(move || reply.data(&data.read().unwrap()[start..end])));
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let len = bytes.len();
        self.data.write().unwrap()[offset as usize..][..len].copy_from_slice(bytes);
        self.transfer(offset, len, Box::new(move || reply.written(len as u32)));
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.replies.send((Instant::now() + milliseconds(self.model.flush_ms), Box::new(move || reply.ok()))).unwrap();
    }
}
