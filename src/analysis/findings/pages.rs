//! What page work found, and what it did not look at.

use crate::page::Fault;
use crate::record::{BadFile, BadRange, Finding, Flaw, FlawKind, PageCounts, Record, Verification};
use crate::units::{counted, grouped, listed};
use std::collections::BTreeMap;

const FILES_LISTED: usize = 50;
const RANGES_LISTED: usize = 8;
/// Fewer pages than this can all be damaged by chance.
const MANY_PAGES: u64 = 8;

/// For each file, what the trial that found most in it found.
fn bad_files(record: &Record) -> Vec<BadFile> {
    let mut files: BTreeMap<String, BadFile> = BTreeMap::new();
    for counts in record.page_counts() {
        // An older record has only the first pages.
        let older =
            counts.bad.chunk_by(|a, b| a.file == b.file).filter(|_| counts.bad_files.is_empty()).map(|pages| BadFile {
                file: pages[0].file.clone(),
                relation: None,
                bad_pages: pages.len() as u64,
                ranges: pages
                    .iter()
                    .map(|page| BadRange { first: page.block, last: page.block, fault: page.fault })
                    .collect(),
            });
        for bad in counts.bad_files.iter().cloned().chain(older) {
            if files.get(&bad.file).is_none_or(|known| known.bad_pages < bad.bad_pages) {
                files.insert(bad.file.clone(), bad);
            }
        }
    }
    files.into_values().collect()
}

fn of_relation(relation: &Option<String>) -> String {
    relation.as_ref().map(|name| format!(" (in {name})")).unwrap_or_default()
}

fn lines(bad: &BadFile) -> impl Iterator<Item = String> {
    let line = |fault: Fault| {
        let ranges: Vec<&BadRange> = bad.ranges.iter().filter(|range| range.fault == fault).collect();
        let several = ranges.len() > 1 || ranges.first()?.first != ranges[0].last;
        let span = |range: &&BadRange| {
            if range.first == range.last { range.first.to_string() } else { format!("{}-{}", range.first, range.last) }
        };
        let spans: Vec<String> = ranges.iter().take(RANGES_LISTED).map(span).collect();
        let more = if ranges.len() > RANGES_LISTED {
            format!(" and more, {} in the file", grouped(bad.bad_pages))
        } else {
            String::new()
        };
        Some(format!(
            "{}, block{} {}{more}: bad {fault}{}",
            bad.file,
            if several { "s" } else { "" },
            spans.join(", "),
            of_relation(&bad.relation)
        ))
    };
    [Fault::Checksum, Fault::Header].into_iter().filter_map(line)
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
    let (files, facts) = (bad_files(record), record.dataset.verification.clone().unwrap_or_default());
    let listed_pages = files.iter().map(|bad| bad.bad_pages).fold(0, u64::saturating_add);
    let count = record.page_counts().filter_map(|counts| counts.bad_pages).fold(listed_pages, u64::max);
    let mut places: Vec<String> = facts
        .flaws
        .iter()
        .take(FILES_LISTED)
        .map(flaw_line)
        .chain(files.iter().take(FILES_LISTED).flat_map(lines))
        .collect();
    if files.len() > FILES_LISTED || facts.flaws.len() > FILES_LISTED || count > listed_pages {
        places.push("and more; --json lists up to 1,000 files".into());
    }
    let within = if files.len() > 1 { format!(" in {}", counted(files.len() as u64, "file")) } else { String::new() };
    let found = [
        (count > 0).then(|| format!("{}{within}", counted(count, "bad page"))),
        (facts.flaw_count > 0).then(|| counted(facts.flaw_count, "damaged or missing file")),
    ];
    let text = format!("Found {}. {}", listed(found.into_iter().flatten()), what_to_do(record, &files, &facts));
    record.found_damage().then(|| {
        Finding::new("bad-pages", text)
            .with("bad_pages", count)
            .with("bad_files", facts.flaw_count)
            .with("places", places)
    })
}

pub fn unknown_layout(record: &Record) -> Option<Finding> {
    let counts = record.page_counts().max_by_key(|counts| counts.unknown_layout_pages)?;
    let (unknown, pages) = (counts.unknown_layout_pages.filter(|&unknown| unknown > 0)?, counts.pages?);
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
    let checked = record.trials().filter_map(|trial| Some((trial, trial.pages()?, trial.pages()?.pages?)));
    let (fullest, counts, pages) =
        checked.max_by_key(|&(_, counts, pages)| (pages, counts.tuples)).filter(|_| !record.found_damage())?;
    let (blank, unverified) = (counts.blank_pages.unwrap_or(0), counts.unverified_pages.unwrap_or(0));
    let how = match counts.checksummed_pages {
        Some(0) if counts.unknown_layout_pages.is_some_and(|unknown| unknown > 0) => return None,
        Some(0) => " (headers only: they carry no checksums)".into(),
        Some(some) if some.saturating_add(blank) != pages => format!(" ({} had a checksum to verify)", grouped(some)),
        _ => String::new(),
    };
    let tuples =
        counts.tuples.map(|tuples| format!(" They hold {}.", counted(tuples, "stored tuple"))).unwrap_or_default();
    let skipped_forks = record.dataset.verification.as_ref().is_none_or(|facts| facts.skipped_forks);
    let unchecked = [
        (fullest.bytes < record.dataset.bytes).then(|| "what the longest trial did not reach".into()),
        skipped_forks.then(|| "the _fsm, _vm and _init forks (--forks all adds them)".into()),
        (unverified > 0).then(|| format!("{} that changed meanwhile", counted(unverified, "page"))),
        (blank > 0).then(|| format!("{} of zeros, taken to be new", counted(blank, "page"))),
        Some("WAL and other files".into()),
        Some("whether a page is stale, or a table has lost whole pages at its end".to_string()),
    ];
    let unchecked: Vec<String> = unchecked.into_iter().flatten().collect();
    let text =
        format!("No bad page among {}{how}.{tuples} Not checked: {}.", counted(pages, "page"), unchecked.join("; "));
    Some(Finding::new("pages-sound", text).with("pages", pages).with("not_checked", unchecked))
}
