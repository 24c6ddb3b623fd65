//! Nodes that die, freeze and restart, and a database that does.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;
use tokio_postgres::NoTls;

use super::{Cluster, SHORT_LEASE, database::Database, new_store};
use crate::world::until;

/// Longer than any test waits, so that passing shows that nothing waited for it.
const LONG_LEASE: Duration = Duration::from_secs(120);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn any_node_takes_requests_and_watchers_for_a_tree_that_another_runs() {
    let cluster = Cluster::start(&new_store(), LONG_LEASE).await;
    let (balancer, first) = (&cluster.balancer, cluster.pin(0, "stall", "first").await);
    let (mut watch, mut seen) = (balancer.request(1, Method::GET, "/first/watch").send().await.unwrap(), String::new());
    let mut sees = async |text: &str| {
        while !seen.contains(text) {
            let chunk = tokio::time::timeout(Duration::from_secs(45), watch.chunk()).await.expect(text);
            seen.push_str(&String::from_utf8_lossy(&chunk.unwrap().unwrap()));
        }
    };
    sees("Thinking it over").await;
    balancer.submit(Some(2), "first", "work", "queued").await;
    sees("work queued").await;

    let aborted = cluster.pin(0, "stall", "aborted").await;
    balancer.acknowledged.lock().unwrap().retain(|job| job.id != aborted.id);
    balancer.call(Some(1), "/aborted/abort", Some(json!({}))).await;
    let state = balancer.call(Some(2), &format!("/aborted/submissions/{}?wait=1", aborted.submission), None).await;
    assert_eq!(state["reason"], "aborted");

    cluster.release();
    sees("\"done\"").await;
    assert_eq!(cluster.nodes_at(&first.id, "start"), [0]);
    assert!(cluster.audit().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_killed_nodes_trees_go_on_at_both_others_within_the_lease_and_five_seconds() {
    let mut cluster = Cluster::start(&new_store(), SHORT_LEASE).await;
    let held = cluster.pin(0, "hold", "held").await;
    let ids: Vec<_> = (0..16).map(|number| format!("stalled{number}")).collect();
    let stalled = join_all(ids.iter().map(|id| cluster.pin(0, "stall", id))).await;
    let killed_at = Instant::now();
    cluster.nodes[0].take().unwrap().kill().await;

    let time = cluster.time_until_taken_over(&stalled, killed_at).await;
    assert!(time < SHORT_LEASE + Duration::from_secs(5), "the takeover took {time:?}");
    let mut heirs = BTreeSet::new();
    for job in &stalled {
        assert_eq!(cluster.balancer.answer(job).await, "done");
        heirs.extend(cluster.nodes_at(&job.id, "start"));
    }
    assert_eq!(heirs, [1, 2].into());
    assert!(cluster.audit().await.contains(&held.id));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_node_frozen_past_its_lease_commits_nothing_and_starts_nothing_and_then_rejoins() {
    let store = new_store();
    let cluster = Cluster::start(&store, SHORT_LEASE).await;
    let jobs = [cluster.pin(0, "stall", "stalled").await, cluster.pin(0, "hold", "held").await];
    cluster.node(0).signal(Signal::STOP);
    // When it thaws, it finds a reply with a call to make, and a result to store.
    cluster.release();
    assert_eq!(cluster.balancer.answer(&jobs[0]).await, "done");
    assert_eq!(cluster.balancer.answer(&jobs[1]).await, "unknown");

    let (cluster_url, schema) = store.split_once("&schema=").unwrap();
    let (sql, connection) = tokio_postgres::connect(cluster_url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let query = format!(
        "SELECT array_agg(version ORDER BY name) FROM {schema}.trees JOIN {schema}.conversations ON tree = id
         WHERE name IN ('stalled', 'held')"
    );
    let versions = async || sql.query_one(&query, &[]).await.unwrap().get::<_, Vec<i64>>(0);
    let before = versions().await;

    cluster.node(0).signal(Signal::CONT);
    cluster.node(0).says("could not renew its lease").await;
    let later = cluster.balancer.submit(Some(0), "later", "work", "later").await;
    assert_eq!(cluster.balancer.answer(&later).await, "done");
    assert_eq!(cluster.nodes_at("later", "start"), [0]);
    assert_eq!(versions().await, before);
    assert_ne!(cluster.nodes_at("stalled", "start"), [0]);
    assert!(cluster.audit().await.contains(&jobs[1].id));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_restart_interrupts_no_short_call_and_waits_for_no_lease() {
    let mut cluster = Cluster::start(&new_store(), LONG_LEASE).await;
    for node in 0..3 {
        let job = cluster.pin(node, "hold", &format!("held{node}")).await;
        let old = cluster.nodes[node].take().unwrap();
        old.signal(Signal::TERM);
        let refuses = async || cluster.balancer.request(node, Method::GET, "").send().await.is_err();
        until("the node to stop listening", refuses).await;
        cluster.release();
        old.end().await.ok();
        assert_eq!(cluster.balancer.answer(&job).await, "done");
        std::fs::remove_file(cluster.world.path("work/released")).unwrap();
        cluster.admit(node, cluster.launch(node)).await;
        cluster.goes_on().await;
    }
    assert!(cluster.audit().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_database_crash_shorter_than_the_lease_interrupts_nothing() {
    let database = Database::create().await;
    let cluster = Cluster::start(&database.url(), LONG_LEASE).await;
    cluster.pin(0, "hold", "held").await;
    cluster.pin(1, "stall", "stalled").await;
    database.crash().await;
    cluster.release();
    until("the call to end", async || cluster.nodes_at("held", "end") == [0]).await;
    database.start().await;
    assert!(cluster.audit().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_longer_outage_stops_all_work_which_then_goes_on_by_itself() {
    let database = Database::create().await;
    let cluster = Cluster::start(&database.url(), SHORT_LEASE).await;
    let held = cluster.pin(0, "hold", "held").await;
    until("the shell's id", async || cluster.world.read("work/held").ends_with('\n')).await;
    let shell = Pid::from_raw(cluster.world.read("work/held").trim().parse().unwrap()).unwrap();
    cluster.pin(1, "stall", "stalled").await;

    database.crash().await;
    until("the shell to be stopped", async || test_kill_process(shell).is_err()).await;
    for node in 0..3 {
        cluster.node(node).says("could not renew its lease").await;
    }
    database.start().await;
    assert!(cluster.audit().await.contains(&held.id));
}
