//! `watch` beside known loads, on model disks.

use crate::reports::{CHECKUP, copy_of};
use crate::support::disk::Disk;
use crate::support::fio::Fio;
use crate::support::known_volumes::SOUND_DISK;
use crate::support::model::Model;
use crate::support::*;
use rustix::process::Signal;
use std::time::Duration;

#[test]
fn the_demand_is_fios_both_live_and_from_sysstat() {
    let (fio, sadc) = (need!(Fio::find()), need!(history::sadc()));
    let disk = need!(Disk::modelled(SOUND_DISK, 64));
    let dir = Dir::new();
    timed(|speed| {
        let load = "--rw=randrw --bs=16k --iodepth=16 --rate_iops=600,200";
        let (live, history) = fio.beside(&format!("{disk}/t/16384"), load, 5, || {
            let watch = seqscan(&format!("watch {disk} --time 4s --json -")).start();
            let history = history::recorded(sadc, &dir, 4);
            (watch.wait().with_status(0).json(), history)
        });
        speed.within(&live["demand"]["read_iops"]["p50"], 570.0..630.0);
        speed.within(&live["demand"]["write_iops"]["p50"], 190.0..210.0);
        speed.within(&live["demand"]["read_latency_us"]["p50"], 1000.0..2500.0);
        for record in [live, seqscan(&format!("watch {disk} --from {history}")).record()] {
            speed.within(&record["demand"]["iops"]["p50"], 760.0..840.0);
            speed.within(&record["demand"]["mb_per_s"]["p50"], 12.45..13.76);
        }
    });
    let without_disks = dir.write("cpu.json", sh(&format!("sadf -j {dir}/sa")));
    seqscan(&format!("watch {disk} --from {without_disks}")).refuses("holds no disk figures");
    sh(&format!("{sadc} {dir}/sa"));
    let restarted = dir.write("boot.json", sh(&format!("{sadc} -S DISK 1 3 {dir}/sa; sadf -j {dir}/sa -- -d -p")));
    let record = seqscan(&format!("watch --from {restarted} --device {}", disk.device)).record();
    assert_eq!(record["watch"]["reboots"], 1);
    assert_within(&record["demand"]["seconds"], 6.0..8.0);
}

#[test]
fn each_answer_goes_to_the_disk_that_deserves_it() {
    let fio = need!(Fio::find());
    let disk = need!(Disk::modelled(SOUND_DISK, 64));
    let slowed = Model { latency_ms: 10.0, ..SOUND_DISK };
    for (model, load, code, kind) in [
        (SOUND_DISK, "--rw=randread --bs=8k --iodepth=8 --rate_iops=800", "disk-has-room", None),
        (SOUND_DISK, "--rw=randrw --bs=8k --iodepth=64", "disk-at-cap", Some("iops")),
        (SOUND_DISK, "--rw=read --bs=1M --iodepth=8", "disk-at-cap", Some("throughput")),
        (slowed, "--rw=randread --bs=8k --iodepth=8 --rate_iops=300", "disk-slower", None),
    ] {
        disk.change(model);
        timed(|speed| {
            let watch = || seqscan(&format!("watch {disk} --time 3s --against {CHECKUP}")).record_and_report();
            let (record, report) = fio.beside(&format!("{disk}/t/16384"), load, 3, watch);
            let answer = (record["findings"][0]["code"].as_str(), record["demand"]["at_cap"]["kind"].as_str());
            speed.expect(answer == (Some(code), kind), report);
        });
    }
}

#[test]
fn a_request_that_hangs_is_seen_though_no_time_grows() {
    let disk = need!(Disk::modelled(SOUND_DISK, 8));
    let dir = Dir::new();
    let resized = copy_of(CHECKUP, &dir, "old", |record| {
        record["machine"]["filesystems"][0]["devices"][0]["bytes"] = 1024.into()
    });
    let watch = seqscan(&format!("watch {disk} --time 5s --interval 250ms --against {resized} --json -")).start();
    disk.freeze(Duration::from_secs(4));
    sh(&format!("dd if={disk}/t/16384 of=/dev/null bs=8k count=1 iflag=direct"));
    let record = watch.wait().with_status(0).json();
    assert_eq!(record["findings"][0]["code"], "disk-slower");
    assert_within(&record["findings"][0]["stall_seconds"], 2.0..4.3);
    assert_has(&warning(&record, "other-volume"), "its disk had 1 KiB");
}

#[test]
fn anyone_can_watch_a_data_directory_with_no_io_until_ctrl_c() {
    let (data, wal) = (need!(Disk::new(32)), need!(Disk::new(32)));
    let dir = Dir::new();
    sh(&format!(
        "chmod 777 {dir}; cd {data}; mkdir base pg_tblspc; echo 18 >PG_VERSION; ln -s {wal} pg_wal; sync -f ."
    ));
    let watch = as_nobody(&dir, "", &format!("watch {data} --interval 100ms --json - --csv {dir}/w.csv")).start();
    std::thread::sleep(Duration::from_secs(1));
    sh(&format!("dd if=/dev/zero of={wal}/log bs=8k count=50 oflag=direct,dsync"));
    std::thread::sleep(Duration::from_millis(300));
    watch.signal(Signal::INT);
    let ended = watch.wait().with_status(0);
    let record = ended.json();
    assert_eq!(record["complete"], true);
    let [on_data, on_wal] = items(&record["watch"]["devices"]) else { panic!("{record}") };
    assert_eq!(on_data["states"]["usual"]["read_bytes"], 0.0);
    assert!(number(&on_wal["states"]["usual"]["flushes"]) >= 50.0, "{on_wal}");
    assert_has(&ended.err, "The mean of each device");
    assert!(dir.read("w.csv").starts_with("label,start,seconds,peak_iops,peak_mb_per_s,iops,read_iops,"));

    data.set("queue/iostats", 0);
    let refused = seqscan(&format!("watch {data} --time 1s")).start().wait();
    data.set("queue/iostats", 1);
    assert_has(&refused.with_status(2).err, "are turned off");
    seqscan("watch /dev/shm").refuses("no disk under the tmpfs");
}
