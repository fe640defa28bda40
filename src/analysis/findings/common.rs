//! The sentences that several commands share.

use crate::analysis::doubt;
use crate::analysis::labels::Named;
use crate::analysis::ranking::{against, challenger, pairs, rivals, versus};
use crate::analysis::words::{capital, roughly, some_of, times};
use crate::record::{Advice, Bottleneck, Cap, Case, Change, Figure, Finding, Record};
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, listed, percent, seconds_text, size_text};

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

impl<'a> Contest<'a> {
    /// A planned comparison, by the headline figure.
    pub fn between(record: &'a Record, case: &'a Case, baseline: &'a Case) -> Option<Self> {
        Some(Self { record, case, baseline, gap: versus(case, baseline)? })
    }

    /// How the case does, to follow its name: `is 2.9× as fast as B`.
    pub fn outcome(&self, baseline: &str) -> String {
        let ratio = self.gap.ratio;
        match self.gap.verdict {
            Verdict::Faster => format!("is {} as fast as {baseline}", times(ratio)),
            Verdict::Slower if ratio < 0.5 => format!("is {} slower than {baseline}", times(1.0 / ratio)),
            Verdict::Slower => format!("is {} slower than {baseline}", percent(1.0 - ratio)),
            Verdict::Same => format!("is the same speed as {baseline}"),
            Verdict::Undecided => match ratio {
                ..0.5 => format!("looks about {} slower than {baseline}", roughly(1.0 / ratio)),
                ..0.95 => format!("looks about {} slower than {baseline}", percent(1.0 - ratio)),
                ..1.05 => format!("looks about as fast as {baseline}"),
                _ => format!("looks about {} as fast as {baseline}", roughly(ratio)),
            },
        }
    }

    /// What a change does, to follow its name: `makes direct reads 2.9× as fast`.
    pub fn effect_on(&self, work: &str) -> String {
        let ratio = self.gap.ratio;
        match self.gap.verdict {
            Verdict::Faster => format!("makes {work} {} as fast", times(ratio)),
            Verdict::Slower => format!("slows {work} by {}", percent(1.0 - ratio)),
            Verdict::Same => format!("makes no difference to {work}"),
            Verdict::Undecided => match ratio {
                ..0.95 => format!("seems to slow {work} by about {}", percent(1.0 - ratio)),
                ..1.05 => format!("seems to make no difference to {work}"),
                _ => format!("seems to make {work} about {} as fast", roughly(ratio)),
            },
        }
    }

    fn seconds_needed(&self, figure: Figure) -> Option<f64> {
        let paired = pairs(figure, self.case, self.baseline);
        let (own, theirs) = match paired.is_empty() {
            true => (self.case.scores_by(figure), self.baseline.scores_by(figure)),
            false => paired.iter().copied().unzip(),
        };
        doubt::seconds_needed(self.record, [&own, &theirs], !paired.is_empty()).filter(|_| !self.gap.is_decided())
    }

    /// The end of a sentence: for an undecided result, why it is and what would settle it.
    pub fn ending(&self) -> String {
        self.ending_by(Figure::headline(&self.case.settings))
    }

    pub fn ending_by(&self, figure: Figure) -> String {
        match self.seconds_needed(figure) {
            Some(_) if !self.record.complete => ", but the run ended too soon to be sure.".into(),
            Some(seconds) => {
                let why = doubt::reason([self.case, self.baseline]);
                format!(", but {why} to be sure. {}", doubt::remedy("A run", self.record, seconds))
            }
            None => ".".into(),
        }
    }

    pub fn finding(&self, code: &'static str, subject: &str, baseline: &str) -> Finding {
        let text = format!("{} {}{}", capital(subject), self.outcome(baseline), self.ending());
        Finding::new(code, text).with("versus", self.gap)
    }
}

