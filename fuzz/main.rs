//! libFuzzer's entry point. `SEQSCAN_FUZZ` names the parser; scripts/fuzz runs them all.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    std::env::var("SEQSCAN_FUZZ")
        .ok()
        .and_then(|name| seqscan::fuzz::target(&name))
        .expect("SEQSCAN_FUZZ must name a target")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
