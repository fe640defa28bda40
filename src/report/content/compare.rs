//! The tables of `compare`.

use super::rules::stall_text;
use super::{machine, purchase, watch};
use crate::analysis::candidates::{self, headline_case};
use crate::analysis::rules::Load;
use crate::analysis::soak::Together;
use crate::analysis::{self, forecast, labels, price, words};
use crate::record::{Candidate, Case, Checkup, Figure, Kind, KnownLatency, Ranks, Record};
use crate::report::document::{Block, Chart, Section, Table};
use crate::settings::SoakLoad;
use crate::stats::Estimate;
use crate::units::{figure, money, seconds_text};

const MB_PER_TB: f64 = 1e6;
/// A table with a column for each candidate, or a chart with a mark for each, cannot be read with more.
const MOST_SIDE_BY_SIDE: usize = 20;

/// The candidates that are compared.
struct Field<'a> {
    all: &'a [Candidate],
    /// The candidates that are set side by side, each with a name that no other has.
    entries: Vec<(String, &'a Candidate)>,
    currency: Option<&'a str>,
}

type Rank = fn(&Ranks) -> Option<usize>;
type Rate = fn(&Candidate) -> Option<Estimate>;

pub fn sections(record: &Record) -> Vec<Section> {
    let all = &record.candidates;
    let mut entries: Vec<(String, &Candidate)> = candidates::names(all).into_iter().zip(all).collect();
    if candidates::watches(all).is_some() {
        return vec![watch::side_by_side(&entries)];
    }
    if record.purchase.is_some() && all.len() > MOST_SIDE_BY_SIDE {
        entries =
            analysis::purchase::order(all)[..MOST_SIDE_BY_SIDE].iter().map(|&index| entries[index].clone()).collect();
    }
    let field = Field { all, entries, currency: candidates::currency(all) };
    let best: Rate = |candidate| candidate.mb_per_s;
    let plain: Rate = |candidate| candidate.read_mb_per_s;
    let mut ways: Vec<&str> = all.iter().filter_map(headline_case).map(candidates::activity).collect();
    ways.dedup();
    let way = if let [way] = ways[..] { way } else { "each by its own figure" };
    let mut sections = vec![
        field.by_speed(&format!("By speed, {way}"), |ranks| ranks.speed, best),
        field.by_speed("By speed, plain read(2)", |ranks| ranks.read_speed, plain),
        field.by_price(&format!("By price, {way}"), |ranks| ranks.price, best),
        field.by_price("By price, plain read(2)", |ranks| ranks.read_price, plain),
    ];
    // If the best way is plain read(2), each ranking would be shown twice.
    sections.dedup_by(|a, b| a.heading == b.heading);
    if all.iter().any(|candidate| candidate.record.as_ref().is_some_and(|record| record.checkup.is_some())) {
        // The figures side by side say what the rankings and the cases would.
        for section in &mut sections {
            section.detail = true;
        }
        sections.insert(0, field.figure_by_figure(record.run.table_bytes));
        sections.insert(1, purchase::the_rest(record));
    } else {
        sections.push(field.case_by_case());
    }
    sections.push(field.differences());
    sections
}

/// Only the cases of `bench` and `soak` have names that mean the same in every record.
fn case_label(record: &Record, case: &Case) -> String {
    let name = match record.kind() {
        Kind::Bench | Kind::Soak => case.name.as_ref(),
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
        | Kind::Checkup
        | Kind::Compare => None,
    };
    match name {
        Some(name) => name.to_string(),
        None => labels::full_label(&case.settings),
    }
}

/// Sets each case of a candidate beside the one that matches it in the first record.
fn pairs_table(first_name: &str, first: &Record, name: &str, candidate: &Candidate) -> Table {
    let pairs = &candidate.matches;
    let baselines: Vec<&Case> = pairs.iter().map(|pair| &first.cases[pair.baseline_case]).collect();
    let headline = |case: &Case| case.summary.headline.map(words::estimate);
    Table::new(Figure::headline(&baselines[0].settings).unit, baselines.iter().map(|case| case_label(first, case)))
        .column(first_name, baselines.iter().map(|case| headline(case)))
        .column(name, pairs.iter().map(|pair| headline(&candidate.record.as_ref()?.cases[pair.case])))
        .column("ratio", pairs.iter().map(|pair| Some(words::brief(pair.versus_baseline))))
}

