//! What the control files, or else the first pages, say about how a dataset's pages are to be verified.

use super::flaws::{self, Geometry};
use super::names::Names;
use crate::dataset::{DataFile, Dataset, layout};
use crate::exit::{refuse, refused};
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
const PAGES_LOOKED_AT: u64 = 16;
/// PostgreSQL keeps the contents of the control file within one sector.
const CONTROL_BYTES: u64 = 512;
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
    File::open(cluster.join(CONTROL_FILE)).ok()?.take(CONTROL_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn read_control(cluster: &Path) -> Option<Control> {
    let read = || Control::parse(&control_bytes(cluster)?);
    // A read can tear while the server rewrites the file.
    read().or_else(read)
}

/// The page size that a file's first pages state; `None` if they are all new.
fn stated_page_size(data: &DataFile) -> Result<Option<u64>> {
    let Some(file) = data.open(false)? else { return Ok(None) };
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random)?;
    let mut blank = true;
    let mut buffer = vec![0; page::DEFAULT_SIZE as usize];
    let segment_pages = (page::SEGMENT_BYTES / page::DEFAULT_SIZE) as u32;
    let first_block = layout::segment_of(&data.path).wrapping_mul(segment_pages);
    for number in 0..PAGES_LOOKED_AT {
        let read = file.read_at(&mut buffer, number * page::DEFAULT_SIZE)?;
        if let Some(size) = page::stated_size(&buffer[..read]) {
            return Ok(Some(size as u64));
        }
        // An encrypted page shows itself only by its checksum.
        let block = first_block.wrapping_add(number as u32);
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
        let mut controls = Vec::new();
        for cluster in &dataset.clusters {
            let control = read_control(cluster);
            if control.is_none() {
                let cluster = cluster.display();
                dataset
                    .notes
                    .push(format!("cannot use the control file of {cluster}: verifying the checksums that are set"));
            }
            controls.push(control);
        }
        let mut rules = Self {
            page_size: 0,
            controls,
            first_blocks: Vec::new(),
            names: Names::default(),
            verification: Verification::default(),
        };
        rules.page_size = rules.common_page_size(dataset)?;
        // A suffix too large for a segment, such as a date, is just part of the name.
        let first_block =
            |file: &DataFile| layout::segment_of(&file.path).checked_mul(rules.segment_pages(file)).unwrap_or(0);
        rules.first_blocks = dataset.files.iter().map(first_block).collect();
        rules.verification = rules.check_files(dataset)?;
        let splits_page = |at: u64, file: usize| !at.is_multiple_of(rules.page_size) && at != dataset.files[file].size;
        if dataset.spans.iter().any(|span| splits_page(span.start, span.file) || splits_page(span.end, span.file)) {
            refuse!("a range splits the data's {} pages; end it between two", size_text(rules.page_size));
        }
        Ok(rules)
    }

    /// Refuses files whose pages differ in size.
    fn common_page_size(&self, dataset: &Dataset) -> Result<u64> {
        let mut common = None;
        for file in &dataset.files {
            crate::interrupt::check()?;
            let is_relation = file.path.file_name().and_then(layout::relation_file).is_some();
            let stated = match self.control(file) {
                Some(control) if is_relation => Some(control.page_size),
                _ => stated_page_size(file).with_context(|| format!("cannot verify {}", file.path.display()))?,
            };
            let Some(size) = stated else { continue };
            if common.is_some_and(|common| common != size) {
                refuse!("{} has another page size than the files before it; scan them apart", file.path.display());
            }
            common = Some(size);
        }
        Ok(common.unwrap_or(page::DEFAULT_SIZE))
    }

    fn segment_pages(&self, file: &DataFile) -> u32 {
        self.control(file).map_or((page::SEGMENT_BYTES / self.page_size) as u32, |control| control.segment_pages)
    }

    fn check_files(&self, dataset: &Dataset) -> Result<Verification> {
        let geometry = |file: &DataFile| Geometry {
            page_size: self.page_size,
            segment_bytes: self.page_size * u64::from(self.segment_pages(file)),
        };
        let is_at_rest = |file: &DataFile| self.control(file).is_some_and(|control| control.shut_down);
        let found = flaws::lasting(&dataset.files, geometry, is_at_rest)?;

        let mut listed = Vec::new();
        for (cluster, control) in dataset.clusters.iter().zip(&self.controls) {
            if control.is_none() && control_bytes(cluster).is_some_and(|bytes| !control::has_crc(&bytes)) {
                let file = cluster.join(CONTROL_FILE).display().to_string();
                listed.push(Flaw { file, relation: None, kind: FlawKind::ControlFile });
            }
        }
        let flaw_count = (listed.len() + found.len()) as u64;
        for flaw in found.iter().take(FLAWS_LISTED) {
            let relation = self.names.of(dataset, flaw.shown_by);
            listed.push(Flaw { file: flaw.path.display().to_string(), relation, kind: flaw.kind });
        }
        listed.truncate(FLAWS_LISTED);

        Ok(Verification {
            skipped_forks: dataset.skipped_forks,
            without_control: dataset.files.iter().any(|file| self.control(file).is_none()),
            needs_recovery: self.controls.iter().flatten().any(|control| !control.shut_down),
            flaw_count,
            flaws: listed,
        })
    }

    pub(super) fn control(&self, file: &DataFile) -> Option<Control> {
        self.controls[file.cluster? as usize]
    }
}
