//! One thread's I/O buffers: equal slots in one mapping on transparent huge pages.
//!
//! On a huge page a request is one physical segment instead of one per 4 KiB, which the block layer
//! and a virtual machine's host both handle much faster.

use super::features::Features;
use crate::exit::failed;
use crate::remedy::{Flag, Remedy};
use anyhow::Result;
use memmap2::{Advice, MmapOptions, MmapRaw};
use procfs::process::Process;
use std::rc::Rc;
use std::sync::LazyLock;
use tokio_uring::buf::{IoBuf, IoBufMut};

/// Buffers come in multiples of this, which is a huge page wherever ordinary ones have 4 KiB.
const HUGE_PAGE: usize = 2 << 20;

/// This kernel's own huge page. With pages of 64 KiB it is 512 MiB.
static KERNELS_HUGE_PAGE: LazyLock<usize> = LazyLock::new(|| {
    let stated = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
    stated.ok().and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(HUGE_PAGE)
});

/// Enough for direct I/O on any device.
const SLOT_ALIGNMENT: usize = 4096;

/// The smallest page of any machine, so a write at each such step touches every page.
const SMALLEST_PAGE: usize = 4096;

pub struct Buffers {
    map: MmapRaw,
    /// Where the first huge page starts within the mapping.
    start: usize,
    stride: usize,
    slots: usize,
    ready: usize,
}

impl Buffers {
    /// The memory that `slots` buffers take.
    pub fn footprint(slots: usize, slot_bytes: usize) -> usize {
        (slots * slot_bytes.next_multiple_of(SLOT_ALIGNMENT)).next_multiple_of(HUGE_PAGE)
    }

    /// The first `ready` slots are touched now. The rest take memory only if they come to be used.
    pub fn new(ready: usize, slots: usize, slot_bytes: usize, features: &mut Features) -> Result<Self> {
        let (bytes, touched) = (Self::footprint(slots, slot_bytes), Self::footprint(ready, slot_bytes));
        let mut map = MmapOptions::new().len(bytes + 2 * HUGE_PAGE).map_anon().map_err(|error| {
            let remedies = [
                Flag::Depth.lower(),
                Flag::BlockSize.lower(),
                Flag::Threads.lower(),
                Remedy::plain("free some memory"),
            ];
            failed(format!("cannot allocate the buffers: {error}"), remedies)
        })?;
        // Unadvised margins keep the kernel from merging this range with another thread's.
        let start = HUGE_PAGE - map.as_ptr().addr() % HUGE_PAGE;
        // A kernel without huge pages refuses the advice, which the check below reports.
        let mut huge_pages = check_huge_page_size(*KERNELS_HUGE_PAGE);
        if huge_pages.is_ok() {
            map.advise_range(Advice::HugePage, start, bytes).ok();
        }
        // Page faults belong outside the timed part.
        for offset in (start..start + touched).step_by(SMALLEST_PAGE) {
            map[offset] = 1;
        }
        if huge_pages.is_ok() {
            huge_pages = check_huge_pages(map.as_ptr().addr() + start, touched);
        }
        features.note("huge-pages", huge_pages);
        Ok(Self { map: map.into(), start, stride: slot_bytes.next_multiple_of(SLOT_ALIGNMENT), slots, ready })
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn ready(&self) -> usize {
        self.ready
    }

    pub(super) fn stride(&self) -> usize {
        self.stride
    }

    pub(super) fn address(&self, slot: usize) -> *mut u8 {
        assert!(slot < self.slots);
        self.map.as_mut_ptr().wrapping_add(self.start + slot * self.stride)
    }

    /// The address of `len` bytes that start `skip` bytes into a slot. It panics unless they lie within the slot.
    #[inline]
    pub(super) fn address_within(&self, slot: usize, skip: usize, len: usize) -> *mut u8 {
        // The sum of the two could wrap, so it is never taken.
        assert!(skip <= self.stride && len <= self.stride - skip, "the transfer does not fit its buffer");
        self.address(slot).wrapping_add(skip)
    }

    pub fn slot(&mut self, slot: usize) -> &mut [u8] {
        // SAFETY: the slot lies within the initialised mapping, and `&mut self` excludes other
        // borrows. A queue calls this only for slots that the kernel is not using.
        unsafe { std::slice::from_raw_parts_mut(self.address(slot), self.stride) }
    }

    /// Hands each slot to its own owner, as tokio-uring requires.
    pub fn split(self) -> Vec<OwnedSlot> {
        let buffers = Rc::new(self);
        (0..buffers.slots).map(|slot| OwnedSlot { buffers: Rc::clone(&buffers), slot }).collect()
    }
}

fn check_huge_page_size(bytes: usize) -> Result<(), String> {
    if HUGE_PAGE.is_multiple_of(bytes) {
        return Ok(());
    }
    Err(format!(
        "this kernel's are {} MiB, too large for buffers; its ordinary pages are large too, so little is lost",
        bytes >> 20
    ))
}

fn check_huge_pages(address: usize, bytes: usize) -> Result<(), String> {
    let maps = Process::myself().and_then(|process| process.smaps());
    let maps = maps.map_err(|error| format!("cannot tell, because {error}"))?;
    let mapping = maps.iter().find(|map| (map.address.0..map.address.1).contains(&(address as u64)));
    match mapping.and_then(|map| map.extension.map.get("AnonHugePages")) {
        Some(&huge_bytes) if huge_bytes >= bytes as u64 => Ok(()),
        _ => Err("the buffers are on ordinary pages, which can slow direct reads; set \
                  /sys/kernel/mm/transparent_hugepage/enabled to madvise, or free some memory"
            .into()),
    }
}

pub struct OwnedSlot {
    buffers: Rc<Buffers>,
    slot: usize,
}

// SAFETY: the address stays valid when the slot moves, because the `Rc` keeps the mapping alive,
// and anonymous memory is always initialised.
unsafe impl IoBuf for OwnedSlot {
    fn stable_ptr(&self) -> *const u8 {
        self.buffers.address(self.slot)
    }

    fn bytes_init(&self) -> usize {
        self.buffers.stride
    }

    fn bytes_total(&self) -> usize {
        self.buffers.stride
    }
}

// SAFETY: `split` consumes the buffers and makes one owner per slot, so nothing else can reach it.
unsafe impl IoBufMut for OwnedSlot {
    fn stable_mut_ptr(&mut self) -> *mut u8 {
        self.buffers.address(self.slot)
    }

    unsafe fn set_init(&mut self, _: usize) {}
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "does not fit its buffer")]
    fn a_range_whose_end_wraps_is_refused() {
        let buffers = super::Buffers::new(1, 1, 4096, &mut Default::default()).unwrap();
        assert_eq!(buffers.address_within(0, 4000, 96), buffers.address(0).wrapping_add(4000));
        buffers.address_within(0, usize::MAX, 2);
    }

    #[test]
    fn huge_pages_larger_than_the_buffers_are_not_asked_for() {
        assert!([1, 2].iter().all(|mib| super::check_huge_page_size(mib << 20).is_ok()));
        assert!(super::check_huge_page_size(512 << 20).unwrap_err().contains("512 MiB"));
    }
}
