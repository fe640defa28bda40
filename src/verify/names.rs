//! Names the relation that a damaged file belongs to, from the catalogs on disk. A relation made since the last
//! checkpoint may not be there yet.

use crate::dataset::{DataFile, Dataset, layout};
use crate::page::catalog::{self, PG_CLASS, PG_NAMESPACE, Row};
use crate::page::{DEFAULT_SIZE, stated_size};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// For each directory that has been asked about, the name of each filenode.
#[derive(Default)]
pub struct Names(Mutex<HashMap<PathBuf, HashMap<u32, String>>>);

/// Opens only a regular file, since opening a pipe could wait for ever.
fn open_regular(path: &Path) -> Option<File> {
    if path.is_file() { File::open(path).ok() } else { None }
}

/// The rows of a catalog, by OID. The current version of a row wins over one that may have been replaced.
fn rows(path: &Path) -> HashMap<u32, Row> {
    let mut rows = HashMap::new();
    let Some(mut file) = open_regular(path) else { return rows };
    let mut buffer = vec![0; DEFAULT_SIZE as usize];
    while file.read_exact(&mut buffer).is_ok() {
        let Some(page_size) = stated_size(&buffer) else { continue };
        for row in buffer.chunks_exact(page_size).flat_map(catalog::rows) {
            if row.current || !rows.contains_key(&row.oid) {
                rows.insert(row.oid, row);
            }
        }
    }
    rows
}

/// The filenodes, by OID, of the catalogs that `pg_class` gives none for. `pg_class` itself is one of them.
fn mapped_filenodes(directory: &Path) -> HashMap<u32, u32> {
    let mut bytes = Vec::new();
    if let Some(file) = open_regular(&directory.join("pg_filenode.map")) {
        file.take(DEFAULT_SIZE).read_to_end(&mut bytes).ok();
    }
    catalog::mapped(&bytes).collect()
}

/// The rows of `pg_class`, if this directory holds it.
fn classes_in(directory: &Path) -> Option<HashMap<u32, Row>> {
    let filenode = *mapped_filenodes(directory).get(&PG_CLASS)?;
    Some(rows(&directory.join(filenode.to_string())))
}

/// The name of each filenode in a directory, with its schema.
fn names_in(directory: &Path, cluster: &Path) -> Option<HashMap<u32, String>> {
    // Every database's catalog lists the shared relations, and the first database is always there.
    let shared = directory.ends_with("global");
    let database = cluster.join("base").join(if shared { "1".as_ref() } else { directory.file_name()? });
    // A directory in another tablespace has no catalogs, so those of its database are used.
    let (home, classes) = match classes_in(directory) {
        Some(classes) => (directory, classes),
        None => (database.as_path(), classes_in(&database)?),
    };
    // Finding the expected name also shows that the catalog has the layout that is known.
    let namespace = classes.get(&PG_NAMESPACE).filter(|row| row.name == "pg_namespace")?;
    let schemas = rows(&home.join(namespace.filenode?.to_string()));
    let mapped = mapped_filenodes(directory);

    let mut names = HashMap::new();
    for row in classes.values() {
        let filenode = match row.filenode {
            Some(filenode) if filenode != 0 && !shared => Some(filenode),
            _ => mapped.get(&row.oid).copied(),
        };
        let schema = row.namespace.and_then(|oid| schemas.get(&oid));
        if let (Some(filenode), Some(schema)) = (filenode, schema) {
            names.insert(filenode, format!("{}.{}", schema.name, row.name));
        }
    }
    Some(names)
}

impl Names {
    pub fn of(&self, dataset: &Dataset, file: &DataFile) -> Option<String> {
        let directory = file.path.parent()?;
        let cluster = &dataset.clusters[file.cluster? as usize];
        let filenode = layout::relation_file(file.path.file_name()?)?.filenode;
        let mut known = self.0.lock().ok()?;
        let names = known.entry(directory.into()).or_insert_with(|| names_in(directory, cluster).unwrap_or_default());
        names.get(&filenode).cloned()
    }
}
