//! Counts verified pages, and keeps the bad ones as ranges, in whatever order they are found.

use super::rules::PageRules;
use crate::dataset::Dataset;
use crate::page::{Fault, Sound};
use crate::record::{BadFile, BadPage, BadRange, PageCounts};
use crate::settings::Work;
use std::collections::BTreeMap;

const PAGES_LISTED: usize = 20;
const FILES_LISTED: usize = 1000;
const RANGES_LISTED: usize = 5000;
/// For each file. Beyond this, bad pages are only counted.
const RANGES_KEPT: usize = 1000;

#[derive(Default)]
pub struct PageTally {
    pub(super) pages: u64,
    pub(super) unverified: u64,
    checksummed: u64,
    tuples: u64,
    blank: u64,
    unknown_layout: u64,
    /// By the index of the file.
    bad: BTreeMap<usize, Damage>,
}

#[derive(Default)]
struct Damage {
    pages: u64,
    /// By their first blocks.
    ranges: BTreeMap<u64, BadRange>,
}

impl Damage {
    fn add(&mut self, mut new: BadRange) {
        let touches = |old: &BadRange, new: &BadRange| old.fault == new.fault && old.last + 1 >= new.first;
        while let Some(old) =
            self.ranges.range(..=new.last + 1).rev().take(2).map(|(_, old)| *old).find(|old| touches(old, &new))
        {
            self.ranges.remove(&old.first);
            (new.first, new.last) = (new.first.min(old.first), new.last.max(old.last));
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
            theirs.ranges.into_values().for_each(|range| own.add(range));
        }
    }

    pub fn counts(&self, dataset: &Dataset, rules: Option<&PageRules>, work: Work) -> PageCounts {
        let Some(rules) = rules.filter(|_| work != Work::None) else { return PageCounts::default() };
        let describe = |(&index, damage): (&usize, &Damage)| BadFile {
            file: dataset.files[index].path.display().to_string(),
            relation: rules.names.of(dataset, &dataset.files[index]),
            bad_pages: damage.pages,
            ranges: damage.ranges.values().copied().take(RANGES_LISTED / self.bad.len().min(FILES_LISTED)).collect(),
        };
        let bad_files: Vec<BadFile> = self.bad.iter().take(FILES_LISTED).map(describe).collect();
        let ranges = bad_files.iter().flat_map(|bad| bad.ranges.iter().map(move |range| (&bad.file, range)));
        let bad = ranges.flat_map(|(file, range)| {
            (range.first..=range.last).map(|block| BadPage { file: file.clone(), block, fault: range.fault })
        });
        PageCounts {
            pages: Some(self.pages),
            tuples: (work == Work::Count).then_some(self.tuples),
            bad_pages: Some(self.bad.values().map(|damage| damage.pages).sum()),
            checksummed_pages: Some(self.checksummed),
            unverified_pages: Some(self.unverified),
            blank_pages: Some(self.blank),
            unknown_layout_pages: Some(self.unknown_layout),
            bad: bad.take(PAGES_LISTED).collect(),
            bad_files,
        }
    }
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
