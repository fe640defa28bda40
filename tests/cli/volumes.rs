//! Reaching the limit of any volume with no flags, and naming it.

use crate::records::RELEASED;
use crate::support::disk::Disk;
use crate::support::fio::Fio;
use crate::support::model::Model;
use crate::support::*;
use serde_json::Value;

fn cap(case: &Value) -> (&str, &Value) {
    (case["summary"]["cap"]["kind"].as_str().unwrap_or("none"), &case["summary"]["cap"]["value"])
}

#[test]
fn the_model_disk_is_as_fast_as_fio_finds_it() {
    timed(|speed| {
        let fio = need!(Fio::find());
        let disk = need!(Disk::modelled(Model { channels: 8, flush_ms: 3.0, ..Model::NEAR }, 256));
        let job = |options: &str| fio.job(&format!("{disk}/t/16384"), &format!("--direct=1 {options}"));
        speed.within(&job("--rw=read --bs=512k --ioengine=libaio --iodepth=8")["read"]["bw_bytes"], 186e6..205e6);
        speed.within(&job("--rw=randread --bs=8k --ioengine=libaio --iodepth=32")["read"]["iops"], 3720.0..4100.0);
        // With no queue, nothing hides the cost of serving: 0.2 to 0.4 ms a request, and twice that on a noisy host.
        // A read takes 2.04 ms, and a commit is two requests of 5.04 ms together.
        speed.within(&fio.read_us(&disk).into(), 2000.0..2900.0);
        speed.within(&fio.commits_per_s(&disk).into(), 148.0..200.0);
    });
}

#[test]
fn a_far_volume_is_filled_by_every_queued_engine_with_or_without_a_warm_up() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { mb_per_s: 400.0, latency_ms: 40.0, ..Model::FAR }, 1000));
        let (record, report) = disk.run(&format!("scan {disk}/t --repeat 2 --time 1500ms")).record_and_report();
        let case = &cases(&record)[0];
        speed.within(rate(case), 360.0..412.0);
        speed.within(&case["settings"]["depth"], 24.0..129.0);
        if speed.expect(case["summary"]["limit"] == "storage" && cap(case).0 == "throughput", &report) {
            assert_has(&report, "This volume is capped at about");
        }

        // Past the memory that an ordinary user may lock. At the first depth, 8, it would get 100 MB/s.
        let line = format!("scan {disk}/t --engine uring,tokio-uring,libaio --time 2500ms {ONCE}");
        let record = as_nobody(&disk.dir, "prlimit --memlock=8388608", &line).record();
        for case in cases(&record) {
            // With no warm-up, the search for a depth takes up part of the trial.
            speed.within(rate(case), 250.0..412.0);
            speed.within(&case["settings"]["depth"], 32.0..257.0);
        }

        let record = disk.run(&format!("scan {disk}/t/16384:0-4MiB --repeat 1")).record();
        assert_eq!((&cases(&record)[0]["summary"]["limit"], cap(&cases(&record)[0]).0), (&"unknown".into(), "none"));

        let (record, report) = disk.run(&format!("scan {disk}/t --depth 8 --time 1s {ONCE}")).record_and_report();
        let case = &cases(&record)[0];
        // Eight reads of 512 KiB in each 41.3 ms are 101.5 MB/s.
        speed.within(rate(case), 92.0..106.0);
        assert!(case["settings"]["depth"] == 8 && case["summary"]["limit"] == "unknown" && cap(case).0 == "none");
        assert_has(&report, "did not try more reads in flight or more threads");
    });
}

#[test]
fn a_near_volume_and_a_spinning_one_get_no_more_in_flight_than_fills_them() {
    timed(|speed| {
        for model in [Model { mb_per_s: 50.0, latency_ms: 8.0, ..Model::NEAR }, Model::SPINNING] {
            let disk = need!(Disk::modelled(model, 160));
            let record = disk.run(&format!("scan {disk}/t --repeat 2 --time 1s")).record();
            let case = &cases(&record)[0];
            speed.within(rate(case), 0.9 * model.mb_per_s..1.03 * model.mb_per_s);
            let in_flight = number(&case["settings"]["depth"]) * number(&case["settings"]["block_size"]);
            speed.expect(in_flight < (4 * MIB) as f64, &case["settings"]);
        }
    });
}

