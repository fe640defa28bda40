//! Sets two settings against each other, with as many readings as the noise calls for.

use crate::stats;

/// A gain is clear once it lies this many standard errors from the bar.
const CLEAR_ERRORS: f64 = 3.0;

/// Asks whether one rate is at least `bar` times another.
#[derive(Clone, Copy)]
pub struct Question {
    pub bar: f64,
    /// One reading is believed if it shows at least this gain. Every other answer needs two readings or more.
    pub plain_from: f64,
}

impl Question {
    /// A question that one reading never answers.
    pub fn careful(bar: f64) -> Self {
        Self { bar, plain_from: f64::INFINITY }
    }
}

/// Every rate that was measured, with the settings that gave it.
pub struct Readings<S> {
    all: Vec<(S, f64)>,
    most: usize,
}

impl<S: Clone + PartialEq> Readings<S> {
    /// An odd number, so that the median is one of them. More would take too long on a throttled volume.
    pub const USUAL_MOST: usize = 5;

    /// `most` is how often the same settings are measured for one question.
    pub fn new(most: usize) -> Self {
        Self { all: Vec::new(), most }
    }

    pub fn add(&mut self, settings: &S, rate: f64) {
        self.all.push((settings.clone(), rate));
    }

    /// Measures the settings once more.
    pub fn take(&mut self, settings: &S, measure: &mut dyn FnMut(&S) -> Option<f64>) -> Option<()> {
        self.add(settings, measure(settings)?);
        Some(())
    }

    fn rates(&self, settings: &S) -> Vec<f64> {
        self.all.iter().filter(|(own, _)| own == settings).map(|&(_, rate)| rate).collect()
    }

    /// The median is used, so that one stall or one burst does not count.
    pub fn rate(&self, settings: &S) -> Option<f64> {
        stats::median(&self.rates(settings))
    }

    /// The rate of `tried` over that of `base`. They are measured in turn until the answer to `question` is clear.
    pub fn gain(
        &mut self,
        tried: &S,
        base: &S,
        question: Question,
        measure: &mut dyn FnMut(&S) -> Option<f64>,
    ) -> Option<f64> {
        for count in 1.. {
            if self.rates(tried).len() < count {
                self.take(tried, measure)?;
            }
            // The device may have changed since `base` was measured, so only a plain answer rests on old readings.
            if count > 1 || self.rates(base).is_empty() {
                self.take(base, measure)?;
            }
            let own = self.rates(tried);
            let all_of_base = self.rates(base);
            let latest_of_base = &all_of_base[all_of_base.len().saturating_sub(count + 1)..];
            let gain = stats::median(&own)? / stats::median(latest_of_base)?;
            if !gain.is_finite() {
                return None;
            }
            let error = self.error(&own).hypot(self.error(latest_of_base));
            let is_clear = if count == 1 {
                gain >= question.plain_from
            } else {
                (gain / question.bar - 1.0).abs() >= CLEAR_ERRORS * error
            };
            if is_clear || count >= self.most {
                return Some(gain);
            }
        }
        None
    }

    /// The standard error of some readings' rate, as a share of it.
    fn error(&self, rates: &[f64]) -> f64 {
        // Two readings often agree by chance, so they are taken to be as noisy as those of a typical probe have been.
        let mut variations = Vec::new();
        for (settings, _) in &self.all {
            if let Some(variation) = stats::variation(&self.rates(settings)) {
                variations.push(variation);
            }
        }
        let usual = stats::median(&variations).unwrap_or(0.0);
        usual.max(stats::variation(rates).unwrap_or(0.0)) / (rates.len() as f64).sqrt()
    }
}
