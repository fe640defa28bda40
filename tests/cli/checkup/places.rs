//! What a checkup does where it may not do everything.

use super::{QUICK, verdict};
use crate::faults::denying;
use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::Disk;
use crate::support::*;

#[test]
fn it_measures_what_it_can_as_a_stranger_in_a_container_and_on_a_read_only_mount() {
    let disk = need!(Disk::with_table(32));
    sh(&format!("chmod 777 {disk}; cp {BINARY} {}/seqscan", disk.dir));
    let stranger = |flags: &str| {
        command(&format!(
            "setpriv --reuid=54321 --regid=54321 --clear-groups {}/seqscan checkup {disk} {QUICK} {flags}",
            disk.dir
        ))
    };
    denying(&[libc::SYS_io_uring_setup], libc::EPERM, || {
        let (record, report) = stranger("").env("SEQSCAN_STATE_DIR", disk.dir.join("unwritable")).record_and_report();
        for figure in ["mb_per_s", "iops", "commits_per_s", "write_mb_per_s", "write_iops", "grow_mb_per_s"] {
            assert!(number(&record["checkup"][figure]["mean"]) > 0.0);
        }
        assert!(record["checkup"]["scan_seconds"].is_null());
        assert!(!has(&report, "only reads were tried"), "{report}");
        assert_has(&report, "io_uring is not available");
        assert_has(&report, "Not measured: changing the readahead needs root");
    });
    sh(&format!("mount -o remount,ro {disk}"));
    let ended = stranger("--require commit-p99<1h --json -").exits(3);
    assert!(ended.json()["checkup"]["commit_latency"].is_null() && ended.json()["checkup"]["iops"].is_object());
    assert!(ended.json()["checkup"]["write_iops"].is_null() && ended.json()["checkup"]["fit"] != true);
    for part in ["Read-only file system", "--commit-dir", "could not be measured", "only reads were tried"] {
        assert_has(&ended.err, part);
    }
    let other = need!(Disk::new(256));
    let report = seqscan(&format!("checkup {disk} {QUICK} --keep-readahead --commit-dir {other}")).succeeds().out;
    assert_has(&report, &format!("only reads were tried on {}.", disk.device.trim_start_matches("/dev/")));
}

#[test]
fn a_data_directory_and_a_device_are_only_read() {
    let disk = need!(Disk::new(256));
    let cluster = Cluster::start_in(Some(disk.to_string()), need!(packaged()), "");
    cluster.table("t", 20_000);
    cluster.sql("CREATE INDEX wide ON t (id, filler) WITH (fillfactor = 30)");
    let size = cluster.number("SELECT pg_relation_size('t')");
    assert!(cluster.number("SELECT pg_relation_size('wide')") > size);
    for path in [cluster.to_string(), disk.to_string(), disk.device.clone()] {
        seqscan(&format!("checkup {path} --keep-readahead")).refuses("--allow-live");
    }
    cluster.stop();
    let state = || sh(&format!("find {cluster} -printf '%p %s %T@\\n' | sort | md5sum"));
    let before = state();
    let record = seqscan(&format!("checkup {cluster} {QUICK} --keep-readahead")).record();
    assert!(record["checkup"]["commits_per_s"].is_null() && record["checkup"]["scan_seconds"]["best"].is_number());
    assert!(record["checkup"]["grow_mb_per_s"].is_null() && record["checkup"]["fit"] != true);
    assert_eq!((&record["run"]["table_bytes"], state()), (&size.into(), before));
    seqscan(&format!("checkup {cluster} --commit-dir {cluster}/pg_wal")).refuses("inside a PostgreSQL data directory");

    let line = format!("checkup {} {QUICK} --keep-readahead --allow-live --commit-dir {disk}", disk.device);
    let record = seqscan(&line).record();
    assert!(record["checkup"]["commits_per_s"].is_object() && record["checkup"]["iops"].is_object());
    assert!(record["checkup"]["fit"] != true, "most of that device was never written: {}", verdict(&record));
}
