//! `checkup`: one verdict, then a line or two on each part.

use super::common::{self, Answer, Contest};
use crate::analysis::checkup::{misleading, rules};
use crate::analysis::impact::fastest;
use crate::analysis::price;
use crate::analysis::questions::best_queued;
use crate::analysis::words::{capital, microseconds, times, waits};
use crate::record::Part;
use crate::record::{Advice, Bottleneck, Cap, Case, Checkup, FilesystemFacts, Finding, KnownLatency, Record, Role};
use crate::settings::{Required, Requirement};
use crate::units::{figure, listed, money, seconds_text};

const WORTH_A_HEADLINE: f64 = 1.1;

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let checkup = record.checkup.as_ref()?;
    answer.advice = record.finished(Part::Readahead).map(|tune| tune.advice.clone()).unwrap_or_default();
    answer.say(verdict(
        record,
        answer.advice.iter().find(|advice| advice.effect.is_some_and(|gain| gain.ratio >= WORTH_A_HEADLINE)),
    ));
    let topics = [
        (Part::Scans.name(), vec![scans(record, checkup), common::forecast(record)]),
        ("async I/O", vec![asynchrony(record)]),
        (Part::RandomReads.name(), vec![random_reads(record, checkup)]),
        (Part::Commits.name(), vec![commits(checkup)]),
        (Part::DuringScan.name(), vec![during_a_scan(record)]),
        (Part::Readahead.name(), readahead(record)),
        ("price", vec![price(record, checkup)]),
        ("required", requirements(checkup)),
    ];
    for (topic, findings) in topics {
        let left_out = record
            .unavailable
            .get(topic)
            .map(|why| Finding::new("left-out", format!("Not measured: {why}.")).with("part", topic));
        let topic = capital(topic);
        findings.into_iter().chain([left_out]).flatten().for_each(|finding| answer.say(finding.with("topic", &topic)));
    }
    Some(())
}

fn verdict(record: &Record, change: Option<&Advice>) -> Option<Finding> {
    let (rules, checkup) = (rules(record), record.checkup.as_ref()?);
    let failures: Vec<String> = rules.iter().filter_map(|(_, rule)| rule.clone()?.err()).collect();
    let unknown: Vec<String> =
        rules.iter().filter(|(_, rule)| rule.is_none()).map(|(part, _)| part.to_string()).collect();
    let change = change.and_then(|advice| Some(format!("set the readahead to {}", advice.value.as_ref()?)));
    let also = change.as_ref().map(|change| format!(" One change helps: {change}.")).unwrap_or_default();
    let text = match (misleading(record), change) {
        _ if !failures.is_empty() => format!("Not fit for a busy PostgreSQL server: {}.{also}", failures.join("; ")),
        (Some(why), _) => format!("No verdict: {why}."),
        _ if unknown.len() == rules.len() => return None,
        _ if !unknown.is_empty() => {
            format!("Fit for PostgreSQL as far as was measured, which leaves out {}.{also}", listed(unknown))
        }
        (_, Some(change)) => format!("Fit for PostgreSQL, with one change: {change}."),
        _ => "Fit for PostgreSQL.".into(),
    };
    let gap = checkup.mb_per_s.zip(checkup.present_mb_per_s).map(|(best, now)| best.mean / now.mean);
    let untried =
        gap.filter(|&gap| gap >= 2.0 && record.finished(Part::Readahead).is_none() && misleading(record).is_none());
    let untried = untried.map(|gap| {
        format!(" Scans could be {} as fast as they are now, but no other readahead was tried.", times(gap))
    });
    let text = text + &untried.unwrap_or_default() + &commits_elsewhere(record).unwrap_or_default();
    let unmet = checkup
        .requirements
        .iter()
        .filter(|requirement| !requirement.met)
        .map(|requirement| requirement.text.clone())
        .collect::<Vec<_>>();
    let text = if unmet.is_empty() {
        text
    } else {
        format!("Fails what you require: {}. By the usual rules: {text}", listed(unmet))
    };
    Some(Finding::new("verdict", text).with("fit", checkup.fit))
}

fn commits_elsewhere(record: &Record) -> Option<String> {
    let place = record.finished(Part::Commits)?.machine.filesystems.first()?;
    let is_same = |own: &FilesystemFacts| {
        own.mount_point == place.mount_point
            || own.devices.iter().any(|disk| place.devices.iter().any(|theirs| theirs.name == disk.name))
    };
    let directory = place.directories.first().filter(|_| !record.machine.filesystems.iter().any(is_same))?;
    Some(format!(" Commits were measured on another device, in {directory}."))
}

fn what_caps(case: &Case) -> &'static str {
    match (case.summary.cap, case.summary.bottleneck) {
        (Some(Cap::Throughput(_)), _) => ", which is the volume's cap on throughput",
        (Some(Cap::Iops(_)), _) => ", where the volume's cap on IOPS holds it",
        (Some(Cap::CpuQuota(_)), _) => ", where a CPU quota holds it",
        (None, Bottleneck::Cpu) => ", where the CPU holds it",
        _ => "",
    }
}

fn scans(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let (now, best, case) = (checkup.present_mb_per_s?.mean, checkup.mb_per_s?.mean, record.case(Role::ScanAtBest)?);
    let text = format!("{} MB/s as set now. At best {} MB/s{}.", figure(now), figure(best), what_caps(case));
    Some(
        Finding::new("scan-rate", text)
            .with("present_mb_per_s", now)
            .with("mb_per_s", best)
            .with("cap", case.summary.cap),
    )
}

