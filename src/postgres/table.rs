//! Asks a server about a table or an index: its files, and the query that reads them all.

use super::processes::Backend;
use super::psql::{Connector, NO_TIMEOUTS, Session};
use super::setting::{self, Setting};
use crate::exit::{self, refusal, refuse};
use crate::record::{Relation, RelationKind, ServerFacts};
use crate::settings::{COMBINE_CAP, QuerySettings};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

const OLDEST_VERSION: u32 = 14;
/// `server_version_num` is the major version times this, plus the minor one.
const PER_MAJOR_VERSION: u32 = 10_000;
/// To fetch whole rows takes much CPU, which is not worth it for TOAST data under one part in this many.
const NEGLIGIBLE_TOAST: u64 = 100;

/// The name is looked up with the user's search path. Everything after it runs with only the catalog on the path.
const RESOLVE: &str = "SELECT pg_catalog.json_build_array(pg_catalog.to_regclass(:'table')::pg_catalog.oid);";

const DESCRIBE: &str = r"
    SET search_path = pg_catalog;
    WITH RECURSIVE tree(oid) AS (
        SELECT :'oid'::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid),
    own AS (SELECT p.oid, relkind, reltoastrelid FROM tree JOIN pg_class p USING (oid) WHERE relkind <> 'p'),
    parts(oid, kind, attached) AS (
        SELECT oid, CASE relkind WHEN 'i' THEN 'index' WHEN 't' THEN 'toast' ELSE 'heap' END, false FROM own
        UNION ALL SELECT reltoastrelid, 'toast', true FROM own WHERE reltoastrelid <> 0
        UNION ALL SELECT indexrelid, 'toast-index', true FROM own JOIN pg_index ON indrelid = reltoastrelid)
    SELECT json_build_object(
        'schema', nspname, 'name', c.relname, 'readable', has_table_privilege(coalesce(indrelid, c.oid), 'SELECT'),
        'parts', (SELECT coalesce(json_agg(json_build_object(
                'oid', p.oid, 'name', p.oid::regclass::text, 'kind', kind, 'attached', attached,
                'path', pg_relation_filepath(p.oid), 'bytes', coalesce(pg_relation_size(p.oid), 0),
                'stored', coalesce(p.relpersistence <> 't' AND (p.relkind = 'i' OR p.relkind IN ('r', 'm', 't') AND amname = 'heap'), false),
                'tablespace', spcname, 'options', coalesce(spcoptions, '{}')) ORDER BY attached, p.oid), '[]')
            FROM parts JOIN pg_class p USING (oid) LEFT JOIN pg_am ON pg_am.oid = p.relam
            JOIN pg_database ON datname = current_database()
            JOIN pg_tablespace s ON s.oid = coalesce(nullif(p.reltablespace, 0), dattablespace)),
        'count', format('SELECT count(*) FROM %s', c.oid::regclass),
        -- A whole row is put together from all its values, which fetches them but does not decompress them.
        'whole_rows', format('SELECT count(whole.*) FROM %s whole', c.oid::regclass),
        'walk', (SELECT format('SELECT count(*) FROM (SELECT FROM ONLY %s %s ORDER BY %s) entries',
                indrelid::regclass, 'WHERE ' || pg_get_expr(indpred, indrelid),
                (SELECT string_agg(pg_get_indexdef(c.oid, key, false)
                    || CASE indoption[key - 1] & 1 WHEN 1 THEN ' DESC' ELSE '' END
                    || CASE indoption[key - 1] & 2 WHEN 2 THEN ' NULLS FIRST' ELSE ' NULLS LAST' END, ', ' ORDER BY key)
                 FROM generate_series(1, indnkeyatts) key))
            FROM pg_class heap, pg_am
            WHERE heap.oid = indrelid AND heap.relallvisible >= 0.9 * greatest(heap.relpages, 1)
                AND pg_am.oid = c.relam AND amname = 'btree' AND indexprs IS NULL),
        'prewarm', (SELECT format('SELECT %s.pg_prewarm(%L, ''buffer'')', extnamespace::regnamespace, c.oid::regclass)
            FROM pg_extension WHERE extname = 'pg_prewarm'),
        'evictor', (SELECT json_build_object('schema', n.nspname, 'function', proname)
            FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
            JOIN pg_depend ON refobjid = pg_extension.oid AND classid = 'pg_proc'::regclass
            JOIN pg_proc ON pg_proc.oid = objid
            WHERE extname = 'pg_buffercache' AND current_setting('is_superuser')::bool
                -- On 18, the function that an upgrade from 17 leaves behind fails.
                AND proname = CASE WHEN current_setting('server_version_num')::int < 180000
                    THEN 'pg_buffercache_evict' ELSE 'pg_buffercache_evict_relation' END))
    FROM pg_class c JOIN pg_namespace ON pg_namespace.oid = relnamespace LEFT JOIN pg_index ON indexrelid = c.oid
    WHERE c.oid = :'oid'::oid;";

