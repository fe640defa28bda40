//! A seeded shuffle of `0..len` that needs no table.
//!
//! A Feistel network permutes the next power of four. Applying it again until the value is below
//! `len` restricts it to a permutation of `0..len`.

/// Four rounds are the fewest that make a Feistel network look random.
const ROUNDS: u64 = 4;

/// The SplitMix64 finaliser: every bit of the input affects every bit of the output.
#[inline]
pub fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[derive(Clone)]
pub struct Permutation {
    len: u64,
    half_bits: u32,
    seed: u64,
}

impl Permutation {
    pub fn new(len: u64, seed: u64) -> Self {
        Self { len, half_bits: len.next_power_of_two().ilog2().div_ceil(2).max(1), seed: scramble(seed) }
    }

    /// Each further `len` positions are a new shuffle.
    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        let key = scramble(self.seed ^ (position / self.len));
        let mask = (1 << self.half_bits) - 1;
        let mut value = position % self.len;
        loop {
            let (mut left, mut right) = (value >> self.half_bits, value & mask);
            for round in 0..ROUNDS {
                (left, right) = (right, left ^ (scramble(key ^ round << 32 ^ right) & mask));
            }
            value = left << self.half_bits | right;
            if value < self.len {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::HashSet;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn offsets_are_in_range_distinct_and_evenly_spread(len in 2000u64..1 << 37, shift in 0u32..30, seed: u64) {
            let len = (len >> shift).max(2000);
            let order = Permutation::new(len, seed);
            let drawn: HashSet<u64> = (0..2000).map(|place| order.at(place)).collect();
            prop_assert_eq!(drawn.len(), 2000);
            let mut tenths = [0f64; 10];
            for value in drawn {
                prop_assert!(value < len);
                tenths[(value * 10 / len) as usize] += 1.0;
            }
            // Nine degrees of freedom pass 45 about once in a million draws.
            prop_assert!(tenths.iter().map(|count| (count - 200.0).powi(2) / 200.0).sum::<f64>() < 45.0);
        }

        #[test]
        fn the_order_follows_the_seed(seed: u64) {
            let first = |seed| [0, 1, 2, 3].map(|place| Permutation::new(1 << 20, seed).at(place));
            prop_assert_ne!(first(seed), first(seed ^ 1));
        }
    }
}
