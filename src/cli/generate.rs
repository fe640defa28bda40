//! `seqscan generate`.

use super::console::{self, Progress};
use crate::host::machine;
use crate::units::{DataSize, counted, size_text};
use crate::{exit, sample};
use anyhow::Result;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the files; made if it is missing
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// How much to write, such as 4GiB or 2xRAM
    #[arg(long, value_parser = DataSize::parse)]
    size: DataSize,
}

pub fn make(directory: &Path, size: DataSize) -> Result<Vec<PathBuf>> {
    let progress = Progress::new();
    progress.show(0.0, "writing the sample");
    sample::generate(directory, size.bytes(machine::memory()?.mem_total), |done| {
        progress.show(done, "writing the sample")
    })
}

pub fn run(args: Args) -> Result<u8> {
    let files = make(&args.directory, args.size)?;
    let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
    console::message(format!(
        "wrote {} in {}, starting with {}",
        size_text(bytes),
        counted(files.len() as u64, "segment"),
        files[0].display()
    ));
    Ok(exit::MEASURED)
}
