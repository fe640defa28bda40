//! Config files. Each key becomes the flag of the same name, so that one parser reads both.

use crate::exit::{refusal, refuse};
use crate::limits;
use crate::record::read_text;
use crate::settings::CASES;
use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const PATHS: &str = "paths";
const EXAMPLE: &str = "block-size = [\"8k\", \"1M\"]";
/// No key is this long, and comparing a huge one with each of them would be slow.
const COMPARED_CHARS: usize = 40;

/// The name and text of each file of bench-configs/ that is given.
macro_rules! built_in {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/bench-configs/", $name, ".toml")))),*]
    };
}

pub(super) use built_in;

/// A key with its values as they would be typed.
#[derive(Clone)]
struct Entry {
    key: String,
    arguments: Vec<String>,
}

struct Source<'a> {
    name: String,
    text: &'a str,
    /// A line that this kind of file could hold.
    example: &'a str,
    command: &'a Command,
}

/// The command's arguments for each group of the file: the file's values, under the group's, under
/// those of the command line. A file without groups gives one set, with no name; no file gives `args`.
pub fn resolve<A: Args + FromArgMatches>(
    named: Option<PathBuf>,
    args: A,
    built_in: &[(&str, &str)],
) -> Result<Vec<(Option<String>, A)>> {
    let Some(named) = &named else { return Ok(vec![(None, args)]) };
    let stem = named.to_string_lossy().trim().trim_end_matches(".toml").to_lowercase();
    let text = if named.exists() && !named.is_dir() {
        read_text(named, limits::CONFIG_BYTES)?
    } else if let Some((_, text)) = built_in.iter().find(|(name, _)| *name == stem) {
        text.to_string()
    } else {
        let names: Vec<&str> = built_in.iter().map(|(name, _)| *name).collect();
        refuse!(
            "there is no config file {}; name a file, or one of the built-in configs: {}",
            named.display(),
            names.join(", ")
        )
    };
    expand(&named.display().to_string(), &text, &std::env::args_os().skip(2).collect::<Vec<_>>())
}

/// Does the work of [`resolve`], given a file's text and the words that were `typed` after the command's name.
pub fn expand<A: Args + FromArgMatches>(
    name: &str,
    text: &str,
    typed: &[OsString],
) -> Result<Vec<(Option<String>, A)>> {
    let mut command = A::augment_args(Command::new("config").no_binary_name(true));
    command.build();
    let source = Source { name: name.into(), text, example: EXAMPLE, command: &command };
    let (common, groups) = source.entries()?;

    if common.is_empty() && groups.iter().all(|(_, entries)| entries.is_empty()) {
        refuse!("{name} sets nothing; write settings in it, such as {EXAMPLE}, or leave out --config");
    }
    let given = command.clone().try_get_matches_from(typed)?;
    let on_command_line = |arg: &&Arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let overridden: Vec<&str> = command.get_arguments().filter(on_command_line).map(key_of).map(setting_of).collect();
    let mut resolved = Vec::new();
    for (group, own) in groups {
        let mut entries = common.clone();
        entries.retain(|entry| own.iter().all(|other| setting_of(&other.key) != setting_of(&entry.key)));
        entries.extend(own);
        entries.retain(|entry| !overridden.contains(&setting_of(&entry.key)));
        let mut arguments: Vec<OsString> =
            entries.iter().flat_map(|entry| &entry.arguments).map(OsString::from).collect();
        arguments.extend_from_slice(typed);
        let parsed = command.clone().try_get_matches_from(arguments).and_then(|matches| A::from_arg_matches(&matches));
        resolved.push((group, parsed.map_err(|error| refusal!("{name}: {}", reason(&error)))?));
    }
    Ok(resolved)
}

/// Reads a file that is no command's, and so has neither groups nor a command line over it.
pub fn without_groups<A: Args + FromArgMatches>(name: &str, text: &str, example: &str) -> Result<A> {
    let mut command = A::augment_args(Command::new("file").no_binary_name(true));
    command.build();
    let (entries, groups) = Source { name: name.into(), text, example, command: &command }.entries()?;
    if let Some((Some(group), _)) = groups.first() {
        refuse!("{name} cannot have groups; remove [{group}]");
    }
    let arguments = entries.iter().flat_map(|entry| &entry.arguments);
    let parsed = command.try_get_matches_from(arguments).and_then(|matches| A::from_arg_matches(&matches));
    parsed.map_err(|error| refusal!("{name}: {}", reason(&error)))
}

