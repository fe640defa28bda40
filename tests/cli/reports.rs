//! Exports, saved records and their schema.

use crate::records::{RELEASED, RELEASED_411FEAE};
use crate::support::*;
use serde_json::Value;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
/// A fit volume of 200 MB/s and 4,000 IOPS, with its writes, its stretches and its paced commits.
pub const CHECKUP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stretches/checkup.json");

/// Saves a copy of a record under another label, changed by `edit`.
pub fn copy_of(path: &str, dir: &Dir, label: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut record: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    record["label"] = label.into();
    edit(&mut record);
    dir.write(&format!("{label}.json"), record.to_string())
}

/// Makes every trial of the cases with this name take `factor` times as long, in all the parts of a checkup.
pub fn slow_down(checkup: &mut Value, name: &str, factor: f64) {
    let lengthen = |timed: &mut Value| timed["seconds"] = (factor * number(&timed["seconds"])).into();
    for part in checkup["parts"].as_array_mut().unwrap() {
        for case in part["cases"].as_array_mut().unwrap().iter_mut().filter(|case| case["name"] == name) {
            for trial in case["trials"].as_array_mut().unwrap() {
                lengthen(trial);
                if trial["steady"].is_object() {
                    lengthen(&mut trial["steady"]);
                }
                for slice in trial.get_mut("slices").and_then(Value::as_array_mut).into_iter().flatten() {
                    lengthen(slice);
                }
            }
        }
    }
}

pub fn drop_parts(checkup: &mut Value, names: &[&str]) {
    checkup["parts"].as_array_mut().unwrap().retain(|part| !names.iter().any(|name| part["part"] == *name));
}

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
    for (folder, count) in [(FIXTURES, 15), (RELEASED, 8), (RELEASED_411FEAE, 13)] {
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
    let mut files: Vec<String> = names(FIXTURES).iter().map(|name| format!("{FIXTURES}/{name}")).collect();
    files.push(CHECKUP.into());
    for file in files.iter().cycle().take(140) {
        let mut record = serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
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

/// The value of the one series of a metric whose labels end so.
fn metric(text: &str, name: &str, last_labels: &str) -> Value {
    let mut values = Vec::new();
    for line in text.lines().filter(|line| line.starts_with(&format!("seqscan_{name}{{"))) {
        if let Some((_, value)) = line.split_once(&format!("{last_labels}}} ")) {
            values.push(value.parse::<f64>().unwrap());
        }
    }
    assert!(values.len() <= 1, "{name} {last_labels} in:\n{text}");
    values.pop().into()
}

/// Adds a second device to the checkup, which does a quarter of the random reads and was not written to.
fn add_slow_device(checkup: &mut Value) {
    let mut other: Value = serde_json::from_str(&checkup.to_string().replace("loop0", "loop1")).unwrap();
    slow_down(&mut other, "many-reads", 4.0);
    for part in items(&other["parts"]) {
        if part["part"] == "read-rates" || part["part"] == "reads-again" {
            checkup["parts"].as_array_mut().unwrap().push(part.clone());
        }
    }
    checkup["run"]["data_devices"].as_array_mut().unwrap().push("loop1".into());
}

#[test]
fn a_checkups_writes_and_stalls_are_metrics() {
    let text = seqscan(&format!("report {CHECKUP} --table-size 1TB --prometheus -")).succeeds().out;
    assert_within(&metric(&text, "write_bytes_per_second", ""), 199e6..201e6);
    assert_within(&metric(&text, "random_writes_per_second", ""), 3990.0..4000.0);
    assert_within(&metric(&text, "grow_bytes_per_second", ""), 184e6..185e6);
    assert_within(&metric(&text, "table_load_seconds", ""), 5400.0..6000.0);
    assert_within(&metric(&text, "paced_commit_latency_seconds", r#"percentile="99""#), 0.0036..0.0037);
    assert_within(&metric(&text, "commit_latency_seconds", r#"percentile="99""#), 0.0052..0.0053);
    assert_eq!(metric(&text, "worst_stall_seconds", ""), 0.0);
    assert_has(&text, r#"seqscan_fit{label="vm",command="checkup",volume="/"#);
    assert_eq!(metric(&text, "fit", ""), 1.0);

    let older = seqscan(&format!("report {FIXTURES}/checkup.json --prometheus -")).succeeds().out;
    for name in ["write_bytes", "random_writes", "grow_bytes", "paced_commit", "write-iops"] {
        assert!(!older.contains(name), "{older}");
    }
}

#[test]
fn each_rule_has_its_answer_on_each_device_in_the_metrics_and_on_the_page() {
    let dir = Dir::new();
    let record = copy_of(CHECKUP, &dir, "two", add_slow_device);
    let terminal = seqscan(&format!("report {record} --prometheus {dir}/r.prom {}", exports(&dir, "r"))).succeeds().out;
    let text = dir.read("r.prom");
    let met = |rule: &str, device: &str| metric(&text, "rule_met", &format!(r#"rule="{rule}",device="{device}""#));
    assert_eq!([met("errors", ""), met("iops", "loop0"), met("iops", "loop1")], [1.0, 1.0, 0.0]);
    assert_eq!([met("write-iops", "loop0"), met("write-iops", "loop1")], [1.0.into(), Value::Null]);

    let markdown = dir.read("r.md");
    for part in [
        "| random reads | passed | 3,998 IOPS | 3,000 IOPS | loop0 |",
        "| random reads | FAILED | 1,000 IOPS | 3,000 IOPS | loop1 |",
        "| random writes | cannot tell | – | 3,000 IOPS | loop1 |",
        "| commits | passed | 5.24 ms |",
        "## The rate of large writes on loop0 First: 200 MB/s. At the end: 200 MB/s.",
        "## The rate of random reads on loop1 First: 1,000 IOPS.",
        "| arriving steadily, timed from arrival | 2.77 ms | 3.64 ms |",
    ] {
        assert_has(&markdown, part);
    }
    assert_has(&dir.read("r.html"), "the rule: 3,000 IOPS");
    assert!(!terminal.contains("The rules") && !terminal.contains("The rate of"), "{terminal}");
}

#[test]
fn a_checkups_csv_has_a_row_for_each_slice_of_writes() {
    let text = seqscan(&format!("report {CHECKUP} --csv -")).succeeds().out;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let headers = reader.headers().unwrap().clone();
    let rows: Vec<_> = reader.into_records().map(Result::unwrap).collect();
    let column = |name: &str, header: &str| -> Vec<f64> {
        let at = headers.iter().position(|own| own == header).unwrap();
        rows.iter().filter(|row| &row[3] == name).map(|row| row[at].parse::<f64>().unwrap().round()).collect()
    };
    assert_eq!(column("large-writes", "synced_mb_per_s"), [200.0; 5]);
    assert_eq!(column("growth", "synced_mb_per_s"), [185.0]);
}
