//! Ctrl-C at awkward moments.

use crate::support::disk::Disk;
use crate::support::*;
use rustix::process::Signal;

#[test]
fn a_sample_is_removed_while_it_is_written_and_while_it_is_read() {
    let (dir, out) = (Dir::new(), Dir::new());
    for (size, reading) in [("4G", false), ("64M", true)] {
        let run = seqscan(&format!("bench --size {size} --repeat 1000 --json {out}/{size}.json")).within(&dir).start();
        wait_until("it is under way", || if reading { run.io().0 > 64 * MIB } else { run.io().1 > MIB });
        run.interrupt(Signal::INT);
        assert_eq!(names(&*dir), [""; 0]);
        assert_eq!(out.json(&format!("{size}.json"))["complete"], false);
    }
    let run = seqscan(&format!("generate {dir} --size 4G")).start();
    wait_until("it writes", || run.io().1 > MIB);
    run.interrupt(Signal::TERM);
    assert_eq!(names(&*dir), [""; 0]);
}

#[test]
fn a_very_slow_disk_does_not_delay_the_exit() {
    // Each engine has more queued than the disk can deliver in the time allowed.
    for settings in [
        "--engine sync --readahead 16M",
        "--engine uring --depth 128 --block-size 128k",
        "--engine tokio-uring --depth 128 --block-size 128k",
        "--cache warm --setra 512",
    ] {
        let disk = need!(need!(Disk::with_table(64)).capped(1000, 1_000_000));
        let run = disk.run(&format!("scan {disk}/t {settings} --warmup 0s --json {}/r.json", disk.dir)).start();
        wait_until("it reads", || run.io().0 > 2 * MIB);
        run.interrupt(Signal::INT);
        assert_eq!((&disk.dir.json("r.json")["complete"], disk.readahead_kib()), (&false.into(), 128));
        // Lifting the cap lets the queued reads finish, so that the disk can be unmounted.
        disk.capped(100_000, 1_000_000_000);
    }
}

#[test]
fn nohup_is_respected() {
    let dir = Dir::with_table("8M");
    let run = under("nohup", &format!("scan {dir}/t --warmup 2s --repeat 1")).start();
    wait_until("it reads", || run.io().0 > 8 * MIB);
    run.signal(Signal::HUP);
    run.wait().with_status(0);
}
