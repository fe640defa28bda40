//! Hosts that run a server, and hosts that are locked down.

use crate::faults::denying;
use crate::support::cluster::{Cluster, packaged};
use crate::support::disk::{Disk, XFS};
use crate::support::*;

const SLOWS: &str = "keeps data on this device, and this run will slow it";

#[test]
fn what_loads_a_servers_disk_without_asking_says_so_once_before_it_starts() {
    let (bin, disk) = (need!(packaged()), need!(Disk::made_by(700, XFS)));
    let cluster = Cluster::start_in(Some(disk.to_string()), bin.clone(), "");
    let table = cluster.table("t", 20_000);
    let brief = format!("--time 20ms {ONCE}");
    let scratch = format!("pg --scratch {disk} --bindir {} --size 8M {brief}", bin.display());
    let said = |line: &str| seqscan(line).within(disk.to_string().as_ref()).succeeds().err;
    for line in [
        format!("scan {table} {brief}"),
        format!("write {disk} --size 1M {brief}"),
        format!("bench --size 8M {brief}"),
        format!("generate {disk}/new/t --size 1M"),
        scratch.clone(),
    ] {
        let said = said(&line);
        assert!(said.matches(SLOWS).count() == 1 && has(&said, "--max-rate"), "{line}: {said}");
    }
    for flags in ["--max-rate 50MB/s", "--allow-live"] {
        assert!(!has(&said(&format!("scan {table} {brief} {flags}")), SLOWS));
    }
    seqscan(&format!("bench {table}")).refuses("`seqscan scan --max-rate 50MB/s`");
    cluster.stop();
    assert!(!has(&said(&scratch), SLOWS), "it took its own server for someone else's");
}

#[test]
fn a_scratch_server_runs_with_no_temporary_directory_and_heeds_tmpdir() {
    let (bin, disk) = (need!(packaged()), need!(Disk::made_by(500, XFS)));
    sh(&format!("mkdir -m 777 '{disk}/a b' {disk}/t"));
    let no_tmp = r#"unshare --mount sh -c 'mount -t tmpfs -o ro none /tmp; exec "$@"' sh"#;
    let line =
        format!("pg --scratch '{disk}/a b' --bindir {} --size 8M --workload updates --time 1s {ONCE}", bin.display());
    for (tmpdir, place) in [("/tmp".into(), format!("{disk}/a b")), (format!("{disk}/t"), format!("{disk}/t"))] {
        let running = under(no_tmp, &line).env("TMPDIR", tmpdir).start();
        wait_until("the socket has its place", || names(&place).iter().any(|name| name.contains("socket")));
        running.wait().with_status(0);
        assert_eq!(names(&place), [""; 0]);
    }
}

#[test]
fn a_limit_on_threads_is_named_and_is_no_panic() {
    let mut disk = need!(Disk::made_by(900, XFS));
    let quick = format!("--size 16M --time 100ms {ONCE}");
    for (most, line) in [
        (8, format!("checkup {disk} --keep-readahead {quick}")),
        (2, format!("write {disk} --flush background {quick}")),
        (3, format!("commit {disk} --threads 8 --time 100ms {ONCE}")),
        (1, format!("bench {quick}")),
    ] {
        disk = need!(disk.with_processes(most));
        let ended = disk.run(&line).within(disk.to_string().as_ref()).start().wait();
        let said = format!("{}{}", ended.out, ended.err);
        assert!(has(&said, "raise pids.max") && !has(&said, "panicked") && !has(&said, "Not fit"), "{line}: {said}");
        assert_eq!(names(disk.to_string()), [""; 0]);
    }

    // On a terminal the progress bar wants a thread too.
    let script = disk.dir.write("bench.sh", format!("exec {} '{BINARY}' bench {quick}", disk.wrapper()));
    let on_a_terminal = command(&format!("env TERM=xterm script -qec 'sh {script}' /dev/null"));
    let said = on_a_terminal.within(disk.to_string().as_ref()).start().wait().out;
    assert!(said.contains('░') && has(&said, "raise pids.max") && !has(&said, "panicked"), "{said}");
}

#[test]
fn what_others_put_in_the_cache_is_not_blamed_on_the_filesystem() {
    for disk in [need!(Disk::new(100)), need!(Disk::made_by(400, XFS))] {
        seqscan(&format!("generate {disk}/t --size 32M")).succeeds();
        let running = disk.run(&format!("scan {disk}/t --max-rate 16MB/s --json - {ONCE}")).start();
        wait_until("it reads", || running.io().0 > 2 * MIB);
        sh(&format!("cat {disk}/t/* > /dev/null"));
        let record = running.wait().with_status(0).json();
        assert!(number(&trials(&record)[0]["resident_bytes_after"]) > (24 * MIB) as f64);
        assert_eq!(warning(&cases(&record)[0], "feature-unavailable"), "");
    }
}

#[test]
fn a_want_of_memory_for_libaio_is_not_blamed_on_seccomp() {
    need!(root());
    let dir = Dir::with_table("1M");
    denying(&[libc::SYS_io_setup], libc::ENOMEM, || {
        let said = seqscan(&format!("scan {dir}/t --engine libaio")).exits(1).err;
        assert!(has(&said, "free some memory") && !has(&said, "seccomp"), "{said}");
    });
}

#[test]
fn memory_is_primed_through_a_disk_even_if_the_temporary_directories_are_in_memory() {
    need!(root());
    let disk = need!(Disk::with_table(32));
    let hide = format!(
        r#"unshare --mount sh -c 'mount --bind {disk} /mnt; mount -t tmpfs none /var/tmp; mount -t tmpfs none /tmp; exec "$@"' sh"#
    );
    let primed = |run: Run| trials(&run.record())[0]["primed_bytes"].clone();
    let usual = primed(seqscan(&format!("scan {disk}/t --engine sync {ONCE}")));
    let line = format!("scan /mnt/t --engine sync {ONCE}");
    assert_eq!(primed(under(&hide, &line)), usual);
    // With no disk to be had, it does not claim to have primed any. Where there is no balloon, both are null.
    let nowhere = hide.replace("exec", "mount -t tmpfs none /var/lib; exec");
    assert_eq!(primed(under(&nowhere, &line)), if usual.is_null() { usual } else { 0.into() });
}
