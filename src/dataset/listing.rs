//! Turns the PATH arguments into files and spans.

use super::entries::{self, Entry};
use super::layout::RelationFile;
use super::{DataFile, Dataset, FileId, Span, layout, range};
use crate::exit::{refusal, refuse};
use crate::settings::Forks;
use crate::units::{counted, size_text};
use crate::{interrupt, limits};
use anyhow::Result;
use rustix::fs::{Access, AtFlags, CWD, FileType};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Default)]
struct Lister {
    dataset: Dataset,
    index_of: HashMap<FileId, usize>,
    /// Counts files named again too, so that a directory of those is not called empty.
    found: usize,
    skipped: u64,
    user: u32,
    all_forks: bool,
    /// The directory of the last file that was named. It is listed once, however many of its files are named.
    last_directory: PathBuf,
    /// The relations' files in that directory, in order.
    neighbours: Vec<(RelationFile, OsString)>,
}

pub fn list(paths: &[PathBuf], forks: Forks) -> Result<Dataset> {
    let mut lister =
        Lister { user: rustix::process::geteuid().as_raw(), all_forks: forks == Forks::All, ..Lister::default() };
    for path in paths {
        lister.add_argument(path)?;
    }
    let mut dataset = lister.dataset;
    if lister.skipped > 0 {
        dataset
            .notes
            .push(format!("left out {} (links, devices, pipes or sockets)", counted(lister.skipped, "special file")));
    }
    merge_overlaps(&mut dataset.spans);
    if dataset.spans.iter().map(|span| u128::from(span.bytes())).sum::<u128>() > limits::DATA_BYTES.into() {
        refuse!("the data is larger than the limit of {}; name a part of it", size_text(limits::DATA_BYTES));
    }

    Ok(dataset)
}

/// Files keep the order in which they were first named.
fn merge_overlaps(spans: &mut Vec<Span>) {
    spans.retain(|span| span.bytes() > 0);
    spans.sort_by_key(|span| (span.file, span.start));
    spans.dedup_by(|next, kept| {
        let touches = next.file == kept.file && next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

fn unreadable(path: &Path, error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => "run as root or as the files' owner (sudo -u postgres)",
        _ => "check the path",
    };
    refusal!("cannot read {}: {error}; {remedy}", path.display())
}

fn parse_range(path: &Path, text: &str, size: u64) -> Result<Range<u64>> {
    range::parse(text, size).map_err(|why| refusal!("{}: {why}", path.display()))
}

/// Gives `None` for what a live server removed while it was being listed.
fn unless_gone<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(|error| unreadable(path, error)),
    }
}

/// A directory's entries, numbered ones first and in numeric order.
fn names_in(directory: &Path) -> Result<Vec<OsString>> {
    let entries = directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<OsString> = unless_gone(directory, entries)?.unwrap_or_default();
    names.sort_unstable();
    names.sort_by_cached_key(|name| {
        let file = layout::relation_file(name);
        (file.is_none(), file)
    });
    Ok(names)
}

/// The path of each of `names` that is still in the directory, and what it is.
fn found_in(directory: &Path, names: Vec<OsString>, links: AtFlags) -> Result<Vec<(PathBuf, Entry)>> {
    let entries = unless_gone(directory, entries::within(directory, &names, links))?.unwrap_or_default();
    interrupt::check()?;
    let mut found = Vec::with_capacity(names.len());
    for (name, entry) in names.into_iter().zip(entries) {
        // With exactly this room, the path is never copied again.
        let mut path = PathBuf::with_capacity(directory.as_os_str().len() + 1 + name.len());
        path.push(directory);
        path.push(name);
        if let Some(entry) = unless_gone(&path, entry)? {
            found.push((path, entry));
        }
    }
    Ok(found)
}

/// /proc and its kin hold no data, and reading them can block or have effects.
fn is_kernel_interface(path: &Path) -> bool {
    let kinds = [
        libc::PROC_SUPER_MAGIC,
        libc::SYSFS_MAGIC,
        libc::DEBUGFS_MAGIC,
        libc::TRACEFS_MAGIC,
        libc::CGROUP_SUPER_MAGIC,
        libc::CGROUP2_SUPER_MAGIC,
    ];
    rustix::fs::statfs(path).is_ok_and(|filesystem| kinds.contains(&(filesystem.f_type as _)))
}

