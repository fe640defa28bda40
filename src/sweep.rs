//! The order of trials: a discarded warm-up, then rounds in which every case runs once.
//!
//! Each round has a new random order, so that a machine whose speed drifts favours no case.

use crate::engine::Bounds;
use crate::interrupt;
use crate::record::{Case, Trial};
use anyhow::Result;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Schedule {
    pub repeat: usize,
    pub warmup: Duration,
    pub seed: u64,
}

/// One call for a trial.
#[derive(Clone, Copy)]
pub struct Turn {
    pub seed: u64,
    /// Set during the warm-up, to the most that this trial should take.
    pub warmup: Option<Duration>,
}

impl Turn {
    pub fn limit(&self, bounds: Bounds) -> Bounds {
        Bounds { time: bounds.time.into_iter().chain(self.warmup).min(), ..bounds }
    }
}

/// Adds trials to the cases. After an error they keep those that finished.
pub fn run(
    cases: &mut [Case],
    schedule: Schedule,
    mut measure: impl FnMut(&Case, Turn) -> Result<Trial>,
) -> Result<()> {
    // The warm-up has its own numbers, since how many it draws depends on the clock.
    let (mut random, mut spare) = (fastrand::Rng::with_seed(schedule.seed), fastrand::Rng::with_seed(!schedule.seed));
    let start = Instant::now();
    for case in cases.iter().cycle().take_while(|_| start.elapsed() < schedule.warmup) {
        interrupt::check()?;
        measure(case, Turn { seed: spare.u64(..), warmup: Some(schedule.warmup / cases.len() as u32) })?;
    }
    let mut order: Vec<usize> = (0..cases.len()).collect();
    for _ in 0..schedule.repeat {
        random.shuffle(&mut order);
        for &index in &order {
            interrupt::check()?;
            let trial = measure(&cases[index], Turn { seed: random.u64(..), warmup: None })?;
            cases[index].trials.push(trial);
        }
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::record::Record;
    use crate::settings::Settings;

    /// A machine with 20% noise, whose speed also drifts by 20% either way.
    pub struct NoisyMachine {
        random: fastrand::Rng,
        phase: f64,
    }

    impl NoisyMachine {
        pub fn new(seed: u64) -> Self {
            let mut random = fastrand::Rng::with_seed(crate::plan::scramble(seed));
            Self { phase: random.f64() * 6.3, random }
        }

        pub fn trial(&mut self, mb_per_s: f64, seconds: f64) -> Trial {
            let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
            self.phase += 0.05;
            let rate = mb_per_s * (1.0 + 0.2 * normal).max(0.1) * (1.0 + 0.2 * self.phase.sin());
            let bytes = (rate * 1e6 * seconds) as u64;
            Trial { bytes, device_bytes: Some(bytes), seconds, ..Trial::default() }
        }
    }

    fn cases(count: u32) -> Vec<Case> {
        (1..=count).map(|depth| Case::new("", Settings { depth, ..Settings::default() })).collect()
    }

    fn winners(count: u32, rate: impl Fn(&Case) -> f64) -> usize {
        let has_winner = |&seed: &u64| {
            let (mut machine, mut record) =
                (NoisyMachine::new(seed), Record { cases: cases(count), ..Record::default() });
            let schedule = Schedule { repeat: 5, warmup: Duration::ZERO, seed };
            run(&mut record.cases, schedule, |case, _| Ok(machine.trial(rate(case), 1.0))).unwrap();
            crate::analysis::derive(&mut record);
            record.cases.iter().any(|case| case.versus_baseline.is_some_and(|versus| versus.significant))
        };
        (0..1000).filter(has_winner).count()
    }

    #[test]
    fn identical_cases_seldom_have_a_winner() {
        for count in [2, 5, 12] {
            let winners = winners(count, |_| 100.0);
            assert!(winners <= 55, "{winners} in 1000 sweeps of {count} cases");
        }
    }

    #[test]
    fn a_real_difference_is_found() {
        assert!(winners(2, |case| 100.0 * f64::from(case.settings.depth)) > 900);
    }

    #[test]
    fn rounds_are_interleaved_seeded_and_survive_a_failure() {
        let sweep = |seed| {
            let (mut cases, mut turns) = (cases(4), Vec::new());
            let outcome = run(&mut cases, Schedule { repeat: 5, warmup: Duration::ZERO, seed }, |case, turn| {
                turns.push((case.settings.depth, turn.seed));
                anyhow::ensure!(turns.len() <= 12, "the disk failed");
                Ok(Trial::default())
            });
            assert!(outcome.is_err() && cases.iter().all(|case| case.trials.len() == 3));
            turns
        };
        assert_eq!(sweep(1), sweep(1));
        assert_ne!(sweep(1), sweep(2));
        assert!(sweep(1).windows(2).all(|pair| pair[0].1 != pair[1].1));
    }
}
