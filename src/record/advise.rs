//! What `advise` found, besides the advice on each setting.

use super::server_scan::ServerForecast;
use crate::stats::Comparison;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Advised {
    pub together: Together,
    /// The PostgreSQL settings to change, with any that one of them needs beside it.
    pub settings: BTreeMap<String, String>,
    /// The settings that gained by themselves, but beside the others were needless, did harm or could not be tried.
    pub withdrawn: Vec<String>,
    pub postgres: Option<ServerForecast>,
}

/// All the advised changes at once against the defaults, on each kind of cold query. Null if nothing is advised.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Together {
    pub scan: Option<Comparison>,
    pub bitmap: Option<Comparison>,
    pub index: Option<Comparison>,
}
