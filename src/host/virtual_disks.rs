//! Tells from sysfs whether a disk is virtual or a cloud's. Such a disk may be fast only while it has credit.

use super::{paths_in, read_value, whole_disk};
use std::path::Path;

/// The starts of names in a disk's path: the buses of hypervisors, the transports of networks, and virtual drivers.
const IN_PATH: [&str; 12] =
    ["virtio", "vbd-", "vmbus", "msft1000", "session", "nvme-fabrics", "loop", "nbd", "rbd", "ublk", "drbd", "xvd"];

/// Words in the vendor or the model of a disk that poses as SCSI, SATA or NVMe.
const IN_NAME: [&str; 13] = [
    "amazon",
    "google",
    "nvme_card",
    "persistentdisk",
    "msft",
    "microsoft",
    "virtual",
    "vmware",
    "qemu",
    "vbox",
    "alibaba",
    "blockvolume",
    "nutanix",
];

/// `disk` is the sysfs directory of a whole disk. An array or a logical volume is virtual if any disk under it is.
pub fn is_virtual(disk: &Path) -> bool {
    for component in disk {
        let name = component.to_string_lossy().to_lowercase();
        if IN_PATH.iter().any(|start| name.starts_with(start)) {
            return true;
        }
    }
    for file in ["device/vendor", "device/model"] {
        let name = read_value::<String>(disk.join(file)).unwrap_or_default().to_lowercase();
        if IN_NAME.iter().any(|word| name.contains(word)) {
            return true;
        }
    }
    paths_in(disk.join("slaves")).iter().filter_map(|member| whole_disk(member)).any(|member| is_virtual(&member))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cloud_disks_are_told_from_real_ones_also_under_a_logical_volume() {
        let sys = tempfile::tempdir().unwrap();
        let disks = [
            ("pci0000:00/0000:00:04.0/nvme/nvme0/nvme0n1", "Amazon Elastic Block Store", true),
            ("pci0000:00/0000:00:05.0/virtio2/block/vda", "", true),
            ("vbd-51712/block/xvda", "", true),
            ("LNXSYSTM:00/VMBUS:01/host1/target1:0:0/1:0:0:0/block/sdc", "Virtual Disk", true),
            ("platform/host3/session1/target3:0:0/3:0:0:1/block/sdd", "LUN C-Mode", true),
            ("pci0000:00/0000:00:06.0/nvme/nvme1/nvme1n1", "Samsung SSD 990 PRO 2TB", false),
            ("pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0/block/sda", "ST4000NM0035", false),
        ];
        for (number, (path, model, expected)) in disks.into_iter().enumerate() {
            let disk = sys.path().join(path);
            std::fs::create_dir_all(disk.join("device")).unwrap();
            std::fs::write(disk.join("device/model"), model).unwrap();
            let above = sys.path().join(format!("virtual/block/dm-{number}"));
            std::fs::create_dir_all(above.join("slaves")).unwrap();
            std::os::unix::fs::symlink(&disk, above.join("slaves/member")).unwrap();
            assert_eq!([is_virtual(&disk), is_virtual(&above)], [expected; 2], "{path}");
        }
    }
}
