//! The words for "cannot tell": why a rule has no answer, and how to get one.

use crate::analysis::rules::{Disturbance, Doubt, LEAST_DATA};
use crate::units::size_text;

/// A clause. `subjects` is a plural, such as `commits and random reads`.
pub fn cause(doubt: &Doubt, subjects: &str) -> String {
    match doubt {
        Doubt::Disturbed(disturbance) => {
            let but = match disturbance {
                Disturbance::BusyCpus => "other programs kept the CPUs busy",
                Disturbance::BusyDisk => "other programs were using the disk",
                Disturbance::CpuQuota => "a CPU quota held the test back",
                Disturbance::OwnCpu => "the CPU was too slow to keep the disk busy",
                Disturbance::Paused => "the whole machine was held up meanwhile",
            };
            format!("{subjects} did not meet the rules, but {but}")
        }
        Doubt::Cached => format!("{subjects} went to memory, not to a disk"),
        Doubt::Unwritten => format!("{subjects} met data that was never written, which the disk does not really read"),
        Doubt::TooLittleData => {
            format!("{subjects} had under {} of data, too little to keep the disk busy", size_text(LEAST_DATA))
        }
        Doubt::NoQueue => {
            format!("{subjects} were slow, but this host allows neither io_uring nor libaio to keep the disk busy")
        }
        Doubt::TooShort => format!("{subjects} were measured too briefly to judge"),
        Doubt::NoRoom => format!("{subjects} had too little free space to be judged"),
        Doubt::CacheAnswers => format!("a cache answers the {subjects}, which is safe only if it has a battery"),
        Doubt::TooClose => format!("{subjects} were too close to the rule, or too unsteady, to call"),
        Doubt::Dipped => format!("{subjects} were much slower for a while in the middle of the run"),
        Doubt::Paused => {
            format!("the volume stood still for long enough to make {subjects} too slow, if that comes again")
        }
        Doubt::NotRepeated => format!("{subjects} were not measured again at the end of the run"),
        Doubt::NotSoaked => format!("{subjects} were not soaked for long enough to show a lasting rate"),
        Doubt::Unsettled => format!("{subjects} fell too late in the soak to know which rate lasts"),
        Doubt::Elsewhere => format!("{subjects} were not measured, since only another device was written to"),
        Doubt::LeftOut(why) => format!("{subjects} were not measured, because {why}"),
        Doubt::Unfinished => format!("the run ended before {subjects} were measured"),
    }
}

/// A sentence, unless the cause holds its own remedy or has none.
pub fn remedy(doubt: &Doubt) -> Option<&'static str> {
    Some(match doubt {
        Doubt::Disturbed(Disturbance::BusyCpus | Disturbance::BusyDisk | Disturbance::Paused) => {
            "Run it again when the machine is quiet."
        }
        Doubt::Disturbed(Disturbance::CpuQuota | Disturbance::OwnCpu) => "Give it more CPU, and run it again.",
        Doubt::Cached => "Run it on a filesystem that has a disk and does direct I/O.",
        Doubt::Unwritten | Doubt::TooLittleData => "Run it in a directory with room for a sample of its own.",
        Doubt::NoRoom => "Run it where a few GiB are free.",
        Doubt::NoQueue => "Allow one of the two, and run it again.",
        Doubt::TooShort | Doubt::NotRepeated => {
            "Run it with the default --budget or more, and without --time or --count."
        }
        Doubt::TooClose | Doubt::Dipped | Doubt::Paused => "Run it again with a longer --budget.",
        Doubt::NotSoaked | Doubt::Unsettled => "Run it again with a longer --soak, and let it finish.",
        Doubt::Elsewhere => "Run a checkup in an empty directory on each device.",
        Doubt::CacheAnswers | Doubt::LeftOut(_) | Doubt::Unfinished => return None,
    })
}
