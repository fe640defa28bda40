//! Random page reads: how long one takes, and how many the volume can do at once.

use super::lab::{Experiment, Lab};
use super::options::ForkChoice;
use crate::experiment::reading;
use crate::record::Kind;
use crate::record::{Case, Role};
use crate::settings::{Auto, Bounds, Io, Pattern, ReadSettings};

use crate::workload::read::{Coverage, Sparseness};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

const TRIAL: Duration = Duration::from_secs(1);

pub struct RandomReads {
    pub paths: Vec<PathBuf>,
    pub forks: ForkChoice,
}

impl Experiment for RandomReads {
    fn kind(&self) -> Kind {
        Kind::RandomReads
    }

    fn measure(&self, lab: &mut Lab) -> Result<()> {
        let (options, volume) = (lab.options, self.forks.volume(&self.paths)?);
        let queue = reading::asynchronous(lab, &volume).map(|(_, read)| read.engine);
        let io = if volume.supports(Io::Direct).is_ok() { Io::Direct } else { Io::Buffered };
        let one = ReadSettings {
            io,
            pattern: Pattern::Random,
            block_size: volume.smallest_read(io),
            ..ReadSettings::default()
        };
        // Where no queue can be had, threads alone keep the disk busy.
        let auto = Auto { depth: queue.is_some(), threads: true, ..Auto::default() };
        let many = ReadSettings { engine: queue.unwrap_or(one.engine), auto, ..one.clone() };
        let many = ReadSettings { depth: many.first_depth(volume.tuned()), ..many };

        let (cases, sparse) =
            (vec![Case::new(Role::OneRead, one), Case::new(Role::ManyReads, many)], Sparseness::of(&volume));
        let scanner = reading::scanner(lab, volume, cases, Coverage::Spread, options.allow_live)?;
        reading::sweep(lab, scanner, lab.effort(2)?, |case| Bounds {
            time: options.time.or(Some(TRIAL)),
            count: options.count.or(sparse.most_runs(&case.settings).filter(|_| io == Io::Buffered)),
            starts_again: true,
            ..Bounds::default()
        })
    }
}
