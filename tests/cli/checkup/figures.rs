//! The figures, the advice and the exports of a checkup, and the gate between two.

use super::CLOUD;
use crate::reports::FIXTURES;
use crate::support::disk::Disk;
use crate::support::fio::Fio;
use crate::support::model::Model;
use crate::support::*;

#[test]
fn a_volume_of_known_truth_gets_its_figures_and_advice_that_works() {
    timed(|speed| {
        let fio = need!(Fio::find());
        let disk = need!(Disk::roomy(CLOUD));
        let dir = &disk.dir;
        let flags =
            "--size 200M --budget 150s --postgres 15 --table-size 800GiB --price '$80/month' --require iops>2000";
        let ended =
            disk.run(&format!("checkup {disk} {flags} --json {dir}/a.json --prometheus {dir}/a.prom")).succeeds();
        let (record, report) = (dir.json("a.json"), ended.out);
        let checkup = &record["checkup"];
        speed.within(&checkup["mb_per_s"]["mean"], 186.0..206.0);
        speed.within(&checkup["iops"]["mean"], 3720.0..4100.0);
        speed.within(&checkup["write_mb_per_s"]["mean"], 186.0..206.0);
        speed.within(&checkup["write_iops"]["mean"], 3720.0..4100.0);
        speed.within(&checkup["load_seconds"], 4170.0..6000.0);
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
        let server = &checkup["postgres"];
        assert_eq!((&server["version"], &server["parallel_workers"]), (&15.into(), &2.into()));
        // Three processes keep three windows in flight, so they get about twice what one stream does.
        speed.within(&server["mb_per_s"]["present"], 1.5 * number(&checkup["present_mb_per_s"]["mean"])..206.0);
        speed.within(&server["cpu_mb_per_s"], 300.0..20_000.0);
        let seconds = 858_993.5 / number(&server["mb_per_s"]["present"]);
        assert_within(&server["scan_seconds"]["present"], 0.999 * seconds..1.001 * seconds);
        assert_has(&ended.err, "will try other readahead values");
        for part in ["for each 1,000 IOPS", "MB/s, with 2 parallel workers", "burst allowance", "seqscan advise"] {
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
        assert_has(&report, "scans then run");
        sh(&items(&advice["apply"]).iter().map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n"));
        seqscan(&format!("generate {disk}/t --size 200M")).succeeds();
        let after = seqscan(&format!("scan {disk}/t --engine sync {ONCE}")).record();

        // The model sets no rate for a small readahead: that depends on how the kernel overlaps its windows.
        speed.within(&advice["effect"]["ratio"], 1.1..6.0);
        let promised = number(&finding(&record, "readahead-change")["mb_per_s"]);
        speed.within(rate(&cases(&after)[0]), 160f64.max(0.9 * promised)..206f64.min(1.1 * promised));
    });
}

#[test]
fn a_gate_passes_a_second_checkup_of_the_same_volume_and_fails_a_slower_one() {
    timed(|speed| {
        let dir = Dir::new();
        let checkup = |disk: &Disk, label: &str| {
            let flags = "--size 200M --budget 30s --keep-readahead --require iops>2000";
            disk.run(&format!("checkup {disk} {flags} --label {label} --json {dir}/{label}.json"))
        };
        let disk = need!(Disk::roomy(CLOUD));
        checkup(&disk, "first").succeeds();
        checkup(&disk, "again").succeeds();
        let fewer = need!(Disk::roomy(Model { channels: 2, ..CLOUD }));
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
        speed.says(&slower.out, "fewer is not fit: random reads reach only");
    });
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
