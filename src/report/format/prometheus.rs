//! Prometheus's text format. Every metric is a gauge in base units, and one that was not measured is left out.

use crate::analysis::candidates;
use crate::analysis::labels::full_label;
use crate::record::{Checkup, Kind, KnownLatency, Quantity, Record, RuleResult, ServerForecast, SoakResult, State};
use crate::settings::SoakLoad;
use crate::stats::Estimate;
use crate::units::MB;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
struct Metrics {
    /// The key is the metric's name.
    families: BTreeMap<&'static str, Family>,
    /// The labels of the record being added.
    common: String,
}

struct Family {
    help: &'static str,
    /// The key is a set of labels.
    values: BTreeMap<String, f64>,
}

/// Each label starts with a comma, so that lists can be joined.
fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| crate::report::printable(value).replace('\\', r"\\").replace('"', "\\\"");
    pairs.iter().map(|(name, value)| format!(",{name}=\"{}\"", escape(value))).collect()
}

/// Where the volume is mounted, which outlasts a reboot as a device's name may not. A history knows only the device.
fn volume_of(record: &Record) -> String {
    let mut names = BTreeSet::new();
    for filesystem in &record.machine.filesystems {
        let is_mounted = !filesystem.mount_point.is_empty();
        names.insert(if is_mounted { filesystem.mount_point.clone() } else { filesystem.device_name() });
    }
    Vec::from_iter(names).join(",")
}

