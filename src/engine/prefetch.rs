//! Keeps a POSIX_FADV_WILLNEED window ahead of the reader, by running a copy of its plan.

use super::files::OpenFiles;
use crate::plan::Plan;
use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use std::iter::Peekable;
use std::num::NonZeroU64;

pub struct Prefetcher<'a> {
    plan: Peekable<Plan<'a>>,
    window: u64,
    /// The kernel silently cuts a longer call short.
    step: u64,
    advised: u64,
    requested: u64,
}

impl<'a> Prefetcher<'a> {
    pub fn new(plan: Plan<'a>, window: u64, step: u64) -> Self {
        Self { plan: plan.peekable(), window, step, advised: 0, requested: 0 }
    }

    /// Called as the reader requests `bytes` more.
    pub fn advance(&mut self, bytes: usize, files: &mut OpenFiles) -> Result<()> {
        self.requested += bytes as u64;
        // Neighbouring blocks are advised together, or the device would get one request for each.
        let joined = self.step.min(self.window / 2);
        while self.advised < self.requested + self.window
            && let Some(first) = self.plan.next()
        {
            let mut end = first.offset + first.len as u64;
            while let Some(next) = self.plan.next_if(|next| {
                (next.file, next.offset) == (first.file, end) && end + next.len as u64 - first.offset <= joined
            }) {
                end += next.len as u64;
            }
            self.advised += end - first.offset;
            let Some(place) = files.find(first.file)? else { continue };
            for offset in (first.offset..end).step_by(self.step as usize) {
                fadvise(files.file(place), offset, NonZeroU64::new(self.step.min(end - offset)), Advice::WillNeed)?;
            }
        }
        Ok(())
    }
}
