//! What an experiment works with: the record that it fills, and the steps that experiments share.

use super::fit::Fitter;
use super::options::Options;
use crate::exit::{self, refusal, refuse};
use crate::host::leftovers::{SAMPLE, Temporary};
use crate::host::storage::Filesystem;
use crate::host::{machine, servers};
use crate::postgres::load::{self, Shape};
use crate::postgres::scratch::Cluster;
use crate::record::Kind;
use crate::record::{Case, Record, Role, Trial};
use crate::schedule::{Effort, Measure, Observer, Scheduler, Turn};
use crate::settings::{Bounds, Engine, ReadSettings, Readahead, Settings};
use crate::units::DataSize;
use crate::volume::Volume;
use crate::workload::read::{Coverage, Scanner};
use crate::{analysis, engine, interrupt, limits, sample};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const WARMUP: Duration = Duration::from_secs(1);

pub trait Experiment {
    fn kind(&self) -> Kind;

    /// Puts cases in the lab's record, and has them measured.
    fn measure(&self, lab: &mut Lab) -> Result<()>;

    fn run(&self, options: &Options, observer: &mut dyn Observer) -> Outcome {
        let mut lab = Lab::new(self.kind(), options, observer);
        let ended = self.measure(&mut lab);
        let mut record = lab.record;
        record.complete = ended.is_ok();
        let explain =
            |error| exit::explain(interrupt::check().err().as_ref().unwrap_or(error), Some(self.kind().command()));
        record.error = ended.as_ref().err().map(explain);
        analysis::derive(&mut record);
        Outcome { record, ended }
    }
}

/// The record holds whatever finished, however the run ended.
pub struct Outcome {
    pub record: Record,
    pub ended: Result<()>,
}

/// What a sweep would do, for `--dry-run`.
pub struct Plan {
    pub cases: Vec<Case>,
    pub effort: Effort,
    pub expected_time: String,
    pub notes: Vec<String>,
}

pub struct Lab<'a> {
    pub options: &'a Options,
    pub record: Record,
    pub observer: &'a mut dyn Observer,
    start: Instant,
}

/// The longest that a sweep can take, for `--dry-run`.
pub fn longest_seconds(effort: Effort, round_seconds: f64) -> f64 {
    let round = Duration::try_from_secs_f64(round_seconds).unwrap_or(Duration::MAX);
    effort.longest(0, round, effort.budget).unwrap_or_default().as_secs_f64()
}

