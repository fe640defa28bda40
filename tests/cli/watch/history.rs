//! `watch --from` on made-up days, with the tariffs and comparisons that follow from a watch.

use crate::reports::{CHECKUP, copy_of};
use crate::support::history::day;
use crate::support::*;
use serde_json::Value;

const TARIFF: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tariff.toml");

/// Saves the watch of one day. `CHECKUP` is of its disk, which does 4,000 IOPS and takes under 2 ms.
pub fn watched(dir: &Dir, label: &str, flags: &str, load: impl Fn(u64) -> (f64, f64)) -> String {
    let history = dir.write(&format!("{label}.sadf"), day(0, 600, 1, load));
    seqscan(&format!("watch --from {history} --label {label} --json {dir}/{label}.json {flags}")).succeeds();
    format!("{dir}/{label}.json")
}

fn judged(load: impl Fn(u64) -> (f64, f64)) -> (Value, String) {
    let dir = Dir::new();
    seqscan(&format!("report {}", watched(&dir, "w", &format!("--against {CHECKUP}"), load))).record_and_report()
}

fn at_night(night: (f64, f64)) -> impl Fn(u64) -> (f64, f64) {
    move |second| if (7201..=14_400).contains(&second) { night } else { (500.0, 1.5) }
}

#[test]
fn a_history_gets_each_of_the_three_answers() {
    let (record, report) = judged(at_night((3990.0, 30.0)));
    assert_eq!(record["findings"][0]["code"], "disk-at-cap");
    assert_eq!(record["demand"]["at_cap"]["kind"], "iops");
    assert_within(&record["demand"]["at_cap"]["share"], 0.083..0.084);
    assert_within(&record["demand"]["iops"]["p50"], 495.0..505.0);
    assert_within(&record["demand"]["mb_per_s"]["max"], 32.68..32.69);
    for part in ["from 2026-03-01 02:00:00 to 04:00:00 UTC", "That is a floor", "a mean over 10 min, which hides"] {
        assert_has(&report, part);
    }
    assert_eq!(record["warnings"], serde_json::json!([]));

    let (record, report) = judged(at_night((500.0, 15.0)));
    assert_eq!(record["findings"][0]["code"], "disk-slower");
    assert_has(&report, "its requests took 15 ms");

    let (record, report) = judged(at_night((2000.0, 1.9)));
    assert_eq!((&record["findings"][0]["code"], &record["demand"]["at_cap"]), (&"disk-has-room".into(), &Value::Null));
    assert_has(&report, "The disk is not the cause");
    assert_has(&judged(|_| (0.0, 0.0)).1, "cannot rule the disk out");
}

#[test]
fn trouble_is_never_cleared_for_being_a_small_share_of_the_time() {
    let for_ten_minutes = |load: (f64, f64)| move |second: u64| if second == 6000 { load } else { (500.0, 1.5) };
    let (record, report) = judged(for_ten_minutes((3990.0, 30.0)));
    assert_eq!(
        (&record["findings"][0]["code"], &finding(&record, "demand")["is_floor"]),
        (&"disk-at-cap".into(), &false.into())
    );
    assert_has(&report, "for 0.7% of the time");
    assert_eq!(judged(for_ten_minutes((500.0, 200.0))).0["findings"][0]["code"], "disk-slower");
    assert_has(&judged(|_| (3500.0, 1.9)).1, "cannot rule the disk out: it reached 8");

    let dir = Dir::new();
    let edited = |edit: fn(&mut Value)| {
        let mut history: Value = serde_json::from_str(&day(0, 600, 1, |_| (500.0, 1.5))).unwrap();
        edit(&mut history["sysstat"]["hosts"][0]["statistics"][9]["disk"][0]);
        let file = dir.write("h.json", history.to_string());
        let tariff = dir.write("t.toml", "per-iops = \"0.001/month\"");
        seqscan(&format!("watch --from {file} --against {CHECKUP} --tariff {tariff} --price 80/month"))
            .record_and_report()
    };
    let (hung, _) = edited(|disk| (disk["tps"], disk["util-percent"]) = (0.into(), 100.into()));
    assert_eq!(
        (&hung["findings"][0]["stall_seconds"], &hung["tariff"]["saving_per_month"]),
        (&600.0.into(), &Value::Null)
    );
    let (bursts, report) =
        edited(|disk| (disk["wkB"], disk["await"], disk["util-percent"]) = (4000.into(), 45.into(), 100.into()));
    assert_eq!(bursts["findings"][0]["sure"], false);
    assert!(has(&report, "requests took 45 ms") && has(&report, "Lower nothing"), "{report}");
}

#[test]
fn days_are_joined_in_any_order_and_a_missing_one_is_a_gap() {
    let dir = Dir::new();
    let file = |number: u64| dir.write(&format!("{number}.json"), day(number, 600, 2, |_| (100.0, 1.0)));
    let line = format!("watch --from {} --from {} --from {}", file(3), file(0), file(3));
    let (record, report) = seqscan(&format!("{line} --device /dev/LOOP1")).record_and_report();
    assert_eq!(record["demand"]["seconds"], 2.0 * 86_400.0);
    assert_has(&report, "It leaves out 2 days of gaps");
    seqscan(&line).refuses("several devices, loop0 and loop1");
    seqscan(&format!("{line} --device sda")).refuses("no device sda, only loop0 and loop1");
    seqscan(&format!("{line} --device loop0 --json {dir}/0.json")).refuses("one of the files being read");
    sh(&format!("truncate -s 257M {dir}/huge"));
    seqscan(&format!("{line} --from {dir}/huge")).refuses("limit of 256 MiB");
    seqscan(&format!("watch --from {CHECKUP}")).refuses("is not what `sadf -j` writes");
}

