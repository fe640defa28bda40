//! `scan`, `bench` and `generate` on ordinary files.

use crate::support::*;
use std::io::Write;

#[test]
fn files_of_any_length_give_exact_totals_in_every_mode() {
    let dir = Dir::new();
    let lengths = [0, 1, 511, 4096, 8193, 524_289, 3_000_001];
    for length in lengths {
        dir.write(&format!("f{length}"), vec![7; length]);
    }
    let ways = "--engine sync,uring,tokio-uring --io buffered,direct --threads 1,3 --pattern sequential,random";
    let record = seqscan(&format!("scan {dir} {dir}/f8193 {ways} {ONCE}")).record();
    assert_eq!((cases(&record).len(), &record["dataset"]["files"]), (24, &7.into()));
    for trial in trials(&record) {
        assert_eq!(trial["bytes"], lengths.iter().sum::<usize>());
    }
    let empty = seqscan(&format!("scan {dir}/f0 {ONCE}")).record();
    assert_eq!(trials(&empty)[0]["bytes"], 0);
    assert!(cases(&empty)[0]["summary"]["mb_per_s"].is_null() && empty["best"].is_null());
}

#[test]
fn a_cold_trial_is_checked_and_fully_described() {
    let dir = Dir::with_table("32M");
    sh(&format!("cat {dir}/t/16384 > /dev/null"));
    let record = seqscan(&format!("scan {dir}/t --engine sync,uring --repeat 2 --warmup 0s --price 1000")).record();
    for case in cases(&record) {
        assert_eq!(warning(case, "not-cold"), "");
        assert_has(&warning(case, "small-dataset"), "32 MiB");
        let price = case["summary"]["price_per_mb_per_s"].as_f64().unwrap();
        assert!((price * rate(case).as_f64().unwrap() - 1000.0).abs() < 1e-6);
    }
    for trial in trials(&record) {
        assert_within(&trial["device_bytes"], (32 * MIB) as f64..(33 * MIB) as f64);
        assert_within(&trial["cpu_seconds"], 1e-6..10.0);
        assert_within(&trial["latency"]["p99_us"], 0.01..1e7);
        assert_eq!(items(&trial["series"]["bytes"]).iter().map(|bytes| bytes.as_u64().unwrap()).sum::<u64>(), 32 * MIB);
    }
    assert_eq!((&trials(&record)[0]["requests"], &trials(&record)[0]["resident_bytes"]), (&4096.into(), &0.into()));
    assert!(items(&trials(&record)[2]["features"]["used"]).contains(&"registered-buffers".into()));
    assert!(
        record["machine"]["kernel"].is_string()
            && record["machine"]["filesystems"][0]["devices"][0]["name"].is_string()
    );
}

#[test]
fn a_warm_scan_is_held_by_the_cpu_and_is_never_the_best() {
    let dir = Dir::with_table("32M");
    let record = seqscan(&format!("scan {dir}/t --engine sync --cache warm,cold {ONCE}")).record();
    assert_eq!(
        (&cases(&record)[0]["summary"]["limit"], &trials(&record)[0]["device_bytes"]),
        (&"cpu".into(), &0.into())
    );
    assert_eq!(record["best"], 1);
}

#[test]
fn a_share_of_the_data_is_cached() {
    let dir = Dir::with_table("64M");
    let record =
        seqscan(&format!("scan {dir}/t --engine sync --cache '25 %,50%' --pattern random --advice random {ONCE}"))
            .record();
    for (case, share) in cases(&record).iter().zip([0.25, 0.5]) {
        let about = |share: f64| (share - 0.03) * (64 * MIB) as f64..(share + 0.03) * (64 * MIB) as f64;
        assert_within(&case["trials"][0]["resident_bytes"], about(share));
        assert_within(&case["trials"][0]["device_bytes"], about(1.0 - share));
        assert_eq!(warning(case, "cache-share"), "");
    }
}

#[test]
fn a_random_scan_reads_exactly_its_count_from_its_range() {
    let dir = Dir::with_table("600M");
    let line = format!(
        "scan {dir}/t/16384:0-65536 --pattern random --run-length 16 --count 64 --engine sync,uring,tokio-uring --work count {ONCE}"
    );
    let (record, report) = seqscan(&line).record_and_report();
    assert_eq!(record["dataset"]["bytes"], 512 * MIB);
    assert!(
        trials(&record)
            .iter()
            .all(|trial| trial["bytes"] == 8 * MIB && trial["bad_pages"] == 0 && trial["tuples"] == 16 * 1024)
    );
    assert_has(&report, "reads/s µs/read p50 p99 p99.9 max");
    seqscan(&format!("scan {dir}/t/16384:76800-76801")).refuses("629145600 bytes");
}

