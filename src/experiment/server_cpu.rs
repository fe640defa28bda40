//! How fast one of the server's processes gets through a table that it never has to wait for.

use super::lab::Lab;
use crate::exit::{self, refuse};
use crate::interrupt::{self, OutOfTime};
use crate::page::DEFAULT_SIZE;
use crate::postgres::load::{self, Shape};
use crate::postgres::scratch::Cluster;
use crate::record::{Case, Role};
use crate::schedule::Effort;
use crate::settings::{QuerySettings, Task};
use crate::units::MIB;
use crate::workload::cached_scan;
use anyhow::Result;
use std::path::Path;
use std::time::Duration;

/// This is larger than most processors' caches, and takes about a second to load.
const TABLE_BYTES: u64 = 128 * MIB;
/// The kernel counts CPU time in hundredths of a second, so this gives it to a few percent.
const TRIAL: Duration = Duration::from_millis(300);
const TRIALS: u64 = 3;
/// All of it takes about three seconds and cannot be made shorter, so it has its own limit in place of a deadline. That
/// is this multiple of its allowance, but no less than this.
const PATIENCE: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(6);
/// A run that can spare less than this is too short of time for it.
const LEAST_ALLOWANCE: Duration = Duration::from_millis(500);

/// Measures on a cluster of its own. That lies with the temporary files, since the volume plays no part in it.
pub fn on_new_cluster(lab: &mut Lab, bindir: &Path) -> Result<()> {
    let allowance = lab.options.allowance.expect("it is a part");
    if allowance < LEAST_ALLOWANCE {
        refuse!("there was no time to run PostgreSQL; raise --budget");
    }
    let ended = interrupt::within(LEAST_PATIENCE.max(PATIENCE * allowance), || {
        let mut cluster = Cluster::create(&std::env::temp_dir(), bindir.into(), TABLE_BYTES, &[])?;
        cluster.usual.insert("fsync".into(), "off".into());
        load::load(&mut cluster, Shape::Plain, TABLE_BYTES, |done| lab.observer.progress(done / 2.0, "loading"))?;
        on_cluster(lab, &cluster)
    });
    interrupt::check()?;
    // Whatever went wrong says nothing about the volume, so it must not end a checkup.
    match ended {
        Ok(()) => Ok(()),
        Err(error) if error.is::<OutOfTime>() => {
            refuse!("a test server took too long to set up; run it again when the machine is quiet")
        }
        Err(error) => refuse!("a test server could not be run ({})", exit::explain(&error, None)),
    }
}

pub fn on_cluster(lab: &mut Lab, cluster: &Cluster) -> Result<()> {
    lab.deadline = None;
    lab.record.cases = vec![Case::new(Role::Server, QuerySettings::new(DEFAULT_SIZE, Task::CachedCount))];
    let measure = &mut |_: &Case, _| cached_scan::measure(&cluster.connector(), TRIAL);
    lab.schedule(measure, |scheduler| scheduler.sweep(Effort::exactly(TRIALS)))
}
