//! `soak` and `checkup --soak`, on model disks whose credit is known.

use crate::support::disk::Disk;
use crate::support::known_volumes::SOUND_DISK;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

const BURST_SECONDS: f64 = 8.0;
const WITH_CREDIT: Model = Model { burst_seconds: BURST_SECONDS, ..SOUND_DISK };

fn around(truth: f64, share: f64) -> std::ops::Range<f64> {
    truth * (1.0 - share)..truth * (1.0 + share)
}

fn assert_finds_burst(load: &str, model: Model, first: f64, lasting: f64) {
    timed(|speed| {
        let disk = need!(Disk::roomy(Model::INSTANT));
        seqscan(&format!("generate {disk}/t --size 128M")).succeeds();
        disk.change(model);
        let path = if load == "write" { disk.to_string() } else { sh(&format!("find {disk}/t -type f -size +1M")) };
        let (record, report) = disk.run(&format!("soak {path} --load {load} --time 18s")).record_and_report();
        let [result] = items(&record["soak"]) else { panic!("not one load: {report}") };
        assert!(result["load"] == load && result["fell"] == true, "{report}");
        speed.within(&result["first"], around(first, 0.05));
        speed.within(&result["lasting"], around(lasting, 0.05));
        speed.within(&result["burst_seconds"], around(BURST_SECONDS, 0.1));
        assert_has(&report, "↑ fell after");
        assert_eq!(names(disk.to_string()), ["t"]);
    });
}

#[test]
fn the_end_of_the_credit_for_iops_is_found() {
    assert_finds_burst("random", Model { lasting_iops: Some(400.0), ..WITH_CREDIT }, 4000.0, 400.0);
}

#[test]
fn the_end_of_the_credit_for_throughput_is_found() {
    assert_finds_burst("scan", Model { lasting_mb_per_s: Some(50.0), ..WITH_CREDIT }, 200.0, 50.0);
}

#[test]
fn the_end_of_the_credit_for_writes_is_found() {
    let model = Model { write_mb_per_s: Some(150.0), lasting_write_mb_per_s: Some(30.0), ..WITH_CREDIT };
    assert_finds_burst("write", model, 150.0, 30.0);
}

#[test]
fn it_says_first_what_it_will_do_and_keeps_to_the_limit_on_writes() {
    let disk = need!(Disk::roomy(SOUND_DISK));
    let line = format!("soak {disk} --time 3s --size 32M --write-limit 200M --prometheus {}/m.prom", disk.dir);
    let (record, said) = disk.run(&line).record_and_report();
    for words in ["may take 9 s", "will write up to 200 MiB", "may stay slow", "until --write-limit ended them"] {
        assert_has(&said, words);
    }
    let loads: Vec<&Value> = items(&record["soak"]).iter().map(|result| &result["load"]).collect();
    assert_eq!(loads, ["scan", "random", "write"]);
    assert!(items(&record["soak"]).iter().all(|result| result["fell"] == false && result["burst_seconds"].is_null()));
    assert_eq!(number(&cases(&record)[2]["trials"][0]["bytes"]), (168 * MIB) as f64);
    assert_has(&disk.dir.read("m.prom"), "seqscan_soak_requests_per_second{");
    assert_eq!(names(disk.to_string()), [""; 0]);
}

#[test]
fn it_saves_as_it_goes_and_an_interrupt_reports_the_unfinished_load() {
    let disk = need!(Disk::roomy(SOUND_DISK));
    let running = disk.run(&format!("soak {disk} --load write,scan --size 16M --json {}/r.json", disk.dir)).start();
    wait_until("the first load is saved", || {
        disk.dir.join("r.json").exists() && disk.dir.json("r.json")["soak"].is_array()
    });
    let report = running.interrupt(Signal::INT).out;
    let record = disk.dir.json("r.json");
    assert!(record["complete"] == false && number(&record["soak"][0]["seconds"]) >= 5.0, "{report}");
    assert_has(&report, "the soak was cut short");
    assert_has(&report, "Large writes");
    assert_eq!(names(disk.to_string()), [""; 0]);
    assert_eq!(seqscan(&format!("report {}/r.json", disk.dir)).record()["soak"], record["soak"]);
}

#[test]
fn bad_input_is_refused_with_its_remedy_and_leaves_nothing() {
    let disk = need!(Disk::with_table(32));
    let refuses = |flags: &str, cause| disk.run(&format!("soak {disk} {flags}")).refuses(cause);
    refuses("--time 0s", "--time");
    refuses("--load scan,commits", "scan, random and write");
    refuses("--size 64M --write-limit 64M", "raise --write-limit");
    refuses("--size 10G", "free");
    seqscan(&format!("checkup {disk} --keep-readahead --soak 0s")).refuses("--soak");
    sh(&format!("cat /dev/zero > {disk}/full || true"));
    refuses("--load write", "free");
    sh(&format!("rm {disk}/full; mount -o remount,ro {disk}"));
    refuses("--load write", "--load scan,random");
    assert_eq!(names(disk.to_string()), ["t"]);
}

#[test]
fn a_soaked_checkup_goes_by_the_lasting_rate_and_compare_says_when_only_one_was_soaked() {
    timed(|speed| {
        let disk = need!(Disk::roomy(Model { burst_seconds: 12.0, lasting_iops: Some(1000.0), ..SOUND_DISK }));
        let dir = &disk.dir;
        let checkup =
            format!("checkup {disk} --size 32M --time 100ms --repeat 1 --warmup 0s --keep-readahead --price 1000");
        let unsoaked = disk.run(&format!("{checkup} --label short --json {dir}/a.json")).succeeds().out;
        assert_has(
            &unsoaked,
            &format!(
                "Bursts were not tested, and a virtual or cloud disk may slow down later: run `seqscan soak {disk}`."
            ),
        );

        let flags = format!("--soak 20s --write-limit 600M --require iops>=2500 --label soaked --json {dir}/b.json");
        let report = disk.run(&format!("{checkup} {flags}")).exits(3).out;
        let record = dir.json("b.json");
        assert!(!has(&report, "Bursts were not tested") && items(&record["soak"]).len() == 3, "{report}");
        speed.within(&record["checkup"]["iops"]["mean"], around(1000.0, 0.05));
        speed.within(&record["checkup"]["price_per_1000_iops"], around(1000.0, 0.05));
        speed.expect(record["checkup"]["fit"] == false, &report);
        speed.says(&report, "Random reads fell from");

        let compared = seqscan(&format!("compare {dir}/a.json {dir}/b.json")).succeeds().out;
        assert_has(
            &compared,
            "the rates of soaked are those that lasted in a soak, and those of short may be only a burst's",
        );
    });
}

#[test]
fn a_record_whose_series_cannot_be_is_refused() {
    let dir = Dir::new();
    let mut record = seqscan(&format!("soak {dir} --load random --size 16M --time 1s")).record();
    record["cases"][0]["trials"][0]["series"] = serde_json::json!({ "interval_seconds": 0, "bytes": [1, 2, 3, 4] });
    seqscan(&format!("report {} --html -", dir.write("r.json", record.to_string()))).refuses("is damaged");
}
