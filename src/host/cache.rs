//! Brings the page cache into the state that a trial asks for, and checks what it really holds.

use super::balloon;
use crate::dataset::{Dataset, Span, total_bytes};
use crate::plan::extents::FOLIO;
use crate::record::DataState;
use crate::settings::{Cache, Io, ReadSettings};
use crate::units::{KIB, MIB};
use crate::{interrupt, sys};
use anyhow::{Context, Result};
use rustix::fs::{Access, Advice, SeekFrom, fadvise};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

const PRIMING_PATIENCE: Duration = Duration::from_secs(10);

/// One span of an open file.
struct Extent<'a> {
    file: File,
    path: &'a Path,
    span: Span,
}

fn for_each(dataset: &Dataset, spans: &[Span], mut visit: impl FnMut(&Extent) -> Result<()>) -> Result<()> {
    spans.iter().try_for_each(|&span| {
        interrupt::check()?;
        let data = &dataset.files[span.file];
        let mut open_and_visit =
            || data.open(false)?.map_or(Ok(()), |file| visit(&Extent { file, path: &data.path, span }));
        open_and_visit().with_context(|| format!("cannot prepare {}", data.path.display()))
    })
}

/// `reach` and `time` are the most that the trial will read and take, where that is known.
pub fn prepare(
    dataset: &Dataset,
    spans: &[Span],
    settings: &ReadSettings,
    reach: Option<u64>,
    time: Option<Duration>,
) -> Result<DataState> {
    let evicts = settings.uses_page_cache() && matches!(settings.cache, Cache::Cold | Cache::Share(_));
    let mut sparse_bytes = 0;
    for_each(dataset, spans, |extent| {
        // Dirty pages cannot be evicted, and a direct read would write them out within its own time.
        if !matches!(settings.cache, Cache::Warm | Cache::AsIs) {
            extent.flush()?;
        }
        if evicts {
            extent.evict()?;
        }
        sparse_bytes += extent.sparse_bytes();
        Ok(())
    })?;
    // Loading comes second, because evicting one span can reach into its neighbour.
    match settings.cache {
        Cache::Warm => for_each(dataset, spans, |extent| extent.load_all())?,
        Cache::Share(share) => load_share(dataset, spans, share, settings.block_size)?,
        Cache::Cold | Cache::AsIs => {}
    }
    let (extent_bytes, resident_bytes) = (total_bytes(spans), resident_bytes(dataset, spans)?);
    let to_fetch = (extent_bytes - resident_bytes.unwrap_or(0)).min(reach.unwrap_or(u64::MAX));
    let patience = time.map_or(PRIMING_PATIENCE, |time| time.min(PRIMING_PATIENCE));
    let primed_bytes =
        (settings.io == Io::Buffered && to_fetch > 0).then(|| balloon::take_back(to_fetch, patience)).flatten();
    Ok(DataState {
        extent_bytes: Some(extent_bytes),
        resident_bytes,
        sparse_bytes: Some(sparse_bytes),
        primed_bytes,
        ..DataState::default()
    })
}

pub fn resident_bytes(dataset: &Dataset, spans: &[Span]) -> Result<Option<u64>> {
    let mut total = Some(0);
    for_each(dataset, spans, |extent| {
        total = total.and_then(|total| Some(total + extent.resident_bytes()?));
        Ok(())
    })?;
    Ok(total)
}

/// Loads stripes spread evenly over the data, so that any part of it has the share.
fn load_share(dataset: &Dataset, spans: &[Span], share: f64, block_size: u64) -> Result<()> {
    let stripe = (total_bytes(spans) / 1024).next_power_of_two().clamp(8 * KIB, MIB).max(block_size);
    let mut buffer = vec![0; stripe as usize];
    let mut owed = 0.0;
    for_each(dataset, spans, |extent| {
        // Readahead would load more than was asked for.
        fadvise(&extent.file, 0, None, Advice::Random)?;
        for offset in (extent.span.start..extent.span.end).step_by(stripe as usize) {
            let bytes = stripe.min(extent.span.end - offset);
            owed += share * bytes as f64;
            if owed >= bytes as f64 / 2.0 {
                extent.load(&mut buffer[..bytes as usize], offset)?;
                owed -= bytes as f64;
            }
        }
        Ok(())
    })
}

