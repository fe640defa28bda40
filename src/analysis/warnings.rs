//! Reasons to doubt a case's figures. Each message gives the cause and the remedy.

use super::ranking::versus;
use super::steadiness;
use super::summary::read_from_storage;
use super::warner::Warner;
use crate::command::Command;
use crate::record::{Bottleneck, Case, Code, DataState, Record, Trial, Warning};
use crate::remedy::{Flag, Remedy};
use crate::settings::{Cache, Hint, Pattern, ReadSettings, Readahead, SyncMethod, Task};
use crate::units::{GIB, MIB, counted, figure, percent, readahead_text, size_text};
use std::collections::BTreeMap;

/// Drives and controllers have caches up to about this size.
pub const SMALL_DATASET: u64 = GIB;

pub fn of(case: &Case, record: &Record) -> Vec<Warning> {
    let mut warner = Warner::new(record.command, &case.warnings);
    // The other checks are of a rate in MB/s, which these do not have.
    if case.settings.task().is_some_and(|task| task != Task::Count) {
        super::updates::check(case, record, &mut warner);
        ignored(case, record, &mut warner);
        features(case, record, &mut warner);
        return warner.warnings;
    }
    flushes(case, &mut warner);
    if !case.settings.writes() {
        cache_state(case, record, &mut warner);
        data(case, record, &mut warner);
        readahead(case, record, &mut warner);
    }
    hypervisor(case, &mut warner);
    ignored(case, record, &mut warner);
    features(case, record, &mut warner);
    steadiness::check(case, record, &mut warner);
    warner.warnings
}

type Amounts = Option<(u64, u64)>;

/// One amount as a share of another, in each trial.
fn shares(case: &Case, pair: impl Fn(&Trial, &DataState) -> Amounts) -> Vec<f64> {
    case.values(|trial| pair(trial, trial.data()?).map(|(part, whole)| part as f64 / whole as f64))
}

fn worst(case: &Case, pair: impl Fn(&Trial, &DataState) -> Amounts) -> Option<f64> {
    shares(case, pair).into_iter().reduce(f64::max)
}

fn resident(_: &Trial, data: &DataState) -> Amounts {
    data.resident_bytes.zip(data.extent_bytes)
}

fn cache_state(case: &Case, record: &Record, warner: &mut Warner) {
    let wanted = match case.settings.cache() {
        Cache::Cold => {
            return not_cold(case, record)
                .into_iter()
                .for_each(|(cause, remedies)| warner.warn(Code::NotCold, cause, &remedies));
        }
        Cache::AsIs => return,
        Cache::Warm => 1.0,
        Cache::Share(share) => share,
    };
    let (found, fetched) = (shares(case, resident), worst(case, |trial, _| Some((trial.device_bytes?, trial.bytes))));
    let less = [Remedy::plain("the data may not fit in memory, so scan a part of it with FILE:RANGE")];
    if let Some(share) = found.iter().find(|share| (*share - wanted).abs() > 0.05) {
        let cause = format!("{} of the data was cached at the start, not {}", percent(*share), percent(wanted));
        warner.warn(Code::CacheShare, cause, &less);
    } else if let Some(share) = fetched.filter(|&share| wanted == 1.0 && share > 0.05) {
        warner.warn(Code::CacheShare, format!("{} of a warm trial came from the disk", percent(share)), &less);
    } else if found.is_empty() && fetched.is_some() && wanted < 1.0 {
        let cause = "The cached share could not be checked, because the kernel shows it only to a file's owner";
        warner.warn(Code::CacheShare, cause, &[Remedy::plain("run as the owner or as root")]);
    }
}

