//! A load of updates: its worst moments, and the reasons to doubt it.

use super::warner::Warner;
use crate::record::{Case, Code, Record, Trial};
use crate::remedy::{Flag, Remedy};
use crate::settings::Task;
use crate::units::{figure, grouped, parse_size};

/// A server that makes this share of the scheduled updates has kept up, since some are in flight when a trial ends.
const KEPT_UP: f64 = 0.95;
/// Arrivals are random, so their number may fall short by this many standard deviations too.
const DEVIATIONS: f64 = 3.0;

/// The trial with the longest wait.
pub fn worst_trial(case: &Case) -> Option<&Trial> {
    let longest = |trial: &Trial| trial.latency.map_or(0.0, |latency| latency.max_us);
    case.trials.iter().max_by(|a, b| longest(a).total_cmp(&longest(b)))
}

/// The longest wait in µs, and whether a checkpoint was going on during it.
pub fn worst_stall(case: &Case) -> Option<(f64, bool)> {
    let updates = worst_trial(case)?.updates()?;
    let &(at, us) = updates.slowest.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((us, updates.checkpoints.iter().any(|&(start, end)| at <= end && at + us / 1e6 >= start)))
}

pub(super) fn check(case: &Case, record: &Record, warner: &mut Warner) {
    let Some(Task::Updates { rate, .. }) = case.settings.task() else { return };
    let without =
        case.trials.iter().filter_map(Trial::updates).filter(|updates| updates.checkpoints.is_empty()).count();
    if without > 0 {
        let cause = format!(
            "{without} of {} trials were too short to span a checkpoint, so they miss its stalls",
            case.trials.len()
        );
        warner.warn(Code::NoCheckpoint, cause, &[Flag::Time.raise(), Remedy::plain("raise --rate")]);
    }
    let scheduled = rate as f64 * case.trials.iter().map(|trial| trial.seconds).sum::<f64>();
    let fewest = KEPT_UP * scheduled - DEVIATIONS * scheduled.sqrt();
    if (case.requests() as f64) < fewest
        && let Some(achieved) = case.summary.requests_per_s
    {
        let cause = format!(
            "The server kept up with only {} of the {} updates a second, so the latency is mostly a growing queue",
            figure(achieved),
            grouped(rate)
        );
        warner.warn(Code::Overloaded, cause, &[Remedy::plain("lower --rate"), Remedy::plain("raise --clients")]);
    }
    let chosen = case.trials.first().and_then(|trial| trial.server()?.in_effect.get("shared_buffers"));
    let buffers = chosen.or(record.server.as_ref().and_then(|server| server.settings.get("shared_buffers")));
    if buffers.and_then(|size| parse_size(size).ok()).is_some_and(|bytes| bytes >= record.dataset.bytes) {
        warner.warn(
            Code::SmallDataset,
            "The table fits in shared_buffers, so the background writer has nothing to do",
            &[Flag::Size.raise()],
        );
    }
}
