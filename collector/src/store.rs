//! Runs in SQLite or PostgreSQL, from one set of queries.
//!
//! Writers take turns, also across processes. So a run's number is its place in the order of
//! commits, and whoever has read up to a number has missed nothing before it.
//!
//! Each part uses only those to its right, and `open` joins them:
//!
//! ```text
//! edit -> fleet -> alerts -> runs -> db
//! ```

use std::{path::PathBuf, sync::Arc};

use warpwatch_protocol::{DeviceName, InvalidRun, RunId};

mod alerts;
mod db;
mod edit;
mod fleet;
mod open;
mod runs;

use self::db::{connect, file, fitness};
pub use self::{
    alerts::tracked::Listing,
    db::connect::Location,
    edit::copy::Copied,
    fleet::{
        devices::{Device, Listed},
        jobs::Assignment,
        messages::{Disposition, Received, SetAside},
        statuses::DeviceStatus,
    },
    runs::{
        baselines::{Baseline, IfTaken},
        picks::Depth,
        scope::Scope,
        write::Imported,
    },
};
pub(crate) use self::{
    alerts::{
        outbox::{Queued, Sink},
        recent::Recent,
        reviews::{Progress, Rhythm},
    },
    db::connect::IfMissing,
    db::{
        backup::{Backup, BackupFolder, Contents, TrustFiles},
        file::{create_private_folder, hand_to_owner},
        settings::AuthorityRecord,
    },
    edit::copy::Trust,
    fleet::devices::{LatestRuns, with_statuses},
    runs::{
        listing::DatedRun,
        picks::{Part, Picked},
        read::Kept,
    },
};
pub use crate::rules::departure::Departure;

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Store {
    pool: sqlx::AnyPool,
    dialect: &'static connect::Dialect,
    /// Of SQLite.
    file: Option<Arc<file::OpenFile>>,
    location: Arc<Location>,
    /// Holds the converted copy through which a database of an earlier schema is read.
    _scratch: Option<Arc<tempfile::TempDir>>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("--db takes the path of a SQLite file or a postgres:// URL")]
    Location,
    #[error("cannot open the database {location}: {cause}{}", fitness::pooler_advice(cause))]
    Open { location: String, cause: sqlx::Error },
    #[error("the database has schema {found}, and this release knows up to {known}: upgrade it")]
    NewerSchema { found: i64, known: i64 },
    #[error("the server is PostgreSQL {found}, and warpwatch needs {oldest} or later")]
    OldServer { found: i32, oldest: i32 },
    #[error("the database failed: {0}{advice}", advice = fitness::pooler_advice(.0))]
    Database(sqlx::Error),
    #[error("the database is damaged: {0}")]
    Damaged(String),
    #[error(
        "device {device} already has a run {id} with other content, or had one that was pruned"
    )]
    Conflict { device: DeviceName, id: RunId },
    #[error("run {id} of device {device} cannot be stored: {cause}")]
    Invalid { device: DeviceName, id: RunId, cause: Box<InvalidRun> },
    #[error("a baseline named {name:?} exists already; add --replace to move it")]
    BaselineExists { name: String },
    #[error("no baseline is named {name:?}")]
    NoBaseline { name: String },
    #[error("no alert has the id {id:?}")]
    NoAlert { id: String },
    #[error("there is no database at {location}; `serve` and `import` make one")]
    NoDatabase { location: String },
    #[error(
        "{} was moved or replaced while it was open, so nothing more is stored or confirmed: restart to use what is there now",
        path.display()
    )]
    Replaced { path: PathBuf },
    #[error("cannot write a backup into {}: {cause}; --backup-dir names another folder", path.display())]
    Backup { path: PathBuf, cause: Box<StoreError> },
    #[error("{} is no sound backup: {cause}", path.display())]
    BadBackup { path: PathBuf, cause: Box<StoreError> },
    #[error("cannot write to {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error(
        "{location} is missing or has no runs, but {evidence}. `restore BACKUP` brings it back. To begin anew, move those files away or run `serve --start-empty`"
    )]
    Lost { location: String, evidence: String },
    #[error("{location} is in use, so nothing was changed: stop `serve` and other commands first")]
    InUse { location: String },
    #[error(
        "{} is on a network file system ({kind}), where SQLite can be corrupted: use a local path or a postgres:// URL",
        path.display()
    )]
    NetworkFileSystem { path: PathBuf, kind: String },
    #[error("run {id} of device {device} cannot be stored: {reason}")]
    Names { device: DeviceName, id: RunId, reason: String },
    #[error("runs were edited while they were being read; try again")]
    Edited,
    #[error("nothing was changed: {0}")]
    Refused(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

type Result<T, E = StoreError> = std::result::Result<T, E>;

fn damaged(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(cause.to_string())
}
