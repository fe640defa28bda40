//! `seqscan generate`.

use super::console::{self, Progress};
use crate::host::servers;
use crate::host::storage::Filesystem;
use crate::units::{DataSize, counted, size_text};
use crate::{exit, sample};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the files; made if it is missing
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// How much to write, such as 4GiB or 2xRAM
    #[arg(long, value_parser = DataSize::parse)]
    size: DataSize,
}

pub fn run(args: Args) -> Result<u8> {
    // The directory may have yet to be made.
    let place = std::path::absolute(&args.directory)?;
    let filesystem = place.ancestors().find_map(|above| Filesystem::of(above).ok());
    if let Some(warning) = servers::warning_of_load(filesystem.as_slice()) {
        console::message(warning);
    }
    let progress = Progress::new();
    let files = sample::generate(&args.directory, args.size, None, |done| progress.show(done, "writing the sample"))?;
    drop(progress);
    let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
    console::message(format!(
        "wrote {} in {}, starting with {}",
        size_text(bytes),
        counted(files.len() as u64, "segment"),
        files[0].display()
    ));
    Ok(exit::MEASURED)
}
