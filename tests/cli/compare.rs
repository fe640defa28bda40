//! `compare`.

use crate::records::RELEASED_411FEAE;
use crate::reports::{CHECKUP, copy_of, drop_parts, slow_down};
use crate::support::*;
use serde_json::Value;

/// A real record with steady trials at `speed` times its rate, changed further by `edit`.
fn machine(dir: &Dir, name: &str, speed: f64, edit: impl FnOnce(&mut Value)) -> String {
    let mut record: Value = serde_json::from_str(include_str!("../fixtures/format-1/bench.json")).unwrap();
    record["label"] = name.into();
    for (rung, case) in record["cases"].as_array_mut().unwrap().iter_mut().enumerate() {
        for (number, trial) in case["trials"].as_array_mut().unwrap().iter_mut().enumerate() {
            let mb_per_s = speed * 100.0 * (rung + 1) as f64 * (1.0 + 0.001 * number as f64);
            trial["seconds"] = (trial["bytes"].as_f64().unwrap() / 1e6 / mb_per_s).into();
        }
    }
    edit(&mut record);
    dir.write(&format!("{name}-{speed}.json"), record.to_string())
}

#[test]
fn a_quote_wins_only_by_a_margin_that_matters() {
    let dir = Dir::new();
    // Its best case reads 500 MB/s.
    let measured = machine(&dir, "disk", 1.0, |_| {});
    let report =
        |quote: &str| seqscan(&format!("compare {measured} --price disk=1000 --quote q {quote}")).succeeds().out;
    let tie = report("1000 502");
    assert_has(&tie, "q (quoted) and disk are equally fast");
    assert_has(&tie, "q (quoted) and disk are equally good buys");
    assert_has(&report("1000 498"), "disk and q (quoted) are equally fast");
    assert_has(&report("1000 600"), "q (quoted) is the fastest, 1.20× as fast as disk");
    assert_has(&report("500 502"), "q (quoted) is the best buy");
}

#[test]
fn the_2005_figures_and_a_rent_come_out_of_quotes() {
    let (record, report) =
        seqscan("compare --quote small '$1,200' 66 --quote big 6000 244.2 --quote cloud 0.12/hour '100 MB/s'")
            .record_and_report();
    for (candidate, expected) in items(&record["candidates"]).iter().zip([18.18, 24.57, 31.56]) {
        assert_within(&candidate["price_per_mb_per_s"], expected - 0.01..expected + 0.01);
    }
    for part in [
        "lifetime of 3 years",
        "big (quoted) is the fastest",
        "small (quoted) is the best buy, at $0.51 a month for each MB/s, against $0.68 a month",
        "68.3 min",
    ] {
        assert_has(&report, part);
    }
    let yearly = seqscan("compare --quote cloud 1.008/hour 100 --lifetime 1year").record();
    assert_within(&yearly["candidates"][0]["price"], 8836.0..8837.0);
}

#[test]
fn prices_that_could_mislead_are_refused() {
    seqscan("compare --quote a '$5' 1 --quote b 5 1 --quote c 5€ 1").refuses("different currencies");
    seqscan("compare --quote a 1.200 66").refuses("two ways");
    seqscan("compare --quote a 100 0").refuses("above 0");
    seqscan("compare --quote a 100 66 --price b=5").refuses("the labels are: a");
}

#[test]
fn records_are_ranked_matched_by_rung_and_repriced() {
    let dir = Dir::new();
    let old = machine(&dir, "db", 1.0, |_| {});
    let new = machine(&dir, "db", 2.0, |record| {
        record["machine"]["kernel"] = "9.9".into();
        record["cases"][4]["settings"]["depth"] = 77.into();
        record["dataset"]["bytes"] = (1u64 << 40).into();
    });
    let (record, report) =
        seqscan(&format!("compare --quote claim 50 10 {old} {new} --price DB=1000")).record_and_report();
    let [old, new, claim] = items(&record["candidates"]) else { panic!() };
    assert_eq!([&old["label"], &new["label"], &claim["label"]], ["db", "db", "claim"]);
    assert_within(&old["price_per_mb_per_s"], 1.99..2.0);
    assert_within(&new["read_mb_per_s"]["mean"], 200.0..201.0);
    assert_within(&new["versus_baseline"]["ratio"], 1.99..2.01);
    assert_eq!(items(&new["matches"]).len(), 5);
    for part in
        ["db #2 is the fastest", "db #2 is the best buy", "plain read(2)", "db #2 and db #1 differ in data size"]
    {
        assert_has(&report, part);
    }
}

