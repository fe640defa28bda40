//! An io_uring that owns its buffers, and lends one out only while the kernel is not using it.

use super::buffers::Buffers;
use super::features::{Features, retry_while_memory_is_locked};
use super::queue::{Descriptors, Direction, NO_FILE, Queue, Transfer};
use crate::exit::failed;
use crate::remedy::{Flag, Remedy};
use anyhow::Result;
use io_uring::{IoUring, opcode, squeue, types};
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

/// The polling thread sleeps after this long without work, which is longer than any pause within a trial.
const SQPOLL_IDLE_MS: u32 = 1000;
/// The queue counts as locked memory, so it has room for only so many times the depth at the start.
const ROOM_TO_GROW: usize = 8;
/// Where a wait cannot have a timeout, a sleep this short stands in for it and delays no result by much.
const NAP: Duration = Duration::from_micros(100);

pub struct Ring {
    ring: IoUring,
    buffers: ManuallyDrop<Buffers>,
    busy: Vec<bool>,
    in_flight: usize,
    /// Entries that found the queue full. That happens when the depth has grown past the queue, and under SQPOLL,
    /// which can complete an entry before it has taken it off the queue.
    backlog: VecDeque<squeue::Entry>,
    /// These are used only without `fixed_files`, since the kernel holds a registered file open by itself.
    files: Descriptors,
    /// The first slots, which are registered with the kernel.
    fixed_slots: usize,
    fixed_files: bool,
}

/// How many files a ring holds at once, and whether it registers them with the kernel.
#[derive(Clone, Copy)]
pub struct FilePlaces {
    pub count: usize,
    pub registered: bool,
}

impl FilePlaces {
    pub const ONE: Self = Self { count: 1, registered: true };
}

/// Explains a failure of io_uring_setup(2).
pub fn setup_error(error: io::Error) -> anyhow::Error {
    let (cause, mut remedies) = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => (
            "it is denied by a seccomp profile, as in Docker, or by a sysctl, or the kernel lacks it",
            vec![Remedy::plain("allow the three io_uring calls"), Remedy::plain("set kernel.io_uring_disabled to 0")],
        ),
        Some(libc::ENOMEM) => (
            "its queue counts as locked memory",
            vec![Remedy::plain("raise `ulimit -l`"), Flag::Depth.lower(), Flag::Threads.lower()],
        ),
        Some(libc::EMFILE) => {
            ("too many files are open", vec![Remedy::plain("raise `ulimit -n`"), Flag::Threads.lower()])
        }
        _ => ("it needs Linux 5.6, and 5.13 to poll its queue", vec![Remedy::plain("use a newer kernel")]),
    };
    remedies.push(Flag::Engine.set("libaio or --engine sync"));
    failed(format!("io_uring is not available ({error}): {cause}"), remedies)
}

fn build(depth: u32, sqpoll: bool, features: &mut Features) -> io::Result<IoUring> {
    let mut builder = IoUring::builder();
    if sqpoll {
        // The polling thread runs the task work, so the kernel refuses to defer it.
        let ring = retry_while_memory_is_locked(|| builder.setup_sqpoll(SQPOLL_IDLE_MS).build(depth))?;
        features.note("sqpoll", Ok(()));
        return Ok(ring);
    }
    builder.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag();
    let (ring, outcome) = match retry_while_memory_is_locked(|| builder.build(depth)) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            (retry_while_memory_is_locked(|| IoUring::new(depth))?, Err("it needs Linux 6.1 or later".to_string()))
        }
        ring => (ring?, Ok(())),
    };
    features.note("single-issuer", outcome.clone());
    features.note("defer-taskrun", outcome);
    Ok(ring)
}

impl Ring {
    /// Checks that this process may use a ring that can read.
    pub fn probe(sqpoll: bool) -> Result<()> {
        let ring = build(1, sqpoll, &mut Features::default()).map_err(setup_error)?;
        // This feature flag came in 5.6, with the plain read operation.
        if !ring.params().is_feature_rw_cur_pos() {
            return Err(setup_error(io::ErrorKind::Unsupported.into()));
        }
        Ok(())
    }

    /// Must be called on the thread that will use the ring. All threads lock `locked_bytes`.
    pub fn new(
        buffers: Buffers,
        locked_bytes: u64,
        files: FilePlaces,
        sqpoll: bool,
        features: &mut Features,
    ) -> Result<Self> {
        let ring =
            build(buffers.slots().min(ROOM_TO_GROW * buffers.ready()) as u32, sqpoll, features).map_err(setup_error)?;
        let all = [libc::iovec { iov_base: buffers.address(0).cast(), iov_len: buffers.ready() * buffers.stride() }];
        // SAFETY: the buffers stay mapped until `drop` has unregistered them.
        let fixed_buffers =
            features.register_buffers(locked_bytes, || unsafe { ring.submitter().register_buffers(&all) });
        let fixed_slots = if fixed_buffers { buffers.ready() } else { 0 };
        let mut fixed_files = false;
        if files.registered {
            let registered = ring.submitter().register_files(&vec![NO_FILE; files.count]);
            let reason = |error| format!("the kernel answered: {error}; a newer kernel may allow it");
            fixed_files = features.note("registered-files", registered.map_err(reason));
        }
        Ok(Self {
            ring,
            busy: vec![false; buffers.slots()],
            buffers: ManuallyDrop::new(buffers),
            in_flight: 0,
            backlog: VecDeque::new(),
            files: Descriptors::new(files.count),
            fixed_slots,
            fixed_files,
        })
    }

