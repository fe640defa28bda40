//! How each version of PostgreSQL reads a table, at its default settings. docs/postgresql.md gives the sources.

use super::choices::Pattern;
use super::parse;
use crate::page::DEFAULT_SIZE;
use crate::units::{GIB, KIB, MIB, Parsed, listed, parse_count};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

pub const KNOWN_VERSIONS: RangeInclusive<u32> = 13..=18;
/// A table of this size or more is scanned in the largest chunks, so it stands for any large table.
pub const LARGE_TABLE: u64 = 100 * GIB;
/// The defaults of `max_parallel_workers_per_gather` and `io_workers`.
const USUAL_PARALLEL_WORKERS: u32 = 2;
const USUAL_IO_WORKERS: u32 = 3;
/// The server's own limit on `io_workers`.
const MOST_IO_WORKERS: u64 = 32;
/// Each process becomes a thread, and this leaves room for the leader within the limit on those.
const MOST_PARALLEL_WORKERS: u64 = crate::limits::THREADS as u64 - 1;
/// The default of `io_combine_limit`.
const COMBINED_READ: u64 = 128 * KIB;
/// A parallel scan cuts a table into about this many chunks, of at most this size.
const CHUNKS_PER_TABLE: u64 = 2048;
const LARGEST_CHUNK: u64 = 64 * MIB;
/// The planner gives a table of this size one worker, and one more each time that it triples.
const SMALLEST_PARALLEL_TABLE: u64 = 8 * MIB;

/// The server whose reads a case copies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PostgresReads {
    pub version: u32,
    /// The workers beside the leader.
    pub parallel_workers: u32,
    /// 0 before version 18.
    pub io_workers: u32,
    /// The size of the table, which sets that of a parallel scan's chunks.
    pub table_bytes: u64,
}

impl PostgresReads {
    /// The processes that work on the rows.
    pub fn processes(self) -> u32 {
        self.parallel_workers.saturating_add(1)
    }

    /// The processes that make the system calls.
    pub fn readers(self) -> u32 {
        if self.io_workers > 0 { self.io_workers } else { self.processes() }
    }

    pub fn serial(self) -> Self {
        Self { parallel_workers: 0, ..self }
    }

    /// The most that one call reads. Scans join neighbouring pages from version 17 on, and bitmap scans from 18.
    pub fn longest_read(self, pattern: Pattern) -> u64 {
        let joins_from = if pattern == Pattern::Sequential { 17 } else { 18 };
        if self.version >= joins_from { COMBINED_READ } else { DEFAULT_SIZE }
    }

    /// How much of the table a process of a parallel scan takes at a time. Version 13 takes single pages.
    pub fn chunk_bytes(self) -> u64 {
        if self.version < 14 {
            return DEFAULT_SIZE;
        }
        let pages = (self.table_bytes / DEFAULT_SIZE / CHUNKS_PER_TABLE).next_power_of_two();
        (pages * DEFAULT_SIZE).min(LARGEST_CHUNK)
    }

    /// Whether one window of this readahead holds just one or two chunks. Which process then sets off the next window
    /// is a matter of timing, and decides the rate.
    pub fn meets_readahead(self, readahead: u64) -> bool {
        self.parallel_workers > 0 && (readahead / 2..=readahead).contains(&self.chunk_bytes())
    }

    /// The data that gives every process a chunk.
    pub fn bytes_for_all(self) -> u64 {
        if self.parallel_workers == 0 { 0 } else { u64::from(self.processes()) * self.chunk_bytes() }
    }
}

/// A minor version, as in `17.2`, is taken for its major one.
pub fn parse_version(text: &str) -> Parsed<u32> {
    let major = text.trim().split('.').next().unwrap_or_default();
    match major.parse() {
        Ok(version) if KNOWN_VERSIONS.contains(&version) => Ok(version),
        _ => Err(format!("seqscan knows how these versions read: {}", known_versions())),
    }
}

pub fn known_versions() -> String {
    listed(KNOWN_VERSIONS.map(|version| version.to_string()))
}

