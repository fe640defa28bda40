//! Sets machines side by side: their rates, their prices, and which of them regressed.

use super::ranking::best_among;
use super::rules::Load;
use super::{checkup, price, select};
use crate::record::{Candidate, Case, Kind, Match, Ranks, Record, Role};
use crate::settings::{Engine, Io, Pattern, ReadSettings, Settings};
use crate::stats::{self, Comparison, Estimate};
use crate::units::listed;
use std::collections::HashMap;

/// A terabyte, in MB.
const TERABYTE_MB: f64 = 1e6;

/// The case that stands for a machine.
pub fn headline_case(candidate: &Candidate) -> Option<&Case> {
    let record = candidate.record.as_deref()?;
    Some(&record.cases[headline_index(record)?])
}

/// For `page-cost` the headline is its scan, since its other cases are short and random. A record that read only from
/// the cache has no best case, and is judged by its fastest.
pub(super) fn headline_index(record: &Record) -> Option<usize> {
    let cases = &record.cases;
    // A checkup or a soak stands by its scan, even if its writes were faster.
    if matches!(record.kind(), Kind::Checkup | Kind::Soak) {
        return select::playing(cases, Role::ScanAtBest);
    }
    let scan = select::playing(cases, Role::Sequential).filter(|&index| cases[index].rate().is_some());
    let index = scan.or(record.best).or_else(|| best_among(cases, &select::all(cases)))?;
    cases.get(index)?.throughput().is_some().then_some(index)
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
                postgres: None,
                ..
            })
        )
    };
    record.case(Role::Read8k).or(record.case(Role::ScanNow)).or_else(|| record.cases.iter().find(is_plain))
}

/// The candidates' labels, told apart where they are shared.
pub fn names(all: &[Candidate]) -> Vec<String> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for candidate in all {
        *uses.entry(&candidate.label).or_default() += 1;
    }
    let mut names = Vec::new();
    for (index, candidate) in all.iter().enumerate() {
        let mut name = candidate.label.clone();
        if uses[candidate.label.as_str()] > 1 {
            name += &format!(" #{}", index + 1);
        }
        if candidate.record.is_none() {
            name += " (quoted)";
        }
        names.push(name);
    }
    names
}

/// The names of the candidates that are `wanted`.
pub fn names_of(all: &[Candidate], wanted: impl Fn(&Candidate) -> bool) -> Vec<String> {
    names(all).into_iter().zip(all).filter(|(_, one)| wanted(one)).map(|(name, _)| name).collect()
}

pub fn currency(all: &[Candidate]) -> Option<&str> {
    all.iter().find_map(|one| one.stated_price.as_ref()?.currency.as_deref())
}

/// The records, if they are all of watches.
pub fn watches(all: &[Candidate]) -> Option<Vec<&Record>> {
    all.first()?;
    all.iter().map(|one| one.record.as_deref().filter(|record| record.kind() == Kind::Watch)).collect()
}

/// The MB/s of each trial. A vendor's claim has one figure in all.
pub fn rates(candidate: &Candidate) -> Vec<f64> {
    match (headline_case(candidate), candidate.quoted_mb_per_s) {
        (Some(case), _) => case.scores(),
        (None, Some(quoted)) => vec![quoted],
        (None, None) => Vec::new(),
    }
}

pub(super) fn derive(comparison: &mut Record) {
    for candidate in &mut comparison.candidates {
        add_figures(candidate, comparison.run.lifetime_seconds);
    }
    rank(&mut comparison.candidates);
    let Some((first, others)) = comparison.candidates.split_first_mut() else { return };
    for candidate in others.iter_mut() {
        candidate.versus_baseline = margin(candidate, first, |_| 1.0);
        candidate.matches = match (&candidate.record, &first.record) {
            (Some(own), Some(theirs)) => matches(own, theirs),
            _ => Vec::new(),
        };
    }
    stats::correct(others.iter_mut().filter_map(|candidate| candidate.versus_baseline.as_mut()));
    stats::correct(
        others.iter_mut().flat_map(|candidate| &mut candidate.matches).map(|pair| &mut pair.versus_baseline),
    );
    for candidate in others {
        candidate.regressed =
            comparison.run.fail_slower.is_some_and(|allowed| has_regressed(candidate, first, allowed));
    }
}

fn has_regressed(candidate: &Candidate, first: &Candidate, allowed: f64) -> bool {
    had_device_error(candidate) || newly_stalls(candidate, first) || is_slower(candidate, allowed)
}

pub(super) fn is_slower(candidate: &Candidate, allowed: f64) -> bool {
    regression_tests(candidate).iter().any(|gap| gap.slower_by(allowed))
}

