//! `seqscan compare`.

use super::exports::{ExportArgs, Exports};
use super::{candidates, tariff};
use crate::analysis::candidates::{untestable, watches};
use crate::analysis::demand;
use crate::dataset::id_at;
use crate::exit::{self, refusal, refuse};
use crate::experiment::TableSize;
use crate::record::{self, Candidate, Kind, Need, Record};
use crate::settings::{Required, Requirement, parse};
use crate::units::{Parsed, Price, counted, parse_lifetime, parse_rate, parse_share};
use crate::{analysis, limits};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Files that --json wrote; the first is the baseline
    #[arg(value_name = "RECORD", required_unless_present = "quote")]
    records: Vec<PathBuf>,
    /// Exit 3 if a record is significantly slower than the first by more than this, such as 10%, or ended in I/O errors
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    fail_slower: Option<f64>,
    /// Buy only a volume for which this holds, as in 'iops>=5000', and exit 3 if there is none; may be repeated. The
    /// names are those of checkup
    #[arg(long, value_name = "RULE", help_heading = "Needs", value_parser = Requirement::parse_typed)]
    require: Vec<Requirement>,
    /// The same for the demand that a watch recorded
    #[arg(long, value_name = "WATCH_RECORD", help_heading = "Needs")]
    demand: Option<PathBuf>,
    /// How much to add to that demand [default: 30%]
    #[arg(long, value_name = "SHARE", help_heading = "Needs", requires = "demand", value_parser = parse_share)]
    headroom: Option<f64>,
    /// Add a vendor's claim
    #[arg(long, num_args = 3, value_names = ["LABEL", "PRICE", "MB_PER_S"], help_heading = "Prices")]
    quote: Vec<String>,
    /// Add IOPS to the claim with this label
    #[arg(long, value_name = "LABEL=N", help_heading = "Prices", value_parser = labelled_iops)]
    quote_iops: Vec<(String, f64)>,
    /// Set or correct the price of the candidates with this label
    #[arg(long, value_name = "LABEL=PRICE", help_heading = "Prices", value_parser = labelled_price)]
    price: Vec<(String, Price)>,
    /// How long a purchase lasts, and a rent is paid [default: 3years]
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

fn labelled_iops(text: &str) -> Parsed<(String, f64)> {
    let (label, iops) = text.rsplit_once('=').ok_or("expected LABEL=N, such as cloud=16000")?;
    let iops = Some(tariff::iops(iops)?).filter(|&iops| iops > 0.0).ok_or("the IOPS must be above 0")?;
    Ok((parse::label(label)?, iops))
}

fn need_at(path: &Path) -> Result<Need> {
    let mut watch = record::load(path)?;
    analysis::derive(&mut watch);
    demand::need(&watch)
        .ok_or_else(|| refusal!("{} holds no demand; give --demand a record of `seqscan watch`", path.display()))
}

fn quoted([label, price, rate]: &[String; 3]) -> Result<Candidate> {
    let parse = || Ok((parse::label(label)?, Price::parse(price)?, parse_rate(rate)?));
    let (label, price, rate) = parse().map_err(|why: String| refusal!("--quote {label} {price} {rate}: {why}"))?;
    Ok(Candidate { label, stated_price: Some(price), quoted_mb_per_s: Some(rate), ..Candidate::default() })
}

/// The candidates with this label. Another letter case counts only where no label matches exactly.
fn labelled<'a>(candidates: &'a mut [Candidate], label: &str, flag: &str) -> Result<Vec<&'a mut Candidate>> {
    let exact = candidates.iter().any(|candidate| candidate.label == label);
    let named = |candidate: &Candidate| {
        if exact { candidate.label == label } else { candidate.label.to_lowercase() == label.to_lowercase() }
    };
    if candidates.is_empty() {
        refuse!("{flag} names {label}, but there is no quote; add --quote {label} PRICE MB_PER_S");
    }
    if !candidates.iter().any(named) {
        let labels: Vec<&str> = candidates.iter().map(|candidate| candidate.label.as_str()).collect();
        refuse!("{flag} names {label}, but the labels are: {}", labels.join(", "));
    }
    Ok(candidates.iter_mut().filter(|candidate| named(candidate)).collect())
}

fn set_prices(candidates: &mut [Candidate], prices: &[(String, Price)]) -> Result<()> {
    for (label, price) in prices {
        for candidate in labelled(candidates, label, "--price")? {
            candidate.stated_price = Some(price.clone());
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

/// A watch says what was asked of a volume, and the other records what one can do.
fn check_watches(comparison: &Record) -> Result<()> {
    let all = &comparison.candidates;
    if !all.iter().any(|one| one.record.as_ref().is_some_and(|record| record.kind() == Kind::Watch)) {
        return Ok(());
    }
    if watches(all).is_none() || all.len() < 2 {
        refuse!("a watch can be compared only with another watch; to buy for its demand, give it with --demand");
    }
    if comparison.run.states_needs() || comparison.run.fail_slower.is_some() {
        refuse!("--require, --demand and --fail-slower are not for watches; leave them out, or compare checkups");
    }
    Ok(())
}

pub fn run(args: Args) -> Result<u8> {
    let (quotes, _) = args.quote.as_chunks();
    if args.records.len() + quotes.len() > limits::CANDIDATES {
        refuse!("the limit is {} candidates; compare fewer", limits::CANDIDATES);
    }
    if args.forecast.table_bytes.is_none() && args.require.iter().any(|rule| rule.figure == Required::ScanTime) {
        refuse!("scan-time needs the size of the table; add --table-size");
    }
    let mut exports = Exports::new(&args.exports)?;
    exports.protect(args.records.iter().chain(&args.demand).filter_map(|path| id_at(path)))?;

    let mut comparison = Record { complete: true, ..Record::new(Kind::Compare, args.lifetime) };
    comparison.run.fail_slower = args.fail_slower;
    comparison.run.table_bytes = args.forecast.table_bytes;
    comparison.run.requirements = args.require.iter().map(|requirement| requirement.text.clone()).collect();
    comparison.run.demand = args.demand.as_deref().map(need_at).transpose()?;
    comparison.run.headroom = args.headroom;

    let mut claims: Vec<Candidate> = quotes.iter().map(quoted).collect::<Result<_>>()?;
    for (label, iops) in &args.quote_iops {
        for claim in labelled(&mut claims, label, "--quote-iops")? {
            claim.quoted_iops = Some(*iops);
        }
    }
    comparison.candidates = candidates::open_all(&args.records, &comparison.run)?;
    comparison.candidates.extend(claims);
    set_prices(&mut comparison.candidates, &args.price)?;
    check_watches(&comparison)?;
    comparison.label = match &comparison.candidates[..] {
        [first, second] => format!("{} and {}", first.label, second.label),
        all => counted(all.len() as u64, "machine"),
    };
    analysis::derive(&mut comparison);
    // A gate that cannot fail must not pass.
    if args.fail_slower.is_some()
        && let Some(why) = untestable(&comparison.candidates)
    {
        refuse!("--fail-slower cannot test these records: {why}");
    }
    exports.publish(&comparison, true)?;
    Ok(if comparison.fails_a_check() { exit::THRESHOLD_FAILED } else { exit::MEASURED })
}
