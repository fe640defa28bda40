//! One trial that may last for hours. It is in the record while it runs, so an interrupt or a crash loses little of it.

use super::{Clock, Observer};
use crate::analysis::rules::Load;
use crate::meter::LongSeries;
use crate::record::{Case, Record, Trial};
use crate::units::{MB, figure};
use crate::workload::followed::Follower;
use anyhow::Result;
use std::time::Duration;

/// The trial is asked whether it is over after this many more seconds, or this share of its time if that is longer.
const ASK_EVERY: f64 = 5.0;
const ASK_SHARE: f64 = 0.03;
/// A save may write to the volume under test, so the saves get rarer as the trial goes on, down to one a minute.
const SAVE_SHARE: f64 = 0.05;
const RAREST_SAVES: f64 = 60.0;

/// Holds the load of the case at an index for so long at most, and shows it to the follower each second.
pub type Hold<'a> = dyn FnMut(usize, &Case, Duration, &mut Follower) -> Result<Trial> + 'a;

/// The bytes over time of the trial itself, and of its disks.
#[derive(Default)]
struct Curves {
    own: LongSeries,
    device: LongSeries,
}

impl Curves {
    fn add_to(&mut self, mut trial: Trial) -> Trial {
        self.own.observe(trial.seconds, trial.bytes);
        trial.series = Some(self.own.series());
        if let Some(device) = trial.device {
            self.device.observe(trial.seconds, device.read_bytes + device.written_bytes);
            trial.device_series = Some(self.device.series());
        }
        trial
    }
}

/// The load and its rate since the last look, for the progress bar.
fn present_rate(case: &Case, so_far: &Trial) -> String {
    let load = Load::of(case).expect("only loads are held");
    let amount = |trial: &Trial| {
        if load.counts_requests() { trial.requests.unwrap_or(0) as f64 } else { trial.bytes as f64 / MB }
    };
    let (before, then) = case.trials.last().map_or((0.0, 0.0), |last| (amount(last), last.seconds));
    format!("{}: {} {}", load.subject(), figure((amount(so_far) - before) / (so_far.seconds - then)), load.unit())
}

/// Holds each case of the record in turn, for `time` or until `is_over` says that it has shown enough.
pub fn hold_each(
    record: &mut Record,
    observer: &mut dyn Observer,
    clock: &dyn Clock,
    time: Duration,
    hold: &mut Hold,
    is_over: impl Fn(&Case, &Record) -> bool,
) -> Result<()> {
    let loads = record.cases.len();
    observer.grew(record);
    for index in 0..loads {
        observer.time_left(time * (loads - index) as u32);
        let case = record.cases[index].clone();
        let start_seconds = Some(clock.now().as_secs_f64());
        let mut curves = Curves::default();
        let mut asked_at = 0.0;
        let mut saved_at = 0.0;
        let mut stopped_at = time.as_secs_f64();
        let ended = hold(index, &case, time, &mut |so_far| {
            let seconds = so_far.seconds;
            let done = (index as f64 + (seconds / time.as_secs_f64()).min(1.0)) / loads as f64;
            observer.progress(done, &present_rate(&record.cases[index], &so_far));
            record.cases[index].trials = vec![curves.add_to(Trial { start_seconds, ..so_far })];
            record.run.measuring_seconds = Some(clock.now().as_secs_f64());
            if seconds >= saved_at + (SAVE_SHARE * seconds).clamp(ASK_EVERY, RAREST_SAVES) {
                saved_at = seconds.floor();
                observer.grew(record);
            }
            if curves.own.whole_seconds() < asked_at + ASK_EVERY.max(ASK_SHARE * asked_at) {
                return true;
            }
            asked_at = curves.own.whole_seconds();
            if is_over(&record.cases[index], record) {
                stopped_at = stopped_at.min(seconds);
            }
            seconds < stopped_at
        });
        record.cases[index].trials = vec![match (ended?, record.cases[index].trials.pop()) {
            // The last looks may have come while the queue drained, or while the file was synced.
            (trial, Some(mut seen)) => {
                let whole_intervals = |interval: f64| (trial.seconds.min(stopped_at) / interval) as usize;
                for series in [&mut seen.series, &mut seen.device_series].into_iter().flatten() {
                    series.end_after(whole_intervals(series.interval_seconds));
                }
                Trial { start_seconds, series: seen.series, device_series: seen.device_series, ..trial }
            }
            (trial, None) => Trial { start_seconds, series: None, ..trial },
        }];
        record.run.measuring_seconds = Some(clock.now().as_secs_f64());
        observer.grew(record);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Role;
    use crate::schedule::tests::Nobody;
    use crate::settings::ReadSettings;
    use std::time::Instant;

    #[test]
    fn what_finishes_while_the_queue_drains_is_in_no_whole_interval() {
        let mut record =
            Record { cases: vec![Case::new(Role::ScanAtBest, ReadSettings::default())], ..Record::default() };
        let after = |seconds: u64, bytes| Trial { bytes, seconds: seconds as f64, ..Trial::default() };
        let hold: &mut Hold = &mut |_, _, _, follower| {
            let stopped = (1..).find(|&second| !follower(after(second, 100 * second))).unwrap();
            follower(after(stopped + 1, 100 * stopped + 250));
            Ok(after(stopped + 1, 100 * stopped + 250))
        };
        hold_each(&mut record, &mut Nobody, &Instant::now(), Duration::from_secs(60), hold, |_, _| true).unwrap();
        assert_eq!(record.cases[0].trials[0].series.as_ref().unwrap().bytes, [100, 100, 100, 100, 100, 250]);
    }
}
