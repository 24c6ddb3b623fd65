//! Pools of connections, on which everything has a time limit.

use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::{Config, Row, config::TargetSessionAttrs, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    PostgresUrl,
    fault::{Fault, Result},
    tls,
};

/// How long a statement of ordinary size may take, connecting included.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10);

/// For reads whose size only the store knows.
pub(super) const BULK_LIMIT: Duration = Duration::from_secs(60);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// They outrank whatever the server, the database, the role or the URL sets.
const SETTINGS: &[&str] = &[
    "synchronous_commit=on",
    r"default_transaction_isolation=read\ committed",
    "lock_timeout=5s",
    "statement_timeout=10min",
    // The server lets go of a machine that has vanished.
    "tcp_keepalives_idle=30",
    "tcp_keepalives_interval=10",
    "tcp_keepalives_count=3",
    // Each query has an index that suits it at any size. Left to choose, the planner would cache a scan of a table
    // that was small a moment ago.
    "plan_cache_mode=force_generic_plan",
    "enable_seqscan=off",
    "enable_bitmapscan=off",
    "enable_sort=off",
    "max_parallel_workers_per_gather=0",
    "jit=off",
];

/// What it takes to connect.
pub(super) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Connector {
    pub(super) fn new(url: &PostgresUrl, read_only: bool) -> Result<Self> {
        let (mode, tls) = tls::configure(url)?;
        let mut config = url.config.clone();
        config.ssl_mode(mode);
        let own = [
            format!("search_path=\"{}\"", url.schema),
            format!("default_transaction_read_only={read_only}"),
            format!("idle_in_transaction_session_timeout={}", url.lease.as_millis()),
        ];
        let settings = SETTINGS.iter().copied().chain(own.iter().map(String::as_str));
        let options: String = settings.map(|setting| format!(" -c {setting}")).collect();
        config.options(format!("{}{options}", url.config.get_options().unwrap_or_default()));
        if config.get_application_name().is_none() {
            config.application_name("abide");
        }
        // This one is for each host, so that the next is tried in time.
        if config.get_connect_timeout().is_none() {
            config.connect_timeout((url.lease / 4).min(TIME_LIMIT / 2));
        }
        // A standby lags, and a read must see every write that has returned.
        if !read_only {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(Self { config, tls })
    }

    /// Connections are made when first needed, and again when they break.
    pub(super) fn pool(&self, size: usize) -> Result<Connections> {
        let pool = Pool::builder(Manager::new(self.config.clone(), self.tls.clone())).max_size(size).build();
        pool.map(Connections).map_err(|error| Fault::Unusable(error.to_string()))
    }
}

pub(super) struct Connections(Pool);

impl Connections {
    /// Runs one statement, as a transaction of its own.
    pub(super) async fn query(&self, limit: Duration, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let deadline = Instant::now() + limit;
        let client = self.take(deadline).await?;
        let answer = timeout_at(deadline, async { client.query(&client.prepare_cached(sql).await?, parameters).await });
        let rows = answer.await.map_err(|_| no_answer()).and_then(|rows| Ok(rows?));
        if matches!(rows, Err(Fault::Unavailable(_) | Fault::Unusable(_))) {
            // It may lead nowhere, or to a server that is no longer the primary.
            drop(Object::take(client));
        }
        rows
    }

    /// Runs a statement that gives exactly one row.
    pub(super) async fn query_one(&self, limit: Duration, sql: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.query(limit, sql, parameters).await?.pop().ok_or_else(|| Fault::damaged("a row is missing"))
    }

    pub(super) async fn take(&self, deadline: Instant) -> Result<Object> {
        Ok(timeout_at(deadline, self.0.get()).await.map_err(|_| no_answer())??)
    }

    pub(super) fn close(&self) {
        self.0.close();
    }
}

pub(super) fn no_answer() -> Fault {
    Fault::Unavailable("PostgreSQL did not answer in time; check that it can be reached, and is not overloaded".into())
}
