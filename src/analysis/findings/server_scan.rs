//! What PostgreSQL's own scan gets, and what limits it. `checkup` and `advise` both say so.

use super::tune::other_scans;
use crate::analysis::recommendation::deciding;
use crate::analysis::server_scan::{self, CpuCost};
use crate::analysis::words::{capital, times};
use crate::record::{Advice, Finding, Part, Record, ServerForecast};
use crate::units::{counted, figure, seconds_text, size_text};

/// A scan with this share of the volume's best has all that it can give.
const ALL_OF_THE_VOLUME: f64 = 0.9;

/// With this share of the CPU's ceiling, no disk could gain a scan as much as a fifth.
const ALL_OF_THE_CPU: f64 = 0.85;
/// From this share on, the work on the rows costs a scan more than a tenth of what its reads get.
const MUCH_OF_THE_CPU: f64 = 0.45;

/// The sentence on the rate.
pub fn rate(record: &Record, server: &ServerForecast) -> String {
    let workers = match server.parallel_workers {
        0 => "no parallel workers".into(),
        count => counted(count.into(), "parallel worker"),
    };
    let mut text = format!(
        "PostgreSQL {} scans at {} MB/s, with {workers}, default I/O settings and the present readahead.",
        server.version,
        figure(server.mb_per_s.present)
    );
    if let Some((case, reads)) = server_scan::reading(record)
        && case.settings.readahead().bytes().is_some_and(|window| reads.meets_readahead(window))
    {
        text += " At this size of table and this readahead, that can be off by a third or more.";
    }
    text
}

pub fn forecast(record: &Record, server: &ServerForecast) -> Option<Finding> {
    let (bytes, seconds) = (record.run.table_bytes?, server.scan_seconds?);
    let table = match record.run.largest_table {
        Some(_) => format!("the largest table, {},", size_text(bytes)),
        None => size_text(bytes),
    };
    let now = seconds_text(seconds.present);
    let mut text = match seconds.advised.map(seconds_text) {
        Some(advised) if advised != now => {
            format!("A scan of {table} takes {now} now, and {advised} with the advised readahead.")
        }
        _ => format!("A scan of {table} takes {now}."),
    };
    text += super::common::burst_in(record, seconds.present);
    let finding = Finding::new("forecast", text).with("table_bytes", bytes).with("postgres_scan_seconds", seconds);
    Some(finding.with("scan_seconds", record.scan_seconds))
}

/// `best` is the volume's fastest scan, with the name of its engine.
pub fn limit(record: &Record, server: &ServerForecast, best: Option<(&str, f64)>) -> Finding {
    let (Some(cost), Some(ceiling), Some(alone)) = (CpuCost::of(record), server.cpu_mb_per_s, server.process_mb_per_s)
    else {
        let why = record.unavailable.get(Part::ServerCpu.name()).map(|why| format!(": {why}")).unwrap_or_default();
        let text = format!("These figures are for the reading alone, and the server's CPU may allow less{why}.");
        return Finding::new("server-limit", text).with("limit", "unknown");
    };
    let advised = server.mb_per_s.advised.unwrap_or(server.mb_per_s.present);
    let (limit, opening) = if server.mb_per_s.present >= ALL_OF_THE_CPU * ceiling {
        ("cpu", "The CPU is the limit, so a faster disk would gain a scan little.")
    } else if server.mb_per_s.present >= MUCH_OF_THE_CPU * ceiling {
        ("both", "The CPU and the reading both hold a scan back.")
    } else if advised >= ALL_OF_THE_CPU * ceiling {
        ("latency", "The reading is the limit now, and the CPU will be with the advised readahead.")
    } else if best.is_some_and(|(_, best)| server.mb_per_s.present >= ALL_OF_THE_VOLUME * best) {
        ("storage", "The volume is the limit, not the CPU.")
    } else {
        ("latency", "The reading is the limit, not the CPU.")
    };
    let mut text = format!("{opening} One process can scan {} MB/s", figure(alone));
    if server.parallel_workers > 0 {
        let cores = if cost.cores == 1.0 { "1 core".into() } else { format!("{} cores", cost.cores) };
        text += &if ceiling > alone {
            format!(", and {} on {cores} can scan {}", server.parallel_workers.saturating_add(1), figure(ceiling))
        } else {
            format!(", and more gain nothing on {cores}")
        };
    }
    let reading = server.reading_mb_per_s.min(best.map_or(f64::INFINITY, |(_, best)| best));
    text += &format!(". The server's reads get {} MB/s", figure(reading));
    if let Some((engine, best)) = best {
        text += &format!(", and {engine} gets {}", figure(best));
    }
    Finding::new("server-limit", text + ".").with("limit", limit).with("cpu_mb_per_s", ceiling)
}

/// What the readahead that its search picked does for the server, if that was not the present one.
pub fn new_readahead(record: &Record, advice: &Advice) -> Option<String> {
    let gains = server_scan::held_gains(record);
    let gain = deciding(&gains)?;
    let value = advice.value.as_deref().unwrap_or("the present values");
    if !advice.change {
        return Some(format!("Keep {value}. Another value reads faster, but the server's CPU could not keep up."));
    }
    let scans = capital(gain.work.unwrap_or("table scans"));
    let others = other_scans(record.finished(Part::Readahead)?, &gains, gain);
    Some(format!("Set it to {value}. {scans} then run {} as fast.{others}", times(gain.gap.ratio)))
}
