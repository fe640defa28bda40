//! Judges changes of settings by what they do to a server's cold queries.

use super::ranking::against;
use super::select;
use crate::record::{Record, Role};
use crate::settings::{Chosen, QueryPlan, Task};
use crate::stats::Comparison;
use std::ops::Range;

/// A change that moves a query's speed by less than a tenth is neither worth making nor harmful.
const LITTLE: Range<f64> = 0.9..1.1;
/// A value with this share of the largest gain leaves nothing worth having.
const NEARLY_ALL: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Scan,
    Bitmap,
    Index,
}

impl Query {
    pub const ALL: [Self; 3] = [Self::Scan, Self::Bitmap, Self::Index];

    pub fn of(task: Task) -> Self {
        match task {
            Task::Range { plan: QueryPlan::Bitmap, .. } => Self::Bitmap,
            Task::Range { plan: QueryPlan::Index, .. } => Self::Index,
            Task::Range { .. } | Task::Count | Task::CachedCount | Task::Updates { .. } => Self::Scan,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Scan => "table scans",
            Self::Bitmap => "bitmap scans",
            Self::Index => "index scans",
        }
    }
}

/// One query with some settings changed, against the same query without.
#[derive(Clone)]
pub struct Tried {
    /// The indexes of the two cases.
    pub case: usize,
    pub baseline: usize,
    pub query: Query,
    pub changes: Vec<Chosen>,
    pub gap: Comparison,
}

impl Tried {
    pub fn gains(&self) -> bool {
        self.gap.faster() && self.gap.ratio >= LITTLE.end
    }

    /// A loss counts even if it was not proven, since no change is the safe answer.
    pub fn harms(&self) -> bool {
        self.gap.ratio < LITTLE.start
    }

    /// Whether more trials could still show a gain or a harm, or show one to be none.
    pub fn is_open(&self) -> bool {
        let is_little = [self.gap.low, self.gap.high].iter().all(|end| end.is_some_and(|end| LITTLE.contains(&end)));
        !self.gap.is_firm() && !is_little
    }

    /// Whether it looks like a gain, but was not shown to be one.
    pub fn may_gain(&self) -> bool {
        !self.gap.is_decided() && self.gap.ratio >= LITTLE.end
    }
}

/// Each changed case of a record against the unchanged one of its query.
pub fn tried(record: &Record) -> Vec<Tried> {
    let cases = &record.cases;
    let mut all = Vec::new();
    for baseline in select::those(cases, |case| case.is(Role::Unchanged)) {
        let Some(task) = cases[baseline].settings.task() else { continue };
        let changed = select::those(cases, |case| case.is(Role::Changed) && case.settings.task() == Some(task));
        for (case, gap) in against(cases, baseline, &changed) {
            let Some(settings) = cases[case].settings.query() else { continue };
            all.push(Tried { case, baseline, query: Query::of(task), changes: settings.chosen(), gap });
        }
    }
    all
}

/// One change, with what it did by itself to each query that it was tried on.
#[derive(Clone)]
pub struct Alone {
    pub change: Chosen,
    pub on: Vec<Tried>,
}

impl Alone {
    /// The query that gains most.
    pub fn best(&self) -> Option<&Tried> {
        self.on.iter().filter(|tried| tried.gains()).max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio))
    }

    pub fn harm(&self) -> Option<&Tried> {
        self.on.iter().find(|tried| tried.harms())
    }

    /// Its gains on all the queries as one figure, if it has any and does no harm.
    fn worth(&self) -> Option<f64> {
        self.best()?;
        let worth = self.on.iter().filter(|tried| tried.gains()).map(|tried| tried.gap.ratio).product();
        self.harm().is_none().then_some(worth)
    }
}

/// The changes of a record whose cases have one each, in the order of the cases.
pub fn each_alone(record: &Record) -> Vec<Alone> {
    let mut all = tried(record);
    all.sort_by_key(|tried| tried.case);
    let mut alone: Vec<Alone> = Vec::new();
    for tried in all {
        let [change] = &tried.changes[..] else { continue };
        match alone.iter_mut().find(|known| known.change == *change) {
            Some(known) => known.on.push(tried),
            None => alone.push(Alone { change: change.clone(), on: vec![tried] }),
        }
    }
    alone
}

/// Only the worker method has workers, so these two settings are one choice.
pub fn choice_of(setting: &str) -> &str {
    if setting == "io_workers" { "io_method" } else { setting }
}

/// For each choice, the first change that gains nearly as much as any. The cases go from the mildest change up.
pub fn winners(record: &Record) -> Vec<Alone> {
    let all = each_alone(record);
    let mut winners: Vec<Alone> = Vec::new();
    for alone in &all {
        let is_rival = |other: &&Alone| choice_of(other.change.name()) == choice_of(alone.change.name());
        let most = all.iter().filter(is_rival).filter_map(Alone::worth).fold(1.0, f64::max);
        if alone.worth().is_some_and(|worth| worth >= NEARLY_ALL * most) && !winners.iter().any(|won| is_rival(&won)) {
            winners.push(alone.clone());
        }
    }
    winners
}
