//! A ratio with its verdict. `Comparison::judged` gives every verdict.

use super::ALPHA;
use schemars::JsonSchema;
use serde::Serialize;

/// A difference smaller than this share is not worth acting on.
pub(super) const SAME_WITHIN: f64 = 0.05;
/// To stop a run as soon as there seems to be a winner would find many that are none, so stopping has a stricter test.
const FIRM_ALPHA: f64 = ALPHA / 10.0;
/// Noise can open a small gap, but hardly a twofold one.
const BEYOND_NOISE: f64 = 2.0;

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
    /// The only place that gives a verdict. An interval that lies within the share `same_within` of 1 is a tie.
    fn judged(ratio: f64, interval: Option<(f64, f64)>, p_value: Option<f64>, same_within: f64) -> Self {
        let leaves_out_one = interval.is_some_and(|(low, high)| low > 1.0 || high < 1.0);
        let significant = leaves_out_one && p_value.is_some_and(|p| p < ALPHA);
        let is_tie = interval.is_some_and(|(low, high)| low >= 1.0 - same_within && high <= 1.0 + same_within);
        let verdict = if is_tie {
            Verdict::Same
        } else if !significant {
            Verdict::Undecided
        } else if ratio > 1.0 {
            Verdict::Faster
        } else {
            Verdict::Slower
        };
        let (low, high) = interval.unzip();
        Self { ratio, low, high, p_value, significant, verdict }
    }

    pub(super) fn tested(ratio: f64, interval: Option<(f64, f64)>, p_value: Option<f64>) -> Self {
        Self::judged(ratio, interval, p_value, SAME_WITHIN)
    }

    /// A ratio that has no test behind it, and is therefore undecided.
    pub fn untested(ratio: f64) -> Self {
        Self::tested(ratio, None, None)
    }

    /// The verdict that a ratio would get if it were exact. This is for a vendor's claim, which cannot be tested, and
    /// for saying how an undecided result looks.
    pub fn at_face_value(ratio: f64) -> Verdict {
        Self::tested(ratio, Some((ratio, ratio)), Some(0.0)).verdict
    }

    fn interval(&self) -> Option<(f64, f64)> {
        Some((self.low?, self.high?))
    }

    pub(super) fn with_p_value(self, p_value: f64) -> Self {
        Self::tested(self.ratio, self.interval(), Some(p_value.min(1.0)))
    }

    /// Corrects the test of a pair that was picked by its result out of this many cases, since any pair could have been.
    pub fn picked_among(self, cases: usize) -> Self {
        let Some(p_value) = self.p_value else { return self };
        let pairs = (cases * cases.saturating_sub(1) / 2).max(1);
        self.with_p_value(p_value * pairs as f64)
    }

    /// The same comparison of another figure, whose ratio rises with this one's and is 1 where this is.
    pub fn mapped(self, other: impl Fn(f64) -> f64) -> Self {
        Self::tested(other(self.ratio), self.interval().map(|(low, high)| (other(low), other(high))), self.p_value)
    }

    pub fn is_decided(&self) -> bool {
        self.verdict != Verdict::Undecided
    }

    /// Whether it is sure enough for a run to stop on it.
    pub fn is_firm(&self) -> bool {
        self.verdict == Verdict::Same || (self.is_decided() && self.p_value.is_some_and(|p| p < FIRM_ALPHA))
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

    /// Whether it was shown to be slower, and by more than `share`. That share may be less than a usual tie allows.
    pub fn slower_by(&self, share: f64) -> bool {
        Self::judged(self.ratio, self.interval(), self.p_value, share).slower() && self.ratio < 1.0 - share
    }

    /// The verdict, but with a lead that is too large for noise taken at face value, however few the trials.
    pub fn trusting_a_large_lead(&self) -> Verdict {
        if self.ratio > BEYOND_NOISE { Self::at_face_value(self.ratio) } else { self.verdict }
    }
}
