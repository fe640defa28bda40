//! Runs experiments as the parts of another, and shares one budget among them.

use super::lab::{Experiment, Lab, Outcome};
use super::options::Options;
use super::tune::SHORTEST_BUDGET;
use crate::exit;
use crate::record::{Part, Record};
use crate::schedule::Observer;
use anyhow::Result;
use std::ops::Range;
use std::time::Duration;

/// A part finishes its round after its own time is up, so not all of the budget is given out.
const GIVEN_OUT: f64 = 0.85;

pub struct Parts<'a, 'l> {
    lab: &'a mut Lab<'l>,
    budget: Duration,
    /// The shares of the parts so far.
    done: f64,
}

/// Shows a part's progress within that of the whole. Its notes are those that the whole has already made.
struct Within<'a> {
    whole: &'a mut dyn Observer,
    name: &'a str,
    share: Range<f64>,
}

impl Observer for Within<'_> {
    fn progress(&mut self, done: f64, doing: &str) {
        self.whole.progress(
            self.share.start + done * (self.share.end - self.share.start),
            &format!("{}: {doing}", self.name),
        );
    }
}

impl<'a, 'l> Parts<'a, 'l> {
    pub fn new(lab: &'a mut Lab<'l>) -> Self {
        let budget = lab.options.budget.unwrap_or(lab.record.command.default_budget());
        if lab.options.repeat.is_none() {
            lab.observer.time_left(budget.saturating_sub(lab.elapsed()));
        }
        lab.record.run.budget_seconds = Some(budget.as_secs_f64());
        Self { lab, budget, done: 0.0 }
    }

    /// Gives an experiment its `share` of the budget, or less if time is short. One that cannot run here is left out,
    /// with the reason.
    pub fn run(&mut self, part: Part, share: f64, experiment: Result<impl Experiment>) -> Result<()> {
        let (lab, start) = (&mut *self.lab, self.done);
        let name = part.name();
        self.done += share;
        let left = self.budget.mul_f64(GIVEN_OUT).saturating_sub(lab.elapsed());
        let allowance =
            Some(left.mul_f64((share / (1.0 - start)).min(1.0)).min(self.budget.mul_f64(share)).max(SHORTEST_BUDGET));
        // Beside --repeat, only a budget that was asked for ends a run early.
        let budget = allowance.filter(|_| lab.options.budget.is_some() && lab.options.repeat.is_some());
        let options = Options { budget, allowance, price: None, seed: lab.record.run.seed, ..lab.options.clone() };
        let ended = experiment.and_then(|experiment| {
            let Outcome { record, ended } =
                experiment.run(&options, &mut Within { whole: lab.observer, name, share: start..start + share });
            lab.record.parts.extend((!record.cases.is_empty()).then_some(Record { part: Some(part), ..record }));
            ended
        });
        lab.record.run.measuring_seconds = Some(lab.elapsed().as_secs_f64());
        match ended {
            Err(why) if exit::is_foreseen(&why) => lab.leave_out(name, &why),
            ended => ended?,
        }
        lab.observer.grew(&lab.record);
        Ok(())
    }

    /// Refuses if nothing at all could be measured.
    pub fn finish(self) -> Result<()> {
        let record = &self.lab.record;
        match record.unavailable.get(Part::Scans.name()).filter(|_| record.parts.iter().all(|part| !part.complete)) {
            Some(why) => Err(exit::refusal!("{why}")),
            None => Ok(()),
        }
    }
}
