//! One file for each way of showing a report.

pub mod csv;
pub mod html;
pub mod markdown;
pub mod prometheus;
mod svg;
pub mod terminal;
