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

/// By OID. The current version of a row wins over one that may have been replaced.
fn rows(path: &Path) -> HashMap<u32, Row> {
    let (mut rows, mut buffer) = (HashMap::<u32, Row>::new(), vec![0; DEFAULT_SIZE as usize]);
    let Some(mut file) = path.is_file().then(|| File::open(path).ok()).flatten() else { return rows };
    while file.read_exact(&mut buffer).is_ok() {
        for row in stated_size(&buffer).into_iter().flat_map(|size| buffer.chunks_exact(size)).flat_map(catalog::rows) {
            if row.current || !rows.contains_key(&row.oid) {
                rows.insert(row.oid, row);
            }
        }
    }
    rows
}

fn map_in(directory: &Path) -> HashMap<u32, u32> {
    let (path, mut bytes) = (directory.join("pg_filenode.map"), Vec::new());
    path.is_file().then(|| File::open(path).and_then(|file| file.take(DEFAULT_SIZE).read_to_end(&mut bytes)));
    catalog::mapped(&bytes).collect()
}

fn names_in(directory: &Path, cluster: &Path) -> Option<HashMap<u32, String>> {
    // Every database's catalog lists the shared relations, and the first is always there.
    let shared = directory.ends_with("global");
    let database = cluster.join("base").join(if shared { "1".as_ref() } else { directory.file_name()? });
    let (home, classes) = [directory, &database]
        .into_iter()
        .find_map(|home| Some((home, rows(&home.join(map_in(home).get(&PG_CLASS)?.to_string())))))?;
    // This also shows that the catalog has the layout that is known.
    let schemas = classes.get(&PG_NAMESPACE).filter(|row| row.name == "pg_namespace")?.filenode?;
    let (schemas, map) = (rows(&home.join(schemas.to_string())), map_in(directory));
    let name = |row: &Row| {
        let filenode = row.filenode.filter(|&filenode| filenode != 0 && !shared).or(map.get(&row.oid).copied())?;
        Some((filenode, format!("{}.{}", schemas.get(&row.namespace?)?.name, row.name)))
    };
    Some(classes.values().filter_map(name).collect())
}

impl Names {
    pub fn of(&self, dataset: &Dataset, file: &DataFile) -> Option<String> {
        let (directory, cluster) = (file.path.parent()?, &dataset.clusters[file.cluster? as usize]);
        let filenode = layout::relation_file(file.path.file_name()?)?.filenode;
        let mut known = self.0.lock().ok()?;
        known
            .entry(directory.into())
            .or_insert_with(|| names_in(directory, cluster).unwrap_or_default())
            .get(&filenode)
            .cloned()
    }
}
