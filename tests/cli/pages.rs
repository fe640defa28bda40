//! Page work, checked against PostgreSQL itself.

use crate::support::cluster::{Cluster, eighteen, packaged};
use crate::support::*;
use std::os::unix::fs::FileExt;

pub fn flip_bit(file: &str, offset: u64) {
    let (file, mut byte) = (std::fs::File::options().read(true).write(true).open(file).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 4], offset).unwrap();
}

#[test]
fn a_table_over_a_gibibyte_agrees_with_the_server_and_with_pg_checksums() {
    let cluster = Cluster::start(need!(packaged()), "--data-checksums");
    cluster.sql(
        "CREATE UNLOGGED TABLE big AS SELECT generate_series(1, 2500000) AS id, repeat('x', 400) AS filler;
                 DELETE FROM big WHERE id % 1000 = 0; VACUUM big;",
    );
    let (file, size, rows) = (
        cluster.file_of("big"),
        cluster.number("SELECT pg_relation_size('big')"),
        cluster.number("SELECT count(*) FROM big"),
    );
    cluster.stop();
    assert!(size > 1024 * MIB);
    for ways in
        ["--engine sync,uring,tokio-uring --io buffered,direct", "--engine sync,uring --io dontcache --threads 2"]
    {
        let run = seqscan(&format!("scan {file} {ways} --block-size 256k --work count {ONCE} --json -")).start().wait();
        if run.err.contains("does not support dontcache") {
            skipped("dontcache: this kernel or filesystem lacks it");
            continue;
        }
        let run = run.with_status(0);
        assert_has(&run.err, "reading all 2 segments");
        for trial in trials(&run.json()) {
            assert_eq!(
                [&trial["bytes"], &trial["tuples"], &trial["bad_pages"], &trial["checksummed_pages"]],
                [size, rows, 0, size / 8192]
            );
        }
    }

    flip_bit(&format!("{file}.1"), 77 * 8192 + 5000);
    let theirs = command(&cluster.line(&format!("pg_checksums --check -D {cluster}"))).exits(1).err;
    assert_has(&theirs, &format!("\"{file}.1\", block 77:"));
    let ours = seqscan(&format!("scan {cluster} --work checksum --threads 2 {ONCE} --json -")).exits(3);
    assert_has(&ours.err, &format!("{file}.1, block 77: bad checksum"));
    assert_eq!(trials(&ours.json())[0]["bad_pages"], 1);
}

#[test]
fn postgresql_accepts_generated_segments_as_a_table() {
    let (cluster, dir) = (Cluster::start(need!(eighteen()), ""), Dir::with_table("1032M"));
    assert_eq!(names(dir.join("t")), ["16384", "16384.1"]);
    cluster.sql("CREATE TABLE sample (id bigint, payload bytea)");
    let file = cluster.file_of("sample");
    cluster.stop();
    sh(&format!("chown --reference={file} {dir}/t/*; mv {dir}/t/16384 {file}; mv {dir}/t/16384.1 {file}.1"));
    assert_has(&cluster.tool(&format!("pg_checksums --check -D {cluster}")), "Bad checksums: 0");
    cluster.restart("");
    let rows = 1032 * 128 * 16;
    assert_eq!(
        cluster.sql("SELECT count(*), max(id), min(length(payload)) FROM sample"),
        format!("{rows}|{}|468", rows - 1)
    );
}

#[test]
fn a_cluster_without_checksums_has_no_bad_page_but_a_loose_copy_is_verified() {
    let cluster = Cluster::start(need!(eighteen()), "");
    let file = cluster.table("t", 5000);
    cluster.stop();
    cluster.tool(&format!("pg_checksums --disable -D {cluster}"));
    flip_bit(&file, 8000);
    sh(&format!("head -c 16384 /dev/zero >> {file}; cp {file} {}/copy", cluster.dir));
    let (record, report) = seqscan(&format!("scan {cluster} --work checksum {ONCE}")).record_and_report();
    assert_eq!(trials(&record)[0]["bad_pages"], 0);
    assert_has(&report, "headers only");
    let loose = seqscan(&format!("scan {}/copy --work checksum {ONCE} --json -", cluster.dir)).exits(3).json();
    assert_eq!(trials(&loose)[0]["bad_pages"], 1);
}

