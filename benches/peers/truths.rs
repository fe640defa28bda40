//! Figures that have a true value or a fixed target: whole runs with no flags, on disks of known speed.

use crate::setup::Bench;
use crate::support::model::{Model, Server};
use crate::tools::shell;
use anyhow::{Context, Result};
use serde_json::Value;
use std::ops::RangeInclusive;
use std::time::Instant;

pub type Rows = Result<Vec<Row>>;
pub type Measure = fn(&Bench) -> Rows;

pub const ALL: [(&str, Measure); 16] = [
    ("model: 20 ms, 256 channels, 450 MB/s", |bench| fills(bench, &[Model::FAR], true, 0.95)),
    ("model: 2 ms, 64 channels, 200 MB/s", |bench| fills(bench, &[Model::NEAR], true, 0.95)),
    ("model: spinning, 100 MB/s", |bench| fills(bench, &[Model::SPINNING], true, 0.95)),
    ("model: raw device, 200 MB/s", |bench| fills(bench, &[Model::NEAR], false, 0.95)),
    ("model: two disks of 100 MB/s", |bench| fills(bench, &[Model { mb_per_s: 100.0, ..Model::NEAR }; 2], true, 0.9)),
    ("cgroup: 131 MB/s and 3,000 IOPS", capped),
    ("neighbours: `--max-rate 50MB/s`", |bench| {
        let (record, _) = run(bench, "", &format!("scan {}:0-256MiB --max-rate 50MB/s", bench.table()))?;
        Ok(vec![truth("MB/s", number(&record["cases"][0]["summary"]["mb_per_s"]["mean"])?, 49.0..=51.0)])
    }),
    ("neighbours: commits at 2 ms, with 3 ms flushes", commits),
    ("neighbours: 200 reads a second at 2 ms and 200 MB/s", neighbours),
    ("checkup: 2 ms, 8 channels, 200 MB/s, 3 ms flushes", checkup),
    ("settling: the local disk", |bench| {
        let (mut times, mut margins) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let (record, seconds) = run(bench, &format!("cd {};", bench.root()), "bench")?;
            let versus = &crate::support::finding(&record, "async-gain")["versus"];
            margins.push(100.0 * (number(&versus["high"])? / number(&versus["ratio"])? - 1.0));
            times.push(seconds);
        }
        times.sort_by(f64::total_cmp);
        margins.sort_by(f64::total_cmp);
        Ok(vec![
            goal("`bench`, seconds in all, median of three", times[1], 0.0..=60.0),
            goal("its headline ratio, ± %", margins[1], 0.0..=10.0),
        ])
    }),
    ("settling: three cases on a model disk", |bench| {
        let disk = Disk::new(bench, Some(Model::NEAR), true)?;
        let mut rows = Vec::new();
        for (trials, flags) in [("passes over 256 MiB", ""), ("trials of 500 ms", "--time 500ms")] {
            let line = format!("scan {}/16384:0-256MiB --block-size 256k --depth 8,16,1 {flags}", disk.data);
            let (record, seconds) = run(bench, "", &line)?;
            let right = [(1, "same"), (2, "slower")].into_iter();
            let right = right.filter(|&(case, verdict)| record["cases"][case]["versus_baseline"]["verdict"] == verdict);
            rows.push(goal(&format!("{trials}, seconds in all"), seconds, 0.0..=30.0));
            rows.push(truth("right verdicts, of 2", right.count() as f64, 2.0..=2.0));
        }
        Ok(rows)
    }),
    ("settling: identical cases on the local disk", identical),
    ("24 cold read(2) trials", |bench| {
        let (record, _) = run(bench, "", &format!("scan {} --engine sync --repeat 24", bench.table()))?;
        let cost = |trial: &Value| Some(trial["cpu_seconds"].as_f64()? / trial["bytes"].as_f64()?);
        let costs: Vec<f64> = record["cases"][0]["trials"].as_array().into_iter().flatten().filter_map(cost).collect();
        let least = costs.iter().copied().reduce(f64::min).context("no trials")?;
        let slowed = costs.iter().filter(|&&cost| cost > 2.5 * least).count();
        Ok(vec![goal("trials over 2.5× the least CPU per byte", slowed as f64, 0.0..=1.0)])
    }),
    ("100,000 files", |bench| {
        let line = format!("bench {} --repeat 2 --time 200ms --warmup 0s", bench.small_files(100_000)?);
        Ok(vec![goal(
            "`bench --repeat 2 --time 200ms --warmup 0s`, seconds in all",
            run(bench, "", &line)?.1,
            0.0..=5.0,
        )])
    }),
    ("a million files", |bench| {
        let line = format!("bench {}", bench.small_files(1_000_000)?);
        Ok(vec![goal("`bench`, seconds in all", run(bench, "", &line)?.1, 0.0..=150.0)])
    }),
];

