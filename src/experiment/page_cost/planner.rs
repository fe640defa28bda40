//! `seqscan page-cost --scratch DIR`: times every plan of some queries, and asks the planner which it would choose.

use super::sizing::{self, BUDGET};
use super::{OTHER_TRIAL, PageCost, cases};
use crate::analysis::planner::{self, CONCURRENCY};
use crate::exit::{failed, refuse};
use crate::experiment::lab::Lab;
use crate::experiment::{guard, reading, scratch};
use crate::host::machine;
use crate::postgres::load::Shape;
use crate::postgres::programs::find_bindir;
use crate::postgres::table::Table;
use crate::record::{Case, Role, ServerFacts, Trial};
use crate::schedule::{Effort, Scheduler, Turn};
use crate::settings::{Bounds, KeyRange, Keys, QueryPlan, QuerySettings, Task};
use crate::units::seconds_text;
use crate::volume::Volume;
use crate::workload::place::Place;
use crate::workload::range::KeyedTable;
use crate::workload::read::{Coverage, Sparseness};
use crate::{interrupt, limits};
use anyhow::Result;
use std::path::Path;
use std::time::Duration;

/// In this last share of the budget, a plan runs again only if the advice rests on it.
const LATE_SHARE: f64 = 0.25;
/// These lie closest together where disks usually fall.
const COSTS: [f64; 18] =
    [1.0, 1.1, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 11.0, 15.0, 20.0, 25.0, 32.0, 40.0, 55.0, 80.0, 120.0, 200.0];
/// The best plan changes from index to bitmap to sequential within these shares of the rows.
const SHARES: [f64; 8] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3];
/// A plan is cancelled after this many times the sequential one's time.
const PATIENCE: f64 = 8.0;
/// A shorter limit would cancel plans for a hiccup of the machine.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
/// These values of `effective_io_concurrency` are tried beside the server's own.
const CONCURRENCIES: [u32; 5] = [1, 4, 16, 64, 256];
/// Prefetching shows best on the most pages that are still far apart, and quick to time.
const SCATTERED_SHARE: f64 = 0.001;
const SCATTERED_SECONDS: f64 = 0.7;
/// Beside two plans for each query, there are at most these: the raw reads, a sequential plan and the concurrencies.
const OTHER_CASES: usize = 12;
/// Advice needs a test, and that needs this many trials.
const TESTED_ROUNDS: u64 = 3;

fn queries() -> impl Iterator<Item = KeyRange> {
    [Keys::Shuffled, Keys::PartlyOrdered].into_iter().flat_map(|keys| SHARES.map(|share| KeyRange { keys, share }))
}

pub fn effort(lab: &Lab) -> Result<Effort> {
    lab.options.effort(BUDGET, 2 * queries().count() + OTHER_CASES, limits::TRIALS)
}

pub fn measure(lab: &mut Lab, args: &PageCost, directory: &Path) -> Result<()> {
    let effort = effort(lab)?;
    let Some(budget) = effort.budget else { return load_and_time(lab, args, directory, effort) };
    let deadline = lab.clock.now().saturating_add(budget);
    lab.deadline = Some(deadline);
    // The scheduler cannot cut short initdb, the load, a restart or a query, so the limit is put on every wait.
    let ended = interrupt::within(budget, || load_and_time(lab, args, directory, effort));
    // Some steps put an error into their own words, so the clock tells whether it was the limit that ended them.
    if ended.is_err() && lab.clock.now() >= deadline && lab.record.trials().next().is_none() {
        let budget = seconds_text(budget.as_secs_f64());
        refuse!("{budget} is not enough time to make the cluster and start measuring on this disk; raise --budget");
    }
    ended
}

fn load_and_time(lab: &mut Lab, args: &PageCost, directory: &Path, effort: Effort) -> Result<()> {
    let options = lab.options;
    let bindir = find_bindir(args.bindir.as_deref(), &[])?;
    guard::refuse_live_device(options, &[Place::new(directory, 0)?.filesystem])?;
    let memory = machine::memory()?.mem_total;
    let bytes = sizing::table_bytes(lab, directory, args.size.map(|size| size.bytes(memory)), effort.budget)?;
    let cluster = scratch::cluster(lab, directory, bindir, (Shape::Keyed, bytes), &[])?;
    let (mut keyed, table) = KeyedTable::of(cluster, bytes)?;
    time_plans(lab, &mut keyed, &table, effort, &CONCURRENCIES)
}

