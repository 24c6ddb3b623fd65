//! Budgets, from the configuration and from flags.

use abide::models::testing::{Gate, Script};

use crate::world::{World, bash, echo};

/// A world in which a run takes two requests of a thousand tokens each.
async fn costly() -> World {
    World::new(|request| if request.last_role() == "tool" { echo(request) } else { bash("echo hi") }.usage(1000, 0))
        .await
}

#[tokio::test]
async fn a_run_that_has_spent_its_tokens_goes_on_once_they_are_raised() {
    let world = costly().await;
    world.configure("", "[budget]\ntokens = 500");
    let advice = "abide continue a --budget-tokens N";
    world.run(&["run", "go", "-c", "a"]).await.with(1, &["1000 of 500 tokens", advice]);
    assert!(world.run(&["show", "a"]).await.ok().contains(advice));
    world.run(&["continue", "a"]).await.with(1, &[advice]);
    assert_eq!(world.server.requests().len(), 1);
    assert_eq!(world.run(&["continue", "a", "--budget-tokens", "5000"]).await.ok(), "re: hi");
}

#[tokio::test]
async fn a_budget_in_dollars_refuses_a_model_without_a_price_and_names_the_setting() {
    let world = costly().await;
    let setting = "[providers.local.models.\"small\"]";
    world.run(&["run", "go", "-c", "a", "--budget-tokens", "5000", "--budget-dollars", "1"]).await.with(1, &[setting]);
    world.configure("", "[budget.daily]\ndollars = 1");
    world.run(&["run", "go", "-c", "b"]).await.with(1, &[setting]);
    assert_eq!(world.server.requests().len(), 0);

    world.configure("", "models.small.price = { input = 1, output = 0 }");
    assert_eq!(world.run(&["continue", "a"]).await.ok(), "re: hi");
}

#[tokio::test]
async fn dollars_are_counted_at_the_configured_price() {
    let world = costly().await;
    world.configure("", "models.small.price = { input = 1000, output = 0 }\n[budget]\ndollars = 100");
    world
        .run(&["run", "go", "-c", "a", "--budget-dollars", "0.5"])
        .await
        .with(1, &["$1.0000 of $0.5", "--budget-dollars"]);
    assert_eq!(world.run(&["continue", "a", "--budget-dollars", "2"]).await.ok(), "re: hi");
}

#[tokio::test]
async fn a_queued_input_changes_only_the_figure_that_it_names() {
    let gate = Gate::new();
    let first = Script::new().pause(&gate).text("done");
    let world = World::new(move |request| if request.ordinal == 1 { first.clone() } else { echo(request) }).await;
    world.configure("", "models.small.price = { input = 1, output = 1 }");
    let running = world.start(&["run", "one", "-c", "a", "--budget-tokens", "9000000"]);
    gate.reached().await;
    let queued = world.start(&["run", "two", "-c", "a", "--budget-dollars", "2"]);
    queued.says("queued").await;
    let clamping = world.start(&["continue", "a", "--budget-tokens", "70000"]);
    clamping.says("Resuming").await;
    gate.release();
    for process in [running, queued, clamping] {
        process.end().await.ok();
    }
    assert_eq!(world.listing().await[0]["budget"], serde_json::json!({ "tokens": 70000, "dollars": 2.0 }));
}

#[tokio::test]
async fn the_days_budget_spans_conversations_and_processes() {
    let world = costly().await;
    world.configure("", "[budget.daily]\ntokens = 3000");
    world.run(&["run", "go", "-c", "a"]).await.ok();
    let stopped = world.run(&["run", "go", "-c", "b"]).await.with(1, &["today's budget", "renewed at midnight UTC"]);
    assert!(!stopped.err.contains("--budget-tokens"), "{stopped:?}");
}

#[tokio::test]
async fn a_run_that_has_used_its_allowance_says_how_to_go_on() {
    let world = costly().await;
    world.configure("", "[allowance]\nrequests = 1");
    world.run(&["run", "go", "-c", "a"]).await.with(1, &["paused", "abide continue a"]);
    assert_eq!(world.run(&["continue", "a"]).await.ok(), "re: hi");
}

#[tokio::test]
async fn usage_sums_the_ledger_also_after_an_erasure() {
    let world = costly().await;
    world.run(&["usage"]).await.with(0, &["Nothing has been spent"]);
    for name in ["a", "b"] {
        world.run(&["run", "go", "-c", name]).await.ok();
    }
    world.run(&["erase", "b", "--yes"]).await.ok();

    let table = world.run(&["usage", "--by", "conversation,model", "--since", "7d"]).await;
    let table = table.with(0, &["local/small has no known price"]).out;
    let mut rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows.pop().unwrap(), ["Total", "4000", "0", "0", "4000", "0.0000"]);
    assert!(rows.len() == 3 && rows.contains(&vec!["a", "local/small", "2000", "0", "0", "2000", "0.0000"]), "{table}");
    assert!(table.contains("(erased)"), "{table}");

    let row = world.run(&["usage", "--by", "person", "--json"]).await.ok();
    let row: serde_json::Value = serde_json::from_str(&row).unwrap();
    assert_eq!((&row["person"], &row["usage"]["input"]), (&"operator".into(), &4000.into()));
    world.run(&["usage", "--until", "2020-01-01"]).await.with(0, &["Nothing was spent"]);
    world.run(&["usage", "--since", "last week"]).await.with(2, &["--since"]);
}

#[tokio::test]
async fn the_advice_for_a_members_fork_raises_the_budget_of_its_source() {
    let world = costly().await;
    world.run(&["run", "go", "-c", "a", "--budget-tokens", "2000"]).await.ok();
    let harness = abide::Harness::builder(abide::storage::Sqlite::open(world.path("home/store.db")).await.unwrap());
    let source = harness.open().await.unwrap().find("a").await.unwrap();
    let at = source.entries(abide::EntryRange::ALL).await.unwrap().pop().unwrap().id;
    source.fork(at, abide::NewConversation::named("b").dependant()).await.unwrap();
    source.harness().close().await.unwrap();

    world.configure("", "[approval]\nallow = [\"bash\"]");
    let advice = format!("abide continue {} --budget-tokens N, and then abide continue b", source.id());
    world.run(&["run", "go", "-c", "b"]).await.with(1, &[&advice]);
    world.run(&["continue", &source.id().to_string(), "--budget-tokens", "9000"]).await.with(0, &["is set"]);
    assert_eq!(world.run(&["continue", "b"]).await.ok(), "re: hi");
}
