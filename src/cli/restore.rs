//! `seqscan restore`.

use super::console;
use crate::exit;
use crate::host::readahead;
use anyhow::Result;

pub fn run() -> Result<u8> {
    let reports = readahead::restore_abandoned(&readahead::state_directory())?;
    if reports.is_empty() {
        console::message("nothing to restore");
    }
    reports.iter().for_each(console::message);
    Ok(exit::MEASURED)
}