#[derive(Deserialize)]
struct Description {
    schema: String,
    name: String,
    readable: bool,
    parts: Vec<Part>,
    // The queries that could read it. The server writes them, and quotes the names in them.
    count: String,
    whole_rows: String,
    walk: Option<String>,
    prewarm: Option<String>,
    evictor: Option<Evictor>,
}

#[derive(Deserialize)]
struct Part {
    oid: String,
    #[serde(flatten)]
    relation: Relation,
    /// Whether it only belongs to what was named, as TOAST does.
    attached: bool,
    stored: bool,
    tablespace: String,
    /// The tablespace's own settings, each as `name=value`.
    options: Vec<String>,
}

#[derive(Deserialize)]
pub struct Evictor {
    pub schema: String,
    pub function: String,
}

/// How a query makes the server read all of a relation.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Heap,
    HeapAndToast,
    IndexOnly,
    Prewarm,
}

pub struct Table {
    pub schema: String,
    pub name: String,
    /// The table itself, or its partitions and children, then their TOAST.
    parts: Vec<Part>,
    pub files: Vec<PathBuf>,
    pub access: Access,
    query: String,
    pub settings: BTreeMap<String, Setting>,
    /// The function of pg_buffercache that can empty shared_buffers, if this role may call one.
    pub evictor: Option<Evictor>,
}

/// Until the first trial nothing has been touched, so a server's objection is a refusal. A server that has gone away
/// has a remedy of its own.
pub fn refused(error: anyhow::Error, remedy: &str) -> anyhow::Error {
    if exit::is_foreseen(&error) { error } else { refusal!("{error}; {remedy}") }
}

fn greet(session: &mut Session) -> Result<Backend> {
    let remedy = "name the server with -d or PGHOST, and keep any password in ~/.pgpass";
    let version: u32 = session.query("SHOW server_version_num;").map_err(|error| refusal!("{error}; {remedy}"))?;
    if version / PER_MAJOR_VERSION < OLDEST_VERSION {
        refuse!("the server is older than PostgreSQL {OLDEST_VERSION}; use `seqscan bench` on its files");
    }
    Backend::of(session)
}

