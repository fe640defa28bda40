//! `compare` on checkups: the one purchase answer, and the first screen of the pages.

use crate::reports::{CHECKUP, copy_of, drop_parts, slow_down};
use crate::support::*;
use crate::watch::history::watched;
use serde_json::{Value, json};

/// Checkups of an unfit volume of 500 IOPS, a plain one of 4,000 and a fast one of 16,000, with their prices.
fn three(dir: &Dir) -> String {
    let with_iops = |label: &str, factor: f64| {
        copy_of(CHECKUP, dir, label, |record| {
            slow_down(record, "many-reads", factor);
            slow_down(record, "random-writes", factor);
        })
    };
    let records = [with_iops("cheap", 8.0), with_iops("fast", 0.25), with_iops("plain", 1.0)].join(" ");
    format!("compare {records} --price 'cheap=$20/month' --price 'plain=$720/year' --price 'fast=$90/month'")
}

fn ending(line: &str, status: i32) -> (Value, String) {
    let ended = seqscan(&format!("{line} --json -")).exits(status);
    (ended.json(), ended.err)
}

#[test]
fn the_cheapest_that_is_fit_is_bought() {
    let dir = Dir::new();
    let (record, report) = ending(&format!("{} --quote claim 10/month 900", three(&dir)), 0);
    assert_eq!(record["findings"][0]["text"], "Buy plain, at $60 a month: the cheapest that is fit.");
    assert_eq!(
        (&record["purchase"]["label"], number(&record["purchase"]["price_per_month"]).round()),
        (&json!("plain"), 60.0)
    );
    let fits: Vec<&Value> = items(&record["candidates"]).iter().map(|candidate| &candidate["fit"]).collect();
    assert_eq!(fits, [&json!(false), &json!(true), &json!(true), &Value::Null]);
    for part in [
        "cheap costs less, but is not fit: random reads reach only 500 IOPS",
        "claim (quoted) costs less, but is not known to be fit",
        "costs $30 a month more",
    ] {
        assert_has(&report, part);
    }
    assert!(items(&record["findings"]).iter().all(|finding| finding["label"] != "cheap"), "{report}");
    assert_eq!(report.to_lowercase().matches("buy ").count(), 2, "the sentence and its row: {report}");

    let (record, report) = ending(&format!("compare {dir}/plain.json {dir}/fast.json"), 0);
    assert_eq!(record.get("purchase"), Some(&Value::Null));
    assert_has(&report, "to choose, give their prices");
    assert_has(&ending(&format!("compare {dir}/cheap.json"), 0).1, "Buy none of these: none is fit.");
}

#[test]
fn requirements_and_a_demand_narrow_the_choice() {
    let dir = Dir::new();
    let all = three(&dir);
    let demand = watched(&dir, "w", "", |_| (3500.0, 1.0));
    for (flags, label) in [
        ("--require 'iops>=5k'", "fast"),
        ("--require 'iops>400' --require fit", "plain"),
        ("--require 'scan-time<10s' --table-size 1GiB", "plain"),
        (&format!("--demand {demand}"), "fast"),
        (&format!("--demand {demand} --headroom 5%"), "plain"),
    ] {
        assert_eq!(ending(&format!("{all} {flags}"), 0).0["purchase"]["label"], label, "{flags}");
    }
    let at_cap = watched(&dir, "c", &format!("--against {CHECKUP}"), |_| (3900.0, 30.0));
    let (record, report) = ending(&format!("{all} --demand {at_cap} --headroom 0%"), 0);
    assert_eq!(record["purchase"]["label"], "fast", "not the volume that set the floor: {report}");
    let (record, report) =
        ending(&format!("{all} --require 'iops>20000' --quote q 5/month 1 --quote-iops Q=30,000"), 3);
    assert_eq!((&record["purchase"], &record["candidates"][3]["requirements"][0]["met"]), (&Value::Null, &json!(true)));
    assert_has(&report, "you require over 20,000 IOPS of random reads, and it has 3,99");

    let live = copy_of(CHECKUP, &dir, "live", |record| drop_parts(record, &["write-rates", "writes-again"]));
    assert_has(&ending(&format!("compare {live} --require 'iops>10'"), 3).1, "could not judge every rule");
    seqscan(&format!("{all} --demand {CHECKUP}")).refuses("holds no demand");
    seqscan(&format!("{all} --quote-iops plain=5")).refuses("there is no quote");
}

#[test]
fn a_large_field_gives_the_same_answer_without_its_parts() {
    let dir = Dir::new();
    let line = format!("{} --require 'commit-p99<10ms' --table-size 1TiB", three(&dir));
    let (small, small_report) = ending(&line, 0);
    // Spaces take the records over the limit, and leave their figures alone.
    sh(&format!("head -c 129M /dev/zero | tr '\\0' ' ' >>{dir}/fast.json"));
    let (large, report) = ending(&line, 0);
    assert_eq!((&report, &large["purchase"]), (&small_report, &small["purchase"]));
    assert_eq!(large["candidates"][0]["record"]["checkup"], small["candidates"][0]["record"]["checkup"]);
    assert!(large["candidates"][0]["record"].get("parts").is_none());
    assert_eq!(seqscan(&format!("report {}", dir.write("large.json", large.to_string()))).succeeds().out, report);
}

#[test]
fn the_first_screen_has_the_answer_the_rules_and_the_bill_in_plain_words() {
    let dir = Dir::new();
    let comparison = format!("{} --require 'commit-p99<1ms'", three(&dir));
    let strict = copy_of(&format!("{dir}/cheap.json"), &dir, "strict", |record| {
        record["run"]["requirements"] = json!(["read-p99<1ms"]);
    });
    for (line, status, parts) in [
        (comparison, 3, ["Buy none of these", "NOT FIT", "$60"]),
        (format!("report {strict} --price '$3,600'"), 0, ["Not fit for PostgreSQL", "FAILED", "$100 a month"]),
    ] {
        let page = seqscan(&format!("{line} --html -")).exits(status).out;
        let first_screen = &page[page.find("<header").unwrap()..page.find("</header>").unwrap()];
        for part in parts {
            assert_has(first_screen, part);
        }
        assert!(!first_screen.contains("read(2)") && !first_screen.contains("p99"), "{first_screen}");
    }
}
