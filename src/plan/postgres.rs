//! Deals a table's pages to the processes of a scan, as PostgreSQL does.
//!
//! In a parallel scan, each process takes a chunk of neighbouring pages, reads it, and comes back for the next free
//! one. Chunks halve in size towards the end of the table, so that the processes finish together. A bitmap scan goes
//! through the table in order too, but reads only some of its pages.
//!
//! The data need not be as large as the table. If it is smaller, it stands for the start of the table. If it is larger,
//! it holds one such table after another.

use super::{Blocks, Plan, Request};
use crate::page::DEFAULT_SIZE;
use crate::settings::{Order, Pattern, PostgresReads};

/// Chunks halve whenever no more than this many of them are left.
const LAST_CHUNKS: u64 = 64;
/// A bitmap scan reads one page in this many. With many more, the planner would rather scan the whole table.
const BITMAP_SPARSENESS: u32 = 20;

/// What one process has been dealt and has not read yet.
#[derive(Clone)]
struct Hand<'a> {
    chunk: Plan<'a>,
    /// A page that could not be joined to the read before it.
    spare: Option<Request>,
    /// Its reads start at one page, and each may be twice as long as the one before.
    longest_read: usize,
}

pub struct Dealer<'a> {
    undealt: Plan<'a>,
    hands: Vec<Hand<'a>>,
    longest_read: usize,
    table_pages: u64,
    first_chunk_pages: u64,
    chunk_pages: u64,
    /// How many pages of the present table have been dealt.
    dealt_pages: u64,
    /// For a bitmap scan: what picks its pages.
    bitmap: Option<fastrand::Rng>,
    reads_left: u64,
}

impl<'a> Dealer<'a> {
    /// `pages` are the data's blocks of one page each. `count` ends the scan after that many reads.
    pub fn new(pages: &'a Blocks<'a>, server: PostgresReads, pattern: Pattern, count: Option<u64>, seed: u64) -> Self {
        let in_order = Order { pattern: Pattern::Sequential, run_length: 1, threads: 1 };
        let mut undealt = Plan::new(pages, in_order, None, seed, 0);
        let empty_hand = Hand { chunk: undealt.take_first(0), spare: None, longest_read: DEFAULT_SIZE as usize };
        let hands = vec![empty_hand; server.processes() as usize];
        // With too little data, smaller chunks are nearer to the truth than idle workers would be.
        let fair_share = (pages.count() / u64::from(server.processes())).max(1);
        let chunk_pages = (server.chunk_bytes() / DEFAULT_SIZE).min(fair_share);
        Self {
            undealt,
            hands,
            longest_read: server.longest_read(pattern) as usize,
            table_pages: server.table_bytes / DEFAULT_SIZE,
            first_chunk_pages: chunk_pages,
            chunk_pages,
            dealt_pages: 0,
            bitmap: (pattern == Pattern::Random).then(|| fastrand::Rng::with_seed(seed)),
            reads_left: count.unwrap_or(u64::MAX),
        }
    }

    /// The next read of one process. `None` means that there is no chunk left for it.
    pub fn next(&mut self, process: usize) -> Option<Request> {
        self.reads_left = self.reads_left.checked_sub(1)?;
        let mut read = self.next_wanted_page(process)?;
        let longest = self.hands[process].longest_read;
        self.hands[process].longest_read = self.longest_read.min(2 * longest);
        // The last page of a file may be short, so a whole one has to fit.
        while read.len + DEFAULT_SIZE as usize <= longest
            && let Some(page) = self.next_wanted_page(process)
        {
            if page.file != read.file || page.offset != read.offset + read.len as u64 {
                self.hands[process].spare = Some(page);
                break;
            }
            read.len += page.len;
        }
        Some(read)
    }

    /// The pages that have been dealt to a process and that it has not asked for yet.
    pub fn is_left_for(&self, process: usize) -> bool {
        let hand = &self.hands[process];
        hand.spare.is_some() || !hand.chunk.run.is_empty()
    }

    /// Whether the data has ended where a table does, as the table's own files do. Otherwise it was only a sample.
    pub fn ended_with_table(&self) -> bool {
        self.dealt_pages == self.table_pages
    }

    fn next_wanted_page(&mut self, process: usize) -> Option<Request> {
        if let Some(page) = self.hands[process].spare.take() {
            return Some(page);
        }
        loop {
            let page = self.next_page(process)?;
            let is_wanted = match &mut self.bitmap {
                Some(random) => random.u32(..BITMAP_SPARSENESS) == 0,
                None => true,
            };
            if is_wanted {
                return Some(page);
            }
        }
    }

