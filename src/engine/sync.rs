//! One pread(2) at a time: the baseline, on the same buffers as the others.

use super::reader::{Progress, Read, Reader, clock};
use super::{Timer, Timing};
use anyhow::Result;
use rustix::io::{ReadWriteFlags, pread, preadv2};
use std::io::IoSliceMut;
use std::time::Instant;

pub(super) fn run(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let mut buffers = reader.buffers()?;
    let buffer = buffers.slot(0);
    timer.time(|start| {
        let mut now = 0;
        while let Some(mut read) = reader.next(now)? {
            if let Some(wait) = read.wait(now) {
                std::thread::sleep(wait);
                read.issued = clock(start);
            }
            now = read_whole(reader, &mut read, buffer, start)?;
        }
        Ok(())
    })
}

/// Makes the calls for one read, and does its page work. Returns the time at which that ended.
#[inline]
pub(super) fn read_whole(reader: &mut Reader, read: &mut Read, buffer: &mut [u8], start: Instant) -> Result<u64> {
    let flags = ReadWriteFlags::from_bits_retain(reader.flags() as u32);
    loop {
        let file = reader.files.file(read.file_slot);
        let rest = &mut buffer[read.done..][..reader.wanted(read)];
        let result = if flags.is_empty() {
            pread(file, rest, read.offset())
        } else {
            preadv2(file, &mut [IoSliceMut::new(rest)], read.offset(), flags)
        };
        let now = clock(start);
        if reader.advance(read, result.map_err(Into::into), now)? == Progress::Finished {
            reader.consume(read, buffer);
            // Without page work, one reading of the clock ends this read and starts the next.
            return Ok(if reader.pages.is_some() { clock(start) } else { now });
        }
    }
}
