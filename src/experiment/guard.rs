//! Keeps an experiment off a device that a running server depends on.

use super::lab::Lab;
use super::options::Options;
use crate::exit::refuse;
use crate::host::servers;
use crate::host::storage::Filesystem;
use anyhow::Result;

/// Refuses to load a device on which a server runs, unless `--allow-live` was given.
pub fn refuse_live_device(options: &Options, filesystems: &[Filesystem]) -> Result<()> {
    if !options.allow_live
        && let Some(server) = servers::on_device(filesystems)
    {
        refuse!("{server} keeps data on this device, and the test would slow it; pass --allow-live to accept that");
    }
    Ok(())
}

/// The same for the commands that scripts have always run without that flag. They say so, and go on.
pub fn mention_live_device(lab: &mut Lab, filesystems: &[Filesystem]) {
    if !lab.options.allow_live
        && let Some(warning) = servers::warning_of_load(filesystems)
    {
        lab.observer.note(&warning);
    }
}
