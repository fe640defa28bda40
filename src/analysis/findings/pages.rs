//! What page work found.

use crate::record::{Finding, Record};
use crate::units::{counted, grouped};

const LISTED: usize = 20;

/// Damage goes before everything else.
pub fn damage(record: &Record) -> Option<Finding> {
    let mut bad: Vec<_> = record.page_counts().flat_map(|counts| &counts.bad).collect();
    bad.sort_by_key(|page| (&page.file, page.block));
    bad.dedup_by_key(|page| (&page.file, page.block));
    let count = record.page_counts().filter_map(|counts| counts.bad_pages).max()?.max(bad.len() as u64);
    let mut places: Vec<String> = bad
        .iter()
        .take(LISTED)
        .map(|page| format!("{}, block {}: bad {}", page.file, page.block, page.fault))
        .collect();
    if count > places.len() as u64 {
        places.push(format!("and {} more", grouped(count - places.len() as u64)));
    }
    let text = format!("Found {}. Check the storage, and restore the data from a backup.", counted(count, "bad page"));
    (count > 0).then(|| Finding::new("bad-pages", text).with("bad_pages", count).with("places", places))
}

pub fn soundness(record: &Record) -> Option<Finding> {
    let checked = record.trials().filter_map(|trial| Some((trial, trial.pages()?, trial.pages()?.pages?)));
    let (fullest, counts, pages) =
        checked.max_by_key(|&(_, counts, pages)| (pages, counts.tuples)).filter(|_| !record.found_damage())?;
    let how = match counts.checksummed_pages {
        Some(0) => " (headers only: they carry no checksums)".into(),
        Some(some) if some != pages => format!(" ({} had a checksum to verify)", grouped(some)),
        _ => String::new(),
    };
    let part =
        if fullest.bytes < record.dataset.bytes { " in the longest trial, which did not read everything" } else { "" };
    let tuples =
        counts.tuples.map(|tuples| format!(" They hold {}.", counted(tuples, "stored tuple"))).unwrap_or_default();
    let text = format!("No bad page among {}{part}{how}.{tuples}", counted(pages, "page"));
    Some(Finding::new("pages-sound", text).with("pages", pages))
}
