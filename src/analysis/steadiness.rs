//! Whether the machine held still enough for a case's mean to be believed.

use super::warner::Warner;
use super::words::times;
use crate::record::{Case, Code, Record, Trial};
use crate::remedy::{Flag, Remedy};
use crate::stats;
use crate::units::{figure, percent};

const NOISY: f64 = 0.1;
/// The factor by which a rate must shift to be called unsteady.
const SHIFT: f64 = 1.5;

pub fn check(case: &Case, record: &Record, warner: &mut Warner) {
    let (rates, quiet) = (case.scores(), [Remedy::plain("measure when the machine is quiet")]);
    if let Some(variation) = stats::variation(&stats::batch_means(&rates)).filter(|&variation| variation > NOISY) {
        let cause =
            format!("The figures are rough, because the rate wandered by {} during the run", percent(variation));
        warner.warn(Code::Noisy, cause, &[quiet[0].clone(), Flag::Budget.raise()]);
    }
    let across = shift(&rates, rates.len() / 2).map(|shift| (shift, "from the early trials to the late ones"));
    if let Some((ratio, when)) =
        case.trials.iter().find_map(shift_within).map(|shift| (shift, "within a trial")).or(across)
    {
        let cause = match ratio < 1.0 {
            true => format!(
                "The mean may mislead: {when}, the rate fell by {}, as when a volume's burst credit ends",
                percent(1.0 - ratio)
            ),
            false => format!("The mean may mislead: {when}, the rate rose {}", times(ratio)),
        };
        warner.warn(Code::Unsteady, cause, &[Flag::Warmup.raise()]);
    }
    // The kernel counts machine time in ticks, too coarse for a very short case.
    if case.trials.iter().map(|trial| trial.seconds).sum::<f64>() < 0.3 {
        return;
    }
    let cpus = f64::from(record.machine.cpus.unwrap_or(1));
    let other_cores = case.ratio(|trial| Some((trial.machine_cpu_seconds? - trial.cpu_seconds?, trial.seconds)));
    let other_io = case.ratio(|trial| {
        let all = trial.device?.read_bytes as f64 + trial.device?.written_bytes as f64;
        let only_reads =
            trial.data().is_some() && trial.foreground.as_ref().is_none_or(|streams| streams.commits.is_none());
        only_reads.then_some((all - trial.device_bytes? as f64, all.max(trial.bytes as f64)))
    });
    if let Some(cores) = other_cores.filter(|&cores| cores > (0.25 * cpus).max(0.6)) {
        let cause =
            format!("The figures may be too low, because other work or the hypervisor took {} cores", figure(cores));
        warner.warn(Code::BusyMachine, cause, &quiet);
    } else if let Some(share) = other_io.filter(|&share| share > 0.2) {
        warner.warn(
            Code::BusyMachine,
            format!("The figures may be too low, because other work made {} of the disk's traffic", percent(share)),
            &quiet,
        );
    }
}

/// The last `edge` values over the first, if that is a large and significant shift.
fn shift(values: &[f64], edge: usize) -> Option<f64> {
    let comparison = stats::compare(&values[values.len() - edge..], &values[..edge])?;
    (comparison.significant && !(1.0 / SHIFT..SHIFT).contains(&comparison.ratio)).then_some(comparison.ratio)
}

fn shift_within(trial: &Trial) -> Option<f64> {
    // The first interval has the ramp, and the last is partial. Writes have a timeline of their own.
    let [_, steady @ .., _] =
        &trial.series.as_ref().filter(|_| trial.seconds >= 1.0 && trial.write().is_none())?.bytes[..]
    else {
        return None;
    };
    let bytes: Vec<f64> = steady.iter().map(|&bytes| bytes as f64).collect();
    shift(&bytes, bytes.len() / 3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Series;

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
    fn only_the_cpu_time_of_others_makes_a_machine_busy() {
        let with =
            |own, all| vec![Trial { cpu_seconds: Some(own), machine_cpu_seconds: Some(all), ..at(&[100]).remove(0) }];
        assert_eq!(codes(with(1.0, 1.1)), []);
        assert_eq!(codes(with(0.1, 1.1)), [Code::BusyMachine]);
    }
}
