//! The table, the huge pages for fio, and the command lines. Dropping it undoes everything.

use crate::tools::{Kind, Tool, best_of, shell};
use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

pub const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";
const HUGE_PAGES: &str = "/proc/sys/vm/nr_hugepages";
/// 2 MiB each: enough for the largest buffers of the search.
const HUGE_PAGES_FOR_FIO: u64 = 72;
/// pgbench's scale for a table of 2.1 GiB.
const SCALE: u32 = 170;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// The number of huge pages that were reserved before.
struct Reservation(u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        std::fs::write(HUGE_PAGES, self.0.to_string())
            .unwrap_or_else(|error| eprintln!("cannot reset {HUGE_PAGES}: {error}"));
    }
}

pub struct Bench {
    directory: tempfile::TempDir,
    pub tools: String,
    pub data: String,
    /// The table's segments.
    files: Vec<String>,
    _reservation: Reservation,
}

impl Bench {
    pub fn new() -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "the benchmark needs root, to reserve huge pages for fio");
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
        }
        let tools = std::env::var("SEQSCAN_TOOLS").unwrap_or("/opt/seqscan-tools".into()) + "/bin";
        let directory = tempfile::Builder::new()
            .prefix("seqscan-bench-")
            .tempdir_in(std::env::var("SEQSCAN_BENCH_DIR").unwrap_or("/var/tmp".into()))?;
        let root = directory.path().display();
        let binary = std::env::var_os("SEQSCAN_BINARY").unwrap_or(env!("CARGO_BIN_EXE_seqscan").into());
        std::fs::copy(&binary, directory.path().join("seqscan"))
            .with_context(|| format!("cannot copy {}", binary.display()))?;
        println!("Measuring {}", binary.display());
        println!("Loading the table…");
        let (first, _) = shell(&format!(
            "chown 65534 {root}; export PGHOST={root} PGDATABASE=postgres PGUSER=bench
             pg() {{ program=$1; shift; {AS_NOBODY} {tools}/$program \"$@\"; }}
             pg initdb -U bench -A trust --data-checksums {root}/data >&2
             pg pg_ctl -w -D {root}/data -l {root}/log -o \"-k {root} -c listen_addresses=\" start >&2
             trap 'pg pg_ctl -D {root}/data stop >&2' EXIT; trap exit INT TERM HUP
             pg pgbench -iq -I dtgv -s {SCALE} >&2
             pg psql -XAtc \"SELECT pg_relation_filepath('pgbench_accounts')\""
        ))?;
        let data = format!("{root}/data");
        let files = ["", ".1", ".2"].map(|segment| format!("{data}/{}{segment}", first.trim())).into();
        let reservation = Reservation(std::fs::read_to_string(HUGE_PAGES)?.trim().parse()?);
        std::fs::write(HUGE_PAGES, (reservation.0 + HUGE_PAGES_FOR_FIO).to_string())?;
        Ok(Self { directory, tools, data, files, _reservation: reservation })
    }

    pub fn table(&self) -> &str {
        &self.files[0]
    }

    pub fn root(&self) -> std::path::Display<'_> {
        self.directory.path().display()
    }

    /// One pass, like fio's.
    pub fn seqscan(&self, path: &str, flags: &str) -> Tool {
        Tool::new(Kind::Seqscan, format!("{}/seqscan scan {path} --repeat 1 --warmup 0s --json - {flags}", self.root()))
    }

    pub fn scan(&self, flags: &str) -> Tool {
        self.seqscan(&self.files[0], flags)
    }

    /// Without files. Later options override these.
    pub fn bare_fio(&self, options: &str) -> Tool {
        let common = "--readonly --output-format=json --name=scan --thread --file_service_type=sequential";
        Tool::new(Kind::Fio, format!("{}/fio {common} {options}", self.tools))
    }

    pub fn fio(&self, options: &str) -> Tool {
        self.bare_fio(&format!("--filename={} {options}", self.files.join(":")))
    }

    /// The options with the best rate.
    pub fn best_fio(&self, options: impl IntoIterator<Item = String>) -> Result<Tool> {
        best_of(options.into_iter().map(|options| self.fio(&options)), |outcome| outcome.timed.mb_per_s())
    }

    pub fn pg_checksums(&self) -> Tool {
        let evict = format!("for file in {}; do dd if=$file iflag=nocache count=0; done", self.files.join(" "));
        Tool::new(Kind::PgChecksums(evict), format!("{}/pg_checksums --check -D {}", self.tools, self.data))
    }

    pub fn generated(&self, size: &str) -> Result<String> {
        let directory = format!("{}/{size}", self.root());
        shell(&format!("{}/seqscan generate {directory} --size {size}", self.root()))?;
        Ok(directory)
    }

    pub fn small_files(&self, count: u32) -> Result<String> {
        let directory = format!("{}/{count}-files", self.root());
        shell(&format!(
            "[ -d {directory} ] && exit; mkdir {directory}; head -c {} /dev/urandom | split -a 6 -b 8k - {directory}/; sync -f {directory}",
            u64::from(count) * 8192
        ))?;
        Ok(directory)
    }
}
