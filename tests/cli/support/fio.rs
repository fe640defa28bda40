//! What fio finds on the same disk in the same minute.
//!
//! One request at a time takes the model's latency plus the time that this machine takes to wake threads. That varies
//! from host to host and from hour to hour, so such figures are set against fio's and not against a fixed margin.

use super::disk::Disk;
use super::{command, number, program, sh};
use serde_json::Value;
use std::path::PathBuf;

pub struct Fio(PathBuf);

impl Fio {
    pub fn find() -> Option<Self> {
        program("fio").map(Self)
    }

    /// The figures of one job on this file.
    pub fn job(&self, file: &str, options: &str) -> Value {
        let common = format!("--name=m --filename={file} --time_based --runtime=1500ms --output-format=json");
        command(&format!("{} {common} {options}", self.0.display())).succeeds().json()["jobs"][0].take()
    }

    /// Runs `work`, which takes under `seconds`, beside a steady direct load on this file.
    pub fn beside<T>(&self, file: &str, options: &str, seconds: u64, work: impl FnOnce() -> T) -> T {
        let options = format!("--direct=1 --ioengine=libaio --invalidate=0 --runtime={}s {options}", seconds + 2);
        std::thread::scope(|scope| {
            scope.spawn(|| self.job(file, &options));
            // fio takes some tenths of a second to start.
            std::thread::sleep(std::time::Duration::from_millis(1500));
            work()
        })
    }

    /// The median time of one random read.
    pub fn read_us(&self, disk: &Disk) -> f64 {
        let job = self.job_on_new_file(disk, "--rw=randread --bs=8k --direct=1");
        number(&job["read"]["clat_ns"]["percentile"]["50.000000"]) / 1e3
    }

    /// From one writer that flushes each block.
    pub fn commits_per_s(&self, disk: &Disk) -> f64 {
        number(&self.job_on_new_file(disk, "--rw=write --bs=8k --fdatasync=1")["write"]["iops"])
    }

    fn job_on_new_file(&self, disk: &Disk, options: &str) -> Value {
        let file = format!("{disk}/fio");
        sh(&format!("dd if=/dev/zero of={file} bs=1M count=8 oflag=direct conv=fsync"));
        let job = self.job(&file, options);
        sh(&format!("rm {file}; sync -f {disk}"));
        job
    }
}
