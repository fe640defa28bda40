//! Exports, saved records and their schema.

use crate::records::{RELEASED, RELEASED_411FEAE};
use crate::support::*;
use serde_json::Value;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn exports(dir: &Dir, name: &str) -> String {
    format!("--json {dir}/{name}.json --csv {dir}/{name}.csv --markdown {dir}/{name}.md --html {dir}/{name}.html")
}

#[test]
fn a_saved_record_renders_as_the_live_run_did() {
    let dir = Dir::with_table("8M");
    let quick = "--repeat 2 --warmup 0s --price 0.5/hour";
    for line in [
        format!("bench {dir}/t --work count {quick}"),
        format!("page-cost {dir}/t {quick}"),
        format!("write {dir} --size 1M --count 5000 --flush none,64k --stall 20us {quick}"),
        format!("compare {FIXTURES}/bench.json {FIXTURES}/scan.json --quote q 5 5"),
    ] {
        let live = seqscan(&format!("{line} {}", exports(&dir, "live"))).succeeds().out;
        assert_eq!(seqscan(&format!("report {dir}/live.json {}", exports(&dir, "again"))).succeeds().out, live);
        for ending in ["json", "csv", "md", "html"] {
            assert!(dir.read(&format!("live.{ending}")) == dir.read(&format!("again.{ending}")), "{ending} of {line}");
        }
    }
}

/// What is derived again may be corrected by a later release. Everything else must come back as saved.
fn assert_kept(saved: &Value, opened: &Value, path: &str) {
    let derived = [
        "summary",
        "versus_baseline",
        "warnings",
        "findings",
        "evidence",
        "recommendation",
        "page_cost",
        "matches",
        "price_per_mb_per_s",
    ];
    match saved {
        Value::Object(fields) => {
            for (name, value) in fields {
                let kept = opened.get(name).unwrap_or_else(|| panic!("{path}.{name} is gone"));
                // The first release set candidates that wrote side by side without their final fsync.
                let rate_of_candidate =
                    path.ends_with(".candidates") && ["mb_per_s", "seconds_per_terabyte"].contains(&name.as_str());
                if !derived.contains(&name.as_str()) && !rate_of_candidate {
                    assert_kept(value, kept, &format!("{path}.{name}"));
                }
            }
        }
        Value::Array(values) => {
            assert_eq!(values.len(), items(opened).len(), "{path}");
            values.iter().zip(items(opened)).for_each(|(value, kept)| assert_kept(value, kept, path));
        }
        _ => assert_eq!(saved, opened, "{path}"),
    }
}

#[test]
fn records_of_format_1_open_whole() {
    for (folder, count) in [(FIXTURES, 12), (RELEASED, 8), (RELEASED_411FEAE, 13)] {
        assert_eq!(names(folder).len(), count);
        for file in names(folder) {
            let saved = serde_json::from_str(&std::fs::read_to_string(format!("{folder}/{file}")).unwrap()).unwrap();
            assert_kept(&saved, &seqscan(&format!("report {folder}/{file}")).record(), &file);
        }
    }
}

