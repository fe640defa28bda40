//! What a checkup may do at its PATH: what it reads, where it writes and commits, and whether it tries the readahead.

use super::{Checkup, plan};
use crate::exit::{self, refusal, refuse};
use crate::experiment::lab::Lab;
use crate::experiment::{guard, reading, scratch};
use crate::host::leftovers::Temporary;
use crate::host::storage::{self, Filesystem};
use crate::host::{machine, readahead};
use crate::limits;
use crate::settings::{ReadSettings, Settings};
use crate::units::{DataSize, GIB, MIB, listed, size_text};
use crate::volume::Volume;
use crate::workload::commit::WAL_SEGMENT;
use crate::workload::place::{Place, is_postgres_own};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A sample of this size is larger than the cache of a drive or a controller.
pub const USUAL_SAMPLE: u64 = 2 * GIB;
/// Without `--size`, the sample takes at most this share of the free space. The file that is written needs room too,
/// and so does whatever else uses the filesystem.
const SAMPLE_SHARE_OF_SPACE: f64 = 0.45;
/// The sample may take this share of the budget to write.
const SAMPLE_SHARE_OF_BUDGET: f64 = 0.125;

/// Each error is why a part has to be left out.
pub struct Site {
    /// The data to read.
    pub path: PathBuf,
    pub writes: Result<Place>,
    pub commits: Result<Place>,
    pub may_tune: Result<()>,
    /// Dropping it removes the sample.
    _sample: Option<Temporary>,
}

/// Says so beforehand, if the readahead will be changed.
fn announce_tuning(lab: &mut Lab, args: &Checkup, filesystems: &[Filesystem]) -> Result<()> {
    if args.keep_readahead {
        refuse!("--keep-readahead was given");
    }
    readahead::settable(filesystems)?;
    let found = listed(filesystems.iter().filter_map(Filesystem::readahead).map(size_text));
    lab.observer.note(&format!(
        "will try other readahead values on this device, then put {found} back; --keep-readahead leaves it alone"
    ));
    Ok(())
}

/// What is at PATH.
enum Found {
    /// A directory in which a sample can be made.
    Room(Place),
    /// Data that can only be read, with the reason why.
    Data(Box<Volume>, String),
}

fn look_at(args: &Checkup) -> Result<Found> {
    let path = &args.path;
    let list = || args.forks.volume(std::slice::from_ref(path)).map(Box::new);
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

fn make_sample(lab: &mut Lab, args: &Checkup, directory: &Path) -> Result<Temporary> {
    let timetable = plan::timetable(lab);
    let bytes = match args.size {
        Some(size) => size.bytes(machine::memory()?.mem_total),
        None => {
            let room = (SAMPLE_SHARE_OF_SPACE * storage::free_bytes(directory)? as f64) as u64;
            USUAL_SAMPLE.min(room - room % MIB).max(MIB)
        }
    };
    if args.size.is_some() {
        lab.record.run.asked_sample_bytes = Some(bytes);
    }
    let keeps_size = args.size.is_some() && !timetable.is_binding;
    let patience = if keeps_size { None } else { Some(timetable.budget.mul_f64(SAMPLE_SHARE_OF_BUDGET)) };
    scratch::sample(lab, directory, DataSize::Bytes(bytes), patience)
}

/// Describes the data in the record, with the table whose scan is forecast.
fn adopt(lab: &mut Lab, args: &Checkup, volume: &Volume) -> Result<()> {
    reading::adopt(lab, volume)?;
    let run = &mut lab.record.run;
    run.table_bytes = args.forecast.table_bytes;
    if run.table_bytes.is_none()
        && let Some((first_file, bytes)) = volume.dataset.largest_table()
    {
        run.table_bytes = Some(bytes);
        run.largest_table = Some(first_file.display().to_string());
    }
    Ok(())
}

impl Site {
    pub fn prepare(lab: &mut Lab, args: &Checkup) -> Result<Self> {
        let mut commit_place = None;
        if let Some(directory) = &args.commit_dir {
            commit_place = Some(Place::new(directory, WAL_SEGMENT)?);
        }
        let found = look_at(args)?;
        let (filesystems, devices) = match &found {
            Found::Room(place) => (vec![place.filesystem.clone()], vec![place.filesystem.device_name()]),
            Found::Data(volume, _) => {
                (volume.filesystems.clone(), volume.devices.iter().map(|device| device.name.clone()).collect())
            }
        };
        let mut loaded = filesystems.clone();
        if let Some(place) = &commit_place {
            loaded.push(place.filesystem.clone());
        }
        guard::refuse_live_device(lab.options, &loaded)?;
        if let Found::Data(volume, _) = &found {
            volume.admit([Settings::from(ReadSettings::default())].iter(), lab.options.allow_live)?;
        }
        if devices.is_empty() {
            refuse!("{} holds no data to read; name a directory in which a sample can be made", args.path.display());
        }
        if devices.len() > limits::DEVICES {
            refuse!(
                "the data lies on more than the limit of {} devices; name one tablespace at a time",
                limits::DEVICES
            );
        }
        let may_tune = announce_tuning(lab, args, &filesystems);
        lab.record.run.data_devices = devices;
        lab.watch(&loaded)?;

        match found {
            Found::Room(place) => {
                lab.record.machine = machine::describe(&filesystems);
                let sample = make_sample(lab, args, &args.path)?;
                let path = sample.path().to_path_buf();
                let mut volume = args.forks.volume(std::slice::from_ref(&path))?;
                // Nobody named the sample's files, so there is nothing to tell about them.
                volume.dataset.notes.clear();
                adopt(lab, args, &volume)?;
                let commits = Ok(commit_place.unwrap_or(place.clone()));
                Ok(Self { path, writes: Ok(place), commits, may_tune, _sample: Some(sample) })
            }
            Found::Data(volume, why) => {
                adopt(lab, args, &volume)?;
                let place = || {
                    commit_place.clone().ok_or_else(|| refusal!("{why}; name a directory for them with --commit-dir"))
                };
                Ok(Self { path: args.path.clone(), writes: place(), commits: place(), may_tune, _sample: None })
            }
        }
    }
}
