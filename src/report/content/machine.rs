//! Where a report was measured, and how to measure it again.

use crate::analysis::candidates::watches;
use crate::record::{Case, Code, DiskFacts, FilesystemFacts, Kind, Record};
use crate::report::document::{Block, Section, Table};
use crate::settings::Cache;
use crate::units::{counted, readahead_text, seconds_text, size_text};

/// Lists the texts without repeating one. `None` if there are none.
fn joined(texts: impl Iterator<Item = String>) -> Option<String> {
    let mut distinct: Vec<String> = Vec::new();
    for text in texts {
        if !distinct.contains(&text) {
            distinct.push(text);
        }
    }
    if distinct.is_empty() { None } else { Some(distinct.join(", ")) }
}

/// A filesystem and its disks, such as "xfs on nvme0n1".
fn placed(filesystem: &FilesystemFacts) -> String {
    match joined(filesystem.devices.iter().map(|disk| disk.name.clone())) {
        Some(disks) => format!("{} on {disks}", filesystem.kind),
        None => filesystem.kind.clone(),
    }
}

/// The line under the title.
pub fn context(record: &Record) -> String {
    let parts = match record.kind() {
        Kind::Compare => context_of_comparison(record),
        Kind::Watch => context_of_watch(record),
        Kind::Write | Kind::Commit => context_of_writes(record),
        Kind::Checkup | Kind::Soak | Kind::Advise => {
            let mut parts = context_of_reads(record);
            if let Some(seconds) = record.run.measuring_seconds {
                parts.push(seconds_text(seconds));
            }
            parts
        }
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Stretches
        | Kind::PacedCommits
        | Kind::Tune
        | Kind::PageCost
        | Kind::Planner
        | Kind::ServerScan
        | Kind::Updates
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Changes
        | Kind::Impact => context_of_reads(record),
    };
    parts.join(" · ")
}

fn context_of_comparison(record: &Record) -> Vec<String> {
    let all = &record.candidates;
    let mut parts = vec![counted(all.len() as u64, if watches(all).is_some() { "record" } else { "candidate" })];
    if all.iter().filter_map(|one| one.stated_price.as_ref()).any(|price| price.per.is_none()) {
        parts.push(format!("a purchase is spread over a lifetime of {}", seconds_text(record.run.lifetime_seconds)));
    }
    parts
}

fn context_of_watch(record: &Record) -> Vec<String> {
    let mut parts = vec![record.label.clone()];
    parts.extend(joined(record.machine.filesystems.iter().map(FilesystemFacts::device_name)));
    if let Some(watch) = &record.watch {
        let source = if watch.from_history { "sysstat's readings" } else { "readings" };
        parts.push(format!("{source} of {}", seconds_text(watch.interval_seconds)));
        if let Some(checkup) = &watch.against {
            parts.push(format!("against the checkup of {}", checkup.started.split('T').next().unwrap_or_default()));
        }
    }
    parts
}

fn context_of_writes(record: &Record) -> Vec<String> {
    let with_blocks =
        |filesystem: &FilesystemFacts| format!("{}, {} blocks", placed(filesystem), size_text(filesystem.block_size));
    let mut parts = vec![record.label.clone()];
    if let Some(filesystems) = joined(record.machine.filesystems.iter().map(with_blocks)) {
        parts.push(filesystems);
    }
    parts.push(format!("{} test file", size_text(record.dataset.bytes)));
    parts
}

fn context_of_reads(record: &Record) -> Vec<String> {
    let filesystems = &record.machine.filesystems;
    let mut parts = vec![record.label.clone()];
    if let Some(filesystems) = joined(filesystems.iter().map(placed)) {
        parts.push(filesystems);
    }
    if let Some(readahead) = joined(filesystems.iter().filter_map(|filesystem| filesystem.readahead.map(size_text))) {
        parts.push(format!("readahead {readahead}"));
    }
    parts.push(format!("{}, {}", counted(record.dataset.files, "file"), size_text(record.dataset.bytes)));
    let meant_to_be_cold = record.cases.iter().all(|case| case.settings.cache() == Cache::Cold);
    if meant_to_be_cold && record.cases.iter().any(|case| case.rate().is_some()) {
        let doubted = record.cases.iter().any(|case| case.warns(Code::NotCold) || case.warns(Code::SparseData));
        parts.push(if doubted { "not cold" } else { "cold" }.into());
    }
    parts
}

fn kind_and_blocks(filesystem: &FilesystemFacts) -> String {
    format!("{} ({} blocks)", filesystem.kind, size_text(filesystem.block_size))
}

