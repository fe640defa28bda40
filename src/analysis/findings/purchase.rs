//! `compare` on checkups: the one volume to buy, and why no cheaper one will do.

use crate::analysis::candidates::{checkup_of, currency, names, names_of};
use crate::analysis::words::some_of;
use crate::analysis::{demand, purchase};
use crate::record::{Candidate, Finding, Purchase, Record};
use crate::units::{figure, listed, monthly, percent, seconds_text};

/// The table has the rest.
const MOST_EXPLAINED: usize = 3;

pub fn findings(record: &Record, chosen: Option<&Purchase>) -> Vec<Finding> {
    let all = &record.candidates;
    let names = names(all);
    let mut findings = vec![lead(record, &names, chosen)];
    findings.extend(passed_over(all, &names, chosen));
    findings.extend(unpriced(all, chosen));
    findings.extend(chosen.and_then(|chosen| reservations(all, &names, chosen.candidate)));
    findings.extend(needed(record));
    findings
}

fn lead(record: &Record, names: &[String], chosen: Option<&Purchase>) -> Finding {
    let all = &record.candidates;
    let mut tests = vec!["is fit".to_string()];
    if !record.run.requirements.is_empty() {
        tests.push("meets what you require".into());
    }
    match &record.run.demand {
        Some(need) if need.is_floor => tests.push("carries the demand that was seen, which is only a floor".into()),
        Some(_) => tests.push("carries the demand".into()),
        None => {}
    }
    let test = listed(tests);
    let suitable = names_of(all, Candidate::suits);
    let Some(chosen) = chosen else {
        let text = if !suitable.is_empty() {
            format!("Each of {} {test}: to choose, give their prices with --price LABEL=PRICE.", some_of(suitable))
        } else if all.iter().all(purchase::is_ruled_out) {
            format!("Buy none of these: none {test}.")
        } else {
            format!("Buy none of these yet: no checkup shows that one {test}.")
        };
        return Finding::new("no-purchase", text);
    };
    let price = chosen.price_per_month.map(|price| format!(", at {}", monthly(price, currency(all))));
    let which = if all.len() == 1 {
        "it"
    } else if price.is_none() {
        "the only one that"
    } else {
        "the cheapest that"
    };
    let is_older = checkup_of(&all[chosen.candidate]).is_some_and(|checkup| !checkup.judges_each_device());
    let but = if is_older { ", by an older checkup that measured no writes" } else { "" };
    let text = format!("Buy {}{}: {which} {test}{but}.", names[chosen.candidate], price.unwrap_or_default());
    Finding::new("purchase", text).with("label", &chosen.label).with("price_per_month", chosen.price_per_month)
}

/// The candidates that a reader would ask about: those that cost less, or all of them if none is chosen.
fn passed_over(all: &[Candidate], names: &[String], chosen: Option<&Purchase>) -> Option<Finding> {
    let paid = chosen.and_then(|chosen| chosen.price_per_month);
    let mut sentences = Vec::new();
    for index in purchase::order(all) {
        let one = &all[index];
        if one.suits() || paid.is_some_and(|paid| one.price_per_month.is_none_or(|price| price >= paid)) {
            continue;
        }
        let name = &names[index];
        let cheaper = if paid.is_some() { " costs less, but" } else { "" };
        let why = purchase::objections(one).into_iter().next().unwrap_or_default();
        sentences.push(if one.fit == Some(false) {
            format!("{name}{cheaper} is not fit: {why}.")
        } else if purchase::is_ruled_out(one) {
            format!("{name}{cheaper} falls short: {why}.")
        } else if one.fit == Some(true) {
            format!("{name}{cheaper} may fall short: {why}.")
        } else {
            format!("{name}{cheaper} is not known to be fit: {why}.")
        });
    }
    if sentences.len() > MOST_EXPLAINED {
        let rest = sentences.split_off(MOST_EXPLAINED - 1).len();
        sentences.push(format!("{rest} more are passed over too."));
    }
    if sentences.is_empty() { None } else { Some(Finding::new("passed-over", sentences.join(" "))) }
}

fn unpriced(all: &[Candidate], chosen: Option<&Purchase>) -> Option<Finding> {
    chosen?.price_per_month?;
    let lacking = names_of(all, |one| one.suits() && one.price_per_month.is_none());
    if lacking.is_empty() {
        return None;
    }
    let text = format!("{} would do too, and may cost less: give a price with --price LABEL=PRICE.", some_of(lacking));
    Some(Finding::new("no-price", text))
}

/// What the chosen one's checkup leaves open.
fn reservations(all: &[Candidate], names: &[String], index: usize) -> Option<Finding> {
    let (chosen, name) = (&all[index], &names[index]);
    let record = checkup_of(chosen)?;
    let mut sentences = Vec::new();
    let is_unfit_twin = |other: &Candidate| {
        other.fit == Some(false) && (&other.label, &other.stated_price) == (&chosen.label, &chosen.stated_price)
    };
    if all.iter().any(is_unfit_twin) {
        sentences.push(
            "Another checkup with this label and price was not fit: if it is the same product, do not buy it.".into(),
        );
    }
    if record.soak.is_empty() {
        sentences.push(format!("Whether the rates of {name} last for hours was not checked."));
    }
    if sentences.is_empty() { None } else { Some(Finding::new("not-checked", sentences.join(" "))) }
}

fn needed(record: &Record) -> Option<Finding> {
    let need = record.run.demand.as_ref()?;
    let headroom = demand::headroom(record);
    let floor = if need.is_floor {
        " The watched disk held it back, so the true demand is higher."
    } else if need.is_sure {
        ""
    } else {
        " That watch does not show that its disk never held the demand back."
    };
    let [iops, mb_per_s] = need.with_headroom(headroom);
    let text = format!(
        "With {} of headroom the demand needs {} IOPS and {} MB/s, by a watch of {}.{floor}",
        percent(headroom),
        figure(iops),
        figure(mb_per_s),
        seconds_text(need.seconds)
    );
    Some(Finding::new("demand", text).with("is_floor", need.is_floor))
}
