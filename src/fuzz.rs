//! The parsers that this project wrote, for `make fuzz` to feed. Each must return, and keep its promise, on any bytes.

use crate::host::sysstat::History;
use crate::page::{self, Checksums, catalog, control::Control};
use crate::report::{self, Format};
use crate::settings::{Expansion, Requirement, Tuned};
use crate::units::{self, DataSize, Price};
use crate::{analysis, cli, limits, record};

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "pages" => pages,
        "control" => control,
        "sizes" => |bytes| sizes(&String::from_utf8_lossy(bytes)),
        "prices" => |bytes| prices(&String::from_utf8_lossy(bytes)),
        "rates" => |bytes| rates(&String::from_utf8_lossy(bytes)),
        "requirements" => |bytes| requirements(&String::from_utf8_lossy(bytes)),
        "sweeps" => |bytes| sweeps(&String::from_utf8_lossy(bytes)),
        "tariffs" => |bytes| tariffs(&String::from_utf8_lossy(bytes)),
        "histories" => |bytes| histories(&String::from_utf8_lossy(bytes)),
        "records" => |bytes| records(&String::from_utf8_lossy(bytes)),
        _ => return None,
    })
}

fn pages(bytes: &[u8]) {
    assert!(catalog::mapped(bytes).count() <= bytes.len() / 8);
    let mut page = bytes.to_vec();
    page.resize(page::stated_size(bytes).unwrap_or(page::DEFAULT_SIZE as usize), 0);
    assert!(catalog::rows(&page).count() <= page.len() / 4);
    for checksums in [Checksums::On, Checksums::Off, Checksums::WhereSet] {
        assert!(page::inspect(&page, 0, checksums, true).unwrap_or_default().tuples as usize <= page.len() / 4);
    }
    page::seal(&mut page, 7);
    assert!(page::inspect(&page, 7, Checksums::On, true).is_ok());
}

fn control(bytes: &[u8]) {
    if let Some(control) = Control::parse(bytes) {
        assert!(page::is_valid_size(control.page_size));
    }
}

fn requirements(text: &str) {
    if let Ok(requirement) = Requirement::parse_typed(text) {
        assert_eq!(Requirement::parse(&requirement.text), Ok(requirement));
    }
}

fn sizes(text: &str) {
    if let Ok(bytes) = units::parse_size(text) {
        assert!(units::parse_size(&units::size_text(bytes)).is_ok());
    }
    if let Ok(size) = DataSize::parse(text) {
        assert!(size.bytes(16 * units::GIB) > 0);
    }
}

fn prices(text: &str) {
    if let Ok(price) = Price::parse(text) {
        assert!(price.total(1e8).is_normal() && !units::money(price.amount, price.currency.as_deref()).is_empty());
    }
}

fn rates(text: &str) {
    assert!(units::parse_rate(text).ok().is_none_or(f64::is_normal));
    assert!(units::parse_pace(text).ok().flatten().is_none_or(|pace| limits::PACE.contains(&pace)));
    assert!(units::parse_share(text).ok().is_none_or(|share| (0.0..=1.0).contains(&share)));
    assert!(units::parse_duration(text).ok().is_none_or(|time| time <= limits::DURATION));
}

fn sweeps(text: &str) {
    let mut expansion = Expansion::default();
    for axes in cli::sweep_of(text).unwrap_or_default() {
        let cases = axes
            .combine(Tuned { block_size: 1 << 19, depth: 8 }, |_| page::DEFAULT_SIZE)
            .and_then(|cases| expansion.add(cases));
        assert!(cases.unwrap_or_default().len() <= limits::CASES);
    }
}

fn tariffs(text: &str) {
    if let Ok(tariff) = cli::tariff_of(text) {
        let prices = [tariff.per_gib, tariff.iops.per_unit, tariff.mb_per_s.per_unit];
        assert!(prices.iter().flatten().all(|price| price.per.is_some() && price.per_month(1.0).is_normal()));
    }
}

fn histories(text: &str) {
    let mut history = History::of(Vec::new());
    if let Ok((moments, _)) = history.add(text).and_then(|()| history.moments()) {
        assert!(moments.is_sorted_by(|a, b| a.end < b.end));
        assert!(moments.iter().all(|moment| moment.disks[0].iops().is_finite() && moment.disks[0].bytes() >= 0.0));
    }
}

fn records(text: &str) {
    let Ok(mut record) = record::parse(text) else { return };
    analysis::derive(&mut record);
    for format in [Format::Terminal, Format::Json, Format::Csv, Format::Markdown, Format::Html, Format::Prometheus] {
        report::render(&record, format).ok();
    }
}
