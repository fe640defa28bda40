//! Unusual hosts, and what a run leaves behind on them.

use crate::reports::FIXTURES;
use crate::support::cluster::eighteen;
use crate::support::disk::Disk;
use crate::support::*;
use rustix::process::Signal;
use serde_json::Value;

#[test]
fn a_disk_with_sectors_of_16_kib_is_measured_by_every_command() {
    let disk =
        need!(Disk::made_by(500, "losetup -b 16384 $DEVICE; mkfs.xfs -q -b size=16384 $DEVICE; mount $DEVICE $MOUNT"));
    seqscan(&format!("generate {disk}/t --size 32M")).succeeds();
    for line in ["tune --budget 3s", "page-cost", "bench", "impact", "scan --pattern random", "scan --work checksum"] {
        disk.run(&format!("{line} {disk}/t --time 30ms {ONCE}")).succeeds();
    }
    let record = disk.run(&format!("checkup {disk} --size 16M --keep-readahead --time 30ms {ONCE}")).record();
    assert!(number(&record["checkup"]["write_iops"]["mean"]) > 0.0);
    assert_has(&seqscan(&format!("commit {disk} --time 10ms {ONCE}")).succeeds().out, "left out direct I/O");
    seqscan(&format!("scan {disk}/t/16384:1-9")).refuses("must start at a multiple of 16 KiB");
}

#[test]
fn what_a_memory_cgroup_cannot_hold_is_refused_up_front() {
    let disk = need!(need!(Disk::with_table(256)).with_memory(100));
    for (line, cause) in [
        (format!("scan {disk}/t --block-size 4M --depth 64"), "half the available memory"),
        (format!("write {disk} --engine uring --size 8M --block-size 4M --depth 64"), "half the available memory"),
        (format!("scan {disk}/t --cache warm"), "cannot be cached"),
        (format!("scan {disk}/t --cache 50%"), "cannot be cached"),
    ] {
        disk.run(&format!("{line} {ONCE}")).refuses(cause);
    }
    disk.run(&format!("scan {disk}/t --cache 10% {ONCE}")).succeeds();
}

#[test]
fn restore_removes_what_a_killed_run_left_and_only_that() {
    let (bin, dir, state) = (need!(eighteen()), Dir::new(), Dir::new());
    let run = |line: &str| seqscan(line).within(&dir).env("SEQSCAN_STATE_DIR", &*state);
    let start = |line: &str, sign: &str| {
        let (before, running) = (names(&*dir), run(line).start());
        let made =
            || names(&*dir).into_iter().find(|name| !before.contains(name) && dir.join(name).join(sign).exists());
        wait_until("it has made its directory", || made().is_some());
        (running, made().unwrap())
    };
    let bench = "bench --size 8M --repeat 1000";
    let [sample, shared, replaced] = [(); 3].map(|()| start(bench, "16384").1);
    let (server, cluster) =
        start(&format!("pg --scratch . --bindir {} --size 8M --repeat 1000", bin.display()), "base/5/16384");
    server.signal(Signal::KILL);
    server.wait();
    wait_until("its server has gone", || {
        !procfs::process::all_processes()
            .unwrap()
            .flatten()
            .any(|process| process.cwd().is_ok_and(|cwd| cwd.ends_with(&cluster)))
    });
    sh(&format!(
        "cd {dir}; touch {shared}/mine; mv {replaced} moved; mkdir {replaced} seqscan-sample-mine; touch {replaced}/16384"
    ));
    let (alive, in_use) = start(bench, "16384");

    assert_has(
        &run(&format!("scan moved {ONCE}")).start().wait().err,
        &format!("{sample}; `seqscan restore` removes it"),
    );
    assert_has(&run("restore").succeeds().err, &cluster);
    let mut kept = vec!["moved".into(), "seqscan-sample-mine".into(), shared.clone(), replaced.clone(), in_use];
    kept.sort();
    assert_eq!(
        (names(&*dir), names(dir.join(shared)), names(dir.join(replaced))),
        (kept, vec!["mine".into()], vec!["16384".into()])
    );
    alive.interrupt(Signal::INT);
    assert_eq!(names(&*state), [""; 0]);
}

