//! A line or two on each figure of a checkup.

use crate::analysis::advice::quoted;
use crate::analysis::bottleneck::{cgroup_limits_writes, is_cgroup_limit};
use crate::analysis::checkup::{holds_data, standings};
use crate::analysis::findings::common::Contest;
use crate::analysis::findings::server_scan;
use crate::analysis::flushes::{self, Flushes};
use crate::analysis::impact::fastest;
use crate::analysis::price;
use crate::analysis::questions::best_queued;
use crate::analysis::rules::Load;
use crate::analysis::words::{microseconds, sentence, waits};
use crate::record::{Bottleneck, Cap, Case, Checkup, Finding, KnownLatency, Part, Record, RequirementResult, Role};
use crate::settings::{Required, Requirement};
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, listed, seconds_text, size_text};

fn what_caps(case: &Case, record: &Record) -> &'static str {
    match (case.summary.cap, case.summary.bottleneck) {
        (Some(Cap::CpuQuota(_)), _) => ", where a CPU quota holds it",
        (Some(cap), _) if is_cgroup_limit(cap, record) => ", which is the limit of this cgroup and not of the volume",
        (Some(Cap::Throughput(_)), _) => ", which is the volume's cap on throughput",
        (Some(Cap::Iops(_)), _) => ", where the volume's cap on IOPS holds it",
        (None, Bottleneck::Cpu) => ", where the CPU holds it",
        (None, _) => "",
    }
}

/// A sentence with each device's own rate, where there are several.
fn each_device(record: &Record, load: Load) -> String {
    let standings = standings(record, load);
    if standings.len() < 2 {
        return String::new();
    }
    let mut rates = Vec::new();
    for standing in standings {
        let name = standing.device.unwrap_or_default();
        rates.push(format!("{name} gives {} {}", figure(standing.judged.held.rate.mean), load.unit()));
    }
    format!(" By itself, {}.", listed(rates))
}

pub fn scans(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let case = record.case(Role::ScanAtBest)?;
    let best = checkup.mb_per_s?.mean;
    let now = checkup.present_mb_per_s.map(|rate| rate.mean);
    let at_best = format!("{} MB/s{}.", figure(best), what_caps(case, record));
    let fell = standings(record, Load::Scan).iter().any(|standing| standing.judged.held.fell_from.is_some());
    // Short trials of read(2) can come out above the rate that the volume holds, and are then no better than that.
    let text = match now {
        _ if fell => format!("Only {} MB/s at best, after the fall.", figure(best)),
        _ if checkup.postgres.is_some() => format!("The fastest way of reading gets {at_best}"),
        Some(now) if now < best => format!("{} MB/s as set now. At best {at_best}", figure(now)),
        Some(_) => format!("As set now, they already get the volume's best: {at_best}"),
        None => format!("At best {at_best}"),
    };
    let bursts = if fell { String::new() } else { short_bursts(record, best) };
    let lead = checkup.postgres.as_ref().map(|server| server_scan::rate(record, server) + " ").unwrap_or_default();
    let finding = Finding::new("scan-rate", lead + &text + &bursts + &each_device(record, Load::Scan));
    Some(finding.with("present_mb_per_s", now).with("mb_per_s", best).with("cap", case.summary.cap))
}

pub fn scan_limit(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let engine = record.case(Role::ScanAtBest).and_then(|case| case.settings.read()).map(|read| read.engine);
    let best = engine.zip(checkup.mb_per_s).map(|(engine, rate)| (engine.abilities().label, rate.mean));
    let mut finding = server_scan::limit(record, checkup.postgres.as_ref()?, best);
    if record.run.ignored.iter().any(|flag| flag == "io-workers") {
        finding.text += " --io-workers was ignored: only PostgreSQL 18 has them.";
    }
    Some(finding)
}

pub fn pointer_to_advise(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let version = checkup.postgres.as_ref()?.version;
    let writes_here = record.finished(Part::WriteRates).and_then(|part| part.cases.first()?.settings.directory());
    let is_this_volume = standings(record, Load::Growth).iter().all(|standing| holds_data(record, standing));
    let (directory, place) = match writes_here {
        Some(directory) if is_this_volume => (quoted(directory), ""),
        _ => ("DIR".into(), ", on a directory of this volume"),
    };
    let (flag, needs) = match &record.run.bindir {
        Some(bindir) => (format!(" --bindir {}", quoted(bindir)), String::new()),
        None => (String::new(), format!(" It needs PostgreSQL {version}'s programs.")),
    };
    let text = format!("For PostgreSQL's own settings, run `seqscan advise {directory}{flag}`{place}.{needs}");
    Some(Finding::new("see-advise", text))
}