#[test]
fn files_on_two_disks_are_read_together() {
    timed(|speed| {
        let disk = |mb_per_s| Disk::modelled(Model { mb_per_s, ..Model::NEAR }, 200);
        let (slow, fast) = (need!(disk(50.0)), need!(disk(100.0)));
        let (record, report) = seqscan(&format!("scan {slow}/t {fast}/t --time 1s --repeat 2")).record_and_report();
        let case = &cases(&record)[0];
        speed.within(rate(case), 138.0..155.0);
        let devices = items(&case["summary"]["devices"]);
        assert_eq!(devices.len(), 2);
        // Either disk may have got the lower number.
        for (disk, truth) in [(&slow, 50.0), (&fast, 100.0)] {
            let device =
                devices.iter().find(|device| device["name"] == disk.device.trim_start_matches("/dev/")).unwrap();
            speed.within(&device["mb_per_s"]["mean"], 0.9 * truth..1.05 * truth);
        }
        assert_has(&report, "The 2 devices were read at once");
        let (record, report) = seqscan(&format!("scan {slow}/t/16384:0-32MiB {fast}/t --repeat 1")).record_and_report();
        // The pass lasts as long as the fast disk needs, 2.1 s, for 243 MB in all: 116 MB/s.
        speed.within(rate(&cases(&record)[0]), 105.0..122.0);
        let (kind, value) = cap(&cases(&record)[0]);
        if speed.expect(kind == "throughput", &report) {
            speed.within(value, 135.0..158.0);
        }
        assert_has(&report, "less than their sum");
        let counted =
            seqscan(&format!("scan {slow}/t {fast}/t --pattern random --count 333 --work checksum {ONCE}")).record();
        assert_eq!(trials(&counted)[0]["checksummed_pages"], 333);
    });
}

#[test]
fn each_cap_of_a_cgroup_is_named_with_its_value_and_without_its_burst() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(64)).capped(3000, 131_072_000));
        let record = disk.run(&format!("scan {disk}/t --repeat 3")).record();
        let (kind, value) = cap(&cases(&record)[0]);
        if speed.expect(kind == "throughput", &record["findings"]) {
            assert_eq!(&finding(&record, "throughput-cap")["value"], value);
            // With the opening burst, a pass over so little data would come to over 145.
            speed.within(value, 122.0..140.0);
        }

        let record = disk.run(&format!("scan {disk}/t --pattern random --time 1s --repeat 2")).record();
        let (kind, value) = cap(&cases(&record)[0]);
        if speed.expect(kind == "iops", &record["findings"]) {
            speed.within(value, 2800.0..3200.0);
        }
    });
}

#[test]
fn a_cpu_quota_is_not_blamed_on_the_storage() {
    timed(|speed| {
        let disk = need!(need!(Disk::with_table(256)).with_cpu_quota(5));
        let (record, report) =
            disk.run(&format!("scan {disk}/t --pattern random --depth 32 --time 1s {ONCE}")).record_and_report();
        let case = &cases(&record)[0];
        if speed.expect(case["summary"]["limit"] == "cpu" && cap(case).0 == "cpu-quota", &report) {
            assert_eq!(cap(case).1, 0.05);
            assert_has(&report, "A CPU quota of 5% of a core");
        }
    });
}

#[test]
fn buffers_stay_within_a_cgroups_memory() {
    let disk = need!(need!(Disk::modelled(Model { latency_ms: 150.0, ..Model::FAR }, 32)).with_memory(40));
    disk.run(&format!("scan {disk}/t --block-size 4M --depth 64 {ONCE}")).refuses("half the available memory");
    let record = disk.run(&format!("scan {disk}/t --repeat 1 --warmup 10ms")).record();
    assert!(
        number(&cases(&record)[0]["settings"]["depth"]) * number(&cases(&record)[0]["settings"]["block_size"])
            <= (20 * MIB) as f64
    );
}

#[test]
fn readers_are_added_while_they_help() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { channels: 4, latency_ms: 5.0, ..Model::NEAR }, 64));
        let record = disk
            .run(&format!("scan {disk}/t --engine sync --io direct --pattern random --threads auto --time 1s {ONCE}"))
            .record();
        // Four fill the channels only if each wakes at once.
        speed.within(&cases(&record)[0]["settings"]["threads"], 4.0..9.0);
        // The truth is 800, but a channel idles while its reader is being woken: 0.4 ms costs four readers 8%.
        speed.within(&cases(&record)[0]["summary"]["requests_per_s"], 700.0..820.0);
    });
}

#[test]
fn bench_gives_more_threads_a_rung_where_one_reader_cannot_fill_the_disk() {
    timed(|speed| {
        // With no queue to widen, only more readers can put more in flight.
        let disk = need!(Disk::modelled(Model { latency_ms: 10.0, ..Model::NEAR }, 256));
        crate::faults::denying(&[libc::SYS_io_uring_setup, libc::SYS_io_setup], libc::EPERM, || {
            let (record, report) =
                disk.run(&format!("bench {disk}/t --time 600ms --repeat 2 --warmup 0s")).record_and_report();
            let last = cases(&record).last().unwrap();
            speed.expect(last["name"] == "more-threads", &report);
            // Each reader begins a short trial with a small readahead, and what it has read ahead at the end is not counted.
            speed.within(rate(last), 150.0..206.0);
        });
    });
}

