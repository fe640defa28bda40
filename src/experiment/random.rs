//! Random page reads: how long one takes, and how many the whole volume can do at once.

use super::lab::{Experiment, Lab};
use super::options::DataChoice;
use super::reading;
use crate::record::{Case, Kind, Role};
use crate::settings::{Auto, Bounds, Io, Pattern, ReadSettings};
use crate::volume::Volume;
use crate::workload::read::{Coverage, Sparseness};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

const TRIAL: Duration = Duration::from_secs(1);

pub struct RandomReads {
    pub paths: Vec<PathBuf>,
    pub forks: DataChoice,
}

fn one_at_a_time(volume: &Volume) -> ReadSettings {
    let io = if volume.supports(Io::Direct).is_ok() { Io::Direct } else { Io::Buffered };
    ReadSettings { io, pattern: Pattern::Random, block_size: volume.smallest_read(io), ..ReadSettings::default() }
}

pub fn many_at_once(lab: &mut Lab, volume: &Volume) -> ReadSettings {
    let mut many = one_at_a_time(volume);
    // Where no queue can be had, threads alone keep the disk busy.
    many.auto = Auto { threads: true, ..Auto::default() };
    if let Some((_, queued)) = reading::asynchronous(lab, volume) {
        many.engine = queued.engine;
        many.auto.depth = true;
    }
    ReadSettings { depth: many.first_depth(volume.tuned()), ..many }
}

impl Experiment for RandomReads {
    fn kind(&self) -> Kind {
        Kind::RandomReads
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let options = lab.options;
        let volume = self.forks.volume(&self.paths)?;
        let cases = vec![
            Case::new(Role::OneRead, one_at_a_time(&volume)),
            Case::new(Role::ManyReads, many_at_once(lab, &volume)),
        ];
        let effort = lab.effort(cases.len())?;
        let sparse = Sparseness::of(&volume);
        let scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        reading::sweep(lab, scanner, effort, |case| {
            // Buffered random reads have to stay few, or they would come from the cache.
            let cold_runs = if case.settings.uses_page_cache() { sparse.most_runs(&case.settings) } else { None };
            let time = options.time.or(Some(TRIAL));
            Bounds { time, count: options.count.or(cold_runs), starts_again: true, ..Bounds::default() }
        })
    }
}
