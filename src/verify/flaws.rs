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
    let Some(segment) =
        file.path.file_name().and_then(layout::relation_file).map(|name| name.segment).filter(|_| bytes > 0)
    else {
        return flaws;
    };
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

/// Each flaw, with the file that shows it. Where a server may be at work, only those that stay for a while count.
pub fn lasting(
    files: &[DataFile],
    geometry: impl Fn(&DataFile) -> Geometry,
    is_at_rest: impl Fn(&DataFile) -> bool,
) -> Result<Vec<(&DataFile, PathBuf, FlawKind)>> {
    let mut found: Vec<_> = files
        .iter()
        .flat_map(|file| of(file, file.size, geometry(file)).into_iter().map(move |(path, kind)| (file, path, kind)))
        .collect();
    if found.iter().any(|(file, ..)| !is_at_rest(file)) {
        interrupt::sleep(SETTLING)?;
        let again = |file: &DataFile| of(file, file.path.metadata().map_or(0, |now| now.len()), geometry(file));
        found.retain(|(file, path, kind)| again(file).contains(&(path.clone(), *kind)));
    }
    Ok(found)
}
