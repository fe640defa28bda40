//! The table of mounts. Names in it can be any bytes, and an option can come more than once.

use anyhow::Result;
use rustix::fs::{AtFlags, CWD, StatxFlags};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Mount {
    id: u64,
    /// The directory of the filesystem that is mounted.
    root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub source: PathBuf,
    options: Vec<Vec<u8>>,
}

/// mountinfo writes some characters in octal.
fn unescape(mut text: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        if *first == b'\\'
            && let Some(byte) = rest.get(..3).and_then(octal)
        {
            bytes.push(byte);
            text = &rest[3..];
        } else {
            bytes.push(*first);
            text = rest;
        }
    }
    OsString::from_vec(bytes).into()
}

fn octal(digits: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        // A dash ends the optional fields, of which there can be any number.
        let dash = fields.iter().position(|field| *field == b"-")?;
        let [kind, source, options] = *fields[dash + 1..].first_chunk()?;
        let [id, _, _, root, point] = *fields.first_chunk()?;
        Some(Self {
            id: str::from_utf8(id).ok()?.parse().ok()?,
            root: unescape(root),
            point: unescape(point),
            kind: String::from_utf8_lossy(kind).into(),
            source: unescape(source),
            options: options.split(|&byte| byte == b',').map(Into::into).collect(),
        })
    }

    /// The mount that holds `path`, which must have no links in it.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let stat = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok();
        let id = stat.filter(|stat| stat.stx_mask & StatxFlags::MNT_ID.bits() != 0).map(|stat| stat.stx_mnt_id);
        let table = std::fs::read("/proc/self/mountinfo")?;
        let mounts = table
            .split(|&byte| byte == b'\n')
            .filter_map(Self::parse)
            .filter(|mount| Some(mount.id) == id || path.starts_with(&mount.point));
        // Kernels before 5.8 give no mount id, and then the deepest counts.
        Ok(mounts.max_by_key(|mount| (Some(mount.id) == id, mount.point.as_os_str().len())))
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option.as_bytes())
    }

    /// The values of every option that starts with `prefix`.
    pub fn values(&self, prefix: &str) -> impl Iterator<Item = &[u8]> {
        self.options.iter().filter_map(move |option| option.strip_prefix(prefix.as_bytes()))
    }

    /// The file in the layer of an overlay that holds it.
    pub fn real_file(&self, path: &Path) -> Option<PathBuf> {
        let within = self.root.strip_prefix("/").ok()?.join(path.strip_prefix(&self.point).ok()?);
        let listed = self.values("lowerdir=").flat_map(|list| list.split(|&byte| byte == b':'));
        let overlay = path.metadata().ok()?.dev();
        let mut files = self
            .values("upperdir=")
            .chain(listed)
            .chain(self.values("lowerdir+="))
            .map(|layer| unescape(layer).join(&within));
        files.find(|file| file.is_absolute() && file.metadata().is_ok_and(|real| real.dev() != overlay))
    }
}
