//! Stores, keys and servers that fail.

use abide::models::testing::{ChatServer, Script};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::{
    kills::stalling,
    world::{BINARY, Process, WITH_AND_WITHOUT_ID, World, bash, echo},
};

#[tokio::test]
async fn a_full_disk_is_explained_and_the_run_resumes_once_there_is_room() {
    let world = World::new(|request| match request.last_role() {
        "user" => bash("echo once >> effects"),
        _ => Script::new().text("long ".repeat(400_000)),
    })
    .await;
    let mut limited = world.program("sh");
    limited.args(["-c", "ulimit -f 1500; exec \"$0\" run go", BINARY]);
    let failed =
        Process::start(&mut limited).end().await.with(1, &["store.db", "free some space", "repeat the command"]);
    assert_eq!(failed.out, "");

    assert_eq!(world.run(&["run", "go"]).await.with(0, &["Resuming"]).out.len(), 2_000_000);
    assert_eq!((world.read("work/effects").as_str(), world.entries("user").await.len()), ("once\n", 1));
}

#[tokio::test]
async fn a_file_that_is_not_a_store_is_left_as_it_is() {
    let world = World::echo().await;
    world.write("work/notes", "dear diary");
    for command in [&["run", "go"][..], &["ls"], &["resume"]] {
        let args = [command, &["--store", "notes"]].concat();
        world.run(&args).await.with(2, &["notes is not an Abide store", "choose another path"]);
    }
    assert_eq!(world.read("work/notes"), "dear diary");
}

#[tokio::test]
async fn a_wrong_key_is_named_and_the_input_is_kept() {
    let mut world = World::on(ChatServer::builder().key("right-key").start(echo).await);
    world.expects_refusals = true;
    world.configure("", "api_key_env = \"LOCAL_KEY\"");
    let with_key = |args, key| Process::start(world.command(args).env("LOCAL_KEY", key)).end();
    let refused = with_key(&["run", "go", "-c", "a"], "wrong-key").await.with(1, &["LOCAL_KEY", "abide continue a"]);
    assert!(!refused.err.contains("wrong-key"));
    assert_eq!(with_key(&["continue", "a"], "right-key").await.ok(), "re: go");
    assert_eq!(world.server.refusals().len(), 1);
}

/// Points the configuration at the port of a connection's client, which refuses and cannot be anyone else's. A port that
/// is only bound would not answer at all on macOS.
async fn cut_off(world: &World, top: &str) -> ((TcpListener, TcpStream), String) {
    let (peer, socket) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpSocket::new_v4().unwrap());
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let socket = socket.connect(peer.local_addr().unwrap()).await.unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    world.write("home/config.toml", &world.config(top, "").replace(&world.server.base_url(), &url));
    ((peer, socket), url)
}

/// Makes this many attempts, without the waits between them: a repeated command tries again at once.
async fn fail_to_connect(world: &World, args: &[&str], attempts: usize) {
    for _ in 0..attempts {
        let run = world.start(args);
        assert!(run.says("Retrying in").await.contains("check that the server is running"));
        run.kill().await;
    }
}

#[tokio::test]
async fn a_server_that_has_never_answered_is_not_waited_for_and_the_run_is_kept() {
    for args in WITH_AND_WITHOUT_ID {
        let world = World::echo().await;
        let (_port, url) = cut_off(&world, "").await;
        fail_to_connect(&world, args, 2).await;
        // A slow machine may have fitted more than one attempt into a start.
        let ended = loop {
            let run = world.start(args);
            if run.says(&url).await.contains("never answered") {
                break run.end().await;
            }
            run.kill().await;
        };
        ended.with(1, &["`base_url`", "Repeat the command"]);
        world.run(&["resume"]).await.with(1, &["never answered"]);

        world.configure("", "");
        let resumed = world.run(args).await.with(0, &["Resuming"]);
        assert!(resumed.out == "re: go" && !resumed.err.contains(&url), "{resumed:?}");
        assert_eq!(world.entries("user").await.len(), 1);
    }
}

#[tokio::test]
async fn an_outage_is_waited_out_once_the_server_has_answered_or_if_the_configuration_says_so() {
    for top in ["", "retry_for = \"1h\""] {
        let world = World::echo().await;
        if top.is_empty() {
            world.run(&["run", "hello", "-c", "a"]).await.ok();
        }
        let _port = cut_off(&world, top).await;
        fail_to_connect(&world, &["run", "go", "-c", "a"], 7).await;
        world.configure("", "");
        assert_eq!(world.run(&["continue", "a"]).await.ok(), "re: go");
    }
}

#[tokio::test]
async fn a_run_fails_once_its_time_for_retries_is_over() {
    let world = World::echo().await;
    let (_port, url) = cut_off(&world, "retry_for = \"0s\"").await;
    world.run(&["run", "go", "-c", "a"]).await.with(1, &[&url, "abide continue a"]);
    world.configure("", "");
    assert_eq!(world.run(&["continue", "a"]).await.ok(), "re: go");
}

#[tokio::test]
async fn an_unfinished_request_can_be_repeated_with_another_model() {
    let world = stalling().await;
    let run = world.start(&["run", "go", "--request-id", "r1"]);
    world.server.wait_for(|request| request.model == "small").await;
    run.kill().await;
    world.run(&["run", "go", "--request-id", "r1", "--model", "local/other"]).await.ok();
    assert_eq!(world.listing().await[0]["model"], "local/other");
}