fn not_cold(case: &Case, record: &Record) -> Option<(String, Vec<Remedy>)> {
    case.rate()?;
    let in_memory =
        record.machine.filesystems.iter().find(|filesystem| matches!(filesystem.kind.as_str(), "tmpfs" | "ramfs"));
    if let Some(memory) = in_memory {
        let cause = format!("This is the speed of memory: the {} at {} has no disk", memory.kind, memory.mount_point);
        return Some((cause, vec![Remedy::plain("put the data on a disk")]));
    }
    let hits = worst(case, |trial, _| Some((trial.server()?.buffer_hit_bytes?, trial.bytes)));
    if let Some(share) = hits.filter(|&share| share > 0.02) {
        let remedies = [
            "connect as a superuser to PostgreSQL 17 or later with an up-to-date pg_buffercache",
            "use a much larger table",
            "use --scratch",
        ];
        let cause = format!("The rate is too high, because {} of the table stayed in shared_buffers", percent(share));
        return Some((cause, remedies.map(Remedy::plain).into()));
    }
    if let Some(share) = worst(case, resident).filter(|&share| share > 0.02 && case.settings.uses_page_cache()) {
        let cause = format!("The rate is too high, because another process kept {} of the data cached", percent(share));
        return Some((cause, vec![Remedy::plain("stop what maps or reads these files"), Flag::Io.set("direct")]));
    }
    // Holes are not fetched either, but they have their own warning.
    let unfetched = worst(case, |trial, data| {
        Some((
            trial.bytes.saturating_sub(trial.device_bytes?).saturating_sub(data.sparse_bytes.unwrap_or(0)),
            trial.bytes,
        ))
    });
    match unfetched {
        Some(share) if share > 0.1 && case.settings.query().is_some() => Some((
            format!(
                "The rate is too high, because the server did not fetch {} of the files: that part was cached, compressed or dead space",
                percent(share)
            ),
            vec![Remedy::plain("use an idle table without bloat")],
        )),
        Some(share) if share > 0.1 => Some((
            format!(
                "The rate is too high, because {} of the bytes were cached, compressed or read twice",
                percent(share)
            ),
            vec![Remedy::plain("use idle, uncompressed data"), Flag::Count.lower()],
        )),
        Some(_) => None,
        None => Some((
            "A cache may have served the reads: this filesystem does not count what it fetches".into(),
            vec![Remedy::plain("use data several times larger than any cache")],
        )),
    }
}

fn data(case: &Case, record: &Record, warner: &mut Warner) {
    let mut warn = |code, cause: String, remedy: &str| warner.warn(code, cause, &[Remedy::plain(remedy)]);
    if let Some(share) = worst(case, |_, data| data.sparse_bytes.zip(data.extent_bytes)).filter(|&share| share > 0.01) {
        let cause = format!(
            "The rate is too high, because {} of the data is holes or zeros, which the disk does not really read",
            percent(share)
        );
        warn(Code::SparseData, cause, "use written data, such as `seqscan generate` makes");
    }
    let wants_storage = case.settings.cache() == Cache::Cold || read_from_storage(case);
    if record.dataset.bytes < SMALL_DATASET && case.rate().is_some() && wants_storage {
        let size = size_text(record.dataset.bytes);
        let cause = format!("The figures may be too good: {size} fits in the cache of a drive, controller or host");
        warn(Code::SmallDataset, cause, "use several GiB");
    }
    let most = |count: fn(&Trial) -> Option<u64>| case.trials.iter().filter_map(count).max().filter(|&most| most > 0);
    if let Some(files) = most(|trial| Some(trial.data()?.changed_files)) {
        let cause = format!("{} grew, shrank or vanished during the run", counted(files, "file"));
        warn(Code::DataChanged, cause, "use idle data for figures that repeat");
    }
    // A file that ends within a page has been reported as damage.
    let flaws = record.dataset.verification.as_ref().map_or(0, |files| files.flaw_count);
    if let Some(pages) = most(|trial| trial.pages()?.unverified_pages).filter(|&pages| pages > flaws) {
        warn(
            Code::UnverifiedPages,
            format!("{} could not be verified, because the files were changing", counted(pages, "page")),
            "scan again",
        );
    }
    if let Some(bytes) = most(|trial| trial.data()?.dirty_bytes.filter(|&bytes| bytes > trial.bytes / 100)) {
        let cause = format!(
            "The rate may be too low: {} of the data was dirty, and a direct read writes that back as it goes",
            size_text(bytes)
        );
        warn(Code::DirtyData, cause, "scan after a checkpoint");
    }
    // Any busy server writes a little, so this looks for an amount that would show in the rate.
    let written = |trial: &Trial| {
        let server = trial.server()?;
        server.dirtied_bytes.max(server.wal_bytes).filter(|&bytes| bytes > (trial.bytes / 100).min(16 * MIB))
    };
    if let Some(bytes) = most(written) {
        let cause =
            format!("The server wrote {} during a trial, for hint bits or for other sessions", size_text(bytes));
        warn(Code::DirtiedPages, cause, "VACUUM the table and measure again");
    }
}

