//! What is worth telling someone without being asked. `docs/alerts.md` has the rules.

mod alert;

pub use alert::{Alert, AlertKind, AlertState};
