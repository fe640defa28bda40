//! How long requests took: a few figures for each trial, and the histogram that they came from.

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY_NS: u64 = 86_400_000_000_000;
const DIGITS: u8 = 2;
/// Far more than a trial can make, and far from overflow when every trial is added up.
const MOST_REQUESTS: u64 = 1 << 48;

/// In microseconds, from issuing a request to seeing it finish.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub max_us: f64,
}

impl Latency {
    /// The histogram rounds up, so the mean and the maximum are given exactly.
    pub fn of(histogram: &Histogram<u64>, mean_us: f64, max_us: f64) -> Self {
        let at = |quantile| (histogram.value_at_quantile(quantile) as f64 / 1e3).min(max_us);
        Self { mean_us, p50_us: at(0.5), p99_us: at(0.99), p999_us: at(0.999), max_us }
    }
}

/// Holds nanoseconds, to within 1%.
pub fn new_histogram() -> Histogram<u64> {
    Histogram::new_with_max(DAY_NS, DIGITS).expect("the bounds are constant")
}

/// An HdrHistogram of nanoseconds: its uncompressed V2 encoding, in base64.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PackedHistogram(String);

fn encode(histogram: &Histogram<u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    V2Serializer::new().serialize(histogram, &mut bytes).expect("counts fit, and memory takes any write");
    bytes
}

impl PackedHistogram {
    pub fn pack(histogram: &Histogram<u64>) -> Self {
        Self(BASE64_STANDARD.encode(encode(histogram)))
    }

    /// `None` if it is damaged.
    pub fn unpack(&self) -> Option<Histogram<u64>> {
        let bytes = BASE64_STANDARD.decode(&self.0).ok()?;
        // The decoder allocates whatever the header asks for, so only our own header is believed.
        let mut header = encode(&new_histogram());
        header.truncate(40);
        header[4..8].copy_from_slice(&u32::try_from(bytes.len().checked_sub(40)?).ok()?.to_be_bytes());
        let histogram: Histogram<u64> =
            Deserializer::new().deserialize(&mut bytes.starts_with(&header).then_some(&bytes[..])?).ok()?;
        (histogram.len() <= MOST_REQUESTS).then_some(histogram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_histogram_comes_back_whole_and_damage_is_no_panic(
            times in prop::collection::vec(0..2 * DAY_NS, 0..200), at: usize, byte: u8,
        ) {
            let mut histogram = new_histogram();
            times.iter().for_each(|&ns| histogram.saturating_record(ns >> (ns % 40)));
            prop_assert_eq!(PackedHistogram::pack(&histogram).unpack(), Some(histogram.clone()));

            let mut bytes = encode(&histogram);
            let at = at % bytes.len();
            bytes[at] ^= byte | 1;
            let damaged = PackedHistogram(BASE64_STANDARD.encode(bytes)).unpack();
            prop_assert!(at >= 40 || damaged.is_none());
        }
    }
}
