//! The ways of committing, and the flags that choose them.

use super::axes::{CASES, cross};
use super::choices::{Io, SyncMethod};
use super::parse::{self, choice, choice_among};
use crate::page::DEFAULT_SIZE;
use anyhow::Result;

/// Overwriting the next block of a log and flushing it, over and over.
#[derive(Clone, Debug, PartialEq)]
pub struct CommitSettings {
    pub method: SyncMethod,
    pub io: Io,
    pub block_size: u64,
    pub threads: u32,
    pub directory: String,
}

impl CommitSettings {
    /// As PostgreSQL commits by default.
    pub fn usual(directory: String) -> Self {
        Self { method: SyncMethod::Fdatasync, io: Io::Buffered, block_size: DEFAULT_SIZE, threads: 1, directory }
    }
}

#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct CommitAxes {
    /// How each write is flushed, by its name in wal_sync_method [default: fdatasync]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<SyncMethod>())]
    pub method: Vec<SyncMethod>,
    /// Whether writes use the page cache [default: buffered]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',')]
    #[arg(value_parser = choice_among(|io: &Io| *io != Io::Dontcache))]
    pub io: Vec<Io>,
    /// Bytes in each commit [default: 8k]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::block_size)]
    pub block_size: Vec<u64>,
    /// Writers that commit at once [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::threads)]
    pub threads: Vec<u32>,
}

impl CommitAxes {
    /// Every combination, in each of the directories.
    pub fn combine(&self, directories: &[String]) -> Result<Vec<CommitSettings>> {
        let mut cases = vec![CommitSettings::usual(String::new())];
        cross(&mut cases, &self.method, |case, method| case.method = method)?;
        cross(&mut cases, &self.io, |case, io| case.io = io)?;
        cross(&mut cases, &self.block_size, |case, bytes| case.block_size = bytes)?;
        cross(&mut cases, &self.threads, |case, threads| case.threads = threads)?;
        cross(&mut cases, directories, |case, directory| case.directory = directory)?;
        Ok(cases)
    }
}