    /// Moves the backlog into the queue, and submits what is there to make room for it.
    fn clear_backlog(&mut self) -> io::Result<()> {
        while let Some(entry) = self.backlog.front() {
            // SAFETY: `push` made the entry, checked its range and marked its slot busy.
            if unsafe { self.ring.submission().push(entry) }.is_ok() {
                self.backlog.pop_front();
            } else {
                self.ring.submit()?;
                // Under SQPOLL it is another thread that makes the room.
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn submit_and_wait(&mut self, completions: usize, patience: Option<Duration>) -> io::Result<()> {
        self.clear_backlog()?;
        match patience {
            Some(patience) if completions > 0 && self.ring.params().is_feature_ext_arg() => {
                let timeout = patience.into();
                self.ring.submitter().submit_with_args(completions, &types::SubmitArgs::new().timespec(&timeout))?;
            }
            // Before Linux 5.11 the call takes no timeout.
            Some(patience) if completions > 0 => {
                self.ring.submit()?;
                std::thread::sleep(patience.min(NAP));
            }
            _ => {
                self.ring.submit_and_wait(completions)?;
            }
        }
        Ok(())
    }
}

/// Whether an error only cut a wait short, or will pass once the caller has taken some completions.
fn is_passing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::EBUSY | libc::ETIME))
}

impl Queue for Ring {
    fn in_flight(&self) -> usize {
        self.in_flight
    }

    fn set_file(&mut self, place: usize, file: &Arc<File>) -> io::Result<()> {
        if !self.fixed_files {
            self.files.set(place, file);
            return Ok(());
        }
        self.ring.submitter().register_files_update(place as u32, &[file.as_raw_fd()])?;
        Ok(())
    }

    fn buffer(&mut self, slot: usize) -> &mut [u8] {
        assert!(!self.busy[slot], "the kernel is using this buffer");
        self.buffers.slot(slot)
    }

    #[inline]
    fn push(&mut self, transfer: Transfer) {
        let Transfer { direction, slot, skip, len, file, offset } = transfer;
        assert!(!self.busy[slot], "the kernel is using this buffer");
        let address = self.buffers.address_within(slot, skip, len);
        let len = len as u32;
        let (fd, flags) = if self.fixed_files {
            (types::Fd(file as RawFd), squeue::Flags::FIXED_FILE)
        } else {
            (types::Fd(self.files.get(file)), squeue::Flags::empty())
        };
        let entry = match (direction, slot < self.fixed_slots) {
            (Direction::Read(rw), true) => {
                opcode::ReadFixed::new(fd, address, len, 0).offset(offset).rw_flags(rw).build()
            }
            (Direction::Read(rw), false) => opcode::Read::new(fd, address, len).offset(offset).rw_flags(rw).build(),
            (Direction::Write, true) => opcode::WriteFixed::new(fd, address, len, 0).offset(offset).build(),
            (Direction::Write, false) => opcode::Write::new(fd, address, len).offset(offset).build(),
        };
        let entry = entry.flags(flags).user_data(slot as u64);
        // SAFETY: the range lies within the slot, which is marked busy until its completion is
        // popped. Until then `buffer` will not lend it and `drop` will not unmap it.
        if !self.backlog.is_empty() || unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.backlog.push_back(entry);
        }
        self.busy[slot] = true;
        self.in_flight += 1;
    }

    fn enter(&mut self, completions: usize, patience: Option<Duration>) -> io::Result<()> {
        match self.submit_and_wait(completions, patience) {
            Err(error) if is_passing(&error) => Ok(()),
            outcome => outcome,
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<(usize, io::Result<usize>)> {
        let completion = self.ring.completion().next()?;
        let (slot, result) = (completion.user_data() as usize, completion.result());
        self.busy[slot] = false;
        self.in_flight -= 1;
        Some((slot, usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))))
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.drain().is_err() {
            return;
        }
        // Closing would release these only later, and the next trial needs the locked memory, and
        // a written file's space, at once.
        self.ring.submitter().unregister_buffers().ok();
        self.ring.submitter().unregister_files().ok();
        // SAFETY: nothing is in flight, and the buffers are not used again.
        unsafe { ManuallyDrop::drop(&mut self.buffers) };
    }
}