impl Lister {
    fn add_argument(&mut self, argument: &Path) -> Result<()> {
        // A file that really has a colon in its name wins.
        let ranged = range::split(argument).filter(|(file, _)| !argument.exists() && file.exists());
        let named = ranged.map_or(argument, |(file, _)| file);
        let path = named.canonicalize().map_err(|error| unreadable(named, error))?;
        let metadata = path.metadata().map_err(|error| unreadable(named, error))?;
        if metadata.file_type().is_block_device() {
            return self.add_device(&path, &metadata, ranged.map(|(_, text)| text));
        }
        if is_kernel_interface(&path) || !(metadata.is_file() || metadata.is_dir()) {
            refuse!(
                "{} is not a regular file, a directory of data or a block device; name table files",
                named.display()
            );
        }
        let cluster =
            layout::data_directory_linking_to(named).or_else(|| layout::data_directory_of(&path).map(Into::into));
        let cluster = cluster.map(|directory| self.dataset.cluster_index(&directory));
        match ranged {
            Some(_) if metadata.is_dir() => refuse!("{} is a directory; a range needs a file", named.display()),
            Some((_, text)) => {
                let range = parse_range(named, text, metadata.len())?;
                self.add_file(&path, Some(range), cluster)
            }
            None if metadata.is_file() => self.add_relation(&path, cluster),
            None => {
                let before = self.found;
                self.add_directory(&path, cluster, 0)?;
                if self.found == before {
                    refuse!("{} is empty: it holds no files to read; `seqscan generate` makes some", named.display());
                }
                Ok(())
            }
        }
    }

    fn add_device(&mut self, path: &Path, metadata: &Metadata, range: Option<&str>) -> Result<()> {
        let mut device =
            DataFile { path: path.into(), id: (metadata.rdev(), 0), size: 0, is_device: true, cluster: None };
        if let Some(mut file) = device.open(false).map_err(|error| unreadable(path, error))? {
            device.size = file.seek(SeekFrom::End(0)).map_err(|error| unreadable(path, error))?;
        }
        if device.size == 0 {
            refuse!("{} is empty: no disk is behind it; name another device", path.display());
        }
        let range = match range {
            Some(text) => Some(parse_range(path, text, device.size)?),
            None => None,
        };
        self.add(device, range)
    }

    /// Adds a file. The first segment of a relation brings its other segments, and its other forks if those are wanted.
    fn add_relation(&mut self, first: &Path, cluster: Option<u32>) -> Result<()> {
        self.add_file(first, None, cluster)?;
        if first.extension().is_some() {
            return Ok(());
        }
        let Some(own) = first.file_name().and_then(layout::relation_file) else { return Ok(()) };
        let Some(directory) = first.parent() else { return Ok(()) };
        let mut segments = Vec::new();
        for (file, name) in self.rest_of_relation(directory, own)? {
            if file.fork == own.fork {
                segments.push(file.segment);
            } else if !self.takes_fork() {
                continue;
            }
            self.add_file(&directory.join(name), None, cluster)?;
        }
        if !segments.is_empty() {
            let mut note =
                format!("{} is a first segment: reading all {} segments", first.display(), segments.len() + 1);
            if let Some((missing, _)) = (1..).zip(segments).find(|(expected, found)| expected != found) {
                note += &format!(", but segment {missing} is missing");
            }
            self.dataset.notes.push(note);
        }
        Ok(())
    }

    /// The later segments of `first`'s fork. If that is the main fork, the relation's other forks follow.
    fn rest_of_relation(&mut self, directory: &Path, first: RelationFile) -> Result<Vec<(RelationFile, OsString)>> {
        if self.last_directory != directory {
            let names = names_in(directory)?;
            self.neighbours =
                names.into_iter().filter_map(|name| Some((layout::relation_file(&name)?, name))).collect();
            self.last_directory = directory.into();
        }
        let later = &self.neighbours[self.neighbours.partition_point(|(file, _)| *file <= first)..];
        let belongs =
            |file: &RelationFile| file.filenode == first.filenode && (file.fork == first.fork || first.fork == 0);
        Ok(later.iter().take_while(|(file, _)| belongs(file)).cloned().collect())
    }

