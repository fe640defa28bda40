//! Forecasts and advice, against a cold `count(*)` on the real server and the same disk.

use crate::setup::{Bench, check_interrupt};
use crate::support::cluster::{self, Cluster};
use crate::support::disk::{Disk, XFS};
use crate::support::model::Model;
use crate::support::sh;
use crate::tools::shell;
use crate::truths::{Row, goal, truth};
use anyhow::{Context, Result};
use serde_json::Value;
use std::time::Instant;

pub const VERSIONS: [u32; 3] = [15, 17, 18];
pub const TABLES_MIB: [u64; 2] = [500, 4096];
const DISKS: [(&str, Model); 3] = [("near", Model::NEAR), ("far", Model::FAR), ("spinning", Model::SPINNING)];
/// It serves one request at a time, and a random page takes about four times as long as one of a scan.
const SUITS_THE_DEFAULTS: Model = Model { mb_per_s: 25.0, latency_ms: 1.0, channels: 1, ..Model::NEAR };
const READAHEADS_KIB: [u64; 2] = [128, 4096];
const SAMPLE_MIB: u64 = 1024;
/// The cluster's own files, and the filesystem's.
const SPARE_MIB: u64 = 700;
/// Rows of 100 characters fill a mebibyte with this many.
const ROWS_PER_MIB: u64 = 128 * 61;

pub fn name(version: u32, table_mib: u64) -> String {
    format!("server: {table_mib} MiB on PostgreSQL {version}")
}

/// Makes the table, and gives its first file and its size.
fn load(cluster: &Cluster, table_mib: u64) -> (String, u64) {
    cluster.restart("wal_level=minimal\nmax_wal_senders=0");
    cluster.sql(&format!(
        "BEGIN; CREATE TABLE t (payload text); COPY t FROM PROGRAM 'yes {} | head -n {}' (FREEZE); COMMIT;
         ANALYZE t; CHECKPOINT;",
        "x".repeat(100),
        table_mib * ROWS_PER_MIB
    ));
    (cluster.file_of("t"), cluster.number("SELECT pg_relation_size('t')"))
}

/// A new server has empty buffers, and I/O workers that have yet to open the files.
fn real_mb_per_s(cluster: &Cluster, first_file: &str, bytes: u64) -> Result<f64> {
    cluster.restart("");
    sh(&format!("for file in {first_file} {first_file}.*; do dd if=$file iflag=nocache count=0 || true; done"));
    // Connecting, and loading the catalogs, are no part of the scan.
    let printed = cluster.sql("EXPLAIN SELECT count(*) FROM t;\n\\timing on\nSELECT count(*) FROM t;");
    let ms = printed.rsplit_once("Time: ").and_then(|(_, time)| time.split(' ').next()?.parse::<f64>().ok());
    Ok(bytes as f64 / 1e3 / ms.context("psql gave no time")?)
}

/// `scan --postgres` on a sample. It gives one row for each disk and readahead, with how far seqscan was off, in percent.
pub fn measure(bench: &Bench, version: u32, table_mib: u64) -> Result<Vec<Row>> {
    let bin = cluster::of_version(version).context("that version of PostgreSQL is not installed")?;
    let disk = Disk::build(Some(Model::INSTANT), table_mib + SAMPLE_MIB + SPARE_MIB, XFS).context("no model disk")?;
    shell(&format!("{}/seqscan generate {disk}/sample --size {SAMPLE_MIB}MiB", bench.root()))?;
    let cluster = Cluster::start_in(Some(disk.to_string()), bin, "");
    let (first_file, bytes) = load(&cluster, table_mib);
    let mut rows = Vec::new();
    for (kind, model) in DISKS {
        disk.change(model);
        for kib in READAHEADS_KIB {
            check_interrupt()?;
            disk.set("queue/read_ahead_kb", kib);
            let real = real_mb_per_s(&cluster, &first_file, bytes)?;
            let (out, _) = shell(&format!(
                "{}/seqscan scan {disk}/sample --postgres {version} --table-size {bytes} --time 3s --repeat 2 --warmup 0s --json -",
                bench.root()
            ))?;
            let record: Value = serde_json::from_str(&out)?;
            let ours = record["cases"][0]["summary"]["mb_per_s"]["mean"].as_f64().context("no rate")?;
            let figure = format!("{kind}, readahead {kib} KiB: {ours:.1} MB/s against {real:.1}, % off");
            rows.push(truth(&figure, 100.0 * (ours / real - 1.0).abs(), 0.0..=15.0));
        }
    }
    disk.change(Model::INSTANT);
    Ok(rows)
}

