//! Brings the page cache into the state that a trial asks for, and checks what it really holds.

use crate::dataset::{DataFile, Dataset, Span, total_bytes};
use crate::plan::extents::{FOLIO, representatives};
use crate::record::DataState;
use crate::settings::{Cache, ReadSettings};
use crate::units::{KIB, MIB};
use crate::{interrupt, sys};
use anyhow::{Context, Result};
use rustix::fs::{Access, Advice, SeekFrom, fadvise};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

/// Among more spans than this, a check that changes nothing is made on only so many.
const SPANS_CHECKED: u64 = 64;

/// One span of an open file.
struct Extent<'a> {
    file: File,
    data: &'a DataFile,
    span: Span,
}

fn for_each(dataset: &Dataset, spans: &[Span], mut visit: impl FnMut(&Extent) -> Result<()>) -> Result<()> {
    spans.iter().try_for_each(|&span| {
        interrupt::check()?;
        let data = &dataset.files[span.file];
        let mut open_and_visit = || data.open(false)?.map_or(Ok(()), |file| visit(&Extent { file, data, span }));
        open_and_visit().with_context(|| format!("cannot prepare {}", data.path.display()))
    })
}

/// Each check, made on spans that stand for the rest, as the bytes that it gives for them all.
fn survey<const N: usize>(
    dataset: &Dataset,
    spans: &[Span],
    mut check: impl FnMut(&Extent) -> Result<[Option<u64>; N]>,
) -> Result<[Option<u64>; N]> {
    let mut totals = [Some(0); N];
    for (span, stands_for) in representatives(spans, SPANS_CHECKED) {
        for_each(dataset, &[span], |extent| {
            let scaled = |bytes: u64| (u128::from(bytes) * u128::from(stands_for) / u128::from(span.bytes())) as u64;
            totals
                .iter_mut()
                .zip(check(extent)?)
                .for_each(|(total, found)| *total = total.zip(found).map(|(sum, bytes)| sum + scaled(bytes)));
            Ok(())
        })?;
    }
    Ok(totals)
}

/// `spans` are those that the trial can reach. Nothing else is touched. `servers_own` if the files may be a server's.
pub fn prepare(dataset: &Dataset, spans: &[Span], settings: &ReadSettings, servers_own: bool) -> Result<DataState> {
    let mut left_behind = Some(0);
    let evicts = settings.uses_page_cache() && matches!(settings.cache, Cache::Cold | Cache::Share(_));
    if evicts {
        for_each(dataset, spans, |extent| {
            left_behind = left_behind.zip(extent.evict()?).map(|(sum, left)| sum + left);
            Ok(())
        })?;
    }
    // Loading comes second, because evicting one span can reach into its neighbour.
    match settings.cache {
        Cache::Warm => for_each(dataset, spans, |extent| extent.load_all())?,
        Cache::Share(share) => load_share(dataset, spans, share, settings.block_size)?,
        Cache::Cold | Cache::AsIs => {}
    }
    let mut unclean = false;
    let [resident_bytes, sparse_bytes, dirty_bytes] = survey(dataset, spans, |extent| {
        let dirty = if settings.uses_page_cache() { Some(0) } else { extent.dirty_bytes() };
        unclean |= dirty != Some(0);
        Ok([extent.resident_bytes(), Some(extent.sparse_bytes()), dirty])
    })?;
    // A direct read would write dirty pages out within its own time. But to sync a server's files would stall it.
    if unclean && !servers_own {
        for_each(dataset, spans, |extent| extent.flush())?;
    }
    let dirty_bytes = dirty_bytes.filter(|_| unclean && servers_own);
    let resident_bytes = if evicts && settings.cache == Cache::Cold { left_behind } else { resident_bytes };
    Ok(DataState {
        extent_bytes: Some(total_bytes(spans)),
        resident_bytes,
        sparse_bytes,
        dirty_bytes,
        ..DataState::default()
    })
}

pub fn resident_bytes(dataset: &Dataset, spans: &[Span]) -> Result<Option<u64>> {
    Ok(survey(dataset, spans, |extent| Ok([extent.resident_bytes()]))?[0])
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
    fn dirty_bytes(&self) -> Option<u64> {
        // What is dirty on a raw device is a mounted filesystem's, and not ours to write.
        if self.data.is_device {
            return Some(0);
        }
        let stat = cachestat(&self.file, self.span.start..self.span.end)?;
        Some((stat.dirty + stat.writeback) * rustix::param::page_size() as u64)
    }

    fn flush(&self) -> Result<()> {
        if self.dirty_bytes() == Some(0) {
            return Ok(());
        }
        match rustix::fs::fdatasync(&self.file) {
            // A read-only filesystem has nothing to flush.
            Ok(()) | Err(Errno::INVAL | Errno::ROFS) => Ok(()),
            Err(error) => Err(error).context("its dirty pages could not be written; check the disk and the kernel log"),
        }
    }

    /// Returns what stayed, if the kernel tells.
    fn evict(&self) -> Result<Option<u64>> {
        if self.resident_bytes() == Some(0) {
            return Ok(Some(0));
        }
        // Dirty pages cannot be evicted.
        self.flush()?;
        // The kernel keeps a folio that the range covers only in part.
        let (start, end) = (self.span.start - self.span.start % FOLIO, self.span.end.next_multiple_of(FOLIO));
        let mut before = u64::MAX;
        loop {
            fadvise(&self.file, start, NonZeroU64::new(end - start), Advice::DontNeed)?;
            // Pages that readahead is still fetching go on a later try; mapped ones never do.
            match self.resident_bytes() {
                Some(left) if left > 0 && left < before => before = left,
                left => return Ok(left),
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
            let trusted = owned || rustix::fs::access(&*self.data.path, Access::WRITE_OK).is_ok();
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
