//! Trials on simulated devices.

use super::device::{Device, Figures};
use crate::experiment::Room;
use crate::meter::{Meter, SteadyPart};
use crate::record::{Case, Counts, DeviceShare, Trial};
use crate::schedule::{Clock, Turn};
use crate::settings::{Bounds, ReadSettings};
use crate::units::MIB;
use anyhow::Result;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

/// The seconds that a real trial spends on opening files and building its queue.
const SETTING_UP: f64 = 0.01;
const MOST_DEPTH: u32 = 1024;

pub struct Disk {
    devices: RefCell<Vec<Device>>,
    /// The virtual clock, in seconds.
    now: Cell<f64>,
    /// The most MB/s that one thread can move.
    pub thread_mb_per_s: f64,
}

/// What one device did in a trial.
struct Lane {
    meter: Meter,
    steady: SteadyPart,
    seconds: f64,
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

impl Disk {
    pub fn new(devices: &[Figures], seed: u64) -> Self {
        let devices = (0..).zip(devices).map(|(index, &figures)| Device::new(figures, 16 * seed + index)).collect();
        Self { devices: RefCell::new(devices), now: Cell::new(0.0), thread_mb_per_s: f64::INFINITY }
    }

    /// Runs a trial of a case that reads, for `time` unless its turn says less.
    pub fn measure(&self, case: &Case, turn: Turn, time: Duration) -> Result<Trial> {
        let read = case.settings.read().expect("only reads are simulated");
        let time = turn.within(Bounds { time: Some(time), ..Bounds::default() }).time.expect("it has a time");
        let start = self.now.get() + SETTING_UP;
        let mut all = Meter::default();
        let mut devices = Vec::new();
        for (index, name) in self.devices().into_iter().enumerate() {
            let Lane { meter, steady, seconds } = self.read_flat_out(index, read, start, time);
            let depth = read.depth_on(index);
            devices.push(DeviceShare {
                name,
                bytes: meter.bytes(),
                seconds,
                steady: steady.finish(),
                depth,
                filled: None,
            });
            all.merge(meter);
        }
        let seconds = devices.iter().map(|device| device.seconds).fold(0.0, f64::max);
        self.now.set(start + seconds);
        let readers = f64::from(read.threads) * devices.len() as f64;
        Ok(Trial {
            bytes: all.bytes(),
            requests: Some(all.latency.count()),
            seconds,
            device_bytes: Some(all.bytes()),
            latency: all.latency.summary(),
            achieved_depth: all.latency.mean_in_flight(seconds * readers),
            steady: if let [only] = &devices[..] { only.steady } else { None },
            counts: Counts::Read { data: Default::default(), pages: Default::default(), devices },
            ..Trial::default()
        })
    }

    /// Keeps one device's queue full from `start` for `time`, and then lets it drain.
    fn read_flat_out(&self, index: usize, read: &ReadSettings, start: f64, time: Duration) -> Lane {
        let device = &mut self.devices.borrow_mut()[index];
        let depth = (read.depth_on(index) * read.threads) as usize;
        let cpu_seconds = read.block_size as f64 / 1e6 / (self.thread_mb_per_s * f64::from(read.threads));
        let mut lane = Lane { meter: Meter::default(), steady: SteadyPart::new(Some(time)), seconds: 0.0 };
        // Each entry is when a request was issued and when it finishes. They finish in order.
        let mut in_flight = VecDeque::new();
        let mut now = start;
        loop {
            while in_flight.len() < depth && now - start < time.as_secs_f64() {
                in_flight.push_back((now, device.read(now, read.block_size)));
            }
            let Some((issued, finished)) = in_flight.pop_front() else { return lane };
            now = finished.max(now + cpu_seconds);
            lane.seconds = now - start;
            lane.meter.record(read.block_size as usize, nanoseconds(issued - start), nanoseconds(lane.seconds));
            lane.steady.observe(&lane.meter, nanoseconds(lane.seconds));
        }
    }
}

impl Clock for Disk {
    fn now(&self) -> Duration {
        Duration::from_secs_f64(self.now.get())
    }
}

impl Room for Disk {
    fn devices(&self) -> Vec<String> {
        (0..self.devices.borrow().len()).map(|index| format!("disk{index}")).collect()
    }

    fn most_depth(&self, read: &ReadSettings) -> u32 {
        MOST_DEPTH / read.threads
    }

    fn allows(&self, read: &ReadSettings) -> bool {
        read.depth <= self.most_depth(read)
    }

    fn largest_request(&self) -> Option<u64> {
        Some(MIB)
    }
}
