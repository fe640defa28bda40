//! What io_uring and native AIO have in common: a queue that owns its buffers, and lends one out only
//! while the kernel is not using it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Direction {
    /// A read with these `RWF_*` flags.
    Read(i32),
    Write,
}

/// One request: `len` bytes at `offset` of a file, to or from a slot's buffer after `skip` bytes.
pub struct Transfer {
    pub direction: Direction,
    pub slot: usize,
    pub skip: usize,
    pub len: usize,
    /// A place filled by [`Queue::set_file`].
    pub file: usize,
    pub offset: u64,
}

pub trait Queue {
    fn in_flight(&self) -> usize;

    /// The queue holds the file open until another takes its place, which must wait until no transfer uses it.
    fn set_file(&mut self, place: usize, file: &Arc<File>) -> io::Result<()>;

    fn buffer(&mut self, slot: usize) -> &mut [u8];

    /// Queues a transfer. The kernel sees it at the next [`Queue::enter`].
    fn push(&mut self, transfer: Transfer);

    /// Submits what is queued and waits for `completions`, but no longer than `patience`. It may return with fewer.
    fn enter(&mut self, completions: usize, patience: Option<Duration>) -> io::Result<()>;

    /// The next finished transfer: its slot, and the bytes moved.
    fn pop(&mut self) -> Option<(usize, io::Result<usize>)>;

    /// Waits for everything in flight, since closing a queue does not stop I/O that the device already
    /// has. If this fails, leaking the buffers is the only safe choice left.
    fn drain(&mut self) -> io::Result<()> {
        while self.in_flight() > 0 {
            self.enter(1, None)?;
            while self.pop().is_some() {}
        }
        Ok(())
    }
}

/// A queue's own hold on its files. A borrowed number could come to name another file once it is closed.
pub(super) struct Descriptors(Vec<Option<Arc<File>>>);

/// The kernel takes this for an empty place, and fails a transfer on it with EBADF.
pub(super) const NO_FILE: RawFd = -1;

impl Descriptors {
    pub fn new(places: usize) -> Self {
        Self(vec![None; places])
    }

    pub fn set(&mut self, place: usize, file: &Arc<File>) {
        self.0[place] = Some(Arc::clone(file));
    }

    #[inline]
    pub fn get(&self, place: usize) -> RawFd {
        self.0[place].as_ref().map_or(NO_FILE, |file| file.as_raw_fd())
    }
}
