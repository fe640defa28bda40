//! What is left of a checkup that is stopped.

use super::CLOUD;
use crate::support::disk::Disk;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

#[test]
fn an_interrupt_keeps_the_parts_that_finished() {
    let disk = need!(Disk::modelled(CLOUD, 0));
    let run = disk.run(&format!("checkup {disk} --size 64M --budget 30s --json {}/r.json", disk.dir)).start();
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
    assert!(record["complete"] == false && first["complete"] == false && first["part"] == "commits");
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
