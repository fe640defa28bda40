//! `pg`: the server's share of the raw speed, and the settings that get the most.

use super::common::{self, Answer};
use crate::analysis::advice::{self, sql_text, weigh, with_sql};
use crate::analysis::labels::Named;
use crate::analysis::ranking::{against, best_among, challenger, versus};
use crate::analysis::select;
use crate::analysis::server::{changes, present, simplest, without};
use crate::analysis::summary::best_raw_rate;
use crate::analysis::words::ALL_OF_RAW;
use crate::record::{Advice, Case, Code, Finding, Record, RelationKind, ServerFacts};
use crate::settings::{Chosen, QuerySettings, Task};
use crate::stats::Comparison;
use crate::units::{counted, figure, listed, percent, size_text};

/// Settings that the test server has smaller than a real one would, when it runs a load of updates.
const SCALED_DOWN: [&str; 4] = ["shared_buffers", "max_wal_size", "min_wal_size", "wal_buffers"];

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let server = record.server.as_ref()?;
    let servers = Named::new(&record.cases, select::queries(&record.cases));
    let index = best_among(&record.cases, &servers.indexes)?;
    let best = &record.cases[index];
    let has_rivals = servers.indexes.len() > 1;
    let label = servers.label_of(index);
    let settings = match &best.settings.query()?.version {
        Some(version) => label.trim_start_matches(&format!("PostgreSQL {version}")).trim(),
        None => label,
    };
    let how = if has_rivals && !settings.is_empty() { format!(" with {settings}") } else { String::new() };
    answer.say(share_of_raw(record, server, best, &how));
    answer.say(files(server));
    answer.say(common::bottleneck("the query", best));
    if best.settings.query()?.version.is_some() {
        // No one setting tells two versions apart, so there is nothing to advise.
        common::sweep(record, &servers, servers.indexes[0], answer);
    } else if has_rivals {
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
        best.settings.query()?.version.as_deref().or(server.version.split(' ').next())?,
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
    let (rival, _) = challenger(cases, present, &servers.indexes)?;
    let mut winner = present;
    // To dodge the checkpoints within so short a trial is no gain.
    let dodges = |index: usize| cases[index].warns(Code::NoCheckpoint) && !cases[present].warns(Code::NoCheckpoint);
    let gaps = against(cases, present, &servers.indexes);
    let beats_present = |index: usize| !dodges(index) && gaps.iter().any(|&(own, gap)| own == index && gap.faster());
    if beats_present(rival) {
        winner = simplest(record, present, rival);
    }
    // If the simpler case was not shown to win, the rival's changes are advised as one.
    if beats_present(rival) && !beats_present(winner) {
        winner = rival;
    }
    let (code, order) = if winner == present { ("settings-keep", "Keep") } else { ("settings-change", "Change to") };
    answer.say(Finding::new(code, format!("{order} {}.", servers.label_of(winner))));
    compare(present, answer);
    advise(record, present, winner, answer)
}

/// Advises on each setting of the winner. A change is credited with what it gains while the others are held still.
fn advise(record: &Record, present: usize, winner: usize, answer: &mut Answer) -> Option<()> {
    let server = record.server.as_ref()?;
    let cases = &record.cases;
    let (now, best) = (cases[present].settings.query()?, cases[winner].settings.query()?);
    let changes = changes(record, present, winner);
    let mut settings = best.chosen();
    // The server's settings come before the device's, and a server that already reads directly needs no word on it.
    settings.sort_by_key(|chosen| matches!(chosen, Chosen::Readahead(_)));
    settings.retain(|chosen| *chosen != Chosen::Direct || changes.contains(chosen));
    for chosen in settings {
        let baseline = if changes.contains(&chosen) { without(record, present, winner, &chosen) } else { Some(winner) };
        let own_gain =
            baseline.and_then(|baseline| versus(&cases[winner], &cases[baseline])).filter(Comparison::faster);
        let gain = match own_gain {
            _ if baseline == Some(winner) => Comparison::untested(1.0),
            Some(gain) => gain,
            None => versus(&cases[winner], &cases[present])?,
        };
        let mut advice = if let Chosen::Readahead(bytes) = chosen {
            let mut advice = advice::readahead(&record.machine.filesystems, now.readahead.bytes(), bytes, Some(gain));
            if let Some(note) = &mut advice.note {
                note.push_str(" Its effect on bitmap scans was not measured; seqscan tune does that.");
            }
            advice
        } else {
            let found = server.settings.get(chosen.name()).cloned();
            of_server_setting(weigh(chosen.name(), found, chosen.value(), Some(gain)), best, answer)
        };
        // The gain is then that of several changes, and none of it is known to be this one's.
        if own_gain.is_none() {
            advice.effect = None;
        }
        answer.advice.push(advice);
    }
    Some(())
}

fn of_server_setting(advice: Advice, best: &QuerySettings, answer: &mut Answer) -> Advice {
    let name = advice.setting.clone();
    if !advice.change {
        return advice;
    }
    if best.task != Task::Count && SCALED_DOWN.contains(&name.as_str()) {
        let text = format!("The test server's {name} was scaled down, so do not copy that value to a real one.");
        answer.say(Finding::new("scaled-setting", text));
        return advice;
    }
    let value = sql_text(advice.value.as_deref().unwrap_or_default());
    let advice = Advice { note: caution(&name).map(String::from), ..with_sql(advice, &value) };
    advice::with_combine_cap(advice, &best.server)
}

/// What to know before changing a setting.
fn caution(name: &str) -> Option<&'static str> {
    match name {
        "debug_io_direct" => Some("PostgreSQL means this setting for testing, not for production."),
        "fsync" | "synchronous_commit" | "full_page_writes" => {
            Some("This trades safety for speed: a crash can then lose commits, or worse.")
        }
        _ if advice::needs_restart(name) => Some(advice::AT_RESTART),
        _ => None,
    }
}
