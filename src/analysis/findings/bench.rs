//! `bench`: the speed-up, what holds each way back, and which change bought what.

use super::common::{self, Answer, Contest};
use crate::analysis::questions::best_queued;
use crate::analysis::words::cpu_ms_per_gb;
use crate::record::{Bottleneck, Case, Finding, Record, Role};
use crate::stats::Verdict;
use crate::units::{counted, figure, percent};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let read = record.case(Role::Read8k)?;
    let queued = best_queued(record);
    let contest = queued.and_then(|case| Some(Contest { record, case, baseline: read, gap: case.versus_baseline? }));
    let capped = record.best_case().and_then(common::cap);
    let nothing_helps = capped.is_some()
        && read.summary.bottleneck == Bottleneck::Storage
        && contest.is_some_and(|contest| contest.gap.verdict == Verdict::Same)
        && !record.cases.iter().any(|case| case.versus_baseline.is_some_and(|gap| gap.faster()));
    let hopeless = if nothing_helps { " No read setting will help." } else { "" };
    answer.say(capped.map(|cap| Finding { text: cap.text + hopeless, ..cap }));
    match contest {
        Some(contest) => speed_up(contest, nothing_helps, answer)?,
        None => {
            let text = format!("read(2) scans at {} MB/s. io_uring could not be measured.", figure(read.rate()?));
            answer.say(Finding::new("rate", text).with("mb_per_s", read.rate()));
        }
    }
    answer.say(record.case(Role::LibaioDirect).map(|_| {
        Finding::new("io-uring-denied", "io_uring is not available here, so libaio was measured in its place.")
    }));
    answer.say(threads(record));
    answer.say(record.best_case().and_then(common::devices));
    if !nothing_helps {
        answer.say(common::bottleneck("read(2)", read));
        let steps = steps(record, answer);
        answer.say(common::unsure(steps).filter(|_| contest.is_none_or(|contest| contest.gap.is_decided())));
    }
    let ways: Vec<_> = queued.into_iter().chain([read]).map(|case| (case, engine(case))).collect();
    answer.say(common::price(record, &ways));
    Some(())
}

fn top(record: &Record) -> Option<&Case> {
    record.case(Role::UringDirect).or(record.case(Role::LibaioDirect))
}

fn threads(record: &Record) -> Option<Finding> {
    let (case, baseline) = (record.case(Role::MoreThreads)?, top(record).or(record.cases.iter().rev().nth(1))?);
    let [more, fewer] =
        [case, baseline].map(|case| counted(case.settings.read().map_or(1, |read| read.threads).into(), "thread"));
    let contest = Contest::between(record, case, baseline)?;
    Some(contest.finding("more-threads", &format!("Reading with {more}"), &format!("with {fewer}")))
}

fn engine(case: &Case) -> &'static str {
    case.settings.read().map_or("", |read| read.engine.abilities().label)
}

fn speed_up(contest: Contest, at_the_cap: bool, answer: &mut Answer) -> Option<()> {
    let (queued, read) = (contest.case, contest.baseline);
    let cpu = cpu_ms_per_gb(queued).zip(cpu_ms_per_gb(read)).map(|(queued, read)| queued / read);
    let on_cpu = cpu.map(|share| format!(" on {} of the CPU", percent(share)));
    let rates = format!("{} MB/s against {}", figure(queued.rate()?), figure(read.rate()?));
    let gain = contest.finding("async-gain", engine(queued), "read(2)");
    let text = match on_cpu.as_ref().filter(|_| at_the_cap) {
        Some(on_cpu) => format!("{} gets there{on_cpu} that read(2) needs.", engine(queued)),
        None => format!("That is {rates}{}.", on_cpu.map(|on_cpu| format!(",{on_cpu}")).unwrap_or_default()),
    };
    // After a doubt and its remedy, "that" would point at the wrong thing.
    let text = if contest.gap.is_decided() { text } else { text.replacen("That is", "This run measured", 1) };
    answer.say(gain);
    let finding = Finding::new("rate", text).with("mb_per_s", queued.rate()).with("read_mb_per_s", read.rate());
    answer.say(finding.with("cpu_share", cpu));
    Some(())
}

/// Each step of the ladder changes one thing, so its ratio is what that thing bought.
fn steps<'a>(record: &'a Record, answer: &mut Answer) -> Vec<Contest<'a>> {
    let step = |to: Option<&'a Case>, from| Contest::between(record, to?, record.case(from)?);
    let gap = |step: Option<Contest>| step.map(|step| step.gap);
    let large = step(record.case(Role::ReadLarge), Role::Read8k);
    let direct = step(record.case(Role::ReadDirect), Role::ReadLarge);
    let sentences = [
        large.map(|step| format!("A larger read size {}.", step.effect_on("read(2)"))),
        direct.map(|step| format!("Direct I/O {}.", step.effect_on("those large reads"))),
    ];
    let text = sentences.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
    answer.say(text.map(|text| {
        Finding::new("without-async", text).with("larger_reads", gap(large)).with("direct_io", gap(direct))
    }));

    let queues = [step(top(record), Role::ReadDirect), step(record.case(Role::UringBuffered), Role::ReadLarge)];
    let clauses =
        queues.iter().zip(["direct reads", "buffered reads"]).filter_map(|(step, work)| Some((*step)?.effect_on(work)));
    let effects: Vec<String> = queues.iter().flatten().map(|step| step.effect_on("reads")).collect();
    let alike = effects.first().filter(|first| effects.iter().all(|effect| effect == *first));
    let neither = alike.and_then(|effect| effect.strip_suffix("to reads")).map(|effect| format!("{effect}here"));
    let text = neither.or(clauses.reduce(|first, second| format!("{first}, and {second}")));
    let text = text.map(|text| format!("Keeping several reads in flight {text}."));
    answer.say(
        text.map(|text| {
            Finding::new("async-alone", text).with("direct", gap(queues[0])).with("buffered", gap(queues[1]))
        }),
    );
    [large, direct].into_iter().chain(queues).flatten().collect()
}
