//! Warns of commits whose flushes do not reach the medium, or may not.

use crate::analysis::flushes::{self, Flushes, IN_MEMORY};
use crate::analysis::warner::Warner;
use crate::analysis::words::capital;
use crate::record::{Case, Code, Record, Trial};
use crate::remedy::Remedy;

pub fn check(case: &Case, record: &Record, warner: &mut Warner) {
    let mut warn = |code, cause: String, remedy: &str| warner.warn(code, cause, &[Remedy::plain(remedy)]);
    match flushes::of(case, record) {
        Flushes::Dropped(why) => {
            warn(Code::FlushIgnored, format!("A power cut could lose these commits: {why}"), &way_to_flush(case));
        }
        Flushes::Unneeded(why) => {
            let cause = format!("{}. That is safe if it has none, or if its cache is battery-backed", capital(&why));
            warn(Code::FlushCached, cause, "check that it is so");
        }
        Flushes::Cached(why) => {
            let cause = format!("A cache answers the flushes: {why}. This is safe only with a battery-backed cache");
            warn(Code::FlushCached, cause, "check the battery, or turn the write cache off");
        }
        Flushes::Reach | Flushes::Unchecked(_) => {}
    }
}

fn way_to_flush(case: &Case) -> String {
    let evidence = case.trials.iter().find_map(Trial::commit);
    match evidence.and_then(|evidence| evidence.flushes_dropped_by.as_deref()) {
        Some(kind) if IN_MEMORY.contains(&kind) => "put WAL on a disk".into(),
        Some(option) => format!("mount it without {option}"),
        None => "check the mount options and every layer below".into(),
    }
}
