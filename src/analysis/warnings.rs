//! Reasons to doubt a case's figures. Each message gives the cause and the remedy.

use super::{read_from_storage, steadiness, versus};
use crate::record::{Case, Code, Command, Record, Trial, Warning};
use crate::settings::{Advice, Cache, Engine, Pattern, Settings};
use crate::units::{GIB, MIB, counted, figure, percent, readahead_text, size_text};
use std::collections::BTreeMap;

/// Drives and controllers have caches up to about this size.
pub const SMALL_DATASET: u64 = GIB;

pub fn of(case: &Case, record: &Record) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let warn = &mut |code, message| warnings.push(Warning { code, message });
    if record.command != Command::Write {
        cache_state(case, record, warn);
        data(case, record, warn);
        readahead(case, record, warn);
    }
    ignored(case, record, warn);
    features(case, record, warn);
    steadiness::check(case, record, warn);
    warnings
}

/// The highest that one amount reaches as a share of another, in any trial.
fn worst(case: &Case, pair: impl Fn(&Trial) -> Option<(u64, u64)>) -> Option<f64> {
    case.values(|trial| pair(trial).map(|(part, whole)| part as f64 / whole as f64)).into_iter().reduce(f64::max)
}

fn cache_state(case: &Case, record: &Record, warn: &mut impl FnMut(Code, String)) {
    let resident = |trial: &Trial| Some((trial.resident_bytes?, trial.extent_bytes?));
    let wanted = match case.settings.cache {
        Cache::Cold => return not_cold(case, record).into_iter().for_each(|message| warn(Code::NotCold, message)),
        Cache::AsIs => return,
        Cache::Warm => 1.0,
        Cache::Share(share) => share,
    };
    let found = case.values(|trial| resident(trial).map(|(part, whole)| part as f64 / whole as f64));
    let fetched = worst(case, |trial| Some((trial.device_bytes?, trial.bytes)));
    let remedy = "the data may not fit in memory; scan a part of it with FILE:RANGE";
    if let Some(share) = found.iter().find(|share| (*share - wanted).abs() > 0.05) {
        warn(
            Code::CacheShare,
            format!("{} of the data was cached at the start, not {}: {remedy}", percent(*share), percent(wanted)),
        );
    } else if let Some(share) = fetched.filter(|&share| wanted == 1.0 && share > 0.05) {
        warn(Code::CacheShare, format!("{} of a warm trial came from storage: {remedy}", percent(share)));
    } else if found.is_empty() && fetched.is_some() && wanted < 1.0 {
        warn(Code::CacheShare, "the kernel shows what is cached only to a file's owner, so the share is unchecked; run as the owner or root".into());
    }
}

fn not_cold(case: &Case, record: &Record) -> Option<String> {
    case.rate()?;
    if let Some(memory) =
        record.machine.filesystems.iter().find(|filesystem| matches!(filesystem.kind.as_str(), "tmpfs" | "ramfs"))
    {
        return Some(format!(
            "the {} at {} lives in memory, so this is the speed of memory; put the data on a disk",
            memory.kind, memory.mount_point
        ));
    }
    let hits = worst(case, |trial| Some((trial.server.as_ref()?.buffer_hit_bytes?, trial.bytes)));
    if let Some(share) = hits.filter(|&share| share > 0.02) {
        return Some(format!(
            "{} of the table stayed in shared_buffers; to empty them, connect as a superuser to PostgreSQL 17 or later with \
             an up-to-date pg_buffercache, or use a much larger table, or --scratch",
            percent(share)
        ));
    }
    let resident = worst(case, |trial| Some((trial.resident_bytes?, trial.extent_bytes?)));
    if let Some(share) = resident.filter(|&share| share > 0.02 && case.settings.uses_page_cache()) {
        return Some(format!(
            "{} of the data stayed cached after eviction, because another process maps or uses it; stop that, or use --io direct",
            percent(share)
        ));
    }
    // Holes are not fetched either, but they have their own warning.
    let unfetched = worst(case, |trial| {
        Some((
            trial.bytes.saturating_sub(trial.device_bytes?).saturating_sub(trial.sparse_bytes.unwrap_or(0)),
            trial.bytes,
        ))
    });
    match unfetched {
        Some(share) if share > 0.1 => Some(format!(
            "{} of the bytes did not come from storage: they were cached, compressed or read twice; use data that is idle and \
             uncompressed, and a --count below its size",
            percent(share)
        )),
        Some(_) => None,
        None => Some("bytes fetched from storage cannot be counted here, so a cache may have served them; use data several times larger than any cache".into()),
    }
}

