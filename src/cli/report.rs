//! `seqscan report`.

use super::exports::{ExportArgs, Exports};
use super::tariff::TariffArgs;
use crate::dataset::id_at;
use crate::exit::refuse;
use crate::experiment::TableSize;
use crate::record::Kind;
use crate::units::{Price, parse_lifetime};
use crate::{analysis, exit, record};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// A file that --json wrote
    record: PathBuf,
    /// How long a rent is paid [default: as recorded]
    #[arg(long, value_name = "DURATION", help_heading = "Prices", value_parser = parse_lifetime)]
    lifetime: Option<Duration>,
    /// What the volume costs [default: as recorded]
    #[arg(long, help_heading = "Prices", value_parser = Price::parse)]
    price: Option<Price>,
    #[command(flatten)]
    pricing: TariffArgs,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    exports: ExportArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let mut exports = Exports::new(&args.exports)?;
    exports.protect(args.pricing.tariff.iter().chain([&args.record]).filter_map(|path| id_at(path)))?;
    let mut record = record::load(&args.record)?;
    if let Some(lifetime) = args.lifetime {
        record.run.lifetime_seconds = lifetime.as_secs_f64();
    }
    if let Some(bytes) = args.forecast.table_bytes {
        record.run.table_bytes = Some(bytes);
        record.run.largest_table = None;
    }
    if args.price.is_some() && record.kind() == Kind::Compare {
        refuse!("a comparison has a price for each candidate; run `seqscan compare` again, with --price LABEL=PRICE");
    }
    if args.pricing.tariff.is_some() && record.kind() != Kind::Watch {
        refuse!("--tariff needs a demand, and this is a record of {}; give one of `seqscan watch`", record.command);
    }
    record.price = args.price.or(record.price);
    record.run.tariff = args.pricing.read()?.or(record.run.tariff);
    if args.pricing.headroom.is_some() && record.run.tariff.is_none() && record.run.demand.is_none() {
        refuse!("--headroom counts only with a tariff or a demand; add --tariff FILE, or leave it out");
    }
    record.run.headroom = args.pricing.headroom.or(record.run.headroom);
    analysis::provision::check(&record)?;
    analysis::derive(&mut record);
    exports.publish(&record, true)?;
    Ok(exit::MEASURED)
}
