//! The figures of a watch, and how much of its time went in trouble.

use super::ability::other_volume;
use super::rules::LONG_STALL;
use super::warner::Warner;
use crate::record::{
    Activity, AtCap, CapKind, Code, Demand, Episode, Levels, Need, Quantity, Record, Spread, State, Watch,
};
use crate::remedy::Remedy;

/// From this share of the time at the cap, the p99 is the cap's and no longer the demand's.
const AT_CAP_SHARE: f64 = 0.01;
/// Bursts can pass for slowness now and then, so that needs a larger share.
const SLOW_SHARE: f64 = 0.05;
/// Trouble has to last this long to be the answer, or for half of a watch that is shorter.
const FEWEST_SECONDS: f64 = 3.0;
const USUAL_HEADROOM: f64 = 0.3;

/// The time that one device spent in some states.
pub struct Spell {
    /// An index into the watch's devices.
    pub device: usize,
    pub activity: Activity,
    pub share: f64,
}

impl Spell {
    /// Of the device that spent the most time in them, if any spent some.
    pub fn worst(watch: &Watch, states: &[State]) -> Option<Self> {
        let each = watch.devices.iter().map(|device| device.during(states)).enumerate();
        let (device, activity) = each.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
        let share = activity.seconds / watch.devices[device].total().seconds;
        if activity.seconds > 0.0 { Some(Self { device, activity, share }) } else { None }
    }

    fn is_over(&self, share: f64) -> bool {
        self.share >= share && (self.activity.seconds >= FEWEST_SECONDS || self.share >= 0.5)
    }
}

pub fn at_cap(watch: &Watch) -> Option<Spell> {
    Spell::worst(watch, &State::AT_CAP).filter(|spell| spell.is_over(AT_CAP_SHARE))
}

pub fn slow(watch: &Watch) -> Option<Spell> {
    Spell::worst(watch, &[State::Slow]).filter(|spell| spell.is_over(SLOW_SHARE))
}

/// The episodes of some states, the longest first.
pub fn episodes(watch: &Watch, states: &[State]) -> Vec<Episode> {
    let mut found: Vec<Episode> = watch.episodes.iter().filter(|own| states.contains(&own.state)).copied().collect();
    found.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    found
}

/// The longest stall, if it would fail a checkup. Only whole readings count, so the true one was longer.
pub fn long_stall(watch: &Watch) -> Option<Episode> {
    episodes(watch, &[State::Stalled]).first().copied().filter(|stall| stall.seconds() >= 0.95 * LONG_STALL)
}

fn spread(watch: &Watch, quantity: Quantity) -> Option<Spread> {
    let levels = watch.figures.get(&quantity)?;
    let histogram = levels.histogram.unpack()?;
    let at = |quantile| {
        let steps = histogram.median_equivalent(histogram.value_at_quantile(quantile));
        (steps as f64 / Levels::STEPS_PER_UNIT).min(levels.max)
    };
    Some(Spread { mean: quantity.of(&watch.total())?, p50: at(0.5), p99: at(0.99), max: levels.max })
}

pub fn of(watch: &Watch) -> Demand {
    let at_cap = at_cap(watch).map(|spell| {
        let device = &watch.devices[spell.device];
        let is_of_iops = device.during(&[State::IopsCap]).seconds >= device.during(&[State::ThroughputCap]).seconds;
        let kind = if is_of_iops { CapKind::Iops } else { CapKind::Throughput };
        AtCap { kind, share: spell.share, device: device.name.clone() }
    });
    Demand {
        seconds: watch.total().seconds,
        iops: spread(watch, Quantity::Iops),
        read_iops: spread(watch, Quantity::ReadIops),
        write_iops: spread(watch, Quantity::WriteIops),
        mb_per_s: spread(watch, Quantity::MbPerS),
        read_mb_per_s: spread(watch, Quantity::ReadMbPerS),
        write_mb_per_s: spread(watch, Quantity::WriteMbPerS),
        latency_us: spread(watch, Quantity::LatencyUs),
        read_latency_us: spread(watch, Quantity::ReadLatencyUs),
        write_latency_us: spread(watch, Quantity::WriteLatencyUs),
        flushes_per_s: spread(watch, Quantity::FlushesPerS),
        at_cap,
    }
}

/// `None` for a record that is not of a watch, or has no readings.
pub fn need(record: &Record) -> Option<Need> {
    let (watch, demand) = (record.watch.as_ref()?, record.demand.as_ref()?);
    let [iops, mb_per_s] = [demand.iops?.p99, demand.mb_per_s?.p99];
    // A checkpoint's writes can be the whole of a peak and little of the total, so the peaks give the mix.
    let share_of = |all: f64, writes: Option<Spread>| Some((writes?.p99 / all).min(1.0)).filter(|_| all > 0.0);
    let write_share_of_bytes = share_of(mb_per_s, demand.write_mb_per_s).unwrap_or(0.0);
    Some(Need {
        seconds: demand.seconds,
        iops,
        mb_per_s,
        write_share_of_requests: share_of(iops, demand.write_iops).unwrap_or(write_share_of_bytes),
        write_share_of_bytes,
        is_floor: demand.at_cap.is_some() || slow(watch).is_some(),
    })
}

pub fn headroom(record: &Record) -> f64 {
    record.run.headroom.unwrap_or(USUAL_HEADROOM)
}

pub(super) fn check(record: &Record, warner: &mut Warner) {
    if let Some(why) = other_volume(record) {
        let remedy = Remedy::plain("give --against a checkup of the volume that is watched");
        warner.warn(Code::OtherVolume, format!("The checkup seems to be of another volume: {why}"), &[remedy]);
    }
    for flag in &record.run.ignored {
        let cause = format!("--{flag} was ignored: it means nothing for this watch");
        warner.warn(Code::SettingIgnored, cause, &[Remedy::plain("leave it out")]);
    }
}
