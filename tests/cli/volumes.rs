//! Reaching the limit of any volume with no flags, and naming it.

use crate::records::RELEASED;
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use serde_json::Value;

fn cap(case: &Value) -> (&str, &Value) {
    (case["summary"]["cap"]["kind"].as_str().unwrap_or("none"), &case["summary"]["cap"]["value"])
}

#[test]
fn the_model_disk_is_as_fast_as_fio_finds_it() {
    unless_held_up(|| {
        let (fio, disk) =
            (need!(program("fio")), need!(Disk::modelled(Model { channels: 8, flush_ms: 3.0, ..Model::NEAR }, 256)));
        let job = |options: &str| {
            let common = format!("--name=m --filename={disk}/t/16384 --direct=1 --runtime=1500ms --output-format=json");
            command(&format!("{} {common} {options}", fio.display())).succeeds().json()["jobs"][0].take()
        };
        assert_within(&job("--rw=read --bs=512k --ioengine=libaio --iodepth=8")["read"]["bw_bytes"], 170e6..205e6);
        assert_within(&job("--rw=randread --bs=8k --ioengine=libaio --iodepth=32")["read"]["iops"], 3400.0..4100.0);
        assert_within(&job("--rw=write --bs=8k --fdatasync=1")["write"]["iops"], 130.0..200.0);
    });
}

#[test]
fn a_far_volume_is_filled_by_every_queued_engine_with_or_without_a_warm_up() {
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model { mb_per_s: 400.0, latency_ms: 40.0, ..Model::FAR }, 1000));
        let (record, report) = disk.run(&format!("scan {disk}/t --repeat 2 --time 1500ms")).record_and_report();
        let case = &cases(&record)[0];
        assert_within(rate(case), 340.0..420.0);
        assert_within(&case["settings"]["depth"], 24.0..129.0);
        assert!(case["summary"]["limit"] == "storage" && cap(case).0 == "throughput", "{report}");
        assert_has(&report, "This volume is capped at about");

        // Past the memory that an ordinary user may lock. At the first depth, 8, it would get 100 MB/s.
        let line = format!("scan {disk}/t --engine uring,tokio-uring,libaio --time 2500ms {ONCE}");
        let record = as_nobody(&disk.dir, "prlimit --memlock=8388608", &line).record();
        for case in cases(&record) {
            assert_within(rate(case), 250.0..420.0);
            assert_within(&case["settings"]["depth"], 32.0..257.0);
        }

        let record = disk.run(&format!("scan {disk}/t/16384:0-4MiB --repeat 1")).record();
        assert_eq!((&cases(&record)[0]["summary"]["limit"], cap(&cases(&record)[0]).0), (&"unknown".into(), "none"));

        let (record, report) = disk.run(&format!("scan {disk}/t --depth 8 --time 1s {ONCE}")).record_and_report();
        let case = &cases(&record)[0];
        assert_within(rate(case), 80.0..110.0);
        assert!(case["settings"]["depth"] == 8 && case["summary"]["limit"] == "unknown" && cap(case).0 == "none");
        assert_has(&report, "did not try more reads in flight or more threads");
    });
}

#[test]
fn a_near_volume_and_a_spinning_one_get_no_more_in_flight_than_fills_them() {
    unless_held_up(|| {
        for (model, least) in
            [(Model { mb_per_s: 50.0, latency_ms: 8.0, ..Model::NEAR }, 42.0), (Model::SPINNING, 85.0)]
        {
            let disk = need!(Disk::modelled(model, 160));
            let record = disk.run(&format!("scan {disk}/t --repeat 2 --time 1s")).record();
            let case = &cases(&record)[0];
            assert_within(rate(case), least..1.03 * model.mb_per_s);
            assert!(
                number(&case["settings"]["depth"]) * number(&case["settings"]["block_size"]) < (4 * MIB) as f64,
                "{}",
                case["settings"]
            );
        }
    });
}

#[test]
fn files_on_two_disks_are_read_together() {
    unless_held_up(|| {
        let disk = |mb_per_s| Disk::modelled(Model { mb_per_s, ..Model::NEAR }, 200);
        let (slow, fast) = (need!(disk(50.0)), need!(disk(100.0)));
        let (record, report) = seqscan(&format!("scan {slow}/t {fast}/t --time 1s --repeat 2")).record_and_report();
        let case = &cases(&record)[0];
        assert_within(rate(case), 125.0..155.0);
        for (device, (disk, truth)) in items(&case["summary"]["devices"]).iter().zip([(&slow, 50.0), (&fast, 100.0)]) {
            assert_eq!(format!("/dev/{}", device["name"].as_str().unwrap()), disk.device);
            assert_within(&device["mb_per_s"]["mean"], 0.8 * truth..1.05 * truth);
        }
        assert_has(&report, "The 2 devices were read at once");
        let (record, report) = seqscan(&format!("scan {slow}/t/16384:0-32MiB {fast}/t --repeat 1")).record_and_report();
        assert_within(rate(&cases(&record)[0]), 95.0..125.0);
        assert_within(cap(&cases(&record)[0]).1, 130.0..160.0);
        assert_has(&report, "less than their sum");
        let counted =
            seqscan(&format!("scan {slow}/t {fast}/t --pattern random --count 333 --work checksum {ONCE}")).record();
        assert_eq!(trials(&counted)[0]["checksummed_pages"], 333);
    });
}

