//! The machine that a record was measured on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    pub hostname: Option<String>,
    pub kernel: Option<String>,
    pub cpu: Option<String>,
    /// Those that the process could run on.
    pub cpus: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// The hypervisor's name, `virtual machine`, or `none`.
    pub virtualisation: Option<String>,
    pub transparent_huge_pages: Option<String>,
    /// Those that hold the data.
    pub filesystems: Vec<FilesystemFacts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FilesystemFacts {
    #[serde(rename = "type")]
    pub kind: String,
    pub mount_point: String,
    pub block_size: u64,
    /// As found, in bytes.
    pub readahead: Option<u64>,
    /// The sysfs file that governs it.
    pub readahead_file: Option<String>,
    pub devices: Vec<DiskFacts>,
    /// For `write`: the directories on it that were measured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DiskFacts {
    pub name: String,
    pub model: Option<String>,
    /// The name of a device-mapper volume, which outlasts its `dm-N`.
    pub mapper_name: Option<String>,
    pub scheduler: Option<String>,
    pub rotational: Option<bool>,
    pub max_request_bytes: Option<u64>,
    pub queue_requests: Option<u64>,
    /// The stripe width of an array.
    pub optimal_request_bytes: Option<u64>,
}
