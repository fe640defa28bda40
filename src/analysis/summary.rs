//! The figures of one case.

use super::price;
use crate::record::{
    Case, DeviceRate, Figure, KnownLatency, Latency, PackedHistogram, Record, StreamSummary, StreamTrial, Streams,
    Summary, Trial, new_histogram,
};
use crate::stats;
use crate::units::MB;

/// The share of its pace that a scan must reach, for the pace to be what holds it back.
const KEPT_PACE: f64 = 0.96;
/// A case measures storage if it fetched this share of its bytes. Some are always found in the cache.
const FETCHED_FROM_STORAGE: f64 = 0.8;
/// Where fetched bytes cannot be counted, at most this share of the data may be cached at the start.
const MOST_RESIDENT: f64 = 0.2;
/// A quantile is known once three requests lie beyond it. The figure is just under 3 to allow for rounding.
const REQUESTS_BEYOND: f64 = 2.999;

pub fn of(case: &Case, total_price: Option<f64>) -> Summary {
    let mb_per_s = case.estimate(Trial::mb_per_s);
    let figure = Figure::headline(&case.settings);
    let headline = case.estimate(figure.of);
    let flushes = case.trials.iter().filter_map(Trial::write);
    let mut summary = Summary {
        headline,
        mb_per_s,
        requests_per_s: stats::mean(&case.values(Trial::requests_per_s)),
        latency: pooled(case.trials.iter().filter_map(|trial| Some((trial.waits()?, trial.histogram.as_ref())))),
        flush_latency: pooled(flushes.filter_map(|write| Some((write.sync_latency?, write.sync_histogram.as_ref())))),
        achieved_depth: stats::mean(&case.values(|trial| trial.achieved_depth)),
        device_request_bytes: device_request_bytes(case),
        synced_mb_per_s: case.estimate(Trial::synced_mb_per_s),
        devices: device_rates(case),
        foreground: foreground(case),
        buffers_written: case
            .trials
            .iter()
            .filter_map(|trial| Some(trial.updates()?.buffers_written))
            .reduce(|all, more| all.combine(more, u64::saturating_add)),
        ..Summary::default()
    };
    if let Some(rate) = mb_per_s {
        summary.cpu_ceiling_mb_per_s = case.ratio(|trial| Some((trial.bytes as f64 / MB, trial.cpu_seconds?)));
        summary.paced = case.settings.max_rate().is_some_and(|pace| rate.mean * MB >= KEPT_PACE * pace as f64);
    }
    if figure.is_throughput() {
        summary.price_per_mb_per_s = price::per_mb_per_s(total_price, headline).map(|price| price.mean);
    }
    summary
}

fn device_request_bytes(case: &Case) -> Option<f64> {
    if case.settings.writes() {
        return case.ratio(|trial| Some((trial.device?.written_bytes as f64, trial.device?.writes as f64)));
    }
    // If the case fetched nothing, whatever the device counted was for other programs.
    if case.trials.iter().all(|trial| trial.device_bytes == Some(0)) {
        return None;
    }
    case.ratio(|trial| Some((trial.device?.read_bytes as f64, trial.device?.reads as f64)))
}

fn foreground(case: &Case) -> Option<Streams<StreamSummary>> {
    let trials = || case.trials.iter().filter_map(|trial| trial.foreground.as_ref());
    let reads: Vec<&StreamTrial> = trials().map(|streams| &streams.reads).collect();
    let commits: Vec<&StreamTrial> = trials().filter_map(|streams| streams.commits.as_ref()).collect();
    Some(Streams { reads: stream_summary(&reads)?, commits: stream_summary(&commits) })
}

fn stream_summary(trials: &[&StreamTrial]) -> Option<StreamSummary> {
    let requests = trials.iter().map(|trial| trial.requests).reduce(u64::saturating_add)?;
    let per_second = requests as f64 / trials.iter().map(|trial| trial.seconds).sum::<f64>();
    let latency = pooled(trials.iter().filter_map(|trial| Some((trial.latency?, trial.histogram.as_ref()))));
    Some(StreamSummary {
        per_second: per_second.is_finite().then_some(per_second),
        requests,
        latency: latency.map(|latency| KnownLatency::of(latency, requests)),
    })
}

/// The microseconds at each quantile of these histograms together, as far as there were requests enough for it.
pub fn quantiles<'a>(histograms: impl Iterator<Item = &'a PackedHistogram>, wanted: &[f64]) -> Vec<f64> {
    let mut all = new_histogram();
    for histogram in histograms.filter_map(PackedHistogram::unpack) {
        all += histogram;
    }
    let known = wanted.iter().take_while(|&&quantile| all.len() as f64 * (1.0 - quantile) >= REQUESTS_BEYOND);
    known.map(|&quantile| all.value_at_quantile(quantile) as f64 / 1e3).collect()
}

