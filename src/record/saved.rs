//! Cases as JSON holds them: one flat shape for every kind. That shape is a contract and the
//! program's types are not, so this is the only place that converts between the two.

use super::case::Case;
use super::damage::PageCounts;
use super::derived::{Summary, Warning, rederived};
use super::probe::Probe;
use super::role::Name;
use super::server::ServerTrial;
use super::trial::{CommitTrial, Counts, DataState, DeviceShare, Trial};
use super::write::{Stall, WriteTrial};
use crate::settings::{
    Auto, Cache, CommitSettings, Engine, Flush, Hint, Io, Pattern, PostgresReads, QuerySettings, ReadSettings,
    Readahead, Settings, SyncMethod, Task, Work, WriteSettings,
};
use crate::stats::Comparison;
use schemars::JsonSchema;
use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Stands in `engine` for a case that a server runs.
const POSTGRES: &str = "postgres";
/// Stands in `engine` for the case of `impact` that has no scan.
const NO_ENGINE: &str = "none";

/// The settings that took effect. Sizes are in bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename = "Settings")]
pub struct SavedSettings {
    /// An engine's name, or `postgres` for a case that a server runs.
    pub engine: String,
    pub io: Io,
    pub block_size: u64,
    pub depth: u32,
    pub threads: u32,
    #[schemars(with = "String")]
    pub cache: Cache,
    /// Null where none applies, or where the devices differ.
    pub readahead: Option<u64>,
    /// Whether the run set that readahead, rather than found it.
    sets_readahead: bool,
    pub advice: Hint,
    pub prefetch: u64,
    pub pattern: Pattern,
    pub run_length: u64,
    pub work: Work,
    pub sqpoll: bool,
    /// The pace in bytes a second; null for none.
    pub max_rate: Option<u64>,
    /// For `commit`: how each write is flushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<SyncMethod>,
    /// Which of these seqscan chose.
    auto: Auto,
    /// Each device's own depth, where they differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    device_depths: Vec<u32>,
    /// The server whose reads these copy, for `--postgres`. `threads` are then the processes that make the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub postgres: Option<PostgresReads>,
    /// For `write`: `none`, `background`, `each`, or a number of bytes as text.
    #[schemars(with = "Option<String>")]
    pub flush: Option<Flush>,
    /// For `write` and `commit`: the directory that was written in.
    pub directory: Option<String>,
    /// For `pg`: the server settings that this case chose.
    pub server: BTreeMap<String, String>,
    /// What a server did.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Task>,
    /// For `pg --bindir A,B`: which server ran it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
}

impl Default for SavedSettings {
    fn default() -> Self {
        Self::of_read(ReadSettings::default())
    }
}

impl SavedSettings {
    fn of_read(read: ReadSettings) -> Self {
        Self {
            engine: read.engine.to_string(),
            io: read.io,
            block_size: read.block_size,
            depth: read.depth,
            threads: read.threads,
            cache: read.cache,
            readahead: read.readahead.bytes(),
            sets_readahead: read.readahead.is_set(),
            advice: read.hint,
            prefetch: read.prefetch,
            pattern: read.pattern,
            run_length: read.run_length,
            work: read.work,
            sqpoll: read.sqpoll,
            max_rate: read.max_rate,
            method: None,
            auto: read.auto,
            device_depths: read.device_depths,
            postgres: read.postgres,
            flush: None,
            directory: None,
            server: BTreeMap::new(),
            task: None,
            server_version: None,
        }
    }

    pub fn of(settings: &Settings) -> Self {
        let common = ReadSettings {
            io: settings.io(),
            cache: settings.cache(),
            readahead: settings.readahead(),
            ..ReadSettings::default()
        };
        match settings.clone() {
            Settings::Read(read) => Self::of_read(read),
            Settings::Write(WriteSettings {
                engine, block_size, depth, pattern, run_length, flush, directory, ..
            }) => Self {
                flush: Some(flush),
                directory: Some(directory),
                ..Self::of_read(ReadSettings { engine, block_size, depth, pattern, run_length, ..common })
            },
            Settings::Commit(CommitSettings { method, block_size, threads, directory, .. }) => Self {
                method: Some(method),
                directory: Some(directory),
                ..Self::of_read(ReadSettings { block_size, threads, ..common })
            },
            Settings::Idle => Self { engine: NO_ENGINE.into(), ..Self::of_read(common) },
            Settings::Query(QuerySettings { page_size, server, task, version, .. }) => Self {
                engine: POSTGRES.into(),
                block_size: page_size,
                server,
                task: Some(task),
                server_version: version,
                ..Self::of_read(common)
            },
        }
    }

