//! Refuses a comma list that may be one number with a separator of thousands.

use crate::units::Parsed;
use clap::{ArgMatches, Command};

/// Whether `first,second` is more likely one number than two. `50,100` is a usual list, and is let through.
fn looks_like_one_number(flag: &str, first: &str, second: &str) -> bool {
    let is_count = matches!(first.parse::<u32>(), Ok(1..=999));
    let digits = second.bytes().take_while(u8::is_ascii_digit).count();
    if !is_count || digits != 3 {
        return false;
    }
    let is_round = |text: &str| text.parse().is_ok_and(u32::is_power_of_two);
    let is_round_only_if_joined = is_round(&format!("{first}{second}")) && !is_round(second);
    // Nobody writes 24 as 024, and few set a pace of a few MB/s against one of hundreds.
    second.starts_with('0') || is_round_only_if_joined || (flag == "max-rate" && first.len() == 1)
}

pub fn check(command: &Command, matches: &ArgMatches) -> Parsed<()> {
    for arg in command.get_arguments().filter(|arg| arg.get_value_delimiter().is_some()) {
        let flag = arg.get_long().unwrap_or_default();
        for list in matches.get_raw_occurrences(arg.get_id().as_str()).into_iter().flatten() {
            let values: Vec<_> = list.map(|value| value.to_string_lossy()).collect();
            for pair in values.windows(2) {
                let (first, second) = (pair[0].trim(), &pair[1]);
                if looks_like_one_number(flag, first, second) {
                    let shorter = second.trim_start_matches('0');
                    let as_two =
                        if shorter.is_empty() { String::new() } else { format!(", or '{first}, {shorter}' for two") };
                    return Err(format!(
                        "{first},{second} could be one value of --{flag} or two; write {first}{second} for one{as_two}"
                    ));
                }
            }
        }
    }
    Ok(())
}
