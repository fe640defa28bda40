//! A volume that is slow only on the first read of each block, as after a restore from a snapshot.

use crate::support::disk::Disk;
use crate::support::known_volumes::SOUND_DISK;
use crate::support::model::Model;
use crate::support::*;

const RESTORED: Model = Model { first_read_ms: 80.0, channels: 8, ..SOUND_DISK };

fn with_table(model: Model) -> Option<Disk> {
    let disk = Disk::roomy(Model::INSTANT)?;
    seqscan(&format!("generate {disk}/t --size 512M")).succeeds();
    disk.change(model);
    Some(disk)
}

#[test]
fn a_scan_names_it_and_the_command_that_it_gives_cures_it() {
    timed(|speed| {
        let disk = need!(with_table(RESTORED));
        let scan = format!("scan {disk}/t --time 500ms --repeat 2");
        let (record, report) = disk.run(&scan).record_and_report();
        speed.within(&finding(&record, "slow-first-reads")["second_mb_per_s"], 180.0..210.0);
        assert!(!has(&report, "capped at"), "{report}");

        let command = record["advice"][0]["apply"][0].as_str().unwrap();
        disk.run(command.strip_prefix("seqscan ").unwrap()).succeeds();
        let record = disk.run(&scan).record();
        assert!(finding(&record, "slow-first-reads").is_null());
        speed.within(rate(&cases(&record)[0]), 190.0..210.0);
    });
}

#[test]
fn a_checkup_judges_it_by_its_second_reads() {
    timed(|speed| {
        let disk = need!(with_table(RESTORED));
        let file = sh(&format!("find {disk}/t -type f -size +1M"));
        let (record, report) = disk.run(&format!("checkup {file} --budget 35s --keep-readahead")).record_and_report();
        assert_has(&report, "is still loading");
        assert_has(&report, "To read it all once");
        speed.within(&record["checkup"]["mb_per_s"]["mean"], 190.0..210.0);
        speed.within(&record["checkup"]["iops"]["mean"], 3800.0..4200.0);
    });
}

#[test]
fn a_volume_that_is_slow_on_every_read_is_not_said_to_be_loading() {
    let disk = need!(with_table(Model { latency_ms: 40.0, ..SOUND_DISK }));
    let record = disk.run(&format!("scan {disk}/t --time 300ms --repeat 1")).record();
    assert!(finding(&record, "slow-first-reads").is_null() && items(&record["advice"]).is_empty());
}

#[test]
fn in_a_directory_the_files_that_were_there_show_it_though_the_sample_is_new() {
    let disk = need!(with_table(RESTORED));
    let (record, report) = disk.run(&format!("soak {disk} --load random --size 16M --time 1s")).record_and_report();
    assert_has(&report, "is still loading");
    let command = record["advice"][0]["apply"][0].as_str().unwrap();
    assert_has(command, "seqscan scan /dev/loop");
    assert_eq!(names(disk.to_string()), ["t"]);
}
