//! One suite for every engine and I/O mode, on real files.

use super::*;
use crate::page::heap;
use crate::settings::{Io, Pattern, Work};
use clap::ValueEnum;
use std::io;
use std::sync::atomic::AtomicUsize;

const PAGE: usize = 8192;
/// An empty file, a single page, and lengths that no block size divides.
const PAGES: [usize; 6] = [0, 1, 37, 64, 5, 101];
const TAIL: usize = 100;

struct Fixture {
    directory: tempfile::TempDir,
    dataset: Dataset,
    rules: PageRules,
}

type Tamper<'a> = &'a (dyn Fn(usize) -> io::Result<usize> + Sync);

impl Fixture {
    fn new() -> Self {
        // /tmp is often tmpfs, which has no real direct I/O.
        let directory = tempfile::tempdir_in("/var/tmp").unwrap();
        for (number, pages) in PAGES.into_iter().enumerate() {
            let mut bytes = vec![0; pages * PAGE + if pages == 5 { TAIL } else { 0 }];
            for (page, block) in bytes.chunks_exact_mut(PAGE).zip(0..) {
                heap::fill(page, block, &mut fastrand::Rng::with_seed(block.into()));
            }
            std::fs::write(directory.path().join(number.to_string()), bytes).unwrap();
        }
        let mut dataset = Dataset::list(&[directory.path().into()], crate::settings::Forks::Main).unwrap();
        Self { directory, rules: PageRules::of(&mut dataset).unwrap(), dataset }
    }

    fn read(&self, settings: &ReadSettings, file_slots: usize, tamper: Option<Tamper>) -> Result<Trial> {
        let job = Job {
            dataset: &self.dataset,
            // As if the files lay on two devices, one of which may widen its window.
            lanes: [(&self.dataset.spans[..2], 1), (&self.dataset.spans[2..], 2)]
                .map(|(spans, growth)| Lane {
                    name: "",
                    blocks: Blocks::new(spans, settings.block_size),
                    count: None,
                    depth: settings.depth,
                    most_depth: settings.engine.abilities().most_depth.min(growth * settings.depth),
                })
                .into(),
            settings,
            bounds: Bounds::default(),
            seed: 1,
            alignment: if settings.io == Io::Direct { 4096 } else { 1 },
            prefetch_step: 1 << 16,
            pin_to: None,
            file_slots,
            pages: Some(&self.rules),
            gauge: None,
            tamper,
        };
        run(&job, &Counters::new(&[]), |_| ())
    }

    /// Every engine in every mode that it has, in both patterns and on one thread or three.
    fn ways(&self) -> Vec<ReadSettings> {
        let dontcache = self.dataset.files[1].takes_dontcache();
        if !dontcache {
            crate::skip::skipped("dontcache: this kernel or filesystem lacks it");
        }
        let mut ways = Vec::new();
        let engines = Engine::value_variants().iter().flat_map(|&engine| [(engine, false), (engine, true)]);
        for (engine, sqpoll) in engines.filter(|(engine, sqpoll)| engine.abilities().sqpoll || !sqpoll) {
            let depth = engine.abilities().most_depth.min(5);
            for io in
                [Io::Buffered, Io::Direct, Io::Dontcache].into_iter().filter(|&io| io != Io::Dontcache || dontcache)
            {
                for (pattern, threads, blocks) in
                    [(Pattern::Sequential, 1, 3), (Pattern::Sequential, 3, 16), (Pattern::Random, 3, 2)]
                {
                    let prefetch = if io == Io::Buffered && threads > 1 { 1 << 17 } else { 0 };
                    let (block_size, work) = (blocks * PAGE as u64, Work::Count);
                    ways.push(ReadSettings {
                        engine,
                        depth,
                        sqpoll,
                        io,
                        pattern,
                        threads,
                        block_size,
                        prefetch,
                        work,
                        run_length: 3,
                        ..ReadSettings::default()
                    });
                }
            }
        }
        ways.retain(|way| way.validate().is_ok());
        ways
    }

