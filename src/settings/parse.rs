//! Turns the text of a flag into its value.

use crate::limits;
use crate::units::{Parsed, listed, parse_count, parse_duration, parse_share, parse_size, size_text};
use clap::ValueEnum;
use clap::builder::{PossibleValue, TypedValueParser};
use std::ffi::OsStr;
use std::time::Duration;

/// A parser that also tells help and completions which words it takes.
#[derive(Clone)]
pub struct Listing<F> {
    words: Vec<PossibleValue>,
    parse: F,
}

impl<T, F> TypedValueParser for Listing<F>
where
    T: Clone + Send + Sync + 'static,
    F: Fn(&str) -> Parsed<T> + Clone + Send + Sync + 'static,
{
    type Value = T;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, text: &OsStr) -> Result<T, clap::Error> {
        self.parse.parse_ref(command, arg, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.words.iter().cloned()))
    }
}

/// Parses a value that is one of `words`, or else a figure.
pub fn word_or<F>(words: &[&'static str], parse: F) -> Listing<F> {
    Listing { words: words.iter().map(PossibleValue::new).collect(), parse }
}

pub fn choice<T: ValueEnum + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    choice_among(|_| true)
}

/// One of the values that `allowed` lets through, in any letter case.
pub fn choice_among<T: ValueEnum + Send + Sync + 'static>(allowed: fn(&T) -> bool) -> impl TypedValueParser<Value = T> {
    let mut choices = Vec::new();
    for value in T::value_variants() {
        if allowed(value)
            && let Some(word) = value.to_possible_value()
        {
            choices.push((value.clone(), word));
        }
    }
    let words = choices.iter().map(|(_, word)| word.clone()).collect();
    Listing { words, parse: move |text: &str| choose(&choices, text) }
}

fn choose<T: Clone>(choices: &[(T, PossibleValue)], text: &str) -> Parsed<T> {
    let plain = |word: &str| word.trim().to_lowercase().replace('_', "-");
    match choices.iter().find(|(_, word)| plain(word.get_name()) == plain(text)) {
        Some((value, _)) => Ok(value.clone()),
        None => Err(format!("the choices are {}", listed(choices.iter().map(|(_, word)| word.get_name().to_string())))),
    }
}

pub fn switch(text: &str) -> Parsed<bool> {
    text.trim().to_lowercase().parse().map_err(|_| "expected true or false".into())
}

fn size_within(text: &str, min: u64, max: u64) -> Parsed<u64> {
    match parse_size(text)? {
        bytes if bytes < min => Err(format!("the minimum is {}", size_text(min))),
        bytes if bytes > max => Err(format!("the limit is {}", size_text(max))),
        bytes => Ok(bytes),
    }
}

pub fn block_size(text: &str) -> Parsed<u64> {
    size_within(text, limits::MIN_BLOCK_SIZE, limits::BLOCK_SIZE)
}

pub fn table_size(text: &str) -> Parsed<u64> {
    size_within(text, crate::page::DEFAULT_SIZE, u64::MAX)
}

pub fn write_limit(text: &str) -> Parsed<u64> {
    size_within(text, limits::LEAST_WRITE_LIMIT, limits::DATA_BYTES)
}

pub fn window(text: &str) -> Parsed<u64> {
    size_within(text, 0, limits::WINDOW)
}

pub fn readahead(text: &str) -> Parsed<u64> {
    match text.trim().parse::<u64>() {
        Ok(1..) => {
            Err("a bare number could mean sectors, KiB or bytes; add the unit, as in 8MiB, or use --setra for sectors"
                .into())
        }
        _ => window(text),
    }
}

pub fn depth(text: &str) -> Parsed<u32> {
    parse_count(text, 1, limits::DEPTH.into()).map(|depth| depth as u32)
}

pub fn threads(text: &str) -> Parsed<u32> {
    parse_count(text, 1, limits::THREADS.into()).map(|threads| threads as u32)
}

pub fn auto_or(number: fn(&str) -> Parsed<u32>) -> impl TypedValueParser<Value = AutoOr> {
    word_or(&["auto"], move |text: &str| {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(None);
        }
        number(text).map(Some).map_err(|why| format!("{why}; or write auto"))
    })
}

/// `None` for `auto`.
pub type AutoOr = Option<u32>;

pub fn run_length(text: &str) -> Parsed<u64> {
    parse_count(text, 1, limits::RUN_LENGTH)
}

pub fn positive_duration(text: &str) -> Parsed<Duration> {
    let duration = parse_duration(text)?;
    if duration.is_zero() { Err("expected a duration above 0".into()) } else { Ok(duration) }
}

pub fn precision(text: &str) -> Parsed<f64> {
    match parse_share(text) {
        Ok(share) if share > 0.0 && share < 1.0 => Ok(share),
        _ => Err("expected a share above 0 and below 100%, such as 5% or 0.05".into()),
    }
}

pub fn label(text: &str) -> Parsed<String> {
    match text.trim().chars().count() {
        0 => Err("a label cannot be empty".into()),
        1..=limits::LABEL_CHARS => Ok(text.trim().into()),
        _ => Err(format!("the limit is {} characters", limits::LABEL_CHARS)),
    }
}

/// Requests a second, also as `200/s`.
pub fn per_second(text: &str) -> Parsed<u64> {
    let text = text.trim().to_lowercase();
    if text.starts_with('-') {
        return Err("the minimum is 1".into());
    }
    parse_count(text.trim_end_matches("/s"), 1, limits::REQUESTS_PER_S)
}
