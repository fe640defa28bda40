//! Finds, through sysfs, the disks under a file and the readahead setting that governs it.

use super::activity::Look;
use super::cgroup::Throttle;
use super::mounts::Mount;
use super::{paths_in, read_selected, read_value, virtual_disks, whole_disk};
use crate::exit::{refusal, refused};
use crate::record::{DiskFacts, FilesystemFacts, IoLimits};
use crate::remedy::{Flag, Remedy};
use crate::units::{KIB, SECTOR, size_text};
use anyhow::{Context, Result};
use rustix::fs::{AtFlags, StatxFlags, major, minor};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const RAW: &str = FilesystemFacts::RAW;
const DROP_FLUSHES: [&str; 4] = ["nobarrier", "barrier=0", "volatile", "fsync=volatile"];
/// ext3 and ext4 commit their journal this often, unless a mount option says otherwise.
const JOURNAL_COMMIT_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Default)]
pub struct Filesystem {
    pub kind: String,
    pub mount_point: PathBuf,
    pub block_size: u64,
    /// The sysfs directory of its backing device info, which holds readahead and dirty limits.
    pub bdi: Option<PathBuf>,
    /// The sysfs directories of the whole disks under it; of the top one, where they are stacked.
    pub disks: Vec<PathBuf>,
    pub journal_commit_seconds: Option<f64>,
    /// The mount option that discards flushes, or the kind of an overlay's layer that lives in memory.
    pub flush_option: Option<String>,
}

impl Filesystem {
    pub fn of(path: &Path) -> Result<Self> {
        Self::find(path).with_context(|| format!("cannot find the filesystem of {}", path.display()))
    }

    fn find(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        let mount = Mount::of(&path)?.context("it is on no known mount")?;
        let mut flush_option = DROP_FLUSHES.into_iter().find(|option| mount.has_option(option)).map(String::from);
        let (bdi, disks) = if mount.kind == "overlay"
            && let Some(real) = mount.real_file(&path)
        {
            let layer = Self::of(&real)?;
            if flush_option.is_none() {
                flush_option = if layer.is_memory() { Some(layer.kind) } else { layer.flush_option };
            }
            (layer.bdi, layer.disks)
        } else {
            let source = mount.source.canonicalize().ok();
            let device = path.metadata()?.dev();
            backing(Path::new("/sys"), &mount.kind, (major(device), minor(device)), source.as_deref())
        };
        let commit = mount.values("commit=").find_map(|seconds| str::from_utf8(seconds).ok()?.parse().ok());
        let journal_commit_seconds = match mount.kind.as_str() {
            "ext3" | "ext4" => Some(commit.unwrap_or(JOURNAL_COMMIT_SECONDS)),
            _ => None,
        };
        Ok(Self {
            kind: mount.kind,
            mount_point: mount.point,
            block_size: rustix::fs::statvfs(&path)?.f_frsize,
            bdi,
            disks,
            flush_option,
            journal_commit_seconds,
        })
    }

    /// A block device that is read as it is.
    pub fn raw(path: &Path, device: u64) -> Self {
        let (bdi, disks) = backing(Path::new("/sys"), RAW, (major(device), minor(device)), None);
        let block_size =
            disks.first().and_then(|disk| read_value(disk.join("queue/logical_block_size"))).unwrap_or(SECTOR);
        Self { kind: RAW.into(), mount_point: path.into(), block_size, bdi, disks, ..Self::default() }
    }

    /// Only the backing device and the disks, for a path that may lead into another mount namespace.
    pub fn beneath(path: &Path) -> Option<Self> {
        let device = path.metadata().ok()?.dev();
        let (bdi, disks) = backing(Path::new("/sys"), "", (major(device), minor(device)), None);
        if bdi.is_some() {
            return Some(Self { bdi, disks, ..Self::default() });
        }
        // On btrfs or an overlay the device's number leads nowhere. The mount does, if it is here too.
        let here = path.canonicalize().ok()?;
        if here.metadata().ok()?.dev() != device {
            return None;
        }
        Self::of(&here).ok()
    }

    pub fn shares_readahead(&self, other: &Self) -> bool {
        self.bdi.is_some() && self.bdi == other.bdi
    }

