//! Tries changes on a server's cold queries: each by itself, and then all together.

use super::timetable::Timetable;
use crate::analysis::advise::{self, PAGE_COST};
use crate::analysis::changes::Query;
use crate::experiment::lab::Lab;
use crate::experiment::parts;
use crate::record::{Case, Part, Role, Trial};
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

fn run(lab: &mut Lab, timetable: &Timetable, part: Part, server: &mut dyn Server, cases: Vec<Case>) -> Result<()> {
    parts::run(lab, part, timetable.slot(lab, part), |lab| {
        lab.record.cases = cases;
        let measure = &mut |case: &Case, _| server.measure(case.settings.query().expect("every case is a query"));
        lab.sweep(lab.effort(lab.record.cases.len())?, Duration::ZERO, measure, |_| Ok(()))
    })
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
    run(lab, timetable, Part::EachChange, server, cases)
}

/// Tries all that has been proposed. While that harms a query, it takes out the change that is to blame, and tries again.
pub fn together(
    lab: &mut Lab,
    timetable: &Timetable,
    server: &mut dyn Server,
    queries: &[QuerySettings],
) -> Result<()> {
    let mut changes = advise::proposed(&lab.record);
    while !changes.is_empty() {
        let mut cases = Vec::new();
        for query in queries {
            cases.push(Case::new(Role::Unchanged, query.clone()));
            cases.push(Case::new(Role::Changed, server.with(query, &changes)));
        }
        let tries = lab.record.parts_that_are(Part::Together).count();
        run(lab, timetable, Part::Together, server, cases)?;
        let Some(outcome) = lab.record.parts_that_are(Part::Together).nth(tries).and_then(advise::outcome) else {
            break;
        };
        let Some(harm) = outcome.into_iter().find(|tried| tried.harms()) else { break };

        // The plans are forced, so the page cost is not to blame. But it was chosen for the other changes.
        changes.retain(|change| change.name() != PAGE_COST);
        if changes.len() < 2 {
            break;
        }
        let query = queries.iter().find(|query| Query::of(query.task) == harm.query).expect("it has just run");
        let mut cases = vec![Case::new(Role::Unchanged, server.with(query, &changes))];
        for left_out in &changes {
            let others: Vec<Chosen> = changes.iter().filter(|&change| change != left_out).cloned().collect();
            cases.push(Case::new(Role::Changed, server.with(query, &others)));
        }
        run(lab, timetable, Part::AllButOne, server, cases)?;
        let search = lab.record.parts_that_are(Part::AllButOne).nth(tries);
        changes = search.and_then(advise::without_the_harmful).unwrap_or_default();
    }
    Ok(())
}
