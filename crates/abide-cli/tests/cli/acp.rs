//! `abide acp`. Most of its tests are in `tests/acp`, where the protocol's official client drives it.

use std::{
    env, fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::world::{BINARY, Process, World, until};

#[tokio::test]
async fn lines_that_are_no_messages_get_errors_and_the_end_of_input_ends_it() {
    let world = World::echo().await;
    let (input, mut editor) = std::io::pipe().unwrap();
    let output = fs::File::create(world.path("output")).unwrap();
    let process = Process::start(world.command(&["acp"]).stdin(input).stdout(output));
    let request = |id, method, params| json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    editor.write_all(b"not JSON\n\xff\xfe\n\n").unwrap();
    writeln!(editor, "{}", request(1, "initialize", json!({ "protocolVersion": 99 }))).unwrap();
    until("the introduction", async || world.read("output").contains("agentCapabilities")).await;
    for message in [
        request(2, "session/dance", json!({})),
        request(3, "session/prompt", json!({ "sessionId": 7 })),
        request(4, "session/prompt", json!({ "sessionId": "nobody", "prompt": [] })),
    ] {
        writeln!(editor, "{message}").unwrap();
    }
    drop(editor);

    process.end().await.ok();
    let lines: Vec<Value> = world.read("output").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let response = |id: u32| lines.iter().find(|line| line["id"] == id).unwrap();
    assert_eq!(lines.iter().filter(|line| line["error"]["code"] == -32700).count(), 2, "{lines:?}");
    assert_eq!(response(1)["result"]["protocolVersion"], 1);
    assert_eq!(response(2)["error"]["code"], -32601);
    assert_eq!(response(3)["error"]["code"], -32602);
    assert!(response(4)["error"]["message"].as_str().unwrap().contains("\"nobody\" is not open"));
}

#[test]
#[ignore = "needs Node, and ABIDE_ACP_SDK, a folder in which npm has installed @agentclientprotocol/sdk"]
fn the_official_client_can_do_all_that_an_editor_does() {
    assert!(env::var_os("ABIDE_ACP_SDK").is_some(), "set ABIDE_ACP_SDK, as scripts/test does");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/acp");
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let tests = Vec::from_iter(files.filter(|path| path.to_string_lossy().ends_with(".test.mjs")));
    assert!(!tests.is_empty());
    let mut node = Command::new("node");
    let output = node.arg("--test").args(tests).env("ABIDE_BINARY", BINARY).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
