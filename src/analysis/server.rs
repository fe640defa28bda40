//! Which of a server's cases is the server as it was found.

use crate::record::{Case, Record, ServerFacts};

/// Whether a case ran with the value that the server already had. The server's own spelling of the value counts, where
/// the case has it.
pub fn is_as_found(server: &ServerFacts, case: &Case, name: &str, value: &str) -> bool {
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
