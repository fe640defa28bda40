//! Advice on a setting, with the lines that apply and undo it.

use crate::record::{Advice, DiskFacts, FilesystemFacts};
use crate::settings::COMBINE_CAP;
use crate::stats::Comparison;
use crate::units::{KIB, size_text};
use std::collections::BTreeMap;

/// `blockdev` counts in sectors of this size, whatever the disk's own.
const SECTOR_BYTES: u64 = 512;

/// Settings that the server reads only when it starts.
const NEED_RESTART: [&str; 7] =
    ["wal_level", "wal_buffers", "max_connections", "io_method", COMBINE_CAP, "shared_buffers", "debug_io_direct"];
pub const AT_RESTART: &str = "It takes effect when the server restarts.";
pub const RELOAD: &str = "SELECT pg_reload_conf();";

pub fn needs_restart(setting: &str) -> bool {
    NEED_RESTART.contains(&setting)
}

/// Advises `value` only if it beat the present one; otherwise, to keep that.
pub fn weigh(setting: &str, present: Option<String>, value: String, gain: Option<Comparison>) -> Advice {
    let effect = gain.filter(Comparison::faster);
    Advice {
        setting: setting.into(),
        value: if effect.is_some() { Some(value) } else { present.clone() },
        present,
        change: effect.is_some(),
        tried: gain.is_some(),
        effect,
        ..Advice::default()
    }
}

pub fn readahead(
    filesystems: &[FilesystemFacts],
    present: Option<u64>,
    bytes: u64,
    gain: Option<Comparison>,
) -> Advice {
    let mut advice = weigh("readahead", present.map(size_text), size_text(bytes), gain);
    if advice.change {
        for filesystem in filesystems {
            advice.apply.push(set_readahead(filesystem, bytes));
            advice.apply.extend(keep_readahead(filesystem, bytes));
            if let Some(found) = filesystem.readahead {
                advice.undo.push(set_readahead(filesystem, found));
            }
        }
        advice.undo.push("# and remove whatever you added to keep it after a reboot".into());
        advice.note =
            Some("A running server gets the new readahead only when it reopens its files, so restart it.".into());
    }
    advice
}

pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

/// The one disk whose setting governs a filesystem. btrfs, FUSE and NFS have a setting of their own.
fn governing_disk(filesystem: &FilesystemFacts) -> Option<&DiskFacts> {
    let [disk] = &filesystem.devices[..] else { return None };
    (!matches!(filesystem.kind.as_str(), "btrfs" | "fuseblk")).then_some(disk)
}

pub fn set_readahead(filesystem: &FilesystemFacts, bytes: u64) -> String {
    match governing_disk(filesystem) {
        Some(disk) => format!("blockdev --setra {} {}", bytes / SECTOR_BYTES, quoted(&format!("/dev/{}", disk.name))),
        None => format!("echo {} > {}", bytes / KIB, quoted(filesystem.readahead_file.as_deref().unwrap_or_default())),
    }
}

/// How to keep the readahead after a reboot. The lines are comments, so that the whole block can be pasted into a shell.
fn keep_readahead(filesystem: &FilesystemFacts, bytes: u64) -> Vec<String> {
    // A kernel name such as sda can go to another disk at a reboot, so neither way uses it.
    let disk = governing_disk(filesystem);
    let by_mapper = disk.and_then(|disk| disk.mapper_name.as_ref()).map(|name| format!("ENV{{DM_NAME}}=={name:?}"));
    let by_identity =
        disk.and_then(|disk| disk.identity.as_ref()).map(|(file, value)| format!("ATTR{{{file}}}=={value:?}"));
    if let Some(matcher) = by_mapper.or(by_identity) {
        return vec![
            "# To keep it after a reboot, put in /etc/udev/rules.d/99-readahead.rules:".into(),
            r#"#   ACTION=="add|change", SUBSYSTEM=="block", ENV{DEVTYPE}=="disk", \"#.into(),
            format!(r#"#     {matcher}, \"#),
            format!(r#"#     ATTR{{queue/read_ahead_kb}}="{}""#, bytes / KIB),
        ];
    }
    let mount = quoted(&filesystem.mount_point);
    let kib = bytes / KIB;
    let line = match filesystem.kind.as_str() {
        kind if ["raw device", "overlay", "fuseblk"].contains(&kind) || mount.contains(char::is_control) => {
            return vec!["# A reboot undoes this, and this device has no lasting name for a rule to use.".into()];
        }
        "btrfs" => format!("echo {kib} > /sys/fs/btrfs/$(findmnt -no UUID -M {mount})/bdi/read_ahead_kb"),
        _ if disk.is_some() => format!("blockdev --setra {} $(findmnt -vno SOURCE -M {mount})", bytes / SECTOR_BYTES),
        _ => format!("echo {kib} > /sys/class/bdi/$(mountpoint -d {mount})/read_ahead_kb"),
    };
    vec!["# To keep it after a reboot, run this at each boot, before the server starts:".into(), format!("#   {line}")]
}

/// Adds the statements for a PostgreSQL setting. `literal` is the value as SQL.
pub fn with_sql(advice: Advice, literal: &str) -> Advice {
    let name = &advice.setting;
    let reloaded = |statement: String| vec![statement, RELOAD.into()];
    let undo = match &advice.present {
        Some(present) => format!("ALTER SYSTEM SET {name} = {};", sql_text(present)),
        None => format!("ALTER SYSTEM RESET {name};"),
    };
    Advice { apply: reloaded(format!("ALTER SYSTEM SET {name} = {literal};")), undo: reloaded(undo), ..advice }
}

/// Adds the statements for the cap that `io_combine_limit` needs raised, if the `tried` settings raised it.
pub fn with_combine_cap(mut advice: Advice, tried: &BTreeMap<String, String>) -> Advice {
    if advice.setting == "io_combine_limit"
        && let Some(cap) = tried.get(COMBINE_CAP)
    {
        advice.apply.insert(0, format!("ALTER SYSTEM SET {COMBINE_CAP} = {};", sql_text(cap)));
        advice.undo.insert(0, format!("ALTER SYSTEM RESET {COMBINE_CAP};"));
        advice.note = Some(AT_RESTART.into());
    }
    advice
}

pub fn sql_text(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}
