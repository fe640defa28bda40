//! Intervals and tests. docs/method.md gives the reasons for each choice.

use schemars::JsonSchema;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

const ALPHA: f64 = 0.05;
/// A difference smaller than this share is not worth acting on.
const SAME_WITHIN: f64 = 0.05;

/// A mean with its 95% interval. One trial gives no interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Estimate {
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Estimate {
    pub fn exact(mean: f64) -> Self {
        Self { mean, low: None, high: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Faster,
    Slower,
    /// The whole interval lies within 5% of 1.
    Same,
    Undecided,
}

/// A ratio of two means, with its 95% interval and its test. Above 1 is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Comparison {
    pub ratio: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Corrected for the number of comparisons made together.
    pub p_value: Option<f64>,
    pub significant: bool,
    #[serde(default = "undecided")]
    pub verdict: Verdict,
}

fn undecided() -> Verdict {
    Verdict::Undecided
}

impl Comparison {
    /// The only place that gives a verdict.
    fn judged(ratio: f64, interval: Option<(f64, f64)>, p_value: Option<f64>) -> Self {
        let significant =
            interval.is_some_and(|(low, high)| low > 1.0 || high < 1.0) && p_value.is_some_and(|p| p < ALPHA);
        let verdict = match interval {
            Some((low, high)) if low >= 1.0 - SAME_WITHIN && high <= 1.0 + SAME_WITHIN => Verdict::Same,
            _ if !significant => undecided(),
            _ if ratio > 1.0 => Verdict::Faster,
            _ => Verdict::Slower,
        };
        let (low, high) = interval.unzip();
        Self { ratio, low, high, p_value, significant, verdict }
    }

    /// The ratio of two figures that cannot be tested, such as a vendor's claims.
    pub fn untested(ratio: f64) -> Self {
        Self::judged(ratio, None, None)
    }

    fn with_p_value(self, p_value: f64) -> Self {
        Self::judged(self.ratio, self.low.zip(self.high), Some(p_value.min(1.0)))
    }

    /// For a pair that was picked by its result out of this many cases: any pair could have been.
    pub fn picked_among(self, cases: usize) -> Self {
        let pairs = (cases * cases.saturating_sub(1) / 2).max(1) as f64;
        self.p_value.map_or(self, |p_value| self.with_p_value(p_value * pairs))
    }

    pub fn faster(&self) -> bool {
        self.verdict == Verdict::Faster
    }

    pub fn slower(&self) -> bool {
        self.verdict == Verdict::Slower
    }
}

pub fn mean(values: &[f64]) -> Option<f64> {
    Some(values.mean()).filter(|mean| mean.is_finite())
}

pub fn median(values: &[f64]) -> Option<f64> {
    Some(Data::new(values.to_vec()).median()).filter(|median| median.is_finite())
}

/// The standard deviation as a share of the mean.
pub fn variation(values: &[f64]) -> Option<f64> {
    Some(values.std_dev() / values.mean()).filter(|variation| variation.is_finite())
}

fn student(freedom: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, freedom).ok()
}

fn critical_value(freedom: f64) -> Option<f64> {
    Some(student(freedom)?.inverse_cdf(1.0 - ALPHA / 2.0))
}

pub fn estimate(values: &[f64]) -> Option<Estimate> {
    let (mean, n) = (mean(values)?, values.len() as f64);
    let margin = critical_value(n - 1.0).map(|t| t * values.std_dev() / n.sqrt());
    Some(Estimate { mean, low: margin.map(|m| (mean - m).max(0.0)), high: margin.map(|m| mean + m) })
}

/// The standard error of a difference and its Welch–Satterthwaite degrees of freedom, with each
/// side measured in its own unit.
fn welch(sides: [(&[f64], f64); 2]) -> Option<(f64, f64)> {
    let [(a, a_count), (b, b_count)] = sides.map(|(values, unit)| {
        let n = values.len() as f64;
        // The floor keeps identical values from dividing by zero.
        (values.variance().max((values.mean() * 1e-9).powi(2)) / n / unit.powi(2), n)
    });
    let freedom = (a + b).powi(2) / (a * a / (a_count - 1.0) + b * b / (b_count - 1.0));
    (a_count > 1.0 && b_count > 1.0 && freedom.is_finite()).then(|| ((a + b).sqrt(), freedom))
}

