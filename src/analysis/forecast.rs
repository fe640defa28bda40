//! How long a scan of a given size would take.

use super::candidates::plain_read;
use super::ranking::best_of;
use super::warner::Warner;
use crate::record::{Case, Code, Record, ScanSeconds};
use crate::remedy::{Flag, Remedy};
use crate::settings::Pattern;
use crate::units::{GIB, MB, seconds_text, size_text};

/// Controllers, arrays and the hosts of virtual machines often have caches up to about this size.
const LARGE_CACHE: u64 = 16 * GIB;
/// How long a cloud instance may run above its lasting rate.
const BURST_SECONDS: f64 = 1800.0;
/// A run with this share of the table's size, or of its time, meets the same caches and allowances as the whole.
const FAIR_SAMPLE: f64 = 0.5;

pub fn of(record: &Record, bytes: u64) -> Option<ScanSeconds> {
    let seconds = |mb_per_s: f64| bytes as f64 / MB / mb_per_s;
    let is_scan = |case: &&Case| case.settings.read().is_some_and(|read| read.pattern == Pattern::Sequential);
    let best = match record.best_case().filter(is_scan) {
        Some(best) => best,
        None => best_of(record.cases.iter().filter(is_scan))?,
    };
    Some(ScanSeconds {
        present: plain_read(record).and_then(|case| case.rate()).map(seconds),
        best: seconds(best.rate()?),
    })
}

pub(super) fn check(record: &Record, warner: &mut Warner) {
    let Some(table) = record.run.table_bytes else { return };
    let mut sources: Vec<&Record> =
        record.candidates.iter().filter_map(|candidate| candidate.record.as_deref()).collect();
    sources.push(record);
    let forecasts: Vec<(&Record, ScanSeconds)> =
        sources.into_iter().filter_map(|source| Some((source, of(source, table)?))).collect();
    let small = forecasts
        .iter()
        .map(|(source, _)| source.dataset.bytes)
        .find(|&bytes| bytes < LARGE_CACHE.min((table as f64 * FAIR_SAMPLE) as u64));
    if let Some(bytes) = small {
        let cause = format!(
            "The forecast may be too good: the {} that was read could fit in a cache below the OS, unlike {}",
            size_text(bytes),
            size_text(table)
        );
        warner.warn(Code::ShortSample, cause, &[Flag::Size.raise(), Remedy::plain("measure on the real data")]);
    }
    let lasted = |source: &Record| {
        source.run.measuring_seconds.unwrap_or_else(|| source.trials().map(|trial| trial.seconds).sum())
    };
    if let Some((source, _)) =
        forecasts.iter().find(|(source, forecast)| lasted(source) < BURST_SECONDS.min(forecast.best * FAIR_SAMPLE))
    {
        let cause = format!(
            "The forecast may be too good: {} is too short to use up a cloud volume's burst allowance",
            seconds_text(lasted(source))
        );
        warner.warn(Code::ShortSample, cause, &[Remedy::plain("check with `seqscan scan --warmup 30m`")]);
    }
}
