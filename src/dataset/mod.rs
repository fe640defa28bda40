//! The files to read, as one range of bytes.

mod entries;
pub mod layout;
mod listing;
mod range;

use crate::exit::refuse;
use crate::settings::Forks;
use anyhow::Result;
use rustix::fs::{FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, ReadWriteFlags};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Device and inode: the same for every name of a file.
pub type FileId = (u64, u64);

pub fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub fn id_at(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(id_of)
}

pub struct DataFile {
    /// Absolute, and without links where that does not hide the cluster.
    pub path: Box<Path>,
    pub id: FileId,
    /// Its size when it was listed.
    pub size: u64,
    /// Whether it is a raw block device. If so, the first half of `id` is the device's own number.
    pub is_device: bool,
    /// An index into [`Dataset::clusters`].
    pub cluster: Option<u32>,
}

/// A half-open range of bytes in one file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn bytes(&self) -> u64 {
        self.end - self.start
    }
}

pub fn total_bytes(spans: &[Span]) -> u64 {
    spans.iter().map(Span::bytes).sum()
}

#[derive(Default)]
pub struct Dataset {
    pub files: Vec<DataFile>,
    /// What to read, in order. No two overlap, and none is empty.
    pub spans: Vec<Span>,
    /// The data directories that the files belong to.
    pub clusters: Vec<PathBuf>,
    /// What was included or left out that the user might not expect.
    pub notes: Vec<String>,
    /// Whether a `_fsm`, `_vm` or `_init` fork was there, and left out.
    pub skipped_forks: bool,
}

impl Dataset {
    pub fn list(paths: &[PathBuf], forks: Forks) -> Result<Self> {
        let dataset = listing::list(paths, forks)?;
        if dataset.files.is_empty() {
            refuse!("no files to read; name table files, or a directory that holds some");
        }
        Ok(dataset)
    }

    /// The first file and the size of the largest table of a cluster.
    pub fn largest_table(&self) -> Option<(&Path, u64)> {
        let mut relations: HashMap<(&Path, u32), (&DataFile, u64)> = HashMap::new();
        for file in self.files.iter().filter(|file| file.cluster.is_some()) {
            if let Some(directory) = file.path.parent()
                && let Some((filenode, _)) = file.path.file_name().and_then(layout::main_fork)
            {
                relations.entry((directory, filenode)).or_insert((file, 0)).1 += file.size;
            }
        }
        let mut relations: Vec<_> = relations.into_values().filter(|&(_, bytes)| bytes > 0).collect();
        relations.sort_by_key(|&(first, bytes)| (std::cmp::Reverse(bytes), &first.path));
        relations.into_iter().find(|(first, _)| first.is_table()).map(|(first, bytes)| (&*first.path, bytes))
    }

    /// The major version of the cluster or the tablespace that the files belong to, if they belong to one.
    pub fn postgres_version(&self) -> Option<u32> {
        let text = match self.clusters.first() {
            Some(cluster) => std::fs::read_to_string(cluster.join("PG_VERSION")).ok()?,
            None => self.files.first()?.path.ancestors().find_map(layout::tablespace_version)?.into(),
        };
        text.trim().split('.').next()?.parse().ok()
    }

    pub fn cluster_index(&mut self, directory: &Path) -> u32 {
        if let Some(index) = self.clusters.iter().position(|cluster| cluster == directory) {
            return index as u32;
        }
        self.clusters.push(directory.into());
        self.clusters.len() as u32 - 1
    }
}

impl DataFile {
    /// The only place that opens users' files, and always read-only. `None` if the file has gone.
    pub fn open(&self, direct: bool) -> io::Result<Option<File>> {
        let status = if direct { OFlags::DIRECT } else { OFlags::empty() };
        // Non-blocking, in case a FIFO has taken the file's name since it was listed.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = match rustix::fs::open(&*self.path, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NXIO) => return Ok(None),
            opened => File::from(opened?),
        };
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode);
        let listed_kind = if self.is_device { FileType::BlockDevice } else { FileType::RegularFile };
        if kind != listed_kind {
            return Ok(None);
        }
        // Only a file's owner may leave its access time alone.
        match rustix::fs::fcntl_setfl(&file, status | OFlags::NOATIME) {
            Err(Errno::PERM) => rustix::fs::fcntl_setfl(&file, status)?,
            outcome => outcome?,
        }
        Ok(Some(file))
    }

    /// Tells a table from an index or a sequence by the header of its first page.
    fn is_table(&self) -> bool {
        let Ok(Some(file)) = self.open(false) else { return false };
        let mut header = [0; 64];
        file.read_at(&mut header, 0).is_ok() && !crate::page::has_special_area(&header)
    }

    /// The kernel checks the flag before it finds that the offset is past the end, so nothing is read.
    pub fn takes_dontcache(&self) -> bool {
        let flags = ReadWriteFlags::from_bits_retain(libc::RWF_DONTCACHE as u32);
        let Ok(Some(file)) = self.open(false) else { return true };
        let read = rustix::io::preadv2(&file, &mut [io::IoSliceMut::new(&mut [0])], self.size, flags);
        !matches!(read, Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL))
    }

    /// Whether it is a device that is mounted, or held by LVM, md or the like. Only one holder can claim a device.
    pub fn is_held(&self) -> bool {
        let claim = || rustix::fs::open(&*self.path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::EXCL, Mode::empty());
        self.is_device && claim().is_err_and(|error| error == Errno::BUSY)
    }

    /// Whether it has grown, shrunk, gone or been replaced since it was listed.
    pub fn changed(&self) -> bool {
        self.differs_from(rustix::fs::stat(&*self.path))
    }

    /// The same, told from a descriptor that `open` gave.
    pub fn changed_while_open(&self, file: &File) -> bool {
        self.differs_from(rustix::fs::fstat(file))
    }

    fn differs_from(&self, now: rustix::io::Result<Stat>) -> bool {
        let is_as_listed = |now: Stat| now.st_size as u64 == self.size && now.st_ino == self.id.1 && now.st_nlink > 0;
        !self.is_device && !now.is_ok_and(is_as_listed)
    }
}