/// One sentence for all the undecided ones among comparisons that have just been told with `seems`.
pub fn unsure<'a>(contests: impl IntoIterator<Item = Contest<'a>>) -> Option<Finding> {
    let needs =
        |contest: Contest<'a>| Some((contest, contest.seconds_needed(Figure::headline(&contest.case.settings))?));
    // To prove that there is no difference can take hours, and matters least.
    let urgency = |(contest, seconds): &(Contest, f64)| (!(0.9..1.1).contains(&contest.gap.ratio), *seconds as u64);
    let (hardest, seconds) = contests.into_iter().filter_map(needs).max_by_key(urgency)?;
    let why = doubt::reason([hardest.case, hardest.baseline]);
    let text = format!("\"Seems\" means that {why} to be sure. {}", doubt::remedy("A run", hardest.record, seconds));
    hardest.record.complete.then(|| Finding::new("undecided", text))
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
    let names = |cases: Vec<&Case>| {
        let verb = if cases.len() == 1 { "is" } else { "are" };
        let names = cases.iter().map(|case| named.label_of(case).to_string()).collect();
        (!cases.is_empty()).then(|| (capital(&some_of(names)), verb))
    };
    let versus_first: Vec<(&Case, Comparison)> =
        named.cases.iter().zip(against(baseline, &named.cases)).filter_map(|(&case, gap)| Some((case, gap?))).collect();
    if versus_first.len() > 1 && versus_first.iter().all(|(_, gap)| gap.is_decided() && !gap.faster()) {
        finding.text = format!("Nothing beats {first}. {}", finding.text);
    }
    answer.say(finding);

    // The rest are set against the winner if there is one, and otherwise against the first.
    let (leader, others) = if gap.faster() { (case, rivals(case, &named.cases)) } else { (baseline, versus_first) };
    let others =
        others.into_iter().filter(|(other, _)| ![case, baseline].iter().any(|told| std::ptr::eq(*told, *other)));
    let others: Vec<Contest> = others.map(|(case, gap)| Contest { record, case, baseline: leader, gap }).collect();
    let with =
        |verdict| names(others.iter().filter(|other| other.gap.verdict == verdict).map(|other| other.case).collect());
    let leader = named.label_of(leader);
    answer.say(
        with(Verdict::Same).map(|(who, is)| Finding::new("rivals", format!("{who} {is} the same speed as {leader}."))),
    );
    answer.say(with(Verdict::Slower).map(|(who, is)| Finding::new("slower", format!("{who} {is} slower."))));
    let open = others.iter().filter(|other| !other.gap.is_decided());
    let closest = open.max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio)).filter(|_| gap.is_decided());
    answer.say(closest.map(|other| other.finding("rivals", named.label_of(other.case), leader)));
    gap.faster().then_some(contest)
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

/// What a MB/s costs each way.
pub fn price(record: &Record, ways: &[(&Case, &str)]) -> Option<Finding> {
    let price = record.price.as_ref()?;
    let cost = |case: &Case| Some(price.divisible().share_text(case.throughput()?.mean));
    let mut costs: Vec<(String, &str)> = ways.iter().filter_map(|(case, way)| Some((cost(case)?, *way))).collect();
    costs.dedup_by(|a, b| a.0 == b.0);
    let told = |(cost, way): &(String, &str)| if costs.len() > 1 { format!("{cost} with {way}") } else { cost.clone() };
    let costs = costs.iter().map(told).reduce(|first, second| format!("{first}, and {second}"))?;
    let finding = Finding::new("price", format!("At {}, each MB/s costs {costs}.", price.text()));
    let lifetime = seconds_text(record.run.lifetime_seconds);
    Some(finding.with("price_per_mb_per_s", ways[0].0.summary.price_per_mb_per_s).with("lifetime", lifetime))
}

pub fn forecast(record: &Record) -> Option<Finding> {
    let (bytes, seconds) = record.run.table_bytes.zip(record.scan_seconds)?;
    let table = if record.run.largest_table.is_some() {
        format!("the largest table, {},", size_text(bytes))
    } else {
        size_text(bytes)
    };
    let now = seconds.present.map(|present| format!("{} now, and ", seconds_text(present))).unwrap_or_default();
    let text = format!("A scan of {table} takes {now}{} at best, for the reading alone.", seconds_text(seconds.best));
    Some(Finding::new("forecast", text).with("table_bytes", bytes).with("scan_seconds", seconds))
}
