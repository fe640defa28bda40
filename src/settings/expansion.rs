//! Drops from each case the settings that cannot matter to it, so that no case runs twice.

use super::Settings;
use super::axes::check_count;
use super::choices::{Cache, Flush, Hint, Io, Pattern};
use super::engine::Engine;
use super::read::{Readahead, check_buffers};
use crate::exit::refuse;
use anyhow::Result;

const READAHEAD: &str = "readahead";

/// The distinct cases of one or more groups.
#[derive(Default)]
pub struct Expansion {
    /// Whether `--count` is set, which gives sequential reads a use for run length.
    counted: bool,
    seen: Vec<Settings>,
    asked: Vec<&'static str>,
    mattered: Vec<&'static str>,
}

impl Expansion {
    pub fn new(counted: bool) -> Self {
        Self { counted, ..Self::default() }
    }

    /// Returns those of `cases` that are new.
    pub fn add(&mut self, cases: impl IntoIterator<Item: Into<Settings>>) -> Result<Vec<Settings>> {
        let first = self.seen.len();
        for case in cases {
            let case = self.collapse(case.into())?;
            if !self.seen.contains(&case) {
                self.seen.push(case);
            }
            check_count(self.seen.len())?;
        }
        Ok(self.seen[first..].into())
    }

    /// The flags that were given but matter to no case.
    pub fn ignored(&self) -> Vec<String> {
        self.asked.iter().filter(|name| !self.mattered.contains(name)).map(|name| name.to_string()).collect()
    }

    /// A sweep of readahead that no case can feel is a mistake, not a detail.
    pub fn refuse_idle_readahead(&self) -> Result<()> {
        if self.asked.contains(&READAHEAD) && !self.mattered.contains(&READAHEAD) {
            refuse!("direct I/O does no readahead, so the setting matters to no case; use --io buffered");
        }
        Ok(())
    }

    fn collapse(&mut self, mut case: Settings) -> Result<Settings> {
        let cached = case.uses_page_cache();
        match &mut case {
            Settings::Read(read) => {
                self.keep_depth(read.engine, &mut read.depth);
                self.keep_if("sqpoll", read.engine.abilities().sqpoll, &mut read.sqpoll, false);
                self.keep_if("cache", cached, &mut read.cache, Cache::Cold);
                self.keep_if(READAHEAD, cached, &mut read.readahead, Readahead::NONE);
                self.keep_if("advice", cached, &mut read.hint, Hint::Normal);
                self.keep_if("prefetch", cached, &mut read.prefetch, 0);
                self.keep_if("run-length", self.counted || read.pattern == Pattern::Random, &mut read.run_length, 1);
                read.validate()?;
            }
            Settings::Write(write) => {
                self.keep_depth(write.engine, &mut write.depth);
                self.keep_if("run-length", write.pattern == Pattern::Random, &mut write.run_length, 1);
                self.keep_if(
                    "flush",
                    write.io != Io::Direct || write.flush == Flush::Each,
                    &mut write.flush,
                    Flush::None,
                );
                check_buffers(u64::from(write.depth) * write.block_size, write.depth, write.block_size)?;
            }
            Settings::Commit(commit) => check_buffers(commit.block_size, 1, commit.block_size)?,
            Settings::Idle => {}
            Settings::Query(query) => self.keep_if(READAHEAD, cached, &mut query.readahead, Readahead::NONE),
        }
        Ok(case)
    }

    fn keep_depth(&mut self, engine: Engine, depth: &mut u32) {
        self.keep_if("depth", engine.is_queued(), depth, 1);
    }

    /// Resets `value` to `neutral` unless it matters to this case, and notes whether its flag has had any effect.
    fn keep_if<T: PartialEq>(&mut self, name: &'static str, matters: bool, value: &mut T, neutral: T) {
        let asked = *value != neutral;
        if asked && !self.asked.contains(&name) {
            self.asked.push(name);
        }
        if asked && matters && !self.mattered.contains(&name) {
            self.mattered.push(name);
        }
        if !matters {
            *value = neutral;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{ReadAxes, Tuned};

    fn expand(axes: ReadAxes) -> Result<Expansion> {
        let mut expansion = Expansion::default();
        expansion.add(axes.combine(Tuned { block_size: 1 << 18, depth: 16 }, |_| 8192)?)?;
        Ok(expansion)
    }

    fn shapes(axes: ReadAxes) -> Vec<(Engine, Io, u64, u32)> {
        expand(axes)
            .unwrap()
            .seen
            .iter()
            .filter_map(Settings::read)
            .map(|c| (c.engine, c.io, c.block_size, c.depth))
            .collect()
    }

    #[test]
    fn defaults_follow_the_engine_and_the_cache() {
        assert_eq!(shapes(ReadAxes::default()), [(Engine::Uring, Io::Direct, 1 << 18, 16)]);
        let warm = ReadAxes { cache: vec![Cache::Warm], ..ReadAxes::default() };
        assert_eq!(shapes(warm), [(Engine::Uring, Io::Buffered, 1 << 18, 16)]);
        let buffered = ReadAxes { io: vec![Io::Buffered], ..ReadAxes::default() };
        assert_eq!(shapes(buffered), [(Engine::Uring, Io::Buffered, 1 << 18, 1)]);
    }

    #[test]
    fn settings_that_cannot_matter_collapse_in_order() {
        let axes = ReadAxes {
            engine: vec![Engine::Sync, Engine::Uring],
            depth: vec![Some(8), Some(2)],
            ..ReadAxes::default()
        };
        assert!(expand(axes.clone()).unwrap().ignored().is_empty());
        let ring = |depth| (Engine::Uring, Io::Direct, 1 << 18, depth);
        assert_eq!(shapes(axes), [(Engine::Sync, Io::Buffered, 8192, 1), ring(8), ring(2)]);
    }

    #[test]
    fn a_setting_that_matters_to_no_case_is_named() {
        let axes = ReadAxes {
            engine: vec![Engine::Sync],
            depth: vec![Some(8), Some(32)],
            run_length: vec![4],
            ..ReadAxes::default()
        };
        assert_eq!(expand(axes).unwrap().ignored(), ["depth", "run-length"]);
    }

    #[test]
    fn too_many_combinations_are_refused() {
        let axes = ReadAxes {
            depth: (1..=200).map(Some).collect(),
            threads: (1..=200).map(Some).collect(),
            ..ReadAxes::default()
        };
        assert!(expand(axes).err().unwrap().to_string().contains("limit of 1000"));
    }
}
