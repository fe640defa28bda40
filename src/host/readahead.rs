//! Changes a device's readahead, and sees to it that the old value comes back.
//!
//! Each device has a journal: a line naming the setting, the boot and the original value, then a
//! line for each value before it is set.

use super::journal::{self, try_lock};
use super::read_value;
use super::storage::Filesystem;
use crate::exit::{refusal, refuse, refused};
use crate::remedy::{Flag, Remedy};
use crate::units::{KIB, readahead_text};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub fn state_directory() -> PathBuf {
    journal::directory("/run/seqscan")
}

/// The sysfs files to write, or why this process cannot set the readahead of these filesystems.
pub fn settable(filesystems: &[Filesystem]) -> Result<Vec<PathBuf>> {
    let mut settings = filesystems.iter().map(Filesystem::readahead_file).collect::<Result<Vec<_>>>()?;
    settings.sort();
    settings.dedup();
    for setting in &settings {
        File::options().write(true).open(setting).map_err(|error| {
            let cause = format!("changing the readahead needs root ({}: {error})", setting.display());
            refused(cause, [Remedy::plain("use sudo"), Flag::Advice.set("sequential"), Flag::Prefetch.set("8MiB")])
        })?;
    }
    Ok(settings)
}

fn boot_id() -> String {
    read_value("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

fn write_setting(setting: &Path, kib: u64) -> Result<()> {
    fs::write(setting, kib.to_string()).with_context(|| format!("cannot write {kib} to {}", setting.display()))
}

/// One device's readahead, under this process's control until it is dropped.
pub struct Claim {
    setting: PathBuf,
    journal: File,
    original_kib: u64,
    current_kib: u64,
}

impl Claim {
    pub fn new(setting: &Path, state: &Path) -> Result<Self> {
        let device = setting.parent().and_then(Path::file_name).unwrap_or_default();
        let mut journal =
            journal::open_own(&state.join(device).with_extension("readahead"), true).map_err(|error: io::Error| {
                refusal!(
                    "cannot keep a journal in {}: {error}; set SEQSCAN_STATE_DIR to a directory of your own",
                    state.display()
                )
            })?;
        if !try_lock(&journal)? {
            refuse!("another seqscan run is changing {}; wait until it ends", setting.display());
        }
        replay(&mut journal)?;
        let original_kib = read_value(setting).with_context(|| format!("cannot read {}", setting.display()))?;
        journal.write_all(format!("{original_kib} {} {}\n", boot_id(), setting.display()).as_bytes())?;
        Ok(Self { setting: setting.into(), journal, original_kib, current_kib: original_kib })
    }

    /// `None` is the value that the device had. Files must be reopened to see the change.
    pub fn set(&mut self, bytes: Option<u64>) -> Result<()> {
        let kib = bytes.map_or(self.original_kib, |bytes| bytes / KIB);
        if kib != self.current_kib {
            self.journal.write_all(format!("{kib}\n").as_bytes())?;
            self.current_kib = kib;
        }
        write_setting(&self.setting, kib)
    }

    fn put_back(&mut self) -> Result<()> {
        self.set(None)?;
        Ok(self.journal.set_len(0)?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Err(error) = self.put_back() {
            writeln!(io::stderr(), "seqscan: the readahead was not put back: {error:#}; run `seqscan restore`").ok();
        }
    }
}

/// Undoes what a locked journal records, empties it, and says what it did.
fn replay(journal: &mut File) -> Result<Option<String>> {
    let mut text = String::new();
    journal.rewind()?;
    journal.read_to_string(&mut text)?;
    let mut lines = text.lines();
    let header: Vec<&str> = lines.next().unwrap_or_default().splitn(3, ' ').collect();
    let mut report = None;
    // A journal from another boot is ignored, since the reboot has reset the device.
    if let [original, boot, setting] = header[..]
        && boot == boot_id()
        && let Ok(original) = original.parse::<u64>()
        && let Some(current) = read_value::<u64>(setting)
        && current != original
    {
        let was = readahead_text(original * KIB);
        report = Some(if lines.any(|line| line.parse() == Ok(current)) {
            write_setting(Path::new(setting), original)?;
            format!("restored {setting} to {was}, which a killed run had left changed")
        } else {
            format!("left {setting} as it is: someone has set it since a run was killed. Before that run it was {was}")
        });
    }
    journal.set_len(0)?;
    Ok(report)
}

/// Puts back what killed runs left changed, and says what it did.
pub fn restore_abandoned(state: &Path) -> Result<Vec<String>> {
    let mut reports = Vec::new();
    for path in journal::all(state, "readahead").with_context(|| format!("cannot read {}", state.display()))? {
        let Ok(mut journal) = journal::open_own(&path, false) else {
            // It is another user's. If nothing holds its lock, that user's run was killed.
            if try_lock(&File::open(&path)?)? {
                refuse!(
                    "{} shows a readahead that a killed run left changed; run `seqscan restore` as its owner",
                    path.display()
                );
            }
            continue;
        };
        if try_lock(&journal)?
            && let Some(report) = replay(&mut journal)?
        {
            reports.push(report);
        }
    }
    Ok(reports)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device() -> (tempfile::TempDir, PathBuf, PathBuf) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("7:0")).unwrap();
        let (setting, state) = (root.path().join("7:0/read_ahead_kb"), root.path().join("state"));
        fs::write(&setting, "128\n").unwrap();
        (root, setting, state)
    }

    #[test]
    fn a_panic_puts_the_value_back() {
        let (_root, setting, state) = device();
        let outcome = std::panic::catch_unwind(|| {
            let mut claim = Claim::new(&setting, &state).unwrap();
            claim.set(Some(8 << 20)).unwrap();
            std::panic::panic_any(read_value::<u64>(&setting));
        });
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&Some(8192u64)));
        assert_eq!(read_value(&setting), Some(128));
    }

    #[test]
    fn only_a_value_that_the_killed_run_set_is_undone() {
        let (_root, setting, state) = device();
        fs::create_dir(&state).unwrap();
        for (boot, found, expected) in [(boot_id(), 8192, 128), (boot_id(), 4096, 4096), ("earlier".into(), 8192, 8192)]
        {
            fs::write(state.join("7:0.readahead"), format!("128 {boot} {}\n8192\n", setting.display())).unwrap();
            fs::write(&setting, found.to_string()).unwrap();
            restore_abandoned(&state).unwrap();
            assert_eq!(read_value(&setting), Some(expected));
            assert_eq!(restore_abandoned(&state).unwrap(), [""; 0]);
        }
    }
}
