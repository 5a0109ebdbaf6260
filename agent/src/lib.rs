//! The warpwatch agent: it measures this machine, keeps each result on disk, and delivers it.
//!
//! ```text
//! config -> plan -> runner -> spool -> delivery -> link -> broker
//!                     |
//!                   child processes, which alone touch the GPU and may hang or crash
//! ```

mod backoff;
pub mod board;
mod child;
mod cli;
mod conditions;
mod config;
mod daemon;
mod delivery;
mod durable;
mod facts;
mod identity;
mod link;
mod lock;
mod machine;
mod plan;
mod runner;
mod spool;
mod state;
mod supervisor;
mod terminal;
mod worker;
mod workload;

pub use cli::main;
