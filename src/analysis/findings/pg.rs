//! `pg`: the server's share of the raw speed, and the settings that get the most.

use super::common::{self, Answer};
use crate::analysis::advice::{self, sql_text, weigh, with_sql};
use crate::analysis::labels::Named;
use crate::analysis::ranking::{best_among, challenger};
use crate::analysis::select;
use crate::analysis::server::{is_as_found, present};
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

/// Settings that the test server has smaller than a real one would, when it runs a load of updates.
const SCALED_DOWN: [&str; 4] = ["shared_buffers", "max_wal_size", "min_wal_size", "wal_buffers"];

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let server = record.server.as_ref()?;
    let servers = Named::new(&record.cases, select::queries(&record.cases));
    let index = best_among(&record.cases, &servers.indexes)?;
    let best = &record.cases[index];
    let has_rivals = servers.indexes.len() > 1;
    let how = if has_rivals { format!(" with {}", servers.label_of(index)) } else { String::new() };
    answer.say(share_of_raw(record, server, best, &how));
    answer.say(files(server));
    answer.say(common::bottleneck("the query", best));
    if has_rivals {
        choice(record, &servers, answer, |baseline, answer| common::sweep(record, &servers, baseline, answer));
    }
    answer.say(common::price(record, &[(best, "")]));
    Some(())
}

fn share_of_raw(record: &Record, server: &ServerFacts, best: &Case, how: &str) -> Option<Finding> {
    let (rate, raw, share) = (best.rate()?, best_raw_rate(record)?, best.summary.efficiency?);
    let against = if share <= ALL_OF_RAW {
        format!("That is {} of the best raw rate, {} MB/s.", percent(share.min(1.0)), figure(raw))
    } else {
        format!(
            "Raw reads got only {} MB/s, so a cache or a burst allowance flattered the server. Use a larger table.",
            figure(raw)
        )
    };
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
    use RelationKind::{Heap, Index, Toast, ToastIndex};
    if server.relations.iter().all(|relation| relation.kind == Heap) {
        return None;
    }
    let mut parts = Vec::new();
    for kind in [Heap, Toast, ToastIndex, Index] {
        let sizes = server.relations.iter().filter(|relation| relation.kind == kind).map(|relation| relation.bytes);
        if let Some(bytes) = sizes.reduce(u64::saturating_add) {
            parts.push(format!("the {} ({})", kind.words(), size_text(bytes)));
        }
    }
    let text = format!("Both read the same files: {}.", listed(parts));
    Some(Finding::new("relations", text).with("relations", &server.relations))
}

/// Says which settings to have. `compare` says how the cases do against the one whose index it is given.
pub fn choice(
    record: &Record,
    servers: &Named,
    answer: &mut Answer,
    compare: impl Fn(usize, &mut Answer),
) -> Option<()> {
    let server = record.server.as_ref()?;
    let cases = &record.cases;
    let Some(present) = present(record) else {
        let first = servers.indexes[0];
        compare(first, answer);
        let text =
            "No change is advised, because the present settings were not among those tried. Add them to the lists.";
        answer.say(Finding::new("present-not-tried", text));
        for name in cases[first].settings.query()?.server.keys() {
            let present = server.settings.get(name).cloned();
            answer.advice.push(Advice { setting: name.clone(), present, ..Advice::default() });
        }
        return None;
    };
    let (rival, mut gap) = challenger(cases, present, &servers.indexes)?;
    // To dodge the checkpoints within so short a trial is no gain.
    if cases[rival].warns(Code::NoCheckpoint) && !cases[present].warns(Code::NoCheckpoint) {
        gap = Comparison::untested(gap.ratio);
    }
    let (winner, code, order) =
        if gap.faster() { (rival, "settings-change", "Change to") } else { (present, "settings-keep", "Keep") };
    answer.say(Finding::new(code, format!("{order} {}.", servers.label_of(winner))));
    compare(present, answer);
    advise(record, &cases[present], &cases[winner], gap, answer)
}

/// Advises on each setting of the winner, which is `gap` ahead of the present case.
fn advise(record: &Record, present: &Case, winner: &Case, gap: Comparison, answer: &mut Answer) -> Option<()> {
    let server = record.server.as_ref()?;
    let (now, chosen) = (present.settings.query()?, winner.settings.query()?);
    // A setting that the winner shares with the present case is to be kept.
    let gain = |unchanged: bool| Some(if unchanged { Comparison::untested(1.0) } else { gap });
    let mut settings: Vec<(String, String)> = chosen.server.clone().into_iter().collect();
    if now.io != chosen.io {
        settings.push(("debug_io_direct".into(), "data".into()));
    }
    for (name, value) in settings {
        let found = server.settings.get(&name).cloned();
        let mut advice = weigh(&name, found, value.clone(), gain(is_as_found(server, winner, &name, &value)));
        if advice.change && chosen.task != Task::Count && SCALED_DOWN.contains(&name.as_str()) {
            let text = format!("The test server's {name} was scaled down, so do not copy that value to a real one.");
            answer.say(Finding::new("scaled-setting", text));
        } else if advice.change {
            advice = with_sql(advice, &sql_text(&value));
            advice.note = caution(&name).map(String::from);
        }
        answer.advice.push(advice);
    }
    if let Some(bytes) = chosen.readahead.chosen() {
        let gain = gain(now.readahead == chosen.readahead);
        let mut advice = advice::readahead(&record.machine.filesystems, now.readahead.bytes(), bytes, gain);
        if let Some(note) = &mut advice.note {
            note.push_str(" Its effect on bitmap scans was not measured; seqscan tune does that.");
        }
        answer.advice.push(advice);
    }
    Some(())
}

/// What to know before changing a setting.
fn caution(name: &str) -> Option<&'static str> {
    match name {
        "debug_io_direct" => Some("PostgreSQL means this setting for testing, not for production."),
        "fsync" | "synchronous_commit" | "full_page_writes" => {
            Some("This trades safety for speed: a crash can then lose commits, or worse.")
        }
        _ if NEED_RESTART.contains(&name) => Some("It takes effect when the server restarts."),
        _ => None,
    }
}
