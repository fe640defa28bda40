//! Intervals and tests. docs/method.md gives the reasons for each choice.

mod comparison;
mod quantile;
mod spread;

pub use comparison::{Comparison, Verdict};
pub use quantile::{Interval, quantile_ranks};
pub use spread::batch_means;

use comparison::SAME_WITHIN;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spread::Spread;
use statrs::statistics::{Data, Median, Statistics};

/// The chance that an interval misses the truth, or that a test finds a difference where there is none.
const ALPHA: f64 = 0.05;
/// A run that stops when its data look good has several chances to be fooled, so each counts this many times.
const LOOKS: f64 = 2.5;

/// A mean with its 95% interval. One trial gives no interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Estimate {
    pub fn exact(mean: f64) -> Self {
        Self { mean, low: None, high: None }
    }

    /// The same margin around another mean.
    pub fn moved_to(self, mean: f64) -> Self {
        Self::around(mean, self.high.map(|high| high - self.mean))
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            mean: self.mean * factor,
            low: self.low.map(|low| low * factor),
            high: self.high.map(|high| high * factor),
        }
    }

    fn around(mean: f64, margin: Option<f64>) -> Self {
        Self { mean, low: margin.map(|margin| (mean - margin).max(0.0)), high: margin.map(|margin| mean + margin) }
    }

    pub fn is_within(&self, share: f64) -> bool {
        self.high.is_some_and(|high| high <= self.mean * (1.0 + share))
    }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

pub fn mean(values: &[f64]) -> Option<f64> {
    finite(values.mean())
}

pub fn median(values: &[f64]) -> Option<f64> {
    finite(Data::new(values.to_vec()).median())
}

/// The standard deviation as a share of the mean.
pub fn variation(values: &[f64]) -> Option<f64> {
    finite(values.std_dev() / values.mean())
}

pub fn estimate(values: &[f64]) -> Option<Estimate> {
    Some(Estimate::around(mean(values)?, Spread::of(values).and_then(|spread| spread.margin(ALPHA))))
}

/// An estimate for a run that stopped on a look at its data, which needs a wider interval.
pub fn estimate_open_ended(values: &[f64]) -> Option<Estimate> {
    Some(Estimate::around(mean(values)?, Spread::of_correlated(values).and_then(|spread| spread.margin(ALPHA / LOOKS))))
}

/// The interval is taken on the log scale, so it stays above zero.
fn interval(ratio: f64, margin: Option<f64>) -> Option<(f64, f64)> {
    margin.map(f64::exp).map(|factor| (ratio / factor, ratio * factor))
}

/// `values` over `baseline`, by Welch's test.
pub fn compare(values: &[f64], baseline: &[f64]) -> Option<Comparison> {
    compare_runs(values, baseline, false)
}

/// Compares two runs by Welch's test. They are `open_ended` if either stopped on a look at its data.
pub fn compare_runs(values: &[f64], baseline: &[f64], open_ended: bool) -> Option<Comparison> {
    let (above, below) = (mean(values)?, mean(baseline)?);
    let ratio = above / below;
    if !ratio.is_normal() {
        return None;
    }
    let spread = if open_ended { Spread::of_correlated } else { Spread::of };
    let (Some(own), Some(theirs)) = (spread(values), spread(baseline)) else {
        return Some(Comparison::untested(ratio));
    };
    let looks = if open_ended { LOOKS } else { 1.0 };
    let margin = own.over(above).with(theirs.over(below)).margin(ALPHA / looks);
    let p_value = own.over(below).with(theirs.over(below)).p_value(ratio - 1.0);
    Some(Comparison::tested(ratio, interval(ratio, margin), p_value.map(|p_value| (looks * p_value).min(1.0))))
}

/// Two figures that have intervals, but too few trials for a test. They differ if each lies outside the other's interval.
pub fn compare_estimates(own: Estimate, theirs: Estimate) -> Option<Comparison> {
    let low = f64::min(own.low? / theirs.mean, own.mean / theirs.high?);
    let high = finite(f64::max(own.high? / theirs.mean, own.mean / theirs.low?))?;
    let p_value = if high < 1.0 || low > 1.0 { 0.0 } else { 1.0 };
    Some(Comparison::tested(own.mean / theirs.mean, Some((low, high)), Some(p_value)))
}

