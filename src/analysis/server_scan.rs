//! What PostgreSQL's own scan gets: the rate of its reads, held to what its processes can get through.

use super::forecast;
use super::recommendation::{self, Gain};
use crate::record::{Advice, ByReadahead, Case, Part, Record, Role, ServerForecast};
use crate::settings::PostgresReads;
use crate::units::MB;

/// The CPU seconds that a cold scan takes for each MB.
#[derive(Clone, Copy)]
pub struct CpuCost {
    /// In the process that works on the rows, and in all the processes together.
    in_backend: f64,
    in_all: f64,
    pub cores: f64,
}

fn seconds_per_mb(case: &Case) -> Option<f64> {
    case.ratio(|trial| Some((trial.cpu_seconds?, trial.bytes as f64 / MB)))
}

/// The case that read as the server does, at the present readahead.
pub fn reading(record: &Record) -> Option<(&Case, PostgresReads)> {
    let case = record.finished(Part::ServerScans)?.case(Role::Sequential)?;
    Some((case, case.settings.postgres()?))
}

impl CpuCost {
    /// The server was timed on a cached table, so the kernel's work of fetching from this volume is added.
    pub fn of(record: &Record) -> Option<Self> {
        let query = record.finished(Part::ServerCpu)?.case(Role::Server)?;
        let (cold, server) = reading(record)?;
        let warm = record.finished(Part::ServerScans)?.case(Role::CachedSequential)?;
        let fetching = (seconds_per_mb(cold)? - seconds_per_mb(warm)?).max(0.0);
        let on_rows = query.ratio(|trial| Some((trial.busiest_thread_seconds?, trial.bytes as f64 / MB)))?;
        let cores = f64::from(record.machine.cpus?).min(record.machine.cpu_quota.unwrap_or(f64::INFINITY));
        Some(Self {
            in_backend: if server.io_workers > 0 { on_rows } else { on_rows + fetching },
            in_all: seconds_per_mb(query)? + fetching,
            cores,
        })
    }

    /// The most MB/s that this server's processes can scan.
    pub fn ceiling(self, server: PostgresReads) -> f64 {
        (f64::from(server.processes()) / self.in_backend).min(self.cores / self.in_all)
    }

    /// The rate of a scan whose reads alone get this much. Reading and row work overlap only in part, since a process
    /// that is busy with rows asks for nothing. So a scan gets all of the lesser rate only if the other is far greater,
    /// and about 0.7 of it where the two are equal.
    fn scan_mb_per_s(self, server: PostgresReads, reading_mb_per_s: f64) -> f64 {
        1.0 / f64::hypot(1.0 / reading_mb_per_s, 1.0 / self.ceiling(server))
    }
}

/// What the advised readahead gains on each kind of scan, as far as the CPU lets it. It is empty if none is advised.
pub fn held_gains(record: &Record) -> Vec<Gain> {
    let Some(tune) = record.finished(Part::Readahead) else { return Vec::new() };
    let Some(chosen) = recommendation::smallest_good_index(&tune.cases, Role::Readahead) else { return Vec::new() };
    if !tune.advice.first().is_some_and(|advice| advice.change) {
        return Vec::new();
    }
    let mut gains = recommendation::gains(&tune.cases, chosen);
    // The search reads all the devices at once, and a table lies on one.
    let of_one_device = match (reading(record).and_then(|(case, _)| case.rate()), tune.cases[0].rate()) {
        (Some(one), Some(all)) if record.run.data_devices.len() > 1 => one / all,
        _ => 1.0,
    };
    for gain in &mut gains {
        let present = &tune.cases[gain.present];
        if let (Some(cost), Some(server), Some(rate)) =
            (CpuCost::of(record), present.settings.postgres(), present.rate())
        {
            let scan = |ratio: f64| cost.scan_mb_per_s(server, ratio * of_one_device * rate);
            gain.gap = gain.gap.mapped(|ratio| scan(ratio) / scan(1.0));
        }
    }
    gains
}

/// The advice of the search for a readahead, unless the server's CPU would take all of its gain.
pub fn readahead_advice(record: &Record) -> Option<Advice> {
    let advice = record.finished(Part::Readahead)?.advice.first()?.clone();
    Some(match recommendation::deciding(&held_gains(record)) {
        None => advice,
        Some(gain) if gain.gap.faster() => Advice { effect: Some(gain.gap), work: gain.work, ..advice },
        Some(_) => Advice {
            setting: advice.setting,
            value: advice.present.clone(),
            present: advice.present,
            tried: true,
            ..Advice::default()
        },
    })
}

