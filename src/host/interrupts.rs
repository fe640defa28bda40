//! Which CPU a disk's completions arrive on.

use super::{paths_in, read_value};
use std::path::Path;

/// An interrupt line with this share of its controller's interrupts is the one that carries the completions.
const NEARLY_ALL: f64 = 0.9;

/// The one CPU that hears of every request that finishes on the disk at this sysfs directory. `None` if there is no such
/// CPU: a disk with a queue for each CPU answers whichever asked, and a loop or mapped device has no interrupts.
pub fn completion_cpu(disk: &Path) -> Option<usize> {
    completion_cpu_under(Path::new("/"), disk)
}

fn completion_cpu_under(root: &Path, disk: &Path) -> Option<usize> {
    if paths_in(disk.join("mq")).len() != 1 {
        return None;
    }
    let controller = disk.ancestors().find(|directory| directory.join("msi_irqs").is_dir())?;
    let mut lines = Vec::new();
    for line in paths_in(controller.join("msi_irqs")) {
        let number = line.file_name()?.to_owned();
        let on_each_cpu: String = read_value(root.join("sys/kernel/irq").join(&number).join("per_cpu_count"))?;
        let count: u64 = on_each_cpu.split(',').filter_map(|count| count.parse::<u64>().ok()).sum();
        lines.push((count, number));
    }
    let total: u64 = lines.iter().map(|(count, _)| count).sum();
    let (count, busiest) = lines.into_iter().max()?;
    if count as f64 <= NEARLY_ALL * total as f64 {
        return None;
    }
    // A list or a range of CPUs is not a number, and names no one CPU.
    read_value(root.join("proc/irq").join(busiest).join("effective_affinity_list"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is given by its counts and its CPUs.
    fn cpu_of(queues: usize, lines: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        for queue in 0..queues {
            write(format!("pci/virtio1/block/vda/mq/{queue}/nr_tags"), "256");
        }
        for (number, (counts, cpus)) in (35..).zip(lines) {
            write(format!("pci/msi_irqs/{number}"), "msix");
            write(format!("sys/kernel/irq/{number}/per_cpu_count"), counts);
            write(format!("proc/irq/{number}/effective_affinity_list"), cpus);
        }
        completion_cpu_under(root.path(), &root.path().join("pci/virtio1/block/vda"))
    }

    #[test]
    fn a_cpu_is_named_only_if_it_takes_every_completion() {
        assert_eq!(cpu_of(1, &[("1,0", "0"), ("20,9000", "1")]), Some(1));
        assert_eq!(cpu_of(2, &[("1,0", "0"), ("20,9000", "1")]), None);
        assert_eq!(cpu_of(1, &[("5000,0", "0"), ("0,9000", "1")]), None);
        assert_eq!(cpu_of(1, &[("4000,5000", "0-1")]), None);
        assert_eq!(cpu_of(1, &[("0,0", "0")]), None);
        assert_eq!(cpu_of(1, &[]), None);
    }
}
