//! What a record says by itself: its headline figures, findings, advice and warnings.

use crate::reports::FIXTURES;
use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::os::unix::fs::FileExt;

pub const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/2216919");

/// The last release whose records name only their command.
pub const RELEASED_411FEAE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/411feae");

/// A copy of a released record, changed by `edit`.
pub fn edited(dir: &Dir, name: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut record =
        serde_json::from_str(&std::fs::read_to_string(format!("{RELEASED}/{name}.json")).unwrap()).unwrap();
    edit(&mut record);
    dir.write(&format!("{name}.json"), record.to_string())
}

fn each_trial(record: &mut Value, edit: impl Fn(&mut Value)) {
    let cases = record["cases"].as_array_mut().unwrap();
    cases.iter_mut().flat_map(|case| case["trials"].as_array_mut().unwrap()).for_each(edit);
}

#[test]
fn an_older_record_is_given_its_experiment() {
    for folder in [RELEASED, FIXTURES, RELEASED_411FEAE] {
        for file in names(folder) {
            let expected = match file.trim_end_matches(".json") {
                "scan-damaged" => "scan",
                "page-cost-scratch" => "planner",
                "pg" => "server-scan",
                "pg-updates" => "updates",
                command => command,
            };
            let record = seqscan(&format!("report {folder}/{file}")).record();
            assert_eq!(record["experiment"], expected, "{folder}/{file}");
            assert!(record["part"].is_null(), "{folder}/{file}");
        }
    }
    let compared = seqscan(&format!("report {RELEASED_411FEAE}/compare.json")).record();
    assert_eq!(compared["candidates"][0]["record"]["experiment"], "bench");
    assert_eq!(compared["candidates"][1]["record"]["experiment"], "scan");
}

#[test]
fn the_parts_of_an_older_checkup_are_given_their_names() {
    let all = [
        ["scans", "bench"],
        ["random-reads", "random-reads"],
        ["commits", "commit"],
        ["during-scan", "impact"],
        ["readahead", "tune"],
    ];
    // The second was run with --keep-readahead.
    for (folder, expected) in [(RELEASED_411FEAE, &all[..]), (FIXTURES, &all[..4])] {
        let record = seqscan(&format!("report {folder}/checkup.json")).record();
        let found: Vec<_> =
            items(&record["parts"]).iter().map(|part| [part["part"].clone(), part["experiment"].clone()]).collect();
        assert_eq!(found, expected, "{folder}");
    }
}

#[test]
fn writes_are_judged_and_priced_with_their_final_fsync() {
    let dir = Dir::new();
    let slow =
        edited(&dir, "write", |record| each_trial(record, |trial| trial["write"]["final_sync_seconds"] = 10.into()));
    let report = seqscan(&format!("compare {RELEASED}/write.json {slow} --fail-slower 10%")).exits(3).out;
    assert!(report.contains("way of writing") && !report.contains("scans") && !report.contains("reading"), "{report}");

    let record = seqscan(&format!("report {slow}")).record();
    let summary = &cases(&record)[0]["summary"];
    let price = 6000.0 / summary["synced_mb_per_s"]["mean"].as_f64().unwrap();
    assert_within(&summary["price_per_mb_per_s"], 0.999 * price..1.001 * price);
    assert_eq!(summary["headline"], summary["synced_mb_per_s"]);
}

#[test]
fn one_stall_is_not_called_none() {
    let dir = Dir::new();
    let stall = serde_json::json!([{ "at_seconds": 0.1, "seconds": 0.011, "sample": null }]);
    let once = edited(&dir, "write", |record| record["cases"][0]["trials"][0]["stalls"] = stall.clone());
    assert_has(&seqscan(&format!("report {RELEASED}/write.json")).succeeds().out, "there are no stalls");
    assert_has(&seqscan(&format!("report {once}")).succeeds().out, "there are too few stalls");
}

#[test]
fn an_older_record_gets_an_answer_and_says_that_its_percentiles_are_not_pooled() {
    for file in names(RELEASED) {
        let (record, report) = seqscan(&format!("report {RELEASED}/{file}")).record_and_report();
        assert!(!items(&record["findings"]).is_empty() && record["advice"].is_array(), "{file}");
        items(&record["findings"]).iter().for_each(|finding| assert_has(&report, finding["text"].as_str().unwrap()));
        assert_eq!(finding(&record, "percentiles-not-pooled").is_null(), file == "compare.json");
    }
    let record = seqscan(&format!("report {RELEASED}/scan.json")).record();
    let worst =
        items(&cases(&record)[0]["trials"]).iter().map(|trial| number(&trial["latency"]["p99_us"])).fold(0.0, f64::max);
    assert_eq!(cases(&record)[0]["summary"]["latency"]["p99_us"], worst);

    // Its flushes took 20 ms, and were timed apart from the writes.
    let (record, report) = seqscan(&format!("report {RELEASED}/write.json")).record_and_report();
    assert_within(&cases(&record)[1]["summary"]["latency"]["p50_us"], 20e3..40e3);
    assert!(!report.contains("No write blocked"), "{report}");
}

