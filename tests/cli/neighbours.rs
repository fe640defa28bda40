//! `--max-rate` and `impact`: scanning beside other work.

use crate::faults::denying;
use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

fn reads(case: &Value) -> &Value {
    &case["summary"]["foreground"]["reads"]
}

#[test]
fn every_engine_keeps_to_its_pace_on_any_number_of_threads() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model::NEAR, 64));
        let ways = "--engine sync,uring,tokio-uring,libaio --io direct --block-size 256k --threads 1,3";
        let (record, report) = seqscan(&format!("scan {disk}/t {ways} --max-rate 50MB/s {ONCE}")).record_and_report();
        for case in cases(&record) {
            speed.within(rate(case), 47.0..51.0);
            speed.expect(case["summary"]["paced"] == true && case["summary"]["cap"].is_null(), &report);
            assert_eq!(case["settings"]["max_rate"], 50_000_000);
            let series = &case["trials"][0]["series"];
            let most = 50e6 * (number(&series["interval_seconds"]) + 0.03) + 1e6;
            speed.expect(
                items(&series["bytes"]).iter().all(|bytes| number(bytes) < most),
                format!("a burst in {series}"),
            );
        }
        let (record, report) =
            seqscan(&format!("scan {disk}/t --max-rate 60MiB/s --work checksum")).record_and_report();
        assert_eq!((trials(&record).len(), &cases(&record)[0]["settings"]["max_rate"]), (1, &(60 * MIB).into()));
        speed.says(&report, "It was paced to 62.9 MB/s");
        assert_has(&seqscan(&format!("scan {disk}/t --max-rate 900 {ONCE}")).succeeds().out, "was not reached");
    });
}

#[test]
fn a_scan_calls_no_sync_on_a_running_servers_files() {
    need!(root());
    let cluster = Cluster::start(need!(packaged()), "--data-checksums");
    cluster.restart("shared_buffers = '1MB'");
    cluster.sql("CREATE TABLE t AS SELECT generate_series(1, 1000000)");
    denying(&[libc::SYS_fdatasync, libc::SYS_fsync, libc::SYS_sync_file_range], libc::EIO, || {
        let (record, said) =
            seqscan(&format!("scan {cluster} --work checksum --max-rate 200 {ONCE}")).record_and_report();
        assert_has(&said, "writes back the dirty pages that it covers");
        assert_has(&warning(&cases(&record)[0], "dirty-data"), "was dirty");
    });
}

#[test]
fn a_neighbour_waits_behind_the_bytes_in_flight() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model::NEAR, 128));
        let line = format!("impact {disk}/t --read-rate 200 --block-size 512k --depth 8 --time 2s {ONCE}");
        let (record, report) =
            seqscan(&format!("{line} --max-p99 10ms --html {}/r.html", disk.dir)).record_and_report();
        let [idle, scan] = cases(&record) else { panic!("{report}") };
        assert!(idle["name"] == "idle" && rate(idle).is_null() && idle["summary"]["foreground"]["commits"].is_null());
        // The truth is 2.04 ms. Serving a read and waking its thread add 0.4 ms, and more on a noisy host.
        speed.within(&reads(idle)["latency"]["p50_us"], 2000.0..2900.0);
        // The 4 MiB in flight take 21 ms, and a read finds a part of them done.
        speed.within(&reads(scan)["latency"]["p50_us"], 18e3..23e3);
        // The 400 reads arrive at random, so their count has a standard deviation of 5%.
        speed.within(&reads(scan)["per_second"], 160.0..240.0);
        assert!(record["impact"]["gentle"].is_null() && report.contains("No scan that was tried"), "{report}");
        assert!(disk.dir.read("r.html").contains("p99 of random reads"));

        let record =
            seqscan(&format!("impact {disk}/t --read-rate 40 --depth 1 --time 1s --commit-dir {disk} {ONCE}")).record();
        let foreground = &cases(&record)[0]["summary"]["foreground"];
        // These are few, and each wakes several sleeping threads. The tests of `commit` hold the figure itself.
        speed.within(&foreground["commits"]["latency"]["p50_us"], 2000.0..6000.0);
        assert!(foreground["reads"]["latency"]["p99_us"].is_null() && finding(&record, "too-few-requests").is_object());
    });
}

