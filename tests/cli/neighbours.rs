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
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model::NEAR, 64));
        let ways = "--engine sync,uring,tokio-uring,libaio --io direct --block-size 256k --threads 1,3";
        let (record, report) = seqscan(&format!("scan {disk}/t {ways} --max-rate 50MB/s {ONCE}")).record_and_report();
        for case in cases(&record) {
            assert_within(rate(case), 45.0..51.0);
            assert!(
                case["summary"]["paced"] == true
                    && case["summary"]["cap"].is_null()
                    && case["settings"]["max_rate"] == 50_000_000,
                "{report}"
            );
            let series = &case["trials"][0]["series"];
            let most = 50e6 * (number(&series["interval_seconds"]) + 0.03) + 1e6;
            assert!(items(&series["bytes"]).iter().all(|bytes| number(bytes) < most), "a burst in {series}");
        }
        let (record, report) =
            seqscan(&format!("scan {disk}/t --max-rate 60MiB/s --work checksum")).record_and_report();
        assert_eq!((trials(&record).len(), &cases(&record)[0]["settings"]["max_rate"]), (1, &(60 * MIB).into()));
        assert_has(&report, "It was paced to 62.9 MB/s");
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
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model::NEAR, 128));
        let line = format!("impact {disk}/t --read-rate 200 --block-size 512k --depth 8 --time 2s {ONCE}");
        let (record, report) =
            seqscan(&format!("{line} --max-p99 10ms --html {}/r.html", disk.dir)).record_and_report();
        let [idle, scan] = cases(&record) else { panic!("{report}") };
        assert!(idle["name"] == "idle" && rate(idle).is_null() && idle["summary"]["foreground"]["commits"].is_null());
        assert_within(&reads(idle)["latency"]["p50_us"], 2000.0..3000.0);
        assert_within(&reads(scan)["latency"]["p50_us"], 17e3..25e3);
        assert_within(&reads(scan)["per_second"], 160.0..240.0);
        assert!(record["impact"]["gentle"].is_null() && report.contains("No scan that was tried"), "{report}");
        assert!(disk.dir.read("r.html").contains("p99 of random reads"));

        let record =
            seqscan(&format!("impact {disk}/t --read-rate 40 --depth 1 --time 1s --commit-dir {disk} {ONCE}")).record();
        let foreground = &cases(&record)[0]["summary"]["foreground"];
        assert_within(&foreground["commits"]["latency"]["p50_us"], 2000.0..10_000.0);
        assert!(foreground["reads"]["latency"]["p99_us"].is_null() && finding(&record, "too-few-requests").is_object());
    });
}

#[test]
fn a_stall_counts_against_every_request_that_it_held_back() {
    unless_held_up(|| {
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
    });
}

#[test]
fn the_search_finds_a_scan_that_is_nearly_as_fast_and_its_command_runs() {
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model { mb_per_s: 40.0, latency_ms: 10.0, ..Model::NEAR }, 64));
        let (record, report) =
            seqscan(&format!("impact {disk}/t --read-rate 300 --max-p99 35ms --budget 25s")).record_and_report();
        let gentle = &cases(&record)[number(&record["impact"]["gentle"]) as usize];
        assert!(number(rate(gentle)) > 20.0 && number(&reads(gentle)["latency"]["p99_us"]) <= 35e3, "{report}");
        let pasted = record["impact"]["command"].as_str().unwrap().strip_prefix("seqscan ").unwrap();
        let again = seqscan(pasted).record();
        assert_within(rate(&cases(&again)[0]), 0.75 * number(rate(gentle))..1.25 * number(rate(gentle)));
    });
}

#[test]
fn a_rate_that_cannot_be_is_refused() {
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model { channels: 1, latency_ms: 10.0, ..Model::NEAR }, 8));
        let message = seqscan(&format!("impact {disk}/t --read-rate 500")).exits(2).err;
        let said = message.split("manages about ").nth(1).and_then(|rest| rest.split(';').next()).unwrap();
        assert!((80.0..102.0).contains(&said.parse::<f64>().unwrap()), "{message}");
        for flags in ["--read-rate 0", "--read-rate -5", "--max-rate 0", "--max-rate -5MB/s", "--max-p99 0s"] {
            seqscan(&format!("impact {disk}/t {flags}")).refuses("invalid value");
        }
    });
}