    /// Whether a load on one is a load on the other, as with two logical volumes of the same disks.
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.shares_readahead(other) || !bottom_disks(&self.disks).is_disjoint(&bottom_disks(&other.disks))
    }

    pub fn device_name(&self) -> String {
        self.facts().device_name()
    }

    /// The size of its disks together, if it has any.
    pub fn disk_bytes(&self) -> Option<u64> {
        self.disks.iter().filter_map(|disk| size_of_disk(disk)).reduce(u64::saturating_add)
    }

    pub fn is_memory(&self) -> bool {
        matches!(self.kind.as_str(), "tmpfs" | "ramfs" | "devtmpfs")
    }

    /// The flushes that its disks have had since boot, if they all have a write-back cache and count them.
    pub fn device_flushes(&self) -> Option<u64> {
        if self.disks.is_empty() {
            return None;
        }
        let mut flushes = 0;
        for disk in &self.disks {
            if read_value::<String>(disk.join("queue/write_cache"))? != "write back" {
                return None;
            }
            flushes += Look::with_true_flushes(disk)?.flushes?;
        }
        Some(flushes)
    }

    /// Whether all its disks say that they have no cache to flush.
    pub fn is_write_through(&self) -> Option<bool> {
        if self.disks.is_empty() {
            return None;
        }
        for disk in &self.disks {
            if read_value::<String>(disk.join("queue/write_cache"))? != "write through" {
                return Some(false);
            }
        }
        Some(true)
    }

    /// The multiple that direct I/O needs for offsets and lengths; `None` if the file cannot do it.
    pub fn direct_alignment(&self, file: &std::fs::File) -> Option<u64> {
        if let Ok(stat) = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
            && stat.stx_mask & StatxFlags::DIOALIGN.bits() != 0
        {
            return if stat.stx_dio_offset_align > 0 { Some(stat.stx_dio_offset_align.into()) } else { None };
        }
        // The kernel does not say, so this takes a size that suits every common disk, or the largest sector.
        let sectors = self.disks.iter().filter_map(|disk| read_value(disk.join("queue/logical_block_size")));
        let alignment = sectors.fold(4 * KIB, u64::max);
        // btrfs turns anything finer than its own blocks into buffered I/O.
        Some(if self.kind == "btrfs" { alignment.max(self.block_size) } else { alignment })
    }

    /// A path to the readahead that survives a reboot. It names a btrfs volume by its UUID, since its number changes at each mount.
    fn lasting_readahead_file(&self) -> Option<PathBuf> {
        let file = self.readahead_file().ok()?;
        if self.kind == "btrfs" {
            for volume in paths_in("/sys/fs/btrfs") {
                let by_uuid = volume.join("bdi/read_ahead_kb");
                if by_uuid.canonicalize().ok() == file.canonicalize().ok() {
                    return Some(by_uuid);
                }
            }
        }
        Some(file)
    }

    pub fn has_fua(&self) -> bool {
        self.disks.iter().any(|disk| read_value::<u8>(disk.join("queue/fua")) == Some(1))
    }

    pub fn readahead_file(&self) -> Result<PathBuf> {
        let why = match self.kind.as_str() {
            "zfs" => "ZFS prefetches by itself; see its zfs_prefetch_disable parameter",
            "overlay" => "its layers cannot be seen from here; run on the host, or on a mounted volume",
            _ if self.is_memory() => "it lives in memory; put the data on a disk",
            _ => "the kernel shows no backing device for it",
        };
        let missing =
            || refusal!("no readahead setting governs the {} at {}: {why}", self.kind, self.mount_point.display());
        self.bdi.as_ref().map(|bdi| bdi.join("read_ahead_kb")).ok_or_else(missing)
    }

    pub fn readahead(&self) -> Option<u64> {
        Some(read_value::<u64>(self.readahead_file().ok()?)? * KIB)
    }

    pub fn facts(&self) -> FilesystemFacts {
        FilesystemFacts {
            kind: self.kind.clone(),
            mount_point: self.mount_point.display().to_string(),
            block_size: self.block_size,
            readahead: self.readahead(),
            readahead_file: self.lasting_readahead_file().map(|file| file.display().to_string()),
            devices: self.disks.iter().map(|disk| disk_facts(disk)).collect(),
            directories: Vec::new(),
        }
    }
}

