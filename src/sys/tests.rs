//! What both queues promise, on the real kernel.

use super::{Aio, Buffers, Direction, Features, FilePlaces, Queue, Ring, Transfer};
use crate::skip::skipped;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

/// This is more than the queue of a ring with one ready slot holds.
const SLOTS: usize = 20;

fn buffers() -> Buffers {
    Buffers::new(1, SLOTS, 4096, &mut Features::default()).unwrap()
}

fn ring() -> Option<Ring> {
    if let Err(error) = Ring::probe(false) {
        skipped(&error.to_string());
        return None;
    }
    Some(Ring::new(buffers(), 0, FilePlaces::ONE, false, &mut Features::default()).unwrap())
}

/// Makes a system call fail with EPERM on this thread alone.
fn deny(call: libc::c_long) {
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new([(call, vec![])].into(), SeccompAction::Allow, denied, arch).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

/// Fails if `test` spins, and keeps what it denies from the other tests.
fn on_its_own_thread(test: fn()) {
    let (sender, done) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().name(std::thread::current().name().unwrap_or_default().into());
    let run = move || {
        test();
        sender.send(()).ok();
    };
    thread.spawn(run).unwrap();
    done.recv_timeout(Duration::from_secs(60)).unwrap();
}

fn file_of(text: &str) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn read_into_every_slot(queue: &mut impl Queue) {
    for slot in 0..SLOTS {
        queue.push(Transfer { direction: Direction::Read(0), slot, skip: 0, len: 5, file: 0, offset: 0 });
    }
}

fn reads_a_file_that_the_caller_closed(mut queue: impl Queue) {
    queue.set_file(0, &Arc::new(file_of("first"))).unwrap();
    // This one is likely to get the number that the first had.
    let _other = file_of("other");
    read_into_every_slot(&mut queue);
    queue.drain().unwrap();
    for slot in 0..SLOTS {
        assert_eq!(&queue.buffer(slot)[..5], b"first");
    }
}

#[test]
fn a_ring_holds_its_files_open_whether_or_not_it_can_register_them() {
    on_its_own_thread(|| {
        let Some(registering) = ring() else { return };
        reads_a_file_that_the_caller_closed(registering);
        deny(libc::SYS_io_uring_register);
        reads_a_file_that_the_caller_closed(ring().unwrap());
    });
}

#[test]
fn aio_holds_its_files_open() {
    match Aio::new(buffers(), 1) {
        Ok(aio) => reads_a_file_that_the_caller_closed(aio),
        Err(error) => skipped(&error.to_string()),
    }
}

#[test]
fn a_full_ring_that_cannot_submit_gives_the_error() {
    on_its_own_thread(|| {
        let Some(mut ring) = ring() else { return };
        ring.set_file(0, &Arc::new(file_of("first"))).unwrap();
        deny(libc::SYS_io_uring_enter);
        read_into_every_slot(&mut ring);
        assert_eq!(ring.in_flight(), SLOTS);
        assert_eq!(ring.enter(1, None).unwrap_err().raw_os_error(), Some(libc::EPERM));
    });
}
