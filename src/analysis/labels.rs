//! Short names for cases.

use crate::record::{Case, Role};
use crate::settings::{
    Cache, Engine, Flush, Hint, KeyRange, Pattern, PostgresReads, ReadSettings, Readahead, Settings, Task, Work,
    WriteSettings,
};
use crate::units::{counted, pace_text, readahead_text, size_text};
use std::collections::{BTreeMap, BTreeSet};

/// One setting in words. The text is empty where it does not apply.
struct Part {
    text: String,
    /// An ordinary value is mentioned only if it is what tells cases apart.
    ordinary: bool,
}

fn part(text: impl ToString, ordinary: bool) -> Part {
    Part { text: text.to_string(), ordinary }
}

fn only_if(applies: bool, text: impl ToString) -> Part {
    part(if applies { text.to_string() } else { String::new() }, false)
}

/// Where each setting stands in a label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Engine,
    Method,
    Io,
    BlockSize,
    Depth,
    Threads,
    Cache,
    Readahead,
    Hint,
    Prefetch,
    Pattern,
    RunLength,
    Work,
    Sqpoll,
    Pace,
    Flush,
    Directory,
    Server,
}

type Parts = BTreeMap<Place, Part>;

fn readahead(readahead: Readahead) -> (Place, Part) {
    let text = readahead.bytes().map(|bytes| format!("readahead {}", readahead_text(bytes)));
    (Place::Readahead, part(text.unwrap_or_default(), !readahead.is_set()))
}

fn requests(engine: Engine, block_size: u64, depth: u32, pattern: Pattern, run_length: u64) -> [(Place, Part); 4] {
    let depth = if depth == 0 { "auto depth".into() } else { format!("depth {depth}") };
    [
        (Place::BlockSize, part(size_text(block_size), false)),
        (Place::Depth, only_if(engine.is_queued(), depth)),
        (Place::Pattern, part(pattern, pattern == Pattern::Sequential)),
        (Place::RunLength, only_if(run_length > 1, format!("runs of {run_length}"))),
    ]
}

fn cache(cache: Cache) -> (Place, Part) {
    let text = if let Cache::Share(_) = cache { format!("{cache} cached") } else { cache.to_string() };
    (Place::Cache, part(text, cache == Cache::Cold))
}

fn of_postgres_reads(read: &ReadSettings, server: PostgresReads) -> Parts {
    let workers = match server.parallel_workers {
        0 => "serial".into(),
        count => format!("with {}", counted(count.into(), "parallel worker")),
    };
    let is_bitmap = read.pattern == Pattern::Random;
    Parts::from([
        (Place::Engine, part(format!("PostgreSQL {}", server.version), false)),
        (Place::Method, only_if(is_bitmap, "bitmap scan")),
        (Place::Threads, only_if(!is_bitmap, workers)),
        cache(read.cache),
        readahead(read.readahead),
    ])
}

fn of_read(read: &ReadSettings) -> Parts {
    if let Some(server) = read.postgres {
        return of_postgres_reads(read, server);
    }
    let prefetch =
        if read.prefetch > 0 { format!("prefetch {}", size_text(read.prefetch)) } else { "no prefetch".into() };
    let work = if read.work == Work::None { "no page work".into() } else { read.work.to_string() };
    let threads = if read.threads == 0 { "auto threads".into() } else { counted(read.threads.into(), "thread") };
    let pace = read.max_rate.map_or("unpaced".into(), |rate| format!("paced to {}", pace_text(rate)));
    let own = [
        (Place::Engine, part(read.engine.abilities().label, false)),
        (Place::Io, part(read.io, false)),
        (Place::Threads, part(threads, read.threads == 1)),
        cache(read.cache),
        readahead(read.readahead),
        (Place::Hint, part(format!("advice {}", read.hint), read.hint == Hint::Normal)),
        (Place::Prefetch, part(prefetch, read.prefetch == 0)),
        (Place::Work, part(work, read.work == Work::None)),
        (Place::Sqpoll, only_if(read.sqpoll, "sqpoll")),
        (Place::Pace, part(pace, read.max_rate.is_none())),
    ];
    own.into_iter().chain(requests(read.engine, read.block_size, read.depth, read.pattern, read.run_length)).collect()
}

fn of_write(write: &WriteSettings) -> Parts {
    let flush = match write.flush {
        Flush::None => "no flushing".into(),
        Flush::After(bytes) => format!("flushing every {}", size_text(bytes)),
        Flush::Background => "background flushing".into(),
        Flush::Each => "flushing each write".into(),
    };
    let engine = if write.engine == Engine::Sync { "write(2)" } else { write.engine.abilities().label };
    let own = [
        (Place::Engine, part(engine, false)),
        (Place::Io, part(write.io, false)),
        (Place::Flush, part(flush, write.flush == Flush::None)),
        (Place::Directory, part(&write.directory, true)),
    ];
    own.into_iter()
        .chain(requests(write.engine, write.block_size, write.depth, write.pattern, write.run_length))
        .collect()
}

