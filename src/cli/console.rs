//! Messages, progress and standard output. None of them panics when its stream is closed.

use crate::report::printable;
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

pub fn message(text: impl Display) {
    writeln!(io::stderr(), "seqscan: {}", printable(&text.to_string())).ok();
}

/// A reader that stops early, as `head` does, is no failure.
pub fn print_to(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            message("the output pipe was closed before everything was written")
        }
        outcome => outcome.context("cannot write the output")?,
    }
    Ok(())
}

pub fn print(text: &str) -> Result<()> {
    print_to(io::stdout().lock(), text)
}

/// A bar on standard error if that is a terminal. It has no colours, and vanishes when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    const STEPS: u64 = 1000;

    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}% {elapsed:>4} {wide_msg}")
            .expect("the template is constant");
        let bar = ProgressBar::new(Self::STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
        Self(bar)
    }

    /// Says something above the bar.
    pub fn message(&self, text: &str) {
        if self.0.message().is_empty() { message(text) } else { self.0.suspend(|| message(text)) }
    }

    pub fn show(&self, done: f64, doing: &str) {
        if self.0.message().is_empty() && !self.0.is_hidden() {
            // Seldom, because the drawing thread's CPU time counts towards the trial.
            self.0.enable_steady_tick(Duration::from_secs(1));
        }
        self.0.set_position((done * Self::STEPS as f64) as u64);
        self.0.set_message(printable(doing));
        self.0.force_draw();
    }
}
