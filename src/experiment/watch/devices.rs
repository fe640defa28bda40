//! Which devices lie under a path. Only names are looked up; no file is opened.

use crate::dataset::layout;
use crate::exit::{refusal, refuse};
use crate::host::places_in;
use crate::host::storage::Filesystem;
use crate::limits;
use crate::schedule::Observer;
use anyhow::Result;
use rustix::fs::Access;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

/// One filesystem for each set of disks. The path's own comes first.
pub fn under(path: &Path, observer: &mut dyn Observer) -> Result<Vec<Filesystem>> {
    let shown = path.display();
    let metadata = path.metadata().map_err(|error| {
        refusal!("cannot find {shown}: {error}; name the volume's mount point, or its block device")
    })?;
    let own = if metadata.file_type().is_block_device() {
        Filesystem::raw(path, metadata.rdev())
    } else {
        Filesystem::of(path)?
    };
    if own.disks.is_empty() {
        refuse!(
            "the kernel shows no disk under the {} at {shown}, so it has no counters; name a block device instead",
            own.kind
        );
    }
    if metadata.is_dir() && rustix::fs::access(path, Access::EXEC_OK).is_err() {
        observer.note(&format!("cannot look into {shown}, so any WAL or tablespace on another device is not watched"));
    }
    let mut found = vec![own];
    if layout::is_data_directory(path) {
        for place in places_in(path) {
            match Filesystem::of(&place) {
                Ok(other) if found.iter().any(|known| known.disks == other.disks) => {}
                Ok(other) if !other.disks.is_empty() => found.push(other),
                _ => observer.note(&format!("{} is not watched: no disk was found under it", place.display())),
            }
        }
    }
    if found.len() > limits::DEVICES {
        refuse!("{shown} lies on more devices than the limit of {}; watch one tablespace", limits::DEVICES);
    }
    Ok(found)
}
