//! Where a report goes. Destinations are checked before measuring, and replaced atomically.

use super::console;
use crate::dataset::{FileId, id_at, layout};
use crate::exit::{refusal, refuse};
use crate::record::Record;
use crate::report::{self, Format};
use anyhow::{Context, Result};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct ExportArgs {
    /// Save the record, which `report` and `compare` read; - is standard output
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    json: Option<PathBuf>,
    /// Save one row per trial
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    csv: Option<PathBuf>,
    /// Save the report as Markdown
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    markdown: Option<PathBuf>,
    /// Save the report as one page with charts
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    html: Option<PathBuf>,
    /// Save the figures as metrics, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    prometheus: Option<PathBuf>,
}

#[derive(PartialEq)]
enum Destination {
    StandardOutput,
    /// A pipe or a terminal, which is written in place.
    Stream(PathBuf),
    File(PathBuf),
}

pub struct Exports {
    wanted: Vec<(Format, Destination)>,
    /// Whether the destinations are known not to be among the inputs.
    cleared: bool,
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    tempfile::Builder::new().prefix(".seqscan-").permissions(Permissions::from_mode(0o666)).tempfile_in(directory)
}

fn destination(named: &Path) -> Result<Destination> {
    let unwritable = |error: io::Error| {
        refusal!("cannot write {}: {error}; name a file in a directory that you can write to", named.display())
    };
    if named == Path::new("-") || named == Path::new("/dev/stdout") {
        return Ok(Destination::StandardOutput);
    }
    let path = match named.metadata().map(|metadata| metadata.file_type()) {
        Ok(kind) if kind.is_fifo() || kind.is_char_device() => return Ok(Destination::Stream(named.into())),
        Ok(kind) if !kind.is_file() => {
            refuse!("cannot write {}: it is a directory or a device; name a file", named.display())
        }
        Ok(_) => rustix::fs::access(named, rustix::fs::Access::WRITE_OK)
            .map_err(io::Error::from)
            .and_then(|()| named.canonicalize()),
        Err(error)
            if error.kind() != io::ErrorKind::NotFound || named.as_os_str().as_encoded_bytes().ends_with(b"/") =>
        {
            Err(error)
        }
        Err(error) => std::path::absolute(named).and_then(|path| {
            let (directory, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            Ok(directory.canonicalize()?.join(name))
        }),
    };
    let path = path.map_err(unwritable)?;
    // A slip such as `--json 16384.1` must not replace a part of a cluster that is not being scanned.
    let in_cluster =
        path.ancestors().any(|above| layout::is_data_directory(above) || layout::tablespace_version(above).is_some());
    let is_report = path.extension().is_some_and(|ending| {
        ["json", "csv", "md", "html", "prom"].iter().any(|known| ending.eq_ignore_ascii_case(known))
    });
    if in_cluster && !is_report {
        refuse!(
            "{} is inside a PostgreSQL data directory, and could be one of its files; export somewhere else",
            named.display()
        );
    }
    temporary_beside(&path).map_err(unwritable)?;
    Ok(Destination::File(path))
}

impl Exports {
    pub fn new(args: &ExportArgs) -> Result<Self> {
        [&args.json, &args.csv, &args.markdown, &args.html, &args.prometheus]
            .into_iter()
            .flatten()
            .for_each(|path| super::stale::watch(path));
        let mut wanted: Vec<(Format, Destination)> = Vec::new();
        for (format, named) in [
            (Format::Json, &args.json),
            (Format::Csv, &args.csv),
            (Format::Markdown, &args.markdown),
            (Format::Html, &args.html),
            (Format::Prometheus, &args.prometheus),
        ] {
            let Some(named) = named else { continue };
            let destination = destination(named)?;
            if !matches!(destination, Destination::Stream(_)) && wanted.iter().any(|(_, taken)| *taken == destination) {
                refuse!("two exports would go to {}; give each its own file", named.display());
            }
            wanted.push((format, destination));
        }
        Ok(Self { wanted, cleared: false })
    }

    /// Refuses to replace any of the files that the run reads.
    pub fn protect(&mut self, inputs: impl IntoIterator<Item = FileId>) -> Result<()> {
        let existing = self.wanted.iter().filter_map(|(_, destination)| match destination {
            Destination::File(path) => Some((id_at(path)?, path)),
            _ => None,
        });
        let existing: Vec<_> = existing.collect();
        if let Some((_, path)) = inputs.into_iter().find_map(|input| existing.iter().find(|(id, _)| *id == input)) {
            refuse!(
                "{} is one of the files being read, and an export would replace it; export somewhere else",
                path.display()
            );
        }
        self.cleared = true;
        Ok(())
    }

    fn record_file(&self) -> Option<&Destination> {
        let json = self.wanted.iter().find(|(format, _)| *format == Format::Json);
        json.map(|(_, destination)| destination).filter(|destination| matches!(destination, Destination::File(_)))
    }

    /// Whether there is a file that the record can be saved to more than once.
    pub fn saves_record(&self) -> bool {
        self.record_file().is_some()
    }

    pub fn save_record(&self, record: &Record) -> Result<()> {
        self.record_file().map_or(Ok(()), |file| self.write(&report::render(record, Format::Json)?, file))
    }

    /// Writes every export, even if one fails, and shows the report if asked to.
    pub fn publish(&self, record: &Record, show: bool) -> Result<()> {
        let mut outcomes: Vec<Result<()>> = self
            .wanted
            .iter()
            .map(|(format, destination)| self.write(&report::render(record, *format)?, destination))
            .collect();
        if show {
            let text = report::render(record, Format::Terminal)?;
            // Standard output holds nothing but an export that was sent there.
            outcomes.push(
                match self.wanted.iter().any(|(_, destination)| *destination == Destination::StandardOutput) {
                    true => console::print_to(anstream::stderr(), &text).or(Ok(())),
                    false => console::print_to(anstream::stdout(), &text),
                },
            );
        }
        outcomes.into_iter().collect()
    }

    fn write(&self, text: &str, destination: &Destination) -> Result<()> {
        match destination {
            Destination::StandardOutput => console::print(text),
            Destination::Stream(path) => {
                // Opened without waiting, or a pipe that nobody reads would hang the run.
                let open = || -> io::Result<File> {
                    let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::CLOEXEC;
                    let stream =
                        rustix::fs::open(path, flags | rustix::fs::OFlags::NONBLOCK, rustix::fs::Mode::empty())?;
                    rustix::fs::fcntl_setfl(&stream, flags)?;
                    Ok(stream.into())
                };
                console::print_to(
                    open().with_context(|| format!("cannot write {}; does anything read it?", path.display()))?,
                    text,
                )
            }
            Destination::File(path) if !self.cleared && path.exists() => Ok(()),
            Destination::File(path) => {
                let replace = || -> Result<()> {
                    let mut file = temporary_beside(path)?;
                    if let Ok(old) = path.metadata() {
                        file.as_file().set_permissions(old.permissions())?;
                    }
                    file.write_all(text.as_bytes())?;
                    file.as_file().sync_data()?;
                    Ok(file.persist(path).map(drop)?)
                };
                replace().with_context(|| format!("cannot write {}", path.display()))
            }
        }
    }
}