#[test]
fn a_leftover_is_remembered_while_its_volume_is_away() {
    let (dir, state) = (Dir::new(), Dir::new());
    let run = |line: &str| seqscan(line).within(&dir.join("volume")).env("SEQSCAN_STATE_DIR", &*state);
    sh(&format!("mkdir {dir}/volume"));
    let running = run("bench --size 8M --repeat 1000").start();
    wait_until("it has made its sample", || !sh(&format!("find {dir} -name 16384")).is_empty());
    running.signal(Signal::KILL);
    running.wait();
    sh(&format!("cd {dir}; mv volume away; mkdir volume"));
    run("restore").succeeds();
    sh(&format!("cd {dir}; rmdir volume; mv away volume"));
    assert_has(&run("restore").succeeds().err, "which a killed run had left");
    assert_eq!(names(dir.join("volume")), [""; 0]);
}

#[test]
fn a_journal_that_another_user_could_have_written_is_not_believed() {
    let disk = need!(Disk::with_table(8));
    let (state, victim) = (disk.dir.join("state"), disk.dir.write("victim", "7"));
    let journal = format!("{}/{}.readahead", state.display(), sh(&format!("cat {}", disk.sysfs("dev").display())));
    sh(&format!(
        "mkdir -m 1777 {}; printf '1 %s %s\\n7\\n' $(cat /proc/sys/kernel/random/boot_id) {victim} > {journal}; chown 65534 {journal}",
        state.display()
    ));
    disk.run(&format!("scan {disk}/t --setra 64 {ONCE}")).refuses("another user owns it");
    disk.run("restore").refuses("as its owner");
    sh(&format!("rm {journal}; ln -s {victim} {journal}"));
    disk.run(&format!("scan {disk}/t --setra 64 {ONCE}")).refuses("cannot keep a journal");
    assert_eq!(disk.dir.read("victim"), "7");
}

