//! `page-cost`: the measured ratio, and apart from it the settings that a formula makes of it.

use super::common::{Answer, Contest};
use crate::analysis::advice::with_sql;
use crate::analysis::page_cost::{DEFAULT_CACHED, depth_of};
use crate::analysis::ranking::versus;
use crate::analysis::words::{microseconds, times};
use crate::record::{Advice, Finding, Record, Role};
use crate::stats::Verdict;
use crate::units::{figure, percent};

/// A gain that cannot be larger than this is not worth a setting.
const LITTLE: f64 = 1.25;

/// Each of 18's I/O workers has one read at the device, however many are queued.
const NEEDS_WORKERS: &str = "PostgreSQL 18 keeps only io_workers reads in flight, 3 by default, so there it helps only with more of those or with io_method = io_uring; `seqscan advise` tries them.";

/// Says the cold ratio. Returns the suggestion, or says why there is none.
pub fn ratio(record: &Record, answer: &mut Answer) -> Option<f64> {
    let cost = record.page_cost.as_ref()?;
    if cost.ratio.is_some()
        && let Some(plain) = cost.methods.first()
    {
        let text = format!(
            "From the disk, a random page takes {} as long as a sequential one: {} against {}.",
            times(plain.ratio.ratio),
            microseconds(plain.random_us),
            microseconds(plain.sequential_us)
        );
        answer.say(Finding::new("page-cost-ratio", text).with("ratio", plain.ratio.ratio));
    }
    let Some(suggested) = cost.suggested else {
        let why = cost.withheld.as_deref().unwrap_or("a case is missing");
        answer.say(Finding::new("page-cost-withheld", format!("There is no estimate of random_page_cost: {why}.")));
        answer.advice.push(Advice { setting: "random_page_cost".into(), ..Advice::default() });
        return None;
    };
    Some(suggested)
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let cost = record.page_cost.as_ref()?;
    let suggested = ratio(record, answer)?;
    let cached = record.run.cached.unwrap_or(DEFAULT_CACHED);
    let text = format!(
        "If {} of reads hit a cache, random_page_cost comes to about {suggested:.1}, with seq_page_cost at its default of 1. That is an estimate: it was not tried on a planner, as --scratch DIR would do.",
        percent(cached)
    );
    answer.say(Finding::new("page-cost-estimate", text).with("suggested", suggested).with("cached", cached));
    answer.advice.push(estimate("random_page_cost", format!("{suggested:.1}")));
    concurrency(record, cost.effective_io_concurrency?, answer)
}

fn estimate(setting: &str, value: String) -> Advice {
    let mut advice =
        with_sql(Advice { setting: setting.into(), value: Some(value.clone()), ..Advice::default() }, &value);
    advice.apply.extend([
        "-- Or for one tablespace:".into(),
        format!("-- ALTER TABLESPACE pg_default SET ({setting} = {value});"),
    ]);
    advice
}

fn concurrency(record: &Record, knee: u32, answer: &mut Answer) -> Option<()> {
    const SETTING: &str = "effective_io_concurrency";
    let (single, deepest) = (record.case(Role::Random)?, record.playing(Role::Depth).last()?);
    let deep = record.playing(Role::Depth).find(|case| depth_of(case) == knee).unwrap_or(deepest);
    let gap = versus(deep, single)?;
    let iops = deep.summary.requests_per_s?;
    let helps = knee > 1 && gap.faster();
    let text = if helps {
        let more = if knee == depth_of(deepest) { "They were still gaining there" } else { "More gains little" };
        format!(
            "With {knee} in flight, random reads run {} as fast, at {} IOPS. {more}, so {knee} is an estimate for {SETTING}. {NEEDS_WORKERS}",
            times(gap.ratio),
            figure(iops)
        )
    } else if !gap.is_decided() && (knee > 1 || gap.high.is_none_or(|high| high > LITTLE)) {
        let contest = Contest { record, case: deep, baseline: single, gap };
        format!("Raising {SETTING} {}{}", contest.effect_on("random reads"), contest.ending())
    } else if gap.verdict != Verdict::Same {
        format!("Raising {SETTING} was not shown to speed up random reads.")
    } else {
        format!(
            "Random reads are capped at about {} IOPS, so raising {SETTING} will not help.",
            figure(single.summary.requests_per_s?)
        )
    };
    answer.say(Finding::new("io-concurrency", text).with("depth", knee).with("iops", iops).with("versus", gap));
    answer.advice.push(if helps {
        Advice { note: Some(NEEDS_WORKERS.into()), ..estimate(SETTING, knee.to_string()) }
    } else {
        Advice { setting: SETTING.into(), ..Advice::default() }
    });
    Some(())
}
