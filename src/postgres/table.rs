//! Asks a server about itself and about a table, and finds the table's files.

use super::processes::Backend;
use super::psql::{Connector, Session};
use crate::exit::{refusal, refuse};
use crate::units::{KIB, MIB, parse_size};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

const OLDEST_VERSION: u32 = 14;

/// Looked up with the user's search path. Everything after it runs with only the catalog on the path.
const RESOLVE: &str = "SELECT pg_catalog.json_build_array(pg_catalog.to_regclass(:'table')::pg_catalog.oid);";

const DESCRIBE: &str = "
SET search_path = pg_catalog;
WITH RECURSIVE tree(oid) AS (
  SELECT :'oid'::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
SELECT json_build_object(
  'schema', nspname, 'name', relname, 'readable', has_table_privilege(c.oid, 'SELECT'),
  'parts', (SELECT json_agg(json_build_object('oid', p.oid, 'path', pg_relation_filepath(p.oid),
              'heap', p.relkind IN ('r', 'm') AND amname = 'heap' AND p.relpersistence <> 't') ORDER BY p.oid)
            FROM tree JOIN pg_class p USING (oid) LEFT JOIN pg_am ON pg_am.oid = p.relam WHERE p.relkind <> 'p'),
  'settings', (SELECT json_object_agg(lower(name), json_build_object(
                 'value', current_setting(name), 'context', context, 'choices', enumvals, 'unit', unit)) FROM pg_settings),
  'evictor', (SELECT json_build_object('schema', n.nspname, 'function', proname)
              FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
              JOIN pg_depend ON refobjid = pg_extension.oid AND classid = 'pg_proc'::regclass
              JOIN pg_proc ON pg_proc.oid = objid
              WHERE extname = 'pg_buffercache' AND current_setting('is_superuser')::bool
                -- On 18, the function that an upgrade from 17 leaves behind fails.
                AND proname = CASE WHEN current_setting('server_version_num')::int < 180000
                    THEN 'pg_buffercache_evict' ELSE 'pg_buffercache_evict_relation' END))
FROM pg_class c JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE c.oid = :'oid'::oid;";

#[derive(Deserialize)]
pub struct Table {
    pub schema: String,
    pub name: String,
    readable: bool,
    /// The table itself, or its partitions and children.
    parts: Option<Vec<Part>>,
    pub settings: BTreeMap<String, Setting>,
    /// The function of pg_buffercache that can empty shared_buffers, if this role may call one.
    pub evictor: Option<Evictor>,
    #[serde(skip)]
    pub files: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Part {
    oid: String,
    path: Option<String>,
    heap: Option<bool>,
}

#[derive(Deserialize)]
pub struct Setting {
    pub value: String,
    /// When it can change: `user`, `superuser`, `sighup`, `postmaster` and so on.
    context: String,
    pub choices: Option<Vec<String>>,
    unit: Option<String>,
}

impl Setting {
    pub fn is_per_connection(&self) -> bool {
        matches!(self.context.as_str(), "user" | "superuser")
    }

    /// PostgreSQL takes `128kB` but not `128k` or `128 KiB`. A bare number counts its own unit.
    pub fn spelled(&self, value: String) -> String {
        let is_size =
            self.unit.as_ref().is_some_and(|unit| unit.ends_with('B')) && value.ends_with(char::is_alphabetic);
        match parse_size(&value) {
            Ok(bytes) if is_size && bytes.is_multiple_of(MIB) => format!("{}MB", bytes / MIB),
            Ok(bytes) if is_size && bytes.is_multiple_of(KIB) => format!("{}kB", bytes / KIB),
            _ => value,
        }
    }
}

#[derive(Deserialize)]
pub struct Evictor {
    pub schema: String,
    pub function: String,
}

/// Until the first trial nothing has been touched, so a server's objection is a refusal.
pub fn refused(error: anyhow::Error, remedy: &str) -> anyhow::Error {
    if crate::exit::is_refusal(&error) { error } else { refusal!("{error}; {remedy}") }
}

fn greet(session: &mut Session) -> Result<Backend> {
    let remedy = "name the server with -d or PGHOST, and keep any password in ~/.pgpass";
    let version: u32 = session.query("SHOW server_version_num;").map_err(|error| refused(error, remedy))?;
    if version / 10_000 < OLDEST_VERSION {
        refuse!("the server is older than PostgreSQL {OLDEST_VERSION}; use `seqscan bench` on its files");
    }
    Backend::of(session)
}

impl Table {
    pub fn find(connector: &Connector, name: &str) -> Result<Self> {
        let remedy = "write it as in SQL, such as public.orders or '\"Orders\"', and choose the database with -d";
        let mut session = connector.connect(&[("table".into(), name.into())])?;
        let data = greet(&mut session)?.data_directory()?;
        let [Some(oid)]: [Option<String>; 1] = session.query(RESOLVE).map_err(|error| refused(error, remedy))? else {
            refuse!("there is no table {name}; {remedy}");
        };
        let mut table: Self = connector.connect(&[("oid".into(), oid)])?.query(DESCRIBE)?;
        if !table.readable {
            refuse!("permission denied: this role may not read {name}; GRANT SELECT on it, or connect as its owner");
        }
        let files: Option<Vec<_>> = table
            .parts
            .iter()
            .flatten()
            .map(|part| Some(data.join(part.path.as_ref().filter(|_| part.heap == Some(true))?)))
            .collect();
        table.files = files.filter(|files| !files.is_empty()).ok_or_else(|| {
            refusal!("{name} is not stored as heap files, in whole or in part; name a table, a partitioned table or a materialized view")
        })?;
        Ok(table)
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(|setting| setting.value.as_str())
    }

    pub fn major_version(&self) -> u32 {
        self.setting("server_version_num").and_then(|number| number.parse::<u32>().ok()).unwrap_or(0) / 10_000
    }

    /// The psql variables that the queries of a trial use.
    pub fn variables(&self) -> Vec<(String, String)> {
        let oids: Vec<&str> = self.parts.iter().flatten().map(|part| part.oid.as_str()).collect();
        let evictor = self.evictor.as_ref().map(|evictor| ("extension", evictor.schema.clone()));
        let named = [
            ("schema", self.schema.clone()),
            ("name", self.name.clone()),
            ("parts", format!("{{{}}}", oids.join(","))),
        ];
        named.into_iter().chain(evictor).map(|(name, value)| (name.into(), value)).collect()
    }
}
