//! Verifies the pages that a scan reads, and the files that hold them.

mod flaws;
mod names;
mod pages;
mod rules;
mod tally;

pub use pages::PageWork;
pub use rules::PageRules;
pub use tally::PageTally;
