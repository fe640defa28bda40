//! `pg`: the server's share of the raw speed, and the settings that get the most.

use super::evidence::Rows;
use super::{Findings, curves, words};
use crate::analysis::{against_first, best_of, tied_with};
use crate::record::{Case, Record};
use crate::report::document::{Block, Section};
use crate::settings::Engine;
use crate::stats;
use crate::units::{counted, figure, percent, readahead_text, size_text};

pub fn findings(record: &Record) -> Findings {
    let rows = Rows::new(&record.cases);
    let (servers, raws): (Vec<&Case>, Vec<&Case>) =
        record.cases.iter().partition(|case| case.settings.engine == Engine::Postgres);
    let table = rows
        .rate_table()
        .column("of raw", rows.cells(|case| case.summary.efficiency.map(percent)))
        .column("CPU ms/GB", rows.cpu_cells())
        .column("held by", rows.limit_cells());
    let mut blocks = curves::rate_charts(&rows, &[]);
    blocks.push(Block::Table(rows.with_price(table, record)));

    let server_rows = Rows::new(servers.iter().copied());
    let fetched = |case: &Case| {
        stats::mean(&case.values(|trial| Some(trial.device_bytes? as f64))).map(|bytes| size_text(bytes as u64))
    };
    let gaps = against_first(&servers, Case::rates);
    let evidence = server_rows
        .table()
        .column("vs first", gaps.into_iter().map(|gap| gap.map(words::brief)))
        .column("from storage", server_rows.cells(fetched))
        .column("device request", server_rows.request_cells());
    let mut findings =
        Findings { verdict: Vec::new(), sections: vec![Section::main("The server against raw reads", blocks)] };
    if let Some(best) = best_of(servers.iter().copied()) {
        findings.sections.push(Section::main("What the server read", [Block::Table(evidence)]));
        findings.verdict.extend(best_of(raws).and_then(|raw| headline(record, best, raw)));
        choice(record, &server_rows, best, &mut findings);
        findings.verdict.extend(words::price_sentence(record, &[(best, "PostgreSQL")]));
    }
    findings.sections.push(rows.cpu_section());
    findings
}

fn headline(record: &Record, best: &Case, raw: &Case) -> Option<String> {
    let server = record.server.as_ref()?;
    let rows = best.trials.iter().find_map(|trial| trial.counts.tuples)?;
    Some(format!(
        "PostgreSQL {} counts the {} of {} at {} MB/s, {} of the best raw rate of {} MB/s. It is {}.",
        server.version.split(' ').next()?,
        counted(rows, "row"),
        server.table,
        words::estimate(best.summary.mb_per_s?),
        percent(best.summary.efficiency?),
        figure(raw.rate()?),
        words::held_by(best.summary.limit)
    ))
}

fn choice(record: &Record, servers: &Rows, best: &Case, findings: &mut Findings) {
    let measured = servers.cases.iter().filter(|case| case.rate().is_some()).count();
    if measured < 2 {
        return;
    }
    let mut tied = tied_with(best, &servers.cases);
    // The table shows each case against the first, and the verdict must agree with it.
    let gaps = against_first(&servers.cases, Case::rates);
    let first_is_beaten = gaps.iter().flatten().any(stats::Comparison::faster);
    for (index, (&case, gap)) in servers.cases.iter().zip(&gaps).enumerate() {
        if gap.is_some_and(|gap| gap.slower()) || (index == 0 && first_is_beaten) {
            tied.retain(|&other| !std::ptr::eq(other, case));
        }
    }
    if best.trials.len() < 2 {
        return findings.verdict.push("Telling the settings apart needs --repeat 2 or more.".into());
    }
    if tied.len() == measured {
        let what = if servers
            .cases
            .iter()
            .any(|case| case.settings.server.get("io_method") != best.settings.server.get("io_method"))
        {
            "methods"
        } else {
            "settings"
        };
        let slowest = servers
            .cases
            .iter()
            .filter_map(|case| Some((case, crate::analysis::versus(best, case)?)))
            .max_by(|a, b| a.1.ratio.total_cmp(&b.1.ratio));
        let as_tie = |gap| stats::Comparison { significant: false, ..gap };
        let doubt = slowest.and_then(|(case, gap)| words::to_settle(as_tie(gap), &best.rates(), &case.rates()));
        findings.verdict.push(format!("The {what} tie: no difference between them is significant."));
        return findings.verdict.push(doubt.unwrap_or("There is no reason to change.".into()));
    }
    let others: Vec<String> =
        tied.into_iter().filter(|&case| !std::ptr::eq(case, best)).map(|case| servers.label_of(case).into()).collect();
    let ties = if others.is_empty() {
        String::new()
    } else {
        format!(" It cannot be told from: {}. If you already run one of those, keep it.", words::some_of(&others))
    };
    findings.verdict.push(format!("Fastest: {}.{ties}", servers.label_of(best)));

    let mut lines: Vec<String> = best
        .settings
        .server
        .iter()
        .map(|(name, value)| format!("{name} = '{}'", value.replace('\\', "\\\\").replace('\'', "''")))
        .collect();
    if !best.settings.uses_page_cache() && record.server.as_ref().is_some_and(|server| server.scratch) {
        lines.push("debug_io_direct = 'data'  # PostgreSQL means this for testing, not for production".into());
    }
    if let Some(bytes) = best.settings.readahead.filter(|_| best.settings.sets_readahead) {
        lines.push(format!(
            "# and on the device, a readahead of {}: blockdev --setra {}",
            readahead_text(bytes),
            bytes / 512
        ));
    }
    findings.sections.push(Section::main("For postgresql.conf", (!lines.is_empty()).then_some(Block::Code(lines))));
}
