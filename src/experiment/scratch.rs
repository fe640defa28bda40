//! Data that an experiment makes for itself: a sample table, or a throwaway cluster.

use super::guard;
use super::lab::Lab;
use crate::exit::{self, refusal};
use crate::host::leftovers::{SAMPLE, Temporary};
use crate::host::storage::Filesystem;
use crate::postgres::load::{self, Shape};
use crate::postgres::scratch::Cluster;
use crate::sample;
use crate::units::DataSize;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Makes a sample table in a new directory within `parent`. Dropping the result removes it.
pub fn sample(lab: &mut Lab, parent: &Path, size: DataSize, patience: Option<Duration>) -> Result<Temporary> {
    let directory = Temporary::new(parent, SAMPLE).map_err(|error| {
        let refusal =
            refusal!("cannot make a sample here: {error}; change to a directory that you can write to, or name a PATH");
        exit::unless_device_error(error.into(), refusal)
    })?;
    lab.reads_no_user_files()?;
    if let Some(caveat) = directory.caveat() {
        lab.observer.note(&caveat);
    }
    guard::mention_live_device(lab, &[Filesystem::of(directory.path())?]);
    sample::generate(directory.path(), size, patience, |done| lab.observer.progress(done, "writing the sample"))?;
    Ok(directory)
}

/// Makes a scratch cluster within `parent`, with a table of this shape and size. Dropping the result removes it.
pub fn cluster(
    lab: &mut Lab,
    parent: &Path,
    bindir: PathBuf,
    (shape, bytes): (Shape, u64),
    initdb_flags: &[String],
) -> Result<Cluster> {
    lab.reads_no_user_files()?;
    lab.observer.progress(0.0, "making the cluster");
    // Indexes, and sorting for them, take up to as much again.
    let room = if matches!(shape, Shape::Plain) { bytes } else { bytes.saturating_mul(2) };
    let mut cluster = Cluster::create(parent, bindir, room, initdb_flags)?;
    if let Some(caveat) = cluster.data.caveat() {
        lab.observer.note(&caveat);
    }
    guard::mention_live_device(lab, &[Filesystem::of(cluster.data.path())?]);
    load::load(&mut cluster, shape, bytes, |done| lab.observer.progress(done, "loading the table"))?;
    Ok(cluster)
}
