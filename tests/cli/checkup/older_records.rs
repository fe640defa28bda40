//! The verdict on a checkup from before writes and stalls were measured.

use super::verdict;
use crate::records::RELEASED_411FEAE;
use crate::reports::FIXTURES;
use crate::support::*;
use serde_json::{Value, json};

/// The places of the parts in the record.
const SCANS: usize = 0;
const RANDOM_READS: usize = 1;
const COMMITS: usize = 2;

/// A checkup that said "fit", and that met `--require iops>3000`.
fn fit_record() -> Value {
    serde_json::from_str(&std::fs::read_to_string(format!("{FIXTURES}/checkup.json")).unwrap()).unwrap()
}

fn reopened(record: &Value) -> Value {
    let dir = Dir::new();
    seqscan(&format!("report {}", dir.write("r.json", record.to_string()))).record()
}

fn trials_of_part(record: &mut Value, part: usize) -> Vec<&mut Value> {
    let cases = record["parts"][part]["cases"].as_array_mut().unwrap();
    cases.iter_mut().flat_map(|case| case["trials"].as_array_mut().unwrap()).collect()
}

/// The names of the rules that have this answer.
fn rules(record: &Value, met: Option<bool>) -> Vec<&str> {
    let rules = items(&record["checkup"]["rules"]).iter().filter(|rule| rule["met"].as_bool() == met);
    rules.map(|rule| rule["name"].as_str().unwrap()).collect()
}

#[test]
fn it_keeps_its_verdict_and_says_that_writes_were_not_measured() {
    for (folder, fit) in [(FIXTURES, json!(true)), (RELEASED_411FEAE, Value::Null)] {
        let record = seqscan(&format!("report {folder}/checkup.json")).record();
        assert_eq!(record["checkup"]["fit"], fit, "{}", verdict(&record));
        assert_has(verdict(&record), "did not check writes");
        assert_has(verdict(&record), "writes were not measured");
        for figure in ["write_mb_per_s", "write_iops", "grow_mb_per_s", "paced_commit_latency"] {
            assert!(record["checkup"][figure].is_null(), "{figure}");
        }
    }
}

#[test]
fn one_commit_of_20_seconds_makes_it_unfit() {
    let mut record = fit_record();
    let trial = &mut record["parts"][COMMITS]["cases"][0]["trials"][0];
    trial["latency"]["max_us"] = json!(20e6);
    trial["seconds"] = json!(20.2);

    let record = reopened(&record);
    assert_eq!((&record["checkup"]["fit"], rules(&record, Some(false))), (&json!(false), vec!["stall"]));
    assert_within(&record["checkup"]["worst_stall_seconds"], 19.9..20.1);
    assert_has(verdict(&record), "stood still for 20");
}

#[test]
fn a_slow_device_beside_a_fast_one_makes_it_unfit_and_is_named() {
    let mut record = fit_record();
    let mut second = record["machine"]["filesystems"][0].clone();
    second["mount_point"] = json!("/mnt/tablespace");
    second["devices"][0]["name"] = json!("sdb");
    record["machine"]["filesystems"].as_array_mut().unwrap().push(second);
    for trial in trials_of_part(&mut record, SCANS) {
        let seconds = number(&trial["seconds"]);
        let slow_bytes = (10e6 * seconds) as u64;
        let fast_bytes = trial["bytes"].as_u64().unwrap() - slow_bytes;
        trial["devices"] = json!([
            { "name": "vda", "bytes": fast_bytes, "seconds": seconds, "steady": null, "depth": 8 },
            { "name": "sdb", "bytes": slow_bytes, "seconds": seconds, "steady": null, "depth": 8 },
        ]);
    }

    let record = reopened(&record);
    assert_eq!((&record["checkup"]["fit"], rules(&record, Some(false))), (&json!(false), vec!["mb-per-s"]));
    assert_has(verdict(&record), "table scans on sdb reach only 10");
}

#[test]
fn an_io_error_makes_it_unfit() {
    let mut record = fit_record();
    record["complete"] = json!(false);
    record["error"] = json!("cannot read /mnt/data/16384: Input/output error (os error 5)");

    let record = reopened(&record);
    assert_eq!((&record["checkup"]["fit"], rules(&record, Some(false))), (&json!(false), vec!["errors"]));
    assert_has(verdict(&record), "the volume returned an I/O error");
}

#[test]
fn random_reads_from_a_cache_meet_neither_the_rule_nor_a_requirement() {
    let mut record = fit_record();
    assert_eq!(reopened(&record)["checkup"]["requirements"][0]["met"], true);
    for trial in trials_of_part(&mut record, RANDOM_READS) {
        trial["device_bytes"] = json!(0);
        trial["device"] = json!({ "reads": 0, "read_bytes": 0, "writes": 0, "written_bytes": 0 });
    }

    let record = reopened(&record);
    assert_eq!((&record["checkup"]["fit"], rules(&record, None)), (&Value::Null, vec!["iops"]));
    assert_eq!(record["checkup"]["requirements"][0]["met"], false);
    assert_has(verdict(&record), "random reads went to memory");
}
