//! The sentences that several commands share.

use crate::analysis::labels::Named;
use crate::analysis::ranking::{challenger, rivals};
use crate::analysis::words::{some_of, times};
use crate::record::{Advice, Bottleneck, Cap, Case, Change, Code, Finding, Record};
use crate::stats::{self, Comparison, Verdict};
use crate::units::{figure, listed, money, percent, seconds_text};

#[derive(Default)]
pub struct Answer {
    pub findings: Vec<Finding>,
    pub advice: Vec<Advice>,
}

impl Answer {
    pub fn say(&mut self, finding: impl Into<Option<Finding>>) {
        self.findings.extend(finding.into());
    }
}

/// One case set against another.
#[derive(Clone, Copy)]
pub struct Contest<'a> {
    pub record: &'a Record,
    pub case: &'a Case,
    pub baseline: &'a Case,
    pub gap: Comparison,
}

impl Contest<'_> {
    /// How the case does, to follow its name: `is 2.9× as fast as B`.
    pub fn outcome(&self, baseline: &str) -> String {
        let ratio = self.gap.ratio;
        match self.gap.verdict {
            Verdict::Faster => format!("is {} as fast as {baseline}", times(ratio)),
            Verdict::Slower if ratio < 0.1 => format!("is {} slower than {baseline}", times(1.0 / ratio)),
            Verdict::Slower => format!("is slower than {baseline}, at {} of its rate", percent(ratio)),
            Verdict::Same => format!("is no faster than {baseline}, and no slower"),
            Verdict::Undecided if (0.95..1.05).contains(&ratio) => format!("looks about as fast as {baseline}"),
            Verdict::Undecided => format!("looks about {} as fast as {baseline}", times(ratio)),
        }
    }

    /// The end of a sentence: for an undecided result, why it is and what would settle it.
    pub fn ending(&self) -> String {
        if self.gap.verdict != Verdict::Undecided {
            return ".".into();
        }
        let both = [self.case, self.baseline];
        let why = match self.gap.p_value {
            None => return ", but one trial cannot show that. Use --repeat 2 or more.".into(),
            _ if both.iter().any(|case| case.warns(Code::BusyMachine)) => "the machine was too busy",
            _ => "the trials varied too much",
        };
        let repeats =
            stats::repeats_to_settle(&self.case.scores(), &self.baseline.scores()).filter(|_| self.record.complete);
        let settle = repeats.map(|repeats| format!(" About --repeat {repeats} would settle it."));
        format!(", but {why} to be sure.{}", settle.unwrap_or_default())
    }

    pub fn finding(&self, code: &'static str, subject: &str, baseline: &str) -> Finding {
        Finding::new(code, format!("{subject} {}{}", self.outcome(baseline), self.ending())).with("versus", self.gap)
    }
}

/// What a change did, to follow its name: `gives 2.9× the rate`.
pub fn effect(gap: Comparison) -> String {
    match gap.verdict {
        Verdict::Faster => format!("gives {} the rate", times(gap.ratio)),
        Verdict::Slower => format!("loses {} of the rate", percent(1.0 - gap.ratio)),
        Verdict::Same => "makes no difference".into(),
        Verdict::Undecided => format!("has no proven effect (it looks like {})", times(gap.ratio)),
    }
}

/// How the other cases do against `baseline`. Returns the best, if it beat that.
pub fn sweep<'a>(
    record: &'a Record,
    named: &Named<'a>,
    baseline: &'a Case,
    answer: &mut Answer,
) -> Option<Contest<'a>> {
    let (case, gap) = challenger(baseline, &named.cases)?;
    let (contest, first) = (Contest { record, case, baseline, gap }, named.label_of(baseline));
    let mut finding = contest.finding(if gap.faster() { "winner" } else { "no-winner" }, named.label_of(case), first);
    if named.cases.len() > 2 && !gap.faster() && gap.verdict != Verdict::Undecided {
        finding.text = format!("Nothing beats {first}. At best, {}", finding.text);
    }
    answer.say(finding);
    let rivals = if gap.faster() { rivals(case, &named.cases) } else { return None };
    for (same, [one, many]) in [(true, ["is", "are"]), (false, ["may be", "may be"])] {
        let alike = rivals
            .iter()
            .filter(|(rival, gap)| (gap.verdict == Verdict::Same) == same && !std::ptr::eq(*rival, baseline));
        let names: Vec<String> = alike.map(|(rival, _)| named.label_of(rival).into()).collect();
        let verb = if names.len() == 1 { one } else { many };
        answer.say(
            (!names.is_empty()).then(|| Finding::new("rivals", format!("{} {verb} just as fast.", some_of(names)))),
        );
    }
    Some(contest)
}

