//! The model disk itself. Every known truth in the other tests rests on it.

use crate::support::disk::Disk;
use crate::support::model::Model;
use crate::support::*;
use std::time::{Duration, Instant};

#[test]
fn its_faults_reach_a_reader_of_the_device() {
    let disk = need!(Disk::build(Some(Model::NEAR), 16, "true"));
    let read = || command(&format!("dd if={} of=/dev/null bs=8k count=1 iflag=direct", disk.device));
    let cache = || sh(&format!("cat {}", disk.sysfs("queue/write_cache").display()));

    let start = Instant::now();
    disk.freeze(Duration::from_millis(300));
    read().succeeds();
    assert!(start.elapsed() >= Duration::from_millis(300));

    disk.change(Model { fails: true, write_through: true, ..Model::NEAR });
    assert_has(&read().exits(1).err, "Input/output error");
    assert_eq!(cache(), "write through");

    disk.change(Model::NEAR);
    read().succeeds();
    assert_eq!(cache(), "write back");
}

/// The arithmetic, with no device and no clock.
mod timing {
    use crate::support::model::timetable::Direction::{self, Read, Write};
    use crate::support::model::timetable::Timetable;
    use crate::support::model::{Freezes, Model};
    use std::ops::Range;

    const PAGE: u64 = 8192;
    const MIB: u64 = 1 << 20;
    /// Enough to fill each disk here.
    const DEEP: usize = 32;

    /// When each request of a sequential load ended.
    struct Load {
        len: u64,
        ends: Vec<f64>,
    }

    impl Load {
        fn run(disk: &mut Timetable, direction: Direction, len: u64, depth: usize, during: Range<f64>) -> Self {
            let mut in_flight = vec![during.start; depth];
            let mut ends = Vec::new();
            loop {
                let next = in_flight.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
                if *next >= during.end {
                    return Self { len, ends };
                }
                *next = disk.transfer(*next, direction, ends.len() as u64 * len, len);
                ends.push(*next);
            }
        }

        /// A deep queue for ten seconds, on a new disk.
        fn full(model: Model, direction: Direction, len: u64) -> Self {
            Self::run(&mut Timetable::new(model), direction, len, DEEP, 0.0..10.0)
        }

        fn iops(&self, during: Range<f64>) -> f64 {
            self.ends.iter().filter(|end| during.contains(end)).count() as f64 / (during.end - during.start)
        }

        fn mb_per_s(&self, during: Range<f64>) -> f64 {
            self.iops(during) * self.len as f64 / 1e6
        }
    }

    /// A count of whole requests is within a hundredth of the rate.
    #[track_caller]
    fn assert_near(figure: f64, truth: f64) {
        assert!((figure - truth).abs() <= 0.01 * truth, "{figure} is not {truth}");
    }

    #[test]
    fn a_deep_queue_gets_the_link_or_the_channels_and_a_lone_request_its_latency() {
        assert_near(Load::full(Model::NEAR, Read, MIB).mb_per_s(0.0..10.0), 200.0);
        assert_near(Load::full(Model { channels: 8, ..Model::NEAR }, Read, PAGE).iops(0.0..10.0), 4000.0);
        assert_near(Timetable::new(Model::NEAR).transfer(0.0, Read, 0, PAGE), 2.04e-3);
        assert_near(Timetable::new(Model::SPINNING).transfer(0.0, Read, MIB, PAGE), 8.18e-3);
        assert_near(Timetable::new(Model { flush_ms: 3.0, ..Model::NEAR }).flush(0.0), 3e-3);
        assert_eq!(Timetable::new(Model::INSTANT).transfer(1.0, Write, 0, MIB), 1.0);
    }

    #[test]
    fn reads_and_writes_share_the_cap_on_iops_and_large_ones_count_as_several() {
        let model = Model { iops: Some(500.0), ..Model::NEAR };
        assert_near(Load::full(model, Read, PAGE).iops(0.0..10.0), 500.0);
        assert_near(Load::full(model, Write, MIB).iops(0.0..10.0), 125.0);
        let mut disk = Timetable::new(model);
        for _ in 0..500 {
            disk.transfer(0.0, Write, 0, PAGE);
        }
        assert_near(disk.transfer(0.0, Read, 0, PAGE), 1.0);
    }

    #[test]
    fn a_window_is_granted_at_once_and_then_waited_out() {
        let load = Load::full(Model { iops: Some(2400.0), iops_window_seconds: Some(1.0), ..Model::NEAR }, Read, PAGE);
        assert_near(load.iops(0.0..10.0), 2400.0);
        assert_near(load.iops(3.0..3.25), 4.0 * 2400.0);
        assert_eq!(load.iops(3.25..4.0), 0.0);
    }

