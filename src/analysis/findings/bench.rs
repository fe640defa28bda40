//! `bench`: the speed-up, what holds each way back, and which change bought what.

use super::common::{self, Answer, Contest};
use crate::analysis::questions::best_queued;
use crate::analysis::words::cpu_ms_per_gb;
use crate::record::{Bottleneck, Case, Finding, Record, Role};
use crate::stats::{Comparison, Verdict};
use crate::units::{counted, figure, percent};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let read = record.case(Role::Read8k)?;
    let queued = best_queued(record);
    let contest = queued.and_then(|case| Some(Contest { record, case, baseline: read, gap: case.versus_baseline? }));
    let capped = record.best_case().and_then(|case| common::cap(case, record));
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
    if record.case(Role::LibaioDirect).is_some() {
        answer.say(Finding::new(
            "io-uring-denied",
            "io_uring is not available here, so libaio was measured in its place.",
        ));
    }
    answer.say(threads(record));
    answer.say(record.best_case().and_then(common::devices));
    if !nothing_helps {
        answer.say(common::bottleneck("read(2)", read));
        let steps = steps(record, answer);
        // An undecided headline has already said what would settle it.
        if contest.is_none_or(|contest| contest.gap.is_decided()) {
            answer.say(common::unsure(steps));
        }
    }
    let ways = match queued {
        Some(queued) => vec![(queued, engine(queued)), (read, engine(read))],
        None => vec![(read, engine(read))],
    };
    answer.say(common::price(record, &ways));
    Some(())
}

fn top(record: &Record) -> Option<&Case> {
    record.case(Role::UringDirect).or(record.case(Role::LibaioDirect))
}

fn threads(record: &Record) -> Option<Finding> {
    let case = record.case(Role::MoreThreads)?;
    // That case comes last, so without a queued rung it repeats the one before it.
    let baseline = top(record).or(record.cases.iter().rev().nth(1))?;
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
    let cpu = match (cpu_ms_per_gb(queued), cpu_ms_per_gb(read)) {
        (Some(queued), Some(read)) => Some(queued / read),
        _ => None,
    };
    let rates = format!("{} MB/s against {}", figure(queued.rate()?), figure(read.rate()?));
    let gain = contest.finding("async-gain", engine(queued), "read(2)");
    let opening = if !contest.basis().is_empty() {
        "Over all rounds it is"
    } else if contest.gap.is_decided() {
        "That is"
    } else {
        // After a doubt and its remedy, "that" would point at the wrong thing.
        "This run measured"
    };
    let text = match cpu.map(percent) {
        Some(share) if at_the_cap => format!("{} gets there on {share} of the CPU that read(2) needs.", engine(queued)),
        Some(share) => format!("{opening} {rates}, on {share} of the CPU."),
        None => format!("{opening} {rates}."),
    };
    answer.say(gain);
    let finding = Finding::new("rate", text).with("mb_per_s", queued.rate()).with("read_mb_per_s", read.rate());
    answer.say(finding.with("cpu_share", cpu));
    Some(())
}

/// Each step of the ladder changes one thing, so its ratio is what that thing bought.
fn steps<'a>(record: &'a Record, answer: &mut Answer) -> Vec<Contest<'a>> {
    let step = |to: Option<&'a Case>, from| Contest::between(record, to?, record.case(from)?);
    let large = step(record.case(Role::ReadLarge), Role::Read8k);
    let direct = step(record.case(Role::ReadDirect), Role::ReadLarge);
    let queued_direct = step(top(record), Role::ReadDirect);
    let queued_buffered = step(record.case(Role::UringBuffered), Role::ReadLarge);
    answer.say(without_async(large, direct));
    answer.say(async_alone(queued_direct, queued_buffered));
    [large, direct, queued_direct, queued_buffered].into_iter().flatten().collect()
}

fn gap(step: Option<Contest>) -> Option<Comparison> {
    Some(step?.gap)
}

fn without_async(large: Option<Contest>, direct: Option<Contest>) -> Option<Finding> {
    let mut sentences = Vec::new();
    if let Some(step) = large {
        sentences.push(format!("A larger read size {}.", step.effect_on("read(2)")));
    }
    if let Some(step) = direct {
        sentences.push(format!("Direct I/O {}.", step.effect_on("those large reads")));
    }
    if sentences.is_empty() {
        return None;
    }
    Some(
        Finding::new("without-async", sentences.join(" "))
            .with("larger_reads", gap(large))
            .with("direct_io", gap(direct)),
    )
}

fn async_alone(direct: Option<Contest>, buffered: Option<Contest>) -> Option<Finding> {
    let mut gaps = Vec::new();
    let mut clauses = Vec::new();
    for (step, work) in [(direct, "direct reads"), (buffered, "buffered reads")] {
        if let Some(step) = step {
            gaps.push(step.gap);
            clauses.push(step.effect_on(work));
        }
    }
    if gaps.is_empty() {
        return None;
    }
    let seems_a_tie = |gap: &Comparison| !gap.is_decided() && Comparison::at_face_value(gap.ratio) == Verdict::Same;
    let effect = if gaps.iter().all(|gap| gap.verdict == Verdict::Same) {
        "makes no difference here".into()
    } else if gaps.iter().all(seems_a_tie) {
        "seems to make no difference here".into()
    } else {
        clauses.join(", and ")
    };
    let text = format!("Keeping several reads in flight {effect}.");
    Some(Finding::new("async-alone", text).with("direct", gap(direct)).with("buffered", gap(buffered)))
}

#[cfg(test)]
mod tests {
    use crate::record::{Case, Kind, Record, Role, Trial};
    use crate::settings::ReadSettings;

    fn sentence(small: &[u64], large: &[u64]) -> String {
        let case = |role, rates: &[u64]| {
            let trial = |(round, mb): (u32, &u64)| Trial {
                bytes: mb * 1_000_000,
                seconds: 1.0,
                round: Some(round),
                ..Trial::default()
            };
            Case { trials: (0..).zip(rates).map(trial).collect(), ..Case::new(role, ReadSettings::default()) }
        };
        let cases = vec![case(Role::Read8k, small), case(Role::ReadLarge, large)];
        let mut record = Record { complete: true, cases, ..Record::of(Kind::Bench) };
        crate::analysis::derive(&mut record);
        record.findings.into_iter().find(|finding| finding.code == "without-async").unwrap().text
    }

    #[test]
    fn a_ratio_that_the_tables_means_would_not_give_names_its_own_rates() {
        assert_eq!(
            sentence(&[1900, 1900, 1900, 2330, 2330, 2330], &[2116; 3]),
            "A larger read size makes read(2) 1.11× as fast in the rounds that both ran (2,116 MB/s against 1,900)."
        );
        assert_eq!(sentence(&[1900; 6], &[2116; 3]), "A larger read size makes read(2) 1.11× as fast.");
    }
}
