//! Keeps a POSIX_FADV_WILLNEED window ahead of the reader, by running a copy of its plan.

use super::files::OpenFiles;
use crate::plan::{Plan, Request};
use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use std::iter::Peekable;
use std::num::NonZeroU64;

pub struct Prefetcher<'a> {
    plan: Peekable<Plan<'a>>,
    /// How many bytes to stay ahead of the reader.
    window: u64,
    /// The most bytes to advise in one call, because the kernel silently cuts a longer call short.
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

        while self.advised < self.requested + self.window
            && let Some(first) = self.plan.next()
        {
            let end = self.join_neighbours(first);
            self.advised += end - first.offset;
            let Some(file_slot) = files.find(first.file)? else { continue };
            for offset in (first.offset..end).step_by(self.step as usize) {
                fadvise(files.file(file_slot), offset, NonZeroU64::new(self.step.min(end - offset)), Advice::WillNeed)?;
            }
        }
        Ok(())
    }

    /// Takes the requests that directly follow `first` in its file, and returns where they end. They are advised
    /// together, or the device would get one request for each.
    fn join_neighbours(&mut self, first: Request) -> u64 {
        let longest = self.step.min(self.window / 2);
        let mut end = first.offset + first.len as u64;
        while let Some(&next) = self.plan.peek()
            && next.file == first.file
            && next.offset == end
            && end + next.len as u64 - first.offset <= longest
        {
            end += next.len as u64;
            self.plan.next();
        }
        end
    }
}