/// `values` over `baseline`. The interval is taken on the log scale, so it stays above zero.
pub fn compare(values: &[f64], baseline: &[f64]) -> Option<Comparison> {
    let (above, below) = (mean(values)?, mean(baseline)?);
    let ratio = Some(above / below).filter(|ratio| ratio.is_normal())?;
    let spread = welch([(values, above), (baseline, below)])
        .and_then(|(error, freedom)| Some((critical_value(freedom)? * error).exp()));
    let p_value = welch([(values, 1.0), (baseline, 1.0)])
        .and_then(|(error, freedom)| Some(2.0 * student(freedom)?.sf((above - below).abs() / error)));
    Some(Comparison::judged(ratio, spread.map(|spread| (ratio / spread, ratio * spread)), p_value))
}

/// Holm's correction: the chance of any false winner in the family stays at 5%.
pub fn correct<'a>(family: impl IntoIterator<Item = &'a mut Comparison>) {
    let mut tested: Vec<_> = family.into_iter().filter_map(|c| Some((c.p_value?, c))).collect();
    tested.sort_by(|a, b| a.0.total_cmp(&b.0));
    let count = tested.len();
    let mut corrected: f64 = 0.0;
    for (rank, (p_value, comparison)) in tested.into_iter().enumerate() {
        corrected = corrected.max(p_value * (count - rank) as f64).min(1.0);
        *comparison = comparison.with_p_value(corrected);
    }
}

/// About how many trials a side would show the observed difference (or 5%, if that is more) four
/// times out of five.
pub fn repeats_to_settle(values: &[f64], baseline: &[f64]) -> Option<u64> {
    let difference = (mean(values)? / mean(baseline)?).ln().abs().max(0.05);
    let variance = variation(values)?.powi(2) + variation(baseline)?.powi(2);
    let needed = (2.8 / difference).powi(2) * variance;
    Some((needed.ceil() as u64 + 2).max(values.len() as u64 + 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_2003_block_size_result_is_not_significant() {
        let comparison = compare(&[432.27, 452.54], &[404.43, 411.43]).unwrap();
        assert!((comparison.ratio - 1.0845).abs() < 0.001);
        assert!((comparison.p_value.unwrap() - 0.15).abs() < 0.01, "{comparison:?}");
        assert!(!comparison.significant);
    }

    #[test]
    fn the_interval_uses_students_t() {
        let estimate = estimate(&[9.0, 10.0, 11.0]).unwrap();
        assert!((estimate.high.unwrap() - (10.0 + 4.3027 / 3f64.sqrt())).abs() < 0.001);
    }

    #[test]
    fn one_trial_has_no_interval_and_no_verdict() {
        assert_eq!(estimate(&[5.0]), Some(Estimate { mean: 5.0, low: None, high: None }));
        let comparison = compare(&[50.0], &[5.0, 5.1]).unwrap();
        assert_eq!((comparison.p_value, comparison.low, comparison.significant), (None, None, false));
        assert_eq!(estimate(&[]), None);
    }

    #[test]
    fn there_are_four_verdicts_and_same_takes_precedence() {
        let verdict = |values: &[f64]| compare(values, &[100.0, 100.1, 99.9]).unwrap().verdict;
        assert_eq!(verdict(&[120.0, 120.1, 119.9]), Verdict::Faster);
        assert_eq!(verdict(&[80.0, 80.1, 79.9]), Verdict::Slower);
        assert_eq!(verdict(&[102.0, 102.1, 101.9]), Verdict::Same);
        assert_eq!(verdict(&[60.0, 100.0, 140.0]), Verdict::Undecided);
        assert_eq!(compare(&[5.0, 5.0], &[5.0, 5.0]).unwrap().verdict, Verdict::Same);
    }

    #[test]
    fn holm_scales_by_rank() {
        let mut family = [0.04, 0.01, 0.03].map(|p| Comparison::judged(2.0, Some((1.5, 2.5)), Some(p)));
        correct(&mut family);
        assert_eq!(family.map(|c| (c.p_value.unwrap(), c.significant)), [(0.06, false), (0.03, true), (0.06, false)]);
    }
}
