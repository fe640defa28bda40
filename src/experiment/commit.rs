//! `seqscan commit`: how fast a directory can take WAL.

use super::lab::{Experiment, Lab};
use crate::experiment::guard;
use crate::record::Kind;
use crate::record::{Case, DatasetFacts, KnownLatency, Role};
use crate::schedule::{Effort, Turn};
use crate::settings::{Bounds, CommitAxes, CommitSettings, Expansion, Io, Settings, SyncMethod};
use crate::units::KIB;
use crate::volume::check_memory;
use crate::workload::commit::{self, Log};
use crate::workload::place::Place;
use crate::{exit, limits};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const TRIAL: Duration = Duration::from_secs(1);
const WARMUP: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Commit {
    /// Directories in which to make a test file; several are compared
    #[arg(value_name = "DIR", required = true)]
    pub directories: Vec<PathBuf>,
    #[command(flatten)]
    pub axes: CommitAxes,
}

/// What is tried with no flags: each case changes one thing about the usual way.
fn survey(usual: CommitSettings) -> Vec<CommitSettings> {
    use SyncMethod::*;
    let ways = [Io::Buffered, Io::Direct]
        .into_iter()
        .flat_map(|io| [Fdatasync, OpenDatasync, Fsync, OpenSync].map(|method| (io, method)));
    let ways = ways.map(|(io, method)| CommitSettings { io, method, ..usual.clone() });
    let sizes = [16 * KIB, 128 * KIB].map(|block_size| CommitSettings { block_size, ..usual.clone() });
    ways.chain(sizes).chain([4, 16].map(|threads| CommitSettings { threads, ..usual.clone() })).collect()
}

impl Commit {
    fn cases(&self, lab: &mut Lab, places: &[Place]) -> Result<Vec<CommitSettings>> {
        let mut cases = self.axes.combine(&places.iter().map(Place::name).collect::<Vec<_>>())?;
        if let ([place], true) = (places, self.axes == CommitAxes::default()) {
            cases = survey(cases.remove(0));
            if let Err(why) = place.admit_direct(cases[0].block_size) {
                lab.leave_out("direct I/O", &why);
                cases.retain(|case| case.io != Io::Direct);
            }
        }
        Ok(Expansion::default().add(cases)?.iter().filter_map(Settings::commit).cloned().collect())
    }
}

impl Experiment for Commit {
    fn kind(&self) -> Kind {
        Kind::Commit
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        lab.reads_no_user_files()?;
        let places = self.directories.iter().map(|path| Place::new(path, 0)).collect::<Result<Vec<_>>>()?;
        let (options, cases) = (lab.options, self.cases(lab, &places)?);
        let bytes = cases.iter().map(Log::bytes_for).max().unwrap_or(0);
        if bytes > 2 * limits::BUFFERS_PER_THREAD {
            exit::refuse!("the writers' blocks together pass the limit of 1 GiB; lower --threads or --block-size");
        }
        check_memory(bytes / 2)?;
        for place in &places {
            crate::host::storage::check_free_space(&place.directory, bytes)?;
            guard::refuse_live_device(lab.options, std::slice::from_ref(&place.filesystem))?;
            cases
                .iter()
                .filter(|case| case.io == Io::Direct)
                .try_for_each(|case| place.admit_direct(case.block_size))?;
        }
        let effort = Effort { shortens: options.allows_short_trials(), ..lab.effort(cases.len())? };
        lab.record.machine.filesystems = places.iter().map(Place::facts).collect();
        lab.record.dataset = DatasetFacts { files: 1, bytes, ..DatasetFacts::default() };
        let case = |settings: CommitSettings| match settings == CommitSettings::usual(places[0].name()) {
            true => Case::new(Role::OneWriter, settings),
            false => Case::labelled(None, settings),
        };
        let first = cases[0].clone();
        lab.record.cases = cases.into_iter().map(case).collect();

        let logs = places.into_iter().map(|place| Log::new(place, bytes).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        let bounds = Bounds { time: options.time.or(options.count.is_none().then_some(TRIAL)), ..options.bounds() };
        let measure = &mut |case: &Case, turn: Turn| {
            let settings = case.settings.commit().expect("every case here commits");
            let log =
                logs.iter().find(|log| log.place.name() == settings.directory).expect("cases are made from the places");
            // The verdict goes by the p99 of the first way, so its trials are not cut short until it has one.
            let judged = CommitSettings { directory: first.directory.clone(), ..settings.clone() } == first;
            let needs_more = judged && case.requests() < KnownLatency::ENOUGH_FOR_P99;
            commit::measure(log, settings, if needs_more { bounds } else { turn.within(bounds) }, turn.seed)
        };
        lab.sweep(effort, WARMUP, measure, |_| Ok(()))
    }
}
