//! One program for all of these, since each further one costs a link.

mod advice;
mod agreement;
mod alerts;
mod anonymous;
mod api;
mod daemon;
mod dashboard;
mod delivery;
mod external;
mod gpus;
mod harness;
mod imports;
mod ingest;
mod large;
mod measures;
mod mixed_fleet;
mod prometheus;
mod roll_out;
mod slips;
mod trust;
mod upkeep;
mod verdicts_stay;
