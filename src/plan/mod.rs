//! Which bytes to request. Only the plan splits at the ends of files and between threads.

pub mod extents;
mod permutation;
mod postgres;

pub use permutation::scramble;
pub use postgres::Dealer;

use crate::dataset::Span;
use crate::settings::{Order, Pattern};
use permutation::Permutation;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Request {
    pub file: usize,
    pub offset: u64,
    pub len: usize,
}

/// The spans as one range of numbered blocks. The last block of a span may be short.
pub struct Blocks<'a> {
    spans: &'a [Span],
    /// The number of each span's first block, then the total.
    firsts: Vec<u64>,
    size: u64,
    /// The longest block, which is shorter than `size` if every span is.
    pub longest: u64,
}

impl<'a> Blocks<'a> {
    pub fn new(spans: &'a [Span], size: u64) -> Self {
        let mut firsts = vec![0];
        for span in spans {
            firsts.push(firsts[firsts.len() - 1] + span.bytes().div_ceil(size));
        }
        Self { spans, firsts, size, longest: spans.iter().map(Span::bytes).fold(0, u64::max).min(size) }
    }

    fn count(&self) -> u64 {
        self.firsts[self.spans.len()]
    }

    pub fn per_span(&self) -> u64 {
        self.count() / self.spans.len().max(1) as u64
    }

    fn span_of(&self, block: u64) -> usize {
        self.firsts.partition_point(|&first| first <= block) - 1
    }
}

/// One thread's requests, in order. It allocates nothing.
#[derive(Clone)]
pub struct Plan<'a> {
    blocks: &'a Blocks<'a>,
    /// What is left of the current run.
    run: Range<u64>,
    /// The positions in the random order that are still to be visited.
    visits: Range<u64>,
    order: Permutation,
    run_length: u64,
    span: usize,
}

impl<'a> Plan<'a> {
    /// The share of `thread`. `count` is the number of runs for all threads together; a sequential
    /// plan stops at the end of the data, and a random one starts again in a new order.
    pub fn new(blocks: &'a Blocks<'a>, order: Order, count: Option<u64>, seed: u64, thread: u32) -> Self {
        let share = |total: u64| {
            let edge = |thread: u32| (u128::from(total) * u128::from(thread) / u128::from(order.threads)) as u64;
            edge(thread)..edge(thread + 1)
        };
        let run_length = order.run_length;
        let runs = blocks.count().div_ceil(run_length);
        let wanted_runs = count.unwrap_or(runs);
        // A random plan visits many runs. A sequential one is a single long run.
        let (run, visits) = if order.pattern == Pattern::Random && runs > 0 {
            (0..0, share(wanted_runs))
        } else {
            (share(blocks.count().min(wanted_runs.saturating_mul(run_length))), 0..0)
        };
        Self { blocks, run, visits, order: Permutation::new(runs, seed), run_length, span: 0 }
    }

    /// Splits off the next blocks of a sequential plan.
    fn take_first(&mut self, blocks: u64) -> Self {
        let first = self.run.start..self.run.end.min(self.run.start + blocks);
        self.run.start = first.end;
        Self { run: first, ..self.clone() }
    }

    /// The spans that the remaining requests can fall in.
    pub fn spans(&self) -> &'a [Span] {
        if !self.visits.is_empty() {
            return self.blocks.spans;
        }
        if self.run.is_empty() {
            return &[];
        }
        &self.blocks.spans[self.blocks.span_of(self.run.start)..=self.blocks.span_of(self.run.end - 1)]
    }
}

impl Iterator for Plan<'_> {
    type Item = Request;

    #[inline]
    fn next(&mut self) -> Option<Request> {
        let blocks = self.blocks;
        if self.run.is_empty() {
            let start = self.order.at(self.visits.next()?) * self.run_length;
            self.run = start..blocks.count().min(start + self.run_length);
        }
        let block = self.run.next()?;
        if !(blocks.firsts[self.span]..blocks.firsts[self.span + 1]).contains(&block) {
            self.span = blocks.span_of(block);
        }
        let span = blocks.spans[self.span];
        let offset = span.start + (block - blocks.firsts[self.span]) * blocks.size;
        Some(Request { file: span.file, offset, len: blocks.size.min(span.end - offset) as usize })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::ReadSettings;
    use proptest::prelude::*;

    fn requests(spans: &[Span], settings: &ReadSettings, count: Option<u64>, seed: u64) -> Vec<Request> {
        let blocks = Blocks::new(spans, settings.block_size);
        (0..settings.threads).flat_map(|thread| Plan::new(&blocks, settings.order(), count, seed, thread)).collect()
    }

    fn random(run_length: u64) -> ReadSettings {
        ReadSettings { pattern: Pattern::Random, run_length, ..ReadSettings::default() }
    }

    #[test]
    fn a_counted_random_plan_reads_whole_runs() {
        let requests = requests(&[Span { file: 0, start: 0, end: 512 << 20 }], &random(16), Some(64), 1);
        assert_eq!(requests.iter().map(|request| request.len).sum::<usize>(), 8 << 20);
        assert!(requests.chunks(16).all(|run| run[15].offset == run[0].offset + 15 * 8192));
    }

    #[test]
    fn no_run_repeats_until_all_have_been_read() {
        let spans = [Span { file: 0, start: 0, end: 100 * 8192 }];
        let offsets: Vec<u64> = requests(&spans, &random(1), Some(200), 1).iter().map(|r| r.offset / 8192).collect();
        assert_ne!(offsets[..100], offsets[100..]);
        for lap in offsets.chunks(100) {
            assert!((0..100).all(|block| lap.contains(&block)));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_plan_covers_each_byte_once(
            extents in prop::collection::vec((0u64..3, 1u64..70_000), 0..8),
            block_size in 512u64..20_000, threads in 1u32..6, run_length in 1u64..9, shuffled: bool, seed: u64,
        ) {
            let span = |(file, &(first, bytes)): (usize, &(u64, u64))| Span { file, start: first * 8192, end: first * 8192 + bytes };
            let spans: Vec<Span> = extents.iter().enumerate().map(span).collect();
            let pattern = if shuffled { Pattern::Random } else { Pattern::Sequential };
            let settings = ReadSettings { block_size, threads, pattern, ..random(run_length) };
            let mut requests = requests(&spans, &settings, None, seed);
            if shuffled {
                requests.sort_by_key(|request| (request.file, request.offset));
            }
            let mut joined: Vec<Span> = Vec::new();
            for Request { file, offset, len } in requests {
                prop_assert!(len > 0 && len as u64 <= block_size);
                match joined.last_mut() {
                    Some(last) if (last.file, last.end) == (file, offset) => last.end += len as u64,
                    _ => joined.push(Span { file, start: offset, end: offset + len as u64 }),
                }
            }
            prop_assert_eq!(joined, spans);
        }
    }
}
