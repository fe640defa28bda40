//! One screen of 80 columns.

use crate::report::document::{Block, Document, Table};
use crate::report::printable;
use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use textwrap::core::display_width;

const WIDTH: usize = 80;
const BOLD: Style = Style::new().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const BAR_WIDTH: usize = 10;

const TOPIC_WIDTH: usize = 15;

fn paragraph(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    // A figure stays on the line of its unit.
    let glued = ["KiB", "MiB", "GiB", "MB/s", "IOPS", "ms", "µs", "sectors", "±"]
        .iter()
        .fold(printable(text), |text, unit| text.replace(&format!(" {unit}"), &format!("\u{a0}{unit}")));
    textwrap::fill(&glued, options).replace('\u{a0}', " ")
}

pub fn render(document: &Document) -> String {
    let mut parts = vec![paragraph(&document.context, "")];
    let verdict = document.verdict.iter().enumerate().map(|(at, sentence)| match at {
        0 => format!("{BOLD}{}{BOLD:#}", paragraph(sentence, "")),
        _ => paragraph(sentence, ""),
    });
    parts.push(verdict.collect::<Vec<_>>().join("\n"));
    let figures = document
        .figures
        .iter()
        .map(|(topic, text)| paragraph(&format!("{topic:TOPIC_WIDTH$}{text}"), &" ".repeat(TOPIC_WIDTH)));
    parts.push(figures.collect::<Vec<_>>().join("\n"));
    let sections: Vec<_> = document.sections.iter().filter(|section| !section.detail).collect();
    for section in &sections {
        let heading = (sections.len() > 1 || !document.figures.is_empty())
            .then(|| format!("{BOLD}{}{BOLD:#}", printable(&section.heading)));
        parts.push(heading.into_iter().chain(section.blocks.iter().filter_map(block)).collect::<Vec<_>>().join("\n"));
    }
    let warnings = document.warnings.iter().map(|(code, message)| {
        paragraph(&format!("warning {code}: {message}"), "  ").replacen(
            "warning",
            &format!("{YELLOW}warning{YELLOW:#}"),
            1,
        )
    });
    parts.push(warnings.collect::<Vec<_>>().join("\n"));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

fn block(block: &Block) -> Option<String> {
    match block {
        Block::Text(text) => Some(paragraph(text, "")),
        Block::Code(lines) => {
            Some(lines.iter().map(|line| format!("  {}", printable(line))).collect::<Vec<_>>().join("\n"))
        }
        Block::Table(content) => Some(table(content)),
        Block::Strip(values) => Some(strip(values)),
        Block::Chart(_) => None,
    }
}

/// Where several values share a column the highest is drawn, so that no spike is lost.
pub fn strip(values: &[f64]) -> String {
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let (top, levels) = (highest(values), ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']);
    values
        .chunks(values.len().div_ceil(WIDTH).max(1))
        .map(|column| levels[((highest(column) / top * 8.0) as usize).min(7)])
        .collect()
}

fn table(content: &Table) -> String {
    let clean = |cells: &[String]| cells.iter().map(|cell| printable(cell)).collect::<Vec<_>>();
    let (mut header, mut rows) =
        (clean(&content.header), content.rows.iter().map(|row| clean(row)).collect::<Vec<_>>());
    let columns = header.len();
    let cell_width = |at: usize| rows.iter().map(|row| display_width(&row[at])).max().unwrap_or(0);
    let natural: usize = (0..columns).map(|at| cell_width(at).max(display_width(&header[at])) + 2).sum();
    // When room is short, a heading wraps before any row does.
    let narrowest = |at: usize| cell_width(at).max(header[at].split(' ').map(display_width).max().unwrap_or(0));
    let tight: Vec<u16> = (0..columns).map(|at| narrowest(at).min(WIDTH / 2) as u16 + 2).collect();

    let room = WIDTH.saturating_sub(natural).min(BAR_WIDTH);
    let top = content.bars.iter().copied().fold(0.0, f64::max);
    if room >= 4 && content.bars.len() > 1 && top > 0.0 {
        header.push(String::new());
        rows.iter_mut()
            .zip(&content.bars)
            .for_each(|(row, value)| row.push("█".repeat((value / top * room as f64).round() as usize)));
    }
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH as u16 + 2);
    table.set_header(header).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if (1..columns).contains(&at) && !content.prose {
            column.set_cell_alignment(CellAlignment::Right);
            if natural > WIDTH + 2 {
                column.set_constraint(ColumnConstraint::Absolute(comfy_table::Width::Fixed(tight[at])));
            }
        }
    }
    table.trim_fmt()
}
