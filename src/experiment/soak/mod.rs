//! `seqscan soak`: the rates that a volume keeps once its burst credit is spent.
//!
//! Each load is one unbroken trial. There is no warm-up and no search for a depth, since those would spend the credit
//! whose length is being measured.

pub mod real;
#[cfg(test)]
pub mod tests;

use super::lab::{Experiment, Lab};
use super::loading::{self, Data};
use super::options::{DataChoice, TableSize};
use super::site::{self, Found};
use super::{guard, reading, scratch};
use crate::analysis::rules::LEAST_DATA;
use crate::analysis::soak::is_known;
use crate::exit::refuse;
use crate::host::leftovers::Temporary;
use crate::host::machine;
use crate::host::storage::check_free_space;
use crate::record::{Kind, SoakPlan};
use crate::schedule::{self, Hold};
use crate::settings::{SoakLoad, parse};
use crate::units::{DataSize, GIB, seconds_text, size_text};
use crate::volume::no_direct_io;
use crate::workload::place::Place;
use anyhow::Result;
use real::{RealLoads, Targets};
use std::path::PathBuf;
use std::time::Duration;

/// The bursts of most cloud volumes and instances end after about half an hour.
const USUAL_TIME: Duration = Duration::from_secs(40 * 60);
/// This outlasts the burst of most cloud volumes, and is a thousandth of what a small SSD can take in its life.
const USUAL_WRITE_LIMIT: u64 = 500 * GIB;
/// Without `--size`, the sample is what can be written in this time. A volume that is still loading is read for as long.
const PATIENCE: Duration = Duration::from_secs(30);
/// Without `--size`, the sample takes at most one part in this many of `--write-limit`.
const SAMPLE_PART_OF_LIMIT: u64 = 4;

#[derive(clap::Args, Clone, Copy)]
#[group(skip)]
pub struct WriteLimit {
    /// The most that the soak writes, to spare an SSD [default: 500GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::write_limit)]
    write_limit: Option<u64>,
}

impl WriteLimit {
    pub fn bytes(self) -> u64 {
        self.write_limit.unwrap_or(USUAL_WRITE_LIMIT)
    }

    pub fn is_given(self) -> bool {
        self.write_limit.is_some()
    }
}

#[derive(clap::Args)]
pub struct Soak {
    /// A directory to test in; or a data directory or block device, which is only read
    path: PathBuf,
    /// The loads to hold, in this order [default: all that PATH allows; writes need a directory]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse::choice::<SoakLoad>())]
    load: Vec<SoakLoad>,
    /// The size of the sample that is made in a directory [default: 2GiB, or less if time or space is short]
    #[arg(long, value_parser = DataSize::parse)]
    size: Option<DataSize>,
    #[command(flatten)]
    write_limit: WriteLimit,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    forks: DataChoice,
}

/// What the user has to know before a soak starts.
pub fn announcement(time: Duration, loads: usize, write_bytes: u64) -> String {
    let mut takes = seconds_text(time.as_secs_f64() * loads as f64);
    if loads > 1 {
        takes += &format!(" ({} for each of {loads} loads)", seconds_text(time.as_secs_f64()));
    }
    let writes = if write_bytes == 0 { "nothing".into() } else { format!("up to {}", size_text(write_bytes)) };
    format!(
        "the soak may take {takes}, and will write {writes}. It spends the volume's burst credit, so the volume may stay \
         slow until that is back, which can take hours"
    )
}

/// Holds each case of the lab's record until its lasting rate is known, or for the time in the record's plan.
pub fn hold_each(lab: &mut Lab, hold: &mut Hold) -> Result<()> {
    let time = Duration::from_secs_f64(lab.record.run.soak.expect("a soak has a plan").seconds);
    let start = lab.clock.now().as_secs_f64();
    let ended = schedule::hold_each(&mut lab.record, lab.observer, &*lab.clock, time, hold, is_known);
    lab.record.waits = lab.clock.waits();
    for device in &mut lab.record.waits {
        device.waits.retain(|wait| wait.at_seconds >= start);
    }
    ended
}

impl Soak {
    fn loads(&self, found: &Found) -> Result<Vec<SoakLoad>> {
        let mut loads = Vec::new();
        for &load in &self.load {
            if !loads.contains(&load) {
                loads.push(load);
            }
        }
        match found {
            Found::Room(_) if loads.is_empty() => Ok(vec![SoakLoad::Scan, SoakLoad::Random, SoakLoad::Write]),
            Found::Data(..) if loads.is_empty() => Ok(vec![SoakLoad::Scan, SoakLoad::Random]),
            Found::Data(_, why) if loads.contains(&SoakLoad::Write) => {
                refuse!(
                    "cannot soak with writes: {why}; name a directory that you can write to, or use --load scan,random"
                )
            }
            Found::Room(_) | Found::Data(..) => Ok(loads),
        }
    }

