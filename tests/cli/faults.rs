//! Hosts that deny, limit or change things.

use crate::support::disk::Disk;
use crate::support::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::os::unix::ffi::OsStrExt;

/// Runs `test` on a thread whose children get `errno` from these system calls, as under Docker's profile.
pub fn denying(calls: &[i64], errno: i32, test: impl FnOnce() + Send) {
    let (rules, architecture) =
        (calls.iter().map(|&call| (call, Vec::new())).collect(), std::env::consts::ARCH.try_into().unwrap());
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            test();
        });
    });
}

#[test]
fn without_io_uring_scan_fails_and_bench_goes_on() {
    need!(root());
    let dir = Dir::with_table("8M");
    for errno in [libc::EPERM, libc::ENOSYS] {
        denying(&[libc::SYS_io_uring_setup], errno, || {
            for engine in ["uring", "tokio-uring", "uring --sqpoll"] {
                let message = seqscan(&format!("scan {dir}/t --engine {engine}")).exits(1).err;
                ["seccomp", "io_uring_disabled", "--engine sync"].iter().for_each(|part| assert_has(&message, part));
            }
            let (record, report) = seqscan(&format!("bench {dir}/t {ONCE}")).record_and_report();
            assert_has(&report, "libaio was measured in its place");
            assert_eq!(
                cases(&record).iter().map(|case| &case["name"]).take(4).collect::<Vec<_>>(),
                ["read-8k", "read-large", "read-direct", "libaio-direct"]
            );
            assert_has(&warning(&cases(&record)[0], "feature-unavailable"), "io_uring");
            for line in ["bench", "page-cost", "tune --budget 2s"] {
                let report = as_nobody(&dir, "", &format!("{line} {dir}/t {ONCE}")).succeeds().out;
                assert!(
                    report.contains("seccomp") && !report.contains("--engine") && !report.contains("--advice"),
                    "{report}"
                );
            }
            let checkup = format!("checkup {dir}/t --keep-readahead --size 16M --time 30ms {ONCE}");
            let report = as_nobody(&dir, "", &checkup).succeeds().out;
            assert!(report.matches("seccomp").count() == 1 && !report.contains("--engine"), "{report}");
        });
    }
}

#[test]
fn with_little_locked_memory_hundreds_of_trials_go_without_fixed_buffers_and_say_so() {
    need!(root());
    let dir = Dir::with_table("1M");
    let record = as_nobody(
        &dir,
        "prlimit --memlock=65536",
        &format!("scan {dir}/t --engine uring,tokio-uring --repeat 150 --warmup 0s"),
    )
    .record();
    assert!(
        trials(&record)
            .iter()
            .all(|trial| trial["bytes"] == MIB && trial["features"]["unavailable"]["registered-buffers"].is_string())
    );
    cases(&record).iter().for_each(|case| assert_has(&warning(case, "feature-unavailable"), "ulimit -l"));
}

#[test]
fn near_the_usual_limit_every_trial_gets_its_fixed_buffers() {
    need!(root());
    let dir = Dir::with_table("1M");
    let line = format!("scan {dir}/t --engine uring,tokio-uring --work checksum --repeat 150 --warmup 0s");
    let record = as_nobody(&dir, "prlimit --memlock=8388608", &line).record();
    assert!(
        trials(&record).iter().all(|trial| items(&trial["features"]["used"]).contains(&"registered-buffers".into()))
    );
}

#[test]
fn a_small_file_needs_no_buffers_of_a_whole_block() {
    need!(root());
    let dir = Dir::with_table("8k");
    let line = format!("scan {dir}/t --engine uring,tokio-uring --block-size 1M --depth 64 {ONCE}");
    for trial in trials(&as_nobody(&dir, "prlimit --memlock=8388608", &line).record()) {
        assert!(trial["bytes"] == 8192 && items(&trial["features"]["used"]).contains(&"registered-buffers".into()));
    }
}

#[test]
fn without_huge_pages_it_measures_and_says_so() {
    let dir = Dir::with_table("1M");
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    let run = seqscan(&format!("scan {dir}/t {ONCE} --json -")).start();
    rustix::thread::disable_transparent_huge_pages(false).unwrap();
    assert_has(&warning(&cases(&run.wait().json())[0], "feature-unavailable"), "without huge-pages");
}

#[test]
fn ten_thousand_files_are_read_with_64_descriptors() {
    let dir = Dir::new();
    let total: usize = (0..10_000).map(|number| 1 + number % 5000).sum();
    (0..10_000).for_each(|number| drop(dir.write(&number.to_string(), vec![1; 1 + number % 5000])));
    sh(&format!("sync -f {dir}"));
    let ways = "--engine sync,uring,tokio-uring --pattern sequential,random --depth 64 --block-size 4k --threads 2";
    let record = under("prlimit --nofile=64", &format!("scan {dir} {ways} {ONCE}")).record();
    assert!(trials(&record).iter().all(|trial| trial["bytes"] == total));
    assert_has(&warning(&cases(&record)[2], "feature-unavailable"), "ulimit -n");
}