pub fn cap(case: &Case) -> Option<Finding> {
    let several = case.summary.devices.len() > 1;
    let subject = if several { "Together, these volumes are" } else { "This volume is" };
    let (code, value, text) = match case.summary.cap? {
        Cap::Throughput(rate) => ("throughput-cap", rate, format!("{subject} capped at about {} MB/s.", figure(rate))),
        Cap::Iops(iops) => ("iops-cap", iops, format!("{subject} capped at about {} IOPS.", figure(iops))),
        Cap::CpuQuota(cores) => (
            "cpu-quota",
            cores,
            format!(
                "A CPU quota of {} of a core caps this run, not the storage. Raise it to see what the disk can do.",
                percent(cores)
            ),
        ),
    };
    Some(Finding::new(code, text).with("value", value))
}

/// What holds `subject` back, or what would have to be tried to know.
pub fn bottleneck(subject: &str, case: &Case) -> Option<Finding> {
    let summary = &case.summary;
    let threads = case.probes.iter().find(|probe| probe.tried == Change::MoreThreads && probe.gain >= 1.1);
    let threads =
        threads.map(|probe| format!(" Twice the readers were {} as fast: try --threads auto.", times(probe.gain)));
    let text = match summary.bottleneck {
        Bottleneck::Cpu => format!("The bottleneck of {subject} is the CPU, so a faster disk would not help it."),
        Bottleneck::Storage => format!("The bottleneck of {subject} is the storage."),
        Bottleneck::Latency => {
            format!("The bottleneck of {subject} is latency: it keeps too little in flight to fill the disk.")
        }
        Bottleneck::Unknown if summary.untried.is_empty() => return None,
        Bottleneck::Unknown => {
            let word =
                |change: &Change| if *change == Change::MoreThreads { "more threads" } else { "more reads in flight" };
            let untried = summary.untried.iter().map(word).collect::<Vec<_>>().join(" or ");
            let searched = case.settings.read().is_some_and(|read| read.auto.depth) && !case.probes.is_empty();
            match searched {
                true => {
                    format!("The disk may be able to do more: there was too little data or memory to try {untried}.")
                }
                false => format!(
                    "The disk may be able to do more: this run did not try {untried}. A scan with no flags does."
                ),
            }
        }
    };
    let finding = Finding::new("bottleneck", text + &threads.unwrap_or_default()).with("limit", summary.bottleneck);
    Some(finding.with("cpu_ceiling_mb_per_s", summary.cpu_ceiling_mb_per_s).with("untried", &summary.untried))
}

pub fn devices(case: &Case) -> Option<Finding> {
    let devices = Some(&case.summary.devices).filter(|devices| !devices.is_empty())?;
    let each = devices.iter().map(|device| format!("{} gives {} MB/s", device.name, figure(device.mb_per_s.mean)));
    let idle = case.rate()? < 0.9 * devices.iter().map(|device| device.mb_per_s.mean).sum::<f64>();
    let uneven =
        if idle { " The scan gets less than their sum, because some run out of data before the others." } else { "" };
    let text = format!("The {} devices were read at once: {}.{uneven}", devices.len(), listed(each));
    Some(Finding::new("devices", text).with("devices", devices).with("mb_per_s", case.rate()))
}

/// What a MB/s costs each way, in the terms that the price was given in.
pub fn price(record: &Record, ways: &[(&Case, &str)]) -> Option<Finding> {
    let price = record.price.as_ref()?;
    let paid = |amount| money(amount, price.currency.as_deref());
    let period = price.per.map(|period| format!(" {}", period.each())).unwrap_or_default();
    let cost = |(case, way): &(&Case, &str)| {
        let way = if ways.len() > 1 { format!(" with {way}") } else { String::new() };
        Some(format!("{}{period}{way}", paid(price.amount / case.summary.headline?.mean)))
    };
    let costs = ways.iter().filter_map(cost).reduce(|first, second| format!("{first}, and {second}"))?;
    let finding = Finding::new("price", format!("At {}{period}, each MB/s costs {costs}.", paid(price.amount)));
    let lifetime = seconds_text(record.run.lifetime_seconds);
    Some(finding.with("price_per_mb_per_s", ways[0].0.summary.price_per_mb_per_s).with("lifetime", lifetime))
}
