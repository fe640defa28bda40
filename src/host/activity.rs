//! What a disk did between two looks at its `stat` file, whose fields the kernel's `block/stat.rst` lists.

use super::read_value;
use crate::exit::refuse;
use crate::record::{Activity, Reading};
use crate::units::SECTOR;
use anyhow::Result;
use std::path::Path;

/// A disk's counters, since it appeared.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub reads: u64,
    pub read_sectors: u64,
    pub writes: u64,
    pub written_sectors: u64,
    pub in_flight: u64,
    /// The kernel shows only 32 bits of each time, so a busy disk's wrap within hours.
    read_ms: u32,
    write_ms: u32,
    busy_ms: u32,
    discards: u64,
    /// Kernels before 5.5 do not count them.
    pub flushes: Option<u64>,
}

impl Look {
    /// `disk` is a directory of sysfs.
    pub fn at(disk: &Path) -> Option<Self> {
        Self::parse(&read_value::<String>(disk.join("stat"))?)
    }

    /// The same, without the flushes of a disk that does not count them. Finding that out takes another system call.
    pub fn with_true_flushes(disk: &Path) -> Option<Self> {
        let look = Self::at(disk)?;
        Some(Self { flushes: look.flushes.filter(|_| !is_stacked(disk)), ..look })
    }

    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<u64> = line.split_whitespace().map_while(|field| field.parse().ok()).collect();
        let [reads, _, read_sectors, read_ms, writes, _, written_sectors, write_ms, in_flight, busy_ms] =
            *fields.first_chunk()?;
        Some(Self {
            reads,
            read_sectors,
            writes,
            written_sectors,
            in_flight,
            read_ms: read_ms as u32,
            write_ms: write_ms as u32,
            busy_ms: busy_ms as u32,
            discards: fields.get(11).copied().unwrap_or(0),
            flushes: fields.get(15).copied(),
        })
    }

    /// `None` if a count went back, as it does when a disk is attached anew.
    pub fn since(&self, then: &Self, seconds: f64) -> Option<Reading> {
        let count = |now: u64, then: u64| Some(now.checked_sub(then)? as f64);
        let time = |now: u32, then: u32| f64::from(now.wrapping_sub(then)) / 1e3;
        let reads = count(self.reads, then.reads)?;
        let read_wait_seconds = time(self.read_ms, then.read_ms);
        let activity = Activity {
            seconds,
            requests: reads + count(self.writes, then.writes)?,
            read_bytes: count(self.read_sectors, then.read_sectors)? * SECTOR as f64,
            written_bytes: count(self.written_sectors, then.written_sectors)? * SECTOR as f64,
            wait_seconds: read_wait_seconds + time(self.write_ms, then.write_ms),
            busy_seconds: time(self.busy_ms, then.busy_ms).min(seconds),
            reads: Some(reads),
            read_wait_seconds: Some(read_wait_seconds),
            flushes: self.flushes.zip(then.flushes).and_then(|(now, then)| count(now, then)),
        };
        // Times grow only when a request ends, so one that hangs shows in nothing but the count in flight.
        let finished_nothing =
            activity.requests == 0.0 && (self.discards, self.flushes) == (then.discards, then.flushes);
        let stood_still = finished_nothing && then.in_flight > 0 && self.in_flight > 0;
        Some(Reading { activity, in_flight: Some(self.in_flight), stood_still })
    }
}

/// A stacked device only passes flushes on, and its count of them stays at 0.
fn is_stacked(disk: &Path) -> bool {
    !disk.join("mq").exists()
}

/// Refuses a disk whose counters would show it idle whatever it did.
pub fn check_counted(disk: &Path, is_mounted: bool) -> Result<()> {
    let name = disk.file_name().unwrap_or_default().display();
    let Some(look) = Look::at(disk) else { refuse!("cannot read the counters of {name}; check that /sys is mounted") };
    if !is_stacked(disk) && read_value::<u8>(disk.join("queue/iostats")) == Some(0) {
        refuse!("the counters of {name} are turned off; as root, run `echo 1 > /sys/block/{name}/queue/iostats`");
    }
    // Mounting reads a filesystem, so its disk cannot truly have done nothing.
    if is_mounted && look.reads + look.writes == 0 {
        refuse!(
            "the kernel counts nothing for {name}, as for an NVMe multipath device before Linux 6.2; use a newer kernel"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Quantity;

    fn between(then: &str, now: &str) -> Option<Reading> {
        Look::parse(now)?.since(&Look::parse(then)?, 2.0)
    }

    #[test]
    fn times_wrap_and_counts_do_not() {
        let then = "100 0 1600 4294967290 10 0 80 50 0 4294967000 0 0 0 0 0 5 0";
        let activity = between(then, "300 0 4800 394 30 0 400 150 0 704 0 0 0 0 0 9 0").unwrap().activity;
        let figures = Quantity::ALL.map(|quantity| quantity.of(&activity).unwrap().round());
        assert_eq!(figures, [110.0, 100.0, 10.0, 1.0, 1.0, 0.0, 2273.0, 2000.0, 5000.0, 2.0]);
        assert_eq!(activity.busy_seconds, 1.0);
        assert!(between(then, "3 0 48 1 0 0 0 0 0 1 0").is_none());
    }

    #[test]
    fn only_a_disk_that_has_requests_and_ends_none_stands_still() {
        let line = |in_flight: u64, discards: u64| format!("1 0 8 1 0 0 0 0 {in_flight} 1 1 {discards} 0 0 0");
        let stood_still = |then: String, now: String| between(&then, &now).unwrap().stood_still;
        assert!(stood_still(line(1, 0), line(3, 0)));
        assert!(!stood_still(line(0, 0), line(1, 0)));
        assert!(!stood_still(line(1, 0), line(1, 7)));
    }
}