#[test]
fn a_raw_device_is_read_and_never_written() {
    let disk = need!(Disk::build(
        Some(Model::NEAR),
        128,
        "head -c 64M /dev/urandom | dd of=$DEVICE bs=1M iflag=fullblock oflag=direct"
    ));
    let (device, writes) = (&disk.device, || sh(&format!("awk '{{print $5, $16}}' {}", disk.sysfs("stat").display())));
    let before = writes();
    timed(|speed| {
        let record =
            disk.run(&format!("scan {device}:0-64MiB --engine libaio --block-size 1M --depth 4 {ONCE}")).record();
        speed.within(rate(&cases(&record)[0]), 184.0..205.0);
    });
    let record = disk
        .run(&format!("scan {device}:0-64MiB --engine uring,libaio,sync --block-size 1M --depth 4 {ONCE}"))
        .record();

    assert!(
        cases(&record)
            .iter()
            .all(|case| case["trials"][0]["bytes"] == 64 * MIB && warning(case, "sparse-data").is_empty())
    );
    assert_eq!(warning(&cases(&record)[2], "not-cold"), "");
    let record = disk.run(&format!("scan {device} {ONCE}")).record();
    assert_has(&warning(&cases(&record)[0], "sparse-data"), "50% of the data");
    disk.run(&format!("bench {device} --time 100ms {ONCE}")).succeeds();
    disk.run(&format!("scan {device} --work checksum")).refuses("raw device");
    assert_eq!(writes(), before);

    sh(&format!("mkfs.ext4 -qF {device}; mount {device} {disk}"));
    disk.run(&format!("scan {device}")).refuses("mounted or in use");
    disk.run(&format!("scan {device} --allow-live --time 50ms {ONCE}")).succeeds();
}

#[test]
fn cases_match_by_what_was_asked_for() {
    let dir = Dir::with_table("1M");
    let run = |name: &str, flags: &str, depth: u32| {
        let mut record = seqscan(&format!("scan {dir}/t {flags} --repeat 2 --warmup 0s")).record();
        record["cases"][0]["settings"]["depth"] = depth.into();
        dir.write(name, record.to_string())
    };
    let matches = |first: &str, second: &str| {
        items(&seqscan(&format!("compare {first} {second}")).record()["candidates"][1]["matches"]).len()
    };
    let (shallow, deep, typed) = (run("a", "", 2), run("b", "--depth AUTO", 32), run("c", "--depth 2", 2));
    assert_eq!([matches(&shallow, &deep), matches(&shallow, &typed)], [1, 0]);
    // Its group `ring` has the default depth of that release.
    assert_eq!(matches(&format!("{RELEASED}/scan.json"), &deep), 1);
    assert_eq!(matches(&format!("{RELEASED}/scan-damaged.json"), &run("d", "--work checksum", 3)), 1);
}

#[test]
fn a_short_scan_evicts_only_what_it_can_reach() {
    let dir = Dir::with_table("128M");
    let reclaimed_before = reclaimed_bytes();
    sh(&format!("cat {dir}/t/16384 > /dev/null"));
    let record = seqscan(&format!("scan {dir}/t --engine sync --count 512 {ONCE}")).record();
    assert_eq!(
        (&trials(&record)[0]["bytes"], warning(&cases(&record)[0], "not-cold")),
        (&(4 * MIB).into(), String::new())
    );
    assert_still_cached(&format!("{dir}/t"), 120 * MIB, reclaimed_before);
}

#[test]
fn a_pass_over_many_small_files_starts_deep_and_registers_none() {
    let dir = Dir::new();
    sh(&format!("mkdir {dir}/t; head -c {} /dev/urandom | split -a 4 -b 4k - {dir}/t/; sync -f {dir}", 8192 * 4096));
    let record = seqscan(&format!("scan {dir}/t {ONCE}")).record();
    let trial = trials(&record)[0];
    assert_eq!((&trial["requests"], &trial["changed_files"]), (&8192.into(), &0.into()));
    assert!(number(&trial["devices"][0]["depth"]) >= 32.0, "{}", trial["devices"]);
    assert!(!items(&trial["features"]["used"]).contains(&"registered-files".into()));

    let large = Dir::with_table("32M");
    let record = seqscan(&format!("scan {large}/t {ONCE}")).record();
    assert!(items(&trials(&record)[0]["features"]["used"]).contains(&"registered-files".into()));
}
