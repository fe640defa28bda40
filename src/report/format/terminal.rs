//! One screen of 80 columns.

use crate::report::document::{Block, Document, Mark, Table};
use crate::report::printable;
use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use textwrap::core::display_width;

const WIDTH: usize = 80;
const BOLD: Style = Style::new().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default();
/// The room that a row's name keeps, however wide the table.
const NAME_WIDTH: usize = 24;
const BAR_WIDTH: usize = 10;
/// Shorter bars would show nothing, so they are left out.
const NARROWEST_BAR: usize = 4;
/// The space after each column. That after the last one is trimmed, so it needs no room.
const GAP: usize = 2;

const TOPIC_WIDTH: usize = 15;

fn paragraph(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    // A figure stays on the line of its unit.
    let mut glued = printable(text);
    for unit in ["KiB", "MiB", "GiB", "MB/s", "IOPS", "ms", "µs", "s,", "s.", "s;", "sectors", "±"] {
        glued = glued.replace(&format!(" {unit}"), &format!("\u{a0}{unit}"));
    }
    textwrap::fill(&glued, options).replace('\u{a0}', " ")
}

fn warning(code: &str, message: &str) -> String {
    const WORD: &str = "warning";
    // The colour is added after wrapping, because `paragraph` would escape it.
    let wrapped = paragraph(&format!("{WORD} {code}: {message}"), "  ");
    format!("{YELLOW}{WORD}{YELLOW:#}{}", &wrapped[WORD.len()..])
}

pub fn render(document: &Document) -> String {
    let mut parts = vec![paragraph(&document.context, "")];
    let verdict = document.verdict.iter().enumerate().map(|(at, sentence)| match at {
        0 => format!("{BOLD}{}{BOLD:#}", paragraph(sentence, "")),
        _ => paragraph(sentence, ""),
    });
    parts.push(verdict.collect::<Vec<_>>().join("\n"));
    for section in document.overview.iter().filter(|section| !section.detail) {
        parts.push(section.blocks.iter().filter_map(block).collect::<Vec<_>>().join("\n"));
    }
    let figures = document
        .figures
        .iter()
        .map(|(topic, text)| paragraph(&format!("{topic:TOPIC_WIDTH$}{text}"), &" ".repeat(TOPIC_WIDTH)));
    parts.push(figures.collect::<Vec<_>>().join("\n"));
    let sections: Vec<_> = document.sections.iter().filter(|section| !section.detail).collect();
    for section in &sections {
        let mut lines = Vec::new();
        // A section needs no heading if it stands alone.
        if sections.len() > 1 || !document.figures.is_empty() {
            lines.push(format!("{BOLD}{}{BOLD:#}", printable(&section.heading)));
        }
        lines.extend(section.blocks.iter().filter_map(block));
        parts.push(lines.join("\n"));
    }
    let warnings = document.warnings.iter().map(|(code, message)| warning(code, message));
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
        Block::Table(content) => Some(split(content).iter().map(table).collect::<Vec<_>>().join("\n\n")),
        Block::Strip(values) => Some(strip(values)),
        Block::Course { rates, mark } => Some(course(rates, mark.as_ref()).join("\n")),
        Block::Chart(_) => None,
    }
}

/// Where several values share a column the highest is drawn, so that no spike is lost.
pub fn strip(values: &[f64]) -> String {
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = highest(values);
    let level = |column: &[f64]| ((highest(column) / top * LEVELS.len() as f64) as usize).min(LEVELS.len() - 1);
    values.chunks(values.len().div_ceil(WIDTH).max(1)).map(|column| LEVELS[level(column)]).collect()
}

/// A strip of rates, and under it a line that points at the mark.
pub fn course(rates: &[f64], mark: Option<&Mark>) -> Vec<String> {
    let mut columns = Vec::new();
    for column in 0..WIDTH {
        let start = column * rates.len() / WIDTH;
        let own = &rates[start..((column + 1) * rates.len() / WIDTH).max(start + 1)];
        columns.push(own.iter().sum::<f64>() / own.len() as f64);
    }
    let mut lines = vec![strip(&columns)];
    if let Some(Mark { share, label }) = mark {
        let column = ((share * WIDTH as f64) as usize).min(WIDTH - 1);
        let fits_after = column + 2 + display_width(label) <= WIDTH;
        lines.push(if fits_after {
            format!("{:column$}↑ {label}", "")
        } else {
            format!("{:>column$}↑", format!("{label} "))
        });
    }
    lines
}

/// The least room that a column needs, with its gap, when its heading and any words in it are wrapped.
fn least_room(content: &Table, column: usize) -> usize {
    let cells = content.rows.iter().map(|row| row[column].as_str()).chain(content.header[column].split(' '));
    let widest = cells.map(|cell| display_width(&printable(cell))).max().unwrap_or(0);
    let wraps_at = if column == 0 || content.prose { NAME_WIDTH } else { WIDTH / 2 };
    widest.min(wraps_at) + GAP
}

/// A table that is too wide even with its headings and names wrapped goes on below, with the same rows.
fn split(content: &Table) -> Vec<Table> {
    // Each part is a list of columns, which starts with that of the names.
    let mut parts = Vec::new();
    let mut columns = vec![0];
    for next in 1..content.header.len() {
        let taken: usize = columns.iter().map(|&column| least_room(content, column)).sum();
        if taken + least_room(content, next) > WIDTH + GAP {
            parts.push(columns);
            columns = vec![0];
        }
        columns.push(next);
    }
    parts.push(columns);
    let part = |columns: &Vec<usize>| {
        let pick = |cells: &Vec<String>| columns.iter().map(|&at| cells[at].clone()).collect();
        let bars = if columns.contains(&1) { content.bars.clone() } else { Vec::new() };
        Table {
            header: pick(&content.header),
            rows: content.rows.iter().map(pick).collect(),
            prose: content.prose,
            bars,
            marks: Vec::new(),
        }
    };
    parts.iter().map(part).collect()
}

fn table(content: &Table) -> String {
    let clean = |cells: &[String]| cells.iter().map(|cell| printable(cell)).collect::<Vec<_>>();
    let mut header = clean(&content.header);
    let mut rows: Vec<_> = content.rows.iter().map(|row| clean(row)).collect();
    let columns = header.len();
    let cell_width = |at: usize| rows.iter().map(|row| display_width(&row[at])).max().unwrap_or(0);
    let natural: usize = (0..columns).map(|at| cell_width(at).max(display_width(&header[at])) + GAP).sum();
    // When room is short, a heading wraps before any row does.
    let narrowest = |at: usize| cell_width(at).max(header[at].split(' ').map(display_width).max().unwrap_or(0));
    let tight: Vec<u16> = (0..columns).map(|at| (narrowest(at).min(WIDTH / 2) + GAP) as u16).collect();

    let room = WIDTH.saturating_sub(natural).min(BAR_WIDTH);
    let top = content.bars.iter().copied().fold(0.0, f64::max);
    if room >= NARROWEST_BAR && content.bars.len() > 1 && top > 0.0 {
        header.push(String::new());
        for (row, value) in rows.iter_mut().zip(&content.bars) {
            row.push("█".repeat((value / top * room as f64).round() as usize));
        }
    }
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width((WIDTH + GAP) as u16);
    table.set_header(header).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, GAP as u16));
        if (1..columns).contains(&at) && !content.prose {
            column.set_cell_alignment(CellAlignment::Right);
            if natural > WIDTH + GAP {
                column.set_constraint(ColumnConstraint::Absolute(comfy_table::Width::Fixed(tight[at])));
            }
        }
    }
    table.trim_fmt()
}