/// Whether a checkup fails the rule on stalls, and the first one does not. A stall may leave every rate as it was.
pub(super) fn newly_stalls(candidate: &Candidate, first: &Candidate) -> bool {
    let first_answers = answers_on_stalls(first);
    answers_on_stalls(candidate).contains(&Some(false))
        && !first_answers.is_empty()
        && !first_answers.contains(&Some(false))
}

/// There is one for each device, and none if the run was not watched for stalls.
fn answers_on_stalls(candidate: &Candidate) -> Vec<Option<bool>> {
    let Some(figures) = checkup_of(candidate).and_then(|record| record.checkup.as_ref()) else { return Vec::new() };
    figures.rules.iter().filter(|rule| rule.name == checkup::Rule::Stalls.name()).map(|rule| rule.met).collect()
}

pub(super) fn had_device_error(candidate: &Candidate) -> bool {
    candidate.record.as_ref().is_some_and(|record| record.device_error)
}

fn add_figures(candidate: &mut Candidate, lifetime_seconds: f64) {
    candidate.price = candidate.stated_price.as_ref().map(|price| price.total(lifetime_seconds));
    candidate.price_per_month = candidate.stated_price.as_ref().map(|price| price.per_month(lifetime_seconds));
    candidate.mb_per_s = match headline_case(candidate) {
        Some(case) => case.summary.headline,
        None => candidate.quoted_mb_per_s.map(Estimate::exact),
    };
    candidate.read_mb_per_s = candidate.record.as_deref().and_then(plain_read).and_then(|case| case.summary.mb_per_s);
    candidate.price_per_mb_per_s = price::per_mb_per_s(candidate.price, candidate.mb_per_s).map(|price| price.mean);
    candidate.read_price_per_mb_per_s =
        price::per_mb_per_s(candidate.price, candidate.read_mb_per_s).map(|price| price.mean);
    candidate.seconds_per_terabyte = candidate.mb_per_s.map(|rate| TERABYTE_MB / rate.mean);
}

/// Each candidate's place when they are put in order of `cost`, the least first.
fn places(candidates: &[Candidate], cost: fn(&Candidate) -> Option<f64>) -> Vec<Option<usize>> {
    let mut order: Vec<(usize, f64)> =
        candidates.iter().enumerate().filter_map(|(at, one)| Some((at, cost(one)?))).collect();
    order.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut places = vec![None; candidates.len()];
    for (place, (at, _)) in order.into_iter().enumerate() {
        places[at] = Some(place);
    }
    places
}

