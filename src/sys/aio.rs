//! Linux's native AIO, the interface under libaio. It is asynchronous only for direct I/O.

use super::buffers::Buffers;
use super::queue::{Descriptors, Direction, Queue, Transfer};
use crate::exit::failed;
use crate::remedy::{Flag, Remedy};
use anyhow::Result;
use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

const IOCB_CMD_PREAD: u16 = 0;
const IOCB_CMD_PWRITE: u16 = 1;

/// The kernel's `struct iocb`. The two halves of `key_and_flags` swap with the byte order.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Request {
    data: u64,
    key_and_flags: u64,
    opcode: u16,
    priority: i16,
    file: u32,
    buffer: u64,
    len: u64,
    offset: u64,
    unused: [u64; 2],
}

/// The kernel's `struct io_event`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Event {
    data: u64,
    request: u64,
    result: i64,
    unused: i64,
}

pub struct Aio {
    context: libc::c_ulong,
    buffers: ManuallyDrop<Buffers>,
    files: Descriptors,
    /// Each slot has a request, to which the kernel writes too. They never move, so `unsubmitted` can point to them.
    requests: Box<[UnsafeCell<Request>]>,
    unsubmitted: Vec<*mut Request>,
    events: Box<[Event]>,
    /// The events that have been fetched and not yet popped.
    fetched: std::ops::Range<usize>,
    /// Slots that the kernel turned down, each with its error number.
    rejected: Vec<(usize, i32)>,
    busy: Vec<bool>,
    in_flight: usize,
}

/// The result of a system call that returns a count.
fn count(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn setup_error(error: io::Error) -> anyhow::Error {
    let remedies = match error.raw_os_error() {
        Some(libc::EAGAIN) => [Remedy::plain("raise the sysctl fs.aio-max-nr"), Flag::Depth.lower()],
        Some(libc::ENOMEM) => [Remedy::plain("free some memory"), Flag::Depth.lower()],
        _ => [Remedy::plain("allow io_setup in the seccomp profile"), Flag::Engine.set("sync")],
    };
    failed(format!("libaio is not available ({error})"), remedies)
}

impl Aio {
    /// Checks that this process may use it. Destroying a context takes tens of milliseconds, so this
    /// asks for an empty one, which a kernel that allows the call finds invalid.
    pub fn probe() -> Result<()> {
        let mut context: libc::c_ulong = 0;
        // SAFETY: the pointer is to a live value of the kernel's type.
        match count(unsafe { libc::syscall(libc::SYS_io_setup, 0, &raw mut context) }) {
            Err(error) if error.raw_os_error() != Some(libc::EINVAL) => Err(setup_error(error)),
            _ => Ok(()),
        }
    }

    pub fn new(buffers: Buffers, file_places: usize) -> Result<Self> {
        let slots = buffers.slots();
        let mut context: libc::c_ulong = 0;
        // SAFETY: the pointer is to a live value of the kernel's type.
        count(unsafe { libc::syscall(libc::SYS_io_setup, slots, &raw mut context) }).map_err(setup_error)?;
        Ok(Self {
            context,
            buffers: ManuallyDrop::new(buffers),
            files: Descriptors::new(file_places),
            requests: (0..slots).map(|_| UnsafeCell::default()).collect(),
            unsubmitted: Vec::with_capacity(slots),
            events: vec![Event::default(); slots].into(),
            fetched: 0..0,
            rejected: Vec::new(),
            busy: vec![false; slots],
            in_flight: 0,
        })
    }

    fn submit(&mut self) {
        while let Some(&first) = self.unsubmitted.first() {
            let (list, len) = (self.unsubmitted.as_ptr(), self.unsubmitted.len());
            // SAFETY: each address is that of a live request, whose buffer `push` checked and marked busy.
            let taken = count(unsafe { libc::syscall(libc::SYS_io_submit, self.context, len, list) });
            let taken = match taken {
                Ok(taken) => taken,
                // An error is that of the first request. It becomes that request's result, as in io_uring.
                Err(error) => {
                    let slot = (first.addr() - self.requests.as_ptr().addr()) / size_of::<Request>();
                    self.rejected.push((slot, error.raw_os_error().unwrap_or(libc::EIO)));
                    1
                }
            };
            self.unsubmitted.drain(..taken);
        }
    }
}

impl Queue for Aio {
    fn in_flight(&self) -> usize {
        self.in_flight
    }

    fn set_file(&mut self, place: usize, file: &Arc<File>) -> io::Result<()> {
        self.files.set(place, file);
        Ok(())
    }

    fn buffer(&mut self, slot: usize) -> &mut [u8] {
        assert!(!self.busy[slot], "the kernel is using this buffer");
        self.buffers.slot(slot)
    }

    fn push(&mut self, Transfer { direction, slot, skip, len, file, offset }: Transfer) {
        assert!(!self.busy[slot], "the kernel is using this buffer");
        let address = self.buffers.address_within(slot, skip, len);
        let (opcode, flags) = match direction {
            Direction::Read(flags) => (IOCB_CMD_PREAD, flags as u64),
            Direction::Write => (IOCB_CMD_PWRITE, 0),
        };
        *self.requests[slot].get_mut() = Request {
            data: slot as u64,
            key_and_flags: flags << 32,
            opcode,
            file: self.files.get(file) as u32,
            buffer: address.expose_provenance() as u64,
            len: len as u64,
            offset,
            ..Request::default()
        };
        self.unsubmitted.push(self.requests[slot].get());
        self.busy[slot] = true;
        self.in_flight += 1;
    }

    fn enter(&mut self, completions: usize, patience: Option<Duration>) -> io::Result<()> {
        self.submit();
        if !self.fetched.is_empty() || !self.rejected.is_empty() {
            return Ok(());
        }
        let patience =
            patience.map(|time| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ });
        let (events, room) = (self.events.as_mut_ptr(), self.events.len());
        let timeout = patience.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: `events` has the kernel's layout, and the room that is stated. The timeout is live, or null.
        match count(unsafe { libc::syscall(libc::SYS_io_getevents, self.context, completions, room, events, timeout) })
        {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            fetched => self.fetched = 0..fetched?,
        }
        Ok(())
    }

    fn pop(&mut self) -> Option<(usize, io::Result<usize>)> {
        let (slot, result) = match self.rejected.pop() {
            Some((slot, errno)) => (slot, -i64::from(errno)),
            None => {
                let event = self.events[self.fetched.next()?];
                (event.data as usize, event.result)
            }
        };
        self.busy[slot] = false;
        self.in_flight -= 1;
        Some((slot, usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))))
    }
}

impl Drop for Aio {
    fn drop(&mut self) {
        if self.drain().is_ok() {
            // SAFETY: the context is ours, nothing is in flight, and neither it nor the buffers are used again.
            unsafe {
                libc::syscall(libc::SYS_io_destroy, self.context);
                ManuallyDrop::drop(&mut self.buffers);
            }
        }
    }
}
