//! What a user can do about a problem. A remedy that needs a flag says which, so that it is shown
//! only by the commands that take the flag.

use clap::ValueEnum;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Flag {
    Engine,
    Io,
    BlockSize,
    Depth,
    Threads,
    Cache,
    Advice,
    Prefetch,
    Pattern,
    Work,
    Size,
    Repeat,
    Warmup,
    Time,
    Count,
    Budget,
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{}", self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Flag {
    pub fn set(self, value: impl fmt::Display) -> Remedy {
        Remedy { flag: Some(self), action: format!("use {self} {value}") }
    }

    pub fn lower(self) -> Remedy {
        Remedy { flag: Some(self), action: format!("lower {self}") }
    }

    pub fn raise(self) -> Remedy {
        Remedy { flag: Some(self), action: format!("raise {self}") }
    }
}

#[derive(Clone, Debug)]
pub struct Remedy {
    flag: Option<Flag>,
    action: String,
}

impl Remedy {
    /// A remedy that needs no flag. It is written as an order: `put the data on a disk`.
    pub fn plain(action: impl Into<String>) -> Self {
        Self { flag: None, action: action.into() }
    }
}

/// The remedies that can be followed, as alternatives; `None` if there is none.
pub fn offer(remedies: &[Remedy], takes: impl Fn(Flag) -> bool) -> Option<String> {
    let usable = remedies.iter().filter(|remedy| remedy.flag.is_none_or(&takes));
    let actions: Vec<&str> = usable.map(|remedy| remedy.action.as_str()).collect();
    if actions.is_empty() { None } else { Some(actions.join(", or ")) }
}
