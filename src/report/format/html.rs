//! One page that needs no script and no network. The template escapes every string.

use super::svg::{self, Figure};
use crate::report::document::{Block, Document, Table};
use anyhow::Result;
use askama::Template;

enum Element<'a> {
    Text(&'a str),
    Code(String),
    Table(&'a Table),
    Figure(Figure),
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    document: &'a Document,
    /// Each warning's code, and its words, of which every second piece is a command.
    warnings: Vec<(&'a str, Vec<&'a str>)>,
    /// The first list comes before the warnings, and the second after them.
    sections: [Vec<(&'a str, Vec<Element<'a>>)>; 2],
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

pub fn render(document: &Document) -> Result<String> {
    let mut before_warnings = Vec::new();
    let mut after_warnings = Vec::new();
    for section in &document.sections {
        let mut elements = Vec::new();
        for block in &section.blocks {
            if let Some(element) = element(block)? {
                elements.push(element);
            }
        }
        // A checkup's figures lead straight to its changes.
        if !document.figures.is_empty() && !section.detail {
            before_warnings.push((section.heading.as_str(), elements));
        } else {
            after_warnings.push((section.heading.as_str(), elements));
        }
    }
    let sections = [before_warnings, after_warnings];
    let warnings =
        document.warnings.iter().map(|(code, message)| (code.as_str(), message.split('`').collect())).collect();
    // Escaping leaves control characters as they are, and they would act on a terminal that shows the page's source.
    let page = Page { document, warnings, sections }.render()?;
    Ok(page.split('\n').map(crate::report::printable).collect::<Vec<_>>().join("\n"))
}
