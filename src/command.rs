//! The commands that make a record, and which of the flags that a remedy can name each one takes.

use crate::remedy::Flag;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Bench,
    #[default]
    Scan,
    Tune,
    PageCost,
    Write,
    Pg,
    Commit,
    Impact,
    Checkup,
    Soak,
    Advise,
    Watch,
    Compare,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Command {
    pub fn default_budget(self) -> Duration {
        Duration::from_secs(match self {
            // With the making of its sample, it ends within a minute.
            Self::Bench => 50,
            Self::Scan | Self::PageCost | Self::Compare => 60,
            Self::Tune | Self::Write => 120,
            Self::Pg => 180,
            Self::Checkup => 300,
            Self::Advise | Self::Watch => 600,
            Self::Soak => 3 * 40 * 60,
            Self::Commit => 30,
            Self::Impact => 80,
        })
    }

    pub fn takes(self, flag: Flag) -> bool {
        use Flag::*;
        let own: &[Flag] = match self {
            Self::Compare => return false,
            Self::Watch => return flag == Time,
            Self::Soak => return matches!(flag, Size | Time),
            Self::Commit => &[Io, BlockSize, Threads],
            Self::Scan | Self::Impact => {
                &[Engine, Io, BlockSize, Depth, Threads, Cache, Advice, Prefetch, Pattern, Work]
            }
            Self::Write => &[Engine, Io, BlockSize, Depth, Pattern, Size],
            Self::Bench => &[Threads, Work, Size],
            Self::Pg | Self::PageCost | Self::Checkup | Self::Advise => &[Size],
            Self::Tune => &[],
        };
        own.contains(&flag) || [Repeat, Warmup, Time, Count, Budget].contains(&flag)
    }
}
