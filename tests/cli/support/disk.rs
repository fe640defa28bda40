//! A loop device and a cgroup of the test's own, so that no test changes the machine's disk.

use super::known_volumes::ROOMY_MEGABYTES;
use super::model::{Model, Server};
use super::{Dir, Run, available, root, seqscan, sh, under};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A loop device keeps these after it is detached.
const KEPT: [&str; 5] =
    ["bdi/max_ratio", "bdi/strict_limit", "queue/stable_writes", "queue/read_ahead_kb", "queue/write_cache"];

const EXT4: &str = "mkfs.ext4 -q -b 4096 -m0 -E lazy_itable_init=0,lazy_journal_init=0 $DEVICE; mount $DEVICE $MOUNT";
pub const XFS: &str = "mkfs.xfs -q $DEVICE; mount $DEVICE $MOUNT; chmod 777 $MOUNT";

/// Shows as its mount point.
pub struct Disk {
    pub dir: Dir,
    pub device: String,
    saved: Vec<(&'static str, String)>,
    cgroups: Vec<PathBuf>,
    server: Option<Server>,
}

impl Disk {
    pub fn new(megabytes: u64) -> Option<Self> {
        Self::made_by(megabytes, EXT4)
    }

    /// A disk of known speed, with a table of this size if that is not 0.
    pub fn modelled(model: Model, megabytes: u64) -> Option<Self> {
        let disk = Self::build(Some(model), megabytes + megabytes / 8 + 320, XFS)?;
        Some(if megabytes > 0 { disk.filled(megabytes) } else { disk })
    }

    /// An empty disk of known speed, with room for all that a checkup writes.
    pub fn roomy(model: Model) -> Option<Self> {
        let disk = Self::build(Some(Model::INSTANT), ROOMY_MEGABYTES, XFS)?;
        disk.change(model);
        Some(disk)
    }

    pub fn with_table(megabytes: u64) -> Option<Self> {
        Some(Self::new(megabytes + megabytes / 8 + 64)?.filled(megabytes))
    }

    /// A cgroup's cap is a known speed only if nothing below it stalls, as the machine's own disk may.
    pub fn in_memory(megabytes: u64) -> Option<Self> {
        Self::build(Some(Model::INSTANT), megabytes, EXT4)
    }

    pub fn in_memory_with_table(megabytes: u64) -> Option<Self> {
        Some(Self::in_memory(megabytes + megabytes / 8 + 64)?.filled(megabytes))
    }

    fn filled(self, megabytes: u64) -> Self {
        seqscan(&format!("generate {self}/t --size {megabytes}M")).succeeds();
        self
    }

    /// `script` formats `$DEVICE` and mounts it at `$MOUNT`.
    pub fn made_by(megabytes: u64, script: &str) -> Option<Self> {
        Self::build(None, megabytes, script)
    }

    pub fn build(model: Option<Model>, megabytes: u64, script: &str) -> Option<Self> {
        root()?;
        available(Path::new("/dev/loop-control").exists().then_some(()), "there are no loop devices")?;
        let dir = Dir::new();
        let (server, image) = match model {
            Some(model) => {
                available(Path::new("/dev/fuse").exists().then_some(()), "there is no FUSE")?;
                fs::create_dir(dir.join("model")).unwrap();
                (Some(Server::start(model, &dir.join("model"), megabytes << 20).unwrap()), format!("{dir}/model/image"))
            }
            None => (None, sh(&format!("truncate -s {megabytes}M {dir}/image; echo {dir}/image"))),
        };
        let device = sh(&format!("mkdir {dir}/mnt; losetup -fP --show --direct-io=on {image}"));
        let mut disk = Self { dir, device, saved: Vec::new(), cgroups: Vec::new(), server };
        disk.saved =
            KEPT.into_iter().filter_map(|name| Some((name, fs::read_to_string(disk.sysfs(name)).ok()?))).collect();
        if let Some(model) = model {
            disk.change(model);
        }
        sh(&format!("DEVICE={}; MOUNT={disk}; {script}", disk.device));
        disk.set("queue/read_ahead_kb", 128);
        Some(disk)
    }

    /// Gives a model disk other figures, even while it is in use. So data can be loaded before the faults begin.
    pub fn change(&self, model: Model) {
        self.server.as_ref().expect("not a model disk").change(model);
        let cache = if model.write_through { "write through" } else { "write back" };
        if fs::read_to_string(self.sysfs("queue/write_cache")).unwrap().trim() != cache {
            fs::write(self.sysfs("queue/write_cache"), cache).unwrap();
        }
    }

