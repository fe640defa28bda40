//! What a checkup may do at its PATH: what it reads, where it writes and commits, and whether it tries the readahead.

use super::server::{self, Server};
use super::{Checkup, plan};
use crate::exit::refusal;
use crate::experiment::lab::Lab;
use crate::experiment::loading::{self, Data, Readied};
use crate::experiment::site::{self, Found};
use crate::experiment::{guard, reading, scratch, soak};
use crate::host::leftovers::Temporary;
use crate::host::machine;
use crate::record::SoakPlan;
use crate::settings::{ReadSettings, Settings};
use crate::units::DataSize;
use crate::volume::Volume;
use crate::workload::commit::WAL_SEGMENT;
use crate::workload::place::Place;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The sample may take this share of the budget to write.
const SAMPLE_SHARE_OF_BUDGET: f64 = 0.125;
/// Reading a volume that is still loading may take this share.
const LOADING_SHARE_OF_BUDGET: f64 = 0.1;

/// Each error is why a part has to be left out.
pub struct Site {
    /// The data to read.
    pub path: PathBuf,
    pub readied: Readied,
    pub writes: Result<Place>,
    pub commits: Result<Place>,
    pub may_tune: Result<()>,
    pub server: Server,
    /// Dropping it removes the sample.
    _sample: Option<Temporary>,
}

fn make_sample(lab: &mut Lab, args: &Checkup, directory: &Path) -> Result<Temporary> {
    let timetable = plan::timetable(lab);
    let bytes = site::sample_bytes(args.size, directory)?;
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
    run.table_bytes = args.shape.table_bytes;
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
        let programs = server::named_programs(args)?;
        let mut commit_place = None;
        if let Some(directory) = &args.commit_dir {
            commit_place = Some(Place::new(directory, WAL_SEGMENT)?);
        }
        let found = site::look_at(&args.path, args.forks)?;
        let filesystems = found.filesystems();
        let mut loaded = filesystems.clone();
        if let Some(place) = &commit_place {
            loaded.push(place.filesystem.clone());
        }
        guard::refuse_live_device(lab.options, &loaded)?;
        if let Found::Data(volume, _) = &found {
            volume.admit([Settings::from(ReadSettings::default())].iter(), lab.options.allow_live)?;
        }
        lab.record.run.data_devices = found.devices(&args.path)?;
        if let Some(time) = args.soak {
            let writes = matches!(found, Found::Room(_)) || commit_place.is_some();
            let loads = 2 * lab.record.run.data_devices.len() + usize::from(writes);
            let write_bytes = if writes { args.write_limit.bytes() } else { 0 };
            lab.record.run.soak = Some(SoakPlan { seconds: time.as_secs_f64(), write_bytes, sample_seconds: None });
            lab.observer.note(&format!("after the checkup, {}", soak::announcement(time, loads, write_bytes)));
        }
        let may_tune = site::announce_tuning(lab, args.keep_readahead, &filesystems);
        let patience = plan::timetable(lab).budget.mul_f64(LOADING_SHARE_OF_BUDGET);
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
                let server = Server::choose(lab, args, programs, &volume);
                let readied = loading::ready(lab, &path, Data::Sample, args.forks, patience)?;
                loading::look_beside_sample(lab, &args.path, &path, args.forks)?;
                let commits = Ok(commit_place.unwrap_or(place.clone()));
                Ok(Self { path, readied, writes: Ok(place), commits, may_tune, server, _sample: Some(sample) })
            }
            Found::Data(volume, why) => {
                adopt(lab, args, &volume)?;
                let server = Server::choose(lab, args, programs, &volume);
                let data = Data::Named(std::slice::from_ref(&args.path));
                let readied = loading::ready(lab, &args.path, data, args.forks, patience)?;
                let place = || {
                    commit_place.clone().ok_or_else(|| refusal!("{why}; name a directory for them with --commit-dir"))
                };
                Ok(Self {
                    path: args.path.clone(),
                    readied,
                    writes: place(),
                    commits: place(),
                    may_tune,
                    server,
                    _sample: None,
                })
            }
        }
    }
}
