//! Which of a server's cases is the server as it was found.

use crate::record::{Case, Record};

/// The case that ran the server and the device as they were, if one did.
pub fn present(record: &Record) -> Option<&Case> {
    let server = record.server.as_ref()?;
    let as_found = |(name, value): (&String, &String)| {
        server.settings.get(name).is_some_and(|now| now.eq_ignore_ascii_case(value))
    };
    let same_readahead =
        |bytes| record.machine.filesystems.iter().all(|filesystem| filesystem.readahead == Some(bytes));
    record.cases.iter().find(|case| {
        case.settings.query().is_some_and(|query| {
            query.server.iter().all(as_found)
                && query.readahead.chosen().is_none_or(same_readahead)
                && (case.settings.uses_page_cache() || !server.scratch)
        })
    })
}
