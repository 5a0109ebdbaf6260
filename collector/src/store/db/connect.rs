//! Connecting to a database: all that differs between SQLite and PostgreSQL.

use std::{
    collections::BTreeSet,
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use backon::{ConstantBuilder, Retryable};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, ConnectOptions, Connection, Transaction,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use super::{
    file::{self, OpenFile, at},
    fitness,
};
use crate::store::{Result, Store, StoreError};

/// Step `n` leads to schema `n + 1`. A released step never changes.
const MIGRATIONS: [&str; 8] = [
    include_str!("schema/1.sql"),
    include_str!("schema/2.sql"),
    include_str!("schema/3.sql"),
    include_str!("schema/4.sql"),
    include_str!("schema/5.sql"),
    include_str!("schema/6.sql"),
    include_str!("schema/7.sql"),
    include_str!("schema/8.sql"),
];
pub const SCHEMA: usize = MIGRATIONS.len();

pub struct Dialect {
    session: &'static str,
    /// Waits until no one else is writing.
    begin_write: &'static str,
    /// Sees no later commit, and holds up no one.
    begin_snapshot: &'static str,
    pub compact: &'static [&'static str],
    pub size: &'static str,
    /// Lines of fields that describe runs, and those runs' summaries. A test of `number` ends it.
    pub select_summaries: &'static str,
    /// Whether reading a whole table beats looking up half of its rows by their ids.
    pub scans_quickly: bool,
    list_tables: &'static str,
    row_id: &'static str,
    bytes: &'static str,
    /// Keeps a table's rows in the order of their key, where that saves an index.
    clustered: &'static str,
    /// Starts a line of a migration that only PostgreSQL runs.
    postgres_only: &'static str,
}

pub const SQLITE: Dialect = Dialect {
    session: "PRAGMA busy_timeout = 120000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
              PRAGMA journal_size_limit = 67108864",
    begin_write: "BEGIN IMMEDIATE",
    begin_snapshot: "BEGIN",
    compact: &["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"],
    size: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    select_summaries:
        "SELECT string_agg(concat_ws('\t', number, place, facts, device, id, time), '\n'),
        CAST(string_agg(summary, '') AS BLOB) FROM runs WHERE number",
    scans_quickly: false,
    list_tables: "SELECT name FROM sqlite_schema WHERE type = 'table'",
    row_id: "INTEGER PRIMARY KEY",
    bytes: "BLOB",
    clustered: "WITHOUT ROWID",
    postgres_only: "--",
};

/// A writer that lost its link must not hold up the others, and a plan made for an empty table
/// must not outlive it. With the default memory, grouping a large fleet's runs spills to disk.
/// Compiling a search of facts takes longer than the search.
/// The shared lock tells `restore` that the database is in use.
pub const POSTGRES: Dialect = Dialect {
    session: "SET idle_in_transaction_session_timeout = '60s';
              SET plan_cache_mode = force_custom_plan;
              SET jit = off;
              SELECT pg_advisory_lock_shared(1464883027);
              SELECT set_config('work_mem', '16MB', false)
              WHERE pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('16MB')",
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1464883026)",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ;
        SET LOCAL idle_in_transaction_session_timeout = 0",
    compact: &[
        "VACUUM (FULL, ANALYZE) runs, payloads, fact_sets, facts, terms, set_aside",
        "VACUUM runs",
    ],
    size: "SELECT CAST(SUM(pg_total_relation_size(oid)) AS BIGINT) FROM pg_class
        WHERE relkind = 'r' AND relnamespace = CAST(current_schema() AS regnamespace)",
    // To join them, the server would copy each summary several times.
    select_summaries: "SELECT concat_ws('\t', number, place, facts, device, id, time), summary FROM runs WHERE number",
    scans_quickly: true,
    // `to_regclass` would answer from a cache, which misses what was created while the lock was awaited.
    list_tables: "SELECT CAST(tablename AS TEXT) FROM pg_tables
        WHERE schemaname = ANY (current_schemas(false))",
    row_id: "BIGINT PRIMARY KEY",
    bytes: "BYTEA",
    clustered: "",
    postgres_only: "",
};

