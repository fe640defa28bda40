//! What an experiment works with: the record that it fills, and the time that it has.

use super::fit::Known;
use super::options::Options;
use crate::exit;
use crate::host::machine;
use crate::host::sentry::Sentry;
use crate::host::storage::Filesystem;
use crate::record::{Case, Kind, Record};
use crate::schedule::{Clock, Effort, Measure, Observer, Scheduler};
use crate::{analysis, interrupt, limits};
use anyhow::Result;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub const WARMUP: Duration = Duration::from_secs(1);
/// Before a deadline, a warm-up that nobody asked for takes at most this share of the time.
const WARMUP_SHARE: f64 = 0.15;

pub trait Experiment {
    fn kind(&self) -> Kind;

    /// Puts cases in the lab's record, and has them measured.
    fn measure(&self, lab: &mut Lab) -> Result<()>;

    fn run(&self, options: &Options, observer: &mut dyn Observer) -> Outcome {
        let mut lab = Lab::new(self.kind(), options, observer, Rc::new(Instant::now()));
        let ended = self.measure(&mut lab);
        lab.finish(ended)
    }
}

/// The record holds whatever finished, however the run ended.
pub struct Outcome {
    pub record: Record,
    pub ended: Result<()>,
}

/// What a sweep would do, for `--dry-run`.
pub struct DryRun {
    pub cases: Vec<Case>,
    pub effort: Effort,
    pub expected_time: String,
    pub notes: Vec<String>,
}

/// The longest that a sweep can take, for `--dry-run`.
pub fn longest_seconds(effort: Effort, round_seconds: f64) -> f64 {
    let round = Duration::try_from_secs_f64(round_seconds).unwrap_or(Duration::MAX);
    effort.longest(0, round, effort.budget).unwrap_or_default().as_secs_f64()
}

pub struct Lab<'a> {
    pub options: &'a Options,
    pub record: Record,
    pub observer: &'a mut dyn Observer,
    /// The parts of a run share its clock, and the settings that any of them has found.
    pub clock: Rc<dyn Clock>,
    pub known: Known,
    /// The time of the run by which this experiment has to be over.
    pub deadline: Option<Duration>,
}

impl<'a> Lab<'a> {
    pub fn new(kind: Kind, options: &'a Options, observer: &'a mut dyn Observer, clock: Rc<dyn Clock>) -> Self {
        let mut record = Record::new(kind, options.lifetime);
        record.machine = machine::describe(&[]);
        record.price = options.price.clone();
        record.label = options.label.clone().or(record.machine.hostname.clone()).unwrap_or_default();
        // A seed of 32 bits is short enough for any JSON reader to keep exact.
        record.run.seed = Some(options.seed.unwrap_or_else(|| fastrand::u32(..).into()));
        Self { options, record, observer, clock, known: Known::default(), deadline: None }
    }

    /// Notes in the record how the run ended, and derives the answer.
    pub fn finish(mut self, ended: Result<()>) -> Outcome {
        if self.record.part.is_none() {
            self.note_waits();
        }
        let mut record = self.record;
        record.complete = ended.is_ok();
        if let Err(error) = &ended {
            record.device_error = exit::is_device_error(error);
            // Whatever failed after a signal failed because of it.
            let signal = interrupt::check().err();
            record.error = Some(exit::explain(signal.as_ref().unwrap_or(error), Some(record.remedies_for())));
        }
        analysis::derive(&mut record);
        Outcome { record, ended }
    }

    /// From now on, the clock also notes when these filesystems' disks stand still, and when the machine does.
    pub fn watch(&mut self, filesystems: &[Filesystem]) -> Result<()> {
        self.clock = Rc::new(Sentry::new(Instant::now() - self.clock.now(), filesystems)?);
        Ok(())
    }

    /// A soak keeps its own waits, since hours of them would crowd out those of the parts before it.
    pub fn note_waits(&mut self) {
        if self.record.soak_record().is_none() {
            self.record.waits = self.clock.waits();
        }
    }

    /// Lets the observer know that the run reads only what it makes itself.
    pub fn reads_no_user_files(&mut self) -> Result<()> {
        self.observer.will_read(&mut std::iter::empty())
    }

    /// Notes in the record that something could not be measured, and why.
    pub fn leave_out(&mut self, part: impl Into<String>, why: &anyhow::Error) {
        self.record.unavailable.insert(part.into(), exit::explain(why, Some(self.record.remedies_for())));
    }

    /// What the flags ask for, with this many cases.
    pub fn effort(&self, cases: usize) -> Result<Effort> {
        self.options.effort(self.record.command.default_budget(), cases, limits::TRIALS)
    }

    /// Hands the record to the scheduler, for `work` to say which trials to run before the deadline.
    pub fn schedule(&mut self, measure: &mut Measure, work: impl FnOnce(&mut Scheduler) -> Result<()>) -> Result<()> {
        if self.options.repeat.is_some() && self.options.precision.is_some() {
            self.record.run.ignored.push("precision".into());
        }
        let mut scheduler = Scheduler::new(&mut self.record, self.observer, measure, &*self.clock);
        scheduler.until(self.deadline, work)
    }

    /// Runs the record's cases in rounds. Before those come a warm-up, of `usual_warmup` unless a flag says otherwise,
    /// and `settle`, which chooses whatever was left open in the cases.
    pub fn sweep(
        &mut self,
        effort: Effort,
        usual_warmup: Duration,
        measure: &mut Measure,
        settle: impl FnOnce(&mut Scheduler) -> Result<()>,
    ) -> Result<()> {
        let asked_warmup = self.options.warmup;
        self.schedule(measure, |scheduler| {
            let left = scheduler.time_left();
            let affordable = left.map_or(usual_warmup, |left| usual_warmup.min(left.mul_f64(WARMUP_SHARE)));
            let warmup = asked_warmup.unwrap_or(affordable);
            if effort.shortens
                && let Some(budget) = effort.budget
            {
                scheduler.expect(budget.max(warmup + budget / 2));
            }
            // The rounds are what counts, so they keep half of the time, and the search keeps a quarter.
            let start = scheduler.now();
            scheduler.until(left.map(|left| start + left / 4), |scheduler| scheduler.warm_up(warmup))?;
            scheduler.until(left.map(|left| start + left / 2), settle)?;
            scheduler.sweep(effort)
        })
    }
}
