//! What page work found, and what it did not look at.

use crate::page::Fault;
use crate::record::{BadFile, BadRange, Finding, Flaw, FlawKind, PageCounts, Record, Verification};
use crate::units::{counted, grouped, listed};
use std::collections::BTreeMap;

/// A report lists only so many files, and so many ranges in each, to stay readable. The record has more.
const FILES_LISTED: usize = 50;
const RANGES_LISTED: usize = 8;
/// Fewer pages than this can all be damaged by chance.
const MANY_PAGES: u64 = 8;

/// For each file, what the trial that found most in it found.
fn bad_files(record: &Record) -> Vec<BadFile> {
    let mut files: BTreeMap<String, BadFile> = BTreeMap::new();
    for counts in record.page_counts() {
        for bad in bad_files_in(counts) {
            if files.get(&bad.file).is_none_or(|known| known.bad_pages < bad.bad_pages) {
                files.insert(bad.file.clone(), bad);
            }
        }
    }
    files.into_values().collect()
}

fn bad_files_in(counts: &PageCounts) -> Vec<BadFile> {
    if !counts.bad_files.is_empty() {
        return counts.bad_files.clone();
    }
    // An older record lists only its first bad pages, one by one.
    let mut files = Vec::new();
    for pages in counts.bad.chunk_by(|a, b| a.file == b.file) {
        let ranges =
            pages.iter().map(|page| BadRange { first: page.block, last: page.block, fault: page.fault }).collect();
        files.push(BadFile { file: pages[0].file.clone(), relation: None, bad_pages: pages.len() as u64, ranges });
    }
    files
}

fn of_relation(relation: &Option<String>) -> String {
    relation.as_ref().map(|name| format!(" (in {name})")).unwrap_or_default()
}

/// The line on a file's pages that have this fault, if any has.
fn fault_line(bad: &BadFile, fault: Fault) -> Option<String> {
    let ranges: Vec<&BadRange> = bad.ranges.iter().filter(|range| range.fault == fault).collect();
    let first = ranges.first()?;
    let blocks = if ranges.len() == 1 && first.first == first.last { "block" } else { "blocks" };
    let mut spans = ranges.iter().take(RANGES_LISTED).map(|range| span(range)).collect::<Vec<_>>().join(", ");
    if ranges.len() > RANGES_LISTED {
        spans += &format!(" and more, {} in the file", grouped(bad.bad_pages));
    }
    Some(format!("{}, {blocks} {spans}: bad {fault}{}", bad.file, of_relation(&bad.relation)))
}

fn span(range: &BadRange) -> String {
    if range.first == range.last { range.first.to_string() } else { format!("{}-{}", range.first, range.last) }
}

fn flaw_line(flaw: &Flaw) -> String {
    let what = match flaw.kind {
        FlawKind::PartialPage { block, bytes } => {
            format!(", block {block}: cut short after {}", counted(bytes, "byte"))
        }
        FlawKind::WrongLength { bytes, expected } => {
            format!(": {} long, but this segment should be {}", counted(bytes, "byte"), grouped(expected))
        }
        FlawKind::MissingSegment => ": missing, though a later segment is there".into(),
        FlawKind::ControlFile => ": fails its CRC, or has a layout that seqscan does not know".into(),
    };
    format!("{}{what}{}", flaw.file, of_relation(&flaw.relation))
}

fn nothing_is_sound(counts: &PageCounts) -> bool {
    let written = counts.pages.unwrap_or(0).saturating_sub(counts.blank_pages.unwrap_or(0));
    written >= MANY_PAGES && counts.bad_pages == Some(written)
}

/// A restore is advised only for what pg_checksums would call damage too.
fn what_to_do(record: &Record, files: &[BadFile], facts: &Verification) -> &'static str {
    let bad_checksum = files.iter().flat_map(|bad| &bad.ranges).any(|range| range.fault == Fault::Checksum);
    if record.page_counts().any(nothing_is_sound) {
        "No page is sound, so they may be in a layout or an encryption that seqscan does not know. Check them with the server's own tools."
    } else if facts.needs_recovery {
        "This cluster crashed, is a backup, or runs where seqscan cannot see it, so recovery may repair this. Scan again once it has been shut down cleanly."
    } else if !bad_checksum && !facts.flaws.iter().any(|flaw| matches!(flaw.kind, FlawKind::PartialPage { .. })) {
        "No page's checksum is wrong, but a server cannot read such data in full. Check the storage, and compare the files with a backup."
    } else if facts.without_control {
        "Check the storage, and restore the data from a backup, unless its cluster has turned checksums off: scan through the data directory to know."
    } else {
        "Check the storage, and restore the data from a backup."
    }
}

