//! Builds a known volume, and runs a checkup on it while its faults take their course.

use super::disk::{Disk, XFS};
use super::known_volumes::{Circumstance, KnownVolume};
use super::model::Model;
use super::{Ended, Run, Running, command, seqscan, sh};
use serde_json::Value;
use std::time::{Duration, Instant};

const DEFAULT_BUDGET_SECONDS: u64 = 300;
/// A run ends a little before its budget does, so this share of the budget is about three quarters of the run.
const LATE: f64 = 0.72;
/// This many flushes show that the commits have begun, since writing the sample takes far fewer.
const FLUSHES_OF_COMMITS: u64 = 500;
/// The place of the count of flushes in a device's `stat` file.
const FLUSHES_FIELD: usize = 15;
const LOOK_EVERY: Duration = Duration::from_millis(50);

const NO_BARRIER: &str =
    "mkfs.ext4 -q -m0 -E lazy_itable_init=0,lazy_journal_init=0 $DEVICE; mount -o nobarrier $DEVICE $MOUNT";

/// What came of one checkup.
pub struct Outcome {
    pub ended: Ended,
    /// Null if it wrote none.
    pub record: Value,
    pub seconds: f64,
    pub budget_seconds: f64,
    /// The files and settings that differ from before the run. `None` if errors have shut the filesystem down.
    pub left_behind: Option<Vec<String>>,
    /// The name of the tablespace's device, if there is one.
    pub tablespace_device: Option<String>,
}

/// A volume that is ready for a checkup.
struct Stage {
    disk: Disk,
    tablespace: Option<Disk>,
    /// What the checkup is given as its PATH.
    path: String,
    /// Dropping them ends them.
    busy_programs: Vec<Running>,
}

/// The disk is instant at first, so that formatting and loading it take no time.
fn formatted(volume: &KnownVolume) -> Option<Disk> {
    let script = if matches!(volume.circumstance, Circumstance::NoBarrier) { NO_BARRIER } else { XFS };
    let instant = Model { write_through: volume.model.write_through, ..Model::INSTANT };
    Disk::build(Some(instant), volume.megabytes, script)
}

/// Lays out `data` on the one disk as PostgreSQL would, with a tablespace on the other.
fn make_data_directory(disk: &Disk, tablespace: &Disk) {
    for place in [disk, tablespace] {
        seqscan(&format!("generate {place}/t --size 256M")).succeeds();
    }
    sh(&format!(
        "cd {tablespace}; mkdir PG_18_202506291; mv t PG_18_202506291/5; sync -f .
         cd {disk}; mkdir -p data/base data/global data/pg_tblspc; mv t data/base/5; echo 18 > data/PG_VERSION
         ln -s {tablespace} data/pg_tblspc/16400; sync -f ."
    ));
}

impl Stage {
    fn new(volume: &KnownVolume) -> Option<Self> {
        let disk = formatted(volume)?;
        let mut stage = Self { path: disk.to_string(), disk, tablespace: None, busy_programs: Vec::new() };
        let disk = &stage.disk;
        match volume.circumstance {
            Circumstance::TablespaceOn(model) => {
                let tablespace = formatted(volume)?;
                make_data_directory(disk, &tablespace);
                tablespace.change(model);
                stage.path = format!("{disk}/data");
                stage.tablespace = Some(tablespace);
            }
            Circumstance::BusyCores => {
                for _ in 0..std::thread::available_parallelism().unwrap().get() {
                    stage.busy_programs.push(command("sh -c 'while :; do :; done'").start());
                }
            }
            Circumstance::Stranger => {
                sh(&format!("cd {disk}; chmod 755 .; head -c 12000 /dev/urandom > file; chmod 644 file; sync -f ."));
            }
            Circumstance::Ordinary
            | Circumstance::OneCommitTakes { .. }
            | Circumstance::Becomes(_)
            | Circumstance::NoBarrier => {}
        }
        Some(stage)
    }

    fn checkup(&self, volume: &KnownVolume, binary: &str) -> Run {
        let dir = &self.disk.dir;
        // Any user has to be able to run the program and to write its record.
        sh(&format!("cp '{binary}' {dir}/seqscan; mkdir -m 777 {dir}/out"));
        let mut line = format!("{dir}/seqscan checkup {} {} --json {dir}/out/record.json", self.path, volume.flags);
        if let Some(seconds) = volume.budget_seconds {
            line += &format!(" --budget {seconds}s");
        }
        if matches!(volume.circumstance, Circumstance::Stranger) {
            line = format!("setpriv --reuid=65534 --regid=65534 --clear-groups {line}");
        }
        command(&line).env("SEQSCAN_STATE_DIR", dir.join("out/state"))
    }

    /// A line for each file and for each readahead. `None` if a filesystem cannot be listed.
    fn state(&self) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for disk in [Some(&self.disk), self.tablespace.as_ref()].into_iter().flatten() {
            let listed = command(&format!("find {disk}")).start().wait();
            if listed.status != Some(0) {
                return None;
            }
            lines.extend(listed.out.lines().map(String::from));
            lines.push(format!("a readahead of {} KiB on {}", disk.readahead_kib(), disk.device));
        }
        Some(lines)
    }

    fn flushes(&self) -> u64 {
        let counters = std::fs::read_to_string(self.disk.sysfs("stat")).unwrap();
        counters.split_whitespace().nth(FLUSHES_FIELD).unwrap().parse().unwrap()
    }

    /// Waits for the moment of a fault that comes during the run, and brings it about.
    fn strike(&self, circumstance: Circumstance, running: &mut Running, late: Instant) {
        let flushes_before = self.flushes();
        while running.is_running() {
            match circumstance {
                Circumstance::OneCommitTakes { seconds } if self.flushes() >= flushes_before + FLUSHES_OF_COMMITS => {
                    return self.disk.freeze(Duration::from_secs(seconds));
                }
                Circumstance::Becomes(model) if Instant::now() >= late => return self.disk.change(model),
                Circumstance::OneCommitTakes { .. } | Circumstance::Becomes(_) => std::thread::sleep(LOOK_EVERY),
                _ => return,
            }
        }
    }
}

/// Runs `binary` on the volume. `None` if this machine cannot build it.
pub fn run_checkup(volume: &KnownVolume, binary: &str) -> Option<Outcome> {
    let stage = Stage::new(volume)?;
    let checkup = stage.checkup(volume, binary);
    let before = stage.state().expect("a new filesystem can be listed");
    let budget = Duration::from_secs(volume.budget_seconds.unwrap_or(DEFAULT_BUDGET_SECONDS));
    stage.disk.change(volume.model);

    let start = Instant::now();
    let mut running = checkup.start();
    stage.strike(volume.circumstance, &mut running, start + budget.mul_f64(LATE));
    let ended = running.wait();
    let seconds = start.elapsed().as_secs_f64();

    stage.disk.change(Model::INSTANT);
    let left_behind = stage.state().map(|after| after.into_iter().filter(|line| !before.contains(line)).collect());
    let dir = &stage.disk.dir;
    let record = if dir.join("out/record.json").exists() { dir.json("out/record.json") } else { Value::Null };
    let tablespace_device = stage.tablespace.as_ref().map(|disk| disk.device.trim_start_matches("/dev/").to_string());
    Some(Outcome { ended, record, seconds, budget_seconds: budget.as_secs_f64(), left_behind, tablespace_device })
}
