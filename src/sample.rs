//! Makes sample table files.

use crate::dataset::layout;
use crate::exit::{self, refusal, refuse};
use crate::growth::{self, Step};
use crate::host::{machine, servers, storage};
use crate::interrupt;
use crate::page::{DEFAULT_SIZE, SEGMENT_BYTES, heap};
use crate::units::{DataSize, size_text};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A relation's block numbers are 32 bits wide.
const LARGEST: u64 = u32::MAX as u64 * DEFAULT_SIZE;

/// Files that are removed unless the whole sample was written.
struct Unfinished(Vec<PathBuf>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        for path in &self.0 {
            std::fs::remove_file(path).ok();
        }
    }
}

pub fn refuse_live_directory(directory: &Path) -> Result<()> {
    let existing =
        std::path::absolute(directory)?.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
    match servers::serving(&servers::running(), &existing) {
        Some(server) => refuse!("{} belongs to {server}; make the sample in another directory", directory.display()),
        None => Ok(()),
    }
}

/// Writes `size`, rounded up to whole pages, as the segments of one table; or less, if that takes longer than `patience`.
pub fn generate(
    directory: &Path,
    size: DataSize,
    patience: Option<Duration>,
    mut progress: impl FnMut(f64),
) -> Result<Vec<PathBuf>> {
    let bytes = size.bytes(machine::memory()?.mem_total);
    if bytes > LARGEST {
        refuse!("the limit on --size is {}, the largest table that PostgreSQL can have", size_text(LARGEST));
    }
    let bytes = bytes.next_multiple_of(DEFAULT_SIZE);
    let unusable = |error: std::io::Error| {
        let refusal =
            refusal!("cannot write to {}: {error}; name a directory that you can write to", directory.display());
        exit::unless_device_error(error.into(), refusal)
    };
    refuse_live_directory(directory)?;
    let absolute = std::path::absolute(directory).map_err(unusable)?;
    storage::check_free_space(absolute.ancestors().find(|path| path.exists()).unwrap_or(directory), bytes)?;
    std::fs::create_dir_all(directory).map_err(unusable)?;
    let is_of_sample =
        |name: &OsString| layout::main_fork(name).is_some_and(|(filenode, _)| filenode == layout::FIRST_FILENODE);
    let mut names = directory.read_dir().map_err(unusable)?.flatten().map(|entry| entry.file_name());
    if let Some(taken) = names.find(is_of_sample) {
        refuse!(
            "{} already exists, and nothing is overwritten; choose another directory",
            directory.join(taken).display()
        );
    }

    progress(0.0);
    let mut unfinished = Unfinished(Vec::new());
    let began = Instant::now();
    let mut step_bytes = Step::FIRST_BYTES;
    'segments: for (segment, start) in (0..).zip((0..bytes).step_by(SEGMENT_BYTES as usize)) {
        let path = layout::segment_path(&directory.join(layout::FIRST_FILENODE.to_string()), segment);
        let file = Arc::new(File::create_new(&path).map_err(unusable)?);
        unfinished.0.push(path.clone());
        let segment_end = bytes.min(start + SEGMENT_BYTES);
        let mut written = start;
        while written < segment_end {
            let file = Arc::clone(&file);
            let end = segment_end.min(written + step_bytes);
            let step = interrupt::abandonable(move || append_pages(&file, written, end))
                .with_context(|| format!("cannot write {}", path.display()))?;
            // The last step of a segment is cut short, so its time says nothing about a whole one.
            if written + step.bytes < segment_end {
                step_bytes = step.next_bytes();
            }
            written += step.bytes;
            progress(written as f64 / bytes as f64);
            if patience.is_some_and(|patience| began.elapsed() > patience) {
                break 'segments;
            }
        }
    }
    Ok(std::mem::take(&mut unfinished.0))
}

/// `start` and `end` are offsets within the whole table.
fn append_pages(file: &File, start: u64, end: u64) -> Result<Step> {
    growth::append(file, end - start, |piece, offset| {
        for (page, block) in piece.chunks_exact_mut(DEFAULT_SIZE as usize).zip((start + offset) / DEFAULT_SIZE..) {
            // Each page has its own seed, so that a sample is the same however its steps fell.
            heap::fill(page, block as u32, &mut fastrand::Rng::with_seed(crate::plan::scramble(block)));
        }
    })
}
