//! What a saved record leaves unsaid, and that can be told from the rest of it.

use super::Record;
use super::identity::{Kind, Part};
use super::machine::tuned;
use super::role::{Name, Role};
use crate::command::Command;
use crate::settings::{Pattern, Settings, Task};
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

pub fn complete(record: &mut Record) {
    if record.experiment.is_none() {
        record.experiment = Some(kind_of(record));
        // Such a record kept only the words of its error. These end every message about EIO.
        record.device_error = record.error.as_ref().is_some_and(|error| error.contains("(os error 5)"));
    }
    // These two take the names of their cases from a config file, where any word is only a label.
    if !matches!(record.kind(), Kind::Scan | Kind::Write) {
        assign_roles(record);
    }
    for part in &mut record.parts {
        if part.experiment.is_none() {
            identify_part(part);
        }
        assign_roles(part);
    }
    if !record.run.marks_auto {
        mark_defaults(record);
        drop_remedies_with_flags(record);
        record.run.marks_auto = true;
    }
    for candidate in &mut record.candidates {
        if let Some(measured) = &mut candidate.record {
            complete(measured);
        }
    }
}

/// The kind of a record that names only its command. This is the one place that infers a kind from the data.
fn kind_of(record: &Record) -> Kind {
    let has_updates = record.cases.iter().any(|case| matches!(case.settings.task(), Some(Task::Updates { .. })));
    if record.command == Command::PageCost && record.server.is_some() {
        Kind::Planner
    } else if record.command == Command::Pg && has_updates {
        Kind::Updates
    } else {
        Kind::usual(record.command)
    }
}

/// A checkup that does not name its parts ran each of these five commands once.
fn identify_part(record: &mut Record) {
    let (kind, part) = match record.command {
        Command::Bench => (Kind::Bench, Some(Part::Scans)),
        Command::Scan => (Kind::RandomReads, Some(Part::RandomReads)),
        Command::Commit => (Kind::Commit, Some(Part::Commits)),
        Command::Impact => (Kind::Impact, Some(Part::DuringScan)),
        Command::Tune => (Kind::Tune, Some(Part::Readahead)),
        _ => (kind_of(record), None),
    };
    record.experiment = Some(kind);
    record.part = part;
}

/// Turns each name that spells a role into that role.
fn assign_roles(record: &mut Record) {
    for case in &mut record.cases {
        let Some(name) = &case.name else { continue };
        let role: Result<Role, value::Error> = Role::deserialize(name.to_string().into_deserializer());
        if let Ok(role) = role {
            case.name = Some(Name::Role(role));
        }
    }
}

/// Marks the block sizes and depths that were defaults, so that they match those that are now automatic.
fn mark_defaults(record: &mut Record) {
    if matches!(record.kind(), Kind::Tune | Kind::PageCost | Kind::Planner) {
        return;
    }
    let typed = |flag: &str| record.run.arguments.iter().any(|word| word.split('=').next() == Some(flag));
    let disks: Vec<_> = record.machine.filesystems.iter().flat_map(|filesystem| filesystem.devices.clone()).collect();
    // A config file is not in the record, so there a value counts as a default if it equals one.
    let (default, by_config) = (tuned(&disks), typed("--config"));
    for case in &mut record.cases {
        if let Settings::Read(read) = &mut case.settings
            && read.engine.is_queued()
        {
            read.auto.depth = !typed("--depth") && (!by_config || read.depth == default.depth);
            read.auto.block_size = !typed("--block-size")
                && read.pattern == Pattern::Sequential
                && (!by_config || read.block_size == default.block_size);
        }
    }
}

/// The first release ended its reasons for leaving a feature out with flags that not every command has.
fn drop_remedies_with_flags(record: &mut Record) {
    const REMEDIES: [&str; 4] = [". `--engine sync` works", "; use --io", ", or lower --depth", ", or try --advice"];
    let trials = record.cases.iter_mut().flat_map(|case| &mut case.trials);
    let of_trials = trials.flat_map(|trial| trial.features.unavailable.values_mut());
    for why in record.unavailable.values_mut().chain(of_trials) {
        if let Some(start) = REMEDIES.iter().find_map(|remedy| why.find(remedy)) {
            why.truncate(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_record_of_the_first_release_loses_its_remedies() {
        for (is_newer, expected) in [(false, "it is refused"), (true, "it is refused; use --io buffered")] {
            let mut record = Record::of(Kind::Bench);
            record.run.marks_auto = is_newer;
            record.unavailable.insert("direct I/O".into(), "it is refused; use --io buffered".into());
            complete(&mut record);
            assert_eq!(record.unavailable["direct I/O"], expected);
        }
    }
}
