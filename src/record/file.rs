//! Opens saved records.

use super::saved::SavedSettings;
use super::{FORMAT, Record, Watch, upgrade};
use crate::exit::{refusal, refuse};
use crate::limits;
use crate::units::size_text;
use anyhow::Result;
use serde::Deserialize;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// No trial that moved data can have been shorter than the clock's resolution.
const SHORTEST_SECONDS: f64 = 1e-9;

/// Gives `None` if the file holds more than `limit` bytes.
fn read_bytes(path: &Path, limit: u64) -> std::io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > limit {
        return Ok(None);
    }
    // A pipe has no length, so the read is limited too.
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

fn too_large(path: &Path, limit: u64) -> anyhow::Error {
    refusal!("{} is larger than the limit of {}; check that it is the right file", path.display(), size_text(limit))
}

/// Gives a file's length, or refuses it before any file has been read. Reading it will show what else is wrong.
pub fn check_size(path: &Path, limit: u64) -> Result<u64> {
    let bytes = path.metadata().map_or(0, |metadata| metadata.len());
    if bytes > limit { Err(too_large(path, limit)) } else { Ok(bytes) }
}

/// Reads a text file of at most `limit` bytes, as any editor may have saved it.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let source = path.to_owned();
    let shown = path.display();
    // A pipe can keep its reader waiting.
    let read = crate::interrupt::abandonable(move || Ok(read_bytes(&source, limit)))?;
    let Some(bytes) = read.map_err(|error| refusal!("cannot read {shown}: {error}; check the path"))? else {
        return Err(too_large(path, limit));
    };
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        refuse!("{shown} is not UTF-8 text; check that it is the right file, or save it as UTF-8");
    }
    Ok(text.into_owned())
}

pub fn load(path: &Path) -> Result<Record> {
    let text = read_text(path, limits::RECORD_BYTES)?;
    parse(&text).map_err(|problem| refusal!("{} {problem}", path.display()))
}

fn explain(error: serde_json::Error) -> String {
    if error.is_eof() {
        format!("is truncated ({error}); copy it again")
    } else if error.to_string().starts_with("unknown variant") {
        // serde tells this kind of error from the others only by its words.
        format!("holds something that this seqscan does not know ({error}); open it with the release that wrote it")
    } else {
        format!("is not a seqscan record ({error}); give a file that --json wrote")
    }
}

pub fn parse(text: &str) -> Result<Record, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let parsed: Result<Record, _> = serde_json::from_str(text);
    // A later format may not parse at all, and its number is then the better thing to tell.
    let format = match &parsed {
        Ok(record) => u64::from(record.format),
        Err(_) => serde_json::from_str::<Header>(text).map_err(explain)?.format,
    };
    if format != u64::from(FORMAT) {
        return Err(format!(
            "has format {format}, and this seqscan reads format {FORMAT}; a newer format needs a newer seqscan"
        ));
    }
    let mut record = parsed.map_err(explain)?;
    check(&record)?;
    upgrade::complete(&mut record);
    Ok(record)
}

fn check(record: &Record) -> Result<(), String> {
    if record.cases.len() > limits::CASES
        || record.trials().count() > limits::TRIALS
        || record.candidates.len() > limits::CANDIDATES
    {
        return Err(format!(
            "passes the limit of {} cases, {} trials or {} candidates",
            limits::CASES,
            limits::TRIALS,
            limits::CANDIDATES
        ));
    }
    if record.run.data_devices.len() > limits::DEVICES
        || record.waits.len() > limits::DEVICES + 1
        || record.parts.len() > 10 * limits::DEVICES
        || record.waits.iter().any(|device| device.waits.len() > limits::WAITS)
        || record.trials().any(|trial| trial.slices.len() > limits::SLICES)
    {
        let (devices, waits, slices) = (limits::DEVICES, limits::WAITS, limits::SLICES);
        return Err(format!(
            "passes the limit of {devices} devices, {waits} waits of a device or {slices} slices of a trial"
        ));
    }
    let impossible_slice =
        record.trials().flat_map(|trial| &trial.slices).any(|slice| slice.seconds < SHORTEST_SECONDS);
    let mut all_series = record.trials().flat_map(|trial| [&trial.series, &trial.device_series]).flatten();
    let impossible_series =
        all_series.any(|series| series.interval_seconds < SHORTEST_SECONDS || series.bytes.len() > limits::INTERVALS);
    let impossible_trial =
        record.trials().any(|trial| trial.seconds < 0.0 || (trial.seconds < SHORTEST_SECONDS && trial.bytes > 0));
    let mut settings = record.cases.iter().map(|case| SavedSettings::of(&case.settings));
    if impossible_trial
        || impossible_slice
        || impossible_series
        || settings.any(|settings| settings.block_size == 0 || settings.threads == 0 || settings.max_rate == Some(0))
    {
        return Err("is damaged: it holds a time, block size or thread count that cannot be; copy it again".into());
    }
    if record.trials().filter_map(|trial| trial.histogram.as_ref()).any(|histogram| histogram.unpack().is_none()) {
        return Err("is damaged: a latency histogram in it cannot be read; copy it again".into());
    }
    if let Some(watch) = &record.watch {
        check_watch(watch)?;
    }
    for inner in record.candidates.iter().filter_map(|candidate| candidate.record.as_deref()) {
        check(inner)?;
    }
    for part in &record.parts {
        check(part)?;
    }
    Ok(())
}

fn check_watch(watch: &Watch) -> Result<(), String> {
    let (devices, periods, episodes) = (limits::DEVICES, limits::PERIODS, limits::EPISODES);
    if watch.devices.len() > devices || watch.periods.len() > periods || watch.episodes.len() > episodes {
        return Err(format!("passes the limit of {devices} devices, {periods} periods or {episodes} episodes"));
    }
    if watch.periods.iter().any(|period| period.activity.seconds < SHORTEST_SECONDS)
        || watch.figures.values().any(|levels| levels.histogram.unpack().is_none())
    {
        return Err("is damaged: it holds a reading that cannot be; copy it again".into());
    }
    Ok(())
}
