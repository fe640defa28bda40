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

/// A cost of 0 has no place on a log axis, so it is drawn at this one.
const LOWEST_COST_DRAWN: f64 = 1e-3;

fn time(case: &Case) -> Option<String> {
    let time = seconds_text(planner::seconds(case)?);
    Some(if planner::was_cancelled(case) { format!("over {time}") } else { time })
}

pub fn of_plans(record: &Record) -> Vec<Section> {
    let cost = record.page_cost.clone().unwrap_or_default();
    vec![slowdowns(&cost), plans(record, cost.suggested)]
}

pub fn sections(record: &Record) -> Vec<Section> {
    let cost = record.page_cost.clone().unwrap_or_default();
    let mut sections = of_plans(record);
    let depths = Rows::new(record.playing(Role::Concurrency));
    if !depths.cases.is_empty() {
        let table = depths.table().column("time", depths.cells(time));
        sections.push(Section::main("A bitmap scan of scattered pages", [Block::Table(table)]));
    }
    sections.push(Section::detail("What the formula would have given", super::page_cost::formula(&cost).blocks));
    sections
}

fn slowdowns(cost: &PageCost) -> Section {
    if cost.tried.is_empty() {
        return Section::empty();
    }
    let mut ticks = Vec::new();
    let mut points = Vec::new();
    for tried in &cost.tried {
        let x = tried.random_page_cost.max(LOWEST_COST_DRAWN).log2();
        ticks.push((x, tried.random_page_cost.to_string()));
        points.push((x, Estimate::exact(tried.worst_slowdown)));
    }
    let chart = Chart::Curves(Curves {
        x: Axis { name: "random_page_cost (log scale)".into(), ticks },
        unit: "worst slowdown".into(),
        log_y: true,
        lines: vec![("the chosen plan's time over the fastest plan's".into(), points)],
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
    Section::main("The planner's worst choice at each cost", [Block::Chart(chart), Block::Table(table)])
}

fn plans(record: &Record, suggested: Option<f64>) -> Section {
    let choices = planner::choices(record);
    let mut table = Table::new("rows", choices.iter().map(|choice| key_range(choice.rows)));
    for plan in [QueryPlan::Sequential, QueryPlan::Index, QueryPlan::Bitmap] {
        table = table
            .column(&plan.to_string(), choices.iter().map(|choice| time(planner::timing(record, choice.rows, plan)?)));
    }
    let costs = match suggested {
        Some(suggested) if suggested != DEFAULT_COST => vec![DEFAULT_COST, suggested],
        _ => vec![DEFAULT_COST],
    };
    for cost in costs {
        table = table.column(
            &format!("choice at {cost}"),
            choices.iter().map(|choice| Some(planner::plan_at(choice, cost)?.to_string())),
        );
    }
    Section::detail("Each plan, cold", [Block::Table(table)])
}
