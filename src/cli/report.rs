//! `seqscan report`.

use super::exports::{ExportArgs, Exports};
use crate::dataset::id_at;
use crate::experiment::TableSize;
use crate::units::parse_lifetime;
use crate::{analysis, exit, record};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// A file that --json wrote
    record: PathBuf,
    /// How long a rent is paid [default: as recorded]
    #[arg(long, value_name = "DURATION", help_heading = "Prices", value_parser = parse_lifetime)]
    lifetime: Option<Duration>,
    #[command(flatten)]
    forecast: TableSize,
    #[command(flatten)]
    exports: ExportArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let mut exports = Exports::new(&args.exports)?;
    exports.protect(id_at(&args.record))?;
    let mut record = record::load(&args.record)?;
    if let Some(lifetime) = args.lifetime {
        record.run.lifetime_seconds = lifetime.as_secs_f64();
    }
    if let Some(bytes) = args.forecast.table_bytes {
        record.run.table_bytes = Some(bytes);
        record.run.largest_table = None;
    }
    analysis::derive(&mut record);
    exports.publish(&record, true)?;
    Ok(exit::MEASURED)
}
