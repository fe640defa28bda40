//! What a machine costs, bought or rented.

use super::number::{refuse_doubtful_point, ungroup};
use super::pace::refuse_bits;
use super::time::{HOUR, YEAR};
use super::{Parsed, figure, seconds_text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Amounts stay within these bounds, so that no price per MB/s overflows or vanishes.
const SMALLEST: f64 = 1e-9;
const LARGEST: f64 = 1e15;
const MONTH: f64 = YEAR / 12.0;
const EXPECTED: &str = "expected a price, such as 6000, $6,000, 0.12/hour or 350/month";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    pub amount: f64,
    /// The sign or code as typed; null for a bare amount.
    pub currency: Option<String>,
    /// The period that a rent pays for; null for a purchase.
    pub per: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Period {
    Hour,
    Day,
    Month,
    Year,
}

impl Period {
    /// As in `$80 a month`.
    fn each(self) -> &'static str {
        match self {
            Self::Hour => "an hour",
            Self::Day => "a day",
            Self::Month => "a month",
            Self::Year => "a year",
        }
    }
}

impl Price {
    pub fn parse(text: &str) -> Parsed<Self> {
        let text = text.trim().to_lowercase();
        let (cost, per) = match ["/", " per ", " a ", " an "].into_iter().find_map(|word| text.split_once(word)) {
            Some((cost, period)) => (cost, Some(parse_period(period.trim())?)),
            None => (text.as_str(), None),
        };
        let start = cost.find(|c: char| c.is_ascii_digit() || c == '.').ok_or(EXPECTED)?;
        let end = cost.rfind(|c: char| c.is_ascii_digit()).filter(|&end| end >= start).ok_or(EXPECTED)? + 1;
        let currency = match (cost[..start].trim(), cost[end..].trim()) {
            ("", "") => None,
            (sign, "") | ("", sign) => Some(parse_currency(sign)?),
            _ => return Err(EXPECTED.into()),
        };
        Ok(Self { amount: parse_amount(&cost[start..end], per.is_some())?, currency, per })
    }

    /// What is paid over the machine's lifetime.
    pub fn total(&self, lifetime_seconds: f64) -> f64 {
        let period = match self.per {
            None => return self.amount,
            Some(Period::Hour) => HOUR,
            Some(Period::Day) => 24.0 * HOUR,
            Some(Period::Month) => MONTH,
            Some(Period::Year) => YEAR,
        };
        self.amount * lifetime_seconds / period
    }

    /// A purchase is spread over the lifetime.
    pub fn per_month(&self, lifetime_seconds: f64) -> f64 {
        match self.per {
            None => self.amount * MONTH / lifetime_seconds,
            Some(Period::Month) => self.amount,
            Some(_) => self.total(MONTH),
        }
    }

    /// The price by the month, and then as it was given if that differs: `$87.66 a month ($0.12 an hour)`.
    pub fn bill(&self, lifetime_seconds: f64) -> String {
        let currency = self.currency.as_deref();
        let by_the_month = monthly(self.per_month(lifetime_seconds), currency);
        let given = money(self.amount, currency);
        match self.per {
            None => format!("{by_the_month} ({given} over {})", seconds_text(lifetime_seconds)),
            Some(Period::Month) => by_the_month,
            Some(period) => format!("{by_the_month} ({given} {})", period.each()),
        }
    }
}

/// `$80 a month`.
pub fn monthly(amount: f64, currency: Option<&str>) -> String {
    format!("{} {}", money(amount, currency), Period::Month.each())
}

/// `$6,000`, `6,000 CHF`, or the bare figure.
pub fn money(amount: f64, currency: Option<&str>) -> String {
    // Cents are shown where they say enough: $0.61, not $0.610.
    let number = if amount.fract() == 0.0 && amount < 100.0 {
        format!("{amount}")
    } else if (0.1..99.95).contains(&amount) {
        format!("{amount:.2}")
    } else {
        figure(amount)
    };
    match currency {
        Some(code) if code.chars().all(char::is_alphabetic) => format!("{number} {code}"),
        sign => format!("{}{number}", sign.unwrap_or_default()),
    }
}

/// A quoted rate in MB/s, written as amounts are.
pub fn parse_rate(text: &str) -> Parsed<f64> {
    refuse_bits(text)?;
    let text = text.to_lowercase();
    parse_amount(text.trim().trim_end_matches("mb/s").trim(), false)
        .map_err(|why| format!("expected MB/s, such as 244.2: {why}"))
}