#[test]
fn a_write_that_is_flushed_is_timed_with_its_flush() {
    let dir = Dir::new();
    let flags = "--size 1M --count 200 --flush each --engine sync,uring --depth 1 --stall 1us --repeat 2";
    let (record, report) = seqscan(&format!("write {dir} {flags}")).record_and_report();
    for case in cases(&record) {
        assert!(number(&case["summary"]["latency"]["p50_us"]) >= number(&case["summary"]["flush_latency"]["p50_us"]));
        assert!(items(&case["trials"][0]["stalls"]).iter().any(|stall| stall["cause"] == "slow-flush"));
    }
    assert!(finding(&record, "percentiles-not-pooled").is_null() && !report.contains("dirty expiry"), "{report}");
}

#[test]
fn page_cost_records_are_compared_by_their_scans() {
    let dir = Dir::new();
    let lucky = edited(&dir, "page-cost", |record| {
        record["cases"][9]["trials"][0]["steady"] = json!({"bytes": 1u64 << 32, "seconds": 1})
    });
    let (record, report) = seqscan(&format!("compare {RELEASED}/page-cost.json {lucky}")).record_and_report();
    assert_eq!(
        record["candidates"][1]["mb_per_s"],
        record["candidates"][1]["record"]["cases"][0]["summary"]["mb_per_s"]
    );
    assert!(!report.contains("differ in pattern"), "{report}");
}

#[test]
fn a_gate_with_no_case_in_common_is_refused() {
    for other in ["write", "pg"] {
        seqscan(&format!("compare {RELEASED}/scan-damaged.json {RELEASED}/{other}.json --fail-slower 10%"))
            .refuses("no case in common");
    }
}

#[test]
fn a_bad_page_that_only_the_warm_up_met_still_fails_the_run() {
    let dir = Dir::with_table("1M");
    let (file, mut byte) = (std::fs::File::options().read(true).write(true).open(dir.join("t/16384")).unwrap(), [0]);
    file.read_exact_at(&mut byte, 9000).unwrap();
    file.write_all_at(&[!byte[0]], 9000).unwrap();
    let run = seqscan(&format!("scan {dir}/t --work checksum --warmup 2s --repeat 1 --json -")).start();
    wait_until("it has read everything", || run.io().0 > 4 * MIB);
    file.write_all_at(&byte, 9000).unwrap();
    let ended = run.wait().with_status(3);
    assert_eq!(trials(&ended.json())[0]["bad_pages"], 0);
    assert_has(&ended.err, "16384, block 1: bad checksum");
}

#[test]
fn a_name_that_a_user_typed_is_only_a_label() {
    let dir = Dir::with_table("1M");
    for name in ["pre-screening", "ring-screening"] {
        let config = dir.write("c.toml", format!("[{name}]\nengine = 'sync'"));
        let live = seqscan(&format!("scan {dir}/t --config {config} {ONCE} --json {dir}/r.json")).succeeds().out;
        assert_has(&live, "small-dataset");
        assert_eq!(seqscan(&format!("report {dir}/r.json")).succeeds().out, live);
    }
}

#[test]
fn what_a_later_release_derives_does_not_keep_a_record_from_opening() {
    let dir = Dir::new();
    let later = edited(&dir, "write", |record| {
        let case = &mut record["cases"][0];
        case["warnings"] = json!([{"code": "moon-phase", "message": "The moon was full."}]);
        case["summary"]["limit"] = "gravity".into();
        case["trials"][0]["stalls"] = json!([{"at_seconds": 0, "seconds": 1, "cause": "tides"}]);
        record["findings"] = json!([{"code": 7}]);
    });
    let (record, report) = seqscan(&format!("report {later}")).record_and_report();
    assert_eq!(warning(&cases(&record)[0], "moon-phase"), "The moon was full.");
    assert_has(&report, "moon-phase: The moon was full.");

    let later = edited(&dir, "scan", |record| record["cases"][0]["settings"]["engine"] = "warp".into());
    seqscan(&format!("report {later}")).refuses("open it with the release that wrote it");
}

#[test]
fn after_sigkill_the_record_holds_the_trials_that_finished() {
    let dir = Dir::with_table("8M");
    let run = seqscan(&format!("scan {dir}/t --depth 1,2 --repeat 4000 --warmup 0s --json {dir}/r.json")).start();
    wait_until("trials are saved", || dir.join("r.json").exists() && trials(&dir.json("r.json")).len() >= 4);
    run.signal(Signal::KILL);
    run.wait();
    let record = dir.json("r.json");
    assert!(record["complete"] == false && trials(&record).iter().all(|trial| trial["bytes"] == 8 * MIB));
    assert!(rate(&cases(&record)[0]).is_number() && record["findings"][0]["code"] == "incomplete");
    seqscan(&format!("report {dir}/r.json")).succeeds();
}

#[test]
fn help_and_completions_list_the_choices() {
    let dir = Dir::new();
    assert_has(&seqscan("scan --help").succeeds().out, "[possible values: buffered, direct, dontcache]");
    assert_has(&seqscan("write --help").succeeds().out, "[possible values: sync, uring]");
    seqscan(&format!("support-files {dir}")).succeeds();
    for words in ["sync uring tokio-uring", "cold warm as-is", "sync worker io_uring"] {
        assert_has(&dir.read("bash-completion/completions/seqscan.bash"), words);
    }
}