impl Table {
    pub fn find(connector: &Connector, name: &str) -> Result<Self> {
        let remedy = "write it as in SQL, such as public.orders or '\"Orders\"', and choose the database with -d";
        let mut session = connector.connect(&[("table".into(), name.into())])?;
        let data = greet(&mut session)?.data_directory()?;
        session.run(NO_TIMEOUTS)?;
        let settings = setting::all(&mut session)?;
        let [Some(oid)]: [Option<String>; 1] = session.query(RESOLVE).map_err(|error| refused(error, remedy))? else {
            refuse!("there is no table {name}; {remedy}");
        };
        let mut session = connector.connect(&[("oid".into(), oid)])?;
        session.run(NO_TIMEOUTS)?;
        let found: Description =
            session.query(DESCRIBE).map_err(|error| refused(error, "try again when nothing holds a lock on it"))?;
        if !found.readable {
            refuse!("permission denied: this role may not read {name}; GRANT SELECT on it, or connect as its owner");
        }
        let mut parts = found.parts;
        if parts.is_empty() || parts.iter().any(|part| !part.stored) {
            refuse!(
                "{name} is not stored as heap files, in whole or in part; name a table, a materialized view, or an index that is not partitioned"
            );
        }
        let all_bytes: u64 = parts.iter().map(|part| part.relation.bytes).sum();
        let toast = parts.iter().filter(|part| part.attached && part.relation.kind == RelationKind::Toast);
        let toast_bytes: u64 = toast.map(|part| part.relation.bytes).sum();
        let (access, query) = match (parts[0].relation.kind, found.walk, found.prewarm) {
            // The planner cannot be made to use one particular index, so it is asked only as a last resort.
            (RelationKind::Index, _, Some(prewarm)) => (Access::Prewarm, prewarm),
            (RelationKind::Index, Some(walk), _) => (Access::IndexOnly, walk),
            (RelationKind::Index, ..) => refuse!(
                "no query reads all of {name} and nothing else: that takes a B-tree on plain columns of a vacuumed table; \
                 VACUUM the table, or CREATE EXTENSION pg_prewarm"
            ),
            _ if toast_bytes * NEGLIGIBLE_TOAST > all_bytes => (Access::HeapAndToast, found.whole_rows),
            _ => (Access::Heap, found.count),
        };
        parts.retain(|part| !part.attached || access == Access::HeapAndToast);
        let files = parts.iter().filter_map(|part| Some(data.join(part.relation.path.as_ref()?))).collect();
        Ok(Self {
            schema: found.schema,
            name: found.name,
            parts,
            files,
            access,
            query,
            settings,
            evictor: found.evictor,
        })
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(|setting| setting.value.as_str())
    }

    pub fn major_version(&self) -> u32 {
        self.setting("server_version_num").and_then(|number| number.parse::<u32>().ok()).unwrap_or(0)
            / PER_MAJOR_VERSION
    }

    pub fn page_size(&self) -> u64 {
        self.setting("block_size").and_then(|bytes| bytes.parse().ok()).unwrap_or(crate::page::DEFAULT_SIZE)
    }

    /// Raises the cap on `io_combine_limit` where the server would silently cut the case's value down to it.
    pub fn allow_combine_limit(&self, case: &mut QuerySettings) {
        if let Some(limit) = case.server.get("io_combine_limit").cloned()
            && let Some(most) = self.settings.get(COMBINE_CAP)
            && most.is_below(&limit)
        {
            case.server.entry(COMBINE_CAP.into()).or_insert(limit);
        }
    }

    /// The tablespace, if any, whose own value for a setting wins over the connection's.
    pub fn overridden_by(&self, setting: &str) -> Option<&str> {
        let has_own = |part: &&Part| part.options.iter().any(|option| option.split('=').next() == Some(setting));
        self.parts.iter().find(has_own).map(|part| part.tablespace.as_str())
    }

    /// The facts for the record, with the present values of the `shown` settings.
    pub fn facts<'a>(&self, scratch: bool, shown: impl IntoIterator<Item = &'a str>) -> ServerFacts {
        let present = |name: &str| Some((name.into(), self.setting(name).filter(|value| !value.is_empty())?.into()));
        ServerFacts {
            version: self.setting("server_version").unwrap_or_default().into(),
            table: format!("{}.{}", self.schema, self.name),
            scratch,
            settings: shown.into_iter().filter_map(present).collect(),
            relations: self.parts.iter().map(|part| part.relation.clone()).collect(),
            choices: Vec::new(),
        }
    }

    /// The psql variables that the queries of a trial use.
    pub fn variables(&self) -> Vec<(String, String)> {
        let oids: Vec<&str> = self.parts.iter().map(|part| part.oid.as_str()).collect();
        let mut variables =
            vec![("query".into(), self.query.clone()), ("parts".into(), format!("{{{}}}", oids.join(",")))];
        if let Some(evictor) = &self.evictor {
            variables.push(("extension".into(), evictor.schema.clone()));
        }
        variables
    }
}
