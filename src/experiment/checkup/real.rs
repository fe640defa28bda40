//! The parts of a checkup on a real volume.

use super::Checkup;
use super::plan::Subject;
use super::site::Site;
use crate::exit::refuse;
use crate::experiment::bench::Bench;
use crate::experiment::impact::Impact;
use crate::experiment::lab::{Experiment, Lab};
use crate::experiment::random::{self, RandomReads};
use crate::experiment::server_scans::ServerScans;
use crate::experiment::site::{self, USUAL_SAMPLE};
use crate::experiment::soak::real::{RealLoads, Targets};
use crate::experiment::stretches::Rig;
use crate::experiment::tune::Tune;
use crate::experiment::{commit, loads, paced, reading, server_cpu};
use crate::host::{machine, storage};
use crate::record::{Case, DatasetFacts, Part, Role};
use crate::schedule::{Hold, Measure, Turn};
use crate::settings::{Bounds, CommitSettings, SoakLoad};
use crate::workload;
use crate::workload::commit::{Log, WAL_SEGMENT};
use crate::workload::own_file::OwnFile;
use crate::workload::read::{Coverage, Sparseness};
use anyhow::Result;
use std::rc::Rc;
use std::sync::Arc;

/// Writing the log may take this share of the time for commits.
const LOG_SHARE: f64 = 0.25;
const NO_OBSTACLE: &str = "a part with an obstacle does not run";

pub struct RealVolume<'a> {
    args: &'a Checkup,
    site: Site,
    /// The first part that needs one of these makes it, and later parts use it again.
    log: Option<Arc<Log>>,
    file: Option<Rc<OwnFile>>,
}

fn stretch_bounds(lab: &Lab) -> Bounds {
    Bounds { starts_again: true, sliced: true, ..lab.options.bounds() }
}

impl<'a> RealVolume<'a> {
    pub fn new(args: &'a Checkup, site: Site) -> Self {
        Self { args, site, log: None, file: None }
    }
}

