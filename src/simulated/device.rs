//! When a simulated device finishes a request. Times are seconds on the virtual clock.
//!
//! A request passes the cap on requests, holds the first free channel for its latency, and then waits for the one
//! pipe that all bytes share.

use super::Dice;
use crate::units::MB;

/// The speed of a device changes this often, in seconds, by its noise.
const MOOD_SECONDS: f64 = 0.05;

/// What a device can do, and how it misbehaves.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub mb_per_s: f64,
    pub latency_ms: f64,
    /// The requests that it serves at once.
    pub channels: usize,
    pub iops: f64,
    /// The standard deviation of its speed from one moment to the next, as a share. The mean stays as stated.
    pub noise: f64,
    /// It stands still for the first of these seconds, once in every so many as the second.
    pub stalls: Option<(f64, f64)>,
}

impl Figures {
    pub const STEADY: Self =
        Self { mb_per_s: 200.0, latency_ms: 1.0, channels: 64, iops: f64::INFINITY, noise: 0.0, stalls: None };

    /// The true requests a second, with `in_flight` requests of `bytes` each. Stalls are left out.
    pub fn rate(&self, bytes: u64, in_flight: u32) -> f64 {
        let latency = self.latency_ms / 1e3;
        let transfer = bytes as f64 / MB / self.mb_per_s;
        let by_depth = f64::from(in_flight) / (latency + transfer);
        by_depth.min(self.channels as f64 / latency).min(1.0 / transfer).min(self.iops)
    }
}

/// Lets work pass at a fixed rate, one piece after the other.
#[derive(Clone, Copy, Default)]
struct Gate {
    free_at: f64,
}

impl Gate {
    /// When work that takes `seconds` has passed, if it arrives `at` this time.
    fn pass(&mut self, at: f64, seconds: f64) -> f64 {
        self.free_at = self.free_at.max(at) + seconds;
        self.free_at
    }
}

pub struct Device {
    pub figures: Figures,
    dice: Dice,
    /// Where in their period the stalls fall.
    phase: f64,
    /// The factor by which everything is slower at present, and until when.
    slowness: f64,
    slowness_until: f64,
    /// Requests that hold their channel equally long free them in turn, so the next in turn is the first free one.
    channels: Vec<Gate>,
    turn: usize,
    requests: Gate,
    pipe: Gate,
}

impl Device {
    pub fn new(figures: Figures, seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        Self {
            figures,
            phase: dice.0.f64(),
            dice,
            slowness: 1.0,
            slowness_until: 0.0,
            channels: vec![Gate::default(); figures.channels],
            turn: 0,
            requests: Gate::default(),
            pipe: Gate::default(),
        }
    }

    fn change_mood(&mut self, now: f64) {
        if now >= self.slowness_until {
            // The sum of twelve even draws is close to a normal one.
            let normal = (0..12).map(|_| self.dice.0.f64()).sum::<f64>() - 6.0;
            self.slowness = 1.0 / (1.0 + self.figures.noise * normal).max(0.2);
            self.slowness_until = now + MOOD_SECONDS;
        }
    }

    /// Moves a time that falls within a stall to the end of that stall.
    fn after_stall(&self, time: f64) -> f64 {
        let Some((length, period)) = self.figures.stalls else { return time };
        let into_period = (time + self.phase * period) % period;
        if into_period < length { time + length - into_period } else { time }
    }

    /// When a read of `bytes` that is issued `now` finishes.
    pub fn read(&mut self, now: f64, bytes: u64) -> f64 {
        self.change_mood(now);
        let Figures { mb_per_s, latency_ms, iops, .. } = self.figures;
        // A cap on requests spaces them out, but does not delay the first one.
        let spacing = self.slowness / iops;
        let admitted = self.requests.pass(now, spacing) - spacing;
        self.turn = (self.turn + 1) % self.channels.len();
        let accessed = self.channels[self.turn].pass(admitted, self.slowness * latency_ms / 1e3);
        let sent = self.pipe.pass(accessed, self.slowness * bytes as f64 / MB / mb_per_s);
        self.pipe.free_at = self.after_stall(sent);
        self.pipe.free_at
    }
}
