//! Sets machines side by side: their rates, their prices, and whether the two can be compared.

use super::ranking::best_of;
use super::warner::Warner;
use crate::command::Command;
use crate::record::{Candidate, Case, Code, Match, Ranks, Record, Role};
use crate::remedy::Remedy;
use crate::settings::{Engine, Io, Pattern, ReadSettings, Settings};
use crate::stats::{self, Comparison, Estimate};
use crate::units::{pace_text, size_text};

/// Data sizes closer than this factor meet the same caches.
pub const SIMILAR_SIZE: f64 = 1.25;

/// The case that stands for a machine. For `page-cost` that is its scan: its other cases are short and
/// random. A record that read only from the cache has no best case, and is judged by its fastest.
pub fn headline_case(candidate: &Candidate) -> Option<&Case> {
    let record = candidate.record.as_deref()?;
    let scan = record.case(Role::Sequential).filter(|case| case.rate().is_some());
    scan.or(record.best_case()).or_else(|| best_of(&record.cases)).filter(|case| case.throughput().is_some())
}

pub fn plain_read(record: &Record) -> Option<&Case> {
    let is_plain = |case: &&Case| {
        matches!(
            case.settings.read(),
            Some(ReadSettings {
                engine: Engine::Sync,
                io: Io::Buffered,
                pattern: Pattern::Sequential,
                block_size: 8192,
                ..
            })
        )
    };
    record.case(Role::Read8k).or(record.case(Role::ScanNow)).or_else(|| record.cases.iter().find(is_plain))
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

pub fn rates(candidate: &Candidate) -> Vec<f64> {
    headline_case(candidate).map(Case::scores).unwrap_or_else(|| candidate.quoted_mb_per_s.into_iter().collect())
}

pub(super) fn derive(comparison: &mut Record, warner: &mut Warner) {
    for candidate in &mut comparison.candidates {
        candidate.price = candidate.stated_price.as_ref().map(|price| price.total(comparison.run.lifetime_seconds));
        candidate.mb_per_s = headline_case(candidate)
            .map_or(candidate.quoted_mb_per_s.map(Estimate::exact), |case| case.summary.headline);
        candidate.read_mb_per_s =
            candidate.record.as_deref().and_then(plain_read).and_then(|case| case.summary.mb_per_s);
        let per = |rate: Option<Estimate>| candidate.price.zip(rate).map(|(price, rate)| price / rate.mean);
        (candidate.price_per_mb_per_s, candidate.read_price_per_mb_per_s) =
            (per(candidate.mb_per_s), per(candidate.read_mb_per_s));
        candidate.seconds_per_terabyte = candidate.mb_per_s.map(|rate| 1e6 / rate.mean);
    }
    rank(&mut comparison.candidates);
    let Some((first, others)) = comparison.candidates.split_first_mut() else { return };
    for candidate in others.iter_mut() {
        candidate.versus_baseline = margin(candidate, first, |_| 1.0);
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
        let too_slow =
            |allowed: f64| regression_tests(candidate).any(|gap| gap.significant && gap.ratio < 1.0 - allowed);
        candidate.regressed = comparison.run.fail_slower.is_some_and(too_slow);
    }
    doubts(&comparison.candidates, warner);
}

fn rank(candidates: &mut [Candidate]) {
    let places = |cost: fn(&Candidate) -> Option<f64>| {
        let mut order: Vec<(usize, f64)> =
            candidates.iter().enumerate().filter_map(|(at, one)| Some((at, cost(one)?))).collect();
        order.sort_by(|a, b| a.1.total_cmp(&b.1));
        move |index: usize| order.iter().position(|&(at, _)| at == index)
    };
    let (speed, price) = (places(|one| Some(-one.mb_per_s?.mean)), places(|one| one.price_per_mb_per_s));
    let (read_speed, read_price) =
        (places(|one| Some(-one.read_mb_per_s?.mean)), places(|one| one.read_price_per_mb_per_s));
    for (at, candidate) in candidates.iter_mut().enumerate() {
        candidate.ranks =
            Ranks { speed: speed(at), price: price(at), read_speed: read_speed(at), read_price: read_price(at) };
    }
}

/// Each candidate that has the rank, with its name, the best first.
pub fn ranked(all: &[Candidate], rank: fn(&Ranks) -> Option<usize>) -> Vec<(String, &Candidate)> {
    let mut ranked: Vec<_> = names(all).into_iter().zip(all).filter(|(_, one)| rank(&one.ranks).is_some()).collect();
    ranked.sort_by_key(|(_, one)| rank(&one.ranks));
    ranked
}

/// One candidate against another, with each trial's rate scaled by `weight`.
pub fn margin(leader: &Candidate, second: &Candidate, weight: impl Fn(&Candidate) -> f64) -> Option<Comparison> {
    let weighted = |candidate| rates(candidate).iter().map(|rate| rate * weight(candidate)).collect::<Vec<_>>();
    let open_ended = [leader, second].into_iter().filter_map(headline_case).any(Case::is_open_ended);
    stats::compare_runs(&weighted(leader), &weighted(second), open_ended)
}

/// Why `--fail-slower` could never fail on these candidates, if it could not.
pub fn untestable(all: &[Candidate]) -> Option<String> {
    let names = names(all);
    let mut later = names.iter().zip(all).skip(1).filter(|(_, candidate)| candidate.record.is_some()).peekable();
    if later.peek().is_none() {
        return Some("it needs two or more records".into());
    }
    later.find_map(|(name, candidate)| match regression_tests(candidate).any(|test| test.p_value.is_some()) {
        _ if candidate.matches.is_empty() => Some(format!(
            "{name} has no case in common with {}; measure both with the same command and flags",
            names[0]
        )),
        _ if lacks_a_part(candidate, &all[0]) => {
            Some(format!("{name} lacks a figure that {} has; measure both with the same flags", names[0]))
        }
        false => Some("each record must be measured with --repeat 2 or more".into()),
        true => None,
    })
}

fn lacks_a_part(candidate: &Candidate, first: &Candidate) -> bool {
    let has = |one: &Candidate, role| {
        one.record.as_ref().filter(|record| record.checkup.is_some()).map(|record| record.case(role).is_some())
    };
    [Role::ScanAtBest, Role::ManyReads, Role::Commits]
        .into_iter()
        .any(|role| (has(first, role), has(candidate, role)) == (Some(true), Some(false)))
}

/// The comparisons that `--fail-slower` looks at: each shared case, and the best against the best.
fn regression_tests(candidate: &Candidate) -> impl Iterator<Item = Comparison> {
    candidate.matches.iter().map(|pair| pair.versus_baseline).chain(candidate.versus_baseline)
}

/// The directory written to, like whatever seqscan chose or found, is part of the machine.
fn asked(case: &Case) -> Settings {
    let mut settings = case.settings.asked();
    if let Settings::Write(write) = &mut settings {
        write.directory.clear();
    }
    if let Settings::Commit(commit) = &mut settings {
        commit.directory.clear();
    }
    settings
}

fn matches(own: &Record, first: &Record) -> Vec<Match> {
    let by_name = own.command == first.command && matches!(own.command, Command::Bench | Command::Checkup);
    let mut unmatched: Vec<_> = first.cases.iter().map(asked).enumerate().collect();
    let pair = |(index, case): (usize, &Case)| {
        let settings = asked(case);
        let found = unmatched
            .iter()
            .position(|(at, theirs)| if by_name { first.cases[*at].name == case.name } else { *theirs == settings })?;
        let (baseline_case, _) = unmatched.remove(found);
        let baseline = &first.cases[baseline_case];
        let open_ended = case.is_open_ended() || baseline.is_open_ended();
        let versus_baseline = stats::compare_runs(&case.scores(), &baseline.scores(), open_ended)?;
        Some(Match { case: index, baseline_case, versus_baseline })
    };
    // These two are there for their latency, not for their rate.
    own.cases
        .iter()
        .enumerate()
        .filter(|(_, case)| !case.is(Role::OneRead) && !case.is(Role::DuringScan))
        .filter_map(pair)
        .collect()
}

/// What must be alike for two rates to mean the same.
fn aspects(case: &Case) -> Vec<(&'static str, String)> {
    match &case.settings {
        Settings::Read(read) => vec![
            ("page work", read.work.to_string()),
            ("cache state", read.cache.to_string()),
            ("pattern", read.pattern.to_string()),
            ("pace", read.max_rate.map_or("none".into(), pace_text)),
            // Readers that seqscan added are a result, not a difference in method.
            ("thread count", if read.auto.threads { String::new() } else { read.threads.to_string() }),
        ],
        Settings::Write(write) => vec![("pattern", write.pattern.to_string())],
        Settings::Query(_) | Settings::Commit(_) | Settings::Idle => Vec::new(),
    }
}

/// What a candidate's figure is the rate of.
pub fn activity(case: &Case) -> &'static str {
    match case.settings {
        Settings::Write(_) => "the best way of writing",
        _ if case.is(Role::Sequential) => "plain read(2)",
        _ => "the best way of reading",
    }
}

