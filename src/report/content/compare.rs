//! The tables of `compare`.

use super::machine;
use crate::analysis::candidates::{self, headline_case};
use crate::analysis::{forecast, labels, words};
use crate::command::Command;
use crate::record::{Candidate, Checkup, Figure, KnownLatency, Ranks, Record};
use crate::report::document::{Block, Chart, Section, Table};
use crate::stats::Estimate;
use crate::units::{figure, money, seconds_text};

const CASE_BY_CASE: &str = "Case by case";
const DIFFERENCES: &str = "What differs between the hosts";

struct Field<'a> {
    all: &'a [Candidate],
    /// Each candidate with a name that no other has.
    entries: Vec<(String, &'a Candidate)>,
    currency: Option<&'a str>,
}

type Rank = fn(&Ranks) -> Option<usize>;
type Rate = fn(&Candidate) -> Option<Estimate>;

/// A slower rate is a dearer MB/s, so the ends of the interval change places.
fn price_per_rate(candidate: &Candidate, rate: Rate) -> Option<Estimate> {
    let (price, rate) = (candidate.price?, rate(candidate)?);
    let per = |rate: Option<f64>| rate.filter(|&rate| rate > 0.0).map(|rate| price / rate);
    Some(Estimate { mean: price / rate.mean, low: per(rate.high), high: per(rate.low) })
}

pub fn sections(record: &Record) -> Vec<Section> {
    let all = &record.candidates;
    let field = Field {
        all,
        entries: candidates::names(all).into_iter().zip(all).collect(),
        currency: all.iter().find_map(|candidate| candidate.stated_price.as_ref()?.currency.as_deref()),
    };
    let (best, plain): (Rate, Rate) = (|candidate| candidate.mb_per_s, |candidate| candidate.read_mb_per_s);
    let mut ways: Vec<&str> = all.iter().filter_map(headline_case).map(candidates::activity).collect();
    ways.dedup();
    let way = if let [way] = ways[..] { way } else { "each by its own figure" };
    let mut sections = vec![
        field.by_speed(&format!("By speed, {way}"), |ranks| ranks.speed, best),
        field.by_speed("By speed, plain read(2)", |ranks| ranks.read_speed, plain),
        field.by_price(&format!("By price, {way}"), |ranks| ranks.price, best),
        field.by_price("By price, plain read(2)", |ranks| ranks.read_price, plain),
        field.case_by_case(),
        field.differences(),
    ];
    sections.dedup_by(|a, b| a.heading == b.heading);
    if all.iter().any(|candidate| candidate.record.as_ref().is_some_and(|record| record.checkup.is_some())) {
        // The figures side by side say what these would.
        sections.retain(|section| section.heading != CASE_BY_CASE);
        sections.iter_mut().filter(|section| section.heading != DIFFERENCES).for_each(|section| section.detail = true);
        sections.insert(0, field.figure_by_figure(record.run.table_bytes));
    }
    sections
}

impl Field<'_> {
    fn ranked(
        &self,
        rank: Rank,
        figure: impl Fn(&Candidate) -> Option<Estimate>,
    ) -> Vec<(String, &Candidate, Estimate)> {
        let ranked = candidates::ranked(self.all, rank).into_iter();
        ranked.filter_map(|(name, candidate)| Some((name, candidate, figure(candidate)?))).collect()
    }

    fn by_speed(&self, heading: &str, rank: Rank, rate: Rate) -> Section {
        let ranked = self.ranked(rank, rate);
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

    fn by_price(&self, heading: &str, rank: Rank, rate: Rate) -> Section {
        let ranked = self.ranked(rank, |candidate| price_per_rate(candidate, rate));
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

    fn figure_by_figure(&self, table_bytes: Option<u64>) -> Section {
        let cells = |candidate: &Candidate| {
            let record = candidate.record.as_deref();
            let checkup: Checkup = record.and_then(|record| record.checkup.clone()).unwrap_or_default();
            let (p50, p99) = (
                |of: Option<KnownLatency>| Some(words::microseconds(of?.p50_us)),
                |of: Option<KnownLatency>| of?.p99_us.map(words::microseconds),
            );
            let cost =
                |per: Option<Estimate>, amount: f64| Some(money(amount * candidate.price? / per?.mean, self.currency));
            [
                ("scans now, MB/s", candidate.read_mb_per_s.map(words::estimate)),
                ("scans at best, MB/s", candidate.mb_per_s.map(words::estimate)),
                (
                    "the table's scan at best",
                    record
                        .zip(table_bytes)
                        .and_then(|(record, bytes)| Some(seconds_text(forecast::of(record, bytes)?.best))),
                ),
                ("IOPS", checkup.iops.map(words::estimate)),
                ("random read, p50", p50(checkup.read_latency)),
                ("random read, p99", p99(checkup.read_latency)),
                ("the same during a scan", p99(checkup.read_latency_during_scan)),
                ("commits a second", checkup.commits_per_s.map(words::estimate)),
                ("commit, p99", p99(checkup.commit_latency)),
                ("price per MB/s", cost(candidate.mb_per_s, 1.0)),
                ("price per 1,000 IOPS", cost(checkup.iops, 1000.0)),
            ]
        };
        let all: Vec<_> = self.all.iter().map(cells).collect();
        let known: Vec<usize> =
            (0..all[0].len()).filter(|&row| all.iter().any(|cells| cells[row].1.is_some())).collect();
        let table = Table::new("", known.iter().map(|&row| all[0][row].0.into()));
        let table =
            self.entries.iter().zip(&all).fold(table, |table, ((name, _), cells)| {
                table.column(name, known.iter().map(|&row| cells[row].1.clone()))
            });
        Section::main("Figure by figure", [Block::Table(table)])
    }

    fn case_by_case(&self) -> Section {
        let first = self.entries.first().and_then(|(name, candidate)| Some((name, candidate.record.as_deref()?)));
        let Some((first_name, first)) = first else { return Section::main("", []) };
        let tables =
            self.entries.iter().filter(|(_, candidate)| !candidate.matches.is_empty()).map(|(name, candidate)| {
                let label = |at: usize| {
                    first.cases[at]
                        .name
                        .as_ref()
                        .map(ToString::to_string)
                        .filter(|_| first.command == Command::Bench)
                        .unwrap_or_else(|| labels::full_label(&first.cases[at].settings))
                };
                let own = |at: usize| candidate.record.as_ref()?.cases[at].summary.headline.map(words::estimate);
                let table = Table::new(
                    Figure::headline(&first.cases[candidate.matches[0].baseline_case].settings).unit,
                    candidate.matches.iter().map(|pair| label(pair.baseline_case)),
                )
                .column(
                    first_name,
                    candidate
                        .matches
                        .iter()
                        .map(|pair| first.cases[pair.baseline_case].summary.headline.map(words::estimate)),
                )
                .column(name, candidate.matches.iter().map(|pair| own(pair.case)))
                .column("ratio", candidate.matches.iter().map(|pair| Some(words::brief(pair.versus_baseline))));
                Block::Table(table)
            });
        Section { detail: self.entries.len() > 2, ..Section::main(CASE_BY_CASE, tables) }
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
        Section { detail: hosts.len() > 2, ..Section::main(DIFFERENCES, [block]) }
    }
}
