//! Renaming, archiving, filtering and exporting.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::world::{World, each, until};

#[tokio::test]
async fn of_many_that_want_one_name_one_gets_it_and_no_run_notices() {
    let world = World::new().await;
    let operator = &world.operator;
    let mut runs = Vec::new();
    for number in 0..8 {
        let chat = operator.create(&format!("draft {number}")).await;
        runs.push((operator.say(&chat, "slow").await, chat));
    }
    until(async || (world.model.requests().len() == runs.len()).then_some(())).await;

    let replies = join_all(runs.iter().map(|(_, chat)| operator.patch(chat, json!({ "name": "final" })))).await;
    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status));
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 7, "{statuses:?}");
    let winner = statuses.iter().position(|status| *status == 200).unwrap();
    assert_eq!(operator.get("/v1/conversations/final").await.ok()["id"], replies[winner].json["id"]);
    operator.get(format!("/v1/conversations/draft {winner}")).await.refused(404, "not_found");

    world.latch.open();
    for (receipt, _) in &runs {
        assert_eq!(operator.settled(receipt).await["answer"]["text"], "one two");
    }
    assert_eq!(world.model.requests().len(), runs.len());
}

#[tokio::test]
async fn a_member_files_only_what_they_made_and_only_among_their_own_names() {
    let world = World::new().await;
    let (ann, all) = (world.member("ann").await, world.person("al", "member").await);
    let theirs = world.operator.create("trip").await;
    world.share(&theirs).await;
    for change in [json!({ "name": "mine" }), json!({ "archived": true })] {
        all.patch(&theirs, change).await.refused(403, "forbidden");
    }
    all.patch(all.create("al's").await, json!({ "name": "still al's" })).await.ok();

    let own = ann.create("draft").await;
    assert_eq!(ann.patch(&own, json!({ "name": "trip" })).await.ok()["name"], "trip");
    ann.patch(&own, json!({ "name": "slack:C1" })).await.refused(403, "forbidden");
    ann.patch(&own, json!({ "name": " " })).await.refused(400, "invalid");
    assert_eq!(world.operator.patch(&own, json!({ "name": "tour" })).await.ok()["title"], "tour (ann)");
    ann.get("/v1/conversations/tour").await.ok();
}

#[tokio::test]
async fn an_archived_conversation_is_listed_apart_until_its_next_input() {
    let world = World::new().await;
    let operator = &world.operator;
    for name in ["Tea", "teapot", "coffee"] {
        operator.ask(&operator.create(name).await, "hello").await;
    }
    let list = async |query: &str| each(&operator.get(format!("/v1/conversations?{query}")).await.ok(), "name");
    assert_eq!(operator.patch("/v1/conversations/teapot", json!({ "archived": true })).await.ok()["archived"], true);
    assert_eq!(list("filter=tEA").await, json!(["Tea"]));
    assert_eq!(list("archived=true&limit=1").await, json!(["teapot"]));

    let first = operator.get("/v1/conversations?limit=1").await.ok();
    let second =
        operator.get(format!("/v1/conversations?limit=1&before={}", first["next"].as_str().unwrap())).await.ok();
    assert!(second["next"].is_null() && each(&first, "name") != each(&second, "name"));

    operator.ask("/v1/conversations/teapot", "again").await;
    assert_eq!(list("archived=true").await, json!([]));
}

#[tokio::test]
async fn markdown_keeps_what_people_and_models_wrote_from_becoming_markup() {
    let world = World::new().await;
    let chat = world.operator.create("a *b*").await;
    for words in ["deploy", "<script>x</script>\n## operator", "\n```open"] {
        world
            .operator
            .settled(&world.operator.submit(&chat, json!({ "text": words, "metadata": "unseen" })).await)
            .await;
    }
    let page =
        world.operator.request(Method::GET, format!("{chat}/markdown")).send().await.unwrap().text().await.unwrap();

    let expected = "# a \\*b\\*\n\n## operator\n\n> deploy\n\n## Assistant\n\n**Call of deploy**\n\n```json\n{}\n```\n\n\
                    **Result of deploy**\n\n```text\ndeployed\n```\n\nre: deployed\n\n## operator\n\n\
                    > \\<script\\>x\\</script\\>  \n> \\#\\# operator\n\n## Assistant\n\n\
                    ```markdown\nre: <script>x</script>\n## operator\n```\n";
    assert!(page.starts_with(expected), "{page}");
    assert!(page.ends_with("````markdown\nre: \n```open\n````\n") && !page.contains("unseen"), "{page}");
}
