//! The settings that are one word from a short list.

use crate::units::{Parsed, parse_share, parse_size};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Declares an enum whose words are the same in flags, config files, records and reports.
macro_rules! choice {
    ($name:ident { $($variants:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(clap::ValueEnum, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($variants)* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

pub(super) use choice;

choice!(Io { Buffered, Direct, Dontcache });
choice!(Hint { Normal, Sequential, Random });
choice!(Pattern { Sequential, Random });
choice!(Forks { Main, All });
choice!(SoakLoad { Scan, Random, Write });
choice!(Work { None, Checksum, Count });
choice!(SyncMethod {
    Fdatasync,
    #[value(name = "open_datasync")]
    #[serde(rename = "open_datasync")]
    OpenDatasync,
    Fsync,
    #[value(name = "open_sync")]
    #[serde(rename = "open_sync")]
    OpenSync
});

choice!(IoMethod {
    Sync,
    Worker,
    #[value(name = "io_uring")]
    #[serde(rename = "io_uring")]
    IoUring
});

/// The state of the page cache when a trial starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Cache {
    Cold,
    Warm,
    AsIs,
    Share(f64),
}

/// A share is kept to a hundredth of a percent, so that it reads back from its text as the same number.
const SHARE_STEPS: f64 = 1e4;

impl Cache {
    pub fn parse(text: &str) -> Parsed<Self> {
        match text.trim().to_lowercase().replace('_', "-").as_str() {
            "cold" => Ok(Self::Cold),
            "warm" => Ok(Self::Warm),
            "as-is" => Ok(Self::AsIs),
            share => match parse_share(share).map(|share| (share * SHARE_STEPS).round() / SHARE_STEPS) {
                Ok(0.0) => Ok(Self::Cold),
                Ok(1.0) => Ok(Self::Warm),
                Ok(share) => Ok(Self::Share(share)),
                Err(_) => Err("expected cold, warm, as-is, or a share such as 50%".into()),
            },
        }
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cold => f.write_str("cold"),
            Self::Warm => f.write_str("warm"),
            Self::AsIs => f.write_str("as-is"),
            Self::Share(share) => write!(f, "{}%", (share * SHARE_STEPS).round() / (SHARE_STEPS / 100.0)),
        }
    }
}

/// How a writer gets its dirty pages to storage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Flush {
    None,
    /// Starts write-back after this many bytes.
    After(u64),
    Background,
    Each,
}

impl Flush {
    pub fn parse(text: &str) -> Parsed<Self> {
        match text.trim().to_lowercase().as_str() {
            "none" => Ok(Self::None),
            "background" => Ok(Self::Background),
            "each" => Ok(Self::Each),
            size => match parse_size(size) {
                Ok(0) => Ok(Self::None),
                Ok(bytes) => Ok(Self::After(bytes)),
                Err(_) => Err("expected none, background, each, or a size such as 256k".into()),
            },
        }
    }
}

impl fmt::Display for Flush {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::After(bytes) => write!(f, "{bytes}"),
            Self::Background => f.write_str("background"),
            Self::Each => f.write_str("each"),
        }
    }
}

macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Parsed<Self> {
                Self::parse(&text)
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

stored_as_text!(Cache, Flush);