fn parse_parallel_workers(text: &str) -> Parsed<u32> {
    parse_count(text, 0, MOST_PARALLEL_WORKERS).map(|workers| workers as u32)
}

fn parse_io_workers(text: &str) -> Parsed<u32> {
    parse_count(text, 1, MOST_IO_WORKERS).map(|workers| workers as u32)
}

/// What the flags say about a server, besides its version.
#[derive(clap::Args, Clone, Copy, Default, PartialEq)]
#[group(skip)]
pub struct ServerShape {
    /// Parallel workers beside the leader [default: 2, or fewer for a table under 24MiB]
    #[arg(long, value_name = "N", help_heading = AS_POSTGRES, value_parser = parse_parallel_workers)]
    pub parallel_workers: Option<u32>,
    /// I/O workers, from version 18 on [default: 3]
    #[arg(long, value_name = "N", help_heading = AS_POSTGRES, value_parser = parse_io_workers)]
    pub io_workers: Option<u32>,
    /// Forecast a scan of a table of this size, such as 800GiB; it also sets the size of a parallel scan's chunks
    #[arg(long = "table-size", value_name = "SIZE", help_heading = AS_POSTGRES, value_parser = parse::table_size)]
    pub table_bytes: Option<u64>,
}

/// The help heading of these flags.
pub const AS_POSTGRES: &str = "Reading as PostgreSQL does";

impl From<PostgresReads> for ServerShape {
    fn from(PostgresReads { parallel_workers, io_workers, table_bytes, .. }: PostgresReads) -> Self {
        Self { parallel_workers: Some(parallel_workers), io_workers: Some(io_workers), table_bytes: Some(table_bytes) }
    }
}

impl ServerShape {
    /// `usual_table_bytes` stands in where no size was given.
    pub fn of_version(self, version: u32, usual_table_bytes: u64) -> PostgresReads {
        let table_bytes = self.table_bytes.unwrap_or(usual_table_bytes).max(DEFAULT_SIZE);
        let planned_workers = (table_bytes / SMALLEST_PARALLEL_TABLE).checked_ilog(3).map_or(0, |more| more + 1);
        PostgresReads {
            version,
            parallel_workers: self.parallel_workers.unwrap_or(USUAL_PARALLEL_WORKERS.min(planned_workers)),
            io_workers: if version >= 18 { self.io_workers.unwrap_or(USUAL_IO_WORKERS) } else { 0 },
            table_bytes,
        }
    }

    /// The flags that were given, but mean nothing to any of these versions.
    pub fn ignored_by(self, versions: &[u32]) -> Vec<String> {
        let mut ignored = Vec::new();
        if self.parallel_workers.is_some() && versions.is_empty() {
            ignored.push("parallel-workers".into());
        }
        if self.io_workers.is_some() && versions.iter().all(|&version| version < 18) {
            ignored.push("io-workers".into());
        }
        ignored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_and_workers_follow_the_table() {
        let of = |version, bytes| ServerShape::default().of_version(version, bytes);
        let chunks = [MIB, 470 * MIB, 4300 * MIB, LARGE_TABLE, u64::MAX].map(|bytes| of(15, bytes).chunk_bytes());
        assert_eq!(chunks, [8 * KIB, 256 * KIB, 4 * MIB, 64 * MIB, 64 * MIB]);
        assert_eq!(of(13, LARGE_TABLE).chunk_bytes(), 8 * KIB);
        assert_eq!([7, 8, 23, 24, 9999].map(|mib| of(17, mib * MIB).parallel_workers), [0, 1, 1, 2, 2]);
        assert_eq!([17, 18].map(|version| of(version, MIB).readers()), [1, 3]);
    }

    #[test]
    fn a_version_is_read_as_typed_and_an_unknown_one_is_refused_with_the_known() {
        assert_eq!([" 17", "17.2"].map(parse_version), [Ok(17), Ok(17)]);
        for unknown in ["12", "19", "9.6", "", "latest"] {
            assert!(parse_version(unknown).unwrap_err().contains("13, 14, 15, 16, 17 and 18"));
        }
    }
}
