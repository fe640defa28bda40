//! `seqscan commit`: how fast a directory can take WAL.

use super::lab::{Experiment, Lab};
use super::options::Options;
use super::parts::{self, Slot};
use super::{guard, paced};
use crate::analysis::flushes::{self, Flushes};
use crate::analysis::rules::Answer;
use crate::analysis::wal;
use crate::exit::refuse;
use crate::host::storage::check_free_space;
use crate::limits;
use crate::record::{Case, DatasetFacts, Kind, Part, Role};
use crate::schedule::{Effort, Measure, Turn};
use crate::settings::{Bounds, CommitAxes, CommitSettings, Expansion, Io, Settings, SyncMethod};
use crate::units::KIB;
use crate::volume::check_memory;
use crate::workload::commit::{self, Log};
use crate::workload::place::Place;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const TRIAL: Duration = Duration::from_secs(1);
const WARMUP: Duration = Duration::from_millis(500);
/// Paced commits go on for this long, which gives 600 of them and meets a stall that comes every ten seconds.
const PACED: Duration = Duration::from_secs(12);

#[derive(clap::Args)]
pub struct Commit {
    /// Directories in which to make a test file; several are compared
    #[arg(value_name = "DIR", required = true)]
    pub directories: Vec<PathBuf>,
    #[command(flatten)]
    pub axes: CommitAxes,
}

/// What is tried with no flags: each case changes one thing about the usual way.
fn survey(usual: &CommitSettings) -> Vec<CommitSettings> {
    let mut cases = Vec::new();
    for io in [Io::Buffered, Io::Direct] {
        for method in [SyncMethod::Fdatasync, SyncMethod::OpenDatasync, SyncMethod::Fsync, SyncMethod::OpenSync] {
            cases.push(CommitSettings { io, method, ..usual.clone() });
        }
    }
    for block_size in [16 * KIB, 128 * KIB] {
        cases.push(CommitSettings { block_size, ..usual.clone() });
    }
    for threads in [4, 16] {
        cases.push(CommitSettings { threads, ..usual.clone() });
    }
    cases
}

impl Commit {
    fn cases(&self, lab: &mut Lab, places: &[Place]) -> Result<Vec<CommitSettings>> {
        let mut cases = self.axes.combine(&places.iter().map(Place::name).collect::<Vec<_>>())?;
        if let [place] = places
            && self.axes == CommitAxes::default()
        {
            cases = survey(&cases[0]);
            if let Err(why) = place.admit_direct(cases[0].block_size) {
                lab.leave_out("direct I/O", &why);
                cases.retain(|case| case.io != Io::Direct);
            }
        }
        Ok(Expansion::default().add(cases)?.iter().filter_map(Settings::commit).cloned().collect())
    }
}

/// Refuses cases that cannot run in these places. Otherwise it gives the size of log that they need.
fn admit(options: &Options, places: &[Place], cases: &[CommitSettings]) -> Result<u64> {
    let bytes = cases.iter().map(Log::bytes_for).max().unwrap_or(0);
    if bytes > 2 * limits::BUFFERS_PER_THREAD {
        refuse!("the writers' blocks together pass the limit of 1 GiB; lower --threads or --block-size");
    }
    check_memory(bytes / 2)?;
    for place in places {
        check_free_space(&place.directory, bytes)?;
        guard::refuse_live_device(options, std::slice::from_ref(&place.filesystem))?;
        for case in cases.iter().filter(|case| case.io == Io::Direct) {
            place.admit_direct(case.block_size)?;
        }
    }
    Ok(bytes)
}

pub fn trial_bounds(options: &Options) -> Bounds {
    let usual_time = if options.count.is_none() { Some(TRIAL) } else { None };
    Bounds { time: options.time.or(usual_time), ..options.bounds() }
}

/// Runs the commits of the lab's record flat out, in rounds.
pub fn sweep(lab: &mut Lab, measure: &mut Measure) -> Result<()> {
    let effort = Effort { shortens: lab.options.allows_short_trials(), ..lab.effort(lab.record.cases.len())? };
    lab.sweep(effort, WARMUP, measure, |_| Ok(()))
}

fn log_for<'a>(logs: &'a [Arc<Log>], settings: &CommitSettings) -> &'a Arc<Log> {
    logs.iter().find(|log| log.place.name() == settings.directory).expect("cases are made from the places")
}

fn settings_of(case: &Case) -> &CommitSettings {
    case.settings.commit().expect("every case here commits")
}

/// Paces commits in each directory that would otherwise be said to suit WAL. Elsewhere they could change no verdict.
fn pace(lab: &mut Lab, logs: &[Arc<Log>]) -> Result<()> {
    for index in wal::first_way_in_each_directory(&lab.record.cases).into_iter().take(wal::DIRECTORIES_JUDGED) {
        let flat_out = lab.record.cases[index].clone();
        let drops_flushes = matches!(flushes::of(&flat_out, &lab.record), Flushes::Dropped(_));
        if drops_flushes || wal::judge_case((&flat_out, &lab.record)) != Answer::Met {
            continue;
        }
        let Some(pace) = paced::pace(&flat_out) else { continue };
        let settings = settings_of(&flat_out);
        let log = log_for(logs, settings);
        let slot = Slot { allowance: PACED, deadline: None, progress: (0.9, 1.0) };
        parts::run(lab, Part::PacedCommits, slot, |lab| {
            lab.record.machine.filesystems = vec![log.place.facts()];
            paced::run(lab, &flat_out, PACED, &mut |_, turn| paced::trial(log, settings, pace, turn))
        })?;
    }
    Ok(())
}

impl Experiment for Commit {
    fn kind(&self) -> Kind {
        Kind::Commit
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.reads_no_user_files()?;
        let places = self.directories.iter().map(|path| Place::new(path, 0)).collect::<Result<Vec<_>>>()?;
        let cases = self.cases(lab, &places)?;
        let bytes = admit(lab.options, &places, &cases)?;
        // This refuses too many trials before anything is written.
        lab.effort(cases.len())?;
        lab.record.run.paces_commits = true;
        lab.record.machine.filesystems = places.iter().map(Place::facts).collect();
        lab.record.dataset = DatasetFacts { files: 1, bytes, ..DatasetFacts::default() };
        let first = cases[0].clone();
        for settings in cases {
            let is_usual = settings == CommitSettings::usual(places[0].name());
            lab.record.cases.push(if is_usual {
                Case::new(Role::OneWriter, settings)
            } else {
                Case::labelled(None, settings)
            });
        }
        lab.watch(&places.iter().map(|place| place.filesystem.clone()).collect::<Vec<_>>())?;

        let mut logs = Vec::new();
        for place in places {
            logs.push(Arc::new(Log::new(place, bytes)?));
        }
        let bounds = trial_bounds(lab.options);
        sweep(lab, &mut |case: &Case, turn: Turn| {
            let settings = settings_of(case);
            // The verdict goes by the p99 of the first way, so its trials are not cut short until it has one.
            let is_judged = CommitSettings { directory: first.directory.clone(), ..settings.clone() } == first;
            let needs_more = is_judged && case.requests() < wal::FEWEST_COMMITS;
            let turn = if needs_more { Turn { time: None, ..turn } } else { turn };
            commit::measure(log_for(&logs, settings), settings, turn.within(bounds), turn.seed)
        })?;
        pace(lab, &logs)
    }
}
