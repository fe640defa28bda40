//! How long a scan or a load of a given size would take.

use super::candidates::plain_read;
use super::ranking::best_of;
use super::rules::Load;
use super::soak::Together;
use super::warner::Warner;
use crate::record::{Case, Code, Kind, Part, Record, Role, ScanSeconds};
use crate::remedy::{Flag, Remedy};
use crate::settings::{Pattern, SoakLoad};
use crate::units::{GIB, MB, seconds_text, size_text};

/// Controllers, arrays and the hosts of virtual machines often have caches up to about this size.
const LARGE_CACHE: u64 = 16 * GIB;
/// How long a cloud instance may run above its lasting rate.
const BURST_SECONDS: f64 = 1800.0;
/// A run with this share of the table's size, or of its time, meets the same caches and allowances as the whole.
const FAIR_SAMPLE: f64 = 0.5;

pub fn of(record: &Record, bytes: u64) -> Option<ScanSeconds> {
    // A long scan has the burst's rate until the credit ends, and then the lasting one.
    if let Some(soaked) = Together::of(record, Load::Scan)
        && (soaked.surplus_mb > 0.0 || record.kind() == Kind::Soak)
    {
        let present = record.finished(Part::Scans).and_then(plain_read).and_then(|case| case.rate());
        let seconds = |mb_per_s: f64| soaked.seconds_for(bytes, mb_per_s.min(soaked.first));
        return Some(ScanSeconds { present: present.map(seconds), best: seconds(soaked.first) });
    }
    let seconds = |mb_per_s: f64| bytes as f64 / MB / mb_per_s;
    let is_scan = |case: &&Case| case.settings.read().is_some_and(|read| read.pattern == Pattern::Sequential);
    let best = match record.best_case().filter(is_scan) {
        Some(best) => best,
        None => best_of(record.cases.iter().filter(is_scan))?,
    };
    let best = best.rate().filter(|&rate| rate > 0.0)?;
    let present = plain_read(record).and_then(|case| case.rate());
    // After a fall, read(2) is no faster than the best way is, whatever it got before.
    let present = if record.soak_record().is_some() { present.map(|rate| rate.min(best)) } else { present };
    Some(ScanSeconds { present: present.map(seconds), best: seconds(best) })
}

/// The seconds that a scan of so many bytes takes, if nothing but the volume keeps it below `mb_per_s`.
pub fn scan_seconds(record: &Record, bytes: u64, mb_per_s: f64) -> f64 {
    match Together::of(record, Load::Scan) {
        Some(soaked) if soaked.surplus_mb > 0.0 => soaked.seconds_for(bytes, mb_per_s.min(soaked.first)),
        _ => bytes as f64 / MB / mb_per_s.min(best_mb_per_s(record)),
    }
}

/// No scan lasts at more than a checkup's fastest, whatever a short trial got.
pub fn best_mb_per_s(record: &Record) -> f64 {
    record.case(Role::ScanAtBest).and_then(Case::rate).unwrap_or(f64::INFINITY)
}

/// The least seconds that writing so many bytes to a new file takes, where that grows at `mb_per_s` at first.
pub fn load_seconds(record: &Record, bytes: u64, mb_per_s: f64) -> f64 {
    match Together::of(record, Load::LargeWrites) {
        Some(soaked) => soaked.seconds_for(bytes, mb_per_s),
        None => bytes as f64 / MB / mb_per_s,
    }
}

pub(super) fn check(record: &Record, warner: &mut Warner) {
    let Some(table) = record.run.table_bytes else { return };
    let mut sources: Vec<&Record> =
        record.candidates.iter().filter_map(|candidate| candidate.record.as_deref()).collect();
    sources.push(record);
    let mut forecasts: Vec<(&Record, ScanSeconds)> =
        sources.into_iter().filter_map(|source| Some((source, of(source, table)?))).collect();
    // `advise` has no cases of its own, and forecasts from the server's reads.
    if record.kind() == Kind::Advise
        && let Some(rate) = record.finished(Part::ServerScans).and_then(|part| part.case(Role::Sequential)?.rate())
    {
        forecasts.push((record, ScanSeconds { present: None, best: scan_seconds(record, table, rate) }));
    }
    let small = forecasts
        .iter()
        .map(|(source, _)| source.dataset.bytes)
        .find(|&bytes| bytes < LARGE_CACHE.min((table as f64 * FAIR_SAMPLE) as u64));
    let mut causes = Vec::new();
    let mut remedies = Vec::new();
    if let Some(bytes) = small {
        let (sample, table) = (size_text(bytes), size_text(table));
        causes.push(format!("the {sample} that was read could fit in a cache below the OS, unlike {table}"));
        // The --size of `advise` is that of the server's table, not of the sample.
        remedies = if record.kind() == Kind::Advise {
            vec![Remedy::plain("check with `seqscan checkup` on the real data")]
        } else {
            vec![Flag::Size.raise(), Remedy::plain("measure on the real data")]
        };
    }
    for (source, forecast) in forecasts {
        let held = match source.soak.iter().find(|result| result.load == SoakLoad::Scan) {
            Some(result) if result.fell => continue,
            Some(result) => result.seconds,
            None => source.run.measuring_seconds.unwrap_or_else(|| source.trials().map(|trial| trial.seconds).sum()),
        };
        if held < BURST_SECONDS.min(forecast.best * FAIR_SAMPLE) {
            causes.push(format!("{} is too short to use up a cloud volume's burst allowance", seconds_text(held)));
            let on_what = if small.is_some() { " on the real data" } else { "" };
            remedies = vec![Remedy::plain(format!("check with `seqscan soak`{on_what}"))];
            break;
        }
    }
    if !causes.is_empty() {
        warner.warn(Code::ShortSample, format!("The forecast may be too good: {}", causes.join("; and ")), &remedies);
    }
}
