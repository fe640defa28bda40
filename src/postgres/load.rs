//! Fills a scratch cluster's table. The rows are frozen as they are loaded, so no scan has hint bits to set.

use super::scratch::Cluster;
use crate::page::DEFAULT_SIZE;
use crate::settings::Keys;
use crate::units::MIB;
use anyhow::Result;
use std::io::Write;

pub const TABLE: &str = "sample";
/// This makes rows of 128 bytes, about as wide as pgbench's.
const PAYLOAD_CHARS: usize = 95;
const ROWS_PER_PAGE: u64 = 61;
/// The share of a partly ordered key's rows that are in their place.
const IN_ORDER: f64 = 0.8;

/// A table that grows by fallocate(2) gets extents at odd offsets, and ext4 reads a large folio that
/// spans two of them block by block. Where the server can avoid that, the result depends less on luck.
const EXTEND_BY_WRITING: &str = r"
    SELECT 'ALTER SYSTEM SET file_extend_method = write_zeros' FROM pg_settings WHERE name = 'file_extend_method' \gexec";

#[derive(Clone, Copy)]
pub enum Shape {
    Plain,
    /// With an index on each of the `Keys`.
    Keyed,
    /// With a primary key, a counter, and room on each page for new versions of its rows.
    Updated,
}

pub fn rows_in(bytes: u64) -> u64 {
    bytes.div_ceil(DEFAULT_SIZE) * ROWS_PER_PAGE
}

/// The column of a keyed table. Its index has the same name.
pub fn column(keys: Keys) -> &'static str {
    if keys == Keys::Shuffled { "shuffled" } else { "partly_ordered" }
}

/// One of the 64 characters after the space. COPY treats only the backslash specially, so a tilde stands in for it.
fn plain_character(random: u8) -> u8 {
    match b'!' + random % 64 {
        b'\\' => b'~',
        other => other,
    }
}

pub fn load(cluster: &mut Cluster, shape: Shape, bytes: u64, mut progress: impl FnMut(f64)) -> Result<()> {
    let unlogged = [("wal_level", "minimal"), ("max_wal_senders", "0"), ("maintenance_work_mem", "128MB")];
    let unlogged = unlogged.map(|(name, value)| (name.into(), value.into())).into();
    cluster.restart(&unlogged)?;
    cluster.connector().connect(&[])?.run(EXTEND_BY_WRITING)?;
    cluster.restart(&unlogged)?;
    let (columns, indexes) = match shape {
        Shape::Plain => ("(id bigint, payload text)", ""),
        Shape::Keyed => (
            "(shuffled bigint, partly_ordered bigint, payload text)",
            "CREATE INDEX shuffled ON sample (shuffled); CREATE INDEX partly_ordered ON sample (partly_ordered);",
        ),
        Shape::Updated => (
            "(id bigint, updates bigint, payload text) WITH (fillfactor = 95)",
            "ALTER TABLE sample ADD PRIMARY KEY (id);",
        ),
    };
    let mut session = cluster.connector().connect(&[])?;
    session.send(format!("BEGIN; CREATE TABLE {TABLE} {columns}; COPY {TABLE} FROM STDIN (FREEZE);\n").as_bytes())?;
    let rows = rows_in(bytes);
    // A second bigint takes its room from the payload, so that every shape has rows of the same width.
    let skipped_chars = if matches!(shape, Shape::Plain) { 0 } else { size_of::<i64>() };
    let mut random = fastrand::Rng::with_seed(1);
    let mut batch = Vec::new();
    for row in 1..=rows {
        match shape {
            Shape::Plain => write!(batch, "{row}\t")?,
            Shape::Updated => write!(batch, "{row}\t0\t")?,
            Shape::Keyed => {
                let partly = if random.f64() < IN_ORDER { row } else { random.u64(1..=rows) };
                write!(batch, "{}\t{partly}\t", random.u64(1..=rows))?
            }
        }
        let mut payload = [0; PAYLOAD_CHARS];
        random.fill(&mut payload);
        batch.extend(&payload.map(plain_character)[skipped_chars..]);
        batch.push(b'\n');
        if batch.len() >= MIB as usize || row == rows {
            session.send(&batch)?;
            batch.clear();
            progress(row as f64 / rows as f64);
        }
    }
    session.run(&format!("\\.\nCOMMIT; {indexes} ANALYZE {TABLE}; CHECKPOINT;"))?;
    drop(session);
    cluster.restart(&Default::default())
}
