//! The figures of one case, and which case is the best.

use crate::record::{Case, Command, Latency, Record, Summary, Trial};
use crate::settings::Engine;
use crate::stats;
use crate::units::MB;

pub fn of(case: &Case, price: Option<f64>) -> Summary {
    let mb_per_s = stats::estimate(&case.rates());
    let requests = |trial: &Trial| match (trial.device?, &trial.write) {
        (device, None) => Some((device.read_bytes as f64, device.reads as f64)),
        (device, Some(_)) => Some((device.written_bytes as f64, device.writes as f64)),
    };
    let reached_device = case.trials.iter().any(|trial| trial.write.is_some() || trial.device_bytes != Some(0));
    Summary {
        mb_per_s,
        cpu_ceiling_mb_per_s: mb_per_s.and(case.ratio(|trial| Some((trial.bytes as f64 / MB, trial.cpu_seconds?)))),
        price_per_mb_per_s: price.zip(mb_per_s).map(|(price, rate)| price / rate.mean),
        requests_per_s: mb_per_s.and(stats::mean(&case.values(|trial| Some(trial.requests? as f64 / trial.seconds)))),
        latency: latency(case, |trial| trial.latency),
        achieved_depth: stats::mean(&case.values(|trial| trial.achieved_depth)),
        device_request_bytes: case.ratio(requests).filter(|_| reached_device),
        synced_mb_per_s: stats::estimate(&case.values(Trial::synced_mb_per_s)),
        ..Summary::default()
    }
}

pub fn latency(case: &Case, of: impl Fn(&Trial) -> Option<Latency>) -> Option<Latency> {
    let values = |figure: fn(Latency) -> f64| case.values(|trial| of(trial).map(figure));
    Some(Latency {
        mean_us: stats::mean(&values(|latency| latency.mean_us))?,
        p50_us: stats::mean(&values(|latency| latency.p50_us))?,
        p99_us: stats::mean(&values(|latency| latency.p99_us))?,
        p999_us: stats::mean(&values(|latency| latency.p999_us))?,
        max_us: values(|latency| latency.max_us).into_iter().reduce(f64::max)?,
    })
}

/// Whether a case's rate is the rate of storage, not of memory.
pub fn read_from_storage(case: &Case) -> bool {
    match case.ratio(|trial| Some((trial.device_bytes? as f64, trial.bytes as f64))) {
        Some(fetched) => fetched >= 0.8,
        // Where fetched bytes cannot be counted, an empty cache has to do.
        None => {
            let resident = case.ratio(|trial| Some((trial.resident_bytes? as f64, trial.extent_bytes? as f64)));
            !case.settings.uses_page_cache() || resident.is_some_and(|share| share <= 0.2)
        }
    }
}

/// The rate by which a setting is chosen. The median keeps one trial that met a burst credit from
/// winning; the mean is steadier otherwise.
pub fn score(case: &Case) -> Option<f64> {
    let rates = case.rates();
    Some(stats::mean(&rates)?.min(stats::median(&rates)?))
}

/// The case with the highest mean rate.
pub fn best_of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Option<&'a Case> {
    let rate = |case: &Case| case.summary.synced_mb_per_s.or(case.summary.mb_per_s).map(|rate| rate.mean);
    cases
        .into_iter()
        .filter_map(|case| Some((case, rate(case)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(case, _)| case)
}

pub fn best(record: &Record) -> Option<usize> {
    let counts = |case: &&Case| match record.command {
        Command::Write => true,
        Command::Tune => !super::recommendation::names::is_screening(case) && read_from_storage(case),
        _ => read_from_storage(case),
    };
    let best = best_of(record.cases.iter().filter(counts))?;
    record.cases.iter().position(|case| std::ptr::eq(case, best))
}

pub fn add_efficiency(record: &mut Record) {
    let raw = best_of(record.cases.iter().filter(|case| case.settings.engine != Engine::Postgres)).and_then(Case::rate);
    for case in record.cases.iter_mut().filter(|case| case.settings.engine == Engine::Postgres) {
        case.summary.efficiency = case.rate().zip(raw).map(|(own, raw)| own / raw);
    }
}
