//! What a checkup may do at its PATH: where it reads, where it commits, and whether it tries the readahead.

use super::Checkup;
use crate::exit::refusal;
use crate::experiment::lab::Lab;
use crate::experiment::{guard, reading, scratch};
use crate::host::leftovers::Temporary;
use crate::host::readahead;
use crate::host::storage::Filesystem;
use crate::settings::{ReadSettings, Settings};
use crate::units::{DataSize, GIB, MIB, listed, size_text};

use crate::workload::place::{Place, is_postgres_own};
use anyhow::Result;
use std::path::PathBuf;

/// Each error is why a part has to be left out.
pub struct Site {
    /// The data to read.
    pub path: PathBuf,
    pub commit_dir: Result<PathBuf>,
    pub may_tune: Result<()>,
    pub sample: Option<Temporary>,
}

/// Says so beforehand, if the readahead will be changed.
fn announce_tuning(lab: &mut Lab, args: &Checkup, filesystems: &[Filesystem]) -> Result<()> {
    if args.keep_readahead {
        return Err(refusal!("--keep-readahead was given"));
    }
    readahead::settable(filesystems)?;
    let found = listed(filesystems.iter().filter_map(Filesystem::readahead).map(size_text));
    lab.observer.note(&format!(
        "will try other readahead values on this device, then put {found} back; --keep-readahead leaves it alone"
    ));
    Ok(())
}

impl Site {
    pub fn prepare(lab: &mut Lab, args: &Checkup) -> Result<Self> {
        let path = &args.path;
        let only_read =
            !path.is_dir() || is_postgres_own(&path.canonicalize()?) || is_postgres_own(&std::path::absolute(path)?);
        let writable = match only_read {
            true => Err(refusal!("seqscan never writes inside a data directory, or to a file or device")),
            false => Place::new(path, 0),
        };
        let commits = args.commit_dir.as_deref().map(|directory| Place::new(directory, 16 * MIB)).transpose()?;
        commits
            .iter()
            .try_for_each(|place| guard::refuse_live_device(lab.options, std::slice::from_ref(&place.filesystem)))?;

        // Where no sample can be made, the files that are there will do.
        let existing = writable.as_ref().err().map(|why| {
            args.forks
                .volume(std::slice::from_ref(path))
                .map_err(|error| if only_read { error } else { refusal!("{why}") })
        });
        let existing = existing.transpose()?;
        let filesystems = existing.as_ref().map_or_else(
            || writable.iter().map(|place| place.filesystem.clone()).collect(),
            |volume| volume.filesystems.clone(),
        );
        guard::refuse_live_device(lab.options, &filesystems)?;
        existing.iter().try_for_each(|volume| {
            volume.admit([Settings::from(ReadSettings::default())].iter(), lab.options.allow_live)
        })?;
        let may_tune = announce_tuning(lab, args, &filesystems);

        let patience =
            args.size.is_none().then(|| lab.options.budget.unwrap_or(lab.record.command.default_budget()) / 4);
        let sample = existing
            .is_none()
            .then(|| scratch::sample(lab, path, args.size.unwrap_or(DataSize::Bytes(2 * GIB)), patience))
            .transpose()?;
        let path = sample.as_ref().map_or(path.clone(), |sample| sample.path().into());
        let mut volume = existing.map_or_else(|| args.forks.volume(std::slice::from_ref(&path)), Ok)?;
        if volume.devices.is_empty() {
            return Err(refusal!(
                "{} holds no data to read; name a directory in which a sample can be made",
                path.display()
            ));
        }
        volume.dataset.notes.retain(|_| sample.is_none());
        reading::adopt(lab, &volume)?;
        let largest = volume.dataset.largest_table().filter(|_| args.forecast.table_bytes.is_none());
        lab.record.run.table_bytes = args.forecast.table_bytes.or(largest.map(|(_, bytes)| bytes));
        lab.record.run.largest_table = largest.map(|(first, _)| first.display().to_string());

        let without = |why: anyhow::Error| {
            refusal!(
                "{}; name a directory for them with --commit-dir",
                why.to_string().split("; ").next().unwrap_or_default()
            )
        };
        let commit_dir = commits.map_or(writable.map_err(without), Ok).map(|place| place.directory);
        Ok(Self { path, commit_dir, may_tune, sample })
    }
}