impl Metrics {
    fn add(&mut self, name: &'static str, help: &'static str, own: &[(&str, &str)], value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            let all = format!("{}{}", self.common, labels(own));
            let family = self.families.entry(name).or_insert(Family { help, values: BTreeMap::new() });
            family.values.insert(all.trim_start_matches(',').into(), value);
        }
    }

    fn add_latency(
        &mut self,
        name: &'static str,
        help: &'static str,
        own: &[(&str, &str)],
        latency: Option<KnownLatency>,
    ) {
        let Some(latency) = latency else { return };
        for (percentile, us) in [("50", Some(latency.p50_us)), ("99", latency.p99_us)] {
            self.add(name, help, &[own, &[("percentile", percentile)]].concat(), us.map(|us| us / 1e6));
        }
    }

    fn add_record(&mut self, label: &str, record: &Record) {
        let (command, volume) = (record.command.to_string(), volume_of(record));
        self.common = labels(&[("label", label), ("command", &command), ("volume", &volume)]);
        let started = humantime::parse_rfc3339(&record.run.started)
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        self.add("complete", "1 if the run finished.", &[], Some(record.complete.into()));
        self.add("start_timestamp_seconds", "When the run started.", &[], started.map(|since| since.as_secs_f64()));
        if record.page_counts().any(|counts| counts.pages.is_some()) {
            self.add("damage_found", "1 if verifying pages found damage.", &[], Some(record.found_damage().into()));
        }
        let warnings = record
            .cases
            .iter()
            .filter(|case| !case.is_screening())
            .flat_map(|case| &case.warnings)
            .chain(&record.warnings);
        for code in warnings.map(|warning| warning.code.to_string()).collect::<BTreeSet<_>>() {
            self.add("warning", "1 for each kind of warning that the run gave.", &[("code", &code)], Some(1.0));
        }
        if let Some(scan) = &record.scan_seconds {
            for (way, seconds) in [("present", scan.present), ("best", Some(scan.best))] {
                self.add("table_scan_seconds", "How long reading the table would take.", &[("way", way)], seconds);
            }
        }
        self.add(
            "suggested_random_page_cost",
            "The value for random_page_cost.",
            &[],
            record.page_cost.as_ref().and_then(|cost| cost.suggested),
        );
        for result in &record.soak {
            self.add_soak(result);
        }
        for loading in &record.first_reads {
            self.add("still_loading", "1 if first reads are slow.", &[("device", &loading.device)], Some(1.0));
        }
        match record.kind() {
            Kind::Checkup => {
                if let Some(checkup) = &record.checkup {
                    self.add_checkup(checkup);
                }
            }
            Kind::Advise => {
                for advice in &record.advice {
                    let own = [("setting", advice.setting.as_str())];
                    self.add("change_advised", "1 if the setting should be changed.", &own, Some(advice.change.into()));
                }
            }
            Kind::Watch => self.add_watch(record),
            // It has no cases. `render` adds the records that it compares.
            Kind::Compare => {}
            // Its loads have been added above.
            Kind::Soak => {}
            Kind::Bench
            | Kind::Scan
            | Kind::RandomReads
            | Kind::Stretches
            | Kind::PacedCommits
            | Kind::Tune
            | Kind::PageCost
            | Kind::Planner
            | Kind::Write
            | Kind::ServerScan
            | Kind::Updates
            | Kind::Commit
            | Kind::ServerReads
            | Kind::ServerCpu
            | Kind::Changes
            | Kind::Impact => self.add_cases(record),
        }
    }

    fn add_watch(&mut self, record: &Record) {
        let (Some(watch), Some(demand)) = (&record.watch, &record.demand) else { return };
        self.add("demand_seconds", "How long the volume was watched.", &[], Some(demand.seconds));
        for quantity in Quantity::ALL {
            let Some(spread) = demand.spread(quantity) else { continue };
            let (name, help, scale) = match quantity {
                Quantity::Iops | Quantity::ReadIops | Quantity::WriteIops => {
                    ("demand_requests_per_second", "The requests that the volume finished.", 1.0)
                }
                Quantity::MbPerS | Quantity::ReadMbPerS | Quantity::WriteMbPerS => {
                    ("demand_bytes_per_second", "The bytes that the volume moved.", MB)
                }
                Quantity::LatencyUs | Quantity::ReadLatencyUs | Quantity::WriteLatencyUs => {
                    ("demand_latency_seconds", "The mean time of a request in one reading.", 1e-6)
                }
                Quantity::FlushesPerS => ("demand_flushes_per_second", "The flushes that the volume finished.", 1.0),
            };
            let requests = match quantity {
                Quantity::ReadIops | Quantity::ReadMbPerS | Quantity::ReadLatencyUs => "reads",
                Quantity::WriteIops | Quantity::WriteMbPerS | Quantity::WriteLatencyUs => "writes",
                Quantity::Iops | Quantity::MbPerS | Quantity::LatencyUs | Quantity::FlushesPerS => "all",
            };
            for (percentile, value) in [("50", spread.p50), ("99", spread.p99), ("100", spread.max)] {
                self.add(name, help, &[("requests", requests), ("percentile", percentile)], Some(value * scale));
            }
        }
        for device in watch.devices.iter().filter(|device| device.ability.is_some()) {
            let own = [("device", device.name.as_str())];
            let share = |states: &[State]| Some(device.during(states).seconds / device.total().seconds);
            self.add(
                "at_cap_ratio",
                "The share of the time that a device was at its cap.",
                &own,
                share(&State::AT_CAP),
            );
            let help = "The share of the time that a device was slower than at its checkup, or stood still.";
            self.add("slow_ratio", help, &own, share(&[State::Slow, State::Stalled]));
        }
    }

    fn add_soak(&mut self, result: &SoakResult) {
        let load = result.load.to_string();
        let own = [("load", load.as_str()), ("device", result.device.as_deref().unwrap_or_default())];
        for (which, rate) in [("first", result.first), ("lasting", result.lasting)] {
            let own = [own[0], own[1], ("rate", which)];
            if result.load == SoakLoad::Random {
                self.add("soak_requests_per_second", "The random reads of a soak.", &own, Some(rate));
            } else {
                self.add("soak_bytes_per_second", "The throughput of a load in a soak.", &own, Some(rate * MB));
            }
        }
        self.add("soak_fell", "1 if the load's rate fell.", &own, Some(result.fell.into()));
        self.add("soak_burst_seconds", "When the load's rate fell.", &own, result.burst_seconds);
        self.add("soak_seconds", "How long the load was held.", &own, Some(result.seconds));
    }

    fn add_cases(&mut self, record: &Record) {
        for (index, case) in record.cases.iter().enumerate().filter(|(_, case)| !case.is_screening()) {
            let index = index.to_string();
            let name = case.name.as_ref().map_or_else(|| full_label(&case.settings), ToString::to_string);
            let own = [("case", index.as_str()), ("name", &name)];
            self.add(
                "case_bytes_per_second",
                "The throughput of a case.",
                &own,
                case.throughput().map(|rate| rate.mean * MB),
            );
            self.add(
                "case_requests_per_second",
                "Its reads, writes, commits or transactions.",
                &own,
                case.summary.requests_per_s,
            );
            self.add_latency("case_latency_seconds", "How long each of those took.", &own, case.known_latency());
            let beside = case.summary.foreground.and_then(|foreground| foreground.reads.latency);
            self.add_latency(
                "case_foreground_read_latency_seconds",
                "How long a random read took beside it.",
                &own,
                beside,
            );
        }
    }

    fn add_server_scans(&mut self, server: &ServerForecast) {
        let version = server.version.to_string();
        let rates = [("present", Some(server.mb_per_s.present)), ("advised", server.mb_per_s.advised)];
        for (readahead, rate) in rates {
            let own = [("version", version.as_str()), ("readahead", readahead)];
            let help = "The throughput of PostgreSQL's own table scan.";
            self.add("postgres_scan_bytes_per_second", help, &own, rate.map(|rate| rate * MB));
        }
        let help = "The most that PostgreSQL's processes can scan.";
        let ceiling = server.cpu_mb_per_s.map(|rate| rate * MB);
        self.add("postgres_cpu_bytes_per_second", help, &[("version", &version)], ceiling);
    }

    fn add_checkup(&mut self, checkup: &Checkup) {
        let mean = |estimate: Option<Estimate>| estimate.map(|estimate| estimate.mean);
        self.add("fit", "1 if the volume is fit for PostgreSQL.", &[], checkup.fit.map(f64::from));
        if let Some(server) = &checkup.postgres {
            self.add_server_scans(server);
        }
        for (way, rate) in [("present", checkup.present_mb_per_s), ("best", checkup.mb_per_s)] {
            self.add(
                "scan_bytes_per_second",
                "The throughput of a table scan.",
                &[("way", way)],
                mean(rate).map(|rate| rate * MB),
            );
        }
        self.add(
            "random_reads_per_second",
            "The most random page reads that the volume does.",
            &[],
            mean(checkup.iops),
        );
        self.add(
            "write_bytes_per_second",
            "The throughput of large overwrites.",
            &[],
            mean(checkup.write_mb_per_s).map(|rate| rate * MB),
        );
        self.add(
            "random_writes_per_second",
            "The most random page overwrites that the volume does.",
            &[],
            mean(checkup.write_iops),
        );
        self.add(
            "grow_bytes_per_second",
            "The throughput of writing a new file.",
            &[],
            mean(checkup.grow_mb_per_s).map(|rate| rate * MB),
        );
        self.add("table_load_seconds", "The least time that loading the table would take.", &[], checkup.load_seconds);
        self.add(
            "worst_stall_seconds",
            "The longest time that the volume stood still.",
            &[],
            checkup.worst_stall_seconds,
        );
        self.add_latency(
            "paced_commit_latency_seconds",
            "How long a commit takes from its arrival, when commits arrive steadily.",
            &[],
            checkup.paced_commit_latency,
        );
        self.add("commits_per_second", "The commits of one writer.", &[], mean(checkup.commits_per_s));
        self.add_latency("commit_latency_seconds", "How long a commit takes.", &[], checkup.commit_latency);
        for (during, latency) in [("idle", checkup.read_latency), ("scan", checkup.read_latency_during_scan)] {
            self.add_latency(
                "read_latency_seconds",
                "How long a random page read takes.",
                &[("during", during)],
                latency,
            );
        }
        for result in &checkup.requirements {
            self.add(
                "requirement_met",
                "1 if a --require holds.",
                &[("requirement", &result.text)],
                Some(result.met.into()),
            );
        }
        self.add_rules(&checkup.rules);
    }

    fn add_rules(&mut self, rules: &[RuleResult]) {
        for rule in rules {
            // Devices that have no name, or the same one, share a series. It must not hide a failure of one of them.
            let alike = rules.iter().filter(|other| other.name == rule.name && other.device == rule.device);
            let answers: Vec<Option<bool>> = alike.map(|other| other.met).collect();
            if rule.met == Some(true) && answers.iter().any(|&met| met != Some(true)) {
                continue;
            }
            self.add(
                "rule_met",
                "1 if a rule holds, and 0 if it fails. Absent if the run cannot tell.",
                &[("rule", &rule.name), ("device", rule.device.as_deref().unwrap_or_default())],
                rule.met.map(f64::from),
            );
        }
    }
}

pub fn render(record: &Record) -> String {
    let mut metrics = Metrics::default();
    metrics.add_record(&record.label, record);
    for (name, candidate) in candidates::names(&record.candidates).iter().zip(&record.candidates) {
        if let Some(source) = &candidate.record {
            metrics.add_record(name, source);
        }
    }
    let mut text = String::new();
    for (name, Family { help, values }) in metrics.families {
        text += &format!("# HELP seqscan_{name} {help}\n# TYPE seqscan_{name} gauge\n");
        for (labels, value) in values {
            text += &format!("seqscan_{name}{{{labels}}} {value}\n");
        }
    }
    text
}
