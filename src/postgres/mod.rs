//! Talking to a PostgreSQL server, and running a scratch one.

mod child;
pub mod confinement;
pub mod conninfo;
pub mod load;
pub mod processes;
pub mod programs;
pub mod psql;
pub mod scratch;
pub mod setting;
pub mod table;

pub use psql::Connector;
