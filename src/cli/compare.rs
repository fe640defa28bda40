//! `seqscan compare`.

use super::exports::{ExportArgs, Exports};
use crate::analysis::candidates::untestable;
use crate::command::Command;
use crate::dataset::id_at;
use crate::exit::{self, refusal, refuse};
use crate::experiment::TableSize;
use crate::record::{self, Candidate, Record};
use crate::settings::parse;
use crate::units::{Parsed, Price, parse_lifetime, parse_rate, parse_share};
use crate::{analysis, limits};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The comparison holds all the records, and must itself stay small enough to be opened again.
const RECORDS_BYTES: u64 = limits::RECORD_BYTES / 2;

#[derive(clap::Args)]
pub struct Args {
    /// Files that --json wrote; the first is the baseline
    #[arg(value_name = "RECORD", required_unless_present = "quote")]
    records: Vec<PathBuf>,
    /// Exit 3 if a record is significantly slower than the first by more than this, such as 10%, or ended in I/O errors
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    fail_slower: Option<f64>,
    /// Add a vendor's claim
    #[arg(long, num_args = 3, value_names = ["LABEL", "PRICE", "MB_PER_S"], help_heading = "Prices")]
    quote: Vec<String>,
    /// Set or correct the price of the candidates with this label
    #[arg(long, value_name = "LABEL=PRICE", help_heading = "Prices", value_parser = labelled_price)]
    price: Vec<(String, Price)>,
    /// How long a rent is paid [default: 3years]
    #[arg(long, value_name = "DURATION", help_heading = "Prices", value_parser = parse_lifetime)]
    lifetime: Option<Duration>,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    exports: ExportArgs,
}

fn labelled_price(text: &str) -> Parsed<(String, Price)> {
    let (label, price) = text.rsplit_once('=').ok_or("expected LABEL=PRICE, such as db-7=6000")?;
    Ok((parse::label(label)?, Price::parse(price)?))
}

fn measured(path: &Path, is_gated: bool) -> Result<Candidate> {
    let record = record::load(path)?;
    let has_rate = record.trials().any(|trial| trial.mb_per_s().or(trial.requests_per_s()).is_some());
    // A volume that failed before its first trial has no rate, but it still has to fail the gate.
    let fails_the_gate = is_gated && record.device_error;
    if record.command == Command::Compare || !(has_rate || fails_the_gate) {
        refuse!("{} holds no measured rate; give the record of a run that measured one", path.display());
    }
    Ok(Candidate {
        label: record.label.clone(),
        stated_price: record.price.clone(),
        record: Some(record.into()),
        ..Candidate::default()
    })
}

fn quoted([label, price, rate]: &[String; 3]) -> Result<Candidate> {
    let parse = || Ok((parse::label(label)?, Price::parse(price)?, parse_rate(rate)?));
    let (label, price, rate) = parse().map_err(|why: String| refusal!("--quote {label} {price} {rate}: {why}"))?;
    Ok(Candidate { label, stated_price: Some(price), quoted_mb_per_s: Some(rate), ..Candidate::default() })
}

fn set_prices(candidates: &mut [Candidate], prices: &[(String, Price)]) -> Result<()> {
    for (label, price) in prices {
        // Another letter case counts only where no label matches exactly.
        let exact = candidates.iter().any(|candidate| candidate.label == *label);
        let named = |candidate: &Candidate| {
            if exact { candidate.label == *label } else { candidate.label.to_lowercase() == label.to_lowercase() }
        };
        if !candidates.iter().any(named) {
            let labels: Vec<&str> = candidates.iter().map(|candidate| candidate.label.as_str()).collect();
            refuse!("--price names {label}, but the labels are: {}", labels.join(", "));
        }
        for candidate in candidates.iter_mut() {
            if named(candidate) {
                candidate.stated_price = Some(price.clone());
            }
        }
    }
    let mut currencies = candidates.iter().filter_map(|candidate| candidate.stated_price.as_ref()?.currency.as_ref());
    if let Some(first) = currencies.next()
        && let Some(other) = currencies.find(|&other| other != first)
    {
        refuse!(
            "the prices are in different currencies, {first} and {other}; convert them, and give them with --price LABEL=PRICE"
        );
    }
    Ok(())
}

pub fn run(args: Args) -> Result<u8> {
    let (quotes, _) = args.quote.as_chunks();
    let bytes: u64 = args.records.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    if args.records.len() + quotes.len() > limits::CANDIDATES || (args.records.len() > 1 && bytes > RECORDS_BYTES) {
        refuse!(
            "the limit is {} candidates, whose records total {} MiB; compare fewer",
            limits::CANDIDATES,
            RECORDS_BYTES / crate::units::MIB
        );
    }
    let mut exports = Exports::new(&args.exports)?;
    exports.protect(args.records.iter().filter_map(|path| id_at(path)))?;
    let mut candidates = Vec::new();
    for path in &args.records {
        candidates.push(measured(path, args.fail_slower.is_some())?);
    }
    for quote in quotes {
        candidates.push(quoted(quote)?);
    }
    set_prices(&mut candidates, &args.price)?;

    let label = match &candidates[..] {
        [first, second] => format!("{} and {}", first.label, second.label),
        all => crate::units::counted(all.len() as u64, "machine"),
    };
    let mut comparison =
        Record { label, complete: true, candidates, ..Record::new(crate::record::Kind::Compare, args.lifetime) };
    comparison.run.fail_slower = args.fail_slower;
    comparison.run.table_bytes = args.forecast.table_bytes;
    analysis::derive(&mut comparison);
    // A gate that cannot fail must not pass.
    if args.fail_slower.is_some()
        && let Some(why) = untestable(&comparison.candidates)
    {
        refuse!("--fail-slower cannot test these records: {why}");
    }
    exports.publish(&comparison, true)?;
    Ok(if comparison.candidates.iter().any(|candidate| candidate.regressed) {
        exit::THRESHOLD_FAILED
    } else {
        exit::MEASURED
    })
}