fn rank(candidates: &mut [Candidate]) {
    // A rate is negated, so that the fastest comes first.
    let speed = places(candidates, |one| Some(-one.mb_per_s?.mean));
    let read_speed = places(candidates, |one| Some(-one.read_mb_per_s?.mean));
    let price = places(candidates, |one| one.price_per_mb_per_s);
    let read_price = places(candidates, |one| one.read_price_per_mb_per_s);
    for (at, candidate) in candidates.iter_mut().enumerate() {
        candidate.ranks =
            Ranks { speed: speed[at], price: price[at], read_speed: read_speed[at], read_price: read_price[at] };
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
    let by_trials = stats::compare_runs(&weighted(leader), &weighted(second), open_ended)?;
    // A soak has one trial of each load, and so no test, but its rates have intervals.
    if by_trials.p_value.is_none()
        && let [Some(own), Some(theirs)] = [leader, second].map(|one| Some(one.mb_per_s?.times(weight(one))))
    {
        return Some(stats::compare_estimates(own, theirs).unwrap_or(by_trials));
    }
    Some(by_trials)
}

/// Why `--fail-slower` could pass these candidates without having tested them, if it could.
pub fn untestable(all: &[Candidate]) -> Option<String> {
    let names = names(all);
    let mut records = Vec::new();
    for (name, candidate) in names.iter().zip(all) {
        if let Some(record) = candidate.record.as_deref() {
            records.push((name, candidate, record));
        }
    }
    let [(first_name, _, first), _, ..] = records[..] else { return Some("it needs two or more records".into()) };
    for &(name, candidate, record) in &records[1..] {
        if record.device_error {
            continue;
        }
        // A run may end early because its volume is slow. What it did measure is then enough to fail it.
        let ended_early = !record.complete || checkup::is_hopeless(record);
        if ended_early && candidate.regressed && !candidate.matches.is_empty() {
            continue;
        }
        if !record.complete {
            return Some(unfinished(name, record));
        }
        if !first.complete && !candidate.regressed {
            return Some(unfinished(first_name, first));
        }
        if candidate.matches.is_empty() {
            return Some(format!(
                "{name} has no case in common with {first_name}; measure both with the same command and flags"
            ));
        }
        let lacking = lacking_figures(record, first);
        if !lacking.is_empty() {
            return Some(format!(
                "{name} lacks a figure for {}, which {first_name} has; `seqscan report` says why it was not measured",
                listed(lacking)
            ));
        }
        if regression_tests(candidate).iter().all(|test| test.p_value.is_none()) {
            return Some("each record must be measured with --repeat 2 or more".into());
        }
    }
    None
}

fn unfinished(name: &str, record: &Record) -> String {
    let why = record.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    format!("{name} is from a run that did not finish{why}; measure it again")
}

/// The candidate's record, if that is of a checkup.
pub fn checkup_of(candidate: &Candidate) -> Option<&Record> {
    candidate.record.as_deref().filter(|record| record.kind() == Kind::Checkup)
}

/// The figures that one checkup lacks and the first has. Writes are not among them, since older records have none.
fn lacking_figures(own: &Record, first: &Record) -> Vec<String> {
    if own.kind() != Kind::Checkup || first.kind() != Kind::Checkup {
        return Vec::new();
    }
    let needed = [
        (Role::ScanAtBest, Load::Scan.subject()),
        (Role::ManyReads, Load::RandomReads.subject()),
        (Role::Commits, "commits"),
    ];
    let mut lacking = Vec::new();
    for (role, subject) in needed {
        if first.case(role).is_some() && own.case(role).is_none() {
            lacking.push(subject.into());
        }
    }
    lacking
}

/// The comparisons that `--fail-slower` looks at: each shared case, and the best against the best.
fn regression_tests(candidate: &Candidate) -> Vec<Comparison> {
    let mut tests: Vec<Comparison> = candidate.matches.iter().map(|pair| pair.versus_baseline).collect();
    if let Some(best_against_best) = candidate.versus_baseline {
        tests.push(best_against_best);
    }
    tests
}

/// The settings that the user asked for. The directory written to is left out, since it is part of the machine.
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

/// Whether a case's name says what it does on any machine, even where its settings were fitted to the machine.
fn names_its_cases(kind: Kind) -> bool {
    match kind {
        Kind::Bench | Kind::Checkup | Kind::Soak => true,
        Kind::Scan
        | Kind::RandomReads
        | Kind::Stretches
        | Kind::PacedCommits
        | Kind::Tune
        | Kind::PageCost
        | Kind::Planner
        | Kind::Write
        | Kind::ServerScan
        | Kind::Updates
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Advise
        | Kind::Changes
        | Kind::Watch
        | Kind::Commit
        | Kind::Impact
        | Kind::Compare => false,
    }
}

/// Pairs each case with its like in the first record. No case is used twice.
fn matches(own: &Record, first: &Record) -> Vec<Match> {
    let by_name = own.kind() == first.kind() && names_its_cases(own.kind());
    let mut unmatched: Vec<(usize, Settings)> = first.cases.iter().map(asked).enumerate().collect();
    let mut matches = Vec::new();
    for (index, case) in own.cases.iter().enumerate() {
        // These are there for their latency, not for their rate.
        if matches!(case.role(), Some(Role::OneRead | Role::DuringScan | Role::PacedCommits)) {
            continue;
        }
        let found = if by_name {
            unmatched.iter().position(|(at, _)| first.cases[*at].name == case.name)
        } else {
            let settings = asked(case);
            unmatched.iter().position(|(_, theirs)| *theirs == settings)
        };
        let Some(found) = found else { continue };
        let (baseline_case, _) = unmatched.remove(found);
        if let Some(versus_baseline) = versus(case, &first.cases[baseline_case]) {
            matches.push(Match { case: index, baseline_case, versus_baseline });
        }
    }
    matches
}

/// A case against its like in another record.
fn versus(case: &Case, baseline: &Case) -> Option<Comparison> {
    let open_ended = case.is_open_ended() || baseline.is_open_ended();
    let by_trials = stats::compare_runs(&case.scores(), &baseline.scores(), open_ended)?;
    if by_trials.p_value.is_some() {
        return Some(by_trials);
    }
    // A short stretch, such as the growth of a file, has one trial. Its interval allows for the worst of a limiter.
    let (Some(own), Some(theirs)) = (case.throughput(), baseline.throughput()) else { return Some(by_trials) };
    Some(stats::compare_estimates(own, theirs).unwrap_or(by_trials))
}

/// What a candidate's figure is the rate of.
pub fn activity(case: &Case) -> &'static str {
    match case.settings {
        Settings::Write(_) => "the best way of writing",
        _ if case.is(Role::Sequential) => "plain read(2)",
        _ => "the best way of reading",
    }
}
