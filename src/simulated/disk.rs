//! Trials on simulated devices. Writes and commits go to the first of them.

use super::device::{Device, Figures, Request};
use super::watched::Watched;
use crate::experiment::Room;
use crate::growth::{PIECE, Step};
use crate::meter::{Meter, SteadyPart};
use crate::record::{Case, CommitTrial, Counts, DeviceShare, DeviceWaits, Role, Trial, WriteTrial};
use crate::schedule::{Clock, Turn};
use crate::settings::{Bounds, ReadSettings, Settings, WriteSettings};
use crate::units::MIB;
use crate::workload::followed::Follower;
use crate::workload::paced::{self, PacedWriter};
use anyhow::Result;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// The seconds that a real trial spends on opening files and building its queue.
const SETTING_UP: f64 = 0.01;
const MOST_DEPTH: u32 = 1024;
/// A file stops growing at this size.
const MOST_FILE_BYTES: u64 = 512 * MIB;

pub struct Disk {
    devices: RefCell<Vec<Watched>>,
    /// The virtual clock, in seconds.
    now: Cell<f64>,
    /// The most MB/s that one thread can move.
    pub thread_mb_per_s: f64,
    /// The cores that other programs keep busy. It only marks the trials: the figures say how slow that makes them.
    pub others_cores: f64,
}

/// What one device did in a trial.
struct Lane {
    meter: Meter,
    steady: SteadyPart,
    seconds: f64,
}

/// A load that keeps a queue full.
struct Queued {
    request: Request,
    block_size: u64,
    in_flight: u32,
    threads: u32,
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

/// A trial with what the meter counted.
fn counted(meter: &Meter, seconds: f64, counts: Counts) -> Trial {
    Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds,
        latency: meter.latency.summary(),
        histogram: meter.latency.packed(),
        counts,
        ..Trial::default()
    }
}

impl Disk {
    pub fn new(devices: &[Figures], seed: u64) -> Self {
        let devices = (0..).zip(devices).map(|(index, &figures)| Watched::new(Device::new(figures, 16 * seed + index)));
        Self {
            devices: RefCell::new(devices.collect()),
            now: Cell::new(0.0),
            thread_mb_per_s: f64::INFINITY,
            others_cores: 0.0,
        }
    }

    /// Makes the one stop of the first device a pause of the whole machine.
    pub fn stop_the_machine_too(&self) {
        self.devices.borrow_mut()[0].machine_stops = true;
    }

    pub fn all_devices(&self) -> Devices {
        Devices(0..self.devices.borrow().len())
    }

    pub fn name(device: usize) -> String {
        format!("disk{device}")
    }

    /// Runs a trial of a case, for `time` unless its turn says less. Reads go to all the devices at once.
    pub fn measure(&self, case: &Case, turn: Turn, time: Duration) -> Result<Trial> {
        self.measure_on(self.all_devices().0, case, turn, time)
    }

    /// Runs a trial whose reads go to some of the devices.
    pub fn measure_on(&self, devices: Range<usize>, case: &Case, turn: Turn, time: Duration) -> Result<Trial> {
        let time = turn.within(Bounds { time: Some(time), ..Bounds::default() }).time.expect("it has a time");
        self.timed(|start| match &case.settings {
            Settings::Read(read) => self.read(devices, read, start, time),
            Settings::Write(_) if case.is(Role::Growth) => self.grow(start, time),
            Settings::Write(write) => self.overwrite(write, start, time),
            Settings::Commit(commit) => self.commit_flat_out(commit.block_size, start, time),
            Settings::Query(_) | Settings::Idle => unreachable!("servers and foregrounds are not simulated"),
        })
    }

    /// Runs a trial of commits that arrive so many times a second.
    pub fn pace_commits(&self, per_second: f64, time: Duration) -> Result<Trial> {
        self.timed(|start| {
            let mut writer = Writer { watched: &mut self.devices.borrow_mut()[0], start, now: start };
            let meter = paced::arrive(&mut writer, per_second, 8192, time)?;
            let commit = CommitTrial { per_second: Some(per_second), ..CommitTrial::default() };
            Ok(counted(&meter, (writer.now - start).max(time.as_secs_f64()), Counts::Commit(commit)))
        })
    }

