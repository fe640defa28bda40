//! The file that is written. It never has a name, so no path can lead a write to another file, and the
//! kernel removes it however the process ends.

use crate::dataset::layout;
use crate::exit::{self, failed, refusal, refuse};
use crate::host::storage::{self, Filesystem};
use crate::host::{read_value, servers};
use crate::record::{FilesystemFacts, WritebackRules};
use crate::remedy::{Flag, Remedy};
use crate::settings::{Io, WriteSettings};
use crate::{engine, interrupt, volume};
use anyhow::Result;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The file is filled in multiples of this, since the cache has no smaller page.
const SMALLEST_FILL: u64 = 4096;

/// A directory that may hold the file.
#[derive(Clone)]
pub struct Place {
    pub directory: PathBuf,
    pub filesystem: Filesystem,
}

/// Whether a path lies within a data directory, a tablespace or a running server's WAL.
pub fn is_postgres_own(path: &Path) -> bool {
    path.ancestors().any(|above| layout::is_data_directory(above) || layout::tablespace_version(above).is_some())
        || servers::serving(&servers::running(), path).is_some()
}

impl Place {
    pub fn new(named: &Path, bytes: u64) -> Result<Self> {
        let shown = named.display();
        let directory = named
            .canonicalize()
            .map_err(|error| refusal!("cannot use {shown}: {error}; name an existing directory"))?;
        if !directory.is_dir() {
            refuse!("{shown} is not a directory; seqscan writes only to a file of its own, so name a directory for it");
        }
        if is_postgres_own(&directory) {
            refuse!(
                "{shown} lies inside a PostgreSQL data directory or tablespace; name another directory on the same filesystem"
            );
        }
        let place = Self { filesystem: Filesystem::of(&directory)?, directory };
        place.create().map_err(|error| {
            let remedy = Remedy::plain("name a directory that you can write to");
            let refusal = exit::refused(format!("cannot make a file in {shown}: {error}"), [remedy]);
            exit::unless_device_error(error.into(), refusal)
        })?;
        storage::check_free_space(named, bytes)?;
        Ok(place)
    }

    /// The name that cases and records give it.
    pub fn name(&self) -> String {
        self.directory.display().to_string()
    }

    pub(super) fn create(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.directory)
    }

    /// Refuses a case that cannot run here.
    pub fn admit(&self, settings: &WriteSettings) -> Result<()> {
        volume::check_memory(u64::from(settings.depth) * settings.block_size)?;
        engine::probe(settings.engine, false)?;
        if settings.io == Io::Direct { self.admit_direct(settings.block_size) } else { Ok(()) }
    }

    /// The multiple that direct I/O needs here, if the filesystem does any.
    pub fn direct_alignment(&self) -> Option<u64> {
        let file = self.create().ok()?;
        rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).ok()?;
        self.filesystem.direct_alignment(&file)
    }

    pub fn admit_direct(&self, block_size: u64) -> Result<()> {
        volume::check_aligned(
            block_size,
            self.direct_alignment().ok_or_else(|| volume::no_direct_io(&self.filesystem))?,
        )
    }

    pub fn facts(&self) -> FilesystemFacts {
        FilesystemFacts { directories: vec![self.name()], ..self.filesystem.facts() }
    }

    /// Says where a write failed.
    pub(super) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let directory = self.directory.display();
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                let cause = format!("the disk under {directory} filled up ({error:#}), and the test file is gone");
                failed(cause, [Remedy::plain("free some space"), Flag::Size.lower()])
            }
            Some(_) => error.context(format!("cannot write the test file in {directory}")),
            None => error,
        }
    }

    /// A written and synced file, so that the trial overwrites and allocates nothing.
    pub(super) fn filled_file(&self, bytes: u64, block_size: u64, seed: u64) -> Result<File> {
        let mut file = self.create()?;
        // The size of the first write sets the size of the cached folio, and a later write dirties a
        // whole folio. Larger writes here would make the trial write back more than it changes.
        let mut block = vec![0; block_size.next_multiple_of(SMALLEST_FILL) as usize];
        let mut random = fastrand::Rng::with_seed(!seed);
        for offset in (0..bytes).step_by(block.len()) {
            interrupt::check()?;
            random.fill(&mut block);
            file.write_all(&block[..(block.len() as u64).min(bytes - offset) as usize])?;
        }
        file.sync_all()?;

        Ok(file)
    }

    pub(super) fn writeback_rules(&self) -> WritebackRules {
        let bdi = |name: &str| read_value::<u64>(self.filesystem.bdi.as_ref()?.join(name));
        let stable = |disk: &PathBuf| read_value::<u8>(disk.join("queue/stable_writes"));
        WritebackRules {
            expiry_seconds: read_value::<f64>("/proc/sys/vm/dirty_expire_centisecs")
                .map(|centiseconds| centiseconds / 100.0),
            strict_device_bytes: if bdi("strict_limit") == Some(1) { bdi("max_bytes") } else { None },
            stable_writes: self.filesystem.disks.iter().filter_map(stable).max().map(|flag| flag == 1),
            journal_commit_seconds: self.filesystem.journal_commit_seconds,
        }
    }
}