#[test]
fn a_checkup_of_another_volume_is_noticed() {
    let dir = Dir::new();
    for (pointer, cause) in [
        ("/machine/hostname", "made on other, not on vm"),
        ("/machine/filesystems/0/devices/0/name", "of other, not loop0"),
    ] {
        let other = copy_of(CHECKUP, &dir, "other", |record| {
            *record.pointer_mut(pointer).unwrap() = "other".into();
            let name = record["machine"]["filesystems"][0]["devices"][0]["name"].to_string();
            *record = serde_json::from_str(&record.to_string().replace("\"loop0\"", &name)).unwrap();
        });
        let record =
            seqscan(&format!("report {}", watched(&dir, "w", &format!("--against {other}"), |_| (9.0, 1.0)))).record();
        assert_has(&warning(&record, "other-volume"), cause);
        assert_has(record["findings"][0]["text"].as_str().unwrap(), "another volume");
    }
    seqscan(&format!("watch --from {dir}/w.sadf --against {dir}/w.json")).refuses("`seqscan checkup` saved");
}

#[test]
fn a_tariff_gives_the_cheapest_that_carries_the_demand() {
    let dir = Dir::new();
    let watch = watched(&dir, "w", "--price '$80/month'", at_night((10_000.0, 1.0)));
    let priced = |flags: &str| seqscan(&format!("report {watch} --tariff {TARIFF} {flags}")).record_and_report();
    let (record, report) = priced("");
    // 500 GiB cost $40, and the 10,000 IOPS above those included $50.
    assert_within(&record["tariff"]["iops"], 12_950.0..13_001.0);
    assert_eq!(record["tariff"]["mb_per_s"], 125.0);
    assert_within(&record["tariff"]["price_per_month"], 89.7..90.01);
    assert_has(&report, "a month more than now");
    let (record, report) = priced("--headroom 0% --price '$100/month'");
    assert_within(&record["tariff"]["saving_per_month"], 25.0..25.3);
    assert_has(&report, "It saves $25");
    let (record, report) = priced("--headroom 100%");
    assert_eq!(record.get("tariff"), Some(&Value::Null));
    assert_has(&report, "where it offers at most 16,000");

    let capped = watched(&dir, "c", &format!("--against {CHECKUP} --price 500/month"), at_night((3990.0, 30.0)));
    let report = seqscan(&format!("report {capped} --tariff {TARIFF}")).succeeds().out;
    assert!(has(&report, "Provision at least") && !has(&report, "It saves"), "{report}");
}

#[test]
fn a_tariff_that_could_mislead_is_refused() {
    let dir = Dir::new();
    let watch = watched(&dir, "w", "--price '$80/month'", |_| (100.0, 1.0));
    for (text, cause) in [
        ("per-iops = 0.005", "say for how long"),
        ("size = 500\nper-gib = \"1/month\"", "line 1: bad value for `size`"),
        ("per-gib = \"1/month\"", "size is not known"),
        ("per_iops = \"1/month\"", "did you mean `per-iops`"),
        ("name = \"x\"", "has no price"),
        ("per-iops = \"€1/month\"", "the tariff is in € and the price in $"),
        ("per-iops = \"$1/month\"\nper-mb-per-s = \"€1/month\"", "one currency"),
        ("per-iops = \"1/month\"\nincluded-iops = 9\nmost-iops = 8", "is above `most-iops`"),
    ] {
        seqscan(&format!("report {watch} --tariff {}", dir.write("t.toml", text))).refuses(cause);
    }
    seqscan(&format!("report {CHECKUP} --tariff {TARIFF}")).refuses("needs a demand");
}

#[test]
fn two_watches_show_whether_the_demand_grew_or_the_disk_slowed() {
    let dir = Dir::new();
    let before = watched(&dir, "before", "", |_| (500.0, 2.0));
    for (load, code, part) in [
        ((1500.0, 2.0), "demand-grew", "from 500 to 1,500 IOPS"),
        ((3900.0, 20.0), "demand-grew", "may fill the volume, or the disk slowed too"),
        ((500.0, 8.0), "disk-slowed", "took 8 ms, against 2 ms"),
        ((125.0, 8.0), "disk-slowed", "The demand did not grow"),
        ((520.0, 2.1), "no-change", "The disk is no slower"),
    ] {
        let (record, report) =
            seqscan(&format!("compare {before} {}", watched(&dir, "after", "", |_| load))).record_and_report();
        assert_eq!(record["findings"][0]["code"], code, "{report}");
        assert_has(&report, part);
    }
    let later = dir.write("later.sadf", day(30, 600, 1, |_| (1500.0, 2.0)));
    seqscan(&format!("watch --from {later} --json {dir}/later.json")).succeeds();
    assert_eq!(seqscan(&format!("compare {dir}/later.json {before}")).record()["findings"][0]["code"], "demand-grew");
    let queued = [20.0, 40.0].map(|ms| watched(&dir, &format!("q{ms}"), "", |_| (3990.0, ms)));
    assert_has(&seqscan(&format!("compare {}", queued.join(" "))).succeeds().out, "Either the disk slowed, or");
    seqscan(&format!("compare {before} {CHECKUP}")).refuses("give it with --demand");
}
