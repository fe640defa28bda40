//! Runs the short trials of a search, each for as long as the storage's waits call for.

use crate::exit;
use crate::record::Trial;
use crate::schedule::Scheduler;
use crate::settings::{Bounds, Settings};
use anyhow::Result;
use std::collections::HashMap;
use std::time::Duration;

/// A shorter probe would be mostly its own start and end.
const SHORTEST_PROBE: Duration = Duration::from_millis(120);
/// A search takes a dozen probes or more, so even on a very slow disk one may not take longer than this.
const LONGEST_PROBE: Duration = Duration::from_millis(1500);
/// A probe lasts this many times the longest wait, so that it spans several of a throttle's bursts.
const WAITS_PER_PROBE: f64 = 5.0;
/// A depth that grows during a probe needs the time of several.
const PROBES_TO_WIDEN: u32 = 4;

pub struct Prober<'a, 's> {
    scheduler: &'a mut Scheduler<'s>,
    /// The case that the probes are made for.
    index: usize,
    /// The length that the latest probe called for.
    time: Duration,
    /// The length that each amount of bytes in flight called for.
    times: HashMap<u64, Duration>,
    /// What stopped the probes: the deadline, an interrupt or the disk.
    ended: Result<()>,
}

impl<'a, 's> Prober<'a, 's> {
    pub fn new(scheduler: &'a mut Scheduler<'s>, index: usize) -> Self {
        Self { scheduler, index, time: SHORTEST_PROBE, times: HashMap::new(), ended: Ok(()) }
    }

    /// Measures settings that keep `in_flight` bytes in flight. `None` if they cannot run here, or nothing can now.
    pub fn probe(&mut self, settings: &Settings, in_flight: u64) -> Option<Trial> {
        loop {
            // A deep queue reads too high in a probe that is only long enough for a shallow one.
            let time = self.time.max(self.times.get(&in_flight).copied().unwrap_or_default());
            let trial = self.run(settings, Bounds { time: Some(time), ..Bounds::default() })?;
            let longest_wait = trial.latency.map_or(0.0, |latency| latency.max_us / 1e6);
            let needed = Duration::from_secs_f64(WAITS_PER_PROBE * longest_wait).clamp(SHORTEST_PROBE, LONGEST_PROBE);
            self.time = needed;
            self.times.insert(in_flight, needed);
            if time >= needed / 2 {
                return Some(trial);
            }
        }
    }

    /// Runs one probe in which the depth may grow.
    pub fn widening(&mut self, settings: &Settings) -> Option<Trial> {
        self.run(settings, Bounds { time: Some(self.time * PROBES_TO_WIDEN), widens: true, ..Bounds::default() })
    }

    fn run(&mut self, settings: &Settings, bounds: Bounds) -> Option<Trial> {
        if self.ended.is_err() {
            return None;
        }
        match self.scheduler.probe(self.index, settings.clone(), bounds) {
            Ok(trial) => Some(trial),
            // Nobody asked for these settings, so a limit of the host only rules them out.
            Err(error) if exit::is_foreseen(&error) => None,
            Err(error) => {
                self.ended = Err(error);
                None
            }
        }
    }

    /// The error that stopped the probes, if one did.
    pub fn finish(self) -> Result<()> {
        self.ended
    }
}
