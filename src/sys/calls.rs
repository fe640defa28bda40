//! System calls that rustix and the standard library lack.

use linux_raw_sys::general::{self as kernel, __NR_cachestat};
use linux_raw_sys::ioctl::{FIEMAP_EXTENT_UNWRITTEN, FS_IOC_FIEMAP};
use memmap2::MmapOptions;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

fn check(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// What the page cache holds of a file, in memory pages.
pub struct CacheStat {
    pub cached: u64,
    pub dirty: u64,
    pub writeback: u64,
}

/// An empty range means "to the end of the file".
pub fn cachestat(file: &File, range: Range<u64>) -> io::Result<CacheStat> {
    let range = kernel::cachestat_range { off: range.start, len: range.end - range.start };
    let mut stat =
        kernel::cachestat { nr_cache: 0, nr_dirty: 0, nr_writeback: 0, nr_evicted: 0, nr_recently_evicted: 0 };
    // SAFETY: both pointers are to live values of the kernel's types.
    check(unsafe { libc::syscall(__NR_cachestat as _, file.as_raw_fd(), &raw const range, &raw mut stat, 0) })?;
    Ok(CacheStat { cached: stat.nr_cache, dirty: stat.nr_dirty, writeback: stat.nr_writeback })
}

/// Counts cached pages with mincore(2), a window at a time so that memory stays bounded.
pub fn resident_pages(file: &File, range: Range<u64>) -> io::Result<u64> {
    const WINDOW: u64 = 1 << 30;
    let page = rustix::param::page_size();
    let mut resident = 0;
    for start in (range.start - range.start % page as u64..range.end).step_by(WINDOW as usize) {
        let length = WINDOW.min(range.end - start) as usize;
        let map = MmapOptions::new().offset(start).len(length).map_raw_read_only(file)?;
        let mut states = vec![0u8; length.div_ceil(page)];
        // SAFETY: the mapping is live and never dereferenced; `states` has a byte for each page.
        check(unsafe { libc::mincore(map.as_mut_ptr().cast(), length, states.as_mut_ptr()) })?;
        resident += states.iter().filter(|&state| state & 1 == 1).count() as u64;
    }
    Ok(resident)
}

/// The bytes of `range` that are neither holes nor unwritten extents, by FIEMAP.
pub fn written_bytes(file: &File, range: Range<u64>) -> io::Result<u64> {
    /// Enough extents for most files in one call, and few enough for the stack.
    const BATCH: usize = 32;
    // These are the kernel's `fiemap_extent` and `fiemap`, which linux-raw-sys lacks.
    #[derive(Default)]
    #[repr(C)]
    struct Extent {
        logical: u64,
        physical: u64,
        length: u64,
        reserved64: [u64; 2],
        flags: u32,
        reserved: [u32; 3],
    }
    #[derive(Default)]
    #[repr(C)]
    struct Fiemap {
        start: u64,
        length: u64,
        flags: u32,
        mapped: u32,
        capacity: u32,
        reserved: u32,
        extents: [Extent; BATCH],
    }

    let (mut start, mut written) = (range.start, 0);
    while start < range.end {
        let mut map = Fiemap { start, length: range.end - start, capacity: BATCH as u32, ..Fiemap::default() };
        // SAFETY: `map` has the kernel's layout and room for the `capacity` extents that it states.
        check(unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, &raw mut map) })?;
        for extent in map.extents.iter().take(map.mapped as usize) {
            let end = range.end.min(extent.logical + extent.length);
            if extent.flags & FIEMAP_EXTENT_UNWRITTEN == 0 {
                written += end.saturating_sub(start.max(extent.logical));
            }
            start = end;
        }
        if (map.mapped as usize) < BATCH {
            break;
        }
    }
    Ok(written)
}

/// Starts writing the dirty pages of `range`, without waiting for them or making them durable.
pub fn start_writeback(file: &File, range: Range<u64>) -> io::Result<()> {
    let (start, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointers.
    check(unsafe { libc::sync_file_range(file.as_raw_fd(), start, length, libc::SYNC_FILE_RANGE_WRITE) })
}

/// Writes the dirty pages of `range` and waits for them, without making them durable.
pub fn wait_for_writeback(file: &File, range: Range<u64>) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes no pointers.
    check(unsafe {
        libc::sync_file_range(file.as_raw_fd(), range.start as i64, (range.end - range.start) as i64, flags)
    })
}

/// Has the kernel send the child `signal` when this thread ends, even by SIGKILL.
pub fn die_with_parent(command: &mut Command, signal: rustix::process::Signal) {
    let ask = move || Ok(rustix::process::set_parent_process_death_signal(Some(signal))?);
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(ask) };
}

/// User and system CPU seconds of all threads, io_uring's own included.
pub fn process_cpu() -> (f64, f64) {
    // SAFETY: all zeros is a valid `rusage`, and RUSAGE_SELF with a live pointer cannot fail.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(usage.ru_utime), seconds(usage.ru_stime))
}