impl Dialect {
    pub async fn tables(&self, connection: &mut AnyConnection) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::from_iter(sqlx::query_scalar(self.list_tables).fetch_all(connection).await?))
    }
}

/// What to do where there is no database.
#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Create,
    Refuse,
}

/// Where a database is. It is displayed without its password.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(AnyConnectOptions),
}

impl FromStr for Location {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                text.parse().map(Self::Postgres).or(Err(StoreError::Location))
            }
            Some(_) => Err(StoreError::Location),
            None => std::path::absolute(text).map(Self::Sqlite).or(Err(StoreError::Location)),
        }
    }
}

impl Location {
    /// Where its trust folder and its backups go unless others are named: beside the file, or in the user's data folder.
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        match self {
            Self::Sqlite(path) => path.parent().map(Into::into),
            Self::Postgres(_) => Some(dirs::data_dir()?.join("warpwatch")),
        }
    }

    pub(crate) fn backup_folder(&self) -> PathBuf {
        self.folder().unwrap_or_default().join("backups")
    }

    /// A file is also known under a link.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sqlite(own), Self::Sqlite(other)) => own == other || file::are_one(own, other),
            _ => self.to_string() == other.to_string(),
        }
    }

    pub(crate) fn lacks_its_file(&self) -> bool {
        matches!(self, Self::Sqlite(path) if file::is_missing(path))
    }

    pub(in crate::store) fn no_database(&self) -> StoreError {
        StoreError::NoDatabase { location: self.to_string() }
    }

    pub(in crate::store) fn cannot_open(&self, error: StoreError) -> StoreError {
        match error {
            StoreError::Database(cause) => StoreError::Open { location: self.to_string(), cause },
            other => other,
        }
    }

    /// What the names of its backups start with.
    pub(crate) fn name(&self) -> String {
        let path = match self {
            Self::Sqlite(path) => path,
            Self::Postgres(options) => Path::new(options.database_url.path()),
        };
        path.file_stem().map_or("warpwatch".into(), |stem| stem.to_string_lossy().into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(formatter),
            Self::Postgres(options) => {
                let mut url = options.database_url.clone();
                url.set_password(None).ok();
                url.set_query(None);
                url.fmt(formatter)
            }
        }
    }
}

impl Store {
    pub(crate) fn has_a_log(&self) -> bool {
        self.file.is_some()
    }

    /// Waits for work in progress. SQLite then folds its log into the one file.
    pub async fn close(&self) {
        if self.check_file().is_ok() {
            self.pool.close().await;
            if let Some(file) = &self.file {
                file.close().await;
            }
        }
    }

