//! The words of a report, held by snapshots of real records. `UPDATE_EXPECT=1 make check` rewrites them.

use crate::records::RELEASED;
use crate::support::*;

const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/wording");

#[test]
fn each_kind_of_volume_is_told_in_the_same_words() {
    for name in ["capped", "cpu-bound", "noisy", "io-uring-loses", "io-uring-denied"] {
        let report = seqscan(&format!("report {SAVED}/{name}.json")).succeeds().out;
        expect_test::expect_file![format!("{SAVED}/{name}.txt")].assert_eq(&report);
    }
}

#[test]
fn the_answer_fits_the_first_screen_and_nothing_is_called_a_tie() {
    for folder in [SAVED, RELEASED] {
        for file in names(folder).iter().filter(|file| file.ends_with(".json")) {
            let (record, report) = seqscan(&format!("report {folder}/{file}")).record_and_report();
            let screen = report.lines().take(24).collect::<Vec<_>>().join("\n");
            items(&record["findings"])
                .iter()
                .for_each(|finding| assert_has(&screen, finding["text"].as_str().unwrap()));
            assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
            assert!(
                !report.split(|c: char| !c.is_alphabetic()).any(|word| ["tie", "ties"].contains(&word)),
                "{report}"
            );
        }
    }
}

#[test]
fn help_fits_80_columns_and_states_each_default_budget() {
    for (command, budget) in [
        ("bench", "50s"),
        ("scan", "1m"),
        ("tune", "2m"),
        ("page-cost", "1m"),
        ("write", "2m"),
        ("pg", "3m"),
        ("checkup", "5m"),
        ("advise", "10m"),
        ("commit", "30s"),
        ("impact", "1m 20s"),
    ] {
        let help = seqscan(&format!("{command} --help")).succeeds().out;
        assert_has(help.split_once("--budget <").unwrap().1, &format!("[default: {budget}"));
        assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
    }
}
