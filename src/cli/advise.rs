//! `seqscan advise`, which has one export of its own.

use super::session::{self, Shared};
use crate::experiment::advise::Advise;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    experiment: Advise,
    #[command(flatten)]
    shared: Shared,
    /// Save the advised settings as a file for PostgreSQL's `include`
    #[arg(long, value_name = "FILE", help_heading = "Exports")]
    conf: Option<PathBuf>,
}

pub fn run(mut args: Args) -> Result<u8> {
    args.shared.exports.conf = args.conf;
    session::run(&args.experiment, &args.shared, None)
}
