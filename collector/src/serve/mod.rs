//! The tasks of a running collector.

pub mod alerts;
pub mod daemons;
pub mod http;
pub mod ingest;
pub mod webhook;
