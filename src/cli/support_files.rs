//! `seqscan support-files`: what packages ship besides the binary, made from the code itself.

use crate::exit;
use crate::record::Record;
use anyhow::Result;
use clap_complete::Shell;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Gets the files of a `share` directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn run(args: Args, cli: fn() -> clap::Command) -> Result<u8> {
    let inside = |name: &str| {
        let directory = args.directory.join(name);
        std::fs::create_dir_all(&directory).map(|()| directory)
    };
    clap_mangen::generate_to(cli().disable_help_subcommand(true), inside("man/man1")?)?;
    for (shell, directory) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        clap_complete::generate_to(shell, &mut cli(), "seqscan", inside(directory)?)?;
    }
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Record))? + "\n";
    std::fs::write(inside("doc/seqscan")?.join("record.schema.json"), schema)?;
    Ok(exit::MEASURED)
}