#[test]
fn each_cap_of_a_cgroup_is_named_with_its_value_and_without_its_burst() {
    unless_held_up(|| {
        let disk = need!(need!(Disk::with_table(64)).capped(3000, 131_072_000));
        let record = disk.run(&format!("scan {disk}/t --repeat 3")).record();
        let (kind, value) = cap(&cases(&record)[0]);
        assert_eq!((kind, &finding(&record, "throughput-cap")["value"]), ("throughput", value));
        // With the opening burst, a pass over so little data would come to over 145.
        assert_within(value, 118.0..140.0);

        let record = disk.run(&format!("scan {disk}/t --pattern random --time 1s --repeat 2")).record();
        let (kind, value) = cap(&cases(&record)[0]);
        assert_eq!(kind, "iops");
        assert_within(value, 2700.0..3200.0);
    });
}

#[test]
fn a_cpu_quota_is_not_blamed_on_the_storage() {
    unless_held_up(|| {
        let disk = need!(need!(Disk::with_table(256)).with_cpu_quota(5));
        let (record, report) =
            disk.run(&format!("scan {disk}/t --pattern random --depth 32 --time 1s {ONCE}")).record_and_report();
        assert_eq!(
            (cap(&cases(&record)[0]), &cases(&record)[0]["summary"]["limit"]),
            (("cpu-quota", &0.05.into()), &"cpu".into())
        );
        assert_has(&report, "A CPU quota of 5% of a core");
    });
}

#[test]
fn buffers_stay_within_a_cgroups_memory() {
    unless_held_up(|| {
        let disk = need!(need!(Disk::modelled(Model { latency_ms: 150.0, ..Model::FAR }, 32)).with_memory(40));
        disk.run(&format!("scan {disk}/t --block-size 4M --depth 64 {ONCE}")).refuses("half the available memory");
        let record = disk.run(&format!("scan {disk}/t --repeat 1 --warmup 10ms")).record();
        assert!(
            number(&cases(&record)[0]["settings"]["depth"]) * number(&cases(&record)[0]["settings"]["block_size"])
                <= (20 * MIB) as f64
        );
    });
}

#[test]
fn readers_are_added_while_they_help() {
    unless_held_up(|| {
        let disk = need!(Disk::modelled(Model { channels: 4, latency_ms: 5.0, ..Model::NEAR }, 64));
        let record = disk
            .run(&format!("scan {disk}/t --engine sync --io direct --pattern random --threads auto --time 1s {ONCE}"))
            .record();
        // Four fill the channels only if each wakes at once.
        assert_within(&cases(&record)[0]["settings"]["threads"], 4.0..9.0);
        assert_within(&cases(&record)[0]["summary"]["requests_per_s"], 600.0..820.0);
    });
}

#[test]
fn bench_gives_more_threads_a_rung_where_one_reader_cannot_fill_the_disk() {
    unless_held_up(|| {
        // With no queue to widen, only more readers can put more in flight.
        let disk = need!(Disk::modelled(Model { latency_ms: 10.0, ..Model::NEAR }, 256));
        crate::faults::denying(&[libc::SYS_io_uring_setup, libc::SYS_io_setup], libc::EPERM, || {
            let (record, report) =
                disk.run(&format!("bench {disk}/t --time 600ms --repeat 2 --warmup 0s")).record_and_report();
            let last = cases(&record).last().unwrap();
            assert_eq!(last["name"], "more-threads", "{report}");
            assert_within(rate(last), 150.0..210.0);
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
    let record = disk
        .run(&format!("scan {device}:0-64MiB --engine uring,libaio,sync --block-size 1M --depth 4 {ONCE}"))
        .record();
    assert_within(rate(&cases(&record)[1]), 150.0..205.0);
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
    sh(&format!("cat {dir}/t/16384 > /dev/null"));
    let record = seqscan(&format!("scan {dir}/t --engine sync --count 512 {ONCE}")).record();
    assert_eq!(
        (&trials(&record)[0]["bytes"], warning(&cases(&record)[0], "not-cold")),
        (&(4 * MIB).into(), String::new())
    );
    let after = seqscan(&format!("scan {dir}/t --count 1 {ONCE}")).record();
    assert_within(&trials(&after)[0]["resident_bytes"], (120 * MIB) as f64..(129 * MIB) as f64);
}