/// Accounts for a bar in the charts that stands above the best rate.
fn short_bursts(record: &Record, best: f64) -> String {
    let charted = [Part::Scans, Part::Readahead].into_iter().filter_map(|part| record.finished(part));
    let scans = charted.flat_map(|part| &part.cases).filter(|case| !case.is(Role::Random) && !case.is(Role::RunLength));
    match scans.filter_map(Case::rate).reduce(f64::max) {
        Some(highest)
            if Comparison::at_face_value(highest / best) == Verdict::Faster && record.judges_each_device() =>
        {
            format!(" Short trials reached {} MB/s, which a longer one did not hold.", figure(highest))
        }
        _ => String::new(),
    }
}

pub fn asynchrony(record: &Record) -> Option<Finding> {
    let bench = record.finished(Part::Scans)?;
    let Some(case) = best_queued(bench) else {
        return Some(Finding::new("left-out", format!("Not measured: {}.", bench.unavailable.values().next()?)));
    };
    let contest = Contest { record: bench, case, baseline: bench.case(Role::Read8k)?, gap: case.versus_baseline? };
    let text = format!(
        "{} {}{}.{}",
        case.settings.read()?.engine.abilities().label,
        contest.outcome("read(2)"),
        if contest.gap.is_decided() { "" } else { ", which may be noise" },
        if bench.unavailable.contains_key("io_uring") { " io_uring is not available here." } else { "" }
    );
    Some(Finding::new("async-gain", text).with("versus", contest.gap))
}

pub fn random_reads(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let iops = checkup.iops?.mean;
    let summary = &record.case(Role::ManyReads)?.summary;
    let most = match summary.bottleneck {
        Bottleneck::Storage if summary.cap.is_some_and(|cap| is_cgroup_limit(cap, record)) => {
            format!("Capped at about {} IOPS by this cgroup, not by the volume.", figure(iops))
        }
        Bottleneck::Storage => format!("Capped at about {} IOPS.", figure(iops)),
        Bottleneck::Cpu => format!("{} IOPS, where the CPU holds them.", figure(iops)),
        Bottleneck::Latency | Bottleneck::Unknown => format!("Up to {} IOPS.", figure(iops)),
    };
    let one = checkup.read_latency.map(|latency| format!("{}. ", waits(latency))).unwrap_or_default();
    let text = format!("{one}{most}{}", each_device(record, Load::RandomReads));
    Some(Finding::new("random-reads", text).with("latency", checkup.read_latency).with("iops", iops))
}

pub fn writes(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let mut text = format!("A new file grows at {} MB/s.", figure(checkup.grow_mb_per_s?.mean));
    if let (Some(large), Some(random)) = (checkup.write_mb_per_s, checkup.write_iops) {
        let overwrites =
            format!("{} MB/s in large blocks, and {} IOPS in random pages", figure(large.mean), figure(random.mean));
        text = format!("{overwrites}. {text}");
    }
    if let Some(standing) = standings(record, Load::Growth).first()
        && !holds_data(record, standing)
    {
        text +=
            &format!(" That is on {}, which holds none of the data.", standing.device.as_deref().unwrap_or("a device"));
    }
    if cgroup_limits_writes(record) {
        text += " This cgroup has a limit on writes, so the volume may do more.";
    }
    let finding = Finding::new("write-rate", text).with("grow_mb_per_s", checkup.grow_mb_per_s);
    Some(finding.with("write_mb_per_s", checkup.write_mb_per_s).with("write_iops", checkup.write_iops))
}

pub fn loading(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let seconds = checkup.load_seconds?;
    let size = size_text(record.run.table_bytes?);
    let text = format!("Loading or restoring {size} takes at least {}.", seconds_text(seconds));
    Some(Finding::new("load-forecast", text).with("load_seconds", seconds))
}

pub fn commits(checkup: &Checkup) -> Option<Finding> {
    let rate = checkup.commits_per_s?.mean;
    let latency = checkup.commit_latency?;
    let mut text = format!("{} a second from one writer: {}.", figure(rate), waits(latency));
    if let Some(paced) = checkup.paced_commit_latency {
        text += &format!(" Arriving steadily: {}.", waits(paced));
    }
    let finding = Finding::new("commit-rate", text).with("commits_per_s", rate).with("latency", latency);
    Some(finding.with("paced_latency", checkup.paced_commit_latency))
}

