//! The versioned result of a run. Trials hold raw counts; `analysis` derives the rest from them.
//!
//! A saved record must open in every later release: add fields with a default, and never rename,
//! retype or remove one.

mod advise;
mod case;
mod checkup;
mod damage;
mod demand;
mod derived;
mod file;
mod first_reads;
mod foreground;
mod headline;
mod identity;
mod latency;
mod machine;
mod probe;
mod role;
mod saved;
mod server;
mod server_scan;
mod soak;
mod trial;
mod upgrade;
mod waits;
mod watch;
mod write;

pub use advise::{Advised, Together};
pub use case::Case;
pub use checkup::{Abridged, AssuredRates, Checkup, RequirementResult, RuleResult, ScanSeconds};
pub use damage::{BadFile, BadPage, BadRange, Flaw, FlawKind, PageCounts, Verification};
pub use demand::{Allowance, AtCap, CapKind, Demand, Need, Provision, Purchase, Spread, Tariff};
pub use derived::{
    Advice, Bottleneck, Candidate, Cap, Code, DeviceRate, Finding, Match, PageCost, PageCostMethod, Ranks,
    Recommendation, Summary, TriedCost, Warning,
};
#[cfg(feature = "fuzz")]
pub use file::parse;
pub use file::{check_size, load, read_text};
pub use first_reads::FirstReads;
pub use foreground::{ForegroundPlan, Impact, KnownLatency, StreamSummary, StreamTrial, Streams};
pub use headline::Figure;
pub use identity::{Kind, Part};
pub use latency::{Latency, PackedHistogram, new_histogram};
pub use machine::{DiskFacts, FilesystemFacts, IoLimits, Machine, tuned};
pub use probe::{Change, Probe};
pub use role::Role;
pub use saved::SavedSettings;
pub use server::{BuffersWritten, PlannerChoice, Relation, RelationKind, ServerFacts, ServerTrial, UpdateTrial};
pub use server_scan::{ByReadahead, ServerForecast};
pub use soak::{SoakPlan, SoakResult};
pub use trial::{CommitTrial, Counts, DataState, DeviceActivity, DeviceShare, Series, Steady, Trial};
pub use waits::{DeviceWaits, Lookback, Wait};
pub use watch::{Ability, Activity, Baseline, Episode, Levels, Period, Quantity, Reading, State, Watch, WatchedDevice};
pub use write::{Cause, KernelState, Stall, WriteTrial, WritebackRules};

use crate::command::Command;
use crate::units::Price;
use derived::rederived;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

const FORMAT: u32 = 1;

/// The result of one seqscan run. A figure that could not be measured is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub format: u32,
    pub command: Command,
    /// The kind of experiment. A record that does not say is given one when it is opened.
    #[serde(default)]
    pub experiment: Option<Kind>,
    /// Which part of a checkup or of `advise` this is, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    pub label: String,
    /// False after an interrupt or a failure.
    pub complete: bool,
    /// Why the run is not complete.
    pub error: Option<String>,
    /// Whether that error came from the device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub device_error: bool,
    /// The answer: the report's opening sentences, in order.
    #[serde(default, deserialize_with = "rederived")]
    pub findings: Vec<Finding>,
    #[serde(default, deserialize_with = "rederived")]
    pub advice: Vec<Advice>,
    #[serde(default)]
    pub run: Run,
    pub price: Option<Price>,
    pub machine: Machine,
    pub dataset: DatasetFacts,
    /// What the run had to leave out, with the cause and the remedy.
    #[serde(default)]
    pub unavailable: BTreeMap<String, String>,
    /// The index of the case with the best headline figure, among those that reached storage.
    pub best: Option<usize>,
    #[serde(default, with = "saved::cases")]
    #[schemars(with = "Vec<saved::SavedCase>")]
    pub cases: Vec<Case>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub recommendation: Option<Recommendation>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub page_cost: Option<PageCost>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub impact: Option<Impact>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub checkup: Option<Checkup>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub advise: Option<Advised>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub demand: Option<Demand>,
    /// With `--tariff`: what to provision. Null if the tariff cannot carry the demand.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub tariff: Option<Option<Provision>>,
    /// For `compare` on checkups. Null if none can be recommended.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub purchase: Option<Option<Purchase>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Watch>,
    /// For a checkup in a large comparison, which leaves out its parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abridged: Option<Abridged>,
    /// For `soak` and `checkup --soak`: each load on each device, in the order that they ran in.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "rederived")]
    pub soak: Vec<SoakResult>,
    /// The devices that were still loading, as after a restore from a snapshot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_reads: Vec<FirstReads>,
    /// The forecast for `run.table_bytes`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "rederived")]
    pub scan_seconds: Option<ScanSeconds>,
    /// For `checkup` and `advise`: the records of the experiments that it ran. A checkup's own cases
    /// are copies of the chief ones in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Record>,
    /// For `checkup`, `commit` and `soak`: when each disk finished nothing, whatever the cause. It lists every disk
    /// that was watched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<DeviceWaits>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerFacts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// Those that concern the whole run, such as a forecast or a comparison. The others are on their cases.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

