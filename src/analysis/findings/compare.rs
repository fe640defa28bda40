//! `compare`: which machine is faster, and which is the better buy.

use super::common::Answer;
use super::{purchase, watches};
use crate::analysis::candidates::{
    self, checkup_of, currency, had_device_error, headline_case, is_slower, margin, names, names_of, newly_stalls,
    ranked, rates, untestable,
};
use crate::analysis::measures::{self, Measure};
use crate::analysis::purchase::is_ruled_out;
use crate::analysis::rules::Load;
use crate::analysis::words::{roughly, some_of, times};
use crate::analysis::{checkup, doubt, fairness, forecast, price};
use crate::record::{Candidate, Case, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{MB, figure, listed, money, monthly, percent, seconds_text, size_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let all = &record.candidates;
    if let Some(records) = candidates::watches(all) {
        let names = names(all);
        for (name, later) in names.iter().zip(&records).skip(1) {
            answer.say(watches::finding((&names[0], records[0]), (name, later)));
        }
        return Some(());
    }
    answer.say(regressions(record));
    answer.say(fallen(record));
    if let Some(chosen) = &record.purchase {
        answer.findings.extend(purchase::findings(record, chosen.as_ref()));
    }
    if let Some([soaked, unsoaked]) = fairness::soaked_and_not(all) {
        let text = format!(
            "This is not like with like: the rates of {soaked} are those that lasted in a soak, and those of {unsoaked} \
             may be only a burst's."
        );
        answer.say(Finding::new("not-all-soaked", text));
    }
    let is_settled = record.purchase.is_some();
    let details_start = answer.findings.len();
    if measures::apply_to(all) || is_settled {
        purposes(all, is_settled, answer);
    } else {
        answer.say(fastest(all));
        answer.say(page_costs(all));
        answer.say(best_buy(all));
    }
    if let Some(bytes) = record.run.table_bytes {
        answer.say(forecasts(all, bytes));
    }
    // Where there is one answer, these stand below it.
    if is_settled {
        for finding in &mut answer.findings[details_start..] {
            finding.figures.insert("topic", "By purpose".into());
        }
    }
    if all.iter().any(|candidate| candidate.record.is_none()) {
        answer.say(Finding::new("quoted", "A quoted figure is a vendor's claim, not a measurement."));
    }
    Some(())
}

/// `is_settled` says that one purchase has been advised, or none, so that these sentences advise no other.
fn purposes(all: &[Candidate], is_settled: bool, answer: &mut Answer) {
    let said = answer.findings.len();
    for measure in &measures::ALL {
        answer.say(best_for(all, measure, is_settled));
    }
    if is_settled && answer.findings.len() == said {
        return;
    }
    let spurious = names_of(all, |one| measures::ALL.iter().any(|measure| measure.is_spurious(one)));
    if !spurious.is_empty() {
        let text = format!("That leaves out what {} got from memory or by dropping flushes.", some_of(spurious));
        answer.say(Finding::new("spurious", text));
    }
    let failed = names_of(all, had_device_error);
    if !failed.is_empty() {
        let text = format!("That leaves out {}, which returned I/O errors.", some_of(failed));
        answer.say(Finding::new("device-error", text));
    }
    let unsuited = names_of(all, |one| is_ruled_out(one) && !had_device_error(one));
    if !unsuited.is_empty() {
        answer.say(Finding::new("ruled-out", format!("That leaves out {}, which will not do.", some_of(unsuited))));
    }
    if !are_priced(all) {
        let text = "That goes by speed alone. To go by price, give each one with --price LABEL=PRICE.";
        answer.say(Finding::new("no-price", text));
    }
}

fn regressions(record: &Record) -> Option<Finding> {
    let allowed = record.run.fail_slower?;
    let share = percent(allowed);
    let all = &record.candidates;
    let first = names(all).into_iter().next()?;
    let mut clauses = Vec::new();
    let failed = names_of(all, |one| one.regressed && had_device_error(one));
    if !failed.is_empty() {
        clauses.push(format!("{} returned I/O errors", some_of(failed)));
    }
    let stalling = names_of(all, |one| !had_device_error(one) && newly_stalls(one, &all[0]));
    if !stalling.is_empty() {
        clauses.push(format!("{} stalled, and {first} did not", some_of(stalling)));
    }
    let slower = names_of(all, |one| one.regressed && !had_device_error(one) && is_slower(one, allowed));
    if !slower.is_empty() {
        let verb = if slower.len() == 1 { "is" } else { "are" };
        clauses.push(format!("{} {verb} over {share} slower than {first}", some_of(slower)));
    }
    let finding = if !clauses.is_empty() {
        Finding::new("regression", format!("Regression: {}.", clauses.join("; ")))
    } else if let Some(why) = untestable(all) {
        // `compare` refuses such records, but a saved comparison may hold them.
        Finding::new("untested", format!("Cannot tell whether anything regressed: {why}."))
    } else {
        Finding::new(
            "no-regression",
            format!("No regression: nothing was shown to be over {share} slower than {first}."),
        )
    };
    Some(finding.with("fail_slower", allowed))
}

/// Names the figures that fell, for the first checkup that is slower.
fn fallen(record: &Record) -> Option<Finding> {
    let allowed = record.run.fail_slower?;
    let first = checkup_of(record.candidates.first()?)?;
    for (name, candidate) in names(&record.candidates).iter().zip(&record.candidates) {
        let Some(own) = checkup_of(candidate) else { continue };
        let mut falls = Vec::new();
        for pair in &candidate.matches {
            if pair.versus_baseline.slower_by(allowed)
                && let Some(fall) = fall(&own.cases[pair.case], own, first)
            {
                falls.push(fall);
            }
        }
        if !falls.is_empty() {
            return Some(Finding::new("fallen", format!("On {name}, {}.", listed(falls))));
        }
    }
    None
}

/// A clause on how the figure of one of `own`'s cases fell, if it is one of a checkup's chief figures.
fn fall(case: &Case, own: &Record, first: &Record) -> Option<String> {
    let (subject, unit, [before, after]) = if case.is(Role::Commits) {
        ("commits", "a second", [first, own].map(|record| record.checkup.as_ref()?.commits_per_s))
    } else {
        let load = Load::of(case)?;
        (load.subject(), load.unit(), [first, own].map(|record| checkup::figure(record, load)))
    };
    Some(format!("{subject} fell from {} to {} {unit}", figure(before?.mean), figure(after?.mean)))
}

/// The verdict on a lead. A claim cannot be tested, so its ratio is taken at face value.
fn verdict(gap: Comparison, pair: [&Candidate; 2]) -> Verdict {
    if pair.iter().any(|one| one.record.is_none()) { Comparison::at_face_value(gap.ratio) } else { gap.verdict }
}

/// The end of a sentence on an undecided lead, with each rate scaled by `weight`.
fn ending(pair: [&Candidate; 2], weight: impl Fn(&Candidate) -> f64) -> Option<String> {
    let [own, theirs] = pair.map(|one| rates(one).iter().map(|rate| rate * weight(one)).collect::<Vec<_>>());
    let record = pair[0].record.as_deref()?;
    let why = doubt::reason([headline_case(pair[0])?, headline_case(pair[1])?]);
    let remedy = doubt::remedy("Measuring both", record, doubt::seconds_needed(record, [&own, &theirs], false)?);
    Some(format!(", but {why} to be sure. {remedy}"))
}

fn fastest(all: &[Candidate]) -> Option<Finding> {
    let ranked = ranked(all, |ranks| ranks.speed);
    let (name, leader) = ranked.first()?;
    let rate = leader.mb_per_s?.mean;
    let pace = match headline_case(leader).and_then(|case| case.settings.write()) {
        Some(_) => format!("writes {} MB/s, with the final fsync counted", figure(rate)),
        None => format!("scans {} MB/s, a terabyte in {}", figure(rate), seconds_text(leader.seconds_per_terabyte?)),
    };
    let Some((other, second)) = ranked.get(1) else {
        return Some(Finding::new("fastest", format!("{name} {pace}.")).with("mb_per_s", rate));
    };
    let gap = margin(leader, second, |_| 1.0)?;
    let text = match verdict(gap, [leader, second]) {
        Verdict::Same => format!("{name} and {other} are equally fast. Each {pace}."),
        Verdict::Undecided => {
            let looks_faster = Comparison::at_face_value(gap.ratio) == Verdict::Faster;
            let lead = if looks_faster { format!("{} ", roughly(gap.ratio)) } else { String::new() };
            format!("{name} {pace}. It looks about {lead}as fast as {other}{}", ending([leader, second], |_| 1.0)?)
        }
        Verdict::Faster | Verdict::Slower => {
            format!("{name} is the fastest, {} as fast as {other}. It {pace}.", times(gap.ratio))
        }
    };
    Some(Finding::new("fastest", text).with("label", &leader.label).with("mb_per_s", rate).with("versus", gap))
}

/// The weight that turns a rate into the rate that one unit of money buys.
fn per_price(candidate: &Candidate) -> f64 {
    1.0 / candidate.price.unwrap_or(1.0)
}

fn are_priced(all: &[Candidate]) -> bool {
    all.iter().all(|one| one.price.is_some() || is_ruled_out(one))
}

/// Which is best for one purpose: by price if all have one, and otherwise by speed.
fn best_for(all: &[Candidate], measure: &Measure, is_settled: bool) -> Option<Finding> {
    let priced = are_priced(all);
    let weight = |one: &Candidate| if priced { per_price(one) } else { 1.0 };
    let mut ranked = Vec::new();
    for (name, one) in names(all).into_iter().zip(all) {
        if !had_device_error(one)
            && !is_ruled_out(one)
            && let Some(value) = measure.figure(one)
        {
            ranked.push((name, one, value));
        }
    }
    let merit = |(_, one, value): &(String, &Candidate, f64)| value * weight(one);
    ranked.sort_by(|a, b| merit(b).total_cmp(&merit(a)));

    let purpose = measure.purpose;
    let (units_text, units) = measure.priced_per;
    let amount = |one: &Candidate, value: f64| match one.price_per_month {
        Some(price) if priced => money(price::per(units, price, value), currency(all)),
        _ => figure(value),
    };
    let unit = if priced { format!("a month for each {units_text}") } else { measure.unit.into() };
    let (name, leader, value) = ranked.first()?;
    let offer = format!("{} {unit}", amount(leader, *value));
    let Some((other, second, theirs)) = ranked.get(1) else {
        let text = format!("For {purpose}, only {name} is in the running: {offer}.");
        return Some(Finding::new("buy", text).with("purpose", purpose));
    };
    let gap = measure.margin([leader, second], weight)?;
    let against = format!("{offer}, against {} for {other}", amount(second, *theirs));
    let text = match verdict(gap, [leader, second]) {
        Verdict::Same => format!("For {purpose}, {name} and {other} are equally good, at about {offer}."),
        Verdict::Undecided => format!("For {purpose}, {name} looks better, but that may be noise: {against}."),
        _ if is_settled && priced => format!("For {purpose}, {name} gives the most for its price: {against}."),
        _ if is_settled => format!("For {purpose}, {name} is the fastest: {against}."),
        Verdict::Faster | Verdict::Slower => format!("For {purpose}, buy {name}: {against}."),
    };
    Some(Finding::new("buy", text).with("purpose", purpose).with("label", &leader.label).with("versus", gap))
}

fn forecasts(all: &[Candidate], bytes: u64) -> Option<Finding> {
    let seconds = |one: &Candidate| match &one.record {
        Some(record) => forecast::of(record, bytes).map(|forecast| forecast.best),
        None => one.quoted_mb_per_s.map(|rate| bytes as f64 / MB / rate),
    };
    let each: Vec<String> = ranked(all, |ranks| ranks.speed)
        .into_iter()
        .filter_map(|(name, one)| Some(format!("{} on {name}", seconds_text(seconds(one)?))))
        .collect();
    if each.is_empty() {
        return None;
    }
    let text = format!("At best, reading {} takes {}.", size_text(bytes), some_of(each));
    Some(
        Finding::new("forecast", text)
            .with("table_bytes", bytes)
            .with("best_seconds", all.iter().map(seconds).collect::<Vec<_>>()),
    )
}

fn page_costs(all: &[Candidate]) -> Option<Finding> {
    let ratio = |one: &Candidate| one.record.as_ref()?.page_cost.as_ref()?.ratio;
    let each: Vec<String> = names(all)
        .iter()
        .zip(all)
        .filter_map(|(name, one)| Some(format!("{} on {name}", times(ratio(one)?))))
        .collect();
    let ratios: Vec<_> = all.iter().map(ratio).collect();
    if each.is_empty() {
        return None;
    }
    let text = format!("Against a sequential page, a random one costs {}.", some_of(each));
    Some(Finding::new("page-cost-ratio", text).with("ratios", ratios))
}

fn best_buy(all: &[Candidate]) -> Option<Finding> {
    let ranked = ranked(all, |ranks| ranks.price);
    let cost =
        |one: &Candidate| Some(monthly(price::per_mb_per_s(one.price_per_month, one.mb_per_s)?.mean, currency(all)));
    let text = match &ranked[..] {
        [] => {
            return Some(Finding::new(
                "no-price",
                "To see which is the better buy, give prices with --price LABEL=PRICE.",
            ));
        }
        [(name, only)] => format!("{name} costs {} for each MB/s.", cost(only)?),
        [(name, leader), (other, second), ..] => {
            let gap = margin(leader, second, per_price)?;
            let costs = format!("{} for each MB/s, against {} for {other}", cost(leader)?, cost(second)?);
            match verdict(gap, [leader, second]) {
                Verdict::Same => {
                    format!("{name} and {other} are equally good buys, at about {} for each MB/s.", cost(leader)?)
                }
                Verdict::Undecided => {
                    format!("{name} looks the best buy, at {costs}{}", ending([leader, second], per_price)?)
                }
                Verdict::Faster | Verdict::Slower => format!("{name} is the best buy, at {costs}."),
            }
        }
    };
    let unpriced = if ranked.len() < all.len() { " Some have no price; give it with --price LABEL=PRICE." } else { "" };
    let best = ranked[0].1;
    Some(
        Finding::new("best-buy", text + unpriced)
            .with("label", &best.label)
            .with("price_per_mb_per_s", best.price_per_mb_per_s),
    )
}
