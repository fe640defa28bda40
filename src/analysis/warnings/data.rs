//! Whether the data was fit to measure: written, large enough, and idle.

use super::largest_share;
use crate::analysis::summary::read_from_storage;
use crate::analysis::warner::Warner;
use crate::record::{Case, Code, FilesystemFacts, Record, Trial};
use crate::remedy::Remedy;
use crate::settings::Cache;
use crate::units::{GIB, MIB, counted, percent, size_text};

/// Drives and controllers have caches up to about this size.
pub const SMALL_DATASET: u64 = GIB;
/// Holes or writes below this share of the data do not show in the rate.
const NEGLIGIBLE: f64 = 0.01;
/// Any busy server writes a little. More than this is worth a warning, however large the table.
const BACKGROUND_WRITES: u64 = 16 * MIB;

fn negligible_bytes(trial: &Trial) -> u64 {
    (NEGLIGIBLE * trial.bytes as f64) as u64
}

/// The largest count in any trial, or 0.
fn most(case: &Case, count: impl Fn(&Trial) -> Option<u64>) -> u64 {
    case.trials.iter().filter_map(count).max().unwrap_or(0)
}

/// Whether the data may never have been written, with no way to tell. Only a filesystem knows which blocks were. A raw
/// device may make up random bytes for the others, and those look like encrypted or compressed data.
pub fn may_be_unwritten(record: &Record) -> bool {
    record.machine.filesystems.iter().any(|filesystem| filesystem.kind == FilesystemFacts::RAW)
        || record.parts.iter().any(may_be_unwritten)
}

pub fn check(case: &Case, record: &Record, warner: &mut Warner) {
    let mut warn = |code, cause: String, remedy: &str| warner.warn(code, cause, &[Remedy::plain(remedy)]);
    if let Some(share) = largest_share(case, |_, data| Some((data.sparse_bytes?, data.extent_bytes?)))
        && share > NEGLIGIBLE
    {
        let cause = format!(
            "The rate may be too high, because {} of the data is holes or zeros, which the disk does not really read",
            percent(share)
        );
        warn(Code::SparseData, cause, "use written data, such as `seqscan generate` makes");
    } else if may_be_unwritten(record) && case.rate().is_some() {
        let cause = "The rate may be too high: a cloud or thin volume can make up the blocks that were never written, \
                     and a raw device does not show which those are";
        warn(Code::MaybeUnwritten, cause.into(), "rely on it only if all that was read has been written");
    }
    let wants_storage = case.settings.cache() == Cache::Cold || read_from_storage(case);
    if record.dataset.bytes < SMALL_DATASET && case.rate().is_some() && wants_storage {
        let size = size_text(record.dataset.bytes);
        let cause = format!("The figures may be too good: {size} fits in the cache of a drive, controller or host");
        warn(Code::SmallDataset, cause, "use several GiB");
    }
    if let Some(server) = case.settings.postgres()
        && record.dataset.bytes < server.bytes_for_all().min(server.table_bytes)
    {
        let cause = format!(
            "The rate may be off: {} is too little to give each of {} processes a chunk of {}, so theirs were smaller",
            size_text(record.dataset.bytes),
            server.processes(),
            size_text(server.chunk_bytes())
        );
        warn(Code::ShortSample, cause, &format!("use at least {}", size_text(server.bytes_for_all())));
    }
    let changed = most(case, |trial| Some(trial.data()?.changed_files));
    if changed > 0 {
        let cause = format!("{} grew, shrank or vanished during the run", counted(changed, "file"));
        warn(Code::DataChanged, cause, "use idle data for figures that repeat");
    }
    // A file that ends within a page has been reported as damage.
    let flaws = record.dataset.verification.as_ref().map_or(0, |files| files.flaw_count);
    let unverified = most(case, |trial| trial.pages()?.unverified_pages);
    if unverified > flaws {
        let cause = format!("{} could not be verified, because the files were changing", counted(unverified, "page"));
        warn(Code::UnverifiedPages, cause, "scan again");
    }
    let dirty = most(case, |trial| trial.data()?.dirty_bytes.filter(|&bytes| bytes > negligible_bytes(trial)));
    if dirty > 0 {
        let cause = format!(
            "The rate may be too low: {} of the data was dirty, and a direct read writes that back as it goes",
            size_text(dirty)
        );
        warn(Code::DirtyData, cause, "scan after a checkpoint");
    }
    let written = most(case, notable_server_writes);
    if written > 0 {
        let cause =
            format!("The server wrote {} during a trial, for hint bits or for other sessions", size_text(written));
        warn(Code::DirtiedPages, cause, "VACUUM the table and measure again");
    }
}

fn notable_server_writes(trial: &Trial) -> Option<u64> {
    let server = trial.server()?;
    let bytes = server.dirtied_bytes.max(server.wal_bytes)?;
    (bytes > negligible_bytes(trial).min(BACKGROUND_WRITES)).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Counts, DataState, Kind};
    use crate::settings::ReadSettings;

    #[test]
    fn a_raw_device_without_zeros_may_still_be_unwritten() {
        let warned = |kind: &str, zeros| {
            let data = DataState { extent_bytes: Some(GIB), sparse_bytes: Some(zeros), ..DataState::default() };
            let counts = Counts::Read { data, pages: Default::default(), devices: Vec::new() };
            let trials = vec![Trial { bytes: GIB, seconds: 1.0, counts, ..Trial::default() }];
            let mut record = Record::of(Kind::Scan);
            record.cases = vec![Case { trials, ..Case::labelled(None, ReadSettings::default()) }];
            record.machine.filesystems = vec![FilesystemFacts { kind: kind.into(), ..FilesystemFacts::default() }];
            crate::analysis::derive(&mut record);
            [Code::MaybeUnwritten, Code::SparseData].map(|code| record.cases[0].warns(code))
        };
        assert_eq!(warned("raw device", 0), [true, false]);
        assert_eq!(warned("raw device", GIB / 2), [false, true]);
        assert_eq!(warned("xfs", 0), [false, false]);
    }
}
