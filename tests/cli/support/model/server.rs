//! Serves the disk as one file in memory, through FUSE. Each reply is held back until the timetable says.

use super::Model;
use super::timetable::{Direction, Timetable};
use fuser::{
    BackgroundSession, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, WriteFlags,
};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Serves until it is dropped.
pub struct Server {
    drive: Arc<Drive>,
    _session: BackgroundSession,
}

impl Server {
    /// The disk is the file `image` in `directory`.
    pub fn start(model: Model, directory: &Path, bytes: u64) -> std::io::Result<Self> {
        let (replies, due) = mpsc::channel();
        std::thread::spawn(move || send_when_due(&due));
        // The memory is written to now, so that no request has to wait for a page fault.
        let mut data = vec![1; bytes as usize];
        std::hint::black_box(&mut data).fill(0);
        let drive = Arc::new(Drive { started: Instant::now(), timetable: Timetable::new(model).into() });
        let image = Image { bytes, data: Arc::new(data.into()), drive: Arc::clone(&drive), replies };
        Ok(Self { drive, _session: fuser::spawn_mount(image, directory, &fuser::Config::default())? })
    }

    pub fn change(&self, model: Model) {
        self.drive.timetable.lock().unwrap().change(self.drive.now(), model);
    }

    pub fn freeze(&self, duration: Duration) {
        self.drive.timetable.lock().unwrap().freeze(self.drive.now(), duration.as_secs_f64());
    }
}

/// The timetable, on the real clock.
struct Drive {
    started: Instant,
    timetable: Mutex<Timetable>,
}

impl Drive {
    fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// When the reply is due, or `None` if the request fails.
    fn book(&self, request: impl FnOnce(&mut Timetable, f64) -> f64) -> Option<Instant> {
        let mut timetable = self.timetable.lock().unwrap();
        if timetable.fails() {
            return None;
        }
        Some(self.started + Duration::from_secs_f64(request(&mut timetable, self.now())))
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

struct Image {
    bytes: u64,
    data: Arc<RwLock<Vec<u8>>>,
    drive: Arc<Drive>,
    replies: Sender<(Instant, Reply)>,
}

const FOREVER: Duration = Duration::from_secs(86_400);
const IMAGE: INodeNo = INodeNo(2);

impl Image {
    fn reply_at(&self, due: Instant, reply: impl FnOnce() + Send + 'static) {
        self.replies.send((due, Box::new(reply))).unwrap();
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
        let len = (end - start) as u64;
        let Some(due) = self.drive.book(|timetable, now| timetable.transfer(now, Direction::Read, offset, len)) else {
            return reply.error(Errno::EIO);
        };
        let data = Arc::clone(&self.data);
        self.reply_at(due, move || reply.data(&data.read().unwrap()[start..end]));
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
        let Some(due) = self.drive.book(|timetable, now| timetable.transfer(now, Direction::Write, offset, len as u64))
        else {
            return reply.error(Errno::EIO);
        };
        self.data.write().unwrap()[offset as usize..][..len].copy_from_slice(bytes);
        self.reply_at(due, move || reply.written(len as u32));
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        match self.drive.book(|timetable, now| timetable.flush(now)) {
            Some(due) => self.reply_at(due, move || reply.ok()),
            None => reply.error(Errno::EIO),
        }
    }
}
