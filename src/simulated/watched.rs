//! A simulated device with a kernel's counters, at which the real finder of waits looks as often as in a real run.

use super::device::{Device, Request};
use crate::meter::{LOOK_EVERY, Look, WaitFinder};
use crate::record::DeviceActivity;
use anyhow::Result;

pub struct Watched {
    pub device: Device,
    pub finder: WaitFinder,
    pub finished: DeviceActivity,
    /// The machine stands still with the device's one stop, so the stop is a pause and not the device's fault.
    pub machine_stops: bool,
    next_look: f64,
}

impl Watched {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            finder: WaitFinder::default(),
            finished: DeviceActivity::default(),
            machine_stops: false,
            next_look: 0.0,
        }
    }

    /// The seconds for which the machine has been paused by `now`.
    pub fn paused(&self, now: f64) -> f64 {
        match self.device.figures.stop {
            Some((from, length)) if self.machine_stops => (now - from).clamp(0.0, length),
            _ => 0.0,
        }
    }

    /// Lets time pass until `now`, with or without requests in flight.
    pub fn wait_until(&mut self, now: f64, in_flight: u64) {
        while self.next_look < now {
            let at = self.next_look;
            self.finder.observe(Look {
                at,
                finished: self.finished,
                in_flight,
                paused: self.paused(at),
                syncing_bytes: 0,
            });
            self.next_look += LOOK_EVERY;
        }
    }

    /// Waits for a request that finishes `at` this time, and counts it.
    pub fn finish(&mut self, at: f64, request: Request, bytes: u64) -> Result<()> {
        self.wait_until(at, 1);
        if at >= self.device.figures.fails_at {
            return Err(std::io::Error::from_raw_os_error(libc::EIO).into());
        }
        if request == Request::Read {
            self.finished.reads += 1;
            self.finished.read_bytes += bytes;
        } else {
            self.finished.writes += 1;
            self.finished.written_bytes += bytes;
        }
        Ok(())
    }

    /// Flushes the device's cache from `now` on, and gives the time when that is done.
    pub fn flush(&mut self, now: f64) -> Result<f64> {
        let done = self.device.flush(now);
        self.finish(done, Request::Overwrite, 0)?;
        Ok(done)
    }

    /// Writes a block and flushes it from `now` on, and gives the time when that is done.
    pub fn commit(&mut self, now: f64, bytes: u64) -> Result<f64> {
        let written = self.device.serve(now, Request::Overwrite, bytes);
        self.finish(written, Request::Overwrite, bytes)?;
        self.flush(written)
    }
}
