//! Whether the caches held what the case asked for.

use super::{Amounts, IN_MEMORY, largest_share, shares};
use crate::analysis::warner::Warner;
use crate::record::{Bottleneck, Case, Code, DataState, Record, Trial};
use crate::remedy::{Flag, Remedy};
use crate::settings::Cache;
use crate::units::percent;

/// The kernel caches and evicts in large pieces, so a cached share is met only this closely.
const SHARE_TOLERANCE: f64 = 0.05;
/// A cold case may find this share of its data cached without its rate showing it.
const STILL_COLD: f64 = 0.02;
/// The count of fetched bytes is rougher than a look at the cache, so it may fall short by this share.
const MOST_UNFETCHED: f64 = 0.1;
/// Other programs change the cache too, so a cause is named only if it concerns most of the bytes.
const MOST_OF_THE_BYTES: f64 = 0.5;
/// Ordinary noise does not make a trial cost this many times the least CPU per byte.
const COSTLY_TRIAL: f64 = 2.5;
/// A costly trial now and then is chance. More than one in this many is not.
const COSTLY_ONE_IN: usize = 10;

fn resident(_: &Trial, data: &DataState) -> Amounts {
    Some((data.resident_bytes?, data.extent_bytes?))
}

pub fn state(case: &Case, record: &Record, warner: &mut Warner) {
    match case.settings.cache() {
        Cache::Cold => {
            if case.rate().is_some()
                && let Some((cause, remedies)) = why_not_cold(case, record)
            {
                warner.warn(Code::NotCold, cause, &remedies);
            }
        }
        Cache::AsIs => {}
        Cache::Warm => cached_share(case, 1.0, warner),
        Cache::Share(share) => cached_share(case, share, warner),
    }
}

fn cached_share(case: &Case, wanted: f64, warner: &mut Warner) {
    let found = shares(case, resident);
    let fetched = largest_share(case, |trial, _| Some((trial.device_bytes?, trial.bytes)));
    let less = [Remedy::plain("the data may not fit in memory, so scan a part of it with FILE:RANGE")];
    if let Some(&share) = found.iter().find(|&&share| (share - wanted).abs() > SHARE_TOLERANCE) {
        let cause = format!("{} of the data was cached at the start, not {}", percent(share), percent(wanted));
        warner.warn(Code::CacheShare, cause, &less);
    } else if wanted == 1.0
        && let Some(share) = fetched
        && share > SHARE_TOLERANCE
    {
        warner.warn(Code::CacheShare, format!("{} of a warm trial came from the disk", percent(share)), &less);
    } else if found.is_empty() && fetched.is_some() && wanted < 1.0 {
        let cause = "The cached share could not be checked, because the kernel shows it only to a file's owner";
        warner.warn(Code::CacheShare, cause, &[Remedy::plain("run as the owner or as root")]);
    }
}

fn why_not_cold(case: &Case, record: &Record) -> Option<(String, Vec<Remedy>)> {
    if let Some(memory) = record.machine.filesystems.iter().find(|one| IN_MEMORY.contains(&one.kind.as_str())) {
        let cause = format!("This is the speed of memory: the {} at {} has no disk", memory.kind, memory.mount_point);
        return Some((cause, vec![Remedy::plain("put the data on a disk")]));
    }
    let hits = largest_share(case, |trial, _| Some((trial.server()?.buffer_hit_bytes?, trial.bytes)));
    if let Some(share) = hits
        && share > STILL_COLD
    {
        let remedies = [
            "connect as a superuser to PostgreSQL 17 or later with an up-to-date pg_buffercache",
            "use a much larger table",
            "use --scratch",
        ];
        let cause = format!("The rate is too high, because {} of the table stayed in shared_buffers", percent(share));
        return Some((cause, remedies.map(Remedy::plain).into()));
    }
    if case.settings.uses_page_cache()
        && let Some(share) = largest_share(case, resident)
        && share > STILL_COLD
    {
        let cause = format!("The rate is too high, because another process kept {} of the data cached", percent(share));
        return Some((cause, vec![Remedy::plain("stop what maps or reads these files"), Flag::Io.set("direct")]));
    }
    why_not_fetched(case)
}

