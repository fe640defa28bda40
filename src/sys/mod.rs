//! The only `unsafe` code: buffers that the kernel writes to, the two queues, and a few system calls that
//! no crate wraps. Everything exported is safe to call.

#![allow(unsafe_code)]

mod aio;
mod buffers;
mod calls;
mod features;
mod queue;
mod ring;

pub use aio::Aio;
pub use buffers::{Buffers, OwnedSlot};
pub use calls::{
    CacheStat, cachestat, die_with_parent, process_cpu, resident_pages, start_writeback, wait_for_writeback,
    written_bytes,
};
pub use features::{Features, may_lock, retry_while_memory_is_locked};
pub use queue::{Direction, Queue, Transfer};
pub use ring::{FilePlaces, Ring, setup_error};

#[cfg(test)]
mod tests;
