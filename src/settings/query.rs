//! What a PostgreSQL server is asked to do.

use super::choices::{Io, choice};
use super::read::Readahead;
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "workload", rename_all = "kebab-case")]
pub enum Task {
    /// Reads a whole relation.
    #[default]
    Count,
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
        Self { io: Io::Buffered, page_size, readahead: Readahead::NONE, server: BTreeMap::new(), task }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.server.insert(name.into(), value.to_string());
        self
    }
}
