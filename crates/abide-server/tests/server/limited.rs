//! Tokens that are limited to given conversations.

use serde_json::json;

use crate::{
    rights::{Sample, routes},
    world::{Client, World, each, path_of, text},
};

async fn guest(world: &World) -> (Client, String) {
    let chat = world.operator.create("theirs").await;
    (world.issue(json!({ "name": "guest", "role": "member", "conversations": ["theirs"] })).await, chat)
}

#[tokio::test]
async fn another_conversation_is_refused_on_every_route_exactly_as_one_that_does_not_exist() {
    let world = World::new().await;
    let ((guest, own), mut hidden) = (guest(&world).await, Sample::new(&world, "secret", &world.operator).await);
    let routes = routes(&world).await;
    let routes: Vec<_> =
        routes.iter().filter(|route| route.contains("{conversation}") || route.contains("{task}")).collect();
    let tree = hidden.0[0].1[2..].split('-').next().unwrap().to_owned();

    for (known_as, unknown) in [(hidden.0[0].1.clone(), "c_123abc-0"), ("secret".into(), "nobody's")] {
        hidden.0[0].1.clone_from(&known_as);
        let disguise = |text: &str| text.replace(&tree, "123abc").replace("secret", unknown);
        let absent = Sample(hidden.0.iter().map(|(name, value)| (*name, disguise(value))).collect());
        for route in &routes {
            let (real, unreal) = (hidden.call(&guest, route).await, absent.call(&guest, route).await);
            assert!([403, 404].contains(&real.status), "{route}: {real:?}");
            assert_eq!((real.status, disguise(&real.json.to_string())), (unreal.status, unreal.json.to_string()));
        }
    }

    // Nor does its own conversation lead to another's records.
    guest.ask(&own, &hidden.0[4].1).await;
    hidden.0[0].1 = "theirs".into();
    for route in routes.iter().filter(|route| ["{submission}", "{entry}", "{blob}"].iter().any(|id| route.contains(id)))
    {
        let reply = hidden.call(&guest, route).await;
        assert!([403, 404].contains(&reply.status), "{route}: {reply:?}");
    }
    guest.get(format!("{own}/blobs/{}?entry={}", hidden.0[4].1, hidden.0[2].1)).await.refused(404, "not_found");
    guest.post(format!("{own}/forks"), json!({ "at": hidden.0[2].1 })).await.refused(404, "not_found");
}

#[tokio::test]
async fn lists_hold_only_its_own_trees_with_their_subagents() {
    let world = World::new().await;
    let ((guest, own), member) = (guest(&world).await, world.person("mel", "member").await);
    let (waiting, failed) = (member.create("waiting").await, member.create("failed").await);
    member.say(&waiting, "deploy").await;
    member.ask(&failed, "fail").await;
    member.first_approval().await;
    for list in ["/v1/approvals", "/v1/attention", "/v1/search?q=deploy"] {
        assert_ne!(member.get(list).await.ok()["items"], json!([]));
        assert_eq!(guest.get(list).await.ok()["items"], json!([]));
    }
    assert_eq!(guest.get("/v1/usage").await.ok(), json!({}));

    guest.say(&own, "delegate").await;
    let subagent = guest.first_approval().await["conversation"].clone();
    assert_eq!(guest.get(format!("/v1/conversations/{}", text(&subagent))).await.ok()["title"], "deploy");
    assert_eq!(each(&guest.get("/v1/attention").await.ok(), "conversation"), json!([subagent]));
    assert_eq!(each(&guest.get("/v1/conversations").await.ok(), "name"), json!(["theirs"]));
}

#[tokio::test]
async fn it_keeps_the_forks_that_it_makes_but_cannot_create_a_conversation() {
    let world = World::new().await;
    let (guest, own) = guest(&world).await;
    world.operator.create("taken").await;
    let at = guest.ask(&own, "hello").await["entry"].clone();
    for name in ["taken", "free"] {
        guest.post("/v1/conversations", json!({ "name": name })).await.refused(403, "forbidden");
    }
    assert_eq!(guest.create("theirs").await, own);

    let others = world.operator.post(format!("{own}/forks"), json!({ "at": at })).await.ok();
    guest.get(path_of(&others)).await.refused(404, "not_found");
    let fork = guest.post(format!("{own}/forks"), json!({ "at": at })).await.ok();
    assert_eq!(guest.ask(&path_of(&fork), "again").await["answer"]["text"], "re: again");

    let first = guest.get("/v1/conversations?limit=1").await.ok();
    let second = guest.get(format!("/v1/conversations?limit=1&before={}", text(&first["next"]))).await.ok();
    assert_eq!((each(&first, "id"), each(&second, "name")), (json!([fork["id"]]), json!(["theirs"])));
    assert!(second["next"].is_null());
}
