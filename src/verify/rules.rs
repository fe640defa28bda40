//! What the control files, or else the first pages, say about how a dataset's pages are to be verified.

use super::flaws::{self, Geometry};
use super::names::Names;
use crate::dataset::{DataFile, Dataset, layout};
use crate::exit::{refusal, refuse, refused};
use crate::page::control::{self, Control};
use crate::page::{self, Checksums};
use crate::record::{Flaw, FlawKind, Verification};
use crate::remedy::{Flag, Remedy};
use crate::settings::Work;
use crate::units::size_text;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Of a file that no control file vouches for, one of these first pages must look like a page.
const PAGES_PROBED: u64 = 16;
const CONTROL_FILE: &str = "global/pg_control";
const FLAWS_LISTED: usize = 1000;

/// How the pages of a dataset are to be verified.
pub struct PageRules {
    pub page_size: u64,
    /// One for each cluster of the dataset, where its control file could be read.
    controls: Vec<Option<Control>>,
    /// The relation block number of each file's first page.
    pub(super) first_blocks: Vec<u32>,
    pub(super) names: Names,
    pub verification: Verification,
}

fn control_bytes(cluster: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(cluster.join(CONTROL_FILE)).ok()?.take(512).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn read_control(cluster: &Path) -> Option<Control> {
    let read = || Control::parse(&control_bytes(cluster)?);
    // A read can tear while the server rewrites the file.
    read().or_else(read)
}

/// The page size that a file's first pages state; `None` if they are all new.
fn probe(data: &DataFile) -> Result<Option<u64>> {
    let Some(file) = data.open(false)? else { return Ok(None) };
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random)?;
    let mut blank = true;
    let mut buffer = vec![0; page::DEFAULT_SIZE as usize];
    for offset in (0..PAGES_PROBED).map(|number| number * page::DEFAULT_SIZE) {
        let read = file.read_at(&mut buffer, offset)?;
        if let Some(size) = page::stated_size(&buffer[..read]) {
            return Ok(Some(size as u64));
        }
        // An encrypted page shows itself only by its checksum.
        let block = layout::segment_of(&data.path)
            .wrapping_mul((page::SEGMENT_BYTES / page::DEFAULT_SIZE) as u32)
            .wrapping_add((offset / page::DEFAULT_SIZE) as u32);
        if read == buffer.len()
            && page::inspect(&buffer, block, Checksums::On, false).is_ok_and(|sound| sound.checksummed)
        {
            return Ok(Some(page::DEFAULT_SIZE));
        }
        blank &= buffer[..read].iter().all(|&byte| byte == 0);
    }
    if !blank {
        return Err(refused(
            "it does not hold PostgreSQL pages, or has a layout or an encryption that seqscan does not know",
            [Flag::Work.set(Work::None), Remedy::plain("name only table files")],
        ));
    }
    Ok(None)
}

impl PageRules {
    /// Refuses files that are not PostgreSQL's.
    pub fn of(dataset: &mut Dataset) -> Result<Self> {
        let controls: Vec<_> = dataset.clusters.iter().map(|cluster| read_control(cluster)).collect();
        for (cluster, _) in dataset.clusters.iter().zip(&controls).filter(|(_, control)| control.is_none()) {
            dataset.notes.push(format!(
                "cannot use the control file of {}: verifying the checksums that are set",
                cluster.display()
            ));
        }
        let mut rules = Self {
            page_size: 0,
            controls,
            first_blocks: Vec::new(),
            names: Names::default(),
            verification: Verification::default(),
        };
        let mut page_size = None;
        for file in &dataset.files {
            crate::interrupt::check()?;
            let stated =
                match rules.control(file).filter(|_| file.path.file_name().and_then(layout::relation_file).is_some()) {
                    Some(control) => Some(control.page_size),
                    None => probe(file).with_context(|| format!("cannot verify {}", file.path.display()))?,
                };
            if stated.is_some_and(|size| *page_size.get_or_insert(size) != size) {
                refuse!("{} has another page size than the files before it; scan them apart", file.path.display());
            }
        }
        rules.page_size = page_size.unwrap_or(page::DEFAULT_SIZE);
        // A suffix too large for a segment, such as a date, is just part of the name.
        let first_block =
            |file: &DataFile| layout::segment_of(&file.path).checked_mul(rules.segment_pages(file)).unwrap_or(0);
        rules.first_blocks = dataset.files.iter().map(first_block).collect();
        rules.verification = rules.check_files(dataset)?;
        let splits_page = |at: u64, file: usize| !at.is_multiple_of(rules.page_size) && at != dataset.files[file].size;
        match dataset.spans.iter().find(|span| splits_page(span.start, span.file) || splits_page(span.end, span.file)) {
            Some(_) => {
                Err(refusal!("a range splits the data's {} pages; end it between two", size_text(rules.page_size)))
            }
            None => Ok(rules),
        }
    }

    fn segment_pages(&self, file: &DataFile) -> u32 {
        self.control(file).map_or((page::SEGMENT_BYTES / self.page_size) as u32, |control| control.segment_pages)
    }

    fn check_files(&self, dataset: &Dataset) -> Result<Verification> {
        let geometry = |file: &DataFile| Geometry {
            page_size: self.page_size,
            segment_bytes: self.page_size * u64::from(self.segment_pages(file)),
        };
        let found = flaws::lasting(&dataset.files, geometry, |file| {
            self.control(file).is_some_and(|control| control.shut_down)
        })?;
        let of_files = found.iter().map(|(data, path, kind)| Flaw {
            file: path.display().to_string(),
            relation: self.names.of(dataset, data),
            kind: *kind,
        });
        let unusable = dataset.clusters.iter().zip(&self.controls).filter(|(_, control)| control.is_none());
        let is_damaged = |cluster: &Path| control_bytes(cluster).is_some_and(|bytes| !control::has_crc(&bytes));
        let damaged = unusable.filter(|(cluster, _)| is_damaged(cluster)).map(|(cluster, _)| Flaw {
            file: cluster.join(CONTROL_FILE).display().to_string(),
            relation: None,
            kind: FlawKind::ControlFile,
        });
        let damaged: Vec<Flaw> = damaged.collect();

        Ok(Verification {
            skipped_forks: dataset.skipped_forks,
            without_control: dataset.files.iter().any(|file| self.control(file).is_none()),
            needs_recovery: self.controls.iter().flatten().any(|control| !control.shut_down),
            flaw_count: (damaged.len() + found.len()) as u64,
            flaws: damaged.into_iter().chain(of_files).take(FLAWS_LISTED).collect(),
        })
    }

    pub(super) fn control(&self, file: &DataFile) -> Option<Control> {
        self.controls[file.cluster? as usize]
    }
}
