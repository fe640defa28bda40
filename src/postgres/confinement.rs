//! The settings that could reach outside a scratch server, which trusts every connection.

use crate::exit::refuse;
use anyhow::Result;

const NAMES_FILES: &str = "names files or directories";

/// What each group of patterns reaches. A `*` stands for the rest of a name.
const OUTSIDE: [(&str, &[&str]); 4] = [
    ("runs a program or loads a library", &["*_command", "*_libraries", "*_library", "*_provider"]),
    (
        NAMES_FILES,
        &[
            "*_file",
            "*_filename",
            "*_file_mode",
            "*_keyfile",
            "*_directory",
            "*_directories",
            "*_dir",
            "*_path",
            "include*",
            "archive_*",
            "log_destination",
            "logging_collector",
            "syslog_*",
            "event_source",
            "jit_*_support",
            "jit_dump_bitcode",
            "allow_in_place_tablespaces",
        ],
    ),
    (
        "concerns the network or authentication",
        &[
            "listen_addresses",
            "port",
            "unix_socket_*",
            "bonjour*",
            "tcp_*",
            "ssl*",
            "krb_*",
            "gss_*",
            "oauth_*",
            "scram_*",
            "md5_*",
            "password_*",
            "authentication_timeout",
            "db_user_namespace",
        ],
    ),
    (
        "concerns other servers",
        &["primary_*", "recovery_target*", "*_standby_names", "*_standby_slots", "sync_replication_slots"],
    ),
];

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => pattern == name,
    }
}

fn reach(name: &str, values: &[String]) -> Option<&'static str> {
    // Despite its name, search_path lists schemas.
    if name != "search_path" {
        for (what, patterns) in OUTSIDE {
            if patterns.iter().any(|pattern| matches(pattern, name)) {
                return Some(what);
            }
        }
    }
    // A later version may bring settings that no pattern knows.
    let has_path = !name.ends_with("timezone") && values.iter().any(|value| value.contains('/'));
    if has_path { Some(NAMES_FILES) } else { None }
}

/// `name` is in lower case, with underscores.
pub fn check(name: &str, values: &[String]) -> Result<()> {
    match reach(name, values) {
        Some(what) => {
            refuse!("{name} {what}, and no setting may reach outside the scratch server; leave it out of --set")
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_reaches_outside_is_refused() {
        let outside = "data_directory config_file hba_file external_pid_file archive_command shared_preload_libraries port \
                       dynamic_library_path primary_conninfo ssl_key_file log_directory synchronous_standby_names listen_addresses";
        outside.split(' ').for_each(|name| assert!(reach(name, &[]).is_some(), "{name}"));
        let inside =
            "wal_level search_path temp_file_limit max_files_per_process log_temp_files file_extend_method jit fsync";
        inside.split(' ').for_each(|name| assert_eq!(reach(name, &["on".into()]), None, "{name}"));
        assert!(
            reach("later_setting", &["/etc".into()]).is_some() && reach("timezone", &["Europe/Oslo".into()]).is_none()
        );
    }
}
