//! How a run tells of its progress, since experiments print nothing.

use crate::dataset::FileId;
use crate::record::Record;
use anyhow::Result;
use std::time::Duration;

/// Whoever waits for a run: a terminal and its export files, or the experiment that it is a part of.
pub trait Observer {
    /// Passes on something that the user might not expect.
    fn note(&mut self, _text: &str) {}
    fn progress(&mut self, _done: f64, _doing: &str) {}
    /// The run will have ended after this long, unless its trials get slower.
    fn time_left(&mut self, _at_most: Duration) {}
    /// Called with the files that the run reads, before it touches anything. It may refuse them.
    fn will_read(&mut self, _files: &mut dyn Iterator<Item = FileId>) -> Result<()> {
        Ok(())
    }
    /// The record has its cases, or one more trial. Nothing has been derived from it.
    fn grew(&mut self, _record: &Record) {}
}
