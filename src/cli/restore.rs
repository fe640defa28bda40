//! `seqscan restore`.

use super::console;
use crate::exit;
use crate::host::{leftovers, readahead};
use anyhow::Result;

pub fn run() -> Result<u8> {
    // One kind of trouble must not keep the other kind from being undone.
    let readaheads = readahead::restore_abandoned(&readahead::state_directory());
    let directories = leftovers::remove();
    for reports in [&readaheads, &directories] {
        for report in reports.as_deref().unwrap_or_default() {
            console::message(report);
        }
    }
    if readaheads?.len() + directories?.len() == 0 {
        console::message("nothing to restore");
    }
    Ok(exit::MEASURED)
}
