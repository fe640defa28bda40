//! Where a report was measured, and how to measure it again.

use crate::command::Command;
use crate::record::{Case, Code, FilesystemFacts, Record};
use crate::report::document::{Block, Section, Table};
use crate::settings::Cache;
use crate::units::{counted, readahead_text, seconds_text, size_text};

fn joined(texts: impl Iterator<Item = String>) -> Option<String> {
    let mut distinct: Vec<String> = Vec::new();
    texts.for_each(|text| distinct.extend(Some(text).filter(|text| !distinct.contains(text))));
    (!distinct.is_empty()).then(|| distinct.join(", "))
}

fn placed(filesystem: &FilesystemFacts) -> String {
    let disks = joined(filesystem.devices.iter().map(|disk| disk.name.clone()));
    format!("{}{}", filesystem.kind, disks.map(|disks| format!(" on {disks}")).unwrap_or_default())
}

pub fn context(record: &Record) -> String {
    let filesystems = || record.machine.filesystems.iter();
    let (files, size) = (counted(record.dataset.files, "file"), size_text(record.dataset.bytes));
    let parts = match record.command {
        Command::Compare => vec![
            Some(counted(record.candidates.len() as u64, "candidate")),
            Some(format!("prices over a lifetime of {}", seconds_text(record.run.lifetime_seconds))),
        ],
        Command::Write | Command::Commit => vec![
            Some(record.label.clone()),
            joined(
                filesystems()
                    .map(|filesystem| format!("{}, {} blocks", placed(filesystem), size_text(filesystem.block_size))),
            ),
            Some(format!("{size} test file")),
        ],
        _ => {
            let cold = record.cases.iter().all(|case| case.settings.cache() == Cache::Cold)
                && record.cases.iter().any(|case| case.rate().is_some());
            let doubted = record.cases.iter().any(|case| case.warns(Code::NotCold) || case.warns(Code::SparseData));
            vec![
                Some(record.label.clone()),
                joined(filesystems().map(placed)),
                joined(filesystems().filter_map(|filesystem| filesystem.readahead.map(size_text)))
                    .map(|value| format!("readahead {value}")),
                Some(format!("{files}, {size}")),
                cold.then(|| if doubted { "not cold" } else { "cold" }.into()),
                record.run.measuring_seconds.filter(|_| record.command == Command::Checkup).map(seconds_text),
            ]
        }
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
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
        (
            "filesystem",
            joined(
                filesystems()
                    .map(|filesystem| format!("{} ({} blocks)", filesystem.kind, size_text(filesystem.block_size))),
            ),
        ),
        (
            "device",
            joined(
                disks()
                    .map(|disk| format!("{} {}", disk.name, disk.model.as_deref().unwrap_or_default()).trim().into()),
            ),
        ),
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
    if record.command != Command::Compare {
        let features = ("features used", joined(record.trials().flat_map(|trial| trial.features.used.iter().cloned())));
        let all = facts(record).into_iter().chain([features, ("measured", Some(record.run.started.clone()))]);
        let (names, values): (Vec<String>, Vec<_>) =
            all.filter(|(_, value)| value.is_some()).map(|(name, value)| (name.into(), value)).unzip();
        let is_virtual = record.machine.virtualisation.as_deref().is_some_and(|kind| kind != "none");
        let caveat = is_virtual.then(|| {
            Block::Text("The host of a virtual machine may cache its disk, and a guest cannot evict that.".into())
        });
        sections.push(Section::detail(
            "The machine",
            [Block::Table(Table::new("", names).column("", values).prose())].into_iter().chain(caveat),
        ));
    }
    let has_interval = |case: &Case| case.summary.headline.is_some_and(|rate| rate.high.is_some());
    if record.cases.iter().any(has_interval) {
        let text = "A figure such as 200 ±5 is a mean of repeated trials: the true one lies within that margin 19 times out of 20. \
                    With ±?, there were too few trials to know the margin. \
                    Two cases are the same if they were shown to lie within 5% of each other.";
        sections.insert(0, Section::detail("How to read the figures", [Block::Text(text.into())]));
    }
    let mut words: Vec<String> =
        record.run.arguments.iter().map(|word| shlex::try_quote(word).unwrap_or_default().into()).collect();
    // The seed goes straight after the command's name, where no `--` can precede it.
    if let Some(seed) = record
        .run
        .seed
        .filter(|_| words.len() >= 2 && !words.iter().any(|word| word.trim_start_matches('\'').starts_with("--seed")))
    {
        words.insert(2, format!("--seed {seed}"));
    }
    sections.push(Section::detail("To repeat this run", [Block::Code(vec![words.join(" ")])]));
    sections
}
