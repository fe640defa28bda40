//! The data with the storage under it: where it lies, who else uses it, and which ways of reading it allows.

mod devices;

pub use devices::Device;

use crate::dataset::{DataFile, Dataset, total_bytes};
use crate::exit::{refuse, refused};
use crate::host::servers::{self, Server};
use crate::host::storage::Filesystem;
use crate::host::{machine, readahead};
use crate::record::DatasetFacts;
use crate::remedy::{Flag, Remedy};
use crate::settings::{Cache, Forks, Io, ReadSettings, Settings, Work};
use crate::units::size_text;
use crate::verify::PageRules;
use crate::{engine, page};
use anyhow::Result;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct Volume {
    pub dataset: Dataset,
    pub filesystems: Vec<Filesystem>,
    pub devices: Vec<Device>,
    pub pages: Option<PageRules>,
    /// The index of the largest file on each filesystem, which stands for the others there.
    specimens: Vec<usize>,
    /// A running server that owns some of the files.
    owner: Option<Server>,
    /// The kernel drops what it has cached of a raw device when the last descriptor closes.
    _kept_open: Vec<File>,
}

impl Volume {
    /// Looks at names and sizes only.
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        Self::with_forks(paths, Forks::Main)
    }

    pub fn with_forks(paths: &[PathBuf], forks: Forks) -> Result<Self> {
        let mut dataset = Dataset::list(paths, forks)?;
        engine::expect_files(dataset.files.len());
        let owner = find_owner(&mut dataset);
        let mut largest = BTreeMap::new();
        for (index, file) in dataset.files.iter().enumerate() {
            let specimen = largest.entry(file.id.0).or_insert(index);
            if file.size > dataset.files[*specimen].size {
                *specimen = index;
            }
        }
        let specimens: Vec<usize> = largest.into_values().collect();
        let mut filesystems = Vec::new();
        let mut _kept_open = Vec::new();
        for &index in &specimens {
            let file = &dataset.files[index];
            if file.is_device {
                filesystems.push(Filesystem::raw(&file.path, file.id.0));
                if let Ok(Some(device)) = file.open(false) {
                    _kept_open.push(device);
                }
            } else {
                filesystems.push(Filesystem::of(&file.path)?);
            }
        }
        let numbers = specimens.iter().map(|&index| dataset.files[index].id.0);
        let devices = devices::group(&dataset, numbers.zip(&filesystems));
        Ok(Self { dataset, filesystems, devices, pages: None, specimens, owner, _kept_open })
    }

    /// Learns the page size, and refuses files that hold no pages.
    pub fn expect_pages(&mut self) -> Result<()> {
        if let Some((device, _)) = self.specimens().find(|(file, _)| file.is_device) {
            let cause = format!(
                "{} is a raw device, and pages can be verified only in PostgreSQL's files",
                device.path.display()
            );
            return Err(refused(cause, [Flag::Work.set(Work::None), Remedy::plain("mount it and name the files")]));
        }
        let mut rules = PageRules::of(&mut self.dataset)?;
        // A running server's control file looks like a crashed one's.
        rules.verification.needs_recovery &= self.owner.is_none();
        self.pages = Some(rules);
        Ok(())
    }

    /// The smallest read that a database would make.
    pub fn page_size(&self) -> u64 {
        self.pages.as_ref().map_or(0, |rules| rules.page_size).max(page::DEFAULT_SIZE)
    }

    pub fn facts(&self) -> DatasetFacts {
        DatasetFacts {
            files: self.dataset.files.len() as u64,
            bytes: total_bytes(&self.dataset.spans),
            page_size: self.pages.as_ref().map(|rules| rules.page_size),
            verification: self.pages.as_ref().map(|rules| rules.verification.clone()),
        }
    }

    /// Whether a server may be writing the files. One in another container cannot be seen, so any cluster counts.
    pub fn may_be_served(&self) -> bool {
        self.owner.is_some() || !self.dataset.clusters.is_empty()
    }

    /// What the user should know before these cases run.
    pub fn caveat<'a>(&self, mut cases: impl Iterator<Item = &'a Settings>) -> Option<String> {
        let server = self.owner.as_ref()?;
        if cases.all(Settings::uses_page_cache) {
            return None;
        }
        Some(format!(
            "these files belong to {server}. A direct scan calls no sync, but it writes back the dirty pages that it covers, a few at a time"
        ))
    }

    /// The present readahead, if all the data has the same.
    pub fn readahead(&self) -> Option<u64> {
        let mut values = self.filesystems.iter().map(Filesystem::readahead);
        let first = values.next()?;
        if values.all(|value| value == first) { first } else { None }
    }

    fn specimens(&self) -> impl Iterator<Item = (&DataFile, &Filesystem)> {
        self.specimens.iter().map(|&index| &self.dataset.files[index]).zip(&self.filesystems)
    }

    pub fn direct_alignment(&self) -> Result<u64> {
        let mut largest = crate::units::SECTOR;
        for (data, filesystem) in self.specimens() {
            let alignment = match data.open(true) {
                Ok(Some(file)) => filesystem.direct_alignment(&file),
                // A file that has gone will not be read.
                Ok(None) => continue,
                Err(_) => None,
            };
            largest = largest.max(alignment.ok_or_else(|| no_direct_io(filesystem))?);
        }
        Ok(largest)
    }

    /// A page, or the least that a direct read can fetch if that is more.
    pub fn smallest_read(&self, io: Io) -> u64 {
        let alignment = if io == Io::Direct { self.direct_alignment().ok() } else { None };
        self.page_size().max(alignment.unwrap_or(0))
    }

    /// Whether the filesystems have this way of doing I/O.
    pub fn supports(&self, io: Io) -> Result<()> {
        match io {
            Io::Buffered => Ok(()),
            Io::Direct => self.direct_alignment().map(drop),
            Io::Dontcache => match self.specimens().find(|(file, _)| !file.takes_dontcache()) {
                Some((_, filesystem)) => Err(refused(
                    format!("this kernel's {} does not support dontcache", filesystem.kind),
                    [Flag::Io.set("buffered or direct")],
                )),
                None => Ok(()),
            },
        }
    }

    /// Refuses cases that cannot run here, or that would disturb a server without leave.
    pub fn admit<'a>(&self, cases: impl Iterator<Item = &'a Settings> + Clone, allow_live: bool) -> Result<()> {
        if !allow_live
            && let Some(server) = &self.owner
            && cases.clone().any(Settings::uses_page_cache)
        {
            refuse!(
                "these files belong to {server}, which evicting them or reading them through the page cache would slow; \
                 pass --allow-live to accept that, or use `seqscan scan --max-rate 50MB/s`, which reads gently and leaves the cache alone"
            );
        }
        if !allow_live && let Some((device, _)) = self.specimens().find(|(file, _)| file.is_held()) {
            refuse!(
                "{} is mounted or in use, and reading it flat out would slow whatever uses it; pass --allow-live to accept that",
                device.path.display()
            );
        }
        if cases.clone().any(|case| case.readahead().is_set()) {
            readahead::settable(&self.filesystems)?;
            if !allow_live {
                refuse_shared_device(&self.filesystems, self.owner.clone())?;
            }
        }
        let mut supported = Vec::new();
        for case in cases.filter_map(Settings::read) {
            self.check_sizes(case)?;
            let needs = (case.engine, case.sqpoll, case.io);
            if !supported.contains(&needs) {
                engine::probe(case.engine, case.sqpoll)?;
                self.supports(case.io)?;
                supported.push(needs);
            }
        }
        Ok(())
    }

    /// Refuses to cache more of the data than there is memory for.
    pub fn check_cacheable(&self, cache: Cache) -> Result<()> {
        let share = match cache {
            Cache::Warm => 1.0,
            Cache::Share(share) => share,
            Cache::Cold | Cache::AsIs => return Ok(()),
        };
        let wanted = (share * total_bytes(&self.dataset.spans) as f64) as u64;
        let room = machine::available_memory()?;
        if wanted > room {
            let cause = format!(
                "{} cannot be cached in the {} of memory that is available",
                size_text(wanted),
                size_text(room)
            );
            return Err(refused(
                cause,
                [Remedy::plain("scan a part of the data with FILE:RANGE"), Flag::Cache.set("cold")],
            ));
        }
        Ok(())
    }

    /// Whether there is the memory for a case's buffers, and descriptors for its readers.
    pub fn check_room(&self, case: &ReadSettings) -> Result<()> {
        check_memory(case.buffer_bytes().saturating_mul(self.devices.len().max(1) as u64))?;
        engine::file_slots_per_thread(case, self.devices.len()).map(drop)
    }

    fn check_sizes(&self, case: &ReadSettings) -> Result<()> {
        self.check_room(case)?;
        if case.io == Io::Direct {
            let alignment = self.direct_alignment()?;
            check_aligned(case.block_size, alignment)?;
            if self.dataset.spans.iter().any(|span| !span.start.is_multiple_of(alignment)) {
                let cause = format!("direct I/O here must start at a multiple of {}", size_text(alignment));
                return Err(refused(cause, [Remedy::plain("move the start of the range"), Flag::Io.set(Io::Buffered)]));
            }
        }
        match &self.pages {
            Some(rules) if case.work != Work::None && !case.block_size.is_multiple_of(rules.page_size) => {
                refuse!("--work needs whole pages: make --block-size a multiple of {}", size_text(rules.page_size))
            }
            _ => Ok(()),
        }
    }
}

