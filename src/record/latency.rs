//! How long requests took: a few figures for each trial, and the histogram that they came from.

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// No request takes longer than a day.
const DAY_NS: u64 = 86_400_000_000_000;
/// Two significant digits keep a time to within 1%, in a histogram that is small enough to save.
const DIGITS: u8 = 2;
/// The V2 encoding has a header of this length, in which these bytes hold the length of the rest.
const HEADER_BYTES: usize = 40;
const LENGTH_FIELD: std::ops::Range<usize> = 4..8;
/// This is far more than a trial can make, and far from overflow when every trial is added up.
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
        header.truncate(HEADER_BYTES);
        let length = u32::try_from(bytes.len().checked_sub(HEADER_BYTES)?).ok()?;
        header[LENGTH_FIELD].copy_from_slice(&length.to_be_bytes());
        if !bytes.starts_with(&header) {
            return None;
        }
        let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut bytes.as_slice()).ok()?;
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