/// How the run was asked for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    /// The version of seqscan.
    pub version: String,
    /// RFC 3339, UTC.
    pub started: String,
    /// The command line, less any password.
    pub arguments: Vec<String>,
    pub seed: Option<u64>,
    pub lifetime_seconds: f64,
    /// The time after which no further round was to start.
    pub budget_seconds: Option<f64>,
    /// How closely the ratios were to be known. Null with a fixed number of trials.
    pub precision: Option<f64>,
    /// From the start of the warm-up to the end of the last trial.
    pub measuring_seconds: Option<f64>,
    /// False in a record whose cases do not say which settings seqscan chose.
    pub marks_auto: bool,
    /// Flags that were given but mattered to no case.
    pub ignored: Vec<String>,
    /// For `page-cost`: the share of random reads assumed to hit a cache.
    pub cached: Option<f64>,
    /// For `write`: the shortest write that counts as a stall.
    pub stall_seconds: Option<f64>,
    /// For `compare`: the slowdown that counts as a regression.
    pub fail_slower: Option<f64>,
    /// For `impact`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreground: Option<ForegroundPlan>,
    /// The size of the table whose scan is forecast.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table_bytes: Option<u64>,
    /// For `checkup`: its first file, where seqscan picked the largest table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_table: Option<String>,
    /// For `checkup` and `compare`: each `--require`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<String>,
    /// For `checkup`: the devices that hold the data. A record from before each was judged by itself has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data_devices: Vec<String>,
    /// For `checkup`: the size of sample that `--size` asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_sample_bytes: Option<u64>,
    /// Whether commits are judged by paced ones too. They were not in an older record.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paces_commits: bool,
    /// For `soak` and `checkup --soak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<SoakPlan>,
    /// For `checkup`: its PATH.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For `checkup`: the programs of the version that it forecasts for, if they were found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bindir: Option<String>,
    /// For `watch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tariff: Option<Tariff>,
    /// For `compare --demand`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<Need>,
    /// For both: the share that is added to the demand, if `--headroom` gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<f64>,
}

impl Run {
    /// Whether a comparison was told what a volume has to do.
    pub fn states_needs(&self) -> bool {
        !self.requirements.is_empty() || self.demand.is_some()
    }
}