#[test]
fn only_a_significant_regression_past_the_threshold_fails() {
    let dir = Dir::new();
    let before = machine(&dir, "before", 1.0, |_| {});
    let gate = |after: String| seqscan(&format!("compare {before} {after} --fail-slower 10%"));
    let report = gate(machine(&dir, "after", 0.8, |record| record["machine"]["kernel"] = "9.9".into())).exits(3).out;
    assert_has(&report, "Regression");
    assert_has(report.split("What differs").nth(1).unwrap(), "9.9");
    gate(machine(&dir, "after", 0.95, |_| {})).succeeds();

    let each_case = |edit: fn(&mut Vec<Value>)| {
        move |record: &mut Value| {
            record["cases"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|case| edit(case["trials"].as_array_mut().unwrap()))
        }
    };
    gate(machine(&dir, "noisy", 1.0, each_case(|trials| trials[0]["seconds"] = 100.0.into()))).succeeds();
    gate(machine(&dir, "single", 0.5, each_case(|trials| trials.truncate(1)))).refuses("--repeat 2");
}

#[test]
fn records_that_are_not_comparable_are_warned_of() {
    let dir = Dir::new();
    let other = machine(&dir, "b", 1.0, |record| {
        record["dataset"]["bytes"] = 1000.into();
        record["cases"][4]["settings"]["work"] = "checksum".into();
        record["cases"][4]["settings"]["cache"] = "as-is".into();
    });
    let doubts =
        warning(&seqscan(&format!("compare {} {other}", machine(&dir, "a", 1.0, |_| {}))).record(), "not-comparable");
    ["page work", "cache state", "data size", "small-dataset"].iter().for_each(|part| assert_has(&doubts, part));
}

fn gate(first: &str, second: &str) -> Run {
    seqscan(&format!("compare {first} {second} --fail-slower 10%"))
}

#[test]
fn checkups_show_their_writes_and_fail_the_gate_on_each() {
    let dir = Dir::new();
    let same = copy_of(CHECKUP, &dir, "same", |_| {});
    let report = seqscan(&format!("compare {CHECKUP} {same} --fail-slower 10% --table-size 1G")).succeeds().out;
    for row in ["large writes, MB/s 200", "random writes, IOPS 3,996", "a new file, MB/s 185", "load at best 5.82 s"] {
        assert_has(&report, row);
    }
    assert_has(&report, "paced commit, p99 3.64 ms 3.64 ms worst stall none none");
    for (name, fall) in [
        ("large-writes", "large writes fell from 200 to 100 MB/s"),
        ("random-writes", "random writes fell from 3,996 to 1,99"),
        ("growth", "writes to a new file fell from 185 to 92.3 MB/s"),
    ] {
        let slower = copy_of(CHECKUP, &dir, "after", |record| slow_down(record, name, 2.0));
        assert_has(&gate(CHECKUP, &slower).exits(3).out, &format!("On after, {fall}"));
        gate(&slower, CHECKUP).succeeds();
    }
    // One short trial cannot show so small a change, and the pace of commits is not the volume's doing.
    for (name, factor) in [("growth", 1.2), ("paced-commits", 2.0)] {
        gate(CHECKUP, &copy_of(CHECKUP, &dir, "after", |record| slow_down(record, name, factor))).succeeds();
    }
}

