//! `compare`: which machine is faster, and which is the better buy.

use super::{Findings, labels, machine, words};
use crate::analysis::candidates::{self, headline_case};
use crate::record::{Candidate, Record};
use crate::report::document::{Block, Chart, Section, Table};
use crate::stats::{self, Estimate};
use crate::units::{figure, money, percent, seconds_text};

struct Field<'a> {
    /// Each candidate with a name that no other has.
    entries: Vec<(String, &'a Candidate)>,
    currency: Option<&'a str>,
}

type Rate = fn(&Candidate) -> Option<Estimate>;

/// A slower rate is a dearer MB/s, so the ends of the interval change places.
fn price_per_rate(candidate: &Candidate, rate: Rate) -> Option<Estimate> {
    let (price, rate) = (candidate.price?, rate(candidate)?);
    let per = |rate: Option<f64>| rate.filter(|&rate| rate > 0.0).map(|rate| price / rate);
    Some(Estimate { mean: price / rate.mean, low: per(rate.high), high: per(rate.low) })
}

pub fn findings(record: &Record) -> Findings {
    let all = &record.candidates;
    let field = Field {
        entries: candidates::names(all).into_iter().zip(all).collect(),
        currency: all.iter().find_map(|candidate| candidate.stated_price.as_ref()?.currency.as_deref()),
    };
    let best: Rate = |candidate| candidate.mb_per_s;
    let mut verdict: Vec<String> =
        field.regressions(record).into_iter().chain(field.fastest()).chain(field.best_buy()).collect();
    if all.iter().any(|candidate| candidate.record.is_none()) {
        verdict.push("A quoted figure is a vendor's claim, not a measurement.".into());
    }
    let sections = vec![
        field.by_speed("By speed, the best way of reading", best),
        field.by_price("By price, the best way of reading", best),
        field.by_speed("By speed, plain read(2)", |candidate| candidate.read_mb_per_s),
        field.by_price("By price, plain read(2)", |candidate| candidate.read_mb_per_s),
        field.case_by_case(),
        field.differences(),
    ];
    Findings { verdict, sections }
}

