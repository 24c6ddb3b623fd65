//! Terminal chat through a real `abide serve`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use abide::models::testing::Script;
use serde_json::json;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    chat::{ESC, SLOW, scroll_to, write_long_conversation},
    kills::stalling,
    listening::Listening,
    screen::Screen,
    world::{World, bash, echo},
};

async fn chat(world: &World, url: &str, args: &[&str]) -> Screen {
    Screen::chat(world.command(&[&["chat", "--server", url], args].concat())).await
}

#[tokio::test]
async fn two_people_share_a_run_and_its_approval() {
    let world = World::new(|request| if request.ordinal == 1 { bash(SLOW) } else { echo(request) }).await;
    world.configure("", "[approval]\ntools = [\"bash\"]");
    let server = Listening::start(&world, &["serve"]).await;
    let mut first = chat(&world, &server.url(), &["周末 a/b?"]).await;
    first.after("start", "bash waits for you").await;
    let mut second = chat(&world, &server.url(), &["周末 a/b?"]).await;
    second.shows("bash waits for you").await;
    second.after("/approve", "│ live-42").await;
    second.after("a mistake", "steer: a mistake").await;
    second.enter("/withdraw");
    second.shows("│ › a mistake").await;
    second.after(" mended", "steer: a mistake mended").await;
    second.enter("/quit");
    second.left("The run goes on in the server").await;

    first.shows("steer: a mistake mended").await;
    world.write("work/go", "");
    first.shows("re: a mistake mended").await;
    first.shows("tokens · context").await;
}

#[tokio::test]
async fn a_member_is_not_asked_to_decide() {
    let world = World::running("true").await;
    let server = Listening::start(&world, &["serve"]).await;
    let member = server.post("tokens", json!({ "name": "ann", "role": "member" })).await;
    let mut command = world.command(&["chat", "a", "--server", &server.url()]);
    command.env("ABIDE_TOKEN", member["token"].as_str().unwrap());
    let shown = Screen::chat(command).await.after("go", "bash waits for the operator").await;
    assert!(!shown.contains("/approve"), "{shown}");
}

#[tokio::test]
async fn escape_withdraws_only_what_that_chat_has_queued() {
    let world = stalling().await;
    let server = Listening::start(&world, &["serve"]).await;
    let mut screen = chat(&world, &server.url(), &["a"]).await;
    screen.after("start", "Half an").await;
    screen.after("mine", "steer: mine").await;
    server.post("conversations/a/submissions", json!({ "text": "from the browser" })).await;
    screen.shows("follow-up: from the browser").await;
    screen.press(ESC);
    screen.shows("re: from the browser").await;
    assert_eq!(world.server.requests().last().unwrap().texts("user"), ["start", "from the browser"]);
}

#[tokio::test]
async fn a_message_that_is_withdrawn_from_elsewhere_returns_whole() {
    let world = stalling().await;
    let server = Listening::start(&world, &["serve"]).await;
    let (mut screen, long) = (chat(&world, &server.url(), &["a"]).await, format!("mine {}end", "and on ".repeat(40)));
    screen.after("start", "Half an").await;
    screen.after(&long, "steer: mine").await;
    server.post("conversations/a/abort", json!({})).await;
    screen.shows("│ › mine and on").await;
    screen.after("", "re: mine").await;
    assert_eq!(world.server.requests().last().unwrap().last_text(), long);
}

#[tokio::test]
async fn commands_and_scrolling_work_through_the_server() {
    let world =
        World::new(|it| if it.last_text() == "stall" { Script::new().text("Hm").hang() } else { echo(it) }).await;
    write_long_conversation(&world, 260).await;
    let server = Listening::start(&world, &["serve"]).await;
    let mut screen = chat(&world, &server.url(), &["--thinking", "low"]).await;
    screen.after("one", "re: one").await;
    screen.shows("local/small · thinking low").await;
    screen.after("/compact", "too short").await;
    screen.after("/model nowhere/x", "there is no provider nowhere").await;
    screen.after("/fork copy\r/model local/large\rstall", "Hm").await;
    screen.press(ESC);
    assert!(screen.shows("Stopped.").await.contains("abide  copy"));
    screen.after("/continue", "Esc stops").await;
    screen.after("/open", "Conversations").await;
    screen.after("long", "entry 259.").await;
    scroll_to(&mut screen, "entry 0.").await;
    assert_eq!(server.get("conversations/copy/settings").await["model"], "local/large");
}

#[tokio::test]
async fn the_demo_is_followed_across_a_kill_of_its_server() {
    let (world, args) = (World::echo().await, ["demo", "--pace", "wait-for-kill"]);
    let demo = Listening::start(&world, &args).await;
    let mut screen = chat(&world, &demo.url(), &["holiday"]).await;
    screen.shows("Two searches are done").await;
    screen.shows("1 subagent at work").await;
    assert!(screen.after("/subagents", "○ search_trains").await.contains("✓ search_weather"));
    screen.after("/back", "abide  holiday").await;

    let address = demo.kill().await;
    screen.shows("Reconnecting").await;
    screen.after("Thanks", "sending: Thanks").await;
    let demo = Listening::start_at(&world, &args, &address).await;
    screen.shows("Gute Reise").await;
    screen.shows("│ Saturday │").await;
    screen.loses("Reconnecting").await;
    assert_eq!(demo.entries("holiday").await.iter().filter(|entry| entry["text"] == "Thanks").count(), 1);
}

