//! Whole sweeps on a made-up machine whose truth is known, with early stopping as in a real run.

use super::tests::Nobody;
use super::{Effort, Scheduler, Turn};
use crate::record::{Case, Latency, Record, Trial};
use crate::settings::ReadSettings;
use crate::stats::Verdict;
use std::cell::Cell;
use std::time::Duration;

const BUDGET: Duration = Duration::from_secs(45);

/// Its noise is skewed, as a stall only ever slows a trial. It drifts, and each trial is like the last.
struct Machine {
    random: fastrand::Rng,
    noise: f64,
    phase: f64,
    /// The mood that all cases share, and one for each: a neighbour hurts some ways of reading more than others.
    moods: Vec<f64>,
}

impl Machine {
    fn speed(&mut self, case: usize, seconds: f64) -> f64 {
        for (mood, memory) in [(0, 0.8), (case + 1, 0.6f64)] {
            let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
            self.moods[mood] = memory * self.moods[mood] + (1.0 - memory * memory).sqrt() * normal;
        }
        let stall = -(1.0 - self.random.f64()).ln();
        let drift = (self.phase + seconds / 7.0).sin();
        (self.noise * (0.6 * self.moods[0] + 0.5 * self.moods[case + 1] + drift - 0.7 * stall)).exp()
    }
}

/// The record of a sweep of cases with these true rates, and how long it took.
fn sweep(rates: &[f64], noise: f64, wait_us: f64, seed: u64) -> (Record, Duration) {
    let mut random = fastrand::Rng::with_seed(crate::plan::scramble(seed));
    let mut machine = Machine { phase: 6.3 * random.f64(), random, noise, moods: vec![0.0; rates.len() + 1] };
    let case = |index| Case::labelled(None, ReadSettings { prefetch: index as u64, ..ReadSettings::default() });
    let mut record = Record { cases: (0..rates.len()).map(case).collect(), ..Record::default() };
    record.run.seed = Some(seed);
    let elapsed = Cell::new(Duration::ZERO);
    let mut measure = |case: &Case, turn: Turn| {
        let (index, time) = (case.settings.read().unwrap().prefetch as usize, turn.time.unwrap());
        elapsed.set(elapsed.get() + time + Duration::from_millis(100));
        let bytes =
            (rates[index] * 1e6 * machine.speed(index, elapsed.get().as_secs_f64()) * time.as_secs_f64()) as u64;
        let latency = Latency { mean_us: 100.0, p50_us: 100.0, p99_us: 100.0, p999_us: 100.0, max_us: wait_us };
        Ok(Trial { bytes, seconds: time.as_secs_f64(), latency: Some(latency), ..Trial::default() })
    };
    let mut nobody = Nobody;
    let mut scheduler = Scheduler::new(&mut record, &mut nobody, &mut measure, &elapsed);
    scheduler.warm_up(Duration::from_secs(1)).unwrap();
    let effort =
        Effort { least_rounds: 3, most_rounds: 400, budget: Some(BUDGET), precision: Some(0.05), shortens: true };
    scheduler.sweep(effort).unwrap();
    crate::analysis::derive(&mut record);
    (record, elapsed.get())
}

const NOISES: [f64; 4] = [0.02, 0.05, 0.1, 0.25];
const SWEEPS: u64 = 300;

#[test]
fn equal_cases_seldom_have_a_winner() {
    for (count, noise) in [2, 5].into_iter().flat_map(|count| NOISES.map(|noise| (count, noise))) {
        let has_winner = |&seed: &u64| {
            let (record, _) = sweep(&vec![100.0; count], noise, 1e3, seed);
            record.cases.iter().filter_map(|case| case.versus_baseline).any(|gap| gap.faster() || gap.slower())
        };
        let share = (0..SWEEPS).filter(has_winner).count() as f64 / SWEEPS as f64;
        println!("{count} equal cases, noise {noise}: {:.1}% of sweeps name a winner", 100.0 * share);
        assert!(share <= 0.05);
    }
}

#[test]
fn intervals_cover_the_truth() {
    let rates = [100.0, 100.0, 107.0, 250.0];
    for noise in NOISES {
        let covered = |seed| {
            let (record, _) = sweep(&rates, noise, 1e3, seed);
            let gaps = record
                .cases
                .iter()
                .zip(rates)
                .filter_map(|(case, rate)| Some((case.versus_baseline?, rate / rates[0])));
            gaps.filter(|(gap, truth)| (gap.low.unwrap()..=gap.high.unwrap()).contains(truth)).count()
        };
        let share = (0..SWEEPS).map(covered).sum::<usize>() as f64 / (3 * SWEEPS) as f64;
        println!("noise {noise}: {:.1}% of intervals cover the truth", 100.0 * share);
        assert!(share >= 0.93);
    }
}

#[test]
fn a_steady_disk_ends_early_and_a_noisy_one_at_its_budget() {
    let (record, took) = sweep(&[100.0, 100.0, 50.0], 0.003, 1e3, 1);
    let verdicts: Vec<Verdict> = record.cases.iter().filter_map(|case| Some(case.versus_baseline?.verdict)).collect();
    assert_eq!(verdicts, [Verdict::Same, Verdict::Slower]);
    assert!(took < BUDGET / 5, "{took:?}");

    let (_, took) = sweep(&[100.0, 100.0], 0.5, 1e3, 1);
    assert!((BUDGET..BUDGET + Duration::from_secs(1)).contains(&took), "{took:?}");
}

#[test]
fn time_goes_to_the_comparisons_that_are_open() {
    let trials =
        |seed| sweep(&[100.0, 103.0, 50.0], 0.04, 1e3, seed).0.cases.iter().map(|case| case.trials.len()).collect();
    let counts: Vec<Vec<usize>> = (0..50).map(trials).collect();
    let total = |case: usize| counts.iter().map(|counts| counts[case]).sum::<usize>();
    assert!(2 * total(1) > 3 * total(2) && total(0) >= total(1), "{counts:?}");
}

#[test]
fn a_trial_is_short_unless_the_storage_makes_it_wait() {
    let length = |wait_us| sweep(&[100.0, 50.0], 0.003, wait_us, 1).0.cases[0].trials[0].seconds;
    assert_eq!([length(1e3), length(100e3)], [0.15, 0.8]);
}