fn asynchrony(record: &Record) -> Option<Finding> {
    let bench = record.finished(Part::Scans)?;
    let (denied, why) = (bench.unavailable.contains_key("io_uring"), bench.unavailable.values().next());
    let Some(case) = best_queued(bench) else {
        return Some(Finding::new("left-out", format!("Not measured: {}.", why?)));
    };
    let contest = Contest { record: bench, case, baseline: bench.case(Role::Read8k)?, gap: case.versus_baseline? };
    let text = format!(
        "{} {}{}.{}",
        case.settings.read()?.engine.abilities().label,
        contest.outcome("read(2)"),
        if contest.gap.is_decided() { "" } else { ", which may be noise" },
        if denied { " io_uring is not available here." } else { "" }
    );
    Some(Finding::new("async-gain", text).with("versus", contest.gap))
}

fn random_reads(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let (latency, iops) = (checkup.read_latency?, checkup.iops?.mean);
    let most = match record.case(Role::ManyReads)?.summary.bottleneck {
        Bottleneck::Storage => format!("Capped at about {} IOPS.", figure(iops)),
        Bottleneck::Cpu => format!("{} IOPS, where the CPU holds them.", figure(iops)),
        _ => format!("Up to {} IOPS.", figure(iops)),
    };
    Some(
        Finding::new("random-reads", format!("{}. {most}", waits(latency))).with("latency", latency).with("iops", iops),
    )
}

fn commits(checkup: &Checkup) -> Option<Finding> {
    let (rate, latency) = (checkup.commits_per_s?.mean, checkup.commit_latency?);
    let text = format!("{} a second from one writer: {}.", figure(rate), waits(latency));
    Some(Finding::new("commit-rate", text).with("commits_per_s", rate).with("latency", latency))
}

fn during_a_scan(record: &Record) -> Option<Finding> {
    let impact = record.finished(Part::DuringScan)?;
    let latency = |case: Option<&Case>| case?.summary.foreground?.reads.latency;
    let read = impact.case(Role::Read8k);
    let queued = fastest(impact).filter(|case| !case.is(Role::Read8k));
    let (idle, scans) =
        (latency(impact.case(Role::Idle))?, [("read(2)", latency(read)), ("async I/O", latency(queued))]);
    let has_p99 = scans.iter().filter_map(|scan| scan.1).chain([idle]).all(|latency| latency.p99_us.is_some());
    let time = |latency: KnownLatency| microseconds(latency.p99_us.filter(|_| has_p99).unwrap_or(latency.p50_us));
    let beside = scans.iter().filter_map(|(name, latency)| Some(format!("{} beside {name}", time((*latency)?))));
    let (rate, figure) = (impact.run.foreground.as_ref()?.per_second.reads, if has_p99 { "p99" } else { "median" });
    let text = format!(
        "At {rate} random reads a second, their {figure} is {}, against {} with no scan.",
        listed(beside),
        time(idle)
    );
    Some(
        Finding::new("during-scan", text)
            .with("idle", idle)
            .with("beside_read", scans[0].1)
            .with("beside_async", scans[1].1),
    )
}

/// What `tune` found, and what the change would do to random reads.
fn readahead(record: &Record) -> Vec<Option<Finding>> {
    let Some(tune) = record.finished(Part::Readahead) else { return Vec::new() };
    let told = tune.findings.iter().filter(|finding| finding.code.starts_with("readahead-"));
    let brief = |finding: &Finding| {
        let advice = tune.advice.first()?;
        let text = match finding.code {
            // The rates have their own line, and a second measurement of them would only confuse.
            "readahead-change" => format!(
                "Set it to {}. Table scans then run {} as fast.",
                advice.value.as_ref()?,
                times(advice.effect?.ratio)
            ),
            "readahead-keep" => {
                let gain = finding.figures.get("versus")?["ratio"].as_f64().filter(|&ratio| ratio > 1.1);
                let hint = gain.map(|ratio| {
                    format!(" Another value looked {} as fast; `seqscan tune` would settle that.", times(ratio))
                });
                format!(
                    "Keep {}.{}",
                    advice.present.as_deref().unwrap_or("it"),
                    hint.unwrap_or(" No other value was shown to help.".into())
                )
            }
            _ => finding.text.clone(),
        };
        Some(Finding { text, ..finding.clone() })
    };
    told.map(brief).collect()
}

fn price(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let given = record.price.as_ref()?;
    let price = given.divisible();
    let each = [(checkup.mb_per_s, 1.0, "MB/s"), (checkup.iops, 1000.0, "1,000 IOPS")];
    let each = each.into_iter().filter_map(|(figure, amount, unit)| {
        Some(format!(
            "{} for each {unit}",
            money(price::per(amount, price.amount, figure?.mean), price.currency.as_deref())
        ))
    });

    let text = format!("{}: {}.", given.text(), Some(listed(each)).filter(|each| !each.is_empty())?);
    Some(
        Finding::new("price", text)
            .with("price_per_mb_per_s", checkup.price_per_mb_per_s)
            .with("price_per_1000_iops", checkup.price_per_1000_iops),
    )
}

fn requirements(checkup: &Checkup) -> Vec<Option<Finding>> {
    let tell = |result: &crate::record::RequirementResult| {
        let kind = Requirement::parse(&result.text).ok()?.figure;
        let value = |value| {
            if matches!(kind, Required::MbPerS | Required::Iops | Required::CommitsPerS) {
                figure(value)
            } else {
                seconds_text(value)
            }
        };
        let how = match result.measured.map(value) {
            Some(value) => format!("{}, at {value}", if result.met { "met" } else { "not met" }),
            None if kind == Required::ScanTime && checkup.scan_seconds.is_none() => {
                "not met, for want of --table-size".into()
            }
            None => "not met, because it could not be measured".into(),
        };
        Some(Finding::new("requirement", format!("{} is {how}.", result.text)).with("met", result.met))
    };
    checkup.requirements.iter().map(tell).collect()
}