impl Subject for RealVolume<'_> {
    fn obstacle(&self, part: Part) -> Option<&anyhow::Error> {
        match part {
            Part::Commits | Part::PacedCommits => self.site.commits.as_ref().err(),
            Part::WriteRates | Part::WritesAgain => self.site.writes.as_ref().err(),
            Part::Readahead => self.site.may_tune.as_ref().err(),
            Part::ServerScans => self.site.server.reads.as_ref().err(),
            Part::ServerCpu => self.site.server.bindir.as_ref().err(),
            Part::ReadRates | Part::ReadsAgain | Part::Scans | Part::RandomReads | Part::DuringScan | Part::Soak => {
                None
            }
            Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => None,
        }
    }

    fn reads(&mut self, lab: &mut Lab, device: &str) -> Result<Rig> {
        let volume = self.site.readied.choice.volume(std::slice::from_ref(&self.site.path))?.only(device);
        if volume.devices.is_empty() {
            refuse!("the data on {device} has gone");
        }
        let scan = Case::new(Role::ScanAtBest, loads::fastest_scan(lab, &volume));
        let random = Case::new(Role::ManyReads, random::many_at_once(lab, &volume));
        let sparse = Sparseness::of(&volume);
        let mut scanner = reading::scanner(lab, volume, vec![scan, random], Coverage::Spread, lab.options.allow_live)?;
        let room = Arc::clone(&scanner.volume);
        let options = lab.options.clone();
        let bounds = stretch_bounds(lab);
        let measure = move |case: &Case, turn: Turn| {
            // Buffered random reads have to stay few, or they would come from the cache.
            let cold_runs = if case.settings.uses_page_cache() { sparse.most_runs(&case.settings) } else { None };
            reading::trial(&mut scanner, &options, case, Bounds { count: bounds.count.or(cold_runs), ..bounds }, turn)
        };
        Ok(Rig { measure: Box::new(measure), room: Some(room) })
    }

    fn writes(&mut self, lab: &mut Lab) -> Result<Rig> {
        let place = self.site.writes.as_ref().expect(NO_OBSTACLE).clone();
        let most_bytes = site::file_bytes(self.args.size, &place)?.min(USUAL_SAMPLE);
        let file = match &self.file {
            Some(file) => Rc::clone(file),
            None if most_bytes == 0 => refuse!("{} is full; free some space there", place.directory.display()),
            None => Rc::clone(self.file.insert(Rc::new(OwnFile::new(place.clone())?))),
        };
        lab.record.machine = machine::describe(std::slice::from_ref(&place.filesystem));
        lab.record.machine.filesystems = vec![place.facts()];
        lab.record.dataset = DatasetFacts { files: 1, bytes: file.bytes()?, ..DatasetFacts::default() };
        lab.record.cases = loads::write_cases(lab, &place);
        let usual = stretch_bounds(lab);
        let measure = move |case: &Case, turn: Turn| {
            let bounds = turn.within(usual);
            if case.is(Role::Growth) {
                file.grow(most_bytes, bounds.time.expect("a stretch has a time"), turn.seed)
            } else {
                file.overwrite(case.settings.write().expect("every case here writes"), bounds, turn.seed, None)
            }
        };
        Ok(Rig { measure: Box::new(measure), room: None })
    }

    fn commits(&mut self, lab: &mut Lab, pace: Option<f64>) -> Result<Box<Measure<'static>>> {
        let place = self.site.commits.as_ref().expect(NO_OBSTACLE).clone();
        let log = match &self.log {
            Some(log) => Arc::clone(log),
            None => {
                storage::check_free_space(&place.directory, WAL_SEGMENT)?;
                let patience = lab.options.allowance.expect("it is a part").mul_f64(LOG_SHARE);
                Arc::clone(self.log.insert(Arc::new(OwnFile::log(place.clone(), WAL_SEGMENT, patience)?)))
            }
        };
        lab.record.machine.filesystems = vec![place.facts()];
        lab.record.dataset = DatasetFacts { files: 1, bytes: WAL_SEGMENT, ..DatasetFacts::default() };
        let settings = CommitSettings::usual(place.name());
        lab.record.cases = vec![Case::new(Role::OneWriter, settings.clone())];
        let bounds = commit::trial_bounds(lab.options);
        Ok(match pace {
            Some(pace) => Box::new(move |_, turn| paced::trial(&log, &settings, pace, turn)),
            None => Box::new(move |_, turn| workload::commit::measure(&log, &settings, turn.within(bounds), turn.seed)),
        })
    }

    fn soak(&mut self, lab: &mut Lab) -> Result<Box<Hold<'static>>> {
        let mut loads = vec![SoakLoad::Scan, SoakLoad::Random];
        // The file of the earlier parts gives up its room first.
        self.file = None;
        let place = self.site.writes.as_ref().ok();
        if place.is_some() {
            loads.push(SoakLoad::Write);
        }
        let data = Some((&self.site.path, &self.site.readied));
        Ok(RealLoads::new(lab, &loads, &Targets { data, place, size: self.args.size })?.into_hold())
    }

    fn describe(&mut self, lab: &mut Lab, part: Part) -> Result<()> {
        let (path, server) = (self.site.path.clone(), &self.site.server);
        let paths = vec![path.clone()];
        let forks = self.site.readied.choice;
        match part {
            Part::Scans => Bench::of(paths, forks).measure(lab),
            Part::RandomReads => RandomReads { paths, forks }.measure(lab),
            Part::DuringScan => Impact { paths, forks, skips_search: true, ..Impact::default() }.measure(lab),
            Part::Readahead => Tune::of_readahead(path, forks, server.reads.as_ref().ok().copied()).measure(lab),
            Part::ServerScans => {
                let (device, server) = (server.device.clone(), *server.reads.as_ref().expect(NO_OBSTACLE));
                ServerScans { path, forks, device, server }.measure(lab)
            }
            Part::ServerCpu => server_cpu::on_new_cluster(lab, server.bindir.as_ref().expect(NO_OBSTACLE)),
            Part::EachChange | Part::WithoutOne | Part::Planner | Part::Together | Part::AllButOne => {
                unreachable!("{part:?} is a part of `advise`")
            }
            Part::Commits
            | Part::PacedCommits
            | Part::ReadRates
            | Part::WriteRates
            | Part::ReadsAgain
            | Part::WritesAgain
            | Part::Soak => {
                unreachable!("the verdict rests on {part:?}, so the plan runs it")
            }
        }
    }
}
