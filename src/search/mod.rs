//! The search for the least depth that fills a device. It is pure: its caller does the measuring.
//!
//! A device gives more as more requests are in flight, until it is full. Requests beyond that add nothing, and only
//! queue in front of other readers. The search has three steps:
//!
//! 1. Double the depth for as long as that is a gain. This finds the device's full rate.
//! 2. Halve the depth until the rate clearly falls. Below a full device the rate grows in step with the depth, so if
//!    a depth of 4 gives half the full rate, the full rate needs a depth of about 8.
//! 3. Try that depth. While it falls short of the full rate, add a quarter.
//!
//! A rate is in requests a second. `measure` gives `None` for a depth that it cannot measure, whatever the reason: too
//! little memory, too much for a neighbour, no time left. Step 1 then halves a first depth until it can be measured,
//! and tries half as much again in place of a doubling that cannot. The other steps give up, and the depth of step 1
//! stands.

mod readings;

pub use readings::{Question, Readings};

/// Twice the depth has to give this much more, or the device counts as full.
pub const WORTH_DOUBLING: f64 = 1.05;
/// Noise does not make a gain this large, so one reading is enough to go on doubling.
pub const PLAIN_GAIN: f64 = 1.6;
/// Below this share of the full rate, the device is clearly waiting for requests.
const CLEAR_FALL: f64 = 0.85;
/// One reading at this share of the full rate is enough to go on halving, since step 3 checks the result.
const PLAINLY_HOLDS: f64 = 0.95;
/// A device fills up gradually, so it needs a little more in flight than the arithmetic says.
const HEADROOM: f64 = 1.1;
/// The share of the full rate that the chosen depth has to keep.
const AS_GOOD: f64 = 0.98;
/// A queue that drains within this many seconds harms no neighbour, so a search does not usually go below it.
pub const HARMLESS_QUEUE_SECONDS: f64 = 0.001;

/// Where a search starts, and how far and how carefully it may look.
#[derive(Clone, Copy)]
pub struct Search {
    pub first_depth: u32,
    pub most_depth: u32,
    /// What step 1 multiplies the depth by.
    pub factor: u32,
    /// The gain that step 1 asks for each time.
    pub worth: f64,
    /// The gain that step 1 believes from one reading.
    pub plain_gain: f64,
    /// Step 2 stops at a queue that drains in this many seconds.
    pub floor_seconds: f64,
    /// How often one depth is measured while noise leaves an answer open.
    pub most_readings: usize,
}

/// What a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    pub depth: u32,
    /// The doubling that ended step 1: the deeper queue, and the gain that was too small. `None` if the device was
    /// never seen to be full.
    pub last_doubling: Option<(u32, f64)>,
}

pub type MeasureDepth<'a> = dyn FnMut(&u32) -> Option<f64> + 'a;

impl Search {
    pub fn between(first_depth: u32, most_depth: u32) -> Self {
        Self {
            first_depth,
            most_depth,
            factor: 2,
            worth: WORTH_DOUBLING,
            plain_gain: PLAIN_GAIN,
            floor_seconds: HARMLESS_QUEUE_SECONDS,
            most_readings: Readings::<u32>::USUAL_MOST,
        }
    }

    /// Runs step 1 alone. Its depth fills the device, but may be deeper than that needs.
    pub fn enough(self, measure: &mut MeasureDepth) -> Found {
        self.widen(&mut Readings::new(self.most_readings), measure)
    }

    /// Runs all three steps.
    pub fn least(self, measure: &mut MeasureDepth) -> Found {
        let mut readings = Readings::new(self.most_readings);
        let widened = self.widen(&mut readings, measure);
        // The last doubling gave little, but it may have given something. The better of the two has the full rate.
        let full_depth = match widened.last_doubling {
            Some((deeper, gain)) if gain > 1.0 => deeper,
            _ => widened.depth,
        };
        let Some(needed) = depth_needed(widened.depth, full_depth, self.floor_seconds, &mut readings, measure) else {
            return widened;
        };
        let Some(depth) = first_that_holds(needed, full_depth, &mut readings, measure) else { return widened };
        Found { depth, ..widened }
    }

    /// Step 1.
    fn widen(self, readings: &mut Readings<u32>, measure: &mut MeasureDepth) -> Found {
        let mut depth = self.first_depth;
        while readings.take(&depth, measure).is_none() {
            if depth == 1 {
                return Found { depth: self.first_depth, last_doubling: None };
            }
            depth /= 2;
        }
        let question = Question { bar: self.worth, plain_from: self.plain_gain };
        // If the first depth had to be halved, doubling would only come back to it.
        let mut most_depth = if depth < self.first_depth { depth + depth / 2 } else { self.most_depth };
        while depth < most_depth {
            let deeper = most_depth.min(self.factor * depth);
            match readings.gain(&deeper, &depth, question, measure) {
                Some(gain) if gain >= self.worth => depth = deeper,
                Some(gain) => return Found { depth, last_doubling: Some((deeper, gain)) },
                // That depth is ruled out, but one that lies halfway to it may not be.
                None if deeper > depth + depth / 2 => most_depth = depth + depth / 2,
                None => break,
            }
        }
        Found { depth, last_doubling: None }
    }
}

