//! `pg`, with a test for each way in which timing a server gives a believable wrong number.

use crate::support::cluster::{Cluster, eighteen, packaged};
use crate::support::disk::Disk;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

const LIVE: &str = "--allow-live --repeat 1 --warmup 0s";

pub fn servers(record: &Value) -> Vec<&Value> {
    cases(record).iter().filter(|case| case["settings"]["engine"] == "postgres").collect()
}

#[test]
fn the_server_reads_the_whole_heap_despite_a_primary_key() {
    for bin in [packaged(), eighteen()].into_iter().flatten() {
        let cluster = Cluster::start(bin, "");
        cluster.table("t", 300_000);
        cluster.restart("shared_buffers = '2MB'\nrandom_page_cost = 0.1\nlog_statement = 'all'");
        assert_has(&cluster.sql("EXPLAIN SELECT count(*) FROM t"), "Index Only Scan");
        let size = cluster.number("SELECT pg_relation_size('t')");
        let (record, report) = cluster
            .seqscan(&format!("pg t --set max_parallel_workers_per_gather=0,2 --price 100 {LIVE}"))
            .record_and_report();
        assert_eq!((cases(&record).len(), servers(&record).len()), (4, 2));
        for case in servers(&record) {
            let trial = &case["trials"][0];
            assert_eq!([&trial["tuples"], &trial["bytes"]], [300_000, size]);
            // Under `worker`, and in a parallel plan, other processes fetch most of this.
            assert_within(&trial["device_bytes"], 0.95 * size as f64..1.1 * size as f64);
            assert_within(&trial["cpu_seconds"], 0.005..20.0);
            assert_within(&case["summary"]["efficiency"], 0.001..10.0);
            assert_eq!(
                warning(case, "not-cold") + &warning(case, "dirtied-pages") + &warning(case, "feature-unavailable"),
                ""
            );
        }
        assert!(finding(&record, "server-rate")["efficiency"].is_number(), "{report}");
        let log = cluster.dir.read("log");
        assert!(
            log.contains("BEGIN READ ONLY") && log.contains("synchronize_seqscans = off") && !log.contains("ANALYZE")
        );
        cluster
            .seqscan(&format!("pg t --set enable_indexscan=on --set enable_indexonlyscan=on {LIVE}"))
            .refuses("not a sequential scan");
    }
}

#[test]
fn a_table_in_shared_buffers_is_evicted_or_called_not_cold() {
    let cluster = Cluster::start(need!(eighteen()), "");
    cluster.table("t", 30_000);
    let doubt = || warning(servers(&cluster.seqscan(&format!("pg t {LIVE}")).record())[0], "not-cold");
    assert_has(&doubt(), "shared_buffers");
    assert_eq!(cluster.number("SELECT count(*) FROM pg_extension WHERE extname = 'pg_buffercache'"), 0);
    // An upgrade from PostgreSQL 17 leaves this version behind, and it cannot evict.
    cluster.sql("CREATE EXTENSION pg_buffercache VERSION '1.5'");
    assert_has(&doubt(), "an up-to-date pg_buffercache");
    cluster.sql("ALTER EXTENSION pg_buffercache UPDATE; SELECT sum(length(filler)) FROM t;");
    assert_eq!(doubt(), "");
}

#[test]
fn setting_hint_bits_is_warned_of() {
    for bin in [packaged(), eighteen()].into_iter().flatten() {
        let cluster = Cluster::start(bin, "");
        cluster.sql("CREATE TABLE fresh AS SELECT generate_series(1, 150000), repeat('x', 400)");
        cluster.restart("");
        assert_has(
            &warning(servers(&cluster.seqscan(&format!("pg fresh {LIVE}")).record())[0], "dirtied-pages"),
            "VACUUM",
        );
    }
}