/// cachestat(2), except on overlayfs, where it answers with zeros.
pub fn cachestat(file: &File, range: std::ops::Range<u64>) -> Option<sys::CacheStat> {
    let overlay = rustix::fs::fstatfs(file).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC;
    sys::cachestat(file, range).ok().filter(|_| !overlay)
}

impl Extent<'_> {
    fn flush(&self) -> Result<()> {
        if cachestat(&self.file, self.span.start..self.span.end).is_some_and(|stat| stat.dirty + stat.writeback == 0) {
            return Ok(());
        }
        match rustix::fs::fdatasync(&self.file) {
            // A read-only filesystem has nothing to flush.
            Ok(()) | Err(Errno::INVAL | Errno::ROFS) => Ok(()),
            Err(error) => Err(error).context("its dirty pages could not be written; check the disk and the kernel log"),
        }
    }

    fn evict(&self) -> Result<()> {
        // The kernel keeps a folio that the range covers only in part.
        let (start, end) = (self.span.start - self.span.start % FOLIO, self.span.end.next_multiple_of(FOLIO));
        let mut before = u64::MAX;
        loop {
            fadvise(&self.file, start, NonZeroU64::new(end - start), Advice::DontNeed)?;
            // Pages that readahead is still fetching go on a later try; mapped ones never do.
            match self.resident_bytes() {
                Some(left) if left > 0 && left < before => before = left,
                _ => return Ok(()),
            }
            if before >= MIB {
                interrupt::sleep(Duration::from_millis(20))?;
            }
        }
    }

    fn load_all(&self) -> Result<()> {
        if self.resident_bytes() == Some(self.span.bytes()) {
            return Ok(());
        }
        let mut buffer = vec![0; MIB.min(self.span.bytes()) as usize];
        (self.span.start..self.span.end)
            .step_by(MIB as usize)
            .try_for_each(|offset| self.load(&mut buffer[..MIB.min(self.span.end - offset) as usize], offset))
    }

    fn load(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        interrupt::check()?;
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            outcome => outcome.with_context(|| format!("read error at offset {offset}")),
        }
    }

    fn resident_bytes(&self) -> Option<u64> {
        let range = self.span.start..self.span.end;
        let pages = cachestat(&self.file, range.clone()).map(|stat| stat.cached).or_else(|| {
            // mincore tells anyone else that every page is resident.
            let owned = self.file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
            let trusted = owned || rustix::fs::access(self.path, Access::WRITE_OK).is_ok();
            trusted.then(|| sys::resident_pages(&self.file, range).ok())?
        })?;
        Some(self.span.bytes().min(pages * rustix::param::page_size() as u64))
    }

    fn sparse_bytes(&self) -> u64 {
        // What has been truncated away is no hole.
        let end = self.file.metadata().map_or(0, |now| now.len()).clamp(self.span.start, self.span.end);
        let range = self.span.start..end;
        // Seeking takes a cached unwritten extent for data, so it serves only where FIEMAP is missing.
        let written = sys::written_bytes(&self.file, range.clone()).unwrap_or_else(|_| self.data_bytes(end));
        (end - range.start).saturating_sub(written)
    }

    fn data_bytes(&self, end: u64) -> u64 {
        let (mut offset, mut bytes) = (self.span.start, 0);
        while offset < end {
            let data = match rustix::fs::seek(&self.file, SeekFrom::Data(offset)) {
                Ok(data) => data.min(end),
                Err(Errno::NXIO) => end,
                Err(_) => offset,
            };
            offset = rustix::fs::seek(&self.file, SeekFrom::Hole(data))
                .ok()
                .filter(|&hole| hole > data)
                .unwrap_or(end)
                .min(end);
            bytes += offset - data;
        }
        bytes
    }
}
