//! `advise` on a real server, and its advice given to another.

use crate::support::cluster::{Cluster, of_version};
use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;

#[test]
fn on_a_far_disk_the_block_that_is_printed_speeds_up_another_server_and_can_be_undone() {
    timed(|speed| {
        let model = Model { latency_ms: 4.0, ..Model::NEAR };
        let (bin, disk) = (need!(of_version(18)), need!(Disk::roomy(model)));
        let conf = format!("{}/advised.conf", disk.dir);
        let line = format!("advise {disk} --bindir {} --budget 200s --size 32M --conf {conf}", bin.display());
        let (record, report) = disk.run(&line).record_and_report();
        assert_eq!((disk.readahead_kib(), names(disk.to_string())), (128, Vec::new()));
        assert_has(&report, "Memory and WAL sizes");
        let saved = disk.dir.write("saved.json", record.to_string());
        assert!(report.ends_with(&seqscan(&format!("report {saved}")).succeeds().out), "{report}");
        let changed = |setting: &str| {
            items(&record["advice"]).iter().any(|advice| advice["setting"] == setting && advice["change"] == true)
        };
        if !speed.expect(changed("readahead") && (changed("io_workers") ^ changed("io_method")), &report) {
            return;
        }
        // Three I/O workers hold any deeper queue back, so by itself this gains nothing.
        speed.expect(!changed("effective_io_concurrency"), &report);
        let together = &record["advise"]["together"];
        speed.within(&together["scan"]["ratio"], 1.5..4.0);
        speed.within(&together["bitmap"]["ratio"], 1.5..6.0);
        speed.within(&together["index"]["ratio"], 0.9..1.1);

        disk.change(Model::INSTANT);
        let cluster = Cluster::start_in(Some(disk.to_string()), bin, "");
        cluster.table("t", 600_000);
        let paste = |from: &str, to: &str| {
            let block = report.split_once(from).unwrap().1.split_once(to).unwrap().0;
            sh(&block.replace("sudo -u postgres psql", &cluster.line("psql")));
            cluster.restart("");
        };
        let differing = || {
            let names = "'io_method', 'io_workers', 'io_combine_limit', 'io_max_combine_limit', 'random_page_cost'";
            cluster
                .sql(&format!("SELECT name, setting FROM pg_settings WHERE name IN ({names}) AND setting <> boot_val"))
        };
        paste("paste this as root", "To undo it");
        let pasted = differing();
        assert_eq!(pasted.lines().count(), record["advise"]["settings"].as_object().unwrap().len(), "{pasted}");
        disk.change(model);
        let after =
            cluster.seqscan(&format!("pg t --allow-live --set max_parallel_workers_per_gather=2 {ONCE}")).record();
        speed.within(rate(crate::pg::servers(&after)[0]), 170.0..206.0);

        paste("To undo it", "RESET goes back");
        assert_eq!((differing().as_str(), disk.readahead_kib()), ("", 128));
        cluster.restart(&format!("include '{conf}'"));
        assert_eq!(differing(), pasted);
    });
}

#[test]
fn an_interrupt_puts_everything_back_and_advises_nothing() {
    let (bin, disk) = (need!(of_version(17)), need!(Disk::roomy(Model::NEAR)));
    let conf = format!("{}/advised.conf", disk.dir);
    let earlier =
        "# Written by seqscan advise. Name this file in an `include` line of postgresql.conf.\nio_workers = '8'\n";
    disk.dir.write("advised.conf", earlier);
    let running = disk.run(&format!("advise {disk} --bindir {} --budget 100s --conf {conf}", bin.display())).start();
    wait_until("the cluster is there", || names(disk.to_string()).iter().any(|name| name.contains("cluster")));
    let ended = running.interrupt(Signal::INT);
    assert_eq!((disk.readahead_kib(), names(disk.to_string())), (128, Vec::new()));
    assert!(!ended.out.contains("blockdev") && has(&ended.out, "No change is advised"), "{}", ended.out);
    assert_eq!(disk.dir.read("advised.conf"), earlier);
    assert_has(&ended.err, "was not replaced");
}

#[test]
fn what_it_cannot_do_is_refused_and_no_file_of_a_user_is_replaced() {
    let dir = Dir::new();
    let advise = |flags: &str| seqscan(&format!("advise {dir} --keep-readahead {flags}"));
    let own = dir.write("postgresql.conf", "shared_buffers = 8GB\n");
    advise(&format!("--conf {own}")).refuses("seqscan did not write it");
    assert_eq!(dir.read("postgresql.conf"), "shared_buffers = 8GB\n");
    advise("--budget 20s").refuses("raise --budget");
    advise("--bindir /nowhere").refuses("is not a directory");
    seqscan(&format!("advise {own} --keep-readahead")).refuses("is not a directory");
    assert_eq!(names(&*dir), ["postgresql.conf"]);
}