#[test]
fn a_stall_counts_against_every_request_that_it_held_back() {
    let disk = need!(Disk::modelled(Model::NEAR, 64));
    let run = seqscan(&format!("impact {disk}/t --read-rate 400 --depth 1 --time 3s {ONCE} --json -")).start();
    wait_until("the first trial is under way", || run.io().0 > 9 * MIB);
    run.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(500));
    run.signal(Signal::CONT);
    // The few requests that were in flight are under 1% of them.
    let record = run.wait().with_status(0).json();
    assert!(
        cases(&record).iter().any(|case| number(&reads(case)["latency"]["p99_us"]) > 350e3),
        "{}",
        record["findings"]
    );
}

#[test]
fn the_search_finds_a_scan_that_is_nearly_as_fast_and_its_command_runs() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { mb_per_s: 40.0, latency_ms: 10.0, ..Model::NEAR }, 64));
        let (record, report) =
            seqscan(&format!("impact {disk}/t --read-rate 300 --max-p99 35ms --budget 25s")).record_and_report();
        if !speed.expect(record["impact"]["gentle"].is_number(), &report) {
            return;
        }
        let gentle = &cases(&record)[number(&record["impact"]["gentle"]) as usize];
        // The search may stop a step short of the limit on latency, and a step can halve the rate.
        speed.within(rate(gentle), 20.0..41.0);
        speed.expect(number(&reads(gentle)["latency"]["p99_us"]) <= 35e3, &report);
        let pasted = record["impact"]["command"].as_str().unwrap().strip_prefix("seqscan ").unwrap();
        let again = seqscan(pasted).record();
        // Alone, the scan also gets the 6% of the disk that the random reads took.
        speed.within(rate(&cases(&again)[0]), 0.9 * number(rate(gentle))..1.15 * number(rate(gentle)));
    });
}

#[test]
fn a_rate_that_cannot_be_is_refused() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { channels: 1, latency_ms: 10.0, ..Model::NEAR }, 8));
        let message = seqscan(&format!("impact {disk}/t --read-rate 500")).exits(2).err;
        let said = message.split("manages about ").nth(1).and_then(|rest| rest.split(';').next()).unwrap();
        speed.within(&said.parse::<f64>().unwrap().into(), 90.0..102.0);
        for flags in ["--read-rate 0", "--read-rate -5", "--max-rate 0", "--max-rate -5MB/s", "--max-p99 0s"] {
            seqscan(&format!("impact {disk}/t {flags}")).refuses("invalid value");
        }
    });
}

#[test]
fn impact_keeps_to_its_budget_on_a_slow_disk() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model::INSTANT, 64));
        let slow = Model { mb_per_s: 5.0, latency_ms: 100.0, ..Model::NEAR };
        let crawling = Model { mb_per_s: 2.0, latency_ms: 200.0, channels: 1, flush_ms: 200.0, ..Model::NEAR };
        for (model, budget, flags) in [
            (Model::NEAR, 3.0, String::new()),
            (slow, 10.0, String::new()),
            (crawling, 15.0, format!("--commit-dir {disk}")),
        ] {
            disk.change(model);
            let start = std::time::Instant::now();
            let (record, report) = seqscan(&format!("impact {disk}/t --budget {budget}s {flags}")).record_and_report();
            speed.within(&start.elapsed().as_secs_f64().into(), 0.0..1.1 * budget);
            if model.channels > 1 {
                speed.expect(cases(&record)[..3].iter().all(|case| !items(&case["trials"]).is_empty()), &report);
            }
        }
    });
}