    fn next_page(&mut self, process: usize) -> Option<Request> {
        if let Some(page) = self.hands[process].chunk.next() {
            return Some(page);
        }
        if self.undealt.run.is_empty() {
            return None;
        }
        if self.dealt_pages >= self.table_pages {
            self.dealt_pages = 0;
            self.chunk_pages = self.first_chunk_pages;
        }
        if self.chunk_pages > 1 && self.table_pages - self.dealt_pages < LAST_CHUNKS * self.chunk_pages {
            self.chunk_pages /= 2;
        }
        self.dealt_pages += self.chunk_pages;
        self.hands[process].chunk = self.undealt.take_first(self.chunk_pages);
        self.hands[process].chunk.next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::Span;
    use crate::settings::{LARGE_TABLE, ServerShape};
    use crate::units::{KIB, MIB};
    use proptest::prelude::*;

    /// The reads of each process, when they take turns.
    fn deal(spans: &[Span], server: PostgresReads, pattern: Pattern) -> Vec<Vec<Request>> {
        let pages = Blocks::new(spans, DEFAULT_SIZE);
        let mut dealer = Dealer::new(&pages, server, pattern, None, 1);
        let mut reads = vec![Vec::new(); server.processes() as usize];
        let mut any = true;
        while std::mem::take(&mut any) {
            for (process, own) in reads.iter_mut().enumerate() {
                if let Some(read) = dealer.next(process) {
                    own.push(read);
                    any = true;
                }
            }
        }
        reads
    }

    fn file(bytes: u64) -> [Span; 1] {
        [Span { file: 0, start: 0, end: bytes }]
    }

    /// The lengths of the unbroken stretches that one process read.
    fn stretches(reads: &[Request]) -> Vec<u64> {
        let runs = reads.chunk_by(|a, b| a.offset + a.len as u64 == b.offset);
        runs.map(|run| run.iter().map(|read| read.len as u64).sum()).collect()
    }

    #[test]
    fn a_sample_gets_the_chunks_of_the_table_and_only_a_table_ends_in_smaller_ones() {
        let of = |table| ServerShape::default().of_version(15, table);
        assert_eq!(stretches(&deal(&file(384 * MIB), of(LARGE_TABLE), Pattern::Sequential)[1]), [64 * MIB; 2]);
        let own = stretches(&deal(&file(470 * MIB), of(470 * MIB), Pattern::Sequential)[1]);
        assert_eq!([own[0], own[500], own[own.len() - 1]], [256 * KIB, 256 * KIB, 8 * KIB]);
    }

    #[test]
    fn a_small_sample_still_gives_every_process_its_share() {
        let server = ServerShape::default().of_version(17, LARGE_TABLE);
        let reads = deal(&file(30 * MIB), server, Pattern::Sequential);
        assert!(reads.iter().all(|own| stretches(own) == [10 * MIB]));
        assert_eq!(
            reads[1][..6].iter().map(|read| read.len as u64 / KIB).collect::<Vec<_>>(),
            [8, 16, 32, 64, 128, 128]
        );
    }

    #[test]
    fn a_bitmap_scan_ascends_and_only_18_joins_its_pages() {
        for (version, joins) in [(17, false), (18, true)] {
            let server = ServerShape::default().of_version(version, LARGE_TABLE).serial();
            let reads = deal(&file(400 * MIB), server, Pattern::Random).concat();
            assert!(reads.is_sorted_by_key(|read| read.offset));
            assert!((18 * MIB..22 * MIB).contains(&reads.iter().map(|read| read.len as u64).sum()));
            assert_eq!(reads.iter().any(|read| read.len as u64 > DEFAULT_SIZE), joins);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_byte_is_dealt_once(
            sizes in prop::collection::vec(1u64..3_000_000, 1..5),
            version in 13u32..=18, workers in 0u32..5, table_bytes in 1u64..1 << 34,
        ) {
            let spans: Vec<Span> = sizes.iter().enumerate().map(|(file, &end)| Span { file, start: 0, end }).collect();
            let shape = ServerShape { parallel_workers: Some(workers), ..ServerShape::default() };
            let mut reads = deal(&spans, shape.of_version(version, table_bytes), Pattern::Sequential).concat();
            reads.sort_by_key(|read| (read.file, read.offset));
            let mut ends = vec![0; sizes.len()];
            for read in reads {
                prop_assert_eq!(read.offset, ends[read.file]);
                ends[read.file] += read.len as u64;
            }
            prop_assert_eq!(ends, sizes);
        }
    }
}