/// Step 2. It halves from `start`, and sets each rate against that of `full_depth`.
fn depth_needed(
    start: u32,
    full_depth: u32,
    floor_seconds: f64,
    readings: &mut Readings<u32>,
    measure: &mut MeasureDepth,
) -> Option<u32> {
    let harmless = (readings.rate(&full_depth)? * floor_seconds) as u32;
    let floor = harmless.clamp(1, start);
    let question = Question { bar: CLEAR_FALL, plain_from: PLAINLY_HOLDS };
    let mut depth = start;
    while depth > floor {
        let half = floor.max(depth / 2);
        let share = readings.gain(&half, &full_depth, question, measure)?;
        if share < CLEAR_FALL {
            let needed = (HEADROOM * f64::from(half) / share).ceil() as u32;
            // The depth before this one nearly held, so much more than that can only come from a bad reading.
            return Some(needed.min(depth + depth.div_ceil(4)));
        }
        depth = half;
    }
    Some(floor)
}

/// Step 3.
fn first_that_holds(
    start: u32,
    full_depth: u32,
    readings: &mut Readings<u32>,
    measure: &mut MeasureDepth,
) -> Option<u32> {
    let mut depth = start;
    while depth < full_depth {
        if readings.gain(&depth, &full_depth, Question::careful(AS_GOOD), measure)? >= AS_GOOD {
            return Some(depth);
        }
        depth += depth.div_ceil(4);
    }
    Some(full_depth)
}

/// A search whose caller cannot wait inside it for each reading: a reader in the middle of a trial, or one probe that
/// serves several devices. The search is pure, so it is simply run again over the readings so far.
#[derive(Clone, Default)]
pub struct Replay {
    rates: Vec<Option<f64>>,
}

impl Replay {
    /// Adds the reading of the depth that `run` last asked for.
    pub fn answer(&mut self, rate: Option<f64>) {
        self.rates.push(rate);
    }

    /// Gives the best result so far, and the depth to measure next unless the search is over.
    pub fn run(&self, search: impl FnOnce(&mut MeasureDepth) -> Found) -> (Found, Option<u32>) {
        let mut known = self.rates.iter();
        let mut wanted = None;
        let found = search(&mut |&depth| match known.next() {
            Some(&rate) => rate,
            None => {
                wanted.get_or_insert(depth);
                None
            }
        });
        (found, wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device on which each request in flight brings ten a second, up to `cap`.
    fn device(cap: f64) -> impl FnMut(&u32) -> Option<f64> {
        move |&depth| Some(cap.min(10.0 * f64::from(depth)))
    }

    #[test]
    fn it_finds_little_more_than_the_least_depth_from_any_start() {
        for first_depth in [1, 8, 200] {
            let depth = |cap| Search::between(first_depth, 1024).least(&mut device(cap)).depth;
            assert_eq!([depth(10.0), depth(18.0)], [1, 2]);
            assert!((40..=50).contains(&depth(400.0)), "{first_depth}: {}", depth(400.0));
        }
    }

    #[test]
    fn a_device_that_was_never_full_is_not_called_so() {
        assert_eq!(Search::between(8, 48).least(&mut device(900.0)), Found { depth: 48, last_doubling: None });
    }

    #[test]
    fn one_bad_reading_never_ends_the_widening() {
        for unlucky in 0..8 {
            let mut count = 0;
            let mut measure = |depth: &u32| {
                count += 1;
                Some(device(640.0)(depth)? * if count == unlucky { 0.3 } else { 1.0 })
            };
            let found = Search::between(8, 1024).least(&mut measure);
            assert!((64..=128).contains(&found.depth), "{found:?} after a bad reading number {unlucky}");
        }
    }

    #[test]
    fn it_stays_below_a_depth_that_is_ruled_out() {
        for (allowed, expected) in [(3, 3), (7, 6), (13, 12), (20, 16)] {
            let mut measure = |depth: &u32| if *depth <= allowed { device(900.0)(depth) } else { None };
            assert_eq!(Search::between(8, 1024).least(&mut measure).depth, expected);
        }
    }

    #[test]
    fn a_replay_comes_to_the_same_result() {
        let search = Search::between(8, 1024);
        let mut replay = Replay::default();
        while let (_, Some(depth)) = replay.run(|measure| search.least(measure)) {
            replay.answer(device(333.0)(&depth));
        }
        assert_eq!(replay.run(|measure| search.least(measure)).0, search.least(&mut device(333.0)));
    }
}
