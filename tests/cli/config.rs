//! Config files.

use crate::support::disk::Disk;
use crate::support::*;
use serde_json::{Value, json};

const CONFIG: &str = r#"
block-size = ["8k", 16384]
repeat = 2
warmup = "0s"
setra = 64

[plain]
engine = "sync"

[ring]
engine = "uring"
block-size = "64 KiB"
depth = [2, 4]
"#;

fn shapes(record: &Value) -> Value {
    cases(record)
        .iter()
        .map(|case| {
            json!([
                case["name"],
                case["settings"]["block_size"],
                case["settings"]["depth"],
                case["settings"]["readahead"]
            ])
        })
        .collect()
}

#[test]
fn groups_inherit_and_flags_override() {
    let disk = need!(Disk::with_table(1));
    let config = disk.dir.write("c.toml", format!("paths = ['{disk}/t']{CONFIG}"));
    let record = disk.run(&format!("scan --config {config}")).record();
    assert_eq!(
        shapes(&record),
        json!([
            ["plain", 8192, 1, 32768],
            ["plain", 16384, 1, 32768],
            ["ring", 65536, 2, 32768],
            ["ring", 65536, 4, 32768]
        ])
    );
    assert_eq!(trials(&record).len(), 8);

    let record = disk
        .run(&format!(
            "scan {disk}/t/16384:0-8 --config {config} --block-size 32k --depth 3 --readahead 64k --repeat 1"
        ))
        .record();
    assert_eq!(shapes(&record), json!([["plain", 32768, 1, 65536], ["ring", 32768, 3, 65536]]));
    assert_eq!((trials(&record).len(), &record["dataset"]["bytes"]), (2, &65536.into()));
    disk.run(&format!("scan --config {config} --json {config}")).refuses("being read");
}

#[test]
fn a_dry_run_lists_the_same_cases_however_the_file_was_saved() {
    let dir = Dir::with_table("1M");
    let list = |bytes: Vec<u8>| {
        seqscan(&format!("scan {dir}/t --dry-run --config {}", dir.write("c.toml", bytes))).succeeds().out
    };
    let plain = list(CONFIG.into());
    assert_has(&plain, "4 cases, 2 trials each: 0 [plain] read(2) buffered 8 KiB readahead 32 KiB (64 sectors)");
    assert_has(&plain, "Expected time");
    let windows = format!("\u{feff}{}", CONFIG.replace('\n', " \r\n").replace("sync", "SYNC"));
    assert_eq!(list(windows.encode_utf16().flat_map(u16::to_le_bytes).collect()), plain);
    assert_eq!(list(windows.into()), plain);
}

#[test]
fn a_fault_is_given_its_line() {
    let dir = Dir::with_table("1M");
    for (text, cause) in [
        ("engine = 'sync'\nblock_size = '8k'", "line 2: unknown key `block_size`; did you mean `block-size`?"),
        ("[a]\n\ndept = 4", "line 3: unknown key `dept`; did you mean `depth`?"),
        ("readahead = [\n'1M', 16384]", "line 1: bad value for `readahead`: a bare number"),
        ("\nblock-size = 8k", "line 2:"),
        ("repeat = [1, 2]", "takes one value"),
        ("depth = []", "needs a value"),
        ("price = 1.200", "two ways"),
        ("[a]\nrepeat = 2", "line 2: `repeat` applies to the whole run"),
        (&format!("depth = {}", "[".repeat(100_000)), "line 1:"),
    ] {
        seqscan(&format!("scan {dir}/t --config {}", dir.write("c.toml", text))).refuses(cause);
    }
    seqscan(&format!("scan {dir}/t --config readahed")).refuses("readahead, async-vs-sync");
}

#[test]
fn every_shipped_config_is_built_in_and_runs() {
    let disk = need!(Disk::with_table(8));
    let files = names(concat!(env!("CARGO_MANIFEST_DIR"), "/bench-configs"));
    assert_eq!(files.len(), 11);
    for name in files.iter().map(|file| file.trim_end_matches(".toml")) {
        let line =
            if name.starts_with("write-") { format!("write {disk} --size 1M") } else { format!("scan {disk}/t") };
        let record = disk.run(&format!("{line} --config {name} --time 50ms {ONCE}")).within(&disk.dir).record();
        assert!(cases(&record).len() > 1 || name == "write-stall", "{name}");
        assert!(
            cases(&record).iter().all(|case| rate(case).is_number() && warning(case, "setting-ignored").is_empty()),
            "{name}"
        );
    }
}