    fn add_directory(&mut self, directory: &Path, cluster: Option<u32>, depth: usize) -> Result<()> {
        if depth > limits::DIRECTORY_DEPTH {
            refuse!("{} is nested past the limit of {} directories", directory.display(), limits::DIRECTORY_DEPTH);
        }
        if layout::is_data_directory(directory) {
            let cluster = Some(self.dataset.cluster_index(directory));
            self.add_databases(&directory.join("base"), cluster)?;
            self.add_relations(&directory.join("global"), cluster)?;
            return self.add_tablespaces(directory, cluster);
        }
        if let Some(data) = layout::cluster_of_base(directory) {
            self.add_databases(directory, cluster)?;
            return self.add_tablespaces(data, cluster);
        }
        if layout::tablespace_version(directory).is_some() {
            return self.add_databases(directory, cluster);
        }
        if layout::holds_relations(directory) {
            self.add_relations(directory, cluster)?;
            // A database can have relations in every tablespace too.
            if let Some(data) = directory.parent().and_then(layout::cluster_of_base)
                && let Some(database) = directory.file_name()
            {
                for space in tablespaces(data)? {
                    self.add_relations(&space.join(database), cluster)?;
                }
            }
            return Ok(());
        }
        for (path, entry) in found_in(directory, names_in(directory)?, AtFlags::SYMLINK_NOFOLLOW)? {
            match entry.kind {
                // Only root can enter the lost+found at the top of a mount, and it holds no tables.
                FileType::Directory if path.ends_with("lost+found") => {}
                FileType::Directory if !is_kernel_interface(&path) => self.add_directory(&path, cluster, depth + 1)?,
                _ => self.add_found(path, entry, None, cluster)?,
            }
        }
        Ok(())
    }

    fn add_tablespaces(&mut self, data: &Path, cluster: Option<u32>) -> Result<()> {
        for space in tablespaces(data)? {
            self.add_databases(&space, cluster)?;
        }
        Ok(())
    }

    fn add_databases(&mut self, parent: &Path, cluster: Option<u32>) -> Result<()> {
        for name in names_in(parent)? {
            let path = parent.join(&name);
            let is_numbered = layout::main_fork(&name).is_some();
            if is_numbered && path.is_dir() {
                self.add_relations(&path, cluster)?;
            }
        }
        Ok(())
    }

    fn add_relations(&mut self, directory: &Path, cluster: Option<u32>) -> Result<()> {
        let mut names = names_in(directory)?;
        names.retain(|name| layout::relation_file(name).is_some_and(|file| file.fork == 0 || self.takes_fork()));
        for (path, entry) in found_in(directory, names, AtFlags::empty())? {
            self.add_found(path, entry, None, cluster)?;
        }
        Ok(())
    }

    /// Whether to take a fork other than the main one. If not, it notes that one was left out, for the verdict to say.
    fn takes_fork(&mut self) -> bool {
        self.dataset.skipped_forks |= !self.all_forks;
        self.all_forks
    }

    fn add_file(&mut self, path: &Path, range: Option<Range<u64>>, cluster: Option<u32>) -> Result<()> {
        match unless_gone(path, entries::at(path))? {
            Some(entry) => self.add_found(path.into(), entry, range, cluster),
            None => Ok(()),
        }
    }

    fn add_found(
        &mut self,
        path: PathBuf,
        entry: Entry,
        range: Option<Range<u64>>,
        cluster: Option<u32>,
    ) -> Result<()> {
        interrupt::check()?;
        if entry.kind != FileType::RegularFile {
            self.skipped += 1;
            return Ok(());
        }
        // Asking the kernel costs as much as the listing itself, so it is asked only where the mode leaves a doubt.
        let plainly_readable = self.user == 0 || entry.owner_who_may_read == Some(self.user);
        let access = || rustix::fs::accessat(CWD, &path, Access::READ_OK, AtFlags::empty()).map_err(io::Error::from);
        if !plainly_readable && unless_gone(&path, access())?.is_none() {
            return Ok(());
        }
        self.add(DataFile { path: path.into(), id: entry.id, size: entry.size, is_device: false, cluster }, range)
    }