#[test]
fn for_files_of_another_user_the_cold_check_tells_the_truth() {
    need!(root());
    let dir = Dir::with_table("16M");
    let scan = || as_nobody(&dir, "", &format!("scan {dir}/t --engine sync {ONCE}")).record();
    sh(&format!("cat {dir}/t/16384 > /dev/null"));
    assert_eq!(warning(&cases(&scan())[0], "not-cold"), "");

    // Mapped pages cannot be evicted. This program maps itself.
    let mapped = as_nobody(&dir, "", &format!("scan {dir}/seqscan --engine sync {ONCE}")).record();
    assert_ne!(warning(&cases(&mapped)[0], "not-cold"), "");
}

#[test]
fn without_cachestat_residency_is_still_known_to_the_owner() {
    let dir = Dir::with_table("16M");
    denying(&[451], libc::ENOSYS, || {
        let record = seqscan(&format!("scan {dir}/t --engine sync --cache warm,cold {ONCE}")).record();
        assert_eq!(trials(&record).iter().map(|trial| &trial["resident_bytes"]).collect::<Vec<_>>(), [16 * MIB, 0]);
    });
}

#[test]
fn io_that_is_not_what_it_is_called_is_refused_or_warned_of() {
    let memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    std::fs::write(&memory, vec![1; 1 << 20]).unwrap();
    let record = seqscan(&format!("bench {} {ONCE}", memory.path().display())).record();
    assert!(record["best"].is_null() && cases(&record).iter().all(|case| warning(case, "not-cold").contains("tmpfs")));
    seqscan(&format!("scan {} --io dontcache", memory.path().display())).refuses("does not support dontcache");

    let journalled = need!(Disk::made_by(
        64,
        "mkfs.ext4 -q $DEVICE; mount -o data=journal $DEVICE $MOUNT; head -c 8M /dev/urandom > $MOUNT/f"
    ));
    seqscan(&format!("scan {journalled}/f")).refuses("does not do direct I/O");
    assert_has(
        &warning(&cases(&seqscan(&format!("bench {journalled}/f {ONCE}")).record())[0], "feature-unavailable"),
        "direct I/O",
    );

    let compressed = need!(Disk::made_by(
        300,
        "mkfs.btrfs -q $DEVICE; mount -o compress-force $DEVICE $MOUNT; yes | head -c 32M > $MOUNT/f; umount $MOUNT; mount $DEVICE $MOUNT"
    ));
    let record = seqscan(&format!("scan {compressed}/f {ONCE}")).record();
    assert_has(&warning(&cases(&record)[0], "feature-unavailable"), "went through the page cache");
    assert_has(&warning(&cases(&record)[0], "not-cold"), "compressed");
}

#[test]
fn files_that_change_mid_scan_are_read_as_far_as_they_go() {
    let disk = need!(need!(Disk::new(128)).capped(10_000, 16_000_000));
    for engine in ["sync", "uring", "tokio-uring", "libaio"] {
        sh(&format!(
            "cd {disk}; mkdir -p t; for name in 1 2 3 4; do head -c 16M /dev/urandom > t/$name; done; sync -f ."
        ));
        let run = disk.run(&format!("scan {disk}/t --engine {engine} {ONCE} --json -")).start();
        wait_until("it reads", || run.io().0 > MIB);
        sh(&format!("cd {disk}/t; echo more >> 2; truncate -s 1000 3; rm 4"));
        let record = run.wait().with_status(0).json();
        // The file that was removed was already open.
        assert_eq!(trials(&record)[0]["bytes"], 48 * MIB + 1000);
        assert_has(&warning(&cases(&record)[0], "data-changed"), "3 files");
    }
}

#[test]
fn odd_names_and_special_files_give_exact_totals_and_valid_exports() {
    let (dir, out) = (Dir::with_table("8k"), Dir::new());
    let mut page = std::fs::read(dir.join("t/16384")).unwrap();
    page[5000] ^= 1;
    let odd: [&[u8]; 5] = [b"new\nline", b"\xff\xfe", b"-dash", b"<b>|`\x1b[31m", b"a:0-1"];
    odd.iter().for_each(|name| std::fs::write(dir.join(std::ffi::OsStr::from_bytes(name)), &page).unwrap());
    sh(&format!("cd {dir}; mkfifo pipe; ln -s . loop; ln -s nowhere dangling; ln -s /dev/zero zero; ln t/16384 hard"));
    let ended = seqscan(&format!(
        "scan {dir} --work checksum {ONCE} --json {out}/r.json --html {out}/r.html --csv {out}/r.csv"
    ))
    .exits(3);
    assert_eq!([&trials(&out.json("r.json"))[0]["bytes"], &trials(&out.json("r.json"))[0]["bad_pages"]], [6 * 8192, 5]);
    assert_has(&ended.err, "left out 4 special files");
    assert!(
        ended.out.contains(r"new\nline, block 0")
            && !ended.out.contains('\x1b')
            && !out.read("r.html").contains("<b>|")
    );
}
