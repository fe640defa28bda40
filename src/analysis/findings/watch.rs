//! `watch`: whether the disk is the cause, and what is asked of it.

use super::common::Answer;
use super::provision;
use crate::analysis::ability::other_volume;
use crate::analysis::demand::{self, Doubt, LONG_READING, OFTEN, Spell};
use crate::analysis::strain;
use crate::analysis::words::{microseconds, times};
use crate::record::{CapKind, Demand, Episode, Finding, Quantity, Record, State, Watch};
use crate::units::{counted, figure, listed, moment_text, percent, seconds_text};

const MOSTLY: f64 = 0.5;

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let (watch, demand) = (record.watch.as_ref()?, record.demand.as_ref()?);
    if watch.periods.is_empty() {
        answer.say(Finding::new("no-readings", "The watch ended before its first reading."));
        return None;
    }
    let mut verdicts = troubles(watch, demand);
    let lesser = lesser_troubles(watch);
    match verdicts.first_mut() {
        Some(first) if other_volume(record).is_some() => {
            first.text += " But that goes by a checkup which seems to be of another volume.";
        }
        None if watch.against.is_some() => {
            verdicts.push(room(watch, demand, demand::doubt(record), !lesser.is_empty()))
        }
        _ => {}
    }
    answer.findings.extend(verdicts);
    answer.say(asked(record, demand));
    if let Some(why) = &record.error {
        answer.say(Finding::new("incomplete", format!("This watch ended early ({why}).")));
    }
    if watch.against.is_none() {
        let text = "To learn whether that is too much for the volume, give a checkup of it with --against.";
        answer.say(Finding::new("no-checkup", text));
    }
    answer.findings.extend(lesser);
    answer.say(unjudged(watch));
    answer.say(coverage(watch, demand));
    answer.findings.extend(provision::findings(record));
    Some(())
}

fn subject(watch: &Watch, device: usize) -> String {
    match watch.devices.get(device) {
        Some(own) if watch.devices.len() > 1 => own.name.clone(),
        _ => "the volume".into(),
    }
}

/// `from 2026-03-01 14:05:09 to 14:20:00 UTC`.
fn from_to(watch: &Watch, start: f64, end: f64) -> String {
    let (start, end) = (moment_text(start), moment_text(end));
    let day = start.split_inclusive(' ').next().unwrap_or_default();
    let zone = if watch.local_time { "local time" } else { "UTC" };
    format!("from {start} to {} {zone}", end.strip_prefix(day).unwrap_or(&end))
}

/// A sentence on when a device was in some states.
fn when(watch: &Watch, device: usize, states: &[State]) -> String {
    let mut episodes = demand::episodes(watch, states);
    episodes.retain(|episode| episode.device == device);
    match &episodes[..] {
        [] => String::new(),
        [only] => format!(" That was {}.", from_to(watch, only.start, only.end)),
        [longest, ..] => {
            format!(" It came and went, and lasted longest {}.", from_to(watch, longest.start, longest.end))
        }
    }
}

fn at_cap(watch: &Watch, kind: CapKind, spell: &Spell) -> Finding {
    let (state, other, other_name) = match kind {
        CapKind::Iops => (State::IopsCap, State::ThroughputCap, "throughput"),
        CapKind::Throughput => (State::ThroughputCap, State::IopsCap, "IOPS"),
    };
    let device = &watch.devices[spell.device];
    let load = device.during(&[state]);
    let cap = match kind {
        CapKind::Iops => format!("IOPS, about {}", figure(load.iops())),
        CapKind::Throughput => format!("throughput, about {} MB/s", figure(load.mb_per_s())),
    };
    let also = device.during(&[other]).seconds >= OFTEN * spell.activity.seconds;
    let or_other = if also { format!(" or at that on {other_name},") } else { String::new() };
    let opening = if spell.share >= OFTEN { "The disk holds you back" } else { "The disk holds you back at times" };
    let text = format!(
        "{opening}: {} was at its cap on {cap},{or_other} for {} of the time.{}",
        subject(watch, spell.device),
        percent(spell.share),
        when(watch, spell.device, &State::AT_CAP)
    );
    Finding::new("disk-at-cap", text).with("kind", kind).with("share", spell.share).with("device", &device.name)
}