fn size_of_disk(disk: &Path) -> Option<u64> {
    read_value::<u64>(disk.join("size")).map(|sectors| sectors.saturating_mul(SECTOR))
}

fn disk_facts(disk: &Path) -> DiskFacts {
    let queue = |name: &str| read_value::<u64>(disk.join("queue").join(name));
    DiskFacts {
        name: disk.file_name().unwrap_or_default().to_string_lossy().into(),
        model: read_value(disk.join("device/model")),
        bytes: size_of_disk(disk),
        mapper_name: read_value(disk.join("dm/name")),
        identity: ["md/uuid", "wwid", "device/wwid", "serial"].into_iter().find_map(|attribute| {
            // udev would take other characters for a pattern, or for the end of the value.
            let is_plain = |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || " ._-:".contains(c));
            Some((attribute.into(), read_value(disk.join(attribute)).filter(is_plain)?))
        }),
        scheduler: read_selected(disk.join("queue/scheduler")),
        rotational: queue("rotational").map(|flag| flag == 1),
        max_request_bytes: queue("max_sectors_kb").map(|kib| kib * KIB),
        queue_requests: queue("nr_requests"),
        optimal_request_bytes: queue("optimal_io_size").filter(|&bytes| bytes > 0),
        is_virtual: virtual_disks::is_virtual(disk),
        cgroup_limits: cgroup_limits(disk),
    }
}

fn cgroup_limits(disk: &Path) -> Option<IoLimits> {
    let limits = IoLimits {
        read_bytes_per_s: cgroup_limit(disk, Throttle::READ_BYTES),
        read_iops: cgroup_limit(disk, Throttle::READS),
        write_bytes_per_s: cgroup_limit(disk, Throttle::WRITE_BYTES),
        write_iops: cgroup_limit(disk, Throttle::WRITES),
    };
    if limits == IoLimits::default() { None } else { Some(limits) }
}

/// The disks at the bottom of these, however they are stacked.
fn bottom_disks(disks: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut bottom = BTreeSet::new();
    for disk in disks {
        let members: Vec<PathBuf> = paths_in(disk.join("slaves")).iter().filter_map(|path| whole_disk(path)).collect();
        if members.is_empty() {
            bottom.insert(disk.clone());
        }
        bottom.extend(bottom_disks(&members));
    }
    bottom
}

/// A stacked device is bound by its own limit, and by those of the disks under it together.
fn cgroup_limit(disk: &Path, throttle: Throttle) -> Option<u64> {
    let own = throttle.on(&read_value::<String>(disk.join("dev"))?);
    let members: BTreeSet<PathBuf> = paths_in(disk.join("slaves")).iter().filter_map(|path| whole_disk(path)).collect();
    if members.is_empty() {
        return own;
    }
    let mut together: u64 = 0;
    for member in &members {
        let Some(limit) = cgroup_limit(member, throttle) else { return own };
        together = together.saturating_add(limit);
    }
    Some(together.min(own.unwrap_or(u64::MAX)))
}

/// The directories in `sys` of a filesystem's backing device info, and of its whole disks.
fn backing(
    sys: &Path,
    kind: &str,
    (major, minor): (u32, u32),
    source: Option<&Path>,
) -> (Option<PathBuf>, Vec<PathBuf>) {
    let bdi = |name: &str| Some(sys.join("class/bdi").join(name)).filter(|bdi| bdi.exists());
    let linked_bdi = |owner: &Path| bdi(owner.join("bdi").canonicalize().ok()?.file_name()?.to_str()?);
    let numbers = format!("{major}:{minor}");
    if kind == "btrfs" {
        // btrfs has a readahead of its own, and device numbers that name no disk.
        let member = source.and_then(Path::file_name).unwrap_or("unknown".as_ref());
        let Some(volume) =
            paths_in(sys.join("fs/btrfs")).into_iter().find(|volume| volume.join("devices").join(member).exists())
        else {
            return (None, Vec::new());
        };
        return (
            linked_bdi(&volume),
            paths_in(volume.join("devices")).iter().filter_map(|device| whole_disk(device)).collect(),
        );
    }
    match whole_disk(&sys.join("dev/block").join(&numbers)) {
        Some(disk) if kind == "fuseblk" => (bdi(&format!("{numbers}-fuseblk")), vec![disk]),
        Some(disk) => (linked_bdi(&disk), vec![disk]),
        None if kind == "zfs" => (None, Vec::new()),
        None => (bdi(&numbers), Vec::new()),
    }
}

