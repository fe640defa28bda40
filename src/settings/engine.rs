//! The engines, and what each can do. Everything else asks this table.

use super::choices::{Io, choice};
use crate::limits;

choice!(Engine { Sync, Uring, TokioUring, Libaio });

pub struct Abilities {
    /// Its name in reports.
    pub label: &'static str,
    /// The most requests that it can keep in flight.
    pub most_depth: u32,
    /// The ways of doing I/O that it has. The first is its default.
    pub io: &'static [Io],
    pub sqpoll: bool,
    pub writes: bool,
    /// Whether it refills its queue from spare buffers before it turns to page work.
    pub spare_buffers: bool,
    /// The descriptors that a reader takes for itself, and for each open file. A queue may hold a second file for each place.
    pub descriptors: (u64, u64),
    /// fio's nearest engine.
    pub fio: &'static str,
}

impl Engine {
    pub const fn abilities(self) -> Abilities {
        match self {
            Self::Sync => Abilities {
                label: "read(2)",
                most_depth: 1,
                io: &[Io::Buffered, Io::Direct, Io::Dontcache],
                sqpoll: false,
                writes: true,
                spare_buffers: false,
                descriptors: (2, 1),
                fio: "psync",
            },
            Self::Uring => Abilities {
                label: "io_uring",
                most_depth: limits::DEPTH,
                io: &[Io::Direct, Io::Buffered, Io::Dontcache],
                sqpoll: true,
                writes: true,
                spare_buffers: true,
                descriptors: (2, 1),
                fio: "io_uring",
            },
            Self::TokioUring => Abilities {
                label: "tokio-uring",
                // It silently drops the fixed buffers beyond this many.
                most_depth: 1024,
                io: &[Io::Direct, Io::Buffered],
                sqpoll: false,
                writes: false,
                spare_buffers: false,
                descriptors: (8, 2),
                fio: "io_uring",
            },
            Self::Libaio => Abilities {
                label: "libaio",
                most_depth: limits::DEPTH,
                // A buffered read would block in the call that submits it.
                io: &[Io::Direct],
                sqpoll: false,
                writes: false,
                spare_buffers: true,
                descriptors: (2, 2),
                fio: "libaio",
            },
        }
    }

    pub const fn is_queued(self) -> bool {
        self.abilities().most_depth > 1
    }
}
