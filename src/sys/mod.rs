//! The only `unsafe` code: buffers that the kernel writes to, the ring, and a few system calls that
//! no crate wraps. Everything exported is safe to call.

#![allow(unsafe_code)]

mod buffers;
mod calls;
mod features;
mod ring;

pub use buffers::{Buffers, OwnedSlot};
pub use calls::{CacheStat, cachestat, die_with_parent, process_cpu, resident_pages, start_writeback, written_bytes};
pub use features::{Features, retry_while_memory_is_locked};
pub use ring::{Direction, Ring, Transfer, setup_error};
