//! Turns a record into text. `content` lays out its findings and figures; `format` gives them a look.
//!
//! Nothing but the record goes in, so a saved record gives the same report as the live run.

mod content;
mod document;
pub mod fio;
mod format;

use crate::record::Record;
use anyhow::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// With colour codes, which the output stream strips where they are not wanted.
    Terminal,
    Json,
    Csv,
    Markdown,
    Html,
    Prometheus,
    /// The verdict alone, a sentence to a line.
    Summary,
    /// The settings that `advise` gives, for PostgreSQL to include.
    Conf,
}

/// A file of settings starts with this line, by which it is told from a user's own.
pub const CONF_HEADER: &str = "# Written by seqscan advise. Name this file in an `include` line of postgresql.conf.";

pub fn render(record: &Record, format: Format) -> Result<String> {
    Ok(match format {
        // Indentation would make a large comparison too large to open again.
        Format::Json
            if record.candidates.iter().filter_map(|one| one.record.as_ref()).any(|own| own.abridged.is_some()) =>
        {
            serde_json::to_string(record)? + "\n"
        }
        Format::Json => serde_json::to_string_pretty(record)? + "\n",
        Format::Prometheus => format::prometheus::render(record),
        Format::Summary => summary(&content::document(record).verdict),
        Format::Conf => {
            let lines: Vec<String> = content::conf(record).iter().map(|line| printable(line)).collect();
            format!("{CONF_HEADER}\n{}\n", lines.join("\n"))
        }
        Format::Csv => format::csv::render(record)?,
        Format::Terminal => format::terminal::render(&content::document(record)),
        Format::Markdown => format::markdown::render(&content::document(record)),
        Format::Html => format::html::render(&content::document(record))?,
    })
}

fn summary(sentences: &[String]) -> String {
    /// Of a longer termination message, Kubernetes keeps only the end.
    const MOST_BYTES: usize = 4096;
    let mut text: String = sentences.iter().map(|sentence| printable(sentence) + "\n").collect();
    while text.len() > MOST_BYTES {
        text.pop();
    }
    text
}

/// Names from outside can hold line breaks and escape codes, which must not act.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
