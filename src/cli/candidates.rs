//! Opens the records of a comparison, on every core.

use crate::analysis::{self, purchase};
use crate::exit::refuse;
use crate::record::{self, Candidate, Kind, Run};
use crate::units::size_text;
use crate::{interrupt, limits};
use anyhow::Result;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// The comparison holds all the records, and must itself stay small enough to be opened again.
const WHOLE_RECORDS_BYTES: u64 = limits::RECORD_BYTES / 2;
/// Each holds a whole record in memory.
const MOST_THREADS: usize = 4;

fn open(path: &Path, run: &Run) -> Result<Candidate> {
    let record = record::load(path)?;
    let has_rate = record.trials().any(|trial| trial.mb_per_s().or(trial.requests_per_s()).is_some());
    let has_readings = record.watch.as_ref().is_some_and(|watch| !watch.periods.is_empty());
    // A volume that failed before its first trial has no rate, but it is unfit, and has to fail the gate.
    let has_failed = record.device_error && (run.fail_slower.is_some() || record.kind() == Kind::Checkup);
    if record.kind() == Kind::Compare || !(has_rate || has_readings || has_failed) {
        refuse!("{} holds no measured rate; give the record of a run that measured one", path.display());
    }
    Ok(Candidate {
        label: record.label.clone(),
        stated_price: record.price.clone(),
        record: Some(record.into()),
        ..Candidate::default()
    })
}

/// `whole_bytes` counts the records that could not be abridged.
fn open_abridged(path: &Path, run: &Run, whole_bytes: &AtomicU64) -> Result<Candidate> {
    let mut candidate = open(path, run)?;
    if let Some(record) = candidate.record.as_deref_mut().filter(|record| record.kind() == Kind::Checkup) {
        analysis::derive(record);
        purchase::abridge(&mut candidate, run);
        return Ok(candidate);
    }
    let bytes = record::check_size(path, limits::RECORD_BYTES)?;
    if whole_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > WHOLE_RECORDS_BYTES {
        refuse!("the limit is {} of records that are not checkups; compare fewer", size_text(WHOLE_RECORDS_BYTES));
    }
    Ok(candidate)
}

pub fn open_all(paths: &[PathBuf], run: &Run) -> Result<Vec<Candidate>> {
    let mut bytes = 0;
    for path in paths {
        bytes += record::check_size(path, limits::RECORD_BYTES)?;
    }
    if paths.len() == 1 || bytes <= WHOLE_RECORDS_BYTES {
        return paths.iter().map(|path| open(path, run)).collect();
    }
    if bytes > limits::COMPARED_BYTES {
        refuse!("the limit is {} of records in all; compare fewer", size_text(limits::COMPARED_BYTES));
    }
    let threads = std::thread::available_parallelism()?.get().min(MOST_THREADS);
    let whole_bytes = AtomicU64::new(0);
    let open_share = |share: &[PathBuf]| -> Result<Vec<Candidate>> {
        share.iter().map(|path| interrupt::check().and_then(|()| open_abridged(path, run, &whole_bytes))).collect()
    };
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for share in paths.chunks(paths.len().div_ceil(threads)) {
            workers.push(interrupt::spawn(scope, || open_share(share))?);
        }
        let mut candidates = Vec::new();
        for worker in workers {
            candidates.extend(worker.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(candidates)
    })
}