#[test]
fn a_record_opens_as_editors_save_it_and_is_refused_by_name_when_damaged() {
    let (dir, text) = (Dir::new(), include_str!("../fixtures/format-1/bench.json"));
    let report = |bytes: Vec<u8>| seqscan(&format!("report {}", dir.write("r.json", bytes)));
    let (plain, windows) = (report(text.into()).succeeds().out, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(report(windows.encode_utf16().flat_map(u16::to_le_bytes).collect()).succeeds().out, plain);
    assert_eq!(report(windows.into()).succeeds().out, plain);
    for (damaged, cause) in [
        (text[..text.len() / 2].to_string(), "r.json is truncated"),
        (r#"{"fio version": "3.41"}"#.into(), "r.json is not a seqscan record"),
        (r#"{"format": 1}"#.into(), "r.json is not a seqscan record"),
        (r#"{"format": 2, "cases": "new"}"#.into(), "r.json has format 2"),
        (text.replace("\"seconds\": ", "\"seconds\": -"), "r.json is damaged"),
    ] {
        report(damaged.into()).refuses(cause);
    }
}

#[test]
fn no_number_in_a_record_makes_a_report_panic() {
    fn scramble(value: &mut Value, random: &mut fastrand::Rng) {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().filter(|(name, _)| *name != "format").for_each(|(_, value)| scramble(value, random))
            }
            // A pair may be of a fixed length.
            Value::Array(values) if random.u8(..40) == 0 && (values.len() != 2 || values[0].is_object()) => {
                values.clear()
            }
            Value::Array(values) => values.iter_mut().for_each(|value| scramble(value, random)),
            Value::Number(number) if random.u8(..40) == 0 => {
                let is_whole = number.is_u64();
                *value = if is_whole {
                    [1, 2, u32::MAX][random.usize(..3)].into()
                } else {
                    [1e-9, 1e-3, 1e12][random.usize(..3)].into()
                };
            }
            _ => {}
        }
    }
    let (dir, mut random) = (Dir::new(), fastrand::Rng::with_seed(1));
    for file in names(FIXTURES).iter().cycle().take(140) {
        let mut record = serde_json::from_str(&std::fs::read_to_string(format!("{FIXTURES}/{file}")).unwrap()).unwrap();
        scramble(&mut record, &mut random);
        seqscan(&format!("report {} {}", dir.write("in.json", record.to_string()), exports(&dir, "out"))).succeeds();
    }
}

#[test]
fn a_label_stays_text_in_every_format() {
    let dir = Dir::with_table("1M");
    seqscan(&format!(
        "scan {dir}/t --label '=1+1<script>|*x*' --price 5 --repeat 2 --warmup 0s {}",
        exports(&dir, "a")
    ))
    .succeeds();
    seqscan(&format!("compare {dir}/a.json --quote '=1+1<script>' 5 5 {}", exports(&dir, "b"))).succeeds();
    for name in ["a", "b"] {
        let (html, markdown, csv) =
            (dir.read(&format!("{name}.html")), dir.read(&format!("{name}.md")), dir.read(&format!("{name}.csv")));
        assert!(!html.contains("<script") && html.contains("=1+1&#60;script&#62;"));
        assert!(
            markdown.contains(r"=1+1&lt;script&gt;\|\*x\*")
                && !markdown.split("```").next().unwrap().contains("<script")
        );
        let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
        assert!(
            rows.len() == if name == "a" { 2 } else { 3 } && rows.iter().all(|row| row[0].starts_with("'=1+1<script>"))
        );
    }
    assert!(dir.read("b.html").contains("=1+1&lt;script&gt;"), "the charts name it too");
}

#[test]
fn exports_are_checked_before_anything_is_measured() {
    let dir = Dir::with_table("1M");
    sh(&format!("cd {dir}; ln -s t/16384 link; ln t/16384 hard; mkdir -p data/base; echo 18 > data/PG_VERSION"));
    for (flags, cause) in [
        ("--json nowhere/r.json", "cannot write nowhere/r.json"),
        ("--html t", "name a file"),
        ("--csv t/16384", "being read"),
        ("--csv link", "being read"),
        ("--csv hard", "being read"),
        ("--json data/PG_VERSION", "inside a PostgreSQL data directory"),
        ("--json - --csv -", "two exports"),
        ("--json r --csv ./r", "two exports"),
    ] {
        seqscan(&format!("scan t --warmup 1h {flags}")).within(&dir).refuses(cause);
    }
    assert_eq!(
        (names(&*dir), dir.join("t/16384").metadata().unwrap().len()),
        (["data", "hard", "link", "t"].map(String::from).into(), MIB)
    );
}

#[test]
fn an_export_that_cannot_be_finished_leaves_the_old_file() {
    let dir = Dir::new();
    dir.write("r.html", "old");
    under("prlimit --fsize=1000", &format!("report {FIXTURES}/bench.json --html {dir}/r.html")).exits(1);
    assert_eq!((names(&*dir), dir.read("r.html")), (vec!["r.html".to_string()], "old".into()));
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let dir = Dir::new();
    seqscan(&format!("support-files {dir}")).succeeds();
    assert!(
        dir.read("doc/seqscan/record.schema.json") == include_str!("../../docs/record.schema.json"),
        "run `make schema`"
    );
}

#[test]
fn a_server_setting_is_only_worth_changing_for_a_clear_gain() {
    let dir = Dir::new();
    let report = |sync_worker_io_uring: [f64; 3]| {
        let mut record: Value = serde_json::from_str(include_str!("../fixtures/format-1/pg.json")).unwrap();
        for (case, mb_per_s) in record["cases"].as_array_mut().unwrap()[2..].iter_mut().zip(sync_worker_io_uring) {
            for (trial, noise) in case["trials"].as_array_mut().unwrap().iter_mut().zip([0.995, 1.005]) {
                trial["seconds"] = (trial["bytes"].as_f64().unwrap() / 1e6 / mb_per_s * noise).into();
            }
        }
        seqscan(&format!("report {}", dir.write("pg.json", record.to_string()))).record_and_report()
    };
    // The server's own method is `worker`.
    let (record, text) = report([1000.0, 500.0, 500.0]);
    let advice = &record["advice"][0];
    assert!(
        advice["setting"] == "io_method"
            && advice["value"] == "sync"
            && advice["change"] == true
            && advice["tried"] == true
    );
    assert_within(&advice["effect"]["ratio"], 1.99..2.01);
    assert_has(&text, "ALTER SYSTEM SET io_method = 'sync';");
    for rates in [[500.0, 1000.0, 500.0], [1001.0, 1000.0, 500.0], [1000.0; 3]] {
        let (record, text) = report(rates);
        assert!(
            record["advice"][0]["value"] == "worker"
                && record["advice"][0]["change"] == false
                && !text.contains("ALTER"),
            "{text}"
        );
    }
}
