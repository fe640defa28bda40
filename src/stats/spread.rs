//! How well the mean of a series of trials is known.
//!
//! A machine's speed drifts, so neighbouring trials are alike, and a hundred of them tell less than a hundred
//! independent ones would. They are averaged in batches, and the error is widened for what the batches still share.

use super::finite;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Ten batches are enough to show a spread, and few enough for each to be long.
const BATCHES: usize = 10;
/// Ten batches give only a rough correlation, and one near 1 would widen the error without end.
const MOST_CORRELATION: f64 = 0.6;
/// A few trials cannot show their correlation, so they are taken to have this much. Batches of n have 1/n of it.
const LEAST_CORRELATION: f64 = 0.5;
/// Identical values have no error at all, and a test divides by the error.
const LEAST_ERROR: f64 = 1e-9;

/// The means of up to ten runs of neighbouring values.
pub fn batch_means(values: &[f64]) -> Vec<f64> {
    let count = values.len().min(BATCHES);
    let edge = |batch: usize| batch * values.len() / count;
    (0..count).map(|batch| values[edge(batch)..edge(batch + 1)].mean()).collect()
}

/// The correlation between each value and the next, less the bias that so few values give it.
fn correlation(values: &[f64]) -> f64 {
    let mean = values.mean();
    let together: f64 = values.windows(2).map(|pair| (pair[0] - mean) * (pair[1] - mean)).sum();
    let apart: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    if apart > 0.0 { (together / apart + 1.0 / values.len() as f64).clamp(0.0, MOST_CORRELATION) } else { 0.0 }
}

#[derive(Clone, Copy)]
pub struct Spread {
    /// The standard error of the mean.
    pub error: f64,
    freedom: f64,
}

impl Spread {
    /// The spread of trials whose number was fixed beforehand. If they are few they are long, and count as independent.
    pub fn of(values: &[f64]) -> Option<Self> {
        Self::new(values, values.len() > BATCHES)
    }

    pub fn of_correlated(values: &[f64]) -> Option<Self> {
        Self::new(values, true)
    }

    fn new(values: &[f64], correlated: bool) -> Option<Self> {
        let means = batch_means(values);
        let count = means.len() as f64;
        let shared =
            if correlated { correlation(&means).max(LEAST_CORRELATION * count / values.len() as f64) } else { 0.0 };
        let error = (means.variance() / count * (1.0 + shared) / (1.0 - shared)).sqrt();
        error.is_finite().then_some(Self { error, freedom: count - 1.0 })
    }

    /// Gives the error in units of `scale`.
    pub fn over(self, scale: f64) -> Self {
        Self { error: (self.error / scale).max(LEAST_ERROR), ..self }
    }

    /// The spread of the difference of two independent means, with Welch and Satterthwaite's degrees of freedom.
    pub fn with(self, other: Self) -> Self {
        let (own, theirs) = (self.error.powi(2), other.error.powi(2));
        let freedom = (own + theirs).powi(2) / (own * own / self.freedom + theirs * theirs / other.freedom);
        Self { error: (own + theirs).sqrt(), freedom }
    }

    fn student(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, finite(self.freedom)?).ok()
    }

    /// Half the width of the interval that misses the truth with a chance of `alpha`.
    pub fn margin(self, alpha: f64) -> Option<f64> {
        Some(self.student()?.inverse_cdf(1.0 - alpha / 2.0) * self.error)
    }

    /// The chance that noise alone makes so large a difference.
    pub fn p_value(self, difference: f64) -> Option<f64> {
        let errors = finite(difference.abs() / self.error)?;
        Some(2.0 * self.student()?.sf(errors))
    }
}