fn flushes(case: &Case, warner: &mut Warner) {
    let Some((settings, first)) = case.settings.commit().zip(case.trials.first().and_then(Trial::commit)) else {
        return;
    };
    // Such a write can carry a flag that sends it past the cache.
    let writes_through = first.fua
        && !case.settings.uses_page_cache()
        && matches!(settings.method, SyncMethod::OpenDatasync | SyncMethod::OpenSync);
    let per_commit = case.ratio(|trial| Some((trial.commit()?.device_flushes? as f64, trial.requests? as f64)));
    let (why, remedy): (String, String) = match first.flushes_dropped_by.as_deref() {
        Some(kind) if kind.ends_with("fs") => (format!("{kind} lives in memory"), "put WAL on a disk".into()),
        Some(option) => (format!("the filesystem is mounted with {option}"), format!("mount it without {option}")),
        // Writers that commit together may share a flush.
        None if !writes_through && per_commit.is_some_and(|share| share < 0.05 / f64::from(settings.threads)) => (
            "the disk has a write-back cache, and the flushes did not reach it".into(),
            "check the mount options and every layer below".into(),
        ),
        None => return,
    };
    warner.warn(Code::FlushIgnored, format!("A power cut could lose these commits: {why}"), &[Remedy::plain(remedy)]);
}

/// Where the host has taken a guest's free memory, filling the page cache costs a fault for every page.
fn hypervisor(case: &Case, warner: &mut Warner) {
    let costs = case.values(|trial| trial.data()?.primed_bytes.and(Some(trial.cpu_seconds? / trial.bytes as f64)));
    let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
    let slowed = costs.iter().filter(|&&cost| cost > 2.5 * least).count();
    let unready = worst(case, |trial, data| {
        let grown = trial.device_bytes?.min(data.free_bytes.unwrap_or(u64::MAX));
        Some((grown.saturating_sub(data.primed_bytes?), trial.bytes))
    });
    let cause = match unready.filter(|&share| share > 0.5) {
        Some(share) => {
            format!("{} of the page cache grew into memory that the host may have taken away", percent(share.min(1.0)))
        }
        // On a slow disk, the odd dear trial is the cost of waking up, and slows nothing.
        None if slowed * 10 > costs.len() && !case.summary.paced && case.summary.bottleneck != Bottleneck::Storage => {
            format!("{slowed} of {} trials took over 2.5× the least CPU per byte", costs.len())
        }
        None => return,
    };
    let cause =
        format!("Buffered reads may look slower than they are, because of the hypervisor's page faults: {cause}");
    warner.warn(
        Code::HypervisorFaults,
        cause,
        &[Remedy::plain("run seqscan in a memory cgroup of a few hundred MB, which recycles its pages")],
    );
}

