//! Chooses the settings that were left to seqscan, in short trials that do not count.
//!
//! Each device gets its depth from the depth search. Then larger blocks and more threads are tried. Whatever is tried
//! and not taken stays in the record, since only that earns the verdict that the storage is the bottleneck.

mod fitter;
mod prober;
mod room;
#[cfg(test)]
mod tests;

pub use prober::Prober;
pub use room::Room;

use crate::record::{Case, Probe, Role};
use crate::schedule::Scheduler;
use crate::settings::{ReadSettings, Settings};
use anyhow::Result;
use fitter::Fitter;
use std::cell::RefCell;
use std::rc::Rc;

/// The result of one search, and what it was a search for.
struct Fitted {
    devices: Vec<String>,
    read: ReadSettings,
    probes: Vec<Probe>,
}

/// The searches that have finished. The parts of a run share them, so that none is made twice.
#[derive(Clone, Default)]
pub struct Known(Rc<RefCell<Vec<Fitted>>>);

pub struct Fitting<'a> {
    room: &'a dyn Room,
    known: Known,
    /// Without a warm-up the depth is left to grow during the trials, and only threads are searched.
    warms_up: bool,
    /// Whether a fast device may get larger blocks than fill it, to spare the CPU.
    pub spares_cpu: bool,
}

impl<'a> Fitting<'a> {
    pub fn new(room: &'a dyn Room, known: Known, warms_up: bool) -> Self {
        Self { room, known, warms_up, spares_cpu: true }
    }

    /// Chooses every automatic setting of the record's cases.
    pub fn fit_all(&self, scheduler: &mut Scheduler) -> Result<()> {
        for index in 0..scheduler.record.cases.len() {
            self.fit(scheduler, index)?;
        }
        Ok(())
    }

    /// Chooses the automatic settings of one case. If the time runs out, the case keeps the best ones so far.
    pub fn fit(&self, scheduler: &mut Scheduler, index: usize) -> Result<()> {
        let devices = self.room.devices();
        let Some(read) = scheduler.record.cases[index].settings.read().cloned() else { return Ok(()) };
        if devices.is_empty() || self.recall(&mut scheduler.record.cases[index]) {
            return Ok(());
        }
        let mut fitter = Fitter::new(scheduler, self.room, index, read);
        fitter.fit(self.warms_up, self.spares_cpu);
        let (read, probes, ended) = fitter.finish();
        let case = &mut scheduler.record.cases[index];
        case.settings = Settings::Read(read.clone());
        case.probes = probes.clone();
        ended?;
        self.known.0.borrow_mut().push(Fitted { devices, read, probes });
        Ok(())
    }

    /// Gives a case the result of an earlier search for the same thing. Tells whether there was one.
    pub fn recall(&self, case: &mut Case) -> bool {
        let Some(wanted) = case.settings.read() else { return false };
        let devices = self.room.devices();
        for fitted in self.known.0.borrow().iter() {
            let block_suits = self.spares_cpu || fitted.read.block_size == wanted.block_size;
            if fitted.devices == devices && fitted.read.asked() == wanted.asked() && block_suits {
                case.settings = Settings::Read(fitted.read.clone());
                case.probes = fitted.probes.clone();
                return true;
            }
        }
        false
    }

    /// A copy of a fitted case with as many more readers as help. `None` if more do not.
    pub fn with_more_threads(&self, scheduler: &mut Scheduler, index: usize) -> Result<Option<Case>> {
        let case = &scheduler.record.cases[index];
        let Some(own) = case.settings.read().cloned() else { return Ok(None) };
        if self.room.devices().is_empty() || fitter::threads_gave_nothing(&case.probes) {
            return Ok(None);
        }
        let mut fitter = Fitter::new(scheduler, self.room, index, own.clone());
        fitter.add_threads(self.warms_up);
        let (mut read, probes, ended) = fitter.finish();
        ended?;
        if read.threads == own.threads {
            // Without a warm-up, the depth grew before the threads were tried.
            let case = &mut scheduler.record.cases[index];
            case.settings = Settings::Read(read);
            case.probes = probes;
            return Ok(None);
        }
        read.auto.threads = true;
        Ok(Some(Case { probes, ..Case::new(Role::MoreThreads, read) }))
    }
}
