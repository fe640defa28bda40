//! Where a report goes. Destinations are checked before measuring, and replaced atomically.

use super::console;
use crate::dataset::{FileId, id_at, layout};
use crate::exit::{refusal, refuse};
use crate::record::Record;
use crate::report::{self, CONF_HEADER, Format};
use anyhow::{Context, Result};
use rustix::fs::{Access, Mode, OFlags};
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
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
    /// Save the verdict alone, as for a pod's termination message
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    summary: Option<PathBuf>,
    /// Only `advise` has a flag for it.
    #[arg(skip)]
    pub conf: Option<PathBuf>,
}

#[derive(PartialEq)]
enum Destination {
    StandardOutput,
    /// A pipe or a terminal, which is written in place.
    Stream(PathBuf),
    File(PathBuf),
}

struct Export {
    format: Format,
    destination: Destination,
    /// Whether the destination still holds a file from before this run.
    stale: bool,
}

pub struct Exports {
    wanted: Vec<Export>,
    /// Whether the destinations are known not to be among the inputs.
    cleared: bool,
}

/// A run that goes wrong can leave an old file in place, which could be taken for this run's.
impl Drop for Exports {
    fn drop(&mut self) {
        for export in &self.wanted {
            if export.stale
                && let Destination::File(path) = &export.destination
            {
                console::message(format!("{} was not replaced: it is from before this run", path.display()));
            }
        }
    }
}

impl Exports {
    pub fn new(args: &ExportArgs) -> Result<Self> {
        let mut exports = Self { wanted: Vec::new(), cleared: false };
        for (format, named) in [
            (Format::Json, &args.json),
            (Format::Csv, &args.csv),
            (Format::Markdown, &args.markdown),
            (Format::Html, &args.html),
            (Format::Prometheus, &args.prometheus),
            (Format::Summary, &args.summary),
            (Format::Conf, &args.conf),
        ] {
            let Some(named) = named else { continue };
            let destination = Destination::of(named, format)?;
            if !matches!(destination, Destination::Stream(_)) && exports.goes_to(&destination) {
                refuse!("two exports would go to {}; give each its own file", named.display());
            }
            if format == Format::Conf && !destination.may_take_settings() {
                refuse!(
                    "{} exists and seqscan did not write it, so it is not replaced; name a new file",
                    named.display()
                );
            }
            let stale =
                matches!(&destination, Destination::File(path) if path.metadata().is_ok_and(|old| old.len() > 0));
            exports.wanted.push(Export { format, destination, stale });
        }
        Ok(exports)
    }

    fn goes_to(&self, destination: &Destination) -> bool {
        self.wanted.iter().any(|export| export.destination == *destination)
    }

    /// Refuses to replace any of the files that the run reads.
    pub fn protect(&mut self, inputs: impl IntoIterator<Item = FileId>) -> Result<()> {
        let mut existing = Vec::new();
        for export in &self.wanted {
            if let Destination::File(path) = &export.destination
                && let Some(id) = id_at(path)
            {
                existing.push((id, path));
            }
        }
        for input in inputs {
            if let Some((_, path)) = existing.iter().find(|(id, _)| *id == input) {
                refuse!(
                    "{} is one of the files being read, and an export would replace it; export somewhere else",
                    path.display()
                );
            }
        }
        self.cleared = true;
        Ok(())
    }

    /// Whether there is a file that the record can be saved to more than once.
    pub fn saves_record(&self) -> bool {
        self.wanted.iter().any(Export::is_record_file)
    }

    pub fn save_record(&mut self, record: &Record) -> Result<()> {
        match self.wanted.iter_mut().find(|export| export.is_record_file()) {
            Some(export) => export.write(record, self.cleared),
            None => Ok(()),
        }
    }

    /// Writes every export, even if one fails, and shows the report if asked to.
    pub fn publish(&mut self, record: &Record, show: bool) -> Result<()> {
        let mut outcomes = Vec::new();
        for export in &mut self.wanted {
            outcomes.push(export.write(record, self.cleared));
        }
        if show {
            let text = report::render(record, Format::Terminal)?;
            // Standard output holds nothing but an export that was sent there.
            if self.goes_to(&Destination::StandardOutput) {
                console::print_to(anstream::stderr(), &text).ok();
            } else {
                outcomes.push(console::print_to(anstream::stdout(), &text));
            }
        }
        outcomes.into_iter().collect()
    }
}

