//! `seqscan restore`.

use super::console;
use crate::exit;
use crate::host::{leftovers, readahead};
use anyhow::Result;

pub fn run() -> Result<u8> {
    // One kind of trouble must not keep the other kind from being undone.
    let outcomes = [readahead::restore_abandoned(&readahead::state_directory()), leftovers::remove()];
    outcomes.iter().flatten().flatten().for_each(console::message);
    if outcomes.into_iter().collect::<Result<Vec<_>>>()?.iter().all(Vec::is_empty) {
        console::message("nothing to restore");
    }
    Ok(exit::MEASURED)
}
