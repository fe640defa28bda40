//! Mistakes end quickly and cleanly, with their cause.

use crate::support::*;

#[test]
fn each_mistake_is_refused_with_its_cause() {
    let dir = Dir::with_table("1M");
    sh(&format!("cd {dir}; mkdir empty; mkfifo pipe; seq 9999 > text"));
    for (arguments, cause) in [
        ("scan", "name a PATH"),
        ("scan missing", "No such file"),
        ("bench empty", "is empty"),
        ("scan pipe", "not a regular file"),
        ("scan /dev/zero", "not a regular file"),
        ("scan t:0-1", "a range needs a file"),
        ("scan t/16384:9-3", "reversed. The file has 1048576 bytes"),
        ("scan t --block-size 1000", "misaligned"),
        ("scan t --block-size 4k --work count", "whole pages"),
        ("scan text --work checksum", "does not hold PostgreSQL pages"),
        ("scan t --engine tokio-uring --io dontcache", "cannot pass the dontcache flag"),
        ("scan t --engine libaio --io buffered", "libaio has only direct I/O"),
        ("scan t --depth most", "or write auto"),
        ("scan t --engine aio", "the choices are sync, uring"),
        ("scan t --readahead 16384", "could mean sectors"),
        ("scan t --io direct --readahead 1M", "matters to no case"),
        ("scan t --time 5", "with its unit"),
        ("scan t --price 1.200", "two ways"),
        ("page-cost t --cached 90", "90% or 0.9"),
    ] {
        seqscan(arguments).within(&dir).refuses(cause);
    }
}

#[test]
fn absurd_requests_are_refused_with_the_limit_before_any_allocation() {
    let dir = Dir::with_table("1M");
    let list = |count: u32| (1..=count).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    sh(&format!("truncate -s 100G {dir}/huge"));
    for (arguments, limit) in [
        ("scan t --depth 99999999999999999999".into(), "limit is 4096"),
        ("scan t --block-size 1T".into(), "limit is 256 MiB"),
        ("scan t --threads 100000".into(), "limit is 256"),
        ("scan t --depth 4096 --block-size 256M".into(), "limit of 1 GiB"),
        ("scan t --depth 1024 --block-size 1M --threads 256".into(), "half the available memory"),
        ("scan t --engine tokio-uring --depth 2000 --block-size 8k".into(), "1024"),
        (format!("scan t --depth {0} --threads {0} --run-length {0}", list(200)), "limit of 1000"),
        (format!("scan t --depth {} --repeat 10000", list(2)), "limit of 10000 trials"),
        ("scan t --config huge".into(), "limit of 1 MiB"),
        ("scan t --config /dev/zero".into(), "limit of 1 MiB"),
        ("report huge".into(), "limit of 256 MiB"),
    ] {
        under("prlimit --data=200000000", &arguments).within(&dir).refuses(limit);
    }
}

#[test]
fn a_permission_error_names_the_file_and_the_remedy() {
    need!(root());
    let dir = Dir::with_table("1M");
    sh(&format!("chmod 600 {dir}/t/16384"));
    as_nobody(&dir, "", &format!("scan {dir}/t")).refuses("16384: Permission denied (os error 13); run as root");
}

#[test]
fn a_closed_pipe_is_named_and_loses_no_export() {
    let dir = Dir::with_table("1M");
    let mut run = seqscan(&format!("scan {dir}/t {ONCE} --json {dir}/r.json"));
    run.0.stdout(std::io::pipe().unwrap().1);
    assert_has(&run.succeeds().err, "pipe was closed");
    assert_eq!(dir.json("r.json")["complete"], true);
}

#[test]
fn a_setting_that_matters_to_no_case_is_warned_of() {
    let dir = Dir::with_table("1M");
    let record =
        seqscan(&format!("scan {dir}/t --engine ' Sync ' --io DIRECT --depth '8, 32' --cache warm {ONCE}")).record();
    let [case] = cases(&record) else { panic!("{record}") };
    assert_eq!((&case["settings"]["depth"], &case["settings"]["cache"]), (&1.into(), &"cold".into()));
    assert_has(&warning(case, "depth-ignored"), "--engine uring");
    assert_has(&warning(case, "setting-ignored"), "--cache");
}

#[test]
fn every_help_leads_with_an_example_and_every_flag_is_in_the_manual() {
    let manual = include_str!("../../docs/commands.md");
    for command in [
        "",
        "checkup",
        "bench",
        "scan",
        "tune",
        "page-cost",
        "write",
        "pg",
        "commit",
        "impact",
        "compare",
        "report",
        "generate",
        "restore",
    ] {
        let help = seqscan(&format!("{command} --help")).succeeds().out;
        assert!(
            help.starts_with("Example: ") && help.lines().next().unwrap().contains(&format!("seqscan {command}")),
            "{help}"
        );
        let flags = help.lines().filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")));
        for flag in flags.map(|flag| flag.trim_end_matches(|c: char| !c.is_alphabetic()).split('[').next().unwrap()) {
            assert!(manual.contains(flag), "docs/commands.md lacks {flag}");
        }
    }
}

#[test]
fn the_help_starts_from_the_five_questions() {
    let help = seqscan("--help").succeeds().out;
    let (questions, instruments) = help.split_once("Instruments:").unwrap();
    let asked = [
        "checkup Is it fit?",
        "soak Will it last?",
        "advise What do I set?",
        "watch Is it the disk?",
        "compare What do I buy?",
    ];
    for question in asked {
        assert_has(questions, question);
    }
    let commands =
        instruments.lines().filter(|line| line.starts_with("  ") && line[2..].starts_with(char::is_alphabetic));
    assert_eq!(commands.count(), 11, "{help}");
    assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
}

#[test]
fn a_number_that_could_be_read_two_ways_is_refused_and_a_plain_one_is_not() {
    let dir = Dir::with_table("1M");
    let plan = |flags: &str| seqscan(&format!("scan {dir}/t --dry-run {flags}"));
    plan("--max-rate 1,500").refuses("write 1500 for one, or '1, 500' for two");
    plan("--depth 1,024").refuses("write 1024 for one");
    plan("--engine sync --setra 16,384").refuses("write 16384 for one");
    plan("--max-rate 80Mb/s").refuses("bits or bytes");
    plan("--max-rate 1.500").refuses("two ways");
    plan(&format!("--config {}", dir.write("one.toml", "max-rate = '1,500'"))).refuses("line 1: 1,500 could be");
    let listed = format!("--config {}", dir.write("two.toml", "max-rate = [1, 500]"));
    for flags in ["--max-rate '1, 500'", "--max-rate 50,100", "--max-rate 80mb/s,80MiB/s", "--depth 1,128", &listed] {
        assert_has(&plan(flags).succeeds().out, "2 cases");
    }
    let price = |text: &str| seqscan(&format!("scan {dir}/t {ONCE} --price '{text}'")).record()["price"].clone();
    assert_eq!([price("$80 a month"), price("$0.12 An Hour")], [price("$80/month"), price("$0.12/hour")]);
}
