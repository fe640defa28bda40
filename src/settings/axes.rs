//! Lists of values become cases: every combination, in order, less those that cannot differ.

use super::{Advice, Cache, Engine, Flush, Io, Pattern, Settings, Work};
use crate::exit::refuse;
use crate::limits;
use anyhow::Result;

/// The ring engines' defaults on the devices at hand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuned {
    pub block_size: u64,
    pub depth: u32,
}

/// The values asked for. An empty list means the default.
#[derive(Clone, Debug, Default)]
pub struct Axes {
    pub engine: Vec<Engine>,
    pub io: Vec<Io>,
    pub block_size: Vec<u64>,
    pub depth: Vec<u32>,
    pub threads: Vec<u32>,
    pub cache: Vec<Cache>,
    pub readahead: Vec<u64>,
    pub advice: Vec<Advice>,
    pub prefetch: Vec<u64>,
    pub pattern: Vec<Pattern>,
    pub run_length: Vec<u64>,
    pub work: Vec<Work>,
    pub sqpoll: Vec<bool>,
}

/// The distinct cases of one or more groups.
#[derive(Default)]
pub struct Expansion {
    pub cases: Vec<(Option<String>, Settings)>,
    asked: Vec<&'static str>,
    mattered: Vec<&'static str>,
}

/// Each case once for each value. Many may collapse later, so this allows more than the limit.
pub fn cross<T: Clone>(cases: &mut Vec<Settings>, values: &[T], set: impl Fn(&mut Settings, T)) -> Result<()> {
    if cases.len().saturating_mul(values.len()) > 20 * limits::CASES {
        return too_many_cases();
    }
    if !values.is_empty() {
        let with = |case: &Settings, value: &T| {
            let mut case = case.clone();
            set(&mut case, value.clone());
            case
        };
        *cases = cases.iter().flat_map(|case| values.iter().map(|value| with(case, value))).collect();
    }
    Ok(())
}

fn too_many_cases() -> Result<()> {
    refuse!("these lists make more cases than the limit of {}; shorten them", limits::CASES)
}

impl Axes {
    /// Every combination, with the defaults of `scan` for what was not asked.
    pub fn combine(&self, tuned: Tuned, page_size: u64) -> Result<Vec<Settings>> {
        let needs_cache = !self.readahead.is_empty()
            || self.advice.iter().any(|&advice| advice != Advice::Normal)
            || self.prefetch.iter().any(|&window| window > 0)
            || self.cache.iter().any(|cache| matches!(cache, Cache::Warm | Cache::Share(_)));
        let mut cases = vec![Settings::ring(tuned)];
        cross(&mut cases, &self.engine, |case, engine| case.engine = engine)?;
        for case in &mut cases {
            if case.engine == Engine::Sync || needs_cache {
                case.io = Io::Buffered;
            }
            if case.engine == Engine::Sync {
                case.depth = 1;
            }
        }
        cross(&mut cases, &self.io, |case, io| case.io = io)?;
        cross(&mut cases, &self.block_size, |case, bytes| case.block_size = bytes)?;
        cross(&mut cases, &self.depth, |case, depth| case.depth = depth)?;
        cross(&mut cases, &self.threads, |case, threads| case.threads = threads)?;
        cross(&mut cases, &self.cache, |case, cache| case.cache = cache)?;
        cross(&mut cases, &self.readahead, |case, bytes| *case = case.clone().with_readahead(bytes))?;
        cross(&mut cases, &self.advice, |case, advice| case.advice = advice)?;
        cross(&mut cases, &self.prefetch, |case, window| case.prefetch = window)?;
        cross(&mut cases, &self.pattern, |case, pattern| case.pattern = pattern)?;
        cross(&mut cases, &self.run_length, |case, blocks| case.run_length = blocks)?;
        cross(&mut cases, &self.work, |case, work| case.work = work)?;
        cross(&mut cases, &self.sqpoll, |case, sqpoll| case.sqpoll = sqpoll)?;
        for case in &mut cases {
            // A database reads one page at a random place, whatever the engine.
            if self.block_size.is_empty() && (case.engine == Engine::Sync || case.pattern == Pattern::Random) {
                case.block_size = page_size;
            }
        }
        Ok(cases)
    }
}

