//! A run goes on until its answer is known, and advises only what it has shown.

use crate::records::{RELEASED, edited};
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use serde_json::{Value, json};

fn counts(record: &Value) -> Vec<usize> {
    cases(record).iter().map(|case| items(&case["trials"]).len()).collect()
}

#[test]
fn a_steady_disk_gets_its_verdicts_long_before_the_budget_ends() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { mb_per_s: 100.0, latency_ms: 10.0, ..Model::NEAR }, 64));
        let (record, report) = disk.run(&format!("scan {disk}/t --depth 8,16,1 --budget 5m")).record_and_report();
        let verdicts: Vec<_> = cases(&record)[1..].iter().map(|case| &case["versus_baseline"]["verdict"]).collect();
        if speed.expect(verdicts == ["same", "slower"], &report) {
            assert_has(&report, "Depth 16 is the same speed as depth 8. Depth 1 is slower.");
        }
        for count in counts(&record) {
            assert!(count >= 3, "{report}");
            speed.expect(count < 40, &report);
        }
    });
}

#[test]
fn a_budget_starts_no_round_but_cuts_no_trial_and_repeat_is_exact() {
    let dir = Dir::with_table("16M");
    let run = |flags: &str| seqscan(&format!("scan {dir}/t --depth 2,4 --warmup 0s {flags}")).record_and_report();
    for flags in ["--budget 1us", "--budget 1us --repeat 9"] {
        let (record, report) = run(flags);
        assert!(counts(&record) == [1, 1] && trials(&record).iter().all(|trial| trial["bytes"] == 16 * MIB));
        assert_has(&report, "but one trial is too few to be sure. A run with --budget 10s");
    }
    let (record, _) = run("--repeat 12 --precision 50%");
    assert_eq!(counts(&record), [12, 12]);
    assert_has(&warning(&cases(&record)[0], "setting-ignored"), "--precision was ignored");

    let (record, _) = run("--precision 0.001% --budget 2s");
    assert_within(&record["run"]["measuring_seconds"], 1.9..30.0);
    assert!(counts(&record)[0] > 3);
    for flags in ["--precision 0", "--precision 5", "--budget 0s"] {
        seqscan(&format!("scan {dir}/t {flags}")).refuses("above 0");
    }
}

#[test]
fn bench_keeps_its_trials_long_against_a_throttle() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(400)).capped(2_000_000_000, 100_000_000));
        disk.set("queue/read_ahead_kb", 1024);
        let record = disk.run(&format!("bench {disk}/t --budget 10s")).record();
        assert!(trials(&record).iter().all(|trial| number(&trial["seconds"]) > 0.3));
        let cap = finding(&record, "throughput-cap");
        if speed.expect(cap.is_object(), &record["findings"]) {
            speed.within(&cap["value"], 92.0..108.0);
        }
    });
}

#[test]
fn a_large_gap_with_little_evidence_is_undecided_and_not_the_same() {
    let dir = Dir::new();
    let file = edited(&dir, "scan", |record| {
        record["cases"].as_array_mut().unwrap().truncate(2);
        for (case, rates) in [[1000, 5000], [30, 31]].into_iter().enumerate() {
            let trials = record["cases"][case]["trials"].as_array_mut().unwrap();
            trials.truncate(2);
            trials
                .iter_mut()
                .zip(rates)
                .for_each(|(trial, rate)| trial["steady"] = json!({"bytes": rate * 1_000_000u64, "seconds": 1}));
        }
    });
    let (record, report) = seqscan(&format!("report {file}")).record_and_report();
    assert_eq!(cases(&record)[1]["versus_baseline"]["verdict"], "undecided");
    assert_has(&report, "looks about 98.4× slower than");
    assert_has(&report, "and no --repeat should settle it");
}

#[test]
fn tune_advises_no_change_that_it_has_not_tested() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(256)).capped(500, 200_000_000));
        let (record, report) = disk.run(&format!("tune {disk}/t --repeat 1 --budget 6s")).record_and_report();
        assert!(record["advice"][0]["change"] == false && !report.contains("blockdev"), "{report}");
        assert_has(&report, "Undecided.");
        // It says this only if another value looked faster.
        speed.says(&report, "one trial is too few");
    });
}

#[test]
fn a_readahead_that_slows_bitmap_scans_is_advised_with_that_cost() {
    let dir = Dir::new();
    let file = edited(&dir, "tune", |record| {
        let cases = record["cases"].as_array_mut().unwrap();
        let random: Vec<Value> = cases.iter().filter(|case| case["name"] == "random").cloned().collect();
        for (mut case, rate) in random.into_iter().zip([100_000_000u64, 47_000_000]) {
            (case["name"], case["settings"]["run_length"]) = ("run-length".into(), 16.into());
            let trial = |wobble| json!({"bytes": rate + wobble, "seconds": 1});
            case["trials"] = [0, 1000, 2000].map(trial).into();
            cases.push(case);
        }
    });
    let (record, report) = seqscan(&format!("report {file}")).record_and_report();
    assert_has(&report, "But it slows random runs of pages by 53%");
    assert_has(record["advice"][0]["note"].as_str().unwrap(), "by 53%");
    assert_has(&seqscan(&format!("report {RELEASED}/tune.json")).succeeds().out, "bitmap scans was not measured");
}

#[test]
fn a_server_is_never_said_to_beat_the_disk() {
    let dir = Dir::new();
    let file = edited(&dir, "pg", |record| {
        for case in record["cases"].as_array_mut().unwrap() {
            let seconds = if case["name"] == "server" { 0.5 } else { 1.0 };
            let trials = case["trials"].as_array_mut().unwrap();
            trials.iter_mut().for_each(|trial| trial["steady"] = json!({"bytes": 100_000_000, "seconds": seconds}));
        }
    });
    let report = seqscan(&format!("report {file}")).succeeds().out;
    assert!(!report.contains("200%"), "{report}");
    assert_has(&report, "flattered the server");
}
