//! `seqscan watch`, which reads a tariff as well.

use super::session::{self, Shared};
use super::tariff::TariffArgs;
use crate::exit::refuse;
use crate::experiment::watch::Watch;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    experiment: Watch,
    #[command(flatten)]
    pricing: TariffArgs,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(Args { mut experiment, pricing, shared }: Args) -> Result<u8> {
    experiment.tariff = pricing.read()?;
    experiment.headroom = pricing.headroom;
    if pricing.headroom.is_some() && pricing.tariff.is_none() {
        refuse!("--headroom counts only with a tariff; add --tariff FILE, or leave it out");
    }
    session::run(&experiment, &shared, pricing.tariff.as_deref())
}
