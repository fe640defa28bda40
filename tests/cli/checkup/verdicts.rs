//! The verdict on a few of the volumes whose right one is known. `make bench` runs them all, for longer.

use super::QUICK;
use crate::support::disk::Disk;
use crate::support::known_volumes::*;
use crate::support::model::Model;
use crate::support::*;

fn assert_judged_rightly(volume: KnownVolume) {
    timed(|speed| {
        let outcome = need!(staging::run_checkup(&volume, BINARY));
        let said = format!("{}:\n{}{}", volume.name, outcome.ended.out, outcome.ended.err);
        assert_eq!(marking::faults_of_ending(&volume, &outcome), [""; 0], "{said}");
        for fault in marking::faults_of_verdict(&volume, &outcome) {
            speed.expect(false, format!("{fault}:\n{said}"));
        }
        for marking::Figure { name, value, wanted } in marking::figures(&volume, &outcome) {
            speed.expect(wanted.contains(&value), format!("{name}: {value} is not within {wanted:?}:\n{said}"));
        }
    });
}

/// A fault can show in a run that is too short for true rates, or for a verdict of "fit".
fn briefly(volume: KnownVolume, seconds: u64) -> KnownVolume {
    KnownVolume { budget_seconds: Some(seconds), rates: None, ..volume }
}

const REQUIRING_FIT: &str = "--size 512M --keep-readahead --require fit";

#[test]
fn a_limiter_that_grants_a_second_at_once_neither_fails_nor_flatters_a_sound_volume() {
    assert_judged_rightly(KnownVolume { flags: REQUIRING_FIT, ..AMPLE_LIMITER });
}

#[test]
fn slow_writes_are_not_fit() {
    assert_judged_rightly(KnownVolume { flags: REQUIRING_FIT, ..briefly(SLOW_WRITES, 35) });
}

#[test]
fn a_volume_that_keeps_freezing_is_not_fit() {
    // In a stretch of under three seconds, a freeze of one second cannot be told from a limiter's wait.
    assert_judged_rightly(FREEZING);
}

#[test]
fn errors_late_in_the_run_are_not_fit_and_exit_1() {
    assert_judged_rightly(briefly(FAILING, 15));
}

#[test]
fn a_very_slow_disk_is_found_unfit_within_the_budget() {
    assert_judged_rightly(VERY_SLOW);
}

#[test]
fn the_slow_device_under_a_tablespace_is_named() {
    assert_judged_rightly(briefly(SLOW_TABLESPACE, 25));
}

#[test]
fn a_stranger_with_one_tiny_file_cannot_tell_and_does_not_pass_the_gate() {
    assert_judged_rightly(KnownVolume { flags: REQUIRING_FIT, ..briefly(ONE_TINY_FILE, 12) });
}

#[test]
fn nobarrier_on_a_disk_with_no_cache_is_noted_and_fails_no_rule() {
    assert_judged_rightly(KnownVolume { verdict: Verdict::FitOrCannotTell, ..briefly(NO_BARRIER, 15) });
}

#[test]
fn a_very_short_run_cannot_tell() {
    timed(|speed| {
        let disk = need!(Disk::roomy(SOUND_DISK));
        let (record, report) = disk.run(&format!("checkup {disk} {QUICK} --keep-readahead")).record_and_report();
        assert_ne!(record["checkup"]["fit"], true, "{report}");
        speed.expect(record["checkup"]["fit"].is_null(), &report);
        speed.says(&report, "measured too briefly to judge");
    });
}

#[test]
fn commits_that_are_too_few_for_a_p99_but_surely_slow_are_not_called_unmeasured() {
    timed(|speed| {
        let disk = need!(Disk::modelled(Model { flush_ms: 20.0, ..SOUND_DISK }, 0));
        let line = format!("checkup {disk} {QUICK} --keep-readahead --require commit-p99<10ms --json -");
        let ended = disk.run(&line).exits(3);
        assert!(!has(&ended.err, "could not be measured"), "{}", ended.err);
        assert_has(&ended.err, "commit-p99<10ms is not met, at");
        speed.within(&ended.json()["checkup"]["requirements"][0]["at_least"], 0.02..0.05);
        speed.says(&ended.err, "more than 1 commit in 100 takes over 10");
    });
}

#[test]
fn memory_is_not_fit_and_passes_no_requirement() {
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let line = format!("checkup {QUICK} --require mb-per-s>1 --require iops>1 --require write-iops>1 --json -");
    let ended = seqscan(&line).within(memory.path()).exits(3);
    let record = ended.json();
    assert!(record["checkup"]["fit"] == false && super::verdict(&record).contains("power cut"), "{}", ended.err);
    let met: Vec<_> = items(&record["checkup"]["requirements"]).iter().map(|result| result["met"].clone()).collect();
    assert_eq!(met, [false; 3], "{}", ended.err);
}