/// `advice` is that on the readahead, if another was tried.
pub fn of(record: &Record, advice: Option<&Advice>) -> Option<ServerForecast> {
    let (case, server) = reading(record)?;
    let reading_mb_per_s = case.rate().filter(|&rate| rate > 0.0)?;
    let cost = CpuCost::of(record);
    let ceiling = cost.map(|cost| cost.ceiling(server));
    let present = cost.map_or(reading_mb_per_s, |cost| cost.scan_mb_per_s(server, reading_mb_per_s));
    let advised = match (advice, held_gains(record).first()) {
        (Some(advice), Some(gain)) if advice.change => {
            Some((present * gain.gap.ratio).min(ceiling.unwrap_or(f64::INFINITY)))
        }
        (Some(advice), _) if advice.tried => Some(present),
        _ => None,
    };
    let both = |of: &dyn Fn(f64) -> f64| ByReadahead { present: of(present), advised: advised.map(of) };
    Some(ServerForecast {
        version: server.version,
        parallel_workers: server.parallel_workers,
        cpu_mb_per_s: ceiling,
        process_mb_per_s: cost.map(|cost| cost.ceiling(server.serial())),
        reading_mb_per_s,
        mb_per_s: both(&|rate| rate.min(forecast::best_mb_per_s(record))),
        scan_seconds: record.run.table_bytes.map(|bytes| both(&|rate| forecast::scan_seconds(record, bytes, rate))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Kind, Machine, Trial};
    use crate::settings::{LARGE_TABLE, QuerySettings, ReadSettings, Readahead, ServerShape, Settings, Task};
    use crate::units::MIB;

    fn case(role: Role, settings: impl Into<Settings>, mb_per_s: u64, cpu_seconds_per_gb: f64) -> Case {
        let trial = |wobble: u64| {
            let bytes = mb_per_s * 1_000_000 + wobble;
            let cpu = Some(cpu_seconds_per_gb * bytes as f64 / 1e9);
            let timed = Trial { bytes, device_bytes: Some(bytes), seconds: 1.0, ..Trial::default() };
            Trial { cpu_seconds: cpu, busiest_thread_seconds: cpu, ..timed }
        };
        Case { trials: [0, 1000, 2000].map(trial).into(), ..Case::new(role, settings) }
    }

    /// A checkup whose server takes 0.9 s for a cached GB, and whose kernel takes 0.1 s more to fetch it. A larger
    /// readahead makes the reading four times as fast.
    fn checkup(cpus: u32, reading_mb_per_s: u64) -> Record {
        let server = ServerShape::default().of_version(17, LARGE_TABLE);
        let scan = |readahead| ReadSettings { readahead, ..ReadSettings::default() }.as_postgres(server);
        let now = scan(Readahead::Found(Some(MIB)));
        let part = |part, kind, cases| Record { part: Some(part), complete: true, cases, ..Record::of(kind) };
        let reads = vec![
            case(Role::Sequential, now.clone(), reading_mb_per_s, 0.15),
            case(Role::CachedSequential, now.clone(), 90_000, 0.05),
        ];
        let race = vec![
            case(Role::Readahead, now, reading_mb_per_s, 0.15),
            case(Role::Readahead, scan(Readahead::Set(4 * MIB)), 4 * reading_mb_per_s, 0.15),
        ];
        let query = case(Role::Server, QuerySettings::new(8192, Task::CachedCount), 1000, 0.9);
        let parts = vec![
            part(Part::ServerScans, Kind::ServerReads, reads),
            part(Part::Readahead, Kind::Tune, race),
            part(Part::ServerCpu, Kind::ServerCpu, vec![query]),
        ];
        let machine = Machine { cpus: Some(cpus), ..Machine::default() };
        let mut record = Record { parts, machine, complete: true, ..Record::of(Kind::Checkup) };
        record.run.table_bytes = Some(600_000_000_000);
        crate::analysis::derive(&mut record);
        record
    }

    #[test]
    fn the_forecast_and_the_gain_are_held_to_the_workers_and_the_cores() {
        for (cpus, reading, expected, gain) in [
            (8, 200, [3000.0, 199.6, 773.0, 3007.0], Some(4.0)),
            (8, 750, [3000.0, 727.6, 2121.0, 824.6], Some(3.0)),
            (2, 1000, [2000.0, 894.4, 1789.0, 670.8], Some(2.0)),
            (2, 20_000, [2000.0, 1990.0, 1990.0, 301.5], None),
        ] {
            let record = checkup(cpus, reading);
            let server = record.checkup.unwrap().postgres.unwrap();
            let (rates, seconds) = (server.mb_per_s, server.scan_seconds.unwrap());
            let found = [server.cpu_mb_per_s.unwrap(), rates.present, rates.advised.unwrap(), seconds.present];
            assert!(found.iter().zip(expected).all(|(own, truth)| (own / truth - 1.0).abs() < 0.001), "{found:?}");
            assert_eq!(record.advice[0].effect.map(|gain| gain.ratio.round()), gain);
            assert_eq!(record.advice[0].apply.is_empty() && !record.advice[0].change, gain.is_none());
            let limit = &record.findings.iter().find(|finding| finding.code == "server-limit").unwrap().text;
            assert_eq!(limit.starts_with("The CPU is the limit"), gain.is_none(), "{limit}");
        }
    }
}