#[test]
fn odd_names_partitions_and_tablespaces_work() {
    let cluster = Cluster::start(need!(packaged()), "");
    let name = r#""My S"."a'; DROP TABLE b; -- "" :x""#;
    cluster.sql(&format!(
        r#"CREATE TABLESPACE far LOCATION '{}/space'; CREATE SCHEMA "My S"; CREATE TABLE {name} (id int) PARTITION BY RANGE (id);
           CREATE TABLE b PARTITION OF {name} FOR VALUES FROM (0) TO (5000);
           CREATE TABLE c PARTITION OF {name} FOR VALUES FROM (5000) TO (20000) TABLESPACE far;
           INSERT INTO {name} SELECT generate_series(1, 12000); CREATE VIEW v AS SELECT 1; CREATE ROLE guest LOGIN; CHECKPOINT;"#,
        cluster.dir
    ));
    let record = cluster.seqscan(&format!("pg {} {LIVE}", shlex::try_quote(name).unwrap())).record();
    let size = cluster.number("SELECT pg_relation_size('b') + pg_relation_size('c')");
    assert!(
        trials(&record).iter().all(|trial| trial["bytes"] == size)
            && servers(&record)[0]["trials"][0]["tuples"] == 12_000
    );

    for (arguments, cause) in [
        ("b", "hint bits and write WAL; pass --allow-live"),
        ("missing --allow-live", "there is no table missing"),
        ("'b; DROP TABLE c' --allow-live", "write it as in SQL"),
        ("v --allow-live", "not stored as heap files"),
        ("b --allow-live -d user=guest", "GRANT SELECT"),
        ("b --allow-live -d nowhere", "does not exist"),
        ("b --allow-live --bindir /nowhere", "install the PostgreSQL client"),
        ("b --allow-live --set shared_buffers=1GB", "needs a restart"),
        ("b --allow-live --set work_men=1", "did you mean work_mem"),
        ("b --allow-live --set \"work_mem=1'; DROP TABLE c; --\"", "invalid value"),
        ("b --allow-live --io-method sync", "--scratch"),
    ] {
        cluster.seqscan(&format!("pg {arguments}")).refuses(cause);
    }
    assert_eq!(cluster.number("SELECT count(*) FROM c"), 7001);
    let flat = cluster.seqscan(&format!("pg b --set effective_io_concurrency=1,8 {LIVE}")).record();
    assert_has(&warning(servers(&flat)[0], "setting-ignored"), "effective_io_concurrency");
}

#[test]
fn a_server_whose_processes_are_out_of_sight_is_called_remote() {
    need!(root());
    let cluster = Cluster::start(need!(packaged()), "");
    cluster
        .connected(under("unshare --pid --fork --mount-proc", "pg pg_class --allow-live"))
        .refuses("the server is remote");
}

#[test]
fn no_password_reaches_a_record_or_a_childs_arguments() {
    let bin = need!(packaged());
    let (cluster, dir) = (Cluster::start(bin.clone(), ""), Dir::new());
    cluster.table("t", 100);
    cluster.sql("CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'sesame'");
    sh(&format!("sed -i '1i local all guarded scram-sha-256' {cluster}/pg_hba.conf"));
    cluster.restart("");
    dir.write("psql", format!("#!/bin/sh\necho \"$@\" >> {dir}/arguments\nexec {}/psql \"$@\"\n", bin.display()));
    sh(&format!("chmod +x {dir}/psql"));
    for conninfo in ["-d 'user=guarded password=sesame'", "--dbname=postgresql://guarded:sesame@/postgres"] {
        let (record, report) = cluster.seqscan(&format!("pg t {conninfo} --bindir {dir} {LIVE}")).record_and_report();
        let seen = format!("{record}{report}{}", dir.read("arguments"));
        assert!(seen.contains("guarded") && !seen.contains("sesame"));
    }
    cluster.seqscan("pg t -d user=guarded --allow-live").refuses(".pgpass");
}

#[test]
fn settings_that_need_a_restart_are_refused_not_shown_flat() {
    let disk = need!(Disk::new(256));
    let cluster = Cluster::start_in(Some(disk.to_string()), need!(eighteen()), "");
    cluster.table("t", 100_000);
    let run = |flags: &str| cluster.connected(disk.run(&format!("pg t {flags} {LIVE}")));
    run("--readahead 32k,512k").refuses("only after a restart");
    run("--set io_combine_limit=64k,1MiB").refuses("io_max_combine_limit");
    cluster.restart("io_method = sync\nio_combine_limit = 1\nshared_buffers = '2MB'");
    let record = run("--readahead 32k,512k").record();
    assert_within(&servers(&record)[0]["summary"]["device_request_bytes"], 20e3..40e3);
    assert_within(&servers(&record)[1]["summary"]["device_request_bytes"], 300e3..550e3);
}

