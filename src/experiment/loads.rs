//! The settings of the loads that a checkup and a soak hold flat out.

use super::lab::Lab;
use super::reading;
use crate::record::{self, Case, Part, Role};
use crate::settings::{Auto, Engine, Flush, Io, Pattern, ReadSettings, WriteSettings};
use crate::units::MIB;
use crate::volume::Volume;
use crate::workload::place::Place;
use crate::{engine, growth, page};

/// A limiter can fool a search's short probes, so a load has at least this many requests, or bytes, in flight.
/// That meets the rules even at a latency of 80 ms.
const AMPLE_DEPTH: u64 = 256;
const AMPLE_BYTES: u64 = 16 * MIB;
/// The first depth of random writes, as for random reads.
const FIRST_RANDOM_DEPTH: u32 = 32;

pub fn ample_depth(block_size: u64) -> u32 {
    AMPLE_DEPTH.min(AMPLE_BYTES / block_size).max(1) as u32
}

/// The fastest scan, or large reads from as many threads as help where there is no queue.
pub fn fastest_scan(lab: &mut Lab, volume: &Volume) -> ReadSettings {
    if let Some((_, read)) = reading::asynchronous(lab, volume) {
        return read;
    }
    ReadSettings {
        io: if volume.supports(Io::Direct).is_ok() { Io::Direct } else { Io::Buffered },
        block_size: volume.tuned().block_size,
        auto: Auto { threads: true, ..Auto::default() },
        ..ReadSettings::default()
    }
}

/// The growth of a new file, and then large and small overwrites of it, where the filesystem does direct I/O.
pub fn write_cases(lab: &mut Lab, place: &Place) -> Vec<Case> {
    let growth = WriteSettings {
        engine: Engine::Sync,
        io: Io::Buffered,
        block_size: growth::PIECE,
        depth: 1,
        pattern: Pattern::Sequential,
        run_length: 1,
        flush: Flush::After(growth::PIECE),
        directory: place.name(),
    };
    let mut cases = vec![Case::new(Role::Growth, growth.clone())];
    // Some filesystems have blocks that are larger than a page, and take no smaller direct write.
    let page_size = page::DEFAULT_SIZE.max(place.direct_alignment().unwrap_or(0));
    if let Err(why) = place.admit_direct(page_size) {
        lab.leave_out(Part::OVERWRITES, &why);
        return cases;
    }
    let queue = [Engine::Uring, Engine::Libaio].into_iter().find(|&engine| engine::probe(engine, false).is_ok());
    let tuned = record::tuned(&place.facts().devices);
    let overwrites = [
        (Role::LargeWrites, Pattern::Sequential, tuned.block_size, tuned.depth),
        (Role::RandomWrites, Pattern::Random, page_size, FIRST_RANDOM_DEPTH),
    ];
    for (role, pattern, block_size, depth) in overwrites {
        let (engine, depth) = queue.map_or((Engine::Sync, 1), |engine| (engine, depth));
        let settings =
            WriteSettings { engine, io: Io::Direct, block_size, depth, pattern, flush: Flush::None, ..growth.clone() };
        cases.push(Case::new(role, settings));
    }
    cases
}
