//! How blocks that had not been read before compare with the same blocks read again.

use super::trial::Steady;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// It is kept only for a volume that was slow on first reads and fast on second ones.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FirstReads {
    pub device: String,
    /// What one random page in four took or passed, on its first read and on its second.
    pub first_us: f64,
    pub second_us: f64,
    /// Large reads of other blocks, the first time and the second, with this size and depth.
    pub first: Steady,
    pub second: Steady,
    pub engine: crate::settings::Engine,
    pub block_size: u64,
    pub depth: u32,
    /// What has to be read once, and its size if that is known.
    pub paths: Vec<String>,
    pub bytes: Option<u64>,
    /// Whether those paths are the volume's devices, and not its files.
    pub are_devices: bool,
    /// How much of the data the run read once, and then kept to; 0 if it kept to its own sample. Null if it measured the data as it found it.
    pub loaded_bytes: Option<u64>,
}
