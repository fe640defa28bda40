//! `compare`: which machine is faster, and which is the better buy.

use super::common::Answer;
use crate::analysis::candidates::{headline_case, margin, names, ranked, rates};
use crate::analysis::measures::{self, Measure};
use crate::analysis::words::{roughly, some_of, times};
use crate::analysis::{doubt, forecast};
use crate::record::{Candidate, Finding, Record};
use crate::stats::{self, Comparison, Verdict};
use crate::units::{MB, figure, money, percent, seconds_text, size_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let all = &record.candidates;
    answer.say(regressions(record));
    answer.say(fallen(record));
    if measures::apply_to(all) {
        measures::ALL.iter().for_each(|measure| answer.say(purchase(all, measure)));
        let spurious = |one: &Candidate| measures::ALL.iter().any(|measure| measure.is_spurious(one));
        let spurious: Vec<String> =
            names(all).into_iter().zip(all).filter(|(_, one)| spurious(one)).map(|(name, _)| name).collect();
        answer.say((!spurious.is_empty()).then(|| {
            Finding::new(
                "spurious",
                format!("That leaves out what {} got from memory or by dropping flushes.", some_of(spurious)),
            )
        }));
        answer.say(all.iter().any(|one| one.price.is_none()).then(|| {
            Finding::new(
                "no-price",
                "That goes by speed alone. To go by price, give each one with --price LABEL=PRICE.",
            )
        }));
    } else {
        answer.say(fastest(all));
        answer.say(page_costs(all));
        answer.say(best_buy(all));
    }
    answer.say(record.run.table_bytes.and_then(|bytes| forecasts(all, bytes)));
    if all.iter().any(|candidate| candidate.record.is_none()) {
        answer.say(Finding::new("quoted", "A quoted figure is a vendor's claim, not a measurement."));
    }
    Some(())
}

fn regressions(record: &Record) -> Option<Finding> {
    let (allowed, names) = (record.run.fail_slower?, names(&record.candidates));
    let (share, first) = (percent(allowed), names.first()?);
    let slower: Vec<String> =
        names.iter().zip(&record.candidates).filter(|(_, one)| one.regressed).map(|(name, _)| name.clone()).collect();
    let finding = match slower.len() {
        0 => Finding::new(
            "no-regression",
            format!("No regression: nothing was shown to be over {share} slower than {first}."),
        ),
        count => {
            let verb = if count == 1 { "is" } else { "are" };
            Finding::new(
                "regression",
                format!("Regression: {} {verb} over {share} slower than {first}.", some_of(slower)),
            )
        }
    };
    Some(finding.with("fail_slower", allowed))
}

/// Which figures of the first checkup that regressed fell.
fn fallen(record: &Record) -> Option<Finding> {
    let (first, own) = (
        record.candidates.first()?,
        record
            .candidates
            .iter()
            .find(|one| one.regressed && one.record.as_ref().is_some_and(|record| record.checkup.is_some()))?,
    );
    let fell = |measure: &Measure| {
        measure
            .margin([own, first], |_| 1.0)
            .filter(|gap| gap.significant && gap.ratio < 1.0 - record.run.fail_slower.unwrap_or(0.0))?;
        let [before, after] = [first, own].map(|one| stats::mean(&measure.values(one)).map(figure));
        Some(format!("{} fell from {} to {} {}", measure.purpose, before?, after?, measure.unit))
    };
    let all: Vec<String> = measures::ALL.iter().filter_map(fell).collect();
    (!all.is_empty()).then(|| Finding::new("fallen", format!("On {}, {}.", own.label, some_of(all))))
}