pub fn key_range(rows: KeyRange) -> String {
    // Rounding to four decimals hides the error of floating point.
    let percent = (rows.share * 1e6).round() / 1e4;
    format!("{percent}% {}", rows.keys.to_string().replace('-', " "))
}

fn parts(settings: &Settings) -> Parts {
    match settings {
        Settings::Read(read) => of_read(read),
        Settings::Write(write) => of_write(write),
        Settings::Commit(commit) => Parts::from([
            (Place::Method, part(commit.method, false)),
            (Place::Io, part(commit.io, false)),
            (Place::BlockSize, part(size_text(commit.block_size), false)),
            (Place::Threads, part(counted(commit.threads.into(), "writer"), false)),
            (Place::Directory, part(&commit.directory, true)),
        ]),
        Settings::Idle => Parts::from([(Place::Engine, part("no scan", false))]),
        Settings::Query(query) => {
            let chosen: Vec<String> = query.server.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let server = query.version.as_ref().map_or("PostgreSQL".into(), |version| format!("PostgreSQL {version}"));
            let task = match query.task {
                Task::Range { rows, plan } => format!("{plan} scan of {}", key_range(rows)),
                Task::CachedCount => "scan of a cached table".into(),
                Task::Count | Task::Updates { .. } => String::new(),
            };
            Parts::from([
                (Place::Engine, part(server, false)),
                (Place::Pattern, part(task, false)),
                (Place::Io, only_if(!settings.uses_page_cache(), query.io)),
                readahead(query.readahead),
                (Place::Server, part(chosen.join(" "), false)),
            ])
        }
    }
}

/// The wanted parts, as one label.
fn join(parts: &Parts, wanted: impl Fn(Place, &Part) -> bool) -> String {
    let mut words = Vec::new();
    for (&place, part) in parts {
        if !part.text.is_empty() && wanted(place, part) {
            words.push(part.text.as_str());
        }
    }
    words.join(" ")
}

pub fn full_label(settings: &Settings) -> String {
    join(&parts(settings), |_, part| !part.ordinary)
}

/// Whether the setting at a place is what tells some cases apart.
fn varies(all: &[Parts], place: Place) -> bool {
    let mut texts: BTreeSet<&str> = all.iter().map(|parts| parts.get(&place).map_or("", |part| &part.text)).collect();
    // A readahead that was only found is missing from direct cases, and that says nothing.
    if all.iter().filter_map(|parts| parts.get(&place)).all(|part| part.ordinary) {
        texts.remove("");
    }
    texts.len() > 1
}

fn varying_places(all: &[Parts]) -> BTreeSet<Place> {
    let mut places: BTreeSet<Place> = all.iter().flat_map(Parts::keys).copied().collect();
    places.retain(|&place| varies(all, place));
    places
}

/// Some of a record's cases, with the names that tell them apart.
pub struct Named {
    /// Their indexes among the record's cases.
    pub indexes: Vec<usize>,
    labels: Vec<String>,
}

impl Named {
    pub fn new(cases: &[Case], indexes: Vec<usize>) -> Self {
        let chosen: Vec<&Case> = indexes.iter().map(|&index| &cases[index]).collect();
        Self { labels: distinct(&chosen), indexes }
    }

    /// The name of the record's case at `index`.
    pub fn label_of(&self, index: usize) -> &str {
        self.indexes.iter().position(|&own| own == index).map_or("", |at| &self.labels[at])
    }
}

/// A name for each case, made of the settings that tell it from the others.
pub fn distinct(cases: &[&Case]) -> Vec<String> {
    let all: Vec<Parts> = cases.iter().map(|case| parts(&case.settings)).collect();
    let varying = varying_places(&all);
    let mut names = Vec::new();
    for (case, parts) in cases.iter().zip(&all) {
        let differences = join(parts, |place, _| varying.contains(&place));
        names.push(match case.role().and_then(Role::title) {
            Some(title) => title.into(),
            None if differences.is_empty() => full_label(&case.settings),
            None => differences,
        });
    }
    names
}

/// What all the cases have in common.
pub fn shared(cases: &[&Case]) -> String {
    let all: Vec<Parts> = cases.iter().map(|case| parts(&case.settings)).collect();
    let Some(first) = all.first() else { return String::new() };
    let varying = varying_places(&all);
    join(first, |place, part| !varying.contains(&place) && !part.ordinary)
}
