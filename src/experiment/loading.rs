//! Finds out whether a volume is still loading, and gets a part of it ready to be measured as it will be afterwards.

use super::lab::Lab;
use super::loads;
use super::options::DataChoice;
use crate::dataset::total_bytes;
use crate::exit;
use crate::plan::extents::FOLIO;
use crate::record::FirstReads;
use crate::settings::{Auto, Bounds, Io, ReadSettings};
use crate::units::MIB;
use crate::volume::Volume;
use crate::workload::first_reads;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The search for a file beside the sample looks at no more entries than this, since a directory may hold millions.
const MOST_ENTRIES: usize = 2000;
/// In a smaller file, the pages that are tried would lie in blocks that the ones before them have fetched.
const LEAST_FILE: u64 = 64 * MIB;

/// The data that a run was asked to read.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    /// Files or devices of the user's.
    Named(&'a [PathBuf]),
    /// A sample, which stands for all of its volume.
    Sample,
}

/// One reader, so that what it has read by any time is the start of the data.
fn loader(lab: &mut Lab, volume: &Volume) -> ReadSettings {
    let scan = loads::fastest_scan(lab, volume);
    let depth = loads::ample_depth(scan.block_size).min(volume.most_depth(&scan));
    ReadSettings { depth, auto: Auto::default(), ..scan }
}

/// The paths that have to be read once, their size, and whether they are devices.
fn to_read(volume: &Volume, data: Data) -> (Vec<String>, Option<u64>, bool) {
    if let Data::Named(paths) = data {
        let paths = paths.iter().map(|path| std::path::absolute(path).unwrap_or(path.clone()).display().to_string());
        return (paths.collect(), Some(total_bytes(&volume.dataset.spans)), false);
    }
    let filesystem = &volume.filesystems[0];
    match filesystem.disk_bytes() {
        Some(bytes) => {
            (filesystem.facts().devices.iter().map(|disk| format!("/dev/{}", disk.name)).collect(), Some(bytes), true)
        }
        None => (vec![filesystem.mount_point.display().to_string()], None, false),
    }
}

/// Notes in the record if the scanner's data is still loading. It gives the seconds that a page takes once it is loaded.
fn look(lab: &mut Lab, scanner: &mut Scanner, data: Data) -> Result<Option<f64>> {
    if scanner.volume.devices.is_empty() || scanner.volume.supports(Io::Direct).is_err() {
        return Ok(None);
    }
    let times = first_reads::time_pages(scanner)?;
    if times.is_loading {
        lab.observer.progress(0.0, "timing first reads");
        let scan = loader(lab, &scanner.volume);
        let [first, second] = first_reads::time_large_reads(scanner, &scan)?;
        let (paths, bytes, are_devices) = to_read(&scanner.volume, data);
        let names: Vec<&str> = scanner.volume.devices.iter().map(|device| device.name.as_str()).collect();
        lab.record.first_reads.push(FirstReads {
            device: names.join("+"),
            first_us: times.first_us,
            second_us: times.second_us,
            first,
            second,
            engine: scan.engine,
            block_size: scan.block_size,
            depth: scan.depth,
            paths,
            bytes,
            are_devices,
            loaded_bytes: None,
        });
    }
    Ok(Some(times.second_us / 1e6))
}

/// For a run that has to read all that it was given, and so can only say that the data is still loading.
pub fn mention(lab: &mut Lab, scanner: &mut Scanner, data: Data) -> Result<()> {
    // Without a warm-up or with a pace, a run makes no reads but those that were asked for.
    let is_paced = lab.record.cases.iter().any(|case| case.settings.max_rate().is_some());
    if lab.record.part.is_some() || !lab.options.warms_up() || is_paced {
        return Ok(());
    }
    match look(lab, scanner, data) {
        // A limit of the host is for the run's own trials to meet and explain.
        Err(error) if exit::is_foreseen(&error) => Ok(()),
        looked => looked.map(drop),
    }
}

/// The largest file near the top of a directory, on its own filesystem and outside the sample.
fn largest_file(directory: &Path, sample: &Path) -> Option<PathBuf> {
    let device = directory.metadata().ok()?.dev();
    let mut largest = None;
    let mut most_bytes = LEAST_FILE;
    let mut unlisted = VecDeque::from([directory.to_path_buf()]);
    let mut entries_left = MOST_ENTRIES;
    while let Some(directory) = unlisted.pop_front() {
        for entry in directory.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.dev() != device || Some(&*entry.file_name()) == sample.file_name() {
                continue;
            }
            if metadata.is_dir() {
                unlisted.push_back(entry.path());
            } else if metadata.is_file() && metadata.len() > most_bytes {
                most_bytes = metadata.len();
                largest = Some(entry.path());
            }
        }
    }
    largest
}

/// A sample has just been written, so it is never slow to load. A file that was there before it shows what the rest is.
pub fn look_beside_sample(lab: &mut Lab, directory: &Path, sample: &Path, choice: DataChoice) -> Result<()> {
    if !lab.record.first_reads.is_empty() {
        return Ok(());
    }
    let Some(file) = largest_file(directory, sample) else { return Ok(()) };
    let looked = choice
        .volume(&[file])
        .and_then(|volume| look(lab, &mut Scanner::new(volume, Coverage::Whole, false)?, Data::Sample));
    for device in &mut lab.record.first_reads {
        device.loaded_bytes = Some(0);
    }
    match looked {
        Err(error) if exit::is_device_error(&error) => Err(error),
        // Nobody named this file, so it is no reason to stop if it cannot be read. An interrupt is noticed again later.
        _ => Ok(()),
    }
}

/// What a run goes on with.
pub struct Readied {
    /// Where the data is still loading, this keeps to the part that has been read.
    pub choice: DataChoice,
    /// The seconds that one page takes on the slowest device.
    pub page_seconds: f64,
}

/// Reads the start of each device that is still loading, within `patience` for them all.
pub fn ready(lab: &mut Lab, path: &PathBuf, data: Data, choice: DataChoice, patience: Duration) -> Result<Readied> {
    let mut readied = Readied { choice, page_seconds: 0.0 };
    let devices = lab.record.run.data_devices.clone();
    for device in &devices {
        let volume = choice.volume(std::slice::from_ref(path))?.only(device);
        let all_bytes = total_bytes(&volume.dataset.spans);
        let mut scanner = Scanner::new(volume, Coverage::Whole, false)?;
        let known = lab.record.first_reads.len();
        let page_seconds = look(lab, &mut scanner, data)?;
        readied.page_seconds = readied.page_seconds.max(page_seconds.unwrap_or(0.0));
        if lab.record.first_reads.len() == known {
            continue;
        }
        lab.observer.progress(0.0, "reading the data once");
        let scan = loader(lab, &scanner.volume).into();
        let bounds = Bounds { time: Some(patience / devices.len() as u32), ..Bounds::default() };
        let mut loaded = scanner.measure(&scan, bounds, 0)?.bytes;
        if loaded < all_bytes {
            loaded -= loaded % FOLIO;
            readied.choice = readied.choice.first_bytes(loaded);
        }
        lab.record.first_reads[known].loaded_bytes = Some(loaded);
    }
    Ok(readied)
}
