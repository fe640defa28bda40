//! Checks the lengths of files and the order of segments, which no page's checksum covers.

use crate::dataset::{DataFile, layout};
use crate::interrupt;
use crate::record::FlawKind;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// Long enough for a server to finish adding a page, or cutting a table short.
const SETTLING: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Geometry {
    pub page_size: u64,
    pub segment_bytes: u64,
}

/// A flaw, and the file that shows it.
pub struct Found<'a> {
    pub shown_by: &'a DataFile,
    /// The flawed file, which is `shown_by` or the segment before it.
    pub path: PathBuf,
    pub kind: FlawKind,
}

/// What is wrong with a file of this size, and with the segment before it.
fn of(file: &DataFile, bytes: u64, Geometry { page_size, segment_bytes }: Geometry) -> Vec<(PathBuf, FlawKind)> {
    let mut flaws = Vec::new();
    if !bytes.is_multiple_of(page_size) {
        flaws.push((
            file.path.to_path_buf(),
            FlawKind::PartialPage { block: bytes / page_size, bytes: bytes % page_size },
        ));
    }
    // A table that has been cut short keeps its later segments, but empty.
    if bytes == 0 {
        return flaws;
    }
    let Some(name) = file.path.file_name().and_then(layout::relation_file) else { return flaws };
    let segment = name.segment;
    // Outside a cluster, one segment may have been copied by itself.
    let is_whole = || file.cluster.is_some() || (segment > 0 && layout::segment_path(&file.path, 0).exists());
    if bytes > segment_bytes && is_whole() {
        flaws.push((file.path.to_path_buf(), FlawKind::WrongLength { bytes, expected: segment_bytes }));
    }
    if segment > 0 && is_whole() {
        let before = layout::segment_path(&file.path, segment - 1);
        match before.metadata().map(|metadata| metadata.len()) {
            Err(_) => flaws.push((before, FlawKind::MissingSegment)),
            Ok(bytes) if bytes < segment_bytes => {
                flaws.push((before, FlawKind::WrongLength { bytes, expected: segment_bytes }))
            }
            Ok(_) => {}
        }
    }
    flaws
}

/// The flaws of these files. Where a server may be at work, only those that stay for a while count.
pub fn lasting(
    files: &[DataFile],
    geometry: impl Fn(&DataFile) -> Geometry,
    is_at_rest: impl Fn(&DataFile) -> bool,
) -> Result<Vec<Found<'_>>> {
    let mut found = Vec::new();
    for file in files {
        for (path, kind) in of(file, file.size, geometry(file)) {
            found.push(Found { shown_by: file, path, kind });
        }
    }
    if found.iter().any(|flaw| !is_at_rest(flaw.shown_by)) {
        interrupt::sleep(SETTLING)?;
        found.retain(|flaw| {
            let bytes = flaw.shown_by.path.metadata().map_or(0, |now| now.len());
            of(flaw.shown_by, bytes, geometry(flaw.shown_by)).contains(&(flaw.path.clone(), flaw.kind))
        });
    }
    Ok(found)
}
