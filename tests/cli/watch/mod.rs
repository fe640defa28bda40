//! `watch`.

pub mod history;
mod live;
