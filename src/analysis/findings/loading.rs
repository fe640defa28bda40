//! A volume that is still loading, and the command that reads it all once.

use super::common::Answer;
use crate::analysis::advice::quoted;
use crate::analysis::words::microseconds;
use crate::record::{Advice, Finding, FirstReads, Record, Steady};
use crate::units::{KIB, MB, figure, seconds_text, size_text};

fn mb_per_s(read: Steady) -> f64 {
    read.bytes as f64 / MB / read.seconds
}

pub fn findings(record: &Record) -> Vec<Finding> {
    let mut findings = Vec::new();
    for device in &record.first_reads {
        let subject = if record.run.data_devices.len() > 1 { &device.device } else { "This volume" };
        let figures = match device.loaded_bytes {
            Some(_) => "The figures here are of data that has loaded, so they hold only once all of it has been read.",
            None => "The figures here mix the two, so go by the second, or read it all once and measure again.",
        };
        let [first, second] = [device.first, device.second].map(mb_per_s);
        let text = format!(
            "{subject} is still loading, as after a restore from a snapshot. The first read of its blocks gives {} MB/s, \
             and {} for a page; the second gives {} MB/s, and {}. {figures}",
            figure(first),
            microseconds(device.first_us),
            figure(second),
            microseconds(device.second_us)
        );
        let finding = Finding::new("slow-first-reads", text).with("device", &device.device);
        let finding = finding.with("first_mb_per_s", first).with("second_mb_per_s", second);
        findings.push(finding.with("read_all_seconds", seconds_to_read_all(record)));
    }
    findings
}

/// The devices are read at once, but each is given all of the data, since it is not known how that is shared out.
fn seconds_to_read_all(record: &Record) -> Option<f64> {
    let seconds = |device: &FirstReads| Some(device.bytes? as f64 / MB / mb_per_s(device.first));
    record.first_reads.iter().filter_map(seconds).reduce(f64::max)
}

/// The command has the settings with which the first reads were timed.
pub fn advise(record: &Record, answer: &mut Answer) {
    let Some(device) = record.first_reads.first() else { return };
    let paths: Vec<String> = device.paths.iter().map(|path| quoted(path)).collect();
    let mut command = format!(
        "seqscan scan {} --repeat 1 --warmup 0s --engine {} --block-size {}k",
        paths.join(" "),
        device.engine,
        device.block_size / KIB
    );
    if device.engine.is_queued() {
        command += &format!(" --depth {}", device.depth);
    }
    // A device that is mounted counts as in use.
    if device.are_devices {
        command += " --allow-live";
    }
    let note = match (device.bytes, seconds_to_read_all(record)) {
        (Some(bytes), Some(seconds)) => format!(
            "It only reads. At the rate of first reads, the {} take about {}, less what has loaded already.",
            size_text(bytes),
            seconds_text(seconds)
        ),
        _ => format!("It only reads, and takes about {} for each 100 GB.", seconds_text(1e5 / mb_per_s(device.first))),
    };
    answer.advice.push(Advice {
        setting: Advice::FIRST_READS.into(),
        apply: vec![command],
        note: Some(note),
        ..Advice::default()
    });
}
