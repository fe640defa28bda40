//! Reads the kernel's counters until the time is up, or a signal comes.

use super::gathering::{Gathering, together};
use crate::analysis::words::microseconds;
use crate::command::Command;
use crate::experiment::lab::Lab;
use crate::host::activity::{self, Look};
use crate::host::machine;
use crate::host::storage::Filesystem;
use crate::interrupt;
use crate::record::{Activity, FilesystemFacts, Quantity, Reading, Record, State, Watch};
use crate::units::{figure, listed, seconds_text};
use anyhow::{Context, Result};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Saving takes more CPU than all the readings between two saves, so it is done seldom.
const SAVE_EVERY: Duration = Duration::from_secs(60);

fn look_at(filesystems: &[Filesystem]) -> Result<Vec<Vec<Look>>> {
    let gone = |filesystem: &Filesystem| format!("the device under {} has gone", filesystem.mount_point.display());
    let of = |filesystem: &Filesystem| {
        filesystem.disks.iter().map(|disk| Look::with_true_flushes(disk).with_context(|| gone(filesystem))).collect()
    };
    filesystems.iter().map(of).collect()
}

/// One for each filesystem. `None` if a counter went back, which makes that time a gap.
fn readings(then: &[Vec<Look>], now: &[Vec<Look>], seconds: f64) -> Option<Vec<Reading>> {
    let mut readings = Vec::new();
    for (then, now) in then.iter().zip(now) {
        let disks: Option<Vec<Reading>> = then.iter().zip(now).map(|(then, now)| now.since(then, seconds)).collect();
        readings.push(together(disks?.into_iter()));
    }
    Some(readings)
}

/// `812 IOPS, 6.65 MB/s, 2.1 ms, 20% writes`.
fn live_line(activity: &Activity, state: State) -> String {
    let trouble = match state {
        State::IopsCap | State::ThroughputCap => "at its cap: ",
        State::Slow => "slow: ",
        State::Stalled => "stalled: ",
        State::Usual | State::Beyond | State::Queued => "",
    };
    let mut line = format!("{trouble}{:.0} IOPS, {} MB/s", activity.iops(), figure(activity.mb_per_s()));
    if let Some(us) = Quantity::LatencyUs.of(activity) {
        line += &format!(", {}, {:.0}% writes", microseconds(us), 100.0 * activity.write_share_of_requests());
    }
    if let Some(flushes) = Quantity::FlushesPerS.of(activity).filter(|&flushes| flushes > 0.0) {
        line += &format!(", {flushes:.0} flushes/s");
    }
    line
}

pub fn watch(lab: &mut Lab, filesystems: &[Filesystem], interval: Duration, checkup: Option<&Record>) -> Result<()> {
    for filesystem in filesystems {
        for disk in &filesystem.disks {
            activity::check_counted(disk, filesystem.kind != FilesystemFacts::RAW)?;
        }
    }
    lab.record.machine = machine::describe(filesystems);
    let limits = [lab.options.time, lab.options.budget];
    let time = limits.into_iter().flatten().min().unwrap_or(Command::Watch.default_budget());
    let interval = interval.min(time);
    let watch = Watch { interval_seconds: interval.as_secs_f64(), ..Watch::default() };
    let mut gathering = Gathering::new(&lab.record, watch, checkup)?;
    let names = listed(lab.record.machine.filesystems.iter().map(FilesystemFacts::device_name));
    let length = seconds_text(time.as_secs_f64());
    lab.observer.note(&format!("watching {names} for {length}; Ctrl-C ends it sooner, with its report"));

    let ended = follow(lab, &mut gathering, filesystems, interval, time);
    lab.record.watch = Some(gathering.meter.watch());
    ended
}

fn follow(
    lab: &mut Lab,
    gathering: &mut Gathering,
    filesystems: &[Filesystem],
    interval: Duration,
    time: Duration,
) -> Result<()> {
    let epoch_seconds = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
    let mut looks = look_at(filesystems)?;
    let start = Instant::now();
    let mut looked_at = Duration::ZERO;
    let mut saved_at = Duration::ZERO;
    let mut due = Duration::ZERO;
    while looked_at < time && interrupt::received().is_none() {
        // Readings keep to the clock, unless the process was held up. The last takes in what would be left over.
        due = if due + interval / 2 > looked_at { due + interval } else { looked_at + interval };
        let until = if due + interval / 2 > time { time } else { due };
        // A signal is this command's normal end.
        interrupt::sleep(until.saturating_sub(start.elapsed())).ok();
        let (new_looks, now) = (look_at(filesystems)?, start.elapsed());
        // A scrap of a reading would make a false peak.
        let is_long_enough = now - looked_at >= (interval / 2).min(Duration::from_secs(1));
        if is_long_enough && let Some(readings) = readings(&looks, &new_looks, (now - looked_at).as_secs_f64()) {
            let (activity, state) = gathering.add(epoch_seconds + looked_at.as_secs_f64(), &readings);
            lab.observer.progress(now.div_duration_f64(time), &live_line(&activity, state));
        }
        (looks, looked_at) = (new_looks, now);
        if now - saved_at >= SAVE_EVERY {
            lab.record.watch = Some(gathering.meter.watch());
            lab.observer.grew(&lab.record);
            saved_at = now;
        }
    }
    Ok(())
}
