//! `write`.

use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;
use std::time::Duration;

/// Returns once the file has been filled and is being overwritten.
fn start_writing(disk: &Disk, flags: &str) -> Running {
    let run = disk.run(&format!("write {disk} --size 32M --repeat 1 {flags} --json -")).start();
    wait_until("it overwrites", || run.io().1 > 40 * MIB);
    run
}

fn stalls(record: &Value) -> &[Value] {
    items(&trials(record)[0]["stalls"])
}

/// The cause that took the most time, leaving out what the machine lost for want of a CPU.
fn main_cause(record: &Value) -> &str {
    let time = |cause: &&str| {
        stalls(record)
            .iter()
            .filter(|stall| stall["cause"] == **cause)
            .filter(|stall| !["(paused)", "(running)"].iter().any(|state| stall["sample"]["waiting_in"] == *state))
            .map(|stall| stall["seconds"].as_f64().unwrap())
            .sum::<f64>()
    };
    ["dirty-throttling", "stable-pages", "journal", "reclaim", "unknown"]
        .into_iter()
        .max_by(|a, b| time(a).total_cmp(&time(b)))
        .unwrap()
}

fn free_megabytes(disk: &Disk) -> u64 {
    let stat = rustix::fs::statvfs(disk.to_string()).unwrap();
    stat.f_bavail * stat.f_frsize / MIB
}

#[test]
fn a_freeze_is_found_as_a_stall_of_its_length() {
    let disk = need!(Disk::new(128));
    let run = start_writing(&disk, "--time 4s");
    sh(&format!("fsfreeze -f {disk}; sleep 1.5; fsfreeze -u {disk}"));
    let record = run.wait().with_status(0).json();
    let longest = stalls(&record).iter().max_by_key(|stall| (stall["seconds"].as_f64().unwrap() * 1e3) as u64).unwrap();
    assert_within(&longest["seconds"], 1.4..2.6);
    assert_eq!(longest["cause"], "unknown");
}

#[test]
fn a_deep_queue_of_large_blocks_stalls_only_when_the_disk_freezes() {
    let disk = need!(Disk::modelled(Model::NEAR, 0));
    // A ring makes no write calls to count, so this goes by the device's sectors.
    let written = || {
        let stat = std::fs::read_to_string(disk.sysfs("stat")).unwrap();
        512 * stat.split_whitespace().nth(6).unwrap().parse::<u64>().unwrap()
    };
    let before = written();
    let flags = "--size 32M --engine uring --io direct --block-size 1M --depth 32 --time 4s --stall 50ms --repeat 1";
    let run = disk.run(&format!("write {disk} {flags} --json -")).start();
    wait_until("it overwrites", || written() > before + 200 * MIB);
    disk.freeze(Duration::from_secs(1));
    let record = run.wait().with_status(0).json();
    // A busy machine may hold the run up too, but not for this long.
    let long: Vec<&Value> = stalls(&record).iter().filter(|stall| number(&stall["seconds"]) > 0.8).collect();
    assert!(long.len() == 1 && stalls(&record).len() <= 3, "{:?}", stalls(&record));
    assert_within(&long[0]["seconds"], 0.8..1.5);
}

#[test]
fn large_blocks_have_a_timeline() {
    let dir = Dir::new();
    let report = seqscan(&format!("write {dir} --size 8M --block-size 4M --time 500ms --repeat 1")).succeeds().out;
    assert_has(&report, "The rate in each");
    assert_has(&report, "█");
}

#[test]
fn a_pause_of_the_whole_run_is_not_blamed_on_the_disk() {
    let disk = need!(Disk::new(128));
    let run = start_writing(&disk, "--time 4s --stall 150ms");
    // Not every pause falls within a write.
    for (signal, millis) in [(Signal::STOP, 400), (Signal::CONT, 100)].repeat(6) {
        run.signal(signal);
        std::thread::sleep(Duration::from_millis(millis));
    }
    let record = run.wait().with_status(0).json();
    let paused = |stall: &&Value| stall["evidence"].as_str().unwrap().contains("stood still");
    assert_eq!(
        stalls(&record).iter().find(paused).unwrap_or_else(|| panic!("{:?}", stalls(&record)))["cause"],
        "unknown"
    );
}

#[test]
fn a_strict_device_limit_is_named_dirty_throttling() {
    // On a fast disk the kernel's pauses are too short to count as stalls.
    let disk = need!(Disk::modelled(Model { mb_per_s: 50.0, ..Model::NEAR }, 0));
    disk.set("bdi/strict_limit", 1);
    disk.set("bdi/max_bytes", 32 * MIB);
    for engine in ["sync", "uring"] {
        let (record, report) =
            disk.run(&format!("write {disk} --engine {engine} --time 4s --repeat 1")).record_and_report();
        assert_eq!(main_cause(&record), "dirty-throttling", "{report}");
        assert_has(&report, "dirty_background_bytes");
    }
}

#[test]
fn stable_writes_with_a_concurrent_sync_are_named_stable_pages() {
    // The filesystem reads the flag when it is mounted. With a journal, each sync would also stall on its commit.
    let disk = need!(Disk::made_by(
        256,
        "echo 1 > /sys/block/${DEVICE#/dev/}/queue/stable_writes
         mkfs.ext4 -q -O ^has_journal $DEVICE; mount -o lazytime $DEVICE $MOUNT"
    ));
    let run = start_writing(&disk, "--time 5s --stall 3ms");
    sh(&format!("for _ in $(seq 15); do sync -f {disk}; sleep 0.2; done"));
    let ended = run.wait().with_status(0);
    assert_eq!(main_cause(&ended.json()), "stable-pages", "{}", ended.err);
}

