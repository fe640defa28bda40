//! Collects a case's warnings, each with the remedies that its command can follow.

use super::words::sentence;
use crate::command::Command;
use crate::record::{Code, Warning};
use crate::remedy::{self, Remedy};

pub struct Warner {
    command: Command,
    pub warnings: Vec<Warning>,
}

impl Warner {
    /// Starts with those `saved` warnings that came from a later release, since this one cannot derive them again.
    pub fn new(command: Command, saved: &[Warning]) -> Self {
        Self {
            command,
            warnings: saved.iter().filter(|warning| matches!(warning.code, Code::Later(_))).cloned().collect(),
        }
    }

    /// `cause` is a sentence without its full stop.
    pub fn warn(&mut self, code: Code, cause: impl Into<String>, remedies: &[Remedy]) {
        let mut message = format!("{}.", cause.into());
        if let Some(remedy) = remedy::offer(remedies, |flag| self.command.takes(flag)) {
            message += &format!(" {}", sentence(&remedy));
        }
        self.warnings.push(Warning { code, message });
    }
}
