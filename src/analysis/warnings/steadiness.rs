//! Whether the machine held still enough for a case's mean to be believed.

use crate::analysis::disturbance::{others_cpu_seconds, others_share_of_disk};
use crate::analysis::shifts;
use crate::analysis::warner::Warner;
use crate::analysis::words::times;
use crate::record::{Case, Code, Kind, Record};
use crate::remedy::{Flag, Remedy};
use crate::stats;
use crate::units::{figure, percent};

/// A rate that wanders by more than this share hides the differences that people measure for.
const NOISY: f64 = 0.1;
/// The kernel counts machine time in ticks, which are too coarse for a shorter case.
const BUSY_SECONDS: f64 = 0.3;
/// Other work that takes this share of the CPUs gets in the run's way.
const OTHER_CPU_SHARE: f64 = 0.25;
/// The kernel's own work for a fast scan can take nearly this much of a core, and is not counted as the run's.
const OTHER_CORES: f64 = 0.6;
/// Readahead and metadata add a little to a disk's traffic. More than this share is the work of others.
const OTHER_IO_SHARE: f64 = 0.2;

fn when_quiet() -> Remedy {
    Remedy::plain("measure when the machine is quiet")
}

pub fn check(case: &Case, record: &Record, warner: &mut Warner) {
    noisy(case, warner);
    // A checkup and a soak tell of a fall by themselves, and of a stall as a stall.
    if !matches!(record.kind(), Kind::Stretches | Kind::Soak) {
        unsteady(case, warner);
    }
    busy(case, record, warner);
}

fn noisy(case: &Case, warner: &mut Warner) {
    if let Some(variation) = stats::variation(&stats::batch_means(&case.scores()))
        && variation > NOISY
    {
        let cause =
            format!("The figures are rough, because the rate wandered by {} during the run", percent(variation));
        warner.warn(Code::Noisy, cause, &[when_quiet(), Flag::Budget.raise()]);
    }
}

fn unsteady(case: &Case, warner: &mut Warner) {
    let rates = case.scores();
    let (shift, when) = if let Some(shift) = case.trials.iter().find_map(shifts::within) {
        (shift, format!("from {} to {} MB/s within a trial", figure(shift.before), figure(shift.after)))
    } else if let Some(shift) = shifts::between_ends(&rates, rates.len() / 2) {
        (shift, "from the early trials to the late ones".into())
    } else {
        return;
    };
    let writes = case.settings.write().is_some();
    let change = if shift.is_fall() {
        let or_cache = if writes && case.settings.uses_page_cache() { " or the page cache fills" } else { "" };
        format!("fell by {} {when}, as when a volume's burst credit ends{or_cache}", percent(1.0 - shift.ratio()))
    } else {
        format!("rose {} {when}", times(shift.ratio()))
    };
    let remedy = if shift.is_fall() {
        Remedy::plain("find the rate that lasts with `seqscan soak`")
    } else if writes {
        // Writes have no warm-up, but a longer trial gives the later rate more weight.
        Flag::Time.raise()
    } else {
        Flag::Warmup.raise()
    };
    warner.warn(Code::Unsteady, format!("The mean may mislead: the rate {change}"), &[remedy]);
}

fn busy(case: &Case, record: &Record, warner: &mut Warner) {
    if case.trials.iter().map(|trial| trial.seconds).sum::<f64>() < BUSY_SECONDS {
        return;
    }
    let cpus = f64::from(record.machine.cpus.unwrap_or(1));
    if let Some(cores) = case.ratio(|trial| Some((others_cpu_seconds(trial)?, trial.seconds)))
        && cores > (OTHER_CPU_SHARE * cpus).max(OTHER_CORES)
    {
        let cause =
            format!("The figures may be too low, because other work or the hypervisor took {} cores", figure(cores));
        warner.warn(Code::BusyMachine, cause, &[when_quiet()]);
    }
    if let Some(share) = case.ratio(|trial| Some((others_share_of_disk(trial, record)? * trial.seconds, trial.seconds)))
        && share > OTHER_IO_SHARE
    {
        let cause =
            format!("The figures may be too low, because other work made {} of the disk's traffic", percent(share));
        warner.warn(Code::BusyMachine, cause, &[when_quiet()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Series;
    use crate::record::Trial;

    fn codes(trials: Vec<Trial>) -> Vec<Code> {
        let (record, case) = (Record::default(), Case::labelled(None, crate::settings::ReadSettings::default()));
        let mut warner = Warner::new(record.command, &[]);
        check(&Case { trials, ..case }, &record, &mut warner);
        warner.warnings.into_iter().map(|warning| warning.code).collect()
    }

    fn at(rates: &[u64]) -> Vec<Trial> {
        rates.iter().map(|rate| Trial { bytes: rate * 1_000_000, seconds: 1.0, ..Trial::default() }).collect()
    }

    #[test]
    fn scatter_is_noisy_and_a_step_is_unsteady_too() {
        assert_eq!(codes(at(&[100, 102, 99, 101, 100])), []);
        assert_eq!(codes(at(&[100, 150, 70, 140, 90])), [Code::Noisy]);
        assert_eq!(codes(at(&[300, 305, 298, 100, 101, 99])), [Code::Noisy, Code::Unsteady]);
    }

    #[test]
    fn a_step_within_one_trial_is_unsteady() {
        let series = Series {
            interval_seconds: 0.1,
            bytes: (0..40).map(|at| if at < 20 { 300 } else { 100 } + at % 3).collect(),
        };
        assert_eq!(codes(vec![Trial { series: Some(series), ..at(&[200]).remove(0) }]), [Code::Unsteady]);
    }

    #[test]
    fn busy_cpus_do_not_hide_a_busy_disk_even_beside_commits() {
        let trial = Trial {
            requests: Some(100),
            cpu_seconds: Some(0.1),
            machine_cpu_seconds: Some(1.1),
            device_bytes: Some(0),
            device: Some(crate::record::DeviceActivity { read_bytes: 50_000_000, ..Default::default() }),
            counts: crate::record::Counts::Commit(Default::default()),
            ..at(&[1]).remove(0)
        };
        assert_eq!(codes(vec![trial]), [Code::BusyMachine, Code::BusyMachine]);
    }

    #[test]
    fn only_the_cpu_time_of_others_makes_a_machine_busy() {
        let with =
            |own, all| vec![Trial { cpu_seconds: Some(own), machine_cpu_seconds: Some(all), ..at(&[100]).remove(0) }];
        assert_eq!(codes(with(1.0, 1.1)), []);
        assert_eq!(codes(with(0.1, 1.1)), [Code::BusyMachine]);
    }
}
