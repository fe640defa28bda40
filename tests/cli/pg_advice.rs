//! Advice that is tried on a scratch server, and what keeps that server honest and to itself.

use crate::pg::servers;
use crate::support::cluster::{Cluster, eighteen, packaged};
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;
use std::path::PathBuf;
use std::time::Instant;

const LIVE: &str = "--allow-live --repeat 1 --warmup 0s";

fn both_versions() -> impl Iterator<Item = PathBuf> {
    [packaged(), eighteen()].into_iter().flatten()
}

fn advice<'a>(record: &'a Value, setting: &str) -> &'a Value {
    items(&record["advice"]).iter().find(|advice| advice["setting"] == setting).unwrap_or(&Value::Null)
}

#[test]
fn the_formula_credits_the_cache_to_both_kinds_of_page() {
    timed(|speed| {
        // A random page takes 4.8 ms and a sequential one 0.8. To credit only random pages would give about 1.
        let disk = need!(Disk::modelled(Model { mb_per_s: 10.0, latency_ms: 4.0, ..Model::NEAR }, 64));
        let (record, report) = seqscan(&format!("page-cost {disk}/t --time 400ms {ONCE}")).record_and_report();
        let (cost, ratio) = (&record["page_cost"], number(&record["page_cost"]["ratio"]));
        speed.within(&cost["suggested"], 0.7 * ratio..ratio);
        // The truth is 5.9. Serving adds up to a tenth to a random page, and the scan's readahead is cut off mid-way.
        speed.within(&cost["ratio"], 5.0..7.2);
        assert_eq!(advice(&record, "random_page_cost")["tried"], false, "{report}");
        assert_has(&report, "not tried on a planner");
    });
}

#[test]
fn on_a_disk_that_seeks_the_planner_is_given_a_higher_cost() {
    timed(|speed| {
        let (bin, disk) = (need!(eighteen()), need!(Disk::modelled(Model { seek_ms: 4.0, ..Model::SPINNING }, 0)));
        let line = format!("page-cost --scratch {disk} --bindir {} --size 12M --budget 60s", bin.display());
        let (record, report) = seqscan(&line).record_and_report();
        let (cost, advice) = (&record["page_cost"], advice(&record, "random_page_cost"));
        let worst = |value: f64| {
            number(
                &items(&cost["tried"]).iter().find(|tried| tried["random_page_cost"] == value).unwrap()["worst_slowdown"],
            )
        };
        assert_eq!(names(disk.to_string()), [""; 0]);
        let suggested = number(&cost["suggested"]);
        speed.expect(suggested > 8.0 && worst(suggested) < 0.75 * worst(4.0), &report);
        assert!(advice["tried"] == true && finding(&record, "io-concurrency").is_object(), "{report}");
    });
}

#[test]
fn on_a_very_slow_disk_the_planner_keeps_to_its_budget() {
    timed(|speed| {
        let bin = need!(eighteen());
        let disk = need!(Disk::modelled(Model { mb_per_s: 5.0, latency_ms: 100.0, ..Model::NEAR }, 0));
        // The first is refused for the disk's speed. The second has a table small enough to start on, and is cut off.
        for (budget, flags, statuses) in [(4.0, "", &[2][..]), (40.0, "--size 1M", &[1, 2])] {
            let line = format!("page-cost --scratch {disk} --bindir {} --budget {budget}s {flags}", bin.display());
            let start = Instant::now();
            let ended = seqscan(&line).start().wait();
            speed.within(&start.elapsed().as_secs_f64().into(), 0.0..1.1 * budget);
            assert!(statuses.contains(&ended.status.unwrap()), "{}", ended.err);
            assert_has(&ended.err, "not enough time");
            assert_has(&ended.err, "raise --budget");
            assert_eq!(names(disk.to_string()), [""; 0]);
        }
    });
}

#[test]
fn an_older_server_is_asked_for_its_plans_too() {
    let (bin, disk) = (need!(packaged()), need!(Disk::new(300)));
    let line = format!(
        "page-cost --scratch {disk} --bindir {} --size 2M --repeat 1 --html {}/r.html",
        bin.display(),
        disk.dir
    );
    let (record, report) = seqscan(&line).record_and_report();
    assert!(items(&record["page_cost"]["tried"]).iter().all(|tried| number(&tried["worst_slowdown"]) >= 1.0));
    assert_eq!(
        (items(&record["page_cost"]["tried"]).len(), &advice(&record, "random_page_cost")["change"]),
        (18, &false.into()),
        "{report}"
    );
    assert!(disk.dir.read("r.html").contains("random_page_cost (log scale)"));
}

