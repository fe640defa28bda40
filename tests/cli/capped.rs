//! Figures on disks whose speed is known.
//!
//! A cgroup grants its cap in slices of up to 100 ms, so a trial of a second may be off by a tenth either way.

use crate::support::disk::Disk;
use crate::support::*;
use std::time::Instant;

const UNCAPPED: u64 = 2_000_000_000;

#[test]
fn bench_finds_a_cap_of_100_mb_per_s_and_evicts_only_its_extents() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(1200)).capped(UNCAPPED, 100_000_000));
        let (record, report) = disk.run(&format!("bench {disk}/t --repeat 3 --time 1s")).record_and_report();
        for case in cases(&record) {
            speed.within(rate(case), 90.0..112.0);
            speed.expect(case["summary"]["limit"] == "storage", &report);
        }
        // A case's first trial may have to guess how far it will get.
        assert!(cases(&record).iter().all(|case| number(&case["trials"][2]["extent_bytes"]) < (400 * MIB) as f64));

        let reclaimed_before = reclaimed_bytes();
        sh(&format!("cat {disk}/t/* > /dev/null"));
        disk.run(&format!("bench {disk}/t --time 20ms {ONCE}")).succeeds();
        // Each of the three buffered rungs evicts four extents of 32 MiB.
        assert_still_cached(&format!("{disk}/t"), 800 * MIB, reclaimed_before);
    });
}

#[test]
fn a_cgroups_limit_is_recorded_and_named() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(256)).capped(100_000, 100_000_000));
        let (record, report) = disk.run(&format!("scan {disk}/t --repeat 2 --time 1s")).record_and_report();
        let limits = &record["machine"]["filesystems"][0]["devices"][0]["cgroup_limits"];
        assert!(limits["read_bytes_per_s"] == 100_000_000 && limits["read_iops"] == 100_000, "{limits}");
        speed.says(&report, "the limit of seqscan's cgroup");
    });
}

#[test]
fn readahead_decides_the_rate_under_a_cap_on_requests() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(600)).capped(500, UNCAPPED));
        let (record, report) = disk
            .run(&format!("scan {disk}/t --engine sync --setra 256,1024 --time 1500ms --repeat 3 --warmup 0s"))
            .record_and_report();
        let [small, large] = cases(&record) else { panic!() };
        // 500 requests a second of 128 KiB are 65.5 MB/s.
        speed.within(rate(small), 59.0..72.0);
        // Of 512 KiB they are 262 MB/s, less the smaller requests with which readahead begins.
        speed.within(rate(large), 225.0..288.0);
        assert_within(&large["summary"]["device_request_bytes"], 400e3..550e3);
        speed.expect(large["versus_baseline"]["significant"] == true, &report);
        assert_eq!(warning(large, "readahead-no-effect"), "");
        assert_has(&report, "512 KiB (1024 sectors)");
        assert_eq!(disk.readahead_kib(), 128);
    });
}

#[test]
fn prefetch_and_advice_widen_requests_without_root() {
    let disk = need!(need!(Disk::in_memory_with_table(256)).capped(500, UNCAPPED));
    let request = |flags: &str| {
        let run =
            as_nobody(&disk.dir, &disk.wrapper(), &format!("scan {disk}/t --engine sync {flags} --time 500ms {ONCE}"));
        cases(&run.record())[0]["summary"]["device_request_bytes"].clone()
    };
    assert_within(&request(""), 100e3..140e3);
    assert_within(&request("--advice sequential"), 200e3..280e3);
    assert_within(&request("--advice random"), 8000.0..9000.0);
    assert_within(&request("--advice random --prefetch 4M"), 400e3..3e6);
}