    /// A transaction in which no one else writes.
    pub(in crate::store) async fn begin_write(&self) -> Result<Transaction<'static, Any>> {
        self.check_file()?;
        Ok(self.pool.begin_with(self.dialect.begin_write).await?)
    }

    /// A transaction that sees the database at one moment.
    pub(in crate::store) async fn begin_snapshot(&self) -> Result<Transaction<'static, Any>> {
        self.check_file()?;
        Ok(self.pool.begin_with(self.dialect.begin_snapshot).await?)
    }

    /// Fails where a result could not be stored now.
    pub(crate) async fn try_writing(&self) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        let upsert = "INSERT INTO settings VALUES ('last_written', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        sqlx::query(upsert)
            .bind(jiff::Timestamp::now().to_string())
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Makes an empty SQLite file where there is none.
    pub(in crate::store) async fn connect(location: &Location) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (options, dialect) = match location {
            Location::Postgres(options) => (options.clone().disable_statement_logging(), &POSTGRES),
            Location::Sqlite(path) => {
                fitness::check_file(path)?;
                file::prepare_for_writing(path).map_err(at(path))?;
                (sqlite_options(path, "mode=rw")?, &SQLITE)
            }
        };
        // A pool would retry for a while, and then hide the cause.
        let file = match location {
            Location::Sqlite(path) => {
                let mut first = connect_with_log(&options).await?;
                sqlx::raw_sql(dialect.session).execute(&mut first).await?;
                dialect.tables(&mut first).await?;
                Some(Arc::new(OpenFile::new(path, first)))
            }
            Location::Postgres(_) => {
                let mut first = options.connect().await?;
                fitness::check_postgres(&mut first, &options).await?;
                first.close().await.map(|()| None)?
            }
        };
        Self::with_pool(location.clone(), options, dialect, file).await
    }

    pub(in crate::store) async fn connect_read_only(path: &Path) -> Result<Self> {
        let options = read_only_options(path)?;
        options.connect().await?.close().await?;
        Self::with_pool(Location::Sqlite(path.into()), options, &SQLITE, None).await
    }

    async fn with_pool(
        location: Location,
        options: AnyConnectOptions,
        dialect: &'static Dialect,
        file: Option<Arc<OpenFile>>,
    ) -> Result<Self> {
        let watched = file.clone();
        let pool = AnyPoolOptions::new()
            .max_connections(8)
            .acquire_timeout(Duration::from_secs(10))
            .after_connect(move |connection, _| {
                // It must not read a new file through the old one's log.
                let moved = watched.as_ref().is_some_and(|file| file.moved().contains(&true));
                Box::pin(async move {
                    match moved {
                        true => Err(sqlx::Error::PoolClosed),
                        false => sqlx::raw_sql(dialect.session).execute(connection).await.map(drop),
                    }
                })
            })
            .connect_with(options)
            .await?;
        Ok(Self { pool, dialect, file, location: Arc::new(location), _scratch: None })
    }
}

/// From one schema to another.
pub fn migration(schemas: Range<usize>, dialect: &Dialect) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "CREATE TABLE IF NOT EXISTS warpwatch_schema (version BIGINT NOT NULL);
         DELETE FROM warpwatch_schema;
         INSERT INTO warpwatch_schema VALUES ({});
         {}",
        schemas.end,
        MIGRATIONS[schemas.clone()]
            .concat()
            .replace("ROW_ID", dialect.row_id)
            .replace("BYTES", dialect.bytes)
            .replace("CLUSTERED", dialect.clustered)
            .replace("POSTGRES_ONLY", dialect.postgres_only),
    ))
}

pub fn sqlite_options(path: &Path, parameters: &str) -> Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let options: AnyConnectOptions = format!("sqlite:{path}?{parameters}").parse()?;
    Ok(options.disable_statement_logging())
}

/// They leave the file as it is, and make no other beside it.
pub fn read_only_options(path: &Path) -> Result<AnyConnectOptions> {
    if file::log_of(path).exists() {
        fitness::check_file(path)?;
    } else if file::uses_a_log(path) {
        // SQLite would make a log even to read.
        return sqlite_options(path, "mode=ro&immutable=true");
    }
    sqlite_options(path, "mode=ro")
}

/// Lets readers work beside a writer. SQLite does not wait for the lock that this switch needs.
async fn connect_with_log(options: &AnyConnectOptions) -> sqlx::Result<AnyConnection> {
    const BUSY: &str = "5";
    let connect = || async {
        let mut connection = options.connect().await?;
        // A new file gets large pages. Small ones would hold a row or two, and stay half empty.
        let switch = sqlx::raw_sql("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL");
        switch.execute(&mut connection).await?;
        Ok(connection)
    };
    let is_busy = |error: &sqlx::Error| {
        error.as_database_error().is_some_and(|error| error.code().as_deref() == Some(BUSY))
    };
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(500);
    connect.retry(pauses).when(is_busy).await
}
