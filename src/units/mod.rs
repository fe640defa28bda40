//! Quantities as users type them and as reports print them.

mod number;
mod pace;
mod price;
mod size;
mod time;

pub use number::{counted, figure, grouped, listed, parse_count, parse_share, percent};
pub use pace::{pace_as_bytes, pace_text, parse_pace, refuse_doubtful_rate};
pub use price::{Price, money, monthly, parse_rate};
pub use size::{DataSize, GIB, KIB, MIB, SECTOR, parse_size, readahead_text, size_text};
pub use time::{moment_text, parse_duration, parse_lifetime, seconds_text};

/// Rates are decimal, unlike sizes.
pub const MB: f64 = 1e6;

/// A parsed value, or what is wrong with the text and how to write it instead.
pub type Parsed<T> = Result<T, String>;
