//! Tries changes on a server's cold queries: each by itself, and then all together.

use super::timetable::Timetable;
use crate::analysis::advise::{self, PAGE_COST};
use crate::analysis::changes::Query;
use crate::experiment::lab::Lab;
use crate::experiment::parts;
use crate::record::{Case, Part, Record, Role, Trial};
use crate::settings::{Chosen, QuerySettings};
use anyhow::Result;
use std::time::Duration;

/// What runs the queries: a real server, or a made-up one in the tests.
pub trait Server {
    /// A query with these changes, and with whatever they need beside them.
    fn with(&self, query: &QuerySettings, changes: &[Chosen]) -> QuerySettings;
    fn measure(&mut self, query: &QuerySettings) -> Result<Trial>;
}

/// A change to try, and the queries that it can matter to.
pub struct Candidate {
    pub change: Chosen,
    pub on: &'static [Query],
}

/// Runs some cases as a part, and gives its record unless there was no time for it.
fn run<'a>(
    lab: &'a mut Lab,
    timetable: &Timetable,
    part: Part,
    server: &mut dyn Server,
    cases: Vec<Case>,
) -> Result<Option<&'a Record>> {
    let earlier = lab.record.parts_that_are(part).count();
    parts::run(lab, part, timetable.slot(lab, part), |lab| {
        lab.record.cases = cases;
        let measure = &mut |case: &Case, _| server.measure(case.settings.query().expect("every case is a query"));
        lab.sweep(lab.effort(lab.record.cases.len())?, Duration::ZERO, measure, |_| Ok(()))
    })?;
    Ok(lab.record.parts_that_are(part).nth(earlier))
}

/// `queries` has one of each kind, at the default settings.
pub fn each_change(
    lab: &mut Lab,
    timetable: &Timetable,
    server: &mut dyn Server,
    queries: &[QuerySettings],
    candidates: &[Candidate],
) -> Result<()> {
    let mut cases = Vec::new();
    for query in queries {
        if candidates.iter().any(|candidate| candidate.on.contains(&Query::of(query.task))) {
            cases.push(Case::new(Role::Unchanged, query.clone()));
        }
    }
    for Candidate { change, on } in candidates {
        for query in queries.iter().filter(|query| on.contains(&Query::of(query.task))) {
            cases.push(Case::new(Role::Changed, server.with(query, std::slice::from_ref(change))));
        }
    }
    run(lab, timetable, Part::EachChange, server, cases)?;
    Ok(())
}

/// Two changes can each fill the disk. This tries the winners without each of the server's in turn, the last first.
pub fn drop_the_needless(
    lab: &mut Lab,
    timetable: &Timetable,
    server: &mut dyn Server,
    queries: &[QuerySettings],
) -> Result<()> {
    let winners = advise::proposed_for_reading(&lab.record);
    // The readahead is chosen for large tables, so this small one cannot show it to be needless.
    for doubted in winners.iter().rev().filter(|change| !matches!(change, Chosen::Readahead(_))) {
        let changes = advise::proposed_for_reading(&lab.record);
        if changes.len() < 2 {
            break;
        }
        let mut cases = Vec::new();
        for query in queries.iter().filter(|query| Query::of(query.task) != Query::Index) {
            cases.push(Case::new(Role::Unchanged, server.with(query, &changes)));
            cases.push(Case::new(Role::Changed, server.with(query, &all_but(doubted, &changes))));
        }
        run(lab, timetable, Part::WithoutOne, server, cases)?;
    }
    Ok(())
}

fn all_but(left_out: &Chosen, changes: &[Chosen]) -> Vec<Chosen> {
    changes.iter().filter(|&change| change != left_out).cloned().collect()
}

/// Tries all that has been proposed. While that harms a query, it takes out the change that is to blame, and tries again.
pub fn together(
    lab: &mut Lab,
    timetable: &Timetable,
    server: &mut dyn Server,
    queries: &[QuerySettings],
) -> Result<()> {
    let mut changes = advise::proposed(&lab.record);
    let mut may_have_been_noise = true;
    while !changes.is_empty() {
        let mut cases = Vec::new();
        for query in queries {
            cases.push(Case::new(Role::Unchanged, query.clone()));
            cases.push(Case::new(Role::Changed, server.with(query, &changes)));
        }
        let Some(outcome) = run(lab, timetable, Part::Together, server, cases)?.and_then(advise::outcome) else {
            break;
        };
        let Some(harm) = outcome.into_iter().find(|tried| tried.harms()) else { break };
        // A loss that was not proven gets one more try, before any change is blamed for it.
        if !harm.gap.slower() && std::mem::take(&mut may_have_been_noise) {
            continue;
        }

        // The plans are forced, so the page cost is not to blame. But it was chosen for the other changes.
        changes.retain(|change| change.name() != PAGE_COST);
        if changes.len() < 2 {
            break;
        }
        let query = queries.iter().find(|query| Query::of(query.task) == harm.query).expect("it has just run");
        let mut cases = vec![Case::new(Role::Unchanged, server.with(query, &changes))];
        for left_out in &changes {
            cases.push(Case::new(Role::Changed, server.with(query, &all_but(left_out, &changes))));
        }
        let Some(culprit) = run(lab, timetable, Part::AllButOne, server, cases)?.and_then(advise::culprit) else {
            break;
        };
        changes = all_but(&culprit, &changes);
    }
    Ok(())
}
