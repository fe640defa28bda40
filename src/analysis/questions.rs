//! Which cases need more trials: those in a comparison that is undecided, or not known closely enough.

use super::ranking::{against, best_among, challenger, challenger_by, rivals, versus};
use super::{changes, impact, select, server, wal};
use crate::record::{Case, Figure, Kind, KnownLatency, Record, Role};
use crate::stats::Comparison;
use std::collections::BTreeSet;

/// The headline of `bench` is what most readers came for. After this share of the budget, it gets all the time for as
/// long as it is open.
const HEADLINE_FIRST_AFTER: f64 = 0.25;

/// The steps of the ladder of `bench`, each of which changes one thing.
const STEPS: [(Role, Role); 6] = [
    (Role::ReadDirect, Role::ReadLarge),
    (Role::UringBuffered, Role::ReadLarge),
    (Role::UringDirect, Role::ReadDirect),
    (Role::LibaioDirect, Role::ReadDirect),
    (Role::MoreThreads, Role::UringDirect),
    (Role::MoreThreads, Role::LibaioDirect),
];

/// Collects the cases that need more trials.
struct Open<'a> {
    cases: &'a [Case],
    precision: f64,
    indexes: BTreeSet<usize>,
}

impl<'a> Open<'a> {
    fn new(cases: &'a [Case], precision: f64) -> Self {
        Self { cases, precision, indexes: BTreeSet::new() }
    }

    /// Keeps a pair open until its verdict is firm. The size of the gap does not matter.
    fn unless_decided(&mut self, pair: [usize; 2], gap: Comparison) {
        if !gap.is_firm() {
            self.indexes.extend(pair);
        }
    }

    /// Keeps a pair open until its verdict is firm and the size of the gap is known closely.
    fn unless_known(&mut self, pair: [usize; 2], gap: Comparison) {
        if !(gap.is_firm() && gap.is_within(self.precision)) {
            self.indexes.extend(pair);
        }
    }

    /// Asks for the verdict on one planned comparison, if both of its cases exist.
    fn step(&mut self, to: Option<usize>, from: Option<usize>) {
        if let (Some(to), Some(from)) = (to, from)
            && let Some(gap) = versus(&self.cases[to], &self.cases[from])
        {
            self.unless_decided([to, from], gap);
        }
    }

    /// Asks how each case stands against the baseline.
    fn family(&mut self, baseline: usize, among: &[usize]) {
        for (index, gap) in against(self.cases, baseline, among) {
            self.unless_known([index, baseline], gap);
        }
    }

    /// Asks how each case stands against the baseline, and whether any other is as fast as the winner.
    fn race(&mut self, baseline: usize, among: &[usize]) {
        self.family(baseline, among);
        let Some((winner, lead)) = challenger(self.cases, baseline, among) else { return };
        if !lead.faster() {
            return;
        }
        for (rival, gap) in rivals(self.cases, winner, among) {
            if rival != baseline {
                self.unless_decided([rival, winner], gap);
            }
        }
    }

    /// Asks for the case's own figure, closely.
    fn alone(&mut self, index: usize) {
        let case = &self.cases[index];
        let figure = case.estimate(Figure::headline(&case.settings).of);
        if figure.is_some_and(|figure| !figure.is_within(self.precision)) {
            self.indexes.insert(index);
        }
    }
}

/// The indexes of the cases to run again.
pub fn open_cases(record: &Record, precision: f64) -> Vec<usize> {
    if record.cases.is_empty() {
        return Vec::new();
    }
    let all = select::all(&record.cases);
    let mut open = Open::new(&record.cases, precision);
    if let [only] = all[..] {
        open.alone(only);
    }
    match record.kind() {
        Kind::Scan | Kind::RandomReads => open.race(0, &all),
        Kind::Commit => ask_of_commit(record, &all, &mut open),
        Kind::Bench => ask_of_bench(record, &all, &mut open),
        Kind::PageCost => ask_of_page_cost(record, &all, &mut open),
        Kind::ServerScan | Kind::Updates => ask_of_server(record, &all, &mut open),
        Kind::Write => ask_of_write(record, &all, &mut open),
        Kind::Impact => ask_of_impact(record, &mut open),
        Kind::ServerReads => open.alone(0),
        Kind::Changes => {
            for tried in changes::tried(record) {
                if tried.is_open() {
                    open.indexes.extend([tried.case, tried.baseline]);
                }
            }
        }
        // These choose their own rounds, by questions of their own.
        Kind::Tune | Kind::Planner | Kind::Stretches | Kind::PacedCommits | Kind::Soak | Kind::ServerCpu => {}
        // These have no trials of their own.
        Kind::Checkup | Kind::Compare | Kind::Advise | Kind::Watch => {}
    }
    for (index, case) in record.cases.iter().enumerate() {
        let needs_p99 = case.settings.commit().is_some() || case.is(Role::OneRead);
        if needs_p99 && case.requests() < KnownLatency::ENOUGH_FOR_P99 {
            open.indexes.insert(index);
        }
    }
    open.indexes.into_iter().collect()
}

