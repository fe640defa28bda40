//! The cheapest that a tariff offers for a demand.

use super::demand;
use crate::exit::refuse;
use crate::record::{Allowance, Provision, Record, Tariff};
use crate::units::{GIB, Price};
use anyhow::Result;

/// A tariff's prices are all rents, so no lifetime enters into them.
fn per_month(price: &Option<Price>) -> f64 {
    price.as_ref().map_or(0.0, |price| price.per_month(1.0))
}

/// The most that can be had. Where more has no price, that is what is included.
pub fn most(allowance: &Allowance) -> Option<f64> {
    if allowance.per_unit.is_some() { allowance.most } else { allowance.included.or(allowance.most) }
}

/// How much to provision, and its price. `None` if that much cannot be had.
fn buy(allowance: &Allowance, wanted: f64) -> Option<(f64, f64)> {
    if most(allowance).is_some_and(|most| wanted > most) {
        return None;
    }
    let included = allowance.included.unwrap_or(0.0);
    let amount = wanted.max(included);
    Some((amount, (amount - included) * per_month(&allowance.per_unit)))
}

/// The whole IOPS and MB/s that a watch calls for, with the headroom.
pub fn wanted(record: &Record) -> Option<[f64; 2]> {
    Some(demand::need(record)?.with_headroom(demand::headroom(record)))
}

/// The size that is paid for: the tariff's own, or else that of the watched disks.
pub fn bytes(tariff: &Tariff, record: &Record) -> Option<u64> {
    let disks = record.machine.filesystems.iter().flat_map(|filesystem| &filesystem.devices);
    tariff.bytes.or_else(|| disks.map(|disk| disk.bytes).try_fold(0, |sum: u64, bytes| sum.checked_add(bytes?)))
}

/// Refuses a tariff that cannot be applied to this record, before any time is spent on watching.
pub fn check(record: &Record) -> Result<()> {
    let Some(tariff) = &record.run.tariff else { return Ok(()) };
    if tariff.per_gib.is_some() && bytes(tariff, record).is_none() {
        refuse!("the tariff has `per-gib`, and the volume's size is not known; add it, as in size = \"500GiB\"");
    }
    if let Some(paid) = record.price.as_ref().and_then(|price| price.currency.as_deref())
        && let Some(other) = tariff.currencies().find(|&currency| currency != paid)
    {
        refuse!("the tariff is in {other} and the price in {paid}; give --price in {other}");
    }
    Ok(())
}

pub(super) fn of(record: &Record, tariff: &Tariff) -> Option<Provision> {
    let [wanted_iops, wanted_mb_per_s] = wanted(record)?;
    let (iops, for_iops) = buy(&tariff.iops, wanted_iops)?;
    let (mb_per_s, for_throughput) = buy(&tariff.mb_per_s, wanted_mb_per_s)?;
    let for_space = bytes(tariff, record).unwrap_or(0) as f64 / GIB as f64 * per_month(&tariff.per_gib);
    let price_per_month = for_space + for_iops + for_throughput;
    let has_trouble = demand::has_trouble(record.watch.as_ref()?);
    let saving_per_month =
        record.price_per_month().map(|paid| paid - price_per_month).filter(|&saving| saving <= 0.0 || !has_trouble);
    Some(Provision { iops, mb_per_s, price_per_month, saving_per_month })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_above_the_included_is_paid_for() {
        let per_unit = Price::parse("$0.06/year").ok();
        let sold = Allowance { included: Some(3000.0), per_unit, most: Some(16_000.0) };
        assert_eq!(buy(&sold, 100.0), Some((3000.0, 0.0)));
        assert!(buy(&sold, 3800.0).is_some_and(|(iops, price)| iops == 3800.0 && (price - 4.0).abs() < 1e-9));
        assert_eq!(buy(&sold, 16_001.0), None);
        assert_eq!(buy(&Allowance { per_unit: None, ..sold }, 3001.0), None, "more has no price");
        assert_eq!(buy(&Allowance::default(), 3001.0), Some((3001.0, 0.0)), "the tariff sets no bound");
    }
}