pub fn free_bytes(directory: &Path) -> Result<u64> {
    let stat = rustix::fs::statvfs(directory)
        .with_context(|| format!("cannot check the free space in {}", directory.display()))?;
    Ok(stat.f_bavail.saturating_mul(stat.f_frsize))
}

pub fn check_free_space(directory: &Path, bytes: u64) -> Result<()> {
    let free = free_bytes(directory)?;
    if bytes > free {
        let cause = format!(
            "not enough free space in {}: {} needed, {} free",
            directory.display(),
            size_text(bytes),
            size_text(free)
        );
        return Err(refused(
            cause,
            [Remedy::plain("choose another directory"), Remedy::plain("free some space"), Flag::Size.lower()],
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::create_dir_all;

    /// The kinds of device that the test machine's kernel may be unable to make.
    #[test]
    fn stacked_and_network_filesystems_use_their_own_setting() {
        let root = tempfile::tempdir().unwrap();
        let sys = root.path();
        create_dir_all(sys.join("dev/block")).unwrap();
        create_dir_all(sys.join("class/bdi/0:53")).unwrap();
        for (disk, numbers) in [("dm-0", "252:0"), ("md0", "9:0")] {
            create_dir_all(sys.join("class/bdi").join(numbers)).unwrap();
            create_dir_all(sys.join("devices").join(disk).join("slaves/sda")).unwrap();
            std::os::unix::fs::symlink(sys.join("class/bdi").join(numbers), sys.join("devices").join(disk).join("bdi"))
                .unwrap();
            std::os::unix::fs::symlink(sys.join("devices").join(disk), sys.join("dev/block").join(numbers)).unwrap();
        }
        let bdi = |kind, numbers| backing(sys, kind, numbers, None).0;
        assert_eq!(bdi("xfs", (252, 0)), Some(sys.join("class/bdi/252:0")));
        assert_eq!(bdi("ext4", (9, 0)), Some(sys.join("class/bdi/9:0")));
        assert_eq!(bdi("nfs4", (0, 53)), Some(sys.join("class/bdi/0:53")));
        assert_eq!(bdi("zfs", (0, 53)), None);
        assert_eq!(bdi("tmpfs", (0, 24)), None);
    }

    #[test]
    fn logical_volumes_share_the_disks_under_them_but_not_their_readahead() {
        let sys = tempfile::tempdir().unwrap();
        let sys = sys.path().canonicalize().unwrap();
        for partition in ["sda/sda1", "sda/sda2", "sdb/sdb1", "sdc/sdc1"] {
            create_dir_all(sys.join(partition).join("partition")).unwrap();
        }
        let stacks =
            [("md0", "sda/sda1"), ("md0", "sdb/sdb1"), ("dm-0", "md0"), ("dm-1", "sda/sda2"), ("dm-2", "sdc/sdc1")];
        for (number, (above, member)) in stacks.into_iter().enumerate() {
            create_dir_all(sys.join(above).join("slaves")).unwrap();
            std::os::unix::fs::symlink(sys.join(member), sys.join(above).join(format!("slaves/{number}"))).unwrap();
        }
        let on =
            |disk: &str| Filesystem { disks: vec![sys.join(disk)], bdi: Some(disk.into()), ..Filesystem::default() };
        let shares = ["dm-0", "dm-1", "sdb", "dm-2"].map(|other| on("dm-0").shares_storage(&on(other)));
        assert_eq!(shares, [true, true, true, false]);
        assert!(!on("dm-0").shares_readahead(&on("dm-1")));
    }
}
