//! The flags that take lists, and every combination of their values, in order.

use super::WriteSettings;
use super::choices::{Cache, Flush, Hint, Io, Pattern, Work};
use super::engine::Engine;
use super::parse::{self, AutoOr, auto_or, choice, choice_among, word_or};
use super::postgres::PostgresReads;
use super::read::{ReadSettings, Readahead, Tuned};
use crate::exit::refuse;
use crate::limits;
use crate::page::DEFAULT_SIZE;
use crate::units::{SECTOR, parse_count, parse_pace};
use anyhow::Result;

/// The help heading of the flags that a config file's group may set, besides readahead.
pub const CASES: &str = "Cases (each takes a comma list)";
/// A queued engine keeps this many writes in flight unless told otherwise, as the help of `--depth` says.
const WRITE_DEPTH: u32 = 16;
/// Many combinations turn out to be the same case, so there may be this many times the limit of them at first.
const COMBINATIONS_PER_CASE: usize = 20;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct ReadaheadFlags {
    /// The device's readahead, such as 8MiB or 0; needs root, and is put back afterwards
    #[arg(long, value_name = "LIST", help_heading = "Readahead", value_delimiter = ',', value_parser = parse::readahead)]
    readahead: Vec<u64>,
    /// The same in 512-byte sectors, as blockdev takes it: 16384 is 8 MiB
    #[arg(long, value_name = "LIST", help_heading = "Readahead", value_delimiter = ',', conflicts_with = "readahead")]
    #[arg(value_parser = |text: &str| parse_count(text, 0, limits::WINDOW / SECTOR).map(|sectors| sectors * SECTOR))]
    setra: Vec<u64>,
}

impl ReadaheadFlags {
    pub fn values(&self) -> Vec<Readahead> {
        self.readahead.iter().chain(&self.setra).map(|&bytes| Readahead::set_to(bytes)).collect()
    }
}

/// The ways of reading asked for. An empty list means the default.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct ReadAxes {
    /// How reads are issued [default: uring]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Engine>())]
    pub engine: Vec<Engine>,
    /// Whether reads use the page cache [default: direct; buffered for sync, or if another setting needs the cache]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Io>())]
    pub io: Vec<Io>,
    /// Bytes in each read [default: suited to the device; 8k for sync and for random reads]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::block_size)]
    pub block_size: Vec<u64>,
    /// Reads that each thread keeps in flight; auto finds the fewest that fill the storage [default: auto]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',')]
    #[arg(hide_possible_values = true, value_parser = auto_or(parse::depth))]
    pub depth: Vec<AutoOr>,
    /// Readers on each device; auto adds them while the rate rises [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',')]
    #[arg(hide_possible_values = true, value_parser = auto_or(parse::threads))]
    pub threads: Vec<AutoOr>,
    /// What is cached at the start: cold, warm, as-is, or a share such as 50% [default: cold]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = word_or(&["cold", "warm", "as-is"], Cache::parse))]
    pub cache: Vec<Cache>,
    /// What to tell the kernel to expect, by posix_fadvise [default: normal]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Hint>())]
    pub advice: Vec<Hint>,
    /// Ask the kernel for this much data ahead of the reader [default: 0]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::window)]
    pub prefetch: Vec<u64>,
    /// The order of the reads [default: sequential]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Pattern>())]
    pub pattern: Vec<Pattern>,
    /// Blocks read in order before the next random jump [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::run_length)]
    pub run_length: Vec<u64>,
    /// Verify each page (checksum), or count its tuples too (count) [default: none]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Work>())]
    pub work: Vec<Work>,
    /// Let a kernel thread poll io_uring's queue; --sqpoll=false,true compares
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub sqpoll: Vec<bool>,
    /// Pace the scan evenly, as in 50MB/s or 50MiB/s; none for no pace [default: none]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',')]
    #[arg(allow_hyphen_values = true, value_parser = parse_pace)]
    pub max_rate: Vec<Option<u64>>,
    #[command(flatten)]
    pub readahead: ReadaheadFlags,
}

/// The ways of writing asked for.
#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct WriteAxes {
    /// Bytes in each write
    #[arg(long, value_name = "LIST", default_value = "8k", help_heading = CASES, value_delimiter = ',', value_parser = parse::block_size)]
    pub block_size: Vec<u64>,
    /// The order of the writes
    #[arg(long, value_name = "LIST", default_value = "random", help_heading = CASES, value_delimiter = ',', value_parser = choice::<Pattern>())]
    pattern: Vec<Pattern>,
    /// Blocks written in order before the next random jump [default: 1]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::run_length)]
    run_length: Vec<u64>,
    /// Whether writes use the page cache
    #[arg(long, value_name = "LIST", default_value = "buffered", help_heading = CASES, value_delimiter = ',')]
    #[arg(value_parser = choice_among(|io: &Io| *io != Io::Dontcache))]
    io: Vec<Io>,
    /// How writes are issued
    #[arg(long, value_name = "LIST", default_value = "sync", help_heading = CASES, value_delimiter = ',')]
    #[arg(value_parser = choice_among(|engine: &Engine| engine.abilities().writes))]
    engine: Vec<Engine>,
    /// Writes in flight, for uring [default: 16]
    #[arg(long, value_name = "LIST", help_heading = CASES, value_delimiter = ',', value_parser = parse::depth)]
    depth: Vec<u32>,
    /// When to flush: none; after a size such as 256k; steadily, by a background thread; or after each write
    #[arg(long, value_name = "LIST", default_value = "none", help_heading = CASES, value_delimiter = ',')]
    #[arg(hide_possible_values = true, value_parser = word_or(&["none", "background", "each"], Flush::parse))]
    flush: Vec<Flush>,
}