pub struct Row {
    figure: String,
    pub value: f64,
    wanted: RangeInclusive<f64>,
    /// Whether the range follows from how the disk was made. Otherwise it is a goal, which a slow machine may miss.
    is_truth: bool,
}

impl Row {
    fn is_met(&self) -> bool {
        self.wanted.contains(&self.value)
    }

    pub fn is_untrue(&self) -> bool {
        self.is_truth && !self.is_met()
    }
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (low, high) = self.wanted.clone().into_inner();
        let target = if low == 0.0 {
            format!("≤ {high}")
        } else {
            let decimals = usize::from(low < 20.0);
            format!("{low:.decimals$}–{high:.decimals$}")
        };
        let verdict = if self.is_met() {
            "met"
        } else if self.is_truth {
            "wrong"
        } else {
            "missed"
        };
        write!(f, "{} | {:.1} | {target} | {verdict} |", self.figure, self.value)
    }
}

/// A figure whose right value is known. A miss fails the benchmark.
pub fn truth(figure: &str, value: f64, wanted: RangeInclusive<f64>) -> Row {
    Row { figure: figure.into(), value, wanted, is_truth: true }
}

/// A figure that depends on the machine or on chance. A miss is only reported.
pub fn goal(figure: &str, value: f64, wanted: RangeInclusive<f64>) -> Row {
    Row { figure: figure.into(), value, wanted, is_truth: false }
}

/// The record, and the seconds that the process took.
fn run(bench: &Bench, first: &str, arguments: &str) -> Result<(Value, f64)> {
    let start = Instant::now();
    let (out, _) = shell(&format!("{first} exec {}/seqscan {arguments} --json -", bench.root()))?;
    Ok((serde_json::from_str(&out)?, start.elapsed().as_secs_f64()))
}

fn best(record: &Value) -> Result<&Value> {
    Ok(&record["cases"][record["best"].as_u64().context("nothing was read from storage")? as usize])
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("a figure is missing")
}

/// A loop device with a GiB of data. Dropping it undoes everything.
struct Disk {
    /// The table, or the device if it has no filesystem.
    data: String,
    device: String,
    undo: Vec<String>,
    _server: Option<Server>,
    _home: tempfile::TempDir,
}

impl Disk {
    fn new(bench: &Bench, model: Option<Model>, formatted: bool) -> Result<Self> {
        let home = tempfile::tempdir_in(bench.root().to_string())?;
        let (path, megabytes) = (home.path().display().to_string(), if formatted { 1400 } else { 1024 });
        shell(&format!("mkdir {path}/disk {path}/mount; truncate -s {megabytes}M {path}/disk/image"))?;
        let server = model.map(|model| Server::start(model, &home.path().join("disk"), megabytes << 20)).transpose()?;
        let undo = if server.is_some() { vec![format!("umount {path}/disk")] } else { Vec::new() };
        let device = shell(&format!("losetup -f --show --direct-io=on {path}/disk/image"))?.0.trim().to_string();
        let mut disk = Self { data: device.clone(), device: device.clone(), undo, _server: server, _home: home };
        disk.undo.push(format!("losetup -d {device}"));
        if formatted {
            shell(&format!("mkfs.xfs -q {device}; mount {device} {path}/mount"))?;
            disk.undo.push(format!("umount {path}/mount"));
            disk.data = format!("{path}/mount/t");
            shell(&format!("{}/seqscan generate {} --size 1GiB", bench.root(), disk.data))?;
        } else {
            shell(&format!("dd if={} of={device} bs=8M oflag=direct", bench.table()))?;
        }
        Ok(disk)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Not through `shell`, which does nothing after an interrupt. Each step may find the last still under way.
        for step in self.undo.iter().rev() {
            let patient = format!("for _ in $(seq 100); do {step} 2>/dev/null && exit; sleep 0.1; done; {step}");
            std::process::Command::new("sh").args(["-c", &patient]).status().ok();
        }
    }
}