impl Expansion {
    /// `counted` tells whether `--count` is set, which gives sequential reads a use for run length.
    pub fn add(&mut self, group: Option<&str>, cases: Vec<Settings>, counted: bool) -> Result<()> {
        for mut case in cases {
            self.collapse(&mut case, counted);
            case.validate()?;
            if !self.cases.iter().any(|(_, known)| *known == case) {
                self.cases.push((group.map(str::to_string), case));
            }
            if self.cases.len() > limits::CASES {
                return too_many_cases();
            }
        }
        Ok(())
    }

    /// The flags that were given but matter to no case.
    pub fn ignored(&self) -> Vec<String> {
        self.asked.iter().filter(|name| !self.mattered.contains(name)).map(|name| name.to_string()).collect()
    }

    /// A sweep of readahead that no case can feel is a mistake, not a detail.
    pub fn refuse_idle_readahead(&self) -> Result<()> {
        if self.ignored().iter().any(|flag| flag == "readahead") {
            refuse!("direct I/O does no readahead, so the setting matters to no case; use --io buffered");
        }
        Ok(())
    }

    fn collapse(&mut self, case: &mut Settings, counted: bool) {
        let cached = case.uses_page_cache();
        self.keep_if("depth", case.engine != Engine::Sync, &mut case.depth, 1);
        self.keep_if("sqpoll", case.engine == Engine::Uring, &mut case.sqpoll, false);
        self.keep_if("cache", cached, &mut case.cache, Cache::Cold);
        self.keep_if("readahead", cached, &mut case.readahead, None);
        self.keep_if("advice", cached, &mut case.advice, Advice::Normal);
        self.keep_if("prefetch", cached, &mut case.prefetch, 0);
        self.keep_if("run-length", counted || case.pattern == Pattern::Random, &mut case.run_length, 1);
        if let Some(flush) = &mut case.flush {
            self.keep_if("flush", cached || *flush == Flush::Each, flush, Flush::None);
        }
        case.sets_readahead &= cached;
    }

    fn keep_if<T: PartialEq>(&mut self, name: &'static str, matters: bool, value: &mut T, neutral: T) {
        let asked = *value != neutral;
        for (applies, names) in [(asked, &mut self.asked), (asked && matters, &mut self.mattered)] {
            if applies && !names.contains(&name) {
                names.push(name);
            }
        }
        if !matters {
            *value = neutral;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(axes: Axes) -> Result<Expansion> {
        let mut expansion = Expansion::default();
        expansion.add(None, axes.combine(Tuned { block_size: 1 << 18, depth: 16 }, 8192)?, false)?;
        Ok(expansion)
    }

    fn shapes(axes: Axes) -> Vec<(Engine, Io, u64, u32)> {
        expand(axes).unwrap().cases.iter().map(|(_, c)| (c.engine, c.io, c.block_size, c.depth)).collect()
    }

    #[test]
    fn defaults_follow_the_engine_and_the_cache() {
        assert_eq!(shapes(Axes::default()), [(Engine::Uring, Io::Direct, 1 << 18, 16)]);
        let warm = Axes { cache: vec![Cache::Warm], ..Axes::default() };
        assert_eq!(shapes(warm), [(Engine::Uring, Io::Buffered, 1 << 18, 16)]);
    }

    #[test]
    fn settings_that_cannot_matter_collapse_in_order() {
        let axes = Axes { engine: vec![Engine::Sync, Engine::Uring], depth: vec![8, 2], ..Axes::default() };
        assert!(expand(axes.clone()).unwrap().ignored().is_empty());
        let ring = |depth| (Engine::Uring, Io::Direct, 1 << 18, depth);
        assert_eq!(shapes(axes), [(Engine::Sync, Io::Buffered, 8192, 1), ring(8), ring(2)]);
    }

    #[test]
    fn a_setting_that_matters_to_no_case_is_named() {
        let axes = Axes { engine: vec![Engine::Sync], depth: vec![8, 32], run_length: vec![4], ..Axes::default() };
        assert_eq!(expand(axes).unwrap().ignored(), ["depth", "run-length"]);
    }

    #[test]
    fn too_many_combinations_are_refused() {
        let axes = Axes { depth: (1..=200).collect(), threads: (1..=200).collect(), ..Axes::default() };
        assert!(expand(axes).err().unwrap().to_string().contains("limit of 1000"));
    }
}
