//! GitHub-flavoured Markdown, for tickets and wikis.

use crate::report::document::{Block, Document, Section, Table};
use crate::report::printable;

/// Keeps text from becoming markup, a link or a formula.
fn escape(text: &str) -> String {
    let text = printable(text.trim());
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let opens_list = matches!(c, '.' | ')')
            && !escaped.is_empty()
            && escaped.bytes().all(|byte| byte.is_ascii_digit())
            && text[at + 1..].starts_with(' ');
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            '-' | '+' | '=' if at == 0 => escaped.extend(['\\', c]),
            _ if opens_list => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn render(document: &Document) -> String {
    let mut parts = vec![format!("# {}", escape(&document.title)), escape(&document.context)];
    parts.extend(document.verdict.iter().map(|sentence| escape(sentence)));
    if !document.overview.is_empty() {
        parts.extend(document.overview.iter().flat_map(section));
        parts.push("## In detail".into());
    }
    parts.extend(document.figures.iter().map(|(topic, text)| format!("**{}:** {}", escape(topic), escape(text))));
    if !document.warnings.is_empty() {
        let items: Vec<String> =
            document.warnings.iter().map(|(code, message)| format!("- **{code}**: {}", escape(message))).collect();
        parts.extend(["## Warnings".into(), items.join("\n")]);
    }
    parts.extend(document.sections.iter().flat_map(section));
    parts.join("\n\n") + "\n"
}

fn section(section: &Section) -> Vec<String> {
    // Markdown has no charts, so such a section would be a bare heading.
    if section.blocks.iter().all(|block| matches!(block, Block::Chart(_))) {
        return Vec::new();
    }
    let mut parts = vec![format!("## {}", escape(&section.heading))];
    for block in &section.blocks {
        match block {
            Block::Text(text) => parts.push(escape(text)),
            Block::Code(lines) => parts.push(code(lines)),
            Block::Table(content) => parts.push(table(content)),
            Block::Strip(values) => parts.push(code(&[super::terminal::strip(values)])),
            Block::Course { rates, mark } => parts.push(code(&super::terminal::course(rates, mark.as_ref()))),
            Block::Chart(_) => {}
        }
    }
    parts
}

/// The fence is longer than any run of backticks inside it.
fn code(lines: &[String]) -> String {
    let text = lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

fn table(content: &Table) -> String {
    let row =
        |cells: &Vec<String>| format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "));
    let rule = format!("|---|{}", if content.prose { "---|" } else { "--:|" }.repeat(content.header.len() - 1));
    [row(&content.header), rule].into_iter().chain(content.rows.iter().map(row)).collect::<Vec<_>>().join("\n")
}