    #[test]
    fn the_caps_on_writes_leave_reads_alone() {
        let model = Model { write_iops: Some(250.0), write_mb_per_s: Some(40.0), ..Model::NEAR };
        assert_near(Load::full(model, Write, PAGE).iops(0.0..10.0), 250.0);
        assert_near(Load::full(model, Write, MIB).mb_per_s(0.0..10.0), 40.0);
        assert_near(Load::full(model, Read, MIB).mb_per_s(0.0..10.0), 200.0);
        let mut disk = Timetable::new(model);
        for _ in 0..250 {
            disk.transfer(0.0, Write, 0, PAGE);
        }
        assert_near(disk.transfer(0.1, Read, 0, PAGE) - 0.1, 2.04e-3);
    }

    #[test]
    fn each_rate_falls_when_its_burst_is_over() {
        let bursting = Model { burst_seconds: 3.0, ..Model::NEAR };
        let load = Load::full(Model { iops: Some(3000.0), lasting_iops: Some(1000.0), ..bursting }, Read, PAGE);
        assert_near(load.iops(0.0..3.0), 3000.0);
        assert_near(load.iops(3.1..10.0), 1000.0);
        let load = Load::full(Model { lasting_mb_per_s: Some(50.0), ..bursting }, Read, MIB / 4);
        assert_near(load.mb_per_s(0.0..3.0), 200.0);
        assert_near(load.mb_per_s(3.1..10.0), 50.0);
        let cached = Model { write_mb_per_s: Some(150.0), lasting_write_mb_per_s: Some(30.0), ..bursting };
        let load = Load::full(cached, Write, MIB / 4);
        assert_near(load.mb_per_s(0.0..3.0), 150.0);
        assert_near(load.mb_per_s(3.1..10.0), 30.0);
    }

    #[test]
    fn rest_earns_credit_at_the_lasting_rate() {
        let model = Model { iops: Some(3000.0), lasting_iops: Some(1000.0), burst_seconds: 3.0, ..Model::NEAR };
        let mut disk = Timetable::new(model);
        Load::run(&mut disk, Read, PAGE, DEEP, 0.0..5.0);
        // Two seconds earn 2,000 requests, which a full load spends in one.
        let load = Load::run(&mut disk, Read, PAGE, DEEP, 7.0..10.0);
        assert_near(load.iops(7.0..7.9), 3000.0);
        assert_near(load.iops(8.1..10.0), 1000.0);
    }

    #[test]
    fn only_the_first_write_of_a_chunk_waits_for_the_allocator() {
        let mut disk = Timetable::new(Model { first_write_ms: 100.0, ..Model::NEAR });
        assert_near(Load::run(&mut disk, Write, 2 * MIB, DEEP, 0.0..30.0).mb_per_s(0.0..30.0), 20.97);
        assert_near(Load::run(&mut disk, Write, MIB, DEEP, 40.0..42.0).mb_per_s(40.0..42.0), 200.0);
    }

    #[test]
    fn only_the_first_read_of_a_block_waits_for_the_snapshot() {
        let mut disk = Timetable::new(Model { first_read_ms: 60.0, channels: 4, ..Model::NEAR });
        assert_near(Load::run(&mut disk, Read, MIB / 2, DEEP, 0.0..20.0).mb_per_s(0.0..20.0), 33.8);
        assert_near(Load::run(&mut disk, Read, MIB / 2, DEEP, 30.0..32.0).mb_per_s(30.0..32.0), 200.0);
    }

    #[test]
    fn nothing_ends_during_a_freeze_and_the_time_is_not_made_up() {
        let model = Model { freezes: Some(Freezes { seconds: 1.0, every_seconds: 3.0 }), ..Model::NEAR };
        let load = Load::full(model, Read, MIB / 4);
        assert_eq!([load.iops(2.0..3.0), load.iops(5.0..6.0)], [0.0, 0.0]);
        assert_near(load.mb_per_s(3.0..5.0), 200.0);
        assert_eq!(Timetable::new(model).flush(2.5), 3.0);
    }

    #[test]
    fn a_freeze_on_demand_happens_once() {
        let mut disk = Timetable::new(Model::NEAR);
        disk.freeze(1.0, 20.0);
        assert_near(disk.transfer(1.5, Read, 0, PAGE) - 21.0, 2.04e-3);
        assert_near(disk.transfer(30.0, Read, 0, PAGE) - 30.0, 2.04e-3);
    }

    #[test]
    fn figures_change_while_it_runs() {
        let mut disk = Timetable::new(Model::NEAR);
        Load::run(&mut disk, Read, PAGE, DEEP, 0.0..1.0);
        disk.change(1.0, Model { channels: 2, ..Model::NEAR });
        assert_near(Load::run(&mut disk, Read, PAGE, DEEP, 1.0..3.0).iops(1.0..3.0), 1000.0);

        // What was read before the cost was set has still to be fetched.
        disk.change(4.0, Model { first_read_ms: 60.0, ..Model::NEAR });
        assert_near(disk.transfer(4.0, Read, 0, PAGE) - 4.0, 62.04e-3);
    }
}
