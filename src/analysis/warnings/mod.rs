//! Reasons to doubt a case's figures. Each message gives the cause and the remedy.

mod cache;
mod data;
mod flushes;
mod settings;
mod steadiness;

pub use data::{SMALL_DATASET, may_be_unwritten};

use super::flushes::IN_MEMORY;
use super::updates;
use super::warner::Warner;
use crate::record::{Case, DataState, Record, Trial, Warning};
use crate::settings::Task;

pub fn of(case: &Case, record: &Record) -> Vec<Warning> {
    let mut warner = Warner::new(record.remedies_for(), &case.warnings);
    // Most checks are of a rate in MB/s, which updates and forced plans do not have.
    let has_rate = matches!(case.settings.task(), None | Some(Task::Count));
    if has_rate {
        flushes::check(case, record, &mut warner);
        if !case.settings.writes() {
            cache::state(case, record, &mut warner);
            data::check(case, record, &mut warner);
            settings::readahead(case, record, &mut warner);
        }
        cache::hypervisor(case, &mut warner);
    } else {
        updates::check(case, record, &mut warner);
    }
    settings::ignored_flags(record, &mut warner);
    settings::unfilled_queue(case, &mut warner);
    settings::missing_features(case, record, &mut warner);
    cache::filled_by_direct_io(case, record, &mut warner);
    if has_rate {
        steadiness::check(case, record, &mut warner);
    }
    warner.warnings
}

/// A part and its whole, where both are known.
type Amounts = Option<(u64, u64)>;

/// The part as a share of the whole, in each trial.
fn shares(case: &Case, amounts: impl Fn(&Trial, &DataState) -> Amounts) -> Vec<f64> {
    case.values(|trial| {
        let (part, whole) = amounts(trial, trial.data()?)?;
        Some(part as f64 / whole as f64)
    })
}

fn largest_share(case: &Case, amounts: impl Fn(&Trial, &DataState) -> Amounts) -> Option<f64> {
    shares(case, amounts).into_iter().reduce(f64::max)
}
