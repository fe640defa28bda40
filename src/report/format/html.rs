//! One page that needs no script and no network. The template escapes every string.

use super::svg::{self, Figure};
use crate::report::document::{Block, Document, Section, Table};
use anyhow::Result;
use askama::Template;

enum Element<'a> {
    Text(&'a str),
    Code(String),
    Table(&'a Table),
    Figure(Figure),
}

/// A section, ready for the page.
struct Part<'a> {
    heading: &'a str,
    elements: Vec<Element<'a>>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    document: &'a Document,
    /// Each warning's code, and its words, of which every second piece is a command.
    warnings: Vec<(&'a str, Vec<&'a str>)>,
    overview: Vec<Part<'a>>,
    before_warnings: Vec<Part<'a>>,
    after_warnings: Vec<Part<'a>>,
}

impl Page<'_> {
    fn mark(&self, table: &Table, row: &usize) -> &'static str {
        match table.marks.get(*row) {
            Some(Some(true)) => "good",
            Some(Some(false)) => "bad",
            _ => "",
        }
    }
}

fn element(block: &Block) -> Result<Option<Element<'_>>> {
    Ok(match block {
        Block::Text(text) => Some(Element::Text(text)),
        Block::Code(lines) => {
            Some(Element::Code(lines.iter().map(|line| crate::report::printable(line)).collect::<Vec<_>>().join("\n")))
        }
        Block::Table(table) => Some(Element::Table(table)),
        Block::Chart(chart) => svg::draw(chart)?.map(Element::Figure),
        // The chart beside it shows the same.
        Block::Course { .. } => None,
        Block::Strip(values) => Some(Element::Code(super::terminal::strip(values))),
    })
}

fn parts<'a>(sections: impl Iterator<Item = &'a Section>) -> Result<Vec<Part<'a>>> {
    let mut parts = Vec::new();
    for section in sections {
        let mut elements = Vec::new();
        for block in &section.blocks {
            elements.extend(element(block)?);
        }
        parts.push(Part { heading: &section.heading, elements });
    }
    Ok(parts)
}

pub fn render(document: &Document) -> Result<String> {
    // A checkup's figures lead straight to its changes.
    let comes_early = |section: &&Section| !document.figures.is_empty() && !section.detail;
    let overview = parts(document.overview.iter())?;
    let before_warnings = parts(document.sections.iter().filter(comes_early))?;
    let after_warnings = parts(document.sections.iter().filter(|section| !comes_early(section)))?;
    let warnings =
        document.warnings.iter().map(|(code, message)| (code.as_str(), message.split('`').collect())).collect();
    // Escaping leaves control characters as they are, and they would act on a terminal that shows the page's source.
    let page = Page { document, warnings, overview, before_warnings, after_warnings }.render()?;
    Ok(page.split('\n').map(crate::report::printable).collect::<Vec<_>>().join("\n"))
}