    /// Holds a load of a soak on one device, and shows it to the follower each second. It writes `most_bytes` at most.
    pub fn hold(
        &self,
        device: usize,
        case: &Case,
        time: Duration,
        most_bytes: u64,
        follower: &mut Follower,
    ) -> Result<Trial> {
        let (request, block_size, in_flight, counts) = match &case.settings {
            Settings::Read(read) => {
                let devices = vec![DeviceShare::named(&Self::name(device))];
                let counts = Counts::Read { data: Default::default(), pages: Default::default(), devices };
                (Request::Read, read.block_size, read.depth, counts)
            }
            Settings::Write(write) => {
                let counts = Counts::Write { write: WriteTrial::default(), stalls: Vec::new() };
                (Request::Overwrite, write.block_size, write.depth, counts)
            }
            Settings::Commit(_) | Settings::Query(_) | Settings::Idle => unreachable!("a soak only reads and writes"),
        };
        let load = Queued { request, block_size, in_flight, threads: 1 };
        let totals = |lane: &Lane| Trial {
            bytes: lane.meter.bytes(),
            requests: Some(lane.meter.latency.count()),
            seconds: lane.seconds,
            device_bytes: Some(if request == Request::Read { lane.meter.bytes() } else { 0 }),
            counts: counts.clone(),
            ..Trial::default()
        };
        self.timed(|start| {
            let mut due = 1.0;
            let lane = self.keep_full(device, &load, start, time, |lane| {
                if request != Request::Read && lane.meter.bytes() + u64::from(in_flight) * block_size > most_bytes {
                    return false;
                }
                if lane.seconds < due {
                    return true;
                }
                due = lane.seconds.floor() + 1.0;
                self.now.set(start + lane.seconds);
                follower(totals(lane))
            })?;
            Ok(Trial { latency: lane.meter.latency.summary(), histogram: lane.meter.latency.packed(), ..totals(&lane) })
        })
    }

    /// Gives `run` the time at which its trial starts, and moves the clock to the end of that.
    fn timed(&self, run: impl FnOnce(f64) -> Result<Trial>) -> Result<Trial> {
        let start = self.now.get() + SETTING_UP;
        for watched in self.devices.borrow_mut().iter_mut() {
            watched.wait_until(start, 0);
        }
        let trial = run(start)?;
        self.now.set(start + trial.seconds + trial.write().map_or(0.0, |write| write.final_sync_seconds));
        Ok(Trial { cpu_seconds: Some(0.0), machine_cpu_seconds: Some(self.others_cores * trial.seconds), ..trial })
    }

    fn read(&self, among: Range<usize>, read: &ReadSettings, start: f64, time: Duration) -> Result<Trial> {
        let mut all = Meter::default();
        let mut devices = Vec::new();
        let mut slices = Vec::new();
        for (position, index) in among.enumerate() {
            let depth = read.depth_on(position);
            let load = Queued {
                request: Request::Read,
                block_size: read.block_size,
                in_flight: depth * read.threads,
                threads: read.threads,
            };
            let Lane { meter, steady, seconds } = self.keep_full(index, &load, start, time, |_| true)?;
            let name = Self::name(index);
            devices.push(DeviceShare {
                name,
                bytes: meter.bytes(),
                seconds,
                steady: steady.finish(),
                depth,
                filled: None,
            });
            slices.push(meter.slices());
            all.merge(meter);
        }
        let seconds = devices.iter().map(|device| device.seconds).fold(0.0, f64::max);
        let readers = f64::from(read.threads) * devices.len() as f64;
        let steady = if let [only] = &devices[..] { only.steady } else { None };
        Ok(Trial {
            device_bytes: Some(all.bytes()),
            achieved_depth: all.latency.mean_in_flight(seconds * readers),
            steady,
            slices: crate::meter::add_slices(&slices),
            ..counted(&all, seconds, Counts::Read { data: Default::default(), pages: Default::default(), devices })
        })
    }

    fn overwrite(&self, write: &WriteSettings, start: f64, time: Duration) -> Result<Trial> {
        let load =
            Queued { request: Request::Overwrite, block_size: write.block_size, in_flight: write.depth, threads: 1 };
        let Lane { meter, seconds, .. } = self.keep_full(0, &load, start, time, |_| true)?;
        let final_sync_seconds = self.devices.borrow_mut()[0].flush(start + seconds)? - start - seconds;
        let counts =
            Counts::Write { write: WriteTrial { final_sync_seconds, ..WriteTrial::default() }, stalls: Vec::new() };
        Ok(Trial { slices: meter.slices(), ..counted(&meter, seconds, counts) })
    }

