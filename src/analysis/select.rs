//! Picks out cases by their indexes. Two cases can have equal settings, so only its index tells a case from another.

use crate::record::{Case, Role};

pub fn all(cases: &[Case]) -> Vec<usize> {
    (0..cases.len()).collect()
}

pub fn those(cases: &[Case], wanted: impl Fn(&Case) -> bool) -> Vec<usize> {
    (0..cases.len()).filter(|&index| wanted(&cases[index])).collect()
}

/// The first case that plays the role.
pub fn playing(cases: &[Case], role: Role) -> Option<usize> {
    cases.iter().position(|case| case.is(role))
}

/// The cases that a PostgreSQL server ran.
pub fn queries(cases: &[Case]) -> Vec<usize> {
    those(cases, |case| case.settings.query().is_some())
}