fn data(case: &Case, record: &Record, warn: &mut impl FnMut(Code, String)) {
    if let Some(share) =
        worst(case, |trial| Some((trial.sparse_bytes?, trial.extent_bytes?))).filter(|&share| share > 0.01)
    {
        warn(
            Code::SparseData,
            format!(
                "{} of the data is holes or unwritten extents, which are read without I/O; use written data, as from `seqscan generate`",
                percent(share)
            ),
        );
    }
    if record.dataset.bytes < SMALL_DATASET
        && case.rate().is_some()
        && (case.settings.cache == Cache::Cold || read_from_storage(case))
    {
        let size = size_text(record.dataset.bytes);
        warn(
            Code::SmallDataset,
            format!(
                "{size} fits in the cache of a drive, controller or host, which cannot be emptied from here; use several GiB"
            ),
        );
    }
    if let Some(files) = case.trials.iter().map(|trial| trial.changed_files).max().filter(|&files| files > 0) {
        warn(
            Code::DataChanged,
            format!(
                "{} grew, shrank or vanished; totals are what was read. Use idle data for figures that repeat",
                counted(files, "file")
            ),
        );
    }
    if let Some(pages) =
        case.trials.iter().filter_map(|trial| trial.counts.unverified_pages).max().filter(|&pages| pages > 0)
    {
        warn(
            Code::UnverifiedPages,
            format!(
                "{} could not be verified: cut short, or failing but newer than the last checkpoint; run CHECKPOINT and scan again",
                counted(pages, "page")
            ),
        );
    }
    // Any busy server writes a little, so this looks for an amount that would show in the rate.
    let written = |trial: &Trial| trial.server.as_ref().and_then(|server| server.dirtied_bytes.max(server.wal_bytes));
    if let Some(bytes) = case
        .trials
        .iter()
        .filter_map(|trial| written(trial).filter(|&bytes| bytes > (trial.bytes / 100).min(16 * MIB)))
        .max()
    {
        warn(
            Code::DirtiedPages,
            format!(
                "the server dirtied pages or wrote WAL during a trial ({}), for hint bits or for other sessions; VACUUM the table and measure again",
                size_text(bytes)
            ),
        );
    }
}

fn readahead(case: &Case, record: &Record, warn: &mut impl FnMut(Code, String)) {
    let settings = &case.settings;
    let Some(window) = settings.readahead else { return };
    if let Some(found) = case.trials.iter().filter_map(|trial| trial.readahead).find(|&found| found != window) {
        let (found, window) = (readahead_text(found), readahead_text(window));
        warn(
            Code::ReadaheadChanged,
            format!("a trial ran at a readahead of {found}, not {window}; find what else sets it, and measure again"),
        );
    }
    if !settings.sets_readahead || record.command == Command::Tune {
        return;
    }
    if window > 0 && settings.block_size > window && settings.engine != Engine::Postgres {
        warn(
            Code::ReadaheadMasked,
            format!(
                "reads of {} widen a smaller readahead to their own size, and mask it; use --block-size 8k",
                size_text(settings.block_size)
            ),
        );
    }
    let unused = match settings {
        Settings { cache: Cache::Warm, .. } => Some("the data is cached; use --cache cold"),
        Settings { advice: Advice::Random, .. } => Some("--advice random turns it off; use --advice normal"),
        _ if requests_ignore_readahead(case, record) => Some(
            "the device's mean request size was the same at every value; the device may be at its largest request, or the reads too large or scattered. Try smaller values with sequential 8 KiB reads",
        ),
        _ => None,
    };
    if let Some(why) = unused {
        warn(Code::ReadaheadNoEffect, format!("readahead had no effect: {why}"));
    }
}

