//! The same depth as concurrent futures on tokio-uring, to show what an async runtime costs.

use super::reader::{Progress, Reader, clock};
use super::{Timer, Timing};
use crate::sys::{OwnedSlot, retry_while_memory_is_locked, setup_error};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;
use tokio_uring::buf::fixed::FixedBufRegistry;
use tokio_uring::buf::{BoundedBuf, IoBufMut, Slice};
use tokio_uring::fs::File;
use tokio_uring::{BufResult, Runtime};

/// What the futures of one thread share.
struct Shared<'r, 'a> {
    reader: &'r mut Reader<'a>,
    files: Vec<Option<Rc<File>>>,
}

impl Shared<'_, '_> {
    fn file(&mut self, place: usize) -> Result<Option<Rc<File>>> {
        if let Some(file) = self.reader.files.take_fresh(place) {
            self.files[place] = None; // Closed first, to stay within the limit on open files.
            self.files[place] = Some(Rc::new(File::from_std(file.try_clone()?)));
        }
        Ok(self.files[place].clone())
    }
}

pub(super) fn run(reader: &mut Reader, timer: Timer) -> Result<Timing> {
    let (settings, depth, places) = (reader.job.settings, reader.depth, reader.files.places());
    let mut builder = tokio_uring::builder();
    builder.entries(settings.depth);
    let runtime = retry_while_memory_is_locked(|| Runtime::new(&builder)).map_err(setup_error)?;

    let registry = FixedBufRegistry::new(reader.buffers()?.split());
    let fixed =
        runtime.block_on(async { reader.features.register_buffers(settings.buffer_bytes(), || registry.register()) });
    let mut shared = Shared { reader, files: vec![None; places] };
    (0..places).try_for_each(|place| shared.file(place).map(drop))?;
    if fixed {
        let buffers = (0..depth).filter_map(|slot| registry.check_out(slot)).collect();
        let timing =
            read_all(&runtime, shared, timer, buffers, async |file, slice, at| file.read_fixed_at(slice, at).await);
        runtime.block_on(async { registry.unregister() })?;
        timing
    } else {
        drop(registry);
        let buffers: Vec<OwnedSlot> = shared.reader.buffers()?.split().into_iter().take(depth).collect();
        read_all(&runtime, shared, timer, buffers, async |file, slice, at| file.read_at(slice, at).await)
    }
}

fn read_all<B: IoBufMut>(
    runtime: &Runtime,
    shared: Shared,
    timer: Timer,
    buffers: Vec<B>,
    read_at: impl AsyncFn(&File, Slice<B>, u64) -> BufResult<usize, Slice<B>>,
) -> Result<Timing> {
    let shared = RefCell::new(shared);
    timer.time(|start| {
        let lanes: FuturesUnordered<_> =
            buffers.into_iter().map(|buffer| lane(&shared, start, buffer, &read_at)).collect();
        // Every future runs to its end even after an error: the runtime frees the buffers of reads
        // that are abandoned before it cancels them.
        runtime.block_on(lanes.collect::<Vec<_>>()).into_iter().collect()
    })
}

/// Keeps one read in flight until the plan runs out.
async fn lane<B: IoBufMut>(
    shared: &RefCell<Shared<'_, '_>>,
    start: Instant,
    mut buffer: B,
    read_at: &impl AsyncFn(&File, Slice<B>, u64) -> BufResult<usize, Slice<B>>,
) -> Result<()> {
    loop {
        let Some(mut read) = shared.borrow_mut().reader.next(clock(start))? else { return Ok(()) };
        let file = shared.borrow_mut().file(read.place)?.context("a read names a closed file")?;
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
        buffer = whole.into_inner();
    }
}
