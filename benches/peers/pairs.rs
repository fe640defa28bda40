//! What is compared with what, and the target for each.

use crate::setup::Bench;
use crate::tools::{Kind, Outcome, Tool, best_of};
use anyhow::Result;
use std::ops::RangeInclusive;

pub struct Pair {
    pub name: &'static str,
    pub ours: Tool,
    pub theirs: Tool,
    pub targets: Vec<Target>,
}

pub struct Target {
    pub figure: &'static str,
    pub of: fn(&Outcome) -> f64,
    pub wanted: RangeInclusive<f64>,
}

fn at_least(ratio: f64, figure: &'static str, of: fn(&Outcome) -> f64) -> Target {
    Target { figure, of, wanted: ratio..=f64::INFINITY }
}

fn at_most(ratio: f64, figure: &'static str, of: fn(&Outcome) -> f64) -> Target {
    Target { figure, of, wanted: 0.0..=ratio }
}

fn rate(ratio: f64) -> Target {
    at_least(ratio, "MB/s", |outcome| outcome.timed.mb_per_s())
}

fn cpu(ratio: f64) -> Target {
    at_most(ratio, "CPU ms/GB", |outcome| outcome.timed.cpu_ms_per_gb())
}

fn reads(ratio: f64) -> Target {
    at_least(ratio, "reads/s", |outcome| outcome.timed.bytes / 8192.0 / outcome.timed.seconds)
}

fn cpu_per_read(ratio: f64) -> Target {
    at_most(ratio, "CPU µs/read", |outcome| outcome.timed.cpu_seconds * 1e6 * 8192.0 / outcome.timed.bytes)
}

fn cat(directory: &str) -> Tool {
    Tool::new(Kind::Cat(directory.into()), format!("sh -c 'cd {directory}; ls | xargs -P2 cat > /dev/null'"))
}

const RANDOM: &str = "--pattern random --block-size 8k --depth 128";
const FIO_RANDOM: &str = "--rw=randread --direct=1 --bs=8k --file_service_type=random";
const WARM_RING: &str = "--cache warm --block-size 8k --depth 32";
const WARM_SYNC: &str = "--cache warm --engine sync";
const FIO_WARM: &str = "--rw=read --bs=8k --invalidate=0";

type Make = fn(&Bench) -> Result<(Tool, Tool, Vec<Target>)>;

