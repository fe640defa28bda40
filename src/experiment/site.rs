//! What a checkup or a soak finds at its PATH, and how much room it takes there.

use super::lab::Lab;
use super::options::DataChoice;
use crate::exit::{self, refuse};
use crate::host::storage::{self, Filesystem};
use crate::host::{machine, readahead};
use crate::limits;
use crate::units::{DataSize, GIB, MIB, listed, size_text};
use crate::volume::Volume;
use crate::workload::place::{Place, is_postgres_own};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A sample of this size is larger than the cache of a drive or a controller.
pub const USUAL_SAMPLE: u64 = 2 * GIB;
/// Without `--size`, the sample takes at most this share of the free space. The file that is written needs room too,
/// and so does whatever else uses the filesystem.
const SAMPLE_SHARE_OF_SPACE: f64 = 0.45;
/// The file that is written takes at most this share of the free space, so that the filesystem never fills up.
const FILE_SHARE_OF_SPACE: f64 = 0.6;
/// A smaller file would be full too soon for its growth to be judged, so a small `--size` does not go below this.
const LEAST_FILE: u64 = 512 * MIB;

/// What is at PATH.
pub enum Found {
    /// A directory in which a sample can be made.
    Room(Place),
    /// Data that can only be read, with the reason why.
    Data(Box<Volume>, String),
}

pub fn look_at(path: &PathBuf, choice: DataChoice) -> Result<Found> {
    let list = || choice.volume(std::slice::from_ref(path)).map(Box::new);
    if !path.is_dir() || is_postgres_own(&path.canonicalize()?) || is_postgres_own(&std::path::absolute(path)?) {
        return Ok(Found::Data(list()?, "seqscan never writes inside a data directory, or to a file or device".into()));
    }
    match Place::new(path, 0) {
        Ok(place) => Ok(Found::Room(place)),
        Err(error) if exit::is_device_error(&error) => Err(error),
        // Where no sample can be made, the files that are there will do.
        Err(why) => match list() {
            Ok(volume) => Ok(Found::Data(volume, why.to_string())),
            Err(_) => Err(why),
        },
    }
}

impl Found {
    pub fn filesystems(&self) -> Vec<Filesystem> {
        match self {
            Self::Room(place) => vec![place.filesystem.clone()],
            Self::Data(volume, _) => volume.filesystems.clone(),
        }
    }

    /// The names of the devices that hold the data at `path`.
    pub fn devices(&self, path: &Path) -> Result<Vec<String>> {
        let devices: Vec<String> = match self {
            Self::Room(place) => vec![place.filesystem.device_name()],
            Self::Data(volume, _) => volume.devices.iter().map(|device| device.name.clone()).collect(),
        };
        if devices.is_empty() {
            refuse!("{} holds no data to read; name a directory in which a sample can be made", path.display());
        }
        if devices.len() > limits::DEVICES {
            refuse!(
                "the data lies on more than the limit of {} devices; name one tablespace at a time",
                limits::DEVICES
            );
        }
        Ok(devices)
    }
}

fn share_of_free_space(share: f64, directory: &Path) -> Result<u64> {
    let room = (share * storage::free_bytes(directory)? as f64) as u64;
    Ok(room - room % MIB)
}

/// The size of the sample: what `--size` asks for, or else what there is room for.
pub fn sample_bytes(size: Option<DataSize>, directory: &Path) -> Result<u64> {
    Ok(match size {
        Some(size) => size.bytes(machine::memory()?.mem_total),
        None => share_of_free_space(SAMPLE_SHARE_OF_SPACE, directory)?.clamp(MIB, USUAL_SAMPLE),
    })
}

/// The size of the file that is written. It is 0 if the filesystem is full.
pub fn file_bytes(size: Option<DataSize>, place: &Place) -> Result<u64> {
    let wanted = match size {
        Some(size) => size.bytes(machine::memory()?.mem_total).max(LEAST_FILE),
        None => USUAL_SAMPLE,
    };
    Ok(wanted.min(share_of_free_space(FILE_SHARE_OF_SPACE, &place.directory)?))
}

/// Says so beforehand, if the readahead will be changed. The error is why it will not be.
pub fn announce_tuning(lab: &mut Lab, keep_readahead: bool, filesystems: &[Filesystem]) -> Result<()> {
    if keep_readahead {
        refuse!("--keep-readahead was given");
    }
    readahead::settable(filesystems)?;
    let found = listed(filesystems.iter().filter_map(Filesystem::readahead).map(size_text));
    lab.observer.note(&format!(
        "will try other readahead values on this device, then put {found} back; --keep-readahead leaves it alone"
    ));
    Ok(())
}
