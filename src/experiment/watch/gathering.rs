//! What a live watch and a history share: each reading is judged, and then counted.

use crate::analysis::strain::Strain;
use crate::analysis::{ability, provision};
use crate::exit::refuse;
use crate::meter::DemandMeter;
use crate::record::{Activity, Reading, Record, State, Watch, WatchedDevice};
use anyhow::Result;

pub struct Gathering {
    strains: Vec<Strain>,
    pub meter: DemandMeter,
    states: Vec<(Activity, State)>,
}

impl Gathering {
    /// The devices are the filesystems of the record's machine.
    pub fn new(record: &Record, mut watch: Watch, checkup: Option<&Record>) -> Result<Self> {
        provision::check(record)?;
        let filesystems = &record.machine.filesystems;
        let mut abilities = vec![None; filesystems.len()];
        if let Some(checkup) = checkup {
            abilities = ability::of(checkup, filesystems);
            if abilities.iter().all(Option::is_none) {
                refuse!("the checkup of --against did not measure the disk's reads; `seqscan report` on it says why");
            }
            watch.against = Some(ability::baseline(checkup));
        }
        for (filesystem, &ability) in filesystems.iter().zip(&abilities) {
            watch.devices.push(WatchedDevice { name: filesystem.device_name(), ability, ..WatchedDevice::default() });
        }
        let strains = abilities.into_iter().map(Strain::new).collect();
        Ok(Self { strains, meter: DemandMeter::new(watch), states: Vec::new() })
    }

    /// Takes one reading of each device, and gives what they did together, with the worst of their states.
    pub fn add(&mut self, start: f64, readings: &[Reading]) -> (Activity, State) {
        self.states.clear();
        for (strain, reading) in self.strains.iter_mut().zip(readings) {
            self.states.push((reading.activity, strain.state(reading)));
        }
        let worst = self.states.iter().map(|&(_, state)| state).max().unwrap_or(State::Usual);
        (self.meter.add(start, &self.states), worst)
    }
}

/// The reading of a filesystem that lies on several disks.
pub fn together(disks: impl Iterator<Item = Reading>) -> Reading {
    let both = |one: Reading, other: Reading| Reading {
        activity: one.activity.beside(other.activity),
        in_flight: one.in_flight.zip(other.in_flight).map(|(one, other)| one + other),
        stood_still: one.stood_still || other.stood_still,
    };
    disks.reduce(both).unwrap_or_default()
}