fn key_of(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(PATHS)
}

/// Two keys name the readahead, and either overrides the other.
fn setting_of(key: &str) -> &str {
    if key == "setra" { "readahead" } else { key }
}

/// What clap objects to, without its advice on usage, which is meant for a command line.
fn reason(error: &clap::Error) -> String {
    match error.source() {
        Some(cause) => cause.to_string(),
        None => error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into(),
    }
}

type Groups = Vec<(Option<String>, Vec<Entry>)>;

impl Source<'_> {
    fn fault(&self, at: usize, problem: impl std::fmt::Display) -> anyhow::Error {
        let line = self.text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
        refusal!("{}, line {line}: {problem}", self.name)
    }

    fn entries(&self) -> Result<(Vec<Entry>, Groups)> {
        let table = DeTable::parse(self.text).map_err(|error| {
            self.fault(
                error.span().map_or(0, |span| span.start),
                format!("{}; write TOML, such as {}", error.message(), self.example),
            )
        })?;
        let mut common = Vec::new();
        let mut groups = Groups::new();
        for (key, value) in table.get_ref() {
            match value.get_ref() {
                DeValue::Table(_) if groups.len() == limits::GROUPS => {
                    return Err(
                        self.fault(key.span().start, format!("more groups than the limit of {}", limits::GROUPS))
                    );
                }
                DeValue::Table(group) => {
                    let entries =
                        group.iter().map(|(key, value)| self.entry(key.get_ref(), key.span().start, value, true));
                    groups.push((Some(key.get_ref().to_string()), entries.collect::<Result<_>>()?));
                }
                _ => common.push(self.entry(key.get_ref(), key.span().start, value, false)?),
            }
        }
        if groups.is_empty() {
            groups.push((None, Vec::new()));
        }
        Ok((common, groups))
    }

    fn entry(&self, key: &str, at: usize, value: &Spanned<DeValue>, in_group: bool) -> Result<Entry> {
        let fault = |problem: String| self.fault(at, problem);
        let known = || self.command.get_arguments().filter(|arg| !["config", "help"].contains(&key_of(arg)));
        let Some(arg) = known().find(|arg| key_of(arg) == key) else {
            let typed: String = key.to_lowercase().chars().take(COMPARED_CHARS).collect();
            let nearest =
                known().map(key_of).min_by_key(|name| strsim::damerau_levenshtein(name, &typed)).unwrap_or_default();
            return Err(fault(format!("unknown key `{key}`; did you mean `{nearest}`?")));
        };
        if in_group && !matches!(arg.get_help_heading(), Some(CASES | "Readahead")) {
            return Err(fault(format!("`{key}` applies to the whole run; move it above the first [group]")));
        }
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |array| &array[..]);
        let texts: Option<Vec<String>> = items.iter().map(|item| scalar(item.get_ref())).collect();
        let texts = texts
            .filter(|texts| !texts.is_empty())
            .ok_or_else(|| fault(format!("`{key}` needs a value, or a list of values; a group is [name]")))?;
        if key != PATHS && texts.iter().flat_map(|text| text.split(',')).count() > limits::CASES {
            return Err(fault(format!("`{key}` has more values than the limit of {}", limits::CASES)));
        }
        let argument = |text: &String| match arg.get_action() {
            _ if key == PATHS => Some(if text.starts_with('-') { format!("./{text}") } else { text.clone() }),
            ArgAction::SetTrue if text.trim().eq_ignore_ascii_case("false") => None,
            ArgAction::SetTrue if text.trim().eq_ignore_ascii_case("true") => Some(format!("--{key}")),
            _ => Some(format!("--{key}={text}")),
        };
        let arguments: Vec<String> = texts.iter().filter_map(argument).collect();
        // Parsed alone first, so that a bad value can be given its line.
        match self.command.clone().try_get_matches_from(&arguments) {
            Ok(matches) => {
                super::lists::check(self.command, &matches).map_err(fault)?;
                Ok(Entry { key: key.into(), arguments })
            }
            Err(error) if error.kind() == ErrorKind::ArgumentConflict => {
                Err(fault(format!("`{key}` takes one value, not a list")))
            }
            Err(error) => Err(fault(format!("bad value for `{key}`: {}", reason(&error)))),
        }
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or(number.as_str().into(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}