fn slower(watch: &Watch, spell: &Spell) -> Option<Finding> {
    let device = &watch.devices[spell.device];
    let ability = device.ability.as_ref()?;
    let ratio = |waits: &strain::Waits| waits.taken / waits.alone;
    let waits = strain::waits(ability, &spell.activity).into_iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b)))?;
    let text = format!(
        "The disk holds you back: {} is slower than at its checkup. For {} of the time its {} took {}, {} as long as then, \
         and a load of {} IOPS and {} MB/s does not explain that.{} Look for spent burst credit, other users of the \
         storage, or a failing disk.",
        subject(watch, spell.device),
        percent(spell.share),
        waits.of,
        seconds_text(waits.taken),
        times(ratio(&waits)),
        figure(spell.activity.iops()),
        figure(spell.activity.mb_per_s()),
        when(watch, spell.device, &[State::Slow])
    );
    let finding = Finding::new("disk-slower", text).with("share", spell.share).with("device", &device.name);
    Some(finding.with("latency_us", waits.taken * 1e6).with("ratio", ratio(&waits)))
}

fn stalled(watch: &Watch, stall: Episode) -> Finding {
    let text = format!(
        "The disk holds you back: {} had requests and finished none for at least {}, {}.",
        subject(watch, stall.device),
        seconds_text(stall.seconds()),
        from_to(watch, stall.start, stall.end)
    );
    Finding::new("disk-slower", text).with("stall_seconds", stall.seconds())
}

/// Each way in which the disk is the cause. The one that took the most time comes first.
fn troubles(watch: &Watch, demand: &Demand) -> Vec<Finding> {
    let mut found = Vec::new();
    if let (Some(spell), Some(cap)) = (demand::at_cap(watch), &demand.at_cap) {
        found.push((spell.activity.seconds, at_cap(watch, cap.kind, &spell)));
    }
    if let Some(spell) = demand::slow(watch)
        && let Some(finding) = slower(watch, &spell)
    {
        found.push((spell.activity.seconds, finding));
    }
    if let Some(stall) = demand::long_stall(watch) {
        found.push((stall.seconds(), stalled(watch, stall)));
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, finding)| finding).collect()
}

/// The rest of a sentence on why the disk cannot be ruled out, and what to do about that.
fn doubt_text(watch: &Watch, doubt: &Doubt) -> String {
    let closer_look = if watch.from_history { "Watch it live" } else { "Watch with --interval 100ms" };
    match doubt {
        Doubt::OtherVolume => "the checkup seems to be of another volume.".into(),
        Doubt::Waits(spell) => format!(
            "for {} of the time requests took {}, which is longer than at the checkup.{} Short bursts at the cap do that, and \
             so does a slow disk. {closer_look} to tell which.",
            percent(spell.share),
            Quantity::LatencyUs.of(&spell.activity).map_or("seconds".into(), microseconds),
            when(watch, spell.device, &[State::Queued, State::Slow])
        ),
        Doubt::UnjudgedDevice => "the checkup does not cover every device.".into(),
        Doubt::BeyondCheckup => {
            "it often did more than the checkup found that it can, so its caps are not known.".into()
        }
        Doubt::NearCap(share) => {
            format!(
                "it reached {} of its cap, counting reads and writes together, and shorter peaks were higher.",
                percent(*share)
            )
        }
        Doubt::Idle => "next to nothing was asked of it. Watch while the database is slow.".into(),
    }
}

fn room(watch: &Watch, demand: &Demand, doubt: Option<Doubt>, has_lesser_troubles: bool) -> Finding {
    if let Some(doubt) = doubt {
        let text =
            format!("No cap was met for long, but this watch cannot rule the disk out: {}", doubt_text(watch, &doubt));
        return Finding::new("disk-has-room", text).with("sure", false);
    }
    let opening = if has_lesser_troubles { "Apart from the moments below, the" } else { "The" };
    let mut text =
        format!("{opening} disk is not the cause: the volume has room, and is no slower than at its checkup.");
    if let [device] = &watch.devices[..]
        && let Some(ability) = &device.ability
    {
        let [iops, mb_per_s] = strain::caps(ability, &device.total());
        text += &format!(" It can do {} IOPS and {} MB/s.", figure(iops), figure(mb_per_s));
    }
    let total = watch.total();
    if let Some(latency) = demand.latency_us.filter(|_| total.busy_seconds >= MOSTLY * total.seconds) {
        text += &format!(
            " One scan or one writer by itself still waits {} for each request, and higher caps would not shorten that.",
            microseconds(latency.p50)
        );
    }
    Finding::new("disk-has-room", text).with("sure", true)
}

