//! A real PostgreSQL cluster on a private Unix socket.

use super::{Dir, Run, available, seqscan, sh, tools};
use std::path::{Path, PathBuf};

/// The distribution's PostgreSQL.
pub fn packaged() -> Option<PathBuf> {
    let versions = Path::new("/usr/lib/postgresql")
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path().join("bin"));
    available(versions.filter(|bin| bin.join("initdb").exists()).min(), "Debian's PostgreSQL is not installed")
}

/// PostgreSQL 18, with io_uring.
pub fn eighteen() -> Option<PathBuf> {
    available(Some(tools()).filter(|bin| bin.join("initdb").exists()), "PostgreSQL 18 is not installed")
}

/// The programs of 15 come from Debian, and those of 17 and 18 from conda-forge.
pub fn of_version(version: u32) -> Option<PathBuf> {
    let bin = match version {
        18 => tools(),
        17 => tools().with_file_name("postgresql-17").join("bin"),
        _ => format!("/usr/lib/postgresql/{version}/bin").into(),
    };
    available(Some(bin).filter(|bin| bin.join("initdb").exists()), &format!("PostgreSQL {version} is not installed"))
}

/// Shows as its data directory.
pub struct Cluster {
    pub dir: Dir,
    bin: PathBuf,
    data: String,
}

impl Cluster {
    pub fn start(bin: PathBuf, initdb_flags: &str) -> Self {
        Self::start_in(None, bin, initdb_flags)
    }

    pub fn start_in(parent: Option<String>, bin: PathBuf, initdb_flags: &str) -> Self {
        let dir = Dir::new();
        let data = format!("{}/data", parent.unwrap_or(dir.to_string()));
        let cluster = Self { dir, bin, data };
        let dir = &cluster.dir;
        sh(&format!("mkdir -m 700 {cluster} {dir}/space; [ $(id -u) != 0 ] || chown -R postgres {dir} {cluster}"));
        cluster.tool(&format!("initdb -N -U tester -A trust -E UTF8 --no-locale {initdb_flags} {cluster}"));
        cluster.restart(&format!("listen_addresses=''\nunix_socket_directories='{dir}'\nautovacuum=off"));
        cluster
    }

    /// The command line of one of PostgreSQL's programs, as the cluster's owner.
    pub fn line(&self, line: &str) -> String {
        let user = if rustix::process::geteuid().is_root() {
            "setpriv --reuid=postgres --regid=postgres --clear-groups"
        } else {
            ""
        };
        format!("env PGHOST={} PGUSER=tester PGDATABASE=postgres {user} {}/{line}", self.dir, self.bin.display())
    }

    pub fn tool(&self, line: &str) -> String {
        sh(&self.line(line))
    }

    pub fn sql(&self, sql: &str) -> String {
        self.tool(&format!("psql -XqAt -v ON_ERROR_STOP=1 <<'SQL'\n{sql}\nSQL"))
    }

    pub fn number(&self, sql: &str) -> u64 {
        self.sql(sql).parse().unwrap()
    }

    /// A frozen table with a primary key, all on disk. Returns its first file.
    pub fn table(&self, name: &str, rows: u64) -> String {
        self.sql(&format!(
            "CREATE TABLE {name} AS SELECT generate_series(1, {rows}) AS id, repeat('x', 400) AS filler;
             ALTER TABLE {name} ADD PRIMARY KEY (id); VACUUM (FREEZE, ANALYZE) {name}; CHECKPOINT;"
        ));
        self.file_of(name)
    }

    pub fn file_of(&self, table: &str) -> String {
        format!("{self}/{}", self.sql(&format!("SELECT pg_relation_filepath('{table}')")))
    }

    /// Adds lines to postgresql.conf first.
    pub fn restart(&self, lines: &str) {
        sh(&format!("cat >> {self}/postgresql.conf <<'CONF'\n{lines}\nCONF"));
        let verb = if Path::new(&self.data).join("postmaster.pid").exists() { "restart -m fast" } else { "start" };
        self.tool(&format!("pg_ctl {verb} -w -D {self} -l {}/log", self.dir));
    }

    pub fn stop(&self) {
        self.tool(&format!("pg_ctl stop -m fast -D {self}"));
    }

    pub fn seqscan(&self, arguments: &str) -> Run {
        self.connected(seqscan(arguments))
    }

    pub fn connected(&self, run: Run) -> Run {
        run.env("PGHOST", &*self.dir).env("PGUSER", "tester").env("PGDATABASE", "postgres")
    }
}

impl std::fmt::Display for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.data.fmt(f)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.tool(&format!("pg_ctl stop -m immediate -D {self} || true"));
    }
}
