//! Everything that is derived from trials. A saved record goes through the same steps as a live one.

pub mod candidates;
mod limit;
pub mod page_cost;
pub mod recommendation;
pub mod stalls;
mod steadiness;
mod summary;
mod warnings;

pub use summary::{best_of, latency, read_from_storage};

use crate::record::{Case, Command, Record};
use crate::stats::{self, Comparison};

/// The rungs of `bench`. Each differs from the one before it, or the one before that, in one thing.
pub mod rungs {
    pub const READ_8K: &str = "read-8k";
    pub const READ_LARGE: &str = "read-large";
    pub const URING_BUFFERED: &str = "uring-buffered";
    pub const READ_DIRECT: &str = "read-direct";
    pub const URING_DIRECT: &str = "uring-direct";
}

pub fn derive(record: &mut Record) {
    let price = record.price.as_ref().map(|price| price.total(record.run.lifetime_seconds));
    for case in &mut record.cases {
        case.summary = summary::of(case, price);
    }
    let versus = against_first(&record.cases.iter().collect::<Vec<_>>(), Case::rates);
    record.best = summary::best(record);
    summary::add_efficiency(record);
    for (index, versus) in versus.into_iter().enumerate() {
        record.cases[index].versus_baseline = versus;
        record.cases[index].summary.limit = limit::of(&record.cases[index], record);
    }
    for index in 0..record.cases.len() {
        record.cases[index].warnings = warnings::of(&record.cases[index], record);
    }
    match record.command {
        Command::Tune => record.recommendation = Some(recommendation::of(record)),
        Command::PageCost => record.page_cost = Some(page_cost::of(record)),
        Command::Write => record.cases.iter_mut().flat_map(|case| &mut case.trials).for_each(stalls::explain),
        Command::Compare => candidates::derive(record),
        Command::Bench | Command::Scan | Command::Pg => {}
    }
}

/// Each case against the first, corrected as one family. The first has nothing to be compared with.
pub fn against_first(cases: &[&Case], rates: impl Fn(&Case) -> Vec<f64>) -> Vec<Option<Comparison>> {
    let baseline = cases.first().map(|case| rates(case)).unwrap_or_default();
    let compare = |(index, case): (usize, &&Case)| stats::compare(&rates(case), &baseline).filter(|_| index > 0);
    let mut family: Vec<_> = cases.iter().enumerate().map(compare).collect();
    stats::correct(family.iter_mut().flatten());
    family
}

/// One planned comparison, which needs no correction.
pub fn versus(case: &Case, baseline: &Case) -> Option<Comparison> {
    stats::compare(&case.rates(), &baseline.rates())
}

/// The cases that cannot be told from `best`, itself included. Since the best was picked by its
/// result, the test is corrected for every pair that could have been picked.
pub fn tied_with<'a>(best: &Case, cases: &[&'a Case]) -> Vec<&'a Case> {
    let pairs = (cases.len() * cases.len().saturating_sub(1) / 2) as f64;
    let slower = |case: &Case| {
        versus(case, best).is_some_and(|gap| gap.slower() && gap.p_value.is_some_and(|p| p * pairs < stats::ALPHA))
    };
    cases.iter().copied().filter(|case| case.rate().is_some() && !slower(case)).collect()
}
