//! `bench`: the speed-up, what holds each way back, and which change bought what.

use super::common::{self, Answer, Contest, effect};
use crate::analysis::ranking::{best_of, versus};
use crate::analysis::words::cpu_ms_per_gb;
use crate::record::{Bottleneck, Case, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{counted, figure, percent};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let read = record.case(Role::Read8k)?;
    let queued = best_of(record.cases.iter().filter(|case| {
        !case.is(Role::MoreThreads) && case.settings.read().is_some_and(|read| read.engine.is_queued())
    }));
    let ways: Vec<_> = queued.into_iter().chain([read]).map(|case| (case, engine(case))).collect();
    let capped = record.best_case().and_then(common::cap);
    let nothing_helps = capped.is_some()
        && read.summary.bottleneck == Bottleneck::Storage
        && !record.cases.iter().any(|case| case.versus_baseline.is_some_and(|gap| gap.faster()));
    answer.say(
        capped.map(|cap| Finding {
            text: cap.text + if nothing_helps { " No read setting will help." } else { "" },
            ..cap
        }),
    );
    match queued {
        Some(queued) => speed_up(record, queued, read, answer)?,
        None => {
            let text = format!("read(2) scans at {} MB/s. io_uring could not be measured.", figure(read.rate()?));
            answer.say(Finding::new("rate", text).with("mb_per_s", read.rate()));
        }
    }
    answer.say(record.case(Role::LibaioDirect).map(|_| {
        Finding::new(
            "io-uring-denied",
            "io_uring is not available here, so the asynchronous reads used libaio instead.",
        )
    }));
    answer.say(threads(record));
    answer.say(record.best_case().and_then(common::devices));
    answer.say(common::bottleneck("read(2)", read).filter(|_| !nothing_helps));
    steps(record, answer);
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
    Some(Contest { record, case, baseline, gap: versus(case, baseline)? }.finding(
        "more-threads",
        &format!("Reading with {more}"),
        &format!("with {fewer}"),
    ))
}

fn engine(case: &Case) -> &'static str {
    case.settings.read().map_or("", |read| read.engine.abilities().label)
}

fn speed_up(record: &Record, queued: &Case, read: &Case, answer: &mut Answer) -> Option<()> {
    let contest = Contest { record, case: queued, baseline: read, gap: queued.versus_baseline? };
    answer.say(contest.finding("async-gain", engine(queued), "read(2)"));
    let cpu = cpu_ms_per_gb(queued).zip(cpu_ms_per_gb(read)).map(|(queued, read)| queued / read);
    let text = format!(
        "It scans {} MB/s against {}{}.",
        figure(queued.rate()?),
        figure(read.rate()?),
        cpu.map(|share| format!(", on {} of the CPU", percent(share))).unwrap_or_default()
    );
    answer.say(
        Finding::new("rate", text)
            .with("mb_per_s", queued.rate())
            .with("read_mb_per_s", read.rate())
            .with("cpu_share", cpu),
    );
    Some(())
}

/// Each step of the ladder changes one thing, so its ratio is what that thing bought.
fn steps(record: &Record, answer: &mut Answer) {
    let step = |to, from| versus(record.case(to)?, record.case(from)?);
    let clauses = |steps: [Option<Comparison>; 2], words: [&dyn Fn(String) -> String; 2]| {
        let clauses = steps.into_iter().zip(words).filter_map(|(step, words)| Some(words(effect(step?))));
        clauses.reduce(|first, second| format!("{first}, and {second}"))
    };
    let [large, direct] = [step(Role::ReadLarge, Role::Read8k), step(Role::ReadDirect, Role::ReadLarge)];
    let text =
        clauses([large, direct], [&|gain| format!("a larger read size {gain}"), &|gain| format!("direct I/O {gain}")]);
    let finding = text.map(|text| Finding::new("without-async", format!("With read(2), {text}.")));
    answer.say(finding.map(|finding| finding.with("larger_reads", large).with("direct_io", direct)));

    let both @ [direct, buffered] = [
        top(record).and_then(|top| versus(top, record.case(Role::ReadDirect)?)),
        step(Role::UringBuffered, Role::ReadLarge),
    ];
    let text = clauses(both, [&|gain| format!("{gain} for direct reads"), &|gain| format!("{gain} for buffered ones")]);
    let same = both.iter().flatten().all(|gap| gap.verdict == Verdict::Same);
    let text = text.map(|text| {
        format!("Keeping several reads in flight {}.", if same { "makes no difference here" } else { &text })
    });
    answer.say(text.map(|text| Finding::new("async-alone", text).with("direct", direct).with("buffered", buffered)));
}
