//! Stores, keys and servers that fail.

use abide::models::testing::{ChatServer, Script};
use tokio::net::TcpSocket;

use crate::world::{BINARY, Process, World, bash, echo};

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

#[tokio::test]
async fn an_unreachable_server_is_explained_at_once_and_the_input_is_kept() {
    let world = World::echo().await;
    // Bound but not listening, the port refuses connections and cannot be anyone else's.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let unreachable = |top| world.config(top, "").replace(&world.server.base_url(), &format!("http://{address}/v1"));

    world.write("home/config.toml", &unreachable(""));
    let run = world.start(&["run", "go", "-c", "a"]);
    assert!(run.says("Retrying in").await.contains(&address));
    run.kill().await;
    world.write("home/config.toml", &unreachable("retry_for = \"0s\""));
    world.run(&["run", "go", "-c", "a"]).await.with(1, &[&address, "abide continue a"]);
    world.configure("", "");
    assert_eq!(world.run(&["continue", "a"]).await.ok(), "re: go");
}