/// Damage goes before everything else.
pub fn damage(record: &Record) -> Option<Finding> {
    if !record.found_damage() {
        return None;
    }
    let files = bad_files(record);
    let facts = record.dataset.verification.clone().unwrap_or_default();
    let listed_pages = files.iter().map(|bad| bad.bad_pages).fold(0, u64::saturating_add);
    let count = record.page_counts().filter_map(|counts| counts.bad_pages).fold(listed_pages, u64::max);
    let mut places: Vec<String> = facts.flaws.iter().take(FILES_LISTED).map(flaw_line).collect();
    for bad in files.iter().take(FILES_LISTED) {
        places.extend([Fault::Checksum, Fault::Header].into_iter().filter_map(|fault| fault_line(bad, fault)));
    }
    if files.len() > FILES_LISTED || facts.flaws.len() > FILES_LISTED || count > listed_pages {
        places.push("and more; --json lists up to 1,000 files".into());
    }
    let within = if files.len() > 1 { format!(" in {}", counted(files.len() as u64, "file")) } else { String::new() };
    let mut found = Vec::new();
    if count > 0 {
        found.push(format!("{}{within}", counted(count, "bad page")));
    }
    if facts.flaw_count > 0 {
        found.push(counted(facts.flaw_count, "damaged or missing file"));
    }
    let text = format!("Found {}. {}", listed(found), what_to_do(record, &files, &facts));
    Some(
        Finding::new("bad-pages", text)
            .with("bad_pages", count)
            .with("bad_files", facts.flaw_count)
            .with("places", places),
    )
}

pub fn unknown_layout(record: &Record) -> Option<Finding> {
    let counts = record.page_counts().max_by_key(|counts| counts.unknown_layout_pages)?;
    let (unknown, pages) = (counts.unknown_layout_pages?, counts.pages?);
    if unknown == 0 {
        return None;
    }
    let judged = [counts.checksummed_pages, counts.blank_pages, counts.bad_pages, counts.unverified_pages];
    let checked = match counts.checksummed_pages {
        Some(0) | None => "They could not be verified",
        _ if judged.into_iter().flatten().fold(0, u64::saturating_add) >= pages => {
            "Their checksums are right, so this is not damage"
        }
        _ => "Only those with a checksum could be verified",
    };
    let text = format!(
        "{} of {} {} a layout that seqscan does not know, as under encryption or in a fork of PostgreSQL. {checked}.",
        grouped(unknown),
        counted(pages, "page"),
        if unknown == 1 { "has" } else { "have" }
    );
    Some(Finding::new("unknown-layout", text).with("pages", unknown))
}

pub fn soundness(record: &Record) -> Option<Finding> {
    if record.found_damage() {
        return None;
    }
    let checked = record.trials().filter_map(|trial| Some((trial, trial.pages()?, trial.pages()?.pages?)));
    let (fullest, counts, pages) = checked.max_by_key(|&(_, counts, pages)| (pages, counts.tuples))?;
    let (blank, unverified) = (counts.blank_pages.unwrap_or(0), counts.unverified_pages.unwrap_or(0));
    let how = match counts.checksummed_pages {
        Some(0) if counts.unknown_layout_pages.is_some_and(|unknown| unknown > 0) => return None,
        Some(0) => " (headers only: they carry no checksums)".into(),
        Some(some) if some.saturating_add(blank) != pages => format!(" ({} had a checksum to verify)", grouped(some)),
        _ => String::new(),
    };
    let tuples =
        counts.tuples.map(|tuples| format!(" They hold {}.", counted(tuples, "stored tuple"))).unwrap_or_default();
    let mut unchecked: Vec<String> = Vec::new();
    if fullest.bytes < record.dataset.bytes {
        unchecked.push("what the longest trial did not reach".into());
    }
    if record.dataset.verification.as_ref().is_none_or(|facts| facts.skipped_forks) {
        unchecked.push("the _fsm, _vm and _init forks (--forks all adds them)".into());
    }
    if unverified > 0 {
        unchecked.push(format!("{} that changed meanwhile", counted(unverified, "page")));
    }
    if blank > 0 {
        unchecked.push(format!("{} of zeros, taken to be new", counted(blank, "page")));
    }
    unchecked.push("WAL and other files".into());
    unchecked.push("whether a page is stale, or a table has lost whole pages at its end".into());
    let text =
        format!("No bad page among {}{how}.{tuples} Not checked: {}.", counted(pages, "page"), unchecked.join("; "));
    Some(Finding::new("pages-sound", text).with("pages", pages).with("not_checked", unchecked))
}
