//! Reads the history that sysstat keeps, as `sadf -j FILE -- -d -p` writes it.

use crate::record::Activity;
use crate::units::{KIB, SECTOR, listed};
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

const EXPORT: &str = "export it with `LC_ALL=C sadf -j FILE -- -d -p`";
/// A reading that is this many times as long as its file's usual one spans a time when sysstat did not run.
const GAP: f64 = 3.0;
/// No disk does this many requests, or bytes, a second. sysstat prints such figures when a counter goes back.
const IMPOSSIBLE_IOPS: f64 = 1e8;
const IMPOSSIBLE_BYTES_PER_S: f64 = 1e12;
/// A message names no more devices than this.
const MOST_NAMES: usize = 20;

#[derive(Deserialize)]
struct Export<'a> {
    #[serde(borrow)]
    sysstat: Hosts<'a>,
}

#[derive(Deserialize)]
struct Hosts<'a> {
    #[serde(borrow)]
    hosts: Vec<Host<'a>>,
}

#[derive(Deserialize)]
struct Host<'a> {
    nodename: String,
    release: Option<String>,
    #[serde(borrow, default)]
    statistics: Vec<Entry<'a>>,
    #[serde(borrow, default)]
    restarts: Vec<Restart<'a>>,
}

#[derive(Deserialize)]
struct Restart<'a> {
    #[serde(borrow)]
    boot: Stamp<'a>,
}

/// sadf writes an empty entry where a file holds a restart or a comment.
#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    timestamp: Option<Stamp<'a>>,
    #[serde(borrow, default)]
    disk: Vec<Disk<'a>>,
}

#[derive(Deserialize)]
struct Stamp<'a> {
    #[serde(borrow)]
    date: Cow<'a, str>,
    #[serde(borrow)]
    time: Cow<'a, str>,
    /// Releases from 12.7 on name the zone, and earlier ones say only whether it is UTC.
    utc: Option<u8>,
    #[serde(borrow)]
    tz: Option<Cow<'a, str>>,
    interval: Option<u32>,
}

/// Each figure is a mean over the entry's interval.
#[derive(Deserialize)]
struct Disk<'a> {
    #[serde(borrow, rename = "disk-device")]
    name: Cow<'a, str>,
    tps: f64,
    #[serde(rename = "rkB")]
    read_kib: Option<f64>,
    #[serde(rename = "wkB")]
    written_kib: Option<f64>,
    /// Older releases give only sectors.
    rd_sec: Option<f64>,
    wr_sec: Option<f64>,
    #[serde(rename = "await")]
    wait_ms: f64,
    #[serde(rename = "util-percent")]
    busy_percent: f64,
}

impl Stamp<'_> {
    fn seconds(&self) -> Result<f64, String> {
        let text = format!("{} {}", self.date, self.time);
        let since = humantime::parse_rfc3339_weak(&text).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        since
            .map(|since| since.as_secs_f64())
            .ok_or_else(|| format!("has a date and time that cannot be read; {EXPORT}"))
    }

    fn is_local(&self) -> bool {
        self.utc == Some(0) || self.tz.as_deref().is_some_and(|zone| zone != "UTC")
    }
}

impl Disk<'_> {
    /// `None` for figures that no disk can have had.
    fn activity(&self, seconds: f64) -> Result<Option<Activity>, String> {
        let bytes_per_s = |kib: Option<f64>, sectors: Option<f64>| {
            let bytes = kib.map(|kib| kib * KIB as f64).or(sectors.map(|sectors| sectors * SECTOR as f64));
            bytes.ok_or_else(|| format!("lacks the bytes that {} read or wrote; {EXPORT}", self.name))
        };
        let read = bytes_per_s(self.read_kib, self.rd_sec)?;
        let written = bytes_per_s(self.written_kib, self.wr_sec)?;
        if [self.tps, read, written, self.wait_ms, self.busy_percent].iter().any(|&figure| figure < 0.0) {
            return Err(format!("is damaged: it gives {} a figure below 0; {EXPORT}", self.name));
        }
        if self.tps >= IMPOSSIBLE_IOPS || read + written >= IMPOSSIBLE_BYTES_PER_S || self.wait_ms > u32::MAX.into() {
            return Ok(None);
        }
        Ok(Some(Activity {
            seconds,
            requests: self.tps * seconds,
            read_bytes: read * seconds,
            written_bytes: written * seconds,
            wait_seconds: self.wait_ms / 1e3 * self.tps * seconds,
            busy_seconds: (self.busy_percent / 100.0).min(1.0) * seconds,
            ..Activity::default()
        }))
    }
}

