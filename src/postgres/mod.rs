//! Talking to a PostgreSQL server, and running a scratch one.

pub mod conninfo;
pub mod processes;
pub mod psql;
pub mod scratch;
pub mod table;

pub use psql::Connector;