#[test]
fn tune_finds_the_knee_within_its_budget() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(600)).capped(500, 200_000_000));
        let start = Instant::now();
        let (record, report) = disk.run(&format!("tune {disk}/t --budget 40s")).record_and_report();
        speed.within(&start.elapsed().as_secs_f64().into(), 0.0..44.0);
        assert_eq!(disk.readahead_kib(), 128);
        if !speed.expect(record["advice"][0]["change"] == true, &report) {
            return;
        }
        // The two caps meet at requests of 400 kB, and the sizes that are tried lie far apart.
        speed.within(&record["recommendation"]["readahead"], 384.0 * 1024.0..1024.0 * 1024.0 + 1.0);
        speed.within(&record["recommendation"]["block_size"], 384.0 * 1024.0..1024.0 * 1024.0 + 1.0);
        for part in [
            "blockdev --setra",
            &disk.device,
            "To keep it after a reboot",
            "reopens its files",
            "(index scans)",
            "bitmap scans",
        ] {
            assert_has(&report, part);
        }
    });
}

#[test]
fn page_cost_finds_the_ratio_of_the_two_caps() {
    timed(|speed| {
        let disk = need!(need!(Disk::in_memory_with_table(400)).capped(500, 100_000_000));
        disk.set("queue/read_ahead_kb", 1024);
        let (record, report) = disk.run(&format!("page-cost {disk}/t --repeat 2")).record_and_report();
        let cost = &record["page_cost"];
        // The truth is 24.4, and the errors of two rates add up.
        speed.within(&cost["ratio"], 21.5..27.5);
        // The cache makes both kinds of page cheaper, so the cost stays near the cold ratio.
        assert_within(&cost["suggested"], 10.0..number(&cost["ratio"]));
        for part in
            ["ALTER SYSTEM SET random_page_cost = ", "ALTER TABLESPACE", "16 in flight", "direct read(2)", "(--cached)"]
        {
            assert_has(&report, part);
        }
    });
}

#[test]
fn page_cost_suggests_nothing_for_small_or_cached_data() {
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let dir = Dir::with_table("8M");
    sh(&format!("cp {dir}/t/16384 {}", memory.path().display()));
    for (path, why) in [(dir.join("t"), "too small"), (memory.path().into(), "not cold")] {
        let (record, report) = seqscan(&format!("page-cost {} {ONCE}", path.display())).record_and_report();
        assert!(
            record["page_cost"]["suggested"].is_null()
                && record["page_cost"]["ratio"].is_number()
                && !report.contains("ALTER")
        );
        assert_has(&report, why);
    }
}

#[test]
fn the_printed_fio_job_agrees() {
    timed(|speed| {
        let (fio, disk) = (need!(program("fio")), need!(need!(Disk::in_memory(400)).capped(1000, 100_000_000)));
        sh(&format!(
            "mkdir {disk}/t; for name in a b:c; do head -c 96M /dev/urandom > {disk}/t/$name; done; sync -f {disk}"
        ));
        // fio counts the throttle's opening burst and seqscan leaves it out. That weighs most in the last, short job.
        for (settings, margin) in [
            ("t", 0.1),
            ("t --engine sync --threads 2", 0.1),
            ("t/a:1024-9216 --pattern random --run-length 4 --count 400 --depth 4", 0.25),
        ] {
            let job =
                disk.dir.write("job.fio", disk.run(&format!("scan {disk}/{settings} --print-fio")).succeeds().out);
            let theirs =
                command(&format!("{} {} --readonly --output-format=json {job}", disk.wrapper(), fio.display()))
                    .succeeds()
                    .json();
            let (theirs, ours) =
                (&theirs["jobs"][0]["read"], disk.run(&format!("scan {disk}/{settings} {ONCE}")).record());
            assert_eq!(theirs["io_bytes"], trials(&ours)[0]["bytes"], "{settings}");
            let mb_per_s = theirs["bw_bytes"].as_f64().unwrap() / 1e6;
            speed.within(rate(&cases(&ours)[0]), (1.0 - margin) * mb_per_s..(1.0 + margin) * mb_per_s);
        }
    });
}
