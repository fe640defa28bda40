//! The fio job that reads as a case does, so that a figure can be checked with another tool.

use super::printable;
use crate::analysis::advice::set_readahead;
use crate::analysis::labels::full_label;
use crate::dataset::{Dataset, Span, total_bytes};
use crate::exit::refuse;
use crate::record::FilesystemFacts;
use crate::settings::{Bounds, Cache, Engine, Hint, Io, Pattern, ReadSettings, Work};
use crate::units::{counted, size_text};
use anyhow::Result;

/// A block is not made smaller than this to fit the data, since direct I/O may need that much.
const SMALLEST_BLOCK: u64 = 4096;
/// A job names about this many files at most, which is within the usual limit on open files.
const MOST_NAMES: u64 = 500;

/// One job for each case, to run one after another.
pub fn job_file<'a>(
    dataset: &Dataset,
    filesystems: &[FilesystemFacts],
    cases: impl Iterator<Item = &'a ReadSettings>,
    bounds: Bounds,
) -> Result<String> {
    let mut lines: Vec<String> = [
        "; Run with: fio --readonly FILE",
        "[global]",
        "allow_file_create=0",
        "thread=1",
        "group_reporting=1",
        "stonewall=1",
    ]
    .map(Into::into)
    .into();

    for (number, case) in cases.enumerate() {
        if case.postgres.is_some() {
            refuse!("fio cannot deal out a table as PostgreSQL does; leave out --postgres or --print-fio");
        }
        lines.extend([String::new(), format!("; {}", full_label(&case.clone().into())), format!("[case-{number}]")]);
        let (case, spans, remarks) = fitted(dataset, case)?;
        let listed = if case.pattern == Pattern::Random { weighted(&spans) } else { spans.clone() };
        lines.extend(remarks);
        lines.extend(files(dataset, &listed)?);
        lines.extend(share(&spans, &case, bounds));
        lines.extend(options(&case));
        if let Some(bytes) = case.readahead.chosen() {
            for filesystem in filesystems {
                lines.push(format!("; first run: {}", printable(&set_readahead(filesystem, bytes))));
            }
        }
        if let Some(time) = bounds.time {
            lines.push(format!("runtime={}ms", time.as_millis().max(1)));
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// fio rejects a file that is smaller than a block. Those are left out, or if all are, the block is made smaller.
fn fitted(dataset: &Dataset, case: &ReadSettings) -> Result<(ReadSettings, Vec<Span>, Vec<String>)> {
    let whole = dataset.spans.iter().all(|span| span.bytes() == dataset.files[span.file].size);
    let largest = dataset.spans.iter().map(Span::bytes).max().unwrap_or(0) / u64::from(case.threads);
    if largest < case.block_size.min(SMALLEST_BLOCK) || (!whole && dataset.spans.len() > 1) {
        refuse!(
            "one fio job reads whole files, or one range of one file, and needs 4 KiB for each thread; name other data"
        );
    }
    let block_size = if largest < case.block_size { 1 << largest.ilog2() } else { case.block_size };
    let (spans, small): (Vec<Span>, Vec<Span>) =
        dataset.spans.iter().partition(|span| span.bytes() >= block_size * u64::from(case.threads));
    let mut remarks = Vec::new();
    if block_size < case.block_size {
        remarks.push("; the block is smaller than seqscan's, so that it fits in the data".into());
    }
    if !small.is_empty() {
        remarks.push(format!(
            "; fio cannot read a file that is smaller than a block: left out {}, {}",
            counted(small.len() as u64, "file"),
            size_text(total_bytes(&small))
        ));
    }
    Ok((ReadSettings { block_size, ..case.clone() }, spans, remarks))
}

/// fio picks each of its files equally often, so a file is named once for each equal share of the data that it has.
fn weighted(spans: &[Span]) -> Vec<Span> {
    let smallest = spans.iter().map(Span::bytes).min().unwrap_or(1);
    let share = smallest.max(total_bytes(spans) / MOST_NAMES);
    let mut named = Vec::new();
    let mut bytes_so_far = 0;
    for span in spans {
        // The running total is rounded, not each file's part, so that the errors do not add up.
        bytes_so_far += span.bytes();
        let names_so_far = (bytes_so_far + share / 2) / share;
        named.resize(names_so_far as usize, *span);
    }
    named
}

fn files(dataset: &Dataset, spans: &[Span]) -> Result<Vec<String>> {
    let line = |span: &Span| {
        let path = &dataset.files[span.file].path;
        // fio would expand, cut or run these, and has no way to quote them.
        match path.to_str().filter(|name| !name.contains(['$', ';', '#', '\\']) && *name == printable(name.trim())) {
            Some(name) => Ok(format!("filename={}", name.replace(':', "\\:"))),
            None => refuse!("fio cannot take the name {path:?}; scan it through a link with a plainer name"),
        }
    };
    spans.iter().map(line).collect()
}

/// Which bytes each of fio's jobs reads.
fn share(spans: &[Span], case: &ReadSettings, bounds: Bounds) -> Vec<String> {
    let threads = u64::from(case.threads);
    let mut lines = match *spans {
        [span] => {
            let part =
                if threads == 1 { span.bytes() } else { span.bytes() / threads / case.block_size * case.block_size };
            vec![format!("offset={}", span.start), format!("size={part}"), format!("offset_increment={part}")]
        }
        _ => {
            let order = if case.pattern == Pattern::Random {
                format!("random:{}", case.run_length)
            } else {
                "sequential".into()
            };
            let mut lines = vec![format!("file_service_type={order}")];
            if threads > 1 {
                let percent = (100 / threads).max(1);
                lines.push(format!("size={percent}%"));
                lines.push(format!("offset_increment={percent}%"));
            }
            lines
        }
    };
    lines.push(format!("numjobs={threads}"));
    if let Some(rate) = case.max_rate {
        lines.push(format!("rate={}", rate / threads));
    }
    let mut runs = bounds.count;
    if runs.is_none() && case.pattern == Pattern::Random && spans.len() > 1 {
        // A file that is named several times must not be read as many times over.
        runs = Some(total_bytes(spans) / case.block_size / case.run_length);
    }
    if let Some(runs) = runs {
        let blocks_each = (runs.saturating_mul(case.run_length) / threads).max(1);
        lines.push(format!("io_size={}", blocks_each.saturating_mul(case.block_size)));
    }
    lines
}

fn options(case: &ReadSettings) -> Vec<String> {
    let fio = case.engine.abilities().fio;
    let ring = fio == "io_uring";
    let engine = if fio == "psync" && case.io == Io::Dontcache { "pvsync2" } else { fio };
    let pattern = match (case.pattern, case.run_length) {
        (Pattern::Sequential, _) => "read".into(),
        (Pattern::Random, 1) => "randread".into(),
        (Pattern::Random, blocks) => format!("randread:{blocks}"),
    };
    // Unless told not to, fio advises the kernel, which doubles or turns off the readahead.
    let advice = if case.hint == Hint::Normal { "0".into() } else { case.hint.to_string() };
    let evicts = case.uses_page_cache() && matches!(case.cache, Cache::Cold | Cache::Share(_));
    let mut lines = vec![
        format!("ioengine={engine}"),
        format!("rw={pattern}"),
        format!("bs={}", case.block_size),
        format!("iodepth={}", case.depth),
        format!("direct={}", u8::from(case.io == Io::Direct)),
        format!("invalidate={}", u8::from(evicts)),
        format!("fadvise_hint={advice}"),
    ];
    let batches = format!("iodepth_batch_submit={0}\niodepth_batch_complete_max={0}", case.depth);

    let optional = [
        (ring, "fixedbufs=1\nregisterfiles=1"),
        (case.engine.is_queued(), &batches),
        (case.auto.depth, "; seqscan searches for the depth, and this is only where it starts"),
        (case.auto.threads, "; seqscan adds readers while the rate rises"),
        (case.sqpoll, "sqthread_poll=1"),
        (case.io == Io::Dontcache, "uncached=1"),
        (case.cache == Cache::Warm, "pre_read=1"),
        (case.io == Io::Direct, "; seqscan's buffers are on huge pages: to match, reserve some and add iomem=mmaphuge"),
        (case.engine == Engine::TokioUring, "; fio has no async runtime; this is its plain io_uring engine"),
        (case.work != Work::None, "; fio does no page work"),
        (case.prefetch > 0, "; fio has no prefetch window"),
        (matches!(case.cache, Cache::Share(_)), "; fio cannot cache a share of the data; this job starts cold"),
    ];
    lines.extend(optional.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line.to_string()));
    lines
}
