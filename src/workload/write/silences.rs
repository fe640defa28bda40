//! Tells a stall from a wait that the test caused itself.
//!
//! A write in a deep queue waits for those ahead of it, so its own time says nothing. What counts is a silence: a time
//! in which writes were waiting and none finished. A large block makes a long silence even on a steady disk, so a
//! silence is a stall only if it is far longer than those around it.
//!
//! The trial is cut into turns of the queue. A turn ends when a write that was issued within it finishes, so without a
//! queue each write is a turn. A silence is set against the turns before it and those after it, because a disk that
//! has just become slower has not stalled. Times are nanoseconds since the trial began.

use crate::record::Stall;
use std::collections::VecDeque;

/// The turns on each side of a silence that it is set against. Two of them may be stalls without hiding it.
const NEIGHBOURS: usize = 5;
const TURNS_KEPT: usize = 2 * NEIGHBOURS + 1;
/// Two writes may be merged and finish together, which doubles the usual silence.
const USUAL_SILENCES: u64 = 2;
/// A whole queue may finish at once, after a turn of silence. Beyond this time, that is no excuse.
const LONGEST_BATCH_NS: u64 = 250_000_000;

/// A long silence that waits for the turns after it.
struct Suspect {
    turn: usize,
    stall: Stall,
    /// Whether it is a stall however usual it is.
    certain: bool,
}

#[derive(Default)]
pub struct Silences {
    stall_ns: u64,
    last_finish: u64,
    /// The number of the present turn.
    turn: usize,
    turn_start: u64,
    longest_in_turn: u64,
    /// The silence that each of the last turns would excuse, at its number modulo the length.
    excuses: [u64; TURNS_KEPT],
    suspects: VecDeque<Suspect>,
}

impl Silences {
    pub fn new(stall_ns: u64) -> Self {
        Self { stall_ns, ..Self::default() }
    }

    /// When the silence began that a write ends `now`, if it is long enough to be a stall.
    #[inline]
    pub fn long_since(&self, issued: u64, now: u64) -> Option<u64> {
        let from = issued.max(self.last_finish);
        (now - from >= self.stall_ns).then_some(from)
    }

    /// Holds a long silence of the present turn until it can be judged.
    pub fn suspect(&mut self, stall: Stall, certain: bool) {
        self.suspects.push_back(Suspect { turn: self.turn, stall, certain });
    }

    /// Counts a finished write. The caller must then take what `next_stall` gives.
    #[inline]
    pub fn finished(&mut self, issued: u64, now: u64) {
        self.longest_in_turn = self.longest_in_turn.max(now - issued.max(self.last_finish));
        self.last_finish = now;
        if issued >= self.turn_start {
            let batch = (now - self.turn_start).min(LONGEST_BATCH_NS);
            self.excuses[self.turn % TURNS_KEPT] = batch.max(USUAL_SILENCES * self.longest_in_turn);
            self.turn += 1;
            self.turn_start = now;
            self.longest_in_turn = 0;
        }
    }

    /// The next stall among the suspects whose neighbours are all known. Once the trial has `ended`, no more will come.
    #[inline]
    pub fn next_stall(&mut self, ended: bool) -> Option<Stall> {
        while ended || self.suspects.front()?.turn + NEIGHBOURS < self.turn {
            let suspect = self.suspects.pop_front()?;
            let before = self.usual_excuse(suspect.turn.saturating_sub(NEIGHBOURS)..suspect.turn);
            let after = self.usual_excuse(suspect.turn + 1..self.turn);
            if suspect.certain || suspect.stall.seconds * 1e9 >= (self.stall_ns + before.max(after)) as f64 {
                return Some(suspect.stall);
            }
        }
        None
    }

    /// The median of these turns, or the lower of the middle two.
    fn usual_excuse(&self, turns: std::ops::Range<usize>) -> u64 {
        let mut excuses: Vec<u64> = turns.map(|turn| self.excuses[turn % TURNS_KEPT]).collect();
        excuses.sort_unstable();
        if excuses.is_empty() { 0 } else { excuses[(excuses.len() - 1) / 2] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// The stalls, in ms, of a full queue in which write number `n` finishes `gap_ms(n)` after the one before it.
    fn stalls(depth: usize, gap_ms: impl Fn(usize) -> u64) -> Vec<u64> {
        let mut silences = Silences::new(10 * MS);
        let mut finishes: Vec<u64> = Vec::new();
        let mut stalls = Vec::new();
        for number in 0..1000 {
            let issued = if number < depth { 0 } else { finishes[number - depth] };
            let now = finishes.last().unwrap_or(&0) + gap_ms(number) * MS;
            finishes.push(now);
            if let Some(from) = silences.long_since(issued, now) {
                silences.suspect(Stall { seconds: (now - from) as f64 / 1e9, ..Stall::default() }, false);
            }
            silences.finished(issued, now);
            while let Some(stall) = silences.next_stall(number == 999) {
                stalls.push((stall.seconds * 1e3).round() as u64);
            }
        }
        stalls
    }

    #[test]
    fn a_steady_disk_never_stalls_whatever_the_queue_and_the_block() {
        for depth in [1, 4, 32] {
            for gap_ms in [5, 40, 700] {
                assert_eq!(stalls(depth, |_| gap_ms), [0; 0], "{depth} {gap_ms}");
            }
        }
        assert_eq!(stalls(32, |number| if number % 32 == 0 { 160 } else { 0 }), [0; 0]);
    }

    #[test]
    fn a_disk_that_becomes_slower_has_not_stalled() {
        for depth in [1, 32] {
            assert_eq!(stalls(depth, |number| if number < 500 { 40 } else { 270 }), [0; 0]);
        }
    }

    #[test]
    fn a_freeze_is_one_stall_of_its_length_wherever_it_falls() {
        for depth in [1, 32] {
            for usual_ms in [1, 5, 40] {
                for at in [0, 1, 500, 998, 999] {
                    let found = stalls(depth, |number| if number == at { 500 } else { usual_ms });
                    assert_eq!(found, [500], "{depth} {usual_ms} {at}");
                }
            }
        }
    }
}
