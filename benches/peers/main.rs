//! seqscan against fio, pg_checksums and itself, as ratios of interleaved runs. `make bench` runs it.
//!
//! Words after `--` choose the pairs whose names contain them. `SEQSCAN_BENCH_ROUNDS` sets the rounds, and
//! `SEQSCAN_BINARY` names another build to measure, such as a released one. `SEQSCAN_RUNS` sets how often each
//! `verdict:`, `ceiling:` and `advise:` row runs.
//!
//! It fails if a figure misses its known truth. A missed target of speed depends on the machine, and is only reported.

mod pairs;
mod servers;
mod setup;
#[allow(unused, reason = "the tests use the rest of it")]
#[path = "../../tests/cli/support/mod.rs"]
mod support;
mod tools;
mod truths;
mod verdicts;
mod watching;

use anyhow::{Result, ensure};
use pairs::{Pair, Target};
use statrs::distribution::{Binomial, DiscreteCDF};
use support::known_volumes;
use tools::Outcome;

const OF_SERVERS: [(&str, truths::Measure); 4] = [
    ("ceiling: a checkup's forecast on the local disk", servers::ceiling),
    ("advise: 4 ms and 400 MB/s, for 500 MiB", |bench| servers::advice_helps(bench, 500)),
    ("advise: 4 ms and 400 MB/s, for 2,000 MiB", |bench| servers::advice_helps(bench, 2000)),
    ("advise: a disk that suits the defaults", servers::no_advice),
];

/// The median, and the order statistics that hold it with at least 95% confidence.
fn median_with_interval(mut values: Vec<f64>) -> Result<[f64; 3]> {
    values.sort_by(f64::total_cmp);
    let (count, halves) = (values.len(), Binomial::new(0.5, values.len() as u64)?);
    let outside = (0..count as u64).take_while(|&below| halves.cdf(below) <= 0.025).count().saturating_sub(1);
    Ok([values[(count - 1) / 2].midpoint(values[count / 2]), values[outside], values[count - 1 - outside]])
}

fn measure(pair: &Pair, rounds: usize) -> Result<Vec<String>> {
    println!("\n{}\n  A: {}\n  B: {}", pair.name, pair.ours, pair.theirs);
    let mut outcomes: Vec<[Outcome; 2]> = Vec::new();
    // Round 0 is a warm-up. The sides take turns at going first.
    for round in 0..=rounds {
        let both = if round % 2 == 0 {
            [pair.ours.run()?, pair.theirs.run()?]
        } else {
            let theirs = pair.theirs.run()?;
            [pair.ours.run()?, theirs]
        };
        if round > 0 {
            outcomes.push(both);
        }
    }
    let row = |Target { figure, of, wanted }: &Target| {
        let side = |side: usize| median_with_interval(outcomes.iter().map(|pair| of(&pair[side])).collect());
        let [ratio, low, high] =
            median_with_interval(outcomes.iter().map(|[ours, theirs]| of(ours) / of(theirs)).collect())?;
        let verdict = match (wanted.contains(&ratio), wanted.contains(&low) || wanted.contains(&high)) {
            (true, _) => "met",
            (false, true) => "within noise",
            (false, false) => "missed",
        };
        let target = if wanted.end().is_finite() {
            format!("≤ {:.2}", wanted.end())
        } else {
            format!("≥ {:.2}", wanted.start())
        };
        let [ours, theirs] = [side(0)?[0], side(1)?[0]]
            .map(|value| if value < 100.0 { format!("{value:.2}") } else { format!("{value:.0}") });
        let row = format!(
            "| {} | {figure} | {ours} | {theirs} | {ratio:.2} ({low:.2}–{high:.2}) | {target} | {verdict} |",
            pair.name
        );
        println!("  {row}");
        Ok(row)
    };
    pair.targets.iter().map(row).collect()
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let rounds = std::env::var("SEQSCAN_BENCH_ROUNDS").map_or(Ok(15), |rounds| rounds.parse())?;
    ensure!(rounds >= 9, "an interval needs at least 9 rounds");
    let runs: u32 = std::env::var("SEQSCAN_RUNS").map_or(Ok(1), |runs| runs.parse())?;
    ensure!(runs >= 1, "SEQSCAN_RUNS must be 1 or more");
    let chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let volumes: Vec<_> = known_volumes::ALL.iter().filter(|volume| chosen(&verdicts::name(volume))).collect();
    let mut tables = Vec::new();
    for table_mib in servers::TABLES_MIB {
        for version in servers::VERSIONS {
            if chosen(&servers::name(version, table_mib)) {
                tables.push((version, table_mib));
            }
        }
    }
    let any_chosen = !volumes.is_empty()
        || !tables.is_empty()
        || OF_SERVERS.iter().any(|(name, _)| chosen(name))
        || pairs::ALL.iter().any(|(name, _)| chosen(name))
        || truths::ALL.iter().chain(&watching::ALL).any(|(name, _)| chosen(name));
    ensure!(any_chosen, "no row has any of these words in its name: {}", words.join(" "));
    let bench = setup::Bench::new()?;
    let mut rows = Vec::new();
    for (name, make) in pairs::ALL {
        if chosen(name) {
            let (ours, theirs, targets) = make(&bench)?;
            rows.extend(measure(&Pair { name, ours, theirs, targets }, rounds)?);
        }
    }
    let mut figures = Vec::new();
    let mut untrue = Vec::new();
    let mut note = |name: &str, measured: Vec<truths::Row>| {
        for figure in measured {
            let row = format!("| {name} | {figure}");
            println!("  {row}");
            if figure.is_untrue() {
                untrue.push(row.clone());
            }
            figures.push(row);
        }
    };
    for (name, measure) in truths::ALL.into_iter().chain(watching::ALL).filter(|(name, _)| chosen(name)) {
        println!("\n{name}");
        note(name, measure(&bench)?);
    }
    let mut errors = Vec::new();
    for (version, table_mib) in tables {
        let name = servers::name(version, table_mib);
        println!("\n{name}");
        let measured = servers::measure(&bench, version, table_mib)?;
        errors.extend(measured.iter().map(|row| row.value));
        note(&name, measured);
    }
    if !errors.is_empty() {
        let [median, ..] = median_with_interval(errors)?;
        note("server: all these cases", vec![truths::truth("the median, % off", median, 0.0..=5.0)]);
    }
    for (name, measure) in OF_SERVERS.into_iter().filter(|(name, _)| chosen(name)) {
        println!("\n{name}");
        for _ in 0..runs {
            note(name, measure(&bench)?);
        }
    }
    for _ in 0..runs {
        for volume in &volumes {
            let name = verdicts::name(volume);
            println!("\n{name}");
            note(&name, verdicts::measure(&bench, volume)?);
        }
    }
    println!("\nMedians of {rounds} interleaved rounds; the ratio is A over B, with its 95% interval.\n");
    println!("| A against B | Figure | A | B | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|\n{}", rows.join("\n"));
    println!("\n| Work | Figure | Measured | Target | |\n|---|---|--:|--:|---|\n{}", figures.join("\n"));
    ensure!(untrue.is_empty(), "these figures missed their known truth:\n{}", untrue.join("\n"));
    Ok(())
}
