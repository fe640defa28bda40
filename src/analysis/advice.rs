//! Advice on a setting, with the lines that apply and undo it.

use crate::record::{Advice, FilesystemFacts};
use crate::stats::Comparison;
use crate::units::{KIB, size_text};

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
            advice.undo.extend(filesystem.readahead.map(|found| set_readahead(filesystem, found)));
        }
        if filesystems.iter().any(|filesystem| governing_disk(filesystem).is_some()) {
            advice.undo.push("# and remove the udev rule, if you added it".into());
        }
        advice.note =
            Some("A running server gets the new readahead only when it reopens its files, so restart it.".into());
    }
    advice
}

pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

/// The one disk whose setting governs a filesystem. btrfs, FUSE and NFS have a setting of their own.
fn governing_disk(filesystem: &FilesystemFacts) -> Option<&crate::record::DiskFacts> {
    let [disk] = &filesystem.devices[..] else { return None };
    (!matches!(filesystem.kind.as_str(), "btrfs" | "fuseblk")).then_some(disk)
}

fn set_readahead(filesystem: &FilesystemFacts, bytes: u64) -> String {
    match governing_disk(filesystem) {
        Some(disk) => format!("blockdev --setra {} {}", bytes / 512, quoted(&format!("/dev/{}", disk.name))),
        None => format!("echo {} > {}", bytes / KIB, quoted(filesystem.readahead_file.as_deref().unwrap_or_default())),
    }
}

/// Comments, so that the whole block can be pasted into a shell.
fn keep_readahead(filesystem: &FilesystemFacts, bytes: u64) -> Vec<String> {
    let Some(disk) = governing_disk(filesystem) else {
        return vec![format!("# blockdev does not govern {}. Repeat this after each mount.", filesystem.kind)];
    };
    let matcher = match &disk.mapper_name {
        Some(name) => format!("ENV{{DM_NAME}}=={name:?}"),
        None => format!("KERNEL=={:?}", disk.name),
    };
    vec![
        "# To keep it after a reboot, put in /etc/udev/rules.d/99-readahead.rules:".into(),
        format!(r#"#   ACTION=="add|change", SUBSYSTEM=="block", {matcher}, \"#),
        format!(r#"#     ATTR{{queue/read_ahead_kb}}="{}""#, bytes / KIB),
    ]
}

/// Adds the statements for a PostgreSQL setting. `literal` is the value as SQL.
pub fn with_sql(advice: Advice, literal: &str) -> Advice {
    let name = &advice.setting;
    let reloaded = |statement: String| vec![statement, "SELECT pg_reload_conf();".into()];
    let undo = match &advice.present {
        Some(present) => format!("ALTER SYSTEM SET {name} = {};", sql_text(present)),
        None => format!("ALTER SYSTEM RESET {name};"),
    };
    Advice { apply: reloaded(format!("ALTER SYSTEM SET {name} = {literal};")), undo: reloaded(undo), ..advice }
}

pub fn sql_text(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}
