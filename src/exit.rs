//! The ways a run can end, and the exit status of each.

use std::fmt;

pub const MEASURED: u8 = 0;
pub const FAILED: u8 = 1;
pub const REFUSED: u8 = 2;
pub const THRESHOLD_FAILED: u8 = 3;

/// Wrong usage, or a run that was turned down before anything was touched.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// Builds a [`Refusal`] error from a format string.
macro_rules! refusal {
    ($($message:tt)*) => { anyhow::Error::new($crate::exit::Refusal(format!($($message)*))) };
}

/// Returns a [`Refusal`] from the enclosing function.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::exit::refusal!($($message)*)) };
}

pub(crate) use {refusal, refuse};

pub fn status_of(error: &anyhow::Error) -> u8 {
    if error.is::<Refusal>() { REFUSED } else { FAILED }
}