fn fills(bench: &Bench, models: &[Model], formatted: bool, share: f64) -> Rows {
    let disks = models.iter().map(|&model| Disk::new(bench, Some(model), formatted)).collect::<Result<Vec<_>>>()?;
    let paths = disks.iter().map(|disk| disk.data.as_str()).collect::<Vec<_>>().join(" ");
    let mb_per_s: f64 = models.iter().map(|model| model.mb_per_s).sum();
    let mut rows = Vec::new();
    for command in ["scan", "bench"] {
        let (record, _) = run(bench, "", &format!("{command} {paths}"))?;
        let case = best(&record)?;
        rows.push(truth(
            &format!("`{command}`, MB/s"),
            number(&case["summary"]["mb_per_s"]["mean"])?,
            share * mb_per_s..=1.02 * mb_per_s,
        ));
        if command == "scan" && formatted && mb_per_s == Model::NEAR.mb_per_s && models.len() == 1 {
            let in_flight = number(&case["settings"]["depth"])? * number(&case["settings"]["block_size"])?;
            rows.push(goal("MiB in flight", in_flight / 1_048_576.0, 0.0..=2.0));
        }
    }
    Ok(rows)
}

fn checkup(bench: &Bench) -> Rows {
    let disk = Disk::new(bench, Some(Model { channels: 8, flush_ms: 3.0, ..Model::NEAR }), true)?;
    let setra = format!("blockdev --setra 256 {};", disk.device);
    let (record, seconds) =
        run(bench, &setra, &format!("checkup {0}/16384 --commit-dir {0} --table-size 800GiB", disk.data))?;
    let of = |figure: &str, part: &str| number(&record["checkup"][figure][part]);
    Ok(vec![
        goal("seconds in all", seconds, 0.0..=180.0),
        truth("MB/s", of("mb_per_s", "mean")?, 190.0..=210.0),
        truth("IOPS", of("iops", "mean")?, 3800.0..=4200.0),
        truth("writes, MB/s", of("write_mb_per_s", "mean")?, 190.0..=210.0),
        truth("writes, IOPS", of("write_iops", "mean")?, 3800.0..=4200.0),
        truth("seconds for 800 GiB", of("scan_seconds", "best")?, 4080.0..=4510.0),
        truth("a random read, ms", of("read_latency", "p50_us")? / 1e3, 1.96..=2.4),
        truth("a commit, ms", of("commit_latency", "p50_us")? / 1e3, 4.77..=5.83),
    ])
}

fn commits(bench: &Bench) -> Rows {
    let disk = Disk::new(bench, Some(Model { flush_ms: 3.0, ..Model::NEAR }), true)?;
    let (record, _) = run(bench, "", &format!("commit {} --method fdatasync", disk.data))?;
    let (theirs, _) = shell(&format!(
        "{}/pg_test_fsync -s 2 -f {}/wal | awk '$1 == \"fdatasync\" && !seen++ {{ print $2 }}'",
        bench.tools, disk.data
    ))?;
    let summary = &record["cases"][0]["summary"];
    Ok(vec![
        truth("median, ms", number(&summary["latency"]["p50_us"])? / 1e3, 4.77..=5.83),
        truth(
            "commits a second, % of `pg_test_fsync`",
            100.0 * number(&summary["requests_per_s"])? / theirs.trim().parse::<f64>()?,
            90.0..=110.0,
        ),
    ])
}

