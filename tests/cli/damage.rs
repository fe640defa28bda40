//! Damage is never called sound, and sound data never damaged.

use crate::pages::flip_bit;
use crate::support::cluster::{Cluster, eighteen};
use crate::support::*;
use serde_json::Value;
use std::collections::BTreeSet;

const PAGE: usize = 8192;

fn verify(path: impl std::fmt::Display, flags: &str) -> Run {
    seqscan(&format!("scan {path} --work checksum {ONCE} {flags}"))
}

/// A stopped cluster with every fork, indexes and a tablespace. Also gives the files of its own relations.
fn varied_cluster() -> Option<(Cluster, Vec<String>)> {
    let cluster = Cluster::start(eighteen()?, "");
    cluster.table("t", 8000);
    cluster.sql(&format!(
        "CREATE TABLESPACE far LOCATION '{}/space'; CREATE TABLE away TABLESPACE far AS TABLE t; CREATE INDEX ON away USING hash (id) TABLESPACE far;
         CREATE UNLOGGED TABLE loose (id int PRIMARY KEY); INSERT INTO loose SELECT id FROM t; CREATE INDEX ON t USING brin (id); VACUUM;",
        cluster.dir
    ));
    let files = ["t", "away", "loose"].map(|table| cluster.file_of(table)).into();
    cluster.stop();
    Some((cluster, files))
}

fn harm(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let pages = bytes.len() / PAGE;
    let [at, other] = [(); 2].map(|()| random.usize(..pages) * PAGE);
    let cut = 512 * random.usize(1..16);
    match random.u8(..9) {
        0 => bytes[at + random.usize(..24)] ^= 1 << random.u8(..8),
        1 | 2 => bytes[at + random.usize(..PAGE)] ^= 1 << random.u8(..8),
        3 => bytes[at..at + PAGE].fill(0),
        4 => (0..PAGE).for_each(|offset| bytes.swap(at + offset, other + offset)),
        5 => bytes.copy_within(other + cut..other + PAGE, at + cut),
        6 => bytes[if random.bool() { at..at + cut } else { at + cut..at + PAGE }].fill(0),
        7 => bytes.truncate(at + [0, cut, 1][random.usize(..3)]),
        _ => {
            let zeros = random.bool();
            let added = [1, cut, PAGE, 2 * PAGE][random.usize(..4)];
            bytes.extend(std::iter::repeat_with(|| if zeros { 0 } else { random.u8(..) }).take(added));
        }
    }
}

/// Each bad checksum and each page that is cut short.
fn our_blocks(record: &Value) -> BTreeSet<(String, u64)> {
    let (mut blocks, list) = (BTreeSet::new(), |value: &Value| value.as_array().cloned().unwrap_or_default());
    for bad in list(&trials(record)[0]["bad_files"]) {
        for range in items(&bad["ranges"]).iter().filter(|range| range["fault"] == "checksum") {
            blocks.extend(
                (number(&range["first"]) as u64..=number(&range["last"]) as u64)
                    .map(|block| (bad["file"].as_str().unwrap().into(), block)),
            );
        }
    }
    let flaws = list(&record["dataset"]["verification"]["flaws"]);
    blocks.extend(flaws.iter().map(|flaw| (flaw["file"].as_str().unwrap().into(), number(&flaw["block"]) as u64)));
    blocks
}