impl Default for Run {
    fn default() -> Self {
        Self {
            version: String::new(),
            started: String::new(),
            arguments: Vec::new(),
            seed: None,
            lifetime_seconds: 3.0 * 365.25 * 86_400.0,
            budget_seconds: None,
            precision: None,
            measuring_seconds: None,
            marks_auto: false,
            ignored: Vec::new(),
            cached: None,
            stall_seconds: None,
            fail_slower: None,
            foreground: None,
            table_bytes: None,
            largest_table: None,
            requirements: Vec::new(),
            data_devices: Vec::new(),
            asked_sample_bytes: None,
            paces_commits: false,
            soak: None,
            path: None,
            bindir: None,
            tariff: None,
            demand: None,
            headroom: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DatasetFacts {
    pub files: u64,
    pub bytes: u64,
    /// Known only when pages were worked on.
    pub page_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
}

impl Record {
    /// The start of a record of this process's run.
    pub fn new(kind: Kind, lifetime: Option<Duration>) -> Self {
        let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        let mut run = Run {
            version: env!("CARGO_PKG_VERSION").into(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            arguments: ["seqscan".to_string()].into_iter().chain(arguments).collect(),
            marks_auto: true,
            ..Run::default()
        };
        run.lifetime_seconds = lifetime.map_or(run.lifetime_seconds, |lifetime| lifetime.as_secs_f64());
        Self { format: FORMAT, run, ..Self::of(kind) }
    }

    /// An empty record of this kind.
    pub fn of(kind: Kind) -> Self {
        Self { command: kind.command(), experiment: Some(kind), ..Self::default() }
    }

    pub fn kind(&self) -> Kind {
        self.experiment.unwrap_or(Kind::usual(self.command))
    }

    /// The command whose flags a remedy may name. A part's own command is not the one that the user typed.
    pub fn remedies_for(&self) -> Command {
        match self.part {
            None | Some(Part::Soak) => self.command,
            // `advise` has parts too, and takes the same flags.
            Some(_) => Command::Checkup,
        }
    }

    pub fn playing(&self, role: Role) -> impl Iterator<Item = &Case> + Clone {
        self.cases.iter().filter(move |case| case.is(role))
    }

    pub fn case(&self, role: Role) -> Option<&Case> {
        self.playing(role).next()
    }

    /// What page work found in every trial, and in the work that was discarded.
    pub fn page_counts(&self) -> impl Iterator<Item = &PageCounts> {
        self.cases.iter().flat_map(|case| case.trials.iter().filter_map(Trial::pages).chain(&case.warmup_damage))
    }

    pub fn found_damage(&self) -> bool {
        self.page_counts().any(|counts| counts.bad_pages.is_some_and(|bad| bad > 0))
            || self.dataset.verification.as_ref().is_some_and(|files| files.flaw_count > 0)
    }

    /// Whether it calls for exit status 3.
    pub fn fails_a_check(&self) -> bool {
        self.found_damage()
            || self.checkup.iter().flat_map(|checkup| &checkup.requirements).any(|requirement| !requirement.met)
            || self.candidates.iter().any(|candidate| candidate.regressed)
            || (self.purchase.is_some() && self.run.states_needs() && !self.candidates.iter().any(Candidate::suits))
    }

    /// The record of one part of a checkup, if that part finished.
    pub fn finished(&self, part: Part) -> Option<&Record> {
        self.parts.iter().find(|record| record.part == Some(part) && record.complete)
    }

    /// The records of one part, finished or not. A part that runs for each device has several.
    pub fn parts_that_are(&self, part: Part) -> impl Iterator<Item = &Record> {
        self.parts.iter().filter(move |record| record.part == Some(part))
    }

    /// The record of the soak that this run was, or that it had as a part.
    pub fn soak_record(&self) -> Option<&Record> {
        if self.kind() == Kind::Soak { Some(self) } else { self.parts_that_are(Part::Soak).next() }
    }

    /// Whether this checkup held each load for a stretch on each device, and watched for stalls.
    pub fn judges_each_device(&self) -> bool {
        !self.run.data_devices.is_empty()
    }

    /// The one device that a case of this record worked on. `None` if it worked on several, or does not say.
    pub fn device_of(&self, case: &Case) -> Option<String> {
        if let Some(directory) = case.settings.directory() {
            let holds_it = |filesystem: &&FilesystemFacts| filesystem.directories.iter().any(|own| own == directory);
            return self.machine.filesystems.iter().find(holds_it).map(FilesystemFacts::device_name);
        }
        match case.trials.first()?.devices() {
            [only] => Some(only.name.clone()),
            _ => None,
        }
    }

    /// How many trials have finished. A checkup's own cases are only copies, so it counts those of its parts.
    pub fn trial_count(&self) -> u64 {
        let own = if self.kind() == Kind::Checkup { 0 } else { self.trials().count() as u64 };
        own + self.parts.iter().map(Record::trial_count).sum::<u64>()
    }

    /// The price over the lifetime.
    pub fn total_price(&self) -> Option<f64> {
        self.price.as_ref().map(|price| price.total(self.run.lifetime_seconds))
    }

    pub fn price_per_month(&self) -> Option<f64> {
        self.price.as_ref().map(|price| price.per_month(self.run.lifetime_seconds))
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    pub fn best_case(&self) -> Option<&Case> {
        self.cases.get(self.best?)
    }
}
