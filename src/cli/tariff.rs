//! A tariff file. It is read as a config file is, so each key is a flag of a command that nobody types.

use super::config;
use crate::exit::refuse;
use crate::limits;
use crate::record::{Allowance, Tariff, read_text};
use crate::settings::parse;
use crate::units::{MIB, Parsed, Price, parse_count, parse_rate, parse_share, parse_size};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct TariffArgs {
    /// Find the cheapest IOPS and throughput that carry a watch's demand, by the prices in this file
    #[arg(long, value_name = "FILE", help_heading = "Prices")]
    pub tariff: Option<PathBuf>,
    /// How much to add to the demand [default: 30%]
    #[arg(long, value_name = "SHARE", help_heading = "Prices", value_parser = parse_share)]
    pub headroom: Option<f64>,
}

impl TariffArgs {
    pub fn read(&self) -> Result<Option<Tariff>> {
        let Some(path) = &self.tariff else { return Ok(None) };
        let mut tariff = parse(&path.display().to_string(), &read_text(path, limits::CONFIG_BYTES)?)?;
        if tariff.name.is_empty() {
            tariff.name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        Ok(Some(tariff))
    }
}

#[derive(clap::Args)]
struct Keys {
    #[arg(long, value_parser = parse::label)]
    name: Option<String>,
    #[arg(long, value_parser = size)]
    size: Option<u64>,
    #[arg(long, value_parser = rent)]
    per_gib: Option<Price>,
    #[arg(long, value_parser = iops)]
    included_iops: Option<f64>,
    #[arg(long, value_parser = rent)]
    per_iops: Option<Price>,
    #[arg(long, value_parser = iops)]
    most_iops: Option<f64>,
    #[arg(long, value_parser = mb_per_s)]
    included_mb_per_s: Option<f64>,
    #[arg(long, value_parser = rent)]
    per_mb_per_s: Option<Price>,
    #[arg(long, value_parser = mb_per_s)]
    most_mb_per_s: Option<f64>,
}

fn size(text: &str) -> Parsed<u64> {
    // A bare 500 would be bytes, and the space would seem to be free.
    Some(parse_size(text)?)
        .filter(|&bytes| bytes >= MIB)
        .ok_or("expected a size with its unit, such as \"500GiB\"".into())
}

fn rent(text: &str) -> Parsed<Price> {
    Some(Price::parse(text)?)
        .filter(|price| price.per.is_some())
        .ok_or("say for how long, as in \"$0.08/month\"".into())
}

pub fn iops(text: &str) -> Parsed<f64> {
    Ok(parse_count(text.to_lowercase().trim().trim_end_matches("iops"), 0, limits::COUNT)? as f64)
}

fn mb_per_s(text: &str) -> Parsed<f64> {
    if text.trim() == "0" { Ok(0.0) } else { parse_rate(text) }
}

pub fn parse(file: &str, text: &str) -> Result<Tariff> {
    let keys: Keys = config::without_groups(file, text, "per-gib = \"$0.08/month\"")?;
    let tariff = Tariff {
        name: keys.name.unwrap_or_default(),
        bytes: keys.size,
        per_gib: keys.per_gib,
        iops: Allowance { included: keys.included_iops, per_unit: keys.per_iops, most: keys.most_iops },
        mb_per_s: Allowance { included: keys.included_mb_per_s, per_unit: keys.per_mb_per_s, most: keys.most_mb_per_s },
    };
    if [&tariff.per_gib, &tariff.iops.per_unit, &tariff.mb_per_s.per_unit].iter().all(|price| price.is_none()) {
        refuse!("{file} has no price; give `per-gib`, `per-iops` or `per-mb-per-s`");
    }
    for (allowance, key) in [(&tariff.iops, "iops"), (&tariff.mb_per_s, "mb-per-s")] {
        if allowance.included.zip(allowance.most).is_some_and(|(included, most)| included > most) {
            refuse!("{file}: `included-{key}` is above `most-{key}`; correct one of them");
        }
    }
    let currencies: Vec<&str> = tariff.currencies().collect();
    if let Some(pair) = currencies.windows(2).find(|pair| pair[0] != pair[1]) {
        refuse!("{file} has prices in {} and in {}; give them all in one currency", pair[0], pair[1]);
    }
    Ok(tariff)
}