fn ask_of_bench(record: &Record, all: &[usize], open: &mut Open) {
    let cases = &record.cases;
    if let (Some(spent), Some(budget)) = (record.run.measuring_seconds, record.run.budget_seconds)
        && spent > HEADLINE_FIRST_AFTER * budget
        && let (Some(queued), Some(read)) = (best_queued_index(cases), select::playing(cases, Role::Read8k))
        && let Some(gap) = versus(&cases[queued], &cases[read])
    {
        open.unless_known([queued, read], gap);
        if !open.indexes.is_empty() {
            return;
        }
    }
    open.family(0, all);
    for (to, from) in STEPS {
        open.step(select::playing(cases, to), select::playing(cases, from));
    }
}

fn ask_of_commit(record: &Record, all: &[usize], open: &mut Open) {
    open.race(0, all);
    for index in wal::first_way_in_each_directory(&record.cases) {
        if wal::judge_case((&record.cases[index], record)).met().is_none() {
            open.indexes.insert(index);
        }
    }
}

fn ask_of_page_cost(record: &Record, all: &[usize], open: &mut Open) {
    open.family(0, all);
    let deepest = record.cases.iter().rposition(|case| case.is(Role::Depth));
    open.step(deepest, select::playing(&record.cases, Role::Random));
}

fn ask_of_server(record: &Record, all: &[usize], open: &mut Open) {
    open.family(0, all);
    let servers = select::queries(&record.cases);
    if let Some(baseline) = server::present(record).or(servers.first().copied()) {
        open.race(baseline, &servers);
    }
}

fn ask_of_write(record: &Record, all: &[usize], open: &mut Open) {
    open.race(0, all);
    let first_stalled = record.cases[0].trials.iter().any(|trial| !trial.stalls().is_empty());
    if first_stalled && let Some((calmest, gap)) = calmest_flushing(record) {
        open.unless_decided([calmest, 0], gap);
    }
}

fn ask_of_impact(record: &Record, open: &mut Open) {
    for (index, case) in record.cases.iter().enumerate() {
        if impact::needs_trials(case, record) {
            open.indexes.insert(index);
        }
        open.alone(index);
    }
}

/// Whether more trials could change nothing about how `among` stand against the fastest of them, or against `anchor`.
pub fn is_settled(cases: &[Case], among: &[usize], anchor: Option<usize>, precision: f64) -> bool {
    let mut open = Open::new(cases, precision);
    if let Some(anchor) = anchor {
        open.family(anchor, among);
    }
    if let Some(fastest) = best_among(cases, among) {
        open.family(fastest, among);
    }
    if let [only] = *among {
        open.alone(only);
    }
    open.indexes.is_empty()
}

/// The rung that the headline of `bench` sets against plain read(2).
pub fn best_queued(record: &Record) -> Option<&Case> {
    Some(&record.cases[best_queued_index(&record.cases)?])
}

fn best_queued_index(cases: &[Case]) -> Option<usize> {
    let is_queued = |case: &Case| case.settings.read().is_some_and(|read| read.engine.is_queued());
    best_among(cases, &select::those(cases, |case| is_queued(case) && !case.is(Role::MoreThreads)))
}

/// Among the cases that flush otherwise than the first, the one that does most to cut its longest wait.
pub fn calmest_flushing(record: &Record) -> Option<(usize, Comparison)> {
    let flush = |case: &Case| Some(case.settings.write()?.flush);
    let first = record.cases.first()?;
    let others = select::those(&record.cases, |case| flush(case) != flush(first));
    challenger_by(Figure::LONGEST_WAIT, &record.cases, 0, &others)
}