impl Field<'_> {
    /// Those that have the figure, lowest first.
    fn ranked(&self, figure: impl Fn(&Candidate) -> Option<Estimate>) -> Vec<(&String, &Candidate, Estimate)> {
        let mut ranked: Vec<_> =
            self.entries.iter().filter_map(|(name, candidate)| Some((name, *candidate, figure(candidate)?))).collect();
        ranked.sort_by(|a, b| a.2.mean.total_cmp(&b.2.mean));
        ranked
    }

    /// The leader against the runner-up, with each trial's rate scaled by `weight`.
    fn margin(leader: &Candidate, second: &Candidate, weight: impl Fn(&Candidate) -> f64) -> Option<stats::Comparison> {
        let rates = |candidate: &Candidate| {
            Some(headline_case(candidate)?.rates().iter().map(|rate| rate * weight(candidate)).collect::<Vec<_>>())
        };
        stats::compare(&rates(leader)?, &rates(second)?)
    }

    fn fastest(&self) -> Option<String> {
        let mut ranked = self.ranked(|candidate| candidate.mb_per_s);
        let (name, leader, rate) = ranked.pop()?;
        let pace =
            format!("{} MB/s, a terabyte in {}", words::estimate(rate), seconds_text(leader.seconds_per_terabyte?));
        Some(
            match ranked
                .pop()
                .map(|(other, second, slower)| (other, Self::margin(leader, second, |_| 1.0), rate.mean / slower.mean))
            {
                None => format!("{name} scans {pace}."),
                Some((other, Some(gap), _)) if gap.p_value.is_some() && !gap.significant => {
                    format!("In speed, {name} and {other} tie: {pace}.")
                }
                Some((other, _, ratio)) => {
                    format!("Fastest: {name}, at {pace}; {}× the rate of {other}.", words::factor(ratio))
                }
            },
        )
    }

    fn best_buy(&self) -> Option<String> {
        let ranked = self.ranked(|candidate| price_per_rate(candidate, |candidate| candidate.mb_per_s));
        let cost = |per: Estimate| money(per.mean, self.currency);
        let unpriced = match ranked.len() < self.entries.len() {
            true => " Not every candidate has a price; give one with --price LABEL=PRICE.",
            false => "",
        };
        let sentence = match ranked[..] {
            [] => "No candidate has a price; give one with --price LABEL=PRICE.".to_string(),
            [(name, _, per)] => format!("{name} costs {} per MB/s.{unpriced}", cost(per)),
            [(name, leader, per), (other, second, dearer), ..] => {
                let gap = Self::margin(leader, second, |candidate| 1.0 / candidate.price.unwrap_or(1.0));
                match gap.is_some_and(|gap| gap.p_value.is_some() && !gap.significant) {
                    true => format!(
                        "As a buy, {name} and {other} tie, at {} and {} per MB/s.{unpriced}",
                        cost(per),
                        cost(dearer)
                    ),
                    false => format!(
                        "Best buy: {name}, at {} per MB/s against {} for {other}.{unpriced}",
                        cost(per),
                        cost(dearer)
                    ),
                }
            }
        };
        Some(sentence)
    }

    fn regressions(&self, record: &Record) -> Option<String> {
        let (allowed, first) = (percent(record.run.fail_slower?), &self.entries.first()?.0);
        let slower: Vec<String> =
            self.entries.iter().filter(|(_, candidate)| candidate.regressed).map(|(name, _)| name.clone()).collect();
        Some(match slower.is_empty() {
            true => format!("No regression: nothing is significantly slower than {first} by more than {allowed}."),
            false => format!(
                "Regression: significantly slower than {first} by more than {allowed}: {}.",
                words::some_of(&slower)
            ),
        })
    }

    fn by_speed(&self, heading: &str, rate: Rate) -> Section {
        let mut ranked = self.ranked(rate);
        ranked.reverse();
        let table = Table {
            bars: ranked.iter().map(|entry| entry.2.mean).collect(),
            ..Table::new("", ranked.iter().map(|entry| entry.0.clone()))
        }
        .column("MB/s (95%)", ranked.iter().map(|entry| Some(words::estimate(entry.2))))
        .column("1 TB in", ranked.iter().map(|entry| Some(seconds_text(1e6 / entry.2.mean))));
        let chart =
            Chart::Bars { unit: "MB/s".into(), bars: ranked.iter().map(|entry| (entry.0.clone(), entry.2)).collect() };
        Section::main(heading, [Block::Chart(chart), Block::Table(table)].into_iter().filter(|_| !ranked.is_empty()))
    }

    fn by_price(&self, heading: &str, rate: Rate) -> Section {
        let ranked = self.ranked(|candidate| price_per_rate(candidate, rate));
        let interval = |per: Estimate| Some(format!("{}–{}", figure(per.low?), per.high.map_or("∞".into(), figure)));
        let table = Table::new("", ranked.iter().map(|entry| entry.0.clone()))
            .column(&words::price_unit(self.currency), ranked.iter().map(|entry| Some(figure(entry.2.mean))))
            .column("95%", ranked.iter().map(|entry| interval(entry.2)))
            .column("price", ranked.iter().map(|entry| entry.1.price.map(|price| money(price, self.currency))));
        let points =
            ranked.iter().filter_map(|entry| Some((entry.0.clone(), entry.1.price?, rate(entry.1)?))).collect();
        let chart = Chart::Prices {
            unit: format!("price{}", self.currency.map(|sign| format!(" ({sign})")).unwrap_or_default()),
            points,
        };
        Section::main(heading, [Block::Chart(chart), Block::Table(table)].into_iter().filter(|_| !ranked.is_empty()))
    }

    fn case_by_case(&self) -> Section {
        let first = self.entries.first().and_then(|(name, candidate)| Some((name, candidate.record.as_deref()?)));
        let Some((first_name, first)) = first else { return Section::main("", []) };
        let tables =
            self.entries.iter().filter(|(_, candidate)| !candidate.matches.is_empty()).map(|(name, candidate)| {
                let label = |at: usize| {
                    first.cases[at]
                        .name
                        .clone()
                        .filter(|_| first.command == crate::record::Command::Bench)
                        .unwrap_or_else(|| labels::full_label(&first.cases[at].settings))
                };
                let own = |at: usize| candidate.record.as_ref()?.cases[at].summary.mb_per_s.map(words::estimate);
                let table = Table::new("MB/s", candidate.matches.iter().map(|pair| label(pair.baseline_case)))
                    .column(
                        first_name,
                        candidate
                            .matches
                            .iter()
                            .map(|pair| first.cases[pair.baseline_case].summary.mb_per_s.map(words::estimate)),
                    )
                    .column(name, candidate.matches.iter().map(|pair| own(pair.case)))
                    .column("ratio", candidate.matches.iter().map(|pair| Some(words::brief(pair.versus_baseline))));
                Block::Table(table)
            });
        Section { detail: self.entries.len() > 2, ..Section::main("Case by case", tables) }
    }

    fn differences(&self) -> Section {
        let hosts: Vec<_> = self
            .entries
            .iter()
            .filter_map(|(name, candidate)| Some((name, machine::facts(candidate.record.as_deref()?))))
            .collect();
        let [(_, first), _, ..] = &hosts[..] else { return Section::main("", []) };
        let differing: Vec<usize> =
            (0..first.len()).filter(|&at| hosts.iter().any(|(_, facts)| facts[at] != first[at])).collect();
        let table = hosts
            .iter()
            .fold(Table::new("", differing.iter().map(|&at| first[at].0.to_string())), |table, (name, facts)| {
                table.column(name, differing.iter().map(|&at| facts[at].1.clone()))
            });
        let block = if differing.is_empty() {
            Block::Text("Nothing that the records describe.".into())
        } else {
            Block::Table(table.prose())
        };
        Section { detail: hosts.len() > 2, ..Section::main("What differs between the hosts", [block]) }
    }
}
