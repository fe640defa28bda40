//! Counts verified pages, and keeps the bad ones as ranges, in whatever order they are found.

use super::rules::PageRules;
use crate::dataset::Dataset;
use crate::page::{Fault, Sound};
use crate::record::{BadFile, BadPage, BadRange, PageCounts};
use crate::settings::Work;
use std::collections::BTreeMap;

// A record lists no more than these, so that it stays small however much is damaged.
const PAGES_LISTED: usize = 20;
const FILES_LISTED: usize = 1000;
const RANGES_LISTED: usize = 5000;
/// Each file keeps this many ranges. Beyond that, its bad pages are only counted.
const RANGES_KEPT: usize = 1000;

#[derive(Default)]
pub struct PageTally {
    pub(super) pages: u64,
    pub(super) unverified: u64,
    checksummed: u64,
    tuples: u64,
    blank: u64,
    unknown_layout: u64,
    /// The key is the index of the file.
    bad: BTreeMap<usize, Damage>,
}

#[derive(Default)]
struct Damage {
    pages: u64,
    /// The key is the first block of the range.
    ranges: BTreeMap<u64, BadRange>,
}

impl Damage {
    /// A range with the same fault that overlaps `new` or lies next to it. Two are looked at, because the nearest may
    /// start just after `new` and have another fault.
    fn touching(&self, new: BadRange) -> Option<BadRange> {
        let mut nearest = self.ranges.range(..=new.last + 1).rev().take(2).map(|(_, old)| *old);
        nearest.find(|old| old.fault == new.fault && old.last + 1 >= new.first)
    }

    fn add(&mut self, mut new: BadRange) {
        while let Some(old) = self.touching(new) {
            self.ranges.remove(&old.first);
            new.first = new.first.min(old.first);
            new.last = new.last.max(old.last);
        }
        self.ranges.insert(new.first, new);
        if self.ranges.len() > RANGES_KEPT {
            self.ranges.pop_last();
        }
    }
}

impl PageTally {
    #[inline]
    pub(super) fn add_sound(&mut self, sound: Sound) {
        self.checksummed += u64::from(sound.checksummed);
        self.tuples += u64::from(sound.tuples);
        self.blank += u64::from(sound.blank);
        self.unknown_layout += u64::from(sound.unknown_layout);
    }

    pub(super) fn add_bad(&mut self, file: usize, block: u64, fault: Fault) {
        let damage = self.bad.entry(file).or_default();
        damage.pages += 1;
        damage.add(BadRange { first: block, last: block, fault });
    }

    pub fn merge(&mut self, other: Self) {
        self.pages += other.pages;
        self.unverified += other.unverified;
        self.checksummed += other.checksummed;
        self.tuples += other.tuples;
        self.blank += other.blank;
        self.unknown_layout += other.unknown_layout;
        for (file, theirs) in other.bad {
            let own = self.bad.entry(file).or_default();
            own.pages += theirs.pages;
            for range in theirs.ranges.into_values() {
                own.add(range);
            }
        }
    }

    pub fn counts(&self, dataset: &Dataset, rules: Option<&PageRules>, work: Work) -> PageCounts {
        let Some(rules) = rules else { return PageCounts::default() };
        if work == Work::None {
            return PageCounts::default();
        }
        let mut bad_files = Vec::new();
        for (&index, damage) in self.bad.iter().take(FILES_LISTED) {
            let file = &dataset.files[index];
            let ranges_each = RANGES_LISTED / self.bad.len().min(FILES_LISTED);
            bad_files.push(BadFile {
                file: file.path.display().to_string(),
                relation: rules.names.of(dataset, file),
                bad_pages: damage.pages,
                ranges: damage.ranges.values().copied().take(ranges_each).collect(),
            });
        }
        PageCounts {
            pages: Some(self.pages),
            tuples: (work == Work::Count).then_some(self.tuples),
            bad_pages: Some(self.bad.values().map(|damage| damage.pages).sum()),
            checksummed_pages: Some(self.checksummed),
            unverified_pages: Some(self.unverified),
            blank_pages: Some(self.blank),
            unknown_layout_pages: Some(self.unknown_layout),
            bad: first_pages(&bad_files),
            bad_files,
        }
    }
}

/// The first few bad pages, one by one.
fn first_pages(files: &[BadFile]) -> Vec<BadPage> {
    let mut pages = Vec::new();
    for bad in files {
        for range in &bad.ranges {
            for block in (range.first..=range.last).take(PAGES_LISTED - pages.len()) {
                pages.push(BadPage { file: bad.file.clone(), block, fault: range.fault });
            }
        }
    }
    pages
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ranges_hold_exactly_the_bad_blocks_and_never_touch(blocks in prop::collection::vec(0u64..60, 0..80)) {
            let fault = |block: u64| if block.is_multiple_of(7) { Fault::Header } else { Fault::Checksum };
            let mut damage = Damage::default();
            blocks.iter().for_each(|&block| damage.add(BadRange { first: block, last: block, fault: fault(block) }));
            let ranges: Vec<_> = damage.ranges.into_values().collect();
            let expected: std::collections::BTreeSet<u64> = blocks.into_iter().collect();
            prop_assert!(ranges.iter().flat_map(|range| range.first..=range.last).eq(expected));
            prop_assert!(ranges.windows(2).all(|pair| pair[0].last + 1 < pair[1].first || pair[0].fault != pair[1].fault));
        }
    }
}