/// Replaces each case by one copy for each value. With no values, the cases stay as they are.
pub fn cross<C: Clone, T: Clone>(cases: &mut Vec<C>, values: &[T], set: impl Fn(&mut C, T)) -> Result<()> {
    check_count(cases.len().saturating_mul(values.len()) / COMBINATIONS_PER_CASE)?;
    if values.is_empty() {
        return Ok(());
    }
    for case in std::mem::take(cases) {
        for value in values {
            let mut copy = case.clone();
            set(&mut copy, value.clone());
            cases.push(copy);
        }
    }
    Ok(())
}

pub(super) fn check_count(cases: usize) -> Result<()> {
    if cases > limits::CASES {
        refuse!("these lists make more cases than the limit of {}; shorten them", limits::CASES);
    }
    Ok(())
}

impl ReadAxes {
    /// Every combination, read as each of these servers does.
    pub fn combine_as(&self, servers: &[PostgresReads]) -> Result<Vec<ReadSettings>> {
        let (cache, pattern, readahead) = (self.cache.clone(), self.pattern.clone(), self.readahead.clone());
        if *self != (Self { cache, pattern, readahead, ..Self::default() }) {
            refuse!(
                "--postgres chooses how to read, so of the cases' flags it goes only with --cache, --pattern and --readahead; leave out the others"
            );
        }
        let mut cases = vec![ReadSettings::default()];
        cross(&mut cases, &self.cache, |case, cache| case.cache = cache)?;
        cross(&mut cases, &self.readahead.values(), |case, readahead| case.readahead = readahead)?;
        cross(&mut cases, &self.pattern, |case, pattern| case.pattern = pattern)?;
        cross(&mut cases, servers, |case, server| *case = case.as_postgres(server))?;
        Ok(cases)
    }

    /// Every combination, with the defaults of `scan` for what was not asked.
    pub fn combine(&self, tuned: Tuned, smallest_read: impl Fn(Io) -> u64) -> Result<Vec<ReadSettings>> {
        let readahead = self.readahead.values();
        let needs_cache = !readahead.is_empty()
            || self.advice.iter().any(|&hint| hint != Hint::Normal)
            || self.prefetch.iter().any(|&window| window > 0)
            || self.cache.iter().any(|cache| matches!(cache, Cache::Warm | Cache::Share(_)));
        let mut cases = vec![ReadSettings::automatic(tuned)];
        cross(&mut cases, &self.engine, |case, engine| case.engine = engine)?;
        for case in &mut cases {
            let abilities = case.engine.abilities();
            case.io = if needs_cache && abilities.io.contains(&Io::Buffered) { Io::Buffered } else { abilities.io[0] };
        }
        cross(&mut cases, &self.io, |case, io| case.io = io)?;
        cross(&mut cases, &self.block_size, |case, bytes| {
            case.block_size = bytes;
            case.auto.block_size = false;
        })?;
        cross(&mut cases, &self.depth, |case, depth| {
            case.depth = depth.unwrap_or(1);
            case.auto.depth = depth.is_none();
        })?;
        cross(&mut cases, &self.threads, |case, count| {
            case.threads = count.unwrap_or(1);
            case.auto.threads = count.is_none();
        })?;
        cross(&mut cases, &self.cache, |case, cache| case.cache = cache)?;
        cross(&mut cases, &readahead, |case, readahead| case.readahead = readahead)?;
        cross(&mut cases, &self.advice, |case, hint| case.hint = hint)?;
        cross(&mut cases, &self.prefetch, |case, window| case.prefetch = window)?;
        cross(&mut cases, &self.pattern, |case, pattern| case.pattern = pattern)?;
        cross(&mut cases, &self.run_length, |case, blocks| case.run_length = blocks)?;
        cross(&mut cases, &self.work, |case, work| case.work = work)?;
        cross(&mut cases, &self.sqpoll, |case, sqpoll| case.sqpoll = sqpoll)?;
        cross(&mut cases, &self.max_rate, |case, rate| *case = case.clone().paced(rate))?;
        let (direct, buffered) = (smallest_read(Io::Direct), smallest_read(Io::Buffered));
        for case in &mut cases {
            // A database reads one page at a random place, whatever the engine.
            if self.block_size.is_empty() && (!case.engine.is_queued() || case.pattern == Pattern::Random) {
                case.block_size = if case.io == Io::Direct { direct } else { buffered };
                case.auto.block_size = false;
            }
            if case.auto.depth {
                case.depth = case.first_depth(tuned);
                case.auto.depth = case.engine.is_queued();
            }
        }
        Ok(cases)
    }
}

impl WriteAxes {
    /// Every combination, in each of the directories.
    pub fn combine(&self, directories: &[String]) -> Result<Vec<WriteSettings>> {
        let mut cases = vec![WriteSettings {
            engine: Engine::Sync,
            io: Io::Buffered,
            block_size: DEFAULT_SIZE,
            depth: 1,
            pattern: Pattern::Random,
            run_length: 1,
            flush: Flush::None,
            directory: String::new(),
        }];
        cross(&mut cases, &self.engine, |case, engine| {
            case.engine = engine;
            case.depth = WRITE_DEPTH.min(engine.abilities().most_depth);
        })?;
        cross(&mut cases, &self.io, |case, io| case.io = io)?;
        cross(&mut cases, &self.block_size, |case, bytes| case.block_size = bytes)?;
        cross(&mut cases, &self.depth, |case, depth| case.depth = depth)?;
        cross(&mut cases, &self.pattern, |case, pattern| case.pattern = pattern)?;
        cross(&mut cases, &self.run_length, |case, blocks| case.run_length = blocks)?;
        cross(&mut cases, &self.flush, |case, flush| case.flush = flush)?;
        cross(&mut cases, directories, |case, directory| case.directory = directory)?;
        Ok(cases)
    }
}