/// What the wanted disks did up to one moment, which is in seconds since 1970.
pub struct Moment {
    pub end: f64,
    pub seconds: f64,
    pub disks: Vec<Activity>,
}

#[derive(Default)]
pub struct History {
    /// For each disk, the names that it may go by. If there is none, the history has to hold just one disk.
    pub wanted: Vec<Vec<String>>,
    takes_the_only_disk: bool,
    pub hostname: Option<String>,
    pub kernel: Option<String>,
    pub local_time: Option<bool>,
    pub boots: BTreeSet<u64>,
    names: BTreeSet<String>,
    moments: Vec<Moment>,
}

/// Of two middle values it takes the lower, since their mean could be half of a gap.
fn lower_median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
}

fn explain(error: serde_json::Error) -> String {
    let problem = if error.is_eof() { "is cut short" } else { "is not what `sadf -j` writes" };
    format!("{problem} ({error}); {EXPORT}")
}

impl History {
    pub fn of(wanted: Vec<Vec<String>>) -> Self {
        Self { takes_the_only_disk: wanted.is_empty(), wanted, ..Self::default() }
    }

    /// Takes in one file, which may hold several exports one after another. An error continues the file's name.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let mut has_disks = false;
        for export in serde_json::Deserializer::from_str(text).into_iter::<Export>() {
            for host in export.map_err(explain)?.sysstat.hosts {
                has_disks |= host.statistics.iter().any(|entry| !entry.disk.is_empty());
                self.add_host(&host)?;
            }
        }
        if !has_disks {
            return Err(format!(
                "holds no disk figures; {EXPORT}. If that gives none, sysstat does not record disks: \
                 put `-S DISK` in its SADC_OPTIONS"
            ));
        }
        Ok(())
    }

    fn add_host(&mut self, host: &Host) -> Result<(), String> {
        let known = self.hostname.get_or_insert_with(|| host.nodename.clone());
        if *known != host.nodename {
            return Err(format!("is of {}, and what came before is of {known}; give one host's files", host.nodename));
        }
        self.kernel.clone_from(&host.release);
        for restart in &host.restarts {
            self.boots.insert(restart.boot.seconds()? as u64);
        }
        let intervals = host.statistics.iter().filter_map(|entry| entry.timestamp.as_ref()?.interval);
        let usual = lower_median(intervals.filter(|&seconds| seconds > 0).map(f64::from).collect()).unwrap_or(0.0);
        for entry in host.statistics.iter().filter(|entry| !entry.disk.is_empty()) {
            let Some((stamp, seconds)) = entry.timestamp.as_ref().and_then(|stamp| Some((stamp, stamp.interval?)))
            else {
                return Err(format!("has figures without their time or interval; {EXPORT}"));
            };
            if *self.local_time.get_or_insert(stamp.is_local()) != stamp.is_local() {
                return Err(format!("is in another time zone than what came before; {EXPORT}"));
            }
            let (end, seconds) = (stamp.seconds()?, f64::from(seconds));
            let disks = self.wanted_disks(entry, seconds)?;
            if seconds > 0.0 && seconds <= GAP * usual && disks.len() == self.wanted.len() {
                self.moments.push(Moment { end, seconds, disks });
            }
        }
        Ok(())
    }

    fn wanted_disks(&mut self, entry: &Entry, seconds: f64) -> Result<Vec<Activity>, String> {
        for disk in &entry.disk {
            if !self.names.contains(disk.name.as_ref()) {
                self.names.insert(disk.name.to_string());
            }
        }
        if self.wanted.is_empty() {
            self.wanted.push(vec![entry.disk[0].name.trim().into()]);
        }
        let mut disks = Vec::with_capacity(self.wanted.len());
        for names in &self.wanted {
            if let Some(disk) = entry.disk.iter().find(|disk| is_among(&disk.name, names)) {
                disks.extend(disk.activity(seconds)?);
            }
        }
        Ok(disks)
    }

    fn check_disks(&self) -> Result<(), String> {
        let mut shown: Vec<String> = self.names.iter().take(MOST_NAMES).cloned().collect();
        if self.names.len() > MOST_NAMES {
            shown.push("more".into());
        }
        let all = listed(shown);
        if self.takes_the_only_disk && self.names.len() > 1 {
            return Err(format!("the history holds several devices, {all}; name one with --device"));
        }
        for names in &self.wanted {
            if !self.names.iter().any(|name| is_among(name, names)) {
                let by_number = self.names.iter().any(|name| name.starts_with("dev") && name.contains('-'));
                let or_export = if by_number { ", or export it with `-p`, which gives names" } else { "" };
                return Err(format!(
                    "the history has no device {}, only {all}; name one with --device{or_export}",
                    names[0]
                ));
            }
        }
        Ok(())
    }

    /// The readings in order, each once, without those that span a reboot; and the usual length of one.
    pub fn moments(&mut self) -> Result<(Vec<Moment>, f64), String> {
        self.check_disks()?;
        let mut moments = std::mem::take(&mut self.moments);
        moments.sort_by(|a, b| a.end.total_cmp(&b.end));
        let mut covered = f64::NEG_INFINITY;
        moments.retain(|moment| {
            let start = moment.end - moment.seconds;
            // Times are whole seconds, so neighbours can seem to overlap a little.
            let is_repeated = start + moment.seconds / 2.0 < covered;
            let next_boot = self.boots.range(start as u64 + 1..).next();
            if is_repeated || next_boot.is_some_and(|&boot| (boot as f64) < moment.end) {
                return false;
            }
            covered = moment.end;
            true
        });
        let usual = lower_median(moments.iter().map(|moment| moment.seconds).collect());
        Ok((moments, usual.ok_or("the history has no whole reading of the device; give a file that covers more time")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// Each reading is the minute of the day at which it ends, its length in minutes, and its IOPS.
    fn day(date: &str, readings: &[(u32, u32, f64)]) -> Value {
        let entry = |&(end, minutes, tps): &(u32, u32, f64)| {
            let time = format!("{:02}:{:02}:00", end / 60, end % 60);
            json!({
                "timestamp": {"date": date, "time": time, "utc": 1, "interval": minutes * 60},
                "disk": [{"disk-device": "sda", "tps": tps, "rkB": 1000, "wkB": 0, "await": 2, "util-percent": 5}],
            })
        };
        json!({"sysstat": {"hosts": [{"nodename": "db", "statistics": readings.iter().map(entry).collect::<Value>()}]}})
    }

    fn read(device: &str, files: &[String]) -> Result<Vec<f64>, String> {
        let mut history = History::of(vec![vec![device.into()]]);
        for file in files {
            history.add(file)?;
        }
        Ok(history.moments()?.0.iter().map(|moment| moment.disks[0].iops()).collect())
    }

    #[test]
    fn days_are_joined_once_and_in_order_without_reboots_or_gaps() {
        let first =
            day("2026-03-01", &[(10, 10, 1.0), (20, 10, 2.0), (200, 180, 99.0), (210, 10, 3.0), (220, 10, 4e9)]);
        let mut second = day("2026-03-02", &[(10, 10, 4.0), (20, 10, 99.0), (30, 10, 5.0)]);
        second["sysstat"]["hosts"][0]["restarts"] = json!([{"boot": {"date": "2026-03-02", "time": "00:15:00"}}]);
        let files = [second.to_string(), format!("{first}\n{second}")];
        assert_eq!(read("SDA", &files), Ok(vec![1.0, 2.0, 3.0, 4.0, 5.0]));
    }

    #[test]
    fn what_cannot_be_used_is_refused_with_its_cause() {
        let good = day("2026-03-01", &[(10, 10, 1.0)]).to_string();
        assert!(read("sdb", std::slice::from_ref(&good)).unwrap_err().contains("no device sdb, only sda"));
        for (bad, cause) in [
            (String::new(), "no disk figures"),
            (good.replace("\"disk\"", "\"cpu-load\""), "no disk figures"),
            (good[..good.len() / 2].into(), "cut short"),
            (good.replace("\"db\"", "\"other\""), "one host's files"),
            (good.replace("\"utc\":1", "\"utc\":0"), "time zone"),
            (good.replace("1000", "-1"), "below 0"),
            (good.replace("rkB", "rMB"), "lacks the bytes"),
            (good.replace("2026-03-01", "03/01/26"), "date and time"),
        ] {
            let error = read("sda", &[good.clone(), bad]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
