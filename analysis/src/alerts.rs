//! What is worth telling someone without being asked. `docs/alerts.md` has the rules.
//!
//! A [`Review`] of recent runs gives an [`Update`] for each device, and the [`Ledger`] sorts those
//! into alerts. Between reviews the caller keeps each device's [`Watch`] and each alert's [`Case`].

mod alert;
mod cause;
mod ledger;
mod loss;
mod noise;
mod review;
mod silence;
mod track;
mod watch;

pub use alert::{Alert, AlertKind, AlertState};
pub use ledger::{Case, Ledger, Tracking};
pub use review::Review;
pub use silence::Pulse;
pub use watch::{Update, Watch};
