//! `commit`.

use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::Disk;
use crate::support::fio::Fio;
use crate::support::known_volumes::SOUND_DISK;
use crate::support::model::{Freezes, Model};
use crate::support::*;

#[test]
fn a_commit_takes_a_write_and_a_flush_and_each_directory_gets_its_verdict() {
    timed(|speed| {
        let disk = |flush_ms| Disk::modelled(Model { flush_ms, ..Model::NEAR }, 0);
        let (quick, slow) = (need!(disk(3.0)), need!(disk(20.0)));
        let (record, report) = seqscan(&format!("commit {quick} {slow} --time 1s --repeat 3")).record_and_report();
        let [first, second] = cases(&record) else { panic!("{report}") };
        let by_fio = need!(Fio::find()).commits_per_s(&quick);
        speed.within(&first["summary"]["latency"]["p50_us"], 5000.0..1.1 * 1e6 / by_fio);
        speed.within(&first["summary"]["requests_per_s"], 0.9 * by_fio..200.0);
        speed.within(&second["summary"]["latency"]["p50_us"], 22e3..24.2e3);
        assert_has(&report, &format!("{slow} is too slow for WAL, by the rule"));
        assert_eq!(warning(first, "flush-ignored"), "");
        speed.expect(second["versus_baseline"]["verdict"] == "slower", &report);
        assert_eq!([names(quick.to_string()), names(slow.to_string())], [[""; 0]; 2]);

        let record = seqscan(&format!("commit {slow} --time 200ms {ONCE}")).record();
        let usual = &cases(&record)[0]["settings"];
        assert!(
            usual["method"] == "fdatasync"
                && usual["io"] == "buffered"
                && usual["block_size"] == 8192
                && usual["threads"] == 1
        );
        assert_eq!(cases(&record).len(), 12);
        for case in cases(&record) {
            let median = &case["summary"]["latency"]["p50_us"];
            assert!(number(median) >= 21e3, "{} does not flush: it takes {median} µs", case["settings"]);
            // One of many writers may wait for the flushes of several others.
            speed.within(median, 21e3..200e3);
        }
        speed.within(&finding(&record, "more-writers")["versus"]["ratio"], 3.0..f64::INFINITY);
    });
}

#[test]
fn a_disk_that_freezes_only_after_one_writer_has_finished_does_not_suit_wal() {
    timed(|speed| {
        let disk = need!(Disk::modelled(SOUND_DISK, 0));
        disk.change(Model { freezes: Some(Freezes { seconds: 2.9, every_seconds: 10.0 }), ..SOUND_DISK });
        let line = format!("commit {disk} --method fdatasync --time 1s --repeat 3");
        let (record, report) = seqscan(&line).record_and_report();
        let suitability = finding(&record, "wal-suitability");
        assert_ne!(suitability["suits"], true, "{report}");
        speed.within(&suitability["p99_us"], 2000.0..10e3);
        speed.expect(suitability["suits"] == false, &report);
        speed.says(&report, "does not suit WAL: it stood still");
    });
}

#[test]
fn flushes_that_go_nowhere_are_warned_of() {
    let overlay = "mkfs.ext4 -q $DEVICE; mount $DEVICE $MOUNT; cd $MOUNT; mkdir lower upper work t
        mount -t overlay overlay -o volatile,lowerdir=$MOUNT/lower,upperdir=$MOUNT/upper,workdir=$MOUNT/work t";
    for (script, cause) in [
        ("mkfs.ext4 -q $DEVICE; mount -o nobarrier $DEVICE $MOUNT; mkdir $MOUNT/t", "nobarrier"),
        ("mount -t tmpfs tmpfs $MOUNT; mkdir $MOUNT/t", "tmpfs lives in memory"),
        (overlay, "volatile"),
    ] {
        let disk = need!(Disk::made_by(64, script));
        let (record, report) =
            seqscan(&format!("commit {disk}/t --method fdatasync --count 400 {ONCE}")).record_and_report();
        assert_has(&warning(&cases(&record)[0], "flush-ignored"), cause);
        assert_has(&report, "not safe for WAL");
    }

    // With the option hidden, the device's own count of flushes still tells.
    let disk = need!(Disk::made_by(64, "mkfs.ext4 -q $DEVICE; mount -o nobarrier $DEVICE $MOUNT"));
    let mut record = seqscan(&format!("commit {disk} --method fsync --count 400 {ONCE}")).record();
    record["cases"][0]["trials"][0]["commit"]["flushes_dropped_by"].take();
    let record = seqscan(&format!("report {}", disk.dir.write("r.json", record.to_string()))).record();
    assert_has(&warning(&cases(&record)[0], "flush-ignored"), "did not reach it");
}

#[test]
fn too_few_commits_give_no_verdict() {
    let disk = need!(Disk::modelled(Model::NEAR, 0));
    let record = seqscan(&format!("commit {disk} --method ' Open-DataSync' --count 20 {ONCE}")).record();
    assert_eq!(
        [&finding(&record, "wal-suitability")["suits"], &finding(&record, "commit-rate")["p99_us"]],
        [&serde_json::Value::Null; 2]
    );
    assert_eq!(trials(&record)[0]["requests"], 20);
}

#[test]
fn a_full_read_only_or_live_place_is_refused_and_left_as_it_was() {
    let disk = need!(Disk::with_table(128));
    let lines = [format!("commit {disk}"), format!("impact {disk}/t --commit-dir {disk}")];
    sh(&format!("cat /dev/zero > {disk}/filler || true"));
    lines.iter().for_each(|line| drop(seqscan(line).exits(2)));
    sh(&format!("rm {disk}/filler; mount -o remount,ro {disk}"));
    lines.iter().for_each(|line| seqscan(line).refuses("Read-only file system"));
    assert_eq!(names(disk.to_string()), ["t"]);

    sh(&format!("mount -o remount,rw {disk}; truncate -s 8M {disk}/t/16384"));
    let cluster = Cluster::start_in(Some(disk.to_string()), need!(packaged()), "");
    lines.iter().for_each(|line| seqscan(line).refuses("--allow-live"));
    seqscan(&format!("commit {cluster}/pg_wal --allow-live")).refuses("inside a PostgreSQL data directory");
}

#[test]
fn a_cache_that_answers_the_flushes_is_noted_and_is_not_called_unsafe() {
    // These commits are too few for a verdict, so no time goes on paced ones.
    let commit = |disk: &Disk| seqscan(&format!("commit {disk} --method fdatasync --count 300 {ONCE}")).record();
    let mount = "mkfs.ext4 -q $DEVICE; mount -o nobarrier $DEVICE $MOUNT";
    let disk = need!(Disk::build(Some(Model { write_through: true, ..Model::INSTANT }), 64, mount));
    let record = commit(&disk);
    assert_has(&warning(&cases(&record)[0], "flush-cached"), "no cache to flush");
    assert_eq!(warning(&cases(&record)[0], "flush-ignored"), "");

    timed(|speed| {
        let disk = need!(Disk::modelled(Model::INSTANT, 0));
        disk.change(Model::SPINNING);
        let record = commit(&disk);
        speed.within(&trials(&record)[0]["commit"]["random_read_us"], 8000.0..12e3);
        speed.says(&warning(&cases(&record)[0], "flush-cached"), "safe only with a battery-backed cache");
    });
}
