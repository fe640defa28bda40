//! Whether the flushes of commits reached the medium.

use super::IN_MEMORY;
use crate::analysis::warner::Warner;
use crate::record::{Case, Code, CommitTrial, Trial};
use crate::remedy::Remedy;
use crate::settings::{CommitSettings, SyncMethod};

/// Each commit of a lone writer needs a flush. So few as this are those of the journal or of other programs.
const FEWEST_FLUSHES_PER_COMMIT: f64 = 0.05;

pub fn check(case: &Case, warner: &mut Warner) {
    let Some(settings) = case.settings.commit() else { return };
    let Some(first) = case.trials.first().and_then(Trial::commit) else { return };
    // The record names either a kind of filesystem or a mount option.
    let (why, remedy): (String, String) = match first.flushes_dropped_by.as_deref() {
        Some(kind) if IN_MEMORY.contains(&kind) => (format!("{kind} lives in memory"), "put WAL on a disk".into()),
        Some(option) => (format!("the filesystem is mounted with {option}"), format!("mount it without {option}")),
        None if missed_the_disk(case, settings, first) => (
            "the disk has a write-back cache, and the flushes did not reach it".into(),
            "check the mount options and every layer below".into(),
        ),
        None => return,
    };
    warner.warn(Code::FlushIgnored, format!("A power cut could lose these commits: {why}"), &[Remedy::plain(remedy)]);
}

fn missed_the_disk(case: &Case, settings: &CommitSettings, first: &CommitTrial) -> bool {
    // A direct, synchronous write can carry a flag that sends it past the disk's cache, and then needs no flush.
    let is_synchronous = matches!(settings.method, SyncMethod::OpenDatasync | SyncMethod::OpenSync);
    if first.fua && is_synchronous && !case.settings.uses_page_cache() {
        return false;
    }
    let per_commit = case.ratio(|trial| Some((trial.commit()?.device_flushes? as f64, trial.requests? as f64)));
    // Writers that commit together may share a flush.
    per_commit.is_some_and(|flushes| flushes < FEWEST_FLUSHES_PER_COMMIT / f64::from(settings.threads))
}