pub fn flushes(record: &Record) -> Option<Finding> {
    let part = record.finished(Part::Commits)?;
    let Flushes::Unneeded(why) = flushes::of(part.case(Role::OneWriter)?, part) else { return None };
    Some(Finding::new("flushes-unneeded", sentence(&format!("no flush is sent, and none is needed: {why}"))))
}

pub fn during_a_scan(record: &Record) -> Option<Finding> {
    let impact = record.finished(Part::DuringScan)?;
    let latency = |case: Option<&Case>| case?.summary.foreground?.reads.latency;
    let idle = latency(impact.case(Role::Idle))?;
    let beside_read = latency(impact.case(Role::Read8k));
    let beside_async = latency(fastest(impact).filter(|case| !case.is(Role::Read8k)));
    // They are set side by side, so all go by the median unless all have a p99.
    let has_p99 = [Some(idle), beside_read, beside_async].iter().flatten().all(|latency| latency.p99_us.is_some());
    let time = |latency: KnownLatency| match latency.p99_us {
        Some(p99_us) if has_p99 => microseconds(p99_us),
        _ => microseconds(latency.p50_us),
    };
    let mut beside = Vec::new();
    for (name, latency) in [("read(2)", beside_read), ("async I/O", beside_async)] {
        if let Some(latency) = latency {
            beside.push(format!("{} beside {name}", time(latency)));
        }
    }
    if beside.is_empty() {
        return None;
    }
    let text = format!(
        "At {} random reads a second, their {} is {}, against {} with no scan.",
        impact.run.foreground.as_ref()?.per_second.reads,
        if has_p99 { "p99" } else { "median" },
        listed(beside),
        time(idle)
    );
    let finding = Finding::new("during-scan", text).with("idle", idle);
    Some(finding.with("beside_read", beside_read).with("beside_async", beside_async))
}

pub fn smaller_sample(record: &Record) -> Option<Finding> {
    let asked = record.run.asked_sample_bytes?;
    if record.dataset.bytes >= asked || record.cases.is_empty() {
        return None;
    }
    let text = format!(
        "It has {}, not the {} that --size asked for, since writing more would have overrun the budget.",
        size_text(record.dataset.bytes),
        size_text(asked)
    );
    Some(Finding::new("smaller-sample", text).with("bytes", record.dataset.bytes).with("asked_bytes", asked))
}

pub fn price(record: &Record, checkup: &Checkup) -> Option<Finding> {
    let [mb_per_s, iops] = [checkup.mb_per_s, checkup.iops].map(|rate| rate.map(|rate| rate.mean));
    let finding = Finding::new("price", format!("{}.", price::of_rates(record, mb_per_s, iops)?));
    Some(
        finding
            .with("price_per_mb_per_s", checkup.price_per_mb_per_s)
            .with("price_per_1000_iops", checkup.price_per_1000_iops),
    )
}

pub fn requirement(checkup: &Checkup, result: &RequirementResult) -> Option<Finding> {
    let required = Requirement::parse(&result.text).ok()?.figure;
    let shown = |value| if required.is_time() { seconds_text(value) } else { figure(value) };
    let met = if result.met { "met" } else { "not met" };
    let how = match (result.measured, result.at_least) {
        _ if required == Required::Fit && result.unsure => "not met, because this run cannot tell".into(),
        _ if required == Required::Fit => met.into(),
        (Some(value), _) if result.unsure => {
            format!("not met: it looks like {}, but there was too little to be sure", shown(value))
        }
        (Some(value), _) if required == Required::ScanTime && checkup.postgres.is_some() => {
            format!("{met}, at {} for the fastest way of reading, not for PostgreSQL's own scan", shown(value))
        }
        (Some(value), _) => format!("{met}, at {}", shown(value)),
        (None, Some(least)) => format!("not met, at {} or more", shown(least)),
        _ if required == Required::ScanTime && checkup.scan_seconds.is_none() => {
            "not met, for want of --table-size".into()
        }
        _ => "not met, because it could not be measured".into(),
    };
    Some(Finding::new("requirement", format!("{} is {how}.", result.text)).with("met", result.met))
}