fn name_and_model(disk: &DiskFacts) -> String {
    format!("{} {}", disk.name, disk.model.as_deref().unwrap_or_default()).trim().into()
}

/// Each fact by name, in an order that is the same for every machine.
pub fn facts(record: &Record) -> Vec<(&'static str, Option<String>)> {
    let machine = &record.machine;
    let filesystems = || machine.filesystems.iter();
    let disks = || filesystems().flat_map(|filesystem| &filesystem.devices);
    let server = record.server.as_ref();
    vec![
        ("host", machine.hostname.clone()),
        ("kernel", machine.kernel.clone()),
        ("CPU", machine.cpu.clone()),
        ("cores", machine.cpus.map(|cpus| cpus.to_string())),
        ("CPU quota", machine.cpu_quota.map(|cores| format!("{cores} cores"))),
        ("memory", machine.memory_bytes.map(size_text)),
        ("virtualisation", machine.virtualisation.clone()),
        ("huge pages", machine.transparent_huge_pages.clone()),
        ("filesystem", joined(filesystems().filter(|own| !own.kind.is_empty()).map(kind_and_blocks))),
        ("device", joined(disks().map(name_and_model))),
        ("scheduler", joined(disks().filter_map(|disk| disk.scheduler.clone()))),
        ("largest request", joined(disks().filter_map(|disk| disk.max_request_bytes.map(size_text)))),
        ("readahead", joined(filesystems().filter_map(|filesystem| filesystem.readahead.map(readahead_text)))),
        ("PostgreSQL", server.map(|server| server.version.clone())),
        (
            "server settings",
            server.and_then(|server| joined(server.settings.iter().map(|(name, value)| format!("{name}={value}")))),
        ),
        ("seqscan", Some(record.run.version.clone()).filter(|version| !version.is_empty())),
    ]
}

pub fn sections(record: &Record) -> Vec<Section> {
    let mut sections = Vec::new();
    let has_interval = |case: &Case| case.summary.headline.is_some_and(|rate| rate.high.is_some());
    if record.cases.iter().any(has_interval) && record.kind() != Kind::Soak {
        let text = "A figure such as 200 ±5 is a mean of repeated trials: the true one lies within that margin 19 times out of 20. \
                    With ±?, there were too few trials to know the margin. \
                    Two cases are the same if they were shown to lie within 5% of each other.";
        sections.push(Section::detail("How to read the figures", [Block::Text(text.into())]));
    }
    match record.kind() {
        // It measures no machine itself, and has a table of what differs between those of its records.
        Kind::Compare => {}
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Stretches
        | Kind::PacedCommits
        | Kind::Tune
        | Kind::PageCost
        | Kind::Planner
        | Kind::Write
        | Kind::ServerScan
        | Kind::Updates
        | Kind::Commit
        | Kind::Impact
        | Kind::Soak
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Advise
        | Kind::Changes
        | Kind::Watch
        | Kind::Checkup => sections.push(machine_section(record)),
    }
    sections.push(Section::detail("To repeat this run", [Block::Code(vec![command_line(record)])]));
    sections
}

fn machine_section(record: &Record) -> Section {
    let mut rows = facts(record);
    rows.push(("features used", joined(record.trials().flat_map(|trial| trial.features.used.iter().cloned()))));
    rows.push(("measured", Some(record.run.started.clone())));
    rows.retain(|(_, value)| value.is_some());
    let table = Table::new("", rows.iter().map(|(name, _)| name.to_string()))
        .column("", rows.into_iter().map(|(_, value)| value));
    let mut blocks = vec![Block::Table(table.prose())];
    if record.machine.virtualisation.as_deref().is_some_and(|kind| kind != "none") {
        blocks.push(Block::Text(
            "The host of a virtual machine may cache its disk, and a guest cannot evict that.".into(),
        ));
    }
    Section::detail("The machine", blocks)
}

/// The run's own command, with its seed.
fn command_line(record: &Record) -> String {
    let arguments = &record.run.arguments;
    let mut words: Vec<String> =
        arguments.iter().map(|word| shlex::try_quote(word).unwrap_or_default().into()).collect();
    // The seed goes straight after the command's name, where no `--` can precede it.
    if let Some(seed) = record.run.seed
        && words.len() >= 2
        && !arguments.iter().any(|argument| argument.starts_with("--seed"))
    {
        words.insert(2, format!("--seed {seed}"));
    }
    words.join(" ")
}
