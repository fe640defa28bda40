//! Times a PostgreSQL server's own `count(*)`.

pub mod conninfo;
pub mod count;
mod processes;
mod psql;
pub mod scratch;
pub mod table;

pub use psql::Connector;
