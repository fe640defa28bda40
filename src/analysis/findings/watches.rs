//! `compare` on watches: whether the demand grew, or the disk slowed.

use crate::analysis::demand;
use crate::analysis::words::{microseconds, times};
use crate::record::{Activity, Finding, Quantity, Record};
use crate::units::{figure, listed, moment_text, seconds_text};

/// Two watches of one load differ by less than this.
const CHANGE: f64 = 1.2;
/// A latency has risen if it is this many times what it was, and this many microseconds more.
const SLOWER: f64 = 1.5;
const SLACK_US: f64 = 200.0;
/// Fewer requests have no mean latency to speak of, and lower rates are those of an idle disk.
const FEWEST_REQUESTS: f64 = 30.0;
const IDLE_IOPS: f64 = 10.0;
const IDLE_MB_PER_S: f64 = 0.5;
/// With a queue of this length, a disk may well be at its cap.
const LONG_QUEUE: f64 = 8.0;
/// History has one latency for reads and writes, so it tells nothing once the writes' share has moved by this much.
const OTHER_MIX: f64 = 0.2;
const TELL_WHICH: &str = "Watch it --against a checkup to tell which is the cause.";

/// One kind of request, as both watches had it.
struct Latencies {
    of: &'static str,
    before_us: f64,
    after_us: f64,
    /// How many times as large they became. A larger request takes longer on any disk.
    size_ratio: f64,
}

impl Latencies {
    fn have_risen(&self) -> bool {
        self.after_us > SLOWER * self.size_ratio.max(1.0) * self.before_us + SLACK_US
    }

    fn text(&self) -> String {
        format!("{} took {}, against {} before", self.of, microseconds(self.after_us), microseconds(self.before_us))
    }
}

/// Reads are set against reads, since a change in the mix would move the mean of all the requests.
fn latencies(before: &Activity, after: &Activity) -> Vec<Latencies> {
    let kinds: &[_] = if before.reads.is_some() && after.reads.is_some() {
        &[
            ("reads", Quantity::ReadLatencyUs, Quantity::ReadIops, Quantity::ReadMbPerS),
            ("writes", Quantity::WriteLatencyUs, Quantity::WriteIops, Quantity::WriteMbPerS),
        ]
    } else {
        &[("requests", Quantity::LatencyUs, Quantity::Iops, Quantity::MbPerS)]
    };
    let mut found = Vec::new();
    for &(of, latency, iops, mb_per_s) in kinds {
        let figures = |load: &Activity| {
            let iops = iops.of(load).filter(|iops| iops * load.seconds >= FEWEST_REQUESTS)?;
            Some((latency.of(load)?, mb_per_s.of(load)? / iops))
        };
        if let (Some((before_us, size_before)), Some((after_us, size))) = (figures(before), figures(after)) {
            found.push(Latencies { of, before_us, after_us, size_ratio: size / size_before });
        }
    }
    found
}

/// How the demand changed: clauses on what grew, and on what fell.
fn changes(before: &Record, after: &Record) -> Option<[Vec<String>; 2]> {
    let (before, after) = (before.demand.as_ref()?, after.demand.as_ref()?);
    let mut grown = Vec::new();
    let mut fallen = Vec::new();
    for (quantity, unit, idle) in [(Quantity::Iops, "IOPS", IDLE_IOPS), (Quantity::MbPerS, "MB/s", IDLE_MB_PER_S)] {
        let (then, now) = (before.spread(quantity)?, after.spread(quantity)?);
        let pairs = [(then.mean, now.mean, ""), (then.p99, now.p99, " at its busiest")];
        let differs = |&(then, now, _): &(f64, f64, &str)| then.max(now) > CHANGE * then.min(now).max(idle);
        if let Some((then, now, when)) = pairs.into_iter().find(differs) {
            let clause = format!("from {} to {} {unit}{when}", figure(then), figure(now));
            if now > then { grown.push(clause) } else { fallen.push(clause) }
        }
    }
    Some([grown, fallen])
}

