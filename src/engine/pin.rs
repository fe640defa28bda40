//! Keeps a reader on the CPU that takes its disk's interrupts, for as long as that CPU has room for it.
//!
//! Elsewhere, the memory of every request would cross between two CPUs' caches, and every wake-up between the CPUs.
//! But a reader that waits for a busy CPU would measure the wait, so it is let go as soon as that shows.

use procfs::FromRead;
use procfs::process::Schedstat;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The first look at the CPU comes early, so that a busy one spoils little of a short trial.
const FIRST_LOOK_NS: u64 = 10_000_000;
const BETWEEN_LOOKS_NS: u64 = 50_000_000;
/// A reader that waits for its CPU for more than this share of the time has a rival there.
const MOST_WAITING: f64 = 0.2;
/// A reader that wants more than this share of its CPU is better off with the interrupts on another.
const MOST_WANTED: f64 = 0.85;

/// The nanoseconds that a thread has run, and has waited for a CPU, by some time of the trial.
#[derive(Clone, Copy)]
struct Look {
    at: u64,
    ran: u64,
    waited: u64,
}

impl Look {
    fn take(at: u64) -> Option<Self> {
        let times = Schedstat::from_file("/proc/thread-self/schedstat").ok()?;
        Some(Self { at, ran: times.sum_exec_runtime, waited: times.run_delay })
    }

    fn had_room_since(self, before: Self) -> bool {
        let share = |nanoseconds: u64| nanoseconds as f64 / (self.at - before.at) as f64;
        let waiting = share(self.waited - before.waited);
        waiting <= MOST_WAITING && waiting + share(self.ran - before.ran) <= MOST_WANTED
    }
}

/// Dropping it gives the thread its CPUs back.
pub struct Pin {
    allowed: CpuSet,
    /// `None` until the trial has begun.
    last: Option<Look>,
    next_look: u64,
}

impl Pin {
    /// Moves this thread to `cpu`. `None` if it may not run there, has no other CPU, or could not tell a busy one.
    pub fn to(cpu: usize) -> Option<Self> {
        let allowed = sched_getaffinity(None).ok()?;
        if cpu >= CpuSet::MAX_CPU || !allowed.is_set(cpu) || allowed.count() == 1 {
            return None;
        }
        Look::take(0)?;
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).ok()?;
        Some(Self { allowed, last: None, next_look: 0 })
    }

    /// Whether the reader should stay, at `now` of its trial.
    #[inline]
    pub fn holds(&mut self, now: u64) -> bool {
        if now < self.next_look {
            return true;
        }
        let Some(look) = Look::take(now) else { return false };
        let Some(last) = self.last.replace(look) else {
            self.next_look = now + FIRST_LOOK_NS;
            return true;
        };
        self.next_look = now + BETWEEN_LOOKS_NS;
        look.had_room_since(last)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        sched_setaffinity(None, &self.allowed).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_stays_only_on_a_cpu_with_room() {
        let before = Look { at: 100, ran: 7, waited: 3 };
        let stays = |ran: u64, waited: u64| Look { at: 200, ran: 7 + ran, waited: 3 + waited }.had_room_since(before);
        assert!(stays(45, 5));
        assert!(!stays(10, 40));
        assert!(!stays(90, 0));
    }

    #[test]
    fn a_reader_that_fills_its_cpu_is_let_go_and_gets_its_cpus_back() {
        let test = || {
            let allowed = sched_getaffinity(None).unwrap();
            if allowed.count() < 2 {
                return crate::skip::skipped("it needs two CPUs");
            }
            let cpu = (0..CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
            assert!(Pin::to(cpu + 1).is_none());
            let mut pin = Pin::to(cpu).unwrap();
            assert_eq!(rustix::thread::sched_getcpu(), cpu);
            assert!(pin.holds(0) && pin.holds(FIRST_LOOK_NS - 1));
            while Look::take(0).unwrap().ran < pin.last.unwrap().ran + FIRST_LOOK_NS {}
            assert!(!pin.holds(FIRST_LOOK_NS));
            drop(pin);
            assert_eq!(sched_getaffinity(None).unwrap(), allowed);
        };
        std::thread::spawn(test).join().unwrap();
    }
}