impl Export {
    fn is_record_file(&self) -> bool {
        self.format == Format::Json && matches!(self.destination, Destination::File(_))
    }

    fn write(&mut self, record: &Record, may_replace: bool) -> Result<()> {
        let text = report::render(record, self.format)?;
        match &self.destination {
            Destination::StandardOutput => console::print(&text),
            Destination::Stream(path) => {
                let stream = open_stream(path)
                    .with_context(|| format!("cannot write {}; does anything read it?", path.display()))?;
                console::print_to(stream, &text)
            }
            Destination::File(path) if !may_replace && path.exists() => Ok(()),
            // A server may include the file, and must not lose earlier advice to a run that found none.
            Destination::File(path) if self.format == Format::Conf && !record.complete && path.exists() => Ok(()),
            Destination::File(path) => {
                let written = if is_written_in_place(path, self.format) {
                    std::fs::write(path, &text).map_err(Into::into)
                } else {
                    replace(path, &text)
                };
                written.with_context(|| format!("cannot write {}", path.display()))?;
                self.stale = false;
                Ok(())
            }
        }
    }
}

impl Destination {
    /// A slip such as `--conf postgresql.conf` must not replace a server's own settings.
    fn may_take_settings(&self) -> bool {
        let Self::File(path) = self else { return true };
        let mut start = Vec::new();
        match File::open(path).and_then(|file| file.take(CONF_HEADER.len() as u64).read_to_end(&mut start)) {
            Ok(_) => start.is_empty() || start == CONF_HEADER.as_bytes(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn of(named: &Path, format: Format) -> Result<Self> {
        let unwritable = |error: io::Error| {
            refusal!("cannot write {}: {error}; name a file in a directory that you can write to", named.display())
        };
        if named == Path::new("-") || named == Path::new("/dev/stdout") {
            return Ok(Self::StandardOutput);
        }
        let names_directory = named.as_os_str().as_encoded_bytes().ends_with(b"/");
        let path = match named.metadata().map(|metadata| metadata.file_type()) {
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => return Ok(Self::Stream(named.into())),
            Ok(kind) if kind.is_file() => resolve_existing(named),
            Ok(_) => refuse!("cannot write {}: it is a directory or a device; name a file", named.display()),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !names_directory => resolve_new(named, error),
            Err(error) => Err(error),
        };
        let path = path.map_err(unwritable)?;
        // A slip such as `--json 16384.1` must not replace a part of a cluster that is not being scanned.
        if could_be_of_a_cluster(&path) {
            refuse!(
                "{} is inside a PostgreSQL data directory, and could be one of its files; export somewhere else",
                named.display()
            );
        }
        if !is_written_in_place(&path, format) {
            temporary_beside(&path).map_err(unwritable)?;
        }
        Ok(Self::File(path))
    }
}

/// A pod's termination message is a file that is mounted by itself, so no other can take its name.
fn is_written_in_place(path: &Path, format: Format) -> bool {
    format == Format::Summary && path.exists()
}

fn resolve_existing(named: &Path) -> io::Result<PathBuf> {
    rustix::fs::access(named, Access::WRITE_OK)?;
    named.canonicalize()
}

fn resolve_new(named: &Path, not_found: io::Error) -> io::Result<PathBuf> {
    let path = std::path::absolute(named)?;
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return Err(not_found) };
    Ok(directory.canonicalize()?.join(name))
}

fn could_be_of_a_cluster(path: &Path) -> bool {
    let in_cluster =
        path.ancestors().any(|above| layout::is_data_directory(above) || layout::tablespace_version(above).is_some());
    let ending = path.extension().unwrap_or_default();
    let is_report = ["json", "csv", "md", "html", "prom"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    in_cluster && !is_report
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    tempfile::Builder::new().prefix(".seqscan-").permissions(Permissions::from_mode(0o666)).tempfile_in(directory)
}

/// Opens it without waiting, since a pipe that nobody reads would hang the run.
fn open_stream(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let stream = rustix::fs::open(path, flags | OFlags::NONBLOCK, Mode::empty())?;
    rustix::fs::fcntl_setfl(&stream, flags)?;
    Ok(stream.into())
}

fn replace(path: &Path, text: &str) -> Result<()> {
    let mut file = temporary_beside(path)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}