pub const ALL: [(&str, Make); 17] = [
    ("cold, no flags against tuned fio", |bench| {
        let sizes = ["128k", "256k", "512k", "1m", "2m"].into_iter();
        let shapes = sizes.flat_map(|size| {
            [8, 16, 32, 64].map(|depth| tuned_ring(&format!("--rw=read --direct=1 --bs={size}"), depth, depth / 4))
        });
        Ok((bench.scan("").warmed_up(), bench.best_fio(shapes)?, vec![rate(1.0), cpu(0.5)]))
    }),
    ("cold, no flags against 8 KiB read(2)", |bench| {
        Ok((bench.scan(""), bench.scan("--engine sync"), vec![rate(1.0), cpu(0.1)]))
    }),
    ("cold, buffered ring against buffered read(2) with large reads", |bench| {
        Ok((
            bench.scan("--io buffered").warmed_up(),
            bench.scan("--engine sync --block-size 512k").warmed_up(),
            vec![rate(0.9)],
        ))
    }),
    ("cold, a user with 8 MiB locked against root", |bench| {
        Ok((bench.scan("").unprivileged(), bench.scan(""), vec![rate(0.95)]))
    }),
    ("cold, no flags against fio's usual recipe", |bench| {
        Ok((
            bench.scan(""),
            bench.fio("--rw=read --ioengine=io_uring --direct=1 --bs=1m --iodepth=32"),
            vec![rate(2.0)],
        ))
    }),
    ("cold, checksums against no work", |bench| Ok((bench.scan("--work checksum"), bench.scan(""), vec![rate(0.97)]))),
    ("cold, checksums against pg_checksums, whole process", |bench| {
        let speed = at_least(2.0, "MB/s", |outcome| outcome.whole.mb_per_s());
        let cpu = at_most(0.15, "CPU ms/GB", |outcome| outcome.whole.cpu_ms_per_gb());
        Ok((bench.seqscan(&bench.data, "--work checksum --forks all"), bench.pg_checksums(), vec![speed, cpu]))
    }),
    ("random 8 KiB direct, depth 128, against tuned fio", |bench| {
        let theirs = bench.best_fio([4, 16, 32, 64].map(|batch| tuned_ring(FIO_RANDOM, 128, batch)))?;
        Ok((bench.scan(RANDOM), theirs, vec![reads(1.05), cpu_per_read(0.8)]))
    }),
    ("random 8 KiB direct, depth 128, against fio pinned to its best CPU", |bench| {
        let on = |cpu: usize| bench.fio(&format!("{} --cpus_allowed={cpu}", tuned_ring(FIO_RANDOM, 128, 16)));
        let field = (0..std::thread::available_parallelism()?.get()).map(on);
        let theirs = best_of(field, |outcome| -outcome.timed.cpu_ms_per_gb())?;
        Ok((bench.scan(RANDOM), theirs, vec![reads(1.0), cpu_per_read(1.0)]))
    }),
    ("warm 8 KiB, uring depth 32 against tuned fio", |bench| {
        bench.scan(WARM_SYNC).run()?;
        Ok((
            bench.scan(WARM_RING),
            bench.best_fio([1, 8, 32].map(|batch| tuned_ring(FIO_WARM, 32, batch)))?,
            vec![rate(1.2)],
        ))
    }),
    ("warm 8 KiB, uring depth 32 against sync", |bench| {
        Ok((bench.scan(WARM_RING), bench.scan(WARM_SYNC), vec![rate(1.2)]))
    }),
    ("warm 8 KiB, sync against fio's psync", |bench| {
        Ok((bench.scan(WARM_SYNC), bench.fio(&format!("{FIO_WARM} --ioengine=psync {FIO_LEAN}")), vec![rate(1.0)]))
    }),
    ("cold, tokio-uring against uring", |bench| {
        Ok((bench.scan("--engine tokio-uring"), bench.scan(""), vec![rate(0.9)]))
    }),
    ("warm checksums, two threads against one", |bench| {
        Ok((
            bench.scan("--cache warm --work checksum --threads 2"),
            bench.scan("--cache warm --work checksum"),
            vec![rate(1.7)],
        ))
    }),
    ("20 GiB against 2 GiB", |bench| {
        // The buffers start at 4 MiB, and the search for a depth doubles them once or twice.
        let targets = vec![at_most(1.05, "peak MiB", |outcome| outcome.peak_mib)];
        Ok((
            bench.seqscan(&bench.generated("20GiB")?, "").within_mib(36.0),
            bench.seqscan(&bench.generated("2GiB")?, ""),
            targets,
        ))
    }),
    ("a cold pass over 100,000 files against the faster of fio and cat, whole process", |bench| {
        let directory = bench.small_files(100_000)?;
        let mut field = vec![cat(&directory)];
        for depth in [32, 128, 512] {
            let reading = format!("--rw=read --direct=1 --bs=8k --ioengine=io_uring --iodepth={depth} --fixedbufs");
            let files = format!("--opendir={directory} --openfiles={} --alloc-size=262144", 2 * depth);
            field.push(bench.bare_fio(&format!("{reading} {files} --invalidate=0 --disk_util=0 {FIO_LEAN}")));
        }
        let speed = at_least(2.0, "MB/s", |outcome| outcome.whole.mb_per_s());
        Ok((bench.seqscan(&directory, ""), best_of(field, speed.of)?, vec![speed]))
    }),
    ("100,000 small files against 10,000, whole process", |bench| {
        let scan = |count| bench.small_files(count).map(|directory| bench.seqscan(&directory, "--engine sync"));
        Ok((scan(100_000)?, scan(10_000)?, vec![at_most(12.0, "seconds", |outcome| outcome.whole.seconds)]))
    }),
];

const FIO_LEAN: &str = "--iomem=mmaphuge --gtod_reduce=1 --fadvise_hint=0";

fn tuned_ring(common: &str, depth: u32, batch: u32) -> String {
    format!(
        "{common} --ioengine=io_uring --iodepth={depth} --fixedbufs --registerfiles --iodepth_batch_submit={batch} \
         --iodepth_batch_complete_min={batch} --iodepth_batch_complete_max={depth} {FIO_LEAN}"
    )
}
