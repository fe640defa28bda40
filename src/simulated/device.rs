//! When a simulated device finishes a request. Times are seconds on the virtual clock.
//!
//! A request passes the caps, holds the first free channel for its latency, and then waits for the one pipe that all
//! bytes share.

use super::Dice;
use super::limiter::{Limiter, Shape};
use crate::units::MB;

/// What a slow flush takes, in seconds.
const SLOW_FLUSH: f64 = 0.03;
const NEVER: f64 = f64::INFINITY;

/// What a device can do, and how it misbehaves.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub mb_per_s: f64,
    pub latency_ms: f64,
    /// The requests that it serves at once.
    pub channels: usize,
    pub iops: f64,
    /// Lower caps: on the bytes that are read, on writes, and on writes to blocks that it has yet to allocate.
    pub read_mb_per_s: f64,
    pub write_mb_per_s: f64,
    pub write_iops: f64,
    pub grow_mb_per_s: f64,
    /// How its caps are enforced.
    pub shape: Shape,
    pub flush_ms: f64,
    /// The share of flushes that are slow.
    pub slow_flushes: f64,
    /// The standard deviation of its speed from one moment to the next, as a share. The mean stays as stated.
    pub noise: f64,
    /// How long such a moment is, in seconds.
    pub mood_seconds: f64,
    /// It stands still for the first of these seconds, once in every so many as the second.
    pub stalls: Option<(f64, f64)>,
    /// It stands still once, from the first of these seconds for as many as the second.
    pub stop: Option<(f64, f64)>,
    /// From the first of these seconds on, its caps are the second as a share of what they were.
    pub fall: Option<(f64, f64)>,
    /// Its caps at any second, as a share of the stated ones.
    pub share_at: fn(f64) -> f64,
    /// From this second on, every request fails.
    pub fails_at: f64,
}

impl Figures {
    pub const STEADY: Self = Self {
        mb_per_s: 200.0,
        latency_ms: 1.0,
        channels: 64,
        iops: NEVER,
        read_mb_per_s: NEVER,
        write_mb_per_s: NEVER,
        write_iops: NEVER,
        grow_mb_per_s: NEVER,
        shape: Shape::Even,
        flush_ms: 1.0,
        slow_flushes: 0.0,
        noise: 0.0,
        mood_seconds: 0.05,
        stalls: None,
        stop: None,
        fall: None,
        share_at: |_| 1.0,
        fails_at: NEVER,
    };

    /// The true reads a second, with `in_flight` requests of `bytes` each. Its faults are left out.
    pub fn rate(&self, bytes: u64, in_flight: u32) -> f64 {
        let latency = self.latency_ms / 1e3;
        let transfer = bytes as f64 / MB / self.mb_per_s;
        let by_depth = f64::from(in_flight) / (latency + transfer);
        let by_caps = self.iops.min(self.read_mb_per_s * MB / bytes as f64);
        by_depth.min(self.channels as f64 / latency).min(1.0 / transfer).min(by_caps)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Read,
    Overwrite,
    Append,
}

pub struct Device {
    pub figures: Figures,
    dice: Dice,
    /// Where in their period the stalls fall.
    phase: f64,
    /// The factor by which everything is slower at present, and until when.
    slowness: f64,
    slowness_until: f64,
    /// When each channel is free. Requests hold them equally long, so the next in turn is the first free one.
    channels: Vec<f64>,
    turn: usize,
    pipe_free_at: f64,
    requests: Limiter,
    read_bytes: Limiter,
    writes: Limiter,
    written_bytes: Limiter,
    allocated_bytes: Limiter,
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
            channels: vec![0.0; figures.channels],
            turn: 0,
            pipe_free_at: 0.0,
            requests: Limiter::default(),
            read_bytes: Limiter::default(),
            writes: Limiter::default(),
            written_bytes: Limiter::default(),
            allocated_bytes: Limiter::default(),
        }
    }

    fn change_mood(&mut self, now: f64) {
        if now >= self.slowness_until {
            // The sum of twelve even draws is close to a normal one.
            let normal = (0..12).map(|_| self.dice.0.f64()).sum::<f64>() - 6.0;
            self.slowness = 1.0 / (1.0 + self.figures.noise * normal).max(0.2);
            self.slowness_until = now + self.figures.mood_seconds;
        }
    }

    /// Moves a time at which the device stands still to the end of that.
    fn after_stall(&self, mut time: f64) -> f64 {
        if let Some((from, length)) = self.figures.stop
            && (from..from + length).contains(&time)
        {
            time = from + length;
        }
        let Some((length, period)) = self.figures.stalls else { return time };
        let into_period = (time + self.phase * period) % period;
        if into_period < length { time + length - into_period } else { time }
    }

    /// When a request has passed every cap that applies to it.
    fn admit(&mut self, now: f64, request: Request, mb: f64) -> f64 {
        let figures = &self.figures;
        let slowness = match figures.fall {
            Some((from, share)) if now >= from => self.slowness / share,
            _ => self.slowness / (figures.share_at)(now),
        };
        let shape = figures.shape;
        let mut at = self.requests.admit(shape, now, slowness / figures.iops);
        if request == Request::Read {
            return self.read_bytes.admit(shape, at, slowness * mb / figures.read_mb_per_s);
        }
        at = self.writes.admit(shape, at, slowness / figures.write_iops);
        at = self.written_bytes.admit(shape, at, slowness * mb / figures.write_mb_per_s);
        if request == Request::Append {
            at = self.allocated_bytes.admit(Shape::Even, at, slowness * mb / figures.grow_mb_per_s);
        }
        at
    }

    /// When a request of `bytes` that is issued `now` finishes.
    pub fn serve(&mut self, now: f64, request: Request, bytes: u64) -> f64 {
        self.change_mood(now);
        let mb = bytes as f64 / MB;
        let admitted = self.admit(now, request, mb);
        self.turn = (self.turn + 1) % self.channels.len();
        let accessed = admitted.max(self.channels[self.turn]) + self.slowness * self.figures.latency_ms / 1e3;
        self.channels[self.turn] = accessed;
        let sent = accessed.max(self.pipe_free_at) + self.slowness * mb / self.figures.mb_per_s;
        self.pipe_free_at = self.after_stall(sent);
        self.pipe_free_at
    }

    /// When a flush that is issued `now` finishes.
    pub fn flush(&mut self, now: f64) -> f64 {
        let seconds =
            if self.dice.chance(self.figures.slow_flushes) { SLOW_FLUSH } else { self.figures.flush_ms / 1e3 };
        self.after_stall(now + seconds)
    }
}
