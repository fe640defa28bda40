//! One cold query for a range of a keyed table, by a plan that is forced on it; and what the planner would choose.

use super::query::{make_cold, nodes};
use crate::postgres::load::{TABLE, column};
use crate::postgres::psql::Session;
use crate::postgres::scratch::Cluster;
use crate::postgres::setting;
use crate::record::{Counts, PlannerChoice, ServerTrial, Trial};
use crate::settings::{KeyRange, QueryPlan, QuerySettings, Task};
use crate::volume::Volume;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Parallel workers and compiling have costs of their own, which would blur that of a page.
const ONE_PROCESS: &str = "SET max_parallel_workers_per_gather = 0; SET jit = off; SET synchronize_seqscans = off;";

pub struct KeyedTable {
    pub cluster: Cluster,
    /// The table's files and those of its indexes.
    pub volume: Arc<Volume>,
    pub rows: u64,
}

fn chosen_plan(session: &mut Session, query: &str) -> Result<QueryPlan> {
    let explained: Value = session.query(&format!("EXPLAIN (FORMAT JSON) {query}"))?;
    let plan = |node: &&Value| match node["Node Type"].as_str()? {
        "Seq Scan" => Some(QueryPlan::Sequential),
        "Index Scan" => Some(QueryPlan::Index),
        "Bitmap Heap Scan" => Some(QueryPlan::Bitmap),
        _ => None,
    };
    nodes(&explained[0]["Plan"]).iter().find_map(plan).context("the planner chose a plan that seqscan does not know")
}

impl KeyedTable {
    fn query(&self, KeyRange { keys, share }: KeyRange) -> String {
        let (first, count) = (self.rows / 3, (share * self.rows as f64).ceil() as u64);
        format!("SELECT count(payload) FROM {TABLE} WHERE {} BETWEEN {first} AND {};", column(keys), first + count - 1)
    }

    fn session(&self) -> Result<Session> {
        let mut session = self.cluster.connector().connect(&[])?;
        session.run(ONE_PROCESS)?;
        Ok(session)
    }

    pub fn choices(&self, queries: impl Iterator<Item = KeyRange>, costs: &[f64]) -> Result<Vec<PlannerChoice>> {
        let mut session = self.session()?;
        let mut plan_at = |rows, cost: f64| {
            session.run(&format!("SET random_page_cost = {cost};"))?;
            Ok((cost, chosen_plan(&mut session, &self.query(rows))?))
        };
        queries
            .map(|rows| {
                Ok(PlannerChoice { rows, plans: costs.iter().map(|&cost| plan_at(rows, cost)).collect::<Result<_>>()? })
            })
            .collect()
    }

    /// The query is cancelled after `patience`.
    pub fn measure(&mut self, settings: &QuerySettings, patience: Option<Duration>) -> Result<Trial> {
        let Task::Range { rows, plan } = settings.task else { unreachable!("only ranges are given to a keyed table") };
        self.cluster.restart(&settings.server)?;
        let (mut session, query) = (self.session()?, self.query(rows));
        let switches =
            [("seqscan", QueryPlan::Sequential), ("indexscan", QueryPlan::Index), ("bitmapscan", QueryPlan::Bitmap)];
        session.run(&switches.map(|(name, own)| format!("SET enable_{name} = {};", own == plan)).concat())?;
        // This also loads the catalogs, which are not what is being timed.
        ensure!(chosen_plan(&mut session, &query)? == plan, "the server would not use the {plan} plan");
        let in_effect = setting::read_back(&mut session, &settings.server)?;
        let (reserve, data) = make_cold(&self.volume, settings.io)?;
        session.run(&format!("SET statement_timeout = {};", patience.unwrap_or_default().as_millis()))?;

        let timed = || {
            let start = Instant::now();
            (session.query::<u64>(&query), start.elapsed().as_secs_f64())
        };
        let (tuples, seconds) = match reserve.spend_on(timed).0 {
            (Err(error), seconds) if error.to_string().contains("statement timeout") => (None, seconds),
            (tuples, seconds) => (Some(tuples.context("the server's query failed")?), seconds),
        };
        let server = ServerTrial { in_effect, timed_out: tuples.is_none(), ..ServerTrial::default() };
        Ok(Trial { seconds, counts: Counts::Query { data, tuples, server }, ..Trial::default() })
    }
}
