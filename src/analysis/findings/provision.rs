//! What to provision for a watch's demand, and what that costs.

use crate::analysis::{demand, provision};
use crate::record::{Finding, Provision, Record, Tariff};
use crate::units::{figure, listed, monthly, percent, seconds_text, size_text};

/// A shorter watch has missed the nightly jobs.
const DAY_SECONDS: f64 = 20.0 * 3600.0;

pub fn findings(record: &Record) -> Vec<Finding> {
    let mut findings = Vec::new();
    match (&record.run.tariff, record.tariff) {
        (Some(tariff), Some(Some(chosen))) => findings.extend(advice(record, tariff, chosen)),
        (Some(tariff), _) => findings.extend(too_small(record, tariff)),
        (None, _) => {}
    }
    findings.extend(bill(record));
    findings
}

fn advice(record: &Record, tariff: &Tariff, chosen: Provision) -> Option<Finding> {
    let need = demand::need(record)?;
    let currency = tariff.currencies().next().or(record.price.as_ref().and_then(|price| price.currency.as_deref()));
    let space = provision::bytes(tariff, record).filter(|_| tariff.per_gib.is_some());
    let mut text = format!(
        "Provision {}{} IOPS and {} MB/s. On the tariff \"{}\" that is {}{}, and has {} of headroom over the demand that was seen.",
        if need.is_floor { "at least " } else { "" },
        figure(chosen.iops),
        figure(chosen.mb_per_s),
        tariff.name,
        monthly(chosen.price_per_month, currency),
        space.map(|bytes| format!(" with {}", size_text(bytes))).unwrap_or_default(),
        percent(demand::headroom(record))
    );
    match chosen.saving_per_month {
        Some(saving) if saving > 0.0 => text += &format!(" It saves {}.", monthly(saving, currency)),
        Some(saving) if saving < 0.0 => text += &format!(" It costs {} more than now.", monthly(-saving, currency)),
        _ => {}
    }
    let watch = record.watch.as_ref()?;
    if demand::slow(watch).is_some() || demand::long_stall(watch).is_some() {
        text += " But first find out why the disk is slow: nothing here shows that provisioning would cure it.";
    } else if need.is_floor {
        text += " The true demand may be much higher, so watch again afterwards.";
    } else if demand::has_trouble(watch) {
        text += " That leaves out the time at the cap, which would take longer with less than you have now.";
    } else if watch.against.is_none() {
        text += " If the volume was at its cap, the true demand is higher.";
    } else if !need.is_sure {
        text += " Lower nothing until the doubt above is settled.";
    }
    if need.seconds < DAY_SECONDS {
        text += &format!(
            " That goes by only {}: include your busiest hour before you lower anything.",
            seconds_text(need.seconds)
        );
    }
    if watch.devices.len() > 1 {
        text += " It is for one volume in place of all these devices.";
    }
    Some(Finding::new("provision", text).with("topic", "Provision").with("is_floor", need.is_floor))
}

fn too_small(record: &Record, tariff: &Tariff) -> Option<Finding> {
    let [iops, mb_per_s] = provision::wanted(record)?;
    let mut clauses = Vec::new();
    for (wanted, allowance, unit) in [(iops, &tariff.iops, "IOPS"), (mb_per_s, &tariff.mb_per_s, "MB/s")] {
        if let Some(most) = provision::most(allowance).filter(|&most| most < wanted) {
            clauses.push(format!("{} {unit}, where it offers at most {}", figure(wanted), figure(most)));
        }
    }
    let headroom = percent(demand::headroom(record));
    let text = format!(
        "The tariff \"{}\" cannot carry this demand: with {headroom} of headroom that needs {}.",
        tariff.name,
        listed(clauses)
    );
    Some(Finding::new("tariff-too-small", text).with("topic", "Provision"))
}

fn bill(record: &Record) -> Option<Finding> {
    let bill = record.price.as_ref()?.bill(record.run.lifetime_seconds);
    let hint = if record.run.tariff.is_some() { "" } else { " To see whether that is too much, give --tariff." };
    Some(Finding::new("price", format!("Now {bill}.{hint}")).with("topic", "Price"))
}
