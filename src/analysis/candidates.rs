//! Sets machines side by side: their rates, their prices, and whether the two can be compared.

use super::{best_of, rungs, versus};
use crate::record::{Candidate, Case, Code, Command, Match, Record, Warning};
use crate::settings::{Engine, Io, Pattern, Settings};
use crate::stats;
use crate::units::size_text;

/// Data sizes closer than this factor meet the same caches.
const SIMILAR_SIZE: f64 = 1.25;

/// A record that read only from the cache has no best case, and is judged by its fastest.
pub fn headline_case(candidate: &Candidate) -> Option<&Case> {
    let record = candidate.record.as_deref()?;
    record.best_case().or_else(|| best_of(&record.cases))
}

fn plain_read(record: &Record) -> Option<&Case> {
    record.case(rungs::READ_8K).filter(|_| record.command == Command::Bench).or_else(|| {
        record.cases.iter().filter(|_| record.command != Command::Write).find(|case| {
            matches!(
                case.settings,
                Settings { engine: Engine::Sync, io: Io::Buffered, pattern: Pattern::Sequential, block_size: 8192, .. }
            )
        })
    })
}

/// The candidates' labels, told apart where they are shared.
pub fn names(all: &[Candidate]) -> Vec<String> {
    let name = |(index, candidate): (usize, &Candidate)| {
        let shared = all.iter().filter(|other| other.label == candidate.label).count() > 1;
        let number = if shared { format!(" #{}", index + 1) } else { String::new() };
        format!("{}{number}{}", candidate.label, if candidate.record.is_none() { " (quoted)" } else { "" })
    };
    all.iter().enumerate().map(name).collect()
}

fn rates(candidate: &Candidate) -> Vec<f64> {
    headline_case(candidate).map(Case::rates).unwrap_or_else(|| candidate.quoted_mb_per_s.into_iter().collect())
}

pub fn derive(comparison: &mut Record) {
    for candidate in &mut comparison.candidates {
        if let Some(record) = &mut candidate.record {
            super::derive(record);
        }
        candidate.price = candidate.stated_price.as_ref().map(|price| price.total(comparison.run.lifetime_seconds));
        candidate.mb_per_s = stats::estimate(&rates(candidate));
        candidate.read_mb_per_s =
            candidate.record.as_deref().and_then(plain_read).and_then(|case| case.summary.mb_per_s);
        let per = |rate: Option<stats::Estimate>| candidate.price.zip(rate).map(|(price, rate)| price / rate.mean);
        (candidate.price_per_mb_per_s, candidate.read_price_per_mb_per_s) =
            (per(candidate.mb_per_s), per(candidate.read_mb_per_s));
        candidate.seconds_per_terabyte = candidate.mb_per_s.map(|rate| 1e6 / rate.mean);
    }
    let Some((first, others)) = comparison.candidates.split_first_mut() else { return };
    for candidate in others.iter_mut() {
        candidate.versus_baseline = stats::compare(&rates(candidate), &rates(first));
        candidate.matches = candidate
            .record
            .as_deref()
            .zip(first.record.as_deref())
            .map(|(own, first)| matches(own, first))
            .unwrap_or_default();
    }
    stats::correct(others.iter_mut().filter_map(|candidate| candidate.versus_baseline.as_mut()));
    stats::correct(
        others.iter_mut().flat_map(|candidate| &mut candidate.matches).map(|pair| &mut pair.versus_baseline),
    );
    for candidate in others {
        let too_slow = |allowed: f64| regression_tests(candidate).any(|gap| gap.slower() && gap.ratio < 1.0 - allowed);
        candidate.regressed = comparison.run.fail_slower.is_some_and(too_slow);
    }
    comparison.warnings = doubts(&comparison.candidates)
        .into_iter()
        .map(|message| Warning { code: Code::NotComparable, message })
        .collect();
}

/// The comparisons that `--fail-slower` looks at: each shared case, and the best against the best.
pub fn regression_tests(candidate: &Candidate) -> impl Iterator<Item = stats::Comparison> {
    candidate.matches.iter().map(|pair| pair.versus_baseline).chain(candidate.versus_baseline)
}

fn matches(own: &Record, first: &Record) -> Vec<Match> {
    // A readahead that was only found, like the directory written to, is part of the machine.
    let asked = |case: &Case| Settings {
        readahead: case.settings.readahead.filter(|_| case.settings.sets_readahead),
        directory: None,
        ..case.settings.clone()
    };
    let by_name = own.command == Command::Bench && first.command == Command::Bench;
    let mut unmatched: Vec<_> = first.cases.iter().map(asked).enumerate().collect();
    let pair = |(index, case): (usize, &Case)| {
        let settings = asked(case);
        let found = unmatched
            .iter()
            .position(|(at, theirs)| if by_name { first.cases[*at].name == case.name } else { *theirs == settings })?;
        let (baseline_case, _) = unmatched.remove(found);
        Some(Match { case: index, baseline_case, versus_baseline: versus(case, &first.cases[baseline_case])? })
    };
    own.cases.iter().enumerate().filter_map(pair).collect()
}

fn doubts(candidates: &[Candidate]) -> Vec<String> {
    let names = names(candidates);
    let measured: Vec<_> = names
        .iter()
        .zip(candidates)
        .filter_map(|(name, candidate)| Some((name, candidate.record.as_deref()?, headline_case(candidate)?)))
        .collect();
    let mut doubts = Vec::new();
    for &(label, record, case) in &measured {
        let (first_label, first_record, first_case) = measured[0];
        let aspects = |record: &Record, case: &Case| {
            let settings = &case.settings;
            let activity = if record.command == Command::Write { "writing" } else { "reading" };
            [
                ("kind of work", activity.to_string()),
                ("page work", settings.work.to_string()),
                ("cache state", settings.cache.to_string()),
                ("pattern", settings.pattern.to_string()),
                ("thread count", settings.threads.to_string()),
            ]
        };
        let mut differs = |aspect: &str, own: &str, theirs: &str| {
            doubts.push(format!(
                "{label} and {first_label} differ in {aspect} ({own} against {theirs}); measure both the same way"
            ));
        };
        for ((aspect, own), (_, theirs)) in aspects(record, case).iter().zip(&aspects(first_record, first_case)) {
            if own != theirs {
                differs(aspect, own, theirs);
            }
        }
        let (own, theirs) = (record.dataset.bytes, first_record.dataset.bytes);
        if own.max(theirs) as f64 > SIMILAR_SIZE * own.min(theirs) as f64 {
            differs("data size", &size_text(own), &size_text(theirs));
        }
        let mut codes: Vec<String> =
            record.cases.iter().flat_map(|case| &case.warnings).map(|warning| warning.code.to_string()).collect();
        codes.sort();
        codes.dedup();
        if !codes.is_empty() {
            doubts.push(format!(
                "{label} has warnings of its own ({}); `seqscan report` on its record gives the remedies",
                codes.join(", ")
            ));
        }
        if !record.complete {
            doubts.push(format!("{label} is from a run that did not finish; measure it again"));
        }
        if record.best.is_none() {
            doubts.push(format!(
                "{label} read nothing from storage, so its rate is that of memory; measure it with a cold cache"
            ));
        }
    }
    doubts
}
