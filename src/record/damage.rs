//! What verifying pages found, and what it could not look at.

use crate::page::Fault;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Null without page work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PageCounts {
    pub pages: Option<u64>,
    pub tuples: Option<u64>,
    pub bad_pages: Option<u64>,
    /// Pages whose checksum was verified, not only their header.
    pub checksummed_pages: Option<u64>,
    /// Pages that were cut short, or that a server kept changing.
    pub unverified_pages: Option<u64>,
    /// Pages of zeros, which count as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blank_pages: Option<u64>,
    /// Pages that are encrypted, or in the layout of a fork of PostgreSQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown_layout_pages: Option<u64>,
    /// The first of the bad pages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad: Vec<BadPage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad_files: Vec<BadFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BadPage {
    pub file: String,
    /// Within the file, as pg_checksums counts.
    pub block: u64,
    pub fault: Fault,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BadFile {
    pub file: String,
    /// Its schema and name, where the catalog could be read.
    pub relation: Option<String>,
    pub bad_pages: u64,
    /// The first of its runs of bad blocks.
    pub ranges: Vec<BadRange>,
}

/// Both ends are bad.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BadRange {
    pub first: u64,
    pub last: u64,
    pub fault: Fault,
}

/// What was learnt about the files before their pages were read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verification {
    /// Whether the `_fsm`, `_vm` and `_init` forks were left out.
    pub skipped_forks: bool,
    /// Whether some files have no control file to say that checksums are on.
    pub without_control: bool,
    /// Whether a cluster is neither seen to be running nor cleanly shut down.
    pub needs_recovery: bool,
    /// The first of the files that are wrong as a whole.
    pub flaws: Vec<Flaw>,
    pub flaw_count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub file: String,
    pub relation: Option<String>,
    #[serde(flatten)]
    pub kind: FlawKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum FlawKind {
    /// The file ends `bytes` into a block.
    PartialPage { block: u64, bytes: u64 },
    /// A segment that is longer than a full one, or shorter though another follows.
    WrongLength { bytes: u64, expected: u64 },
    /// It is not there, though a later segment is.
    MissingSegment,
    /// A control file that fails its CRC.
    ControlFile,
}