/// The advice on a saved run whose gain is beyond doubt, had it been on this filesystem.
fn advice_on(dir: &Dir, filesystem: &Value) -> String {
    let mut record: Value = serde_json::from_str(include_str!("../fixtures/2216919/tune.json")).unwrap();
    record["machine"]["filesystems"][0] = filesystem.clone();
    for trial in record["cases"][0]["trials"].as_array_mut().unwrap() {
        trial["steady"] = serde_json::json!({"bytes": 1_000_000, "seconds": 1});
    }
    let record = seqscan(&format!("report {}", dir.write("r.json", record.to_string()))).record();
    items(&record["advice"][0]["apply"]).iter().map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

#[test]
fn advice_names_nothing_that_a_reboot_or_a_mount_changes() {
    for make in ["mkfs.btrfs -q", "mkfs.xfs -q"] {
        let disk = need!(Disk::made_by(
            400,
            &format!("{make} $DEVICE; mount $DEVICE $MOUNT; head -c 1M /dev/urandom > $MOUNT/f")
        ));
        let mut filesystem = seqscan(&format!("scan {disk}/f {ONCE}")).record()["machine"]["filesystems"][0].take();
        let (advice, setting) =
            (advice_on(&disk.dir, &filesystem), filesystem["readahead_file"].as_str().unwrap().to_string());
        let job = seqscan(&format!("scan {disk}/f --setra 64 --print-fio")).succeeds().out;
        assert_eq!([&advice, &job].map(|text| text.contains("blockdev")), [make.contains("xfs"); 2], "{advice}");

        sh(&format!("umount {disk}; mount {} {disk}; echo 4 > {setting}", disk.device));
        let at_boot = advice.lines().last().unwrap().trim_start_matches('#');
        assert!(!at_boot.contains("loop") && !at_boot.contains("btrfs-"), "{advice}");
        assert_ne!(sh(&format!("{at_boot}; cat {setting}")), "4");

        filesystem["devices"][0]["identity"] = serde_json::json!(["wwid", "eui.0025"]);
        assert_eq!(advice_on(&disk.dir, &filesystem).contains(r#"ATTR{wwid}=="eui.0025""#), make.contains("xfs"));
    }
}

#[test]
fn odd_mounts_hide_no_device() {
    let disk = need!(Disk::made_by(
        64,
        r#"mkfs.ext4 -q $DEVICE; mount $DEVICE $MOUNT; cd $MOUNT; odd=$(printf '\377 x'); mkdir a b t "$odd"; mount -t tmpfs tmpfs "$odd"
        head -c 1M /dev/urandom > a/f; mount -t overlay overlay -o lowerdir+=$MOUNT/a,lowerdir+=$MOUNT/b t"#
    ));
    let record = seqscan(&format!("scan {disk}/t {ONCE}")).start().wait().with_status(0);
    sh(&format!("umount {disk}/*x"));
    assert_has(&record.out, &format!("overlay on {}", disk.device.trim_start_matches("/dev/")));
}

#[test]
fn a_lock_file_that_a_container_left_is_no_running_server() {
    need!(root());
    let dir = Dir::with_table("1M");
    sh(&format!(
        "cd {dir}; mkdir -p base global; mv t base/5; echo 18 > PG_VERSION; printf '1\\n/data\\n1700000000\\n' > postmaster.pid"
    ));
    let line = format!("scan {dir} --engine sync {ONCE}");
    seqscan(&line).succeeds();
    as_nobody(&dir, "", &line).succeeds();
    // A server under another name is still seen.
    let server = command("sleep 60").within(&dir).start();
    dir.write("postmaster.pid", format!("{}\n/data\n{}\n", server.pid(), sh("date +%s")));
    seqscan(&line).refuses("--allow-live");
    as_nobody(&dir, "", &line).refuses("--allow-live");
}

#[test]
fn fio_picks_files_by_their_size_and_takes_small_ones() {
    let (fio, dir, out) = (need!(program("fio")), Dir::new(), Dir::new());
    sh(&format!(
        "cd {dir}; head -c 15M /dev/urandom > large; head -c 1M /dev/urandom > small; head -c 100 /dev/urandom > tiny; head -c 16k large > short"
    ));
    let run = |flags: &str| {
        let job = seqscan(&format!("scan {flags} --print-fio")).succeeds().out + &format!("write_iolog={out}/log\n");
        sh(&format!("rm -f {out}/log; {} --readonly {}", fio.display(), out.write("job", job)));
        out.read("log").lines().filter(|line| line.contains(" read ")).map(String::from).collect::<Vec<_>>()
    };
    let reads = run(&format!("{dir} --engine sync --pattern random --count 200"));
    assert!(reads.len() == 200 && reads.iter().filter(|read| read.contains("/large")).count() > 160, "{reads:?}");
    assert_eq!((run(&format!("{dir}/short")).len(), run(&format!("{dir} --block-size 512k")).len()), (1, 32));
    seqscan(&format!("scan {dir}/tiny --print-fio")).refuses("needs 4 KiB");
}

#[test]
fn an_old_export_that_stays_is_mentioned() {
    let dir = Dir::with_table("1M");
    let (old, empty) = (dir.write("old.json", "{}"), dir.write("empty.toml", "# nothing\n[group]\n"));
    let config = dir.write("c.toml", format!("json = '{old}'"));
    for flags in [format!("missing --json {old}"), format!("missing --config {config}")] {
        seqscan(&format!("scan {flags}")).within(&dir).refuses("old.json was not replaced");
    }
    seqscan(&format!("scan {dir}/t --config {empty}")).refuses("sets nothing");
    assert!(!seqscan(&format!("scan {dir}/t {ONCE} --json {old}")).succeeds().err.contains("not replaced"));
}

#[test]
fn sizes_that_would_overflow_are_refused() {
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    sh(&format!("cd {}; truncate -s 7E a b c", memory.path().display()));
    seqscan("scan .").within(memory.path()).refuses("limit of 1 EiB");
}

#[test]
fn no_report_is_wider_than_the_screen_or_holds_an_escape_code() {
    let dir = Dir::with_table("1M");
    let record = format!("{dir}/r.json");
    seqscan(&format!("scan {dir}/t --engine sync,uring --pattern random --price 5 --repeat 2 --warmup 0s --label 'a\x1b[31m' --json {record}")).succeeds();
    assert!(!seqscan(&format!("report {record} --html -")).succeeds().out.contains('\x1b'));
    let many = format!(
        "compare {}",
        [format!("{FIXTURES}/bench.json"), record.clone()].map(|file| format!("{file} ").repeat(4)).concat()
    );
    for line in
        names(FIXTURES).iter().map(|file| format!("report {FIXTURES}/{file}")).chain([many, format!("report {record}")])
    {
        let report = seqscan(&line).succeeds().out;
        assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
    }
}
