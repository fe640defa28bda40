//! What a saved record leaves unsaid, and that can be told from the rest of it.

use super::Record;
use super::machine::tuned;
use super::role::{Name, Role};
use crate::command::Command;
use crate::settings::{Pattern, Settings};
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

pub fn complete(record: &mut Record) {
    // Only these commands take names from a config file, and never as a part of another.
    if !matches!(record.command, Command::Scan | Command::Write) {
        assign_roles(record);
    }
    record.parts.iter_mut().for_each(assign_roles);
    if !std::mem::replace(&mut record.run.marks_auto, true) {
        mark_defaults(record);
    }
    record.candidates.iter_mut().filter_map(|candidate| candidate.record.as_deref_mut()).for_each(complete);
}

fn assign_roles(record: &mut Record) {
    for name in record.cases.iter_mut().filter_map(|case| case.name.as_mut()) {
        let role: Result<Role, value::Error> = Role::deserialize(name.to_string().into_deserializer());
        *name = role.map_or(name.clone(), Name::Role);
    }
}

/// Marks the block sizes and depths that were defaults, so that they match those that are now automatic.
fn mark_defaults(record: &mut Record) {
    if matches!(record.command, Command::Tune | Command::PageCost) {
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
