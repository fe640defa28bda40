//! How a test says that it cannot run on this machine.

use std::io::Write;

/// Writes past the test runner's capture, so that a skip is always seen. With `SEQSCAN_NO_SKIP`
/// set, as in CI, it fails the test instead.
pub fn skipped(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_string();
    assert!(std::env::var_os("SEQSCAN_NO_SKIP").is_none(), "{test} would be skipped: {why}");
    writeln!(std::io::stderr(), "SKIPPED {test}: {why}").ok();
}
