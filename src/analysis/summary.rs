//! The figures of one case.

use crate::record::{
    Case, DeviceRate, DeviceShare, Figure, KnownLatency, Latency, PackedHistogram, Record, StreamSummary, StreamTrial,
    Streams, Summary, Trial, new_histogram,
};
use crate::stats;
use crate::units::MB;

/// The share of its pace that a scan must reach, for the pace to be what holds it back.
const KEPT_PACE: f64 = 0.96;

pub fn of(case: &Case, price: Option<f64>) -> Summary {
    let mb_per_s = case.estimate(Trial::mb_per_s);
    let headline = case.estimate(Figure::headline(&case.settings).of);
    let writes = case.settings.writes();
    let requests = |trial: &Trial| match trial.device? {
        device if writes => Some((device.written_bytes as f64, device.writes as f64)),
        device => Some((device.read_bytes as f64, device.reads as f64)),
    };
    let reached_device = writes || case.trials.iter().any(|trial| trial.device_bytes != Some(0));
    let flushes = case.trials.iter().filter_map(Trial::write);
    Summary {
        headline,
        mb_per_s,
        cpu_ceiling_mb_per_s: mb_per_s.and(case.ratio(|trial| Some((trial.bytes as f64 / MB, trial.cpu_seconds?)))),
        price_per_mb_per_s: price
            .zip(headline.filter(|_| Figure::headline(&case.settings).is_throughput()))
            .map(|(price, rate)| price / rate.mean),
        requests_per_s: stats::mean(&case.values(Trial::requests_per_s)),
        latency: pooled(case.trials.iter().filter_map(|trial| Some((trial.waits()?, trial.histogram.as_ref())))),
        flush_latency: pooled(flushes.filter_map(|write| Some((write.sync_latency?, write.sync_histogram.as_ref())))),
        achieved_depth: stats::mean(&case.values(|trial| trial.achieved_depth)),
        device_request_bytes: case.ratio(requests).filter(|_| reached_device),
        synced_mb_per_s: case.estimate(Trial::synced_mb_per_s),
        devices: device_rates(case),
        paced: mb_per_s
            .zip(case.settings.max_rate())
            .is_some_and(|(rate, pace)| rate.mean * MB >= KEPT_PACE * pace as f64),
        foreground: foreground(case),
        buffers_written: case
            .trials
            .iter()
            .filter_map(|trial| Some(trial.updates()?.buffers_written))
            .reduce(|all, more| all.combine(more, u64::saturating_add)),
        ..Summary::default()
    }
}

fn foreground(case: &Case) -> Option<Streams<StreamSummary>> {
    let trials = || case.trials.iter().filter_map(|trial| trial.foreground.as_ref());
    let summary = |streams: Vec<&StreamTrial>| {
        let requests = streams.iter().map(|stream| stream.requests).reduce(u64::saturating_add)?;
        let per_second = requests as f64 / streams.iter().map(|stream| stream.seconds).sum::<f64>();
        let latency = pooled(streams.iter().filter_map(|stream| Some((stream.latency?, stream.histogram.as_ref()))));
        Some(StreamSummary {
            per_second: per_second.is_finite().then_some(per_second),
            requests,
            latency: latency.map(|latency| KnownLatency::of(latency, requests)),
        })
    };
    Some(Streams {
        reads: summary(trials().map(|streams| &streams.reads).collect())?,
        commits: summary(trials().filter_map(|streams| streams.commits.as_ref()).collect()),
    })
}

/// The microseconds at each quantile of these histograms together, as far as there were requests enough for it.
pub fn quantiles<'a>(histograms: impl Iterator<Item = &'a PackedHistogram>, wanted: &[f64]) -> Vec<f64> {
    let mut all = new_histogram();
    histograms.filter_map(PackedHistogram::unpack).for_each(|histogram| all += histogram);
    let known = wanted.iter().take_while(|&&quantile| all.len() as f64 * (1.0 - quantile) >= 2.999);
    known.map(|&quantile| all.value_at_quantile(quantile) as f64 / 1e3).collect()
}

fn device_rates(case: &Case) -> Vec<DeviceRate> {
    let devices = case.trials.last().map(Trial::devices).filter(|devices| devices.len() > 1).unwrap_or_default();
    let rate = |(index, device): (usize, &DeviceShare)| {
        let mb_per_s = case.estimate(|trial| trial.devices().get(index)?.mb_per_s())?;
        Some(DeviceRate { name: device.name.clone(), mb_per_s, depth: device.depth })
    };
    devices.iter().enumerate().filter_map(rate).collect()
}

/// The latency of all the trials' requests together. Percentiles cannot be averaged, so without
/// histograms each is that of the worst trial, which the true one cannot pass.
fn pooled<'a>(trials: impl Iterator<Item = (Latency, Option<&'a PackedHistogram>)>) -> Option<Latency> {
    let (latencies, histograms): (Vec<Latency>, Vec<_>) = trials.unzip();
    let worst = |figure: fn(&Latency) -> f64| latencies.iter().map(figure).reduce(f64::max);
    let max_us = worst(|latency| latency.max_us)?;
    let (mut all, mut total_us) = (new_histogram(), 0.0);
    let merged = latencies.iter().zip(histograms).try_for_each(|(latency, histogram)| {
        let histogram = histogram?.unpack()?;
        total_us += latency.mean_us * histogram.len() as f64;
        all.add(histogram).ok()
    });
    if merged.is_some() && !all.is_empty() {
        return Some(Latency::of(&all, total_us / all.len() as f64, max_us));
    }
    Some(Latency {
        mean_us: stats::mean(&latencies.iter().map(|latency| latency.mean_us).collect::<Vec<_>>())?,
        p50_us: worst(|latency| latency.p50_us)?,
        p99_us: worst(|latency| latency.p99_us)?,
        p999_us: worst(|latency| latency.p999_us)?,
        max_us,
    })
}

/// Whether a case's rate is the rate of storage, not of memory.
pub fn read_from_storage(case: &Case) -> bool {
    match case.ratio(|trial| Some((trial.device_bytes? as f64, trial.bytes as f64))) {
        Some(fetched) => fetched >= 0.8,
        // Where fetched bytes cannot be counted, an empty cache has to do.
        None => {
            let resident =
                case.ratio(|trial| Some((trial.data()?.resident_bytes? as f64, trial.data()?.extent_bytes? as f64)));
            !case.settings.uses_page_cache() || resident.is_some_and(|share| share <= 0.2)
        }
    }
}

pub fn best_raw_rate(record: &Record) -> Option<f64> {
    record.cases.iter().filter(|case| case.settings.read().is_some()).filter_map(Case::rate).reduce(f64::max)
}

pub fn add_efficiency(record: &mut Record) {
    let raw = best_raw_rate(record);
    for case in record.cases.iter_mut().filter(|case| case.settings.query().is_some()) {
        case.summary.efficiency = case.rate().zip(raw).map(|(own, raw)| own / raw);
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
