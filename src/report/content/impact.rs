//! The table and charts of `impact`.

use super::evidence::Rows;
use crate::analysis::labels::full_label;
use crate::record::{Case, Record, StreamSummary, Streams};
use crate::report::document::{Block, Chart, Point, Section};

pub fn sections(record: &Record) -> Vec<Section> {
    let impact = record.impact.clone().unwrap_or_default();
    let mut rows = Rows::new(&record.cases);
    rows.labels = rows.cases.iter().map(|case| full_label(&case.settings)).collect();
    let table = rows.known_latency_columns(rows.rate_table(), "read ", |case| case.summary.foreground?.reads.latency);
    let table = rows.known_latency_columns(table, "commit ", |case| case.summary.foreground?.commits?.latency);

    let plot = |kind: &str, of: fn(Streams<StreamSummary>) -> Option<StreamSummary>, limit_us: Option<f64>| {
        let point = |(index, (case, name)): (usize, (&&Case, &String))| {
            let at = (case.rate().unwrap_or(0.0), of(case.summary.foreground?)?.p99_us()? / 1e3);
            Some(Point { name: name.clone(), at, chosen: impact.gentle == Some(index) })
        };
        let points = rows.cases.iter().zip(&rows.labels).enumerate().filter_map(point).collect();
        Block::Chart(Chart::Scatter {
            axes: ["scan, MB/s".into(), format!("p99 of {kind}, ms")],
            points,
            limit: limit_us.map(|us| us / 1e3),
        })
    };
    let limits = impact.max_p99_us;
    let plots = [
        plot("random reads", |streams| Some(streams.reads), limits.map(|limits| limits.reads)),
        plot("commits", |streams| streams.commits, limits.and_then(|limits| limits.commits)),
    ];
    let commits =
        rows.distribution("ms per commit", |trial| trial.foreground.as_ref()?.commits.as_ref()?.histogram.as_ref());
    let has_commits = record.run.foreground.as_ref().is_some_and(|plan| plan.per_second.commits.is_some());
    vec![
        Section::main("To scan gently", impact.command.iter().map(|command| Block::Code(folded(command)))),
        Section::main("The foreground beside each scan", plots.into_iter().chain([Block::Table(table)])),
        Section::detail(
            "How long a random read takes",
            [rows.distribution("ms per read", |trial| trial.foreground.as_ref()?.reads.histogram.as_ref())],
        ),
        Section::detail("How long a commit takes", has_commits.then_some(commits)),
    ]
}

/// A long command goes on after a backslash, before a flag.
fn folded(command: &str) -> Vec<String> {
    let Some((start, flags)) = command.rsplit_once(" --engine ") else { return vec![command.into()] };
    let mut lines = vec![start.to_string()];
    for flag in format!("engine {flags}").split(" --") {
        let line = lines.pop().unwrap_or_default();
        lines.extend(if line.len() + flag.len() > 72 {
            vec![line + " \\", format!("  --{flag}")]
        } else {
            vec![format!("{line} --{flag}")]
        });
    }
    lines
}
