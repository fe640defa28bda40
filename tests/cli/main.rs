//! The program as users run it, against the real kernel, filesystems and PostgreSQL.

mod architecture;
mod browser;
mod capped;
mod checkup;
mod commits;
mod compare;
mod config;
mod damage;
mod faults;
mod fleet;
mod hosts;
mod interrupts;
mod neighbours;
mod pages;
mod pg;
mod pg_advice;
mod readahead;
mod reading;
mod records;
mod reports;
mod settling;
mod support;
mod usage;
mod volumes;
mod wording;
mod writing;
