//! Runs an experiment for a user: shows its progress, saves its record as it grows, and reports it.

use super::console::{self, Progress};
use super::exports::{ExportArgs, Exports};
use crate::analysis::labels::full_label;
use crate::dataset::{FileId, id_at};
use crate::experiment::{DryRun, Experiment, Options, Outcome};
use crate::host::{leftovers, readahead};
use crate::record::{Kind, Record};
use crate::report::printable;
use crate::schedule::Observer;
use crate::settings::ReadSettings;
use crate::units::counted;
use crate::{analysis, exit};
use anyhow::Result;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

/// Saving the record as it grows may take this long, and then one part in ten of the run.
const FREE_SAVING: Duration = Duration::from_secs(2);

/// The flags of every command that measures.
#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Shared {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub exports: ExportArgs,
}

/// The command line of an experiment whose fields are its flags.
#[derive(clap::Args)]
#[group(skip)]
pub struct Measured<E: clap::Args> {
    #[command(flatten)]
    experiment: E,
    #[command(flatten)]
    shared: Shared,
}

impl<E: clap::Args + Experiment> Measured<E> {
    pub fn run(self) -> Result<u8> {
        run(&self.experiment, &self.shared, None)
    }
}

struct Session {
    exports: Exports,
    /// Exports must stay off the config file too.
    config: Option<FileId>,
    progress: Progress,
    /// Several steps of a run may come upon the same thing, which is said once.
    noted: HashSet<String>,
    start: Instant,
    saving: Duration,
}

impl Observer for Session {
    fn note(&mut self, text: &str) {
        if self.noted.insert(text.into()) {
            self.progress.message(text);
        }
    }

    fn progress(&mut self, done: f64, doing: &str) {
        self.progress.show(done, doing);
    }

    fn time_left(&mut self, at_most: Duration) {
        self.progress.ends_within(at_most);
    }

    fn will_read(&mut self, files: &mut dyn Iterator<Item = FileId>) -> Result<()> {
        self.exports.protect(files.chain(self.config))
    }

    fn grew(&mut self, record: &Record) {
        let start = Instant::now();
        if self.exports.saves_record() && self.saving < FREE_SAVING + self.start.elapsed() / 10 {
            let mut record = record.clone();
            analysis::derive(&mut record);
            // If it cannot be written, the last try says so; the measuring need not stop for it.
            self.exports.save_record(&record).ok();
            self.saving += start.elapsed();
        }
    }
}

fn tidy_up() {
    for outcome in [readahead::restore_abandoned(&readahead::state_directory()), leftovers::mention()] {
        match outcome {
            Ok(reports) => {
                for report in reports {
                    console::message(report);
                }
            }
            Err(error) => console::message(format!("warning: {error:#}")),
        }
    }
}

/// Returns the exit status.
pub fn run<E: Experiment>(experiment: &E, shared: &Shared, config: Option<&Path>) -> Result<u8> {
    let exports = Exports::new(&shared.exports)?;
    // A watch changes nothing, not even what a killed run left.
    if experiment.kind() != Kind::Watch {
        tidy_up();
    }
    let mut session = Session {
        exports,
        config: config.and_then(id_at),
        progress: Progress::new(),
        noted: HashSet::new(),
        start: Instant::now(),
        saving: Duration::ZERO,
    };
    let Outcome { record, ended } = experiment.run(&shared.options, &mut session);
    drop(session.progress);

    let measured = record.trial_count() > 0
        || record.watch.is_some()
        || record.found_damage()
        || (record.device_error && record.checkup.is_some());
    if let Err(error) = ended {
        let explained = exit::explain(&error, Some(record.command));
        // Once something has been measured, it is too late to call an error a refusal.
        if exit::is_refusal(&error) && !measured {
            return Err(exit::refused(explained, []));
        }
        if let Err(error) = session.exports.publish(&record, measured) {
            console::message(format!("error: {error:#}"));
        }
        anyhow::bail!(explained);
    }
    session.exports.publish(&record, measured)?;
    Ok(if record.fails_a_check() { exit::THRESHOLD_FAILED } else { exit::MEASURED })
}

/// What `--dry-run` shows.
pub fn show(plan: DryRun) -> Result<u8> {
    let (trials, time) = match plan.effort.precision {
        Some(_) => ("repeated until the answer is known".into(), "Expected time, at most"),
        None => (format!("{} each", counted(plan.effort.most_rounds, "trial")), "Expected time"),
    };
    let mut text = format!("{}, {trials}:\n", counted(plan.cases.len() as u64, "case"));
    for (number, case) in plan.cases.iter().enumerate() {
        let group = case.name.as_ref().map(|group| format!("[{group}] ")).unwrap_or_default();
        let directory = case.settings.write().map(|write| format!(" in {}", write.directory)).unwrap_or_default();
        // A search starts from the block size shown, and has yet to choose the rest.
        let open = case.settings.read().map(|read| ReadSettings { block_size: read.block_size, ..read.asked() });
        let label = full_label(&open.map_or(case.settings.clone(), Into::into));
        text += &format!("{number:>4}  {}\n", printable(&format!("{group}{label}{directory}")));
    }
    console::print(&format!("{text}{time}: {}.\n", plan.expected_time))?;
    for note in &plan.notes {
        console::message(note);
    }
    Ok(exit::MEASURED)
}