/// Times each plan on a table that has been loaded, and a bitmap scan at each of these `concurrencies`.
pub fn time_plans(
    lab: &mut Lab,
    keyed: &mut KeyedTable,
    table: &Table,
    effort: Effort,
    concurrencies: &[u32],
) -> Result<()> {
    let options = lab.options;
    let facts = table.facts(true, ["random_page_cost", CONCURRENCY, "io_method"]);
    lab.record.server = Some(ServerFacts { choices: keyed.choices(queries(), &COSTS)?, ..facts });

    // The raw reads give the cold ratio, and show whether the table can be made cold.
    let mut heap = Volume::new(&table.files)?;
    heap.dataset.notes.clear();
    let mut raw = Vec::new();
    for (role, read) in cases(&heap) {
        if matches!(role, Role::Sequential | Role::Random | Role::Cached | Role::CachedSequential) {
            raw.push(Case::new(role, read));
        }
    }
    let sparse = Sparseness::of(&heap);
    let mut scanner = reading::scanner(lab, heap, raw, Coverage::Spread, true)?;
    let mut patience = None;
    let measure = &mut |case: &Case, turn: Turn| match case.settings.query() {
        Some(query) => {
            // A query that the deadline ends is dropped. Were it kept as cancelled, it would pass for a slow plan.
            let trial = keyed.measure(query, patience)?;
            // The sequential plan comes first, and takes about as long whatever it looks for.
            if patience.is_none() {
                patience = Some(Duration::from_secs_f64(PATIENCE * trial.seconds).max(LEAST_PATIENCE));
            }
            Ok(trial)
        }
        None => {
            let bounds = Bounds {
                time: options.time.or(Some(OTHER_TRIAL)),
                count: sparse.most_runs(&case.settings),
                ..Bounds::default()
            };
            reading::trial(&mut scanner, options, case, bounds, turn)
        }
    };
    lab.record.run.budget_seconds = effort.budget.map(|budget| budget.as_secs_f64());
    lab.record.run.precision = effort.precision;
    let mut timed_every_plan = false;
    lab.schedule(measure, |scheduler| {
        if let Some(left) = scheduler.time_left() {
            scheduler.expect(left);
        }
        first_round(scheduler, table, concurrencies)?;
        timed_every_plan = true;
        later_rounds(scheduler, effort)
    })?;
    if !timed_every_plan {
        return Err(failed("there was not enough time to try every plan on this disk; raise --budget", []));
    }
    Ok(())
}

fn later_rounds(scheduler: &mut Scheduler, effort: Effort) -> Result<()> {
    let last_part = effort.budget.unwrap_or_default().mul_f64(LATE_SHARE);
    for rounds in 1..effort.most_rounds {
        let late = scheduler.time_left().is_some_and(|left| left < last_part);
        let open = match effort.precision {
            Some(_) if late && rounds >= TESTED_ROUNDS => break,
            Some(precision) => planner::open_cases(scheduler.record, precision, late),
            None => (0..scheduler.record.cases.len()).collect(),
        };
        for index in scheduler.next_round(&open) {
            scheduler.trial(index, None)?;
        }
    }
    Ok(())
}

/// Adds a case, and runs its first trial.
fn add_case<'a>(scheduler: &'a mut Scheduler, role: Role, settings: QuerySettings) -> Result<&'a Trial> {
    scheduler.record.cases.push(Case::new(role, settings));
    scheduler.trial(scheduler.record.cases.len() - 1, None)
}

/// Adds each case as it goes, since there is no need to try an index scan for more rows than one that was cancelled.
fn first_round(scheduler: &mut Scheduler, table: &Table, concurrencies: &[u32]) -> Result<()> {
    for index in scheduler.next_round(&(0..scheduler.record.cases.len()).collect::<Vec<_>>()) {
        scheduler.trial(index, None)?;
    }
    let forced = |rows, plan| QuerySettings::new(table.page_size(), Task::Range { rows, plan });
    add_case(
        scheduler,
        Role::ForcedPlan,
        forced(KeyRange { keys: Keys::Shuffled, share: 0.01 }, QueryPlan::Sequential),
    )?;
    let mut cancelled = None;
    let mut scattered = KeyRange { keys: Keys::Shuffled, share: SHARES[0] };
    for rows in queries() {
        if cancelled != Some(rows.keys) {
            let by_index = add_case(scheduler, Role::ForcedPlan, forced(rows, QueryPlan::Index))?;
            if was_cancelled(by_index) {
                cancelled = Some(rows.keys);
            }
        }
        let by_bitmap = add_case(scheduler, Role::ForcedPlan, forced(rows, QueryPlan::Bitmap))?;
        if rows.keys == Keys::Shuffled && rows.share <= SCATTERED_SHARE && by_bitmap.seconds < SCATTERED_SECONDS {
            scattered = rows;
        }
    }
    let mut depths = concurrencies.to_vec();
    if !depths.is_empty()
        && let Some(present) = table.setting(CONCURRENCY)
        && let Ok(present) = present.parse()
        && !depths.contains(&present)
    {
        depths.push(present);
    }
    for depth in depths {
        add_case(scheduler, Role::Concurrency, forced(scattered, QueryPlan::Bitmap).with(CONCURRENCY, depth))?;
    }
    Ok(())
}

fn was_cancelled(trial: &Trial) -> bool {
    trial.server().is_some_and(|server| server.timed_out)
}
