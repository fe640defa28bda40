//! Whether each setting that was asked for took effect.

use crate::analysis::ranking::versus;
use crate::analysis::summary::read_from_storage;
use crate::analysis::warner::Warner;
use crate::command::Command;
use crate::record::{Case, Code, Kind, Record};
use crate::remedy::{Flag, Remedy};
use crate::settings::{Cache, Engine, Hint, Pattern, ReadSettings, Readahead};
use crate::units::{figure, readahead_text, size_text};
use std::collections::BTreeMap;
use std::ops::Range;

/// Readaheads differ by a factor of two or more, so request sizes this close are the same.
const SAME_REQUEST_SIZE: Range<f64> = 0.85..1.18;
/// A queue that held less than this share of its depth is so far from full that the case's label misleads.
const NEARLY_EMPTY: f64 = 0.25;

pub fn readahead(case: &Case, record: &Record, warner: &mut Warner) {
    let Some(window) = case.settings.readahead().bytes() else { return };
    if let Some(found) = case.trials.iter().filter_map(|trial| trial.data()?.readahead).find(|&found| found != window) {
        let cause = format!(
            "Something else changed the readahead from {} to {}",
            readahead_text(window),
            readahead_text(found)
        );
        warner.warn(Code::ReadaheadChanged, cause, &[Remedy::plain("find what sets it, and measure again")]);
    }
    if let Some(server) = case.settings.postgres()
        && server.meets_readahead(window)
    {
        let cause = format!(
            "The real server may differ by a third or more: with chunks of {} and a readahead of {}, the kernel falls into a fast or a slow rhythm by chance",
            size_text(server.chunk_bytes()),
            size_text(window)
        );
        warner.warn(Code::Unsteady, cause, &[Remedy::plain("time the table itself with `seqscan pg`")]);
    }
    if !case.settings.readahead().is_set() || searches_readahead(record.kind()) {
        return;
    }
    if let Some(read) = case.settings.read()
        && read.postgres.is_none()
        && window > 0
        && read.block_size > window
    {
        let cause = format!("Reads of {} hide a readahead that is smaller than they are", size_text(read.block_size));
        warner.warn(Code::ReadaheadMasked, cause, &[Flag::BlockSize.set("8k")]);
    }
    let (why, remedies) = match case.settings.read() {
        Some(ReadSettings { cache: Cache::Warm, .. }) => ("the data is cached", vec![Flag::Cache.set("cold")]),
        Some(ReadSettings { hint: Hint::Random, .. }) => {
            ("random advice turns it off", vec![Flag::Advice.set("normal")])
        }
        _ if requests_ignore_readahead(case, record) => (
            "the disk's request size was the same at every value",
            vec![Remedy::plain("try smaller values"), Flag::BlockSize.set("8k")],
        ),
        _ => return,
    };
    warner.warn(Code::ReadaheadNoEffect, format!("The readahead had no effect: {why}"), &remedies);
}

/// In a search, a readahead without effect is a result, not a mistake of the user's.
fn searches_readahead(kind: Kind) -> bool {
    match kind {
        Kind::Tune => true,
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Stretches
        | Kind::Soak
        | Kind::PacedCommits
        | Kind::PageCost
        | Kind::Planner
        | Kind::Write
        | Kind::ServerScan
        | Kind::Updates
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Advise
        | Kind::Changes
        | Kind::Watch
        | Kind::Commit
        | Kind::Impact
        | Kind::Checkup
        | Kind::Compare => false,
    }
}

/// Whether the cases that differ from this one only in readahead all looked alike to the device.
fn requests_ignore_readahead(case: &Case, record: &Record) -> bool {
    let but_readahead = |case: &Case| case.settings.asked().with_readahead(Readahead::NONE);
    let own = but_readahead(case);
    let related =
        |other: &&Case| other.settings.readahead() != case.settings.readahead() && but_readahead(other) == own;
    let family: Vec<&Case> = record.cases.iter().filter(related).collect();
    !family.is_empty() && family.iter().all(|other| look_alike(other, case))
}

