//! `bench`: the speed-up, what holds each way back, and which change bought what.

use super::common::{self, Answer, Contest, effect};
use crate::analysis::ranking::{best_of, versus};
use crate::analysis::words::cpu_ms_per_gb;
use crate::record::{Case, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, percent};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let read = record.case(Role::Read8k)?;
    let queued =
        best_of(record.cases.iter().filter(|case| case.settings.read().is_some_and(|read| read.engine.is_queued())));
    let ways: Vec<_> = queued.into_iter().chain([read]).map(|case| (case, engine(case))).collect();
    match queued {
        Some(queued) => speed_up(record, queued, read, answer)?,
        None => {
            let text = format!("read(2) scans at {} MB/s. io_uring could not be measured.", figure(read.rate()?));
            answer.say(Finding::new("rate", text).with("mb_per_s", read.rate()));
        }
    }
    answer.say(common::bottleneck("read(2)", read));
    steps(record, answer);
    answer.say(common::price(record, &ways));
    Some(())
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

    let both @ [direct, buffered] =
        [step(Role::UringDirect, Role::ReadDirect), step(Role::UringBuffered, Role::ReadLarge)];
    let text = clauses(both, [&|gain| format!("{gain} for direct reads"), &|gain| format!("{gain} for buffered ones")]);
    let same = both.iter().flatten().all(|gap| gap.verdict == Verdict::Same);
    let text = text.map(|text| {
        format!("Keeping several reads in flight {}.", if same { "makes no difference here" } else { &text })
    });
    answer.say(text.map(|text| Finding::new("async-alone", text).with("direct", direct).with("buffered", buffered)));
}
