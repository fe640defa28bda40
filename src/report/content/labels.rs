//! Short names for cases.

use crate::record::Case;
use crate::settings::{Advice, Cache, Engine, Flush, Pattern, Settings, Work};
use crate::units::{counted, readahead_text, size_text};

/// One setting in words; empty where it does not apply.
struct Part {
    text: String,
    /// Too ordinary to mention unless it is what tells cases apart.
    ordinary: bool,
}

fn parts(settings: &Settings) -> Vec<Part> {
    let part = |text: String, ordinary| Part { text, ordinary };
    let (writes, server) = (settings.flush.is_some(), settings.engine == Engine::Postgres);
    let engine = match settings.engine {
        Engine::Sync if writes => "write(2)",
        Engine::Sync => "read(2)",
        Engine::Uring => "io_uring",
        Engine::TokioUring => "tokio-uring",
        Engine::Postgres => "PostgreSQL",
    };
    let when = |applies: bool, text: String| if applies { text } else { String::new() };
    let chosen: Vec<String> = settings.server.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let flush = match settings.flush {
        Some(Flush::After(bytes)) => format!("flush after {}", size_text(bytes)),
        other => other.map(|flush| format!("flush {flush}")).unwrap_or_default(),
    };
    let cache = if let Cache::Share(_) = settings.cache {
        format!("{} cached", settings.cache)
    } else {
        settings.cache.to_string()
    };
    let readahead = settings.readahead.map(|bytes| format!("readahead {}", readahead_text(bytes)));
    vec![
        part(engine.into(), false),
        part(when(!server || !settings.uses_page_cache(), settings.io.to_string()), false),
        part(when(!server, size_text(settings.block_size)), false),
        part(when(settings.engine.has_ring(), format!("×{}", settings.depth)), false),
        part(counted(settings.threads.into(), "thread"), settings.threads == 1),
        part(cache, settings.cache == Cache::Cold || writes),
        part(readahead.unwrap_or_default(), !settings.sets_readahead),
        part(format!("advice {}", settings.advice), settings.advice == Advice::Normal),
        part(
            if settings.prefetch > 0 {
                format!("prefetch {}", size_text(settings.prefetch))
            } else {
                "no prefetch".into()
            },
            settings.prefetch == 0,
        ),
        part(settings.pattern.to_string(), settings.pattern == Pattern::Sequential),
        part(when(settings.run_length > 1, format!("runs of {}", settings.run_length)), false),
        part(
            if settings.work == Work::None { "no page work".into() } else { settings.work.to_string() },
            settings.work == Work::None,
        ),
        part(when(settings.sqpoll, "sqpoll".into()), false),
        part(flush, settings.flush == Some(Flush::None)),
        part(settings.directory.clone().unwrap_or_default(), true),
        part(chosen.join(" "), false),
    ]
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn full_label(settings: &Settings) -> String {
    join(parts(settings).into_iter().filter(|part| !part.ordinary).map(|part| part.text))
}

/// Whether the setting at a place is what tells some cases apart.
fn varies(all: &[Vec<Part>], at: usize) -> bool {
    // A readahead that was only found is missing from direct cases, and that says nothing.
    let all_ordinary = all.iter().all(|parts| parts[at].ordinary);
    let mut texts = all.iter().map(|parts| &parts[at].text).filter(|text| !(all_ordinary && text.is_empty()));
    texts.next().is_some_and(|first| texts.any(|text| text != first))
}

/// Each case's settings, each with whether it varies.
fn compared(cases: &[&Case]) -> impl Iterator<Item = Vec<(Part, bool)>> {
    let all: Vec<Vec<Part>> = cases.iter().map(|case| parts(&case.settings)).collect();
    let varying: Vec<bool> = (0..all.first().map_or(0, Vec::len)).map(|at| varies(&all, at)).collect();
    all.into_iter().map(move |parts| parts.into_iter().zip(varying.clone()).collect())
}

/// A name for each case, made of the settings that tell it from the others.
pub fn distinct(cases: &[&Case]) -> Vec<String> {
    let names =
        compared(cases).map(|parts| join(parts.into_iter().filter(|(_, varies)| *varies).map(|(part, _)| part.text)));
    names.zip(cases).map(|(name, case)| if name.is_empty() { full_label(&case.settings) } else { name }).collect()
}

/// What all the cases have in common.
pub fn shared(cases: &[&Case]) -> String {
    join(
        compared(cases).take(1).flatten().filter(|(part, varies)| !varies && !part.ordinary).map(|(part, _)| part.text),
    )
}
