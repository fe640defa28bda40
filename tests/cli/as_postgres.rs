//! Reads that copy a server's, set against the real servers' own system calls and rates.

use crate::support::cluster::{Cluster, of_version};
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

/// What some processes asked of one file.
#[derive(Debug, PartialEq)]
struct Calls {
    readers: usize,
    /// The size of read that fetched most of the bytes.
    usual_read: u64,
    announces_pages: bool,
}

/// Reads the log of `strace -ff`, which has one file for each process.
fn calls_in(dir: &Dir, prefix: &str, file: &str) -> Calls {
    let mut readers = BTreeSet::new();
    let mut bytes_by_size: BTreeMap<u64, u64> = BTreeMap::new();
    let mut announces_pages = false;
    for name in names(&**dir).into_iter().filter(|name| name.starts_with(prefix)) {
        for line in dir.read(&name).lines().filter(|line| line.contains(&format!("<{file}>"))) {
            announces_pages |= line.contains("WILLNEED");
            let size = line.rsplit_once("= ").and_then(|(_, size)| size.parse::<u64>().ok()).unwrap_or(0);
            if line.starts_with("pread") && size >= 8192 {
                readers.insert(name.clone());
                *bytes_by_size.entry(size).or_default() += size;
            }
        }
    }
    let usual_read = bytes_by_size.into_iter().max_by_key(|&(_, bytes)| bytes).unwrap().0;
    Calls { readers: readers.len(), usual_read, announces_pages }
}

#[test]
fn each_version_is_read_with_the_calls_that_its_server_makes() {
    let strace = format!("{} -ff -y -s0 -e trace=pread64,preadv,fadvise64", need!(program("strace")).display());
    for version in [15, 17, 18] {
        let cluster = Cluster::start(need!(of_version(version)), "");
        cluster.sql(
            "CREATE TABLE t AS SELECT (random() * 1e6)::int AS k, repeat('x', 1900) AS filler FROM generate_series(1, 140000);
             CREATE INDEX ON t (k); VACUUM (FREEZE, ANALYZE) t; CHECKPOINT;",
        );
        let (file, dir) = (cluster.file_of("t"), &cluster.dir);
        cluster.stop();
        let bitmap = "SET max_parallel_workers_per_gather = 0; SET enable_indexscan = off; SET enable_seqscan = off;";
        for (pattern, query) in [
            ("sequential", "SET parallel_setup_cost = 0; SELECT count(filler) FROM t;".into()),
            ("random", format!("{bitmap} SELECT count(filler) FROM t WHERE k < 12000;")),
        ] {
            let postgres = cluster.line(&format!("postgres -D {cluster}"));
            let server = command(&format!("{strace} -o {dir}/real-{pattern} {postgres}")).start();
            wait_until("the server is ready", || sh(&cluster.line("pg_isready -q && echo yes || true")) == "yes");
            cluster.sql(&query);
            cluster.stop();
            server.wait();

            let line = format!("scan {file} --postgres {version} --pattern {pattern} --repeat 1 --warmup 0s");
            let record = under(&format!("{strace} -o {dir}/ours-{pattern}"), &line).record();
            let [real, ours] = ["real", "ours"].map(|side| calls_in(dir, &format!("{side}-{pattern}"), &file));
            assert_eq!(ours, real, "{pattern} on {version}");
            if pattern == "sequential" {
                assert_eq!(trials(&record)[0]["bytes"], record["dataset"]["bytes"]);
            }
        }
    }
}

#[test]
fn a_sample_gets_the_rate_of_the_real_server_and_two_versions_are_compared() {
    timed(|speed| {
        let disk = need!(Disk::build(Some(Model::INSTANT), 1500, crate::support::disk::XFS));
        seqscan(&format!("generate {disk}/t --size 256M")).succeeds();
        disk.change(Model::NEAR);
        let bindirs = [need!(of_version(15)), need!(of_version(17))].map(|bin| bin.display().to_string()).join(", ");
        let line =
            format!("pg --scratch {disk} --bindir '{bindirs}' --size 300M --set max_parallel_workers_per_gather=2");
        let (real, report) = seqscan(&format!("{line} {ONCE}")).record_and_report();
        assert_eq!((names(disk.to_string()), items(&real["advice"]).len()), (vec!["t".to_string()], 0), "{report}");

        let flags = "--postgres ' 15,17.2' --table-size 300M --time 1s";
        let ours = seqscan(&format!("scan {disk}/t {flags} {ONCE}")).record();
        for (own, server) in cases(&ours).iter().zip(crate::pg::servers(&real)) {
            let version = server["settings"]["server_version"].as_str().unwrap();
            assert!(version.starts_with(&own["settings"]["postgres"]["version"].to_string()), "{report}");
            assert_has(&report, &format!("PostgreSQL {version}"));
            speed.within(rate(own), 0.85 * number(rate(server))..1.15 * number(rate(server)));
        }
        // With small chunks, 17's larger reads double the rate.
        speed.within(&cases(&ours)[1]["versus_baseline"]["ratio"], 1.5..2.7);
    });
}

#[test]
fn what_cannot_be_copied_is_refused_and_a_small_sample_is_warned_of() {
    let dir = Dir::with_table("16M");
    let scan = |flags: &str| seqscan(&format!("scan {dir}/t {ONCE} {flags}"));
    scan("--postgres 12").refuses("13, 14, 15, 16, 17 and 18");
    scan("--postgres 17 --depth 8").refuses("--postgres chooses how to read");
    scan("--postgres 17 --print-fio").refuses("fio cannot");
    seqscan(&format!("checkup {dir} --keep-readahead --postgres 19")).refuses("13, 14, 15, 16, 17 and 18");
    let eighteen = need!(of_version(18)).display().to_string();
    seqscan(&format!("checkup {dir} --keep-readahead --postgres 15 --bindir {eighteen}")).refuses("has PostgreSQL 18");
    seqscan(&format!("pg --scratch {dir} --bindir {eighteen},{eighteen}")).refuses("twice");
    seqscan(&format!("pg t --allow-live --bindir {eighteen},/usr/bin")).refuses("only by scans on --scratch");

    let record = scan("--postgres 17 --io-workers 8 --table-size 1TiB").record();
    assert_has(&warning(&cases(&record)[0], "short-sample"), "Use at least 192 MiB");
    assert_has(&warning(&cases(&record)[0], "setting-ignored"), "only PostgreSQL 18 has them");
    let disk = need!(Disk::with_table(16));
    for (table, warns) in [("200M", true), ("300M", false)] {
        let record = disk.run(&format!("scan {disk}/t --postgres 15 --table-size {table} {ONCE}")).record();
        assert_eq!(has(&warning(&cases(&record)[0], "unsteady"), "fast or a slow rhythm"), warns);
    }
    // Even the most workers, on far too little data, come to an end.
    let crowded = scan("--postgres 13,18 --parallel-workers 255 --io-workers 32").record();
    assert!(trials(&crowded).iter().all(|trial| number(&trial["bytes"]) > 0.0));
}