    /// The size of the sample, or 0 if no load reads. It refuses a place that cannot take the loads.
    fn admit(&self, place: &Place, loads: &[SoakLoad]) -> Result<u64> {
        if place.direct_alignment().is_none() {
            return Err(no_direct_io(&place.filesystem));
        }
        let limit = self.write_limit.bytes();
        let mut sample_bytes = 0;
        if loads != [SoakLoad::Write] {
            sample_bytes = site::sample_bytes(self.size, &place.directory)?;
            if self.size.is_none() {
                sample_bytes = sample_bytes.min(limit / SAMPLE_PART_OF_LIMIT).max(LEAST_DATA);
            }
        }
        let for_writes = if loads.contains(&SoakLoad::Write) { LEAST_DATA } else { 0 };
        if sample_bytes.saturating_add(for_writes) > limit {
            refuse!(
                "a sample of {} leaves no room under the limit of {} on writes; raise --write-limit, or lower --size",
                size_text(sample_bytes),
                size_text(limit)
            );
        }
        // The file that is written leaves about as much free as it takes.
        check_free_space(&place.directory, sample_bytes + 2 * for_writes)?;
        Ok(sample_bytes)
    }

    fn make_sample(&self, lab: &mut Lab, bytes: u64, plan: &mut SoakPlan) -> Result<Temporary> {
        let start = lab.clock.now();
        let patience = if self.size.is_some() { None } else { Some(PATIENCE) };
        let sample = scratch::sample(lab, &self.path, DataSize::Bytes(bytes), patience)?;
        plan.sample_seconds = Some((lab.clock.now() - start).as_secs_f64());
        Ok(sample)
    }
}

impl Experiment for Soak {
    fn kind(&self) -> Kind {
        Kind::Soak
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let found = site::look_at(&self.path, self.forks)?;
        let loads = self.loads(&found)?;
        let filesystems = found.filesystems();
        guard::refuse_live_device(lab.options, &filesystems)?;
        let devices = found.devices(&self.path)?;
        let (place, sample_bytes) = match &found {
            Found::Room(place) => (Some(place), self.admit(place, &loads)?),
            Found::Data(volume, _) => {
                RealLoads::admit(volume, lab.options.allow_live)?;
                reading::adopt(lab, volume)?;
                (None, 0)
            }
        };

        let count: usize = loads.iter().map(|&load| if load == SoakLoad::Write { 1 } else { devices.len() }).sum();
        let time = match (lab.options.time, lab.options.budget) {
            (time, Some(budget)) => time.unwrap_or(budget).min(budget / count as u32),
            (time, None) => time.unwrap_or(USUAL_TIME),
        };
        let write_bytes = if loads.contains(&SoakLoad::Write) { self.write_limit.bytes() - sample_bytes } else { 0 };
        let mut plan = SoakPlan { seconds: time.as_secs_f64(), write_bytes, sample_seconds: None };
        lab.observer.note(&announcement(time, count, sample_bytes + write_bytes));
        lab.record.machine = machine::describe(&filesystems);
        lab.record.run.data_devices = devices;
        lab.record.run.ignored = lab.options.flags_of_rounds();
        lab.record.run.table_bytes = self.forecast.table_bytes;
        lab.watch(&filesystems)?;

        // The sample is removed when this is dropped, at the end of the run.
        let sample;
        let mut data = None;
        if sample_bytes > 0 {
            sample = self.make_sample(lab, sample_bytes, &mut plan)?;
            let path = sample.path().to_path_buf();
            data = Some((loading::ready(lab, &path, Data::Sample, self.forks, PATIENCE)?, path));
            loading::look_beside_sample(lab, &self.path, sample.path(), self.forks)?;
        } else if place.is_none() {
            let named = Data::Named(std::slice::from_ref(&self.path));
            data = Some((loading::ready(lab, &self.path, named, self.forks, PATIENCE)?, self.path.clone()));
        } else {
            lab.reads_no_user_files()?;
        }
        lab.record.run.soak = Some(plan);
        let targets = Targets { data: data.as_ref().map(|(readied, path)| (path, readied)), place, size: self.size };
        let mut hold = RealLoads::new(lab, &loads, &targets)?.into_hold();
        hold_each(lab, &mut *hold)
    }
}