    /// Stops a model disk for this long, and returns at once. Requests that it has already taken still finish.
    pub fn freeze(&self, duration: Duration) {
        self.server.as_ref().expect("not a model disk").freeze(duration);
    }

    pub fn sysfs(&self, name: &str) -> PathBuf {
        Path::new(&self.device.replace("/dev", "/sys/block")).join(name)
    }

    pub fn set(&self, name: &str, value: u64) {
        fs::write(self.sysfs(name), value.to_string()).unwrap();
    }

    pub fn readahead_kib(&self) -> u64 {
        fs::read_to_string(self.sysfs("queue/read_ahead_kb")).unwrap().trim().parse().unwrap()
    }

    /// A cgroup for what `run` starts, and whether it is of version 2. `names` are the controller's in each version.
    fn cgroup(&mut self, names: [&str; 2]) -> Option<(PathBuf, bool)> {
        let version_2 = fs::read_to_string("/sys/fs/cgroup/cgroup.subtree_control")
            .is_ok_and(|enabled| enabled.split_whitespace().any(|name| name == names[1]));
        let parent = Path::new("/sys/fs/cgroup").join(if version_2 { "" } else { names[0] });
        available(parent.exists().then_some(()), "a cgroup controller is missing")?;
        let cgroup = parent.join(self.dir.file_name().unwrap());
        fs::create_dir_all(&cgroup).unwrap();
        if !self.cgroups.contains(&cgroup) {
            self.cgroups.push(cgroup.clone());
        }
        Some((cgroup, version_2))
    }

    pub fn with_cpu_quota(mut self, percent: u64) -> Option<Self> {
        let (cgroup, version_2) = self.cgroup(["cpu", "cpu"])?;
        fs::write(cgroup.join(if version_2 { "cpu.max" } else { "cpu.cfs_quota_us" }), (percent * 1000).to_string())
            .unwrap();
        Some(self)
    }

    pub fn with_memory(mut self, megabytes: u64) -> Option<Self> {
        let (cgroup, version_2) = self.cgroup(["memory", "memory"])?;
        fs::write(cgroup.join(if version_2 { "memory.max" } else { "memory.limit_in_bytes" }), format!("{megabytes}M"))
            .unwrap();
        Some(self)
    }

    pub fn with_processes(mut self, most: u64) -> Option<Self> {
        let (cgroup, _) = self.cgroup(["pids", "pids"])?;
        fs::write(cgroup.join("pids.max"), most.to_string()).unwrap();
        Some(self)
    }

    /// Caps the reads of what `run` starts, in requests and in bytes a second.
    pub fn capped(mut self, requests: u64, bytes: u64) -> Option<Self> {
        let (cgroup, version_2) = self.cgroup(["blkio", "io"])?;
        let numbers = fs::read_to_string(self.sysfs("dev")).unwrap();
        let write =
            |name: &str, caps: String| fs::write(cgroup.join(name), format!("{} {caps}", numbers.trim())).unwrap();
        if version_2 {
            write("io.max", format!("riops={requests} rbps={bytes}"));
        } else {
            write("blkio.throttle.read_iops_device", requests.to_string());
            write("blkio.throttle.read_bps_device", bytes.to_string());
        }
        Some(self)
    }

    /// What to put before a command so that it runs under the caps.
    pub fn wrapper(&self) -> String {
        self.cgroups
            .iter()
            .map(|cgroup| format!(r#"sh -c 'echo $$ > {}/cgroup.procs; exec "$@"' sh "#, cgroup.display()))
            .collect()
    }

    pub fn run(&self, arguments: &str) -> Run {
        under(&self.wrapper(), arguments).env("SEQSCAN_STATE_DIR", self.dir.join("state"))
    }
}

impl std::fmt::Display for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/mnt", self.dir)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // A slow or failing disk would hold up the unmounting.
        if let Some(server) = &self.server {
            server.change(Model::INSTANT);
        }
        // Reads that a test left queued behind a cap keep the cgroup and the mount busy for a while.
        let retry = |step: String| format!("for _ in $(seq 300); do {step} 2>/dev/null && break; sleep 0.1; done");
        for cgroup in &self.cgroups {
            sh(&retry(format!("rmdir {}", cgroup.display())));
        }
        // The kernel's list is asked, since a filesystem that errors have shut down cannot say that it is mounted.
        sh(&retry(format!("{{ umount -R {self} || ! grep -qF '{self} ' /proc/self/mounts; }}")));
        for (name, value) in &self.saved {
            fs::write(self.sysfs(name), value).ok();
        }
        sh(&format!("losetup -d {}", self.device));
        // The loop device lets go of its file a moment after it is told to.
        if self.server.is_some() {
            sh(&retry(format!("umount {}/model", self.dir)));
        }
    }
}
