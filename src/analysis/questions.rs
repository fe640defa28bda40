//! Which cases need more trials: those in a comparison that is undecided, or not known closely enough.

use super::ranking::{against, best_of, challenger, challenger_by, rivals, versus};
use crate::command::Command;
use crate::record::{Case, Figure, KnownLatency, Record, Role};
use crate::stats::Comparison;

/// The steps of the ladder of `bench`, each of which changes one thing.
const STEPS: [(Role, Role); 6] = [
    (Role::ReadDirect, Role::ReadLarge),
    (Role::UringBuffered, Role::ReadLarge),
    (Role::UringDirect, Role::ReadDirect),
    (Role::LibaioDirect, Role::ReadDirect),
    (Role::MoreThreads, Role::UringDirect),
    (Role::MoreThreads, Role::LibaioDirect),
];

struct Open<'a> {
    precision: f64,
    cases: Vec<&'a Case>,
}

impl<'a> Open<'a> {
    /// For a comparison whose verdict matters, but not its size.
    fn unless_decided(&mut self, pair: [&'a Case; 2], gap: Option<Comparison>) {
        self.cases.extend(gap.filter(|gap| !gap.is_firm()).iter().flat_map(|_| pair));
    }

    fn unless_known(&mut self, pair: [&'a Case; 2], gap: Option<Comparison>) {
        let unknown = gap.filter(|gap| !(gap.is_firm() && gap.is_within(self.precision)));
        self.cases.extend(unknown.iter().flat_map(|_| pair));
    }

    fn family(&mut self, baseline: &'a Case, cases: &[&'a Case]) {
        for (&case, gap) in cases.iter().zip(against(baseline, cases)) {
            self.unless_known([case, baseline], gap);
        }
    }

    /// The same, and whether any other case is as fast as the winner.
    fn race(&mut self, baseline: &'a Case, cases: &[&'a Case]) {
        self.family(baseline, cases);
        if let Some((winner, _)) = challenger(baseline, cases).filter(|(_, gap)| gap.faster()) {
            let others = rivals(winner, cases).into_iter().filter(|(rival, _)| !std::ptr::eq(*rival, baseline));
            others.for_each(|(rival, gap)| self.unless_decided([rival, winner], Some(gap)));
        }
    }

    fn alone(&mut self, case: &'a Case) {
        let figure = case.estimate(Figure::headline(&case.settings).of);
        self.cases.extend(figure.filter(|figure| !figure.is_within(self.precision)).map(|_| case));
    }
}

/// The rung that the headline of `bench` sets against plain read(2).
pub fn best_queued(record: &Record) -> Option<&Case> {
    best_of(
        record.cases.iter().filter(|case| {
            !case.is(Role::MoreThreads) && case.settings.read().is_some_and(|read| read.engine.is_queued())
        }),
    )
}

/// After a third of the budget, the headline gets all the time for as long as it is open.
fn headline_comes_first<'a>(record: &'a Record, open: &mut Open<'a>) -> bool {
    let late =
        record.run.measuring_seconds.zip(record.run.budget_seconds).is_some_and(|(spent, all)| 3.0 * spent > all);
    if let Some((queued, read)) = best_queued(record).zip(record.case(Role::Read8k)).filter(|_| late) {
        open.unless_known([queued, read], versus(queued, read));
    }
    !open.cases.is_empty()
}

/// The indices of the cases to run again.
pub fn open_cases(record: &Record, precision: f64) -> Vec<usize> {
    let (all, mut open): (Vec<&Case>, _) = (record.cases.iter().collect(), Open { precision, cases: Vec::new() });
    let Some(&first) = all.first() else { return Vec::new() };
    match record.command {
        Command::Impact => {
            open.cases.extend(all.iter().copied().filter(|case| super::impact::needs_requests(case)));
            all.iter().for_each(|case| open.alone(case));
        }
        _ if all.len() == 1 => open.alone(first),
        Command::Bench if headline_comes_first(record, &mut open) => {}
        Command::Bench => {
            open.family(first, &all);
            for (to, from) in STEPS.into_iter().filter_map(|(to, from)| record.case(to).zip(record.case(from))) {
                open.unless_decided([to, from], versus(to, from));
            }
        }
        Command::PageCost => {
            open.family(first, &all);
            if let Some((deepest, single)) = record.playing(Role::Depth).last().zip(record.case(Role::Random)) {
                open.unless_decided([deepest, single], versus(deepest, single));
            }
        }
        Command::Pg => {
            open.family(first, &all);
            let servers: Vec<&Case> = all.iter().copied().filter(|case| case.settings.query().is_some()).collect();
            if let Some(baseline) = super::server::present(record).or(servers.first().copied()) {
                open.race(baseline, &servers);
            }
        }
        Command::Write => {
            open.race(first, &all);
            if let Some((case, gap)) =
                calmest_flushing(record).filter(|_| first.trials.iter().any(|trial| !trial.stalls().is_empty()))
            {
                open.unless_decided([case, first], Some(gap));
            }
        }
        _ => open.race(first, &all),
    }
    // These are measured for their p99.
    open.cases.extend(all.iter().copied().filter(|case| {
        (case.settings.commit().is_some() || case.is(Role::OneRead)) && case.requests() < KnownLatency::ENOUGH_FOR_P99
    }));
    let is_open = |&index: &usize| open.cases.iter().any(|&case| std::ptr::eq(case, all[index]));
    (0..all.len()).filter(is_open).collect()
}

/// Whether more trials could change nothing about how these stand against the fastest, or against `anchor`.
pub fn is_settled(cases: &[&Case], anchor: Option<&Case>, precision: f64) -> bool {
    let mut open = Open { precision, cases: Vec::new() };
    anchor.into_iter().chain(best_of(cases.iter().copied())).for_each(|baseline| open.family(baseline, cases));
    cases.iter().filter(|_| cases.len() == 1).for_each(|case| open.alone(case));
    open.cases.is_empty()
}

/// Of the cases that flush otherwise than the first, the one that does most to cut its longest wait.
pub fn calmest_flushing(record: &Record) -> Option<(&Case, Comparison)> {
    let (first, flush) = (record.cases.first()?, |case: &Case| Some(case.settings.write()?.flush));
    let others: Vec<&Case> = record.cases.iter().filter(|case| flush(case) != flush(first)).collect();
    challenger_by(Figure::LONGEST_WAIT, first, &others)
}
