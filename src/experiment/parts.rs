//! Runs experiments as the parts of another. They share its clock, its deadline and the settings that they find.
//!
//! A part is a closure, so whatever it makes, such as a sample or a cluster, can be left in a variable for later parts.

use super::lab::{Lab, Outcome};
use super::options::Options;
use crate::exit;
use crate::record::{Part, Record};
use crate::schedule::Observer;
use anyhow::Result;
use std::rc::Rc;
use std::time::Duration;

/// The time that one part gets.
#[derive(Clone, Copy)]
pub struct Slot {
    /// It starts no further round after this long.
    pub allowance: Duration,
    /// The time of the run by which it has to be over.
    pub deadline: Option<Duration>,
    /// The shares of the whole run that are over when it starts and when it ends, for the progress bar.
    pub progress: (f64, f64),
}

/// Passes a part's progress and its trials on to whoever waits for the whole. Its notes are left out, since the whole
/// has already made them.
struct Within<'a> {
    observer: &'a mut dyn Observer,
    whole: &'a mut Record,
    part: Part,
    progress: (f64, f64),
}

impl Observer for Within<'_> {
    fn progress(&mut self, done: f64, doing: &str) {
        let (from, to) = self.progress;
        self.observer.progress(from + done * (to - from), &format!("{}: {doing}", self.part.name()));
    }

    fn time_left(&mut self, at_most: Duration) {
        // The other parts share the time that the whole has already told of.
        if self.part == Part::Soak {
            self.observer.time_left(at_most);
        }
    }

    fn grew(&mut self, record: &Record) {
        self.whole.parts.push(record.clone());
        self.observer.grew(self.whole);
        self.whole.parts.pop();
    }
}

/// Runs one part, and adds its record to the lab's. A part that cannot run here is left out, with the reason.
pub fn run(lab: &mut Lab, part: Part, slot: Slot, measure: impl FnOnce(&mut Lab) -> Result<()>) -> Result<()> {
    let allowance = Some(slot.allowance);
    // Beside --repeat, only a budget that was asked for ends a run early.
    let budget = if lab.options.budget.is_some() && lab.options.repeat.is_some() { allowance } else { None };
    let options = Options { budget, allowance, price: None, seed: lab.record.run.seed, ..lab.options.clone() };
    let mut within = Within { observer: lab.observer, whole: &mut lab.record, part, progress: slot.progress };

    let mut own = Lab::new(part.kind(), &options, &mut within, Rc::clone(&lab.clock));
    own.record.part = Some(part);
    own.known = lab.known.clone();
    own.deadline = slot.deadline;
    let ended = measure(&mut own);
    let Outcome { record, ended } = own.finish(ended);

    if record.trials().next().is_some() {
        // The parts are kept in the order of their kinds, whatever order they ran in.
        let place = lab.record.parts.partition_point(|earlier| earlier.part <= record.part);
        lab.record.parts.insert(place, record);
    } else if ended.is_ok() {
        lab.leave_out(part.name(), &exit::refusal!("the time ran out first; raise --budget"));
    }
    lab.record.run.measuring_seconds = Some(lab.clock.now().as_secs_f64());
    lab.note_waits();
    match ended {
        Err(why) if exit::is_foreseen(&why) => lab.leave_out(part.name(), &why),
        ended => ended?,
    }
    lab.observer.grew(&lab.record);
    Ok(())
}
