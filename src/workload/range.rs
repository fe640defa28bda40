//! One cold query for a range of a keyed table, by a plan that is forced on it; and what the planner would choose.

use super::query::{make_cold, nodes};
use crate::postgres::load::{TABLE, column, rows_in};
use crate::postgres::psql::Session;
use crate::postgres::scratch::Cluster;
use crate::postgres::setting;
use crate::postgres::table::Table;
use crate::record::{Counts, PlannerChoice, ServerTrial, Trial};
use crate::settings::{KeyRange, QueryPlan, QuerySettings, Task};
use crate::volume::Volume;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Parallel workers and compiling have costs of their own, which would blur that of a page.
const ONE_PROCESS: &str = "SET max_parallel_workers_per_gather = 0; SET jit = off; SET synchronize_seqscans = off;";

const INDEX_FILES: &str =
    "SELECT json_agg(pg_relation_filenode(indexrelid)) FROM pg_index WHERE indrelid = 'sample'::regclass;";

pub struct KeyedTable {
    pub cluster: Cluster,
    /// The table's files and those of its indexes.
    pub volume: Arc<Volume>,
    pub rows: u64,
}

fn chosen_plan(session: &mut Session, query: &str) -> Result<QueryPlan> {
    let explained: Value = session.query(&format!("EXPLAIN (FORMAT JSON) {query}"))?;
    for node in nodes(&explained[0]["Plan"]) {
        match node["Node Type"].as_str() {
            Some("Seq Scan") => return Ok(QueryPlan::Sequential),
            Some("Index Scan") => return Ok(QueryPlan::Index),
            Some("Bitmap Heap Scan") => return Ok(QueryPlan::Bitmap),
            _ => {}
        }
    }
    bail!("the planner chose a plan that seqscan does not know")
}

impl KeyedTable {
    /// Takes over a cluster whose table has been loaded with this many bytes, and describes that table.
    pub fn of(cluster: Cluster, bytes: u64) -> Result<(Self, Table)> {
        let table = Table::find(&cluster.connector(), TABLE)?;
        let indexes: Vec<String> = cluster.connector().connect(&[])?.query(INDEX_FILES)?;
        let files: Vec<_> =
            indexes.iter().map(|name| table.files[0].with_file_name(name)).chain(table.files.clone()).collect();
        Ok((Self { cluster, volume: Arc::new(Volume::new(&files)?), rows: rows_in(bytes) }, table))
    }

    fn query(&self, KeyRange { keys, share }: KeyRange) -> String {
        let first = self.rows / 3;
        let count = (share * self.rows as f64).ceil() as u64;
        format!("SELECT count(payload) FROM {TABLE} WHERE {} BETWEEN {first} AND {};", column(keys), first + count - 1)
    }

    fn session(&self) -> Result<Session> {
        let mut session = self.cluster.connector().connect(&[])?;
        session.run(ONE_PROCESS)?;
        Ok(session)
    }

    /// The plan that the planner picks for each query, at each value of `random_page_cost`.
    pub fn choices(&self, queries: impl Iterator<Item = KeyRange>, costs: &[f64]) -> Result<Vec<PlannerChoice>> {
        let mut session = self.session()?;
        let mut choices = Vec::new();
        for rows in queries {
            let mut plans = Vec::new();
            for &cost in costs {
                session.run(&format!("SET random_page_cost = {cost};"))?;
                plans.push((cost, chosen_plan(&mut session, &self.query(rows))?));
            }
            choices.push(PlannerChoice { rows, plans });
        }
        Ok(choices)
    }

    /// The query is cancelled after `patience`.
    pub fn measure(&mut self, settings: &QuerySettings, patience: Option<Duration>) -> Result<Trial> {
        let Task::Range { rows, plan } = settings.task else { unreachable!("only ranges are given to a keyed table") };
        self.cluster.restart(&settings.server)?;
        let mut session = self.session()?;
        let query = self.query(rows);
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
            Ok((session.query::<u64>(&query), start.elapsed().as_secs_f64()))
        };
        let ((answer, seconds), _) = reserve.spend_on(timed)?;
        let tuples = match answer {
            // The words are the server's own.
            Err(error) if error.to_string().contains("statement timeout") => None,
            answer => Some(answer.context("the server's query failed")?),
        };
        let server = ServerTrial { in_effect, timed_out: tuples.is_none(), ..ServerTrial::default() };
        Ok(Trial { seconds, counts: Counts::Query { data, tuples, server }, ..Trial::default() })
    }
}
