//! Runs one program once, and reads its figures.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::process::Command;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Work {
    pub bytes: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
}

impl Work {
    pub fn mb_per_s(&self) -> f64 {
        self.bytes / 1e6 / self.seconds
    }

    pub fn cpu_ms_per_gb(&self) -> f64 {
        self.cpu_seconds * 1e12 / self.bytes
    }
}

pub struct Outcome {
    /// The part that the program times itself.
    pub timed: Work,
    /// From its start to its exit.
    pub whole: Work,
    pub peak_mib: f64,
}

pub enum Kind {
    Seqscan,
    Fio,
    /// With the command that evicts the cluster first.
    PgChecksums(String),
    /// With the directory whose files it reads.
    Cat(String),
}

pub struct Tool {
    pub kind: Kind,
    pub line: String,
    pub most_mib: f64,
}

/// Runs a command line that must succeed, and returns its two outputs.
pub fn shell(line: &str) -> Result<(String, String)> {
    crate::setup::check_interrupt()?;
    let output = Command::new("sh").args(["-ec", line]).current_dir("/").output()?;
    let (out, err) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), "{line}: {err}{out}");
    Ok((out, err))
}

/// What a command printed, with its CPU seconds, its seconds and its peak MiB.
pub fn timed_process(line: &str) -> Result<(String, [f64; 3])> {
    let start = Instant::now();
    let (out, err) = shell(&format!("exec /usr/bin/time -f '%U %S %M' {line}"))?;
    let seconds = start.elapsed().as_secs_f64();
    let usage: Vec<f64> =
        err.lines().last().unwrap_or_default().split(' ').map(str::parse).collect::<Result<_, _>>()?;
    Ok((out, [usage[0] + usage[1], seconds, usage[2] / 1024.0]))
}

/// The tool with the highest median `score` in three interleaved runs.
pub fn best_of(tools: impl IntoIterator<Item = Tool>, score: fn(&Outcome) -> f64) -> Result<Tool> {
    let mut field: Vec<(Tool, Vec<f64>)> = tools.into_iter().map(|tool| (tool, Vec::new())).collect();
    for _ in 0..3 {
        for (tool, scores) in &mut field {
            scores.push(score(&tool.run()?));
            scores.sort_by(f64::total_cmp);
        }
    }
    field.into_iter().max_by(|a, b| a.1[1].total_cmp(&b.1[1])).map(|(tool, _)| tool).context("nothing to search")
}

/// Evicts the files of a directory, and gives their size.
fn evict_all(directory: &str) -> Result<f64> {
    let mut bytes = 0;
    for entry in std::fs::read_dir(directory)? {
        let file = std::fs::File::open(entry?.path())?;
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        bytes += file.metadata()?.len();
    }
    Ok(bytes as f64)
}

impl Tool {
    pub fn new(kind: Kind, line: String) -> Self {
        Self { kind, line, most_mib: f64::INFINITY }
    }

    pub fn unprivileged(self) -> Self {
        Self { line: format!("prlimit --memlock=8388608 {} {}", crate::setup::AS_NOBODY, self.line), ..self }
    }

    /// With the warm-up in which seqscan chooses its settings, as a run with no flags has.
    pub fn warmed_up(self) -> Self {
        Self { line: self.line.replace(" --warmup 0s", ""), ..self }
    }

    pub fn within_mib(self, most_mib: f64) -> Self {
        Self { most_mib, ..self }
    }

    pub fn run(&self) -> Result<Outcome> {
        let mut evicted_bytes = 0.0;
        match &self.kind {
            Kind::PgChecksums(evict) => drop(shell(evict)?),
            Kind::Cat(directory) => evicted_bytes = evict_all(directory)?,
            Kind::Seqscan | Kind::Fio => {}
        }
        let (out, [cpu_seconds, seconds, peak_mib]) = timed_process(&self.line)?;
        ensure!(peak_mib <= self.most_mib, "{} took {peak_mib} MiB", self.line);

        let number = |value: &Value| value.as_f64().with_context(|| format!("unexpected output of {}", self.line));
        let timed = match self.kind {
            Kind::Seqscan => {
                let trial = &serde_json::from_str::<Value>(&out)?["cases"][0]["trials"][0];
                Work {
                    bytes: number(&trial["bytes"])?,
                    seconds: number(&trial["seconds"])?,
                    cpu_seconds: number(&trial["cpu_seconds"])?,
                }
            }
            Kind::Fio => {
                // It may print a note before its JSON.
                let json = &out[out.find('{').context("fio printed no JSON")?..];
                let job = &serde_json::from_str::<Value>(json)?["jobs"][0];
                // fio counts only its own thread, and at a great depth the kernel's workers do the submitting.
                // Those show in the process's time, less what a run that reads next to nothing takes.
                let with_workers = cpu_seconds - timed_process(&format!("{} --number_ios=1", self.line))?.1[0];
                let own =
                    (number(&job["usr_cpu"])? + number(&job["sys_cpu"])?) / 100.0 * number(&job["job_runtime"])? / 1e3;
                Work {
                    bytes: number(&job["read"]["io_bytes"])?,
                    seconds: number(&job["read"]["runtime"])? / 1e3,
                    cpu_seconds: if with_workers > 2.0 * own { with_workers } else { own },
                }
            }
            Kind::Cat(_) => Work { bytes: evicted_bytes, seconds, cpu_seconds },
            Kind::PgChecksums(_) => {
                let blocks =
                    out.lines().find_map(|line| line.strip_prefix("Blocks scanned:")).context("no count of blocks")?;
                Work { bytes: blocks.trim().parse::<f64>()? * 8192.0, seconds, cpu_seconds }
            }
        };
        Ok(Outcome { timed, whole: Work { seconds, cpu_seconds, ..timed }, peak_mib })
    }
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.line.fmt(f)
    }
}
