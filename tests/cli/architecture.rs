//! The rules of docs/architecture.md that can be read off the source.

use crate::support::sh;
use std::collections::BTreeSet;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// Each file's path below `src`, with its code less the tests.
fn files() -> Vec<(String, String)> {
    let read = |path: &str| {
        let text = std::fs::read_to_string(format!("{SOURCE}/{path}")).unwrap();
        (
            path.to_string(),
            text.split("#[cfg(test)]\nmod tests").next().unwrap().split("#[cfg(test)]\npub mod").next().unwrap().into(),
        )
    };
    sh(&format!("cd {SOURCE}; find * -name '*.rs' ! -name tests.rs")).lines().map(read).collect()
}

/// The first names of the paths that follow `prefix`, also within braces.
fn imports(code: &str, prefix: &str) -> BTreeSet<String> {
    let name = |text: &str| text.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split("};").next().unwrap().split(',').map(name).collect(),
        None => vec![name(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

fn module_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

#[test]
fn a_module_imports_only_those_that_the_manual_lists_before_it() {
    let table = include_str!("../../docs/architecture.md").lines().skip_while(|line| !line.starts_with("| Modules"));
    let cells = table.take_while(|line| line.starts_with('|')).skip(2).map(|line| line.split('|').nth(1).unwrap());
    let order: Vec<&str> =
        cells.flat_map(|cell| cell.split(',')).map(|name| name.trim_matches([' ', '`', '/'])).collect();
    let place = |module: &str| order.iter().position(|name| *name == module);
    for (path, code) in files().iter().filter(|(path, _)| !["lib", "main"].contains(&module_of(path))) {
        let own = place(module_of(path)).unwrap_or_else(|| panic!("the manual lacks {path}"));
        for imported in imports(code, "crate::") {
            assert!(place(&imported).is_none_or(|theirs| theirs <= own), "{path} imports {imported}");
        }
    }
}

#[test]
fn no_two_files_of_a_module_import_each_other() {
    let files = files();
    let uses = |code: &str, path: &str| imports(code, "super::").contains(module_of(path.rsplit('/').next().unwrap()));
    let siblings =
        |a: &str, b: &str| a != b && a.rsplit_once('/').map(|parts| parts.0) == b.rsplit_once('/').map(|parts| parts.0);
    let mut edges = 0;
    for ((path, code), (other, other_code)) in files.iter().flat_map(|one| files.iter().map(move |other| (one, other)))
    {
        if siblings(path, other) && uses(code, other) {
            assert!(!uses(other_code, path), "{path} and {other}");
            edges += 1;
        }
    }
    assert!(edges > 50);
}

#[test]
fn experiments_print_nothing_and_reports_decide_nothing() {
    for (path, code) in files() {
        let banned: &[&str] = match module_of(&path) {
            "schedule" if path.ends_with("simulation.rs") => &[],
            "experiment" | "schedule" => &["print!", "println!", "stderr()", "stdout()"],
            // Drawing has to order points and scale axes.
            "cli" | "report" if !path.starts_with("report/format") => {
                &["stats::compare", "versus(", "total_cmp", "max_by(", "f64::max"]
            }
            _ => &[],
        };
        banned.iter().for_each(|word| assert!(!code.contains(word), "{path} has {word}"));
    }
}
