//! The fio job that reads as a case does, so that a figure can be checked with another tool.

use super::printable;
use crate::analysis::labels::full_label;
use crate::dataset::Dataset;
use crate::exit::refuse;
use crate::settings::{Bounds, Cache, Engine, Hint, Io, Pattern, ReadSettings, Work};
use anyhow::Result;

/// One job for each case, to run one after another.
pub fn job_file<'a>(
    dataset: &Dataset,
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
    let files = files(dataset)?;
    for (number, case) in cases.enumerate() {
        lines.extend([String::new(), format!("; {}", full_label(&case.clone().into())), format!("[case-{number}]")]);
        lines.extend(files.iter().cloned().chain(share(dataset, case, bounds)).chain(options(case)));
        lines.extend(bounds.time.map(|time| format!("runtime={}ms", time.as_millis().max(1))));
    }
    Ok(lines.join("\n") + "\n")
}

fn files(dataset: &Dataset) -> Result<Vec<String>> {
    let whole = dataset.spans.iter().all(|span| span.bytes() == dataset.files[span.file].size);
    if dataset.spans.is_empty() || (!whole && dataset.spans.len() > 1) {
        refuse!("one fio job reads whole files, or one range of one file, and needs some data; name less");
    }
    let line = |span: &crate::dataset::Span| {
        let path = &dataset.files[span.file].path;
        // fio would expand, cut or run these, and has no way to quote them.
        match path.to_str().filter(|name| !name.contains(['$', ';', '#', '\\']) && *name == printable(name.trim())) {
            Some(name) => Ok(format!("filename={}", name.replace(':', "\\:"))),
            None => refuse!("fio cannot take the name {path:?}; scan it through a link with a plainer name"),
        }
    };
    dataset.spans.iter().map(line).collect()
}

/// Which bytes each of fio's jobs reads.
fn share(dataset: &Dataset, case: &ReadSettings, bounds: Bounds) -> Vec<String> {
    let threads = u64::from(case.threads);
    let mut lines = match dataset.spans[..] {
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
            let parts = (threads > 1)
                .then(|| ["size", "offset_increment"].map(|option| format!("{option}={}%", (100 / threads).max(1))));
            [format!("file_service_type={order}")].into_iter().chain(parts.into_iter().flatten()).collect()
        }
    };
    lines.push(format!("numjobs={threads}"));
    lines.extend(case.max_rate.map(|rate| format!("rate={}", rate / threads)));
    lines.extend(bounds.count.map(|runs| {
        format!("io_size={}", (runs.saturating_mul(case.run_length) / threads).max(1).saturating_mul(case.block_size))
    }));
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
    let readahead = format!("; first run: blockdev --setra {} DEVICE", case.readahead.bytes().unwrap_or(0) / 512);
    let optional = [
        (ring, "fixedbufs=1\nregisterfiles=1"),
        (case.engine.is_queued(), &batches),
        (case.auto.depth, "; seqscan searches for the depth, and this is only where it starts"),
        (case.auto.threads, "; seqscan adds readers while the rate rises"),
        (case.sqpoll, "sqthread_poll=1"),
        (case.io == Io::Dontcache, "uncached=1"),
        (case.cache == Cache::Warm, "pre_read=1"),
        (case.io == Io::Direct, "; seqscan's buffers are on huge pages: to match, reserve some and add iomem=mmaphuge"),
        (case.readahead.is_set(), &readahead),
        (case.engine == Engine::TokioUring, "; fio has no async runtime; this is its plain io_uring engine"),
        (case.work != Work::None, "; fio does no page work"),
        (case.prefetch > 0, "; fio has no prefetch window"),
        (matches!(case.cache, Cache::Share(_)), "; fio cannot cache a share of the data; this job starts cold"),
    ];
    lines.extend(optional.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line.to_string()));
    lines
}
