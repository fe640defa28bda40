//! `seqscan write`: overwrites a file of its own, and watches for stalls.

use super::lab::{DryRun, Experiment, Lab, longest_seconds};
use super::options::Options;
use crate::command::Command;
use crate::exit::refuse;
use crate::host::machine;
use crate::limits;
use crate::record::{Case, DatasetFacts, Kind};
use crate::schedule::{Effort, Turn};
use crate::settings::{Bounds, Expansion, WriteAxes, WriteSettings};
use crate::units::{DataSize, seconds_text, size_text};
use crate::workload::place::Place;
use crate::workload::write::{self, Workload};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// A trial goes on past the kernel's usual dirty expiry of 30 s.
const TRIAL: Duration = Duration::from_secs(45);

pub struct Write {
    pub directories: Vec<PathBuf>,
    pub size: DataSize,
    pub stall: Duration,
    pub interval_blocks: u64,
    /// Each group has the name that a config file gave it, if any.
    pub groups: Vec<(Option<String>, WriteAxes)>,
}

struct Prepared {
    places: Vec<Place>,
    cases: Vec<Case>,
    ignored: Vec<String>,
    workload: Workload,
    bounds: Bounds,
    effort: Effort,
}

impl Write {
    fn prepare(&self, options: &Options) -> Result<Prepared> {
        if self.directories.is_empty() {
            refuse!("nowhere to write; name a DIR, or set `paths` in the config file");
        }
        let file_bytes = self.size.bytes(machine::memory()?.mem_total);
        let places = self.directories.iter().map(|path| Place::new(path, file_bytes)).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = places.iter().map(Place::name).collect();
        let mut expansion = Expansion::default();
        let mut cases = Vec::new();
        for (label, axes) in &self.groups {
            if let Some(&block) = axes.block_size.iter().find(|&&block| block > file_bytes) {
                refuse!("a block of {} does not fit the test file; raise --size", size_text(block));
            }
            let distinct = expansion.add(axes.combine(&names)?)?;
            cases.extend(distinct.into_iter().map(|settings| Case::labelled(label.clone(), settings)));
        }
        let unbounded = options.time.is_none() && options.count.is_none();
        // One long look for stalls needs no repeats; a comparison does.
        let effort = if unbounded && cases.len() == 1 && !options.sets_effort() {
            Effort::exactly(1)
        } else {
            options.effort(Command::Write.default_budget(), cases.len(), limits::WRITE_TRIALS)?
        };
        let bounds = Bounds { time: if unbounded { Some(TRIAL) } else { options.time }, ..options.bounds() };
        let workload = Workload { file_bytes, stall: self.stall, interval_blocks: self.interval_blocks };
        Ok(Prepared { places, cases, ignored: expansion.ignored(), workload, bounds, effort })
    }

    pub fn plan(&self, options: &Options) -> Result<DryRun> {
        let Prepared { cases, bounds, effort, .. } = self.prepare(options)?;
        let expected_time = match bounds.time {
            Some(time) => {
                let seconds = longest_seconds(effort, cases.len() as f64 * time.as_secs_f64());
                format!("{}, plus filling and syncing the file for each trial", seconds_text(seconds))
            }
            None => "as long as --count writes take in each trial".into(),
        };
        Ok(DryRun { cases, effort, expected_time, notes: Vec::new() })
    }
}

fn placed<'a>(places: &'a [Place], case: &'a Case) -> (&'a Place, &'a WriteSettings) {
    let settings = case.settings.write().expect("every case here writes");
    (places.iter().find(|place| place.name() == settings.directory).expect("cases are made from the places"), settings)
}

impl Experiment for Write {
    fn kind(&self) -> Kind {
        Kind::Write
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.reads_no_user_files()?;
        let Prepared { places, cases, ignored, workload, bounds, effort } = self.prepare(lab.options)?;
        for case in &cases {
            let (place, settings) = placed(&places, case);
            place.admit(settings)?;
        }
        let filesystems: Vec<_> = places.iter().map(|place| place.filesystem.clone()).collect();
        super::guard::mention_live_device(lab, &filesystems);

        let record = &mut lab.record;
        record.machine.filesystems = places.iter().map(Place::facts).collect();
        record.dataset = DatasetFacts { files: 1, bytes: workload.file_bytes, ..DatasetFacts::default() };
        record.run.stall_seconds = Some(self.stall.as_secs_f64());
        record.run.ignored = ignored;
        record.cases = cases;
        // Filling the file before each trial is warm-up enough.
        let measure = &mut |case: &Case, turn: Turn| {
            let (place, settings) = placed(&places, case);
            write::measure(place, settings, workload, turn.within(bounds), turn.seed)
        };
        lab.sweep(effort, Duration::ZERO, measure, |_| Ok(()))
    }
}
