//! The sentences that several commands share.

use crate::analysis::bottleneck::{REAL_GAIN, is_cgroup_limit};
use crate::analysis::labels::Named;
use crate::analysis::ranking::{against, challenger, pairs, rivals, shared_means_if_different, versus};
use crate::analysis::words::{capital, roughly, some_of, times};
use crate::analysis::{doubt, price};
use crate::record::{Advice, Bottleneck, Cap, Case, Change, Figure, Finding, Record};
use crate::settings::SoakLoad;
use crate::stats::{Comparison, Verdict};
use crate::units::{figure, listed, monthly, percent, seconds_text, size_text};
use std::ops::Range;

/// Below this ratio, `3× slower` is easier to read than `67% slower`.
const MUCH_SLOWER: f64 = 0.5;
/// Ratios that probably hide no difference. To prove that can take hours, and matters least.
const NEAR_A_TIE: Range<f64> = 0.9..1.1;
/// A scan that gets less than this share of its devices' rates together has left some of them idle.
const ALL_DEVICES_BUSY: f64 = 0.9;

#[derive(Default)]
pub struct Answer {
    pub findings: Vec<Finding>,
    pub advice: Vec<Advice>,
}

impl Answer {
    pub fn say(&mut self, finding: impl Into<Option<Finding>>) {
        if let Some(finding) = finding.into() {
            self.findings.push(finding);
        }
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

    /// A comparison that has been made already, of the cases at two indexes.
    pub fn at(record: &'a Record, case: usize, baseline: usize, gap: Comparison) -> Self {
        Self { record, case: &record.cases[case], baseline: &record.cases[baseline], gap }
    }

    /// Where the table's means would give another ratio, these words say what this one rests on. Else they are empty.
    pub fn basis(&self) -> String {
        let Some([own, theirs]) = shared_means_if_different(self.case, self.baseline) else { return String::new() };
        if Figure::headline(&self.baseline.settings).is_throughput() {
            format!(" in the rounds that both ran ({} MB/s against {})", figure(own), figure(theirs))
        } else {
            " in the rounds that both ran".into()
        }
    }

    /// How the case does, to follow its name: `is 2.9× as fast as B`.
    pub fn outcome(&self, baseline: &str) -> String {
        self.bare_outcome(baseline) + &self.basis()
    }

    fn bare_outcome(&self, baseline: &str) -> String {
        let ratio = self.gap.ratio;
        match self.gap.verdict {
            Verdict::Faster => format!("is {} as fast as {baseline}", times(ratio)),
            Verdict::Slower if ratio < MUCH_SLOWER => format!("is {} slower than {baseline}", times(1.0 / ratio)),
            Verdict::Slower => format!("is {} slower than {baseline}", percent(1.0 - ratio)),
            Verdict::Same => format!("is the same speed as {baseline}"),
            Verdict::Undecided => match Comparison::at_face_value(ratio) {
                Verdict::Slower if ratio < MUCH_SLOWER => {
                    format!("looks about {} slower than {baseline}", roughly(1.0 / ratio))
                }
                Verdict::Slower => format!("looks about {} slower than {baseline}", percent(1.0 - ratio)),
                Verdict::Same | Verdict::Undecided => format!("looks about as fast as {baseline}"),
                Verdict::Faster => format!("looks about {} as fast as {baseline}", roughly(ratio)),
            },
        }
    }

    /// What a change does, to follow its name: `makes direct reads 2.9× as fast`.
    pub fn effect_on(&self, work: &str) -> String {
        self.bare_effect_on(work) + &self.basis()
    }

    fn bare_effect_on(&self, work: &str) -> String {
        let ratio = self.gap.ratio;
        match self.gap.verdict {
            Verdict::Faster => format!("makes {work} {} as fast", times(ratio)),
            Verdict::Slower => format!("slows {work} by {}", percent(1.0 - ratio)),
            Verdict::Same => format!("makes no difference to {work}"),
            Verdict::Undecided => match Comparison::at_face_value(ratio) {
                Verdict::Slower => format!("seems to slow {work} by about {}", percent(1.0 - ratio)),
                Verdict::Same | Verdict::Undecided => format!("seems to make no difference to {work}"),
                Verdict::Faster => format!("seems to make {work} about {} as fast", roughly(ratio)),
            },
        }
    }

    /// The time that would settle it, if it is undecided.
    fn seconds_needed(&self, figure: Figure) -> Option<f64> {
        if self.gap.is_decided() {
            return None;
        }
        let pairs = pairs(figure, self.case, self.baseline);
        let paired = !pairs.is_empty();
        let (own, theirs) = if paired {
            pairs.into_iter().unzip()
        } else {
            (self.case.scores_by(figure), self.baseline.scores_by(figure))
        };
        doubt::seconds_needed(self.record, [&own, &theirs], paired)
    }

    /// A sentence on the run that would settle it, if it is undecided.
    pub fn remedy(&self) -> Option<String> {
        let seconds = self.seconds_needed(Figure::headline(&self.case.settings))?;
        Some(doubt::remedy("A run", self.record, seconds))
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
    let mut undecided = Vec::new();
    for contest in contests {
        if let Some(seconds) = contest.seconds_needed(Figure::headline(&contest.case.settings)) {
            undecided.push((contest, seconds));
        }
    }
    let urgency = |(contest, seconds): &(Contest, f64)| (!NEAR_A_TIE.contains(&contest.gap.ratio), *seconds as u64);
    let (hardest, seconds) = undecided.into_iter().max_by_key(urgency)?;
    if !hardest.record.complete {
        return None;
    }
    let why = doubt::reason([hardest.case, hardest.baseline]);
    let text = format!("\"Seems\" means that {why} to be sure. {}", doubt::remedy("A run", hardest.record, seconds));
    Some(Finding::new("undecided", text))
}

/// Says how the other cases do against the one at `baseline`.
pub fn sweep(record: &Record, named: &Named, baseline: usize, answer: &mut Answer) {
    sweep_with_opening("", record, named, baseline, answer);
}

/// A sweep whose first sentence starts with `opening`.
pub fn sweep_with_opening(opening: &str, record: &Record, named: &Named, baseline: usize, answer: &mut Answer) {
    let Some((best, gap)) = challenger(&record.cases, baseline, &named.indexes) else { return };
    let first = named.label_of(baseline);
    let versus_first = against(&record.cases, baseline, &named.indexes);
    let code = if gap.faster() { "winner" } else { "no-winner" };
    let finding = Contest::at(record, best, baseline, gap).finding(code, named.label_of(best), first);
    let unbeaten = versus_first.len() > 1 && versus_first.iter().all(|(_, gap)| gap.is_decided() && !gap.faster());
    let unbeaten = if unbeaten { format!("Nothing beats {first}. ") } else { String::new() };
    answer.say(Finding { text: format!("{opening}{unbeaten}{}", finding.text), ..finding });

    // The rest are set against the winner if there is one, and otherwise against the first.
    let (leader, mut rest) =
        if gap.faster() { (best, rivals(&record.cases, best, &named.indexes)) } else { (baseline, versus_first) };
    rest.retain(|&(index, _)| index != best && index != baseline);
    if let Some(these_are) = those_with(Verdict::Same, &rest, named) {
        answer.say(Finding::new("rivals", format!("{these_are} the same speed as {}.", named.label_of(leader))));
    }
    if let Some(these_are) = those_with(Verdict::Slower, &rest, named) {
        answer.say(Finding::new("slower", format!("{these_are} slower.")));
    }
    // One doubt is enough for a report, and the first sentence may have given it.
    let undecided = rest.into_iter().filter(|(_, gap)| !gap.is_decided());
    if gap.is_decided()
        && let Some((closest, gap)) = undecided.max_by(|a, b| a.1.ratio.total_cmp(&b.1.ratio))
    {
        let contest = Contest::at(record, closest, leader, gap);
        answer.say(contest.finding("rivals", named.label_of(closest), named.label_of(leader)));
    }
}

/// Starts a sentence on the cases that got this verdict, as in `A and B are`.
fn those_with(verdict: Verdict, gaps: &[(usize, Comparison)], named: &Named) -> Option<String> {
    let names: Vec<String> =
        gaps.iter().filter(|(_, gap)| gap.verdict == verdict).map(|&(index, _)| named.label_of(index).into()).collect();
    let verb = match names.len() {
        0 => return None,
        1 => "is",
        _ => "are",
    };
    Some(format!("{} {verb}", capital(&some_of(names))))
}

pub fn cap(case: &Case, record: &Record) -> Option<Finding> {
    let cap = case.summary.cap?;
    let several = case.summary.devices.len() > 1;
    let subject = if several { "Together, these volumes are" } else { "This volume is" };
    let capped_at = |value: f64, unit: &str| {
        let amount = format!("about {} {unit}", figure(value));
        if is_cgroup_limit(cap, record) {
            format!(
                "Reads are capped at {amount}. That is the limit of seqscan's cgroup, not of the volume, which may do more."
            )
        } else {
            format!("{subject} capped at {amount}.")
        }
    };
    let (code, value, text) = match cap {
        Cap::Throughput(rate) => ("throughput-cap", rate, capped_at(rate, "MB/s")),
        Cap::Iops(iops) => ("iops-cap", iops, capped_at(iops, "IOPS")),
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
    let threads = case.probes.iter().find(|probe| probe.tried == Change::MoreThreads && probe.gain >= REAL_GAIN);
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
            if searched {
                format!("The disk may be able to do more: there was too little data or memory to try {untried}.")
            } else {
                format!("The disk may be able to do more: this run did not try {untried}. A scan with no flags does.")
            }
        }
    };
    let finding = Finding::new("bottleneck", text + &threads.unwrap_or_default()).with("limit", summary.bottleneck);
    Some(finding.with("cpu_ceiling_mb_per_s", summary.cpu_ceiling_mb_per_s).with("untried", &summary.untried))
}

pub fn devices(case: &Case) -> Option<Finding> {
    let devices = &case.summary.devices;
    if devices.is_empty() {
        return None;
    }
    let each = devices.iter().map(|device| format!("{} gives {} MB/s", device.name, figure(device.mb_per_s.mean)));
    let idle = case.rate()? < ALL_DEVICES_BUSY * devices.iter().map(|device| device.mb_per_s.mean).sum::<f64>();
    let uneven =
        if idle { " The scan gets less than their sum, because some run out of data before the others." } else { "" };
    let text = format!("The {} devices were read at once: {}.{uneven}", devices.len(), listed(each));
    Some(Finding::new("devices", text).with("devices", devices).with("mb_per_s", case.rate()))
}

/// What a MB/s costs each way.
pub fn price(record: &Record, ways: &[(&Case, &str)]) -> Option<Finding> {
    let given = record.price.as_ref()?;
    let mut costs: Vec<(String, &str)> = Vec::new();
    for &(case, way) in ways {
        let Some(rate) = case.throughput() else { continue };
        costs.push((monthly(price::per(1.0, record.price_per_month()?, rate.mean), given.currency.as_deref()), way));
    }
    costs.dedup_by(|a, b| a.0 == b.0);
    let costs = match &costs[..] {
        [] => return None,
        [(cost, _)] => cost.clone(),
        several => several.iter().map(|(cost, way)| format!("{cost} with {way}")).collect::<Vec<_>>().join(", and "),
    };
    let finding =
        Finding::new("price", format!("At {}, each MB/s costs {costs}.", given.bill(record.run.lifetime_seconds)));
    let lifetime = seconds_text(record.run.lifetime_seconds);
    Some(finding.with("price_per_mb_per_s", ways[0].0.summary.price_per_mb_per_s).with("lifetime", lifetime))
}

pub fn forecast(record: &Record) -> Option<Finding> {
    let (bytes, seconds) = (record.run.table_bytes?, record.scan_seconds?);
    let table = if record.run.largest_table.is_some() {
        format!("the largest table, {},", size_text(bytes))
    } else {
        size_text(bytes)
    };
    let now = seconds.present.map(|present| format!("{} now, and ", seconds_text(present))).unwrap_or_default();
    let scans: Vec<&Case> = record.cases.iter().filter(|case| case.settings.postgres().is_some()).collect();
    let at_best = if scans.len() == 1 { "" } else { " at best" };
    let mut text =
        format!("A scan of {table} takes {now}{}{at_best}, for the reading alone.", seconds_text(seconds.best));
    text += burst_in(record, seconds.best);
    Some(Finding::new("forecast", text).with("table_bytes", bytes).with("scan_seconds", seconds))
}

/// A sentence on how a scan of this many seconds stands to the volume's burst, if it has one.
pub fn burst_in(record: &Record, seconds: f64) -> &'static str {
    match record.soak.iter().find(|result| result.load == SoakLoad::Scan && result.fell) {
        Some(burst) if burst.burst_seconds < Some(seconds) => " That is one burst, and the rest at the lasting rate.",
        Some(_) => " That needs a burst's credit.",
        None => "",
    }
}
