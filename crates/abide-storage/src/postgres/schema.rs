//! Recognising a store, and bringing its format up to date.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_postgres::GenericClient;

use super::{
    connections::{Connections, TIME_LIMIT, no_answer},
    fault::{Fault, Result},
};

/// Step `n` turns format `n` into format `n + 1`. Never edit one that has been released.
const STEPS: &[&str] = &[
    concat!(
        include_str!("schema-1.sql"),
        include_str!("search-1.sql"),
        include_str!("erase-1.sql"),
        include_str!("write-1.sql")
    ),
    include_str!("rename-2.sql"),
];

pub(super) const FORMAT: i32 = STEPS.len() as i32;

/// The steps after this format changed only how a store is written.
const OLDEST_READABLE: i32 = 1;

/// The first half of the advisory lock on upgrading. The second is the schema's.
const UPGRADE_LOCK: i32 = i32::from_be_bytes(*b"Abid");

const UPGRADE_LIMIT: Duration = Duration::from_secs(600);

/// Checks the server and the store, and if `may_write`, creates or upgrades that.
pub(super) async fn prepare(connections: &Connections, schema: &str, may_write: bool) -> Result<()> {
    let mut client = connections.take(Instant::now() + TIME_LIMIT).await?;
    let look = async {
        check_server(&**client, schema).await?;
        format(&**client, schema).await
    };
    match timeout(TIME_LIMIT, look).await.map_err(|_| no_answer())?? {
        FORMAT => Ok(()),
        _ if may_write => timeout(UPGRADE_LIMIT, upgrade(&mut client, schema)).await.map_err(|_| no_answer())?,
        OLDEST_READABLE.. => Ok(()),
        _ => {
            Err(Fault::Unusable("there is no store there; check the URL, or open it for writing to create one".into()))
        }
    }
}

async fn check_server(client: &impl GenericClient, schema: &str) -> Result<()> {
    let sql = "SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
                   btrim(current_setting('search_path'), '\"') = $1 AND current_setting('enable_sort') = 'off'";
    let row = client.query_one(sql, &[&schema]).await?;
    // The tables would be made in `public`, which some hosts serve to anyone, and commits might not be flushed.
    if !row.try_get::<_, bool>(2)? {
        return Err(Fault::SettingsLost("the session's settings were dropped on the way".into()));
    }
    match (row.try_get::<_, i32>(0)? / 10_000, row.try_get(1)?) {
        (major @ ..15, _) => {
            Err(Fault::Unusable(format!("the server is PostgreSQL {major}; upgrade it to 15 or later")))
        }
        (_, "UTF8" | "SQL_ASCII") => Ok(()),
        (_, encoding) => Err(Fault::Unusable(format!(
            "the database's encoding is {encoding}, which cannot hold all text; create one with ENCODING 'UTF8'"
        ))),
    }
}

/// The store's format, or 0 if the schema is missing or empty.
async fn format(client: &impl GenericClient, schema: &str) -> Result<i32> {
    let sql = "SELECT bool_or(relname = 'abide_format')
               FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = $1";
    match client.query_one(sql, &[&schema]).await?.try_get(0)? {
        None => return Ok(0),
        Some(true) => {}
        Some(false) => {
            return Err(Fault::Unusable(format!(
                "the schema {schema} is not an Abide store; it was left as it is, so choose another with schema=NAME"
            )));
        }
    }
    // Named in full, since a schema that this user may not use is silently left out of the search path.
    match client.query_one(&format!("SELECT version FROM \"{schema}\".abide_format"), &[]).await?.try_get(0)? {
        found @ 1..=FORMAT => Ok(found),
        found @ ..1 => Err(Fault::damaged(format_args!("its format is {found}"))),
        found => Err(Fault::Unusable(format!(
            "it is from a newer Abide (format {found}, and this one knows up to {FORMAT}); upgrade Abide to use it"
        ))),
    }
}

/// Processes that start together take turns, and all but the first find nothing left to do.
async fn upgrade(client: &mut tokio_postgres::Client, schema: &str) -> Result<()> {
    let transaction = client.transaction().await?;
    transaction.batch_execute("SET LOCAL lock_timeout = 0").await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", &[&UPGRADE_LOCK, &schema]).await?;
    let found = format(&transaction, schema).await?;
    if found == FORMAT {
        return Ok(transaction.commit().await?);
    }
    // `IF NOT EXISTS` would need the right to create schemas, even for one that an administrator has made.
    if transaction.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema]).await?.is_none() {
        transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
    }
    if found > 0 {
        // Each write reads this table first, so this waits for those under way, and later ones see the new format.
        transaction.batch_execute("LOCK TABLE abide_format").await?;
    }
    for step in STEPS.iter().skip(found.unsigned_abs() as usize) {
        transaction.batch_execute(step).await?;
    }
    transaction.execute("UPDATE abide_format SET version = $1", &[&FORMAT]).await?;
    Ok(transaction.commit().await?)
}