fn asked(record: &Record, demand: &Demand) -> Option<Finding> {
    let (iops, mb_per_s) = (demand.iops?, demand.mb_per_s?);
    let is_floor = demand::need(record)?.is_floor;
    let floor =
        if is_floor { " That is a floor: while the disk holds it back, the true demand cannot be seen." } else { "" };
    let text = format!(
        "The demand is typically {} IOPS and {} MB/s, and within {} IOPS and {} MB/s for 99% of the time.{floor}",
        figure(iops.p50),
        figure(mb_per_s.p50),
        figure(iops.p99),
        figure(mb_per_s.p99)
    );
    Some(Finding::new("demand", text).with("is_floor", is_floor))
}

/// Trouble that was too rare to be the answer. It may still be the moment that somebody asks about.
fn lesser_troubles(watch: &Watch) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (states, is_told, what) in [
        (&State::AT_CAP[..], demand::at_cap(watch).is_some(), "was at its cap"),
        (&[State::Slow], demand::slow(watch).is_some(), "was slower than at its checkup"),
        (&[State::Stalled], demand::long_stall(watch).is_some(), "stood still"),
    ] {
        if let Some(spell) = Spell::worst(watch, states).filter(|_| !is_told) {
            let (seconds, subject) = (seconds_text(spell.activity.seconds), subject(watch, spell.device));
            let text = format!("For {seconds} in all, {subject} {what}.{}", when(watch, spell.device, states));
            findings.push(Finding::new("brief-trouble", text).with("seconds", spell.activity.seconds));
        }
    }
    if let Some(spell) = Spell::worst(watch, &[State::Beyond]).filter(|spell| spell.share >= OFTEN) {
        let text = format!(
            "For {} of the time {} did more than at its checkup. It may be spending burst credit; if it has changed, \
             run a new checkup.",
            percent(spell.share),
            subject(watch, spell.device)
        );
        findings.push(Finding::new("beyond-checkup", text).with("share", spell.share));
    }
    findings
}

fn unjudged(watch: &Watch) -> Option<Finding> {
    watch.against.as_ref()?;
    let mut lacking = Vec::new();
    for device in &watch.devices {
        match device.ability {
            None => lacking.push(format!("{}, which is not judged", device.name)),
            Some(ability) if ability.write_iops.is_none() && device.total().write_share_of_requests() >= OFTEN => {
                lacking.push(format!("the writes of {}, whose caps are taken to be those of its reads", device.name));
            }
            Some(_) => {}
        }
    }
    if lacking.is_empty() {
        return None;
    }
    Some(Finding::new("not-in-checkup", format!("The checkup has no figures for {}.", listed(lacking))))
}

fn coverage(watch: &Watch, demand: &Demand) -> Option<Finding> {
    let (start, end) = watch.bounds()?;
    let mut text = format!("This covers {}, {}.", seconds_text(demand.seconds), from_to(watch, start, end));
    let gaps = end - start - demand.seconds;
    let mut left_out = Vec::new();
    if watch.reboots > 0 {
        left_out.push(counted(watch.reboots, "reboot"));
    }
    // History's times are whole seconds, so they can drift from the sum of its intervals.
    if gaps > watch.interval_seconds.max(0.01 * demand.seconds) {
        left_out.push(format!("{} of gaps", seconds_text(gaps)));
    }
    if !left_out.is_empty() {
        text += &format!(" It leaves out {}.", listed(left_out));
    }
    if watch.from_history || watch.interval_seconds >= LONG_READING {
        let length = seconds_text(watch.interval_seconds);
        text += &format!(" Each figure is a mean over {length}, which hides shorter peaks.");
    }
    Some(Finding::new("coverage", text).with("gap_seconds", gaps.max(0.0)).with("reboots", watch.reboots))
}
