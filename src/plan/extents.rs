//! Long extents spread over all the data, for trials too short to read the whole of it.

use crate::dataset::{Span, total_bytes};
use crate::units::MIB;

/// The largest unit that the page cache evicts, and a multiple of every page size.
pub const FOLIO: u64 = 2 * MIB;
/// Readahead ramps up at the start of an extent and overshoots its end. With this many windows in
/// between, that costs a few percent.
const WINDOWS_PER_EXTENT: u64 = 48;
/// With a small readahead an extent is still this long, so that the seek to it costs little.
const SHORTEST_EXTENT: u64 = 32 * MIB;
/// Fewer extents would leave too much to where each one happens to fall.
const FEWEST_EXTENTS: u64 = 4;

/// Readahead starts afresh in each file, so among small files an extent need only hold a few.
pub fn extent_bytes(readahead: u64, mean_file_bytes: u64) -> u64 {
    let long = (WINDOWS_PER_EXTENT * readahead).max(SHORTEST_EXTENT);
    long.min(mean_file_bytes.saturating_mul(WINDOWS_PER_EXTENT)).max(1).next_multiple_of(FOLIO)
}

/// The first `wanted` bytes or so.
pub fn prefix(spans: &[Span], wanted: u64) -> Vec<Span> {
    let mut left = wanted.max(1).next_multiple_of(FOLIO);
    let mut taken = Vec::new();
    for span in spans {
        if left == 0 {
            break;
        }
        let bytes = span.bytes().min(left.next_multiple_of(FOLIO));
        taken.push(Span { end: span.start + bytes, ..*span });
        left = left.saturating_sub(bytes);
    }
    taken
}

/// Picks at most `count` spans for a check that is too dear to make on them all. Each comes with the bytes
/// that it stands for. The chance of being picked goes by size, so a large span always is.
pub fn representatives(spans: &[Span], count: u64) -> Vec<(Span, u64)> {
    if spans.len() as u64 <= count {
        return spans.iter().map(|&span| (span, span.bytes())).collect();
    }
    // Points lie `step` bytes apart over all the data. A span stands for one step for each point that falls in it.
    let step = total_bytes(spans) / count;
    let points_below = |bytes: u64| ((bytes + step / 2) / step).min(count);
    let mut picked = Vec::new();
    let mut before = 0;
    for &span in spans {
        let points = points_below(before + span.bytes()) - points_below(before);
        if points > 0 {
            picked.push((span, points * step));
        }
        before += span.bytes();
    }
    picked
}

/// About `wanted` bytes: one extent from each equal part of the data, shuffled so that a trial that
/// ends early is spread too. Data no larger than that comes back whole.
pub fn spread(spans: &[Span], wanted: u64, extent: u64, seed: u64) -> Vec<Span> {
    let total = total_bytes(spans);
    let count = wanted.div_ceil(extent).max(FEWEST_EXTENTS);
    let part = total / count;
    if part <= extent {
        return spans.to_vec();
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let mut extents = Vec::new();
    // The walk through the spans goes on from one extent to the next. `before` is the bytes in those that it has passed.
    let mut index = 0;
    let mut before = 0;
    for number in 0..count {
        let start = number * part + random.u64(0..=part - extent);
        let mut pieces = Vec::new();
        while let Some(span) = spans.get(index) {
            // This turns a position in all the data into an offset in this span, at the edge of a folio.
            let cut = |at: u64| match at.saturating_sub(before) {
                within if within >= span.bytes() => span.end,
                within => span.start + within - within % FOLIO,
            };
            pieces.push(Span { start: cut(start), end: cut(start + extent), ..*span });
            if before + span.bytes() > start + extent {
                break;
            }
            index += 1;
            before += span.bytes();
        }
        pieces.retain(|piece| piece.bytes() > 0);
        extents.push(pieces);
    }
    random.shuffle(&mut extents);
    extents.concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn small_data_comes_back_whole() {
        let spans = [Span { file: 0, start: 0, end: 100 * MIB + 5 }];
        assert_eq!(spread(&spans, MIB, 32 * MIB, 1), spans);
    }

    proptest! {
            #![proptest_config(crate::seeded())]

    #[test]
            fn a_prefix_and_the_representatives_have_about_the_size_asked_for(sizes in prop::collection::vec(1u64..1 << 26, 1..400), wanted in 0u64..1 << 32) {
                let spans: Vec<Span> = sizes.iter().enumerate().map(|(file, &end)| Span { file, start: 0, end }).collect();
                let (total, first) = (total_bytes(&spans), total_bytes(&prefix(&spans, wanted)));
                prop_assert!((wanted.min(total)..=wanted + 2 * FOLIO).contains(&first));
                let picked = representatives(&spans, 64);
                prop_assert!(picked.len() <= 64 && (total - 64.min(total)..=total).contains(&picked.iter().map(|pick| pick.1).sum()));
            }

            #[test]
            fn extents_are_disjoint_and_reach_both_ends(sizes in prop::collection::vec(1u64..1 << 30, 40..80), seed: u64) {
                let spans: Vec<Span> = sizes.iter().enumerate().map(|(file, &end)| Span { file, start: 0, end }).collect();
                let mut pieces = spread(&spans, 640 * MIB, 32 * MIB, seed);
                prop_assert!((600 * MIB..680 * MIB).contains(&total_bytes(&pieces)));
                pieces.sort_by_key(|piece| (piece.file, piece.start));
                prop_assert!(pieces.iter().all(|piece| piece.start % FOLIO == 0 && piece.end <= sizes[piece.file]));
                prop_assert!(pieces.windows(2).all(|pair| pair[0].file < pair[1].file || pair[0].end <= pair[1].start));
                prop_assert!(pieces[0].file < sizes.len() / 4 && pieces[pieces.len() - 1].file > sizes.len() * 3 / 4);
            }
        }
}