    fn typed(self) -> Result<Settings, value::Error> {
        let Self { io, block_size, depth, threads, cache, prefetch, pattern, run_length, work, sqpoll, .. } = self;
        let readahead = match self.readahead {
            Some(bytes) if self.sets_readahead => Readahead::Set(bytes),
            found => Readahead::Found(found),
        };
        if self.engine == POSTGRES {
            return Ok(QuerySettings {
                io,
                page_size: block_size,
                readahead,
                server: self.server,
                task: self.task.unwrap_or_default(),
                version: self.server_version,
            }
            .into());
        }
        if self.engine == NO_ENGINE {
            return Ok(Settings::Idle);
        }
        if let Some(method) = self.method {
            return Ok(CommitSettings {
                method,
                io,
                block_size,
                threads,
                directory: self.directory.unwrap_or_default(),
            }
            .into());
        }
        let engine = Engine::deserialize(self.engine.into_deserializer())?;
        Ok(match self.flush {
            Some(flush) => {
                let directory = self.directory.unwrap_or_default();
                WriteSettings { engine, io, block_size, depth, pattern, run_length, flush, directory }.into()
            }
            None => ReadSettings {
                engine,
                io,
                block_size,
                depth,
                threads,
                cache,
                readahead,
                hint: self.advice,
                prefetch,
                pattern,
                run_length,
                work,
                sqpoll,
                max_rate: self.max_rate,
                auto: self.auto,
                device_depths: self.device_depths,
                postgres: self.postgres,
            }
            .into(),
        })
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Trial")]
struct SavedTrial {
    #[serde(flatten)]
    common: Trial,
    #[serde(flatten)]
    pages: PageCounts,
    #[serde(flatten)]
    data: DataState,
    /// What was read from each device.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    devices: Vec<DeviceShare>,
    /// For `write`: the longest stalls, in order of time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stalls: Option<Vec<Stall>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    write: Option<WriteTrial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server: Option<ServerTrial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<CommitTrial>,
}

impl SavedTrial {
    fn of(trial: &Trial) -> Self {
        let mut common = trial.clone();
        match std::mem::take(&mut common.counts) {
            Counts::Read { data, pages, devices } => Self { common, data, pages, devices, ..Self::default() },
            Counts::Write { write, stalls } => {
                Self { common, write: Some(write), stalls: Some(stalls), ..Self::default() }
            }
            Counts::Commit(commit) => Self { common, commit: Some(commit), ..Self::default() },
            Counts::Query { data, tuples, server } => {
                let pages = PageCounts { tuples, ..PageCounts::default() };
                Self { common, data, pages, server: Some(server), ..Self::default() }
            }
        }
    }

    fn typed(self, settings: &Settings) -> Trial {
        let Self { common, pages, data, devices, stalls, write, server, commit } = self;
        let counts = match settings {
            Settings::Commit(_) => Counts::Commit(commit.unwrap_or_default()),
            Settings::Read(_) | Settings::Idle => Counts::Read { data, pages, devices },
            Settings::Write(settings) => Counts::Write {
                write: WriteTrial { flush: Some(settings.flush), ..write.unwrap_or_default() },
                stalls: stalls.unwrap_or_default(),
            },
            Settings::Query(_) => Counts::Query { data, tuples: pages.tuples, server: server.unwrap_or_default() },
        };
        Trial { counts, ..common }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Case")]
pub struct SavedCase {
    /// The part that the case plays in its command, the same on every machine; or its group in a
    /// config file.
    name: Option<String>,
    settings: SavedSettings,
    trials: Vec<SavedTrial>,
    /// The bad pages that a discarded trial met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    warmup_damage: Option<PageCounts>,
    /// What was tried before the trials, to see whether it would read faster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    probes: Vec<Probe>,
    #[serde(default, deserialize_with = "rederived")]
    summary: Summary,
    /// Against case 0, by the headline figure.
    #[serde(default, deserialize_with = "rederived")]
    versus_baseline: Option<Comparison>,
    #[serde(default)]
    warnings: Vec<Warning>,
}

impl SavedCase {
    fn of(case: &Case) -> Self {
        Self {
            name: case.name.as_ref().map(Name::to_string),
            settings: SavedSettings::of(&case.settings),
            trials: case.trials.iter().map(SavedTrial::of).collect(),
            warmup_damage: case.warmup_damage.clone(),
            probes: case.probes.clone(),
            summary: case.summary.clone(),
            versus_baseline: case.versus_baseline,
            warnings: case.warnings.clone(),
        }
    }

    /// Its name comes back as a label, since only the command tells whether it is a role.
    fn typed(self) -> Result<Case, value::Error> {
        let settings = self.settings.typed()?;
        Ok(Case {
            trials: self.trials.into_iter().map(|trial| trial.typed(&settings)).collect(),
            warmup_damage: self.warmup_damage,
            probes: self.probes,
            warnings: self.warnings,
            ..Case::labelled(self.name, settings)
        })
    }
}

pub mod cases {
    use super::{Case, SavedCase};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(cases: &[Case], json: S) -> Result<S::Ok, S::Error> {
        json.collect_seq(cases.iter().map(SavedCase::of))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Case>, D::Error> {
        Vec::<SavedCase>::deserialize(json)?.into_iter().map(|case| case.typed().map_err(de::Error::custom)).collect()
    }
}
