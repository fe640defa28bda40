//! `pg`: the server's share of the raw speed, and the settings that get the most.

use super::common::{self, Answer};
use crate::analysis::advice::{self, sql_text, weigh, with_sql};
use crate::analysis::labels::Named;
use crate::analysis::ranking::{best_of, challenger};
use crate::analysis::summary::best_raw_rate;
use crate::analysis::words::ALL_OF_RAW;
use crate::record::{Advice, Case, Code, Finding, Record, RelationKind, ServerFacts};
use crate::settings::Task;
use crate::stats::Comparison;
use crate::units::{counted, figure, listed, percent, size_text};

/// Settings that the server reads only when it starts.
const NEED_RESTART: [&str; 7] = [
    "wal_level",
    "wal_buffers",
    "max_connections",
    "io_method",
    "io_max_combine_limit",
    "shared_buffers",
    "debug_io_direct",
];

/// For a load of updates.
const SCALED_DOWN: [&str; 4] = ["shared_buffers", "max_wal_size", "min_wal_size", "wal_buffers"];

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let servers = Named::new(record.cases.iter().filter(|case| case.settings.query().is_some()));
    let (best, server) = (best_of(servers.cases.iter().copied())?, record.server.as_ref()?);
    answer.say(share_of_raw(record, server, best, &servers));
    answer.say(files(server));
    answer.say(common::bottleneck("the query", best));
    if servers.cases.len() > 1 {
        choice(record, &servers, answer, |baseline, answer| {
            common::sweep(record, &servers, baseline, answer);
        });
    }
    answer.say(common::price(record, &[(best, "")]));
    Some(())
}

fn share_of_raw(record: &Record, server: &ServerFacts, best: &Case, servers: &Named) -> Option<Finding> {
    let (rate, raw, share) = (best.rate()?, best_raw_rate(record)?, best.summary.efficiency?);
    let against = match share {
        ..=ALL_OF_RAW => format!("That is {} of the best raw rate, {} MB/s.", percent(share.min(1.0)), figure(raw)),
        _ => format!(
            "Raw reads got only {} MB/s, so a cache or a burst allowance flattered the server. Use a larger table.",
            figure(raw)
        ),
    };
    let how = if servers.cases.len() > 1 { format!(" with {}", servers.label_of(best)) } else { String::new() };
    let text = format!(
        "PostgreSQL {} scans {} ({}) at {} MB/s{how}. {against}",
        server.version.split(' ').next()?,
        server.table,
        best.trials
            .iter()
            .find_map(|trial| trial.tuples())
            .map_or(size_text(record.dataset.bytes), |rows| counted(rows, "row")),
        figure(rate)
    );
    Some(Finding::new("server-rate", text).with("mb_per_s", rate).with("raw_mb_per_s", raw).with("efficiency", share))
}

fn files(server: &ServerFacts) -> Option<Finding> {
    use RelationKind::*;
    let part = |kind: RelationKind| {
        let bytes = server
            .relations
            .iter()
            .filter(|relation| relation.kind == kind)
            .map(|relation| relation.bytes)
            .reduce(u64::saturating_add)?;
        Some(format!("the {} ({})", kind.words(), size_text(bytes)))
    };
    let text =
        format!("Both read the same files: {}.", listed([Heap, Toast, ToastIndex, Index].into_iter().filter_map(part)));
    server
        .relations
        .iter()
        .any(|relation| relation.kind != Heap)
        .then(|| Finding::new("relations", text).with("relations", &server.relations))
}

/// Says which settings to have. `compare` says how the cases do against the one that it is given.
pub fn choice<'a>(
    record: &'a Record,
    servers: &Named<'a>,
    answer: &mut Answer,
    compare: impl Fn(&'a Case, &mut Answer),
) -> Option<()> {
    let server = record.server.as_ref()?;
    let Some(present) = crate::analysis::server::present(record) else {
        compare(servers.cases[0], answer);
        let text =
            "No change is advised, because the present settings were not among those tried. Add them to the lists.";
        answer.say(Finding::new("present-not-tried", text));
        let names = servers.cases[0].settings.query()?.server.keys();
        let unknown = |name: &String| Advice {
            setting: name.clone(),
            present: server.settings.get(name).cloned(),
            ..Advice::default()
        };
        answer.advice.extend(names.map(unknown));
        return None;
    };
    let (rival, gap) = challenger(present, &servers.cases)?;
    // To dodge the checkpoints within so short a trial is no gain.
    let gap = if rival.warns(Code::NoCheckpoint) && !present.warns(Code::NoCheckpoint) {
        Comparison::untested(gap.ratio)
    } else {
        gap
    };
    let winner = if gap.faster() { rival } else { present };
    let lead = if gap.faster() { "Change to" } else { "Keep" };
    answer.say(Finding::new(
        if gap.faster() { "settings-change" } else { "settings-keep" },
        format!("{lead} {}.", servers.label_of(winner)),
    ));
    compare(present, answer);

    let (now, chosen) = (present.settings.query()?, winner.settings.query()?);
    // A setting that the winner shares with the present case is to be kept.
    let unless = |same: bool| Some(if same { Comparison::untested(1.0) } else { gap });
    let direct = (now.io != chosen.io).then(|| ("debug_io_direct".to_string(), "data".to_string()));
    for (name, value) in chosen.server.clone().into_iter().chain(direct) {
        let found = server.settings.get(&name).cloned();
        let same = crate::analysis::server::is_as_found(server, winner, &name, &value);
        let mut advice = weigh(&name, found, value.clone(), unless(same));
        if advice.change && chosen.task != Task::Count && SCALED_DOWN.contains(&name.as_str()) {
            answer.say(Finding::new(
                "scaled-setting",
                format!("The test server's {name} was scaled down, so do not copy that value to a real one."),
            ));
        } else if advice.change {
            advice = with_sql(advice, &sql_text(&value));
            advice.note = match name.as_str() {
                "debug_io_direct" => Some("PostgreSQL means this setting for testing, not for production.".into()),
                "fsync" | "synchronous_commit" | "full_page_writes" => {
                    Some("This trades safety for speed: a crash can then lose commits, or worse.".into())
                }
                name => NEED_RESTART.contains(&name).then(|| "It takes effect when the server restarts.".into()),
            };
        }
        answer.advice.push(advice);
    }
    if let Some(bytes) = chosen.readahead.chosen() {
        let same = now.readahead == chosen.readahead;
        let mut advice = advice::readahead(&record.machine.filesystems, now.readahead.bytes(), bytes, unless(same));
        advice.note =
            advice.note.map(|note| note + " Its effect on bitmap scans was not measured; seqscan tune does that.");
        answer.advice.push(advice);
    }
    Some(())
}
