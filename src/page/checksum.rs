//! PostgreSQL's page checksum: 32 independent FNV-like sums over the columns of the page.

use super::CHECKSUM_AT;
use multiversion::multiversion;

const LANES: usize = 32;
const ROW_BYTES: usize = LANES * 4;
const PRIME: u32 = 16_777_619;

/// The starting value of each lane, fixed by the on-disk format.
const SEEDS: [u32; LANES] = [
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C, 0xF8D4474F,
    0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB, 0xE58F764B, 0x187636BC,
    0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4, 0x783125BB, 0x6CA8EAA2, 0xE407EAC6,
    0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
];

/// Plain Rust that the compiler vectorises once for each target; the CPU picks one at run time.
///
/// Inlined, its lanes get ordered to suit the caller's fold, and every row is shuffled to match.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2", "x86_64+sse4.1"), attrs(inline(never)))]
fn mix(sums: &mut [u32; LANES], rows: &[[u8; ROW_BYTES]]) {
    for row in rows {
        for (sum, word) in sums.iter_mut().zip(row.as_chunks::<4>().0) {
            let value = *sum ^ u32::from_ne_bytes(*word);
            *sum = value.wrapping_mul(PRIME) ^ (value >> 17);
        }
    }
}

pub fn compute(page: &[u8], block: u32) -> u16 {
    let mut sums = SEEDS;
    // The stored checksum counts as 0. Its lane will be XORed with it, so this cancels it.
    sums[CHECKSUM_AT / 4] ^= u32::from_ne_bytes([page[CHECKSUM_AT], page[CHECKSUM_AT + 1], 0, 0]);
    mix(&mut sums, page.as_chunks().0);
    // PostgreSQL mixes in two rows of zeros at the end, and maps the result to 1..=65535 so that it is never 0.
    mix(&mut sums, &[[0; ROW_BYTES]; 2]);
    (sums.iter().fold(block, |folded, sum| folded ^ sum) % 65535 + 1) as u16
}
