//! What this process's cgroups allow it, in either version of their interface.

use super::read_value;
use procfs::process::Process;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

static CPU: LazyLock<Vec<PathBuf>> = LazyLock::new(|| directories("cpu"));
static MEMORY: LazyLock<Vec<PathBuf>> = LazyLock::new(|| directories("memory"));
/// Version 2 calls this controller `io`, but has one directory for all of them.
static IO: LazyLock<Vec<PathBuf>> = LazyLock::new(|| directories("blkio"));

/// The cgroup that has a controller, and those above it, whose settings bind it too.
fn directories(controller: &str) -> Vec<PathBuf> {
    let groups = Process::myself().and_then(|process| process.cgroups()).map_or(Vec::new(), |groups| groups.0);
    let own = groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
    let Some(group) = own.or_else(|| groups.iter().find(|group| group.hierarchy == 0)) else { return Vec::new() };
    let root = Path::new("/sys/fs/cgroup").join(if own.is_some() { controller } else { "" });
    // In a container the path may not exist, and the root is then the container's own cgroup.
    let path = root.join(group.pathname.trim_start_matches('/'));
    path.ancestors()
        .take_while(|above| above.starts_with(&root))
        .filter(|above| above.is_dir())
        .map(Into::into)
        .collect()
}

/// The number after `key` in a file of such lines.
fn keyed(file: PathBuf, key: &str) -> Option<u64> {
    read_value::<String>(file)?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// The tightest quota on CPU time.
#[derive(Clone)]
pub struct CpuQuota {
    pub cores: f64,
    directory: PathBuf,
}

impl CpuQuota {
    pub fn find() -> Option<Self> {
        Self::tightest(&CPU)
    }

    fn tightest(directories: &[PathBuf]) -> Option<Self> {
        directories.iter().filter_map(|directory| Self::of(directory)).min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    fn of(directory: &Path) -> Option<Self> {
        // For no quota, version 2 has the word "max" and version 1 has -1.
        let (time, period): (f64, f64) = match read_value::<String>(directory.join("cpu.max")) {
            Some(both) => {
                let (time, period) = both.split_once(' ')?;
                (time.parse().ok()?, period.parse().ok()?)
            }
            None => (read_value(directory.join("cpu.cfs_quota_us"))?, read_value(directory.join("cpu.cfs_period_us"))?),
        };
        if time > 0.0 { Some(Self { cores: time / period, directory: directory.into() }) } else { None }
    }

    /// How long it has held the cgroup still so far.
    pub fn throttled_seconds(&self) -> Option<f64> {
        let stat = |key| keyed(self.directory.join("cpu.stat"), key).map(|time| time as f64);
        // Version 2 counts microseconds, and version 1 nanoseconds.
        match stat("throttled_usec") {
            Some(microseconds) => Some(microseconds / 1e6),
            None => Some(stat("throttled_time")? / 1e9),
        }
    }
}

/// How much more memory the cgroups allow, counting their page cache as free.
pub fn memory_room() -> Option<u64> {
    room(&MEMORY)
}

fn room(directories: &[PathBuf]) -> Option<u64> {
    directories.iter().filter_map(|directory| room_in(directory)).min()
}

fn room_in(directory: &Path) -> Option<u64> {
    let bounds = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let allowed = bounds.iter().filter_map(|name| read_value::<u64>(directory.join(name))).min()?;
    let stat = |key| keyed(directory.join("memory.stat"), key);
    let anonymous = stat("total_rss").or_else(|| stat("anon")).unwrap_or(0);
    // Shared memory, such as a server's buffers, is counted as page cache but cannot be dropped.
    let shared = stat("total_shmem").or_else(|| stat("shmem")).unwrap_or(0);
    Some(allowed.saturating_sub(anonymous + shared))
}

/// One of the four limits on a disk, by its names in the two versions.
#[derive(Clone, Copy)]
pub struct Throttle {
    key_in_io_max: &'static str,
    version_1_file: &'static str,
}

impl Throttle {
    pub const READ_BYTES: Self = Self { key_in_io_max: "rbps=", version_1_file: "blkio.throttle.read_bps_device" };
    pub const READS: Self = Self { key_in_io_max: "riops=", version_1_file: "blkio.throttle.read_iops_device" };
    pub const WRITE_BYTES: Self = Self { key_in_io_max: "wbps=", version_1_file: "blkio.throttle.write_bps_device" };
    pub const WRITES: Self = Self { key_in_io_max: "wiops=", version_1_file: "blkio.throttle.write_iops_device" };

    /// What is allowed each second on the disk with these numbers, such as `8:16`.
    pub fn on(self, disk: &str) -> Option<u64> {
        self.tightest(&IO, disk)
    }

    fn tightest(self, directories: &[PathBuf], disk: &str) -> Option<u64> {
        directories.iter().filter_map(|directory| self.set_in(directory, disk)).min()
    }

    fn set_in(self, directory: &Path, disk: &str) -> Option<u64> {
        let Some(limits) = read_value::<String>(directory.join("io.max")) else {
            return keyed(directory.join(self.version_1_file), disk);
        };
        // A line is like `8:16 rbps=2097152 wbps=max riops=max wiops=120`.
        let line = limits.lines().find(|line| line.split(' ').next() == Some(disk))?;
        line.split(' ').find_map(|word| word.strip_prefix(self.key_in_io_max))?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test machine's kernel may offer only one version.
    #[test]
    fn both_versions_are_read_and_the_tightest_level_binds() {
        let root = tempfile::tempdir().unwrap();
        let group = |name: &str, files: &[(&str, &str)]| {
            let directory = root.path().join(name);
            std::fs::create_dir(&directory).unwrap();
            files.iter().for_each(|(file, text)| std::fs::write(directory.join(file), text).unwrap());
            directory
        };
        let free = group("free", &[("cpu.max", "max 100000\n"), ("memory.max", "max\n")]);
        let two = [
            ("cpu.max", "50000 100000\n"),
            ("cpu.stat", "throttled_usec 2500000\n"),
            ("memory.max", "900\n"),
            ("memory.stat", "anon_thp 7\nanon 100\n"),
        ];
        let one =
            [("cpu.cfs_quota_us", "5000\n"), ("cpu.cfs_period_us", "100000\n"), ("memory.limit_in_bytes", "500\n")];
        let all = [free, group("two", &two), group("one", &one)];
        let quota = |levels: usize| CpuQuota::tightest(&all[..levels]);
        assert_eq!([1, 2, 3].map(|levels| quota(levels).map(|quota| quota.cores)), [None, Some(0.5), Some(0.05)]);
        assert_eq!(quota(2).unwrap().throttled_seconds(), Some(2.5));
        assert_eq!([1, 2, 3].map(|levels| room(&all[..levels])), [None, Some(800), Some(500)]);
    }

    #[test]
    fn a_disk_has_the_tightest_of_its_own_limits_in_either_version() {
        let [own, above, old] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let write = |group: &tempfile::TempDir, file, text| std::fs::write(group.path().join(file), text).unwrap();
        write(&own, "io.max", "8:16 rbps=1 wbps=1 riops=1 wiops=1\n8:1 rbps=900 wbps=max riops=50 wiops=max\n");
        write(&above, "io.max", "8:1 rbps=700 wbps=max riops=max wiops=max\n");
        write(&old, "blkio.throttle.write_iops_device", "8:16 1\n8:1 120\n");
        let groups = [&own, &above, &old].map(|group| group.path().to_path_buf());
        let throttles = [Throttle::READ_BYTES, Throttle::READS, Throttle::WRITE_BYTES, Throttle::WRITES];
        assert_eq!(throttles.map(|throttle| throttle.tightest(&groups, "8:1")), [Some(700), Some(50), None, Some(120)]);
    }
}
