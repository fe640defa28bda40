//! A comparison at a glance: each candidate with its verdict, its bill, and why it won or lost.

use crate::analysis::candidates::{checkup_of, currency, names};
use crate::analysis::purchase;
use crate::record::{Candidate, Record};
use crate::report::document::{Block, Section, Table};
use crate::units::{grouped, money, monthly};

/// More would not fit the first screen.
const MOST_AT_A_GLANCE: usize = 10;

fn verdict(candidate: &Candidate) -> &'static str {
    match candidate.fit {
        Some(true) => "fit",
        Some(false) => "NOT FIT",
        None if checkup_of(candidate).is_some() => "cannot tell",
        None => "not checked",
    }
}

fn outcome(record: &Record, index: usize) -> String {
    let candidate = &record.candidates[index];
    if !candidate.suits() {
        return purchase::objections(candidate).join("; ");
    }
    let is_whole = checkup_of(candidate).is_some_and(Record::judges_each_device);
    let passes = if is_whole { "passes every rule" } else { "passes, with no writes measured" };
    let Some(Some(chosen)) = &record.purchase else { return passes.into() };
    let choice = match (candidate.price_per_month, chosen.price_per_month) {
        _ if index == chosen.candidate => "buy it".into(),
        (Some(own), Some(least)) if own > least => {
            format!("costs {} more", monthly(own - least, currency(&record.candidates)))
        }
        (Some(_), _) => "costs the same, with no more IOPS".into(),
        (None, _) => "has no price".into(),
    };
    format!("{passes}; {choice}")
}

fn table(record: &Record, indexes: &[usize]) -> Block {
    let all = &record.candidates;
    let names = names(all);
    let shown = || indexes.iter().map(|&index| &all[index]);
    let mut table = Table::new("", indexes.iter().map(|&index| names[index].clone()))
        .column("verdict", shown().map(|one| Some(verdict(one).into())))
        .column("monthly", shown().map(|one| Some(money(one.price_per_month?, currency(all)))))
        .column("why", indexes.iter().map(|&index| Some(outcome(record, index))));
    table.marks = shown().map(|one| one.fit).collect();
    Block::Table(table.prose())
}

pub fn overview(record: &Record) -> Section {
    let order = purchase::order(&record.candidates);
    let (first, rest) = order.split_at(order.len().min(MOST_AT_A_GLANCE));
    let mut blocks = vec![table(record, first)];
    if !rest.is_empty() {
        blocks.push(Block::Text(format!("The page of --html lists the other {} below.", grouped(rest.len() as u64))));
    }
    Section::main("The candidates", blocks)
}

pub fn the_rest(record: &Record) -> Section {
    match purchase::order(&record.candidates).get(MOST_AT_A_GLANCE..) {
        Some(rest) if !rest.is_empty() => Section::detail("The other candidates", [table(record, rest)]),
        _ => Section::empty(),
    }
}
