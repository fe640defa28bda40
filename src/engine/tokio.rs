//! The same depth as concurrent futures on tokio-uring, to show what an async runtime costs.

use super::reader::{Progress, Read, Reader, clock};
use super::{Timer, Timing};
use crate::sys::{OwnedSlot, retry_while_memory_is_locked, setup_error};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;
use tokio_uring::buf::fixed::{FixedBuf, FixedBufRegistry};
use tokio_uring::buf::{BoundedBuf, IoBufMut, Slice};
use tokio_uring::fs::File;
use tokio_uring::{BufResult, Runtime};

/// A ring may count as locked memory, so it has room for only three doublings of the first depth.
const RING_GROWTH: u32 = 8;

/// What the futures of one thread share.
struct Shared<'r, 'a> {
    reader: &'r mut Reader<'a>,
    files: Vec<Option<Rc<File>>>,
}

impl Shared<'_, '_> {
    fn file(&mut self, file_slot: usize) -> Result<Option<Rc<File>>> {
        if let Some(file) = self.reader.files.take_fresh(file_slot) {
            // The old file is closed first, to stay within the limit on open files.
            self.files[file_slot] = None;
            self.files[file_slot] = Some(Rc::new(File::from_std(file.try_clone()?)));
        }
        Ok(self.files[file_slot].clone())
    }
}

/// Slots past the first depth are not registered, so that they take no memory until they are used.
enum Buffer {
    Fixed(FixedBuf),
    Plain(OwnedSlot),
}

pub(super) fn run(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let job = reader.job;
    let file_slots = reader.files.slots();
    let mut builder = tokio_uring::builder();
    builder.entries(reader.window.most.min(RING_GROWTH * reader.window.depth));
    let runtime = retry_while_memory_is_locked(|| Runtime::new(&builder)).map_err(setup_error)?;

    let ready = reader.window.depth as usize;
    let mut slots = reader.buffers()?.split();
    let spare = slots.split_off(ready);
    let registry = FixedBufRegistry::new(slots);
    let fixed =
        runtime.block_on(async { reader.features.register_buffers(job.buffer_bytes(), || registry.register()) });
    // A registry keeps its slots even if the kernel refused them, so then the whole mapping has to go first.
    let (registry, buffers): (_, Vec<Buffer>) = if fixed {
        let registered = (0..ready).filter_map(|slot| registry.check_out(slot)).map(Buffer::Fixed);
        let buffers = registered.chain(spare.into_iter().map(Buffer::Plain)).collect();
        (Some(registry), buffers)
    } else {
        drop((registry, spare));
        (None, reader.buffers()?.split().into_iter().map(Buffer::Plain).collect())
    };
    let mut shared = Shared { reader, files: vec![None; file_slots] };
    for file_slot in 0..file_slots {
        shared.file(file_slot)?;
    }
    let shared = RefCell::new(shared);
    let mut free: Vec<Buffer> = buffers.into_iter().rev().collect();
    let timing = timer.time(|start| runtime.block_on(read_all(&shared, start, &mut free)));
    drop(free);
    if let Some(registry) = registry {
        runtime.block_on(async { registry.unregister() })?;
    }
    timing
}

async fn read_all(shared: &RefCell<Shared<'_, '_>>, start: Instant, free: &mut Vec<Buffer>) -> Result<()> {
    let mut in_flight = FuturesUnordered::new();
    let mut outcome = Ok(());
    loop {
        while outcome.is_ok() && in_flight.len() < shared.borrow().reader.window.depth as usize {
            match shared.borrow_mut().reader.next(clock(start)) {
                Ok(Some(read)) => {
                    in_flight.push(finish(shared, start, read, free.pop().expect("there is a buffer for each read")))
                }
                Ok(None) => break,
                Err(error) => outcome = Err(error),
            }
        }
        // Every future runs to its end even after an error: the runtime frees the buffers of reads
        // that are abandoned before it cancels them.
        match in_flight.next().await {
            Some(Ok(buffer)) => free.push(buffer),
            Some(Err(error)) => outcome = outcome.and(Err(error)),
            None => return outcome,
        }
    }
}

async fn finish(shared: &RefCell<Shared<'_, '_>>, start: Instant, read: Read, buffer: Buffer) -> Result<Buffer> {
    match buffer {
        Buffer::Fixed(buffer) => {
            let filled = fill(shared, start, read, buffer, async |file, slice, at| file.read_fixed_at(slice, at).await);
            Ok(Buffer::Fixed(filled.await?))
        }
        Buffer::Plain(buffer) => {
            let filled = fill(shared, start, read, buffer, async |file, slice, at| file.read_at(slice, at).await);
            Ok(Buffer::Plain(filled.await?))
        }
    }
}

/// Waits until the read is due, repeats it until it is whole, and does its page work.
async fn fill<B: IoBufMut>(
    shared: &RefCell<Shared<'_, '_>>,
    start: Instant,
    mut read: Read,
    mut buffer: B,
    read_at: impl AsyncFn(&File, Slice<B>, u64) -> BufResult<usize, Slice<B>>,
) -> Result<B> {
    if let Some(wait) = read.wait(clock(start)) {
        ::tokio::time::sleep(wait).await;
        read.issued = clock(start);
    }
    let file = shared.borrow_mut().file(read.file_slot)?.context("a read names a closed file")?;
    loop {
        let rest = read.done..read.done + shared.borrow().reader.wanted(&read);
        let (result, slice) = read_at(&file, buffer.slice(rest), read.offset()).await;
        buffer = slice.into_inner();
        if shared.borrow_mut().reader.advance(&mut read, result, clock(start))? == Progress::Finished {
            break;
        }
    }
    let whole = buffer.slice_full();
    shared.borrow_mut().reader.consume(&read, &whole);
    Ok(whole.into_inner())
}