fn parse_period(text: &str) -> Parsed<Period> {
    match text {
        "h" | "hr" | "hour" => Ok(Period::Hour),
        "d" | "day" => Ok(Period::Day),
        "mo" | "month" => Ok(Period::Month),
        "y" | "yr" | "year" => Ok(Period::Year),
        _ => Err("a rent is per hour, day, month or year, such as 0.12/hour".into()),
    }
}

fn parse_currency(text: &str) -> Parsed<String> {
    let is_sign = |c: char| matches!(c, '$' | '¢'..='¥' | '฿' | '₠'..='₿');
    let letters = text.trim_end_matches(is_sign);
    let signs = text[letters.len()..].chars().count();
    // A currency is a code such as CHF, or a sign after at most two letters, such as HK$.
    let well_formed = matches!((letters.len(), signs), (3, 0) | (0..=2, 1));
    if !well_formed || !letters.bytes().all(|b| b.is_ascii_lowercase()) {
        return Err(format!("{EXPECTED}; a currency is a sign or a three-letter code"));
    }
    Ok(match text {
        "usd" | "us$" => "$".into(),
        "eur" => "€".into(),
        "gbp" => "£".into(),
        _ => text.to_uppercase(),
    })
}

fn parse_amount(text: &str, rented: bool) -> Parsed<f64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    if !rented {
        refuse_doubtful_point(text)?;
    }
    // A leading zero shows that a comma is a decimal one, as in 0,120.
    let digits = match whole {
        "" => Some(String::new()),
        _ if whole.starts_with("0,") => None,
        _ => ungroup(whole, &[',', ' ', '\u{a0}', '\u{202f}', '_', '\'']),
    };
    let malformed = "write the amount with a decimal point, and commas only between thousands, such as 1,200.50";
    let digits = digits.ok_or(malformed)?;
    if !fraction.bytes().all(|b| b.is_ascii_digit()) {
        return Err(malformed.into());
    }
    let amount: f64 = format!("{digits}.{fraction}").parse().map_err(|_| malformed)?;
    if (SMALLEST..=LARGEST).contains(&amount) {
        Ok(amount)
    } else {
        Err(format!("the amount must be above 0 and at most {LARGEST:e}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::grouped;
    use proptest::prelude::*;

    fn total(text: &str) -> f64 {
        Price::parse(text).unwrap().total(3.0 * YEAR)
    }

    #[test]
    fn purchases_and_rents_meet_over_the_lifetime() {
        for text in ["6000", "$6,000", " 6 000 € ", "usd 6000.00", "2000 per Year"] {
            assert_eq!(total(text), 6000.0, "{text}");
        }
        assert!((total("0.12/hour") - 3155.76).abs() < 1e-6);
        assert!((total("350 / Month") - 12_600.0).abs() < 1e-6);
        assert_eq!(Price::parse("6000 USD").unwrap().currency.as_deref(), Some("$"));
    }

    #[test]
    fn every_price_is_billed_by_the_month() {
        for (given, bill) in [
            ("$0.12/hour", "$87.66 a month ($0.12 an hour)"),
            ("$2.88/day", "$87.66 a month ($2.88 a day)"),
            ("$80/month", "$80 a month"),
            ("$1,200/year", "$100 a month ($1,200 a year)"),
            ("$6,000", "$167 a month ($6,000 over 3 years)"),
        ] {
            assert_eq!(Price::parse(given).unwrap().bill(3.0 * YEAR), bill);
        }
    }

    #[test]
    fn ambiguous_amounts_are_refused() {
        assert!(Price::parse("1.200").unwrap_err().contains("two ways"));
        assert_eq!(Price::parse("1.008/hour").unwrap().amount, 1.008);
        for text in ["1,20", "0,120/hour", "1.200,50", "6k", "-5", "0", "$5€", "5/week", "1e9", "", "."] {
            assert!(Price::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_printed_amount_reads_back(amount in 1u64..1_000_000_000, sign in "(|\\$|€|CHF )") {
            prop_assert_eq!(total(&format!("{sign}{}", grouped(amount))), amount as f64);
        }

        #[test]
        fn any_text_gives_a_positive_price_or_an_error(text in "\\PC{0,2}[0-9.,/ $€h]{0,12}\\PC{0,2}") {
            prop_assert!(Price::parse(&text).map_or(true, |price| price.amount > 0.0));
        }
    }
}