    /// Keeps one device's queue full from `start` for `time`, or for as long as `goes_on` says, and then lets it drain.
    fn keep_full(
        &self,
        index: usize,
        load: &Queued,
        start: f64,
        time: Duration,
        mut goes_on: impl FnMut(&Lane) -> bool,
    ) -> Result<Lane> {
        let watched = &mut self.devices.borrow_mut()[index];
        let cpu_seconds = load.block_size as f64 / 1e6 / (self.thread_mb_per_s * f64::from(load.threads));
        let mut end = start + time.as_secs_f64();
        let mut lane = Lane { meter: Meter::default(), steady: SteadyPart::new(Some(time)), seconds: 0.0 };
        // Each entry is when a request was issued and when it finishes. They finish in order.
        let mut in_flight = VecDeque::new();
        let mut now = start;
        loop {
            while in_flight.len() < load.in_flight as usize && now < end {
                in_flight.push_back((now, watched.device.serve(now, load.request, load.block_size)));
            }
            let Some((issued, finished)) = in_flight.pop_front() else { return Ok(lane) };
            now = finished.max(now + cpu_seconds);
            watched.finish(now, load.request, load.block_size)?;
            lane.seconds = now - start;
            lane.meter.record(load.block_size as usize, nanoseconds(issued - start), nanoseconds(lane.seconds));
            lane.steady.observe(&lane.meter, nanoseconds(lane.seconds));
            if !goes_on(&lane) {
                end = now;
            }
        }
    }

    /// Appends in the same steps as a real file grows in.
    fn grow(&self, start: f64, time: Duration) -> Result<Trial> {
        let watched = &mut self.devices.borrow_mut()[0];
        let mut meter = Meter::default();
        let mut step_bytes = Step::FIRST_BYTES;
        let mut now = start;
        while meter.bytes() < MOST_FILE_BYTES && now - start < time.as_secs_f64() {
            let issued = now;
            let piece = PIECE.min(step_bytes);
            let mut bytes = 0;
            // A real step also ends early on a disk that has slowed down.
            while bytes < step_bytes && now - issued < 3.0 {
                now = watched.device.serve(issued.max(now - 0.05), Request::Append, piece);
                watched.finish(now, Request::Append, piece)?;
                bytes += piece;
            }
            let written = now;
            now = watched.flush(now)?;
            meter.record(bytes as usize, nanoseconds(issued - start), nanoseconds(now - start));
            let [writing, syncing] = [written - issued, now - written].map(Duration::from_secs_f64);
            step_bytes = Step { bytes, writing, syncing }.next_bytes();
        }
        let counts = Counts::Write { write: WriteTrial::default(), stalls: Vec::new() };
        Ok(Trial { slices: meter.slices(), ..counted(&meter, now - start, counts) })
    }

    fn commit_flat_out(&self, bytes: u64, start: f64, time: Duration) -> Result<Trial> {
        let watched = &mut self.devices.borrow_mut()[0];
        let mut meter = Meter::default();
        let mut now = start;
        while now - start < time.as_secs_f64() {
            let issued = now;
            now = watched.commit(now, bytes)?;
            meter.record(bytes as usize, nanoseconds(issued - start), nanoseconds(now - start));
        }
        Ok(counted(&meter, now - start, Counts::Commit(CommitTrial::default())))
    }
}

struct Writer<'a> {
    watched: &'a mut Watched,
    start: f64,
    now: f64,
}

impl PacedWriter for Writer<'_> {
    fn now(&self) -> u64 {
        nanoseconds(self.now - self.start)
    }

    fn sleep(&mut self, nanoseconds: u64) {
        self.now += nanoseconds as f64 / 1e9;
        self.watched.wait_until(self.now, 0);
    }

    fn commit(&mut self) -> Result<()> {
        self.now = self.watched.commit(self.now, 8192)?;
        Ok(())
    }
}

impl Clock for Disk {
    fn now(&self) -> Duration {
        Duration::from_secs_f64(self.now.get())
    }

    fn paused(&self) -> Duration {
        Duration::from_secs_f64(self.devices.borrow()[0].paused(self.now.get()))
    }

    fn waits(&self) -> Vec<DeviceWaits> {
        let devices = self.devices.borrow();
        devices
            .iter()
            .enumerate()
            .map(|(index, watched)| DeviceWaits { name: Self::name(index), waits: watched.finder.waits() })
            .collect()
    }
}

/// A machine with room for any search on these simulated devices.
pub struct Devices(pub Range<usize>);

impl Room for Devices {
    fn devices(&self) -> Vec<String> {
        self.0.clone().map(Disk::name).collect()
    }

    fn most_depth(&self, read: &ReadSettings) -> u32 {
        MOST_DEPTH / read.threads
    }

    fn allows(&self, read: &ReadSettings) -> bool {
        read.depth <= self.most_depth(read)
    }

    fn can_register(&self, _: &ReadSettings) -> bool {
        true
    }

    fn largest_request(&self) -> Option<u64> {
        Some(MIB)
    }
}
