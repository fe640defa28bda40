//! Short names for cases.

use crate::record::{Case, Role};
use crate::settings::{
    Cache, Engine, Flush, Hint, KeyRange, Pattern, ReadSettings, Readahead, Settings, Task, Work, WriteSettings,
};
use crate::units::{counted, pace_text, readahead_text, size_text};
use std::collections::{BTreeMap, BTreeSet};

/// One setting in words; empty where it does not apply.
struct Part {
    text: String,
    /// Too ordinary to mention unless it is what tells cases apart.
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
    [
        (Place::BlockSize, part(size_text(block_size), false)),
        (
            Place::Depth,
            only_if(engine.is_queued(), if depth == 0 { "auto depth".into() } else { format!("depth {depth}") }),
        ),
        (Place::Pattern, part(pattern, pattern == Pattern::Sequential)),
        (Place::RunLength, only_if(run_length > 1, format!("runs of {run_length}"))),
    ]
}

fn of_read(read: &ReadSettings) -> Parts {
    let cache =
        if let Cache::Share(_) = read.cache { format!("{} cached", read.cache) } else { read.cache.to_string() };
    let prefetch =
        if read.prefetch > 0 { format!("prefetch {}", size_text(read.prefetch)) } else { "no prefetch".into() };
    let work = if read.work == Work::None { "no page work".into() } else { read.work.to_string() };
    let own = [
        (Place::Engine, part(read.engine.abilities().label, false)),
        (Place::Io, part(read.io, false)),
        (
            Place::Threads,
            part(
                if read.threads == 0 { "auto threads".into() } else { counted(read.threads.into(), "thread") },
                read.threads == 1,
            ),
        ),
        (Place::Cache, part(cache, read.cache == Cache::Cold)),
        readahead(read.readahead),
        (Place::Hint, part(format!("advice {}", read.hint), read.hint == Hint::Normal)),
        (Place::Prefetch, part(prefetch, read.prefetch == 0)),
        (Place::Work, part(work, read.work == Work::None)),
        (Place::Sqpoll, only_if(read.sqpoll, "sqpoll")),
        (
            Place::Pace,
            part(
                read.max_rate.map_or("unpaced".into(), |rate| format!("paced to {}", pace_text(rate))),
                read.max_rate.is_none(),
            ),
        ),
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
    let own = [
        (Place::Engine, part(write.engine.abilities().label.replace("read", "write"), false)),
        (Place::Io, part(write.io, false)),
        (Place::Flush, part(flush, write.flush == Flush::None)),
        (Place::Directory, part(&write.directory, true)),
    ];
    own.into_iter()
        .chain(requests(write.engine, write.block_size, write.depth, write.pattern, write.run_length))
        .collect()
}

pub fn key_range(rows: KeyRange) -> String {
    format!("{}% {}", (rows.share * 1e6).round() / 1e4, rows.keys.to_string().replace('-', " "))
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
            let task = match query.task {
                Task::Range { rows, plan } => format!("{plan} scan of {}", key_range(rows)),
                _ => String::new(),
            };
            Parts::from([
                (Place::Engine, part("PostgreSQL", false)),
                (Place::Pattern, part(task, false)),
                (Place::Io, only_if(!settings.uses_page_cache(), query.io)),
                readahead(query.readahead),
                (Place::Server, part(chosen.join(" "), false)),
            ])
        }
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn full_label(settings: &Settings) -> String {
    join(parts(settings).into_values().filter(|part| !part.ordinary).map(|part| part.text))
}

/// Whether the setting at a place is what tells some cases apart.
fn varies(all: &[Parts], place: Place) -> bool {
    // A readahead that was only found is missing from direct cases, and that says nothing.
    let all_ordinary = all.iter().filter_map(|parts| parts.get(&place)).all(|part| part.ordinary);
    let texts = all.iter().map(|parts| parts.get(&place).map_or("", |part| &part.text));
    let mut texts = texts.filter(|text| !(all_ordinary && text.is_empty()));
    texts.next().is_some_and(|first| texts.any(|text| text != first))
}

/// Each case's settings, each with whether it varies.
fn compared(cases: &[&Case]) -> impl Iterator<Item = Vec<(Part, bool)>> {
    let all: Vec<Parts> = cases.iter().map(|case| parts(&case.settings)).collect();
    let mut varying: BTreeSet<Place> = all.iter().flat_map(Parts::keys).copied().collect();
    varying.retain(|&place| varies(&all, place));
    all.into_iter().map(move |parts| parts.into_iter().map(|(place, part)| (part, varying.contains(&place))).collect())
}

/// Cases with the names that they go by in a report.
pub struct Named<'a> {
    pub cases: Vec<&'a Case>,
    pub labels: Vec<String>,
}

impl<'a> Named<'a> {
    pub fn new(cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let cases: Vec<&Case> = cases.into_iter().collect();
        Self { labels: distinct(&cases), cases }
    }

    pub fn label_of(&self, case: &Case) -> &str {
        self.cases.iter().position(|&row| std::ptr::eq(row, case)).map_or("", |at| &self.labels[at])
    }
}

/// A name for each case, made of the settings that tell it from the others.
pub fn distinct(cases: &[&Case]) -> Vec<String> {
    let names =
        compared(cases).map(|parts| join(parts.into_iter().filter(|(_, varies)| *varies).map(|(part, _)| part.text)));
    let name = |(name, case): (String, &&Case)| match case.role().and_then(Role::title) {
        Some(title) => title.into(),
        None if name.is_empty() => full_label(&case.settings),
        None => name,
    };
    names.zip(cases).map(name).collect()
}

/// What all the cases have in common.
pub fn shared(cases: &[&Case]) -> String {
    join(
        compared(cases).take(1).flatten().filter(|(part, varies)| !varies && !part.ordinary).map(|(part, _)| part.text),
    )
}
