//! One thing that was measured: its settings, its trials, and what was derived from them.

use super::damage::PageCounts;
use super::derived::{Code, Summary, Warning};
use super::foreground::KnownLatency;
use super::headline::Figure;
use super::probe::Probe;
use super::role::{Name, Role};
use super::trial::Trial;
use crate::settings::Settings;
use crate::stats::{self, Comparison, Estimate};

#[derive(Clone, Debug)]
pub struct Case {
    pub name: Option<Name>,
    pub settings: Settings,
    pub trials: Vec<Trial>,
    /// The most damage that a discarded trial met. Its times do not count, but its bad pages do.
    pub warmup_damage: Option<PageCounts>,
    pub probes: Vec<Probe>,
    pub summary: Summary,
    /// Against case 0.
    pub versus_baseline: Option<Comparison>,
    pub warnings: Vec<Warning>,
}

impl Case {
    pub fn new(role: Role, settings: impl Into<Settings>) -> Self {
        Self { name: Some(Name::Role(role)), ..Self::labelled(None, settings) }
    }

    pub fn labelled(label: Option<String>, settings: impl Into<Settings>) -> Self {
        Self {
            name: label.map(Name::Label),
            settings: settings.into(),
            trials: Vec::new(),
            warmup_damage: None,
            probes: Vec::new(),
            summary: Summary::default(),
            versus_baseline: None,
            warnings: Vec::new(),
        }
    }

    /// Keeps a trial, and the depths that it ended with.
    pub fn add(&mut self, trial: Trial) {
        if let Settings::Read(read) = &mut self.settings
            && read.auto.depth
        {
            *read = read.clone().with_depths(trial.devices().iter().map(|device| device.depth).collect());
        }
        self.trials.push(trial);
    }

    pub fn role(&self) -> Option<Role> {
        if let Some(Name::Role(role)) = self.name { Some(role) } else { None }
    }

    pub fn is(&self, role: Role) -> bool {
        self.role() == Some(role)
    }

    pub fn is_screening(&self) -> bool {
        self.role().is_some_and(Role::is_screening)
    }

    /// One figure from each trial that has it.
    pub fn values(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Vec<f64> {
        self.trials.iter().filter_map(figure).filter(|value| value.is_finite()).collect()
    }

    /// Whether its number of trials depended on what they showed.
    pub fn is_open_ended(&self) -> bool {
        self.trials.first().is_some_and(|trial| trial.round.is_some())
    }

    pub fn estimate(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Option<Estimate> {
        let values = self.values(figure);
        if self.is_open_ended() { stats::estimate_open_ended(&values) } else { stats::estimate(&values) }
    }

    /// A figure from each trial, turned so that more is better.
    pub fn scores_by(&self, figure: Figure) -> Vec<f64> {
        self.values(|trial| Some(figure.score((figure.of)(trial)?)))
    }

    /// The headline figure from each trial, turned so that more is better.
    pub fn scores(&self) -> Vec<f64> {
        self.scores_by(Figure::headline(&self.settings))
    }

    /// Its headline figure, if that is in MB/s.
    pub fn throughput(&self) -> Option<Estimate> {
        if Figure::headline(&self.settings).is_throughput() { self.summary.headline } else { None }
    }

    pub fn requests(&self) -> u64 {
        self.trials.iter().filter_map(|trial| trial.requests).fold(0, u64::saturating_add)
    }

    pub fn known_latency(&self) -> Option<KnownLatency> {
        Some(KnownLatency::of(self.summary.latency?, self.requests()))
    }

    /// Its mean MB/s.
    pub fn rate(&self) -> Option<f64> {
        self.summary.mb_per_s.map(|estimate| estimate.mean)
    }

    /// One total over another, across the trials that have both.
    pub fn ratio(&self, pair: impl Fn(&Trial) -> Option<(f64, f64)>) -> Option<f64> {
        let (mut above, mut below) = (0.0, 0.0);
        for (numerator, denominator) in self.trials.iter().filter_map(pair) {
            above += numerator;
            below += denominator;
        }
        let ratio: f64 = above / below;
        ratio.is_finite().then_some(ratio)
    }

    pub fn warns(&self, code: Code) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }
}