fn readahead(case: &Case, record: &Record, warner: &mut Warner) {
    let Some(window) = case.settings.readahead().bytes() else { return };
    if let Some(found) = case.trials.iter().filter_map(|trial| trial.data()?.readahead).find(|&found| found != window) {
        let cause = format!(
            "Something else changed the readahead from {} to {}",
            readahead_text(window),
            readahead_text(found)
        );
        warner.warn(Code::ReadaheadChanged, cause, &[Remedy::plain("find what sets it, and measure again")]);
    }
    if !case.settings.readahead().is_set() || record.command == Command::Tune {
        return;
    }
    if let Some(read) = case.settings.read().filter(|read| window > 0 && read.block_size > window) {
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

/// Whether the cases that differ from this one only in readahead all looked alike to the device.
fn requests_ignore_readahead(case: &Case, record: &Record) -> bool {
    let but_readahead = |case: &Case| case.settings.asked().with_readahead(Readahead::NONE);
    let own = but_readahead(case);
    let alike = |other: &&Case| {
        let sizes = other.summary.device_request_bytes.zip(case.summary.device_request_bytes);
        sizes.is_some_and(|(a, b)| (0.85..1.18).contains(&(a / b)))
            && !versus(other, case).is_some_and(|gap| gap.faster() || gap.slower())
    };
    let related =
        |other: &&Case| other.settings.readahead() != case.settings.readahead() && but_readahead(other) == own;
    let family: Vec<&Case> = record.cases.iter().filter(related).collect();
    !family.is_empty() && family.iter().all(alike)
}

fn ignored(case: &Case, record: &Record, warner: &mut Warner) {
    for flag in &record.run.ignored {
        let (why, remedy) = match flag.as_str() {
            "depth" => ("the sync engine has one request in flight", Flag::Engine.set("uring")),
            "precision" => ("--repeat fixes the number of trials", Remedy::plain("leave one of the two out")),
            "sqpoll" => ("only io_uring has it", Flag::Engine.set("uring")),
            "run-length" => ("only random access has runs", Flag::Pattern.set("random")),
            "cache" | "advice" | "prefetch" | "flush" => {
                ("direct I/O bypasses the page cache", Flag::Io.set("buffered"))
            }
            "io-workers" => ("only the worker method has them", Remedy::plain("use --io-method worker")),
            _ => (
                "this server's sequential scans do not use it",
                Remedy::plain("use PostgreSQL 18, with --io-method worker or io_uring"),
            ),
        };
        let code = if flag == "depth" { Code::DepthIgnored } else { Code::SettingIgnored };
        let dashes = if flag.contains('_') { "" } else { "--" };
        warner.warn(code, format!("{dashes}{flag} was ignored: {why}"), &[remedy]);
    }
    // Page work and cached reads finish out of the ring's sight, so they show less than they have.
    let Some(read) = case.settings.read().filter(|read| read.depth > 1 && !read.auto.depth && read.max_rate.is_none())
    else {
        return;
    };
    let reaches_device = (!read.uses_page_cache() || read.pattern == Pattern::Random) && read_from_storage(case);
    if let Some(depth) =
        case.summary.achieved_depth.filter(|&depth| reaches_device && depth < 0.25 * f64::from(read.depth))
    {
        let cause = format!(
            "The queue never filled: only {} of {} reads were in flight, because the trial was too short or the CPU too slow",
            figure(depth),
            read.depth
        );
        warner.warn(Code::DepthIgnored, cause, &[Remedy::plain("use more data"), Flag::Threads.raise()]);
    }
}

/// The first release saved remedies with flags that not every command has.
fn without_flags(why: &str) -> &str {
    [". `--engine sync` works", "; use --io", ", or lower --depth", ", or try --advice"]
        .iter()
        .find_map(|remedy| Some(why.split_once(remedy)?.0))
        .unwrap_or(why)
}

fn features(case: &Case, record: &Record, warner: &mut Warner) {
    for (feature, why) in &record.unavailable {
        warner.warn(
            Code::FeatureUnavailable,
            match why.starts_with(feature.as_str()) {
                true => without_flags(why).to_string(),
                false => format!("The run left out {feature}, because {}", without_flags(why)),
            },
            &[],
        );
    }
    let mut missed: BTreeMap<&String, (usize, &String)> = BTreeMap::new();
    for (feature, why) in case.trials.iter().flat_map(|trial| &trial.features.unavailable) {
        missed.entry(feature).or_insert((0, why)).0 += 1;
    }
    for (feature, (count, why)) in missed {
        let which = if count < case.trials.len() {
            format!("{count} of {} trials", case.trials.len())
        } else {
            "The trials".into()
        };
        warner.warn(Code::FeatureUnavailable, format!("{which} ran without {feature}: {}", without_flags(why)), &[]);
    }
    let cached =
        worst(case, |trial, data| Some((data.resident_bytes_after?.saturating_sub(data.resident_bytes?), trial.bytes)));
    if let Some(share) = cached.filter(|&share| share > 0.5) {
        let cause = format!(
            "Direct I/O went through the page cache for {} of the bytes, as it does on compressed or journalled files",
            percent(share.min(1.0))
        );
        warner.warn(
            Code::FeatureUnavailable,
            cause,
            &[Flag::Io.set("buffered"), Remedy::plain("go by the buffered figures")],
        );
    }
}
