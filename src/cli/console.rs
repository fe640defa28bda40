//! Messages, progress and standard output. None of them panics when its stream is closed.

use crate::report::printable;
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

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
pub struct Progress {
    bar: ProgressBar,
    latest_end: Arc<Mutex<Option<Instant>>>,
}

impl Progress {
    const STEPS: u64 = 1000;

    pub fn new() -> Self {
        let latest_end = Arc::new(Mutex::new(None::<Instant>));
        let shared = Arc::clone(&latest_end);
        let time_left = move |_: &ProgressState, text: &mut dyn std::fmt::Write| {
            if let Ok(end) = shared.lock()
                && let Some(end) = *end
                && let Some(left) = end.checked_duration_since(Instant::now())
            {
                let rounded_up = Duration::from_secs(left.as_secs() + 1);
                write!(text, "at most {} left, ", humantime::format_duration(rounded_up)).ok();
            }
        };
        let style =
            ProgressStyle::with_template("{bar:16} {elapsed:>3} {left}{wide_msg}").expect("the template is constant");
        let bar = ProgressBar::new(Self::STEPS).with_style(style.with_key("left", time_left));
        Self { bar, latest_end }
    }

    pub fn ends_within(&self, time: Duration) {
        if let Ok(mut end) = self.latest_end.lock() {
            *end = Instant::now().checked_add(time);
        }
    }

    /// Says something above the bar.
    pub fn message(&self, text: &str) {
        if self.bar.message().is_empty() { message(text) } else { self.bar.suspend(|| message(text)) }
    }

    pub fn show(&self, done: f64, doing: &str) {
        if self.bar.message().is_empty() && !self.bar.is_hidden() {
            self.keep_drawing();
        }
        self.bar.set_position((done * Self::STEPS as f64) as u64);
        self.bar.set_message(printable(doing));
        self.bar.force_draw();
    }

    /// Keeps the bar's clock going during a trial. indicatif's own ticker panics at a limit on threads.
    fn keep_drawing(&self) {
        let bar = self.bar.clone();
        let draw = move || {
            while !bar.is_finished() {
                bar.tick();
                // It is drawn seldom, because this thread's CPU time counts towards the trial.
                std::thread::sleep(Duration::from_secs(1));
            }
        };
        // Without the thread the bar still moves between trials, and the run itself names the limit if it meets it.
        std::thread::Builder::new().spawn(draw).ok();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
