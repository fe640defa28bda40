//! Counts, shares and plain figures.

use super::Parsed;

/// Parses a whole number within `min..=max`, also as `40,000` or `40_000`.
pub fn parse_count(text: &str, min: u64, max: u64) -> Parsed<u64> {
    let digits = ungroup(text.trim(), &[',', '_', ' ']).ok_or("expected a whole number, such as 64")?;
    match digits.parse() {
        Ok(count) if count < min => Err(format!("the minimum is {min}")),
        Ok(count) if count <= max => Ok(count),
        _ => Err(format!("the limit is {max}")),
    }
}

/// The digits of a whole number, if any separators in it stand between thousands.
pub(super) fn ungroup(text: &str, separators: &[char]) -> Option<String> {
    let groups: Vec<&str> = text.split(separators).collect();
    let digits_only = groups.iter().all(|g| !g.is_empty() && g.bytes().all(|b| b.is_ascii_digit()));
    let thousands = groups.len() == 1 || (groups[0].len() <= 3 && groups[1..].iter().all(|g| g.len() == 3));
    if digits_only && thousands { Some(groups.concat()) } else { None }
}

/// Refuses a number such as `1.200`, whose point separates thousands in much of the world.
pub(super) fn refuse_doubtful_point(text: &str) -> Parsed<()> {
    if let Some((whole, fraction)) = text.split_once('.')
        && fraction.len() == 3
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
    {
        return Err(format!("{text} could be read two ways; write {whole}{fraction}, or give at most two decimals"));
    }
    Ok(())
}

/// Parses `90%` or `0.9` as a fraction.
pub fn parse_share(text: &str) -> Parsed<f64> {
    let text = text.trim();
    let (number, whole) = match text.strip_suffix('%') {
        Some(number) => (number, 100.0),
        None => (text, 1.0),
    };
    match number.trim().parse::<f64>() {
        Ok(share) if (0.0..=whole).contains(&share) => Ok(share.abs() / whole),
        _ => Err("expected a share from 0% to 100%, such as 90% or 0.9".into()),
    }
}

pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 file`, `3 files`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// Three significant digits, but never fewer than the whole part.
pub fn figure(value: f64) -> String {
    /// This lifts a value such as 9.996, which will be shown as 10.0, into the next power of ten.
    const ROUNDS_UP: f64 = 1.0005;
    const MOST_DECIMALS: f64 = 9.0;
    if value == 0.0 {
        return "0".into();
    }
    // From here on, three digits round to a whole number.
    if value >= 99.95 {
        return grouped(value.round() as u64);
    }
    let decimals = 2.0 - (value.abs() * ROUNDS_UP).log10().floor();
    format!("{value:.*}", decimals.clamp(0.0, MOST_DECIMALS) as usize)
}

/// Gives a [`figure`] without the zeros at the end of its decimals.
pub(super) fn short_figure(value: f64) -> String {
    let text = figure(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub fn percent(share: f64) -> String {
    let value = share * 100.0;
    // What would round to under 1% gets a decimal, so that it does not read as none.
    if value != 0.0 && value.abs() < 0.95 { format!("{value:.1}%") } else { format!("{value:.0}%") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_thousands_separators_but_no_decimals() {
        for text in ["40000", " 40,000 ", "40_000"] {
            assert_eq!(parse_count(text, 1, 50_000), Ok(40_000));
        }
        for text in ["1,5", "1.5", "-1", "", "4,16"] {
            assert!(parse_count(text, 1, 50_000).unwrap_err().contains("whole number"), "{text}");
        }
        assert_eq!(parse_count("99999999999999999999999", 1, 9), Err("the limit is 9".into()));
    }

    #[test]
    fn a_share_is_a_percentage_or_a_fraction() {
        assert_eq!(parse_share("50 %"), Ok(0.5));
        assert_eq!(parse_share("0.5"), Ok(0.5));
        for text in ["50", "101%", "nan", "-1%"] {
            assert!(parse_share(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_keep_three_digits() {
        let texts = [1234.5, 99.97, 18.18, 9.999, 0.01234].map(figure);
        assert_eq!(texts, ["1,235", "100", "18.2", "10.0", "0.0123"]);
    }
}
