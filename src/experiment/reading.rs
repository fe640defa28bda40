//! The steps that every experiment with read cases takes: choosing an engine, admitting the cases and running them.

use super::fit::Fitting;
use super::guard;
use super::lab::{Lab, WARMUP};
use super::options::Options;
use crate::engine;
use crate::host::machine;
use crate::record::{Case, Role, Trial};
use crate::schedule::{Effort, Turn};
use crate::settings::{Bounds, Engine, ReadSettings, Readahead, Settings};
use crate::volume::Volume;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::sync::Arc;

/// Describes the data in the record, and tells the user what was made of the paths.
pub fn adopt(lab: &mut Lab, volume: &Volume) -> Result<()> {
    lab.observer.will_read(&mut volume.dataset.files.iter().map(|file| file.id))?;
    for note in &volume.dataset.notes {
        lab.observer.note(note);
    }
    lab.record.machine = machine::describe(&volume.filesystems);
    lab.record.dataset = volume.facts();
    Ok(())
}

/// Tells whether a way of reading can run here. If it cannot, the record says what was left out and why.
pub fn offers(lab: &mut Lab, volume: &Volume, read: &ReadSettings) -> bool {
    let mut can_run = true;
    if let Err(why) = engine::probe(read.engine, false) {
        lab.leave_out(read.engine.abilities().label, &why);
        can_run = false;
    }
    if let Err(why) = volume.supports(read.io) {
        lab.leave_out("direct I/O", &why);
        can_run = false;
    }
    can_run
}

/// The fastest way of reading that this machine offers: io_uring, or libaio where that is denied.
pub fn asynchronous(lab: &mut Lab, volume: &Volume) -> Option<(Role, ReadSettings)> {
    for (role, engine) in [(Role::UringDirect, Engine::Uring), (Role::LibaioDirect, Engine::Libaio)] {
        let read = ReadSettings { engine, ..ReadSettings::automatic(volume.tuned()) };
        if offers(lab, volume, &read) {
            return Some((role, read));
        }
    }
    None
}

/// Admits the cases, puts them in the record, and takes charge of the readahead if they set it.
pub fn scanner(
    lab: &mut Lab,
    volume: Volume,
    mut cases: Vec<Case>,
    coverage: Coverage,
    allow_live: bool,
) -> Result<Scanner> {
    for case in &mut cases {
        if let Settings::Read(read) = &mut case.settings
            && read.auto.depth
        {
            read.depth = read.depth.min(volume.most_depth(read));
        }
    }
    volume.admit(cases.iter().map(|case| &case.settings), allow_live)?;
    if coverage == Coverage::Whole {
        for case in &cases {
            volume.check_cacheable(case.settings.cache())?;
        }
    }
    adopt(lab, &volume)?;
    if cases.iter().any(|case| case.settings.max_rate().is_none()) {
        guard::mention_live_device(lab, &volume.filesystems);
    }
    let is_scratch = lab.record.server.as_ref().is_some_and(|server| server.scratch);
    if !is_scratch && let Some(caveat) = volume.caveat(cases.iter().map(|case| &case.settings)) {
        lab.observer.note(&caveat);
    }
    let mut sets_readahead = false;
    for case in &mut cases {
        if case.settings.readahead().is_set() {
            sets_readahead = true;
        } else if case.settings.uses_page_cache() {
            case.settings = case.settings.clone().with_readahead(Readahead::Found(volume.readahead()));
        }
    }
    let scanner = Scanner::new(volume, coverage, sets_readahead)?;
    lab.record.cases = cases;
    Ok(scanner)
}

/// Runs a sweep of read trials, each within the bounds that its case is given.
pub fn sweep(lab: &mut Lab, mut scanner: Scanner, effort: Effort, bounds: impl Fn(&Case) -> Bounds) -> Result<()> {
    let options = lab.options;
    let volume = Arc::clone(&scanner.volume);
    let fitting = fitting(lab, &volume);
    let shortens = scanner.coverage == Coverage::Spread && options.allows_short_trials();
    let measure = &mut |case: &Case, turn| trial(&mut scanner, options, case, bounds(case), turn);
    lab.sweep(Effort { shortens, ..effort }, WARMUP, measure, |scheduler| fitting.fit_all(scheduler))
}

/// Sets up the choice of automatic settings on this volume.
pub fn fitting<'a>(lab: &Lab, volume: &'a Volume) -> Fitting<'a> {
    Fitting::new(volume, lab.known.clone(), lab.options.warms_up())
}

/// Runs one read trial. Without a warm-up, an automatic depth grows during the trials until it has filled the storage.
pub fn trial(scanner: &mut Scanner, options: &Options, case: &Case, bounds: Bounds, turn: Turn) -> Result<Trial> {
    let may_be_unfilled = match case.trials.last() {
        Some(last) => last.devices().iter().any(|device| device.filled == Some(false)),
        None => true,
    };
    let bounds = turn.within(Bounds { widens: may_be_unfilled && !options.warms_up(), ..bounds });
    if turn.probes.is_some() {
        scanner.probe(&case.settings, bounds, turn.seed)
    } else {
        scanner.measure(&case.settings, bounds, turn.seed)
    }
}