/// Compares two cases of a run that stopped on a look at its data. Each pair is from one round, so a drift in the
/// machine's speed cancels out.
pub fn compare_open_ended(pairs: &[(f64, f64)]) -> Option<Comparison> {
    let (values, baseline): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let (above, below) = (mean(&values)?, mean(&baseline)?);
    let ratio = above / below;
    if !ratio.is_normal() {
        return None;
    }
    let gaps: Vec<f64> = pairs.iter().map(|(value, base)| value / above - base / below).collect();
    let Some(spread) = Spread::of_correlated(&gaps) else {
        return Some(Comparison::untested(ratio));
    };
    // The gaps are shares already. Scaling by 1 only keeps the error above zero.
    let spread = spread.over(1.0);
    let p_value = spread.p_value(ratio.ln()).map(|p_value| (LOOKS * p_value).min(1.0));
    Some(Comparison::tested(ratio, interval(ratio, spread.margin(ALPHA / LOOKS)), p_value))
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

/// About how many times as long a run would have to be to decide a comparison, four times out of five.
/// The series are `paired` if each value has one of the same round beside it.
pub fn shortfall(values: &[f64], baseline: &[f64], paired: bool) -> Option<f64> {
    /// A gap of this many standard errors passes the test of an open-ended run about four times out of five.
    const ERRORS: f64 = 3.8;
    /// Fewer trials than this say too little about their own spread.
    const FEWEST_TRIALS: f64 = 6.0;
    /// A run that is only a little longer would seldom end differently.
    const LEAST_FACTOR: f64 = 2.0;

    let (above, below) = (mean(values)?, mean(baseline)?);
    // The interval has to leave out 1, or else to fit within the band around it.
    let gap = (above / below).ln().abs();
    let room = gap.max(SAME_WITHIN - gap);
    let spread = if paired {
        let gaps: Vec<f64> = values.iter().zip(baseline).map(|(value, base)| value / above - base / below).collect();
        Spread::of(&gaps)
    } else if let (Some(own), Some(theirs)) = (Spread::of(values), Spread::of(baseline)) {
        Some(own.over(above).with(theirs.over(below)))
    } else {
        None
    };
    let error = spread.map_or(0.0, |spread| spread.error);
    let to_narrow_the_interval = (ERRORS * error / room).powi(2);
    let to_have_enough_trials = FEWEST_TRIALS / values.len().min(baseline.len()) as f64;
    Some(to_narrow_the_interval.max(to_have_enough_trials).max(LEAST_FACTOR))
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
    fn many_trials_in_two_moods_are_not_many_witnesses() {
        let moody: Vec<f64> = (0..100).map(|trial| if trial < 50 { 90.0 } else { 110.0 }).collect();
        assert!(!estimate(&moody).unwrap().is_within(0.1));
        let pairs: Vec<(f64, f64)> = moody.iter().map(|&rate| (1.2 * rate, rate)).collect();
        assert!(compare_open_ended(&pairs).is_some_and(|gap| gap.faster() && gap.is_within(0.01)));
    }

    #[test]
    fn a_ratio_at_face_value_has_the_same_band_as_a_tested_one() {
        let verdicts = [0.94, 0.96, 1.0, 1.04, 1.06].map(Comparison::at_face_value);
        assert_eq!(verdicts, [Verdict::Slower, Verdict::Same, Verdict::Same, Verdict::Same, Verdict::Faster]);
    }

    #[test]
    fn an_allowance_may_be_narrower_than_the_band() {
        let gap = compare(&[97.0, 97.1, 96.9], &[100.0, 100.1, 99.9]).unwrap();
        assert_eq!((gap.verdict, gap.slower_by(0.02), gap.slower_by(0.04)), (Verdict::Same, true, false));
        assert!(!Comparison::untested(0.5).slower_by(0.02));
    }

    #[test]
    fn holm_scales_by_rank() {
        let mut family = [0.04, 0.01, 0.03].map(|p| Comparison::tested(2.0, Some((1.5, 2.5)), Some(p)));
        correct(&mut family);
        assert_eq!(family.map(|c| (c.p_value.unwrap(), c.significant)), [(0.06, false), (0.03, true), (0.06, false)]);
    }
}