fn look_alike(one: &Case, other: &Case) -> bool {
    let (Some(own), Some(theirs)) = (one.summary.device_request_bytes, other.summary.device_request_bytes) else {
        return false;
    };
    SAME_REQUEST_SIZE.contains(&(own / theirs)) && !versus(one, other).is_some_and(|gap| gap.faster() || gap.slower())
}

pub fn ignored_flags(record: &Record, warner: &mut Warner) {
    for name in &record.run.ignored {
        let (why, remedy) = match name.as_str() {
            _ if record.kind() == Kind::Soak => ("each load is one unbroken trial", Remedy::plain("leave it out")),
            "depth" => ("the sync engine has one request in flight", Flag::Engine.set("uring")),
            "precision" => ("--repeat fixes the number of trials", Remedy::plain("leave one of the two out")),
            "sqpoll" => ("only io_uring has it", Flag::Engine.set("uring")),
            "run-length" => ("only random access has runs", Flag::Pattern.set("random")),
            "cache" | "advice" | "prefetch" | "flush" => {
                ("direct I/O bypasses the page cache", Flag::Io.set("buffered"))
            }
            "parallel-workers" => ("only PostgreSQL's scans have them", Remedy::plain("add --postgres")),
            "io-workers" if record.command != Command::Pg => {
                ("only PostgreSQL 18 has them", Remedy::plain("use --postgres 18"))
            }
            "io-workers" => ("only the worker method has them", Remedy::plain("use --io-method worker")),
            _ => (
                "this server's sequential scans do not use it",
                Remedy::plain("use PostgreSQL 18, with --io-method worker or io_uring"),
            ),
        };
        let code = if name == "depth" { Code::DepthIgnored } else { Code::SettingIgnored };
        // This one is a setting of the server. The others are flags.
        let dashes = if name == "effective_io_concurrency" { "" } else { "--" };
        warner.warn(code, format!("{dashes}{name} was ignored: {why}"), &[remedy]);
    }
}

pub fn unfilled_queue(case: &Case, warner: &mut Warner) {
    let Some(read) = case.settings.read() else { return };
    let asked_for_a_full_queue = read.depth > 1 && !read.auto.depth && read.max_rate.is_none();
    // Cached reads finish before the ring can count them, so they show less in flight than they have.
    let reaches_device = (!read.uses_page_cache() || read.pattern == Pattern::Random) && read_from_storage(case);
    if asked_for_a_full_queue
        && reaches_device
        && let Some(depth) = case.summary.achieved_depth
        && depth < NEARLY_EMPTY * f64::from(read.depth)
    {
        let cause = format!(
            "The queue never filled: only {} of {} reads were in flight, because the trial was too short or the CPU too slow",
            figure(depth),
            read.depth
        );
        warner.warn(Code::DepthIgnored, cause, &[Remedy::plain("use more data"), Flag::Threads.raise()]);
    }
}

pub fn missing_features(case: &Case, record: &Record, warner: &mut Warner) {
    // The kernel's two queues give a reason that names them, as in `io_uring is not available`.
    let queues = [Engine::Uring, Engine::Libaio].map(|engine| engine.abilities().label);
    for (feature, why) in &record.unavailable {
        let cause = if queues.contains(&feature.as_str()) {
            why.clone()
        } else {
            format!("The run left out {feature}, because {why}")
        };
        warner.warn(Code::FeatureUnavailable, cause, &[]);
    }
    // Each feature has the number of trials that lacked it, and the first one's reason.
    let mut missed: BTreeMap<&String, (usize, &String)> = BTreeMap::new();
    for (feature, why) in case.trials.iter().flat_map(|trial| &trial.features.unavailable) {
        let (count, _) = missed.entry(feature).or_insert((0, why));
        *count += 1;
    }
    for (feature, (count, why)) in missed {
        let all = case.trials.len();
        let which = if count < all { format!("{count} of {all} trials") } else { "The trials".into() };
        warner.warn(Code::FeatureUnavailable, format!("{which} ran without {feature}: {why}"), &[]);
    }
}
