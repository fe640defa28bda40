//! Intervals and tests. docs/method.md gives the reasons for each choice.

mod spread;

pub use spread::batch_means;

use schemars::JsonSchema;
use serde::Serialize;
use spread::Spread;
use statrs::statistics::{Data, Median, Statistics};

const ALPHA: f64 = 0.05;
/// A run that stops when its data look good has several chances to be fooled, so each counts this many times.
const LOOKS: f64 = 2.5;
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

    fn around(mean: f64, margin: Option<f64>) -> Self {
        Self { mean, low: margin.map(|margin| (mean - margin).max(0.0)), high: margin.map(|margin| mean + margin) }
    }

    pub fn is_within(&self, share: f64) -> bool {
        self.high.is_some_and(|high| high <= self.mean * (1.0 + share))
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

    pub fn is_decided(&self) -> bool {
        self.verdict != Verdict::Undecided
    }

    /// Whether a run may stop on it. To stop as soon as there seems to be a winner would find many that are none.
    pub fn is_firm(&self) -> bool {
        self.verdict == Verdict::Same || (self.is_decided() && self.p_value.is_some_and(|p| p < ALPHA / 10.0))
    }

    pub fn is_within(&self, share: f64) -> bool {
        self.high.is_some_and(|high| high <= self.ratio * (1.0 + share))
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

pub fn estimate(values: &[f64]) -> Option<Estimate> {
    Some(Estimate::around(mean(values)?, Spread::of(values).and_then(|spread| spread.margin(ALPHA))))
}

/// The same for a run that stopped on a look at its data.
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

/// The same for two runs, of which either may have stopped on a look at its data.
pub fn compare_runs(values: &[f64], baseline: &[f64], open_ended: bool) -> Option<Comparison> {
    let (above, below) = (mean(values)?, mean(baseline)?);
    let ratio = Some(above / below).filter(|ratio| ratio.is_normal())?;
    let (spread, looks): (fn(&[f64]) -> _, _) =
        if open_ended { (Spread::of_correlated, LOOKS) } else { (Spread::of, 1.0) };
    let spreads = spread(values).zip(spread(baseline));
    let margin = spreads.and_then(|(own, theirs)| own.over(above).with(theirs.over(below)).margin(ALPHA / looks));
    let p_value = spreads.and_then(|(own, theirs)| own.over(below).with(theirs.over(below)).p_value(ratio - 1.0));
    Some(Comparison::judged(ratio, interval(ratio, margin), p_value.map(|p_value| (looks * p_value).min(1.0))))
}

/// The same for a run that stopped on a look at its data. Each pair is from one round, so a drift in the
/// machine's speed cancels out.
pub fn compare_open_ended(pairs: &[(f64, f64)]) -> Option<Comparison> {
    let (values, baseline): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let (above, below) = (mean(&values)?, mean(&baseline)?);
    let ratio = Some(above / below).filter(|ratio| ratio.is_normal())?;
    let gaps: Vec<f64> = pairs.iter().map(|(value, base)| value / above - base / below).collect();
    let spread = Spread::of_correlated(&gaps).map(|spread| spread.over(1.0));
    let p_value = spread.and_then(|spread| spread.p_value(ratio.ln())).map(|p_value| (LOOKS * p_value).min(1.0));
    Some(Comparison::judged(ratio, interval(ratio, spread.and_then(|spread| spread.margin(ALPHA / LOOKS))), p_value))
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

/// About how many times as long a run would decide a comparison, four times out of five.
/// `paired` if each value has one of the same round beside it.
pub fn shortfall(values: &[f64], baseline: &[f64], paired: bool) -> Option<f64> {
    const ERRORS: f64 = 3.8;
    const FEWEST_TRIALS: f64 = 6.0;
    let (above, below) = (mean(values)?, mean(baseline)?);
    // The interval has to leave out 1, or else to fit within the band around it.
    let gap = (above / below).ln().abs();
    let room = gap.max(SAME_WITHIN - gap);
    let spreads = Spread::of(values).zip(Spread::of(baseline));
    let apart = spreads.map(|(own, theirs)| own.over(above).with(theirs.over(below)));
    let gaps: Vec<f64> = values.iter().zip(baseline).map(|(value, base)| value / above - base / below).collect();
    let error = if paired { Spread::of(&gaps) } else { apart }.map_or(0.0, |spread| spread.error);
    Some((ERRORS * error / room).powi(2).max(FEWEST_TRIALS / values.len().min(baseline.len()) as f64).max(2.0))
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
    fn holm_scales_by_rank() {
        let mut family = [0.04, 0.01, 0.03].map(|p| Comparison::judged(2.0, Some((1.5, 2.5)), Some(p)));
        correct(&mut family);
        assert_eq!(family.map(|c| (c.p_value.unwrap(), c.significant)), [(0.06, false), (0.03, true), (0.06, false)]);
    }
}
