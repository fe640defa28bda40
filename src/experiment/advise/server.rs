//! The scratch server of `advise`: the changes that it can take, and the queries that they are tried on.

use super::trying::{Candidate, Server};
use crate::analysis::changes::Query;
use crate::analysis::planner::CONCURRENCY;
use crate::exit::refusal;
use crate::experiment::lab::Lab;
use crate::experiment::page_cost::planner;
use crate::experiment::scratch;
use crate::interrupt;
use crate::postgres::load::Shape;
use crate::postgres::scratch::Cluster;
use crate::postgres::table::Table;
use crate::record::{Part, Trial};
use crate::settings::{Chosen, KeyRange, Keys, QueryPlan, QuerySettings, Readahead, Task};
use crate::volume::Volume;
use crate::workload::query;
use crate::workload::range::KeyedTable;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

const SHOWN: [&str; 5] = ["io_method", "io_workers", "io_combine_limit", CONCURRENCY, "random_page_cost"];
const PARALLEL_WORKERS: &str = "max_parallel_workers_per_gather";
/// A bitmap scan or an index scan should take about this long at the defaults.
const RANGE_SECONDS: f64 = 0.5;
/// It fetches at least so many rows, which a deep queue needs to show its worth. That many also show its pace.
const FEWEST_ROWS: f64 = 64.0;
/// With more than this share of the rows, about one page in twenty, the pages would no longer be far apart.
const LARGEST_SHARE: f64 = 0.0008;

pub struct ScratchServer {
    /// It holds the device's readahead, which goes back as this is dropped.
    scanner: Scanner,
    keyed: KeyedTable,
    table: Table,
}

impl ScratchServer {
    pub fn load(lab: &mut Lab, directory: &Path, bindir: &Path, bytes: u64) -> Result<Self> {
        let cluster = scratch::cluster(lab, directory, bindir.into(), (Shape::Keyed, bytes), &[])?;
        let (keyed, table) = KeyedTable::of(cluster, bytes)?;
        lab.record.server = Some(table.facts(true, SHOWN));
        let sets_readahead = lab.record.finished(Part::Readahead).is_some();
        let scanner = Scanner::new(Volume::new(&table.files)?, Coverage::Whole, sets_readahead)?;
        Ok(Self { scanner, keyed, table })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.keyed.cluster
    }

    /// The changes that this version has, each on the queries that it can matter to. For each choice the mildest
    /// comes first: a small value, and one that needs no restart.
    pub fn candidates(&mut self, lab: &mut Lab) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        let mut add = |name: &str, values: &[&str], on: &'static [Query]| {
            candidates.extend(values.iter().map(|value| Candidate { change: Chosen::server(name, value), on }));
        };
        let both = &[Query::Scan, Query::Bitmap];
        match self.table.major_version() {
            18.. => {
                add("io_workers", &["8", "16", "32"], both);
                add("io_method", &["sync"], both);
                match self.check_io_uring() {
                    Ok(()) => add("io_method", &["io_uring"], both),
                    Err(why) => lab.leave_out("io_method io_uring", &why),
                }
                add("io_combine_limit", &["256kB", "1MB"], both);
                add(CONCURRENCY, &["64"], both);
            }
            // Before 18, only scans join their reads, and only bitmap scans prefetch.
            version => {
                if version == 17 {
                    add("io_combine_limit", &["256kB"], &[Query::Scan]);
                }
                add(CONCURRENCY, &["4", "16", "64", "256"], &[Query::Bitmap]);
            }
        }
        interrupt::check()?;
        Ok(candidates)
    }

    fn check_io_uring(&mut self) -> Result<()> {
        let methods = self.table.settings.get("io_method").and_then(|setting| setting.choices.clone());
        if !methods.unwrap_or_default().iter().any(|method| method == "io_uring") {
            return Err(refusal!("this build of PostgreSQL lacks it"));
        }
        self.keyed.cluster.restart(&[("io_method".into(), "io_uring".into())].into())
    }

    /// One query of each kind, at the default settings.
    pub fn queries(&mut self) -> Result<Vec<QuerySettings>> {
        let page_size = self.table.page_size();
        let mut queries = vec![QuerySettings::new(page_size, Task::Count)];
        for plan in [QueryPlan::Bitmap, QueryPlan::Index] {
            let of_share = |share| {
                QuerySettings::new(page_size, Task::Range { rows: KeyRange { keys: Keys::Shuffled, share }, plan })
            };
            let least = (FEWEST_ROWS / self.keyed.rows as f64).min(0.5);
            let seconds = self.measure(&of_share(least))?.seconds;
            queries.push(of_share((least * RANGE_SECONDS / seconds).min(LARGEST_SHARE).max(least)));
        }
        Ok(queries)
    }

    /// Runs the planner's experiment with these changes in place, since they decide what a page costs.
    pub fn time_plans(&mut self, lab: &mut Lab, changes: &[Chosen]) -> Result<()> {
        let held = self.with(&QuerySettings::new(self.table.page_size(), Task::Count), changes);
        let usual = self.keyed.cluster.usual.clone();
        self.keyed.cluster.usual.extend(held.server);
        self.scanner.set_readahead(held.readahead)?;
        self.keyed.cluster.restart(&BTreeMap::new())?;
        let effort = planner::effort(lab)?;
        let ended = planner::time_plans(lab, &mut self.keyed, &self.table, effort, &[]);
        self.keyed.cluster.usual = usual;
        self.scanner.set_readahead(Readahead::NONE)?;
        ended
    }
}

impl Server for ScratchServer {
    fn with(&self, query: &QuerySettings, changes: &[Chosen]) -> QuerySettings {
        let mut changed = query.clone().choosing(changes);
        self.table.allow_combine_limit(&mut changed);
        changed
    }

    /// The server is restarted for each, so that its buffers are empty and its files are opened anew.
    fn measure(&mut self, query: &QuerySettings) -> Result<Trial> {
        self.scanner.set_readahead(query.readahead)?;
        if query.task != Task::Count {
            return self.keyed.measure(query, None);
        }
        self.keyed.cluster.restart(&query.server)?;
        // `pg` turns parallel workers off unless it is asked, but these are the server's defaults.
        let workers = self.table.setting(PARALLEL_WORKERS).unwrap_or_default();
        let parallel = [(PARALLEL_WORKERS.into(), workers.into())].into();
        query::measure(&self.keyed.cluster.connector(), &self.table, &self.scanner.volume, query, &parallel)
    }
}