#[test]
fn seqscan_fails_whenever_pg_checksums_does_and_names_the_same_blocks() {
    let (cluster, _) = need!(varied_cluster());
    let listed = |places: &str, names: &str| {
        sh(&format!("find -L {places} -type f -size +0 -name '{names}' | sort"))
            .lines()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let (base, global) = (format!("{cluster}/base/5"), format!("{cluster}/global"));
    let kinds = [
        (&base, "16???"),
        (&base, "[0-9]*"),
        (&base, "*_fsm"),
        (&base, "*_vm"),
        (&base, "*_init"),
        (&global, "[0-9]*"),
        (&format!("{cluster}/pg_tblspc"), "[0-9]*"),
    ];
    let kinds = kinds.map(|(place, names)| listed(place, names));
    let count = std::env::var("SEQSCAN_DAMAGE_CASES").map_or(60, |count| count.parse().unwrap());
    let (mut both, mut only_ours) = (0, 0);
    for seed in 0..count {
        let (mut random, mut originals) = (fastrand::Rng::with_seed(seed), Vec::<(&String, Vec<u8>)>::new());
        for _ in 0..random.u8(1..4) {
            let file = random.choice(&kinds).and_then(|files| random.choice(files)).unwrap();
            if originals.iter().all(|(harmed, _)| *harmed != file) {
                let mut bytes = std::fs::read(file).unwrap();
                originals.push((file, bytes.clone()));
                harm(&mut bytes, &mut random);
                std::fs::write(file, bytes).unwrap();
            }
        }
        let theirs = command(&cluster.line(&format!("pg_checksums --check -D {cluster}"))).start().wait();
        let way =
            if seed % 10 == 0 { "--threads 2" } else { "--engine sync --cache as-is --block-size 128k --allow-live" };
        let ours = verify(&cluster, &format!("--forks all {way} --json -")).start().wait();
        assert!(!ours.out.is_empty(), "seed {seed}: {}", ours.err);
        let block = |line: &str| {
            Some((
                line.split('"').nth(1)?.to_string(),
                line.split("block ").nth(1)?.split([':', ' ']).next()?.parse().ok()?,
            ))
        };
        let (their_blocks, our_blocks): (BTreeSet<_>, _) =
            (theirs.err.lines().filter_map(block).collect(), our_blocks(&ours.json()));
        let said = format!("seed {seed}:\n{}\n{}", theirs.err, ours.err);
        // pg_checksums gives up at the first page that is cut short.
        assert!(
            if theirs.err.contains("could not read") {
                their_blocks.is_subset(&our_blocks)
            } else {
                their_blocks == our_blocks
            },
            "{said}"
        );
        match (theirs.status, ours.status) {
            (Some(1), Some(3)) if !their_blocks.is_empty() => both += 1,
            (Some(0), Some(3)) if ours.err.contains("bad header") && !ours.err.contains("restore") => only_ours += 1,
            (Some(0), Some(0)) => assert_has(&ours.err, "Not checked:"),
            _ => panic!("{said}"),
        }
        originals.into_iter().for_each(|(file, bytes)| std::fs::write(file, bytes).unwrap());
    }
    println!("{count} cases: both failed on {both}, and only seqscan on {only_ours}");
    assert!(both > count / 2 && both + only_ours < count);
}

#[test]
fn damage_is_told_for_every_file_as_ranges_by_relation() {
    let (cluster, files) = need!(varied_cluster());
    let clean = verify(&cluster, "").succeeds().out;
    assert_has(&clean, "Not checked: the _fsm, _vm and _init forks");
    flip_bit(&format!("{}_vm", files[0]), 100);
    verify(&cluster, "").succeeds();
    assert_has(&verify(&files[0], "--forks ALL").exits(3).out, "_vm, block 0: bad checksum (in public.t)");

    (10..310).for_each(|block| flip_bit(&files[0], block * 8192 + 4000));
    flip_bit(&files[1], 4000);
    flip_bit(&format!("{cluster}/global/1262"), 4000);
    sh(&format!("truncate -s -4096 {}", files[2]));
    let report = verify(&cluster, "--threads 3 --block-size 16k").exits(3).out;
    for part in [
        "302 bad pages in 3 files",
        "blocks 10-309: bad checksum (in public.t)",
        "(in public.away)",
        "(in pg_catalog.pg_database)",
        "cut short after 4,096 bytes (in public.loose)",
    ] {
        assert_has(&report, part);
    }
    assert!(!report.contains("CHECKPOINT") && !report.contains("unverified"), "{report}");
    flip_bit(&format!("{cluster}/global/pg_control"), 100);
    assert_has(&verify(format!("{cluster}/base/1"), "").exits(3).out, "pg_control: fails its CRC");
}

#[test]
fn segments_must_follow_each_other_and_be_full() {
    let dir = Dir::with_table("64k");
    let (first, scan) = (format!("{dir}/t/16384"), |path: &str| verify(path, "--time 100ms"));
    sh(&format!("truncate -s 8k {first}.2"));
    assert_has(&seqscan(&format!("scan {first} {ONCE}")).succeeds().err, "segment 1 is missing");
    for path in [&first, &format!("{dir}/t")] {
        let report = scan(path).exits(3).out;
        assert!(report.contains("16384.1: missing") && !report.contains("restore"), "{report}");
    }
    sh(&format!("mv {first}.2 {first}.1"));
    assert_has(&scan(&first).exits(3).out, "65,536 bytes long, but this segment should be 1,073,741,824");
    // VACUUM leaves the segments that it has emptied.
    sh(&format!("truncate -s 0 {first}.1 {first}.2"));
    scan(&first).succeeds();
}

#[test]
fn an_unknown_layout_is_called_that_and_no_restore_is_advised() {
    let (cluster, files) = need!(varied_cluster());
    let (mut bytes, mut random) = (std::fs::read(&files[0]).unwrap(), fastrand::Rng::with_seed(1));
    for page in bytes.chunks_exact_mut(PAGE) {
        random.fill(&mut page[12..]);
        page[14] |= 1;
    }
    std::fs::write(&files[0], &bytes).unwrap();
    let report = verify(&files[0], "").exits(3).out;
    assert!(report.contains("No page is sound") && !report.contains("restore"), "{report}");

    ["--disable", "--enable"]
        .iter()
        .for_each(|switch| drop(cluster.tool(&format!("pg_checksums -N {switch} -D {cluster}"))));
    for path in [cluster.to_string(), cluster.dir.write("copy", std::fs::read(&files[0]).unwrap())] {
        let report = verify(path, "").succeeds().out;
        assert_has(&report, "a layout that seqscan does not know");
        assert!(!report.contains("restore"), "{report}");
    }
}

#[test]
fn an_odd_page_among_plain_ones_is_damage_though_its_checksum_is_right() {
    let (cluster, files) = need!(varied_cluster());
    flip_bit(&files[0], 20 * 8192 + 18);
    for switch in ["--disable", "--enable"] {
        cluster.tool(&format!("pg_checksums -N {switch} -D {cluster}"));
    }
    let report = verify(&cluster, "").exits(3).out;
    assert!(report.contains("block 20: bad header") && !report.contains("restore"), "{report}");
}

#[test]
fn a_file_reached_through_a_tablespaces_link_goes_by_its_clusters_control_file() {
    let (cluster, files) = need!(varied_cluster());
    cluster.tool(&format!("pg_checksums -N --disable -D {cluster}"));
    flip_bit(&files[1], 8000);
    assert_has(&verify(&files[1], "").succeeds().out, "headers only");
    assert_has(
        &verify(format!("{}/space", cluster.dir), "").exits(3).out,
        "unless its cluster has turned checksums off",
    );
}
