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
/// A partly cached range has about this many stripes, so that even a short trial meets the share that was asked for.
const STRIPES: u64 = 1024;
/// Time for the readahead that is in flight to arrive, so that it can be evicted.
const READAHEAD_WAIT: Duration = Duration::from_millis(20);

/// One span of an open file.
struct Extent<'a> {
    file: File,
    data: &'a DataFile,
    span: Span,
}

fn visit_spans(dataset: &Dataset, spans: &[Span], mut visit: impl FnMut(&Extent) -> Result<()>) -> Result<()> {
    for &span in spans {
        interrupt::check()?;
        let data = &dataset.files[span.file];
        let context = || format!("cannot prepare {}", data.path.display());
        if let Some(file) = data.open(false).with_context(context)? {
            visit(&Extent { file, data, span }).with_context(context)?;
        }
    }
    Ok(())
}

/// A total is unknown if any of its parts is.
fn add(total: Option<u64>, part: Option<u64>) -> Option<u64> {
    Some(total? + part?)
}

/// Estimates `N` counts of bytes. `check` counts them in a few spans, and each is scaled up to what it stands for.
fn survey<const N: usize>(
    dataset: &Dataset,
    spans: &[Span],
    mut check: impl FnMut(&Extent) -> Result<[Option<u64>; N]>,
) -> Result<[Option<u64>; N]> {
    let mut totals = [Some(0); N];
    for (span, stands_for) in representatives(spans, SPANS_CHECKED) {
        visit_spans(dataset, &[span], |extent| {
            let scaled = |bytes: u64| (u128::from(bytes) * u128::from(stands_for) / u128::from(span.bytes())) as u64;
            for (total, found) in totals.iter_mut().zip(check(extent)?) {
                *total = add(*total, found.map(scaled));
            }
            Ok(())
        })?;
    }
    Ok(totals)
}

/// Touches only `spans`, which are those that the trial can reach. `servers_own` says that the files may be a server's.
pub fn prepare(dataset: &Dataset, spans: &[Span], settings: &ReadSettings, servers_own: bool) -> Result<DataState> {
    let mut left_behind = Some(0);
    let evicts = settings.uses_page_cache() && matches!(settings.cache, Cache::Cold | Cache::Share(_));
    if evicts {
        visit_spans(dataset, spans, |extent| {
            left_behind = add(left_behind, extent.evict()?);
            Ok(())
        })?;
    }
    // Loading comes second, because evicting one span can reach into its neighbour.
    match settings.cache {
        Cache::Warm => visit_spans(dataset, spans, |extent| extent.load_all())?,
        Cache::Share(share) => load_share(dataset, spans, share, settings.block_size)?,
        Cache::Cold | Cache::AsIs => {}
    }
    let mut unclean = false;
    let [resident_bytes, sparse_bytes, dirty_bytes] = survey(dataset, spans, |extent| {
        // The kernel walks all that it has cached or remembers of the span, so it is asked only once.
        let stat = extent.stat();
        let dirty = if settings.uses_page_cache() { Some(0) } else { extent.dirty_bytes_by(stat.as_ref()) };
        unclean |= dirty != Some(0);
        Ok([extent.resident_bytes_by(stat.as_ref()), Some(extent.sparse_bytes()), dirty])
    })?;
    // A direct read would write dirty pages out within its own time. But to sync a server's files would stall it.
    if unclean && !servers_own {
        visit_spans(dataset, spans, |extent| extent.flush())?;
    }
    let dirty_bytes = if unclean && servers_own { dirty_bytes } else { None };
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
    let stripe = (total_bytes(spans) / STRIPES).next_power_of_two().clamp(8 * KIB, MIB).max(block_size);
    let mut buffer = vec![0; stripe as usize];
    let mut owed = 0.0;
    visit_spans(dataset, spans, |extent| {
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

/// Calls cachestat(2), except on overlayfs, where it answers with zeros.
pub fn cachestat(file: &File, range: std::ops::Range<u64>) -> Option<sys::CacheStat> {
    let overlay = rustix::fs::fstatfs(file).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC;
    if overlay { None } else { sys::cachestat(file, range).ok() }
}

impl Extent<'_> {
    fn stat(&self) -> Option<sys::CacheStat> {
        cachestat(&self.file, self.span.start..self.span.end)
    }

    fn dirty_bytes_by(&self, stat: Option<&sys::CacheStat>) -> Option<u64> {
        // What is dirty on a raw device is a mounted filesystem's, and not ours to write.
        if self.data.is_device {
            return Some(0);
        }
        let stat = stat?;
        Some((stat.dirty + stat.writeback) * rustix::param::page_size() as u64)
    }

    fn flush(&self) -> Result<()> {
        if self.dirty_bytes_by(self.stat().as_ref()) == Some(0) {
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
                interrupt::sleep(READAHEAD_WAIT)?;
            }
        }
    }

    fn load_all(&self) -> Result<()> {
        if self.resident_bytes() == Some(self.span.bytes()) {
            return Ok(());
        }
        let mut buffer = vec![0; MIB.min(self.span.bytes()) as usize];
        for offset in (self.span.start..self.span.end).step_by(MIB as usize) {
            self.load(&mut buffer[..MIB.min(self.span.end - offset) as usize], offset)?;
        }
        Ok(())
    }

    fn load(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        interrupt::check()?;
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            outcome => outcome.with_context(|| format!("read error at offset {offset}")),
        }
    }

    fn resident_bytes(&self) -> Option<u64> {
        self.resident_bytes_by(self.stat().as_ref())
    }

    fn resident_bytes_by(&self, stat: Option<&sys::CacheStat>) -> Option<u64> {
        let range = self.span.start..self.span.end;
        let pages = match stat {
            Some(stat) => stat.cached,
            None if self.may_ask_mincore() => sys::resident_pages(&self.file, range).ok()?,
            None => return None,
        };
        Some(self.span.bytes().min(pages * rustix::param::page_size() as u64))
    }

    /// Only a file's owner and those who may write it get a true answer. Others are told that every page is resident.
    fn may_ask_mincore(&self) -> bool {
        let Ok(metadata) = self.file.metadata() else { return false };
        metadata.uid() == rustix::process::geteuid().as_raw()
            || rustix::fs::access(&*self.data.path, Access::WRITE_OK).is_ok()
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
            offset = match rustix::fs::seek(&self.file, SeekFrom::Hole(data)) {
                Ok(hole) if hole > data => hole.min(end),
                _ => end,
            };
            bytes += offset - data;
        }
        bytes
    }
}
