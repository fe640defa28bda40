//! `checkup`, and comparing checkups.

use crate::faults::denying;
use crate::reports::FIXTURES;
use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::Disk;
use crate::support::fio::Fio;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

const QUICK: &str = "--size 16M --time 100ms --repeat 1 --warmup 0s";
const CLOUD: Model = Model { channels: 8, flush_ms: 3.0, ..Model::NEAR };

fn verdict(record: &Value) -> &str {
    finding(record, "verdict")["text"].as_str().unwrap()
}

#[test]
fn a_volume_of_known_truth_gets_its_figures_and_advice_that_works() {
    timed(|speed| {
        let fio = need!(Fio::find());
        let disk = need!(Disk::modelled(CLOUD, 0));
        let dir = &disk.dir;
        let flags = "--size 200M --budget 100s --table-size 800GiB --price '$80/month' --require iops>2000";
        let ended =
            disk.run(&format!("checkup {disk} {flags} --json {dir}/a.json --prometheus {dir}/a.prom")).succeeds();
        let (record, report) = (dir.json("a.json"), ended.out);
        let checkup = &record["checkup"];
        speed.within(&checkup["mb_per_s"]["mean"], 186.0..206.0);
        speed.within(&checkup["iops"]["mean"], 3720.0..4100.0);
        speed.within(&checkup["read_latency"]["p50_us"], 2000.0..1.1 * fio.read_us(&disk));
        speed.within(&checkup["commit_latency"]["p50_us"], 5000.0..1.1 * 1e6 / fio.commits_per_s(&disk));
        speed.within(&checkup["scan_seconds"]["best"], 4170.0..4620.0);
        assert!(
            number(&checkup["scan_seconds"]["present"]) > 7000.0 && checkup["requirements"][0]["met"] == true,
            "{report}"
        );
        speed.within(
            &checkup["read_latency_during_scan"]["p50_us"],
            number(&checkup["read_latency"]["p50_us"])..f64::INFINITY,
        );
        assert_has(&ended.err, "will try other readahead values");
        for part in ["for each 1,000 IOPS", "for the reading alone", "burst allowance"] {
            assert_has(&report, part);
        }
        // A line to paste is as long as the path in it.
        let fits = |line: &str| line.replace(&disk.to_string(), "/mnt").chars().count() <= 80;
        assert!(report.lines().all(fits), "{report}");
        assert_eq!((disk.readahead_kib(), names(disk.to_string())), (128, Vec::new()));
        sh(&format!("{} check metrics < {dir}/a.prom", need!(program("promtool")).display()));

        let advice = &record["advice"][0];
        if !speed.expect(advice["change"] == true, &report) {
            return;
        }
        assert_eq!(advice["tried"], true, "{report}");
        assert_has(&report, "Table scans then run");
        sh(&items(&advice["apply"]).iter().map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n"));
        seqscan(&format!("generate {disk}/t --size 200M")).succeeds();
        let after = seqscan(&format!("scan {disk}/t --engine sync {ONCE}")).record();

        // The model sets no rate for a small readahead: that depends on how the kernel overlaps its windows.
        speed.within(&advice["effect"]["ratio"], 1.5..6.0);
        let promised = number(&finding(&record, "readahead-change")["mb_per_s"]);
        speed.within(rate(&cases(&after)[0]), 160f64.max(0.9 * promised)..206f64.min(1.1 * promised));
    });
}

#[test]
fn a_gate_passes_a_second_checkup_of_the_same_volume_and_fails_a_slower_one() {
    timed(|speed| {
        let dir = Dir::new();
        let checkup = |disk: &Disk, label: &str| {
            let flags = "--size 200M --budget 20s --keep-readahead --require iops>2000";
            disk.run(&format!("checkup {disk} {flags} --label {label} --json {dir}/{label}.json"))
        };
        let disk = need!(Disk::modelled(CLOUD, 0));
        checkup(&disk, "first").succeeds();
        checkup(&disk, "again").succeeds();
        let fewer = need!(Disk::modelled(Model { channels: 2, ..CLOUD }, 0));
        assert_has(&checkup(&fewer, "fewer").exits(3).out, "a basic cloud volume has 3,000");

        let gate = |label: &str| {
            seqscan(&format!("compare {dir}/first.json {dir}/{label}.json --fail-slower 25%")).start().wait()
        };
        let same = gate("again");
        assert!(matches!(same.status, Some(0 | 3)), "{}", same.err);
        speed.expect(same.status == Some(0), &same.out);
        let slower = gate("fewer");
        assert!(matches!(slower.status, Some(0 | 3)), "{}", slower.err);
        speed.expect(slower.status == Some(3), &slower.out);
        speed.says(&slower.out, "For random reads, buy first:");
    });
}

#[test]
fn it_measures_what_it_can_as_a_stranger_in_a_container_and_on_a_read_only_mount() {
    let disk = need!(Disk::with_table(32));
    sh(&format!("chmod 777 {disk}; cp {BINARY} {}/seqscan", disk.dir));
    let stranger = |flags: &str| {
        command(&format!(
            "setpriv --reuid=54321 --regid=54321 --clear-groups {}/seqscan checkup {disk} {QUICK} {flags}",
            disk.dir
        ))
    };
    denying(&[libc::SYS_io_uring_setup], libc::EPERM, || {
        let (record, report) = stranger("").env("SEQSCAN_STATE_DIR", disk.dir.join("unwritable")).record_and_report();
        for figure in ["mb_per_s", "iops", "commits_per_s"] {
            assert!(number(&record["checkup"][figure]["mean"]) > 0.0);
        }
        assert!(record["checkup"]["scan_seconds"].is_null());
        assert_has(&report, "io_uring is not available");
        assert_has(&report, "Not measured: changing the readahead needs root");
    });
    sh(&format!("mount -o remount,ro {disk}"));
    let ended = stranger("--require commit-p99<1h --json -").exits(3);
    assert!(ended.json()["checkup"]["commit_latency"].is_null() && ended.json()["checkup"]["iops"].is_object());
    for part in ["Read-only file system", "--commit-dir", "could not be measured"] {
        assert_has(&ended.err, part);
    }
}

#[test]
fn a_data_directory_and_a_device_are_only_read() {
    let disk = need!(Disk::new(256));
    let cluster = Cluster::start_in(Some(disk.to_string()), need!(packaged()), "");
    cluster.table("t", 20_000);
    cluster.sql("CREATE INDEX wide ON t (id, filler) WITH (fillfactor = 30)");
    let size = cluster.number("SELECT pg_relation_size('t')");
    assert!(cluster.number("SELECT pg_relation_size('wide')") > size);
    for path in [cluster.to_string(), disk.to_string(), disk.device.clone()] {
        seqscan(&format!("checkup {path} --keep-readahead")).refuses("--allow-live");
    }
    cluster.stop();
    let state = || sh(&format!("find {cluster} -printf '%p %s %T@\\n' | sort | md5sum"));
    let before = state();
    let record = seqscan(&format!("checkup {cluster} {QUICK} --keep-readahead")).record();
    assert!(record["checkup"]["commits_per_s"].is_null() && record["checkup"]["scan_seconds"]["best"].is_number());
    assert_eq!((&record["run"]["table_bytes"], state()), (&size.into(), before));
    seqscan(&format!("checkup {cluster} --commit-dir {cluster}/pg_wal")).refuses("inside a PostgreSQL data directory");

    let line = format!("checkup {} {QUICK} --keep-readahead --allow-live --commit-dir {disk}", disk.device);
    let record = seqscan(&line).record();
    assert!(record["checkup"]["commits_per_s"].is_object() && record["checkup"]["iops"].is_object());
    assert!(record["checkup"]["fit"] != true, "most of that device was never written: {}", verdict(&record));
}

#[test]
fn an_interrupt_keeps_the_parts_that_finished() {
    let disk = need!(Disk::modelled(CLOUD, 0));
    let run = disk.run(&format!("checkup {disk} --size 64M --budget 20s --json {}/r.json", disk.dir)).start();
    wait_until("the readahead is being tried", || disk.readahead_kib() != 128);
    let report = run.interrupt(Signal::INT).out;
    let record = disk.dir.json("r.json");
    assert!(
        record["complete"] == false && record["checkup"]["commits_per_s"].is_object() && report.contains("IOPS"),
        "{report}"
    );
    assert_eq!((disk.readahead_kib(), names(disk.to_string())), (128, Vec::new()));
}

#[test]
fn after_sigkill_in_the_first_part_the_record_holds_the_trials_that_finished() {
    let (volume, dir) = (Dir::new(), Dir::new());
    let run = |line: &str| seqscan(line).env("SEQSCAN_STATE_DIR", dir.join("state"));
    // So many trials keep the first part going until it is killed.
    let flags = "--size 16M --time 50ms --repeat 2000 --warmup 0s --keep-readahead";
    let running = run(&format!("checkup {volume} {flags} --json {dir}/r.json")).start();
    wait_until("trials of the first part are saved", || {
        if !dir.join("r.json").exists() {
            return false;
        }
        let first = &dir.json("r.json")["parts"][0];
        first.is_object() && trials(first).len() >= 8
    });
    running.signal(Signal::KILL);
    running.wait();

    let record = dir.json("r.json");
    let [first] = items(&record["parts"]) else { panic!("not one part: {}", record["parts"]) };
    assert!(record["complete"] == false && first["complete"] == false && first["part"] == "scans");
    assert!(trials(first).len() >= 8 && trials(first).iter().all(|trial| number(&trial["bytes"]) > 0.0));
    assert_trials_follow_one_another(first);
    let opened = seqscan(&format!("report {dir}/r.json")).record();
    assert_eq!(trials(&opened["parts"][0]).len(), trials(first).len());

    assert_ne!(names(&*volume), [""; 0], "the killed run should have left its sample");
    run("restore").succeeds();
    assert_eq!([names(&*volume), names(dir.join("state"))], [[""; 0]; 2]);
}

/// The trials of each case are in the order in which they began, and no two of any cases began together.
fn assert_trials_follow_one_another(record: &Value) {
    let mut all = Vec::new();
    for case in cases(record) {
        let starts: Vec<f64> = items(&case["trials"]).iter().map(|trial| number(&trial["start_seconds"])).collect();
        assert!(starts.is_sorted(), "{starts:?}");
        all.extend(starts);
    }
    all.sort_by(f64::total_cmp);
    assert!(all[0] >= 0.0 && all.is_sorted_by(|earlier, later| earlier < later), "{all:?}");
}

#[test]
fn memory_gets_no_verdict_and_passes_no_requirement() {
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let ended = seqscan(&format!("checkup {QUICK} --require mb-per-s>1 --json -")).within(memory.path()).exits(3);
    assert!(ended.json()["checkup"]["fit"] == false && verdict(&ended.json()).contains("power cut"), "{}", ended.err);
}

#[test]
fn any_record_gives_valid_metrics_and_a_forecast() {
    let (promtool, dir) = (need!(program("promtool")), Dir::new());
    for file in names(FIXTURES) {
        seqscan(&format!("report {FIXTURES}/{file} --table-size 1TiB --prometheus {dir}/r.prom")).succeeds();
        assert!(dir.read("r.prom").contains("seqscan_complete{"));
        sh(&format!("{} check metrics < {dir}/r.prom", promtool.display()));
    }
    let record = seqscan(&format!("report {FIXTURES}/bench.json --table-size ' 1 tib'")).record();
    let seconds = 1_099_511.6 / number(rate(&cases(&record)[number(&record["best"]) as usize]));
    assert_within(&record["scan_seconds"]["best"], 0.999 * seconds..1.001 * seconds);
    assert_has(
        &seqscan(&format!("compare {FIXTURES}/bench.json --quote q 1 1 --table-size 1G")).succeeds().out,
        "17.9 min on q",
    );
}