#[test]
fn holes_and_unwritten_extents_are_named() {
    let dir = Dir::new();
    sh(&format!("truncate -s 8M {dir}/holes; fallocate -l 8M {dir}/unwritten; cat {dir}/unwritten > /dev/null"));
    for name in ["holes", "unwritten"] {
        let record = seqscan(&format!("scan {dir}/{name} {ONCE}")).record();
        assert_has(&warning(&cases(&record)[0], "sparse-data"), "100%");
        assert!(record["best"].is_null());
    }
    dir.write("dirty", vec![1; 8 << 20]);
    let record = seqscan(&format!("scan {dir}/dirty --engine sync {ONCE}")).record();
    assert_eq!(warning(&cases(&record)[0], "sparse-data") + &warning(&cases(&record)[0], "not-cold"), "");
}

#[test]
fn bench_climbs_its_ladder_on_a_sample_and_removes_it() {
    let dir = Dir::new();
    let (record, report) = seqscan("bench --size 48M --repeat 2 --warmup 0s --work checksum --price '$6,000'")
        .within(&dir)
        .record_and_report();
    let rungs: Vec<_> = cases(&record).iter().map(|case| case["name"].as_str().unwrap()).collect();
    assert_eq!(rungs[..5], ["read-8k", "read-large", "uring-buffered", "read-direct", "uring-direct"]);
    assert!(trials(&record).iter().all(|trial| trial["pages"] == 6144));
    for part in [
        "io_uring",
        "Keeping several reads in flight",
        "At $167 a month ($6,000 over 3 years), each MB/s costs",
        "No bad page among 6,144 pages",
    ] {
        assert_has(&report, part);
    }
    assert!(report.lines().all(|line| line.chars().count() <= 80) && !report.contains('\x1b'), "{report}");
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn a_terminal_gets_a_progress_bar_and_colour_unless_told_not_to() {
    let (dir, script) = (Dir::with_table("8M"), need!(program("script")));
    let on_terminal = |environment: &str| {
        let line = format!("stty cols 80 rows 24; {environment} TERM=xterm {BINARY} bench {dir}/t {ONCE}");
        command(&format!("env -u NO_COLOR -u CLICOLOR {} -qec '{line}' /dev/null", script.display())).succeeds().out
    };
    let (coloured, plain) = (on_terminal(""), on_terminal("NO_COLOR=1"));
    assert!(coloured.contains("\x1b[33m") && coloured.contains('░'), "{coloured}");
    assert!(!plain.contains("\x1b[33m") && !plain.contains("\x1b[1m") && plain.contains('░'), "{plain}");
}

#[test]
fn generate_writes_data_that_does_not_compress_and_overwrites_nothing() {
    let dir = Dir::with_table("4M");
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(&std::fs::read(dir.join("t/16384")).unwrap()).unwrap();
    assert!(encoder.finish().unwrap().len() as u64 > 4 * MIB * 9 / 10);
    seqscan(&format!("generate {dir}/t --size 8M")).refuses("already exists");
    assert_eq!(dir.join("t/16384").metadata().unwrap().len(), 4 * MIB);
    seqscan(&format!("generate {dir}/big --size 30T")).refuses("free space");
    assert_eq!(names(&*dir), ["t"]);
}

#[test]
fn no_command_changes_the_files_that_it_reads() {
    let disk = need!(disk::Disk::with_table(32));
    let state = || sh(&format!("cd {disk}/t; stat -c '%n %s %y %z' *; cksum *"));
    let before = state();
    for line in [
        "bench",
        "scan --io buffered,direct --work count --cache cold,50%,warm --setra 8,64",
        "page-cost",
        "tune --budget 2s",
    ] {
        disk.run(&format!("{line} {disk}/t {ONCE}")).succeeds();
    }
    disk.run(&format!("write {disk}/t --size 1M --count 1000")).succeeds();
    disk.run(&format!("generate {disk}/t --size 1M")).exits(2);
    disk.run("restore").succeeds();
    assert_eq!(state(), before);
}