fn p50(latency: Option<KnownLatency>) -> Option<String> {
    Some(words::microseconds(latency?.p50_us))
}

fn p99(latency: Option<KnownLatency>) -> Option<String> {
    latency?.p99_us.map(words::microseconds)
}

fn best_scan_time(record: Option<&Record>, table_bytes: Option<u64>) -> Option<String> {
    Some(seconds_text(forecast::of(record?, table_bytes?)?.best))
}

fn least_load_time(record: Option<&Record>, growth: Option<Estimate>, table_bytes: Option<u64>) -> Option<String> {
    Some(seconds_text(forecast::load_seconds(record?, table_bytes?, growth?.mean)))
}

/// The first rate of a load that fell in a soak, and how long it lasted.
fn burst(record: Option<&Record>, load: SoakLoad) -> Option<String> {
    let result = record?.soak.iter().find(|result| result.load == load)?;
    Some(match result.burst_seconds {
        Some(seconds) => format!("{} for {}", figure(result.first), seconds_text(seconds)),
        None => format!("none in {}", seconds_text(result.seconds)),
    })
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
        if ranked.is_empty() {
            return Section::main(heading, []);
        }
        let mut bars: Vec<(String, Estimate)> = ranked.into_iter().map(|(name, _, rate)| (name, rate)).collect();
        let mut table = Table::new("", bars.iter().map(|(name, _)| name.clone()))
            .column("MB/s (95%)", bars.iter().map(|(_, rate)| Some(words::estimate(*rate))))
            .column("1 TB in", bars.iter().map(|(_, rate)| Some(seconds_text(MB_PER_TB / rate.mean))));
        table.bars = bars.iter().map(|(_, rate)| rate.mean).collect();
        bars.truncate(MOST_SIDE_BY_SIDE);
        Section::main(heading, [Block::Chart(Chart::Bars { unit: "MB/s".into(), bars }), Block::Table(table)])
    }

    fn by_price(&self, heading: &str, rank: Rank, rate: Rate) -> Section {
        let ranked = self.ranked(rank, |candidate| price::per_mb_per_s(candidate.price_per_month, rate(candidate)));
        let interval = |per: Estimate| Some(format!("{}–{}", figure(per.low?), per.high.map_or("∞".into(), figure)));
        if ranked.is_empty() {
            return Section::main(heading, []);
        }
        let price = |candidate: &Candidate| candidate.price_per_month.map(|price| money(price, self.currency));
        let table = Table::new("", ranked.iter().map(|(name, ..)| name.clone()))
            .column(&words::price_unit(self.currency), ranked.iter().map(|(.., per)| Some(figure(per.mean))))
            .column("95%", ranked.iter().map(|(.., per)| interval(*per)))
            .column("price a month", ranked.iter().map(|(_, candidate, _)| price(candidate)));
        let points = ranked
            .iter()
            .filter_map(|(name, candidate, _)| Some((name.clone(), candidate.price_per_month?, rate(candidate)?)))
            .take(MOST_SIDE_BY_SIDE)
            .collect();
        let unit = match self.currency {
            Some(sign) => format!("price a month ({sign})"),
            None => "price a month".into(),
        };
        Section::main(heading, [Block::Chart(Chart::Prices { unit, points }), Block::Table(table)])
    }

    fn figure_by_figure(&self, table_bytes: Option<u64>) -> Section {
        let cells = |candidate: &Candidate| {
            let record = candidate.record.as_deref();
            let checkup: Checkup = record.and_then(|record| record.checkup.clone()).unwrap_or_default();
            let lasting = |load| Some(Estimate::exact(Together::of(record?, load)?.lasting));
            let iops = checkup.iops.or(lasting(Load::RandomReads)).or(candidate.quoted_iops.map(Estimate::exact));
            let cost = |per: Option<Estimate>, amount: f64| {
                Some(money(price::per(amount, candidate.price_per_month?, per?.mean), self.currency))
            };
            [
                ("scans now, MB/s", candidate.read_mb_per_s.map(words::estimate)),
                ("scans at best, MB/s", candidate.mb_per_s.map(words::estimate)),
                ("a burst of scans", burst(record, SoakLoad::Scan)),
                ("the table's scan at best", best_scan_time(record, table_bytes)),
                ("IOPS", iops.map(words::estimate)),
                ("a burst of IOPS", burst(record, SoakLoad::Random)),
                ("random read, p50", p50(checkup.read_latency)),
                ("random read, p99", p99(checkup.read_latency)),
                ("the same during a scan", p99(checkup.read_latency_during_scan)),
                ("large writes, MB/s", checkup.write_mb_per_s.or(lasting(Load::LargeWrites)).map(words::estimate)),
                ("a burst of writes", burst(record, SoakLoad::Write)),
                ("random writes, IOPS", checkup.write_iops.map(words::estimate)),
                ("a new file, MB/s", checkup.grow_mb_per_s.map(words::estimate)),
                ("the table's load at best", least_load_time(record, checkup.grow_mb_per_s, table_bytes)),
                ("commits a second", checkup.commits_per_s.map(words::estimate)),
                ("commit, p99", p99(checkup.commit_latency)),
                ("paced commit, p99", p99(checkup.paced_commit_latency)),
                ("worst stall", checkup.worst_stall_seconds.map(stall_text)),
                ("a month, per MB/s", cost(candidate.mb_per_s, 1.0)),
                ("a month, per 1,000 IOPS", cost(iops, 1000.0)),
            ]
        };
        let all: Vec<_> = self.entries.iter().map(|(_, candidate)| cells(candidate)).collect();
        let known: Vec<usize> =
            (0..all[0].len()).filter(|&row| all.iter().any(|cells| cells[row].1.is_some())).collect();
        let mut table = Table::new("", known.iter().map(|&row| all[0][row].0.into()));
        for ((name, _), cells) in self.entries.iter().zip(&all) {
            table = table.column(name, known.iter().map(|&row| cells[row].1.clone()));
        }
        if self.entries.len() < self.all.len() {
            return Section::detail(
                format!("The first {}, figure by figure", self.entries.len()),
                [Block::Table(table)],
            );
        }
        Section::main("Figure by figure", [Block::Table(table)])
    }

    fn case_by_case(&self) -> Section {
        let Some((first_name, first)) = self.entries.first() else { return Section::empty() };
        let Some(first) = first.record.as_deref() else { return Section::empty() };
        let mut tables = Vec::new();
        for (name, candidate) in &self.entries {
            if !candidate.matches.is_empty() {
                tables.push(Block::Table(pairs_table(first_name, first, name, candidate)));
            }
        }
        Section { detail: self.entries.len() > 2, ..Section::main("Case by case", tables) }
    }

    fn differences(&self) -> Section {
        let mut hosts = Vec::new();
        for (name, candidate) in &self.entries {
            if let Some(record) = &candidate.record {
                hosts.push((name, machine::facts(record)));
            }
        }
        let [(_, first), _, ..] = &hosts[..] else { return Section::empty() };
        let differing: Vec<usize> =
            (0..first.len()).filter(|&at| hosts.iter().any(|(_, facts)| facts[at] != first[at])).collect();
        let mut table = Table::new("", differing.iter().map(|&at| first[at].0.to_string()));
        for (name, facts) in &hosts {
            table = table.column(name, differing.iter().map(|&at| facts[at].1.clone()));
        }
        let block = if differing.is_empty() {
            Block::Text("Nothing that the records describe.".into())
        } else {
            Block::Table(table.prose())
        };
        Section { detail: hosts.len() > 2, ..Section::main("What differs between the hosts", [block]) }
    }
}
