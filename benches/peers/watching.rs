//! `watch` beside fio and pgbench, and the sizes that `watch` and `compare` have to take.

use crate::setup::Bench;
use crate::support::cluster::Cluster;
use crate::support::disk::{Disk, XFS};
use crate::support::fio::Fio;
use crate::support::known_volumes::SOUND_DISK;
use crate::support::model::Model;
use crate::support::{Dir, command, history, number};
use crate::tools::{shell, timed_process};
use crate::truths::{Measure, Rows, goal, truth};
use anyhow::{Context, Result};
use serde_json::Value;

pub const ALL: [(&str, Measure); 3] = [
    ("watch: beside fio; then 1,000 checkups", beside_fio),
    ("watch: beside pgbench", beside_pgbench),
    ("watch: 31 days of 10 disks, at 1 min", month),
];
const RUNS: usize = 5;

fn record_of(bench: &Bench, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&shell(&format!("{}/seqscan {arguments} --json -", bench.root()))?.0)?)
}

fn percent_off(measured: &Value, truth: f64) -> f64 {
    100.0 * (number(measured) / truth - 1.0).abs()
}

fn beside_fio(bench: &Bench) -> Rows {
    let (fio, sadc) = (Fio::find().context("no fio")?, history::sadc().context("no sysstat")?);
    let disk = Disk::build(Some(SOUND_DISK), 5000, XFS).context("no model disk")?;
    let dir = Dir::new();
    let checkup = format!("{dir}/checkup.json");
    shell(&format!("{}/seqscan checkup {disk} --price 80/month --json {checkup}", bench.root()))?;
    shell(&format!("{}/seqscan generate {disk}/t --size 64M", bench.root()))?;
    let file = format!("{disk}/t/16384");

    let steady = "--rw=randrw --bs=16k --iodepth=16 --rate_iops=750,250";
    let (live, saved) = fio.beside(&file, steady, 11, || {
        (record_of(bench, &format!("watch {disk} --time 5s")), history::recorded(sadc, &dir, 5))
    });
    let mut rows = Vec::new();
    for (source, record) in [("live", live?), ("sysstat", record_of(bench, &format!("watch {disk} --from {saved}"))?)] {
        let demand = &record["demand"];
        let off = percent_off(&demand["iops"]["p50"], 1000.0).max(percent_off(&demand["mb_per_s"]["p50"], 16.384));
        rows.push(truth(&format!("{source}: IOPS and MB/s, % off"), off, 0.0..=5.0));
    }
    for (model, load, code) in [
        (SOUND_DISK, steady, "disk-has-room"),
        (SOUND_DISK, "--rw=randread --bs=8k --iodepth=64", "disk-at-cap"),
        (Model { latency_ms: 5.0, ..SOUND_DISK }, steady, "disk-slower"),
    ] {
        disk.change(model);
        let watch = || record_of(bench, &format!("watch {disk} --time 4s --against {checkup}"));
        let records: Result<Vec<Value>> = fio.beside(&file, load, 21, || (0..RUNS).map(|_| watch()).collect());
        let right = records?.iter().filter(|record| record["findings"][0]["code"] == code).count();
        rows.push(truth(&format!("`{code}`, of {RUNS} runs"), right as f64, RUNS as f64..=RUNS as f64));
    }

    let all = vec![checkup; 1000].join(" ");
    let (_, [_, seconds, mib]) =
        timed_process(&format!("{}/seqscan compare {all} --json {dir}/all.json", bench.root()))?;
    rows.extend([goal("`compare`, seconds", seconds, 0.0..=10.0), goal("`compare`, MiB", mib, 0.0..=1024.0)]);
    Ok(rows)
}

fn beside_pgbench(bench: &Bench) -> Rows {
    let disk = Disk::build(Some(SOUND_DISK), 1500, XFS).context("no model disk")?;
    let cluster = Cluster::start_in(Some(disk.to_string()), bench.tools.clone().into(), "");
    cluster.tool("pgbench -qi -s 20");
    let _load = command(&cluster.line("pgbench -c 4 -R 200 -T 45")).start();
    std::thread::sleep(std::time::Duration::from_secs(2));
    let iostat = command(&format!("iostat -dy -o JSON {} 40 1", disk.device)).start();
    let watch = format!("{}/seqscan watch {disk} --time 40s --json -", bench.root());
    // bash gives the CPU time in thousandths of a second.
    let (out, err) = shell(&format!("bash -c 'TIMEFORMAT=\"%U %S\"; time {watch}'"))?;
    let cpu_seconds: f64 = err.lines().last().unwrap_or_default().split(' ').flat_map(str::parse::<f64>).sum();
    let demand = &serde_json::from_str::<Value>(&out)?["demand"];
    let theirs = &iostat.wait().json()["sysstat"]["hosts"][0]["statistics"][0]["disk"][0];
    let mb_per_s = (number(&theirs["kB_read/s"]) + number(&theirs["kB_wrtn/s"])) * 1024.0 / 1e6;
    Ok(vec![
        truth("IOPS, % off `iostat`", percent_off(&demand["iops"]["mean"], number(&theirs["tps"])), 0.0..=5.0),
        truth("MB/s, % off `iostat`", percent_off(&demand["mb_per_s"]["mean"], mb_per_s), 0.0..=5.0),
        goal("thousandths of a core", 1000.0 * cpu_seconds / 40.0, 0.0..=5.0),
    ])
}

fn month(bench: &Bench) -> Rows {
    let dir = Dir::new();
    let mut line = format!("{}/seqscan watch --device loop3", bench.root());
    for number in 0..31 {
        let day = history::day(number, 60, 10, |second| (100.0 + (second % 997) as f64, 1.25));
        line += &format!(" --from {}", dir.write(&format!("{number}.json"), day));
    }
    let (_, [_, seconds, _]) = timed_process(&line)?;
    Ok(vec![goal("seconds", seconds, 0.0..=5.0)])
}
