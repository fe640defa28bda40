//! Whether a queue had as many requests in flight as it was asked to keep.

/// A full queue still shows less than its depth, because it fills at the start of a trial, drains at the end, and is
/// refilled in batches. A depth is tested by doubling it, so this share is a little over half: a queue that reaches it
/// had more in flight than the depth before it could hold.
const FULL_SHARE: f64 = 0.55;

pub fn kept_queue_full(achieved_depth: f64, asked_depth: f64) -> bool {
    achieved_depth >= FULL_SHARE * asked_depth
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_queue_is_full_only_with_more_in_flight_than_before() {
        assert_eq!(
            [16.0, 17.5, 17.7, 32.0].map(|achieved| kept_queue_full(achieved, 32.0)),
            [false, false, true, true]
        );
    }
}