#[test]
fn toast_and_indexes_are_read_by_the_server_and_by_the_raw_scan_alike() {
    for bin in both_versions() {
        let cluster = Cluster::start(bin, "");
        cluster.table("t", 600_000);
        cluster.sql(
            "CREATE TABLE docs (id int, whole text); ALTER TABLE docs ALTER whole SET STORAGE EXTERNAL;
             INSERT INTO docs SELECT n, repeat(md5(n::text), 1500) FROM generate_series(1, 800) n; VACUUM (FREEZE) docs;
             CREATE INDEX back ON t (id DESC) WHERE id > 100; CREATE INDEX hashed ON t USING hash (id);",
        );
        let toast = cluster.sql("SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'docs'");
        cluster.seqscan(&format!("pg hashed {LIVE}")).refuses("CREATE EXTENSION pg_prewarm");

        cluster.restart("shared_buffers = '512kB'");
        for name in ["docs", &toast, "t_pkey", "back", "hashed"] {
            if name == "hashed" {
                cluster.sql("CREATE EXTENSION pg_prewarm");
            }
            let size = cluster.number(&format!("SELECT pg_table_size('{name}')")) as f64;
            let (record, report) = cluster.seqscan(&format!("pg {name} {LIVE}")).record_and_report();
            for trial in trials(&record) {
                assert_within(&trial["bytes"], 0.9 * size..1.01 * size);
                assert_within(&trial["device_bytes"], 0.9 * size..1.2 * size);
            }
            assert_has(
                &report,
                if name.contains('_') && name != "t_pkey" || name == "docs" { "the TOAST data" } else { "the index" },
            );
        }
    }
}

#[test]
fn a_load_of_updates_shows_the_flush_and_who_wrote_the_buffers() {
    timed(|speed| {
        for bin in both_versions() {
            let disk = need!(Disk::modelled(Model { flush_ms: 8.0, latency_ms: 0.2, ..Model::NEAR }, 0));
            let run = |flags: &str| {
                let line = format!(
                    "pg --scratch {disk} --bindir {} --workload updates --size 16M --repeat 1 {flags}",
                    bin.display()
                );
                seqscan(&line).record_and_report()
            };
            let (record, report) = run("--rate 30 --time 2s --set synchronous_commit=on,off");
            let [on, off] = [0, 1].map(|case| number(&cases(&record)[case]["summary"]["latency"]["p50_us"]));
            // The truth is 8.2 ms. But each median is of only 60 updates, and one in four waits for another's flush.
            speed.within(&(on - off).into(), 7400.0..11_500.0);
            assert_has(&report, "too short to span a checkpoint");

            let (record, report) = run("--rate 200 --time 4s --set bgwriter_lru_maxpages=100,0");
            let [on, off] = [0, 1].map(|case| &cases(&record)[case]["summary"]["buffers_written"]);
            assert!(number(&on["bgwriter"]) > 0.0 && off["bgwriter"] == 0 && number(&off["backend"]) > 0.0, "{report}");
            assert_eq!(warning(&cases(&record)[1], "no-checkpoint"), "");
            // The 800 updates arrive at random, so their count has a standard deviation of 3.5%.
            speed.within(&cases(&record)[0]["summary"]["requests_per_s"], 172.0..228.0);
            assert_has(&report, "could not tell whether the background writer helps");
        }
    });
}

#[test]
fn an_interrupt_leaves_no_server_and_no_directory() {
    let (bin, disk) = (need!(eighteen()), need!(Disk::new(400)));
    let mine = |process: &procfs::process::Process| process.cwd().is_ok_and(|cwd| cwd.starts_with(disk.to_string()));
    for line in ["page-cost --size 8M --repeat 100", "pg --workload updates --size 8M --time 1s"] {
        let json = disk.dir.join(line.replace(' ', ""));
        let run =
            seqscan(&format!("{line} --scratch {disk} --bindir {} --json {}", bin.display(), json.display())).start();
        let saved = || {
            std::fs::read_to_string(&json).is_ok_and(|text| text.contains("in_effect") || text.contains("timed_out"))
        };
        wait_until("the server has been measured", saved);
        run.interrupt(Signal::INT);
        let left = procfs::process::all_processes().unwrap().flatten().filter(mine).count();
        assert_eq!((names(disk.to_string()), left), (Vec::new(), 0));
    }
}

