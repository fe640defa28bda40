//! sysstat's history: recorded by the real one, or made up in its format.

use super::{Dir, available, sh};
use serde_json::{Value, json};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// 2026-03-01, in seconds since 1970.
const FIRST_DAY: u64 = 1_772_323_200;

pub fn sadc() -> Option<&'static str> {
    let program = "/usr/lib/sysstat/sadc";
    available(Path::new(program).exists().then_some(program), "sysstat is not installed")
}

/// Records every disk for so many seconds, and gives the exported file.
pub fn recorded(sadc: &str, dir: &Dir, seconds: u64) -> String {
    sh(&format!("rm -f {dir}/sa; {sadc} -S DISK 1 {} {dir}/sa", seconds + 1));
    dir.write("sa.json", sh(&format!("sadf -j {dir}/sa -- -d -p")))
}

/// One day of the host `vm`. For each second of the day at which a reading ends, `load` gives the IOPS of 8 KiB reads
/// and their milliseconds. The first of the `disks` is loop0.
pub fn day(number: u64, interval: u64, disks: usize, load: impl Fn(u64) -> (f64, f64)) -> String {
    let mut entries = Vec::new();
    for end in (interval..=86_400).step_by(interval as usize) {
        let time = UNIX_EPOCH + Duration::from_secs(FIRST_DAY + number * 86_400 + end);
        let time = humantime::format_rfc3339_seconds(time).to_string();
        let (iops, ms) = load(end);
        let disk = |index| {
            json!({
                "disk-device": format!("loop{index}"), "tps": iops, "rd_sec": 16.0 * iops, "wr_sec": 0.0, "dc_sec": 0.0,
                "rkB": 8.0 * iops, "wkB": 0.0, "dkB": 0.0, "avgrq-sz": 16.0, "areq-sz": 8.0, "avgqu-sz": iops * ms / 1e3,
                "aqu-sz": iops * ms / 1e3, "await": ms, "util-percent": (iops * ms / 10.0).min(100.0),
            })
        };
        let timestamp = json!({"date": &time[..10], "time": &time[11..19], "utc": 1, "interval": interval});
        entries.push(json!({"timestamp": timestamp, "disk": (0..disks).map(disk).collect::<Value>()}));
    }
    json!({"sysstat": {"hosts": [{"nodename": "vm", "statistics": entries, "restarts": []}]}}).to_string()
}