/// Finds a running server that owns some of the files. It also tells the dataset which cluster the files of that
/// server's tablespaces belong to.
fn find_owner(dataset: &mut Dataset) -> Option<Server> {
    let running = servers::running();
    let mut owner = None;
    // Files of one directory come together, so the answer for the last directory is kept.
    let mut directory = PathBuf::new();
    let mut cluster = None;
    for index in 0..dataset.files.len() {
        let parent = dataset.files[index].path.parent().unwrap_or(Path::new("/"));
        // Comparing bytes is quicker than comparing the parts of two paths.
        if parent.as_os_str() != directory.as_os_str() {
            directory = parent.into();
            let server = servers::serving(&running, &directory.canonicalize().unwrap_or_default())
                .or_else(|| servers::serving(&running, &directory));
            cluster = None;
            if dataset.files[index].cluster.is_none()
                && let Some(Server { data: Some(data), .. }) = &server
            {
                cluster = Some(dataset.cluster_index(data));
            }
            owner = owner.or(server);
        }
        dataset.files[index].cluster = dataset.files[index].cluster.or(cluster);
    }
    owner
}

pub fn refuse_shared_device(filesystems: &[Filesystem], known: Option<Server>) -> Result<()> {
    match servers::running()
        .into_iter()
        .chain(known)
        .find(|server| server.shares(filesystems, Filesystem::shares_readahead))
    {
        Some(server) => refuse!(
            "readahead is a setting of the whole device, on which {server} keeps data; pass --allow-live to change it anyway"
        ),
        None => Ok(()),
    }
}

