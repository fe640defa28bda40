//! The parts of a checkup on a real volume.

use super::Checkup;
use super::plan::Subject;
use super::site::{Site, USUAL_SAMPLE};
use crate::exit::refuse;
use crate::experiment::bench::Bench;
use crate::experiment::impact::Impact;
use crate::experiment::lab::{Experiment, Lab};
use crate::experiment::random::{self, RandomReads};
use crate::experiment::stretches::Rig;
use crate::experiment::tune::Tune;
use crate::experiment::{commit, paced, reading};
use crate::host::{machine, storage};
use crate::record::{Case, DatasetFacts, Part, Role};
use crate::schedule::{Measure, Turn};
use crate::settings::{Auto, Bounds, CommitSettings, Engine, Flush, Io, Pattern, ReadSettings, WriteSettings};
use crate::units::MIB;
use crate::volume::Volume;
use crate::workload::commit::{Log, WAL_SEGMENT};
use crate::workload::own_file::OwnFile;
use crate::workload::place::Place;
use crate::workload::read::{Coverage, Sparseness};
use crate::{engine, growth, page, record, workload};
use anyhow::Result;
use std::rc::Rc;
use std::sync::Arc;

/// The file that is written takes at most this share of the free space, so that the filesystem never fills up.
const FILE_SHARE_OF_SPACE: f64 = 0.6;
/// A smaller file would be full too soon for its growth to be judged, so a small `--size` does not go below this.
const LEAST_FILE: u64 = 512 * MIB;
/// Writing the log may take this share of the time for commits.
const LOG_SHARE: f64 = 0.25;
/// The first depth of random writes, as for random reads.
const FIRST_RANDOM_DEPTH: u32 = 32;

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

/// The fastest scan, or large reads from as many threads as help where there is no queue.
fn fastest_scan(lab: &mut Lab, volume: &Volume) -> ReadSettings {
    if let Some((_, read)) = reading::asynchronous(lab, volume) {
        return read;
    }
    ReadSettings {
        io: if volume.supports(Io::Direct).is_ok() { Io::Direct } else { Io::Buffered },
        block_size: volume.tuned().block_size,
        auto: Auto { threads: true, ..Auto::default() },
        ..ReadSettings::default()
    }
}

/// The growth of a new file, and then large and small overwrites of it, where the filesystem does direct I/O.
fn write_cases(lab: &mut Lab, place: &Place) -> Vec<Case> {
    let growth = WriteSettings {
        engine: Engine::Sync,
        io: Io::Buffered,
        block_size: growth::PIECE,
        depth: 1,
        pattern: Pattern::Sequential,
        run_length: 1,
        flush: Flush::After(growth::PIECE),
        directory: place.name(),
    };
    let mut cases = vec![Case::new(Role::Growth, growth.clone())];
    // Some filesystems have blocks that are larger than a page, and take no smaller direct write.
    let page_size = page::DEFAULT_SIZE.max(place.direct_alignment().unwrap_or(0));
    if let Err(why) = place.admit_direct(page_size) {
        lab.leave_out(Part::OVERWRITES, &why);
        return cases;
    }
    let queue = [Engine::Uring, Engine::Libaio].into_iter().find(|&engine| engine::probe(engine, false).is_ok());
    let tuned = record::tuned(&place.facts().devices);
    let overwrites = [
        (Role::LargeWrites, Pattern::Sequential, tuned.block_size, tuned.depth),
        (Role::RandomWrites, Pattern::Random, page_size, FIRST_RANDOM_DEPTH),
    ];
    for (role, pattern, block_size, depth) in overwrites {
        let (engine, depth) = queue.map_or((Engine::Sync, 1), |engine| (engine, depth));
        let settings =
            WriteSettings { engine, io: Io::Direct, block_size, depth, pattern, flush: Flush::None, ..growth.clone() };
        cases.push(Case::new(role, settings));
    }
    cases
}

impl<'a> RealVolume<'a> {
    pub fn new(args: &'a Checkup, site: Site) -> Self {
        Self { args, site, log: None, file: None }
    }

    fn most_file_bytes(&self, place: &Place) -> Result<u64> {
        let wanted = match self.args.size {
            Some(size) => size.bytes(machine::memory()?.mem_total).clamp(LEAST_FILE, USUAL_SAMPLE),
            None => USUAL_SAMPLE,
        };
        let room = (FILE_SHARE_OF_SPACE * storage::free_bytes(&place.directory)? as f64) as u64;
        Ok(wanted.min(room - room % MIB))
    }
}

impl Subject for RealVolume<'_> {
    fn obstacle(&self, part: Part) -> Option<&anyhow::Error> {
        match part {
            Part::Commits | Part::PacedCommits => self.site.commits.as_ref().err(),
            Part::WriteRates | Part::WritesAgain => self.site.writes.as_ref().err(),
            Part::Readahead => self.site.may_tune.as_ref().err(),
            Part::ReadRates | Part::ReadsAgain | Part::Scans | Part::RandomReads | Part::DuringScan => None,
        }
    }

    fn reads(&mut self, lab: &mut Lab, device: &str) -> Result<Rig> {
        let volume = self.args.forks.volume(std::slice::from_ref(&self.site.path))?.only(device);
        if volume.devices.is_empty() {
            refuse!("the data on {device} has gone");
        }
        let scan = Case::new(Role::ScanAtBest, fastest_scan(lab, &volume));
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
        let place = self.site.writes.as_ref().expect("a part with an obstacle does not run").clone();
        let most_bytes = self.most_file_bytes(&place)?;
        let file = match &self.file {
            Some(file) => Rc::clone(file),
            None if most_bytes == 0 => refuse!("{} is full; free some space there", place.directory.display()),
            None => Rc::clone(self.file.insert(Rc::new(OwnFile::new(place.clone())?))),
        };
        lab.record.machine = machine::describe(std::slice::from_ref(&place.filesystem));
        lab.record.machine.filesystems = vec![place.facts()];
        lab.record.dataset = DatasetFacts { files: 1, bytes: file.bytes()?, ..DatasetFacts::default() };
        lab.record.cases = write_cases(lab, &place);
        let usual = stretch_bounds(lab);
        let measure = move |case: &Case, turn: Turn| {
            let bounds = turn.within(usual);
            if case.is(Role::Growth) {
                file.grow(most_bytes, bounds.time.expect("a stretch has a time"), turn.seed)
            } else {
                file.overwrite(case.settings.write().expect("every case here writes"), bounds, turn.seed)
            }
        };
        Ok(Rig { measure: Box::new(measure), room: None })
    }

    fn commits(&mut self, lab: &mut Lab, pace: Option<f64>) -> Result<Box<Measure<'static>>> {
        let place = self.site.commits.as_ref().expect("a part with an obstacle does not run").clone();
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

    fn describe(&mut self, lab: &mut Lab, part: Part) -> Result<()> {
        let paths = vec![self.site.path.clone()];
        let forks = self.args.forks;
        match part {
            Part::Scans => Bench::of(paths, forks).measure(lab),
            Part::RandomReads => RandomReads { paths, forks }.measure(lab),
            Part::DuringScan => Impact { paths, forks, skips_search: true, ..Impact::default() }.measure(lab),
            Part::Readahead => Tune { paths, forks, readahead_only: true }.measure(lab),
            Part::Commits
            | Part::PacedCommits
            | Part::ReadRates
            | Part::WriteRates
            | Part::ReadsAgain
            | Part::WritesAgain => {
                unreachable!("the verdict rests on {part:?}, so the plan runs it")
            }
        }
    }
}