    /// The checksums hold only if each byte landed at its place in the buffer.
    fn assert_every_way_reads_everything(&self, file_slots: usize, tamper: Option<Tamper>) {
        let pages = PAGES.iter().sum::<usize>() as u64;
        for way in self.ways() {
            let trial = self.read(&way, file_slots, tamper).unwrap();
            let counts = trial.pages().unwrap();
            assert_eq!(
                (
                    trial.bytes,
                    counts.checksummed_pages,
                    counts.tuples,
                    counts.bad_pages,
                    counts.unverified_pages,
                    trial.data().unwrap().changed_files
                ),
                (pages * PAGE as u64 + TAIL as u64, Some(pages), Some(16 * pages), Some(0), Some(1), 0),
                "{way:?}"
            );
        }
    }
}

#[test]
fn totals_are_exact() {
    Fixture::new().assert_every_way_reads_everything(64, None);
}

#[test]
fn totals_are_exact_with_two_open_files() {
    Fixture::new().assert_every_way_reads_everything(2, None);
}

#[test]
fn short_reads_and_retryable_errors_lose_nothing() {
    let calls = AtomicUsize::new(0);
    let tamper = |bytes: usize| match calls.fetch_add(1, Ordering::Relaxed) % 7 {
        0 => Err(io::Error::from_raw_os_error(libc::EINTR)),
        3 => Err(io::Error::from_raw_os_error(libc::EAGAIN)),
        turn => Ok(bytes.min(4096 * turn)),
    };
    Fixture::new().assert_every_way_reads_everything(64, Some(&tamper));
    assert!(calls.into_inner() > 1000);
}

#[test]
fn a_read_error_names_the_file_and_the_offset() {
    let fixture = Fixture::new();
    let tamper =
        |bytes: usize| if bytes % PAGE == TAIL { Err(io::Error::from_raw_os_error(libc::EIO)) } else { Ok(bytes) };
    for way in fixture.ways() {
        let message = format!("{:#}", fixture.read(&way, 64, Some(&tamper)).unwrap_err());
        let offset = 5 * PAGE as u64 / way.block_size * way.block_size;
        assert!(message.contains(&format!("/4 at offset {offset} ")), "{message} for {way:?}");
    }
}

#[test]
fn files_that_shrink_grow_or_vanish_give_what_was_read() {
    let fixture = Fixture::new();
    let resize = |name, bytes| {
        std::fs::File::options().write(true).open(fixture.directory.path().join(name)).unwrap().set_len(bytes)
    };
    resize("2", 10 * PAGE as u64 + 7).unwrap();
    resize("4", 1 << 20).unwrap();
    std::fs::remove_file(fixture.directory.path().join("3")).unwrap();
    for way in fixture.ways() {
        let trial = fixture.read(&way, 64, None).unwrap();
        let expected = ((1 + 10 + 5 + 101) * PAGE + 7 + TAIL) as u64;
        assert_eq!(
            (trial.bytes, trial.pages().unwrap().bad_pages, trial.data().unwrap().changed_files),
            (expected, Some(0), 3),
            "{way:?}"
        );
    }
}

#[test]
fn a_file_that_changes_while_it_is_open_is_counted() {
    let fixture = Fixture::new();
    let path = |name: &str| fixture.directory.path().join(name);
    let changed = std::sync::Once::new();
    let change = |bytes: usize| {
        changed.call_once(|| {
            std::fs::File::options().write(true).open(path("2")).unwrap().set_len(1 << 24).unwrap();
            std::fs::remove_file(path("3")).unwrap();
        });
        Ok(bytes)
    };
    let trial = fixture.read(&ReadSettings::default(), 64, Some(&change)).unwrap();
    assert_eq!(trial.data().unwrap().changed_files, 2);
}