pub fn no_direct_io(filesystem: &Filesystem) -> anyhow::Error {
    let cause = format!(
        "the {} at {} does not do direct I/O on these files",
        filesystem.kind,
        filesystem.mount_point.display()
    );
    refused(cause, [Flag::Io.set(Io::Buffered), Remedy::plain("put the data on a filesystem that does")])
}

pub fn check_aligned(block_size: u64, alignment: u64) -> Result<()> {
    if !block_size.is_multiple_of(alignment) {
        let cause =
            format!("a block of {block_size} bytes is misaligned: direct I/O here needs a multiple of {alignment}");
        return Err(refused(
            cause,
            [Flag::BlockSize.set(block_size.next_multiple_of(alignment)), Flag::Io.set(Io::Buffered)],
        ));
    }
    Ok(())
}

/// Buffers must leave room for whatever else the machine runs.
pub fn check_memory(buffer_bytes: u64) -> Result<()> {
    let limit = machine::available_memory()? / 2;
    if buffer_bytes > limit {
        let (needed, limit) = (size_text(buffer_bytes), size_text(limit));
        let cause = format!("the buffers would take {needed}, and the limit is half the available memory, {limit}");
        let remedies =
            [Flag::Threads.lower(), Flag::Depth.lower(), Flag::BlockSize.lower(), Remedy::plain("free some memory")];
        return Err(refused(cause, remedies));
    }
    Ok(())
}
