//! What the tests share. The benchmark uses it too.

pub mod cluster;
pub mod disk;
pub mod fio;
pub mod history;
pub mod known_volumes;
pub mod marking;
pub mod model;
mod run;
mod skip;
mod speed;
pub mod staging;

pub use run::*;
pub use skip::skipped;
pub use speed::timed;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub const MIB: u64 = 1 << 20;
/// One trial and no warm-up.
pub const ONCE: &str = "--repeat 1 --warmup 0s";

/// Ends the test, which has already said why, unless the value is there.
macro_rules! need {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return,
        }
    };
}
pub(crate) use need;

pub fn available<T>(found: Option<T>, why_not: &str) -> Option<T> {
    if found.is_none() {
        skipped(why_not);
    }
    found
}

pub fn root() -> Option<()> {
    available(rustix::process::geteuid().is_root().then_some(()), "it needs root")
}

/// Where `make test` installs the programs from conda-forge.
pub fn tools() -> PathBuf {
    Path::new(&std::env::var_os("SEQSCAN_TOOLS").unwrap_or("/opt/seqscan-tools".into())).join("bin")
}

pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let found = [tools()]
        .into_iter()
        .chain(std::env::split_paths(&path))
        .map(|place| place.join(name))
        .find(|file| file.is_file());
    available(found, &format!("{name} is not installed"))
}

/// A directory on a real disk that any user may enter. Shows as its path.
pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Self {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        Self(tempfile::Builder::new().prefix("seqscan-test-").permissions(permissions).tempdir_in("/var/tmp").unwrap())
    }

    /// With a generated table in `t`.
    pub fn with_table(size: &str) -> Self {
        let dir = Self::new();
        seqscan(&format!("generate {dir}/t --size {size}")).succeeds();
        dir
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.join(name), contents).unwrap();
        format!("{self}/{name}")
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.join(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}

impl std::ops::Deref for Dir {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl std::fmt::Display for Dir {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.display().fmt(f)
    }
}

pub fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries =
        directory.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned());
    let mut names: Vec<String> = entries.filter(|name| name != "lost+found").collect();
    names.sort();
    names
}

/// Runs a shell script that must succeed, and returns what it printed.
pub fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir("/").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// The page cache that the kernel has taken back by itself since boot. Some hosts do that to idle pages all the time.
pub fn reclaimed_bytes() -> u64 {
    procfs::vmstat().unwrap()["pgsteal_file"] as u64 * procfs::page_size()
}

/// Asserts that seqscan left `least` of `table` in the cache, since `reclaimed_before` was read.
#[track_caller]
pub fn assert_still_cached(table: &str, least: u64, reclaimed_before: u64) {
    let record = seqscan(&format!("scan {table} --count 1 {ONCE}")).record();
    let resident = number(&trials(&record)[0]["resident_bytes"]) as u64;
    let reclaimed = reclaimed_bytes() - reclaimed_before;
    assert!(resident + reclaimed >= least, "{resident} bytes are cached, and the kernel took {reclaimed}");
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

pub fn cases(record: &Value) -> &[Value] {
    items(&record["cases"])
}

pub fn trials(record: &Value) -> Vec<&Value> {
    cases(record).iter().flat_map(|case| items(&case["trials"])).collect()
}

pub fn rate(case: &Value) -> &Value {
    &case["summary"]["mb_per_s"]["mean"]
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("not a number: {value}"))
}

/// The record's first finding with this code; null if it has none.
pub fn finding<'a>(record: &'a Value, code: &str) -> &'a Value {
    items(&record["findings"]).iter().find(|finding| finding["code"] == code).unwrap_or(&Value::Null)
}

/// The messages of a case's warnings with this code; empty if it has none.
pub fn warning(case: &Value, code: &str) -> String {
    items(&case["warnings"])
        .iter()
        .filter(|warning| warning["code"] == code)
        .map(|warning| warning["message"].as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_within(value: &Value, range: std::ops::Range<f64>) {
    assert!(value.as_f64().is_some_and(|number| range.contains(&number)), "{value} is not within {range:?}");
}

/// Whether the text has these words, wherever its lines were wrapped.
pub fn has(text: &str, part: &str) -> bool {
    text.split_whitespace().collect::<Vec<_>>().join(" ").contains(part)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(has(text, part), "expected {part:?} in:\n{text}");
}