#[test]
fn an_interrupt_cancels_the_query() {
    let cluster = Cluster::start(need!(packaged()), "");
    cluster.table("t", 100);
    let waiting = || {
        cluster.number(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'seqscan' AND wait_event_type = 'Lock'",
        )
    };
    let _holder = command(&cluster.line("psql -c 'BEGIN; LOCK t; SELECT pg_sleep(60)'")).within(&cluster.dir).start();
    wait_until("the table is locked", || {
        cluster.number("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass") == 1
    });
    let run = cluster.seqscan("pg t --allow-live").start();
    wait_until("its query waits", || waiting() == 1);
    run.interrupt(Signal::INT);
    assert_eq!(waiting(), 0);
    assert_has(&cluster.dir.read("log"), "canceling statement due to user request");
}

#[test]
fn a_scratch_cluster_compares_the_methods_and_is_removed() {
    let (bin, dir) = (need!(eighteen()), Dir::new());
    let line = format!(
        "pg --scratch {dir} --bindir {} --size 32M --io buffered,direct --io-workers 1,3 --repeat 2 --warmup 0s",
        bin.display()
    );
    let (record, report) = seqscan(&line).env("PGPORT", "1").env("PGOPTIONS", "-c nonsense=1").record_and_report();
    let methods: Vec<_> = servers(&record).iter().map(|case| &case["settings"]["server"]["io_method"]).collect();
    assert_eq!(methods, ["sync", "sync", "worker", "worker", "worker", "worker", "io_uring", "io_uring"]);
    for case in servers(&record) {
        assert_eq!(warning(case, "not-cold") + &warning(case, "dirtied-pages"), "");
        assert_within(&case["trials"][1]["bytes"], (32 * MIB) as f64..(33 * MIB) as f64);
        assert_eq!(case["trials"][1]["tuples"], 4096 * 61);
    }
    let advice = items(&record["advice"]).iter().find(|advice| advice["setting"] == "io_method").unwrap();
    assert!(advice["present"] == "worker" && advice["tried"] == true, "{report}");
    assert!(!report.contains("belong to"), "its own server is nobody's concern: {report}");
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn a_method_that_the_build_lacks_is_reported() {
    let (bin, dir) = (need!(packaged().filter(|bin| !bin.ends_with("18/bin"))), Dir::new());
    let line = format!("pg --scratch {dir} --bindir {} --size 1M {ONCE} --io-method", bin.display());
    let record = seqscan(&format!("{line} sync,io_uring")).record();
    assert_has(&warning(servers(&record)[0], "feature-unavailable"), "io_method io_uring");
    seqscan(&format!("{line} worker")).refuses("lacks it");
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn an_interrupted_scratch_cluster_is_stopped_and_removed() {
    let (bin, dir) = (need!(eighteen()), Dir::new());
    let processes = || {
        procfs::process::all_processes()
            .unwrap()
            .flatten()
            .filter(|process| process.cwd().is_ok_and(|cwd| cwd.starts_with(&*dir)))
            .count()
    };
    for (size, stage) in [("2G", "PG_VERSION"), ("2G", "base/5/16384_vm"), ("8M", "measuring")] {
        let run =
            seqscan(&format!("pg --scratch {dir} --bindir {} --size {size} --repeat 1000", bin.display())).start();
        wait_until(stage, || {
            names(&*dir).iter().any(|cluster| dir.join(cluster).join(stage).exists())
                || (size == "8M" && run.io().0 > 64 * MIB)
        });
        run.interrupt(Signal::TERM);
        assert_eq!((names(&*dir), processes()), (Vec::new(), 0), "{stage}");
    }
}

#[test]
fn a_scratch_readahead_sweep_shows_its_effect_under_sync_and_worker() {
    timed(|speed| {
        let (bin, disk) = (need!(eighteen()), need!(need!(Disk::in_memory(400)).capped(500, 2_000_000_000)));
        let line = format!(
            "pg --scratch {disk} --bindir {} --size 96M --io-method sync,worker --setra 256,2048 --repeat 2 --warmup 0s",
            bin.display()
        );
        let (record, report) = disk.run(&line).record_and_report();
        for pair in servers(&record).chunks(2) {
            // The cap allows 8 times the rate, but the server runs out of CPU before that.
            speed.expect(number(rate(pair[1])) > 1.8 * number(rate(pair[0])), &report);
        }
        assert_eq!((servers(&record).len(), disk.readahead_kib()), (4, 128));
    });
}
