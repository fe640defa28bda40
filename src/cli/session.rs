//! The frame around every measuring command: a record that is saved however the run ends.

use super::console::{self, Progress};
use super::exports::Exports;
use super::options::Shared;
use crate::dataset::{FileId, id_at};
use crate::engine::Bounds;
use crate::exit::{self, Refusal, refuse};
use crate::host::{machine, readahead};
use crate::record::{Case, Command, FORMAT, Record, Run, Trial};
use crate::report::{full_label, printable};
use crate::settings::{Expansion, Settings};
use crate::sweep::{self, Schedule, Turn};
use crate::target::Target;
use crate::trial::{Coverage, Scanner};
use crate::units::counted;
use crate::{analysis, interrupt, limits};
use anyhow::Result;
use std::path::Path;
use std::time::{Duration, SystemTime};

pub const REPEAT: u64 = 5;
pub const WARMUP: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    pub shared: &'a Shared,
    pub record: Record,
    pub seed: u64,
    exports: Exports,
    config: Option<FileId>,
}

pub fn new_record(command: Command, lifetime: Option<Duration>) -> Record {
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let mut run = Run {
        version: env!("CARGO_PKG_VERSION").into(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        arguments: ["seqscan".to_string()].into_iter().chain(arguments).collect(),
        ..Run::default()
    };
    run.lifetime_seconds = lifetime.map_or(run.lifetime_seconds, |lifetime| lifetime.as_secs_f64());
    Record { format: FORMAT, command, run, ..Record::default() }
}

/// Runs `measure`, then reports whatever it finished. Returns the exit status.
pub fn run(command: Command, shared: &Shared, measure: impl FnOnce(&mut Session) -> Result<()>) -> Result<u8> {
    let exports = Exports::new(&shared.exports)?;
    match readahead::restore_abandoned(&readahead::state_directory()) {
        Ok(reports) => reports.iter().for_each(console::message),
        Err(error) => console::message(format!("warning: {error:#}")),
    }
    // Short enough for any JSON reader to keep exact.
    let seed = shared.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let mut record =
        Record { machine: machine::describe(&[]), price: shared.price.clone(), ..new_record(command, shared.lifetime) };
    record.label = shared.label.clone().or(record.machine.hostname.clone()).unwrap_or_default();
    record.run.seed = Some(seed);
    let mut session = Session { shared, record, seed, exports, config: None };

    let outcome = measure(&mut session);
    let Session { mut record, exports, .. } = session;
    let measured = record.trials().next().is_some();
    if outcome.as_ref().is_err_and(|error| error.is::<Refusal>()) && !measured {
        return outcome.map(|()| exit::REFUSED);
    }
    record.complete = outcome.is_ok();
    record.error =
        outcome.as_ref().err().map(|error| format!("{:#}", interrupt::check().err().as_ref().unwrap_or(error)));
    analysis::derive(&mut record);
    let published = exports.publish(&record, measured);
    if let Err(error) = outcome {
        published.unwrap_or_else(|error| console::message(format!("error: {error:#}")));
        // Once something has been measured, it is too late to call an error a refusal.
        anyhow::bail!("{error:#}");
    }
    published?;
    let damaged = record.trials().any(|trial| trial.counts.bad_pages > Some(0));
    Ok(if damaged { exit::THRESHOLD_FAILED } else { exit::MEASURED })
}

pub fn check_trials(cases: usize, repeat: u64, limit: usize) -> Result<()> {
    if cases as u64 * repeat > limit as u64 {
        refuse!("{cases} cases with --repeat {repeat} pass the limit of {limit} trials; lower one of them");
    }
    Ok(())
}

/// What `--dry-run` shows.
pub fn list_cases(expansion: &Expansion, repeat: u64) -> String {
    let line = |(number, (group, settings)): (usize, &(Option<String>, Settings))| {
        let group = group.as_ref().map(|group| format!("[{group}] ")).unwrap_or_default();
        let place = settings.directory.as_ref().map(|directory| format!(" in {directory}")).unwrap_or_default();
        format!("{number:>4}  {}\n", printable(&format!("{group}{}{place}", full_label(settings))))
    };
    let lines: String = expansion.cases.iter().enumerate().map(line).collect();
    format!("{}, {} each:\n{lines}", counted(expansion.cases.len() as u64, "case"), counted(repeat, "trial"))
}

impl Session<'_> {
    /// Keeps exports off the config file too.
    pub fn used_config(&mut self, path: Option<&Path>) {
        self.config = path.and_then(id_at);
    }

    pub fn protect(&mut self, inputs: impl IntoIterator<Item = FileId>) -> Result<()> {
        self.exports.protect(inputs.into_iter().chain(self.config))
    }

    /// Describes the data in the record, and tells the user what was made of the paths.
    pub fn adopt(&mut self, target: &Target) -> Result<()> {
        self.protect(target.dataset.files.iter().map(|file| file.id))?;
        target.dataset.notes.iter().for_each(console::message);
        self.record.machine = machine::describe(&target.filesystems);
        self.record.dataset = target.facts();
        Ok(())
    }

    /// Whether a way of reading can run here. If not, the record says what was left out and why.
    pub fn offers(&mut self, target: &Target, settings: &Settings) -> bool {
        let parts = [
            ("io_uring", Settings { engine: settings.engine, ..Settings::default() }),
            ("direct I/O", Settings { io: settings.io, ..Settings::default() }),
        ];
        let missing: Vec<_> = parts
            .iter()
            .filter_map(|(name, part)| Some((name.to_string(), target.supports(part).err()?.to_string())))
            .collect();
        let offered = missing.is_empty();
        self.record.unavailable.extend(missing);
        offered
    }

    /// Admits the cases, puts them in the record, and takes charge of the readahead if they set it.
    pub fn scanner(
        &mut self,
        target: Target,
        mut cases: Vec<Case>,
        coverage: Coverage,
        allow_live: bool,
    ) -> Result<Scanner> {
        target.admit(cases.iter().map(|case| &case.settings), allow_live)?;
        self.adopt(&target)?;
        let found = target.readahead();
        for settings in cases
            .iter_mut()
            .map(|case| &mut case.settings)
            .filter(|settings| settings.uses_page_cache() && !settings.sets_readahead)
        {
            settings.readahead = found;
        }
        let scanner = Scanner::new(target, coverage, cases.iter().any(|case| case.settings.sets_readahead))?;
        self.record.cases = cases;
        Ok(scanner)
    }

    /// Runs the record's cases, with these defaults for `--repeat` and `--warmup`.
    pub fn sweep(
        &mut self,
        repeat: u64,
        warmup: Duration,
        mut measure: impl FnMut(&Case, Turn) -> Result<Trial>,
    ) -> Result<()> {
        let repeat = self.shared.repeat.unwrap_or(repeat);
        check_trials(self.record.cases.len(), repeat, limits::TRIALS)?;
        let schedule =
            Schedule { repeat: repeat as usize, warmup: self.shared.warmup.unwrap_or(warmup), seed: self.seed };
        let (progress, total, mut done) = (Progress::new(), (self.record.cases.len() * schedule.repeat) as f64, 0.0);
        sweep::run(&mut self.record.cases, schedule, |case, turn| {
            progress.show(
                done / total,
                &if turn.warmup.is_some() { "warming up".into() } else { full_label(&case.settings) },
            );
            done += f64::from(turn.warmup.is_none());
            measure(case, turn)
        })
    }

    /// A sweep of read trials, each within the bounds that its case is given.
    pub fn sweep_reads(&mut self, mut scanner: Scanner, bounds: impl Fn(&Case) -> Bounds) -> Result<()> {
        self.sweep(REPEAT, WARMUP, |case, turn| scanner.measure(&case.settings, turn.limit(bounds(case)), turn.seed))
    }
}
