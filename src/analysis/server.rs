//! Which of a server's cases is the server as it was found, and how each other one differs from it.

use super::ranking::versus;
use super::select;
use crate::record::{Case, Record, ServerFacts};
use crate::settings::Chosen;

/// Whether a case ran with the value that the server already had. The server's own spelling of the value counts, where
/// the case has it.
fn is_as_found(server: &ServerFacts, case: &Case, name: &str, value: &str) -> bool {
    let in_effect =
        case.trials.first().and_then(|trial| trial.server()?.in_effect.get(name)).map_or(value, String::as_str);
    server.settings.get(name).is_some_and(|now| now.eq_ignore_ascii_case(in_effect))
}

/// The index of the case that ran the server and the device as they were, if one did.
pub fn present(record: &Record) -> Option<usize> {
    let server = record.server.as_ref()?;
    let same_readahead =
        |bytes| record.machine.filesystems.iter().all(|filesystem| filesystem.readahead == Some(bytes));
    record.cases.iter().position(|case| {
        case.settings.query().is_some_and(|query| {
            query.server.iter().all(|(name, value)| is_as_found(server, case, name, value))
                && query.readahead.chosen().is_none_or(same_readahead)
                && (case.settings.uses_page_cache() || !server.scratch)
        })
    })
}

/// The settings in which a case differs from the `present` one.
pub fn changes(record: &Record, present: usize, index: usize) -> Vec<Chosen> {
    let case = &record.cases[index];
    let (Some(server), Some(own), Some(now)) =
        (&record.server, case.settings.query(), record.cases[present].settings.query())
    else {
        return Vec::new();
    };
    let mut changes = own.chosen();
    changes.retain(|chosen| match chosen {
        Chosen::Server { name, value } => !is_as_found(server, case, name, value),
        Chosen::Readahead(_) | Chosen::Direct => !now.chosen().contains(chosen),
    });
    changes
}

/// The case that has all the changes of the one at `index`, but for this one.
pub fn without(record: &Record, present: usize, index: usize, change: &Chosen) -> Option<usize> {
    let mut wanted = changes(record, present, index);
    wanted.retain(|own| own != change);
    if wanted.is_empty() {
        return Some(present);
    }
    select::queries(&record.cases).into_iter().find(|&other| changes(record, present, other) == wanted)
}

/// Takes back each of a winner's changes that gains nothing while the others are held still, and gives the case that
/// is left.
pub fn simplest(record: &Record, present: usize, mut winner: usize) -> usize {
    loop {
        let mut simpler = Vec::new();
        for change in changes(record, present, winner) {
            if let Some(other) = without(record, present, winner, &change)
                && let Some(gap) = versus(&record.cases[winner], &record.cases[other])
                && !gap.faster()
            {
                simpler.push((other, gap.ratio));
            }
        }
        // The change that seems to matter least goes first, since two can each make the other needless.
        match simpler.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((other, _)) => winner = other,
            None => return winner,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::record::{Case, FilesystemFacts, Kind, Record, Role, ServerFacts, Trial};
    use crate::settings::{Chosen, QuerySettings, Task};

    /// The advice after a sweep of two settings and the readahead, each at its present value and at another.
    fn advice(mb_per_s: fn([bool; 3]) -> u64) -> Vec<(String, f64)> {
        let mut record = Record { complete: true, ..Record::of(Kind::ServerScan) };
        let settings = [("a".into(), "0".into()), ("b".into(), "0".into())].into();
        record.server = Some(ServerFacts { settings, ..ServerFacts::default() });
        record.machine.filesystems = vec![FilesystemFacts { readahead: Some(4096), ..FilesystemFacts::default() }];
        for bits in 0..8 {
            let [a, b, readahead] = [bits & 1, bits >> 1 & 1, bits >> 2];
            let chosen = [Chosen::server("a", a), Chosen::server("b", b), Chosen::Readahead(4096 << readahead)];
            let mut case = Case::new(Role::Server, QuerySettings::new(8192, Task::Count).choosing(&chosen));
            for wobble in [0, 300_000, 600_000] {
                let bytes = 1_000_000 * mb_per_s([a, b, readahead].map(|bit| bit == 1)) + wobble;
                case.trials.push(Trial { bytes, device_bytes: Some(bytes), seconds: 1.0, ..Trial::default() });
            }
            record.cases.push(case);
        }
        crate::analysis::derive(&mut record);
        let changes = record.advice.into_iter().filter(|advice| advice.change);
        changes.map(|advice| (advice.setting, advice.effect.unwrap().ratio.round())).collect()
    }

    #[test]
    fn a_change_gets_its_own_gain_and_one_that_rides_along_is_dropped() {
        let rides_along = advice(|[a, _, readahead]| if readahead { 200 + u64::from(a) } else { 100 });
        assert_eq!(rides_along, [("readahead".into(), 2.0)]);
        let both_help = advice(|[_, b, readahead]| 100 * if b { 3 } else { 1 } * if readahead { 2 } else { 1 });
        assert_eq!(both_help, [("b".into(), 3.0), ("readahead".into(), 2.0)]);
        assert_eq!(advice(|[a, b, _]| if a || b { 200 } else { 100 }).len(), 1);
    }
}
