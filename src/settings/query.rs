//! What a PostgreSQL server is asked to do.

use super::choices::{Io, choice};
use super::read::Readahead;
use crate::units::size_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct QuerySettings {
    pub io: Io,
    pub page_size: u64,
    pub readahead: Readahead,
    /// The server settings that this case chose.
    pub server: BTreeMap<String, String>,
    pub task: Task,
    /// Which server runs it, where a run compares several.
    pub version: Option<String>,
}

/// One setting that a case chose.
#[derive(Clone, Debug, PartialEq)]
pub enum Chosen {
    Readahead(u64),
    Direct,
    Server { name: String, value: String },
}

impl Chosen {
    pub fn server(name: &str, value: impl ToString) -> Self {
        Self::Server { name: name.into(), value: value.to_string() }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Readahead(_) => "readahead",
            Self::Direct => "debug_io_direct",
            Self::Server { name, .. } => name,
        }
    }

    pub fn value(&self) -> String {
        match self {
            Self::Readahead(bytes) => size_text(*bytes),
            Self::Direct => "data".into(),
            Self::Server { value, .. } => value.clone(),
        }
    }
}

/// It caps `io_combine_limit`, and does nothing by itself, so it goes with that setting.
pub const COMBINE_CAP: &str = "io_max_combine_limit";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "workload", rename_all = "kebab-case")]
pub enum Task {
    /// Reads a whole relation.
    #[default]
    Count,
    /// Reads a whole relation that is in the page cache.
    CachedCount,
    /// Updates single rows, `rate` times a second.
    Updates { rate: u64, clients: u32 },
    /// Fetches some of the rows, by a plan that is forced on it.
    Range { rows: KeyRange, plan: QueryPlan },
}

/// A share of a table's rows, which are neighbours in one of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyRange {
    pub keys: Keys,
    pub share: f64,
}

choice!(Keys { Shuffled, PartlyOrdered });
choice!(QueryPlan { Sequential, Index, Bitmap });

impl QuerySettings {
    pub fn new(page_size: u64, task: Task) -> Self {
        Self { io: Io::Buffered, page_size, readahead: Readahead::NONE, server: BTreeMap::new(), task, version: None }
    }

    /// Each setting that it chose, less any that only lets another take effect.
    pub fn chosen(&self) -> Vec<Chosen> {
        let mut chosen: Vec<Chosen> = self.readahead.chosen().map(Chosen::Readahead).into_iter().collect();
        if self.io == Io::Direct {
            chosen.push(Chosen::Direct);
        }
        for (name, value) in &self.server {
            if name != COMBINE_CAP || !self.server.contains_key("io_combine_limit") {
                chosen.push(Chosen::server(name, value));
            }
        }
        chosen
    }

    pub fn choosing(mut self, all: &[Chosen]) -> Self {
        for chosen in all {
            match chosen {
                Chosen::Readahead(bytes) => self.readahead = Readahead::Set(*bytes),
                Chosen::Direct => self.io = Io::Direct,
                Chosen::Server { name, value } => self = self.with(name, value),
            }
        }
        self
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.server.insert(name.into(), value.to_string());
        self
    }
}
