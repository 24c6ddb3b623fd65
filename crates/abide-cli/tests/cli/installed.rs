//! The main job, done by a binary that `scripts/check-install` has installed.

use crate::{
    listening::{Listening, client_of},
    world::{Process, World},
};

#[tokio::test]
#[ignore = "scripts/check-install runs it"]
async fn it_runs_a_tool_and_serves_the_inspector() {
    let binary = std::env::var("ABIDE_BINARY").expect("run scripts/check-install");
    let world = World::running("cat notes.txt; command -v node || true").await;
    world.write("work/notes.txt", "Tuesday");
    let answer = Process::start(world.program(&binary).args(["run", "go"])).end().await.ok();
    assert!(answer.starts_with("re: Tuesday") && !answer.contains("node"), "{answer}");

    let server = Process::start(world.program(&binary).args(["serve", "--listen", "127.0.0.1:0"]));
    let server = Listening::of(&world, server).await;
    assert_eq!(server.get("conversations").await["items"].as_array().unwrap().len(), 1);
    for (path, name) in [("", "index.html"), ("app.js", "app.js"), ("app.css", "app.css")] {
        let served = client_of(&server.address).get(format!("{}/{path}", server.url())).send().await.unwrap();
        let built = std::fs::read(format!("{}/../abide-server/assets/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(served.bytes().await.unwrap() == built, "{name} is not the checkout's");
    }
}
