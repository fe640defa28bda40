//! The table and charts of `impact`.

use super::evidence::Rows;
use crate::analysis::advice::quoted;
use crate::record::{Record, StreamSummary, Streams};
use crate::report::document::{Block, Chart, Point, Section};

/// With its indent, one more space and a backslash, a line of this length still fits 80 columns.
const LONGEST_LINE: usize = 74;

pub fn sections(record: &Record) -> Vec<Section> {
    let impact = record.impact.clone().unwrap_or_default();
    let rows = Rows::with_full_labels(&record.cases);
    let table = rows.known_latency_columns(rows.rate_table(), "read ", |case| case.summary.foreground?.reads.latency);
    let table = rows.known_latency_columns(table, "commit ", |case| case.summary.foreground?.commits?.latency);

    let plot = |kind: &str, of: fn(Streams<StreamSummary>) -> Option<StreamSummary>, limit_us: Option<f64>| {
        let mut points = Vec::new();
        for (index, (case, name)) in rows.cases.iter().zip(&rows.labels).enumerate() {
            if let Some(stream) = case.summary.foreground.and_then(of)
                && let Some(p99_us) = stream.p99_us()
            {
                let at = (case.rate().unwrap_or(0.0), p99_us / 1e3);
                points.push(Point { name: name.clone(), at, chosen: impact.gentle == Some(index) });
            }
        }
        Block::Chart(Chart::Scatter {
            axes: ["scan, MB/s".into(), format!("p99 of {kind}, ms")],
            points,
            limit: limit_us.map(|us| us / 1e3),
        })
    };
    let limits = impact.max_p99_us;
    let beside = [
        plot("random reads", |streams| Some(streams.reads), limits.map(|limits| limits.reads)),
        plot("commits", |streams| streams.commits, limits.and_then(|limits| limits.commits)),
        Block::Table(table),
    ];

    let mut sections = Vec::new();
    if let Some(command) = &impact.command {
        sections.push(Section::main("To scan gently", [Block::Code(folded(command))]));
    }
    sections.push(Section::main("The foreground beside each scan", beside));
    let reads = rows.distribution("ms per read", |trial| trial.foreground.as_ref()?.reads.histogram.as_ref());
    sections.push(Section::detail("How long a random read takes", [reads]));
    if record.run.foreground.as_ref().is_some_and(|plan| plan.per_second.commits.is_some()) {
        let commits =
            rows.distribution("ms per commit", |trial| trial.foreground.as_ref()?.commits.as_ref()?.histogram.as_ref());
        sections.push(Section::detail("How long a commit takes", [commits]));
    }
    sections
}

/// Breaks any long shell command into lines that end in a backslash. It breaks only before a flag, so that a value
/// stays with its flag.
fn folded(command: &str) -> Vec<String> {
    let Some(words) = shlex::split(command) else { return vec![command.into()] };
    let mut lines: Vec<String> = Vec::new();
    for piece in words.chunk_by(|_, next| !next.starts_with("--")) {
        let piece = piece.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
        match lines.last_mut() {
            None => lines.push(piece),
            Some(line) if line.len() + piece.len() <= LONGEST_LINE => *line += &format!(" {piece}"),
            Some(line) => {
                *line += " \\";
                lines.push(format!("  {piece}"));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_folded_before_a_flag_and_never_within_a_path() {
        let start = "seqscan scan '/mnt/a --engine b' --engine uring --io direct";
        assert_eq!(
            folded(&format!("{start} --block-size 128k --max-rate 12.5MB/s --sqpoll")),
            [format!("{start} \\"), "  --block-size 128k --max-rate 12.5MB/s --sqpoll".into()]
        );
    }
}