fn why_not_fetched(case: &Case) -> Option<(String, Vec<Remedy>)> {
    let unfetched = largest_share(case, |trial, data| {
        // Holes are not fetched either, but they have their own warning.
        let written_data = trial.bytes.saturating_sub(data.sparse_bytes.unwrap_or(0));
        Some((written_data.saturating_sub(trial.device_bytes?), trial.bytes))
    });
    let Some(share) = unfetched else {
        let cause = "A cache may have served the reads: this filesystem does not count what it fetches";
        return Some((cause.into(), vec![Remedy::plain("use data several times larger than any cache")]));
    };
    if share <= MOST_UNFETCHED {
        return None;
    }
    let share = percent(share);
    if case.settings.query().is_some() {
        let cause = format!(
            "The rate is too high, because the server did not fetch {share} of the files: that part was cached, compressed or dead space"
        );
        return Some((cause, vec![Remedy::plain("use an idle table without bloat")]));
    }
    let cause = format!("The rate is too high, because {share} of the bytes were cached, compressed or read twice");
    Some((cause, vec![Remedy::plain("use idle, uncompressed data"), Flag::Count.lower()]))
}

/// Where the host has taken a guest's free memory, filling the page cache costs a fault for every page.
pub fn hypervisor(case: &Case, warner: &mut Warner) {
    let Some(sign) = unprimed_growth(case).or_else(|| costly_trials(case)) else { return };
    let cause =
        format!("Buffered reads may look slower than they are, because of the hypervisor's page faults: {sign}");
    let remedy = Remedy::plain("run seqscan in a memory cgroup of a few hundred MB, which recycles its pages");
    warner.warn(Code::HypervisorFaults, cause, &[remedy]);
}

fn unprimed_growth(case: &Case) -> Option<String> {
    let share = largest_share(case, |trial, data| {
        let grown = trial.device_bytes?.min(data.free_bytes.unwrap_or(u64::MAX));
        Some((grown.saturating_sub(data.primed_bytes?), trial.bytes))
    })?;
    if share <= MOST_OF_THE_BYTES {
        return None;
    }
    Some(format!("{} of the page cache grew into memory that the host may have taken away", percent(share.min(1.0))))
}

fn costly_trials(case: &Case) -> Option<String> {
    // On a slow disk, the odd costly trial is the cost of waking up, and slows nothing.
    if case.summary.paced || case.summary.bottleneck == Bottleneck::Storage {
        return None;
    }
    // Memory is primed only where the host may take it away, so only those trials count.
    let costs = case.values(|trial| {
        trial.data()?.primed_bytes?;
        Some(trial.cpu_seconds? / trial.bytes as f64)
    });
    let least = costs.iter().copied().reduce(f64::min)?;
    let costly = costs.iter().filter(|&&cost| cost > COSTLY_TRIAL * least).count();
    if costly * COSTLY_ONE_IN <= costs.len() {
        return None;
    }
    Some(format!("{costly} of {} trials took over {COSTLY_TRIAL}× the least CPU per byte", costs.len()))
}

pub fn filled_by_direct_io(case: &Case, record: &Record, warner: &mut Warner) {
    // XFS never passes a direct read through the cache.
    let filesystems = &record.machine.filesystems;
    if !filesystems.is_empty() && filesystems.iter().all(|filesystem| filesystem.kind == "xfs") {
        return;
    }
    let cached = largest_share(case, |trial, data| {
        let grown = data.resident_bytes_after?.saturating_sub(data.resident_bytes?);
        // A running server fills the cache too, with what it fetches itself.
        let fetched_by_all = trial.device.map_or(0, |device| device.read_bytes);
        let fetched_by_others = fetched_by_all.saturating_sub(trial.device_bytes.unwrap_or(trial.bytes));
        Some((grown.saturating_sub(fetched_by_others), trial.bytes))
    });
    if let Some(share) = cached
        && share > MOST_OF_THE_BYTES
    {
        let cause = format!(
            "Direct I/O went through the page cache for {} of the bytes, as it does on compressed or journalled files",
            percent(share.min(1.0))
        );
        let remedies = [Flag::Io.set("buffered"), Remedy::plain("go by the buffered figures")];
        warner.warn(Code::FeatureUnavailable, cause, &remedies);
    }
}