#[test]
fn block_sizes_get_a_ratio_an_interval_and_a_verdict() {
    let dir = Dir::new();
    let (record, report) = seqscan(&format!(
        "write {dir} --size 8M --block-size 8k,16k --count 20000 --interval 1000 --stall 5s --repeat 3"
    ))
    .record_and_report();
    let gap = &cases(&record)[1]["versus_baseline"];
    assert!(
        number(&gap["low"]) < number(&gap["ratio"])
            && number(&gap["ratio"]) < number(&gap["high"])
            && gap["significant"].is_boolean()
    );
    assert_eq!([&trials(&record)[0]["bytes"], &trials(&record)[3]["bytes"]], [20_000 * 8192, 20_000 * 16384]);
    assert_eq!(items(&trials(&record)[0]["write"]["interval_seconds"]).len(), 20);
    for part in [
        "with the final fsync counted",
        "Time per 1,000 blocks",
        "█",
        "No write blocked for 5 s",
        "throttling starts",
        "dirty expiry",
    ] {
        assert_has(&report, part);
    }
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn each_strategy_sends_the_device_what_it_should() {
    let disk = need!(Disk::new(64));
    let record = disk.run(&format!("write {disk} --size 1M --count 1280 --engine sync,uring --depth 1 --io buffered,direct --flush none,64k,each --repeat 1")).record();
    assert_eq!(cases(&record).len(), 10);
    for case in cases(&record) {
        let (settings, trial) = (&case["settings"], &case["trials"][0]);
        // Ten passes over the file reach the device as one, unless they are flushed or direct.
        let absorbed = settings["flush"] == "none" && settings["io"] == "buffered";
        assert_within(&trial["device"]["written_bytes"], if absorbed { 1e6..3e6 } else { 4e6..1e8 });
        assert_eq!(trial["write"]["sync_latency"].is_null(), settings["flush"] == "none");
        assert!(number(&case["summary"]["synced_mb_per_s"]["mean"]) < number(rate(case)));
    }
    let (record, report) =
        disk.run(&format!("write {disk} --size 8M --time 3s --flush background --repeat 1")).record_and_report();
    assert_within(&trials(&record)[0]["device"]["written_bytes"], 16e6..1e8);
    assert_has(&report, "does not model PostgreSQL's shared buffers");
}

#[test]
fn two_directories_are_compared_with_their_block_sizes() {
    let xfs = |size| Disk::made_by(400, &format!("mkfs.xfs -q -b size={size} $DEVICE; mount $DEVICE $MOUNT"));
    let (small, large) = (need!(xfs("1k")), need!(xfs("4k")));
    let record = seqscan(&format!("write {small} {large} --size 4M --count 1000 --repeat 2")).record();
    for (index, (disk, bytes)) in [(&small, 1024), (&large, 4096)].into_iter().enumerate() {
        let filesystem = &record["machine"]["filesystems"][index];
        assert!(filesystem["type"] == "xfs" && filesystem["block_size"] == bytes);
        assert_eq!(cases(&record)[index]["settings"]["directory"], disk.to_string());
    }
}

#[test]
fn the_scratch_file_is_gone_after_any_ending() {
    let disk = need!(Disk::new(128));
    let free = free_megabytes(&disk);
    for signal in [Signal::INT, Signal::KILL] {
        let run = start_writing(&disk, "");
        assert!(free_megabytes(&disk) < free - 30);
        run.signal(signal);
        run.wait();
        wait_until("the space is back", || free_megabytes(&disk) == free);
        assert_eq!(names(disk.to_string()), [""; 0]);
    }
}

#[test]
fn a_disk_that_fills_gives_a_clear_error() {
    // btrfs needs new space for every overwrite. The data must not compress, or it would fit.
    let disk = need!(Disk::made_by(256, "mkfs.btrfs -q $DEVICE; mount -o compress-force $DEVICE $MOUNT"));
    let run = start_writing(&disk, "--time 50s --flush 1M");
    sh(&format!(
        "for n in $(seq 40); do kill -0 {} || break; cat /dev/urandom >> {disk}/filler || sleep 0.2; done 2>/dev/null",
        run.pid()
    ));
    assert_has(&run.wait().with_status(1).err, "filled up");
    assert_eq!(names(disk.to_string()), ["filler"]);
}

#[test]
fn places_that_are_not_for_scratch_are_refused() {
    let dir = Dir::new();
    sh(&format!("cd {dir}; echo kept > file; mkdir -p data/base/5; echo 18 > data/PG_VERSION; ln -s data/base/5 link"));
    for (arguments, cause) in [
        ("file", "not a directory"),
        ("/dev/null", "not a directory"),
        ("missing", "No such file"),
        ("data", "inside a PostgreSQL data directory"),
        ("link", "inside a PostgreSQL data directory"),
        (". --size 900T", "free space"),
        (". --size 4k", "does not fit"),
        (". --engine tokio-uring", "sync and uring"),
        (". --io direct --block-size 1000", "misaligned"),
    ] {
        seqscan(&format!("write {arguments}")).within(&dir).refuses(cause);
    }
    assert_eq!(dir.read("file"), "kept\n");
}
