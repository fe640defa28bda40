//! The tables and charts of `page-cost --scratch`.

use super::evidence::Rows;
use crate::analysis::labels::key_range;
use crate::analysis::planner::{self, DEFAULT_COST};
use crate::analysis::words::times;
use crate::record::{Case, PageCost, Record, Role};
use crate::report::document::{Axis, Block, Chart, Curves, Section, Table};
use crate::settings::QueryPlan;
use crate::stats::Estimate;
use crate::units::seconds_text;

fn time(case: &Case) -> Option<String> {
    Some(format!(
        "{}{}",
        if planner::was_cancelled(case) { "over " } else { "" },
        seconds_text(planner::seconds(case)?)
    ))
}

pub fn sections(record: &Record) -> Vec<Section> {
    let cost = record.page_cost.clone().unwrap_or_default();
    let depths = Rows::new(record.playing(Role::Concurrency));
    let prefetch = Block::Table(depths.table().column("time", depths.cells(time)));
    vec![
        slowdowns(&cost),
        plans(record, cost.suggested),
        Section::main("A bitmap scan of scattered pages", (!depths.cases.is_empty()).then_some(prefetch)),
        Section {
            detail: true,
            heading: "What the formula would have given".into(),
            ..super::page_cost::formula(&cost)
        },
    ]
}

fn slowdowns(cost: &PageCost) -> Section {
    let place = |cost: f64| cost.max(1e-3).log2();
    let chart = Chart::Curves(Curves {
        x: Axis {
            name: "random_page_cost (log scale)".into(),
            ticks: cost
                .tried
                .iter()
                .map(|tried| (place(tried.random_page_cost), tried.random_page_cost.to_string()))
                .collect(),
        },
        unit: "worst slowdown".into(),
        log_y: true,
        lines: vec![(
            "the chosen plan's time over the fastest plan's".into(),
            cost.tried
                .iter()
                .map(|tried| (place(tried.random_page_cost), Estimate::exact(tried.worst_slowdown)))
                .collect(),
        )],
        ceiling: None,
    });
    // Neighbouring costs often lead to the same worst plan.
    let runs: Vec<_> = cost.tried.chunk_by(|a, b| a.worst_slowdown == b.worst_slowdown).collect();
    let names = runs.iter().map(|run| match run {
        [first, .., last] => format!("{} to {}", first.random_page_cost, last.random_page_cost),
        _ => run[0].random_page_cost.to_string(),
    });
    let cells = runs
        .iter()
        .map(|run| Some(format!("{}{}", if run[0].at_least { "over " } else { "" }, times(run[0].worst_slowdown))));
    let table = Table::new("random_page_cost", names).column("worst slowdown", cells);
    Section::main(
        "The planner's worst choice at each cost",
        [Block::Chart(chart), Block::Table(table)].into_iter().filter(|_| !runs.is_empty()),
    )
}

fn plans(record: &Record, suggested: Option<f64>) -> Section {
    let choices = planner::choices(record);
    let mut table = Table::new("rows", choices.iter().map(|choice| key_range(choice.rows)));
    for plan in [QueryPlan::Sequential, QueryPlan::Index, QueryPlan::Bitmap] {
        table = table
            .column(&plan.to_string(), choices.iter().map(|choice| time(planner::timing(record, choice.rows, plan)?)));
    }
    for cost in [DEFAULT_COST].into_iter().chain(suggested.filter(|&cost| cost != DEFAULT_COST)) {
        table = table.column(
            &format!("choice at {cost}"),
            choices.iter().map(|choice| Some(planner::plan_at(choice, cost)?.to_string())),
        );
    }
    Section::detail("Each plan, cold", [Block::Table(table)])
}