#[test]
fn a_running_servers_files_need_leave_tablespaces_too() {
    let cluster = Cluster::start(need!(packaged()), "");
    let dir = &cluster.dir;
    let before = seqscan(&format!("scan {cluster} {ONCE}")).record()["dataset"]["bytes"].as_u64().unwrap();
    cluster.sql(&format!("CREATE TABLESPACE far LOCATION '{dir}/space'; CREATE TABLE t TABLESPACE far AS SELECT generate_series(1, 500000); CHECKPOINT;"));
    let size = cluster.number("SELECT pg_relation_size('t')");
    assert_eq!(seqscan(&format!("scan {dir}/space {ONCE}")).record()["dataset"]["bytes"], size);
    assert!(seqscan(&format!("scan {cluster} {ONCE}")).record()["dataset"]["bytes"].as_u64().unwrap() >= before + size);
    for path in [cluster.to_string(), format!("{dir}/space"), cluster.file_of("t"), dir.to_string()] {
        for line in ["bench", "page-cost", "tune", "scan --cache warm", "scan --engine sync --cache as-is"] {
            seqscan(&format!("{line} {path}")).refuses("--allow-live");
        }
    }
    seqscan(&format!("scan {dir}/space --engine sync --allow-live {ONCE}")).succeeds();
    seqscan(&format!("write {dir}/space")).refuses("inside a PostgreSQL");
    seqscan(&format!("generate {cluster}/new --size 1M")).refuses("running PostgreSQL");
    sh(&format!("cp -r {cluster} {dir}/copy"));
    seqscan(&format!("scan {dir}/copy/base/1 --engine sync {ONCE}")).succeeds();
}

#[test]
fn on_a_live_cluster_a_mismatch_is_excused_only_if_a_new_read_settles_it() {
    let cluster = Cluster::start(need!(eighteen()), "");
    cluster.restart("shared_buffers = '1MB'");
    let file = cluster.table("t", 50_000);
    // A small buffer pool writes the changed pages out without a checkpoint.
    cluster.sql("UPDATE t SET filler = 'y' WHERE id <= 20000");
    flip_bit(&file, 8192 + 8000);
    let scan = || seqscan(&format!("scan {file} --work checksum {ONCE}"));
    assert_has(&scan().exits(3).out, "block 1: bad checksum (in public.t)");

    // The write that seemed torn is finished while seqscan waits.
    let run = scan().start();
    wait_until("it has read the page", || run.io().0 > MIB);
    std::thread::sleep(std::time::Duration::from_millis(50));
    flip_bit(&file, 8192 + 8000);
    run.wait().with_status(0);

    // This puts the page's LSN far past the end of the WAL.
    cluster.sql("CHECKPOINT");
    flip_bit(&file, 3 * 8192);
    assert_has(&scan().exits(3).out, "block 3: bad checksum");
}

#[test]
fn a_cluster_under_pgbench_shows_no_false_bad_page() {
    let cluster = Cluster::start(need!(eighteen()), "");
    cluster.restart("shared_buffers = '1MB'\nfsync = off\nmax_wal_size = '48MB'\nmin_wal_size = '32MB'");
    cluster.tool("pgbench -iq -s 2");
    let load = command(&cluster.line("pgbench -c 4 -T 60")).within(&cluster.dir).start();
    wait_until("pgbench writes", || cluster.number("SELECT count(*) FROM pgbench_history") > 100);
    let accounts = cluster.file_of("pgbench_accounts");
    let ways = "--engine sync,uring --io buffered,direct --cache as-is --block-size 128k --repeat 60 --warmup 0s";
    let record = seqscan(&format!("scan {accounts} --work checksum --allow-live {ways}")).record();
    drop(load);
    assert!(
        trials(&record).iter().all(|trial| trial["bad_pages"] == 0 && number(&trial["checksummed_pages"]) > 3000.0)
    );
}