/// The 95% interval of a quantile of these histograms together, in microseconds.
pub fn quantile_interval<'a>(
    histograms: impl Iterator<Item = &'a PackedHistogram>,
    quantile: f64,
) -> stats::Interval<f64> {
    let mut all = new_histogram();
    for histogram in histograms.filter_map(PackedHistogram::unpack) {
        all += histogram;
    }
    // Half a rank less keeps rounding from moving on to the next one.
    let at_rank = |rank: u64| all.value_at_quantile((rank as f64 - 0.5) / all.len() as f64) as f64 / 1e3;
    let ranks = stats::quantile_ranks(all.len(), quantile);
    stats::Interval { low: ranks.low.map(at_rank), high: ranks.high.map(at_rank) }
}

/// Each device's own rate, where there are several.
fn device_rates(case: &Case) -> Vec<DeviceRate> {
    let devices = case.trials.last().map(Trial::devices).unwrap_or_default();
    if devices.len() < 2 {
        return Vec::new();
    }
    let mut rates = Vec::new();
    for (index, device) in devices.iter().enumerate() {
        if let Some(mb_per_s) = case.estimate(|trial| trial.devices().get(index)?.mb_per_s()) {
            rates.push(DeviceRate { name: device.name.clone(), mb_per_s, depth: device.depth });
        }
    }
    rates
}

/// The latency from the trials' histograms added together, if every trial has one.
fn merged(latencies: &[Latency], histograms: &[Option<&PackedHistogram>], max_us: f64) -> Option<Latency> {
    let mut all = new_histogram();
    let mut total_us = 0.0;
    for (latency, &histogram) in latencies.iter().zip(histograms) {
        let histogram = histogram?.unpack()?;
        total_us += latency.mean_us * histogram.len() as f64;
        all.add(histogram).ok()?;
    }
    if all.is_empty() {
        return None;
    }
    Some(Latency::of(&all, total_us / all.len() as f64, max_us))
}

/// The latency of all the trials' requests together. Percentiles cannot be averaged, so without
/// histograms each is that of the worst trial, which the true one cannot pass.
fn pooled<'a>(trials: impl Iterator<Item = (Latency, Option<&'a PackedHistogram>)>) -> Option<Latency> {
    let (latencies, histograms): (Vec<Latency>, Vec<_>) = trials.unzip();
    let worst = |figure: fn(&Latency) -> f64| latencies.iter().map(figure).reduce(f64::max);
    let max_us = worst(|latency| latency.max_us)?;
    if let Some(latency) = merged(&latencies, &histograms, max_us) {
        return Some(latency);
    }
    Some(Latency {
        mean_us: stats::mean(&latencies.iter().map(|latency| latency.mean_us).collect::<Vec<_>>())?,
        p50_us: worst(|latency| latency.p50_us)?,
        p99_us: worst(|latency| latency.p99_us)?,
        p999_us: worst(|latency| latency.p999_us)?,
        max_us,
    })
}

/// The share of the bytes read that came from the device, where the filesystem counts that.
pub fn fetched_share(case: &Case) -> Option<f64> {
    case.ratio(|trial| Some((trial.device_bytes? as f64, trial.bytes as f64)))
}

/// For `write`: what the disks wrote, by their own counters, until the final fsync had ended.
pub fn disk_mb_per_s(case: &Case) -> Option<f64> {
    case.ratio(|trial| {
        Some((trial.device?.written_bytes as f64 / MB, trial.seconds + trial.write()?.final_sync_seconds))
    })
}

/// Whether a case's rate is the rate of storage, not of memory.
pub fn read_from_storage(case: &Case) -> bool {
    if let Some(fetched) = fetched_share(case) {
        return fetched >= FETCHED_FROM_STORAGE;
    }
    // Where fetched bytes cannot be counted, an empty cache has to do.
    let resident = case.ratio(|trial| Some((trial.data()?.resident_bytes? as f64, trial.data()?.extent_bytes? as f64)));
    !case.settings.uses_page_cache() || resident.is_some_and(|share| share <= MOST_RESIDENT)
}

pub fn best_raw_rate(record: &Record) -> Option<f64> {
    record.cases.iter().filter(|case| case.settings.read().is_some()).filter_map(Case::rate).reduce(f64::max)
}

pub fn add_efficiency(record: &mut Record) {
    let Some(raw) = best_raw_rate(record) else { return };
    for case in record.cases.iter_mut().filter(|case| case.settings.query().is_some()) {
        case.summary.efficiency = case.rate().map(|own| own / raw);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::LatencyMeter;
    use crate::settings::ReadSettings;

    #[test]
    fn percentiles_are_of_all_the_requests_together() {
        let trial = |(count, ms): (u64, u64)| {
            let mut meter = LatencyMeter::default();
            (0..count).for_each(|_| meter.record(ms * 1_000_000));
            Trial { latency: meter.summary(), histogram: meter.packed(), ..Trial::default() }
        };
        let mut case = Case::labelled(None, ReadSettings::default());
        case.trials = [(980, 1), (15, 16), (5, 40)].map(trial).into();
        let latency = of(&case, None).latency.unwrap();
        assert_eq!([latency.p50_us, latency.p99_us, latency.p999_us].map(|us| (us / 1e3).round()), [1.0, 16.0, 40.0]);
        assert_eq!(latency.mean_us, 1420.0);

        case.trials[0].histogram = None;
        assert_eq!(of(&case, None).latency.unwrap().p99_us, 40_000.0);
    }
}