#[test]
fn no_setting_reaches_outside_the_scratch_server() {
    let (bin, dir) = (need!(eighteen()), Dir::new());
    for setting in [
        "data_directory=other",
        "' Data-Directory '=other",
        "listen_addresses=localhost",
        "archive_command=true",
        "session_preload_libraries=x",
    ] {
        for workload in ["count", "updates"] {
            // Were anything started, it would fail for want of the programs.
            seqscan(&format!("pg --scratch {dir} --bindir /nowhere --workload {workload} --set {setting}"))
                .refuses("outside the scratch server");
        }
    }
    let scratch = |flags: &str| {
        seqscan(&format!("pg --scratch {dir} --bindir {} --size 1M --io-method sync {ONCE} {flags}", bin.display()))
    };
    let record = scratch("--set wal_level=replica,logical --set autovacuum=true --set io_combine_limit=1MiB").record();
    for (case, level) in servers(&record).into_iter().zip(["replica", "logical"]) {
        let in_effect = &case["trials"][0]["server"]["in_effect"];
        assert_eq!(
            [&in_effect["wal_level"], &in_effect["autovacuum"], &in_effect["io_max_combine_limit"]],
            [level, "on", "1MB"]
        );
        assert_eq!(case["settings"]["server"]["io_max_combine_limit"], "1MB");
    }
    scratch("--set wal_buffers=1").refuses("but runs with 32kB");
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn a_tablespace_or_a_role_cannot_spoil_a_run_in_silence() {
    let cluster = Cluster::start(need!(eighteen()), "");
    cluster.table("t", 400_000);
    cluster.sql("ALTER TABLESPACE pg_default SET (effective_io_concurrency = 8); ALTER ROLE tester SET statement_timeout = '20ms'");
    cluster
        .seqscan(&format!("pg t --set effective_io_concurrency=1,64 {LIVE}"))
        .refuses("the tablespace pg_default has its own");
    let record = cluster.seqscan(&format!("pg t {LIVE}")).record();
    assert!(number(&servers(&record)[0]["trials"][0]["seconds"]) > 0.02);
}

#[test]
fn trouble_with_the_server_is_told_with_its_reason() {
    let (bin, dir) = (need!(eighteen()), Dir::new());
    let scratch = |bindir: &str| seqscan(&format!("pg --scratch {dir} --size 1M --bindir {bindir}"));
    scratch(&bin.parent().unwrap().display().to_string()).refuses(&format!("use {}", bin.display()));
    sh(&format!(
        "cd {dir}; mkdir bin; printf '#!/bin/sh\\necho the disk is full; exit 1' > bin/initdb; chmod +x bin/initdb; touch bin/postgres"
    ));
    scratch(&format!("{dir}/bin")).refuses("lacks psql;");
    dir.write("bin/psql", "");
    assert_has(&scratch(&format!("{dir}/bin")).exits(1).err, "initdb failed: the disk is full");

    // The third connection finds the server gone.
    let cluster = Cluster::start(bin.clone(), "");
    cluster.table("t", 100);
    dir.write("psql", format!("#!/bin/sh\necho >> {dir}/calls\n[ $(wc -l < {dir}/calls) -lt 3 ] || export PGHOST={dir}\nexec {}/psql \"$@\"\n", bin.display()));
    sh(&format!("chmod +x {dir}/psql"));
    assert_has(
        &cluster.seqscan(&format!("pg t --bindir {dir} {LIVE}")).exits(1).err,
        "check that the server is running",
    );
}

#[test]
fn a_setting_is_credited_only_with_its_own_gain() {
    timed(|speed| {
        let (bin, disk) = (need!(packaged()), need!(Disk::modelled(Model { latency_ms: 4.0, ..Model::NEAR }, 0)));
        let lists = "--set work_mem=4MB,64MB --readahead 128k,2M";
        let line = format!("pg --scratch {disk} --bindir {} --size 40M --repeat 4 --warmup 0s {lists}", bin.display());
        let (record, report) = disk.run(&line).record_and_report();
        speed.expect(advice(&record, "readahead")["change"] == true, &report);
        speed.expect(advice(&record, "work_mem")["change"] == false && !report.contains("ALTER SYSTEM"), &report);
    });
}