    fn add(&mut self, data: DataFile, range: Option<Range<u64>>) -> Result<()> {
        let files = &mut self.dataset.files;
        if files.len() >= limits::FILES {
            refuse!("more files than the limit of {}; name a part of the data", limits::FILES);
        }
        let file = *self.index_of.entry(data.id).or_insert(files.len());
        if file == files.len() {
            files.push(data);
        }
        let Range { start, end } = range.unwrap_or(0..files[file].size);
        self.dataset.spans.push(Span { file, start, end });
        self.found += 1;
        Ok(())
    }
}

/// This cluster's directory in each of its tablespaces. Other versions may share the location.
fn tablespaces(data: &Path) -> Result<Vec<PathBuf>> {
    let version_file = data.join("PG_VERSION");
    let version = std::fs::read_to_string(&version_file).map_err(|error| unreadable(&version_file, error))?;
    let mut directories = Vec::new();
    for link in names_in(&data.join("pg_tblspc"))?.into_iter().filter(|name| layout::main_fork(name).is_some()) {
        let location = data.join("pg_tblspc").join(link);
        if !location.exists() {
            refuse!("the tablespace behind {} is missing; mount it, or name the files to read", location.display());
        }
        let inside = names_in(&location)?.into_iter().map(|name| location.join(name));
        directories.extend(inside.filter(|path| layout::tablespace_version(path) == Some(version.trim())));
    }
    Ok(directories)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(paths: &[PathBuf]) -> Result<Dataset> {
        super::list(paths, Forks::Main)
    }

    use std::fs;

    fn tree(names: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for name in names {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "18\n").unwrap();
        }
        root
    }

    fn listed(root: &Path, argument: &str) -> Vec<String> {
        let files = list(&[root.join(argument)]).unwrap().files;
        files.iter().map(|file| file.path.strip_prefix(root).unwrap().display().to_string()).collect()
    }

    #[test]
    fn a_cluster_gives_main_forks_in_numeric_order() {
        let root = tree(&[
            "d/PG_VERSION",
            "d/global/1262",
            "d/global/pg_control",
            "d/pg_wal/0001",
            "d/base/pgsql_tmp/5",
            "d/base/5/99",
            "d/base/5/100",
            "d/base/5/99.10",
            "d/base/5/99.2",
            "d/base/5/99_fsm",
            "d/base/5/99_vm",
            "d/base/5/99_init",
            "d/base/5/t3_99",
            "d/base/6/7",
            "d/pg_tblspc/.keep",
            "t/PG_18_1/5/300",
            "t/PG_17_1/5/301",
        ]);
        let root = root.path();
        std::os::unix::fs::symlink(root.join("t"), root.join("d/pg_tblspc/9")).unwrap();
        let database = ["d/base/5/99", "d/base/5/99.2", "d/base/5/99.10", "d/base/5/100"];
        let space = "d/pg_tblspc/9/PG_18_1/5/300";
        assert_eq!(listed(root, "d/base/5"), [&database[..], &[space]].concat());
        assert_eq!(listed(root, "d/base"), [&database[..], &["d/base/6/7", space]].concat());
        assert_eq!(listed(root, "d"), [&database[..], &["d/base/6/7", "d/global/1262", space]].concat());
    }

    #[test]
    fn a_first_segment_brings_the_rest_and_says_so() {
        let root = tree(&["7", "7.1", "7.2", "7.20240101", "7_fsm", "8"]);
        let skips = |name: &str| list(&[root.path().join(name)]).unwrap().skipped_forks;
        assert!(skips("7") && !skips("8"));
        assert_eq!(listed(root.path(), "7"), ["7", "7.1", "7.2"]);
        assert_eq!(listed(root.path(), "7.1"), ["7.1"]);
        assert!(list(&[root.path().join("7")]).unwrap().notes[0].contains("all 3 segments"));
    }

    #[test]
    fn overlapping_ranges_are_read_once_and_a_real_name_wins() {
        let root = tree(&["f:0-1"]);
        fs::write(root.path().join("f"), [0; 81920]).unwrap();
        let dataset = list(&["f:2-5", "f:0-1", "f:4-7", "f:9-10"].map(|name| root.path().join(name))).unwrap();
        let spans: Vec<_> = dataset.spans.iter().map(|span| (span.file, span.start, span.end)).collect();
        assert_eq!(spans, [(0, 2 * 8192, 7 * 8192), (0, 9 * 8192, 81920), (1, 0, 3)]);
    }
}
