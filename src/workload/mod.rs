//! One trial of each kind of case.

pub mod query;
pub mod read;
pub mod write;
