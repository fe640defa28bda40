//! Commits that arrive steadily, for as long as it takes to judge their p99.

use super::lab::Lab;
use crate::analysis::rules::Answer;
use crate::analysis::wal;
use crate::record::{Case, Role, Trial};
use crate::schedule::{Measure, Turn};
use crate::settings::{Bounds, CommitSettings};
use crate::workload::commit::Log;
use crate::workload::paced;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// The commits a second of a moderately busy server.
const USUAL_PACE: f64 = 50.0;
/// The trials follow each other without a pause. They are short so that one which was disturbed can be left out.
const TRIAL: Duration = Duration::from_secs(2);
/// The first commits may still wait for a limiter that the load before them used up.
const WARMUP: Duration = Duration::from_millis(200);
/// While the answer is open, they go on for up to this many times their planned length.
const OVERTIME: u32 = 3;

/// The commits a second to offer: the usual pace, or half of what one writer can do if that is fewer.
pub fn pace(flat_out: &Case) -> Option<f64> {
    let per_second = flat_out.ratio(|trial| Some((trial.requests? as f64, trial.seconds)))?;
    Some(USUAL_PACE.min(per_second / 2.0)).filter(|&pace| pace > 0.0)
}

/// Makes one trial on a real log.
pub fn trial(log: &Arc<Log>, settings: &CommitSettings, pace: f64, turn: Turn) -> Result<Trial> {
    paced::measure(log, settings, pace, turn.within(Bounds::default()).time.unwrap_or(TRIAL), turn.seed)
}

/// Paces commits like those of `flat_out` for at least `planned`, since a stall shows only if one comes meanwhile.
/// `measure` makes a trial at the pace.
pub fn run(lab: &mut Lab, flat_out: &Case, planned: Duration, measure: &mut Measure) -> Result<()> {
    lab.record.cases = vec![Case::new(Role::PacedCommits, flat_out.settings.clone())];
    lab.schedule(measure, |scheduler| {
        scheduler.expect(planned);
        scheduler.rehearse(0, WARMUP.min(planned))?;
        let start = scheduler.now();
        loop {
            scheduler.trial(0, Some(TRIAL.min(planned)))?;
            let spent = scheduler.now() - start;
            let is_over = match wal::judge_case((&scheduler.record.cases[0], scheduler.record)) {
                Answer::Failed => spent >= planned / 2,
                Answer::Met => spent >= planned,
                Answer::CannotTell(_) => spent >= OVERTIME * planned,
            };
            if is_over {
                return Ok(());
            }
        }
    })
}