/// On the local disk the CPU is the limit, so this tests the ceiling that a checkup gives.
pub fn ceiling(bench: &Bench) -> Result<Vec<Row>> {
    let root = bench.root();
    let mut rows = Vec::new();
    for version in VERSIONS {
        let bin = cluster::of_version(version).context("that version of PostgreSQL is not installed")?;
        let bindir = format!("--bindir {} --json -", bin.display());
        let (checkup, _) =
            shell(&format!("{root}/seqscan checkup {root} --keep-readahead --budget 100s --table-size 2GiB {bindir}"))?;
        let checkup: Value = serde_json::from_str(&checkup)?;
        let forecast = checkup["checkup"]["postgres"]["mb_per_s"]["present"].as_f64().context("no forecast")?;
        // `pg` times the real query on a table like the checkup's own. It turns parallel workers off unless it is asked.
        let defaults = if version >= 18 { "--io-method worker" } else { "" };
        let (pg, _) = shell(&format!(
            "{root}/seqscan pg --scratch {root} --size 2GiB --repeat 5 --set max_parallel_workers_per_gather=2 {defaults} {bindir}"
        ))?;
        let pg: Value = serde_json::from_str(&pg)?;
        let query = pg["cases"].as_array().and_then(|cases| cases.last()).context("no cases")?;
        let real = query["summary"]["mb_per_s"]["mean"].as_f64().context("no rate")?;
        let figure = format!("PostgreSQL {version}: {forecast:.0} MB/s against {real:.0}, % off");
        rows.push(goal(&figure, 100.0 * (forecast / real - 1.0).abs(), 0.0..=25.0));
    }
    Ok(rows)
}

/// The record of `advise` with no flags but these, and the seconds that it took.
fn advise(bench: &Bench, disk: &Disk, flags: &str) -> Result<(Value, f64)> {
    let start = Instant::now();
    let (root, tools) = (bench.root(), &bench.tools);
    let (report, _) =
        shell(&format!("{root}/seqscan advise {disk} --bindir {tools} {flags} --json {root}/advise.json"))?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{report}");
    Ok((serde_json::from_str(&std::fs::read_to_string(format!("{root}/advise.json"))?)?, seconds))
}

/// The advice is given to another server, with another table. One of 1 to 8 GiB is the hardest, for its chunks.
pub fn advice_helps(bench: &Bench, table_mib: u64) -> Result<Vec<Row>> {
    let model = Model { mb_per_s: 400.0, latency_ms: 4.0, ..Model::NEAR };
    let disk = Disk::build(Some(model), 3000, XFS).context("no model disk")?;
    let conf = format!("{}/advised.conf", bench.root());
    let (record, seconds) = advise(bench, &disk, &format!("--conf {conf}"))?;

    disk.change(Model::INSTANT);
    let cluster = Cluster::start_in(Some(disk.to_string()), bench.tools.clone().into(), "");
    let (first_file, bytes) = load(&cluster, table_mib);
    disk.change(model);
    let before = real_mb_per_s(&cluster, &first_file, bytes)?;
    for line in record["advice"][0]["apply"].as_array().context("no advice on the readahead")? {
        shell(line.as_str().unwrap_or_default())?;
    }
    cluster.restart(&format!("include '{conf}'"));
    let after = real_mb_per_s(&cluster, &first_file, bytes)?;
    let figure = format!("its scan goes from {before:.0} to {after:.0} MB/s, % of the disk");
    Ok(vec![truth(&figure, 100.0 * after / model.mb_per_s, 85.0..=102.0), truth("seconds", seconds, 0.0..=600.0)])
}

pub fn no_advice(bench: &Bench) -> Result<Vec<Row>> {
    let disk = Disk::build(Some(SUITS_THE_DEFAULTS), 1000, XFS).context("no model disk")?;
    let (record, seconds) = advise(bench, &disk, "")?;
    let changes = record["advice"].as_array().into_iter().flatten().filter(|advice| advice["change"] == true);
    let names: Vec<&str> = changes.filter_map(|advice| advice["setting"].as_str()).collect();
    let figure = format!("changes advised {names:?}");
    Ok(vec![truth(&figure, names.len() as f64, 0.0..=0.0), truth("seconds", seconds, 0.0..=600.0)])
}
