//! The loads of a soak on a real volume.

use crate::exit::refuse;
use crate::experiment::lab::Lab;
use crate::experiment::loading::Readied;
use crate::experiment::stretches::with_in_flight;
use crate::experiment::{loads, random, site};
use crate::host::machine;
use crate::record::{Case, Counts, DatasetFacts, DeviceShare, Role, Trial};
use crate::schedule::Hold;
use crate::settings::{Auto, Bounds, Io, ReadSettings, Settings, SoakLoad};
use crate::units::DataSize;
use crate::volume::{Volume, no_direct_io};
use crate::workload::followed::{Follower, follow};
use crate::workload::own_file::OwnFile;
use crate::workload::place::Place;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A slow disk gets no more reads in flight than it can finish, one at a time, in this many seconds.
const LONGEST_DRAIN: f64 = 4.0;
/// Where the host allows no queue, up to this many threads keep the disk busy.
const MOST_THREADS: u32 = 64;

/// What the loads work on.
pub struct Targets<'a> {
    /// The data to read, if any load reads.
    pub data: Option<(&'a PathBuf, &'a Readied)>,
    /// Where to write, and the `--size` that the file there goes by.
    pub place: Option<&'a Place>,
    pub size: Option<DataSize>,
}

enum Target {
    Data(Scanner),
    /// A file, and the most bytes that may be written to it.
    File(OwnFile, u64),
}

/// It has a target for each case of the record.
pub struct RealLoads {
    targets: Vec<Target>,
    seed: u64,
}

/// A read with ample requests in flight from the start.
fn filling(read: ReadSettings, volume: &Volume, page_seconds: f64) -> ReadSettings {
    let in_flight = loads::ample_depth(read.block_size).min((LONGEST_DRAIN / page_seconds) as u32).max(1);
    let read = ReadSettings { auto: Auto::default(), ..read };
    if read.engine.is_queued() {
        ReadSettings { depth: in_flight.min(volume.most_depth(&read)), ..read }
    } else {
        ReadSettings { threads: in_flight.min(MOST_THREADS), ..read }
    }
}

impl RealLoads {
    /// Refuses data that cannot be read for long without the page cache answering, or without leave.
    pub fn admit(volume: &Volume, allow_live: bool) -> Result<()> {
        let block_size = volume.smallest_read(Io::Direct);
        let direct = Settings::from(ReadSettings { io: Io::Direct, block_size, ..ReadSettings::default() });
        volume.admit([direct].iter(), allow_live)
    }

    /// Puts a case in the lab's record for each load, and for each device if the load reads.
    pub fn new(lab: &mut Lab, loads: &[SoakLoad], targets: &Targets) -> Result<Self> {
        let mut real = Self { targets: Vec::new(), seed: lab.record.run.seed.unwrap_or_default() };
        let mut filesystems = Vec::new();
        let mut devices = Vec::new();
        if let Some((path, readied)) = targets.data {
            let volume = readied.choice.volume(std::slice::from_ref(path))?;
            Self::admit(&volume, lab.options.allow_live)?;
            lab.record.dataset = volume.facts();
            devices = volume.devices.iter().map(|device| device.name.clone()).collect();
            filesystems = volume.filesystems;
        }
        lab.record.machine = machine::describe(&filesystems);
        for &load in loads {
            match (load, targets.data, targets.place) {
                (SoakLoad::Scan | SoakLoad::Random, Some((path, readied)), _) => {
                    for device in &devices {
                        let volume = readied.choice.volume(std::slice::from_ref(path))?.only(device);
                        real.add_reads(lab, load, volume, readied.page_seconds)?;
                    }
                }
                (SoakLoad::Write, _, Some(place)) => real.add_writes(lab, place, targets.size)?,
                _ => unreachable!("a load is asked for only where it has something to work on"),
            }
        }
        Ok(real)
    }

    fn add_reads(&mut self, lab: &mut Lab, load: SoakLoad, volume: Volume, page_seconds: f64) -> Result<()> {
        let (role, read) = if load == SoakLoad::Scan {
            (Role::ScanAtBest, loads::fastest_scan(lab, &volume))
        } else {
            (Role::ManyReads, random::many_at_once(lab, &volume))
        };
        lab.record.cases.push(Case::new(role, filling(read, &volume, page_seconds)));
        self.targets.push(Target::Data(Scanner::new(volume, Coverage::Spread, false)?));
        Ok(())
    }

    fn add_writes(&mut self, lab: &mut Lab, place: &Place, size: Option<DataSize>) -> Result<()> {
        let mut cases = loads::write_cases(lab, place).into_iter();
        let Some(mut case) = cases.find(|case| case.is(Role::LargeWrites)) else {
            return Err(no_direct_io(&place.filesystem));
        };
        if let Some(write) = case.settings.write()
            && write.engine.is_queued()
        {
            case.settings = with_in_flight(&case.settings, loads::ample_depth(write.block_size));
        }
        let bytes = site::file_bytes(size, place)?;
        if bytes == 0 {
            refuse!("{} is full; free some space there", place.directory.display());
        }
        if lab.record.dataset.bytes == 0 {
            lab.record.dataset = DatasetFacts { files: 1, bytes, ..DatasetFacts::default() };
        }
        let filesystems = &mut lab.record.machine.filesystems;
        let facts = place.facts();
        filesystems.retain(|filesystem| filesystem.mount_point != facts.mount_point);
        filesystems.push(facts);
        lab.record.cases.push(case);
        let most_bytes = lab.record.run.soak.expect("a soak has a plan").write_bytes;
        self.targets.push(Target::File(OwnFile::unwritten(place.clone(), bytes)?, most_bytes));
        Ok(())
    }

    fn hold(&mut self, index: usize, case: &Case, time: Duration, follower: &mut Follower) -> Result<Trial> {
        let bounds = Bounds { time: Some(time), starts_again: true, ..Bounds::default() };
        let seed = self.seed.wrapping_add(index as u64);
        match &mut self.targets[index] {
            Target::Data(scanner) => {
                let volume = Arc::clone(&scanner.volume);
                let devices = volume.devices.iter().map(|device| DeviceShare::named(&device.name)).collect();
                let counts = Counts::Read { data: Default::default(), pages: Default::default(), devices };
                follow(&volume.filesystems, counts, follower, |gauge| {
                    scanner.gauge = Some(gauge);
                    scanner.measure(&case.settings, bounds, seed)
                })
            }
            Target::File(file, most_bytes) => {
                let write = case.settings.write().expect("a file has a case that writes");
                let bounds = Bounds { count: Some(*most_bytes / write.block_size), ..bounds };
                let counts = Counts::Write { write: Default::default(), stalls: Vec::new() };
                follow(std::slice::from_ref(&file.place.filesystem), counts, follower, |gauge| {
                    file.overwrite(write, bounds, seed, Some(gauge))
                })
            }
        }
    }

    pub fn into_hold(mut self) -> Box<Hold<'static>> {
        Box::new(move |index, case, time, follower| self.hold(index, case, time, follower))
    }
}