/// A checkup from before writes were measured, whose volume is `speed` times as fast as that of `CHECKUP`.
fn older_checkup(dir: &Dir, speed: f64) -> String {
    copy_of(&format!("{RELEASED_411FEAE}/checkup.json"), dir, "old", |record| {
        for part in record["parts"].as_array_mut().unwrap() {
            for case in part["cases"].as_array_mut().unwrap() {
                let (count, per_second) = match case["name"].as_str() {
                    Some("many-reads") => ("requests", 4000.0),
                    Some("one-writer") => ("requests", 366.0),
                    Some("one-read" | "idle") => continue,
                    _ => ("bytes", 200e6),
                };
                for (index, trial) in case["trials"].as_array_mut().unwrap().iter_mut().enumerate() {
                    let noise = 1.0 + 0.001 * index as f64;
                    trial["seconds"] = (number(&trial[count]) / per_second / speed * noise).into();
                    trial["steady"] = Value::Null;
                }
            }
        }
    })
}

#[test]
fn a_checkup_without_writes_is_compared_by_the_rest() {
    let dir = Dir::new();
    let old = older_checkup(&dir, 1.0);
    for [first, second] in [[&old, CHECKUP], [CHECKUP, &old]] {
        let (record, report) = gate(first, second).record_and_report();
        // Both ways of scanning, random reads and commits match, though their depths differ.
        assert_eq!(items(&record["candidates"][1]["matches"]).len(), 4);
        assert_has(&report, "No regression");
        assert_has(&report, "for old, large writes, random writes and writes to a new file were not measured");
        assert_eq!(warning(&record, "not-comparable").matches("not compared").count(), 1, "{report}");
    }
    assert_has(&gate(&older_checkup(&dir, 2.0), CHECKUP).exits(3).out, "random reads fell from 7,996 to 3,998 IOPS");
}

#[test]
fn a_checkup_that_stalls_is_a_regression_though_its_rates_are_the_same() {
    let dir = Dir::new();
    let frozen = copy_of(CHECKUP, &dir, "frozen", |record| {
        record["waits"][0]["waits"] = serde_json::json!([{"at_seconds": 40.0, "seconds": 5.0}]);
    });
    let report = gate(CHECKUP, &frozen).exits(3).out;
    assert_has(&report, "Regression: frozen stalled, and");
    assert!(!report.contains("slower than"), "{report}");
    assert_has(&gate(&frozen, CHECKUP).exits(0).out, "No regression");
}

#[test]
fn a_record_that_ended_in_io_errors_is_a_regression() {
    let dir = Dir::new();
    let fail = |record: &mut Value| {
        record["complete"] = false.into();
        record["device_error"] = true.into();
    };
    let late = copy_of(CHECKUP, &dir, "late", fail);
    let report = gate(CHECKUP, &late).exits(3).out;
    assert_has(&report, "Regression: late returned I/O errors.");
    assert_has(&report, "That leaves out late");
    let at_once = copy_of(&late, &dir, "at-once", |record| {
        record["parts"] = Value::Array(Vec::new());
        record["cases"] = Value::Array(Vec::new());
    });
    assert_has(&gate(CHECKUP, &at_once).exits(3).out, "Regression: at-once returned I/O errors.");

    let older = machine(&dir, "older", 1.0, |record| {
        record["complete"] = false.into();
        record["error"] = "Input/output error (os error 5)".into();
    });
    gate(&machine(&dir, "sound", 1.0, |_| {}), &older).exits(3);
}

#[test]
fn a_record_that_is_unfinished_or_lacks_a_figure_never_passes_the_gate() {
    let dir = Dir::new();
    let stopped = copy_of(CHECKUP, &dir, "stopped", |record| record["complete"] = false.into());
    gate(CHECKUP, &stopped).refuses("stopped is from a run that did not finish");
    gate(&stopped, CHECKUP).refuses("stopped is from a run that did not finish");
    let slower = copy_of(&stopped, &dir, "slower", |record| slow_down(record, "many-reads", 2.0));
    gate(CHECKUP, &slower).exits(3);

    let live = copy_of(CHECKUP, &dir, "live", |record| {
        drop_parts(record, &["commits", "paced-commits", "write-rates", "writes-again"])
    });
    gate(CHECKUP, &live).refuses("live lacks a figure for commits, which vm has");
}