/// The verdict on a lead. A claim cannot be tested, so it is taken as it stands.
fn verdict(gap: Comparison, pair: [&Candidate; 2]) -> Verdict {
    if pair.iter().any(|one| one.record.is_none()) { Verdict::Faster } else { gap.verdict }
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
            let lead = if gap.ratio < 1.05 { String::new() } else { format!("{} ", roughly(gap.ratio)) };
            format!("{name} {pace}. It looks about {lead}as fast as {other}{}", ending([leader, second], |_| 1.0)?)
        }
        _ => format!("{name} is the fastest, {} as fast as {other}. It {pace}.", times(gap.ratio)),
    };
    Some(Finding::new("fastest", text).with("label", &leader.label).with("mb_per_s", rate).with("versus", gap))
}

/// Which to buy for one purpose: by price if all have one, and otherwise by speed.
fn purchase(all: &[Candidate], measure: &Measure) -> Option<Finding> {
    let priced = all.iter().all(|one| one.price.is_some());
    let weight = |one: &Candidate| 1.0 / one.price.filter(|_| priced).unwrap_or(1.0);
    let mut ranked: Vec<_> = names(all)
        .into_iter()
        .zip(all)
        .filter_map(|(name, one)| Some((name, one, stats::mean(&measure.values(one))?)))
        .collect();
    ranked.sort_by(|a, b| (b.2 * weight(b.1)).total_cmp(&(a.2 * weight(a.1))));
    let currency = all.iter().find_map(|one| one.stated_price.as_ref()?.currency.as_deref());
    let amount = |one: &Candidate, value: f64| {
        if priced { money(measure.priced_per.1 / weight(one) / value, currency) } else { figure(value) }
    };
    let ((name, leader, value), purpose) = (ranked.first()?, measure.purpose);
    let offer = format!(
        "{} {}",
        amount(leader, *value),
        if priced { format!("for each {}", measure.priced_per.0) } else { measure.unit.into() }
    );
    let Some((other, second, theirs)) = ranked.get(1) else {
        return Some(
            Finding::new("buy", format!("For {purpose}, only {name} has a figure: {offer}.")).with("purpose", purpose),
        );
    };
    let (gap, against) = (
        measure.margin([leader, second], weight)?,
        format!("{offer}, against {} for {other}", amount(second, *theirs)),
    );
    let text = match verdict(gap, [leader, second]) {
        Verdict::Same => format!("For {purpose}, {name} and {other} are equally good, at about {offer}."),
        Verdict::Undecided => format!("For {purpose}, {name} looks better, but that may be noise: {against}."),
        _ => format!("For {purpose}, buy {name}: {against}."),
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
    let text = (!each.is_empty()).then(|| format!("At best, reading {} takes {}.", size_text(bytes), some_of(each)))?;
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
    let text =
        (!each.is_empty()).then(|| format!("Against a sequential page, a random one costs {}.", some_of(each)))?;
    Some(Finding::new("page-cost-ratio", text).with("ratios", ratios))
}

fn best_buy(all: &[Candidate]) -> Option<Finding> {
    let ranked = ranked(all, |ranks| ranks.price);
    let currency = all.iter().find_map(|candidate| candidate.stated_price.as_ref()?.currency.as_deref());
    let cost = |candidate: &Candidate| Some(money(candidate.price_per_mb_per_s?, currency));
    let text = match &ranked[..] {
        [] => {
            return Some(Finding::new(
                "no-price",
                "To see which is the better buy, give prices with --price LABEL=PRICE.",
            ));
        }
        [(name, only)] => format!("{name} costs {} for each MB/s.", cost(only)?),
        [(name, leader), (other, second), ..] => {
            let per_price = |candidate: &Candidate| 1.0 / candidate.price.unwrap_or(1.0);
            let gap = margin(leader, second, per_price)?;
            let costs = format!("{} for each MB/s, against {} for {other}", cost(leader)?, cost(second)?);
            match verdict(gap, [leader, second]) {
                Verdict::Same => {
                    format!("{name} and {other} are equally good buys, at about {} for each MB/s.", cost(leader)?)
                }
                Verdict::Undecided => {
                    format!("{name} looks the best buy, at {costs}{}", ending([leader, second], per_price)?)
                }
                _ => format!("{name} is the best buy, at {costs}."),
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
