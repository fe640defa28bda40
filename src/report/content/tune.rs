//! `tune`: the settings to use, and the commands that would apply them.

use super::evidence::Rows;
use super::{Findings, curves, words};
use crate::analysis::recommendation::{fastest, names, present_is_good_enough, smallest_good};
use crate::analysis::versus;
use crate::record::{Case, FilesystemFacts, Record};
use crate::report::document::{Block, Section};
use crate::units::{KIB, readahead_text, size_text};

pub fn findings(record: &Record) -> Findings {
    let recommendation = record.recommendation.clone().unwrap_or_default();
    let mut findings = Findings::default();
    match recommendation.readahead {
        Some(bytes) => {
            readahead(record, bytes, recommendation.keep_readahead == Some(true), &mut findings).unwrap_or_default()
        }
        None => findings.verdict.push("No readahead is recommended; see the warnings.".into()),
    }
    let ring = smallest_good(&record.cases, names::RING).filter(|_| recommendation.depth.is_some());
    findings.verdict.push(match ring.and_then(|case| Some((&case.settings, case.summary.mb_per_s?))) {
        Some((settings, rate)) => {
            format!(
                "With io_uring, use {} blocks at depth {}: {} MB/s.",
                size_text(settings.block_size),
                settings.depth,
                words::estimate(rate)
            )
        }
        None => "No block size or depth is recommended; see the warnings.".into(),
    });
    findings.verdict.extend(ring.and_then(|ring| words::price_sentence(record, &[(ring, "io_uring")])));

    let all: Vec<&Case> = record.cases.iter().collect();
    let rows = |name: &str| {
        let mut cases: Vec<&Case> = record.cases.iter().filter(|case| case.is(name) && case.rate().is_some()).collect();
        cases.sort_by_key(|case| (case.settings.readahead, case.settings.block_size, case.settings.depth));
        Some(Rows::new(cases)).filter(|rows| !rows.cases.is_empty())
    };
    let table = |rows: &Rows| {
        let table = rows.rate_table().column("trials", rows.cells(|case| Some(case.trials.len().to_string())));
        Block::Table(table.column("device request", rows.request_cells()))
    };
    for (race, title, is_final) in [
        (names::READAHEAD, "Readahead", true),
        (names::BLOCK_SIZE, "Block size", false),
        (names::RING, "Block size and depth", true),
    ] {
        findings.sections.extend(rows(race).map(|rows| Section {
            detail: !is_final,
            ..Section::main(
                format!("{title}: the finalists, measured afresh"),
                [rows.rate_bars(), table(&rows)].into_iter().chain(rows.in_common()),
            )
        }));
        findings.sections.extend(rows(&names::screening(race)).map(|rows| {
            Section::detail(
                format!("{title}: the screening"),
                curves::rate_charts(&rows, &all).into_iter().chain([table(&rows)]),
            )
        }));
    }
    findings
}

fn readahead(record: &Record, bytes: u64, keep: bool, findings: &mut Findings) -> Option<()> {
    let (present, chosen) = (record.cases.first()?, smallest_good(&record.cases, names::READAHEAD)?);
    let now = present.settings.readahead.map_or("the present values".into(), readahead_text);
    if keep && !present_is_good_enough(&record.cases)? {
        findings.verdict.push(format!(
            "Keep the readahead at {now}: {} led, but {} is not a significant gain. A longer --budget may settle it.",
            readahead_text(bytes),
            words::ratio(versus(chosen, present)?)
        ));
    } else if keep {
        let smaller = (Some(bytes) != present.settings.readahead)
            .then(|| format!(" The smallest that is as good is {}.", readahead_text(bytes)));
        let best = words::estimate(fastest(&record.cases, names::READAHEAD)?.summary.mb_per_s?);
        findings.verdict.push(format!(
            "Keep the readahead at {now}: it is within 5% of the best, {best} MB/s.{}",
            smaller.unwrap_or_default()
        ));
    } else {
        let gain = versus(chosen, present)
            .map(|gain| format!(" For 8 KiB read(2), against {now}, that is {}.", words::effect(gain)));
        findings.verdict.push(format!(
            "Set the readahead to {}, the smallest within 5% of the best.{}",
            readahead_text(bytes),
            gain.unwrap_or_default()
        ));
        let commands = record.machine.filesystems.iter().flat_map(|filesystem| commands(filesystem, bytes)).collect();
        let note = "Nothing has been applied. A running server picks the value up only when it reopens its files.";
        findings.sections.push(Section::main("To apply it", [Block::Code(commands), Block::Text(note.into())]));
    }
    if let [before, after] = record.cases.iter().filter(|case| case.is(names::RANDOM)).collect::<Vec<_>>()[..] {
        let effect = words::effect(versus(after, before)?);
        findings.verdict.push(format!("Random 8 KiB reads at {}, against now: {effect}.", size_text(bytes)));
    }
    Some(())
}

fn commands(filesystem: &FilesystemFacts, bytes: u64) -> Vec<String> {
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let kib = bytes / KIB;
    match &filesystem.devices[..] {
        [disk] if !matches!(filesystem.kind.as_str(), "btrfs" | "fuseblk") => {
            let matcher = match &disk.mapper_name {
                Some(name) => format!("ENV{{DM_NAME}}=={name:?}"),
                None => format!("KERNEL=={:?}", disk.name),
            };
            vec![
                format!("blockdev --setra {} {}", bytes / 512, quoted(&format!("/dev/{}", disk.name))),
                "# To keep it after a reboot, in /etc/udev/rules.d/99-readahead.rules:".into(),
                format!(r#"ACTION=="add|change", SUBSYSTEM=="block", {matcher}, ATTR{{queue/read_ahead_kb}}="{kib}""#),
            ]
        }
        _ => vec![
            format!("# blockdev does not govern {}. Repeat this after each mount:", filesystem.kind),
            format!("echo {kib} > {}", quoted(filesystem.readahead_file.as_deref().unwrap_or_default())),
        ],
    }
}