/// The part of a later watch whose load was no higher than the first one's.
fn at_like_load(before: &Record, after: &Record) -> Option<Activity> {
    let need = demand::need(before)?;
    let periods = after.watch.as_ref()?.periods.iter().map(|period| &period.activity);
    let is_alike = |load: &&Activity| load.iops() <= CHANGE * need.iops && load.mb_per_s() <= CHANGE * need.mb_per_s;
    Some(Activity::in_turn(periods.filter(is_alike)))
}

/// What changed from the earlier of two watches to the later, in whichever order they were given.
pub fn finding(one: (&str, &Record), other: (&str, &Record)) -> Option<Finding> {
    let start = |record: &Record| Some(record.watch.as_ref()?.bounds()?.0);
    let [(first_name, before), (name, after)] =
        if start(one.1)? <= start(other.1)? { [one, other] } else { [other, one] };
    let (then, now) = (before.watch.as_ref()?.total(), after.watch.as_ref()?.total());
    let [grown, fallen] = changes(before, after)?;
    let alike = latencies(&then, &at_like_load(before, after)?);
    let risen = alike.iter().find(|own| own.have_risen());
    let is_at_cap = after.demand.as_ref()?.at_cap.as_ref().is_some_and(|cap| cap.share >= 0.5);
    // At a cap, more demand shows only as a longer queue, just as a slower disk would.
    let may_be_at_cap = grown.is_empty() && fallen.is_empty() && then.wait_seconds >= LONG_QUEUE * then.seconds;
    let is_known_slow = after.watch.as_ref().and_then(demand::slow).is_some();
    let growth = listed(grown.iter().cloned());

    let stall = |record: &Record| demand::long_stall(record.watch.as_ref()?);
    let new_stall = stall(after).filter(|_| stall(before).is_none());
    let is_other_mix = then.reads.and(now.reads).is_none()
        && (then.write_share_of_bytes() - now.write_share_of_bytes()).abs() > OTHER_MIX;

    let (code, text) = match risen {
        _ if new_stall.is_some() => {
            ("disk-slowed", format!("the disk slowed: it stood still for {}.", seconds_text(new_stall?.seconds())))
        }
        Some(waits) if is_other_mix && !is_known_slow => {
            ("undecided", format!("{}, but the share of writes changed too. {TELL_WHICH}", waits.text()))
        }
        Some(waits) if is_at_cap => {
            ("demand-grew", format!("the demand grew: the volume is at its cap, so {}.", waits.text()))
        }
        Some(waits) if may_be_at_cap && !is_known_slow => (
            "undecided",
            format!(
                "{}, at the same rates and with a long queue. Either the disk slowed, or it is at its cap and the demand \
                 grew. {TELL_WHICH}",
                waits.text()
            ),
        ),
        Some(waits) => {
            let demand = if grown.is_empty() {
                "The demand did not grow.".into()
            } else {
                format!("The demand grew too, {growth}.")
            };
            let ratio = times(waits.after_us / waits.before_us);
            (
                "disk-slowed",
                format!("the disk slowed: at no higher a load, {}, which is {ratio} as long. {demand}", waits.text()),
            )
        }
        None => {
            let overall = latencies(&then, &now);
            let disk = match overall.iter().find(|own| own.have_risen()) {
                _ if is_known_slow => "The disk is slower than at its checkup, too.".into(),
                Some(waits) if is_at_cap => format!("That fills the volume, so {}.", waits.text()),
                Some(waits) => {
                    format!("Now {}: that load may fill the volume, or the disk slowed too. {TELL_WHICH}", waits.text())
                }
                None if overall.is_empty() => "There were too few requests to compare the disk's speed.".into(),
                None => "The disk is no slower.".into(),
            };
            if !grown.is_empty() {
                ("demand-grew", format!("the demand grew, {growth}. {disk}"))
            } else if !fallen.is_empty() {
                ("demand-fell", format!("the demand fell, {}. {disk}", listed(fallen)))
            } else {
                ("no-change", format!("the demand stayed the same. {disk}"))
            }
        }
    };
    let [first_start, later_start] = [start(before)?, start(after)?].map(moment_text);
    Some(
        Finding::new(code, format!("From {first_name} ({first_start}) to {name} ({later_start}), {text}"))
            .with("label", &after.label),
    )
}
