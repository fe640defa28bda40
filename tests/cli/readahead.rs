//! Finding the setting that governs, and always putting it back.

use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::Disk;
use crate::support::*;
use rustix::process::Signal;

/// Returns once the readahead has been changed.
fn start_sweep(disk: &Disk) -> Running {
    let run = disk
        .run(&format!(
            "scan {disk}/t --engine sync --readahead 1M,2M --repeat 2000 --warmup 0s --json {}/r.json",
            disk.dir
        ))
        .start();
    wait_until("the readahead changes", || disk.readahead_kib() != 128);
    run
}

#[test]
fn each_signal_puts_it_back_and_saves_what_finished() {
    let disk = need!(Disk::with_table(16));
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let run = start_sweep(&disk);
        wait_until("some trials have run", || run.io().0 > 64 * MIB);
        run.interrupt(signal);
        assert_eq!(disk.readahead_kib(), 128);
        let record = disk.dir.json("r.json");
        assert!(
            record["complete"] == false
                && trials(&record).len() >= 2
                && trials(&record).iter().all(|trial| trial["bytes"] == 16 * MIB)
        );
    }
}

#[test]
fn after_sigkill_restore_or_the_next_run_puts_it_back() {
    let disk = need!(Disk::with_table(16));
    for line in ["restore".to_string(), format!("scan {disk}/t {ONCE}")] {
        drop(start_sweep(&disk));
        assert_ne!(disk.readahead_kib(), 128);
        assert_has(&disk.run(&line).succeeds().err, "to 128 KiB (256 sectors)");
        assert_eq!(disk.readahead_kib(), 128);
    }
    assert_has(&disk.run("restore").succeeds().err, "nothing to restore");
}

#[test]
fn a_read_error_puts_it_back_and_saves_what_finished() {
    let disk = need!(Disk::with_table(64));
    let run = start_sweep(&disk);
    wait_until("a trial has run", || run.io().0 > 200 * MIB);
    sh(&format!("truncate -s 20M {}/image; losetup --set-capacity {}", disk.dir, disk.device));
    let ended = run.wait().with_status(1);
    assert_has(&ended.err, &format!("cannot read {disk}/t/16384 at offset"));
    assert_eq!(disk.readahead_kib(), 128);
    let record = disk.dir.json("r.json");
    assert!(record["complete"] == false && !trials(&record).is_empty());
    for engine in ["uring", "tokio-uring"] {
        assert_has(&disk.run(&format!("scan {disk}/t --engine {engine} {ONCE}")).exits(1).err, "at offset");
    }
}

#[test]
fn two_runs_cannot_sweep_one_device() {
    let disk = need!(Disk::with_table(16));
    let first = start_sweep(&disk);
    disk.run(&format!("scan {disk}/t --setra 64 {ONCE}")).refuses("another seqscan run");
    disk.run("restore").succeeds();
    assert_ne!(disk.readahead_kib(), 128);
    first.interrupt(Signal::INT);
}

#[test]
fn the_governing_setting_is_found_on_each_kind_of_filesystem() {
    for script in [
        "mkfs.xfs -q $DEVICE; mount $DEVICE $MOUNT",
        "mkfs.btrfs -q $DEVICE; mount $DEVICE $MOUNT",
        "addpart $DEVICE 1 2048 600000; mkfs.ext4 -q ${DEVICE}p1; mount ${DEVICE}p1 $MOUNT",
        "mkfs.ext4 -q $DEVICE; mount $DEVICE $MOUNT; cd $MOUNT; mkdir lower upper work t
         mount -t overlay overlay -o lowerdir=$MOUNT/lower,upperdir=$MOUNT/upper,workdir=$MOUNT/work t",
    ] {
        let disk = need!(Disk::made_by(400, script));
        seqscan(&format!("generate {disk}/t --size 64M")).succeeds();
        let record = disk.run(&format!("scan {disk}/t --engine sync --readahead 32k,256k {ONCE}")).record();
        for (case, bytes) in cases(&record).iter().zip([32768.0, 262_144.0]) {
            assert_within(&case["summary"]["device_request_bytes"], 0.7 * bytes..1.2 * bytes);
            assert_eq!(warning(case, "not-cold"), "", "{script}");
        }
        let filesystem = &record["machine"]["filesystems"][0];
        assert_eq!(
            sh(&format!("cat {}", filesystem["readahead_file"])),
            (filesystem["readahead"].as_u64().unwrap() / 1024).to_string()
        );
    }
}

#[test]
fn data_on_two_devices_sets_both() {
    let (one, other) = (need!(Disk::with_table(32)), need!(Disk::with_table(32)));
    other.set("queue/read_ahead_kb", 256);
    let record = one.run(&format!("scan {one}/t {other}/t --engine sync --readahead 32k {ONCE}")).record();
    assert_within(&cases(&record)[0]["summary"]["device_request_bytes"], 25e3..35e3);
    assert_eq!((one.readahead_kib(), other.readahead_kib()), (128, 256));
}

#[test]
fn a_setting_that_is_masked_or_idle_is_warned_of() {
    let disk = need!(Disk::with_table(32));
    let record = disk.run(&format!("scan {disk}/t --engine sync --block-size 1M --readahead 32k,64k {ONCE}")).record();
    assert_has(&warning(&cases(&record)[0], "readahead-masked"), "1 MiB");
    assert_has(&warning(&cases(&record)[1], "readahead-no-effect"), "request size");
}

#[test]
fn it_refuses_without_root_without_a_device_and_under_a_server() {
    let disk = need!(Disk::with_table(256));
    as_nobody(&disk.dir, "", &format!("scan {disk}/t --setra 64")).refuses("use sudo, or use --advice sequential");
    timed(|speed| {
        let (tuned, report) = as_nobody(&disk.dir, "", &format!("tune {disk}/t --budget 3s")).record_and_report();
        assert!(tuned["recommendation"]["readahead"].is_null(), "{report}");
        // One pause of the machine can take the whole of so short a budget.
        speed.expect(tuned["recommendation"]["depth"].is_number(), report);
    });

    let memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    disk.run(&format!("scan {} --setra 64", memory.path().display())).refuses("lives in memory");

    sh(&format!("truncate -s 8M {disk}/t/16384"));
    let _cluster = Cluster::start_in(Some(disk.to_string()), need!(packaged()), "");
    disk.run(&format!("scan {disk}/t --setra 64")).refuses("--allow-live");
    disk.run(&format!("scan {disk}/t --setra 64 --allow-live {ONCE}")).succeeds();
}