fn neighbours(bench: &Bench) -> Rows {
    let disk = Disk::new(bench, Some(Model::NEAR), true)?;
    let ms =
        |case: &Value, name: &str| number(&case["summary"]["foreground"]["reads"]["latency"][name]).map(|us| us / 1e3);
    let (fixed, _) =
        run(bench, "", &format!("impact {} --read-rate 200 --block-size 512k --depth 8 --repeat 2", disk.data))?;
    let (record, seconds) = run(bench, "", &format!("impact {} --max-p99 10ms", disk.data))?;
    let gentle = &record["cases"][record["impact"]["gentle"].as_u64().context("no scan was gentle")? as usize];
    let command = record["impact"]["command"].as_str().context("no command")?;
    let (theirs, _) = shell(&format!(
        "{}/{command} --warmup 12s >/dev/null 2>&1 & sleep 1
        {}/fio --readonly --output-format=json --name=n --filename={}/16384 --rw=randread --bs=8k --direct=1 \
            --ioengine=io_uring --iodepth=32 --rate_iops=200 --rate_process=poisson --runtime=10; wait",
        bench.root(),
        bench.tools,
        disk.data
    ))?;
    let theirs =
        number(&serde_json::from_str::<Value>(&theirs)?["jobs"][0]["read"]["clat_ns"]["percentile"]["99.000000"])?;
    Ok(vec![
        truth("median when idle, ms", ms(&fixed["cases"][0], "p50_us")?, 1.87..=2.53),
        truth("median behind 512 KiB ×8, ms", ms(&fixed["cases"][1], "p50_us")?, 17.4..=23.6),
        goal("`impact --max-p99 10ms`, seconds in all", seconds, 0.0..=120.0),
        goal("its gentle scan, MB/s", number(&gentle["summary"]["mb_per_s"]["mean"])?, 160.0..=204.0),
        truth("the p99 beside that, ms", ms(gentle, "p99_us")?, 0.0..=10.0),
        truth("the same as fio sees it, ms", theirs / 1e6, 0.0..=10.0),
    ])
}

/// Three cases that differ only in a run length, which does nothing to a sequential scan that never meets its count.
fn identical(bench: &Bench) -> Rows {
    const SWEEPS: u32 = 40;
    let line = format!(
        "scan {} --depth 8 --run-length 1,2,3 --count 1000000 --time 40ms --warmup 0s --budget 4s",
        bench.table()
    );
    let (mut winners, mut covered) = (0, 0);
    for _ in 0..SWEEPS {
        let (record, _) = run(bench, "", &line)?;
        let gaps = [1, 2].map(|case| &record["cases"][case]["versus_baseline"]);
        winners += u32::from(gaps.iter().any(|gap| gap["verdict"] == "faster" || gap["verdict"] == "slower"));
        for gap in gaps {
            covered += u32::from((number(&gap["low"])?..=number(&gap["high"])?).contains(&1.0));
        }
    }
    Ok(vec![
        goal(
            &format!("% of {SWEEPS} sweeps that name a winner"),
            f64::from(100 * winners) / f64::from(SWEEPS),
            0.0..=5.0,
        ),
        goal("% of intervals that cover 1", f64::from(50 * covered) / f64::from(SWEEPS), 93.0..=100.0),
    ])
}

fn capped(bench: &Bench) -> Rows {
    let mut disk = Disk::new(bench, None, true)?;
    let numbers = format!("$(cat /sys/block/{}/dev)", disk.device.trim_start_matches("/dev/"));
    let version_1 = std::path::Path::new("/sys/fs/cgroup/blkio").exists();
    let cgroup =
        format!("/sys/fs/cgroup/{}seqscan-bench-{}", if version_1 { "blkio/" } else { "" }, std::process::id());
    let caps = if version_1 {
        format!(
            "echo {numbers} 131072000 > blkio.throttle.read_bps_device; echo {numbers} 3000 > blkio.throttle.read_iops_device"
        )
    } else {
        format!("echo {numbers} rbps=131072000 riops=3000 > io.max")
    };
    disk.undo.push(format!("rmdir {cgroup}"));
    shell(&format!("mkdir {cgroup}; cd {cgroup}; {caps}"))?;
    let named = |(line, kind, limit, within): (&str, &str, f64, f64)| {
        let (record, _) = run(bench, &format!("echo $$ > {cgroup}/cgroup.procs;"), &format!("{line} {}", disk.data))?;
        let cap = &best(&record)?["summary"]["cap"];
        let value = if cap["kind"] == kind { number(&cap["value"])? } else { f64::NAN };
        Ok(truth(
            &format!("`{line}`, the {kind} cap that it names"),
            value,
            (1.0 - within) * limit..=(1.0 + within) * limit,
        ))
    };
    let runs = [
        ("scan", "throughput", 131.072, 0.03),
        ("bench", "throughput", 131.072, 0.03),
        ("scan --pattern random --time 2s", "iops", 3000.0, 0.05),
    ];
    runs.into_iter().map(named).collect()
}