/// Whether the cases that differ from this one only in readahead all looked alike to the device.
fn requests_ignore_readahead(case: &Case, record: &Record) -> bool {
    let but_readahead = |case: &Case| Settings { readahead: None, ..case.settings.clone() };
    let own = but_readahead(case);
    let alike = |other: &&Case| {
        let sizes = other.summary.device_request_bytes.zip(case.summary.device_request_bytes);
        sizes.is_some_and(|(a, b)| (0.85..1.18).contains(&(a / b)))
            && !versus(other, case).is_some_and(|gap| gap.significant)
    };
    let family: Vec<&Case> = record
        .cases
        .iter()
        .filter(|other| other.settings.readahead != case.settings.readahead && but_readahead(other) == own)
        .collect();
    !family.is_empty() && family.iter().all(alike)
}

fn ignored(case: &Case, record: &Record, warn: &mut impl FnMut(Code, String)) {
    for flag in &record.run.ignored {
        let (code, why) = match flag.as_str() {
            "depth" => (Code::DepthIgnored, "the sync engine has one request in flight; use --engine uring"),
            "sqpoll" => (Code::SettingIgnored, "only --engine uring has it"),
            "run-length" => (Code::SettingIgnored, "it needs --pattern random"),
            "cache" | "advice" | "prefetch" | "flush" => {
                (Code::SettingIgnored, "direct I/O bypasses the page cache; use --io buffered")
            }
            "io-workers" => (Code::SettingIgnored, "only --io-method worker has them"),
            _ => (
                Code::SettingIgnored,
                "this server's sequential scans do not use it; PostgreSQL 18 does, with --io-method worker or io_uring",
            ),
        };
        let dashes = if flag.contains('_') { "" } else { "--" };
        warn(code, format!("{dashes}{flag} was ignored: {why}"));
    }
    // Page work and cached reads finish out of the ring's sight, so they show less than they have.
    let settings = &case.settings;
    let reaches_device =
        (!settings.uses_page_cache() || settings.pattern == Pattern::Random) && read_from_storage(case);
    if let Some(depth) = case
        .summary
        .achieved_depth
        .filter(|&depth| reaches_device && settings.depth > 1 && depth < 0.25 * f64::from(settings.depth))
    {
        let asked = settings.depth;
        warn(
            Code::DepthIgnored,
            format!(
                "{} of {asked} requests were in flight on average: the trial is too short, or the CPU too slow, to fill the queue; use more data or --threads",
                figure(depth)
            ),
        );
    }
}

fn features(case: &Case, record: &Record, warn: &mut impl FnMut(Code, String)) {
    for (feature, why) in &record.unavailable {
        warn(Code::FeatureUnavailable, format!("left out {feature}: {why}"));
    }
    let mut missed: BTreeMap<&String, (usize, &String)> = BTreeMap::new();
    for (feature, why) in case.trials.iter().flat_map(|trial| &trial.features.unavailable) {
        missed.entry(feature).or_insert((0, why)).0 += 1;
    }
    for (feature, (count, why)) in missed {
        let which = if count < case.trials.len() {
            format!(" in {count} of {} trials, which therefore differ", case.trials.len())
        } else {
            String::new()
        };
        warn(Code::FeatureUnavailable, format!("measured without {feature}{which}: {why}"));
    }
    let cached =
        worst(case, |trial| Some((trial.resident_bytes_after?.saturating_sub(trial.resident_bytes?), trial.bytes)));
    if let Some(share) = cached.filter(|&share| share > 0.5) {
        warn(
            Code::FeatureUnavailable,
            format!(
                "direct I/O went through the page cache for {} of the bytes, as on compressed or journalled files; use --io buffered",
                percent(share.min(1.0))
            ),
        );
    }
}