fn doubts(candidates: &[Candidate], warner: &mut Warner) {
    let names = names(candidates);
    let measured: Vec<_> = names
        .iter()
        .zip(candidates)
        .filter_map(|(name, candidate)| {
            Some((name, candidate, candidate.record.as_deref()?, headline_case(candidate)?))
        })
        .collect();
    let mut warn = |cause: String, remedy: &str| warner.warn(Code::NotComparable, cause, &[Remedy::plain(remedy)]);
    for &(label, candidate, record, case) in &measured {
        let (first_label, _, first_record, first_case) = measured[0];
        let mut differs = |aspect: &str, own: &str, theirs: &str| {
            warn(
                format!("{label} and {first_label} differ in {aspect} ({own} against {theirs})"),
                "measure both the same way",
            )
        };

        // Where both ran the same sweep, it is a result that another case won, and no fault.
        let same_sweep = candidate.matches.iter().any(|pair| {
            std::ptr::eq(&record.cases[pair.case], case)
                && aspects(&first_record.cases[pair.baseline_case]) == aspects(case)
        });
        if activity(case) != activity(first_case) {
            differs("what was measured", activity(case), activity(first_case));
        } else if !same_sweep {
            let pairs = aspects(case)
                .into_iter()
                .zip(aspects(first_case))
                .filter(|(own, theirs)| own != theirs && !own.1.is_empty() && !theirs.1.is_empty());
            pairs.for_each(|((aspect, own), (_, theirs))| differs(aspect, &own, &theirs));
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
            warn(format!("{label} has warnings of its own ({})", codes.join(", ")), "see them with `seqscan report`");
        }
        if !record.complete {
            warn(format!("{label} is from a run that did not finish"), "measure it again");
        }
        if record.best.is_none() {
            warn(
                format!("{label} read nothing from storage, so its rate is that of memory"),
                "measure it with a cold cache",
            );
        }
    }
}