#[tokio::test]
async fn a_reconnect_keeps_the_place_in_older_entries_and_an_erasure_does_not() {
    let world = World::echo().await;
    write_long_conversation(&world, 120).await;
    let server = Listening::start(&world, &["serve"]).await;
    let mut screen = chat(&world, &server.url(), &["long"]).await;
    screen.shows("entry 119.").await;
    scroll_to(&mut screen, "entry 0.").await;

    let address = server.kill().await;
    screen.shows("Reconnecting").await;
    world.run(&["run", "meanwhile", "-c", "long"]).await.ok();
    let server = Listening::start_at(&world, &["serve"], &address).await;
    screen.loses("Reconnecting").await;
    assert!(screen.text().contains("entry 0."));

    let first = server.get("conversations/long/entries?limit=1000").await["items"][0]["id"].take();
    world.run(&["erase", "long", "--entry", first.as_str().unwrap(), "--yes"]).await.with(0, &[]);
    screen.shows("re: meanwhile").await;
    assert!(!scroll_to(&mut screen, "[erased]").await.contains("entry 0."));
}

/// Passes everything on, but hangs up on the client as the reply to its first submission comes.
async fn lose_first_receipt(client: TcpStream, server: &str, has_lost: &AtomicBool) -> io::Result<()> {
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = TcpStream::connect(server).await?.into_split();
    let (mut request, mut reply, mut is_doomed) = ([0; 8192], [0; 8192], false);
    loop {
        tokio::select! {
            count = from_client.read(&mut request) => {
                let count @ 1.. = count? else { return Ok(()) };
                let is_submission = String::from_utf8_lossy(&request[..count]).contains("/submissions ");
                is_doomed |= is_submission && !has_lost.swap(true, Ordering::SeqCst);
                to_server.write_all(&request[..count]).await?;
            }
            count = from_server.read(&mut reply) => match count? {
                count @ 1.. if !is_doomed => to_client.write_all(&reply[..count]).await?,
                _ => return Ok(()),
            },
        }
    }
}

#[tokio::test]
async fn a_message_whose_receipt_is_lost_is_sent_again_and_counts_once() {
    let world = World::echo().await;
    let server = Listening::start(&world, &["serve"]).await;
    let (proxy, has_lost) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(false)));
    let (url, address, flag) =
        (format!("http://{}", proxy.local_addr().unwrap()), server.address.clone(), has_lost.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            let (address, flag) = (address.clone(), flag.clone());
            tokio::spawn(async move { lose_first_receipt(client, &address, &flag).await });
        }
    });
    let mut screen = chat(&world, &url, &["a"]).await;
    screen.after("one\rtwo", "re: two").await;
    assert!(has_lost.load(Ordering::SeqCst));
    assert_eq!(world.server.requests().last().unwrap().texts("user"), ["one", "two"]);
}

#[tokio::test]
async fn a_refused_message_returns_to_the_composer_and_one_that_never_arrived_is_printed() {
    let world = World::echo().await;
    let server = Listening::start(&world, &["serve"]).await;
    server.post("conversations", json!({ "name": "a" })).await;
    let viewer = server.post("tokens", json!({ "name": "viewer", "role": "viewer", "conversations": ["a"] })).await;
    let mut command = world.command(&["chat", "a", "--server", &server.url()]);
    command.env("ABIDE_TOKEN", viewer["token"].as_str().unwrap());
    let mut screen = Screen::chat(command).await;
    screen.after("let me in", "Not sent").await;
    screen.shows("│ › let me in").await;

    server.kill().await;
    screen.after("", "sending: let me in").await;
    screen.enter("/quit");
    screen.left("To go on").await.with(0, &["may not have been sent:\r\nlet me in"]);
}

#[tokio::test]
async fn a_wrong_address_or_token_is_explained_and_the_homes_token_stays_on_loopback() {
    let world = World::echo().await;
    let server = Listening::start(&world, &["serve"]).await;
    let try_with = async |url: &str, token: &str| {
        let mut command = world.command(&["chat", "--server", url]);
        command.env("ABIDE_TOKEN", token);
        Screen::start(command).process.end().await
    };
    try_with(&server.address, "").await.with(2, &["such as http://"]);
    try_with(&server.url(), "wrong").await.with(2, &["does not accept the token"]);
    // This leads to the same server, but is not a loopback address.
    try_with(&server.url().replace("127.0.0.1", "0.0.0.0"), "").await.with(2, &["set ABIDE_TOKEN to a token of"]);
    try_with(&format!("{}/elsewhere", server.url()), "").await.with(1, &["check the address"]);
}
