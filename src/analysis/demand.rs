//! The figures of a watch, and how much of its time went in trouble.

use super::ability::other_volume;
use super::rules::LONG_STALL;
use super::strain;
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
/// An episode of this length is the answer too, however small a share of a month it is.
const LONG_EPISODE: f64 = 60.0;
/// Queues in a smaller share of the readings are the daily life of any database.
pub const OFTEN: f64 = 0.1;
/// Fewer requests a second than this are housekeeping.
const IDLE_IOPS: f64 = 2.0;
/// Readings from this length on hide peaks that users would feel.
pub const LONG_READING: f64 = 10.0;
/// A p99 from this share of a cap on may have met it: with short readings, and with long ones.
const NEAR_CAP: [f64; 2] = [0.9, 0.75];
const USUAL_HEADROOM: f64 = 0.3;
/// A volume that is no better than this above a floor is the one that set it.
const LEAST_HEADROOM_OVER_A_FLOOR: f64 = 0.15;

/// The time that one device spent in some states.
pub struct Spell {
    /// An index into the watch's devices.
    pub device: usize,
    pub activity: Activity,
    pub share: f64,
    longest_seconds: f64,
}

impl Spell {
    /// Of the device that spent the most time in them, if any spent some.
    pub fn worst(watch: &Watch, states: &[State]) -> Option<Self> {
        let each = watch.devices.iter().map(|device| device.during(states)).enumerate();
        let (device, activity) = each.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
        let share = activity.seconds / watch.devices[device].total().seconds;
        let longest_seconds =
            episodes(watch, states).iter().find(|own| own.device == device).map_or(0.0, Episode::seconds);
        if activity.seconds > 0.0 { Some(Self { device, activity, share, longest_seconds }) } else { None }
    }

    fn is_over(&self, share: f64) -> bool {
        let has_lasted = self.activity.seconds >= FEWEST_SECONDS || self.share >= 0.5;
        (self.share >= share && has_lasted) || self.longest_seconds >= LONG_EPISODE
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

/// Whether the disk is the cause, in any of the three ways.
pub fn has_trouble(watch: &Watch) -> bool {
    at_cap(watch).is_some() || slow(watch).is_some() || long_stall(watch).is_some()
}

/// Why a volume that has room on the whole cannot be cleared.
pub enum Doubt {
    OtherVolume,
    /// Requests waited, for a reason that the readings do not show.
    Waits(Spell),
    UnjudgedDevice,
    BeyondCheckup,
    /// With the share of its cap that it reached.
    NearCap(f64),
    Idle,
}

/// The highest share of a cap that any device reached, if reads and writes share it. Of several devices only the means are known.
fn fullness(watch: &Watch, demand: &Demand) -> Option<f64> {
    let mut shares = Vec::new();
    for device in &watch.devices {
        let Some(ability) = &device.ability else { continue };
        let total = device.total();
        let rates = if watch.devices.len() == 1 {
            [demand.iops?.p99, demand.mb_per_s?.p99]
        } else {
            [total.iops(), total.mb_per_s()]
        };
        shares.extend(rates.into_iter().zip(strain::caps(ability, &total)).map(|(rate, cap)| rate / cap));
    }
    shares.into_iter().reduce(f64::max)
}

pub fn doubt(record: &Record) -> Option<Doubt> {
    let (watch, demand) = (record.watch.as_ref()?, record.demand.as_ref()?);
    if other_volume(record).is_some() {
        return Some(Doubt::OtherVolume);
    }
    // The first readings of a slow spell pass for a burst, so a little slowness stands for more.
    let was_slow = Spell::worst(watch, &[State::Slow]).is_some_and(|spell| spell.share >= AT_CAP_SHARE);
    let waited = Spell::worst(watch, &[State::Queued, State::Slow, State::Stalled]);
    if let Some(spell) =
        waited.filter(|spell| was_slow || spell.share >= OFTEN || spell.longest_seconds >= LONG_EPISODE)
    {
        return Some(Doubt::Waits(spell));
    }
    if watch.devices.iter().any(|device| device.ability.is_none() && device.total().iops() >= IDLE_IOPS) {
        return Some(Doubt::UnjudgedDevice);
    }
    if Spell::worst(watch, &[State::Beyond]).is_some_and(|spell| spell.share >= OFTEN) {
        return Some(Doubt::BeyondCheckup);
    }
    let near = NEAR_CAP[usize::from(watch.interval_seconds >= LONG_READING)];
    if let Some(share) = fullness(watch, demand).filter(|&share| share >= near) {
        return Some(Doubt::NearCap(share));
    }
    if demand.iops?.p99 < IDLE_IOPS { Some(Doubt::Idle) } else { None }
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
        is_floor: Spell::worst(watch, &[State::IopsCap, State::ThroughputCap, State::Slow, State::Stalled])
            .is_some_and(|spell| has_trouble(watch) && spell.share >= AT_CAP_SHARE),
        is_sure: watch.against.is_some() && !has_trouble(watch) && doubt(record).is_none(),
    })
}

pub fn headroom(record: &Record) -> f64 {
    let asked = record.run.headroom.unwrap_or(USUAL_HEADROOM);
    if record.run.demand.as_ref().is_some_and(|need| need.is_floor) {
        asked.max(LEAST_HEADROOM_OVER_A_FLOOR)
    } else {
        asked
    }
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