impl<'a> Lab<'a> {
    fn new(kind: Kind, options: &'a Options, observer: &'a mut dyn Observer) -> Self {
        let mut record = Record {
            machine: machine::describe(&[]),
            price: options.price.clone(),
            ..Record::new(kind, options.lifetime)
        };
        record.label = options.label.clone().or(record.machine.hostname.clone()).unwrap_or_default();
        // Short enough for any JSON reader to keep exact.
        record.run.seed = Some(options.seed.unwrap_or_else(|| fastrand::u32(..).into()));
        Self { options, record, observer, start: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// For a run that reads only what it makes itself.
    pub fn reads_no_user_files(&mut self) -> Result<()> {
        self.observer.will_read(&mut std::iter::empty())
    }

    /// Makes a sample table in a new directory within `parent`. Dropping the result removes it.
    pub fn sample(&mut self, parent: &Path, size: DataSize, patience: Option<Duration>) -> Result<Temporary> {
        let directory = Temporary::new(parent, SAMPLE).map_err(|error| {
            refusal!("cannot make a sample here: {error}; change to a directory that you can write to, or name a PATH")
        })?;
        self.reads_no_user_files()?;
        directory.caveat().inspect(|caveat| self.observer.note(caveat));
        sample::generate(directory.path(), size, patience, |done| self.observer.progress(done, "writing the sample"))?;
        Ok(directory)
    }

    /// Makes a scratch cluster within `parent`, with a table of this size. Dropping it removes it.
    pub fn cluster(
        &mut self,
        parent: &Path,
        bindir: PathBuf,
        (shape, bytes): (Shape, u64),
        initdb_flags: &[String],
    ) -> Result<Cluster> {
        self.reads_no_user_files()?;
        self.observer.progress(0.0, "making the cluster");
        // Indexes, and sorting for them, take up to as much again.
        let room = if matches!(shape, Shape::Plain) { bytes } else { bytes.saturating_mul(2) };
        let mut cluster = Cluster::create(parent, bindir, room, initdb_flags)?;
        cluster.data.caveat().inspect(|caveat| self.observer.note(caveat));
        load::load(&mut cluster, shape, bytes, |done| self.observer.progress(done, "loading the table"))?;
        Ok(cluster)
    }

    /// Describes the data in the record, and tells the user what was made of the paths.
    pub fn adopt(&mut self, volume: &Volume) -> Result<()> {
        self.observer.will_read(&mut volume.dataset.files.iter().map(|file| file.id))?;
        volume.dataset.notes.iter().for_each(|note| self.observer.note(note));
        self.record.machine = machine::describe(&volume.filesystems);
        self.record.dataset = volume.facts();
        Ok(())
    }

    /// Refuses to load a device on which a server runs, without leave.
    pub fn refuse_live_device(&self, filesystems: &[Filesystem]) -> Result<()> {
        match servers::on_device(filesystems).filter(|_| !self.options.allow_live) {
            Some(server) => refuse!(
                "{server} keeps data on this device, and the test would slow it; pass --allow-live to accept that"
            ),
            None => Ok(()),
        }
    }

    pub fn leave_out(&mut self, part: impl Into<String>, why: &anyhow::Error) {
        self.record.unavailable.insert(part.into(), exit::explain(why, Some(self.record.command)));
    }

    /// Whether a way of reading can run here. If not, the record says what was left out and why.
    pub fn offers(&mut self, volume: &Volume, read: &ReadSettings) -> bool {
        let parts = [
            (read.engine.abilities().label, engine::probe(read.engine, false)),
            ("direct I/O", volume.supports(read.io)),
        ];
        let missing = parts.iter().filter_map(|(part, outcome)| Some((part, outcome.as_ref().err()?)));
        missing.map(|(part, why)| self.leave_out(*part, why)).count() == 0
    }

    /// The fastest way of reading that this machine offers: io_uring, or libaio where that is denied.
    pub fn asynchronous(&mut self, volume: &Volume) -> Option<(Role, ReadSettings)> {
        let ring = ReadSettings::automatic(volume.tuned());
        let aio = ReadSettings { engine: Engine::Libaio, ..ring.clone() };
        [(Role::UringDirect, ring), (Role::LibaioDirect, aio)].into_iter().find(|(_, read)| self.offers(volume, read))
    }

    /// Admits the cases, puts them in the record, and takes charge of the readahead if they set it.
    pub fn scanner(
        &mut self,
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
        cases
            .iter()
            .filter(|_| coverage == Coverage::Whole)
            .try_for_each(|case| volume.check_cacheable(case.settings.cache()))?;
        self.adopt(&volume)?;
        if !self.record.server.as_ref().is_some_and(|server| server.scratch) {
            volume.caveat(cases.iter().map(|case| &case.settings)).inspect(|caveat| self.observer.note(caveat));
        }
        let found = Readahead::Found(volume.readahead());
        for case in
            cases.iter_mut().filter(|case| case.settings.uses_page_cache() && !case.settings.readahead().is_set())
        {
            case.settings = case.settings.clone().with_readahead(found);
        }
        let scanner = Scanner::new(volume, coverage, cases.iter().any(|case| case.settings.readahead().is_set()))?;
        self.record.cases = cases;
        Ok(scanner)
    }

    /// Hands the record to the scheduler, for `work` to say which trials to run.
    pub fn schedule(&mut self, measure: &mut Measure, work: impl FnOnce(&mut Scheduler) -> Result<()>) -> Result<()> {
        if self.options.repeat.and(self.options.precision).is_some() {
            self.record.run.ignored.push("precision".into());
        }
        let start = self.start;
        work(&mut Scheduler::new(&mut self.record, self.observer, measure, &|| start.elapsed()))
    }

    /// What the flags ask for, with this many cases.
    pub fn effort(&self, cases: usize) -> Result<Effort> {
        self.options.effort(self.record.command.default_budget(), cases, limits::TRIALS)
    }

    /// Runs the record's cases, with this default for `--warmup`. `settle` chooses what was left open in them,
    /// at the end of the warm-up.
    pub fn sweep(
        &mut self,
        effort: Effort,
        warmup: Duration,
        measure: &mut Measure,
        settle: impl FnOnce(&mut Scheduler) -> Result<()>,
    ) -> Result<()> {
        let warmup = self.options.warmup.unwrap_or(warmup);
        self.schedule(measure, |scheduler| {
            effort
                .budget
                .filter(|_| effort.shortens)
                .inspect(|&budget| scheduler.expect(budget.max(warmup + budget / 2)));
            scheduler.warm_up(warmup)?;
            settle(scheduler)?;
            scheduler.sweep(effort)
        })
    }

    /// A sweep of read trials, each within the bounds that its case is given.
    pub fn sweep_reads(
        &mut self,
        mut scanner: Scanner,
        effort: Effort,
        bounds: impl Fn(&Case) -> Bounds,
    ) -> Result<()> {
        let (volume, options) = (Arc::clone(&scanner.volume), self.options);
        let shortens = scanner.coverage == Coverage::Spread && options.allows_short_trials();
        let effort = Effort { shortens, ..effort };
        let measure = &mut |case: &Case, turn| read(&mut scanner, options, case, bounds(case), turn);
        self.sweep(effort, WARMUP, measure, |scheduler| fit_all(scheduler, &volume, options))
    }
}

/// One read trial. Without a warm-up, an automatic depth grows during the trials until it has filled the storage.
pub fn read(scanner: &mut Scanner, options: &Options, case: &Case, bounds: Bounds, turn: Turn) -> Result<Trial> {
    let unfilled =
        case.trials.last().is_none_or(|trial| trial.devices().iter().any(|device| device.filled == Some(false)));
    let bounds = turn.within(Bounds { widens: unfilled && !options.warms_up(), ..bounds });
    match turn.probes {
        Some(_) => scanner.probe(&case.settings, bounds, turn.seed),
        None => scanner.measure(&case.settings, bounds, turn.seed),
    }
}

/// Chooses every automatic setting of the record's cases.
pub fn fit_all(scheduler: &mut Scheduler, volume: &Volume, options: &Options) -> Result<()> {
    for index in 0..scheduler.record.cases.len() {
        if scheduler.record.cases[index].settings.read().is_some() && !volume.devices.is_empty() {
            let mut fitter = Fitter::new(scheduler, volume, index);
            fitter.fit(options.warms_up())?;
            fitter.finish();
        }
    }
    Ok(())
}
